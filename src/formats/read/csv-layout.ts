import type { Field } from '../../plan/field.ts';
import { delimiterOf, extensionOf } from '../../plan/load.ts';
import { fieldFor } from '../../plan/names.ts';
import { evenness, foreignHeader, hasCells, isHeader, tableStart } from './csv-header.ts';
import { csvSplitter, type CsvRow, type CsvDialect } from './csv-rows.ts';
import { fileError, recordError, type FileRead } from './source.ts';
import { ENCODING_HINT, firstOf, split } from './text.ts';

export interface CsvLayout extends CsvDialect {
  /** How many rows come before the data. */
  readonly skip: number;
  /** The column of each cell: its header, or the field at its position. Empty where it has no name. */
  readonly names: readonly string[];
  /** The first rows of the file, skipped ones included. */
  readonly sample: readonly CsvRow[];
}

export interface CsvTable extends CsvLayout {
  readonly keys: readonly string[];
  /** The texts that stand for NULL. An unquoted empty cell does unless `keepsEmpty`. */
  readonly markers: readonly string[];
  readonly keepsEmpty: boolean;
  /** Whether DuckDB may trim the cells. That takes a pass over the file, so it is unknown until a padded one is met. */
  hasBarePadding?: boolean;
}

const SAMPLE_ROWS = 60;
/** Rarest in text first, which settles a tie. */
const DELIMITERS = ['\t', ';', ',', '|'];

export async function findLayout(reading: FileRead): Promise<CsvLayout> {
  const { schema, options } = reading;
  const { quote = '"', skipLeadingRows, nullMarkers = [] } = options.csv ?? {};
  const sampleOf = (delimiter: string, trim: boolean = true): Promise<CsvRow[]> =>
    firstOf(split(reading, csvSplitter({ delimiter, quote, trim })), (skipLeadingRows ?? 0) + SAMPLE_ROWS);

  const [firstLine] = await firstOf(split(reading, csvSplitter({ delimiter: '\n', quote: '', trim: false })), 1);
  if (firstLine?.cells[0]?.includes('\0')) throw fileError(reading, 'is not text in the encoding given', ENCODING_HINT);
  const declared = /^"?sep=(.)"?$/i.exec(firstLine?.cells[0] ?? '')?.[1];
  const from = skipLeadingRows ? skipLeadingRows - 1 : declared ? 1 : 0;
  let delimiter = delimiterOf(options.csv ?? {}) ?? declared;
  if (delimiter === undefined) {
    const scores: number[] = [];
    for (const candidate of DELIMITERS) scores.push(evenness((await sampleOf(candidate)).slice(from), schema));
    const best = Math.max(...scores);
    const usual = ['tsv', 'tab'].includes(extensionOf(reading.name)) ? '\t' : ',';
    delimiter = best > 0 ? (DELIMITERS[scores.indexOf(best)] as string) : usual;
  }

  const sample = await sampleOf(delimiter);
  const rows = sample.slice(from);
  const first = skipLeadingRows === undefined ? tableStart(rows, schema) : rows.find(hasCells);
  if (!first) throw fileError(reading, skipLeadingRows ? 'has no rows after those skipped' : 'is empty');
  const start = sample.indexOf(first);
  const next = sample.slice(start + 1).find(hasCells);
  const hasHeader = skipLeadingRows ? start === from : skipLeadingRows !== 0 && isHeader(first, next, schema);
  const isUntold = schema && skipLeadingRows === undefined && !options.maxBadRecords;
  const fault = hasHeader ? first.fault : isUntold && foreignHeader(first, schema, nullMarkers);
  if (fault) throw recordError(reading, `line ${first.line}`, fault);

  const header = first.cells.map((cell) => (hasHeader ? (cell?.trim() ?? '') : ''));
  const byPosition = schema && (!hasHeader || (skipLeadingRows && onlyRenames(header, schema)));
  // Text for a declared column keeps its spaces, as in BigQuery, unless the file pads every cell.
  const padded = async (): Promise<boolean> => isPadded((await sampleOf(delimiter, false)).slice(start));
  return {
    delimiter,
    quote,
    trim: !schema || (await padded()),
    skip: hasHeader ? start + 1 : start,
    names: byPosition ? schema.map((field) => field.name) : header,
    sample,
  };
}

/** Whether matching by position would move no column that the header names. */
function onlyRenames(header: readonly string[], schema: readonly Field[]): boolean {
  const matches = header.map((name) => fieldFor(schema, name));
  if (!matches.some(Boolean)) return true;
  return header.length === schema.length && matches.every((field, index) => !field || field === schema[index]);
}

function isPadded(rows: readonly CsvRow[]): boolean {
  const cells = rows.flatMap((row) => (row.quotedCells > 0 ? [] : row.cells.slice(1)));
  return cells.length > 1 && cells.every((cell) => cell?.startsWith(' '));
}
