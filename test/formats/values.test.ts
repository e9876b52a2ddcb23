import fc from 'fast-check';
import { expect, test } from 'vitest';
import { everyTypeFields, everyTypeRows } from '../support/every-type.ts';
import { field, useLoader } from './support.ts';

const { load, refusal } = useLoader();
const cellOf = (text) => (/[",;\n]|^$/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
const fileOf = (cells) => `k,v\n${cells.map((cell) => `x,${cell === null ? '' : cellOf(cell)}\n`).join('')}`;
const typed = (type, more) => ({ fields: [field('k', 'STRING'), field('v', type, more)] });

test.each([
  ['STRING', ['08123', '1']],
  ['STRING', ['0E0', '1E5']],
  ['STRING', ['0x1F', '1_000']],
  ['STRING', ['NA', 'x', '1']],
  ['STRING', ['+4712345678']],
  ['STRING', ['192.168.100.200']],
  ['STRING', ['1,2', '3,4']],
  ['STRING', ['01/02/24']],
  ['STRING', ['2023-02-29']],
  ['STRING', ['2024-01-01 00:00:00.123456789']],
  ['STRING', ['2024-01-01 00:00:00Z', '2024-01-01 00:00:00']],
  ['STRING', ['12:30', '3:15']],
  ['INT64', ['9007199254740993', '-9223372036854775808']],
  ['NUMERIC', ['9223372036854775808']],
  ['NUMERIC', ['9007199254740993', '0.5']],
  ['NUMERIC', ['12345678901234567.89']],
  ['BIGNUMERIC', ['0.12345678901234567890123']],
  ['FLOAT64', ['0.30000000000000004', '1.2', '1e-7']],
  ['BOOL', ['true', 'false']],
])('detection gives %s for %j, and keeps each', async (type, cells) => {
  const { types, column } = await load('a.csv', fileOf(cells));
  expect([types.v, column('v').map(String)]).toEqual([type, cells]);
});

test.each([
  ['1', '1.5', 'FLOAT64'],
  ['1', '007', 'STRING'],
  [null, '2024-01-31', 'DATE'],
  ['2024-01-31', '2024-02-30', 'STRING'],
  ['0.5', '0.12345678901234567891', 'BIGNUMERIC'],
])('after many of %j, a late %j makes the column %s', async (early, late, type) => {
  const { types, column } = await load('a.csv', fileOf([...Array(3000).fill(early), late]));
  expect([types.v, String(column('v')[3000])]).toEqual([type, late]);
});

test('an ambiguous date or number is refused unless the file settles it', async () => {
  expect(await refusal('a.csv', fileOf(['01/01/2024', '01/02/2024']))).toMatch(
    /line 3, column "v": "01\/02\/2024".*dateFormat/,
  );
  expect((await load('a.csv', 'a,b\n01/02/2024,13/02/2024\n')).rows[0].a).toBe('2024-02-01');
  expect(await refusal('a.csv', 'a;b\nx;1,200\n')).toMatch(/line 2, column "b": "1,200"/);
  expect((await load('a.csv', 'a;b\n1.200;0,5\n')).rows).toEqual([{ a: '1200', b: 0.5 }]);
  expect(await refusal('a.csv', 'a;b\n1.200;x\n')).toMatch(/line 2, column "a": "1.200".*decimalMark/);
});

test.each([
  ['INT64', '1.5'],
  ['INT64', '1.200'],
  ['INT64', '0x1F'],
  ['INT64', '9223372036854775808'],
  ['FLOAT64', '9007199254740993'],
  ['FLOAT64', '1e-999'],
  ['NUMERIC', '0.0000000001'],
  ['DATE', '2024-01-31 10:00:00'],
  ['DATE', '45322'],
  ['TIME', '24:00:00'],
  ['DATETIME', '2024-01-31 10:00:00+02:00'],
  ['TIMESTAMP', '2024-01-31 10:00:00.1234567'],
  ['BYTES', 'a'],
  ['GEOGRAPHY', 'POINT(1)'],
  ['JSON', '{a}'],
])('%s refuses %j rather than change it', async (type, cell) => {
  expect(await refusal('a.csv', fileOf([cell]), typed(type))).toMatch(`line 2, column "v": "${cell}"`);
});

test.each([
  ['INT64', '12.0', '12'],
  ['FLOAT64', '1.000000000000000056e-01', 0.1],
  ['BOOL', 'Yes', true],
  ['DATE', '2024-01-31 00:00:00', '2024-01-31'],
  ['TIMESTAMP', '1/31/2024 1:45 PM', '2024-01-31T13:45:00.000000Z'],
  ['RANGE', '[2024-01-01, UNBOUNDED)', { start: '2024-01-01', end: null }],
  ['GEOGRAPHY', '{"type":"Point","coordinates":[1.50,2]}', 'POINT(1.5 2)'],
])('%s takes %j', async (type, cell, value) => {
  expect((await load('a.csv', fileOf([cell]), typed(type))).column('v')).toEqual([value]);
});

test('every type loads exactly from CSV and from JSON', async () => {
  const text = (value, { type }) => (typeof value === 'string' && type !== 'JSON' ? value : JSON.stringify(value));
  const line = (row) =>
    everyTypeFields.map((each) => (row[each.name] === null ? '' : cellOf(text(row[each.name], each))));
  const csv = [everyTypeFields.map(({ name }) => name), ...everyTypeRows.map(line)].join('\n');
  expect((await load('a.csv', csv, { fields: everyTypeFields })).rows).toEqual(everyTypeRows);
  expect((await load('a.json', JSON.stringify(everyTypeRows), { fields: everyTypeFields })).rows).toEqual(
    everyTypeRows,
  );
});

test('whatever DuckDB reads by itself, it reads as the records do', async () => {
  const samples = {
    INT64: ['1', '-20', '007', '-', '1.0', '1e3', '9223372036854775808'],
    FLOAT64: [
      '1.5',
      '-0',
      '.',
      '5.',
      '1.2.3',
      '1e+100',
      'nan',
      'inf',
      '0.30000000000000004',
      '1,5',
      '1.200',
      '1234567890123456.0',
    ],
    NUMERIC: ['1.5', '-0.000000001', '0.0000000001', '12345678901234567890', '1,5'],
    DATE: ['2024-02-29', '2023-02-29', '0000-01-01', '2024-1-2'],
    DATETIME: ['2024-01-31 23:59:59', '2024-01-31T24:00:00', '2024-01-31 01:02:03.5', '2024-01-31'],
    TIMESTAMP: ['2024-01-31 23:59:59Z', '2024-01-31T01:00:00+05:30', '2024-01-31 01:00:00 UTC', '2024-01-31 01:00:00'],
    BOOL: ['true', 'FALSE', 't'],
    STRING: ['x', ' x', 'a\nb', '5" x', 'a;b'],
  };
  const files = fc.constantFrom(...Object.keys(samples)).chain((type) =>
    fc.record({
      options: fc.constantFrom({}, typed(type)),
      cells: fc.array(fc.constantFrom(null, '', ...samples[type]), { minLength: 1, maxLength: 2 }),
      delimiter: fc.constantFrom(',', ';'),
    }),
  );
  const outcome = (content, options) =>
    load('a.csv', content, options).then(({ json, types }) => [json, types], String);
  const agree = fc.asyncProperty(files, async ({ options, cells, delimiter }) => {
    const content = fileOf(cells).replace(/^([kx]),/gm, `$1${delimiter}`);
    const byRecord = { ...options, csv: { preserveAsciiControlCharacters: false } };
    expect(await outcome(content, options)).toEqual(await outcome(content, byRecord));
  });
  await fc.assert(agree, { seed: 7, numRuns: Number(process.env.RUNS ?? 100) });
}, 120_000);
