import { queryRead, scanRead } from '../resolvers/plans.ts';
import { batchesOf, dryRun, resultOf, type RowBatch } from '../resolvers/results.ts';
import { builder } from './builder.ts';
import { pageArgs } from './connection.ts';
import { FilterInput, OrderInput, ParamInputType, ReadOptionsInput } from './read-inputs.ts';
import { BatchType, PlanType, ResultType } from './result.ts';

const scanArgs = builder.args((t) => ({
  table: t.id({ required: true, description: 'project.dataset.table' }),
  columns: t.stringList({ description: 'Names, or dotted paths into structs. All columns unless given.' }),
  where: t.field({ type: FilterInput }),
  rowRestriction: t.string({
    description: "One more condition, in the project's own SQL. Needs the `sql` permission.",
  }),
  orderBy: t.field({ type: [OrderInput] }),
  asOf: t.field({ type: 'Timestamp', description: 'Reads a BigQuery table as it was then.' }),
}));

export const sqlArgs = builder.args((t) => ({
  sql: t.string({ required: true }),
  params: t.field({ type: [ParamInputType] }),
}));

export const statementArgs = builder.args((t) => ({ project: t.id({ required: true }), ...sqlArgs }));
export const optionsArg = builder.args((t) => ({ options: t.field({ type: ReadOptionsInput }) }));
export const batchArgs = builder.args((t) => ({
  batchSize: t.int({ description: 'Rows in a batch: 5,000 unless given.' }),
  ...optionsArg,
}));

builder.queryFields((t) => ({
  scan: t.field({
    type: ResultType,
    description: 'Reads one table or view, in the same way on every engine.',
    args: { ...scanArgs, ...pageArgs, offset: t.arg.int({ description: 'Rows to skip first.' }), ...optionsArg },
    resolve: (_, args, context, info) => resultOf(scanRead(args, context), args, info),
  }),
  query: t.field({
    type: ResultType,
    description:
      "Runs one SELECT in the project's own dialect: GoogleSQL on BigQuery, DuckDB SQL on an embedded project. It never writes.",
    args: { ...statementArgs, ...pageArgs, ...optionsArg },
    resolve: (_, args, context, info) => resultOf(queryRead(args, context), args, info),
  }),
  dryRun: t.field({
    type: PlanType,
    description: 'Checks and prices any statement without running it.',
    args: { ...statementArgs, location: t.arg.string(), defaultDataset: t.arg.string(), useLegacySql: t.arg.boolean() },
    resolve: (_, args, context) => dryRun(args, context),
  }),
}));

builder.subscriptionFields((t) => ({
  scan: t.field({
    type: BatchType,
    nullable: false,
    description: 'Sends a whole table or view in batches, no faster than the client reads, and then completes.',
    args: { ...scanArgs, ...batchArgs },
    subscribe: (_, args, context) => batchesOf(scanRead(args, context), args.batchSize),
    resolve: (batch: RowBatch) => batch,
  }),
  query: t.field({
    type: BatchType,
    nullable: false,
    description:
      'Sends the whole result of one SELECT in batches, no faster than the client reads, and then completes.',
    args: { ...statementArgs, ...batchArgs },
    subscribe: (_, args, context) => batchesOf(queryRead(args, context), args.batchSize),
    resolve: (batch: RowBatch) => batch,
  }),
}));
