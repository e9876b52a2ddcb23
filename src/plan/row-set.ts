import { LosslessNumber } from 'lossless-json';
import { badInput, quoted } from '../errors.ts';
import type { TableInfo } from './catalog.ts';
import { findField, isOrdered, typeName, type Field } from './field.ts';
import { tableId } from './ids.ts';
import { ValueError, type Cell } from './values/cell.ts';
import { inputError, parseCell } from './values/parse.ts';
import type { Assignment, RowSet } from './write.ts';

function isObject(input: unknown): input is Record<string, unknown> {
  return typeof input === 'object' && input !== null && !Array.isArray(input) && !(input instanceof LosslessNumber);
}

function noSuchColumn(subject: string, name: string, table: TableInfo): Error {
  const hint = name.includes('.') ? 'Give the whole struct, as an object.' : undefined;
  return badInput(`${subject} has the field ${quoted(name)}, which ${tableId(table.ref)} does not.`, hint);
}

/** What a write can name. A column that the caller sees but may not write is refused later, as FORBIDDEN. */
function inputFields({ fields, writableFields }: TableInfo): readonly Field[] {
  if (!writableFields) return fields;
  return [...writableFields, ...fields.filter(({ name }) => !findField(writableFields, name))];
}

/** Checks a client's rows against a table. Messages count rows from 1. */
export function parseRows(input: unknown, table: TableInfo): RowSet {
  if (!Array.isArray(input)) throw badInput('rows must be a list of objects.');
  const known = inputFields(table);
  const columns = new Map<Field, (Cell | undefined)[]>();
  // Keyed by the client's spelling, which is nearly always the same in every row.
  const slots = new Map<string, { field: Field; cells: (Cell | undefined)[] }>();
  const slotOf = (name: string, index: number): { field: Field; cells: (Cell | undefined)[] } => {
    const field = findField(known, name);
    if (!field) throw noSuchColumn(`Row ${index + 1}`, name, table);
    const slot = { field, cells: columns.get(field) ?? Array.from({ length: input.length }, () => undefined) };
    columns.set(field, slot.cells);
    slots.set(name, slot);
    return slot;
  };

  for (const [index, row] of (input as unknown[]).entries()) {
    if (!isObject(row)) throw badInput(`Row ${index + 1} is ${quoted(row)}, not an object.`);
    for (const name in row) {
      if (row[name] === undefined) continue;
      const { field, cells } = slots.get(name) ?? slotOf(name, index);
      if (cells[index] !== undefined) throw badInput(`Row ${index + 1} gives ${field.name} twice.`);
      cells[index] = storedCell(row[name], field, index);
    }
  }
  const given = known.filter((field) => columns.has(field));
  const fields = given.length > 0 ? given : known.slice(0, 1);
  return {
    count: input.length,
    fields,
    columns: fields.map((field) => columns.get(field) ?? Array.from(input, () => undefined)),
  };
}

function storedCell(input: unknown, field: Field, place: number | string): Cell {
  try {
    return parseCell(input, field);
  } catch (error) {
    if (!(error instanceof ValueError)) throw error;
    error.path.unshift(field.name);
    throw inputError(error, typeof place === 'string' ? place : `Row ${place + 1}`);
  }
}

/** For rows that will be new: each must give every column that has neither NULL nor a default to fall back on. */
export function checkRequired(rows: RowSet, table: TableInfo): void {
  for (const field of table.fields) {
    if (field.mode !== 'REQUIRED' || field.defaultValue !== undefined || rows.count === 0) continue;
    const row = rows.columns[rows.fields.indexOf(field)]?.indexOf(undefined) ?? 0;
    if (row >= 0) throw badInput(`Row ${row + 1} lacks ${field.name}, which is required.`);
  }
}

/** The key's fields, once each row is known to have a key of its own. */
export function parseKey(names: readonly string[], rows: RowSet, table: TableInfo): Field[] {
  if (names.length === 0) throw badInput('key is empty.', 'Name the columns that tell rows apart.');
  const key = [...new Set(names.map((name) => keyField(name, table)))];
  const columns = key.map((field) => rows.columns[rows.fields.indexOf(field)]);
  const seen = new Map<string, number>();
  for (let row = 0; row < rows.count; row++) {
    const cells = columns.map((column) => column?.[row] ?? null);
    if (cells.includes(null))
      throw badInput(`Row ${row + 1} has no value for ${key[cells.indexOf(null)]?.name}, which is part of the key.`);
    const text = JSON.stringify(cells);
    const earlier = seen.get(text);
    if (earlier !== undefined)
      throw badInput(`Rows ${earlier + 1} and ${row + 1} have the same key, ${quoted(cells)}.`);
    seen.set(text, row);
  }
  return key;
}

function keyField(name: string, table: TableInfo): Field {
  const field = findField(inputFields(table), name);
  if (!field) throw noSuchColumn('key', name, table);
  // Equal values of these two can be spelled differently, or be unequal to themselves.
  if (isOrdered(field) && field.type !== 'FLOAT64' && field.type !== 'INTERVAL') return field;
  throw badInput(`${field.name} is ${typeName(field)}, which cannot be part of a key.`);
}

/** BIGNUMERIC is left out, since DuckDB cannot add it exactly. */
export function isIncrementable({ type, mode }: Field): boolean {
  return mode !== 'REPEATED' && (type === 'INT64' || type === 'NUMERIC' || type === 'FLOAT64');
}

/** `increments` names only columns that are incrementable. */
export function parseAssignments(input: unknown, table: TableInfo, increments?: unknown): Assignment[] {
  const known = inputFields(table);
  const parse = (subject: string, values: unknown): Assignment[] =>
    Object.entries(isObject(values) ? values : {}).flatMap(([name, value]) => {
      if (value === undefined) return [];
      const field = findField(known, name);
      if (!field) throw noSuchColumn(subject, name, table);
      const adds = subject === 'increment';
      if (adds && value === null) throw badInput(`increment cannot add null to ${field.name}.`, 'Use set.');
      return [{ field, value: storedCell(value, field, subject), adds }];
    });
  const set = [...parse('set', input), ...parse('increment', increments)];
  const subject = increments == null ? 'set' : 'set, with increment,';
  if (set.length === 0) throw badInput(`${subject} must be an object with at least one column.`);
  if (new Set(set.map(({ field }) => field)).size < set.length) throw badInput(`${subject} gives a column twice.`);
  return set;
}
