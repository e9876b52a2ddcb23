import { quoted } from '../../errors.ts';
import type { Field } from '../../plan/field.ts';
import { fieldFor } from '../../plan/names.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { hasCells, isFilled, type CsvRow } from './csv-rows.ts';
import { NUMBER_TYPES } from './numbers.ts';
import { isTimeType } from './times.ts';
import { MISSING } from './values.ts';

// Tells a table from what people write around it. A row is passed over only where it cannot be data.

const NUMBER = /^[-+−(]?[.,]?\d[\d.,'’\u00a0\u202f]*(?:e[+-]?\d+)?[-)]?$/i;
const YEAR = /^(?:19|20)\d\d$/;
const VALUE_KINDS = [
  /^\d{1,4}([-/:.])\d\d?\1\d{1,4}(?:$|[ T.,])|^\d\d?[- ][a-z]{3,9}[- ]\d{4}|^[a-z]{3,9} \d\d?,? \d{4}/i,
  NUMBER,
  /^(?:true|false)$/i,
];
const NO_VALUE = /^(?:nan|-?inf|none|nil|[-?.])$/i;
const UNIT = /^[^\s\d]{1,6}[23]?$/;
const IN_BRACKETS = /^[[(].*[\])]$/;
export const TOTALS =
  /^(?:(?:grand |sub-?)?totals?|sum|summe|gesamt(?:summe)?|totale|totaal|somme|suma)(?: \(.*\))?:?$/i;
const ROWS_JUDGED = 30;
/** A number that is the sum of this many others is not so by chance. */
const TELLING_TERMS = 10;
export const MAX_FOOTER_ROWS = 6;

type CsvCell = string | null | undefined;

const kindOf = (cell: CsvCell): number => VALUE_KINDS.findIndex((kind) => kind.test(cell ?? ''));
const isValue = (cell: CsvCell): boolean => kindOf(cell) >= 0;
const isTelling = (cell: CsvCell): cell is string => isFilled(cell) && !MISSING.includes(cell) && !NO_VALUE.test(cell);
const isWord = (cell: CsvCell): boolean => isTelling(cell) && !isValue(cell);
const mayBeUnit = (cell: CsvCell): boolean => cell === '-' || (isWord(cell) && /\p{L}|^\D+$/u.test(cell ?? ''));
const filled = (row: CsvRow): number => row.cells.filter(isFilled).length;
const extent = (row: CsvRow): number => row.cells.findLastIndex(isFilled) + 1;
const column = (rows: readonly CsvRow[], index: number): string[] =>
  rows.map((row) => row.cells[index]).filter(isTelling);

export function isComment(row: CsvRow): boolean {
  return /^#(?!N\/A)/.test(row.cells[0] ?? '') && row.quotedCells < row.cells.length;
}

function holdsValues(rows: readonly CsvRow[], index: number, atLeast: number = 1): boolean {
  const cells = column(rows, index);
  return cells.length >= atLeast && cells.every(isValue);
}

/** The number of cells that most rows have, and how many have it. */
export function commonWidth(rows: readonly CsvRow[]): [width: number, count: number] {
  const counts = new Map<number, number>();
  for (const row of rows) {
    if (hasCells(row) && !row.fault && !isComment(row))
      counts.set(row.cells.length, (counts.get(row.cells.length) ?? 0) + 1);
  }
  // Lines without the delimiter may be a long preamble.
  const wide = [...counts].filter(([width, count]) => width > 1 && (count > 1 || !counts.has(1)));
  return wide.sort((a, b) => b[1] - a[1] || b[0] - a[0])[0] ?? [1, 0];
}

function namesFields(row: CsvRow, schema: readonly Field[]): boolean {
  const matches = row.cells.filter((cell) => cell && fieldFor(schema, cell.trim())).length;
  return (
    matches > row.cells.length / 2 ||
    (matches > 0 && row.cells.every((cell) => !isValue(cell) || YEAR.test(cell ?? '')))
  );
}

/** `proven` where a name stands over a column of values, and `data` where a value stands over its like. */
function judge(row: CsvRow, rest: readonly CsvRow[]): 'proven' | 'likely' | 'data' | 'either' {
  const rows = rest.filter(
    (other) => hasCells(other) && !isComment(other) && !other.cells.some((cell) => TOTALS.test(cell ?? '')),
  );
  const below = rows.slice(0, ROWS_JUDGED);
  const isNumbered = row.cells.length > 1 && row.cells.every((cell, index) => cell === String(index));
  const isData = (cell: CsvCell, index: number): boolean => {
    const cells = column(below, index);
    // Years are common as the names of columns.
    if (YEAR.test(cell ?? '') && cells.length > 0)
      return cells.every((other) => /^[12]\d{3}$/.test(other) && Math.abs(Number(other) - Number(cell)) < 130);
    return isValue(cell) && (cells.length === 0 || cells.some((other) => kindOf(other) === kindOf(cell)));
  };
  const isProven = row.cells.some((cell, index) => isWord(cell) && holdsValues(below, index));
  if (!isNumbered && row.cells.some(isData))
    return isProven && row.cells.filter(isValue).every((cell) => /^\d+$/.test(cell ?? '')) && below.length > 1
      ? 'either'
      : 'data';
  return isProven || (!isNumbered && row.cells.filter(isValue).length > 1)
    ? 'proven'
    : row.cells.some(isTelling)
      ? 'likely'
      : 'data';
}

export interface TableStart {
  readonly row: CsvRow;
  readonly header: 'proven' | 'likely' | undefined;
  /** Why the first row is neither plainly the table's nor plainly something else. */
  readonly doubt?: string;
}

export function tableStart(rows: readonly CsvRow[], schema: readonly Field[] | undefined): TableStart | undefined {
  const lines = rows.filter(hasCells);
  const [first] = lines;
  if (!first) return undefined;
  const [width] = commonWidth(rows);
  const wide = lines.filter((row) => row.cells.length >= width);
  const fullest = Math.max(...wide.filter((row) => row.cells.length === width).map(filled), 1);
  const verdict = (row: CsvRow): ReturnType<typeof judge> => judge(row, rows.slice(rows.indexOf(row) + 1));
  const isFull = (row: CsvRow): boolean =>
    row.cells.length >= Math.min(width, fullest) &&
    filled(row) + Number(row === first && extent(row) === width) > fullest / 2;
  const isHeader = (row: CsvRow): boolean =>
    schema ? namesFields(row, schema) : isFull(row) && verdict(row) === 'proven';
  const proven = lines.slice(0, lines.length > 1 ? -1 : 1).find(isHeader) ?? (schema && lines.find(isHeader));
  const fullRow = wide.find((row) => filled(row) >= fullest && (!isComment(row) || wide.every(isComment)));

  for (const row of [proven, fullRow]) {
    const above = row ? lines.slice(0, lines.indexOf(row)) : [];
    if (!row || (above.length === 0 && row !== proven)) continue;
    const areNotes = above.every(
      (note) =>
        isComment(note) ||
        (extent(note) < extent(row) && note.cells.length <= Math.max(width, 2)) ||
        (filled(note) === 1 && fullest > 1) ||
        (filled(note) <= 2 && note.cells[0]?.endsWith(':')),
    );
    const standsApart = above.length > 0 && !hasCells(rows[rows.indexOf(row) - 1] as CsvRow);
    const header = row === proven ? 'proven' : !schema && verdict(row) === 'likely' ? 'likely' : undefined;
    // A header that lacks a name or two looks like a note, but it has only data beneath.
    const mayBeTable =
      above.length > 1 && above.slice(1).filter((note) => note.cells.some(isValue)).length > lines.length / 2;
    const isPlain =
      row === proven || above.every(isComment) || (standsApart && (header ? !isFull(first) : first.cells.length === 1));
    if (areNotes && isPlain && !mayBeTable) return { row, header };
    if (standsApart && row === proven && !schema)
      return { row: first, header, doubt: `line ${row.line} looks like the header of another table` };
  }
  if (schema) return { row: first, header: undefined };
  const found = verdict(first);
  const isShort = first.cells.length === width - 1;
  const lacksName = first.cells.some((cell, index) => index > 0 && !isFilled(cell) && column(lines, index).length > 0);
  if (found === 'data') return { row: first, header: undefined };
  if (found === 'either') return { row: first, header: undefined, doubt: 'the row may be a header or data' };
  const isDoubtful =
    !isShort &&
    (filled(first) <= fullest / 2
      ? first.cells.slice(1).some((cell) => !isFilled(cell))
      : lacksName && found === 'likely');
  return { row: first, header: found, doubt: isDoubtful ? 'the row may be a title, a header or data' : undefined };
}

/** Whether a first row that names no field has a word where the schema has numbers or dates. */
export function isForeignHeader(row: CsvRow, schema: readonly Field[], markers: readonly string[]): boolean {
  const isMisplaced = (cell: CsvCell, index: number): boolean => {
    const type = schema[index]?.type ?? 'STRING';
    const isName = isWord(cell) && /^(?!inf)\p{L}[\p{L}_ ]*$/iu.test(cell ?? '') && !markers.includes(cell ?? '');
    return isName && (NUMBER_TYPES.includes(type) || isTimeType(type));
  };
  return !row.cells.some(isValue) && row.cells.length > 1 && row.cells.some(isMisplaced);
}

/** Judges rows by those at the start of the table. */
export class StrayRows {
  /** Text in the first row that alone keeps its column from being one of numbers or dates. */
  readonly loneWord: { readonly line: number; readonly text: string; readonly isUnit: boolean } | undefined;
  readonly #data: readonly CsvRow[];
  readonly #header: CsvRow | undefined;
  readonly #allRows: () => AsyncIterable<readonly CsvRow[]>;
  readonly #startsWithValues: boolean;

  constructor(data: readonly CsvRow[], header: CsvRow | undefined, allRows: () => AsyncIterable<readonly CsvRow[]>) {
    this.#header = header;
    this.#allRows = allRows;
    this.#data = data.filter((row) => hasCells(row) && !isComment(row) && !this.#repeatsHeader(row));
    const [first, ...rest] = this.#data
      .filter((row) => filled(row) > 1 || row === this.#data[0] || isValue(row.cells[0]) || !row.cells[0])
      .filter((row) => !TOTALS.test(row.cells[0] ?? ''));
    this.#startsWithValues = holdsValues(rest, 0) && !isWord(first?.cells[0]);
    const texts = first?.cells.filter((cell, index) => mayBeUnit(cell) && holdsValues(rest, index)) ?? [];
    const text = texts.find(isWord) ?? texts[0];
    if (!first || !text) return;
    const isUnit = (cell: CsvCell, index: number): boolean =>
      !isTelling(cell) ||
      IN_BRACKETS.test(cell) ||
      (first.cells.length > 1 && isWord(cell) && UNIT.test(cell) && holdsValues(rest, index, 2));
    this.loneWord = { line: first.line, text, isUnit: isWord(text) && first.cells.every(isUnit) };
  }

  /** For a row that would turn columns of values into text, or spoil their sums. */
  faultOf(row: CsvRow): ValueError | undefined {
    const hint = 'Remove the row, skip it with the option maxBadRecords, or keep it by giving the option fields.';
    if (row.line === this.loneWord?.line && this.loneWord.isUnit) return stray(this.loneWord.text, 'units', hint);
    if (this.#repeatsHeader(row) && this.#data[0]?.cells.some(isValue))
      return stray(row.cells.find(isFilled), 'names', hint);
    return this.#startsWithValues && TOTALS.test(row.cells[0] ?? '') ? stray(row.cells[0], 'totals', hint) : undefined;
  }

  /** Among the file's last rows: the notes that can be passed over, and any row that may or may not be data. */
  async footer(
    last: readonly CsvRow[],
    width: number,
    hasSchema: boolean,
  ): Promise<{ notes: CsvRow[]; doubt?: [CsvRow, ValueError] }> {
    const rows = last.slice(0, last.findLastIndex(hasCells) + 1);
    const gap = rows.findLastIndex((row) => !hasCells(row));
    const apart = gap >= 0 && width > 1 && rows.slice(0, gap).some(hasCells) ? rows.slice(gap + 1) : [];
    const isText = (row: CsvRow): boolean => !row.fault && filled(row) === 1 && isWord(row.cells[0]);
    const notes = apart.every((row) => isText(row) && (row.cells.length === 1 || this.#startsWithValues)) ? apart : [];
    const row = rows.findLast((other) => hasCells(other) && !notes.includes(other));
    const label = row?.cells.find(isFilled);
    if (!row || hasSchema || width < 2 || row.line === this.#data[0]?.line) return { notes };
    const hint = `Set the option csv.skipTrailingRows to ${rows.slice(rows.indexOf(row)).filter(hasCells).length} to leave it out, or to 0 to keep it.`;
    const isTotals =
      (TOTALS.test(label ?? '') && (row.cells.some(isValue) || this.#startsWithValues)) || (await this.#isSum(row));
    const isNote = isText(row) && row.cells.length > 1 && (apart.includes(row) || this.#startsWithValues);
    return { notes, doubt: isTotals || isNote ? [row, stray(label, isTotals ? 'totals' : 'notes', hint)] : undefined };
  }

  /** Whether the last row holds the sums of the others. That takes a pass over the file, so it must look unlike them. */
  async #isSum({ line, cells }: CsvRow): Promise<boolean> {
    const above = this.#data.filter((row) => row.line !== line);
    const isGap = (cell: CsvCell, index: number): boolean =>
      !isFilled(cell) && column(above, index).length === above.length;
    const startsUnlike = isGap(cells[0], 0) || (isWord(cells[0]) && holdsValues(above, 0));
    const isBare = !isFilled(cells[0]) && cells.every((cell) => !isFilled(cell) || NUMBER.test(cell));
    // The row itself is among those added up, so each sum starts at minus twice its amount.
    const sums = [...cells.keys()].flatMap((index) =>
      ['.', ','].flatMap((point) => {
        const amount = amountOf(cells[index], point);
        return amount ? [{ index, point, amount, rest: -2 * amount, terms: -1 }] : [];
      }),
    );
    if (above.length < 2 || sums.length === 0 || !(startsUnlike || isBare || cells.some(isGap))) return false;
    for await (const rows of this.#allRows()) {
      for (const sum of sums) {
        const amounts = rows.map((row) => amountOf(row.cells[sum.index], sum.point)).filter(Boolean);
        sum.rest = amounts.reduce((total, amount) => total + amount, sum.rest);
        sum.terms += amounts.length;
      }
    }
    // A spreadsheet adds up its fractions before it rounds them.
    const met = sums.filter(({ index, point, amount, rest, terms }) => {
      const rounding = cells[index]?.includes(point) ? Math.sqrt(terms) / 100 : 0.005;
      return Math.abs(rest) <= Math.min(rounding, Math.abs(amount) / 1000);
    });
    const areAllMet = sums.every(({ index }) => met.some((sum) => sum.index === index));
    return (startsUnlike && areAllMet) || met.some(({ terms }) => terms >= TELLING_TERMS);
  }

  #repeatsHeader({ cells }: CsvRow): boolean {
    return cells.length > 1 && this.#header?.cells.every((name, index) => name === cells[index]) === true;
  }
}

/** Near enough to tell a sum by, and 0 for what is no number. */
function amountOf(cell: CsvCell, point: string): number {
  if (!cell || !NUMBER.test(cell)) return 0;
  const size = Number(cell.replace(point === '.' ? /[^\d.]/g : /[^\d,]/g, '').replace(',', '.')) || 0;
  return /^[-−(]|-$/.test(cell) ? -size : size;
}

function stray(cell: CsvCell, what: string, hint: string): ValueError {
  return new ValueError(`${quoted(cell)} makes this look like a row of ${what}, not of data`, hint);
}
