import { createHash } from 'node:crypto';
import type { Config } from '../config.ts';
import { ADMIN_ROLE } from '../config/auth.ts';
import { OWNER_LABEL } from '../plan/job.ts';
import type { Select } from '../plan/plan.ts';
import type { RowWrite } from '../plan/write.ts';
import { personOf, type Access, type Caller, type RequestedChange } from './access.ts';
import { authoriseDdl, authoriseInsertFrom, authoriseJob } from './changes.ts';
import { claimOf } from './claims.ts';
import { describeTable } from './columns.ts';
import { entitlementOf, isNarrowed, type Entitlement } from './entitlement.ts';
import { authoriseRead, hiddenDataOf } from './reads.ts';
import { Role } from './role.ts';
import { bindRowRule } from './row-rules.ts';
import { authoriseRowWrite } from './row-checks.ts';

export const ADMIN: Caller = { role: ADMIN_ROLE, claims: {} };
/** No role can have this name, so nothing is granted to it. */
export const NOBODY: Caller = { role: '', claims: {}, via: 'anonymous' };

/** Gives each caller their access. */
export class Policy {
  readonly #config: Config;
  readonly #roles: ReadonlyMap<string, Role>;
  readonly #known = new WeakMap<Caller, Access>();
  readonly #entitlements = new Map<string, Entitlement>();
  readonly #upheld = new WeakMap<Entitlement, boolean>();

  constructor(config: Config) {
    this.#config = config;
    this.#roles = new Map([ADMIN_ROLE, ...Object.keys(config.roles)].map((name) => [name, new Role(name, config)]));
  }

  hasRole(name: string): boolean {
    return this.#roles.has(name);
  }

  /** The same object for each call. */
  entitlementOf(role: string): Entitlement {
    const entitlement = this.#entitlements.get(role) ?? entitlementOf(role, this.#config);
    this.#entitlements.set(role, entitlement);
    return entitlement;
  }

  /** Whether a role still has all that an earlier configuration gave it. */
  upholds(earlier: Entitlement): boolean {
    const role = this.#roles.get(earlier.role);
    const isUpheld = this.#upheld.get(earlier) ?? (role !== undefined && !isNarrowed(earlier, role, this.#config));
    this.#upheld.set(earlier, isUpheld);
    return isUpheld;
  }

  accessOf(caller: Caller): Access {
    let access = this.#known.get(caller);
    if (!access) {
      access = accessOf(caller, this.#roles.get(caller.role) ?? new Role(caller.role, this.#config));
      this.#known.set(caller, access);
    }
    return access;
  }
}

/** Callers who cannot be told apart own nothing. Admin has no subject where there is no `auth`. */
export function isAnonymous({ subject, role }: Caller): boolean {
  return subject === undefined && role !== ADMIN_ROLE;
}

function accessOf(caller: Caller, role: Role): Access {
  const person = JSON.stringify([caller.role, ...personOf(caller)]);
  const ownerLabel = createHash('sha256').update(person).digest('hex').slice(0, 40);
  const ownsJob: Access['ownsJob'] = ({ labels }) => !isAnonymous(caller) && labels[OWNER_LABEL] === ownerLabel;
  return {
    caller,
    // Other claims change with each new token, and its holder's cursors must not.
    identity: person + JSON.stringify(role.claims.map((name) => claimOf(caller.claims, name))),
    limits: role.limits,
    sees: (resource) => role.sees(resource, caller.claims),
    permissions: (resource) => role.permissions(resource),
    grantedOn: (permission) => role.grantsOf(permission).map(({ scope }) => scope),
    isRuled: (resource) => role.ruleOn(resource) !== undefined,
    describe: (table, resource = table.ref) => (role.isAdmin ? table : describeTable(role, table, resource)),
    require: (permission, resource) => role.require(permission, resource),
    authorise: (plan, whole) => (role.isAdmin ? plan : authoriseRead(role, caller, plan, whole)),
    authoriseChange: (change) => (role.isAdmin ? change : (authoriseChange(role, caller, change) as typeof change)),
    rowRule: (table) => bindRowRule(role, caller, table.ref, { kind: 'table', table }),
    secretsOf: (work) =>
      role.isAdmin || work.kind === 'statement'
        ? undefined
        : hiddenDataOf(role, work.kind === 'select' ? work : readOf(work)),
    ownerLabel,
    ownsJob,
    // A query job of one who cannot send SQL is the gateway's: its text holds rules, and its rows hidden sort keys.
    seesJob: (project, job) =>
      role.may('jobs', { project }) || (ownsJob(job) && (job.kind !== 'QUERY' || role.may('sql', { project }))),
    seesJobErrors: (project, job) => role.may('sql', { project }) || (ownsJob(job) && job.kind !== 'QUERY'),
  };
}

function authoriseChange(role: Role, caller: Caller, change: RequestedChange): RequestedChange {
  switch (change.kind) {
    case 'insert':
    case 'upsert':
    case 'update':
    case 'delete':
      return authoriseRowWrite(role, caller, change);
    case 'insertFrom':
      return authoriseInsertFrom(role, change);
    case 'execute':
    case 'load':
    case 'extract':
    case 'copy':
      return authoriseJob(role, change);
    default:
      return authoriseDdl(role, change);
  }
}

function readOf({ table }: RowWrite): Select {
  return { kind: 'select', from: { kind: 'table', table }, fields: [], orderBy: [] };
}
