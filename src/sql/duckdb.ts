import { GadwallError } from '../errors.ts';
import { scalar, type ValueType } from '../plan/field.ts';
import type { ComputedColumn, GroupKey, Measure, SqlSource, TableSource, TimeBucket } from '../plan/plan.ts';
import { spelledOutList, type Bind, type Dialect } from './dialect.ts';
import { fromBoundText, fromText } from './duckdb-decode.ts';
import { trimmedDecimal } from './duckdb-encode.ts';
import { callSql, clockOf, firstAt, instantOf, minutesOf } from './duckdb-functions.ts';
import { raise } from './duckdb-raise.ts';
import { boundName, DIGITS, lambdaOf, mapList, memberOf, quoteName, structOf, UNITS } from './duckdb-types.ts';

/** Past this, binding and planning a spelled-out list costs more than a join with it. */
const MAX_SPELLED_OUT_VALUES = 64;

/** Operators' SELECTs that have been checked. */
export interface OperatorSelects {
  /** How many parameters they take together. Those that the compiler binds are numbered after them. */
  readonly parameterCount: number;
  sqlOf(source: SqlSource): string;
}

/** The name under which a table's FROM item gives a computed column. */
export function computedName(index: number): string {
  return `$computed${index}`;
}

/**
 * Parameters are bound as text and cast in the statement.
 * `tableSql` gives a FROM item whose columns have their stored types, with any restriction applied
 * and any computed columns added.
 */
export function duckDb(
  tableSql: (source: TableSource, computed: readonly ComputedColumn[]) => string,
  selects?: OperatorSelects,
): Dialect {
  return {
    nanIsLargest: true,
    likeEscape: String.raw` ESCAPE '\'`,
    declaresCollation: false,
    materializes: true,
    enforcesKeys: true,
    quote: quoteName,
    parameter: (position, type) => fromBoundText(`$${position + (selects?.parameterCount ?? 0)}`, type),
    outputName: (name) => name,
    table: (source, alias, _bind, computed) => ({ from: `${tableSql(source, computed)} AS ${alias}` }),
    computed: (_column, index, alias) => `${alias}.${quoteName(computedName(index))}`,
    operatorSelect(source) {
      if (!selects) throw new Error(`The SELECT of ${source.name} has not been checked.`);
      return `(${selects.sqlOf(source)}\n)`;
    },
    unnest(from, alias, list, depth) {
      const name = quoteName(`$element${depth}`);
      return { from: `(SELECT *, unnest(${list}) AS ${name} FROM ${from}) AS ${alias}`, element: `${alias}.${name}` };
    },
    groupKey(sql, key, bind) {
      const groupBy = comparable(sql, key.column.type);
      return groupBy === sql ? groupKeySql(sql, key, bind) : { value: `any_value(${sql})`, groupBy };
    },
    measure: measureSql,
    call: callSql,
    range: (count) => `range(${count})`,
    firstElement: (sql, depth, test, member) => member(`list_filter(${sql}, ${lambdaOf(depth, test)})[1]`),
    partitionKey: comparable,
    isSameGroup: (left, right, type) => `${comparable(left, type)} IS NOT DISTINCT FROM ${comparable(right, type)}`,
    member: (sql, parent, { name }) => memberOf(sql, parent.type === 'RANGE' ? boundName(name) : name),
    struct: structOf,
    digest: (values) => `md5(CAST(to_json(${structOf(values.map(([sql], index) => [`c${index}`, sql]))}) AS VARCHAR))`,
    // Both lists gather a group's rows in one order. An aggregate's own ORDER BY costs half as much again.
    rankedList: (sql, rank) => `list_select(list(${sql}), list_grade_up(list(${rank})))`,
    nullWitness: (sql) => sql,
    mapList,
    anyElement: (sql, depth, test) => `coalesce(len(list_filter(${sql}, ${lambdaOf(depth, test)})) > 0, false)`,
    comparable,
    // On a column with no collation, this changes nothing in the plan.
    uncollated: (sql) => `(${sql} COLLATE "binary")`,
    isNaN: (sql) => `isnan(${sql})`,
    inList(sql, values, type, context) {
      if (values.length <= MAX_SPELLED_OUT_VALUES) return spelledOutList(sql, values, type, context);
      const list = mapList(context.bind(values, { ...type, mode: 'REPEATED' }), 49, context.map);
      // A lambda cannot hold a subquery.
      return context.depth > 0 ? `list_contains(${list}, ${sql})` : `${sql} IN (SELECT unnest(${list}))`;
    },
  };
}

