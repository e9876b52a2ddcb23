import { GadwallError } from '../../../errors.ts';
import type { TableInfo } from '../../../plan/catalog.ts';
import type { Field } from '../../../plan/field.ts';
import { bindFilter } from '../../../plan/filter.ts';
import { tableId } from '../../../plan/ids.ts';
import { stagingName } from '../../../plan/names.ts';
import { allOf, type Predicate } from '../../../plan/plan.ts';
import { repeatedKeyIn } from '../../../plan/repeated-keys.ts';
import {
  AS_STORED,
  compileInsert,
  compileMerge,
  compileUpdateOrDelete,
  type MergeSource,
} from '../../../sql/compile-write.ts';
import { googleSql } from '../../../sql/googlesql.ts';
import { bindWithNullStructs } from '../../../sql/googlesql-structs.ts';
import type { ExpressionScope } from '../../../sql/predicate.ts';
import type { RowSet, RowWrite } from '../../../plan/write.ts';
import type { WriteContext } from '../../writes.ts';
import { tableInfoOf } from '../catalog/table-info.ts';
import { tablePathOf, tableResource } from '../ddl/table-resource.ts';
import { insertResource, removeResource } from '../ddl/resources.ts';
import type { Turn } from '../jobs/queries.ts';
import { writeRequest, type SqlRequest } from '../jobs/sql-request.ts';
import { checkPlan } from '../read/guards.ts';
import type { BigQueryClients } from '../services.ts';
import type { ApiTable } from '../wire/api.ts';
import { appendRows } from './insert.ts';
import { changeAndReturn, withReturnedDefaults } from './returning.ts';

type WriteOf<Kind> = Extract<RowWrite, { kind: Kind }>;
/** Writes a FROM item that holds staged rows. */
type StagedFrom = (scope: ExpressionScope) => string;

/** A request holds 10 MB. */
const MAX_QUERY_BYTES = 9_000_000;
/** The least that one cell adds to a request. */
const MIN_CELL_BYTES = 16;
/** Longer than a query may run. It matters only where the gateway dies before removing the table. */
const STAGING_LIFE_MS = 7 * 3600_000;
const MAX_LISTED_PARTITIONS = 100;

export async function updateOrDelete(
  services: BigQueryClients,
  write: WriteOf<'update' | 'delete'>,
  context: WriteContext,
): Promise<number> {
  checkPartitionFilter(write);
  const storage = { ...AS_STORED, bind: bindWithNullStructs };
  const compiled = compileUpdateOrDelete(write, googleSql.quote(tableId(write.ref)), googleSql, storage);
  const request = writeRequest(services.project, write.table, compiled);
  return services.activity.inTurn(write.ref, context.signal, (turn) =>
    rowsAffected(services, write, request, context, turn),
  );
}

/** Throws what an upsert would be refused with, before it waits for its turn. */
export function checkUpsert(write: WriteOf<'upsert'>): void {
  checkPartitionFilter({ ...write, where: allOf(write.where, partitionsTouched(write)) });
}

export function merge(
  services: BigQueryClients,
  given: WriteOf<'upsert'>,
  context: WriteContext,
  turn: Turn,
): Promise<number> {
  const write = { ...given, where: allOf(given.where, partitionsTouched(given)) };
  const requestOf = (source: (scope: ExpressionScope) => MergeSource): SqlRequest => {
    const compiled = compileMerge(write, googleSql.quote(tableId(write.ref)), googleSql, source);
    const request = writeRequest(services.project, write.table, compiled);
    return { ...request, explainError: (error) => repeatedKeyIn(error, write) ?? request.explainError(error) };
  };
  return runWithRows(services, write, requestOf, context, turn);
}

/** With Storage Write where that API can take the rows, and otherwise by one INSERT. */
export async function insert(
  services: BigQueryClients,
  given: WriteOf<'insert'>,
  context: WriteContext,
): Promise<void> {
  const write = context.returning ? await withReturnedDefaults(services, given, context.returning, context) : given;
  if (await appendRows(services, write.table, write.rows, context)) return;
  await runWithRows(services, write, (source) => insertRequest(services, write, source), context);
}

function insertRequest(
  { project }: BigQueryClients,
  write: WriteOf<'insert'>,
  source: (scope: ExpressionScope) => MergeSource,
): SqlRequest {
  const compiled = compileInsert(write, googleSql.quote(tableId(write.ref)), googleSql, source, AS_STORED);
  return writeRequest(project, write.table, compiled);
}

/** Undefined where the rows are too large for one request. */
function withRowsBound(staged: RowSet, requestOf: (from: StagedFrom) => SqlRequest): SqlRequest | undefined {
  if (staged.count * staged.fields.length * MIN_CELL_BYTES >= MAX_QUERY_BYTES) return undefined;
  const type = { type: 'STRUCT', mode: 'REPEATED', fields: staged.fields } as const;
  const structs = Array.from({ length: staged.count }, (_, row) =>
    Object.fromEntries(staged.fields.map(({ name }, column) => [name, staged.columns[column]?.[row] ?? null])),
  );
  const request = requestOf(({ bind }) => `(SELECT * FROM UNNEST(${bindWithNullStructs(structs, type, bind)}))`);
  return Buffer.byteLength(JSON.stringify(request.query)) < MAX_QUERY_BYTES ? request : undefined;
}

