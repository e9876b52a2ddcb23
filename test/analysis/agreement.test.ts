import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { bigQueryTarget, column, embeddedTarget, useTarget } from '../support/targets.ts';
import { ask, walk } from './client.ts';
import { referenceRows } from './reference.ts';

const SEED = Number(process.env.SEED ?? 20_240_331);
const [HOUR, DAY] = [3_600_000, 86_400_000];
/** Clock changes in Berlin and, at midnight, in Havana; a leap day; and the ends of long months. */
const MOMENTS = [
  '2024-03-31T01:00Z',
  '2024-03-10T05:00Z',
  '2024-02-29T23:00Z',
  '2024-01-31T12:00Z',
  '2023-10-29T01:00Z',
  '2023-11-05T05:00Z',
].map(Date.parse);
const SPELLINGS = { at: 27, local: 26, day: 10 };
const spelled = (ms, time) => new Date(ms).toISOString().replace('Z', '000Z').slice(0, SPELLINGS[time]);
const TYPES = {
  at: 'TIMESTAMP',
  local: 'DATETIME',
  day: 'DATE',
  country: 'STRING',
  user: 'INT64',
  units: 'INT64',
  price: 'NUMERIC',
  score: 'FLOAT64',
};

const maybe = (...values) => fc.option(fc.constantFrom(...values), { freq: 8 });
const sometimes = (arbitrary, freq = 2) => fc.option(arbitrary, { nil: undefined, freq });
const rows = fc
  .sample(
    fc.record({
      moment: fc.option(fc.constantFrom(...MOMENTS), { freq: 20 }),
      hours: fc.constantFrom(-50, -25, -24, -1.5, -1, -0.5, 0, 0.5, 1, 3, 22.5, 23, 24, 47),
      country: maybe('DE', 'FR', 'US', ''),
      user: maybe('1', '2', '3', '4', '5', '6'),
      units: maybe('-7', '0', '1', '2', '10', '19'),
      price: maybe('-2.5', '0', '0.000000001', '9.99', '10', '31.25'),
      score: maybe(-1.5, 0, 0.25, 3, 8),
    }),
    { seed: SEED, numRuns: 90, unbiased: true },
  )
  .map(({ moment, hours, ...row }) => ({
    ...row,
    ...Object.fromEntries(Object.keys(SPELLINGS).map((time) => [time, moment && spelled(moment + hours * HOUR, time)])),
  }));
const owners = [
  ['1', 'gold', '100'],
  ['2', 'gold', '100'],
  ['3', 'free', '7.5'],
  ['4', null, null],
  ['9', 'free', '1'],
].map(([id, tier, credit]) => ({ id, tier, credit }));
const tables = {
  sales: { fields: Object.entries(TYPES).map(([name, type]) => column(name, type)), rows },
  owners: { fields: [column('id', 'INT64'), column('tier', 'STRING'), column('credit', 'NUMERIC')], rows: owners },
};
const joined = rows.map((row) => {
  const owner = owners.find(({ id }) => id === row.user);
  return { ...row, 'owner.tier': owner?.tier ?? null, 'owner.credit': owner?.credit ?? null };
});
const exposeIn = (project) => [
  { table: `${project}.data.sales`, relations: { owner: { table: `${project}.data.owners`, on: { user: 'id' } } } },
];
const embedded = useTarget(() => embeddedTarget(tables, { expose: exposeIn('local') }));
const bigQuery = useTarget(() =>
  bigQueryTarget(tables, {
    expose: exposeIn('test-project'),
    mirrors: Object.keys(tables).map((name) => ({ table: `test-project.data.${name}` })),
    cache: { results: false },
  }),
);

