import { quoted } from '../../errors.ts';
import type { LoadOptions } from '../../plan/load.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { quoteText } from '../../sql/duckdb-types.ts';
import { findLayout, passedOver, type CsvLayout } from './csv-layout.ts';
import { csvSplitter, hasCells, isFilled, type CsvRow } from './csv-rows.ts';
import { isComment, MAX_FOOTER_ROWS, StrayRows, TOTALS } from './csv-table.ts';
import { faulty, fileArguments, recordError, type FileRecord, type FileRead, type Warn } from './source.ts';
import type { FileSource, FileTable, UncheckedRows } from './table.ts';
import { escapeRegExp, lastBytes, split } from './text.ts';

// oxlint-disable-next-line no-control-regex
const CONTROL = /[\0-\x08\v\f\x0e-\x1f]/;
const MAX_DIRECT_DELIMITER_BYTES = 4;
const TAIL_BYTES = 65_536;
/** A footer is not looked for behind more empty rows than this. */
const MAX_HELD_ROWS = 200_000;
/** What `String.trim` takes for a space. */
const SPACE = String.raw`[\t-\r\p{Z}\x{feff}]`;

export async function csvSource(reading: FileRead): Promise<FileSource> {
  const found = await findLayout(reading);
  const data = found.sample.slice(found.skip).map((row) => ({ ...row, cells: valuesOf(row, found) }));
  const strays = new StrayRows(data, found.header, () => dataRows(reading, found));
  const word = reading.schema ? undefined : strays.loneWord;
  const warning =
    word?.isUnit === false &&
    `${quoted(reading.name)}: line ${word.line} has ${quoted(word.text)} above numbers or dates, which makes its column STRING. If it is a row of units, remove it.`;
  const layout = warning ? { ...found, warnings: [...found.warnings, warning] } : found;
  const direct = await directReader(reading, layout, strays);
  const { keys, delimiter } = layout;
  return { kind: 'cells', keys, delimiter, records: (warn) => records(reading, layout, strays, warn), direct };
}

async function* dataRows(reading: FileRead, layout: CsvLayout): AsyncGenerator<CsvRow[]> {
  let seen = 0;
  for await (const rows of split(reading, csvSplitter(layout))) yield rows.filter(() => seen++ >= layout.skip);
}

function valuesOf({ cells }: CsvRow, { markers, keepsEmpty, escapes }: CsvLayout): CsvRow['cells'] {
  if (markers.length === 0) return cells;
  return cells.map((cell) =>
    cell === null ? (keepsEmpty && !escapes ? '' : null) : markers.includes(cell) ? null : cell,
  );
}

/** Whether a row holds nothing but NULL. A blank line is no row, unless the table has one column. */
function isEmpty({ cells, fault }: CsvRow, { markers, keys }: CsvLayout): boolean {
  if (fault || cells.length < keys.length) return !fault && !cells.some(isFilled);
  return cells.every((cell) => cell === null || (!cell && markers.includes('')));
}

async function* records(
  reading: FileRead,
  layout: CsvLayout,
  strays: StrayRows,
  warn: Warn,
): AsyncGenerator<FileRecord[]> {
  const { keys } = layout;
  const { schema, options } = reading;
  const { skipTrailingRows, keepEmptyRows, allowJaggedRows } = options.csv ?? {};
  const skipped = new Map<string, [count: number, first: CsvRow]>();
  const skip = (what: string, row: CsvRow): [] => {
    const [count, first] = skipped.get(what) ?? [0, row];
    skipped.set(what, [count + 1, first]);
    return [];
  };
  const recordOf = (row: CsvRow): FileRecord | [] => {
    const { line, cells } = row;
    if (isEmpty(row, layout)) {
      if (cells.length === 1 && keys.length > 1) return [];
      return keepEmptyRows ? { at: line, keys, values: [] } : skip('empty row', row);
    }
    if (cells.length < keys.length && !allowJaggedRows && isComment(row)) return skip('comment line', row);
    const isKept = schema || (skipTrailingRows === 0 && row === held.findLast(hasCells));
    const fault = row.fault ?? (isKept ? undefined : strays.faultOf(row)) ?? faultOf(row, keys, options);
    return fault ? faulty(line, fault) : { at: line, keys, values: valuesOf(row, layout) };
  };

  // The last rows are held back until it is known that they are the last.
  let held: CsvRow[] = [];
  for await (const rows of dataRows(reading, layout)) {
    held = held.concat(rows);
    let end = held.length;
    for (
      let wanted = (skipTrailingRows ?? 0) + MAX_FOOTER_ROWS;
      end > 0 && wanted > 0 && held.length - end < MAX_HELD_ROWS;
    )
      if (hasCells(held[--end] as CsvRow)) wanted--;
    yield held.splice(0, end).flatMap(recordOf);
  }
  const { notes, doubt } =
    skipTrailingRows === undefined
      ? await strays.footer(held, keys.length, schema !== undefined)
      : { notes: skipTrailingRows > 0 ? held.filter(hasCells).slice(-skipTrailingRows) : [], doubt: undefined };
  const footer = new Set(notes);
  if (doubt && !options.maxBadRecords) throw recordError(reading, `line ${doubt[0].line}`, doubt[1]);
  yield held.flatMap((row) =>
    footer.has(row)
      ? skip('line below the table', row)
      : row === doubt?.[0]
        ? faulty(row.line, doubt[1])
        : recordOf(row),
  );
  layout.warnings.forEach((warning) => warn(warning));
  for (const [what, [count, first]] of skipped) warn(passedOver(reading, what, count, first));
}

