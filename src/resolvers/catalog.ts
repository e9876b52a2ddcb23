import { audited } from '../execution/audit.ts';
import { pageSize } from '../execution/reads/read.ts';
import type { DatasetSummary, ProjectInfo, TableSummary } from '../plan/catalog.ts';
import type { Field } from '../plan/field.ts';
import { datasetId, type DatasetRef } from '../plan/ids.ts';
import type { Context } from './context.ts';
import { pageInfoOf, type Connection } from './connection.ts';

export { USAGE_KEYS, usageOf, type UsageRow } from '../execution/budgets/usage.ts';

export { bytesLeftToday, bytesPerDay } from '../execution/budgets/accounts.ts';

export interface ListArguments {
  readonly search?: string | null;
  readonly first?: number | null;
  readonly after?: string | null;
}

/** A field and its dotted path from the table. */
export interface FieldWithPath extends Field {
  readonly path: string;
}

export async function datasetsOf(
  { id }: ProjectInfo,
  args: ListArguments,
  context: Context,
): Promise<Connection<DatasetSummary>> {
  const datasets = await context.scope.catalog.datasets(id);
  return pageByName(datasets, ({ ref }) => ref.dataset, `datasets of ${id}`, args, context);
}

export async function tablesOf(
  dataset: DatasetRef,
  args: ListArguments,
  context: Context,
): Promise<Connection<TableSummary>> {
  const tables = await context.scope.catalog.tables(dataset);
  return pageByName(tables, ({ ref }) => ref.table, `tables of ${datasetId(dataset)}`, args, context);
}

export function clearCache(id: string | null | undefined, { scope }: Context): Promise<boolean> {
  const target = id ?? undefined;
  return audited(scope, 'write', { action: 'clearCache', target }, async () => {
    scope.catalog.clearCache(target);
    return true;
  });
}

export function withPaths(fields: readonly Field[], parent?: string): FieldWithPath[] {
  return fields.map((field) => ({ ...field, path: parent ? `${parent}.${field.name}` : field.name }));
}

export function withPathsAtEveryDepth(fields: readonly Field[], parent?: string): FieldWithPath[] {
  return withPaths(fields, parent).flatMap((item) => [item, ...withPathsAtEveryDepth(item.fields ?? [], item.path)]);
}

/** A cursor holds a name, so items that come and go move no other. */
function pageByName<T>(
  sorted: readonly T[],
  nameOf: (item: T) => string,
  listing: string,
  args: ListArguments,
  { scope }: Context,
): Connection<T> {
  const { cursors } = scope.services;
  const first = pageSize(args.first, scope.access.limits);
  const search = args.search?.toLowerCase() ?? '';
  const binding = JSON.stringify([scope.access.identity, listing, search]);
  const after = args.after ? cursors.open<string>(args.after, binding) : '';
  const matches = sorted.filter((item) => nameOf(item).toLowerCase().includes(search));
  const rest = matches.filter((item) => nameOf(item) > after);
  const nodes = rest.slice(0, first);
  const cursorAt = (index: number): string => cursors.seal(nameOf(nodes[index] as T), binding);
  const page = { hasNext: rest.length > first, hasPrevious: rest.length < matches.length, cursorAt };
  return { nodes, cursorAt, pageInfo: pageInfoOf(page, nodes.length) };
}
