import { LosslessNumber, stringify } from 'lossless-json';
import { quoted } from '../../errors.ts';
import { distinctNames, elementOf, rangeBounds, scalar, type Field } from '../../plan/field.ts';
import { fieldFor } from '../../plan/names.ts';
import { boundName, UNITS, WKT } from '../../sql/duckdb-types.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { TypeGuesser } from './guess.ts';
import { isObject, parseJson } from './json-values.ts';
import { MAX_COLUMNS, MAX_DEPTH } from './source.ts';
import { NUMBER_TYPES, rangeOfText, readScalar, type Spelling } from './spelling.ts';
import { isTimeType } from './times.ts';

/** An object with more keys than this is a map, and is kept as JSON. */
const MAX_MEMBERS = 500;
const RESERVED_NAMES = [UNITS, WKT, boundName('start')];

/** A column or a member of one. It is shown values, then settles on its field, then reads values. */
export class FileColumn {
  readonly given: Field | undefined;
  readonly spelling: Spelling;
  /** By the file's keys, in the order first seen. Undefined for a key that the schema lacks. */
  readonly members = new Map<string, FileColumn | undefined>();
  field: Field;
  /** The members that `field` has. */
  columns: FileColumn[] = [];
  continental = false;
  /** The first of its values that could be a number or a date. */
  example: string | undefined;
  /** Whether keys that `given` lacks become members. */
  isOpen: boolean;
  readonly #depth: number;
  readonly #fields: readonly Field[];
  readonly #declared = new Map<Field, FileColumn>();
  readonly #kinds = new Set<string>();
  readonly #modes = new Set<Field['mode']>();
  #element: Field;
  #guess: TypeGuesser | undefined;

