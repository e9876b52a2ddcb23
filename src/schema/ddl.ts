import {
  alterDataset,
  alterTable,
  createDataset,
  createTable,
  createView,
  deleteDataset,
  deleteTable,
} from '../resolvers/ddl.ts';
import { builder, idArg } from './builder.ts';
import { DatasetType, TableType } from './catalog-refs.ts';
import { FieldInputType } from './field.ts';
import { TableChange, TableOptions } from './table-inputs.ts';

const datasetOptions = builder.args((t) => ({
  description: t.string(),
  labels: t.field({ type: 'JSON', description: 'An object of strings, which replaces all labels.' }),
  defaultTableExpirationMs: t.field({ type: 'Count' }),
}));

builder.mutationFields((t) => ({
  createDataset: t.field({
    type: DatasetType,
    description: 'Creates the dataset project.dataset.',
    args: { ...idArg, location: t.arg.string(), ...datasetOptions, ifNotExists: t.arg.boolean() },
    resolve: (_, args, context) => createDataset(args, context),
  }),
  alterDataset: t.field({
    type: DatasetType,
    description: 'Changes the options that are given; null clears one.',
    args: { ...idArg, ...datasetOptions },
    resolve: (_, args, context) => alterDataset(args, context),
  }),
  deleteDataset: t.boolean({
    description: 'Deletes a dataset; one that holds tables needs `cascade`. False where `ifExists` found nothing.',
    args: { ...idArg, cascade: t.arg.boolean(), ifExists: t.arg.boolean() },
    resolve: (_, args, context) => deleteDataset(args, context),
  }),
  createTable: t.field({
    type: TableType,
    description: 'Creates an empty table. With `replace`, one of that name is dropped, rows and all.',
    args: {
      ...idArg,
      fields: t.arg({ type: [FieldInputType], required: true }),
      options: t.arg({ type: TableOptions }),
      ifNotExists: t.arg.boolean(),
      replace: t.arg.boolean(),
    },
    resolve: (_, args, context) => createTable(args, context),
  }),
  createView: t.field({
    type: TableType,
    description: "Creates a view from one SELECT in the project's own dialect.",
    args: { ...idArg, sql: t.arg.string({ required: true }), materialized: t.arg.boolean(), replace: t.arg.boolean() },
    resolve: (_, args, context) => createView(args, context),
  }),
  alterTable: t.field({
    type: TableType,
    description: "Makes one change to a table's name, columns or options.",
    args: { ...idArg, change: t.arg({ type: TableChange, required: true }) },
    resolve: (_, args, context) => alterTable(args, context),
  }),
  deleteTable: t.boolean({
    description: 'Deletes a table or view. False where `ifExists` found nothing.',
    args: { ...idArg, ifExists: t.arg.boolean() },
    resolve: (_, args, context) => deleteTable(args, context),
  }),
}));
