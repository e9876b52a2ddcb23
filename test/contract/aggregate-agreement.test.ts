import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Session } from '../../src/duckdb/session.ts';
import { aggregate, walkGroups } from '../plan/aggregate-client.ts';
import { naiveGroups } from '../plan/naive-groups.ts';
import { apart, together } from '../plan/panels-client.ts';
import { bigQueryTarget, column, embeddedTarget, useTarget } from '../support/targets.ts';

const SEED = 20_240_331;
/** Around the clock changes of Berlin, Havana (at midnight), São Paulo (skipping midnight) and Lord Howe (by half an hour). */
const CHANGES = [
  '2024-03-31T01:00Z',
  '2024-10-27T01:00Z',
  '2024-11-03T05:00Z',
  '2018-11-04T03:00Z',
  '2024-04-06T15:00Z',
  '1969-12-31T23:00Z',
];
const INSTANTS = CHANGES.flatMap((at) =>
  [-61, -1, 0, 29, 59, 600].map((minutes) =>
    new Date(Date.parse(at) + minutes * 60_000 + 1).toISOString().replace('Z', '001Z'),
  ),
);
const ZONES = [
  'UTC',
  'Europe/Berlin',
  'America/Havana',
  'America/Sao_Paulo',
  'Australia/Lord_Howe',
  'Asia/Kolkata',
  '+05:45',
  '-08:00',
];
const BUCKETS = ['MINUTE', 'HOUR', 'DAY', 'WEEK', 'ISOWEEK', 'MONTH', 'QUARTER', 'YEAR'];
const VALUES = {
  BOOL: [true, false],
  INT64: ['-7', '0', '1', '2', '9007199254740993'],
  FLOAT64: ['NaN', '-Infinity', 'Infinity', -0, 0, -1.5, -1.5, 0.25, 0.25, 3, 3, 8, 8],
  NUMERIC: ['-0.000000001', '0', '0.000000002', '9.5', '-10', '99999999999999999999999.999999999'],
  BIGNUMERIC: ['-10', '-9.5', '0', `0.${'0'.repeat(37)}1`, `5${'0'.repeat(35)}`],
  STRING: ['', 'a', 'A', 'é', "it's"],
  DATE: ['1969-12-28', '2023-12-31', '2024-01-01', '2024-01-06', '2024-02-29', '9999-12-31'],
  DATETIME: INSTANTS.map((at) => at.slice(0, -1)),
  TIMESTAMP: INSTANTS,
};
const scalars = Object.keys(VALUES).map((type) => column(type.toLowerCase(), type));
const members = [column('label', 'STRING'), column('price', 'NUMERIC')];
const fields = [
  ...scalars,
  column('nested', 'STRUCT', { fields: members }),
  column('items', 'STRUCT', { mode: 'REPEATED', fields: members }),
];

const recordOf = (of) =>
  fc.record(Object.fromEntries(of.map((field) => [field.name, cellOf(field)])), { noNullPrototype: true });
function cellOf(field) {
  const value = field.fields ? recordOf(field.fields) : fc.constantFrom(...VALUES[field.type]);
  return field.mode === 'REPEATED' ? fc.array(value, { maxLength: 3 }) : fc.option(value);
}
const rows = fc.sample(recordOf(fields), { seed: SEED, numRuns: 70, unbiased: true });
const embedded = useTarget(() => embeddedTarget({ mixed: { fields, rows } }));
const bigQuery = useTarget(() => bigQueryTarget({ mixed: { fields, rows } }));

const TYPES = Object.fromEntries([
  ...scalars.map(({ name, type }) => [name, type]),
  ...['nested', 'items'].flatMap((parent) => members.map(({ name, type }) => [`${parent}.${name}`, type])),
]);

function requestOf(unnest) {
  const paths = Object.keys(TYPES).filter((path) => unnest || !path.startsWith('items'));
  const ofType = (...types) => fc.constantFrom(...paths.filter((path) => types.includes(TYPES[path])));
  const anyPath = fc.constantFrom(...paths);
  const where = fc.option(
    ofType('STRING', 'BOOL', 'INT64', 'NUMERIC').chain((path) =>
      fc.record({ column: fc.constant(path), neq: fc.constantFrom(...VALUES[TYPES[path]]) }),
    ),
    { nil: undefined, freq: 2 },
  );
  const key = fc.oneof(
    fc.record({ column: anyPath }),
    fc.record({ column: ofType('DATE', 'DATETIME'), bucket: fc.constantFrom(...BUCKETS.slice(2)) }),
    fc.record({
      column: ofType('DATETIME', 'TIMESTAMP'),
      bucket: fc.constantFrom(...BUCKETS),
      timeZone: fc.constantFrom(...ZONES),
    }),
  );
  const measure = fc.oneof(
    fc.record({ function: fc.constant('COUNT'), where }),
    fc.record({ function: fc.constantFrom('COUNT', 'COUNT_DISTINCT', 'MIN', 'MAX'), column: anyPath, where }),
    fc.record({ function: fc.constant('SUM'), column: ofType('INT64', 'FLOAT64', 'NUMERIC', 'BIGNUMERIC'), where }),
    fc.record({ function: fc.constantFrom('AVG', 'STDDEV'), column: ofType('INT64', 'FLOAT64', 'NUMERIC'), where }),
    fc.record({
      function: fc.constant('APPROX_QUANTILE'),
      column: anyPath,
      quantile: fc.constantFrom(0, 0.1, 0.5, 0.95, 1),
      where,
    }),
  );
  const named = (prefix) => (list) => list.map((each, index) => ({ ...each, as: prefix + index }));
  return fc.record({
    unnest: fc.constant(unnest),
    where,
    groupBy: fc.array(key, { maxLength: 2 }).map(named('k')),
    measures: fc.array(measure, { minLength: 2, maxLength: 5 }).map(named('m')),
  });
}

