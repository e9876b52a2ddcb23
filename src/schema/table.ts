import type { Partitioning, TableInfo, TableSummary } from '../plan/catalog.ts';
import { tableId } from '../plan/ids.ts';
import { tableById, withPaths, withPathsAtEveryDepth } from '../resolvers/catalog.ts';
import type { Context } from '../resolvers/context.ts';
import { builder, idArg } from './builder.ts';
import { DatasetType, TableType } from './catalog-refs.ts';
import { FieldObject } from './field.ts';

const TableKind = builder.enumType('TableKind', {
  description: 'What stands behind a table id. A served file is EXTERNAL.',
  values: ['TABLE', 'VIEW', 'MATERIALIZED_VIEW', 'EXTERNAL', 'SNAPSHOT'] as const,
});

export const PartitionUnit = builder.enumType('PartitionUnit', {
  description: 'The span of one time partition.',
  values: ['HOUR', 'DAY', 'MONTH', 'YEAR'] as const,
});

const PartitioningType = builder.objectRef<Partitioning>('Partitioning').implement({
  description: 'How a table is divided: by time, or by ranges of an integer.',
  fields: (t) => ({
    column: t.exposeString('column', { description: 'Null for ingestion time.' }),
    unit: t.expose('unit', { type: PartitionUnit, description: 'For time partitions.' }),
    start: t.expose('start', { type: 'Value', description: 'For ranges: the first value.' }),
    end: t.expose('end', { type: 'Value', description: 'For ranges: the value just past the last.' }),
    interval: t.expose('interval', { type: 'Value', description: 'For ranges: the width of each.' }),
    expirationMs: t.expose('expirationMs', { type: 'Count', description: 'How long a partition lives.' }),
    requireFilter: t.exposeBoolean('requireFilter', {
      nullable: false,
      description: 'Whether every read must filter on it.',
    }),
  }),
});

function detail<Key extends keyof TableInfo>(
  key: Key,
): (table: TableSummary, args: unknown, context: Context) => Promise<TableInfo[Key] | undefined> {
  return async ({ ref }, _, { loaders }) => (await loaders.table(ref))?.[key];
}

TableType.implement({
  description: 'A table or a view.',
  fields: (t) => ({
    id: t.id({ nullable: false, description: 'project.dataset.table', resolve: ({ ref }) => tableId(ref) }),
    name: t.string({ nullable: false, description: 'Its name within the dataset.', resolve: ({ ref }) => ref.table }),
    dataset: t.field({
      type: DatasetType,
      nullable: false,
      description: 'The dataset that holds it.',
      resolve: ({ ref: { project, dataset } }) => ({ ref: { project, dataset } }),
    }),
    kind: t.expose('kind', {
      type: TableKind,
      nullable: false,
      description: 'A stored table, a view or another kind.',
    }),
    description: t.string({ description: 'What its owner says of it.', resolve: detail('description') }),
    labels: t.field({ type: 'JSON', description: 'An object of strings.', resolve: detail('labels') }),
    fields: t.field({
      type: [FieldObject],
      description: 'Its top-level columns.',
      resolve: ({ ref }, _, { loaders }) => loaders.table(ref).then((table) => table && withPaths(table.fields)),
    }),
    columns: t.field({
      type: [FieldObject],
      description: 'Its fields at every depth, in one flat list.',
      resolve: ({ ref }, _, { loaders }) =>
        loaders.table(ref).then((table) => table && withPathsAtEveryDepth(table.fields)),
    }),
    primaryKey: t.stringList({
      description: 'The columns declared to tell rows apart.',
      resolve: detail('primaryKey'),
    }),
    permissions: t.stringList({
      nullable: false,
      description: 'What the caller may do here.',
      resolve: ({ ref }, _, { scope }) => scope.catalog.permissions(ref),
    }),
    rowCount: t.field({
      type: 'Count',
      description: 'Its rows, apart from any just streamed in; null for a view.',
      resolve: detail('rowCount'),
    }),
    byteCount: t.field({
      type: 'Count',
      description: 'Its logical size, where the engine reports one.',
      resolve: detail('byteCount'),
    }),
    createdAt: t.field({ type: 'Timestamp', description: 'When it was created.', resolve: detail('createdAt') }),
    modifiedAt: t.field({ type: 'Timestamp', description: 'When it last changed.', resolve: detail('modifiedAt') }),
    expiresAt: t.field({ type: 'Timestamp', description: 'When BigQuery deletes it.', resolve: detail('expiresAt') }),
    partitioning: t.field({
      type: PartitioningType,
      description: 'Null where it is not partitioned.',
      resolve: detail('partitioning'),
    }),
    clustering: t.stringList({ description: 'The columns that order its storage.', resolve: detail('clustering') }),
    viewSql: t.string({ description: "A view's SELECT.", resolve: detail('viewSql') }),
  }),
});

builder.queryField('table', (t) =>
  t.field({
    type: TableType,
    description: 'One table by its id, project.dataset.table, or null.',
    args: idArg,
    resolve: (_, { id }, context) => tableById(id, context),
  }),
);
