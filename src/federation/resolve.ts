import { isDeepStrictEqual } from 'node:util';
import type { Database } from '../duckdb/database.ts';
import { analyseRead, textOf, type Analysis } from '../duckdb/guard/analyse.ts';
import type { TableUse } from '../duckdb/guard/guard.ts';
import { errorAt } from '../duckdb/guard/text.ts';
import { folded, type Token } from '../duckdb/guard/tokens.ts';
import type { Explanation } from '../duckdb/reader/reader.ts';
import { GadwallError, hasCode, quoted } from '../errors.ts';
import type { Scope } from '../execution/scope.ts';
import type { TableInfo } from '../plan/catalog.ts';
import type { Federated } from '../plan/federated.ts';
import { parseDatasetId, tableId, type DatasetRef, type TableRef } from '../plan/ids.ts';
import type { Statement } from '../plan/plan.ts';
import { quoteName } from '../sql/duckdb-types.ts';
import { traitsOf } from '../sql/engines.ts';
import { afterName, callsAsTables, isCall, statementOfCall } from './bigquery-query.ts';
import { chainAt, describeFrom, quoteTableIds, refOfId } from './names.ts';
import type { TableReference } from './workspace.ts';

/** Tells the columns of what a query reads, as far as the caller may use it. */
export interface ColumnLookUps {
  tableOf(ref: TableRef): Promise<TableInfo>;
  explain(statement: Statement): Promise<Explanation>;
}

/** A query that has passed the guard, and whose every table the caller may use. */
export interface ResolvedQuery {
  readonly plan: Federated;
  readonly analysis: Analysis;
  readonly mentions: readonly TableReference[];
}

const MAX_TABLES = 100;

export async function resolve(
  scope: Scope,
  planner: Database,
  plan: Federated,
  { tableOf, explain }: ColumnLookUps,
  signal: AbortSignal,
): Promise<ResolvedQuery> {
  const { catalog, access } = scope;
  // Also a query without tables takes the engine's time.
  if (!catalog.projects().some(({ id }) => access.permissions({ project: id }).includes('sql'))) {
    throw new GadwallError('FORBIDDEN', 'A federated query needs the permission sql on each project that it reads.');
  }
  const isProject = (id: string): boolean => projectNamed(scope, id) !== undefined;
  const analysis = await planner.session(
    (session) =>
      analyseRead(session, plan, (tokens) => callsAsTables(plan.sql, describeFrom(quoteTableIds(tokens, isProject)))),
    signal,
  );
  const home = plan.defaultDataset ? parseDatasetId(plan.defaultDataset) : undefined;
  const startOf = (use: TableUse): number => {
    const offset = use.offset();
    return analysis.tokens.findIndex(({ at }) => at === offset);
  };
  const calls = analysis.tokens.flatMap((_, start) => (isCall(analysis.tokens, start) ? [start] : []));
  const uses = analysis.tables.filter((use) => calls.length === 0 || !calls.includes(startOf(use)));
  const refs = uses.map((use) => refOf(scope, plan.sql, use, home));
  const distinct = new Map(refs.map((ref, index) => [tableId(ref), { ref, use: uses[index] as TableUse }]));
  if (distinct.size + calls.length > MAX_TABLES) {
    const hint = 'Read many BigQuery tables of one shape as a wildcard table.';
    throw new GadwallError('LIMIT_EXCEEDED', `The query reads more than ${MAX_TABLES} tables.`, { hint });
  }
  const tables = new Map<string, TableInfo>();
  await Promise.all(
    [...distinct].map(async ([id, { ref, use }]) => {
      try {
        tables.set(id, await tableOf(await asStored(scope, ref)));
      } catch (error) {
        throw hasCode(error, 'NOT_FOUND') ? noTable(plan.sql, use, "BigQuery's names are case-sensitive.") : error;
      }
    }),
  );
  const mentions = uses.map((use, index): TableReference => {
    const start = startOf(use);
    const length = use.path.length * 2 - 1;
    // A name that was not replaced would reach DuckDB unchecked.
    if (!isDeepStrictEqual(chainAt(analysis.tokens, start), use.path)) {
      const message = `A federated query cannot name ${quoted(use.path.join('.'))} in this way.`;
      throw errorAt(plan.sql, use.offset(), 'UNSUPPORTED', message, 'Write FROM project.dataset.table.');
    }
    return { table: tables.get(tableId(refs[index] as TableRef)) as TableInfo, start, length };
  });
  const statements: Statement[] = [];
  for (const start of calls) statements.push(await statementOfCall(planner, plan, analysis, start, signal));
  const results = await Promise.all(
    statements.map(async (statement, index): Promise<TableReference> => {
      const table = await resultOf(
        scope,
        statement,
        statements.findIndex((other) => isDeepStrictEqual(other, statement)),
        explain,
      );
      const start = calls[index] as number;
      return { table, statement, start, length: 1, suffix: afterName(analysis.tokens[start] as Token) };
    }),
  );
  return { plan, analysis, mentions: [...mentions, ...results] };
}

