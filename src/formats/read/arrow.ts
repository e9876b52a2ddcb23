import { randomUUID } from 'node:crypto';
import { open } from 'node:fs/promises';
import {
  DataType,
  Field,
  Int64,
  makeData,
  RecordBatch,
  RecordBatchReader,
  Schema,
  Struct,
  TimeUnit,
} from 'apache-arrow';
import { duckDbType, quoteName } from '../../sql/duckdb-types.ts';
import { inGroups } from '../../duckdb/arrow/decode.ts';
import { fieldsOfArrow, stageArrow } from '../../duckdb/arrow/stage.ts';
import { mapType } from '../../duckdb/native-types.ts';
import { unreadable, type FileRead } from './source.ts';
import type { FileSource } from './table.ts';
import { describe, typedSource, withMicroseconds } from './typed.ts';

/** About this much of the file is in JavaScript's memory at once. */
const GROUP_BYTES = 32 * 2 ** 20;

/** Copies an IPC file or stream into a table that DuckDB can spill to disk. */
export async function arrowSource(reading: FileRead): Promise<FileSource> {
  const { database, signal } = reading;
  const file = await open(reading.path);
  reading.defer(() => file.close());
  try {
    const reader = await (await RecordBatchReader.from(file)).open();
    if (!reader.schema?.fields.length) throw new Error('it has no columns');
    // Nanoseconds are copied as numbers, so that they meet the same rule as Parquet's.
    const nanos = reader.schema.fields.map(({ type }) => nanosecondType(type));
    const schema = new Schema(
      reader.schema.fields.map((field, index) => (nanos[index] ? new Field(field.name, new Int64(), true) : field)),
    );
    const retyped = ({ data: { length, children } }: RecordBatch): RecordBatch => {
      const plain = children.map((child, index) => (nanos[index] ? child.clone(new Int64()) : child));
      return new RecordBatch(schema, makeData({ type: new Struct(schema.fields), length, children: plain }));
    };
    const fields = fieldsOfArrow(schema);
    const catalog = `file_${randomUUID().replaceAll('-', '')}`;
    const table = `${catalog}.main.rows`;
    const columns = fields.map((field) => `${quoteName(field.name)} ${duckDbType(field)}`);
    reading.defer(() => database.run(`DETACH DATABASE IF EXISTS ${catalog}`));
    await database.run(`ATTACH ':memory:' AS ${catalog}; CREATE TABLE ${table} (${columns.join(', ')})`, signal);
    for await (const batches of inGroups(reader, GROUP_BYTES)) {
      const staged = await stageArrow(database, fields, batches.map(retyped), signal);
      await database.run(`INSERT INTO ${table} ${staged.query.sql}`, signal).finally(() => staged.release());
    }
    const values = fields.map(({ name }, index) =>
      nanos[index]
        ? `CAST(make_timestamp_ns(${quoteName(name)}) AS ${nanos[index]}) AS ${quoteName(name)}`
        : quoteName(name),
    );
    const sql = await withMicroseconds(reading, `SELECT ${values.join(', ')} FROM ${table}`);
    const found = (await describe(reading, sql)).map(({ name, type }, index) =>
      nanos[index] ? { name, ...mapType(type).type } : (fields[index] as (typeof fields)[number]),
    );
    return await typedSource(reading, sql, found);
  } catch (error) {
    throw unreadable(reading, 'Arrow', error);
  }
}

function nanosecondType(type: DataType): string | undefined {
  if (!(DataType.isTimestamp(type) || DataType.isTime(type)) || type.unit !== TimeUnit.NANOSECOND) return undefined;
  return DataType.isTime(type) ? 'TIME_NS' : type.timezone ? 'TIMESTAMPTZ_NS' : 'TIMESTAMP_NS';
}
