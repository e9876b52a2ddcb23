import type { Filter } from '../plan/filter.ts';
import { parseDatasetId, parseTableId } from '../plan/ids.ts';
import type { GrantConfig } from './auth.ts';

/** A project, a dataset, a table, or an exposed SELECT. */
export interface Resource {
  readonly project: string;
  readonly dataset?: string;
  readonly table?: string;
  /** The name under which an operator's own SELECT is exposed. */
  readonly select?: string;
}

export type Grant = GrantConfig & { readonly scope: Resource };

/** The settings that say what a grant's `on` can name. */
export interface GrantTargets {
  readonly projects: Readonly<Record<string, unknown>>;
  readonly expose: readonly { readonly project?: string; readonly name?: string; readonly sql?: string }[];
}

/** Each thing that `on` could mean. A valid grant has exactly one. */
export function candidateResources(on: string, { projects, expose }: GrantTargets): Resource[] {
  const selects = expose.filter(({ name, sql }) => sql !== undefined && name === on);
  const parsed = [parseDatasetId, parseTableId].flatMap((parse) => {
    try {
      return [parse(on)];
    } catch {
      return [];
    }
  });
  return [{ project: on }, ...parsed, ...selects.map(({ project = '' }) => ({ project, select: on }))].filter(
    ({ project }) => Object.hasOwn(projects, project),
  );
}

export function isProject({ dataset, select }: Resource): boolean {
  return dataset === undefined && select === undefined;
}

/**
 * Whether all of `inner` lies in `outer`. Names match exactly, so another spelling of a table is not granted.
 * `events_*` holds the tables and wildcards that start with `events_`.
 */
export function containsResource(outer: Resource, inner: Resource): boolean {
  if (outer.project !== inner.project) return false;
  if (isProject(outer)) return true;
  if (outer.select !== undefined || inner.select !== undefined) return outer.select === inner.select;
  if (outer.dataset !== inner.dataset) return false;
  if (outer.table === undefined || outer.table === inner.table) return true;
  return outer.table.endsWith('*') && (inner.table?.startsWith(outer.table.slice(0, -1)) ?? false);
}

/** DuckDB, and some BigQuery datasets, take names in any case. */
export function inLowerCase(resource: Resource): Resource {
  return { ...resource, dataset: resource.dataset?.toLowerCase(), table: resource.table?.toLowerCase() };
}

export function nameOf({ project, dataset, table, select }: Resource): string {
  return select ?? [project, dataset, table].filter((part) => part !== undefined).join('.');
}

export function hasRule({ columns, writeColumns, where }: GrantConfig): boolean {
  return (columns ?? writeColumns ?? where) !== undefined;
}

/** Equal for grants that have the same row and column rules. */
export function ruleKeyOf({ columns, writeColumns, where, scope }: Grant): string {
  const names = [columns, writeColumns].map((list) => list && [...new Set(list.map((n) => n.toLowerCase()))].sort());
  // The same test of a suffix means something else after another prefix.
  return JSON.stringify([names, where, testsSuffix(where) && scope.table]);
}

export function isSuffixColumn(name: unknown): boolean {
  return typeof name === 'string' && name.toUpperCase() === '_TABLE_SUFFIX';
}

/** Whether a row rule picks among the tables of a wildcard. */
export function testsSuffix(rule: Filter | undefined): boolean {
  if (!rule) return false;
  const { column, and, or, not } = rule;
  return isSuffixColumn(column) || [...(and ?? []), ...(or ?? []), not ?? undefined].some(testsSuffix);
}