function faultOf(
  { cells }: CsvRow,
  keys: readonly string[],
  { csv = {}, ignoreUnknownValues }: LoadOptions,
): ValueError | undefined {
  if (cells.length < keys.length && !csv.allowJaggedRows) {
    return new ValueError(
      `the row has ${cells.length} of ${keys.length} cells, and ends with ${quoted(cells.at(-1) ?? '')}`,
      'Mend the row, or set the option csv.allowJaggedRows to read missing cells as NULL, or csv.skipTrailingRows to leave out a footer.',
    );
  }
  const extra = cells.length > keys.length && !ignoreUnknownValues && cells.slice(keys.length).find(isFilled);
  if (extra) {
    return new ValueError(
      `the row has ${cells.length} cells for ${keys.length} columns, which leaves ${quoted(extra)} over`,
      'Quote cells that hold the delimiter, or set the option csv.delimiter, csv.skipLeadingRows, csv.backslashEscapes or ignoreUnknownValues.',
    );
  }
  const holding = (pattern: RegExp, option: string): ValueError | undefined => {
    const cell = cells.find((text) => text !== null && pattern.test(text));
    return cell ? new ValueError(`${quoted(cell)} holds a character that csv.${option}: false refuses`) : undefined;
  };
  return (
    (csv.allowQuotedNewlines === false ? holding(/[\r\n]/, 'allowQuotedNewlines') : undefined) ??
    (csv.preserveAsciiControlCharacters === false ? holding(CONTROL, 'preserveAsciiControlCharacters') : undefined)
  );
}

