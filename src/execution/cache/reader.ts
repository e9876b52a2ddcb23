import { projectsInReach } from '../../catalog/watcher.ts';
import type { Connector } from '../../connectors/connector.ts';
import type { CallContext, Page, PageRequest, Reader } from '../../duckdb/reader/reader.ts';
import { holdsProjectSql } from '../../plan/coverage.ts';
import { digestOf } from '../../plan/digest.ts';
import { tablesOf } from '../../plan/inspect.ts';
import { totalOrder } from '../../plan/keyset.ts';
import type { Plan } from '../../plan/plan.ts';
import { fingerprint } from '../reads/cursors.ts';
import { BudgetMeter } from '../budgets/meter.ts';
import type { CallOptions, MirrorRoute, Scope, ScopeServices } from '../scope.ts';

/** What serves a plan's project. */
export interface Upstream {
  readonly connector: Connector;
  readonly mirror: MirrorRoute | undefined;
}

const MAX_STALENESS_MS = 24 * 3600_000;

/** Answers pages and counts from the result cache, or from an identical read in flight, wherever that is safe. */
export function cachingReader(scope: Scope, { connector, mirror }: Upstream, options: CallOptions): Reader<Plan> {
  const { services } = scope;
  const reader = mirror?.reader ?? connector;
  const { results, maxStaleness } = services.config.cache;
  if (!results || scope.isFederated || options.maxStalenessMs === 0) return reader;

  async function shared<T extends Page | number>(
    plan: Plan,
    part: PageRequest | undefined,
    context: CallContext,
    read: (context: CallContext) => Promise<T>,
  ): Promise<T> {
    const version = mirror?.version ?? (await sourceVersion(services, connector, plan, context.signal));
    if (version === undefined) return read(context);
    const isExact = mirror?.version !== undefined || !connector.capabilities.changesOutside;
    const allowedMs = Math.min(options.maxStalenessMs ?? maxStaleness, maxStaleness || Infinity, MAX_STALENESS_MS);
    const question = {
      project: connector.project.id,
      plan: fingerprint(plan),
      variant: JSON.stringify([
        isExact,
        version,
        { ...part, maxBytes: undefined },
        context.transport,
        context.location,
        // What SQL may reach is checked as it runs, against the grants of the role that runs it.
        connector.capabilities.reachesOtherProjects &&
          holdsCallersSql(plan) &&
          digestOf(services.policy.entitlementOf(scope.access.caller.role)),
      ]),
      maxAgeMs: isExact ? (hasPassingCursors(plan, part) ? 0 : Infinity) : allowedMs,
    };
    // A shared read can outlive the call that began it, whose meter then no longer stops anything.
    const answer = await services.results.answer(question, context, (own) => {
      const meter = new BudgetMeter(scope, question.project, own.meter.cap, own.signal);
      return read({ ...own, meter }).finally(() => meter.close());
    });
    if (context.usage.servedBy.has('CACHE')) context.usage.asOf ??= mirror?.asOf;
    return answer;
  }

  return {
    explain: (plan, context) => reader.explain(plan, context),
    read: (plan, context) => reader.read(plan, context),
    count: (plan, context) => shared(plan, undefined, context, (own) => reader.count(plan, own)),
    page: (plan, request, context) => shared(plan, request, context, (own) => reader.page(plan, request, own)),
  };
}

function holdsCallersSql(plan: Plan): boolean {
  return plan.kind === 'statement' || tablesOf(plan).some(({ restriction }) => restriction !== undefined);
}

/** Without a key, a local cursor leans on a snapshot or a row position, which a kept page could outlive. */
function hasPassingCursors(plan: Plan, request: PageRequest | undefined): boolean {
  return request?.wantsCursors === true && (plan.kind === 'statement' || !totalOrder(plan));
}

/** Changes with every write through the gateway that the plan could see. Undefined where its answer must not be shared. */
async function sourceVersion(
  { state, connectors }: ScopeServices,
  connector: Connector,
  plan: Plan,
  signal: AbortSignal,
): Promise<string | undefined> {
  const tables = tablesOf(plan).map(({ table }) => table);
  if (!holdsProjectSql(plan) && tables.every(({ kind }) => kind === 'TABLE'))
    return state.epochs.read(tables.map(({ ref }) => ref));
  if (!(await connector.isDeterministic(plan, signal))) return undefined;
  // SQL and views can read any table within reach.
  return state.epochs.read(projectsInReach(connectors, connector.project.id));
}