/** For each bucket: the shifts and the periods that are made of it. */
const STEPS = {
  HOUR: [
    [
      [5, 'HOUR'],
      [1, 'DAY'],
    ],
    ['DAY'],
  ],
  DAY: [
    [
      [1, 'DAY'],
      [3, 'WEEK'],
      [1, 'MONTH'],
      [2, 'MONTH'],
    ],
    ['ISOWEEK', 'MONTH'],
  ],
  WEEK: [[[3, 'WEEK']], ['WEEK']],
  MONTH: [
    [
      [1, 'MONTH'],
      [1, 'QUARTER'],
    ],
    ['QUARTER', 'YEAR'],
  ],
  none: [
    [
      [1, 'DAY'],
      [1, 'MONTH'],
    ],
    [],
  ],
};
const FUNCTIONS = [
  ['COUNT'],
  ['COUNT', 'price'],
  ['COUNT_DISTINCT', 'user'],
  ['COUNT_DISTINCT', 'country'],
  ['SUM', 'price'],
  ['SUM', 'units'],
  ['SUM', 'score'],
  ['AVG', 'price'],
  ['AVG', 'units'],
  ['MIN', 'price'],
  ['MAX', 'country'],
  ['STDDEV', 'score'],
  ['APPROX_QUANTILE', 'units'],
  ['SUM', 'owner.credit'],
  ['COUNT', 'owner.tier'],
];

const questions = fc
  .record({
    time: fc.constantFrom('at', 'at', 'at', 'local', 'day'),
    bucket: fc.constantFrom('HOUR', 'DAY', 'DAY', 'DAY', 'WEEK', 'MONTH', 'none'),
  })
  .filter(({ time, bucket }) => time !== 'day' || bucket !== 'HOUR')
  .chain(({ time, bucket }) => {
    const [shifts, periods] = STEPS[bucket];
    const neq = sometimes(fc.constantFrom({ column: 'country', neq: 'FR' }, { column: 'units', neq: '0' }));
    const window = fc.constantFrom(
      { last: 2 },
      { last: 7 },
      { cumulative: true },
      ...periods.map((toDate) => ({ toDate })),
    );
    const measure = fc.record({
      what: fc.constantFrom(...FUNCTIONS),
      where: neq,
      window: bucket === 'none' ? fc.constant(undefined) : sometimes(window),
      shift: sometimes(fc.constantFrom(...shifts).map(([by, unit]) => ({ by, unit }))),
      isAcross: fc.constantFrom(false, false, true),
    });
    const key = fc.oneof(
      fc.record({
        column: fc.constantFrom('country', 'owner.tier', 'score'),
        top: sometimes(fc.constantFrom(1, 2).map((first) => ({ first, by: 'n' }))),
      }),
      fc.record({
        column: fc.constantFrom('units', 'price', 'score'),
        bin: fc.constantFrom(5, 10),
        fill: fc.boolean(),
      }),
      fc.record({
        column: fc.constant(time),
        part: fc.constantFrom(...(time === 'day' ? [] : ['HOUR']), 'DAYOFWEEK', 'DAY', 'ISOWEEK', 'MONTH', 'QUARTER'),
        fill: fc.boolean(),
      }),
    );
    return fc.record({
      time: fc.constant(time),
      bucket: fc.constant(bucket),
      zone: fc.constantFrom('UTC', 'Europe/Berlin', 'Europe/Berlin', 'America/Havana', '+05:30'),
      moment: fc.constantFrom(...MOMENTS),
      before: fc.constantFrom(2 * HOUR, 25 * HOUR, ...(bucket === 'HOUR' ? [] : [undefined, 31 * DAY + HOUR])),
      after: fc.constantFrom(HOUR, 23 * HOUR, ...(bucket === 'HOUR' ? [] : [undefined, 30 * DAY])),
      other: neq,
      keys: fc.array(key, { maxLength: bucket === 'none' ? 2 : 1 }),
      fill: fc.boolean(),
      measures: fc.array(measure, { minLength: 1, maxLength: 3 }),
      totals: fc.boolean(),
    });
  })
  .map(({ time, bucket, zone, moment, before, after, keys, fill, measures, ...rest }) => {
    const own = keys
      .toSorted((a, b) => Number(!a.top) - Number(!b.top))
      .map((key) => ({ ...key, timeZone: key.part && zone }));
    const groupBy = [...own, ...(bucket === 'none' ? [] : [{ column: time, bucket, timeZone: zone, fill }])].map(
      (key, index) => ({ ...key, as: `k${index}` }),
    );
    const canShift = !keys.some(({ part }) => part) && (bucket !== 'none' || before || after);
    const taken = measures.map(({ what: [name, of], shift, isAcross, ...measure }, index) => ({
      ...measure,
      as: `m${index}`,
      function: name,
      column: of,
      quantile: name === 'APPROX_QUANTILE' ? 0.5 : undefined,
      shift: canShift && shift ? { ...shift, timeZone: zone } : undefined,
      across: isAcross && own.length > 0 ? [`k${own.length - 1}`] : undefined,
    }));
    const work = ({ n, users }) => (users === '0' ? null : (n - 1) / users);
    return {
      ...rest,
      time,
      zone,
      from: before && spelled(moment - before, time),
      to: after && spelled(moment + after + (time === 'day' ? DAY : 0), time),
      groupBy,
      measures: [
        { as: 'n', function: 'COUNT' },
        { as: 'users', function: 'COUNT', column: 'user' },
        { as: 'ratio', formula: '(n - 1) / users', work },
        ...taken,
      ],
    };
  });

