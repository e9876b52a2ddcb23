import { quoted } from '../../errors.ts';
import type { Field } from '../../plan/field.ts';
import { fieldFor } from '../../plan/names.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { isFilled, type CsvRow } from './csv-rows.ts';
import { NUMBER_TYPES } from './spelling.ts';
import { isTimeType } from './times.ts';

// Tells a table's header and data from what people write around them.

const NUMBER = /^[-+]?[.,]?\d[\d.,]*$/;
const VALUE_KINDS = [NUMBER, /^\d{1,4}[-/:]\d\d?[-/:]\d/, /^(?:true|false)$/i];
export const TOTALS = /^(?:grand )?(?:totals?|sum):?$/i;
const WORDS = /^\p{L}[\p{L}_ ]*$/u;
const UNIT = /^(?:[[(].*[\])]|[^\s\d]{1,6})$/;
const NO_VALUE = /^(?:#?n\/?a|nan|-?inf|null|none|nil|\\N|[-?.])$/i;

export function hasCells(row: CsvRow): boolean {
  return row.cells.some(isFilled);
}

function kindOf(cell: string | null | undefined): number {
  return VALUE_KINDS.findIndex((kind) => kind.test(cell ?? ''));
}

function hasValues(row: CsvRow): boolean {
  return row.cells.some((cell) => kindOf(cell) >= 0);
}

function commonWidth(rows: readonly CsvRow[]): number {
  const widths = rows.filter(hasCells).map((row) => row.cells.length);
  const count = (width: number): number => widths.filter((other) => other === width).length;
  return [...new Set(widths)].sort((a, b) => count(b) - count(a) || b - a)[0] ?? 0;
}

/** How many rows a delimiter splits as it does the table's first. */
export function evenness(rows: readonly CsvRow[], schema: readonly Field[] | undefined): number {
  const width = tableStart(rows, schema)?.cells.length ?? 0;
  return width > 1 ? rows.filter((row) => !row.fault && row.cells.length === width).length : 0;
}

/** The first row of the table. Rows above it are passed over only where they are plainly a title or notes. */
export function tableStart(rows: readonly CsvRow[], schema: readonly Field[] | undefined): CsvRow | undefined {
  const first = rows.find(hasCells);
  const filled = (row: CsvRow): number => row.cells.filter(isFilled).length;
  const fullest = Math.min(commonWidth(rows), Math.max(0, ...rows.map(filled)));
  const isFull = (row: CsvRow, index: number): boolean =>
    filled(row) > fullest / 2 && row.cells.length >= fullest && (index === 0 || !isNote(row));
  const isNote = (row: CsvRow): boolean => filled(row) < fullest && filled(row) <= 2 && hasValues(row);
  const index = rows.findIndex(isFull);
  const header = rows[index];
  if (!first || !header || header === first || (schema && namesFields(first, schema))) return first;
  if (schema && namesFields(header, schema)) return header;
  const above = rows.slice(0, index);
  const below = rows.slice(index + 1);
  const standsApart = !hasCells(above.at(-1) as CsvRow);
  const headsValues = below.some(hasValues) && above.every((row) => filled(row) <= fullest / 2 && !hasValues(row));
  return !schema && header.cells.every(isName) && (standsApart || headsValues) ? header : first;
}

/** Years are common as the names of columns. */
function isName(cell: string | null): boolean {
  return kindOf(cell) < 0 || /^(?:19|20)\d\d$/.test(cell ?? '');
}

function namesFields(row: CsvRow, schema: readonly Field[]): boolean {
  const matches = row.cells.filter((cell) => cell && fieldFor(schema, cell.trim())).length;
  return matches > row.cells.length / 2 || (matches > 0 && row.cells.every(isName));
}

export function isHeader(row: CsvRow, next: CsvRow | undefined, schema: readonly Field[] | undefined): boolean {
  if (schema) return namesFields(row, schema);
  const numbers = row.cells.filter((cell) => NUMBER.test(cell ?? '')).map(Number);
  const counts =
    numbers.length > 1 && numbers.every((number, index) => index === 0 || number > (numbers[index - 1] as number));
  const areYears = counts && row.cells.every(isName);
  const isNumbered = counts && numbers.every((number, index) => number === index);
  if (areYears || isNumbered) return true;
  return !row.cells.some((cell, index) => kindOf(cell) >= 0 && kindOf(cell) === kindOf((next ?? row).cells[index]));
}

/** A fault for a first row that names no field, and has a word where the schema has numbers or dates. */
export function foreignHeader(
  row: CsvRow,
  schema: readonly Field[],
  markers: readonly string[],
): ValueError | undefined {
  const isMisplaced = (cell: string | null, index: number): boolean => {
    const type = schema[index]?.type ?? 'STRING';
    const isWord = cell !== null && WORDS.test(cell) && !NO_VALUE.test(cell) && !/^inf/i.test(cell);
    return isWord && !markers.includes(cell) && (NUMBER_TYPES.includes(type) || isTimeType(type));
  };
  if (hasValues(row) || row.cells.length < 2 || !row.cells.some(isMisplaced)) return undefined;
  return new ValueError(
    `the row looks like a header, but ${quoted(row.cells[0])} and its other names are not the schema's`,
    'Rename the columns, or set the option csv.skipLeadingRows to take them by position.',
  );
}

/** Faults for rows that would turn columns of values into text, and spoil their sums: units and totals. */
export function strayFinder(data: readonly CsvRow[]): (row: CsvRow) => ValueError | undefined {
  const [first, ...rest] = data.filter((row) => hasCells(row) && !TOTALS.test(row.cells[0] ?? ''));
  const holdsValues = (index: number): boolean => {
    const cells = rest.map((row) => row.cells[index]).filter(isFilled);
    return cells.length > 1 && cells.every((cell) => kindOf(cell) >= 0);
  };
  const units = first?.cells.filter((cell) => cell && !NO_VALUE.test(cell)) ?? [];
  const isUnit = (cell: string | null, index: number): boolean => !cell || (UNIT.test(cell) && holdsValues(index));
  const hasUnits =
    first && first.cells.length > 1 && units.length > 0 && !hasValues(first) && first.cells.every(isUnit);
  const mayHaveTotals = holdsValues(0);
  const stray = (cell: unknown, what: string): ValueError =>
    new ValueError(
      `${quoted(cell)} makes this look like a row of ${what}, not of data`,
      'Remove the row, skip it with the option maxBadRecords, or keep it by giving the option fields.',
    );
  return ({ line, cells: [label] }) => {
    if (hasUnits && line === first.line) return stray(units[0], 'units');
    return mayHaveTotals && TOTALS.test(label ?? '') ? stray(label, 'totals') : undefined;
  };
}
