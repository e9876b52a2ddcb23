import { digitsOf } from '../plan/values/numbers.ts';
import { badInput, quoted, hasCode, type GadwallError } from '../errors.ts';
import { elementOf, findField, typeName, type Field, type FieldType, type ValueType } from '../plan/field.ts';
import { fromText } from '../sql/duckdb-decode.ts';
import { toText } from '../sql/duckdb-encode.ts';
import { duckDbType, mapList, memberOf, quoteText, structOf, unlessNull } from '../sql/duckdb-types.ts';
import { checked, explainRefusal } from './errors.ts';
import { columnAt, selectFrom, type Relation, type RelationStream } from './relation.ts';
import type { TableInfo } from '../plan/catalog.ts';
import { tableId } from '../plan/ids.ts';

const EXACT_NUMBERS: readonly FieldType[] = ['INT64', 'NUMERIC', 'BIGNUMERIC'];
/** Narrowest first. */
const MOMENTS: readonly FieldType[] = ['DATE', 'DATETIME', 'TIMESTAMP'];
const INT64_DIGITS = 19;
const DECIMAL_TEXT = String.raw`^([+-]?)(\d*)\.?(\d*)$`;

export function unknownColumn(path: string): GadwallError {
  return badInput(
    `The table has no column ${quoted(path)}.`,
    'Leave it out, or give schemaUpdates: [ALLOW_FIELD_ADDITION].',
  );
}

export function missingColumn(path: string): GadwallError {
  return badInput(
    `The rows lack the required column ${quoted(path)}.`,
    'Add it, or give schemaUpdates: [ALLOW_FIELD_RELAXATION].',
  );
}

/** SQL for a value of `source` as one of `target`. A value that would change, or break a rule, stops the statement. */
export function fitted(sql: string, source: ValueType, target: ValueType, path: string, depth: number = 0): string {
  if ((source.mode === 'REPEATED') !== (target.mode === 'REPEATED')) throw mismatch(source, target, path);
  if (source.mode === 'REPEATED') {
    const fitElement = (element: string): string =>
      fitted(element, elementOf(source), elementOf(target), path, depth + 1);
    return fitElement(sql) === sql ? sql : mapList(sql, depth, fitElement);
  }
  const value =
    source.fields && target.fields
      ? fittedStruct(sql, source.fields, target.fields, path, depth)
      : fittedScalar(sql, source, target, path);
  if (target.mode !== 'REQUIRED' || source.mode === 'REQUIRED') return value;
  return checked(value, `${sql} IS NOT NULL`, `The required column ${quoted(path)} cannot be null`);
}

function fittedStruct(
  sql: string,
  sources: readonly Field[],
  targets: readonly Field[],
  path: string,
  depth: number,
): string {
  const extra = sources.find(({ name }) => !findField(targets, name));
  if (extra) throw unknownColumn(`${path}.${extra.name}`);
  const members = targets.map((target) => {
    const source = findField(sources, target.name);
    const inner = `${path}.${target.name}`;
    if (!source && target.mode === 'REQUIRED') throw missingColumn(inner);
    const value = source
      ? fitted(memberOf(sql, source.name), source, target, inner, depth)
      : `CAST(NULL AS ${duckDbType(target)})`;
    return [target.name, value] as const;
  });
  const isSame = members.every(
    ([name, value], index) => sources[index]?.name === name && value === memberOf(sql, name),
  );
  return isSame ? sql : unlessNull(sql, structOf(members));
}

