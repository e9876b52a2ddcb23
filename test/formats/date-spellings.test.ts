import fc from 'fast-check';
import { expect, test } from 'vitest';
import { field, useLoader } from './support.ts';

const { load, refusal } = useLoader();
const PAST_SAMPLE = 210;
const byRecord = { csv: { preserveAsciiControlCharacters: false } };
const csvOf = (first, ...last) =>
  `n,at\n${[...Array(PAST_SAMPLE).fill(first), ...last].map((cell) => `1,"${cell}"\n`).join('')}`;
const typed = (type) => ({ fields: [field('n', 'INT64'), field('at', type)] });

test.each([
  ['31/01/2024', {}, '2024-01-31'],
  ['1/31/2024', typed('DATE'), '2024-01-31'],
  ['2.1.2024', {}, '2024-01-02'],
  ['2024/01/31', {}, '2024-01-31'],
  ['31-JAN-2024', {}, '2024-01-31'],
  ['January 31, 2024', {}, '2024-01-31'],
  ['2024-01-31T13:45', {}, '2024-01-31T13:45:00.000000'],
  ['1/31/2024 12:05:09 AM', {}, '2024-01-31T00:05:09.000000'],
  ['31.01.2024 13:45', typed('TIMESTAMP'), '2024-01-31T13:45:00.000000Z'],
  ['01/02/2024', { dateFormat: 'DD/MM/YYYY' }, '2024-02-01'],
  ['20240131', { dateFormat: 'YYYYMMDD' }, '2024-01-31'],
])('DuckDB reads a column of %s by itself', async (cell, options, expected) => {
  const { rows, isDirect, tries } = await load('a.csv', csvOf(cell), options);
  expect([rows.at(-1).at, isDirect, tries]).toEqual([expected, true, 1]);
});

test.each([{}, typed('DATE')])('a late value decides whether the day comes first (%#)', async (options) => {
  for (const [last, first] of [
    ['13/02/2024', '2024-02-01'],
    ['02/13/2024', '2024-01-02'],
  ]) {
    const { rows, isDirect } = await load('a.csv', csvOf('01/02/2024', last), options);
    expect([rows[0].at, isDirect]).toEqual([first, true]);
  }
  const message = await refusal('a.csv', csvOf('01/01/2024', '01/02/2024'), options);
  expect(message).toMatch(`line ${PAST_SAMPLE + 2}, column "at": "01/02/2024" may have the day or the month first`);
});

test('a null marker that looks like a date decides nothing', async () => {
  const options = { csv: { nullMarkers: ['31/12/9999'] } };
  expect(await refusal('a.csv', csvOf('01/02/2024', '31/12/9999'), options)).toMatch('day or the month first');
});

test('however dates are spelled, DuckDB gives what the records do', async () => {
  const number = fc.constantFrom('1', '01', '2', '02', '12', '13', '29', '30', '0');
  const parts = fc.record({
    a: number,
    b: number,
    name: fc.constantFrom('Feb', 'MAY', 'sep', 'Sept', 'June'),
    hour: fc.constantFrom('0', '1', '09', '12', '13', '24'),
    half: fc.constantFrom('AM', 'pm'),
  });
  const day = fc.constantFrom('a/b/2023', 'a-b-2024', 'a.b.2024', '2024/a/b', 'a name 2024', 'name a, 2024');
  const clock = fc.constantFrom('', '', ' hour:05', 'Thour:05:59', ', hour:05 half');
  const options = fc.constantFrom({}, {}, typed('DATE'), typed('DATETIME'), typed('TIMESTAMP'), {
    dateFormat: 'DD/MM/YYYY',
  });
  const outcome = (content, given) =>
    load('a.csv', content, given).then(
      ({ rows, types }) => [types, rows.slice(PAST_SAMPLE - 1)],
      ({ code }) => code,
    );
  const agree = fc.asyncProperty(
    day,
    clock,
    fc.array(parts, { minLength: 2, maxLength: 3 }),
    options,
    async (dayForm, clockForm, values, given) => {
      const cells = values.map((value) => (dayForm + clockForm).replace(/name|hour|half|a|b/g, (part) => value[part]));
      const content = csvOf(...cells);
      expect(await outcome(content, given)).toEqual(await outcome(content, { ...given, ...byRecord }));
    },
  );
  await fc.assert(agree, { seed: 5, numRuns: Number(process.env.RUNS ?? 100) });
}, 300_000);
