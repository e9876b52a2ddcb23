import type { Database } from '../duckdb/database.ts';
import type { Session } from '../duckdb/session.ts';
import { textOf } from '../duckdb/guard/analyse.ts';
import { storedSelect } from '../duckdb/guard/result.ts';
import type { SqlText } from '../duckdb/guard/text.ts';
import type { Token } from '../duckdb/guard/tokens.ts';
import { GadwallError, hasCode } from '../errors.ts';
import type { Field } from '../plan/field.ts';
import type { Param } from '../plan/plan.ts';
import type { Scope } from '../execution/scope.ts';
import { narrowInput, wholeInput, type TableFetch } from './inputs.ts';
import { combinesGroups, groupAtSource } from './pushdown/aggregates.ts';
import { logicalPlan } from './pushdown/logical-plan.ts';
import { survey, type PlanSurvey } from './pushdown/survey.ts';
import type { ResolvedQuery } from './resolve.ts';
import { withStandIns, type StandIn } from './stand-ins.ts';
import { wholeColumns, QueryWorkspace } from './workspace.ts';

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
  /** A better way, in which sources do the grouping. It fails where a sum overflows their types. */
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
  const { standIns, tokens } = withStandIns(resolved);
  const params = analysis.slots.map((index) => plan.params[index] as Param);
  const now = analysis.stability === 'volatile' ? new Date() : undefined;
  const workspace = new QueryWorkspace(planner);
  const bind = (tables: readonly StandIn[], query: readonly Token[]): Promise<BoundQuery> =>
    workspace.database.exclusive(async (session: Session) => {
      await session.run(workspace.prelude.join(';'));
      const text = textOf(plan.sql, [query]);
      const select = await storedSelect(session, text, params);
      const operator = tables.length > 0 ? await logicalPlan(session, query, params) : undefined;
      return { ...select, text, found: operator && survey(operator, tables) };
    }, signal);

  try {
    await workspace.open(now);
    for (const standIn of standIns) await workspace.define(standIn, wholeColumns(standIn.fields));
    const { found, ...bound } = await bind(standIns, tokens).catch(blameMetadata);
    if (!found || !scope.services.config.federation.pushdown) {
      return { ...bound, params, now, isRowWise: false, inputs: standIns.map((each) => wholeInput(each, found)) };
    }
    const inputs = standIns.map((each) => narrowInput(each, found, (other) => isBilled(scope, other)));
    const mayChance = tokens.some(({ text }) => /random|uuid/i.test(text));
    return {
      ...bound,
      params,
      now,
      inputs,
      isRowWise: found.rowWise !== undefined,
      completeAt: mayChance ? undefined : found.limited?.limit?.rows,
      grouped: await groupedStrategy(scope, { ...bound, found }, inputs, tokens, workspace, bind),
    };
  } finally {
    await workspace.close();
  }
}

/** A column that was added outside the gateway first shows as a name that is not known. */
function blameMetadata(error: unknown): never {
  if (!hasCode(error, 'INVALID_QUERY')) throw error;
  throw new GadwallError(error.code, error.message, { ...error.details, staleMetadata: true }, error.cause);
}

async function groupedStrategy(
  scope: Scope,
  { found, fields }: Required<BoundQuery>,
  plain: readonly TableFetch[],
  original: readonly Token[],
  workspace: QueryWorkspace,
  bind: (tables: readonly StandIn[], query: readonly Token[]) => Promise<BoundQuery>,
): Promise<FetchStrategy | undefined> {
  const typesOf = (list: readonly Field[]): string => JSON.stringify(list.map((field) => ({ ...field, name: '' })));
  let best: FetchStrategy | undefined;
  let tokens = original;
  for (const scan of found.scans) {
    const isAlone = found.scans.filter(({ standIn }) => standIn === scan.standIn).length === 1;
    const grouped = isAlone && isBilled(scope, scan.standIn) && groupAtSource(scan, tokens);
    if (!grouped) continue;
    const { standIn, select, columns } = grouped;
    const inputs = (best?.inputs ?? plain).map((input) =>
      input.standIn === scan.standIn ? { standIn, select, columns } : input,
    );
    await workspace.define(standIn, wholeColumns(standIn.fields));
    const bound = await bind(
      inputs.map((input) => input.standIn),
      grouped.tokens,
    ).catch((error: unknown) => (hasCode(error, 'INVALID_QUERY') ? undefined : Promise.reject(error)));
    const rewritten = bound?.found?.scans.find((each) => each.standIn === standIn);
    if (bound && rewritten && combinesGroups(rewritten, grouped) && typesOf(bound.fields) === typesOf(fields)) {
      best = { inputs, sql: bound.sql, text: bound.text };
      tokens = grouped.tokens;
    } else await workspace.define(scan.standIn, wholeColumns(scan.standIn.fields));
  }
  return best;
}
