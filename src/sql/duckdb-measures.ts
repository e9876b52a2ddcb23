import { GadwallError } from '../errors.ts';
import { scalar, type ValueType } from '../plan/field.ts';
import type { Measure } from '../plan/plan.ts';
import { fromText } from './duckdb-decode.ts';
import { trimmedDecimal } from './duckdb-encode.ts';
import { raise } from './duckdb-raise.ts';
import { DIGITS, memberOf, UNITS } from './duckdb-types.ts';

const NAN = `CAST('NaN' AS DOUBLE)`;

/** BigQuery's answer, in BigQuery's type, or an error. */
export function measureSql(sql: string, { type }: ValueType, measure: Measure): string {
  switch (measure.function) {
    case 'SUM':
      return sumSql(sql, type, measure);
    case 'AVG':
      return averageSql(sql, type, measure);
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

function averageSql(sql: string, type: TypeName, measure: Measure): string {
  if (type === 'BIGNUMERIC') {
    throw new GadwallError('UNSUPPORTED', 'The embedded engine cannot average a BIGNUMERIC exactly.', {
      hint: 'Ask for its SUM and its COUNT.',
    });
  }
  if (type !== 'NUMERIC') return type === 'INT64' ? `avg(${sql})` : finiteSql(`avg(${sql})`, sql, measure);
  // DuckDB divides decimals as floats. So this divides billionths, and rounds halves away from zero.
  const units = `CAST(replace(CAST(${sumSql(sql, type, measure)} AS VARCHAR), '.', '') AS HUGEINT)`;
  const rounded = `sign(${units}) * ((abs(${units}) + count(${sql}) // 2) // nullif(count(${sql}), 0))`;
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
