import * as arrow from 'apache-arrow';
import { afterAll, afterEach, describe, expect, it } from 'vitest';
import { fieldsOfArrow, stageArrow } from '../../src/duckdb/arrow/stage.ts';
import { rowsOf, startEngine } from '../support/engine.ts';

const { engine, stop } = await startEngine();
const database = await engine.scratch();
afterAll(stop);
afterEach(async () =>
  expect(await database.all(`FROM duckdb_databases() WHERE database_name LIKE 'staged%'`)).toEqual([]),
);

const of = (values, type) => arrow.vectorFromArray(values, type);
const raw = (type, data, more = {}) => arrow.makeVector(arrow.makeData({ type, data, ...more }));
const item = (type) => new arrow.Field('item', type, true);
const entry = new arrow.Struct([
  new arrow.Field('key', new arrow.Utf8()),
  new arrow.Field('value', new arrow.Int8(), true),
]);
const text = (bytes, offsets) => raw(new arrow.Utf8(), Buffer.from(bytes), { valueOffsets: Int32Array.from(offsets) });
const long = 'longer than twelve bytes';

async function valuesOf(vector, signal?) {
  const table = new arrow.Table({ v: vector });
  const relation = await stageArrow(database, fieldsOfArrow(table.schema), table.batches, signal);
  return (await rowsOf([relation]).finally(relation.release)).map(({ v }) => v);
}

describe('Arrow types that BigQuery never sends', () => {
  it.each([
    ['Int8', of([-128, null], new arrow.Int8()), ['-128', null]],
    ['Uint32', of([2 ** 32 - 1], new arrow.Uint32()), ['4294967295']],
    ['Uint64', of([2n ** 64n - 1n], new arrow.Uint64()), ['18446744073709551615']],
    ['Float32', of([1.5, NaN], new arrow.Float32()), [1.5, 'NaN']],
    ['Null', of([null, null], new arrow.Null()), [null, null]],
    ['LargeUtf8', of([long, null, ''], new arrow.LargeUtf8()), [long, null, '']],
    ['Utf8View', of([long, null, 'a'], new arrow.Utf8View()), [long, null, 'a']],
    ['Dictionary', arrow.vectorFromArray(['a', long, null, 'a']), ['a', long, null, 'a']],
    [
      'Dictionary with a NULL entry',
      raw(new arrow.Dictionary(new arrow.Utf8(), new arrow.Int8()), Int8Array.of(1, 0), {
        dictionary: of(['a'], new arrow.Utf8()).concat(of([null], new arrow.Utf8())),
      }),
      [null, 'a'],
    ],
    ['FixedSizeBinary', of([Uint8Array.of(0, 255)], new arrow.FixedSizeBinary(2)), ['AP8=']],
    ['Date64', raw(new arrow.DateMillisecond(), BigInt64Array.of(-86_400_000n)), ['1969-12-31']],
    ['Time32', raw(new arrow.TimeSecond(), Int32Array.of(3661)), ['01:01:01.000000']],
    ['nanoseconds', raw(new arrow.TimestampNanosecond(), BigInt64Array.of(-1000n)), ['1969-12-31T23:59:59.999999']],
    ['a zone', raw(new arrow.TimestampSecond('Asia/Tokyo'), BigInt64Array.of(1n)), ['1970-01-01T00:00:01.000000Z']],
    ['Duration', raw(new arrow.DurationMillisecond(), BigInt64Array.of(-1500n)), ['0-0 0 -0:0:1.500']],
    ['months', raw(new arrow.IntervalYearMonth(), Int32Array.of(14)), ['1-2 0 0:0:0']],
    ['days and time', raw(new arrow.IntervalDayTime(), Int32Array.of(2, 1000)), ['0-0 2 0:0:1']],
    ['Decimal64', raw(new arrow.Decimal(2, 10, 64), Uint32Array.of(-150, -1)), ['-1.5']],
    ['a fine Decimal128', raw(new arrow.Decimal(18, 38, 128), Uint32Array.of(1, 0, 0, 0)), ['0.000000000000000001']],
    [
      'FixedSizeList',
      of(
        [
          [1, 2],
          [3, 4],
        ],
        new arrow.FixedSizeList(2, item(new arrow.Int16())),
      ).slice(1),
      [['3', '4']],
    ],
    ['Map', of([new Map([['a', 1]]), null], new arrow.Map_(item(entry))), [[{ key: 'a', value: '1' }], []]],
    [
      'lists of lists',
      of([[[1.5], []]], new arrow.List(item(new arrow.List(item(new arrow.Float64()))))),
      [[[1.5], []]],
    ],
  ])('reads %s', async (_, vector, expected) => {
    expect(await valuesOf(vector)).toEqual(expected);
  });

  it('hides the members of a NULL struct', async () => {
    const type = new arrow.Struct([item(new arrow.Int32())]);
    const children = of([1, 2], new arrow.Int32()).data;
    const structs = raw(type, undefined, { children, length: 2, nullBitmap: Uint8Array.of(0b10) });
    expect(await valuesOf(structs)).toEqual([null, { item: '2' }]);
  });

  it.each([
    ['Float16', of([1], new arrow.Float16()), 'UNSUPPORTED', /"v".*Float16/],
    ['a lost nanosecond', raw(new arrow.TimestampNanosecond(), BigInt64Array.of(1n)), 'BAD_INPUT', /"v".*microsecond/],
    ['bytes as text', text([0xff], [0, 1]), 'BAD_INPUT', /UTF-8/],
    ['half a character', text('é', [0, 1, 2]), 'BAD_INPUT', /UTF-8/],
    ['offsets past the end', text('abc', [0, 1000]), 'BAD_INPUT', /damaged/],
    ['offsets that go back', text('abc', [0, 3, 1]), 'BAD_INPUT', /damaged/],
    [
      'a list longer than its bytes',
      raw(new arrow.List(item(new arrow.Int64())), undefined, {
        valueOffsets: Int32Array.of(0, 2e9),
        child: raw(new arrow.Int64(), BigInt64Array.of(1n), { length: 2e9 }).data[0],
      }),
      'BAD_INPUT',
      /damaged/,
    ],
    ['a short buffer', raw(new arrow.Int64(), BigInt64Array.of(1n), { length: 100 }), 'BAD_INPUT', /damaged/],
  ])('refuses %s', async (_, vector, code, message) => {
    await expect(valuesOf(vector)).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
  });

  it('stops midway when the signal aborts', async () => {
    const controller = new AbortController();
    const values = valuesOf(arrow.makeVector(new Int32Array(20_000_000)), controller.signal);
    setTimeout(() => controller.abort(new Error('left')), 10);
    await expect(values).rejects.toThrow('left');
  });
});
