import { quoted } from '../../errors.ts';
import { distinctNames, type Field } from '../../plan/field.ts';
import { delimiterOf, extensionOf } from '../../plan/load.ts';
import { fieldFor } from '../../plan/names.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { unnamedKey } from './column.ts';
import { csvSplitter, hasCells, isFilled, type CsvRow, type CsvDialect } from './csv-rows.ts';
import { commonWidth, isForeignHeader, tableStart } from './csv-table.ts';
import { fileError, recordError, type FileRead } from './source.ts';
import { ENCODING_HINT, firstOf, split } from './text.ts';

export interface CsvLayout extends CsvDialect {
  /** The first rows of the file, of which `skip` come before the data. */
  readonly sample: readonly CsvRow[];
  readonly skip: number;
  readonly header: CsvRow | undefined;
  /** The column of each cell: its header, or the field at its position. */
  readonly keys: readonly string[];
  /** How many cells a row has. Rows may end in more delimiters than their header. */
  readonly width: number;
  /** The texts that stand for NULL. An unquoted empty cell does unless `keepsEmpty`. */
  readonly markers: readonly string[];
  readonly keepsEmpty: boolean;
  readonly warnings: readonly string[];
}

const SAMPLE_ROWS = 120;
/** Rarest in text first, which settles a tie. */
const DELIMITERS = ['\t', ';', ',', '|'];
const START_HINT =
  'Set the option csv.skipLeadingRows to the number of rows before the data, counting the header, or to 0 if there is none.';

export function passedOver({ name }: FileRead, what: string, count: number, first?: CsvRow): string {
  const text = first?.cells.find(isFilled);
  const place = first
    ? `, ${count > 1 ? 'the first ' : ''}on line ${first.line}${text ? `: ${quoted(text)}` : ''}`
    : '';
  const hint = what === 'empty row' ? ' The option csv.keepEmptyRows keeps them as rows of NULL.' : '';
  return `${quoted(name)}: passed over ${count} ${count > 1 ? what.replace(/row|line/, '$&s') : what}${place}.${hint}`;
}

export async function findLayout(reading: FileRead): Promise<CsvLayout> {
  const { schema, options } = reading;
  const { csv = {} } = options;
  const { skipLeadingRows, nullMarkers = [], backslashEscapes: escapes } = csv;
  // Tab-separated exports with escapes have no quoting.
  const dialectOf = (delimiter: string, trim: boolean): CsvDialect => ({
    delimiter,
    trim,
    escapes,
    quote: csv.quote ?? (escapes && delimiter === '\t' ? '' : '"'),
  });
  const sampleOf = (delimiter: string, trim: boolean = true): Promise<CsvRow[]> =>
    firstOf(split(reading, csvSplitter(dialectOf(delimiter, trim))), (skipLeadingRows ?? 0) + SAMPLE_ROWS);

  const [firstLine] = await firstOf(split(reading, csvSplitter({ delimiter: '\n', quote: '', trim: false })), 1);
  if (firstLine?.cells[0]?.includes('\0')) throw fileError(reading, 'is not text in the encoding given', ENCODING_HINT);
  const declared = /^"?sep=(.)"?$/i.exec(firstLine?.cells[0] ?? '')?.[1];
  const from = skipLeadingRows ? skipLeadingRows - 1 : declared ? 1 : 0;
  let delimiter = delimiterOf(csv) ?? declared;
  if (delimiter === undefined) {
    // The right delimiter splits the most rows as it does the table's first.
    const scores: number[] = [];
    for (const candidate of DELIMITERS) {
      const rows = (await sampleOf(candidate)).slice(from);
      const width = tableStart(rows, schema)?.row.cells.length ?? 0;
      const [common, count] = commonWidth(rows);
      scores.push(width > 1 ? count + Number(width === common) + 1 : 0);
    }
    const best = Math.max(...scores);
    const usual = ['tsv', 'tab'].includes(extensionOf(reading.name)) ? '\t' : ',';
    delimiter = best > 0 ? (DELIMITERS[scores.indexOf(best)] as string) : usual;
  }

  const sample = await sampleOf(delimiter);
  const rows = sample.slice(from);
  const found = skipLeadingRows === undefined ? tableStart(rows, schema) : undefined;
  const first = found?.row ?? rows.find(hasCells);
  if (!first) throw fileError(reading, skipLeadingRows ? 'has no rows after those skipped' : 'is empty');
  const start = sample.indexOf(first);
  const header = found?.header || (skipLeadingRows && start === from) ? first : undefined;
  const refuse = (fault: ValueError): never => {
    throw recordError(reading, `line ${first.line}`, fault);
  };
  if (first.fault && (header || found?.doubt)) refuse(first.fault);
  if (found?.doubt) refuse(new ValueError(found.doubt, START_HINT));
  if (found && !header && schema && !options.maxBadRecords && isForeignHeader(first, schema, nullMarkers)) {
    const problem = `the row looks like a header, but ${quoted(first.cells[0])} and its other names are not the schema's`;
    refuse(
      new ValueError(problem, 'Rename the columns, or set the option csv.skipLeadingRows to take them by position.'),
    );
  }

  const warnings = [...(reading.warnings ?? [])];
  const warn = (text: string): number => warnings.push(`${quoted(reading.name)}: ${text}.`);
  const above = sample.slice(from, start).filter(hasCells);
  if (above.length > 0) warnings.push(passedOver(reading, 'line above the table', above.length, above[0]));
  if (found?.header === 'likely')
    warn(`took line ${first.line} for the header. If it is data, set the option csv.skipLeadingRows to 0`);

  const skip = header ? start + 1 : above.length > 0 ? start : Math.min(start, skipLeadingRows || from);
  const data = sample.slice(skip).filter(hasCells);
  const names = first.cells.map((cell) => (header ? (cell?.trim() ?? '') : ''));
  const widest = Math.max(0, ...data.map((row) => row.cells.length));
  while (header && data.length > 0 && names.length > widest && names.at(-1) === '') names.pop();
  // R names every column but the first, which holds the names of the rows.
  const isOneShort =
    data.every((row) => row.cells.length === names.length + 1) && data.some((row) => isFilled(row.cells.at(-1)));
  if (header && isOneShort && (delimiter === '\t' || header.quotedCells === names.length)) {
    names.unshift('');
    warn('the header is one cell short, so the first column is taken for row names');
  }
  const byPosition = schema && (!header || (skipLeadingRows && onlyRenames(names, schema)));
  const keys = distinctNames(
    (byPosition ? schema.map(({ name }) => name) : names).map((name, index) => name || unnamedKey(index)),
  );

  // Text for a declared column keeps its spaces, as in BigQuery, unless the file pads every cell.
  const trim = !schema || isPadded((await sampleOf(delimiter, false)).slice(start));
  // Where every cell is in quotes, they cannot tell empty text from NULL.
  const quotesAll = sample.slice(start).every((row) => !hasCells(row) || row.quotedCells === row.cells.length);
  const keepsEmpty = nullMarkers.length > 0 && !nullMarkers.includes('');
  const markers = [...nullMarkers.filter(Boolean), ...(quotesAll && !schema && !keepsEmpty ? [''] : [])];
  const width = widest > keys.length && data.every((row) => row.cells.length === widest) ? widest : keys.length;
  return { ...dialectOf(delimiter, trim), sample, skip, header, keys, width, markers, keepsEmpty, warnings };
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
