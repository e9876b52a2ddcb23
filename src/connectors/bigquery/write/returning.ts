import { parse } from 'lossless-json';
import type { TextRows } from '../../../duckdb/text-rows.ts';
import { hasCode, messageOf } from '../../../errors.ts';
import { findField, scalar, type Field } from '../../../plan/field.ts';
import type { JobRef } from '../../../plan/job.ts';
import { allOf, columnOf, type Predicate, type Select } from '../../../plan/plan.ts';
import { plainShape, type Shape } from '../../../plan/shape.ts';
import type { Cell } from '../../../plan/values/cell.ts';
import { parseCell } from '../../../plan/values/parse.ts';
import type { RowSet, RowWrite } from '../../../plan/write.ts';
import { compileSelect, newScope, type Compiled } from '../../../sql/compile.ts';
import type { Bind, Dialect } from '../../../sql/dialect.ts';
import { bindWithNullStructs } from '../../../sql/googlesql-structs.ts';
import { googleSql } from '../../../sql/googlesql.ts';
import { MAX_RETURNED_ROWS, tooManyReturned, type Returning, type WriteContext } from '../../writes.ts';
import { jobRefOf } from '../jobs/client.ts';
import { MINIMUM_PER_TABLE } from '../jobs/estimates.ts';
import type { Turn } from '../jobs/queries.ts';
import { writeRequest, type SqlRequest } from '../jobs/sql-request.ts';
import { jobResultPage, replyPage, type ResultPage } from '../results/result-page.ts';
import type { BigQueryClients } from '../services.ts';
import type { ApiJob } from '../wire/api.ts';
import { BigQueryError, hasReason, outcomeUnknown } from '../wire/errors.ts';

// GoogleSQL has no RETURNING, and a read after the write could see someone else's.

type WriteOf<Kind> = Extract<RowWrite, { kind: Kind }>;

const TOO_MANY = 'gadwall: too many rows to return';
const STREAMED_ROWS = /\bstreaming buffer\b|\bstreamed (?:data|rows)\b/i;
const FIRST_PAGE = { first: MAX_RETURNED_ROWS, offset: 0, wantsTotal: false, wantsCursors: false };

/** Runs `dml` in one transaction with a read of the rows that it affects, and gives their number. */
export async function changeAndReturn(
  services: BigQueryClients,
  write: WriteOf<'upsert' | 'update' | 'delete'>,
  dml: SqlRequest,
  context: WriteContext & { readonly returning: Returning },
  turn?: Turn,
): Promise<number> {
  const { plan, maxBytes, deliver } = context.returning;
  const compiled = compileRead(write, plan);
  const read = writeRequest(services.project, write.table, compiled);
  const readParameters = (read.query.queryParameters ?? []).map((each, index) => ({ ...each, name: `r${index + 1}` }));
  const select = { ...read, query: { ...read.query, queryParameters: readParameters, useQueryCache: false } };
  const keep = [
    `CREATE TEMP TABLE _returned AS ${compiled.sql}`,
    `ASSERT (SELECT COUNT(*) FROM _returned) <= ${MAX_RETURNED_ROWS} AS '${TOO_MANY}'`,
  ];
  // An update or delete can leave no way to find its rows, so they are read first. An upsert's keep their keys.
  const body = write.kind === 'upsert' ? [dml.query.query, ...keep] : [...keep, dml.query.query];
  const scriptOf = (statements: readonly (string | undefined)[]): SqlRequest => ({
    ...dml,
    query: {
      ...dml.query,
      query: [...statements, 'SELECT * FROM _returned'].join(';\n'),
      parameterMode: 'NAMED',
      queryParameters: [...(dml.query.queryParameters ?? []), ...readParameters],
    },
    explainError(error) {
      if (hasReason(error, 'invalidQuery') && messageOf(error).includes(TOO_MANY)) return tooManyReturned();
      // The last statement can fail after the commit, though not for these reasons.
      const isUndone = hasReason(error, 'invalidQuery', 'invalid', 'notFound', 'accessDenied');
      return error instanceof BigQueryError && error.endedJob && !isUndone
        ? outcomeUnknown(error)
        : dml.explainError(error);
    },
  });
  const price = { statements: [select, dml], moreBytes: 2 * MINIMUM_PER_TABLE };
  const run = (statements: readonly (string | undefined)[]): Promise<ApiJob> =>
    services.queries.transact(scriptOf(statements), price, context, turn);
  const { jobReference } = await run(['BEGIN TRANSACTION', ...body, 'COMMIT TRANSACTION']).catch((error: unknown) => {
    // A transaction cannot change newly streamed rows. The turn still keeps the gateway's other changes out.
    if (!hasCode(error, 'BAD_INPUT') || error.details.outcomeUnknown || !STREAMED_ROWS.test(error.message)) throw error;
    return run(body);
  });
  const job = jobRefOf(jobReference) as JobRef;

  const view = { planned: compiled.fields, shape: plan.shape };
  const pageOf = (first: number): Promise<ResultPage> =>
    jobResultPage(services, job, { ...FIRST_PAGE, first, maxBytes }, view, { ...context, transport: 'REST' });
  try {
    const { rows, total } = await pageOf(MAX_RETURNED_ROWS);
    deliver(rows);
    return total;
  } catch (error) {
    if (!hasCode(error, 'LIMIT_EXCEEDED')) throw outcomeUnknown(error, { bigQueryJobId: job.jobId });
    deliver(error as Error);
    return (await pageOf(0).catch((cause: unknown) => Promise.reject(outcomeUnknown(cause)))).total;
  }
}

