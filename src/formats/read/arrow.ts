import { randomUUID } from 'node:crypto';
import { open } from 'node:fs/promises';
import { RecordBatchReader } from 'apache-arrow';
import { duckDbType, quoteName } from '../../sql/duckdb-types.ts';
// oxlint-disable-next-line import/no-unassigned-import -- Registers LZ4 and ZSTD.
import '../../duckdb/arrow/decode.ts';
import { inGroups } from '../../duckdb/arrow/decode.ts';
import { fieldsOfArrow, stageArrow } from '../../duckdb/arrow/stage.ts';
import { unreadable, type FileRead } from './source.ts';
import type { FastSource } from './survey.ts';
import { typedSource } from './typed.ts';

/** About this much of the file is in JavaScript's memory at once. */
const GROUP_BYTES = 32 * 2 ** 20;

/** Copies an IPC file or stream into a table that DuckDB can spill to disk. */
export async function arrowSource(reading: FileRead): Promise<FastSource> {
  const { database, signal } = reading;
  const file = await open(reading.path);
  reading.defer(() => file.close());
  try {
    const reader = await (await RecordBatchReader.from(file)).open();
    if (!reader.schema?.fields.length) throw new Error('it has no columns');
    const fields = fieldsOfArrow(reader.schema);
    const catalog = `file_${randomUUID().replaceAll('-', '')}`;
    const table = `${catalog}.main.rows`;
    const columns = fields.map((field) => `${quoteName(field.name)} ${duckDbType(field)}`);
    reading.defer(() => database.run(`DETACH DATABASE IF EXISTS ${catalog}`));
    await database.run(`ATTACH ':memory:' AS ${catalog}; CREATE TABLE ${table} (${columns.join(', ')})`, signal);
    for await (const batches of inGroups(reader, GROUP_BYTES)) {
      const staged = await stageArrow(database, fields, batches, signal);
      await database.run(`INSERT INTO ${table} ${staged.query.sql}`, signal).finally(() => staged.release());
    }
    return typedSource(reading, `SELECT * FROM ${table}`, fields);
  } catch (error) {
    throw unreadable(reading, 'Arrow', error);
  }
}
