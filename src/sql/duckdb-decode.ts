import { elementOf, listLevels, rangeBounds, type ValueType } from '../plan/field.ts';
import { MAX_PLAIN_LEVELS } from './duckdb-nested-json.ts';
import { boundName, DIGITS, duckDbType, mapList, memberOf, structOf, UNITS, unlessNull, WKT } from './duckdb-types.ts';

/**
 * SQL that makes a stored value from text in the value's one spelling. For a list, struct or range, `sql` is the
 * same nesting with text at its leaves (see `textType`). The text must have been checked: DuckDB's casts round.
 */
export function fromText(sql: string, type: ValueType, depth: number = 0): string {
  // One cast spares a lambda for each level, which would double the planning.
  if (listLevels(type) > MAX_PLAIN_LEVELS && isCastFromText(type)) return `CAST(${sql} AS ${duckDbType(type)})`;
  if (type.mode === 'REPEATED') return mapList(sql, depth, (element) => fromText(element, elementOf(type), depth + 1));
  switch (type.type) {
    case 'BYTES':
      return `from_base64(${sql})`;
    case 'BIGNUMERIC':
      return bignumericFromText(sql);
    case 'INTERVAL':
      return intervalFromText(sql);
    case 'GEOGRAPHY':
      return unlessNull(sql, structOf([[WKT, sql]]));
    case 'RANGE': {
      const bounds = rangeBounds(type).map((b) => [boundName(b.name), fromText(memberOf(sql, b.name), b)] as const);
      return unlessNull(sql, structOf(bounds));
    }
    case 'STRUCT': {
      const members = (type.fields ?? []).map((f) => [f.name, fromText(memberOf(sql, f.name), f, depth)] as const);
      return unlessNull(sql, structOf(members));
    }
    default:
      return `CAST(${sql} AS ${duckDbType(type)})`;
  }
}

function isCastFromText({ type, fields = [] }: ValueType): boolean {
  return !['BYTES', 'BIGNUMERIC', 'INTERVAL', 'GEOGRAPHY', 'RANGE'].includes(type) && fields.every(isCastFromText);
}

/** The same for a parameter that holds a scalar's `cellText` or a nested value's `cellJson`. */
export function fromBoundText(parameter: string, type: ValueType): string {
  const text = duckDbType(textType(type));
  // The depth keeps its lambdas' names apart from those of the expression around it.
  return fromText(`CAST(${text === 'VARCHAR' ? parameter : `CAST(${parameter} AS JSON)`} AS ${text})`, type, 50);
}

/** The type that `fromText` takes for a value of `type`. */
export function textType(type: ValueType): ValueType {
  const members = type.type === 'RANGE' ? rangeBounds(type) : type.fields;
  if (!members) return { type: 'STRING', mode: type.mode };
  return {
    type: 'STRUCT',
    mode: type.mode,
    fields: members.map((field) => ({ name: field.name, ...textType(field) })),
  };
}

function bignumericFromText(sql: string): string {
  const units = `CAST(split_part(${sql}, '.', 1) || rpad(split_part(${sql}, '.', 2), 38, '0') AS BIGNUM)`;
  return unlessNull(
    sql,
    structOf([
      [UNITS, units],
      [DIGITS, sql],
    ]),
  );
}

function intervalFromText(sql: string): string {
  const [yearMonth, days, time] = [1, 2, 3].map((n) => `split_part(${sql}, ' ', ${n})`) as [string, string, string];
  const sign = (part: string): string => `CASE WHEN starts_with(${part}, '-') THEN -1 ELSE 1 END`;
  const piece = (part: string, separator: string, n: number, type: string): string =>
    `CAST(split_part(ltrim(${part}, '-'), '${separator}', ${n}) AS ${type})`;
  const months = `${piece(yearMonth, '-', 1, 'INTEGER')} * 12 + ${piece(yearMonth, '-', 2, 'INTEGER')}`;
  const micros =
    `${piece(time, ':', 1, 'BIGINT')} * 3600000000 + ${piece(time, ':', 2, 'BIGINT')} * 60000000 + ` +
    `CAST(${piece(time, ':', 3, 'DECIMAL(8, 6)')} * 1000000 AS BIGINT)`;
  return `(to_months(${sign(yearMonth)} * (${months})) + to_days(CAST(${days} AS INTEGER)) + to_microseconds(${sign(time)} * (${micros})))`;
}
