import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { parseConfig } from '../../src/config.ts';
import { startServices } from '../../src/services.ts';
import { byId, eventually, id, manyOrders, orderFields, orders, ORDERS, upstream } from './mirrored.ts';

const brief = (table = ORDERS) => ({ mirrors: [{ table, maxStaleness: '1s' }] });
const withView = {
  orders: { fields: orderFields, rows: orders(10) },
  all: { view: { query: 'SELECT * FROM data.orders' } },
};

/** Waits until the mirror itself gives these rows. */
const serves = (gateway, rows, table = ORDERS) =>
  eventually(async () => expect(await gateway.ask({ table, orderBy: byId })).toMatchObject({ isMirrored: true, rows }));

test('an unchanged table is renewed without being copied again', async () => {
  const { start, sessions } = await upstream();
  const gateway = await start(brief());
  const first = Date.parse((await gateway.until('FRESH')).asOf);
  await eventually(async () => expect(Date.parse((await gateway.until('FRESH')).asOf)).toBeGreaterThan(first + 2000));
  expect(sessions()).toBe(1);
});

test('an unchanged table is still copied again after the maximum age', async () => {
  const { start, sessions } = await upstream();
  await start({ ...brief(), mirrorStore: { maxAge: '1s' } });
  await eventually(() => expect(sessions()).toBe(2));
});

test('changes from outside arrive, also where the modification time does not show them', async () => {
  const { start, table } = await upstream(withView);
  const gateway = await start({ mirrors: [...brief().mirrors, ...brief(id('all')).mirrors] });
  await serves(gateway, orders(10));
  table.append(orders(1, 11));
  await serves(gateway, orders(11));
  await serves(gateway, orders(11), id('all'));
  for (const n of [12, 13]) {
    table.stream(orders(1, n));
    await serves(gateway, orders(n));
  }
});

test('a mirror past its staleness is never served, and recovers when BigQuery does', async () => {
  const { start, double, table } = await upstream();
  const gateway = await start(brief());
  await serves(gateway, orders(10));
  double.faults.fail('CreateReadSession', { code: 'INTERNAL', times: Infinity });
  table.replace(orders(3));
  const changedAt = Date.now();

  for (let askedAt = changedAt; askedAt < changedAt + 1500; askedAt = Date.now()) {
    const answer = await gateway.ask({ orderBy: byId });
    expect(answer.rows).toEqual(orders(answer.isMirrored ? 10 : 3));
    if (answer.isMirrored) expect(Date.parse(answer.stats.asOf)).toBeGreaterThan(askedAt - 1000);
    if (askedAt > changedAt + 1000) expect(answer.isMirrored).toBe(false);
  }
  expect(await gateway.until('FAILED')).toMatchObject({ rowCount: 10, error: expect.any(String) });
  double.faults.clear();
  await serves(gateway, orders(3));
  expect((await gateway.status()).error).toBeNull();
});

test('a write through the gateway is visible to the next read, of the table and of a view on it', async () => {
  const { start } = await upstream(withView);
  const tables = [ORDERS, id('all')];
  const gateway = await start({ mirrors: tables.map((table) => ({ table })) });
  const writes = [
    [() => gateway.insert(orders(1, 11)), 11],
    [
      () =>
        gateway.data(`mutation { deleteRows(table: "${ORDERS}", where: { column: "id", gt: 8 }) { affectedRows } }`),
      8,
    ],
    [
      () =>
        gateway.data(`mutation { execute(project: "test-project", sql: "DELETE data.orders WHERE id > 5") { state } }`),
      5,
    ],
  ];
  for (const table of tables) await serves(gateway, orders(10), table);
  for (const [write, count] of writes) {
    await write();
    for (const table of tables) expect(await gateway.rows({ table, orderBy: byId })).toEqual(orders(count));
    for (const table of tables) await serves(gateway, orders(count), table);
  }
});

test('a write to another table leaves a mirror fresh', async () => {
  const { start } = await upstream({ ...withView, other: { fields: orderFields } });
  const gateway = await start({ mirrorStore: { writeDelay: '1m' } });
  await gateway.until('FRESH');
  await gateway.insert(orders(1), id('other'));
  expect((await gateway.status()).state).toBe('FRESH');
  await gateway.remove({ column: 'id', eq: 10 });
  expect(await gateway.status()).toMatchObject({ state: 'STALE', rowCount: 10 });
});

