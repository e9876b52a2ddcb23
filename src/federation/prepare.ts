import type { Database } from '../duckdb/database.ts';
import { textOf } from '../duckdb/guard/analyse.ts';
import { storedSelect } from '../duckdb/guard/result.ts';
import type { SqlText } from '../duckdb/guard/text.ts';
import type { Token } from '../duckdb/guard/tokens.ts';
import { GadwallError, hasCode } from '../errors.ts';
import type { Scope } from '../execution/scope.ts';
import { projectFields, type Field } from '../plan/field.ts';
import type { Column, Param, Predicate, Select } from '../plan/plan.ts';
import { duckDbType } from '../sql/duckdb-types.ts';
import { groupsFor, overGroups } from './pushdown/aggregates.ts';
import { anyOf, portableColumn, pushConditions } from './pushdown/conditions.ts';
import { logicalPlan } from './pushdown/logical-plan.ts';
import { survey, type PlanSurvey } from './pushdown/survey.ts';
import type { ResolvedQuery } from './resolve.ts';
import { QueryWorkspace, wholeColumns, withStandIns, type StagedColumn, type StandIn } from './workspace.ts';

/** One way to answer a query: what to fetch, and the SQL to run over it. */
export interface FetchStrategy {
  readonly inputs: readonly TableFetch[];
  readonly sql: string;
  readonly text: SqlText;
}

export interface PreparedQuery extends FetchStrategy {
  readonly fields: readonly Field[];
  readonly params: readonly Param[];
  /** The query's instant, where it may look at the clock. */
  readonly now?: Date;
  /** A better way, in which sources do the grouping. It fails where a value overflows their types. */
  readonly grouped?: FetchStrategy;
  /** Each row of the result comes from one row of the only input, which can therefore be taken part by part. */
  readonly isRowWise: boolean;
  /** The same but for a LIMIT: once the result has this many rows, more input changes nothing. */
  readonly completeAt?: number;
}

interface BoundQuery extends Omit<FetchStrategy, 'inputs'> {
  readonly fields: readonly Field[];
  readonly found?: PlanSurvey;
}

interface Planning {
  readonly workspace: QueryWorkspace;
  bind(tables: readonly StandIn[], query: readonly Token[]): Promise<BoundQuery>;
  surveyOf(query: readonly Token[]): Promise<PlanSurvey | undefined>;
}

export function isBilled({ catalog }: Scope, { table }: StandIn): boolean {
  return catalog.connector(table.ref.project).capabilities.billed;
}

/** Binds the query over empty stand-ins, and works out from DuckDB's plan what each source has to send. */
export async function prepare(
  scope: Scope,
  planner: Database,
  resolved: ResolvedQuery,
  signal: AbortSignal,
): Promise<PreparedQuery> {
  const { plan, analysis } = resolved;
  const { standIns, tokens } = withStandIns(analysis.tokens, resolved.mentions);
  const params = analysis.slots.map((index) => plan.params[index] as Param);
  const now = analysis.stability === 'volatile' ? new Date() : undefined;
  const workspace = new QueryWorkspace(planner);
  const bind = (tables: readonly StandIn[], query: readonly Token[]): Promise<BoundQuery> =>
    workspace.database.exclusive(async (session) => {
      await session.run(workspace.prelude.join(';'));
      const text = textOf(plan.sql, [query]);
      const select = await storedSelect(session, text, params);
      const operator = tables.length > 0 ? await logicalPlan(session, query, params) : undefined;
      return { ...select, text, found: operator && survey(operator, tables) };
    }, signal);
  const surveyOf = (query: readonly Token[]): Promise<PlanSurvey | undefined> =>
    workspace.database.exclusive(async (session) => {
      await session.run(workspace.prelude.join(';'));
      const operator = await logicalPlan(session, query, params);
      return operator && survey(operator, standIns);
    }, signal);

  try {
    await workspace.open(now);
    for (const standIn of standIns) await workspace.define(standIn);
    const { found, ...bound } = await bind(standIns, tokens).catch(markStaleMetadata);
    if (!found || !scope.services.config.federation.pushdown) {
      return { ...bound, params, now, isRowWise: false, inputs: standIns.map((each) => wholeInput(each, found)) };
    }
    const inputs = standIns.map((each) => narrowInput(each, found, (other) => isBilled(scope, other)));
    const mayBeRandom = tokens.some(({ text }, index) => /random|uuid/i.test(text) && tokens[index + 1]?.key === '(');
    return {
      ...bound,
      params,
      now,
      inputs,
      isRowWise: found.rowWise !== undefined,
      completeAt: mayBeRandom ? undefined : found.limited?.limit?.rows,
      grouped: mayBeRandom
        ? undefined
        : await groupedStrategy(scope, { ...bound, found }, inputs, tokens, { workspace, bind, surveyOf }),
    };
  } finally {
    await workspace.close();
  }
}