function comparable(sql: string, { type }: ValueType): string {
  if (type === 'BIGNUMERIC') return memberOf(sql, UNITS);
  // Counts a month as 30 days and a day as 24 hours, whatever the signs of the parts.
  return type === 'INTERVAL' ? `epoch_us(${sql})` : sql;
}

/** Rows are grouped by what is cheapest to work out; the rest is done once for each group. */
function groupKeySql(sql: string, key: GroupKey, bind: Bind): { value: string; groupBy?: string } {
  const { bucket, timeZone, column } = key;
  if (!bucket) return { value: sql };
  if (column.type.type !== 'TIMESTAMP') {
    const groupBy = truncated(sql, bucket);
    const start = inRange(groupBy, key);
    return { groupBy, value: column.type.type === 'DATE' ? `CAST(${start} AS DATE)` : start };
  }
  if (timeZone === undefined || /^[+-]/.test(timeZone)) {
    const offset = timeZone && `to_minutes(${minutesOf(timeZone)})`;
    const clock = offset ? `(${clockOf(sql)} + ${offset})` : clockOf(sql);
    // Grouping by a DATE takes a quarter less time than by a truncated time.
    const groupBy = bucket === 'DAY' ? `CAST(${clock} AS DATE)` : truncated(clock, bucket);
    const start = `CAST(${groupBy} AS TIMESTAMP)`;
    return { groupBy, value: instantOf(inRange(offset ? `(${start} - ${offset})` : start, key)) };
  }
  const zone = bind(timeZone, scalar('STRING'));
  const local = `timezone(${zone}, ${sql})`;
  const groupBy = truncated(local, bucket);
  if (bucket !== 'MINUTE' && bucket !== 'HOUR')
    return { groupBy, value: instantOf(inRange(firstAt(groupBy, zone), key)) };
  // The hour that comes twice when clocks go back makes two buckets.
  const start = `make_timestamp(epoch_us(${sql}) - epoch_us(${local}) + epoch_us(${groupBy}))`;
  return { groupBy: start, value: instantOf(inRange(start, key)) };
}

/** DuckDB's week starts on Monday. */
function truncated(clock: string, bucket: TimeBucket): string {
  if (bucket === 'WEEK') return `(date_trunc('week', ${clock} + INTERVAL 1 DAY) - INTERVAL 1 DAY)`;
  return `date_trunc('${bucket === 'ISOWEEK' ? 'week' : bucket.toLowerCase()}', ${clock})`;
}

function inRange(start: string, { output, bucket, timeZone }: GroupKey): string {
  if (bucket !== 'WEEK' && timeZone === undefined) return start;
  const refusal = raise(`A bucket of ${output.name} would start before the year 1.`, 'Filter out the earliest values.');
  return `CASE WHEN ${start} < TIMESTAMP '0001-01-01' THEN ${refusal} ELSE ${start} END`;
}

const NAN = `CAST('NaN' AS DOUBLE)`;

/** BigQuery's answer, in BigQuery's type, or an error. */
function measureSql(sql: string, { type }: ValueType, measure: Measure, count: string = `count(${sql})`): string {
  switch (measure.function) {
    case 'SUM':
      return sumSql(sql, measure.output.type, measure);
    case 'AVG':
      return averageSql(sql, count, type, measure);
    case 'STDDEV':
      return deviationSql(`CAST(${type === 'BIGNUMERIC' ? memberOf(sql, DIGITS) : sql} AS DOUBLE)`);
    case 'APPROX_QUANTILE':
      return quantileSql(sql, type, measure);
    default: {
      const name = measure.function.toLowerCase();
      if (type === 'INTERVAL') return `arg_${name}(${sql}, epoch_us(${sql}))`;
      const extreme = `${name}(${sql})`;
      if (type === 'FLOAT64') return `CASE WHEN isnan(max(${sql})) THEN ${NAN} ELSE ${extreme} END`;
      return type === 'NUMERIC' ? `CAST(${extreme} AS DECIMAL(38, 9))` : extreme;
    }
  }
}

type TypeName = ValueType['type'];

function unlessOverflow(isOverflow: string, value: string, { output }: Measure): string {
  const refusal = raise(
    `The sum for ${output.name} overflows ${output.type}.`,
    'Group or filter the rows more finely.',
  );
  return `CASE WHEN ${isOverflow} THEN ${refusal} ELSE ${value} END`;
}

