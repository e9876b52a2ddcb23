import { beforeAll, expect, test } from 'vitest';
import { scalar } from '../../src/plan/field.ts';
import { callContext, failureOf, field, GB, generated, MB, numbered, useBigQuery } from './harness.ts';

const bq = useBigQuery();
const calls = () => bq.double.log.calls.map(({ method, dryRun }) => (dryRun ? 'dry run' : method));
beforeAll(() => {
  bq.double.addTable('d.small', numbered(10));
  bq.double.addTable('d.other', numbered(10));
  bq.double.addTable('d.large', numbered(10, { numBytes: 50.5 * MB }));
  bq.double.addTable('d.huge', generated(4_000_000, { numBytes: 1024 * GB }));
  bq.double.addTable('d.external', numbered(10, { externalDataConfiguration: { sourceUris: ['gs://b/f'] } }));
  bq.double.addTable('d.guarded', numbered(10, { rowAccessPolicies: true }));
});

test.each([
  ['SELECT 1 AS a', 0, 0],
  ['SELECT * FROM d.small', 10 * MB, 10 * MB],
  ['SELECT a.id FROM d.small a JOIN d.other b USING (id)', 20 * MB, 20 * MB],
  ['SELECT * FROM d.large', 51 * MB, 51 * MB],
  ['SELECT * FROM d.external', undefined, 10 * MB],
])('%s reserves %s and settles at %s', async (text, asked, settled) => {
  const client = await bq.connect();
  const context = callContext({ cap: GB, timeoutMs: 45_000, labels: { caller: 'ci' } });
  await client.pageOf(client.sql(text), {}, context);
  expect(context.meter.reservations).toEqual([{ asked, settled }]);
  expect(context.usage.bytesBilled).toBe(settled);
  expect(bq.double.log.of('jobs.query')[0].request).toMatchObject({
    maximumBytesBilled: String(Math.max(1, asked ?? GB)),
    jobTimeoutMs: '45000',
    labels: { app: 'gadwall', caller: 'ci' },
  });
});

test('a hidden bill is held to the size of its table, charged at that, and not reported', async () => {
  const client = await bq.connect();
  const context = callContext();
  await client.pageOf(client.sql('SELECT * FROM d.guarded'), {}, context);
  expect(context.meter.reservations).toEqual([{ asked: 10 * MB, settled: 10 * MB }]);
  expect(context.usage.bytesBilled).toBeUndefined();
  expect(bq.double.log.of('jobs.query')[0].request.maximumBytesBilled).toBe(String(10 * MB));
});

test('a query past the cap never starts', async () => {
  const client = await bq.connect();
  const refused = client.pageOf(client.sql('SELECT * FROM d.large'), {}, callContext({ cap: 20 * MB }));
  expect([(await failureOf(refused)).code, calls()]).toEqual(['COST_LIMIT', ['dry run']]);
});

test("where no estimate is possible, the job's own limit holds and its refusal is free", async () => {
  const client = await bq.connect();
  const context = callContext({ cap: MB });
  expect((await failureOf(client.pageOf(client.sql('SELECT * FROM d.external'), {}, context))).code).toBe('COST_LIMIT');
  expect([context.meter.reservations, bq.double.log.billedBytes]).toEqual([[{ asked: undefined, settled: 0 }], 0]);
});

test('a repeated query takes one round trip and no job, whatever its parameters', async () => {
  const client = await bq.connect();
  for (const value of ['1', '2']) {
    const context = callContext();
    const plan = client.sql('SELECT id FROM d.small WHERE id = @id', [{ name: 'id', type: scalar('INT64'), value }]);
    expect([(await client.pageOf(plan, {}, context)).rows, context.usage.job]).toEqual([[{ id: value }], undefined]);
  }
  expect(calls()).toEqual(['dry run', 'jobs.query', 'jobs.query']);
});

