import {
  alterDataset,
  alterTable,
  createDataset,
  createTable,
  createView,
  deleteDataset,
  deleteTable,
  type TableChangeInput,
} from '../resolvers/ddl.ts';
import type { PartitioningInput, TableOptionsInput } from '../resolvers/options.ts';
import { builder, idArg, inputRef, type InputRef } from './builder.ts';
import { DatasetType, PartitionUnit, TableType } from './catalog.ts';
import { FieldInputType, FieldTypeEnum } from './field.ts';

const Partitioning = inputRef<PartitioningInput>('PartitioningInput').implement({
  description: 'By time, or with start, end and interval by ranges of an INT64.',
  fields: (t) => ({
    column: t.string({ description: 'Leave it out for ingestion time.' }),
    unit: t.field({ type: PartitionUnit, description: 'For time: DAY unless given.' }),
    start: t.field({ type: 'Value', description: 'For ranges: the first value.' }),
    end: t.field({ type: 'Value', description: 'For ranges: the value just past the last.' }),
    interval: t.field({ type: 'Value', description: 'For ranges: the width of each.' }),
    expirationMs: t.field({ type: 'Count', description: 'For time: how long BigQuery keeps a partition.' }),
    requireFilter: t.boolean({ description: 'Makes BigQuery refuse reads that do not filter on it.' }),
  }),
});

export const TableOptions: InputRef<TableOptionsInput> = inputRef<TableOptionsInput>('TableOptions').implement({
  description: 'When altering, an option that is left out stays as it is, and null clears it.',
  fields: (t) => ({
    primaryKey: t.stringList({ description: 'Enforced on an embedded project; only declared on BigQuery.' }),
    description: t.string({ description: 'Free text.' }),
    labels: t.field({ type: 'JSON', description: 'An object of strings, which replaces all labels.' }),
    expiresAt: t.field({ type: 'Timestamp', description: 'When BigQuery deletes the table.' }),
    partitioning: t.field({ type: Partitioning, description: 'Once set, only its expiry and filter rule can change.' }),
    clustering: t.stringList({ description: 'Up to four columns that order its storage.' }),
  }),
});

const Rename = builder.inputType('RenameInput', {
  description: 'A column and its new name.',
  fields: (t) => ({
    from: t.string({ required: true, description: 'Its name now.' }),
    to: t.string({ required: true, description: 'Its new name.' }),
  }),
});

const ColumnType = builder.inputType('ColumnTypeInput', {
  description: 'A column and its wider type.',
  fields: (t) => ({
    column: t.string({ required: true, description: 'A top-level column.' }),
    type: t.field({ type: FieldTypeEnum, required: true, description: 'NUMERIC, BIGNUMERIC or FLOAT64.' }),
  }),
});

const ColumnDescription = builder.inputType('ColumnDescriptionInput', {
  description: 'A column and its description.',
  fields: (t) => ({
    column: t.string({ required: true, description: 'A name, or a dotted path into structs.' }),
    description: t.string({ required: true, description: 'Free text.' }),
  }),
});

const ColumnDefault = builder.inputType('ColumnDefaultInput', {
  description: 'A column and its default.',
  fields: (t) => ({
    column: t.string({ required: true, description: 'A top-level column.' }),
    value: t.field({ type: 'Value', description: 'Null or absent drops the default.' }),
  }),
});

const TableChange: InputRef<TableChangeInput> = inputRef<TableChangeInput>('TableChange').implement({
  description: 'One change to a table.',
  isOneOf: true,
  fields: (t) => ({
    renameTo: t.string({ description: 'A new name within its dataset.' }),
    addColumn: t.field({ type: FieldInputType, description: 'Existing rows get NULL, even where it has a default.' }),
    dropColumn: t.string({ description: 'Removes a column and its values.' }),
    renameColumn: t.field({ type: Rename, description: 'Renames a top-level column.' }),
    setColumnType: t.field({ type: ColumnType, description: "Widens a number column's type." }),
    setColumnDefault: t.field({ type: ColumnDefault, description: 'Sets or drops a default.' }),
    setColumnDescription: t.field({ type: ColumnDescription, description: 'Describes a column.' }),
    dropNotNull: t.string({ description: 'Makes a REQUIRED column NULLABLE.' }),
    setOptions: t.field({ type: TableOptions, description: "Changes the table's options." }),
  }),
});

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