function finiteSql(total: string, sql: string, measure: Measure): string {
  return unlessOverflow(`NOT isfinite(${total}) AND bool_and(isfinite(${sql}))`, total, measure);
}

function sumSql(sql: string, type: TypeName, measure: Measure): string {
  const sum = `sum(${sql})`;
  switch (type) {
    case 'INT64':
      return unlessOverflow(
        `${sum} NOT BETWEEN ${-(2n ** 63n)} AND ${2n ** 63n - 1n}`,
        `CAST(${sum} AS BIGINT)`,
        measure,
      );
    case 'NUMERIC':
      return `CAST(${sum} AS DECIMAL(38, 9))`;
    case 'BIGNUMERIC': {
      const units = `sum(${memberOf(sql, UNITS)})`;
      const range = [-(2n ** 255n), 2n ** 255n - 1n].map((bound) => `CAST('${bound}' AS BIGNUM)`).join(' AND ');
      return unlessOverflow(`${units} NOT BETWEEN ${range}`, bignumericOf(`CAST(${units} AS VARCHAR)`), measure);
    }
    default:
      return finiteSql(sum, sql, measure);
  }
}

function bignumericOf(units: string): string {
  const padded = `regexp_replace(${units}, '^(-?)', '\\1${'0'.repeat(38)}')`;
  const text = String.raw`regexp_replace(${padded}, '^(-?)0*(\d+)(\d{38})$', '\1\2.\3')`;
  return fromText(trimmedDecimal(text), scalar('BIGNUMERIC'));
}

/** A sum over a count, so that a rollup, which keeps those two, gives the very same digits. */
function averageSql(sql: string, count: string, type: TypeName, measure: Measure): string {
  if (type === 'BIGNUMERIC') {
    throw new GadwallError('UNSUPPORTED', 'The embedded engine cannot average a BIGNUMERIC exactly.', {
      hint: 'Ask for its SUM and its COUNT.',
    });
  }
  const divisor = `nullif(${count}, 0)`;
  if (type === 'FLOAT64') return `(${sumSql(sql, type, measure)} / ${divisor})`;
  if (measure.output.type === 'FLOAT64') {
    // Past 2^53 the sum itself would be rounded on its way to a float.
    const sum = `CAST(sum(${sql}) AS HUGEINT)`;
    const inTwoSteps = `CAST(${sum} // ${divisor} AS DOUBLE) + (${sum} % ${divisor}) / ${divisor}`;
    return `CASE WHEN abs(${sum}) <= ${2 ** 53} THEN ${sum} / ${divisor} ELSE ${inTwoSteps} END`;
  }
  // DuckDB divides decimals as floats. So this divides billionths, and rounds halves away from zero.
  const units = `CAST(replace(CAST(${sumSql(sql, type, measure)} AS VARCHAR), '.', '') AS HUGEINT)`;
  const rounded = `sign(${units}) * ((abs(${units}) + ${count} // 2) // ${divisor})`;
  return `CAST(CAST(${rounded} AS DECIMAL(38, 0)) * 0.000000001 AS DECIMAL(38, 9))`;
}

/** DuckDB fails on a value that is not finite, where BigQuery gives NaN. */
function deviationSql(sql: string): string {
  const ofFinite = `stddev_samp(CASE WHEN isfinite(${sql}) THEN ${sql} END)`;
  return `CASE WHEN count(${sql}) > 1 THEN CASE WHEN bool_and(isfinite(${sql})) THEN ${ofFinite} ELSE ${NAN} END END`;
}

/** The exact value of the nearest rank. */
function quantileSql(sql: string, type: TypeName, { quantile }: Measure): string {
  const { part, parts } = quantile as NonNullable<Measure['quantile']>;
  const at = (value: string): string => `quantile_disc(${value}, ${(part / parts).toFixed(4)})`;
  if (type !== 'FLOAT64') return type === 'NUMERIC' ? `CAST(${at(sql)} AS DECIMAL(38, 9))` : at(sql);
  const nans = `count(CASE WHEN isnan(${sql}) THEN 1 END)`;
  const lowered = `CASE WHEN isnan(${sql}) THEN CAST('-Infinity' AS DOUBLE) ELSE ${sql} END`;
  return `CASE WHEN ${nans} > 0 AND ${nans} * ${parts} >= count(${sql}) * ${part} THEN ${NAN} ELSE ${at(lowered)} END`;
}