/** A column that was added outside the gateway first shows as a name that is not known. */
function markStaleMetadata(error: unknown): never {
  if (!hasCode(error, 'INVALID_QUERY')) throw error;
  throw new GadwallError(error.code, error.message, { ...error.details, staleMetadata: true }, error.cause);
}

async function groupedStrategy(
  scope: Scope,
  { found, fields }: Required<BoundQuery>,
  plain: readonly TableFetch[],
  original: readonly Token[],
  { workspace, bind, surveyOf }: Planning,
): Promise<FetchStrategy | undefined> {
  const typesOf = (list: readonly Field[]): string => JSON.stringify(list.map((field) => ({ ...field, name: '' })));
  let best: FetchStrategy | undefined;
  let tokens = original;
  for (const scan of found.scans) {
    const isAlone = found.scans.filter(({ standIn }) => standIn === scan.standIn).length === 1;
    const grouped =
      isAlone && !scan.standIn.statement && isBilled(scope, scan.standIn) && (await overGroups(scan, tokens, surveyOf));
    if (!grouped) continue;
    const { standIn } = grouped;
    const earlier: readonly TableFetch[] = best?.inputs ?? plain;
    await workspace.define(standIn);
    const bound = await bind(
      earlier.map((input) => (input.standIn === scan.standIn ? standIn : input.standIn)),
      grouped.tokens,
    ).catch((error: unknown) => (hasCode(error, 'INVALID_QUERY') ? undefined : Promise.reject(error)));
    const rewritten = bound?.found?.scans.find((each) => each.standIn === standIn);
    const groups = rewritten && groupsFor(rewritten, grouped);
    if (bound && groups && typesOf(bound.fields) === typesOf(fields)) {
      const inputs = earlier.map((input) => (input.standIn === scan.standIn ? { standIn, ...groups } : input));
      best = { inputs, sql: bound.sql, text: bound.text };
      tokens = grouped.tokens;
    } else await workspace.define(scan.standIn);
  }
  return best;
}

/** What is fetched for one table. */
export interface TableFetch {
  readonly standIn: StandIn;
  /** Absent where the query needs none of its rows. */
  readonly select?: Select;
  /** One for each field of `select`. */
  readonly columns: readonly StagedColumn[];
  /** Every row that is fetched passes the query's filters on the table. */
  readonly isExact?: boolean;
  /** Any this many rows will do. */
  readonly limit?: number;
  /** Join keys: a row is needed only if its `column` equals a value that another input has in `from`. */
  readonly keys?: readonly { readonly column: Column; readonly from: { standIn: StandIn; column: Column } }[];
}

function inputOf(standIn: StandIn, fields: readonly Field[], where: Predicate | undefined): TableFetch {
  const select: Select = { kind: 'select', from: { kind: 'table', table: standIn.table }, fields, where, orderBy: [] };
  return { standIn, select, columns: wholeColumns(fields) };
}

/** All of a table. Where BigQuery insists on a filter, it still gets the query's. */
function wholeInput(standIn: StandIn, found: PlanSurvey | undefined): TableFetch {
  const needsFilter = found && standIn.table.partitioning?.requireFilter;
  const where = needsFilter ? narrowInput(standIn, found, () => false).select?.where : undefined;
  return inputOf(standIn, standIn.fields, where);
}

/** A table that is read in several places is fetched once, with all that any of them needs. */
function narrowInput(standIn: StandIn, found: PlanSurvey, isBilled: (standIn: StandIn) => boolean): TableFetch {
  const scans = found.scans.filter((scan) => scan.standIn === standIn);
  const [scan] = scans;
  if (!scan) return { standIn, columns: [] };
  if (standIn.statement) return inputOf(standIn, standIn.fields, undefined);
  const pushed = scans.map(({ conditions }) => pushConditions(conditions));
  const fields = projectFields(scans.flatMap(({ fieldPaths }) => fieldPaths));
  const input = inputOf(standIn, fields, anyOf(pushed.map(({ where }) => where)));
  if (scans.length > 1) return input;

  const isExact = pushed[0]?.isExact;
  const keys = found.links.flatMap(({ target, source }) => {
    if (target.standIn !== standIn || !isBilled(standIn) || isBilled(source.standIn)) return [];
    const [column, other] = [portableColumn(target), portableColumn(source)];
    if (!column || !other || column.type.type === 'FLOAT64' || duckDbType(column.type) !== duckDbType(other.type))
      return [];
    return [{ column, from: { standIn: source.standIn, column: other } }];
  });
  return { ...input, isExact, keys, limit: isExact && scan.limit ? scan.limit.rows + scan.limit.offset : undefined };
}