/** Its parameters are named apart from those of the write, which is in the same script. */
const READ_DIALECT: Dialect = { ...googleSql, parameter: (position) => `@r${position}` };

/** The rows that a write affects, as it leaves them, or for a delete as they were. */
function compileRead(write: WriteOf<'upsert' | 'update' | 'delete'>, plan: Select): Compiled {
  const where = write.kind === 'upsert' ? allOf(write.where, hasGivenKey(write)) : write.where;
  const set = write.kind === 'update' ? write.set : [];
  const assignments = plan.fields.map(({ name }) => set.find(({ field }) => field.name === name));
  // A struct is set whole. The shape still picks its members.
  const fields = plan.fields.map((field, index) => assignments[index]?.field ?? field);
  const old = compileSelect({ ...plan, fields, where, orderBy: [] }, READ_DIALECT, { limit: MAX_RETURNED_ROWS + 1 });
  if (!assignments.some(Boolean)) return old;
  const params = [...old.params];
  const bind: Bind = (value, type) => READ_DIALECT.parameter(params.push({ value, type }), type);
  const outputs = fields.map((field, index) => {
    const name = googleSql.quote(googleSql.outputName(field.name, index));
    const assignment = assignments[index];
    if (!assignment) return `_old.${name}`;
    const value = bindWithNullStructs(assignment.value, field, bind);
    return `${assignment.adds ? `_old.${name} + ${value}` : value} AS ${name}`;
  });
  return { sql: `SELECT ${outputs.join(', ')} FROM (${old.sql}) AS _old`, params, fields };
}

function hasGivenKey({ key, rows }: WriteOf<'upsert'>): Predicate {
  const columns = key.map((field) => ({ column: columnOf(field), cells: cellsOf(rows, field.name) as Cell[] }));
  const [only, ...others] = columns;
  if (only && others.length === 0) return { kind: 'in', column: only.column, values: only.cells };
  const parts = Array.from({ length: rows.count }, (_, row): Predicate => ({
    kind: 'and',
    parts: columns.map(({ column, cells }) => ({ kind: 'compare', column, operator: '=', value: cells[row] as Cell })),
  }));
  return { kind: 'or', parts };
}

function cellsOf({ fields, columns }: RowSet, name: string): readonly (Cell | undefined)[] | undefined {
  return columns[fields.findIndex((field) => field.name === name)];
}

/**
 * Returns an insert's rows, and gives the insert with the defaults among them filled in. A query that reads no table,
 * and so is free, works out those defaults and BigQuery's own spelling of each value.
 */
export async function withReturnedDefaults(
  services: BigQueryClients,
  write: WriteOf<'insert'>,
  { plan, maxBytes, deliver }: Returning,
  context: WriteContext,
): Promise<WriteOf<'insert'>> {
  const { table, rows: given } = write;
  const planned = table.fields.filter(({ name }) => findField(plan.fields, name));
  const members = planned.flatMap((field, index): Field[] => [
    { ...field, name: `c${index}`, mode: field.mode === 'REPEATED' ? field.mode : 'NULLABLE' },
    { name: `g${index}`, ...scalar('BOOL') },
  ]);
  const columns = planned.map(({ name }) => cellsOf(given, name));
  const structs = Array.from({ length: given.count }, (_, row) =>
    Object.fromEntries(
      columns.flatMap((cells, index) => [
        [`c${index}`, cells?.[row] ?? null],
        [`g${index}`, cells?.[row] !== undefined],
      ]),
    ),
  );
  const { scope, params } = newScope(googleSql);
  const list = bindWithNullStructs(structs, { type: 'STRUCT', mode: 'REPEATED', fields: members }, scope.bind);
  const values = planned.map(
    ({ defaultValue = 'NULL' }, index) => `IF(_s.g${index}, _s.c${index}, (${defaultValue}\n)) AS c${index}`,
  );
  const sql = `SELECT ${values.join(', ')} FROM UNNEST(${list}) AS _s WITH OFFSET AS _place ORDER BY _place`;
  const request = writeRequest(services.project, table, { sql, params });
  const reply = await services.queries.select(request, { maxResults: given.count, needsJob: false }, context);
  const rest = { ...context, transport: 'REST' } as const;
  const rowsIn = async (shape: Shape | undefined): Promise<TextRows> =>
    (await replyPage(services, reply, { row: 0 }, { ...FIRST_PAGE, maxBytes }, { planned, shape }, rest)).rows;
  deliver(await rowsIn(plan.shape));

  const defaulted = planned.filter(({ defaultValue }) => defaultValue !== undefined);
  const text = await rowsIn(plainShape(defaulted));
  const filled = Array.from({ length: given.count }, (_, row) => parse(text.text(row)) as Record<string, unknown>);
  const fields = table.fields.filter((field) => defaulted.includes(field) || cellsOf(given, field.name));
  const cellsFor = (field: Field): readonly (Cell | undefined)[] => {
    const cells = cellsOf(given, field.name) ?? [];
    if (!defaulted.includes(field)) return cells;
    return filled.map((row, at) => (cells[at] === undefined ? parseCell(row[field.name], field) : cells[at]));
  };
  return { ...write, rows: { count: given.count, fields, columns: fields.map(cellsFor) } };
}
