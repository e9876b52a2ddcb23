import { quoted } from '../../errors.ts';
import { elementOf, findField, type Field, type ValueType } from '../../plan/field.ts';
import { DECIMAL_TARGETS, type LoadOptions } from '../../plan/load.ts';
import { digitsOf } from '../../plan/values/numbers.ts';
import { DIGITS, duckDbType, mapList, memberOf, quoteName } from '../../sql/duckdb-types.ts';
import { jsonRows } from '../../duckdb/json-rows.ts';
import type { NativeColumn } from '../../duckdb/session.ts';
import { fileError, GIVE_UP, parseJson, type FileRecord, type FileRead } from './source.ts';
import type { FileSource, FileTable } from './table.ts';

/** Quoted member names are matched too, so that they can be left as they are. */
const NANOSECOND_TYPE = /"(?:[^"]|"")*"|\b(TIMESTAMP|TIMESTAMPTZ|TIME)_NS\b/g;
/** Deeper lists take DuckDB too long to plan. */
const MAX_SEARCHED_LISTS = 5;

/** A source for rows that DuckDB can select already: `sql` gives `fields` by name, in stored types. */
export async function typedSource(
  reading: FileRead,
  sql: string,
  fields: readonly Field[],
  explainError: (error: unknown) => unknown = (error) => error,
): Promise<FileSource> {
  const someRow = async (test: string | undefined): Promise<boolean> => {
    const query = `SELECT 1 FROM (${sql}) WHERE ${test} LIMIT 1`;
    const fail = (error: unknown): Promise<never> => Promise.reject(explainError(error));
    return test !== undefined && (await reading.database.all(query, reading.signal).catch(fail)).length > 0;
  };
  const found = [...withDecimalTargets(fields, reading.options)];
  const narrowed = new Set<Field>();
  for (const [index, field] of reading.options.decimalTargetTypes ? [] : fields.entries()) {
    const isWide = someLeaf(quoteName(field.name), field, (value, leaf) =>
      mayBeNumeric(leaf) ? String.raw`regexp_matches(${memberOf(value, DIGITS)}, '^-?\d{30}|\.\d{10}')` : undefined,
    );
    if (!isWide || findField(reading.schema ?? [], field.name)?.type === 'BIGNUMERIC' || (await someRow(isWide)))
      continue;
    found[index] = asNumeric(field);
    narrowed.add(field);
  }
  const keys = fields.map((field) => field.name);
  async function* records(): AsyncGenerator<FileRecord[]> {
    for (const field of fields) {
      if (!(await someRow(outOfRange(field)))) continue;
      const problem = `has a time outside the years 1 to 9999 in the column ${quoted(field.name)}`;
      throw fileError(reading, problem, 'BigQuery cannot hold it. Write the column as text.');
    }
    // JSON comes as its text, just as it does from a column of strings.
    const texts = fields.map((field) =>
      mapLeaves(field, (leaf) => (leaf.type === 'JSON' ? { ...leaf, type: 'STRING' } : leaf)),
    );
    const columns = texts.map((field) => `CAST(${quoteName(field.name)} AS ${duckDbType(field)})`);
    const query = { sql: `SELECT ${columns.join(', ')} FROM (${sql})` };
    let at = 0;
    for await (const rows of jsonRows(
      [{ database: reading.database, query, fields: texts, explainError }],
      ',',
      reading,
    )) {
      const objects = parseJson(`[${rows.bytes.toString('utf8', 0, rows.bytes.length - 1)}]`) as Record<
        string,
        unknown
      >[];
      yield objects.map((row) => ({ at: ++at, keys, values: keys.map((key) => row[key]) }));
    }
  }
  return { kind: 'typed', keys, fields: found, records, cast: (table) => cast(reading, sql, fields, narrowed, table) };
}

/** SQL for whether any value within a column passes a test. Undefined where the test applies to none. */
function someLeaf(
  sql: string,
  type: ValueType,
  test: (value: string, leaf: ValueType) => string | undefined,
  depth: number = 0,
): string | undefined {
  if (type.mode === 'REPEATED') {
    const inner = (item: string): string | undefined => someLeaf(item, elementOf(type), test, depth + 1);
    return depth < MAX_SEARCHED_LISTS && inner('x')
      ? `list_bool_or(${mapList(sql, depth, (item) => inner(item) as string)})`
      : undefined;
  }
  if (!type.fields) return test(sql, type);
  return (
    type.fields.flatMap((member) => someLeaf(memberOf(sql, member.name), member, test, depth) ?? []).join(' OR ') ||
    undefined
  );
}

function outOfRange(field: Field): string | undefined {
  return someLeaf(quoteName(field.name), field, (value, leaf) => {
    const [first, end] = ['0001-01-01', '10000-01-01'].map((day) => `CAST('${day}' AS ${duckDbType(leaf)})`);
    return ['DATE', 'DATETIME', 'TIMESTAMP'].includes(leaf.type)
      ? `(${value} < ${first} OR ${value} >= ${end})`
      : undefined;
  });
}

/** Writers such as Polars give every decimal 38 digits, whatever its values need. */
function mayBeNumeric({ type, precision = Infinity }: ValueType): boolean {
  return type === 'BIGNUMERIC' && precision <= 38;
}

