import { isDeepStrictEqual } from 'node:util';
import { ADMIN_ROLE, type AuthConfig, type GrantConfig } from './auth.ts';
import type { BigQueryProjectConfig } from './bigquery.ts';
import {
  containsResource,
  hasRule,
  inLowerCase,
  isProject,
  ruleKeyOf,
  candidateResources,
  testsSuffix,
  type Grant,
  type GrantTargets,
} from './grant-scope.ts';

interface AccessSettings extends GrantTargets {
  readonly projects: Readonly<Record<string, BigQueryProjectConfig | { readonly engine: 'duckdb' }>>;
  readonly auth?: AuthConfig;
  readonly roles: Readonly<Record<string, { readonly grants: readonly GrantConfig[] }>>;
}

const RULE_PERMISSIONS = ['read', 'timeTravel', 'insert', 'update', 'delete'];
const PROJECT_PERMISSIONS = ['sql', 'jobs', 'script', 'materialize'];

/** What is wrong between `auth`, `roles` and the rest, each of which is valid by itself. */
export function accessProblems(settings: AccessSettings): string[] {
  const ofRoles = Object.entries(settings.roles).flatMap(([role, { grants }]) =>
    role === ADMIN_ROLE && grants.length > 0
      ? ['roles.admin: admin may do everything, so it takes limits but no grants']
      : grantProblems(grants, settings).map((problem) => `roles.${role}.${problem}`),
  );
  return [...identityProblems(settings), ...ofRoles];
}

function identityProblems({ auth, roles }: AccessSettings): string[] {
  if (!auth) return [];
  const unknown = (path: string, role: string | undefined): string[] =>
    role === undefined || Object.hasOwn(roles, role) ? [] : [`auth.${path}: there is no role ${role}`];
  const byDefault = (path: string, role: string | undefined): string[] =>
    role === ADMIN_ROLE ? [`auth.${path}: cannot be admin`] : unknown(path, role);
  const seen = new Set<string>();
  return [
    ...auth.apiKeys.flatMap(({ role, sha256 }, index) => {
      if (seen.has(sha256)) return [`auth.apiKeys.${index}.sha256: this key is listed twice`];
      seen.add(sha256);
      return role === ADMIN_ROLE ? [] : unknown(`apiKeys.${index}.role`, role);
    }),
    ...byDefault('anonymous', auth.anonymous),
    ...auth.jwt.flatMap(({ defaultRole, roles: allowed = [] }) => [
      ...byDefault('jwt.defaultRole', defaultRole),
      ...allowed.flatMap((role) => byDefault('jwt.roles', role)),
    ]),
  ];
}

function grantProblems(grants: readonly GrantConfig[], settings: AccessSettings): string[] {
  const placed: Grant[] = [];
  return grants.flatMap((given, index) => {
    const [scope, ...others] = candidateResources(given.on, settings);
    if (!scope) return [`grants.${index}.on: ${given.on} is in no configured project, and is no exposed SELECT`];
    if (others.length > 0) return [`grants.${index}.on: ${given.on} names more than one thing`];
    const grant = { ...given, scope };
    const problem = [
      problemOf(grant, settings),
      ...placed.map((other) => conflictBetween(grant, other, settings)),
    ].find(Boolean);
    placed.push(grant);
    return problem ? [`grants.${index}: ${problem}`] : [];
  });
}

function problemOf(grant: Grant, { projects }: AccessSettings): string | undefined {
  const { allow, scope, prefixes } = grant;
  const project = projects[scope.project];
  const datasets = project?.engine === 'bigquery' ? project.datasets : undefined;
  const unruled = allow.find((permission) => !RULE_PERMISSIONS.includes(permission));
  const projectWide = allow.find((permission) => PROJECT_PERMISSIONS.includes(permission));
  if (hasRule(grant) && unruled)
    return `a row or column rule combines only with read, timeTravel, insert, update and delete, not with ${unruled}`;
  if (testsSuffix(grant.where) && scope.table === undefined && scope.select === undefined)
    return 'a rule on _TABLE_SUFFIX needs a grant on a wildcard, such as events_*, from whose prefix it is measured';
  if (projectWide && !isProject(scope)) return `${projectWide} can be granted only on a whole project`;
  if (datasets && allow.includes('sql'))
    return `SQL can reach past the datasets that ${scope.project} is narrowed to, so only admin may hold sql on it`;
  if (scope.select !== undefined && allow.some((permission) => permission !== 'read'))
    return 'an exposed SELECT can only be read';
  if (grant.writeColumns && !allow.includes('insert') && !allow.includes('update'))
    return 'writeColumns is for insert and update';
  if (prefixes.length > 0 && !allow.includes('load') && !allow.includes('extract'))
    return 'prefixes are for load and extract';
  if (/\*./.test(scope.table ?? '') || scope.dataset?.includes('*')) return "a * can only end a table's name";
  return undefined;
}

function conflictBetween(grant: Grant, other: Grant, settings: AccessSettings): string | undefined {
  const [a, b] = [inLowerCase(grant.scope), inLowerCase(other.scope)];
  const overlaps = containsResource(a, b) || containsResource(b, a);
  if (overlaps && ruleKeyOf(grant) !== ruleKeyOf(other) && !overrides(grant, other) && !overrides(other, grant)) {
    const remedy = 'a narrower grant can override only one on a project or dataset that allows no more than a rule can';
    return `it overlaps the grant on ${other.on}, whose rules differ; ${remedy}`;
  }
  return bypassOf(grant, other, settings) ?? bypassOf(other, grant, settings);
}

/** Other permissions, such as ddl and sql, would reach the narrower grant's tables past its rule. */
function overrides(narrow: Grant, wide: Grant): boolean {
  return (
    containsResource(wide.scope, narrow.scope) &&
    !containsResource(narrow.scope, wide.scope) &&
    wide.scope.table === undefined &&
    wide.allow.every((permission) => RULE_PERMISSIONS.includes(permission))
  );
}

/** Two BigQuery projects with the same credentials share their tables, and with the same payer their jobs. */
function bypassOf(wide: Grant, ruled: Grant, { projects }: AccessSettings): string | undefined {
  const [from, to] = [projects[wide.scope.project], projects[ruled.scope.project]];
  if (!hasRule(ruled) || from?.engine !== 'bigquery' || to?.engine !== 'bigquery') return undefined;
  const sharesJobs = (from.billingProject ?? wide.scope.project) === (to.billingProject ?? ruled.scope.project);
  const sharesTables = isDeepStrictEqual(from.credentials, to.credentials);
  const permission = wide.allow.find(
    (name) => (name === 'sql' && (sharesTables || sharesJobs)) || (name === 'jobs' && sharesJobs),
  );
  return (
    permission &&
    `${permission} on ${wide.on} would get round the rule on ${ruled.on}, as they share credentials or a billing project`
  );
}