function fittedScalar(sql: string, source: ValueType, target: ValueType, path: string): string {
  const text = toText(sql, source);
  const exactly = (value: string, holds: string): string =>
    checked(
      value,
      `(${sql} IS NULL OR ${holds})`,
      `The ${target.type} column ${quoted(path)} cannot hold exactly this`,
      text,
    );
  if (EXACT_NUMBERS.includes(source.type) && EXACT_NUMBERS.includes(target.type)) {
    const [[whole, fraction], needed] = [capacityOf(target), capacityOf(source)];
    if (whole >= needed[0] && fraction >= needed[1]) return source.type === target.type ? sql : fromText(text, target);
    const pattern = String.raw`-?(0|\d{0,${whole}})(\.\d{0,${fraction}})?`;
    return exactly(fromText(text, target), `regexp_full_match(${text}, ${quoteText(pattern)})`);
  }
  if (target.type === 'FLOAT64' && EXACT_NUMBERS.includes(source.type)) {
    const decimal = (digits: string): string => `TRY_CAST(${digits} AS DECIMAL(38, 18))`;
    const value = fromText(text, target);
    return exactly(value, `${decimal(`CAST(${value} AS VARCHAR)`)} = ${decimal(text)}`);
  }
  if (source.type === 'STRING' && target.type === 'BIGNUMERIC') {
    // DuckDB has no type to CAST to that holds so many digits.
    const [whole, fraction] = digitsOf(target);
    const part = (group: number): string => `regexp_extract(${sql}, ${quoteText(DECIMAL_TEXT)}, ${group})`;
    const [before, after] = [`ltrim(${part(2)}, '0')`, `rtrim(${part(3)}, '0')`];
    const sign = `CASE WHEN ${part(1)} = '-' AND ${before} || ${after} <> '' THEN '-' ELSE '' END`;
    const digits = `(${sign} || coalesce(nullif(${before}, ''), '0') || rtrim('.' || ${after}, '.'))`;
    const size = `lpad(${before}, 39, '0') || rpad(${after}, 38, '0')`;
    const most = `CASE WHEN ${part(1)} = '-' THEN '${2n ** 255n}' ELSE '${2n ** 255n - 1n}' END`;
    const hasRoom =
      target.precision === undefined
        ? `length(${before}) <= 39 AND ${size} <= ${most}`
        : `length(${before}) <= ${whole}`;
    return exactly(
      fromText(digits, target),
      `${part(2)} || ${part(3)} <> '' AND ${hasRoom} AND length(${after}) <= ${fraction}`,
    );
  }
  if (source.type === target.type && source.rangeOf === target.rangeOf) return sql;
  if (MOMENTS.includes(source.type) && MOMENTS.indexOf(source.type) < MOMENTS.indexOf(target.type))
    return `CAST(${sql} AS ${duckDbType(target)})`;
  throw mismatch(source, target, path);
}

function capacityOf(type: ValueType): [whole: number, fraction: number] {
  return type.type === 'INT64' ? [INT64_DIGITS, 0] : digitsOf(type);
}

function mismatch(source: ValueType, target: ValueType, path: string): GadwallError {
  return badInput(
    `The column ${quoted(path)} is ${typeName(source)} in the rows, but ${typeName(target)} in the table.`,
    'Give it the type that the table has, or replace the table with WRITE_TRUNCATE.',
  );
}

/** The same rows in the table's own names and types. Columns are checked at once, and values as they flow. */
export function fitRows(
  { fields: given, parts }: RelationStream,
  table: Pick<TableInfo, 'ref' | 'fields'>,
): RelationStream {
  const lacking = table.fields.find(
    ({ name, mode, defaultValue }) => mode === 'REQUIRED' && defaultValue === undefined && !findField(given, name),
  );
  if (lacking) throw badInput(`The SELECT lacks ${quoted(lacking.name)}, which is required.`);
  const fields = given.map(({ name }) => {
    const field = findField(table.fields, name);
    if (field) return field;
    throw badInput(`${tableId(table.ref)} has no column ${quoted(name)}.`, 'Name each column of the SELECT with AS.');
  });
  const values = given.map((source, index) => {
    const target = fields[index] as Field;
    try {
      return fitted(columnAt(index), source, target, target.name);
    } catch (error) {
      const wanted =
        target.type === 'BIGNUMERIC' ? 'a DECIMAL, or to VARCHAR that holds its digits' : 'the type that the table has';
      throw hasCode(error, 'BAD_INPUT') ? badInput(error.message, `CAST it in the SELECT to ${wanted}.`) : error;
    }
  });
  async function* fittedParts(): AsyncGenerator<Relation> {
    for await (const part of parts) {
      const explainError = (error: unknown): unknown => {
        const refusal = explainRefusal(error);
        return refusal === error ? (part.explainError?.(error) ?? error) : refusal;
      };
      yield { database: part.database, query: selectFrom(part, values), fields, explainError, letGo: part.letGo };
    }
  }
  return { fields, parts: fittedParts() };
}
