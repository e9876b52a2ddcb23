import { describe, expect, onTestFinished, test, vi } from 'vitest';
import {
  byId,
  COUNT,
  dailyEvents,
  DAY_MS,
  daysAgo,
  event,
  eventFields,
  EVENTS,
  eventually,
  id,
  MIB,
  order,
  orderFields,
  orders,
  since,
  SOURCE,
  upstream,
} from './mirrored.ts';

/** A gateway with a whole copy of one table, which it refreshes only when asked. */
async function mirrored(spec = dailyEvents(), mirror = {}, settings = {}) {
  const site = await upstream({ events: spec }, settings);
  const gateway = await site.start({ mirrors: [{ table: EVENTS, maxStaleness: '1h', ...mirror }] });
  await gateway.until('FRESH', EVENTS);
  return { ...site, gateway, refresh: (where) => refreshCost(site, gateway, { table: EVENTS, where }) };
}

/** Refreshes, checks that the mirror then answers as BigQuery does, and gives the MiB that the refresh billed. */
async function refreshCost({ double }, gateway, read) {
  double.log.clear();
  await gateway.catchUp(read.table);
  const cost = Math.round((double.log.billedBytes + double.log.storageBytes) / MIB);
  await expectMirrored(gateway, read);
  return cost;
}

async function expectMirrored(gateway, read) {
  const args = { orderBy: byId, first: 1000, ...read };
  const { rows } = await gateway.ask({ ...args, options: SOURCE });
  expect(await gateway.ask(args)).toMatchObject({ isMirrored: true, rows });
}

