import type { DataType } from 'apache-arrow';
import { GadwallError, quoted } from '../../errors.ts';
import { mapList, memberOf, quoteName, quoteText, structOf, unlessNull } from '../../sql/duckdb-types.ts';
import { converted, mapColumns } from '../../duckdb/native-types.ts';
import type { NativeColumn } from '../../duckdb/session.ts';
import { fileArguments, globFree, unreadable, type FileRead } from './source.ts';
import type { FileSource } from './table.ts';
import { describe, typedSource, withMicroseconds } from './typed.ts';

export async function parquetSource(reading: FileRead): Promise<FileSource> {
  const explainError = (error: unknown): unknown => unreadable(reading, 'Parquet', error);
  try {
    const hasFineTimes = await checkSchema(reading);
    const file = `SELECT * FROM read_parquet(${fileArguments(reading.path)})`;
    const timed = await withDurations(reading, file);
    const sql = await withMicroseconds(reading, timed);
    const natives = await describe(reading, sql);
    const columns = mapColumns(natives);
    const values = columns.map(
      (column, index) =>
        `${converted(column, quoteName((natives[index] as NativeColumn).name))} AS ${quoteName(column.field.name)}`,
    );
    const fields = columns.map((column) => column.field);
    const source = await typedSource(reading, `SELECT ${values.join(', ')} FROM (${sql})`, fields, explainError);
    const isNarrowed =
      !reading.options.decimalTargetTypes && source.fields?.some((field, index) => field !== fields[index]);
    const needsConverting = timed !== file || isNarrowed || hasFineTimes || columns.some(({ inner }) => inner);
    return { ...source, needsConverting };
  } catch (error) {
    throw explainError(error);
  }
}

/** Refuses decimals that DuckDB would read as FLOAT64. Gives whether any time is stored in nanoseconds. */
async function checkSchema({ database, path, name, signal }: FileRead): Promise<boolean> {
  const sql = `SELECT name, precision > 38 AS wide FROM parquet_schema(${globFree(path)})
    WHERE precision > 38 OR type = 'INT96' OR logical_type LIKE '%NANOS=Nano%'`;
  const found = await database.all<{ name: string; wide: boolean | null }>(sql, signal);
  const wide = found.find((column) => column.wide);
  if (!wide) return found.length > 0;
  const message = `${quoted(name)}, column ${quoted(wide.name)}: Parquet decimals of more than 38 digits cannot be read exactly.`;
  throw new GadwallError('UNSUPPORTED', message, { hint: 'Write the column as text, or use Avro, Arrow or CSV.' });
}

/** Parquet has no type for a duration. Arrow's writers store a number, and note its unit in a schema of their own. */
async function withDurations(reading: FileRead, sql: string): Promise<string> {
  const query = `SELECT decode(value) AS text FROM parquet_kv_metadata(${globFree(reading.path)}) WHERE key = 'ARROW:schema'`;
  const [noted] = await reading.database.all<{ text: string }>(query, reading.signal);
  if (!noted) return sql;
  const { DataType, RecordBatchReader } = await import('apache-arrow');
  const convert = (value: string, type: DataType, column: string, depth: number): string => {
    if (DataType.isDuration(type)) {
      const refusal = `error(${quoteText(`the column ${column} has a duration finer than a microsecond`)})`;
      const nanos = `CASE WHEN ${value} % 1000 <> 0 THEN ${refusal} ELSE ${value} // 1000 END`;
      return `to_microseconds(${[`${value} * 1000000`, `${value} * 1000`, value, nanos][type.unit]})`;
    }
    const inner = (item: string, index: number = 0): string =>
      convert(item, type.children[index]?.type as DataType, column, depth + 1);
    if (!String(type).includes('Duration<') || DataType.isMap(type) || !type.children) return value;
    if (!DataType.isStruct(type)) return mapList(value, depth, inner);
    return unlessNull(
      value,
      structOf(type.children.map(({ name }, index) => [name, inner(memberOf(value, name), index)])),
    );
  };
  const { fields } = RecordBatchReader.from(new Uint8Array(Buffer.from(noted.text, 'base64'))).open().schema;
  const values = fields.flatMap(({ name, type }) => {
    const value = convert(quoteName(name), type, quoted(name), 0);
    return value === quoteName(name) ? [] : `${value} AS ${quoteName(name)}`;
  });
  return values.length > 0 ? `SELECT * REPLACE (${values.join(', ')}) FROM (${sql})` : sql;
}
