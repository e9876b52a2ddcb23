import type { FieldType, ValueType } from '../../plan/field.ts';
import { fromText } from '../../sql/duckdb-decode.ts';
import { duckDbType, quoteText } from '../../sql/duckdb-types.ts';
import type { FileColumn } from './column.ts';
import { digitsOf } from '../../plan/values/numbers.ts';

// DuckDB's casts round, and take text such as `0x1F` and `24:00:00`. So it reads a file by itself only while every
// value is in a plain spelling, which it casts to just what the record-by-record reading would give.

export const GIVE_UP = `error('The file must be read record by record.')`;

const DAY = String.raw`[1-9]\d{3}-\d\d-\d\d`;
const CLOCK = String.raw`(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6}0{0,3})?`;
const ZONE = String.raw`(?:Z| UTC|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?)`;
const BASE64 = '[A-Za-z0-9+/]';

/** Any number with a point or an exponent. `survivesSql` tells whether a FLOAT64 holds it. */
export const FRACTIONAL = String.raw`-?(?:(?:0|[1-9]\d*)[eE][+-]\d+|(?:0|[1-9]\d*)?\.\d+(?:[eE][+-]?\d+)?)`;
const NON_FINITE = 'NaN|nan|-?(?:inf|Inf|Infinity)';

const PATTERNS: Partial<Record<FieldType, string>> = {
  BOOL: 'true|false|TRUE|FALSE|True|False',
  INT64: String.raw`0|-?[1-9]\d*`,
  BYTES: `(?:${BASE64}{4})*(?:${BASE64}[AQgw]==|${BASE64}{2}[AEIMQUYcgkosw048]=)?`,
  DATE: DAY,
  TIME: CLOCK,
  DATETIME: `${DAY}[T ]${CLOCK}`,
};

/** A spelling of a column's values other than the plain one. */
export interface CellForm {
  readonly pattern: string;
  /** SQL that makes a cell of this form fit to be cast. */
  readonly rewrite: (cell: string) => string;
}

