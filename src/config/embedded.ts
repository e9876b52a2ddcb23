import { z } from 'zod';
import type { FieldInput } from '../plan/field-input.ts';
import { FIELD_TYPES } from '../plan/field.ts';
import { byteSize, duration, flag, wholeNumber } from './units.ts';

const text = z.string().optional();

const fieldInput: z.ZodType<FieldInput, FieldInput> = z.strictObject({
  name: z.string(),
  type: z.enum(FIELD_TYPES),
  mode: z.enum(['NULLABLE', 'REQUIRED', 'REPEATED']).optional(),
  precision: z.int().optional(),
  scale: z.int().optional(),
  rangeOf: z.enum(FIELD_TYPES).optional(),
  fields: z.lazy(() => z.array(fieldInput)).optional(),
});

/** A path, alone or with the options of `load` that a local file can have. */
const servedFile = z.preprocess(
  (file: string | { path: string; [option: string]: unknown }) => (typeof file === 'string' ? { path: file } : file),
  z.strictObject({
    path: z.string().min(1),
    format: z.enum(['CSV', 'NDJSON', 'PARQUET', 'AVRO', 'ARROW', 'XLSX']).optional(),
    fields: z.array(fieldInput).optional(),
    maxBadRecords: wholeNumber(0).optional(),
    ignoreUnknownValues: flag.optional(),
    csv: z
      .strictObject({
        delimiter: text,
        quote: text,
        skipLeadingRows: wholeNumber(0).optional(),
        skipTrailingRows: wholeNumber(0).optional(),
        keepEmptyRows: flag.optional(),
        decimalMark: text,
        backslashEscapes: flag.optional(),
        allowQuotedNewlines: flag.optional(),
        allowJaggedRows: flag.optional(),
        encoding: text,
        nullMarkers: z.union([z.string().transform((marker) => [marker]), z.array(z.string())]).optional(),
        preserveAsciiControlCharacters: flag.optional(),
      })
      .optional(),
    sheet: text,
    dateFormat: text,
    datetimeFormat: text,
    timeFormat: text,
    timestampFormat: text,
    timeZone: text,
    geoJson: flag.optional(),
    avroUseLogicalTypes: flag.optional(),
    decimalTargetTypes: z.array(z.enum(['NUMERIC', 'BIGNUMERIC', 'STRING'])).optional(),
  }),
);

export type ServedFile = z.output<typeof servedFile>;

export const embeddedProject = z.strictObject({
  engine: z.literal('duckdb'),
  writable: flag.default(true),
  /** Served, without being stored, as the dataset `files`. */
  files: z.array(servedFile).default([]),
  /** Generates the dataset `shop` where it is absent. */
  demo: flag.default(false),
  /** The only place that `load` reads paths from and `extract` writes to. */
  filesDir: z.string().min(1).optional(),
  jobs: z
    .strictObject({
      maxRunning: wholeNumber(1).default(4),
      maxPending: wholeNumber(1).default(1000),
      /** How many finished jobs are remembered. */
      history: wholeNumber(1).default(1000),
      resultTtl: duration.prefault('24h'),
      /** For the stored rows of all query jobs together. */
      maxResultBytes: byteSize.prefault('2GiB'),
      /** Where an extract to a name with `*` starts its next file. */
      extractFileBytes: byteSize.prefault('1GiB'),
    })
    .prefault({}),
});

export type EmbeddedProjectConfig = z.output<typeof embeddedProject>;
