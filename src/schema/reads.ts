import type { InputFieldMap, InputShapeFromFields } from '@pothos/core';
import type { GroupKeyInput } from '../plan/group-keys.ts';
import type { MeasureInput } from '../plan/measures.ts';
import { MEASURE_FUNCTIONS, TIME_PARTS } from '../plan/plan.ts';
import type { Context } from '../resolvers/context.ts';
import { aggregateRead, federatedRead, queryRead, scanRead } from '../resolvers/plans.ts';
import { batchesOf, dryRun, resultOf, type Result, type RowBatch } from '../resolvers/results.ts';
import { builder, inputRef, type InputRef } from './builder.ts';
import { pageArgs } from './connection.ts';
import { FilterInput, JsonType, TimeBucket, OrderInput, ParamInputType, ReadOptionsInput } from './read-inputs.ts';
import { BatchType, PlanType, ResultType } from './result.ts';

const scanArgs = builder.args((t) => ({
  table: t.id({ required: true, description: 'project.dataset.table' }),
  columns: t.stringList({ description: 'Names, or dotted paths into structs or JSON. All columns unless given.' }),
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
const batchArgs = builder.args((t) => ({ batchSize: t.int({ description: 'Rows in a batch: 5,000 unless given.' }) }));
const offsetArg = builder.args((t) => ({ offset: t.int({ description: 'Rows to skip first.' }) }));

/** Offers a read twice: as a query that gives one page, and as a subscription that streams it all. */
function readFields<Args extends InputFieldMap>(
  name: string,
  args: Args,
  readOf: (args: InputShapeFromFields<Args>, context: Context) => Result['read'],
  { page, stream, morePageArgs }: { page: string; stream: string; morePageArgs?: typeof offsetArg },
): void {
  const read = (given: object, context: Context): Result['read'] =>
    readOf(given as InputShapeFromFields<Args>, context);
  builder.queryField(name, (t) =>
    t.field({
      type: ResultType,
      description: page,
      args: { ...(args as object), ...(morePageArgs as object), ...pageArgs, ...optionsArg },
      resolve: (_, given, context, info) => resultOf(read(given, context), given, info),
    }),
  );
  builder.subscriptionField(name, (t) =>
    t.field({
      type: BatchType,
      nullable: false,
      description: `Sends ${stream} in batches, no faster than the client reads, and then completes.`,
      args: { ...(args as object), ...batchArgs, ...optionsArg },
      subscribe: (_, given, context) => batchesOf(read(given, context), given.batchSize),
      resolve: (batch: RowBatch) => batch,
    }),
  );
}

readFields('scan', scanArgs, scanRead, {
  page: 'Reads one table or view, in the same way on every engine.',
  stream: 'a whole table or view',
  morePageArgs: offsetArg,
});
readFields('query', statementArgs, queryRead, {
  page: "Runs one SELECT in the project's own dialect: GoogleSQL on BigQuery, DuckDB SQL on an embedded project. It never writes.",
  stream: 'the whole result of one SELECT',
});
readFields('federatedQuery', sqlArgs, federatedRead, {
  page: 'Runs one SELECT in DuckDB SQL over tables of any projects, named project.dataset.table. It never writes, and needs the `sql` permission on each project.',
  stream: 'the whole result of a federated SELECT',
});

const MeasureFunction = builder.enumType('MeasureFunction', {
  description: "An aggregate function, with BigQuery's meaning. Each skips NULLs. STDDEV is that of a sample.",
  values: MEASURE_FUNCTIONS,
});

const TimePart = builder.enumType('TimePart', {
  description: "A part of a time, as a number, by BigQuery's EXTRACT. DAYOFWEEK runs from 1 for Sunday to 7.",
  values: TIME_PARTS,
});

type Top = NonNullable<GroupKeyInput['top']>;
const Top: InputRef<Top> = inputRef<Top>('Top').implement({
  description: 'Keeps the best values of a key, within the keys before it. All the rest make one more group.',
  fields: (t) => ({
    first: t.int({ required: true, description: 'How many values to keep.' }),
    by: t.string({ required: true, description: 'The name of the measure whose highest values are the best.' }),
  }),
});

type WindowInputShape = NonNullable<MeasureInput['window']>;
const WindowInputShape: InputRef<WindowInputShape> = inputRef<WindowInputShape>('MeasureWindow').implement({
  description: "Takes the rows of several buckets, up to the group's own. Give one field.",
  fields: (t) => ({
    last: t.int({ description: "This many buckets, also from before the filter's start." }),
    toDate: t.field({ type: TimeBucket, description: "Since this period began, also before the filter's start." }),
    cumulative: t.boolean({ description: "Since the filter's start." }),
  }),
});

type Shift = NonNullable<MeasureInput['shift']>;
const Shift: InputRef<Shift> = inputRef<Shift>('MeasureShift').implement({
  description: "Takes the rows of an earlier time. The group's bucket and the filter's bounds both move.",
  fields: (t) => ({
    by: t.int({ required: true, description: 'How many units earlier.' }),
    unit: t.field({ type: TimeBucket, required: true, description: 'The unit of `by`.' }),
    column: t.string({ description: 'With no bucket: the time to move, where the filter bounds several.' }),
    timeZone: t.string({
      description: 'With no bucket: the zone of the calendar. That of `within`, or UTC, unless given.',
    }),
  }),
});

const ELEMENT = 'Where `column` goes through a list: reads the first element that passes this.';
const JSON_TYPE = 'For a path into JSON. STRING unless given.';

const GroupKey: InputRef<GroupKeyInput> = inputRef<GroupKeyInput>('GroupKey').implement({
  description: 'A value that the rows of a group share. NULLs make a group of their own.',
  fields: (t) => ({
    column: t.string({
      required: true,
      description: 'A name, or a dotted path into structs, JSON and to-one relations.',
    }),
    type: t.field({ type: JsonType, description: JSON_TYPE }),
    element: t.field({ type: FilterInput, description: ELEMENT }),
    bucket: t.field({
      type: TimeBucket,
      description: 'Groups a DATE, DATETIME or TIMESTAMP by the start of this span, in the same type.',
    }),
    part: t.field({ type: TimePart, description: 'Groups a time by this part of it, as an INT64.' }),
    bin: t.field({ type: 'Value', description: 'Groups a number by the lower edge of bins of this width.' }),
    fill: t.boolean({
      description: "Also gives each empty bucket, part or bin between the filter's bounds, or else the data's.",
    }),
    top: t.field({ type: Top, description: 'Keeps only the best values. `restOf` marks the group of all the rest.' }),
    timeZone: t.string({
      description:
        "Where a TIMESTAMP's buckets and parts start: a name such as Europe/Berlin, or an offset such as +05:30. UTC unless given.",
    }),
    as: t.string({ description: 'The name of the output column: the last name in `column` unless given.' }),
  }),
});

const Measure: InputRef<MeasureInput> = inputRef<MeasureInput>('Measure').implement({
  description: 'A value worked out over the rows of each group.',
  fields: (t) => ({
    as: t.string({ required: true, description: 'The name of the output column.' }),
    function: t.field({ type: MeasureFunction, description: 'What to work out. Give this, `formula` or `named`.' }),
    formula: t.string({
      description: "+ - * /, brackets, numbers and other measures' names. Division by zero is NULL.",
    }),
    named: t.string({ description: 'A measure that `expose` defines for the table.' }),
    column: t.string({ description: 'As in a key. Without it, COUNT counts rows.' }),
    type: t.field({ type: JsonType, description: JSON_TYPE }),
    element: t.field({ type: FilterInput, description: ELEMENT }),
    quantile: t.float({ description: 'For APPROX_QUANTILE: from 0 to 1, with at most four decimals.' }),
    where: t.field({ type: FilterInput, description: 'Only these rows count towards this measure.' }),
    window: t.field({ type: WindowInputShape, description: 'Takes the rows of earlier buckets too.' }),
    shift: t.field({ type: Shift, description: 'The same measure, that much earlier.' }),
    across: t.stringList({ description: 'Names of keys that this measure ignores, for shares of a total.' }),
  }),
});

builder.queryFields((t) => ({
  dryRun: t.field({
    type: PlanType,
    description: 'Checks and prices any statement without running it.',
    args: { ...statementArgs, location: t.arg.string(), defaultDataset: t.arg.string(), useLegacySql: t.arg.boolean() },
    resolve: (_, args, context) => dryRun(args, context),
  }),
  aggregate: t.field({
    type: ResultType,
    description: 'Groups one table or view in the engine that holds it, with the same meaning on every engine.',
    args: {
      table: t.arg.id({ required: true, description: 'project.dataset.table' }),
      unnest: t.arg.string({
        description:
          'A repeated column whose elements are grouped. In the other arguments, its name then stands for one element.',
      }),
      where: t.arg({ type: FilterInput, description: 'Which rows to group.' }),
      groupBy: t.arg({ type: [GroupKey], description: 'With no keys, all the rows make one group.' }),
      measures: t.arg({ type: [Measure], required: true, description: 'The output columns that follow the keys.' }),
      totals: t.arg.boolean({
        description:
          'Adds a subtotal for each prefix of the keys, and a grand total. `totalOf` lists the keys that a row merges.',
      }),
      having: t.arg({ type: FilterInput, description: 'Which groups to keep. It names output columns.' }),
      orderBy: t.arg({ type: [OrderInput], description: 'Names output columns. The keys break ties.' }),
      ...pageArgs,
      ...optionsArg,
    },
    resolve: (_, args, context, info) => resultOf(aggregateRead(args, context), args, info),
  }),
}));
