import { badInput, quoted } from '../errors.ts';
import type { Field, FieldType } from './field.ts';

export type FileFormat = 'CSV' | 'NDJSON' | 'PARQUET' | 'AVRO' | 'ORC' | 'ARROW' | 'XLSX';

export interface CsvLoadOptions {
  readonly delimiter?: string;
  /** Empty for a file without quoting. */
  readonly quote?: string;
  readonly skipLeadingRows?: number;
  readonly skipTrailingRows?: number;
  readonly keepEmptyRows?: boolean;
  readonly decimalMark?: string;
  readonly backslashEscapes?: boolean;
  readonly allowQuotedNewlines?: boolean;
  readonly allowJaggedRows?: boolean;
  readonly encoding?: string;
  readonly nullMarkers?: readonly string[];
  readonly preserveAsciiControlCharacters?: boolean;
}

/** An option that is not set is absent, never null. */
export interface LoadOptions {
  readonly format?: FileFormat;
  readonly fields?: readonly Field[];
  readonly autodetect?: boolean;
  readonly maxBadRecords?: number;
  readonly ignoreUnknownValues?: boolean;
  readonly csv?: CsvLoadOptions;
  readonly sheet?: string;
  readonly dateFormat?: string;
  readonly datetimeFormat?: string;
  readonly timeFormat?: string;
  readonly timestampFormat?: string;
  readonly timeZone?: string;
  readonly geoJson?: boolean;
  readonly avroUseLogicalTypes?: boolean;
  readonly parquetListInference?: boolean;
  readonly parquetEnumAsString?: boolean;
  readonly referenceFileSchemaUri?: string;
  readonly decimalTargetTypes?: readonly FieldType[];
  readonly hivePartitioning?: { readonly mode: 'AUTO' | 'STRINGS' | 'CUSTOM'; readonly sourceUriPrefix: string };
}

const EXTENSIONS: Record<FileFormat, readonly string[]> = {
  CSV: ['csv', 'tsv', 'tab', 'psv', 'txt'],
  NDJSON: ['json', 'ndjson', 'jsonl', 'geojson', 'geojsonl'],
  PARQUET: ['parquet', 'pq'],
  AVRO: ['avro'],
  ORC: ['orc'],
  ARROW: ['arrow', 'arrows', 'feather', 'ipc'],
  XLSX: ['xlsx', 'xlsm'],
};

const MAX_SKIPPED_ROWS = 100_000;
const ALL = Object.keys(EXTENSIONS) as FileFormat[];
/** The formats that bring no schema of their own. */
export const TEXT_FORMATS: readonly FileFormat[] = ['CSV', 'NDJSON', 'XLSX'];
/** Those of the `csv` options that say where a table lies, and so apply to a sheet too. */
const SHEET_OPTIONS = ['skipLeadingRows', 'skipTrailingRows', 'keepEmptyRows', 'nullMarkers'];

const APPLIES_TO: Record<keyof LoadOptions, readonly FileFormat[]> = {
  format: ALL,
  fields: ALL,
  autodetect: TEXT_FORMATS,
  maxBadRecords: TEXT_FORMATS,
  ignoreUnknownValues: ALL,
  csv: ['CSV', 'XLSX'],
  sheet: ['XLSX'],
  dateFormat: TEXT_FORMATS,
  datetimeFormat: TEXT_FORMATS,
  timeFormat: TEXT_FORMATS,
  timestampFormat: TEXT_FORMATS,
  timeZone: TEXT_FORMATS,
  geoJson: ['NDJSON'],
  avroUseLogicalTypes: ['AVRO'],
  parquetListInference: ['PARQUET'],
  parquetEnumAsString: ['PARQUET'],
  referenceFileSchemaUri: ['AVRO', 'PARQUET', 'ORC'],
  decimalTargetTypes: ['AVRO', 'PARQUET', 'ORC', 'ARROW'],
  hivePartitioning: ALL,
};

/** Narrowest first, the order in which BigQuery tries them. */
export const DECIMAL_TARGETS: readonly FieldType[] = ['NUMERIC', 'BIGNUMERIC', 'STRING'];

/** In lower case, and looking past `.gz`. */
export function extensionOf(name: string): string {
  return /\.(\w+?)(?:\.gz|\.gzip)?$/.exec(name.toLowerCase())?.[1] ?? '';
}

export function formatOfName(name: string): FileFormat | undefined {
  return ALL.find((format) => EXTENSIONS[format].includes(extensionOf(name)));
}

/** The delimiter itself, where the option spells out a tab as BigQuery allows. */
export function delimiterOf({ delimiter }: CsvLoadOptions): string | undefined {
  return delimiter === '\\t' || delimiter === 'tab' ? '\t' : delimiter;
}

/** Gives the format of the file or URI called `name`, and refuses any option that cannot apply to it. */
export function checkLoadOptions(name: string, options: LoadOptions): FileFormat {
  const format = options.format ?? formatOfName(name);
  if (!format) {
    throw badInput(
      `The name ${quoted(name)} does not tell the file's format.`,
      'Set the option format, or end the name in .csv, .tsv, .xlsx, .json, .ndjson, .parquet, .avro, .orc or .arrow.',
    );
  }
  for (const [option, formats] of Object.entries(APPLIES_TO)) {
    if (options[option as keyof LoadOptions] === undefined || formats.includes(format)) continue;
    throw badInput(`The option ${option} does not apply to ${format} files.`, `It is for ${formats.join(', ')}.`);
  }
  const { fields, autodetect, maxBadRecords = 0, decimalTargetTypes: targets, csv = {} } = options;
  const { quote = '"', skipLeadingRows = 0, skipTrailingRows = 0, decimalMark = '.' } = csv;
  for (const option of format === 'XLSX' ? Object.keys(csv) : [])
    demand(SHEET_OPTIONS.includes(option), `csv.${option}`, 'be left out for an XLSX file');
  const delimiter = delimiterOf(csv);
  demand(fields?.length !== 0, 'fields', 'hold at least one field');
  demand(!(fields && autodetect), 'autodetect', 'not be true where fields are given');
  demand(maxBadRecords >= 0, 'maxBadRecords', 'not be negative');
  demand(
    skipLeadingRows >= 0 && skipLeadingRows <= MAX_SKIPPED_ROWS,
    'csv.skipLeadingRows',
    `be 0 to ${MAX_SKIPPED_ROWS}`,
  );
  demand(
    skipTrailingRows >= 0 && skipTrailingRows <= MAX_SKIPPED_ROWS,
    'csv.skipTrailingRows',
    `be 0 to ${MAX_SKIPPED_ROWS}`,
  );
  demand(decimalMark === '.' || decimalMark === ',', 'csv.decimalMark', 'be "." or ","');
  demand(/^[!-~]?$/.test(quote), 'csv.quote', 'be one ASCII character, or empty for no quoting');
  demand(
    delimiter === undefined || (/^[^\r\n\0]{1,8}$/.test(delimiter) && !(quote && delimiter.includes(quote))),
    'csv.delimiter',
    'be 1 to 8 characters, without the quote or a line break',
  );
  demand(
    !targets || (targets.length > 0 && targets.every((type) => DECIMAL_TARGETS.includes(type))),
    'decimalTargetTypes',
    `list some of ${DECIMAL_TARGETS.join(', ')}`,
  );
  return format;
}

function demand(holds: boolean, option: string, rule: string): void {
  if (!holds) throw badInput(`The option ${option} must ${rule}.`);
}