/** Lets DuckDB split a file that has nothing but rows of one width after its header. */
async function directReader(reading: FileRead, layout: CsvLayout, strays: StrayRows): Promise<FileSource['direct']> {
  const { keys, sample, skip, markers, delimiter } = layout;
  const { database, signal, schema, options } = reading;
  const { csv = {} } = options;
  const tail: CsvRow[] = [];
  const untrimmed: CsvRow[] = [];
  const end = await lastBytes(reading.path, TAIL_BYTES);
  csvSplitter(layout)(end.toString(), true, tail);
  csvSplitter({ ...layout, trim: false })(end.toString(), true, untrimmed);
  const isOftenPadded = untrimmed
    .slice(1)
    .some((row) => row.quotedCells === 0 && row.cells.some((cell) => /^ | $/.test(cell ?? '')));
  // Where the tail is not the whole file, it may start inside a row, so it only tells that the records must judge.
  const last = end.length < TAIL_BYTES ? tail.slice(skip) : tail.slice(1).map((row) => ({ ...row, line: 0 }));
  const footer =
    csv.skipTrailingRows === undefined ? await strays.footer(last, keys.length, schema !== undefined) : undefined;
  const hasFooter = csv.skipTrailingRows || footer?.notes.length || footer?.doubt;
  const hasRules = layout.escapes || csv.allowQuotedNewlines === false || csv.preserveAsciiControlCharacters === false;
  if (hasFooter || hasRules || Buffer.byteLength(delimiter) > MAX_DIRECT_DELIMITER_BYTES) return undefined;
  // DuckDB skips lines, not rows.
  if (sample[skip]?.line !== skip + 1 || sample.slice(0, skip).some((row) => row.fault)) return undefined;

  const cells = Array.from({ length: layout.width }, (_, index) => `c${index}`);
  const quote = quoteText(layout.quote);
  const file =
    `read_csv(${fileArguments(reading.path)}, compression = 'none', auto_detect = false, header = false, ` +
    `skip = ${skip}, delim = ${quoteText(delimiter)}, quote = ${quote}, escape = ${quote}, ` +
    `allow_quoted_nulls = ${markers.includes('')}, columns = {${cells.map((cell) => `${cell}: 'VARCHAR'`).join(', ')}})`;
  const isPadded = (cell: string): string => `(starts_with(${cell}, ' ') OR ends_with(${cell}, ' '))`;
  const unpadded = (cell: string): string =>
    `CASE WHEN ${isPadded(cell)} THEN nullif(regexp_replace(trim(${cell}), ${quoteText(`^${SPACE}+|${SPACE}+$`)}, '', 'g'), '') ELSE ${cell} END AS ${cell}`;
  const allNull = `(${cells.map((cell) => `${cell} IS NULL`).join(' AND ')})`;
  // Each takes a pass over the file, so it is unknown until a row calls for it.
  let trims: boolean | undefined;
  let emptyRows: number | undefined;
  const trimmed = (): string => (trims ? `(SELECT ${cells.map(unpadded).join(', ')} FROM ${file})` : file);
  const countEmptyRows = async (): Promise<number> =>
    Number(
      (await database.all<{ n: number }>(`SELECT count(*) AS n FROM ${trimmed()} WHERE ${allNull}`, signal))[0]?.n,
    );
  const recover = async (): Promise<boolean> => {
    if (emptyRows === undefined && !csv.keepEmptyRows && (emptyRows = await countEmptyRows()) > 0) return true;
    if (!layout.trim || trims !== undefined) return false;
    emptyRows = undefined;
    return (trims = await hasOnlyBarePadding(reading, layout));
  };

  return async (table: FileTable): Promise<UncheckedRows | undefined> => {
    const columns = keys.map((key) => table.root.member(key));
    const known = columns.filter((column) => column !== undefined);
    if (known.some((column) => column.isParsed) || new Set(known).size < known.length) return undefined;
    const ends = [...sample.slice(skip), ...last];
    if (layout.trim && isOftenPadded) trims ??= await hasOnlyBarePadding(reading, layout);
    if (trims === false) return undefined;
    if (!csv.keepEmptyRows && ends.some((row) => row.cells.length === layout.width && isEmpty(row, layout)))
      emptyRows ??= await countEmptyRows();
    const cellAt = (index: number): string => {
      const text = layout.keepsEmpty ? `coalesce(c${index}, '')` : `c${index}`;
      return markers.length > 0
        ? `CASE WHEN ${text} NOT IN (${markers.map(quoteText).join(', ')}) THEN ${text} END`
        : text;
    };
    const checks = cells.flatMap((cell, index) => {
      const field = columns[index]?.field;
      if (!field) return options.ignoreUnknownValues ? [] : [`${cell} IS NULL`];
      // DuckDB does not tell whether spaces were inside quotes.
      const mayBePadded = layout.trim && !trims && field.type === 'STRING';
      return [
        ...(mayBePadded ? [`${isPadded(cell)} IS NOT TRUE`] : []),
        ...(field.mode === 'REQUIRED' ? [`${cellAt(index)} IS NOT NULL`] : []),
      ];
    });
    const places = new Map(columns.map((column, index) => [column, cellAt(index)]));
    return {
      from: emptyRows ? `(SELECT * FROM ${trimmed()} WHERE NOT ${allNull})` : trimmed(),
      cell: (column) => places.get(column),
      isSound: [...checks, csv.keepEmptyRows || emptyRows ? 'true' : `NOT ${allNull}`].join(' AND '),
      recover,
      isStray: (text) => !schema && (TOTALS.test(text.trim()) || keys.includes(text)),
      warnings: [...layout.warnings, ...(emptyRows ? [passedOver(reading, 'empty row', emptyRows)] : [])],
    };
  };
}

/** Whether no quote at the edge of a cell has a space beside it, so that all spaces around cells are padding. */
async function hasOnlyBarePadding(reading: FileRead, { delimiter, quote }: CsvLayout): Promise<boolean> {
  if (delimiter.includes(' ')) return false;
  if (!quote) return true;
  const [mark, q] = [escapeRegExp(delimiter), escapeRegExp(quote)];
  const [opens, closes] = [`(?<=(?:^|${mark}) *${q})`, `(?= *(?:$|${mark}))`];
  const spaced = new RegExp(`${q}(?:(?= )|(?<= ${q}))(?:${opens}|${closes})`, 'm');
  const findings = split<boolean>(reading, (text, isLast, found) => {
    const end = isLast ? text.length : Math.max(text.lastIndexOf('\n'), text.lastIndexOf('\r')) + 1;
    found.push(spaced.test(text.slice(0, end)));
    return end;
  });
  for await (const [isSpaced] of findings) if (isSpaced) return false;
  return true;
}
