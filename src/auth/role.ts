import type { Config } from '../config.ts';
import { ADMIN_ROLE } from '../config/auth.ts';
import {
  containsResource,
  candidateResources,
  hasRule,
  inLowerCase,
  nameOf,
  ruleKeyOf,
  type Grant,
} from '../config/grant-scope.ts';
import { limitsOf, type CallerLimits } from '../config/limits.ts';
import { GadwallError, quoted } from '../errors.ts';
import { isStagingName } from '../plan/names.ts';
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
  readonly grants: readonly (Grant & { readonly ruleKey: string; readonly lowerScope: Resource })[];

  constructor(name: string, config: Config) {
    const settings = Object.hasOwn(config.roles, name) ? config.roles[name] : undefined;
    this.name = name;
    this.isAdmin = name === ADMIN_ROLE;
    const grants: Grant[] = this.isAdmin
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
    this.grants = grants.map((grant) => ({
      ...grant,
      ruleKey: ruleKeyOf(grant),
      lowerScope: inLowerCase(grant.scope),
    }));
    const limits = limitsOf(config.limits, settings);
    // Files are written to disk before the operation is looked at, and only a load has a use for them.
    const maxUploadBytes = Math.min(
      limits.maxUploadBytes,
      this.grantsOf('load').length > 0 ? Infinity : limits.maxBodyBytes,
    );
    this.limits = { ...limits, maxUploadBytes };
    this.claims = [...new Set(this.grants.flatMap(({ where }) => claimsNamedIn(where)))];
  }

  /** A project or dataset is also seen for what is granted inside it. Claims count only in a rule on _TABLE_SUFFIX. */
  sees(resource: Resource, claims: Caller['claims'] = {}): boolean {
    const isHolder = resource.table === undefined && resource.select === undefined;
    return (
      this.#grantsOn(resource).some((grant) => !excludesTable(grant, resource, claims)) ||
      (isHolder && this.grants.some(({ scope }) => containsResource(resource, scope)))
    );
  }

  grantsOf(permission: Permission, resource?: Resource): Grant[] {
    return (resource ? this.#grantsOn(resource) : this.grants).filter(({ allow }) => allow.includes(permission));
  }

  may(permission: Permission, resource: Resource): boolean {
    return this.#grantsOn(resource).some(({ allow }) => allow.includes(permission));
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

  ruleOn(resource: Resource): Grant | undefined {
    return this.#grantsOn(resource).find(hasRule);
  }

  /** The narrowest grant that covers the resource, and the wider ones with the same rules. It overrides the others. */
  #grantsOn(resource: Resource): Grant[] {
    if (isStagingName(resource.table)) return [];
    const covering = this.grants.filter(({ scope }) => containsResource(scope, resource));
    const narrowest = covering.find(({ scope }) => covering.every((other) => containsResource(other.scope, scope)));
    const differs = ({ ruleKey }: { ruleKey: string }): boolean => ruleKey !== narrowest?.ruleKey;
    const others = covering.filter(differs);
    // A wildcard, or a name in another case, would be read under one rule and reach a table that has another.
    const lower = inLowerCase(resource);
    const reaches = (scope: Resource): boolean =>
      containsResource(scope, lower) || (lower.table !== undefined && containsResource(lower, scope));
    const isMixed = this.grants.some((grant) => differs(grant) && !others.includes(grant) && reaches(grant.lowerScope));
    // What has been overridden for a dataset stays so for each of its tables.
    const isOverridden = ({ scope }: Grant): boolean => others.some((other) => containsResource(scope, other.scope));
    return isMixed ? [] : covering.filter((grant) => !differs(grant) && !isOverridden(grant));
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