test('a stream of small writes soon causes no more copies', async () => {
  const { start, sessions } = await upstream({ orders: { fields: orderFields, rows: orders(22) } });
  const gateway = await start({ mirrorStore: { writeDelay: 100 } });
  await gateway.until('FRESH');
  for (let n = 11; n <= 22; n++) {
    await gateway.remove({ column: 'id', eq: n });
    await sleep(600);
  }
  // A copy after each pause would make 13.
  expect(sessions()).toBeLessThanOrEqual(7);
  await serves(gateway, orders(10));
});

test('a mirror that nobody reads stops billing, until it is read again', async () => {
  const { start, double } = await upstream(withView);
  const gateway = await start({ ...brief(id('all')), mirrorStore: { idleAfter: '1s' } });
  await sleep(1500);
  await gateway.until('STALE', id('all'));
  const billed = double.log.queries.length;
  await sleep(1500);
  expect(double.log.queries).toHaveLength(billed);
  await serves(gateway, orders(10), id('all'));
});

test('failures are tried again at growing intervals', async () => {
  const { start, double, sessions } = await upstream();
  double.faults.fail('CreateReadSession', { code: 'INTERNAL', times: Infinity });
  const gateway = await start({ ...brief(), project: { retries: { attempts: 1 } }, mirrorStore: { retryDelay: 100 } });
  await gateway.until('FAILED');
  await sleep(2000);
  expect(sessions()).toBeLessThanOrEqual(6);
  await eventually(() => expect(sessions()).toBeGreaterThan(2));
});

test('a stream that breaks during a refresh leaves the previous copy whole', async () => {
  const { start, double, table, copyFiles } = await upstream({
    orders: { fields: orderFields, generated: manyOrders(50_000) },
  });
  const gateway = await start();
  await gateway.until('FRESH');
  const files = copyFiles();
  table.replace(manyOrders(400_000));
  double.faults.dropStream({ afterBatches: 30, code: 'DATA_LOSS', times: Infinity });

  await expect(gateway.refresh()).rejects.toHaveProperty('code');
  expect(await gateway.status()).toMatchObject({ state: 'FRESH', rowCount: 50_000, error: expect.any(String) });
  expect(await gateway.ask({ first: 1 }, 'totalCount')).toMatchObject({ isMirrored: true, totalCount: 50_000 });
  expect(copyFiles()).toEqual(files);
  double.faults.clear();
  expect(await gateway.refresh()).toEqual({ state: 'FRESH', rowCount: 400_000 });
});

test('a table that is deleted outside loses its copy', async () => {
  const { start, table, copyFiles } = await upstream();
  const gateway = await start(brief());
  await gateway.until('FRESH');
  table.drop();
  await eventually(() => expect(copyFiles()).toEqual([]));
});

test('refreshes that are asked for together share a copy', async () => {
  const { start, sessions } = await upstream(undefined, { callLatencyMs: 100 });
  const gateway = await start();
  await gateway.until('FRESH');
  await Promise.all(Array.from({ length: 10 }, () => gateway.refresh()));
  expect(sessions()).toBeOneOf([2, 3]);
});

test("a copy has its own byte cap, and all copies draw on half of the project's budget", async () => {
  const GiB = 2 ** 30;
  const { start } = await upstream({ orders: { fields: orderFields, rows: orders(10), numBytes: 30 * GiB } });
  const capped = await start({ mirrorStore: { maxBytesPerCopy: '20GiB' } });
  expect((await capped.until('FAILED')).error).toContain('20 GiB');
  await capped.stop();

  const gateway = await start({ project: { bytesPerDay: '100GiB' } });
  await gateway.until('FRESH');
  await eventually(async () =>
    expect((await gateway.data('{ viewer { bytesLeftToday } }')).viewer.bytesLeftToday).toBe(70 * GiB),
  );
  await expect(gateway.refresh()).rejects.toMatchObject({ code: 'COST_LIMIT' });
  expect((await gateway.data('{ viewer { bytesLeftToday } }')).viewer.bytesLeftToday).toBe(70 * GiB);
  expect((await gateway.ask()).isMirrored).toBe(true);
});

test('a long first copy reports its progress', async () => {
  const { configOf } = await upstream(undefined, { callLatencyMs: 1200 });
  const logger = pino({ level: 'silent' });
  const lines = [];
  const services = await startServices(parseConfig(configOf()), logger, { onProgress: (line) => lines.push(line) });
  onTestFinished(services.close);
  await eventually(() => expect(lines.at(-1)).toBe(`Mirror ${ORDERS}: ready, with 10 rows`));
  expect(lines[0]).toMatch(/^Mirror \S+: 0 (of 10 )?rows copied$/);
});
