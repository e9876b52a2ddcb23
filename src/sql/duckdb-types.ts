import { GadwallError } from '../errors.ts';
import { elementOf, rangeBounds, type FieldType, type ValueType } from '../plan/field.ts';

// How each of BigQuery's types is held in DuckDB. The three that DuckDB lacks are structs whose member names
// start with "$", which no BigQuery name can, so the type is still known after a view or a caller's SELECT.

/** BIGNUMERIC: the value in units of 10^-38, which compares and sums exactly, then its text. */
export const UNITS = '$units';
export const DIGITS = '$digits';
/** GEOGRAPHY: its WKT, untouched. */
export const WKT = '$wkt';
/** RANGE: `$start` and `$end`. */
export function boundName(bound: string): string {
  return `$${bound}`;
}

export function quoteName(identifier: string): string {
  return `"${identifier.replaceAll('"', '""')}"`;
}

/** For the gateway's own text and for names. Clients' values are bound. */
export function quoteText(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

export function memberOf(sql: string, name: string): string {
  return `struct_extract(${sql}, ${quoteText(name)})`;
}

export function structOf(members: readonly (readonly [name: string, sql: string])[]): string {
  return `struct_pack(${members.map(([name, sql]) => `${quoteName(name)} := ${sql}`).join(', ')})`;
}

/** `value`, or NULL where `sql` is NULL. */
export function unlessNull(sql: string, value: string): string {
  return `CASE WHEN ${sql} IS NOT NULL THEN ${value} END`;
}

/** DuckDB's work to plan a lambda doubles with each lambda around it. */
export const MAX_NESTED_LAMBDAS = 10;
/** Those whose bodies are being written. */
let openLambdas = 0;

export function lambdaOf(depth: number, body: (element: string) => string): string {
  const element = quoteName(`$e${depth}`);
  try {
    if (++openLambdas <= MAX_NESTED_LAMBDAS) return `lambda ${element}: ${body(element)}`;
  } finally {
    openLambdas--;
  }
  throw new GadwallError(
    'LIMIT_EXCEEDED',
    `A column's lists nest too deeply to be converted: the limit is ${MAX_NESTED_LAMBDAS} levels.`,
    {
      hint: 'Leave the column out, or select it as JSON.',
    },
  );
}

export function mapList(sql: string, depth: number, map: (element: string) => string): string {
  return `list_transform(${sql}, ${lambdaOf(depth, map)})`;
}

const SIMPLE_TYPES: Record<Exclude<FieldType, 'NUMERIC' | 'RANGE' | 'STRUCT'>, string> = {
  BOOL: 'BOOLEAN',
  INT64: 'BIGINT',
  FLOAT64: 'DOUBLE',
  BIGNUMERIC: `STRUCT("${UNITS}" BIGNUM, "${DIGITS}" VARCHAR)`,
  STRING: 'VARCHAR',
  BYTES: 'BLOB',
  DATE: 'DATE',
  TIME: 'TIME',
  DATETIME: 'TIMESTAMP',
  TIMESTAMP: 'TIMESTAMPTZ',
  INTERVAL: 'INTERVAL',
  GEOGRAPHY: `STRUCT("${WKT}" VARCHAR)`,
  JSON: 'JSON',
  UNKNOWN: 'VARCHAR',
};

export function duckDbType(type: ValueType): string {
  if (type.mode === 'REPEATED') return `${duckDbType(elementOf(type))}[]`;
  switch (type.type) {
    case 'NUMERIC':
      return type.precision === undefined ? 'DECIMAL(38, 9)' : `DECIMAL(${type.precision}, ${type.scale ?? 0})`;
    case 'RANGE':
      return `STRUCT(${rangeBounds(type)
        .map((bound) => `"${boundName(bound.name)}" ${duckDbType(bound)}`)
        .join(', ')})`;
    case 'STRUCT':
      return `STRUCT(${(type.fields ?? []).map((field) => `${quoteName(field.name)} ${duckDbType(field)}`).join(', ')})`;
    default:
      return SIMPLE_TYPES[type.type];
  }
}
