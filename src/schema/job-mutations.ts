import {
  copyTable,
  execute,
  extract,
  load,
  type DestinationInput,
  type JobOptionsInput,
  type LoadSourceInput,
} from '../resolvers/job-mutations.ts';
import { builder, inputRef, tableArg, type InputRef } from './builder.ts';
import { TableOptions } from './ddl.ts';
import { FieldInputType, FieldTypeEnum } from './field.ts';
import { JobType } from './job.ts';
import { statementArgs } from './reads.ts';

const FileFormat = builder.enumType('FileFormat', {
  description: 'CSV covers TSV, and NDJSON covers JSON arrays.',
  values: ['CSV', 'NDJSON', 'PARQUET', 'AVRO', 'ORC', 'ARROW', 'XLSX'] as const,
});

const LoadSource: InputRef<LoadSourceInput> = inputRef<LoadSourceInput>('LoadSource').implement({
  description: 'Where a load reads from.',
  isOneOf: true,
  fields: (t) => ({
    file: t.field({ type: 'File', description: 'An upload.' }),
    path: t.string({ description: "A file under the project's `filesDir`." }),
    uris: t.stringList({ description: 'Cloud Storage objects, for BigQuery. Each may hold one *.' }),
    sql: t.string({ description: 'A federated SELECT in DuckDB SQL, whose rows are staged in a file.' }),
  }),
});

const CsvLoadOptions = builder.inputType('CsvLoadOptions', {
  description: 'How a CSV file is laid out. For an upload or a path, what is left out is detected.',
  fields: (t) => ({
    delimiter: t.string({ description: 'What separates cells.' }),
    quote: t.string({ description: 'What encloses a cell; empty for nothing.' }),
    skipLeadingRows: t.int({ description: 'Rows before the data, the header among them.' }),
    skipTrailingRows: t.int({ description: 'Rows to leave out at the end, such as totals. Not for gs:// files.' }),
    keepEmptyRows: t.boolean({ description: 'Reads a row of empty cells as a row of NULL. Not for gs:// files.' }),
    decimalMark: t.string({ description: 'A point or a comma. Not for gs:// files.' }),
    backslashEscapes: t.boolean({ description: 'For the text exports of PostgreSQL and MySQL. Not for gs:// files.' }),
    allowQuotedNewlines: t.boolean({ description: 'True unless given.' }),
    allowJaggedRows: t.boolean({ description: 'Reads missing cells at the end of a row as NULL.' }),
    encoding: t.string({ description: 'UTF-8 unless given.' }),
    nullMarkers: t.stringList({ description: 'The cells that mean NULL.' }),
    preserveAsciiControlCharacters: t.boolean({ description: 'Keeps control characters in text.' }),
  }),
});

const HiveMode = builder.enumType('HiveMode', {
  description: 'How the types of partition keys are found.',
  values: ['AUTO', 'STRINGS', 'CUSTOM'] as const,
});

const HivePartitioning = builder.inputType('HivePartitioning', {
  description: 'Reads key=value folder names as columns.',
  fields: (t) => ({
    mode: t.field({ type: HiveMode, required: true, description: 'Detected, all STRING, or as the prefix declares.' }),
    sourceUriPrefix: t.string({ required: true, description: 'The part of the URIs before the first key.' }),
  }),
});

const LoadOptions: InputRef<object> = builder.inputType('LoadOptions', {
  description: 'An option that does not apply to the format is an error.',
  fields: (t) => ({
    format: t.field({ type: FileFormat, description: "Taken from the file's name unless given." }),
    fields: t.field({
      type: [FieldInputType],
      description: "The schema. Without it, the existing table's, else a detected one.",
    }),
    autodetect: t.boolean({ description: 'Whether to detect a missing schema. For gs:// files, false unless given.' }),
    maxBadRecords: t.int({ description: 'How many bad rows may be skipped: none unless given.' }),
    ignoreUnknownValues: t.boolean({ description: 'Drops values that the schema has no column for.' }),
    csv: t.field({ type: CsvLoadOptions, description: 'For CSV, and for where the table lies in an XLSX sheet.' }),
    sheet: t.string({ description: 'The name of the XLSX sheet to read: the first unless given.' }),
    dateFormat: t.string({ description: 'How text files spell a DATE, such as DD/MM/YYYY.' }),
    datetimeFormat: t.string({ description: 'How text files spell a DATETIME.' }),
    timeFormat: t.string({ description: 'How text files spell a TIME.' }),
    timestampFormat: t.string({ description: 'How text files spell a TIMESTAMP.' }),
    timeZone: t.string({ description: 'The zone of timestamps that name none: UTC unless given.' }),
    geoJson: t.boolean({ description: 'Reads each JSON row as a GeoJSON feature.' }),
    avroUseLogicalTypes: t.boolean({ description: 'True unless given.' }),
    parquetListInference: t.boolean({ description: 'Reads lists as repeated columns: true unless given.' }),
    parquetEnumAsString: t.boolean({ description: 'Reads enums as STRING.' }),
    referenceFileSchemaUri: t.string({ description: 'The Cloud Storage object whose schema counts.' }),
    decimalTargetTypes: t.field({
      type: [FieldTypeEnum],
      description: 'What decimals may become. Unless given, the narrowest type that is exact.',
    }),
    hivePartitioning: t.field({ type: HivePartitioning, description: 'For Cloud Storage objects.' }),
  }),
});

const Compression = builder.enumType('Compression', {
  description: 'GZIP for CSV and NDJSON; DEFLATE or SNAPPY for AVRO; SNAPPY, GZIP or ZSTD for PARQUET.',
  values: ['NONE', 'GZIP', 'DEFLATE', 'SNAPPY', 'ZSTD'] as const,
});

const ExtractOptions: InputRef<object> = builder.inputType('ExtractOptions', {
  description: 'How an extract writes its files.',
  fields: (t) => ({
    format: t.field({
      type: FileFormat,
      description: 'CSV, NDJSON, PARQUET or AVRO. Taken from the name unless given.',
    }),
    compression: t.field({
      type: Compression,
      description: 'GZIP for a name that ends in .gz, else NONE, unless given.',
    }),
    csvHeader: t.boolean({ description: 'True unless given.' }),
    csvDelimiter: t.string({ description: 'A comma, or a tab for a .tsv name, unless given.' }),
    avroUseLogicalTypes: t.boolean({ description: 'True unless given.' }),
  }),
});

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