describe('a partitioned table', () => {
  test('bills nothing while it is unchanged, and about one partition for a change to one', async () => {
    const { table, outside, refresh } = await mirrored();
    expect(await refresh()).toBe(0);
    for (const change of [
      () => table.append([event(41, 0)]),
      () => outside('UPDATE data.events SET amount = 99 WHERE id = 30'),
      () => outside('DELETE data.events WHERE id = 35'),
      () => table.dropPartition(daysAgo(5).slice(0, 10).replaceAll('-', '')),
      () => table.append([event(42, null), { ...order(43), at: '1950-01-01T00:00:00.000000Z' }]),
      () => table.append([event(44, -3)]),
    ]) {
      await change();
      expect(await refresh()).toBeLessThan(150);
      expect(await refresh()).toBe(0);
    }
  });

  test.each(['unpartitioned', 'hidden', 'counted'])('shows a late streamed row (%s)', async (streamedRows) => {
    const { table, refresh } = await mirrored(undefined, {}, { streamedRows });
    table.stream([event(41, 7)]);
    expect(await refresh()).toBeLessThan(200);
    table.stream([event(42, 30)]);
    expect(await refresh()).toBeLessThan(100);
    expect(await refresh()).toBeLessThanOrEqual(10);
    table.flush();
    expect(await refresh()).toBeLessThan(250);
    expect(await refresh()).toBe(0);
  });

  test.each([
    ['updated', [{ ...event(41, 7), amount: '99' }]],
    ['deleted', []],
  ])('shows that a late row was %s while it was still buffered', async (_, left) => {
    const { table, refresh } = await mirrored(undefined, {}, { streamedRows: 'hidden' });
    table.stream([event(41, 7)]);
    await refresh();
    // DML can change rows from Storage Write in the buffer, where neither APPENDS nor the list of partitions shows it.
    const { settled } = table;
    table.buffer = undefined;
    table.commit(settled, {});
    table.appendSkewMs = -DAY_MS;
    if (left.length > 0) table.stream(left);
    table.appendSkewMs = 0;
    table.stream([event(42, 0)]);
    expect(await refresh()).toBeLessThan(350);
  });

  test('loses a partition when it expires, though metadata still counts it', async () => {
    const timePartitioning = { type: 'DAY', field: 'at', expirationMs: String(10 * DAY_MS) };
    const { double, gateway, refresh } = await mirrored(dailyEvents({ timePartitioning }));
    expect(await refresh()).toBe(0);
    double.advanceClock(2 * DAY_MS);
    expect(await refresh()).toBe(0);
    expect((await gateway.status(EVENTS)).rowCount).toBe(36);
    double.advanceClock(-2 * DAY_MS);
  });

  test.each([
    [
      'month, on a DATE',
      'DATE',
      { timePartitioning: { type: 'MONTH', field: 'p' } },
      ['2023-12-31', '2024-01-01', '2024-02-29', '2200-01-01'],
    ],
    [
      'hour, on a DATETIME',
      'DATETIME',
      { timePartitioning: { type: 'HOUR', field: 'p' } },
      ['2024-01-01T23:59:59', '2024-01-02T00:00:00', '2024-01-02T01:30:00', '1900-01-01T00:00:00'],
    ],
    [
      'year, with a filter required',
      'TIMESTAMP',
      { timePartitioning: { type: 'YEAR', field: 'p' }, requirePartitionFilter: true },
      ['2021-06-01', '2022-01-01', '2023-12-31', '2024-01-01'],
    ],
    [
      'ranges of integers',
      'INT64',
      { rangePartitioning: { field: 'p', range: { start: '-10', end: '105', interval: '10' } } },
      ['-11', '-3', '104', '105'],
    ],
  ])('by %s is refreshed part by part', async (_, type, options, values) => {
    const rows = [...values, null].map((p, n) => ({ id: String(n), p }));
    const fields = [orderFields[0], { name: 'p', type }];
    const { table, gateway, refresh } = await mirrored({ fields, rows, numBytes: 1000 * MIB, ...options });
    const where = { or: [true, false].map((isNull) => ({ column: 'p', isNull })) };
    for (const [n, { p }] of rows.entries()) {
      table.stream([{ id: String(10 + n), p }]);
      await refresh(where);
      expect(gateway.logs.findLast(({ msg }) => msg === 'Mirror copied').how).toBe('parts');
    }
  });

  test('by ingestion time answers for its pseudo-columns, also while rows wait in the buffer', async () => {
    const rows = orders(10).map((row, n) => ({ ...row, _PARTITIONTIME: daysAgo(n) }));
    const spec = { fields: orderFields, rows, timePartitioning: { type: 'DAY' }, numBytes: 1000 * MIB };
    const { table, gateway, refresh } = await mirrored(spec);
    for (const change of [() => table.stream(orders(1, 11)), () => table.flush()]) {
      change();
      expect(await refresh()).toBeLessThan(400);
      await expectMirrored(gateway, { table: EVENTS, columns: ['id', '_PARTITIONTIME', '_PARTITIONDATE'] });
      await expectMirrored(gateway, { table: EVENTS, where: { column: '_PARTITIONTIME', gte: daysAgo(2) } });
    }
  });

  test('with keep holds a window, and says why it passes other reads on', async () => {
    const { table, gateway, refresh } = await mirrored(undefined, { keep: '3d' });
    expect(await gateway.status(EVENTS)).toMatchObject({ rowCount: 16, coveredFrom: daysAgo(3) });
    const metrics = await (await fetch(`${gateway.url}/metrics`)).text();
    expect(metrics).toContain(`mirror_window_start_seconds{table="${EVENTS}"} ${Date.parse(daysAgo(3)) / 1000}\n`);
    expect(metrics).toContain(`mirror_billed_bytes_total{table="${EVENTS}"} ${410 * MIB}\n`);
    table.append([event(41, 8)]);
    expect(await refresh(since(3))).toBe(10);
    const { plan, isMirrored } = await gateway.ask({ table: EVENTS, where: since(4) }, 'plan { whyNotLocal }');
    expect([isMirrored, plan.whyNotLocal]).toEqual([
      false,
      [`The mirror of ${EVENTS} did not answer, because it holds only the partitions or shards from ${daysAgo(3)} on.`],
    ]);
  });

  test.each([
    ['the list of partitions is refused', ({ double }) => (double.settings.denyPartitionsView = true)],
    ['time travel is refused', ({ table }) => [true, false].forEach((on) => table.setRowAccessPolicies(on))],
    ['APPENDS lacks a row', ({ table }) => (table.appendSkewMs = -60_000)],
  ])('is copied whole where %s', async (_, spoil) => {
    const site = await mirrored();
    spoil(site);
    site.table.stream([event(41, 7)]);
    expect(await site.refresh()).toBeGreaterThan(1000);
  });

  test('with keep drops a partition that has left the window', async () => {
    const { gateway, refresh } = await mirrored(undefined, { keep: '3d' });
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + DAY_MS, shouldAdvanceTime: true });
    onTestFinished(() => void vi.useRealTimers());
    expect(await refresh(since(2))).toBeLessThanOrEqual(20);
    expect(await gateway.status(EVENTS)).toMatchObject({ rowCount: 12, coveredFrom: daysAgo(2) });
  });

  test('goes by its partitions alone where APPENDS is refused and no row is buffered', async () => {
    const { table, refresh } = await mirrored(dailyEvents({ cloneDefinition: {} }), { appendOnly: true });
    table.append([event(41, 0)]);
    expect(await refresh()).toBeLessThan(150);
  });

  test('is copied whole where that is cheaper than asking what changed', async () => {
    const { table, refresh } = await mirrored(dailyEvents({ numBytes: 4 * MIB }));
    table.append([event(41, 0)]);
    expect(await refresh()).toBe(4);
  });

  test('takes its newest parts first, serves them, and goes on from there after a restart', async () => {
    const { double, start } = await upstream({ events: dailyEvents() });
    const config = { mirrors: [{ table: EVENTS }], mirrorStore: { retryDelay: '1h' } };
    double.faults.fail('CreateReadSession', { code: 'INTERNAL', skip: 1, times: Infinity });
    const before = await start(config);
    expect(await before.until('FAILED', EVENTS)).toMatchObject({ rowCount: 8, coveredFrom: daysAgo(1) });
    await expectMirrored(before, { table: EVENTS, where: since(1) });
    expect((await before.ask({ table: EVENTS, where: since(2), orderBy: byId })).isMirrored).toBe(false);
    await before.stop();

    double.faults.clear();
    double.log.clear();
    const gateway = await start(config);
    expect(await gateway.until('FRESH', EVENTS)).toMatchObject({ rowCount: 40, coveredFrom: null });
    expect(Math.round((double.log.billedBytes + double.log.storageBytes) / MIB)).toBe(800);
    await expectMirrored(gateway, { table: EVENTS });
    const { table } = await gateway.data(`{ table(id: "${EVENTS}") { mirror { bytesBilled } } }`);
    expect(Math.round(table.mirror.bytesBilled / MIB)).toBe(800);
  });
});

