import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { parseValue } from '../../src/plan/values/parse.ts';
import { everyTypeFields, everyTypeRows } from '../support/every-type.ts';
import { failureOf, param, startProject } from './sql-project.ts';

const { prepare, query, stop } = await startProject();
afterAll(stop);

test('values of every type, nulls and empty lists come back as they went in, with their types', async () => {
  const sql = `SELECT ${everyTypeFields.map(({ name }) => `$${name} AS "${name}"`).join(', ')}`;
  const kinds = (fields) => fields.map(({ type, mode }) => [type, mode === 'REPEATED']);
  for (const row of everyTypeRows) {
    const params = everyTypeFields.map(({ name, ...type }) => ({
      name,
      type,
      value: parseValue(row[name], type, name),
    }));
    expect(await query(sql, { params })).toEqual([row]);
    expect(kinds((await prepare(sql, { params })).relation.fields)).toEqual(kinds(everyTypeFields));
  }
});

test.each([
  ['SELECT id AS v FROM shop.orders WHERE day > ? AND id<?', [param('STRING', '2024-01-01'), param('INT64', '9')], '2'],
  ['SELECT id AS v FROM shop.orders ORDER BY id LIMIT $2 OFFSET $1', [param('INT64', '2'), param('INT64', '1')], '3'],
  ['SELECT $N + $n AS v', [param('INT64', '2', 'n')], '4'],
  ['SELECT round(1.26::DOUBLE, ?::INT) AS v', [param('INT64', '1')], 1.3],
  [
    'SELECT ?::DATE + INTERVAL (?) DAY AS v',
    [param('DATE', '2024-01-01'), param('INT64', '1')],
    '2024-01-02T00:00:00.000000',
  ],
  ['SELECT id AS v FROM shop.orders WHERE id IN $ids', [param('INT64', ['2'], 'ids', { mode: 'REPEATED' })], '2'],
  ['SELECT v FROM unnest(?) t(v)', [param('DATE', ['2024-01-01'], undefined, { mode: 'REPEATED' })], '2024-01-01'],
  [
    'SELECT $a."$digits" AS v WHERE $a."$units" > $b."$units"',
    [param('BIGNUMERIC', '10.5', 'a'), param('BIGNUMERIC', '9', 'b')],
    '10.5',
  ],
  ['SELECT count(*) AS v FROM range(?)', [param('INT64', '4')], '4'],
  [
    'SELECT $r."$start" AS v',
    [param('RANGE', { start: '2024-01-01', end: null }, 'r', { rangeOf: 'DATE' })],
    '2024-01-01',
  ],
])('%s', async (sql, params, v) => {
  expect(await query(sql, { params })).toEqual([{ v }]);
});

test('a column whose type depends on a value has the right one each time', async () => {
  const pick = (name) => query("SELECT struct_extract({a: 1, b: 'x'}, ?) AS v", { params: [param('STRING', name)] });
  expect([await pick('a'), await pick('b')]).toEqual([[{ v: '1' }], [{ v: 'x' }]]);
});

test('an unnamed parameter column shows none of the generated SQL', async () => {
  expect(await query('SELECT ?', { params: [param('DATE', '2024-01-01')] })).toEqual([{ f0_: '2024-01-01' }]);
});

test('text stays text, as a parameter or in any kind of quotes', async () => {
  const unit = fc.constantFrom(...'\'"\\;?$()é\n\u00a0', '--', '/*', '*/', '$$', '$1');
  const roundTrips = async (text) => {
    const escaped = text.replace(/['\\]/g, '\\$&');
    const sql = `SELECT ? AS a, '${text.replaceAll("'", "''")}' AS b, $q$${text}$q$ AS c, E'${escaped}' AS d`;
    const [{ a, b, c, d }] = await query(sql, { params: [param('STRING', text)] });
    expect([a, b, c, d.replaceAll('\u00a0', ' ')]).toEqual([text, text, text, text.replaceAll('\u00a0', ' ')]);
  };
  await fc.assert(fc.asyncProperty(fc.string({ unit }), roundTrips), { seed: 1, numRuns: 60 });
}, 30_000);

test('positions after a parameter are in the caller’s text', async () => {
  const failure = await failureOf(query('SELECT ?, nope', { params: [param('INTERVAL', '0-0 1 0:0:0')] }));
  expect(failure).toMatchObject({ code: 'INVALID_QUERY', position: { line: 1, column: 11 } });
});

test.each([
  ['SELECT ?, ?', [param('BOOL', true)], /number 2 has no value/],
  ['SELECT $a', [param('BOOL', true)], /"a" has no value/],
  ['SELECT ?', [param('BOOL', true, 'a')], /number 1 has no value/],
  ['SELECT @a', [param('BOOL', true, 'a')], /does not use parameter "a"/],
  ['SELECT $a, ?', [param('BOOL', true, 'a')], /mixes/],
  ['SELECT $a', [param('BOOL', true, 'a'), param('BOOL', true)], /some do not/],
  ['SELECT $a', [param('BOOL', true, 'a'), param('BOOL', true, 'A')], /twice/],
])('%s with the wrong parameters is bad input', async (sql, params, message) => {
  expect(await failureOf(query(sql, { params }))).toMatchObject({
    code: 'BAD_INPUT',
    message: expect.stringMatching(message),
  });
});
