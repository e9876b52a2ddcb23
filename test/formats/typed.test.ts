import { readFileSync } from 'node:fs';
import { deflateRawSync } from 'node:zlib';
import { tableFromArrays, tableToIPC } from 'apache-arrow';
import avro from 'avsc';
import { describe, expect, test } from 'vitest';
import { field, useLoader } from './support.ts';

const loader = useLoader();
const { load, refusal } = loader;

describe('Parquet', () => {
  async function parquet(select) {
    const path = loader.engine.tempFiles().newPath();
    await loader.database.run(`COPY (${select}) TO '${path}' (FORMAT parquet)`);
    return readFileSync(path);
  }

  test('a list goes into a REPEATED column', async () => {
    const tableFields = [field('A', 'INT64', { mode: 'REPEATED' }), field('b', 'STRING')];
    const loaded = await load('a.parquet', await parquet('SELECT [1, 2, 3] AS a'), {}, { tableFields });
    expect(loaded).toMatchObject({ rows: [{ A: ['1', '2', '3'] }], isDirect: true });
  });

  test('other types convert where each value is kept, and name the row where one is not', async () => {
    const file = await parquet(
      `SELECT n::DOUBLE AS a, '{"n":1.10}' AS b, {y: 1, x: '2'} AS c FROM unnest([1, 2.5]) AS t(n)`,
    );
    const rest = [
      field('b', 'JSON'),
      field('c', 'STRUCT', { fields: [field('x', 'BIGNUMERIC'), field('y', 'STRING')] }),
    ];
    const { json } = await load('a.parquet', file, { fields: [field('a', 'NUMERIC'), ...rest] });
    expect(json).toContain('{"a":"2.5","b":{"n":1.10},"c":{"x":"2","y":"1"}}');
    expect(await refusal('a.parquet', file, { fields: [field('a', 'INT64'), ...rest] })).toMatch(
      /row 2, column "a": "2.5"/,
    );
    expect(await refusal('a.parquet', file, { fields: rest })).toMatch(/row 1: the schema has no column "a"/);
  });

  test('nanoseconds are never dropped', async () => {
    const file = await parquet(
      `SELECT TIMESTAMP_NS '2024-01-31 01:02:03.000004' AS a, TIMESTAMP_NS '2024-01-31 01:02:03.000004005' AS b`,
    );
    expect((await load('a.parquet', file)).rows).toEqual([
      { a: '2024-01-31T01:02:03.000004', b: '2024-01-31 01:02:03.000004005' },
    ]);
    const fields = [field('a', 'TIMESTAMP'), field('b', 'TIMESTAMP')];
    expect(await refusal('a.parquet', file, { fields })).toMatch(/column "b".*finer than a microsecond/);
  });

  test('decimalTargetTypes picks the narrowest type that fits', async () => {
    const file = await parquet('SELECT 1.5::DECIMAL(9, 2) AS a, 0.000000000001::DECIMAL(38, 12) AS b');
    const { types, rows } = await load('a.parquet', file, { decimalTargetTypes: ['STRING', 'NUMERIC'] });
    expect([types, rows]).toEqual([{ a: 'NUMERIC', b: 'STRING' }, [{ a: '1.5', b: '0.000000000001' }]]);
    expect(await refusal('a.parquet', file, { decimalTargetTypes: ['NUMERIC'] })).toMatch(
      /column "b".*fraction digits/,
    );
  });

  test('a damaged page is blamed on the file', async () => {
    const file = (await parquet('SELECT range AS a FROM range(1000)')).fill(255, 4, 40);
    expect(await refusal('a.parquet', file)).toMatch(/^BAD_INPUT: "a.parquet" cannot be read as Parquet/);
  });
});

