import { once } from 'node:events';
import { existsSync, readdirSync, readlinkSync, renameSync, truncateSync, writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { byId, eventually, id, manyOrders, orderFields, orders, ORDERS, serve, upstream } from './mirrored.ts';

const large = (count) => ({ fields: orderFields, generated: manyOrders(count) });
const temporaryCopies = (dataDir) =>
  readdirSync(join(dataDir, 'gadwall-temp')).filter((name) => name.includes('.duckdb'));

test('mirrors of a table and of a view survive a restart, and so do their cursors', async () => {
  const { start, double } = await upstream({
    orders: { fields: orderFields, rows: orders(10) },
    all: { view: { query: 'SELECT * FROM data.orders' } },
  });
  const config = { mirrors: [{ table: ORDERS }, { table: id('all') }] };
  const before = await start(config);
  const statuses = [await before.until('FRESH'), await before.until('FRESH', id('all'))];
  const after = (await before.ask({ first: 4 }, 'pageInfo { endCursor }')).pageInfo.endCursor;
  await before.stop();
  double.log.clear();

  const gateway = await start(config);
  expect([await gateway.status(), await gateway.status(id('all'))]).toEqual(statuses);
  expect(await gateway.ask({ after })).toMatchObject({ isMirrored: true, rows: orders(6, 5) });
  expect([double.log.queries, double.log.of('CreateReadSession')]).toEqual([[], []]);
});

test('a copy that a write overtook is not taken up after a restart', async () => {
  const { start } = await upstream();
  const before = await start({ mirrorStore: { writeDelay: '1m' } });
  await before.until('FRESH');
  await before.insert(orders(1, 11));
  await before.stop();
  expect(await (await start()).rows({ table: ORDERS, orderBy: byId })).toEqual(orders(11));
});

test('a copy goes when its settings change or go, and nothing else does', async () => {
  const { start, directory, copyFiles } = await upstream();
  const whole = await start();
  await whole.until('FRESH');
  const [old] = copyFiles();
  await whole.stop();
  writeFileSync(join(directory, 'notes.json'), '{}');

  const part = await start({ mirrors: [{ table: ORDERS, where: { column: 'id', lt: 4 } }] });
  expect(copyFiles()).not.toContain(old);
  expect(await part.until('FRESH')).toMatchObject({ rowCount: 3 });
  await part.stop();
  await start({ mirrors: [] });
  expect(readdirSync(directory)).toEqual(['notes.json']);
});

test.each([
  ['cut short', (path) => truncateSync(path, 5000)],
  ['in an earlier format', (path) => renameSync(path, join(dirname(path), `${'0'.repeat(32)}.duckdb`))],
])('a saved copy that is %s is made again', async (_, spoil) => {
  const { start, directory, sessions, copyFiles } = await upstream();
  const before = await start();
  await before.until('FRESH');
  await before.stop();
  spoil(join(directory, copyFiles()[0]));

  const gateway = await start();
  await gateway.until('FRESH');
  expect(await gateway.ask({ orderBy: byId })).toMatchObject({ isMirrored: true, rows: orders(10) });
  expect([sessions(), copyFiles().length]).toEqual([2, 1]);
});

test('kill -9 during a refresh leaves the previous copy whole', async () => {
  const site = await upstream({ orders: large(50_000) });
  const config = { project: { writable: false } };
  const killed = await serve(site, config);
  const status = await killed.until('FRESH');
  site.table.replace(manyOrders(50_000_000));
  site.double.log.clear();
  const refreshing = killed.refresh().catch(() => 'cut off');
  await eventually(() => expect(site.double.log.storageBytes).toBeGreaterThan(30e6));
  await killed.stop('SIGKILL');
  expect(await refreshing).toBe('cut off');
  expect(temporaryCopies(site.dataDir)).not.toEqual([]);

  const gateway = await serve(site, config);
  expect(await gateway.status()).toEqual(status);
  expect(await gateway.ask({ measures: [{ as: 'ids', function: 'SUM', column: 'id' }] })).toMatchObject({
    isMirrored: true,
    rows: [{ ids: String((50_000 * 50_001) / 2) }],
  });
  expect([temporaryCopies(site.dataDir), site.copyFiles().length]).toEqual([[], 1]);
});

test('after kill -9 a copy serves again if the table is unchanged, and never hides a write', async () => {
  const site = await upstream();
  const config = { mirrorStore: { writeDelay: '1m' } };
  const first = await serve(site, config);
  await first.until('FRESH');
  await first.stop('SIGKILL');

  const second = await serve(site, config);
  await second.until('FRESH');
  expect(site.sessions()).toBe(1);
  await second.insert(orders(1, 11));
  await second.stop('SIGKILL');

  site.double.faults.fail('CreateReadSession', { code: 'INTERNAL', times: Infinity });
  const third = await serve(site, config);
  expect(await third.ask({ orderBy: byId })).toMatchObject({ isMirrored: false, rows: orders(11) });
});

test('a copy that outgrows the disk budget stops early, and leaves the other mirrors alone', async () => {
  const { start, double, dataDir, diskBytes } = await upstream({ orders: large(1000), huge: large(1000) });
  const gateway = await start({
    mirrors: [{ table: ORDERS }, { table: id('huge') }],
    mirrorStore: { maxBytes: '4MiB', retryDelay: '1h' },
  });
  await Promise.all([gateway.until('FRESH'), gateway.until('FRESH', id('huge'))]);
  double.table('data.huge').replace(manyOrders(50_000_000));

  await expect(gateway.refresh(id('huge'))).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' });
  expect((await gateway.status(id('huge'))).error).toContain('4 MiB of disk');
  expect(double.log.of('ReadRows').reduce((sum, { rowsSent }) => sum + rowsSent, 0)).toBeLessThan(5_000_000);
  expect(temporaryCopies(dataDir)).toEqual([]);
  expect(diskBytes()).toBeLessThan(2 ** 20);
  expect((await gateway.ask()).isMirrored).toBe(true);
});

test('a mirror that takes most of the disk budget can still be refreshed', async () => {
  const { start } = await upstream({ orders: large(400_000) });
  const measuring = await start();
  const { byteCount } = await measuring.until('FRESH');
  await measuring.stop();
  const gateway = await start({ mirrorStore: { maxBytes: Math.round(byteCount * 1.8) } });
  expect(await gateway.refresh()).toEqual({ state: 'FRESH', rowCount: 400_000 });
});

test('a stalled download does not keep the room that a refresh needs, and still ends whole', async () => {
  const { start } = await upstream({ orders: large(400_000) });
  const measuring = await start();
  const { byteCount } = await measuring.until('FRESH');
  await measuring.stop();
  const gateway = await start({ mirrorStore: { maxBytes: Math.round(byteCount * 1.8) } });
  const { downloadUrl } = await gateway.read({ table: ORDERS }, 'downloadUrl(format: NDJSON)');
  const [response] = await once(get(downloadUrl), 'response');
  expect(await gateway.refresh()).toEqual({ state: 'FRESH', rowCount: 400_000 });
  expect(new Set((await text(response)).trimEnd().split('\n')).size).toBe(400_000);
}, 60_000);

test('the space of a replaced copy is given back', async () => {
  const { start, table, dataDir, diskBytes } = await upstream({ orders: large(400_000) });
  const gateway = await start();
  const { byteCount } = await gateway.until('FRESH');
  await Promise.all([gateway.ask({ orderBy: byId }), gateway.ask({ first: 1 }, 'totalCount')]);
  table.replace(orders(3));
  await gateway.refresh();
  expect(diskBytes()).toBeLessThan(byteCount / 2);

  // A removed file takes up room for as long as it is open.
  const handles = existsSync('/proc/self/fd') ? readdirSync('/proc/self/fd').map((fd) => `/proc/self/fd/${fd}`) : [];
  const open = handles.filter(existsSync).map((path) => readlinkSync(path));
  expect(open.filter((path) => path.startsWith(dataDir) && path.endsWith('(deleted)'))).toEqual([]);
});

test('a saved copy that is over a lowered disk budget is removed', async () => {
  const { start, copyFiles } = await upstream();
  const before = await start();
  const { byteCount } = await before.until('FRESH');
  await before.stop();
  await (await start({ mirrorStore: { maxBytes: byteCount - 1 } })).until('FAILED');
  expect(copyFiles()).toEqual([]);
});
