import { beforeAll, expect, test } from 'vitest';
import { callContext, failureOf, generated, idsOf, numbered, range, useBigQuery } from './harness.ts';

const bq = useBigQuery({ batchRows: 8 });
const keyed = { tableConstraints: { primaryKey: { columns: ['id'] } } };
const byKind = { orderBy: [{ column: 'kind', direction: 'DESC' }] };
const byId = { orderBy: [{ column: 'id' }] };
const sorted = (rows) => idsOf(rows).sort((a, b) => a - b);
const cursors = { first: 10, wantsCursors: true };
beforeAll(() => {
  bq.double.addTable('d.loose', numbered(50));
  bq.double.addTable('d.keyed', numbered(50, keyed));
  bq.double.addTable('d.empty', numbered(0));
});

test.each([1, 7, 8, 50, 60])('a scan walks by stream and offset, %i rows a page, with no job', async (first) => {
  const client = await bq.connect();
  expect(idsOf(await client.walk(client.scan('d.loose'), first))).toEqual(range(50));
  expect([bq.double.log.of('CreateReadSession').length, bq.double.log.queries]).toEqual([1, []]);
});

test.each(['AUTO', 'REST', 'STORAGE'])(
  'by %s, later pages of a query bill nothing and ignore writes',
  async (transport) => {
    const table = bq.double.addTable('d.busy', numbered(50));
    const client = await bq.connect();
    const plan = await client.scan('d.busy', byKind);
    const page = await client.pageOf(plan, cursors, callContext({ transport }));
    table.replace([]);
    const context = callContext({ transport });
    const rest = await client.pageOf(plan, { after: page.end, wantsTotal: true }, context);
    expect([sorted([...page.rows, ...rest.rows]), rest.total, rest.hasNext]).toEqual([range(50), 50, false]);
    expect([bq.double.log.queries.length, context.meter.reservations, context.meter.spent]).toEqual([1, [], 0]);
    expect(context.usage.asOf).toBeLessThanOrEqual(Date.now());
  },
);

test.each([
  ['a scan', (client) => client.scan('d.loose')],
  ['an ordered scan', (client) => client.scan('d.loose', byId)],
  ['a keyed scan', (client) => client.scan('d.keyed', byId)],
  ['a statement', (client) => client.sql('SELECT id FROM d.loose ORDER BY id')],
])('%s takes offsets, totals and a cursor from any row', async (_, planOf) => {
  const client = await bq.connect();
  const plan = await planOf(client);
  const page = await client.pageOf(plan, { ...cursors, offset: 13, wantsTotal: true });
  expect([idsOf(page.rows), page.total, page.hasNext]).toEqual([range(10, 14), 50, true]);
  const next = await client.pageOf(plan, { first: 3, after: page.cursorAt(2), offset: 4, wantsTotal: true });
  expect([idsOf(next.rows), next.total]).toEqual([[21, 22, 23], 50]);
  expect(await client.pageOf(plan, { offset: 70, wantsTotal: true })).toMatchObject({
    rows: [],
    total: 50,
    hasNext: false,
  });
  expect(await client.pageOf(plan, { first: 0, wantsTotal: true })).toMatchObject({
    rows: [],
    total: 50,
    hasNext: true,
  });

  // The whole result fits, so a query makes no job.
  const whole = await client.pageOf(plan, { wantsCursors: true });
  const middle = await client.pageOf(plan, { ...cursors, after: whole.cursorAt(4) });
  expect([idsOf(middle.rows), middle.hasNext]).toEqual([range(10, 6), true]);
  expect(idsOf((await client.pageOf(plan, { after: middle.end })).rows)).toEqual(range(35, 16));
  bq.double.log.clear();
  const beyond = await client.pageOf(plan, { after: whole.end });
  expect([beyond.rows, beyond.hasNext, beyond.fields, bq.double.log.queries]).toEqual([[], false, whole.fields, []]);
});

test.each(['AUTO', 'REST', 'STORAGE'])('an empty table is an empty page by %s', async (transport) => {
  const client = await bq.connect();
  for (const options of [{}, byId]) {
    const page = await client.pageOf(client.scan('d.empty', options), { wantsTotal: true }, callContext({ transport }));
    expect(page).toMatchObject({ rows: [], total: 0, hasNext: false });
    expect(await client.allOf(client.scan('d.empty', options), callContext({ transport }))).toEqual([]);
  }
});