describe.each([
  ['partitions', dailyEvents()],
  ['no partitions', dailyEvents({ timePartitioning: undefined })],
])('appendOnly, on a table with %s', (_, spec) => {
  test('fetches only the new rows', async () => {
    const { table, refresh } = await mirrored(spec, { appendOnly: true });
    for (const change of [
      () => table.stream([event(41, 0)]),
      () => table.flush(),
      () => table.append([event(42, 6)]),
    ]) {
      change();
      // A row is pretended to take 25 MiB, and is billed once to be counted and once to be fetched.
      expect(await refresh()).toBeLessThan(70);
    }
  });

  test('notices a false promise, and repairs it', async () => {
    const { table, outside, refresh } = await mirrored(spec, { appendOnly: true });
    table.append([event(41, 0), event(42, 0)]);
    await outside('DELETE data.events WHERE id = 1');
    await refresh();
    await outside('UPDATE data.events SET amount = 99 WHERE id = 30');
    await refresh();
  });

  test.each([
    `updateRows(table: "${EVENTS}", where: { column: "id", eq: 1 }, set: { amount: 99 }) { affectedRows }`,
    'execute(project: "test-project", sql: "UPDATE data.events SET amount = 99 WHERE id = 1") { state }',
  ])("sees the gateway's own update to a part that also grew: %s", async (update) => {
    const { table, gateway, refresh } = await mirrored(spec, { appendOnly: true });
    table.append([event(41, 0)]);
    await gateway.data(`mutation { ${update} }`);
    await refresh();
    await gateway.insert([event(42, 0)], EVENTS);
    expect(await refresh()).toBeLessThan(90);
  });
});

