import type {
  DatasetInfo,
  DatasetSummary,
  Partitioning,
  ProjectInfo,
  TableInfo,
  TableSummary,
} from '../plan/catalog.ts';
import { datasetId, parseDatasetId, parseTableId, tableId } from '../plan/ids.ts';
import { datasetsOf, tablesOf, withPaths, withPathsAtEveryDepth } from '../resolvers/catalog.ts';
import { builder, idArg } from './builder.ts';
import { connectionOf, listArgs } from './connection.ts';
import { FieldObject } from './field.ts';
import { nonNull, properties, type Properties } from './properties.ts';

// These types refer to each other, so their names stand apart from their fields.
// A dataset or table starts as what a listing tells; its details are loaded only where they are selected.

export const ProjectType = builder.objectRef<ProjectInfo>('Project');
export const DatasetType = builder.objectRef<DatasetSummary>('Dataset');
export const TableType = builder.objectRef<TableSummary>('Table');

const Engine = builder.enumType('Engine', {
  description: 'What holds a project.',
  values: ['BIGQUERY', 'DUCKDB'] as const,
});
const DatasetConnection = connectionOf(DatasetType);

ProjectType.implement({
  description: 'A BigQuery project, or an embedded DuckDB one.',
  fields: (t) => ({
    ...properties(t, {
      id: [nonNull('ID'), 'The project id.'],
      engine: [nonNull(Engine), 'Decides the dialect of raw SQL.'],
      billingProject: ['String', 'The project that pays for queries.'],
      writable: [nonNull('Boolean'), 'Whether the gateway may change it.'],
    }),
    datasets: t.field({
      type: DatasetConnection,
      description: 'Its datasets, by name.',
      args: listArgs,
      resolve: datasetsOf,
    }),
  }),
});

const TableConnection = connectionOf(TableType);

const DATASET_DETAILS: Properties<DatasetInfo> = {
  description: ['String', 'What its owner says of it.'],
  labels: ['JSON', 'An object of strings.'],
  createdAt: ['Timestamp', 'When it was created.'],
  defaultTableExpirationMs: ['Count', 'How long new tables live.'],
};

DatasetType.implement({
  description: 'A named group of tables.',
  fields: (t) => ({
    id: t.id({ nullable: false, description: 'project.dataset', resolve: ({ ref }) => datasetId(ref) }),
    name: t.string({ nullable: false, description: 'Its name within the project.', resolve: ({ ref }) => ref.dataset }),
    project: t.field({
      type: ProjectType,
      nullable: false,
      description: 'The project that holds it.',
      resolve: ({ ref }, _, { scope }) => scope.catalog.connector(ref.project).project,
    }),
    location: t.string({
      description: 'The region or multi-region that stores it.',
      resolve: ({ ref, location }, _, { loaders }) => location ?? loaders.dataset(ref).then((found) => found?.location),
    }),
    tables: t.field({
      type: TableConnection,
      description: 'Its tables and views, by name.',
      args: listArgs,
      resolve: ({ ref }, args, context) => tablesOf(ref, args, context),
    }),
    ...properties(t, DATASET_DETAILS, ({ ref }, { loaders }) => loaders.dataset(ref)),
  }),
});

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
  fields: (t) =>
    properties(t, {
      column: ['String', 'Null for ingestion time.'],
      unit: [PartitionUnit, 'For time partitions.'],
      start: ['Value', 'For ranges: the first value.'],
      end: ['Value', 'For ranges: the value just past the last.'],
      interval: ['Value', 'For ranges: the width of each.'],
      expirationMs: ['Count', 'How long a partition lives.'],
      requireFilter: [nonNull('Boolean'), 'Whether every read must filter on it.'],
    }),
});

const TABLE_DETAILS: Properties<TableInfo> = {
  description: ['String', 'What its owner says of it.'],
  labels: ['JSON', 'An object of strings.'],
  primaryKey: [['String'], 'The columns declared to tell rows apart.'],
  rowCount: ['Count', 'Its rows, apart from any just streamed in; null for a view.'],
  byteCount: ['Count', 'Its logical size, where the engine reports one.'],
  createdAt: ['Timestamp', 'When it was created.'],
  modifiedAt: ['Timestamp', 'When it last changed.'],
  expiresAt: ['Timestamp', 'When BigQuery deletes it.'],
  partitioning: [PartitioningType, 'Null where it is not partitioned.'],
  clustering: [['String'], 'The columns that order its storage.'],
  viewSql: ['String', "A view's SELECT."],
};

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
    ...properties(t, { kind: [nonNull(TableKind), 'A stored table, a view or another kind.'] }),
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
    permissions: t.stringList({
      nullable: false,
      description: 'What the caller may do here.',
      resolve: ({ ref }, _, { scope }) => scope.catalog.permissions(ref),
    }),
    ...properties(t, TABLE_DETAILS, ({ ref }, { loaders }) => loaders.table(ref)),
  }),
});

builder.queryFields((t) => ({
  projects: t.field({
    type: [ProjectType],
    nullable: false,
    description: 'Every project that the caller can see.',
    resolve: (_, __, { scope }) => scope.catalog.projects(),
  }),
  project: t.field({
    type: ProjectType,
    description: 'One project, or null.',
    args: idArg,
    resolve: (_, { id }, { scope }) => scope.catalog.project(id),
  }),
  dataset: t.field({
    type: DatasetType,
    description: 'One dataset by its id, project.dataset, or null.',
    args: idArg,
    resolve: (_, { id }, { loaders }) => loaders.dataset(parseDatasetId(id)),
  }),
  table: t.field({
    type: TableType,
    description: 'One table by its id, project.dataset.table, or null.',
    args: idArg,
    resolve: (_, { id }, { loaders }) => loaders.table(parseTableId(id)),
  }),
}));
