import fc from 'fast-check';
import { expect, test } from 'vitest';
import { field, useLoader } from './support.ts';

// The first records of these files are sound, so DuckDB starts to read them by itself.

const { load, refusal } = useLoader();
const EARLY = 250;

test('however a CSV file ends, DuckDB gives what the records do', async () => {
  const fields = [field('a', 'STRING'), field('b', 'STRING')];
  const ending = fc.array(fc.constantFrom('y', 'y,z', ',', '"', '"q"', '\n', '\n', '\r\n', '\r', ' '), {
    maxLength: 6,
  });
  const outcome = (content, options) => load('a.csv', content, options).then(({ rows }) => rows.slice(EARLY), String);
  const agree = fc.asyncProperty(
    ending,
    fc.constantFrom('\n', '\r\n'),
    fc.constantFrom({}, { fields }),
    async (pieces, lineEnd, options) => {
      // DuckDB joins two quoted parts of a cell, which the records refuse, and drops spaces after a lone CR.
      fc.pre(!/" +"|\r /.test(pieces.join('')));
      const content = `a,b${lineEnd}${`x,x${lineEnd}`.repeat(EARLY)}${pieces.join('')}`;
      const byRecord = { ...options, csv: { preserveAsciiControlCharacters: false } };
      expect(await outcome(content, options)).toEqual(await outcome(content, byRecord));
    },
  );
  await fc.assert(agree, { seed: 3, numRuns: Number(process.env.RUNS ?? 100) });
}, 120_000);

test.each([
  ['a.csv', 'a,b\n', '1,x\n', 'Total,\n', /totals/],
  ['a.csv', 'a,b\n', '1,x\n', '2,"cut', /never closed/],
  ['a.json', '[\n', '{"a":1},\n', '{"a":2}', /"\]" should/],
  ['a.json', '[\n', '{"a":1},\n', '{"a":2}][{"a":3}]', /stands where/],
  ['a.json', '\n', '{"a":1}\n', '{"a":2', /not valid JSON/],
  ['a.json', '\n', '{"a":1}\n', '{"a":2,"a":3}', /Duplicate/],
])(
  'a late fault is named with its line (%#)',
  async (name, start, row, end, cause) => {
    // More than is decoded at once.
    const rows = 100_000;
    const message = await refusal(name, Buffer.concat([Buffer.from(start + row.repeat(rows)), Buffer.from(end)]));
    expect(message).toMatch(`line ${rows + 2}`);
    expect(message).toMatch(cause);
  },
  60_000,
);

test.each([
  ['x,31/01/2024,a', 'column "n": "x" is not'],
  ['1,31/13/2024,a', 'column "day"'],
  ['1,31/01/2024', '2 of 3 cells'],
])('the line of %s counts blank lines and line breaks in cells', async (bad, cause) => {
  const fields = [field('n', 'FLOAT64'), field('day', 'DATE'), field('note', 'STRING')];
  const sound = '1.5,31/01/2024,"say ""a"",\r\nb"\r\n\r\n 2e3,,\r\n'.repeat(EARLY);
  const message = await refusal('a.csv', `n,day,note\r\n${sound}${bad}\r\n${sound}`, { fields });
  expect(message).toMatch(new RegExp(`line ${EARLY * 4 + 2}\\b.*${cause}`));
});

test('a late byte that is not UTF-8 is refused', async () => {
  expect(await refusal('a.csv', Buffer.from(`a,b\n${'1,x\n'.repeat(100_000)}2,\xe9\n`, 'latin1'))).toMatch(
    /csv\.encoding/,
  );
});

test('a late value in another good spelling is no fault', async () => {
  const { rows } = await load('a.csv', `a;b\n${'1;x\n'.repeat(EARLY)}1,5;y\n`, {
    fields: [field('a', 'FLOAT64'), field('b', 'STRING')],
  });
  expect(rows.at(-1)).toEqual({ a: 1.5, b: 'y' });
});
