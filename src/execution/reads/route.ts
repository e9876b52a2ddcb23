import { resourceOf } from '../../auth/reads.ts';
import { notFound } from '../../auth/role.ts';
import type { Reader } from '../../duckdb/reader/reader.ts';
import { GadwallError } from '../../errors.ts';
import type { ReadPlan } from '../../plan/federated.ts';
import { tableId } from '../../plan/ids.ts';
import { baseOf, projectOf, selectsOf, tablesOf } from '../../plan/inspect.ts';
import type { BaseSource, Plan } from '../../plan/plan.ts';
import { audited, type AuditEvent } from '../audit.ts';
import { cachingReader } from '../cache/reader.ts';
import { concealing } from '../conceal.ts';
import { authoriseJobResult } from '../jobs/jobs.ts';
import type { CallOptions, Scope } from '../scope.ts';

/** An authorised plan and what will run it. */
export interface Route {
  readonly plan: ReadPlan;
  readonly reader: Reader<ReadPlan>;
  /** The project whose budget the read draws on. */
  readonly project: string;
  /** Where a mirror will answer: names its rows. */
  readonly mirrorVersion?: string;
}

/** The only way from a plan to something that runs it, so that no read skips authorisation. */
export async function route(scope: Scope, asked: ReadPlan, options: CallOptions = {}): Promise<Route> {
  // Each table that it reads comes back here, and draws on its own project's budget.
  if (asked.kind === 'federated') {
    const reader = scope.services.federatedReader({ ...scope, isFederated: true }, options);
    const event = { action: 'federatedQuery', target: '', sql: asked.sql };
    return { plan: asked, reader: auditedReader(scope, event, reader), project: '' };
  }
  const project = asked.kind === 'jobResult' ? asked.project : projectOf(asked);
  const connector = scope.catalog.connector(project);
  if (asked.kind === 'jobResult') {
    await authoriseJobResult(scope, asked);
    return { plan: asked, reader: connector.jobs.results, project };
  }
  const plan = await authorise(scope, asked);
  if (!connector.capabilities.timeTravel && tablesOf(plan).some(({ asOf }) => asOf)) {
    throw new GadwallError('UNSUPPORTED', `The project ${project} keeps no history, so asOf does not apply.`);
  }
  const mirror = await scope.services.mirrorRoute(plan, connector, options);
  return {
    plan,
    reader: guardedReader(scope, plan, cachingReader(scope, { connector, mirror }, options)),
    project,
    mirrorVersion: mirror?.version,
  };
}

export async function authorise(scope: Scope, plan: Plan): Promise<Plan> {
  const whole = new Map<BaseSource, BaseSource>();
  for (const source of selectsOf(plan).map(({ from }) => baseOf(from))) {
    if (scope.access.isRuled(resourceOf(source))) whole.set(source, await wholeSource(scope, source));
  }
  return scope.access.authorise(plan, (source) => whole.get(source) as BaseSource);
}

async function wholeSource({ catalog, services }: Scope, source: BaseSource): Promise<BaseSource> {
  if (source.kind === 'table') return { ...source, table: await catalog.wholeTable(source.table.ref) };
  const exposed = (await services.exposed.current()).find(({ id }) => id === source.name);
  if (exposed?.source.kind !== 'sql') throw notFound(resourceOf(source));
  return { ...exposed.source, params: source.params };
}

/** Goes around whatever serves an authorised plan, so that what is shared between callers lies inside it. */
function guardedReader(scope: Scope, plan: Plan, reader: Reader<ReadPlan>): Reader<ReadPlan> {
  const secrets = scope.access.secretsOf(plan);
  const inner = secrets ? concealing(reader, secrets) : reader;
  const event = !scope.isFederated && rawSqlOf(plan);
  return event ? auditedReader(scope, event, inner) : inner;
}

function auditedReader(scope: Scope, event: AuditEvent, inner: Reader<ReadPlan>): Reader<ReadPlan> {
  return {
    explain: (...args) => audited(scope, 'sql', { ...event, action: 'explain' }, () => inner.explain(...args)),
    page: (...args) => audited(scope, 'sql', event, () => inner.page(...args)),
    count: (...args) => audited(scope, 'sql', event, () => inner.count(...args)),
    read: (...args) => audited(scope, 'sql', event, () => inner.read(...args)),
  };
}

function rawSqlOf(plan: Plan): AuditEvent | undefined {
  if (plan.kind === 'statement') return { action: 'query', target: plan.project, sql: plan.sql };
  const source = tablesOf(plan).find(({ restriction }) => restriction !== undefined);
  return source && { action: 'rowRestriction', target: tableId(source.table.ref), sql: source.restriction };
}
