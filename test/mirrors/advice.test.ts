import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { ReadHistory } from '../../src/mirrors/advice/history.ts';
import { selectRows } from '../../src/plan/rows.ts';
import { runCommand } from '../support/command.ts';
import { COUNT, eventually, id, ORDERS, SOURCE, upstream } from './mirrored.ts';
import { as, tenancy } from './rollups/events.ts';

const TIB = 2 ** 40;
const DAY = 86_400_000;
const ADVICE = `{ advice { yaml suggestions {
  kind table entry reads bytesSaved firstBuildBytes upkeepBytesPerDay bytesPerDayNeeded notes } } }`;
const table = id('events');
const midnight = Math.floor(Date.now() / DAY) * DAY;
const daysAgo = (days, hours = 0) =>
  new Date(midnight - days * DAY + hours * 3600_000).toISOString().replace('Z', '000Z');
const strings = ['id', 'tenant', 'country', 'page', 'payload'].map((name) => ({ name, type: 'STRING' }));
const events = {
  fields: [
    { name: 'at', type: 'TIMESTAMP' },
    ...strings,
    { name: 'device', type: 'RECORD', fields: [{ name: 'os', type: 'STRING' }] },
    { name: 'amount', type: 'NUMERIC' },
    { name: 'ms', type: 'INT64' },
  ],
  rows: Array.from({ length: 730 }, (_, n) => ({
    at: daysAgo(1 + (n % 365), n % 23),
    id: String(Math.sin(n)),
    tenant: ['acme', 'globex', 'acme'][n % 3],
    country: ['DE', 'FR', 'secret-land', 'US'][n % 4],
    page: `/page/${n % 5}`,
    payload: 'x'.repeat(200),
    device: { os: ['ios', 'web'][n % 2] },
    amount: `${n % 90}.25`,
    ms: String(n % 17),
  })),
  timePartitioning: { type: 'DAY', field: 'at' },
  requirePartitionFilter: true,
  numBytes: 10 * TIB,
};

const measure = (name, column, where) => [{ as: 'value', function: name, column, where }];
const keys = (...names) => names.map((column) => ({ column }));
const time = (bucket, timeZone) => ({ column: 'at', bucket, timeZone });
const PANELS = [
  { measures: COUNT },
  { measures: measure('SUM', 'amount') },
  { measures: measure('AVG', 'amount') },
  { measures: measure('MAX', 'ms') },
  { measures: measure('COUNT_DISTINCT', 'country') },
  { measures: measure('SUM', 'amount', { column: 'country', eq: 'secret-land' }) },
  { groupBy: [time('DAY', 'Europe/Berlin')], measures: COUNT },
  { groupBy: [time('HOUR')], measures: measure('SUM', 'ms') },
  { groupBy: [time('WEEK'), ...keys('device.os')], measures: measure('SUM', 'amount') },
  {
    groupBy: keys('country'),
    measures: measure('SUM', 'amount'),
    orderBy: [{ column: 'value', direction: 'DESC' }],
    first: 3,
  },
  { groupBy: keys('page'), measures: measure('AVG', 'ms') },
  { groupBy: keys('country', 'device.os'), measures: COUNT },
];

/** The page as one request. */
async function showPage(client, days) {
  const each = (write) => PANELS.map((_, n) => write(n)).join(' ');
  const query = `query($where: Filter ${each((n) => `$g${n}: [GroupKey!] $m${n}: [Measure!]! $o${n}: [Order!] $f${n}: Int`)}) {
    ${each((n) => `p${n}: aggregate(table: "${table}", where: $where, groupBy: $g${n}, measures: $m${n}, orderBy: $o${n}, first: $f${n}) { rows stats { servedBy } }`)} }`;
  const variables = PANELS.map(({ groupBy, measures, orderBy, first }, n) => ({
    [`g${n}`]: groupBy,
    [`m${n}`]: measures,
    [`o${n}`]: orderBy,
    [`f${n}`]: first,
  }));
  const where = { column: 'at', gte: daysAgo(days), lt: daysAgo(0) };
  return Object.values(await client.data(query, Object.assign({ where }, ...variables)));
}

