import { federatedRead, insertFrom } from '../resolvers/federation.ts';
import { batchesOf, resultOf, type RowBatch } from '../resolvers/results.ts';
import { builder, tableArg } from './builder.ts';
import { pageArgs } from './connection.ts';
import { batchArgs, optionsArg, sqlArgs } from './reads.ts';
import { BatchType, ResultType } from './result.ts';
import { idempotencyArg, WriteResultType } from './rows.ts';
import { TableOptions } from './table-inputs.ts';

builder.queryField('federatedQuery', (t) =>
  t.field({
    type: ResultType,
    description:
      'Runs one SELECT in DuckDB SQL over tables of any projects, named project.dataset.table. It never writes, and needs the `sql` permission on each project.',
    args: { ...sqlArgs, ...pageArgs, ...optionsArg },
    resolve: (_, args, context, info) => resultOf(federatedRead(args, context), args, info),
  }),
);

builder.subscriptionField('federatedQuery', (t) =>
  t.field({
    type: BatchType,
    nullable: false,
    description:
      'Sends the whole result of a federated SELECT in batches, no faster than the client reads, and then completes.',
    args: { ...sqlArgs, ...batchArgs },
    subscribe: (_, args, context) => batchesOf(federatedRead(args, context), args.batchSize),
    resolve: (batch: RowBatch) => batch,
  }),
);

builder.mutationField('insertFrom', (t) =>
  t.field({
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
);
