import type { LoadSourceInput } from '../resolvers/job-mutations.ts';
import { builder, inputRef, type InputRef } from './builder.ts';
import { FieldInputType, FieldTypeEnum } from './field.ts';

const FileFormat = builder.enumType('FileFormat', {
  description: 'CSV covers TSV, and NDJSON covers JSON arrays.',
  values: ['CSV', 'NDJSON', 'PARQUET', 'AVRO', 'ORC', 'ARROW'] as const,
});

export const LoadSource: InputRef<LoadSourceInput> = inputRef<LoadSourceInput>('LoadSource').implement({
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

export const LoadOptions: InputRef<object> = builder.inputType('LoadOptions', {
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
    csv: t.field({ type: CsvLoadOptions, description: 'For CSV.' }),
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

export const ExtractOptions: InputRef<object> = builder.inputType('ExtractOptions', {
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
