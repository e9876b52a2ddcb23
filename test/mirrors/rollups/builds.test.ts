import { expect, test } from 'vitest';
import { COUNT, eventually, id, SOURCE, upstream } from '../mirrored.ts';
import { withRollups } from './events.ts';

const table = id('events');
const fields = [
  { name: 'at', type: 'TIMESTAMP' },
  { name: 'tenant', type: 'STRING' },
  { name: 'amount', type: 'INT64' },
];
const event = (day, amount = 1) => ({ at: `2024-05-${day}T10:00:00.000000Z`, tenant: 'acme', amount: String(amount) });
const rows = Array.from({ length: 100 }, (_, n) => event(10 + (n % 20), n));
const GIB = 2 ** 30;
const events = { fields, rows, timePartitioning: { type: 'DAY', field: 'at' }, numBytes: 2 * GIB };
// Its one key is not the partition column.
const rollup = {
  name: 'tenants',
  table,
  groupBy: [{ column: 'tenant' }],
  measures: [{ function: 'SUM', column: 'amount' }],
};
const totals = { table, measures: [...COUNT, { as: 'sum', function: 'SUM', column: 'amount' }] };
const groupings = ({ log }) => log.queries.filter(({ sql }) => /GROUP BY/.test(sql) && /`amount`/.test(sql));
const refresh = (gateway) => gateway.data(`mutation { refreshMirror(table: "${table}", changesOnly: true) { id } }`);

async function start(site, config) {
  const gateway = withRollups(await site.start({ mirrors: [], rollups: [rollup], ...config }));
  await gateway.built(table);
  return gateway;
}

async function expectAnswer(gateway, n, sum) {
  expect(await gateway.ask(totals)).toMatchObject({ rows: [{ n, sum }], stats: { servedBy: ['ROLLUP'] } });
}

test('BigQuery groups only the partitions that changed, and a restart groups none', async () => {
  const site = await upstream({ events });
  const gateway = await start(site);
  await expectAnswer(gateway, '100', '4950');
  const [{ bytesBilled: first, rowCount }] = await gateway.rollups(table);
  expect(rowCount).toBe(20);

  site.table.append([event(12, 50)]);
  await refresh(gateway);
  await expectAnswer(gateway, '101', '5000');
  const [{ bytesBilled }] = await gateway.rollups(table);
  expect(bytesBilled - first).toBeLessThan(first / 10);

  await gateway.stop();
  site.double.log.clear();
  await expectAnswer(await start(site), '101', '5000');
  expect(site.double.log.queries).toEqual([]);
});

test('rows that are inserted through the gateway count at once, and only once', async () => {
  const site = await upstream({ events });
  const gateway = await start(site);
  await gateway.insert([event(12, 50)], table);
  await expectAnswer(gateway, '101', '5000');
  await refresh(gateway);
  await expectAnswer(gateway, '101', '5000');
});

test('a rollup of a mirrored table is built from the mirror, with no query of its own', async () => {
  const site = await upstream({ events });
  const gateway = await start(site, { mirrors: [{ table }] });
  await expectAnswer(gateway, '100', '4950');
  site.table.append([event(12, 50)]);
  await refresh(gateway);
  await expectAnswer(gateway, '101', '5000');
  await gateway.data(
    `mutation { deleteRows(table: "${table}", where: { column: "amount", eq: 50 }) { affectedRows } }`,
  );
  expect((await gateway.ask(totals)).rows).toEqual([{ n: '99', sum: '4900' }]);
  await eventually(() => expectAnswer(gateway, '99', '4900'));
  expect(groupings(site.double).filter(({ sql }) => /NUMERIC/.test(sql))).toEqual([]);
  expect(await gateway.rollups(table)).toMatchObject([{ bytesBilled: 0 }]);
  // What the rollup cannot answer falls to the mirror.
  expect((await gateway.ask({ ...totals, where: { column: 'amount', gt: 5 } })).stats.servedBy).toEqual(['MIRROR']);
});

test('BigQuery builds a rollup whose columns the mirror lacks', async () => {
  const site = await upstream({ events });
  const gateway = await start(site, { mirrors: [{ table, columns: ['tenant'] }] });
  await expectAnswer(gateway, '100', '4950');
  expect(groupings(site.double)).not.toEqual([]);
});

test("groups that are nested in a mirrored table's rows come from the rollup", async () => {
  const tenants = { fields: [{ name: 'name', type: 'STRING' }], rows: [{ name: 'acme' }, { name: 'globex' }] };
  const site = await upstream({ events, tenants });
  const relations = { events: { table, on: { name: 'tenant' }, many: true } };
  const gateway = await start(site, {
    mirrors: [{ table: id('tenants') }],
    expose: [{ table: id('tenants'), name: 'tenants', relations }, { table }],
  });
  await gateway.until('FRESH', id('tenants'));
  const read = async (options) =>
    (
      await gateway.data(
        `query($options: ReadOptions) { tenants(orderBy: [{ name: ASC }], options: $options) {
          nodes { name events_aggregate { count sum { amount } } } stats { servedBy } } }`,
        { options },
      )
    ).tenants;
  const local = await read();
  expect(local.stats.servedBy.toSorted()).toEqual(['MIRROR', 'ROLLUP']);
  expect(local.nodes).toEqual((await read(SOURCE)).nodes);
  expect(JSON.stringify(local.nodes)).toContain('4950');
});
