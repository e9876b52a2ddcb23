import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../config.ts';
import { ADMIN_ROLE, type GrantConfig } from '../config/auth.ts';
import { candidateResources, containsResource, type Resource } from '../config/grant-scope.ts';
import { GadwallError } from '../errors.ts';
import { digest } from '../plan/digest.ts';
import { parseTableId } from '../plan/ids.ts';
import { Role } from './role.ts';

/** What one configuration gives a role. Plain data, so that a download link can carry it. */
export interface Entitlement {
  readonly role: string;
  readonly grants: readonly GrantConfig[];
  /** A digest of each exposed SELECT and computed column in the role's reach, since their SQL can hide data too. */
  readonly definitions: readonly string[];
}

export function accessLost(): GadwallError {
  return new GadwallError('FORBIDDEN', "The gateway's configuration has changed, and with it your access.", {
    hint: 'Ask again, to get what you may see now.',
  });
}

export function entitlementOf(role: string, config: Config): Entitlement {
  if (role === ADMIN_ROLE || !Object.hasOwn(config.roles, role)) return { role, grants: [], definitions: [] };
  const { grants } = new Role(role, config);
  const isGranted = (resource: Resource): boolean => grants.some(({ scope }) => containsResource(scope, resource));
  const definitions = config.expose.flatMap(({ project = '', name, sql, params, table, computed = {} }): unknown[] => {
    if (sql !== undefined) return isGranted({ project, select: name }) ? [[project, name, sql, params]] : [];
    return table && isGranted(parseTableId(table)) ? Object.entries(computed).map((column) => [table, column]) : [];
  });
  return {
    role,
    grants: config.roles[role]?.grants ?? [],
    definitions: definitions.map((each) => digest(JSON.stringify(each))),
  };
}

/** Whether `now`, a role of `config`, may lack something that it had. A row rule that differs counts as narrower. */
export function isNarrowed(earlier: Entitlement, now: Role, config: Config): boolean {
  if (now.isAdmin) return false;
  const definitions = new Set(entitlementOf(now.name, config).definitions);
  if (!earlier.definitions.every((each) => definitions.has(each))) return true;
  if (earlier.grants.some(({ on }) => candidateResources(on, config).length === 0)) return true;
  const settings = { introspection: true, grants: [...earlier.grants] };
  const before = new Role(now.name, { ...config, roles: { [now.name]: settings } });
  // A new grant can take something away too, since it overrides the wider ones.
  const resources = [...before.grants, ...now.grants].flatMap(({ scope }) =>
    // The second stands for those tables of a wildcard that have no grant of their own.
    scope.table?.endsWith('*') ? [scope, { ...scope, table: `${scope.table.slice(0, -1)}?` }] : [scope],
  );
  return !resources.every((resource) => keepsAll(before, now, resource));
}

function keepsAll(before: Role, now: Role, resource: Resource): boolean {
  const permissions = before.permissions(resource);
  if (permissions.length === 0) return true;
  const keepsPermissions = permissions.every((permission) => {
    const prefixesOf = (role: Role): string[] => role.grantsOf(permission, resource).flatMap((each) => each.prefixes);
    return now.may(permission, resource) && includesAll(prefixesOf(now), prefixesOf(before));
  });
  const [old, rule] = [before.ruleOn(resource), now.ruleOn(resource)];
  return (
    keepsPermissions &&
    (rule?.where === undefined || isDeepStrictEqual(rule.where, old?.where)) &&
    includesAll(rule?.columns, old?.columns) &&
    includesAll(rule?.writeColumns ?? rule?.columns, old?.writeColumns ?? old?.columns)
  );
}

/** A list that is absent stands for everything. */
function includesAll(outer: readonly string[] | undefined, inner: readonly string[] | undefined): boolean {
  return outer === undefined || (inner?.every((item) => outer.includes(item)) ?? false);
}