describe('Avro', () => {
  const long = avro.types.LongType.__with({
    fromBuffer: (bytes) => bytes.readBigInt64LE(),
    toBuffer: (value) => Buffer.from(BigInt64Array.of(value).buffer),
    fromJSON: BigInt,
    toJSON: Number,
    isValid: (value) => typeof value === 'bigint',
    compare: () => 0,
  });
  const columns = {
    id: ['long', 2n ** 63n - 1n, '9223372036854775807'],
    price: [{ type: 'bytes', logicalType: 'decimal', precision: 10, scale: 2 }, Buffer.from([0xff, 0x6a]), '-1.5'],
    day: [{ type: 'int', logicalType: 'date' }, -1, '1969-12-31'],
    clock: [{ type: 'int', logicalType: 'time-millis' }, 1500, '00:00:01.500000'],
    at: [{ type: 'long', logicalType: 'timestamp-micros' }, 253402300799999999n, '9999-12-31T23:59:59.999999Z'],
    note: [['null', 'string'], 'x', 'x'],
    parent: [['null', 'long'], -(2n ** 63n), '-9223372036854775808'],
    either: [['int', 'string'], 3, { int_value: '3', string_value: null }],
    counts: [{ type: 'map', values: 'double' }, { a: NaN }, [{ key: 'a', value: 'NaN' }]],
    inner: [
      ['null', { type: 'record', name: 'Inner', fields: [{ name: 'b', type: 'bytes' }] }],
      { b: Buffer.of(1) },
      { b: 'AQ==' },
    ],
    others: [{ type: 'array', items: 'Inner' }, [{ b: Buffer.of(2) }], [{ b: 'Ag==' }]],
  };
  const pick = (index) => Object.fromEntries(Object.entries(columns).map(([name, parts]) => [name, parts[index]]));
  function file() {
    const schema = {
      type: 'record',
      name: 'a.Row',
      fields: Object.entries(pick(0)).map(([name, type]) => ({ name, type })),
    };
    const type = avro.Type.forSchema(schema, {
      typeHook: (node) => ((node.type ?? node) === 'long' && !node.name ? long : undefined),
    });
    const deflated = deflateRawSync(type.toBuffer(pick(1)));
    const sync = Buffer.alloc(16, 7);
    const meta = { 'avro.schema': JSON.stringify(schema), 'avro.codec': 'deflate' };
    const encoded = (kind, value) => avro.Type.forSchema(kind).toBuffer(value);
    const header = [Buffer.from('Obj\x01'), encoded({ type: 'map', values: 'string' }, meta), sync];
    return Buffer.concat([...header, encoded('long', 1), encoded('bytes', deflated), sync]);
  }

  test('longs, decimals, logical types and nested values are exact', async () => {
    expect((await load('a.avro', file())).rows).toEqual([pick(2)]);
  });

  test('without logical types, times are their numbers', async () => {
    const { rows } = await load('a.avro', file(), { avroUseLogicalTypes: false });
    expect(rows[0]).toMatchObject({ day: '-1', at: '253402300799999999', price: '-1.5' });
  });

  test('a file cut short is refused', async () => {
    expect(await refusal('a.avro', file().subarray(0, -20))).toMatch(/cut short/);
  });
});

describe.each(['file', 'stream'])('an Arrow %s', (kind) => {
  const part = tableFromArrays({ id: BigInt64Array.of(2n ** 53n + 1n), name: ['é'] });
  const file = tableToIPC(part.concat(part), kind);

  test('loads all its batches, as it is or into a schema', async () => {
    const row = { id: '9007199254740993', name: 'é' };
    expect((await load('a.arrow', file)).rows).toEqual([row, row]);
    const fields = [field('id', 'STRING'), field('name', 'STRING')];
    expect((await load('a.arrow', file, { fields })).rows).toEqual([row, row]);
  });

  test('is refused when cut short', async () => {
    expect(await refusal('a.arrow', file.subarray(0, -20))).toMatch(/cannot be read as Arrow/);
  });
});

test.each(['a.parquet', 'a.avro', 'a.arrow'])('text named %s is refused', async (name) => {
  for (const content of ['', 'id,name\n1,some text that goes on\n']) {
    expect(await refusal(name, content)).toMatch(/^BAD_INPUT: .* cannot be read as/);
  }
});