/** Floats that were summed may differ in their last digits. */
function expectSame(found, expected, engine) {
  const settle = (value, right) =>
    typeof value === 'number' && typeof right === 'number' && Math.abs(value - right) <= 1e-9 ? right : value;
  const settled = found.map((row, index) =>
    Object.fromEntries(Object.entries(row).map(([name, value]) => [name, settle(value, expected[index]?.[name])])),
  );
  expect({ [engine]: settled }).toEqual({ [engine]: expected });
}

test('random combinations agree on DuckDB, the GoogleSQL evaluator, mirrors and a plain reference', async () => {
  const count = { measures: [{ as: 'n', function: 'COUNT', column: 'owner.id' }] };
  await vi.waitFor(
    async () =>
      expect((await ask(bigQuery, bigQuery.id('sales'), count, 'stats { servedBy }')).stats.servedBy).toEqual([
        'MIRROR',
      ]),
    30_000,
  );
  const sizes = new Set();
  const agree = fc.asyncProperty(questions, async (question) => {
    const { time, from, to, other, groupBy, totals } = question;
    const expected = referenceRows(joined, { ...TYPES, 'owner.tier': 'STRING', 'owner.credit': 'NUMERIC' }, question);
    fc.pre(expected.length < 400);
    const tests = [from && { column: time, gte: from }, to && { column: time, lt: to }, other];
    const measures = question.measures.map((measure) => ({ ...measure, work: undefined }));
    const request = { where: { and: tests.filter(Boolean) }, groupBy, measures, totals };
    const [local, queried, mirrored] = await Promise.all([
      walk(embedded, embedded.id('sales'), { ...request, first: Math.ceil(expected.length / 2) + 1 }),
      ask(bigQuery, bigQuery.id('sales'), { ...request, options: { maxStalenessMs: 0 } }),
      // BigQuery's own estimate of a quantile is never taken from a mirror.
      measures.some(({ quantile }) => quantile)
        ? undefined
        : ask(bigQuery, bigQuery.id('sales'), request, 'rows stats { servedBy }'),
    ]);
    expectSame(local, expected, 'DuckDB');
    expectSame(queried.rows, expected, 'GoogleSQL');
    if (mirrored) {
      expect(mirrored.stats.servedBy).toEqual(['MIRROR']);
      expectSame(mirrored.rows, expected, 'mirror');
    }
    sizes.add(expected.length);
  });
  await fc.assert(agree, { seed: SEED, numRuns: Number(process.env.RUNS ?? 60), endOnFailure: true, unbiased: true });
  expect(sizes.size).toBeGreaterThan(15);
}, 180_000);
