import type { GroupKeyInput } from '../plan/group-keys.ts';
import type { MeasureInput } from '../plan/measures.ts';
import { MEASURE_FUNCTIONS, TIME_BUCKETS } from '../plan/plan.ts';
import { aggregateRead } from '../resolvers/aggregate.ts';
import { resultOf } from '../resolvers/results.ts';
import { builder, inputRef, type InputRef } from './builder.ts';
import { pageArgs } from './connection.ts';
import { FilterInput, OrderInput } from './read-inputs.ts';
import { optionsArg } from './reads.ts';
import { ResultType } from './result.ts';

const TimeBucket = builder.enumType('TimeBucket', {
  description: 'A span of time. A WEEK starts on Sunday, and an ISOWEEK on Monday.',
  values: TIME_BUCKETS,
});

const MeasureFunction = builder.enumType('MeasureFunction', {
  description: "An aggregate function, with BigQuery's meaning. Each skips NULLs. STDDEV is that of a sample.",
  values: MEASURE_FUNCTIONS,
});

const GroupKey: InputRef<GroupKeyInput> = inputRef<GroupKeyInput>('GroupKey').implement({
  description: 'A value that the rows of a group share. NULLs make a group of their own.',
  fields: (t) => ({
    column: t.string({ required: true, description: 'A name, or a dotted path into structs.' }),
    bucket: t.field({
      type: TimeBucket,
      description: 'Groups a DATE, DATETIME or TIMESTAMP by the start of this span, in the same type.',
    }),
    timeZone: t.string({
      description:
        "Where a TIMESTAMP's buckets start: a name such as Europe/Berlin, or an offset such as +05:30. UTC unless given.",
    }),
    as: t.string({ description: 'The name of the output column: the last name in `column` unless given.' }),
  }),
});

const Measure: InputRef<MeasureInput> = inputRef<MeasureInput>('Measure').implement({
  description: 'A value worked out over the rows of each group.',
  fields: (t) => ({
    as: t.string({ required: true, description: 'The name of the output column.' }),
    function: t.field({ type: MeasureFunction, required: true, description: 'What to work out.' }),
    column: t.string({ description: 'A name, or a dotted path into structs. Without it, COUNT counts rows.' }),
    quantile: t.float({ description: 'For APPROX_QUANTILE: from 0 to 1, with at most four decimals.' }),
    where: t.field({ type: FilterInput, description: 'Only these rows count towards this measure.' }),
  }),
});

builder.queryFields((t) => ({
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
      having: t.arg({ type: FilterInput, description: 'Which groups to keep. It names output columns.' }),
      orderBy: t.arg({ type: [OrderInput], description: 'Names output columns. The keys break ties.' }),
      ...pageArgs,
      ...optionsArg,
    },
    resolve: (_, args, context, info) => resultOf(aggregateRead(args, context), args, info),
  }),
}));
