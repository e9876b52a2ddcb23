import { expect, test } from 'vitest';
import { field, useLoader } from './support.ts';

const { load, refusal } = useLoader();

/** More rows than are sampled, so that DuckDB is the first to meet what follows. */
const late = (line, ...rest) => `${line}\n`.repeat(300) + rest.join('\n');

test.each([
  ['exponents', '1.5', ['1e+05', '1E-05', '.5', '1.2345678901234566E-7'], [1e5, 1e-5, 0.5, 1.2345678901234566e-7]],
  ['NaN and infinities', '1.5', ['NaN', '-Inf', 'Infinity'], ['NaN', '-Infinity', 'Infinity']],
  ['thousands', '"1,234.50"', ['"-12,345,678.25"', '7'], [-12345678.25, 7]],
  ['late thousands', '12', ['"1,200"'], ['1200']],
  ['padded text', 'x', ['a ', '  b\t ', ' ', '"c, d"'], ['a', 'b', null, 'c, d']],
  ['any case of booleans', 'true', ['TRUE', 'False', 'FALSE', 'True', ''], [true, false, false, true, null]],
  ['padded numbers', '1', [' 2', '3 '], ['2', '3']],
  [
    'offsets without a colon',
    '2024-01-31T10:00:00+0000',
    ['2024-01-31T10:00:00-0530'],
    ['2024-01-31T15:30:00.000000Z'],
  ],
  [
    'seven fraction digits',
    '2024-01-31 10:00:00.1230000',
    ['2024-01-31 10:00:00.9999990'],
    ['2024-01-31T10:00:00.999999'],
  ],
])('DuckDB reads CSV with %s by itself', async (_, first, cells, values) => {
  const file = await load('a.csv', `id,v\n${late(`1,${first}`, ...cells.map((cell) => `2,${cell}`))}`);
  expect(file.column('v').slice(300)).toEqual(values);
  expect(file.isDirect).toBe(true);
});

test.each([
  ['BOOL', 'true', ['yess', 'nope!']],
  ['DATE', '2024-01-31', ['202 -01-31', '2024-1 -31', '2024-01- 1', '2024-01-1 x', '2024-13-01', '1-01-01-01']],
  [
    'DATETIME',
    '2024-01-31 10:00:00',
    ['24:00:00', '24:00:01', '24:30:00', '25:00:00', '10: 5:00', '10:00: 5', '10:60:00', '1 :00:00'],
  ],
])("a late %s that DuckDB's cast might take is refused", async (type, first, cells) => {
  const fields = [field('id', 'INT64'), field('v', type)];
  for (const cell of cells) {
    const text = `id,v\n${late(`1,${first}`, `2,${type === 'DATETIME' ? '2024-01-31 ' : ''}${cell}`)}`;
    expect(await refusal('a.csv', text, { fields }), cell).toMatch(/line 302, column "v"/);
  }
});

test('DuckDB reads thousands points between semicolons by itself', async () => {
  const file = await load('a.csv', `id;v\n${late('1;1.234,5', '2;1.200', '3;0,25')}`);
  expect([file.isDirect, ...file.column('v').slice(299)]).toEqual([true, 1234.5, 1200, 0.25]);
});

test.each([
  ['x', ['a ', '"b "'], ['a', 'b ']],
  ['x', ['a ', '" b"'], ['a', ' b']],
  ['"1,234"', ['"12,34"'], ['12,34']],
  ['1.5', ['0.12345678901234567891'], ['0.12345678901234567891']],
  ['1.5', ['1e-400'], ['1e-400']],
  ['1.5', ['12E3'], ['12E3']],
])('after cells like %s, the cells %j keep their meaning', async (first, cells, values) => {
  const file = await load('a.csv', `id,v\n${late(`1,${first}`, ...cells.map((cell) => `2,${cell}`))}`);
  expect(file.column('v').slice(300)).toEqual(values);
});

test.each([
  ['long floats', '{"v":1.5}', '{"v":0.30000000000000004}', { v: 0.1 + 0.2 }],
  ['exponents', '{"v":[1.5]}', '{"v":[1e-07, 2.5E+30]}', { v: [1e-7, 2.5e30] }],
  ['keys in any order', '{"a":1,"s":{"x":1,"y":2}}', '{"s":{"y":4,"x":3},"a":2}', { a: '2', s: { x: '3', y: '4' } }],
  ['a late key', '{"a":1,"c":1}', '{"a":2,"b":true,"c":3}', { a: '2', b: true, c: '3' }],
  ['a late type', '{"a":null,"b":1}', '{"a":"x","b":1.5}', { a: 'x', b: 1.5 }],
  ['escaped keys', '{"gr\\u00f6\\u00dfe":1}', '{"größe":2}', { größe: '2' }],
])('DuckDB reads JSON with %s by itself', async (_, first, last, row) => {
  const file = await load('a.ndjson', late(first, last));
  expect(file.rows.slice(300)).toEqual([row]);
  expect(file.isDirect).toBe(true);
});

test.each([
  ['{"v":1.5}', '{"v":0.12345678901234567891}', '0.12345678901234567891'],
  ['{"v":[1.5]}', '{"v":[0.12345678901234567891]}', ['0.12345678901234567891']],
  ['{"v":[1.5]}', '{"v":[9007199254740993]}', ['9007199254740993']],
])('after %s, the number in %s is not rounded', async (first, last, value) => {
  expect((await load('a.ndjson', late(first, last))).column('v').at(-1)).toEqual(value);
});

test.each(['{"a":1,"s":null,"a":2}', '{"s":{"x":1,"x":2},"a":1}'])(
  'the repeated key in %s is refused',
  async (last) => {
    expect(await refusal('a.ndjson', late('{"a":1,"s":{"x":1}}', last))).toMatch(/line 301.*Duplicate key/);
  },
);

test('a required key is missed in any order of keys', async () => {
  const fields = [field('a', 'INT64', { mode: 'REQUIRED' }), field('b', 'INT64')];
  expect(await refusal('a.ndjson', late('{"a":1,"b":1}', '{"b":2}'), { fields })).toMatch(/line 301.*is required/);
});
