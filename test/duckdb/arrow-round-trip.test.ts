import * as zstd from '@bokuweb/zstd-wasm';
import * as arrow from 'apache-arrow';
import fc from 'fast-check';
import { compressFrameSync } from 'lz4-napi';
import { afterAll, describe, expect, it } from 'vitest';
import { decodeArrow } from '../../src/duckdb/arrow/decode.ts';
import { arrowMessages, arrowSchema, schemaMessage } from '../../src/duckdb/arrow/encode.ts';
import { fieldsOfArrow, stageArrow } from '../../src/duckdb/arrow/stage.ts';
import { mapColumns } from '../../src/duckdb/native-types.ts';
import { rowsOf, startEngine } from '../support/engine.ts';
import { everyTypeFields, everyTypeRows } from '../support/every-type.ts';
import { collect, field, relationOfRows, withArrowIntervals } from './arrow-support.ts';

const { engine, stop } = await startEngine();
const database = await engine.scratch();
afterAll(stop);

const rows = withArrowIntervals(everyTypeRows);
async function encoded(relation) {
  const schema = schemaMessage(arrowSchema(relation.fields));
  return (await collect(arrowMessages(relation))).map((message) => ({ message, batch: decodeArrow(schema, message) }));
}
const [{ batch: everyType }] = await encoded(relationOfRows(database, everyTypeFields, rows));

async function staged(fields, batches) {
  const relation = await stageArrow(database, fields, batches);
  return rowsOf([relation]).finally(relation.release);
}

async function throughMessages(relation) {
  const batches = (await encoded(relation)).map(({ batch }) => batch);
  return staged(relation.fields, batches);
}

describe('out of DuckDB and back', { timeout: 60_000 }, () => {
  it('keeps every type', async () => {
    expect(await throughMessages(relationOfRows(database, everyTypeFields, rows))).toEqual(rows);
  });

  it('stages each type in its stored form, ready to insert into a table', async () => {
    const relation = await stageArrow(database, everyTypeFields, [everyType]);
    const typesOf = async (sql) =>
      (await database.session((session) => session.describe(sql))).map((c) => `${c.name} ${c.type}`);
    const empty = await stageArrow(database, everyTypeFields, []);
    expect(await typesOf(relation.query.sql)).toEqual(await typesOf(empty.query.sql));
    expect(await rowsOf([empty])).toEqual([]);
    await relation.release();
  });

  it('feeds one transaction of a database file with part after part', async () => {
    const file = await engine.open({ path: engine.tempFiles().newPath('.duckdb') });
    await file.transaction(async (session) => {
      for (const start of [0, 2, 4]) {
        const { query, release } = await stageArrow(file, everyTypeFields, [everyType.slice(start, start + 2)]);
        await session.run(`${start === 0 ? 'CREATE TABLE t AS' : 'INSERT INTO t'} ${query.sql}`).finally(release);
      }
    });
    expect(await rowsOf([{ database: file, fields: everyTypeFields, query: { sql: 'FROM t' } }])).toEqual(rows);
  });

  it('tells every type from the schema alone', () => {
    const nullable = everyTypeFields.map((f) => (f.mode === 'REQUIRED' ? { ...f, mode: 'NULLABLE' } : f));
    expect(fieldsOfArrow(everyType.schema)).toEqual(nullable);
  });

  it('refuses an interval too long for Arrow', async () => {
    const relation = relationOfRows(database, everyTypeFields, everyTypeRows);
    await expect(encoded(relation)).rejects.toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringContaining('span'),
    });
  });

  it('takes batches sliced anywhere, in order', async () => {
    const slices = rows.map((_, start) => everyType.slice(start, start + 3));
    expect(await staged(everyTypeFields, slices)).toEqual(rows.flatMap((_, start) => rows.slice(start, start + 3)));
  });

  it('matches columns and members by name, ignoring case and extras', async () => {
    const fields = [
      field('OWNER', 'STRUCT', { fields: [field('Worth', 'BIGNUMERIC'), field('name', 'STRING')] }),
      field('Id', 'INT64'),
    ];
    expect(await staged(fields, [everyType])).toEqual(
      rows.map(({ id, owner }) => ({ Id: id, OWNER: owner && { Worth: owner.worth, name: owner.name } })),
    );
  });

  it.each([
    field('whole', 'FLOAT64'),
    field('civil', 'TIMESTAMP'),
    field('wholes', 'INT64'),
    field('whole', 'INT64', { mode: 'REPEATED' }),
    field('money', 'NUMERIC', { precision: 10, scale: 2 }),
    field('huge', 'NUMERIC'),
    field('doc', 'STRING'),
    field('days', 'RANGE', { rangeOf: 'TIMESTAMP' }),
    field('owner', 'STRUCT', { fields: [field('gone', 'STRING')] }),
    field('gone', 'STRING'),
  ])('reports stale metadata for $name as $mode $type', async (stale) => {
    await expect(staged([stale], [everyType])).rejects.toMatchObject({ details: { staleMetadata: true } });
  });

  it('keeps many chunks of long lists, long strings and NULLs', async () => {
    const sql = `SELECT i, CASE WHEN i % 7 > 0 THEN repeat('é', i % 20) END AS text, i % 3 = 0 AS flag,
      CASE WHEN i % 5 > 0 THEN [CASE WHEN (i + n) % 4 > 0 THEN {s: repeat('x', n * 3), n: nullif(n, 2), l: [n, i]} END
        FOR n IN range(i % 9)] END AS list, [1::BIGINT, 2] AS same FROM range(5000) t(i) ORDER BY hash(i)`;
    const fields = mapColumns(await database.session((session) => session.describe(sql))).map((column) => column.field);
    const relation = { database, fields, query: { sql } };
    const expected = JSON.stringify(await rowsOf([relation]));
    expect(JSON.stringify(await throughMessages(relation))).toBe(expected);
  });

  it('keeps any text, so that DuckDB also compares it rightly', async () => {
    const texts = fc.sample(fc.option(fc.string({ unit: 'binary', maxLength: 9 })), { seed: 1, numRuns: 5000 });
    const table = new arrow.Table({ text: arrow.vectorFromArray(texts, new arrow.Utf8()) });
    const fields = [field('text', 'STRING')];
    const relation = await stageArrow(database, fields, table.batches);
    expect(await rowsOf([relation])).toEqual(texts.map((text) => ({ text })));
    const sql = `FROM (${relation.query.sql}) WHERE text <> decode(from_base64(to_base64(encode(text))))`;
    expect(await database.all(sql)).toEqual([]);
    await relation.release();
  });

  it.each([
    ['LZ4_FRAME', (bytes) => compressFrameSync(Buffer.from(bytes))],
    ['ZSTD', (bytes) => zstd.compress(bytes, 1)],
  ])('decodes %s buffers at any alignment', async (name, encode) => {
    const compressionType = arrow.CompressionType[name];
    arrow.compressionRegistry.set(compressionType, { ...arrow.compressionRegistry.get(compressionType), encode });
    const many = Array.from({ length: 50 }, () => rows).flat();
    const [{ batch, message }] = await encoded(relationOfRows(database, everyTypeFields, many));
    const stream = arrow.RecordBatchStreamWriter.writeAll([batch], { compressionType }).toUint8Array(true);
    const schema = schemaMessage(batch.schema);
    const shifted = Buffer.concat([Buffer.alloc(3), stream.subarray(schema.length, -8)]).subarray(3);
    expect(shifted.length).toBeLessThan(message.length / 2);
    expect(await staged(everyTypeFields, [decodeArrow(schema, shifted)])).toEqual(many);
  });
});
