import { expect, test } from 'vitest';
import {
  byId,
  eventually,
  keyed,
  manyOrders,
  order,
  orderFields,
  orders,
  ORDERS,
  SOURCE,
  upstream,
} from './mirrored.ts';

const PAGE_INFO = 'pageInfo { endCursor }';
const sorted = (rows) => rows.map((row) => JSON.stringify(row)).sort();

test.each([
  ['a key that is not unique', keyed],
  ['no key', {}],
])('paging a table with %s gives every row once', async (_, key) => {
  const rows = [...orders(20), ...orders(20), { ...order(3), id: null }, { ...order(4), id: null }];
  const { start, double } = await upstream({ orders: { fields: orderFields, rows, ...key } });
  const gateway = await start();
  await gateway.until('FRESH');
  for (const orderBy of [undefined, byId, [{ column: 'amount', direction: 'DESC' }]]) {
    expect(sorted(await gateway.walk({ table: ORDERS, first: 3, orderBy }))).toEqual(sorted(rows));
  }
  expect(await gateway.rows({ table: ORDERS, where: { column: 'id', eq: 5 } })).toEqual([order(5), order(5)]);
  expect(double.log.queries).toEqual([]);
});

test('groups in the order of a float sum can be paged', async () => {
  const { start } = await upstream();
  const gateway = await start();
  await gateway.until('FRESH');
  const groups = {
    groupBy: byId,
    measures: [{ as: 'mean', function: 'AVG', column: 'id' }],
    orderBy: [{ column: 'mean' }],
  };
  const first = await gateway.ask({ ...groups, first: 4 }, PAGE_INFO);
  const rest = await gateway.ask({ ...groups, after: first.pageInfo.endCursor });
  expect(rest.isMirrored).toBe(true);
  expect([...first.rows, ...rest.rows]).toEqual(orders(10).map(({ id }) => ({ id, mean: Number(id) })));
});

test("a mirror's cursor expires once the copy is overtaken or not allowed", async () => {
  const { start } = await upstream();
  const gateway = await start({ mirrorStore: { writeDelay: '1m' } });
  await gateway.until('FRESH');
  for (const [change, options] of [[() => {}, SOURCE], [() => gateway.remove({ column: 'id', eq: 10 })]]) {
    const after = (await gateway.ask({ first: 4 }, PAGE_INFO)).pageInfo.endCursor;
    expect(await gateway.ask({ first: 2, after })).toMatchObject({ isMirrored: true, rows: orders(2, 5) });
    await change();
    await expect(gateway.ask({ after, options })).rejects.toMatchObject({ code: 'CURSOR_EXPIRED' });
  }
});

test.each([
  ['a key that is not unique', keyed],
  ['no key', {}],
])('a cursor on a table with %s survives a refresh that brings its rows in another order', async (_, key) => {
  const rows = [...orders(9), ...orders(9), { ...order(2), amount: '99' }];
  const { start, table } = await upstream({ orders: { fields: orderFields, rows, ...key } });
  const gateway = await start();
  await gateway.until('FRESH');
  const found = [];
  for (let after; found.length < rows.length; await gateway.refresh()) {
    const page = await gateway.ask({ first: 3, after }, PAGE_INFO);
    expect([page.isMirrored, page.rows.length > 0]).toEqual([true, true]);
    found.push(...page.rows);
    after = page.pageInfo.endCursor;
    table.replace(rows.reverse());
  }
  expect(sorted(found)).toEqual(sorted(rows));
});

test('a mirror is stored in the order of its clustering, which must name its columns', async () => {
  const { start } = await upstream({
    orders: { fields: orderFields, rows: orders(4), clustering: { fields: ['tenant'] } },
  });
  for (const [clustering, ids] of [
    [undefined, [2, 4, 1, 3]],
    [['amount'], [1, 2, 3, 4]],
  ]) {
    const gateway = await start({ mirrors: [{ table: ORDERS, clustering }] });
    await gateway.until('FRESH');
    expect((await gateway.ask()).rows).toEqual(ids.map(order));
    await gateway.stop();
  }
  const gateway = await start({ mirrors: [{ table: ORDERS, columns: ['id'], clustering: ['tenant'] }] });
  expect((await gateway.until('FAILED')).error).toContain('clustering names "tenant"');
});

test("BigQuery's cursor keeps going to BigQuery", async () => {
  const { start } = await upstream();
  const gateway = await start();
  await gateway.until('FRESH');
  for (const orderBy of [undefined, byId]) {
    const after = (await gateway.ask({ first: 4, orderBy, options: SOURCE }, PAGE_INFO)).pageInfo.endCursor;
    expect(await gateway.ask({ orderBy, after })).toMatchObject({ isMirrored: false, rows: orders(6, 5) });
  }
});

test('a stream finishes on the old copy, whose file then goes', async () => {
  const { start, table, copyFiles } = await upstream({
    orders: { fields: orderFields, generated: manyOrders(300_000) },
  });
  const gateway = await start();
  await gateway.until('FRESH');
  let [count, sum] = [0, 0];
  const query = `subscription { scan(table: "${ORDERS}", columns: ["id"]) { rows } }`;
  for await (const { data } of gateway.gateway.subscribe({ query })) {
    if (count === 0) {
      table.replace(orders(3));
      expect(await gateway.refresh()).toEqual({ state: 'FRESH', rowCount: 3 });
      expect(copyFiles()).toHaveLength(2);
    }
    count += data.scan.rows.length;
    sum += data.scan.rows.reduce((total, { id }) => total + Number(id), 0);
  }
  expect([count, sum]).toEqual([300_000, (300_000 * 300_001) / 2]);
  await eventually(() => expect(copyFiles()).toHaveLength(1));

  for await (const { data } of gateway.sse(query.replace('"id"]', '"id"], batchSize: 1'))) if (data) break;
  await gateway.refresh();
  await eventually(() => expect(copyFiles()).toHaveLength(1));
});

test("a mirror's cursor expires where the table is no longer mirrored", async () => {
  const { start } = await upstream();
  const before = await start();
  await before.until('FRESH');
  const after = (await before.ask({ first: 4 }, PAGE_INFO)).pageInfo.endCursor;
  await before.stop();
  await expect((await start({ mirrors: [] })).ask({ after })).rejects.toMatchObject({ code: 'CURSOR_EXPIRED' });
});