/** Floats that were summed may differ in their last digits. */
function expectSame(found, expected) {
  const isClose = (a, b) =>
    typeof a === 'number' && typeof b === 'number' && a !== b && Math.abs(a - b) <= 1e-9 * Math.abs(b);
  const settled = found.map((row, index) =>
    Object.fromEntries(
      Object.entries(row).map(([name, value]) => [
        name,
        isClose(value, expected[index]?.[name]) ? expected[index][name] : value,
      ]),
    ),
  );
  expect(settled).toEqual(expected);
}

async function expectAgreement(request) {
  const expected = naiveGroups(rows, TYPES, request);
  const [local, queried] = await Promise.all([
    walkGroups(embedded, 'mixed', { ...request, first: 17 }),
    aggregate(bigQuery, 'mixed', { ...request, first: 1000 }),
  ]);
  expectSame(queried.rows, expected);
  expectSame(local, expected);
  return expected.length;
}

test('random aggregates agree between DuckDB, GoogleSQL and a naive reference', async () => {
  const sizes = new Set();
  const agree = fc.asyncProperty(fc.constantFrom(undefined, 'items').chain(requestOf), async (request) => {
    sizes.add(await expectAgreement(request));
  });
  await fc.assert(agree, { seed: SEED, numRuns: 120, endOnFailure: true });
  expect(sizes.size).toBeGreaterThan(15);
}, 180_000);

test('random panels give the same pages together as apart', async () => {
  const pageOf = (request) =>
    fc
      .record({
        request: fc.constant(request),
        first: fc.constantFrom(0, 1, 3, 200),
        // Floats that were summed could change places.
        order: fc.option(fc.constantFrom(...request.groupBy, { as: 'n' })),
        direction: fc.constantFrom('ASC', 'DESC'),
        nulls: fc.constantFrom(undefined, 'FIRST', 'LAST'),
        having: fc.option(fc.record({ column: fc.constant('n'), gt: fc.nat(4) }), { nil: undefined, freq: 2 }),
        measureCount: fc.nat(3),
        selection: fc.constantFrom('rows', 'rows totalCount pageInfo { hasNextPage endCursor }'),
      })
      .map(({ request: { measures, ...grouping }, order, direction, nulls, measureCount, ...paging }) => ({
        ...grouping,
        ...paging,
        measures: [{ as: 'n', function: 'COUNT' }, ...measures.slice(0, measureCount)],
        orderBy: order ? [{ column: order.as, direction, nulls }] : undefined,
      }));
  const dashboard = fc
    .constantFrom(undefined, 'items')
    .chain((unnest) => fc.array(requestOf(unnest).chain(pageOf), { minLength: 5, maxLength: 5 }))
    .map((panels) => panels.map((panel) => ({ ...panel, where: panels[0].where })));
  const uncached = { maxStalenessMs: 0 };
  const dashboards = fc.sample(dashboard, { seed: SEED, numRuns: 14, unbiased: true });
  // A shared statement that failed would go unseen, since its panels then run alone.
  const shared = { begun: 0, ended: 0 };
  const { chunks } = Session.prototype;
  const spy = vi.spyOn(Session.prototype, 'chunks').mockImplementation(async function* (query, streaming) {
    const count = Number(query.sql.includes('GROUPING SETS'));
    shared.begun += count;
    yield* chunks.call(this, query, streaming);
    shared.ended += count;
  });
  onTestFinished(() => spy.mockRestore());

  for (const target of [embedded, bigQuery]) {
    for (const given of dashboards) {
      let panels = given.map((panel) => ({ ...panel, options: uncached }));
      for (let turn = 0; turn < 2 && panels.length > 0; turn++) {
        const jobs = target.double?.log.queries.length;
        const found = await together(target, target.id('mixed'), panels);
        if (target.double) expect(target.double.log.queries.length - jobs).toBe(1 - turn);
        // A longer first page holds the second, with no cursor.
        const plain = panels.map((panel) => ({ ...panel, after: undefined, first: (turn + 1) * panel.first }));
        for (const [n, { rows, totalCount, pageInfo }] of (await apart(target, target.id('mixed'), plain)).entries()) {
          expectSame(found[n].rows, rows.slice(turn * panels[n].first));
          expect([found[n].totalCount, found[n].pageInfo?.hasNextPage]).toEqual([totalCount, pageInfo?.hasNextPage]);
        }
        panels = panels
          .map((panel, n) => ({ ...panel, after: found[n].pageInfo?.endCursor }))
          .filter(({ after }) => after);
      }
    }
  }
  expect(shared.begun).toBeGreaterThan(dashboards.length);
  expect(shared.ended).toBe(shared.begun);
}, 120_000);

test.each(ZONES)('every bucket in %s agrees across clock changes', async (timeZone) => {
  const groupBy = BUCKETS.map((bucket) => ({ column: 'timestamp', bucket, timeZone, as: bucket }));
  await expectAgreement({ groupBy, measures: [{ as: 'n', function: 'COUNT' }] });
});
