import { adviceOf, type Advice, type Suggestion } from '../resolvers/mirrors.ts';
import { builder } from './builder.ts';
import { nonNull, properties } from './properties.ts';

const SuggestionKind = builder.enumType('SuggestionKind', {
  description: 'The section of the configuration that a suggestion belongs in.',
  values: {
    MIRROR: { description: 'An entry for `mirrors`.' },
    ROLLUP: { description: 'An entry for `rollups`.' },
  },
});

const SuggestionType = builder.objectRef<Suggestion>('Suggestion').implement({
  description: 'A mirror or rollup that would have answered reads which went to BigQuery.',
  fields: (t) =>
    properties(t, {
      kind: [nonNull(SuggestionKind), 'Whether it is a mirror or a rollup.'],
      table: [nonNull('String'), "The table's id, or the name of the exposed SELECT."],
      entry: [nonNull('JSON'), 'Its settings.'],
      reads: [nonNull('Count'), 'The reads that it would have answered.'],
      bytesSaved: [nonNull('Count'), 'What those reads billed.'],
      firstBuildBytes: [nonNull('Count'), 'What building it would bill, by a dry run.'],
      upkeepBytesPerDay: [nonNull('Count'), 'An estimate of what its refreshes would bill each day.'],
      bytesPerDayNeeded: [nonNull('Count'), "The project's `bytesPerDay` that lets it be built in one day."],
      notes: [nonNull(['String']), 'What else to know before adding it.'],
    }),
});

const AdviceType = builder.objectRef<Advice>('Advice').implement({
  description: 'What `gadwall advise` prints.',
  fields: (t) =>
    properties(t, {
      since: ['Timestamp', 'The start of the first day whose reads count; null where there are none.'],
      suggestions: [nonNull([SuggestionType]), 'Those that would have saved the most come first.'],
      yaml: [nonNull('String'), 'The suggestions as settings, with their figures in comments.'],
    }),
});

builder.queryField('advice', (t) =>
  t.field({
    type: AdviceType,
    description:
      'The mirrors and rollups that would have saved the most this week. It bills nothing, and is for admin.',
    resolve: (_, __, context) => adviceOf(context),
  }),
);