/** Fills a staging table without gRPC. No reader sees it, so it can take several statements. */
async function insertInParts(
  services: BigQueryClients,
  table: TableInfo,
  rows: RowSet,
  context: WriteContext,
): Promise<void> {
  const request = withRowsBound(rows, (from) =>
    insertRequest(services, { kind: 'insert', ref: table.ref, table, rows }, (scope) => ({
      from: `${from(scope)} AS _s`,
      value: ({ name }) => `_s.${name}`,
      isGiven: () => undefined,
    })),
  );
  if (request) return void (await services.queries.write(request, context));
  if (rows.count === 1) {
    throw new GadwallError('LIMIT_EXCEEDED', 'A row is larger than the 9 MB that one statement holds.', {
      hint: 'Upload it with load, which takes rows of up to 100 MB.',
    });
  }
  const half = Math.floor(rows.count / 2);
  for (const [start, end] of [
    [0, half],
    [half, rows.count],
  ] as const) {
    const part = { ...rows, count: end - start, columns: rows.columns.map((cells) => cells.slice(start, end)) };
    await insertInParts(services, table, part, context);
  }
}

/** Runs one statement over a client's rows. They travel as a parameter if they fit, and otherwise through a table. */
async function runWithRows(
  services: BigQueryClients,
  write: WriteOf<'insert' | 'upsert'>,
  statementOf: (source: (scope: ExpressionScope) => MergeSource) => SqlRequest,
  context: WriteContext,
  turn?: Turn,
): Promise<number> {
  const staged = stagedRows(write.rows);
  const requestOf = (from: StagedFrom): SqlRequest =>
    statementOf((scope) => stagedSource(write.rows, staged, from(scope)));
  const request = withRowsBound(staged, requestOf);
  if (request) return rowsAffected(services, write, request, context, turn);

  const ref = { ...write.ref, table: stagingName(write.kind) };
  const path = tablePathOf(ref);
  try {
    const resource = tableResource(ref, staged.fields, { expiresAt: Date.now() + STAGING_LIFE_MS });
    const table = tableInfoOf(ref, await insertResource<ApiTable>(services, path, resource));
    const staging = { ...context, attempt: undefined };
    if (!(await appendRows(services, table, staged, staging))) await insertInParts(services, table, staged, staging);
    return await rowsAffected(
      services,
      write,
      requestOf(() => googleSql.quote(tableId(ref))),
      context,
      turn,
    );
  } finally {
    await removeResource(services, path).catch((err: unknown) =>
      services.project.logger.warn({ err, table: tableId(ref) }, 'A staging table was left to expire'),
    );
  }
}

async function rowsAffected(
  services: BigQueryClients,
  write: RowWrite,
  request: SqlRequest,
  context: WriteContext,
  turn?: Turn,
): Promise<number> {
  const { returning } = context;
  if (returning && write.kind !== 'insert')
    return changeAndReturn(services, write, request, { ...context, returning }, turn);
  return Number((await services.queries.write(request, context, turn)).statistics?.query?.numDmlAffectedRows ?? 0);
}

function checkPartitionFilter({ table, where }: WriteOf<'upsert' | 'update' | 'delete'>): void {
  checkPlan({ kind: 'select', from: { kind: 'table', table }, fields: [], where, orderBy: [] });
}

/** Column `c0` holds the first field and, where some row omits that, `g0` says whether a row gives it. */
function stagedRows({ count, fields, columns }: RowSet): RowSet {
  const staged = fields.flatMap(({ type, mode, rangeOf, fields: members }, index) => {
    const cells = columns[index] ?? [];
    const field: Field = { name: `c${index}`, type, mode: mode === 'REPEATED' ? mode : 'NULLABLE', rangeOf };
    const values = { field: { ...field, fields: members }, cells };
    if (!cells.includes(undefined)) return [values];
    const flag: Field = { name: `g${index}`, type: 'BOOL', mode: 'NULLABLE' };
    return [values, { field: flag, cells: cells.map((cell) => cell !== undefined) }];
  });
  return { count, fields: staged.map(({ field }) => field), columns: staged.map(({ cells }) => cells) };
}

function stagedSource(rows: RowSet, staged: RowSet, from: string): MergeSource {
  const places = new Map(rows.fields.map(({ name }, index) => [name, index]));
  const names = new Set(staged.fields.map(({ name }) => name));
  return {
    from: `${from} AS _s`,
    value: ({ name }) => `_s.c${places.get(name)}`,
    isGiven: ({ name }) => (names.has(`g${places.get(name)}`) ? `_s.g${places.get(name)}` : undefined),
  };
}

/** A join prunes nothing, so where the key holds the partition column, its values are also given as constants. */
function partitionsTouched({ table, key, rows }: WriteOf<'upsert'>): Predicate | undefined {
  const field = key.find(({ name }) => name === table.partitioning?.column);
  if (!field) return undefined;
  const values = [...new Set(rows.columns[rows.fields.findIndex(({ name }) => name === field.name)] as string[])];
  values.sort(field.type === 'INT64' ? (a, b) => Number(BigInt(a) - BigInt(b)) : undefined);
  const test = values.length <= MAX_LISTED_PARTITIONS ? { in: values } : { gte: values[0], lte: values.at(-1) };
  return bindFilter({ column: field.name, ...test }, { owner: tableId(table.ref), fields: table.fields });
}
