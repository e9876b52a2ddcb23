import {
  copyTable,
  execute,
  extract,
  load,
  type DestinationInput,
  type JobOptionsInput,
} from '../resolvers/job-mutations.ts';
import { builder, inputRef, tableArg } from './builder.ts';
import { ExtractOptions, LoadOptions, LoadSource } from './file-inputs.ts';
import { JobType } from './job.ts';
import { statementArgs } from './reads.ts';
import { TableOptions } from './table-inputs.ts';

const WriteDisposition = builder.enumType('WriteDisposition', {
  description: 'What becomes of rows that the table already has.',
  values: {
    WRITE_EMPTY: { description: 'They make the job fail.' },
    WRITE_APPEND: { description: 'They stay.' },
    WRITE_TRUNCATE: { description: 'They are replaced, and so is the schema. The primary key stays.' },
    WRITE_TRUNCATE_DATA: { description: 'They are replaced; the schema and key stay.' },
  },
});
const CreateDisposition = builder.enumType('CreateDisposition', {
  description: 'Whether a missing table is created.',
  values: ['CREATE_IF_NEEDED', 'CREATE_NEVER'] as const,
});
const SchemaUpdate = builder.enumType('SchemaUpdate', {
  description: "How a write may change the table's schema: new columns, or REQUIRED ones made NULLABLE.",
  values: ['ALLOW_FIELD_ADDITION', 'ALLOW_FIELD_RELAXATION'] as const,
});
const Priority = builder.enumType('Priority', {
  description: 'A BATCH job may wait for spare capacity.',
  values: ['INTERACTIVE', 'BATCH'] as const,
});

const Destination = inputRef<DestinationInput>('Destination').implement({
  description: 'The table that a job writes. By default, existing rows are neither replaced nor added to.',
  fields: (t) => ({
    table: t.id({ required: true, description: 'project.dataset.table' }),
    partition: t.string({ description: 'Confines the write to one partition, such as 20240131.' }),
    writeDisposition: t.field({
      type: WriteDisposition,
      defaultValue: 'WRITE_EMPTY',
      description: 'What becomes of existing rows.',
    }),
    createDisposition: t.field({
      type: CreateDisposition,
      defaultValue: 'CREATE_IF_NEEDED',
      description: 'Whether a missing table is created.',
    }),
    schemaUpdates: t.field({ type: [SchemaUpdate], description: "How the table's schema may change." }),
    options: t.field({ type: TableOptions, description: 'For a table that the job creates or replaces.' }),
  }),
});

const JobOptions = inputRef<JobOptionsInput>('JobOptions').implement({
  description: 'How a job is run and awaited.',
  fields: (t) => ({
    wait: t.boolean({
      defaultValue: true,
      description:
        "While waiting, a failed job is an error and a slow one is TIMEOUT, and goes on running; both carry the job's id as `extensions.jobId`. With false, the job comes back at once.",
    }),
    timeoutMs: t.field({ type: 'Count', description: 'How long to wait.' }),
    maxBytesBilled: t.field({ type: 'Count', description: "Lowers the caller's byte cap." }),
    location: t.string({ description: "Where BigQuery runs it, if not the project's setting." }),
    labels: t.field({ type: 'JSON', description: 'An object of strings, put on the job.' }),
    idempotencyKey: t.string({
      description:
        'For a day, the same caller with the same key and arguments gets the same job, unless that failed and may be retried.',
    }),
  }),
});

const jobArg = builder.args((t) => ({ job: t.field({ type: JobOptions }) }));
const destinationArg = builder.args((t) => ({ destination: t.field({ type: Destination, required: true }) }));

builder.mutationFields((t) => ({
  execute: t.field({
    type: JobType,
    description:
      "Runs any statement or script in the project's own dialect. With `destination`, a SELECT's rows go to that table. A read-only project takes a plain SELECT alone.",
    args: {
      ...statementArgs,
      destination: t.arg({ type: Destination }),
      priority: t.arg({ type: Priority }),
      defaultDataset: t.arg.string(),
      useLegacySql: t.arg.boolean(),
      ...jobArg,
    },
    resolve: (_, args, context) => execute(args, context),
  }),
  load: t.field({
    type: JobType,
    description: 'Reads files into a table, all rows or none.',
    args: {
      source: t.arg({ type: LoadSource, required: true }),
      ...destinationArg,
      options: t.arg({ type: LoadOptions }),
      ...jobArg,
    },
    resolve: (_, args, context) => load(args, context),
  }),
  extract: t.field({
    type: JobType,
    description:
      "Writes a table to gs:// URIs from BigQuery, or to paths under an embedded project's `filesDir`, where it never overwrites a file. A * becomes a file number.",
    args: {
      ...tableArg,
      uris: t.arg.stringList({ required: true }),
      options: t.arg({ type: ExtractOptions }),
      ...jobArg,
    },
    resolve: (_, args, context) => extract(args, context),
  }),
  copyTable: t.field({
    type: JobType,
    description: 'Copies a table within one embedded project, or within BigQuery.',
    args: { source: t.arg.id({ required: true }), ...destinationArg, ...jobArg },
    resolve: (_, args, context) => copyTable(args, context),
  }),
}));
