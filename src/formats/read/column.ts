import { LosslessNumber, stringify } from 'lossless-json';
import { quoted } from '../../errors.ts';
import { distinctNames, elementOf, scalar, type Field } from '../../plan/field.ts';
import { fieldFor } from '../../plan/names.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { parseCell } from '../../plan/values/parse.ts';
import { fromText } from '../../sql/duckdb-decode.ts';
import { boundName, mapList, memberOf, structOf, UNITS, unlessNull, WKT } from '../../sql/duckdb-types.ts';
import { NON_FINITE } from './numbers.ts';
import { isObject, MAX_COLUMNS, MAX_DEPTH, parseJson } from './source.ts';
import { ColumnValues, MISSING, type Readings } from './values.ts';

/** An object with more keys than this is a map, and is kept as JSON. */
const MAX_MEMBERS = 500;
/** DuckDB's work to plan a statement doubles with each list around a value, so deeper objects are kept as JSON. */
const MAX_LISTS = 5;
const RESERVED_NAMES = [UNITS, WKT, boundName('start')];
/** Text that is at home among JSON numbers. */
const NO_NUMBER = new RegExp(`^(?:${NON_FINITE})$`);

interface Leaf {
  readonly values: ColumnValues;
  /** SQL for one of its texts, within the value `sql` of the outermost column, that passes a test. */
  readonly pick: (sql: string, test: (text: string) => string) => string;
}

/**
 * A column or a member of one. It is shown values and settles on its field. It then gives each value the shape of
 * that field, with text at the leaves, and writes the SQL that makes a stored value of such a shape.
 */
export class FileColumn {
  readonly given: Field | undefined;
  /** By the file's keys, in the order first seen. Undefined for a key that the schema lacks. */
  readonly members = new Map<string, FileColumn | undefined>();
  field: Field;
  /** The members that `field` has. */
  columns: FileColumn[] = [];
  /** Whether keys that `given` lacks become members. */
  isOpen: boolean;
  readonly #file: Readings;
  readonly #parents: readonly FileColumn[];
  readonly #declared = new Map<Field, FileColumn>();
  readonly #kinds = new Set<string>();
  readonly #modes = new Set<Field['mode']>();
  /** JSON tells numbers from text, and they have other readings. */
  readonly #texts: ColumnValues | undefined;
  #numbers: ColumnValues | undefined;

  constructor(given: Field | undefined, file: Readings, parents: readonly FileColumn[]) {
    this.given = given;
    this.#file = file;
    this.#parents = parents;
    this.isOpen = !given;
    this.field = given ?? { name: '', ...scalar('STRING') };
    for (const field of given?.fields ?? []) this.#declared.set(field, new FileColumn(field, file, [...parents, this]));
    const isChecked = ['STRING', 'STRUCT', 'RANGE', 'GEOGRAPHY', 'UNKNOWN', ...(file.kind === 'json' ? ['JSON'] : [])];
    const isSpelled = !given || !isChecked.includes(given.type);
    this.#texts = isSpelled ? new ColumnValues(file, given, 'text') : undefined;
  }

  /** Undefined where the column's texts need no reading. */
  get values(): ColumnValues | undefined {
    const { kind = 'string' } = this;
    return this.given || kind === 'string' || kind === 'neutral'
      ? this.#texts
      : kind === 'number'
        ? this.#numbers
        : undefined;
  }

  /** The kind of JSON value that it has been shown, unless its type is given. */
  get kind(): string | undefined {
    return this.#kinds.size > 1 || this.#modes.size > 1 ? 'other' : [...this.#kinds][0];
  }

  /** Whether its text is parsed here, because DuckDB cannot check it. */
  get isParsed(): boolean {
    const { type, mode } = this.field;
    return mode === 'REPEATED' || type === 'STRUCT' || type === 'RANGE' || type === 'GEOGRAPHY';
  }