test('a remembered estimate that proves too low or too high is made again', async () => {
  const client = await bq.connect();
  const run = async (numBytes, cap) => {
    bq.double.addTable('d.changing', numbered(10, { numBytes }));
    const context = callContext({ cap });
    await client.pageOf(client.sql('SELECT * FROM d.changing'), {}, context);
    return context.meter.reservations.map(({ asked, settled }) => [asked / MB, settled / MB]);
  };
  await run(MB, GB);
  expect(await run(99.5 * MB, GB)).toEqual([
    [10, 0],
    [100, 100],
  ]);
  expect(await run(MB, 20 * MB)).toEqual([[10, 10]]);
});

test('a query that outgrows a fresh estimate is reserved for again', async () => {
  const message = 'Query exceeded limit for bytes billed: 10485760. 31457280 or higher required.';
  bq.double.faults.failJob({ reason: 'bytesBilledLimitExceeded', message });
  const client = await bq.connect();
  const context = callContext();
  await client.pageOf(client.sql('SELECT * FROM d.small'), {}, context);
  expect(context.meter.reservations).toEqual([
    { asked: 10 * MB, settled: 0 },
    { asked: 30 * MB, settled: 10 * MB },
  ]);
});

test('a missing partition filter is refused by name, with no call', async () => {
  bq.double.addTable('d.daily', {
    fields: [field('id', 'INT64'), field('day', 'DATE')],
    rows: [{ id: '1', day: '2024-01-02' }],
    timePartitioning: { type: 'DAY', field: 'day' },
    requirePartitionFilter: true,
  });
  const client = await bq.connect();
  const [day, id] = [
    { column: 'day', gte: '2024-01-01' },
    { column: 'id', eq: 1 },
  ];
  const refused = await Promise.all(
    [undefined, id, { or: [day, id] }].map((where) => client.scan('d.daily', { where })),
  );
  bq.double.log.clear();
  for (const plan of refused) await expect(client.pageOf(plan)).rejects.toThrow(/partition column, day/);
  expect(calls()).toEqual([]);
  for (const options of [{ where: { and: [day, id] } }, { restriction: "day = '2024-01-02'" }]) {
    expect(await client.allOf(client.scan('d.daily', options))).toHaveLength(1);
  }
});

test('a huge table can be previewed and paged, but not streamed', async () => {
  const client = await bq.connect();
  const plan = await client.scan('d.huge');
  expect((await failureOf(client.read(plan, callContext()))).code).toBe('COST_LIMIT');
  expect(bq.double.log.of('ReadRows')).toEqual([]);

  const [one, two] = [callContext(), callContext()];
  const { end } = await client.pageOf(plan, { wantsCursors: true, first: 20_000 }, one);
  await client.pageOf(plan, { after: end }, two);
  const bytesPerRow = (1024 * GB) / 4_000_000;
  expect(one.meter.spent / bytesPerRow).toBeCloseTo(20_480, -1);
  expect(two.meter.spent / bytesPerRow).toBeCloseTo(480, -1);
  expect(one.usage.bytesBilled).toBe(one.meter.spent);
});

test('skipping far into a huge table stops at the cap', async () => {
  const client = await bq.connect();
  const context = callContext();
  expect((await failureOf(client.pageOf(client.scan('d.huge'), { offset: 3_000_000 }, context))).code).toBe(
    'COST_LIMIT',
  );
  expect(context.meter.spent).toBeLessThan(12 * GB);
});

test('a selective filter is charged for all that it scans, and cannot scan past the cap', async () => {
  const client = await bq.connect();
  const plan = await client.scan('d.large', { where: { column: 'id', eq: 3 } });
  const context = callContext();
  await client.pageOf(plan, {}, context);
  expect(context.meter.spent).toBe(50.5 * MB);
  bq.double.log.clear();
  expect((await failureOf(client.pageOf(plan, {}, callContext({ cap: 20 * MB })))).code).toBe('COST_LIMIT');
  expect([bq.double.log.storageBytes, bq.double.log.billedBytes]).toEqual([0, 0]);
});

test('parallel streams add up to the bytes scanned', async () => {
  bq.double.addTable('d.wide', generated(50_000, { numBytes: GB }));
  const client = await bq.connect();
  const context = callContext();
  await client.allOf(client.scan('d.wide'), context);
  expect(context.meter.spent / bq.double.log.storageBytes).toBeCloseTo(1, 4);
});
