import * as duck from '@duckdb/node-api';
import { DataType, DateUnit, IntervalUnit, Precision, TimeUnit, type Data, type Decimal } from 'apache-arrow';
import type { ValueType } from '../../plan/field.ts';
import { fromText } from '../../sql/duckdb-decode.ts';
import { duckDbType } from '../../sql/duckdb-types.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { bitAt, checkIntact, copyInto, decimalText, isNull, type Fill } from './vectors.ts';
import { fillStrings, joinStrings, writeStrings } from './fill-strings.ts';
import { decimalDigits } from './schema.ts';

/** How an Arrow column gets into DuckDB: copied as `native`, the closest layout, then converted by SQL. */
export interface Import {
  readonly native: duck.DuckDBType;
  readonly fill: Fill;
  /** Gives the stored form. Absent where `native` is that already. */
  readonly convert?: (sql: string) => string;
}

const INTEGERS: Record<number, readonly [unsigned: duck.DuckDBType, signed: duck.DuckDBType]> = {
  8: [duck.UTINYINT, duck.TINYINT],
  16: [duck.USMALLINT, duck.SMALLINT],
  32: [duck.UINTEGER, duck.INTEGER],
  64: [duck.UBIGINT, duck.BIGINT],
};

const NANOS_PER_UNIT = {
  [TimeUnit.SECOND]: 1_000_000_000n,
  [TimeUnit.MILLISECOND]: 1_000_000n,
  [TimeUnit.MICROSECOND]: 1_000n,
  [TimeUnit.NANOSECOND]: 1n,
};

/** `source` must be known to hold values of `target`. */
export function importScalar(source: DataType, target: ValueType): Import {
  const cast = (sql: string): string => `CAST(${sql} AS ${duckDbType(target)})`;
  const parse = (sql: string): string => fromText(sql, target);
  if (DataType.isBool(source)) return { native: duck.BOOLEAN, fill: fillBooleans };
  if (DataType.isInt(source)) {
    const native = INTEGERS[source.bitWidth]?.[source.isSigned ? 1 : 0] as duck.DuckDBType;
    return { native, fill: fillAsIs, convert: cast };
  }
  if (DataType.isFloat(source)) {
    return { native: source.precision === Precision.SINGLE ? duck.FLOAT : duck.DOUBLE, fill: fillAsIs, convert: cast };
  }
  if (DataType.isDecimal(source)) {
    if (source.bitWidth !== 128 || target.type !== 'NUMERIC') {
      return { native: duck.VARCHAR, fill: fillDecimalText, convert: parse };
    }
    const { precision, scale } = decimalDigits(target);
    const convert = precision === 38 && scale === source.scale ? undefined : cast;
    return { native: duck.DECIMAL(38, source.scale), fill: fillAsIs, convert };
  }
  if (DataType.isDate(source)) {
    if (source.unit === DateUnit.DAY) return { native: duck.DATE, fill: fillAsIs };
    return { native: duck.TIMESTAMP, fill: fillMicros(TimeUnit.MILLISECOND), convert: cast };
  }
  if (DataType.isTime(source)) return { native: duck.TIME, fill: fillMicros(source.unit) };
  if (DataType.isTimestamp(source)) {
    return { native: source.timezone ? duck.TIMESTAMPTZ : duck.TIMESTAMP, fill: fillMicros(source.unit) };
  }
  if (DataType.isDuration(source)) {
    return { native: duck.BIGINT, fill: fillMicros(source.unit), convert: (sql) => `to_microseconds(${sql})` };
  }
  if (DataType.isInterval(source)) return { native: duck.INTERVAL, fill: fillIntervals(source.unit) };
  if (target.type === 'BYTES') return { native: duck.BLOB, fill: fillStrings(false) };
  return { native: duck.VARCHAR, fill: fillStrings(true), convert: target.type === 'STRING' ? undefined : parse };
}

/** The buffer of a column of fixed width, checked to hold every row. */
function valuesOf({ values, length, stride }: Data): Int32Array {
  checkIntact(values.length >= length * stride);
  return values.subarray(0, length * stride);
}

const fillAsIs: Fill = (vector, data) => copyInto(vector, valuesOf(data));

const fillBooleans: Fill = (vector, { values, offset, length }) => {
  checkIntact(values.length * 8 >= offset + length);
  const bytes = new Uint8Array(length);
  for (let row = 0; row < length; row++) bytes[row] = bitAt(values, offset + row);
  copyInto(vector, bytes);
};

const fillDecimalText: Fill = (vector, data, validity) => {
  const words = valuesOf(data);
  const { stride, type } = data as Data<Decimal>;
  const textAt = (row: number): Buffer => Buffer.from(decimalText(words, row * stride, stride, type.scale), 'latin1');
  writeStrings(vector, joinStrings(data.length, validity, textAt));
};

function fillMicros(unit: TimeUnit): Fill {
  if (unit === TimeUnit.MICROSECOND) return fillAsIs;
  return (vector, data, validity) => {
    const values = valuesOf(data);
    const micros = new BigInt64Array(data.length);
    for (let row = 0; row < data.length; row++) {
      if (!isNull(validity, row)) micros[row] = microsOf(BigInt(values[row] as number) * NANOS_PER_UNIT[unit]);
    }
    copyInto(vector, micros);
  };
}

/** DuckDB's interval is 32-bit months and days, then 64-bit microseconds. */
function fillIntervals(unit: IntervalUnit): Fill {
  return (vector, data, validity) => {
    const values = valuesOf(data);
    const words = new Int32Array(data.length * 4);
    const longs = new BigInt64Array(words.buffer);
    if (unit === IntervalUnit.MONTH_DAY_NANO) words.set(values);
    for (let row = 0; row < data.length; row++) {
      if (isNull(validity, row)) continue;
      if (unit === IntervalUnit.YEAR_MONTH) words[row * 4] = values[row] as number;
      else if (unit === IntervalUnit.MONTH_DAY_NANO) longs[row * 2 + 1] = microsOf(longs[row * 2 + 1] as bigint);
      else {
        words[row * 4 + 1] = values[row * 2] as number;
        longs[row * 2 + 1] = BigInt(values[row * 2 + 1] as number) * 1000n;
      }
    }
    copyInto(vector, words);
  };
}

function microsOf(nanos: bigint): bigint {
  if (nanos % 1000n !== 0n) {
    throw new ValueError('a time is finer than a microsecond', 'Round the column to microseconds.');
  }
  const micros = nanos / 1000n;
  if (BigInt.asIntN(64, micros) !== micros) throw new ValueError('a time is out of range');
  return micros;
}
