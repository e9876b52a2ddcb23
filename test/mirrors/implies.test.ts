import fc from 'fast-check';
import { expect, test } from 'vitest';
import { implies } from '../../src/mirrors/implies.ts';
import { bindFilter } from '../../src/plan/filter.ts';
import { embeddedTarget, useTarget } from '../support/targets.ts';
import { filtersOn, scalars, SEED, VALUES } from './samples.ts';

const rows = Array.from({ length: 8 }, (_, index) =>
  Object.fromEntries(scalars.map(({ name, type }) => [name, VALUES[type][index] ?? null])),
);
const target = useTarget(() => embeddedTarget({ values: { fields: scalars, rows } }));
const bind = (filter) => bindFilter(filter, { owner: 'values', fields: scalars });
const follows = (given, wanted) => implies(bind(given), bind(wanted));

test.each(scalars)(
  'where one filter on $type is said to imply another, no row passes the first alone',
  async (field) => {
    const pairs = fc.sample(fc.tuple(filtersOn([field]), filtersOn([field])), {
      seed: SEED,
      numRuns: 1500,
      unbiased: true,
    });
    const proven = pairs.filter(([given, wanted]) => follows(given, wanted));
    expect(proven.length).toBeGreaterThan(50);
    const measures = proven.flatMap(([given, wanted], index) => [
      { as: `given${index}`, function: 'COUNT', where: given },
      { as: `both${index}`, function: 'COUNT', where: { and: [given, wanted] } },
    ]);
    const query = `query($measures: [Measure!]!) { aggregate(table: "${target.id('values')}", measures: $measures) { rows } }`;
    const [counts] = (await target.data(query, { measures })).aggregate.rows;
    expect(proven.filter((_, index) => counts[`given${index}`] !== counts[`both${index}`])).toEqual([]);
  },
);

test.each([
  [{ column: 'date', gte: '2024-02-01', lt: '2024-03-01' }, { column: 'DATE', gte: '2024-01-01' }, true],
  [{ column: 'timestamp', gte: '2024-01-01T01:00:00+02:00' }, { column: 'timestamp', gte: '2024-01-01' }, false],
  [{ column: 'int64', gt: 10 }, { column: 'int64', gt: 9 }, true],
  [{ column: 'int64', gte: 9 }, { column: 'int64', gt: 9 }, false],
  [{ column: 'int64', gt: 10 }, { column: 'numeric', gt: 9 }, false],
  [{ column: 'string', eq: 'a' }, { column: 'string', in: ['a', 'b'] }, true],
  [{ column: 'string', eq: 'a', ignoreCase: true }, { column: 'string', in: ['a', 'b'] }, false],
  [{ column: 'string', in: ['a', 'b'] }, { column: 'string', neq: 'c' }, true],
  [{ column: 'string', startsWith: 'a' }, { column: 'string', isNull: false }, true],
  [{ column: 'string', notIn: [] }, { column: 'string', isNull: false }, false],
  [{ column: 'string', like: 'a%', and: [{ column: 'bool', eq: true }] }, { column: 'string', like: 'a%' }, true],
])('%j implies %j: %s', (given, wanted, expected) => {
  expect(follows(given, wanted)).toBe(expected);
});
