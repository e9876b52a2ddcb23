import { withPaths } from '../resolvers/catalog.ts';
import {
  batchRows,
  downloadUrl,
  type RowBatch,
  type Explanation,
  type Result,
  type Stats,
} from '../resolvers/results.ts';
import { builder } from './builder.ts';
import { PageInfoType } from './connection.ts';
import { FieldObject } from './field.ts';
import { nonNull, properties, type Properties } from './properties.ts';

const ServedBy = builder.enumType('ServedBy', {
  description: 'Where rows came from.',
  values: ['DUCKDB', 'BIGQUERY_REST', 'BIGQUERY_STORAGE', 'MIRROR', 'ROLLUP', 'CACHE'] as const,
});

const DownloadFormatEnum = builder.enumType('DownloadFormat', {
  description:
    'CSV is for spreadsheets: text that would be read as a formula gains a leading apostrophe. PLAIN_CSV is for programs, and changes nothing.',
  values: ['CSV', 'PLAIN_CSV', 'NDJSON', 'PARQUET', 'ARROW'] as const,
});

export const StatsType = builder.objectRef<Stats>('Stats').implement({
  description: 'What a read used.',
  fields: (t) => ({
    ...properties(t, {
      asOf: [nonNull('Timestamp'), 'The moment whose data it shows.'],
      elapsedMs: [nonNull('Count'), 'How long it took inside the gateway.'],
      bytesProcessed: ['Count', 'What BigQuery scanned, where it says.'],
      bytesBilled: ['Count', 'What BigQuery billed, where it says.'],
    }),
    servedBy: t.field({
      type: [ServedBy],
      nullable: false,
      description: 'Each source of its rows.',
      resolve: ({ servedBy }) => [...servedBy],
    }),
  }),
});

const PlanStep = builder.objectRef<Explanation['steps'][number]>('PlanStep').implement({
  description: 'One part of a read, on one engine.',
  fields: (t) =>
    properties(t, {
      servedBy: [nonNull(ServedBy), 'What runs it.'],
      table: ['ID', 'The table that it reads.'],
      columns: [['String'], 'The columns that it reads.'],
      rowRestriction: ['String', 'The filter handed to the source.'],
      sql: ['String', 'The statement that it runs.'],
    }),
});

export const PlanType = builder.objectRef<Explanation>('Plan').implement({
  description: 'How something would run, found without running it.',
  fields: (t) => ({
    ...properties(t, {
      statementType: [nonNull('String'), "In BigQuery's terms: SELECT, INSERT, SCRIPT and so on."],
      estimatedBytes: ['Count', 'What BigQuery would scan.'],
      cacheHit: ['Boolean', 'Whether a cache would answer.'],
      location: ['String', 'Where BigQuery would run it.'],
      steps: [nonNull([PlanStep]), 'What would run where.'],
      whyNotLocal: [
        ['String'],
        'Why each mirror or rollup of its tables would not answer. Null for a caller with a row or column rule.',
      ],
    }),
    fields: t.field({
      type: [FieldObject],
      description: "The result's columns.",
      resolve: ({ fields }) => fields && withPaths(fields),
    }),
  }),
});

// A Result holds each of these whenever it is selected.
const RESULT_PARTS: Properties<Required<Result>> = {
  rows: [nonNull('Rows'), "This page's rows."],
  pageInfo: [nonNull(PageInfoType), 'How to go on.'],
  totalCount: ['Count', 'The rows of the whole result. It may need a query of its own.'],
  stats: [nonNull(StatsType), 'What the read used.'],
  plan: [nonNull(PlanType), 'How the read runs.'],
};

export const ResultType = builder.objectRef<Result>('Result').implement({
  description:
    'One page of a read. Only what is selected is run or billed, in one execution. `plan`, `fields` and `downloadUrl` alone read no rows.',
  fields: (t) => ({
    fields: t.field({
      type: [FieldObject],
      nullable: false,
      description: 'The columns of `rows`.',
      resolve: ({ fields }) => withPaths(fields ?? []),
    }),
    ...properties<Result, Required<Result>>(t, RESULT_PARTS, (result) => result as Required<Result>),
    downloadUrl: t.string({
      nullable: false,
      description:
        "An unguessable link to the whole result, not the page. It works for five minutes, needs no header, and has the caller's permissions.",
      args: { format: t.arg({ type: DownloadFormatEnum, required: true }) },
      resolve: ({ read }, { format }, context) => downloadUrl(read, format, context),
    }),
  }),
});

export const BatchType = builder.objectRef<RowBatch>('Batch').implement({
  description: 'One piece of a streamed result.',
  fields: (t) => ({
    ...properties(t, {
      offset: [nonNull('Count'), 'How many rows came before this batch.'],
      estimatedTotal: ['Count', 'The rows of the whole result, where known; exact on the last batch.'],
      last: [nonNull('Boolean'), 'True on the final batch. A stream that ends without one is incomplete.'],
    }),
    fields: t.field({
      type: [FieldObject],
      nullable: false,
      description: 'The columns of `rows`.',
      resolve: ({ fields }) => withPaths(fields),
    }),
    rows: t.field({ type: 'Rows', nullable: false, description: "This batch's rows.", resolve: batchRows }),
  }),
});
