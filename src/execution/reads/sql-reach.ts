import { ADMIN_ROLE } from '../../config/auth.ts';
import { nameOf, type Resource } from '../../config/grant-scope.ts';
import type { SqlReach } from '../../duckdb/reader/reader.ts';
import { GadwallError, quoted } from '../../errors.ts';
import { stagingSuffixes } from '../../plan/names.ts';
import type { Scope } from '../scope.ts';

/** One statement can do all of these, and a dry run does not tell which. */
export const SQL_WRITES = ['insert', 'update', 'delete', 'ddl'] as const;

const BEFORE_TARGET =
  /\b(?:INSERT|INTO|UPDATE|DELETE(?:\s+FROM)?|MERGE|OVERWRITE|TABLE|VIEW|SCHEMA|FUNCTION|PROCEDURE|MODEL|EXISTS) $/i;

/** Holds a caller's SQL, sent to `project`, to the configuration and to their role in every project that it touches. */
export function checkSqlReach(scope: Scope, project: string, reach: SqlReach): void {
  const { access } = scope;
  if (reach.materializes) access.require('materialize', { project });
  if (reach.uncheckedSql !== undefined) access.require('script', { project });
  const named = namedIn(scope, reach.uncheckedSql ?? '');
  for (const resource of [...reach.writes, ...named.writes]) checkWrite(scope, resource);
  for (const resource of [...reach.reads, ...named.reads]) checkRead(scope, resource);
}

function checkRead(scope: Scope, resource: Resource): void {
  const { access, services } = scope;
  const held = access.permissions(resource);
  const mayRead = services.connectors.get(resource.project)?.capabilities.reachesOtherProjects
    ? isInScope(scope, resource) && (held.includes('sql') || (held.includes('read') && !access.isRuled(resource)))
    : access.caller.role === ADMIN_ROLE;
  // A bare * is granted only with all of its dataset, which is where a staging table's rows come from or go to.
  const isStaging = resource.table !== '*' && stagingSuffixes(resource.table).length > 0;
  if (!mayRead || (isStaging && !held.includes('sql'))) throw outOfReach('reads', resource);
}

function checkWrite(scope: Scope, resource: Resource): void {
  const { access, services } = scope;
  const isSeen = access.caller.role === ADMIN_ROLE || access.sees(resource);
  if (!isSeen || !isInScope(scope, resource)) throw outOfReach('changes', resource);
  const connector = services.connectors.get(resource.project);
  if (!connector?.capabilities.reachesOtherProjects || !connector.project.writable) {
    throw new GadwallError('READ_ONLY', `The SQL changes ${quoted(nameOf(resource))}, whose project is read-only.`, {
      hint: `List ${resource.project} in the configuration, with \`writable: true\`.`,
    });
  }
  for (const permission of SQL_WRITES) access.require(permission, resource);
}

function isInScope({ services }: Scope, { project, dataset = '' }: Resource): boolean {
  const settings = services.config.projects[project];
  return !settings || !('datasets' in settings) || (settings.datasets?.includes(dataset) ?? true);
}

/** The same words whether the project is hidden, narrowed or not configured at all. */
function outOfReach(verb: string, resource: Resource): GadwallError {
  return new GadwallError('FORBIDDEN', `The SQL ${verb} ${quoted(nameOf(resource))}, which is not open to you.`, {
    hint: "It must be within a configured project's datasets, and granted with no rule. A view counts as the tables that it reads.",
  });
}

/**
 * The names in configured projects that a text spells out. This catches a script's mistakes past the point where its
 * dry run stopped. It cannot catch a name that the script puts together, which is why `script` is a permission.
 */
function namedIn({ services }: Scope, sql: string): { reads: Resource[]; writes: Resource[] } {
  const text = sql.replaceAll('`', '').replaceAll(/\s+/g, ' ');
  const named = { reads: [] as Resource[], writes: [] as Resource[] };
  for (const [project, { capabilities }] of services.connectors) {
    if (!capabilities.reachesOtherProjects) continue;
    const names = new RegExp(`(?<![\\w.-])${project.replaceAll(/\W/g, '\\$&')}\\.(\\w+)(?:\\.([\\w*-]+))?`, 'g');
    for (const { 1: dataset, 2: table, index } of text.matchAll(names)) {
      const before = text.slice(Math.max(0, index - 40), index);
      // Otherwise two parts are a dataset and a table.
      if (table === undefined && !/\bSCHEMA (?:IF (?:NOT )?EXISTS )?$/i.test(before)) continue;
      named[BEFORE_TARGET.test(before) ? 'writes' : 'reads'].push({ project, dataset, table });
    }
  }
  return named;
}