export function globFree(path: string): string {
  return quoteText(path.replace(/[*?[]/g, '[$&]'));
}

/** The first arguments of a DuckDB reader, which would take the path as a glob and its folders as columns. */
export function fileArguments(path: string): string {
  return `${globFree(path)}, hive_partitioning = false`;
}

export function nullOf(type: ValueType): string {
  return `CAST(NULL AS ${duckDbType(type)})`;
}

/** A regular expression for the plain text of a column's values, where they have one. */
export function plainPattern({ field, continental, given, spelling }: FileColumn): string | undefined {
  const point = continental ? ',' : String.raw`\.`;
  const decimal = (whole: number, fraction: number): string =>
    String.raw`-?(?:0${whole > 0 ? String.raw`|[1-9]\d{0,${whole - 1}}` : ''})` +
    (fraction > 0 ? String.raw`(?:${point}\d{1,${fraction}})?` : '');
  if (spelling.times.hasFormat(field.type)) return undefined;
  switch (field.type) {
    case 'FLOAT64':
      // A FLOAT64 holds any 15 digits.
      return [decimal(15, 0), decimal(12, 3), decimal(9, 6), decimal(6, 9), decimal(3, 12), decimal(1, 14)].join('|');
    case 'NUMERIC':
      return decimal(...digitsOf(field));
    case 'TIMESTAMP':
      // An offset could move the last year out of range.
      return String.raw`[1-8]\d{3}-\d\d-\d\d[T ]${CLOCK}${ZONE}${given && !spelling.times.zone ? '?' : ''}`;
    default:
      return PATTERNS[field.type];
  }
}

export function matches(text: string, pattern: string): string {
  return `regexp_full_match(${text}, ${quoteText(pattern)})`;
}

/** SQL for `survivesAsFloat`. */
export function survivesSql(number: string): string {
  const printed = `CAST(TRY_CAST(${number} AS DOUBLE) AS VARCHAR)`;
  const significant = (text: string): string => `trim(regexp_replace(${text}, '[eE].*|[-.]', '', 'g'), '0')`;
  return `CASE WHEN ${printed} = ${number} THEN true
    ELSE coalesce(${significant(printed)} = ${significant(number)}, false) END`;
}

/** A number without its thousands marks, in a column that is known to have them. */
function ungrouped(cell: string, { isGrouped, continental }: FileColumn): string {
  if (!isGrouped) return cell;
  const [mark, point] = continental ? '.,' : ',.';
  const grouped = String.raw`-?[1-9]\d{0,2}(?:[${mark}]\d{3})+(?:[${point}]\d+)?`;
  return `CASE WHEN ${matches(cell, grouped)} THEN replace(${cell}, '${mark}', '') ELSE ${cell} END`;
}

/** SQL for whether a cell of text is plainly a value of its column. */
export function plainCheck(cell: string, column: FileColumn, trims: boolean, form?: CellForm): string | undefined {
  const { type, mode } = column.field;
  if (column.isBlank) return `${cell} IS NULL`;
  if (mode === 'REPEATED') return undefined;
  // DuckDB would keep trying the operands of an OR in other orders.
  const anyOf = (...[first, ...others]: string[]): string =>
    `CASE WHEN ${first} THEN true ELSE ${[mode === 'REQUIRED' ? 'false' : `${cell} IS NULL`, ...others].join(' OR ')} END`;
  if (type === 'STRING') {
    // DuckDB does not tell whether spaces were inside quotes.
    if (trims) return anyOf(`NOT (starts_with(${cell}, ' ') OR ends_with(${cell}, ' '))`);
    return mode === 'REQUIRED' ? `${cell} IS NOT NULL` : 'true';
  }
  const pattern = form?.pattern ?? plainPattern(column);
  if (pattern === undefined) return undefined;
  const checks = [...(form ? [] : quickChecks(cell, column)), matches(ungrouped(cell, column), pattern)];
  if (type === 'FLOAT64' && !column.continental) {
    checks.push(`coalesce(CAST(TRY_CAST(${cell} AS DOUBLE) AS VARCHAR) = ${cell} AND ${cell} <> '-nan', false)`);
    checks.push(
      `CASE WHEN ${matches(cell, FRACTIONAL)} THEN ${survivesSql(cell)} ELSE ${matches(cell, NON_FINITE)} END`,
    );
  }
  return anyOf(...checks);
}

/** Passes the commonest values in half the time of a regular expression. The cast refuses what else these let by. */
function quickChecks(cell: string, { field, given, continental }: FileColumn): string[] {
  // Each bracket costs time, so there is none where the cast takes only a digit.
  const day = '[1-9][0-9][0-9]?-??-?[0-9]';
  if (field.type === 'BOOL') return [`(${cell} = 'true' OR ${cell} = 'false')`];
  if (field.type === 'DATE') return [`${cell} GLOB '${day}'`];
  if (field.type === 'DATETIME')
    return [`(${cell} GLOB '${day}[ T][012]?:[0-9][0-9]:[0-9][0-9]' AND NOT ends_with(${cell}, '24:00:00'))`];
  if (!given || continental) return [];
  if (field.type === 'INT64') return [`NOT ${cell} GLOB '*[!0-9]*'`];
  return field.type === 'FLOAT64' ? [`(strlen(${cell}) <= 15 AND NOT ${cell} GLOB '*[!0-9.]*')`] : [];
}

export function plainValue(cell: string, column: FileColumn, form?: CellForm): string {
  const { field, continental } = column;
  // The check has left only the spellings of true and false.
  if (field.type === 'BOOL') return `(strlen(${cell}) = 4)`;
  if (form) return fromText(form.rewrite(cell), field);
  const hasComma = continental && (field.type === 'FLOAT64' || field.type === 'NUMERIC');
  const text = ungrouped(cell, column);
  return fromText(hasComma ? `replace(${text}, ',', '.')` : text, field);
}