export function asNumeric(field: Field): Field {
  return mapLeaves(field, (leaf) =>
    mayBeNumeric(leaf) ? { name: leaf.name, mode: leaf.mode, type: 'NUMERIC' } : leaf,
  );
}

export function describe({ database, signal }: FileRead, sql: string): Promise<NativeColumn[]> {
  return database.session((session) => session.describe(sql), signal);
}

/** Times in nanoseconds become microseconds where that loses nothing, and text where it would. */
export async function withMicroseconds(reading: FileRead, sql: string): Promise<string> {
  const values: string[] = [];
  for (const column of await describe(reading, sql)) {
    const [name, type] = [quoteName(column.name), column.type.toString()];
    const castTo = (to?: string): string =>
      `CAST(${name} AS ${type.replace(NANOSECOND_TYPE, (text, coarse?: string) => (coarse ? (to ?? coarse) : text))})`;
    if (castTo() === castTo('VARCHAR')) {
      values.push(name);
      continue;
    }
    const finer = `SELECT 1 FROM (${sql}) WHERE CAST(${castTo()} AS ${type}) IS DISTINCT FROM ${name} LIMIT 1`;
    const isFiner = (await reading.database.all(finer, reading.signal)).length > 0;
    values.push(`${castTo(isFiner ? 'VARCHAR' : undefined)} AS ${name}`);
  }
  return `SELECT ${values.join(', ')} FROM (${sql})`;
}

/** Each decimal as the narrowest of the option's types that holds it, or else as the widest. */
export function withDecimalTargets(fields: readonly Field[], { decimalTargetTypes }: LoadOptions): readonly Field[] {
  if (!decimalTargetTypes) return fields;
  const targets = DECIMAL_TARGETS.filter((type) => decimalTargetTypes.includes(type));
  return fields.map((field) =>
    mapLeaves(field, (leaf) => {
      if (!isDecimal(leaf)) return leaf;
      const choices = targets.map((type) => ({ name: leaf.name, mode: leaf.mode, type }));
      return choices.find((choice) => choice.type === 'STRING' || hasRoom(choice, leaf)) ?? (choices.at(-1) as Field);
    }),
  );
}

function mapLeaves(field: Field, map: (leaf: Field) => Field): Field {
  return field.fields ? { ...field, fields: field.fields.map((member) => mapLeaves(member, map)) } : map(field);
}

function isDecimal({ type }: ValueType): boolean {
  return type === 'NUMERIC' || type === 'BIGNUMERIC';
}

function hasRoom(target: ValueType, source: ValueType): boolean {
  const needed = source.type === 'INT64' ? [19, 0] : digitsOf(source);
  return digitsOf(target).every((digits, index) => digits >= (needed[index] as number));
}

/** Whether DuckDB's own cast keeps every value of `source`, and leaves no rule of `target` unchecked but NOT NULL. */
function widens(source: ValueType, target: ValueType): boolean {
  if (source === target) return true;
  if ((source.mode === 'REPEATED') !== (target.mode === 'REPEATED')) return false;
  if (source.type === 'INT64' && target.type === 'NUMERIC') return hasRoom(target, source);
  if (source.type === 'DATETIME' && target.type === 'TIMESTAMP') return true;
  if (source.type !== target.type || source.rangeOf !== target.rangeOf) return false;
  if (isDecimal(source)) return hasRoom(target, source);
  const members = source.fields ?? [];
  return (
    members.length === (target.fields?.length ?? 0) &&
    members.every((member, index) => {
      const wanted = target.fields?.[index] as Field;
      return wanted.name === member.name && (wanted === member || wanted.mode !== 'REQUIRED') && widens(member, wanted);
    })
  );
}

function cast(
  { options }: FileRead,
  sql: string,
  fields: readonly Field[],
  narrowed: ReadonlySet<Field>,
  table: FileTable,
): string | undefined {
  const values: string[] = [];
  const unknown = options.ignoreUnknownValues ? [] : fields.filter(({ name }) => !table.root.member(name));
  const faults = [
    ...unknown.map(({ name }) => `${quoteName(name)} IS NOT NULL`),
    ...fields.flatMap((field) => outOfRange(field) ?? []),
  ];
  for (const target of table.fields) {
    const source = findField(fields, target.name);
    const isNarrowed = source && narrowed.has(source) && source.mode !== 'REPEATED' && !source.fields;
    if (source && !widens(isNarrowed ? asNumeric(source) : source, target)) return undefined;
    const own = source ? quoteName(source.name) : 'NULL';
    const value = `CAST(${isNarrowed ? memberOf(own, DIGITS) : own} AS ${duckDbType(target)})`;
    values.push(`${value} AS ${quoteName(target.name)}`);
    if (target.mode === 'REQUIRED') faults.push(`${value} IS NULL`);
  }
  const where = faults.length > 0 ? ` WHERE CASE WHEN ${faults.join(' OR ')} THEN ${GIVE_UP} ELSE true END` : '';
  return `SELECT ${values.join(', ')} FROM (${sql})${where}`;
}
