import type { DatasetInfo, DatasetSummary } from '../plan/catalog.ts';
import { datasetId } from '../plan/ids.ts';
import { datasetById, tablesOf } from '../resolvers/catalog.ts';
import type { Context } from '../resolvers/context.ts';
import { builder, idArg } from './builder.ts';
import { DatasetType, ProjectType, TableType } from './catalog-refs.ts';
import { connectionOf, listArgs } from './connection.ts';

const TableConnection = connectionOf(TableType);

function detail<Key extends keyof DatasetInfo>(
  key: Key,
): (dataset: DatasetSummary, args: unknown, context: Context) => Promise<DatasetInfo[Key] | undefined> {
  return async ({ ref }, _, { loaders }) => (await loaders.dataset(ref))?.[key];
}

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
      resolve: (dataset, args, context) => dataset.location ?? detail('location')(dataset, args, context),
    }),
    description: t.string({ description: 'What its owner says of it.', resolve: detail('description') }),
    labels: t.field({ type: 'JSON', description: 'An object of strings.', resolve: detail('labels') }),
    createdAt: t.field({ type: 'Timestamp', description: 'When it was created.', resolve: detail('createdAt') }),
    defaultTableExpirationMs: t.field({
      type: 'Count',
      description: 'How long new tables live.',
      resolve: detail('defaultTableExpirationMs'),
    }),
    tables: t.field({
      type: TableConnection,
      description: 'Its tables and views, by name.',
      args: listArgs,
      resolve: ({ ref }, args, context) => tablesOf(ref, args, context),
    }),
  }),
});

builder.queryField('dataset', (t) =>
  t.field({
    type: DatasetType,
    description: 'One dataset by its id, project.dataset, or null.',
    args: idArg,
    resolve: (_, { id }, context) => datasetById(id, context),
  }),
);