/** Describes a statement's rows as a view. Calls with the same `number` run once. */
async function resultOf(
  scope: Scope,
  statement: Statement,
  number: number,
  explain: ColumnLookUps['explain'],
): Promise<TableInfo> {
  const { project } = statement;
  if (traitsOf(scope.catalog.connector(project).project).speaksDuckDbSql) {
    throw new GadwallError('UNSUPPORTED', `bigquery_query needs a BigQuery project, and ${project} is embedded.`, {
      hint: 'Name its tables in the query itself.',
    });
  }
  const { statementType, fields } = await explain(statement).catch((error: unknown) => {
    if (!hasCode(error, 'INVALID_QUERY')) throw error;
    // Its position is not one in the federated query.
    throw new GadwallError(error.code, `In bigquery_query: ${error.message}`, {
      ...error.details,
      position: undefined,
    });
  });
  if (statementType !== 'SELECT' || !fields) {
    throw new GadwallError('READ_ONLY', `bigquery_query takes one SELECT, and this is ${statementType}.`, {
      hint: 'Use the execute mutation.',
    });
  }
  return { ref: { project, dataset: '$query', table: `query${number}` }, kind: 'VIEW', fields };
}

function noTable(sql: string, use: TableUse, hint: string): GadwallError {
  return errorAt(sql, use.offset(), 'NOT_FOUND', `There is no table ${quoted(use.path.join('.'))}.`, hint);
}

function projectNamed({ catalog }: Scope, id: string): string | undefined {
  return (catalog.project(id) ?? catalog.project(folded(id)))?.id;
}

function refOf(scope: Scope, sql: string, use: TableUse, home: DatasetRef | undefined): TableRef {
  const [table = '', dataset = home?.dataset, ...rest] = use.path.toReversed();
  const whole = use.path.length === 1 ? refOfId(table) : undefined;
  const ref = whole ?? { project: rest.reverse().join('.') || home?.project, dataset, table };
  const project = ref.project && projectNamed(scope, ref.project);
  if (!project || !ref.dataset) {
    const projects = scope.catalog.projects().map(({ id }) => id);
    throw noTable(sql, use, `Write project.dataset.table. The projects are ${projects.join(', ')}.`);
  }
  scope.access.require('sql', { project });
  return { project, dataset: ref.dataset, table: ref.table };
}

/** In SQL, the names of an embedded project ignore case. */
async function asStored({ catalog }: Scope, ref: TableRef): Promise<TableRef> {
  const project = catalog.project(ref.project);
  if (!project || !traitsOf(project).namesIgnoreCase || (await catalog.table(ref))) return ref;
  const datasets = await catalog.datasets(ref.project);
  const dataset = datasets.find((each) => folded(each.ref.dataset) === folded(ref.dataset));
  const tables = dataset ? await catalog.tables(dataset.ref) : [];
  return tables.find((each) => folded(each.ref.table) === folded(ref.table))?.ref ?? ref;
}

/** The query as a statement of the one embedded project that it reads, which then copies nothing. */
export function ownStatement({ catalog }: Scope, { plan, analysis, mentions }: ResolvedQuery): Statement | undefined {
  const project = mentions[0]?.table.ref.project;
  const info = project === undefined ? undefined : catalog.project(project);
  if (!info || !traitsOf(info).speaksDuckDbSql) return undefined;
  if (mentions.some(({ table }) => table.ref.project !== project)) return undefined;
  let { sql } = plan;
  for (const { table, start, length } of mentions.toSorted((a, b) => b.start - a.start)) {
    const tokens = analysis.tokens.slice(start, start + length);
    const { at } = tokens[0] as Token;
    const written = textOf(plan.sql, [tokens.map((token) => ({ ...token, replacement: undefined }))]).sql;
    const isNative = length === 1 ? !written.includes('.') : length <= 5 && tokens[0]?.replacement === undefined;
    if (isNative) continue;
    // The project's name makes room for the quotes, so that errors keep their positions.
    const name = `${quoteName(table.ref.dataset)}.${quoteName(table.ref.table)}`;
    sql = sql.slice(0, at) + name.padEnd(written.length) + sql.slice(at + written.length);
  }
  const usesDefault = analysis.tables.some(({ path }) => path.length === 1 && !path[0]?.includes('.'));
  return {
    kind: 'statement',
    project: info.id,
    sql,
    params: plan.params,
    defaultDataset: usesDefault ? plan.defaultDataset : undefined,
  };
}
