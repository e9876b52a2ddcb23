import { datasetsOf } from '../resolvers/catalog.ts';
import { builder, idArg } from './builder.ts';
import { DatasetType, ProjectType } from './catalog-refs.ts';
import { connectionOf, listArgs } from './connection.ts';

const Engine = builder.enumType('Engine', {
  description: 'What holds a project.',
  values: ['BIGQUERY', 'DUCKDB'] as const,
});
const DatasetConnection = connectionOf(DatasetType);

ProjectType.implement({
  description: 'A BigQuery project, or an embedded DuckDB one.',
  fields: (t) => ({
    id: t.exposeID('id', { nullable: false, description: 'The project id.' }),
    engine: t.expose('engine', { type: Engine, nullable: false, description: 'Decides the dialect of raw SQL.' }),
    billingProject: t.exposeString('billingProject', { description: 'The project that pays for queries.' }),
    writable: t.exposeBoolean('writable', { nullable: false, description: 'Whether the gateway may change it.' }),
    datasets: t.field({
      type: DatasetConnection,
      description: 'Its datasets, by name.',
      args: listArgs,
      resolve: datasetsOf,
    }),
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
}));