test('a page on a table of 10 TB starts no job, with the one rollup that gadwall advise prints', async () => {
  const site = await upstream({ events });
  const { double } = site;
  const base = { ...tenancy([table]), mirrors: [], limits: { maxBytesPerQuery: '1TiB' } };
  const before = { ...base, project: { bytesPerDay: '100TiB' } };
  const first = await site.start(before);
  const expected = await showPage(as(first, 'acme'), 28);
  const billed = double.log.billedBytes;
  expect(billed).toBeGreaterThan(50 * 2 ** 30);

  // The command runs beside the gateway, with the budget that a project has by default.
  const shapes = join(site.dataDir, 'read-shapes.json');
  const readsSaved = () =>
    readFileSync(shapes, 'utf8')
      .match(/(?<="reads":)\d+/g)
      .reduce((sum, n) => sum + Number(n), 0);
  await eventually(() => expect(readsSaved()).toBe(12));
  expect(readFileSync(shapes, 'utf8')).not.toMatch(/acme|secret-land|Berlin|\d{4}-\d\d-\d\d/);
  const file = join(site.dataDir, 'gadwall.yaml');
  writeFileSync(file, stringify(site.configOf(base)));
  double.log.clear();
  const { code, stdout, stderr } = await runCommand(['advise', '--config', file], {
    env: { METADATA_SERVER_DETECTION: 'none' },
  });
  expect([code, stderr, double.log.queries, double.log.billedBytes, double.log.storageBytes]).toEqual([
    0,
    '',
    [],
    0,
    0,
  ]);
  const advised = parse(stdout);
  expect(advised).toEqual({
    rollups: [
      {
        name: 'events_rollup',
        table,
        groupBy: [{ column: 'at', bucket: 'HOUR' }, ...keys('country', 'device.os', 'page', 'tenant')],
        measures: [
          { function: 'COUNT' },
          { function: 'MAX', column: 'ms' },
          { function: 'SUM', column: 'amount' },
          { function: 'SUM', column: 'ms' },
        ],
        keep: '32d',
        maxStaleness: expect.any(String),
      },
    ],
  });
  expect(stdout).toContain('It would have answered 12 reads');
  const [suggestion] = (await as(first, 'admin').data(ADVICE)).advice.suggestions;
  expect(Math.abs(suggestion.bytesSaved - billed)).toBeLessThan(12);
  await first.stop();

  const [, cost] = /first build bills about ([\d.]+) GiB/.exec(stdout);
  const [, bytesPerDay] = /needs a bytesPerDay of ([\d.]+ \w+)\./.exec(stdout);
  double.log.clear();
  const second = await site.start({ ...base, ...advised, project: { bytesPerDay } });
  await as(second, 'admin').built(table);
  expect(double.log.billedBytes / 2 ** 30 / Number(cost)).toBeCloseTo(1, 1);

  double.log.clear();
  const page = await showPage(as(second, 'acme'), 28);
  expect(page).toEqual(expected.map(({ rows }) => ({ rows, stats: { servedBy: ['ROLLUP'] } })));
  await showPage(as(second, 'admin'), 7);
  expect([double.log.queries, double.log.of('jobs.insert'), double.log.of('CreateReadSession')]).toEqual([[], [], []]);
  expect((await as(second, 'admin').data(ADVICE)).advice.suggestions).toEqual([]);
}, 120_000);

test('a small table gets a mirror of the columns that were read, and only admin is told', async () => {
  const site = await upstream();
  const config = { ...tenancy([ORDERS]), mirrors: [] };
  const gateway = await site.start(config);
  const [admin, acme] = [as(gateway, 'admin'), as(gateway, 'acme')];
  expect((await admin.data(ADVICE)).advice).toEqual({ suggestions: [], yaml: expect.stringMatching(/^# No read/) });
  await acme.ask({ columns: ['id'] });
  await acme.ask({ measures: COUNT });
  // No copy would have answered these.
  await admin.ask({ columns: ['amount'], options: SOURCE });
  await admin.ask({ columns: ['amount'], rowRestriction: 'amount > 1' });
  await expect(acme.data(ADVICE)).rejects.toMatchObject({ code: 'FORBIDDEN' });
  await gateway.stop();

  const { yaml, suggestions } = (await as(await site.start(config), 'admin').data(ADVICE)).advice;
  const entry = { table: ORDERS, columns: ['id', 'tenant'], maxStaleness: '5m' };
  expect(suggestions).toMatchObject([{ kind: 'MIRROR', table: ORDERS, reads: 2, entry }]);
  expect(parse(yaml)).toEqual({ mirrors: [entry] });
});

test('a table that is too large for a mirror gets no rollup for reads that would need a row for each of its own', async () => {
  const site = await upstream({ events });
  const config = { mirrors: [], limits: { maxBytesPerQuery: '1TiB' }, project: { bytesPerDay: '100TiB' } };
  const gateway = await site.start(config);
  await gateway.ask({ table, measures: COUNT, where: { column: 'at', gte: daysAgo(300, 0.001) } });
  await gateway.ask({ table, measures: COUNT, where: { column: 'at', gte: daysAgo(300) }, groupBy: keys('amount') });
  const { yaml, suggestions } = (await gateway.data(ADVICE)).advice;
  expect([suggestions, yaml]).toEqual([[], expect.stringContaining('no rollup could answer them')]);
});

test('a flood of different reads takes bounded space, and leaves the dearest in place', async () => {
  const { dataDir } = await upstream();
  const logger = pino({ level: 'silent' });
  writeFileSync(join(dataDir, 'read-shapes.json'), '{"format":1,"entr');
  const history = await ReadHistory.open(dataDir, logger);
  const readOf = (name) => {
    const fields = [{ name, type: 'STRING', mode: 'NULLABLE' }];
    const ref = { project: 'p', dataset: 'd', table: 't' };
    return selectRows({ source: { kind: 'table', table: { ref, kind: 'TABLE', fields } } }, { fields });
  };
  history.record(readOf('dear'), TIB, 1);
  for (let n = 0; n < 5000; n++) history.record(readOf(`c${n}`), 1000, 1);
  await history.save();
  const totals = (await ReadHistory.open(dataDir, logger)).totals();
  expect(totals.length).toBeLessThanOrEqual(1000);
  expect(totals).toContainEqual(expect.objectContaining({ bytes: TIB, reads: 1 }));
  expect(statSync(join(dataDir, 'read-shapes.json')).size).toBeLessThan(200_000);
});