describe('a wildcard table', () => {
  const SHARDS = id('events_*');
  const suffix = (days) => daysAgo(days).slice(0, 10).replaceAll('-', '');
  const shard = (days) => ({ fields: eventFields, rows: [event(10 + days, days)], numBytes: 100 * MIB });
  const shards = Object.fromEntries([1, 2, 3, 9].map((days) => [`events_${suffix(days)}`, shard(days)]));

  test('fetches the shards that are new or changed, and forgets those that are gone', async () => {
    const site = await upstream(shards);
    const gateway = await site.start({ mirrors: [{ table: SHARDS, keep: '5d' }] });
    expect(await gateway.until('FRESH', SHARDS)).toMatchObject({ rowCount: 3, coveredFrom: suffix(5) });
    const where = { column: '_TABLE_SUFFIX', gte: suffix(4) };
    const refresh = () => refreshCost(site, gateway, { table: SHARDS, columns: ['id', '_TABLE_SUFFIX'], where });
    expect(await refresh()).toBe(0);
    for (const change of [
      () => site.double.addTable(`data.events_${suffix(0)}`, shard(0)),
      () => site.double.table(`data.events_${suffix(3)}`).drop(),
      () => site.double.table(`data.events_${suffix(2)}`).stream([event(20, 2)]),
    ]) {
      change();
      expect(await refresh()).toBeLessThan(300);
    }
  });

  test("takes _TABLE_SUFFIX in the mirror's filter", async () => {
    const where = { column: '_TABLE_SUFFIX', lt: suffix(2) };
    const gateway = await (await upstream(shards)).start({ mirrors: [{ table: SHARDS, where }] });
    expect(await gateway.until('FRESH', SHARDS)).toMatchObject({ rowCount: 2 });
    await expectMirrored(gateway, { table: SHARDS, where });
  });

  test('is not held up by streaming to a shard that its filter leaves out', async () => {
    const site = await upstream({ ...shards, [`events_intraday_${suffix(0)}`]: shard(0) });
    site.double.table(`data.events_intraday_${suffix(0)}`).stream([event(20, 0)]);
    const where = { column: '_TABLE_SUFFIX', lt: 'intraday' };
    const gateway = await site.start({ mirrors: [{ table: SHARDS, where }] });
    await gateway.catchUp(SHARDS);
    site.double.table(`data.events_${suffix(2)}`).append([event(21, 2)]);
    expect(await refreshCost(site, gateway, { table: SHARDS, where })).toBeLessThan(300);
  });
});

describe('access', () => {
  test('a copy does not outlive the right to read its table', async () => {
    const { table, start } = await upstream({ events: dailyEvents() });
    const gateway = await start({ mirrors: [{ table: EVENTS, maxStaleness: '2s' }] });
    await gateway.until('FRESH', EVENTS);
    table.denyData = true;
    expect(await gateway.until('FAILED', EVENTS)).toMatchObject({ rowCount: null });
    await expect(gateway.ask({ table: EVENTS })).rejects.toMatchObject({ code: 'FORBIDDEN' });
  });

  test('credentials that may not run queries still keep a mirror, by whole copies', async () => {
    const { double, table, start } = await upstream({ events: dailyEvents() });
    for (const method of ['jobs.insert', 'jobs.query'])
      double.faults.fail(method, { reason: 'accessDenied', status: 403, times: Infinity });
    const gateway = await start({ mirrors: [{ table: EVENTS }] });
    await gateway.until('FRESH', EVENTS);
    table.append([event(41, 0)]);
    await gateway.catchUp(EVENTS);
    expect(await gateway.ask({ table: EVENTS }, 'totalCount')).toMatchObject({ isMirrored: true, totalCount: 41 });
  });

  test('a table with row access policies is never renewed on metadata alone', async () => {
    const { table, refresh } = await mirrored();
    table.setRowAccessPolicies(true);
    for (let round = 0; round < 2; round++) expect(await refresh()).toBeGreaterThanOrEqual(1000);
  });

  test('a small view over a table with row access policies is charged by its size', async () => {
    const { start } = await upstream({
      orders: { fields: orderFields, rows: orders(10), rowAccessPolicies: true },
      events: { view: { query: 'SELECT * FROM data.orders' } },
    });
    const gateway = await start({ mirrors: [{ table: EVENTS }], project: { bytesPerDay: '1000MiB' } });
    await gateway.until('FRESH', EVENTS);
    for (let copies = 1; copies < 11; copies++) await gateway.refresh(EVENTS);
    const left = async () => (await gateway.data('{ viewer { bytesLeftToday } }')).viewer.bytesLeftToday;
    await eventually(async () => expect(await left()).toBe(890 * MIB));
    expect((await gateway.ask({ table: EVENTS, measures: COUNT })).isMirrored).toBe(true);
  });
});
