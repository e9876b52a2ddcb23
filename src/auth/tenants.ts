import { createHash } from 'node:crypto';
import type { Config } from '../config.ts';
import { ADMIN_ROLE, type GrantConfig, type RowRule } from '../config/auth.ts';
import { candidateResources } from '../config/grant-scope.ts';
import { personOf, type Access, type Caller } from './access.ts';
import { claimOf, claimsNamedIn } from './claims.ts';

function grantsOf({ roles }: Config, { role }: Caller): readonly GrantConfig[] {
  return (Object.hasOwn(roles, role) && roles[role]?.grants) || [];
}

/** The claims that every row must match, by `eq` or `in`. */
function pinnedClaims(rule: RowRule): string[] {
  return [...claimsNamedIn([rule.eq, rule.in]), ...((rule.and ?? []) as RowRule[]).flatMap(pinnedClaims)];
}

/**
 * The claims and values by which a project's rows are picked for the caller: equal for all of one tenant's people,
 * whatever their roles. Where the rules differ, the claims that they have in common are the tenant's.
 */
export function tenantOf(config: Config, access: Access, project: string): [string, string[]][] | undefined {
  const { caller } = access;
  const ofRules = grantsOf(config, caller)
    .filter(({ on }) => candidateResources(on, config)[0]?.project === project)
    .map(({ where }) => (where ? pinnedClaims(where) : []));
  const ofSelects = visibleSelects(config, access)
    .filter((select) => select.project === project)
    .map(({ params = {} }) => Object.values(params).flatMap(({ claim }) => claim ?? []));
  const [first, ...others] = [...ofRules, ...ofSelects].filter((claims) => claims.length > 0);
  if (!first) return undefined;
  const common = first.filter((claim) => others.every((claims) => claims.includes(claim)));
  const tenant = [...new Set(common.length > 0 ? common : first)]
    .sort()
    .map((name): [string, string[]] => [name, [claimOf(caller.claims, name) ?? []].flat().map(String).sort()]);
  return tenant.every(([, values]) => values.length > 0) ? tenant : undefined;
}

/**
 * Whose share of the gateway's disk, memory and threads the caller uses: their tenant's, or else their own. Those
 * serve all projects, so a tenant of one project is that tenant in the others. Fit for a file's name.
 */
export function shareHolderOf(config: Config, access: Access): string {
  return holderOf(config, access).id;
}

/** The values of the claims that make the caller's tenant, for people to read. */
export function tenantNameOf(config: Config, access: Access): string | undefined {
  return holderOf(config, access).tenant;
}

/** Every call asks for this, and an Access belongs to one configuration. */
const holders = new WeakMap<Access, { id: string; tenant: string | undefined }>();

function holderOf(config: Config, access: Access): { id: string; tenant: string | undefined } {
  const known = holders.get(access);
  if (known) return known;
  const byBudget = budgetHolderOf(access);
  const projects = access.caller.role === ADMIN_ROLE ? [] : Object.keys(config.projects);
  const tenant: [string, string[]][] | undefined = byBudget
    ? [[byBudget[0], [byBudget[1]]]]
    : projects.map((project) => tenantOf(config, access, project)).find(Boolean);
  const id = createHash('sha256').update(JSON.stringify(tenant ?? personOf(access.caller)));
  const holder = { id: id.digest('hex').slice(0, 40), tenant: tenant?.map(([, values]) => values.join(',')).join('/') };
  holders.set(access, holder);
  return holder;
}

/** The claim that `budgetBy` names and the caller's value of it, where that is one string or number. */
export function budgetHolderOf({ caller, limits }: Access): [claim: string, value: string] | undefined {
  if (!limits.budgetBy) return undefined;
  const { claim } = limits.budgetBy;
  const value = claimOf(caller.claims, claim);
  return (typeof value === 'string' && value !== '') || typeof value === 'number' ? [claim, String(value)] : undefined;
}

/** Whether some of what the caller pays for is rows that they may not see, whose size is then a secret too. */
export function paysForHiddenRows(config: Config, access: Access): boolean {
  if (access.caller.role === ADMIN_ROLE) return false;
  return (
    grantsOf(config, access.caller).some(({ where }) => where) ||
    visibleSelects(config, access).some(({ project = '' }) => !access.permissions({ project }).includes('sql'))
  );
}

function visibleSelects({ expose }: Config, access: Access): Config['expose'] {
  return expose.filter(({ sql, project = '', name }) => sql !== undefined && access.sees({ project, select: name }));
}