  /** Those of this column and of all that lie within it. */
  get allValues(): ColumnValues[] {
    const inner = new Set([...this.#declared.values(), ...this.members.values()]);
    return [this.values ?? [], ...[...inner].map((column) => column?.allValues ?? [])].flat();
  }

  member(key: string): FileColumn | undefined {
    if (this.members.has(key)) return this.members.get(key);
    const field = fieldFor(this.given?.fields ?? [], key);
    const declared = field && this.#declared.get(field);
    if (this.members.size > MAX_COLUMNS) return declared;
    const column =
      declared ?? (this.isOpen ? new FileColumn(undefined, this.#file, [...this.#parents, this]) : undefined);
    this.members.set(key, column);
    return column;
  }

  see(value: unknown): void {
    if (value === null || value === undefined) return;
    if (!this.given) this.#modes.add(Array.isArray(value) ? 'REPEATED' : 'NULLABLE');
    if (Array.isArray(value)) for (const element of value) this.#seeElement(element);
    else if (this.given?.mode !== 'REPEATED') this.#seeElement(value);
  }

  #seeElement(value: unknown): void {
    if (value === null) return;
    if (isObject(value)) {
      const lists = this.#parents.filter((parent) => parent.#modes.has('REPEATED')).length;
      const isMap =
        !this.given && (this.#parents.length >= MAX_DEPTH || lists >= MAX_LISTS || this.members.size > MAX_MEMBERS);
      this.#kinds.add(isMap ? 'other' : 'object');
      if (!isMap && (!this.given || this.given.fields)) for (const key in value) this.member(key)?.see(value[key]);
    } else if (Array.isArray(value)) this.#kinds.add('other');
    else if (value instanceof LosslessNumber && !this.given) {
      this.#kinds.add('number');
      (this.#numbers ??= new ColumnValues(this.#file, undefined, 'number')).sample(value.value);
    } else {
      const text = String(value);
      const isNeutral = this.#file.kind === 'json' && (MISSING.includes(text) || NO_NUMBER.test(text));
      this.#kinds.add(isNeutral ? 'neutral' : typeof value);
      this.#texts?.sample(text);
    }
    if (this.#kinds.has('number') || this.#kinds.has('string')) this.#kinds.delete('neutral');
  }

  settle(name: string, evidence: ReadonlySet<string | undefined>): void {
    const { kind } = this;
    const type = this.values?.settle(evidence);
    const members = this.given || kind === 'object' ? [...this.members] : [];
    const found = members.filter((entry): entry is [string, FileColumn] => entry[1] !== undefined && !entry[1].given);
    const declared = [...this.#declared.values()];
    const names = distinctNames([
      ...declared.map(({ field }) => field.name),
      ...found.map(([key], index) => nameOf(key, index)),
    ]);
    this.columns = [...declared, ...found.map(([, column]) => column)];
    this.columns.forEach((column, index) => column.settle(names[index] as string, evidence));
    if (this.given) return;

    const mode = this.#modes.size === 1 && this.#modes.has('REPEATED') ? 'REPEATED' : 'NULLABLE';
    if (found.length > 0 && found.length <= MAX_MEMBERS && !RESERVED_NAMES.includes(names[0] as string)) {
      this.field = { name, type: 'STRUCT', mode, fields: this.columns.map(({ field }) => field) };
    } else if (kind === 'object' || kind === 'other' || (kind === 'number' && !type))
      this.field = { name, type: 'JSON', mode };
    else this.field = { name, type: kind === 'boolean' ? 'BOOL' : (type ?? 'STRING'), mode };
  }

  /** SQL for the stored value, from that of the value's shape. */
  value(sql: string, depth: number = 0): string {
    const { values, field } = this;
    const element = (item: string): string => {
      if (field.type === 'JSON' && !this.given) return `CAST(${item} AS JSON)`;
      if (values) return values.value(item);
      if (field.type !== 'STRUCT') return fromText(item, elementOf(field), depth + 1);
      const members = this.columns.map(
        (column) => [column.field.name, column.value(memberOf(item, column.field.name), depth + 1)] as const,
      );
      return unlessNull(item, structOf(members));
    };
    return field.mode === 'REPEATED' ? mapList(sql, depth, element) : element(sql);
  }

  leaves(): Leaf[] {
    const { values, field } = this;
    const own: Leaf[] = values
      ? [{ values, pick: (sql, test) => `CASE WHEN ${test(sql)} THEN ${sql} END` }]
      : (field.type === 'STRUCT' ? this.columns : []).flatMap((column) =>
          column
            .leaves()
            .map((leaf) => ({ ...leaf, pick: (sql, test) => leaf.pick(memberOf(sql, column.field.name), test) })),
        );
    if (field.mode !== 'REPEATED') return own;
    const depth = this.#parents.length;
    return own.map((leaf) => ({
      ...leaf,
      pick: (sql, test) => `list_min(${mapList(sql, depth, (item) => leaf.pick(item, test))})`,
    }));
  }

  /** The value with text at its leaves. With `jsonAsText`, text for a nested column is JSON. Throws a ValueError. */
  shape(input: unknown, jsonAsText: boolean): unknown {
    const { mode } = this.field;
    if (
      input === null ||
      input === undefined ||
      (this.isParsed && typeof input === 'string' && MISSING.includes(input.trim()))
    ) {
      if (mode === 'REQUIRED') throw new ValueError('a value is required');
      return null;
    }
    if (mode !== 'REPEATED') return this.#shapeElement(input, jsonAsText);
    const list = jsonAsText && typeof input === 'string' ? parseJson(input) : input;
    if (!Array.isArray(list)) throw new ValueError(`${quoted(input)} is not a list`);
    return list.map((item, index) =>
      item === null ? null : within(index, () => this.#shapeElement(item, jsonAsText && list === input)),
    );
  }

  #shapeElement(value: unknown, jsonAsText: boolean): unknown {
    const { type } = this.field;
    const isText = typeof value === 'string';
    if (type === 'GEOGRAPHY') return parseCell(value, scalar(type));
    if (type === 'RANGE' || type === 'STRUCT') {
      const parsed =
        (isText && type === 'RANGE' && rangeOfText(value)) || (isText && jsonAsText ? parseJson(value) : value);
      if (type === 'RANGE') return parseCell(parsed, elementOf(this.field));
      if (!isObject(parsed)) throw new ValueError(`${quoted(value)} is not an object`);
      return this.shapeMembers(Object.keys(parsed), Object.values(parsed), jsonAsText && !isText);
    }
    if (type !== 'JSON' && typeof value === 'object' && !(value instanceof LosslessNumber))
      throw new ValueError(`${quoted(value)} is not a single ${type}`);
    const text = type === 'JSON' && !(isText && jsonAsText) ? (stringify(value) as string) : String(value);
    if (!text.isWellFormed()) throw new ValueError(`${quoted(text)} holds half of a surrogate pair`);
    const bad = (this.#numbers ?? this.#texts)?.bad;
    const fault = bad?.size ? bad.get(text) : undefined;
    if (!fault) return text;
    fault.path.length = 0;
    throw fault;
  }

  shapeMembers(
    keys: readonly string[],
    values: readonly unknown[],
    jsonAsText: boolean,
    columns: readonly FileColumn[] = this.columns,
  ): Record<string, unknown> {
    const inputs = new Map<FileColumn, unknown>();
    keys.forEach((key, index) => {
      const column = this.member(key);
      const value = values[index] ?? null;
      if (column && inputs.has(column)) throw new ValueError(`the column ${quoted(column.field.name)} is given twice`);
      if (column) inputs.set(column, value);
      else if (value !== null && !this.#file.options.ignoreUnknownValues) {
        const hint =
          'Add it to the schema, set the option ignoreUnknownValues, or replace the schema with WRITE_TRUNCATE and autodetect: true.';
        throw new ValueError(`the schema has no column ${quoted(key)} for the value ${quoted(value)}`, hint);
      }
    });
    const shaped: Record<string, unknown> = Object.create(null);
    for (const column of columns)
      shaped[column.field.name] = within(column.field.name, () => column.shape(inputs.get(column), jsonAsText));
    return shaped;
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

/** A range's bounds, where it is written as BigQuery does: [2024-01-01, UNBOUNDED). */
function rangeOfText(text: string): Record<string, string | null> | undefined {
  const bounds = /^\[([^,]*),([^,]*)\)$/.exec(text.trim())?.slice(1);
  const [start, end] = (bounds ?? []).map((bound) =>
    /^(?:unbounded|null)$/i.test(bound.trim()) ? null : bound.trim(),
  );
  return bounds && { start: start ?? null, end: end ?? null };
}

/** Adds a step to the path of any ValueError. */
function within<T>(step: string | number, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (error instanceof ValueError) error.path.unshift(step);
    throw error;
  }
}
