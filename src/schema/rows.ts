import { deleteRows, insertFrom, insertRows, updateRows, upsertRows, type WriteResult } from '../resolvers/rows.ts';
import { builder, CHANGES_ROWS, tableArg } from './builder.ts';
import { TableType } from './catalog.ts';
import { TableOptions } from './ddl.ts';
import { nonNull, properties } from './properties.ts';
import { FilterInput } from './read-inputs.ts';
import { optionsArg, sqlArgs } from './reads.ts';

const WriteResultType = builder.objectRef<WriteResult>('WriteResult').implement({
  description: 'What a change of rows did.',
  fields: (t) =>
    properties(t, {
      affectedRows: [nonNull('Count'), 'The rows inserted, updated or deleted.'],
      table: [nonNull(TableType), 'The table, after the change.'],
    }),
});

const idempotencyArg = builder.args((t) => ({
  idempotencyKey: t.string({ description: 'Makes sending this again, within a day, safe: it takes effect once.' }),
}));
const rowsArg = builder.args((t) => ({ rows: t.field({ type: 'Rows', required: true }) }));
const whereArg = builder.args((t) => ({
  where: t.field({
    type: FilterInput,
    required: true,
    description: 'It must hold a condition, and every variable in it must be supplied.',
  }),
}));

builder.mutationFields((t) => ({
  insertRows: t.field({
    type: WriteResultType,
    extensions: CHANGES_ROWS,
    description: 'Adds rows, all or none. A column that a row leaves out takes its default.',
    args: { ...tableArg, ...rowsArg, ...idempotencyArg },
    resolve: (_, args, context) => insertRows(args, context),
  }),
  upsertRows: t.field({
    type: WriteResultType,
    extensions: CHANGES_ROWS,
    description: 'Adds rows, or where one has the same `key` updates the columns given. All rows or none.',
    args: { ...tableArg, ...rowsArg, key: t.arg.stringList({ required: true }) },
    resolve: (_, args, context) => upsertRows(args, context),
  }),
  updateRows: t.field({
    type: WriteResultType,
    extensions: CHANGES_ROWS,
    description: 'Gives the rows that match the values in `set`, an object keyed by column.',
    args: { ...tableArg, ...whereArg, set: t.arg({ type: 'JSON', required: true }) },
    resolve: (_, args, context, info) => updateRows(args, context, info),
  }),
  deleteRows: t.field({
    type: WriteResultType,
    extensions: CHANGES_ROWS,
    description: 'Deletes the rows that match.',
    args: { ...tableArg, ...whereArg },
    resolve: (_, args, context, info) => deleteRows(args, context, info),
  }),
  insertFrom: t.field({
    type: WriteResultType,
    description: 'Adds the rows of a federated SELECT, all or none, matching columns by name.',
    args: {
      ...tableArg,
      ...sqlArgs,
      create: t.arg({
        type: TableOptions,
        description: "Makes the table first, with the SELECT's columns. It must not exist yet.",
      }),
      ...idempotencyArg,
      ...optionsArg,
    },
    resolve: (_, args, context) => insertFrom(args, context),
  }),
}));
