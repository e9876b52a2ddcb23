import { GadwallError } from '../errors.ts';
import { scalar, type FieldType } from '../plan/field.ts';
import type { FunctionCall } from '../plan/plan.ts';
import type { Bind } from './dialect.ts';
import { DIGITS, duckDbType, mapList, memberOf, structOf } from './duckdb-types.ts';

// Scalar functions with BigQuery's meaning, in DuckDB's SQL.

/** `args` holds the SQL of the call's arguments. */
export function callSql(
  { name, type, unit, timeZone, args: given }: FunctionCall,
  args: readonly string[],
  bind: Bind,
): string {
  const [a = '', b = ''] = args;
  if (type.type === 'BIGNUMERIC' && name !== 'COALESCE') {
    throw new GadwallError('UNSUPPORTED', 'The embedded engine cannot do exact arithmetic on a BIGNUMERIC.', {
      hint: 'Ask for its SUM and its COUNT.',
    });
  }
  switch (name) {
    case '+':
    case '-':
      return type.type === 'NUMERIC' ? `(${numeric(a)} ${name} ${numeric(b)})` : `(${a} ${name} ${b})`;
    case '*':
      return type.type === 'NUMERIC' ? inBillionths(a, b, product) : `(${a} * ${b})`;
    case '/':
      return type.type === 'NUMERIC' ? inBillionths(a, `nullif(${b}, 0)`, quotient) : `(${a} / nullif(${b}, 0))`;
    case 'DIV':
      return `(${a} // ${b})`;
    case 'FLOOR_TO':
      return `(${a} - ${a} % ${b} - CASE WHEN ${a} % ${b} < 0 THEN ${b} ELSE 0 END)`;
    case 'MOD':
      return `(${a} % ${b})`;
    case 'CONCAT':
      return `(${args.join(' || ')})`;
    case 'ABS':
    case 'LENGTH':
    case 'SUBSTR':
    case 'STRPOS':
    case 'FLOOR':
    case 'COALESCE':
      return `${name}(${args.join(', ')})`;
    case 'CAST':
      return castSql(a, given[0]?.type.type as FieldType, type.type);
    case 'PARSE':
      return `TRY_CAST(regexp_extract(${a}, ${b}, 1) AS ${duckDbType(type)})`;
    case 'JSON_VALUE':
      return jsonScalar(a, b);
    case 'LIST':
      return `list_filter([${args.join(', ')}], lambda "$item": "$item" IS NOT NULL)`;
    case 'LOCAL':
      if (isOffset(timeZone)) return timeZone ? `(${clockOf(a)} + to_minutes(${minutesOf(timeZone)}))` : clockOf(a);
      return `timezone(${bind(timeZone as string, scalar('STRING'))}, ${a})`;
    case 'INSTANT':
      if (isOffset(timeZone)) return instantOf(timeZone ? `(${a} - to_minutes(${minutesOf(timeZone)}))` : a);
      return instantOf(firstAt(a, bind(timeZone as string, scalar('STRING'))));
    case 'EXTRACT':
      return unit === 'DAYOFWEEK' ? `(dayofweek(${a}) + 1)` : `${unit === 'ISOWEEK' ? 'week' : unit}(${a})`;
    case 'ADD':
      return unit === 'MICROSECOND' ? `(${a} + to_microseconds(${b}))` : `(${a} + to_${unit}s(CAST(${b} AS INTEGER)))`;
    case 'SINCE_EPOCH':
      if (unit === 'MONTH') return `((year(${a}) - 1970) * 12 + month(${a}) - 1)`;
      return unit === 'DAY' ? `(CAST(${a} AS DATE) - DATE '1970-01-01')` : `epoch_us(${a})`;
  }
}

/** `->>` also gives the text of an object or an array, so what starts like one is parsed again to tell it from a string. */
function jsonScalar(json: string, path: string): string {
  const text = `(${json} ->> ${path})`;
  return `CASE WHEN ascii(${text}) IN (ascii('{'), ascii('[')) THEN (json_value(${json}, ${path}) ->> '$') ELSE ${text} END`;
}

function castSql(sql: string, from: FieldType, to: FieldType): string {
  if (from === 'BIGNUMERIC') return `CAST(${memberOf(sql, DIGITS)} AS ${duckDbType(scalar(to))})`;
  // A cast of a float rounds halves to even, and BigQuery's away from zero.
  return `CAST(${from === 'FLOAT64' && to === 'INT64' ? `round(${sql})` : sql} AS ${duckDbType(scalar(to))})`;
}

const numeric = (sql: string): string => `CAST(${sql} AS DECIMAL(38, 9))`;
const BILLION = '1000000000';

/**
 * DuckDB divides decimals as floats, and has no room for a product's 18 decimals. So `work` is given both numbers
 * as whole billionths. A lambda names them, or the SQL of a formula would grow tenfold with each operator.
 */
function inBillionths(left: string, right: string, work: (a: string, b: string) => string): string {
  const units = (sql: string): string => `CAST(replace(CAST(${numeric(sql)} AS VARCHAR), '.', '') AS HUGEINT)`;
  const operands = structOf([
    ['a', units(left)],
    ['b', units(right)],
  ]);
  const results = mapList(`[${operands}]`, 48, (pair) => {
    const result = work(memberOf(pair, 'a'), memberOf(pair, 'b'));
    return numeric(`CAST(${result} AS DECIMAL(38, 0)) * 0.000000001`);
  });
  return `${results}[1]`;
}

/** Split so that no step is larger than the result. All the terms have its sign, so halves round away from zero. */
function product(a: string, b: string): string {
  const fraction = `(${a} % ${BILLION})`;
  const least = `${fraction} * (${b} % ${BILLION})`;
  return `${a} // ${BILLION} * ${b} + ${fraction} * (${b} // ${BILLION}) + ${least} * 2 // ${BILLION} - ${least} // ${BILLION}`;
}

/** Long division, three digits at a time. Each step truncates towards zero, and halves round away from it. */
function quotient(a: string, b: string): string {
  let [digits, rest] = [`${a} // ${b}`, `${a} % ${b}`];
  for (let step = 0; step < 3; step++) {
    digits = `(${digits}) * 1000 + (${rest}) * 1000 // ${b}`;
    rest = `(${rest}) * 1000 % ${b}`;
  }
  return `${digits} + (${rest}) * 2 // ${b}`;
}

// Going by microseconds skips the time zone library, which costs more than all the rest of a group-by.
export const clockOf = (instant: string): string => `make_timestamp(epoch_us(${instant}))`;
export const instantOf = (clock: string): string => `make_timestamptz(epoch_us(${clock}))`;

function isOffset(timeZone: string | undefined): boolean {
  return timeZone === undefined || /^[+-]/.test(timeZone);
}

export function minutesOf(offset: string): number {
  return (offset.startsWith('-') ? -1 : 1) * (Number(offset.slice(1, 3)) * 60 + Number(offset.slice(4)));
}

/** The UTC time at which a zone's clocks first show `local`. Where they show it twice, DuckDB gives the second. */
export function firstAt(local: string, zone: string): string {
  const utcOf = (clock: string): string => clockOf(`timezone(${zone}, ${clock})`);
  const byEarlierOffset = `(${utcOf(`${local} - INTERVAL 1 DAY`)} + INTERVAL 1 DAY)`;
  return `CASE WHEN timezone(${zone}, ${instantOf(byEarlierOffset)}) = ${local} THEN ${byEarlierOffset} ELSE ${utcOf(local)} END`;
}
