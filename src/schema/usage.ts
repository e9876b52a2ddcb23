import { USAGE_KEYS, usageOf, type UsageRow } from '../resolvers/catalog.ts';
import { builder } from './builder.ts';
import { nonNull, properties } from './properties.ts';

const UsageKey = builder.enumType('UsageKey', { description: 'What usage can be grouped by.', values: USAGE_KEYS });

const UsageType = builder.objectRef<UsageRow>('UsageRow').implement({
  description: 'What one group of requests used. A key that is not in `groupBy` is null.',
  fields: (t) =>
    properties(t, {
      day: ['String', 'The date in UTC.'],
      tenant: ['String', 'The claim values that row rules or `budgetBy` pin; null for a caller with none.'],
      role: ['String', "The caller's role."],
      operation: ['String', "The operation's name; null where it had none."],
      bytesBilled: [nonNull('Count'), 'What BigQuery billed for jobs, and the estimate for Storage Read.'],
      jobs: [nonNull('Count'), "The jobs that were submitted, BigQuery's query jobs among them."],
      reads: [nonNull('Count'), 'The pages, counts, streams and downloads that were answered.'],
      localReads: [nonNull('Count'), 'Those of them that a mirror, rollup, cache or embedded project answered.'],
    }),
});

builder.queryField('usage', (t) =>
  t.field({
    type: [UsageType],
    description: 'Who used what, for admin. By default it covers the last 30 days, grouped by all keys.',
    args: {
      from: t.arg.string({ description: 'The first day, as in 2025-01-31.' }),
      to: t.arg.string({ description: 'The last day.' }),
      groupBy: t.arg({ type: [UsageKey] }),
    },
    resolve: (_, args, { scope }) => usageOf(scope, args),
  }),
);
