import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isOrdered, scalar } from '../../src/plan/field.ts';
import { columnOf } from '../../src/plan/plan.ts';
import { googleSqlLiteral, rowRestrictionSql } from '../../src/sql/googlesql-literal.ts';
import { checkRestriction } from '../../src/sql/googlesql-restriction.ts';
import { googleSql } from '../../src/sql/googlesql.ts';
import { parseValue } from '../../src/plan/values/parse.ts';
import { evaluateExpression, evaluateQuery } from '../support/double/index.ts';
import { everyTypeFields, everyTypeRows } from '../support/every-type.ts';
import { field } from './harness.ts';

const seeded = { seed: 20_240_131, numRuns: 40 };
const pieces = [
  "'",
  '"',
  "'''",
  '`',
  '\\',
  '\\u0041',
  '\n',
  '\r',
  '\0',
  '\u2028',
  '--',
  '/*',
  '*/',
  '#',
  ';',
  '@p',
  '?',
];
const awkward = fc.string({
  unit: fc.oneof(
    fc.constantFrom(...pieces, ') OR (', '$&', '🦆'),
    fc.string({ unit: 'binary', minLength: 1, maxLength: 1 }),
  ),
  maxLength: 8,
});
const instant = fc
  .date({ min: new Date('0001-01-01'), max: new Date('9999-12-31'), noInvalidDate: true })
  .map((date) => date.toISOString().replace('Z', '007Z'));
const decimal = (whole, scale) =>
  fc
    .tuple(fc.bigInt(-(10n ** whole) + 1n, 10n ** whole - 1n), fc.bigInt(0n, 10n ** scale - 1n))
    .map((parts) => parts.join('.'));

const ARBITRARIES = {
  STRING: awkward,
  BYTES: fc.uint8Array().map((bytes) => Buffer.from(bytes).toString('base64')),
  INT64: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map(String),
  FLOAT64: fc.double().map((value) => (Number.isFinite(value) ? value || 0 : String(value))),
  NUMERIC: decimal(29n, 9n),
  BIGNUMERIC: decimal(38n, 38n),
  TIMESTAMP: instant,
  DATETIME: instant.map((text) => text.slice(0, -1)),
  DATE: instant.map((text) => text.slice(0, 10)),
  TIME: instant.map((text) => text.slice(11, -1)),
};

async function expectRoundTrip(values, type) {
  const literals = values.map((value) => googleSqlLiteral(value, scalar(type)));
  expect(await evaluateExpression(`[${literals.join(', ')}]`)).toEqual(values);
}

test.each(Object.keys(ARBITRARIES))('any %s literal means its value to the evaluator', (type) => {
  const values = fc.array(
    ARBITRARIES[type].map((input) => parseValue(input, scalar(type), '')),
    { minLength: 1 },
  );
  return fc.assert(
    fc.asyncProperty(values, (cells) => expectRoundTrip(cells, type)),
    seeded,
  );
});

test.each(everyTypeFields.filter(isOrdered))('the extremes of $name are literals too', ({ name, type }) => {
  const values = everyTypeRows.map((row) => row[name]).filter((value) => value !== null);
  return expectRoundTrip(values, type);
});

test('a restriction over an awkward name matches its own value alone, and is one balanced expression', () => {
  const name = awkward.filter((text) => text.length > 0).map((text) => `c${text}`);
  const property = fc.asyncProperty(name, awkward, async (column, value) => {
    const where = rowRestrictionSql({ kind: 'in', column: columnOf(field(column, 'STRING')), values: [value] });
    checkRestriction(where);
    const params = [value, `${value}x`].map((text, index) => ({
      name: `p${index}`,
      parameterType: { type: 'STRING' },
      parameterValue: { value: text },
    }));
    const from = `(SELECT text AS ${googleSql.quote(column)}, n FROM UNNEST([@p0, @p1]) text WITH OFFSET n)`;
    expect(await evaluateQuery(`SELECT n FROM ${from} WHERE ${where}`, params)).toEqual([{ n: '0' }]);
  });
  return fc.assert(property, seeded);
});

test.each([
  'a = \')\' AND b = "("',
  "a = '''it's ) ;\n''' OR b = r'\\')'",
  '`a;)` IN (1, 2) -- ) trailing',
  'a[OFFSET(0)] = 1 /* ; @x ) */ # ?',
  "a = '' AND b = ''",
])('the restriction %j is accepted', (text) => expect(() => checkRestriction(text)).not.toThrow());

test.each([
  ['TRUE) OR (TRUE', /closes nothing/, 5],
  ['(a = 1', /never closed/, 1],
  ['(a]', /closes nothing/, 3],
  ['a = 1; DROP TABLE t', /semicolon/, 6],
  ['a = @_p1', /parameters/, 5],
  ['a = ?', /parameters/, 5],
  ["a = r'\\'", /never closed/, 6],
  ["a = 'x\n'", /never closed/, 5],
  ['a /* open', /never ends/, 3],
  ['a -- note\r) OR (b', /closes nothing/, 11],
  [' -- nothing', /empty/, 1],
])('the restriction %j is refused with its position', (text, message, column) => {
  const details = expect.objectContaining({ position: { line: 1, column } });
  expect(() => checkRestriction(text)).toThrow(
    expect.objectContaining({ message: expect.stringMatching(message), details }),
  );
});
