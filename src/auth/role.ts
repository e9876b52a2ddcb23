import type { Config } from '../config.ts';
import { ADMIN_ROLE } from '../config/auth.ts';
import { containsResource, candidateResources, nameOf, type Grant } from '../config/grant-scope.ts';
import { limitsOf, type CallerLimits } from '../config/limits.ts';
import { GadwallError, quoted } from '../errors.ts';
import { PERMISSIONS, type Caller, type Permission, type Resource } from './access.ts';
import { claimsNamedIn } from './claims.ts';
import { excludesTable } from './shards.ts';

/** One role's grants. A name that the configuration lacks has none. */
export class Role {
  readonly name: string;
  readonly isAdmin: boolean;
  readonly limits: CallerLimits;
  /** The claims that its row rules name. */
  readonly claims: readonly string[];
  readonly #grants: readonly Grant[];

  constructor(name: string, config: Config) {
    const settings = Object.hasOwn(config.roles, name) ? config.roles[name] : undefined;
    this.name = name;
    this.isAdmin = name === ADMIN_ROLE;
    this.#grants = this.isAdmin
      ? Object.keys(config.projects).map((on) => ({
          on,
          scope: { project: on },
          allow: [...PERMISSIONS],
          prefixes: [],
        }))
      : (settings?.grants ?? []).map((grant) => ({
          ...grant,
          scope: candidateResources(grant.on, config)[0] as Resource,
        }));
    const limits = limitsOf(config.limits, settings);
    // Files are written to disk before the operation is looked at, and only a load has a use for them.
    const maxUploadBytes = Math.min(
      limits.maxUploadBytes,
      this.grantsOf('load').length > 0 ? Infinity : limits.maxBodyBytes,
    );
    this.limits = { ...limits, maxUploadBytes };
    this.claims = [...new Set(this.#grants.flatMap(({ where }) => claimsNamedIn(where)))];
  }

  /** A project or dataset is also seen for what is granted inside it. Claims count only in a rule on _TABLE_SUFFIX. */
  sees(resource: Resource, claims: Caller['claims'] = {}): boolean {
    const isHolder = resource.table === undefined && resource.select === undefined;
    return this.#grants.some((grant) =>
      containsResource(grant.scope, resource)
        ? !excludesTable(grant, resource, claims)
        : isHolder && containsResource(resource, grant.scope),
    );
  }

  grantsOf(permission: Permission, resource?: Resource): Grant[] {
    return this.#grants.filter(
      ({ allow, scope }) => allow.includes(permission) && (!resource || containsResource(scope, resource)),
    );
  }

  may(permission: Permission, resource: Resource): boolean {
    return this.#grants.some(({ allow, scope }) => allow.includes(permission) && containsResource(scope, resource));
  }

  permissions(resource: Resource): Permission[] {
    return PERMISSIONS.filter((permission) => this.may(permission, resource));
  }

  require(permission: Permission, resource: Resource, purpose?: string): void {
    if (this.may(permission, resource)) return;
    throw this.refusal(`lacks the permission ${permission} on ${quoted(nameOf(resource))}`, purpose);
  }

  refusal(what: string, hint?: string): GadwallError {
    return new GadwallError('FORBIDDEN', `The role ${this.name} ${what}.`, { hint });
  }

  /** Grants that overlap have the same rule, so any of them tells it. */
  ruleOn(resource: Resource): Grant | undefined {
    const grant = this.#grants.find(({ scope }) => containsResource(scope, resource));
    return grant?.columns || grant?.where ? grant : undefined;
  }
}

/** The one answer for what is absent and for what is hidden. */
export function notFound(resource: Resource): GadwallError {
  const isDataset = resource.table === undefined && resource.select === undefined;
  return new GadwallError('NOT_FOUND', `There is no ${isDataset ? 'dataset' : 'table'} ${quoted(nameOf(resource))}.`, {
    hint: isDataset
      ? undefined
      : 'Names are case-sensitive. List them with dataset(id: ...) { tables { nodes { id } } }.',
  });
}