  constructor(given: Field | undefined, spelling: Spelling, depth: number) {
    this.given = given;
    this.spelling = spelling;
    this.#depth = depth;
    this.isOpen = !given;
    this.field = given ?? { name: '', ...scalar('STRING') };
    this.#element = elementOf(this.field);
    this.#fields = given?.type === 'RANGE' ? rangeBounds(given) : (given?.fields ?? []);
    for (const field of this.#fields) this.#declared.set(field, new FileColumn(field, spelling, depth + 1));
  }

  /** Whether nothing tells its type. */
  get isBlank(): boolean {
    return !this.given && this.#kinds.size === 0;
  }

  /** Whether it holds numbers with thousands marks. */
  get isGrouped(): boolean {
    return NUMBER_TYPES.includes(this.field.type) && this.#guess?.sawThousands(this.continental) === true;
  }

  get keepsEmptyText(): boolean {
    return this.field.mode !== 'REPEATED' && (this.field.type === 'STRING' || this.field.type === 'BYTES');
  }

  member(key: string): FileColumn | undefined {
    if (this.members.has(key)) return this.members.get(key);
    const field = fieldFor(this.#fields, key);
    const declared = field && this.#declared.get(field);
    if (this.members.size > MAX_COLUMNS) return declared;
    const column = declared ?? (this.isOpen ? new FileColumn(undefined, this.spelling, this.#depth + 1) : undefined);
    this.members.set(key, column);
    return column;
  }

  see(value: unknown, at: number): void {
    if (value === null || value === undefined) return;
    if (!this.given) this.#modes.add(Array.isArray(value) ? 'REPEATED' : 'NULLABLE');
    if (!Array.isArray(value)) return this.#seeElement(value, at);
    for (const element of value) if (element !== null) this.#seeElement(element, at);
  }

  #seeElement(value: unknown, at: number): void {
    if (isObject(value)) {
      const isMap = !this.given && (this.#depth >= MAX_DEPTH || this.members.size > MAX_MEMBERS);
      this.#kinds.add(isMap ? 'other' : 'object');
      if (!isMap && (!this.given || this.given.fields)) for (const key in value) this.member(key)?.see(value[key], at);
      return;
    }
    const isNumber = value instanceof LosslessNumber;
    const isCell = this.spelling.kind === 'cells';
    const text = isNumber ? value.value : typeof value !== 'string' ? undefined : isCell ? value.trim() : value;
    if (isCell && text === '') return;
    const type = this.given?.type;
    if (!type) this.#kinds.add(isNumber ? 'number' : Array.isArray(value) ? 'other' : typeof value);
    if (text === undefined || (type && (isNumber || !(NUMBER_TYPES.includes(type) || isTimeType(type))))) return;
    this.example ??= text;
    (this.#guess ??= new TypeGuesser(this.given && this.#element, this.spelling, isNumber)).see(text, at);
  }

  get evidence(): (string | undefined)[] {
    return [this.#guess?.evidence, ...[...this.members.values()].flatMap((column) => column?.evidence ?? [])];
  }

  settle(name: string, evidence: ReadonlySet<string | undefined>): void {
    const [kind, another] = this.#kinds;
    const isMixed = !this.given && (another !== undefined || this.#modes.size > 1);
    const guessed = isMixed ? undefined : within(name, () => this.#guess?.settle(evidence));
    this.continental = guessed?.continental ?? false;

    const found = isMixed
      ? []
      : [...this.members].filter(
          (entry): entry is [string, FileColumn] => entry[1]?.given === undefined && entry[1] !== undefined,
        );
    const declared = [...this.#declared.values()];
    const names = distinctNames([
      ...declared.map(({ field }) => field.name),
      ...found.map(([key], index) => nameOf(key, index)),
    ]);
    this.columns = [...declared, ...found.map(([, column]) => column)];
    within(name, () => this.columns.forEach((column, index) => column.settle(names[index] as string, evidence)));
    if (this.given) return;

    const mode = this.#modes.size === 1 && this.#modes.has('REPEATED') ? 'REPEATED' : 'NULLABLE';
    if (
      kind === 'object' &&
      !isMixed &&
      found.length > 0 &&
      found.length <= MAX_MEMBERS &&
      !RESERVED_NAMES.includes(names[0] as string)
    ) {
      this.field = { name, type: 'STRUCT', mode, fields: this.columns.map(({ field }) => field) };
    } else if (isMixed || kind === 'object' || kind === 'other' || (kind === 'number' && guessed?.type === 'STRING')) {
      this.field = { name, type: 'JSON', mode };
    } else this.field = { name, type: kind === 'boolean' ? 'BOOL' : (guessed?.type ?? 'STRING'), mode };
    this.#element = elementOf(this.field);
  }

  /** The value with checked text at its leaves. With `jsonAsText`, text for a nested column is JSON. Throws a ValueError. */
  read(input: unknown, jsonAsText: boolean): unknown {
    const { type, mode } = this.field;
    let value = typeof input === 'string' && type !== 'STRING' && type !== 'JSON' ? input.trim() : input;
    // A download for spreadsheets puts an apostrophe before what would start a formula.
    if (jsonAsText && type !== 'STRING' && typeof value === 'string' && /^'[-+]/.test(value)) value = value.slice(1);
    if (value === '' && !this.keepsEmptyText && (jsonAsText || type !== 'JSON')) value = null;
    if (value === null || value === undefined) {
      if (mode === 'REQUIRED') throw new ValueError('a value is required');
      return null;
    }
    if (mode !== 'REPEATED') return this.#readElement(value, jsonAsText);
    const list = jsonAsText && typeof value === 'string' ? parseJson(value) : value;
    if (!Array.isArray(list)) throw new ValueError(`${quoted(value)} is not a list`);
    return list.map((item, index) =>
      item === null ? null : within(index, () => this.#readElement(item, jsonAsText && list === value)),
    );
  }

  /** What is wrong with a cell of a declared column, however the rest of the file writes its numbers and dates. */
  certainValueError(cell: unknown): ValueError | undefined {
    const settled = this.continental;
    let valueError: ValueError | undefined;
    for (const continental of this.given ? [!settled, settled] : []) {
      this.continental = continental;
      try {
        within(this.field.name, () => this.read(cell, true));
        return undefined;
      } catch (error) {
        if (!(error instanceof ValueError)) throw error;
        valueError = error;
      } finally {
        this.continental = settled;
      }
    }
    return valueError;
  }

  #readElement(value: unknown, jsonAsText: boolean): unknown {
    const { type } = this.field;
    if (type !== 'JSON' && type !== 'STRUCT' && type !== 'RANGE') {
      return readScalar(value, this.#element, this.continental, this.spelling.times);
    }
    const isText = typeof value === 'string';
    const parsed =
      (isText && type === 'RANGE' && rangeOfText(value)) || (isText && jsonAsText ? parseJson(value) : value);
    if (type === 'JSON') return stringify(parsed);
    if (!isObject(parsed))
      throw new ValueError(`${quoted(value)} is not ${type === 'RANGE' ? 'a RANGE' : 'an object'}`);
    const values = this.readMembers(Object.keys(parsed), Object.values(parsed), jsonAsText && !isText);
    const [start, end] = values as (string | null)[];
    if (type === 'RANGE' && start && end && start >= end)
      throw new ValueError(`${quoted(value)} does not start before it ends`);
    return Object.fromEntries(this.columns.map(({ field }, index) => [field.name, values[index]]));
  }

  /** A value for each of `columns`. */
  readMembers(keys: readonly string[], values: readonly unknown[], jsonAsText: boolean): unknown[] {
    const inputs = new Map<FileColumn, unknown>();
    keys.forEach((key, index) => {
      const column = this.member(key);
      const value = values[index] ?? null;
      if (column && inputs.has(column)) throw new ValueError(`the column ${quoted(column.field.name)} is given twice`);
      if (column) inputs.set(column, value);
      else if (value !== null && !this.spelling.ignoreUnknown) {
        const hint =
          'Add it to the schema, set the option ignoreUnknownValues, or replace the schema with WRITE_TRUNCATE and autodetect: true.';
        throw new ValueError(`the schema has no column ${quoted(key)} for the value ${quoted(value)}`, hint);
      }
    });
    return this.columns.map((column) => within(column.field.name, () => column.read(inputs.get(column), jsonAsText)));
  }
}

/** The key of a column that the file leaves without a name. */
export function unnamedKey(index: number): string {
  return `column_${index + 1}`;
}

function nameOf(key: string, index: number): string {
  return (
    key
      .toWellFormed()
      .replace(/\p{Cc}+/gu, ' ')
      .trim() || unnamedKey(index)
  );
}

/** Adds a step to the path of any ValueError. */
function within<T>(step: string | number, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (error instanceof ValueError && step !== '') error.path.unshift(step);
    throw error;
  }
}