test('a cursor from a page with no job expires when the rows have changed', async () => {
  const table = bq.double.addTable('d.shifting', numbered(5));
  const client = await bq.connect();
  const plan = await client.scan('d.shifting', byId);
  const page = await client.pageOf(plan, cursors);
  table.append([{ id: '0' }]);
  expect((await failureOf(client.pageOf(plan, { after: page.cursorAt(1) }))).code).toBe('CURSOR_EXPIRED');
});

test.each([
  [7, 'AUTO'],
  [10, 'AUTO'],
  [30, 'AUTO'],
  [7, 'STORAGE'],
])('past the window a key continues, through ties and NULLs (%i a page, %s)', async (first, transport) => {
  const client = await bq.connect({ read: { windowRows: 20 } });
  const rows = await client.walk(client.scan('d.keyed', byKind), first, { transport });
  expect(rows).toEqual(await bq.double.query('SELECT * FROM d.keyed ORDER BY kind DESC, id'));
  expect(bq.double.log.queries.length).toBeGreaterThan(1);
  expect(bq.double.log.queries.length).toBeLessThanOrEqual(4);
  const page = await client.pageOf(client.scan('d.keyed', byKind), { ...cursors, wantsTotal: true });
  expect(page.total).toBe(50);
});

test('past the window, a table with no key is LIMIT_EXCEEDED', async () => {
  const client = await bq.connect({ read: { windowRows: 20 } });
  expect(await failureOf(client.walk(client.scan('d.loose', byKind), 10))).toMatchObject({
    code: 'LIMIT_EXCEEDED',
    details: { hint: expect.stringContaining('Stream') },
  });
});

test('past the window, a key that repeats goes on, also where the rows are identical', async () => {
  bq.double.addTable('d.doubled', numbered(0, { ...keyed, rows: range(55).map(() => ({ id: '1' })) }));
  const client = await bq.connect({ read: { windowRows: 20 } });
  expect(await client.walk(client.scan('d.doubled', byKind), 10)).toHaveLength(55);
});

test('without cursors, one row more than the page is stored', async () => {
  const client = await bq.connect();
  expect((await client.pageOf(client.scan('d.loose', byKind), { first: 10 })).hasNext).toBe(true);
  expect(bq.double.log.queries[0].sql).toMatch(/LIMIT 11$/);
});

test('an expired session or result is CURSOR_EXPIRED', async () => {
  const client = await bq.connect();
  const plans = [await client.scan('d.loose'), await client.scan('d.loose', byId)];
  const pages = [await client.pageOf(plans[0], cursors), await client.pageOf(plans[1], cursors)];
  bq.double.expireSessions();
  bq.double.store.table(bq.double.jobs.all()[0].configuration.query.destinationTable).drop();
  for (const [index, plan] of plans.entries()) {
    expect((await failureOf(client.pageOf(plan, { after: pages[index].end }))).code).toBe('CURSOR_EXPIRED');
  }
});

test('large pages of a query come from one read stream, and another connector can continue them', async () => {
  bq.double.addTable('d.many', generated(30_000));
  const [client, replica] = [await bq.connect(), await bq.connect()];
  const plan = await client.scan('d.many', byId);
  const page = await client.pageOf(plan, { first: 20_000, wantsCursors: true });
  const rest = await replica.pageOf(plan, { first: 20_000, after: page.end });
  expect([page.servedBy, rest.servedBy]).toEqual([['BIGQUERY_STORAGE'], ['BIGQUERY_STORAGE']]);
  expect(idsOf([...page.rows, ...rest.rows])).toEqual(range(30_000));
});

test.each(['REST', 'STORAGE'])('a page past the size limit is refused by %s', async (transport) => {
  const client = await bq.connect();
  const page = client.pageOf(client.scan('d.loose'), { maxBytes: 200 }, callContext({ transport }));
  expect((await failureOf(page)).code).toBe('LIMIT_EXCEEDED');
});
