import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from 'graphql-ws';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import WebSocket from 'ws';
import { eventually, order, ORDERS, upstream } from '../mirrors/mirrored.ts';
import { column } from '../support/targets.ts';
import { as, BIGQUERY, describeTyped, keysFor } from './shop.ts';

/** Gives a list that fills with the subscription's results, or its errors' messages. */
function listen({ url }, field, key) {
  const client = createClient({
    url: url.replace('http', 'ws'),
    webSocketImpl: WebSocket,
    connectionParams: key && { authorization: `Bearer ${key}` },
    retryAttempts: 0,
  });
  onTestFinished(() => client.dispose());
  const seen = [];
  const next = ({ data, errors }) =>
    seen.push(errors ? `${errors[0].extensions.code}: ${errors[0].message}` : data.live);
  client.subscribe(
    { query: `subscription Live { live: ${field} }` },
    { next, error: (errors) => Array.isArray(errors) && next({ errors }), complete() {} },
  );
  return seen;
}
const sends = (seen, expected) => eventually(() => expect(seen).toEqual(expected));
const counts = (...values) => values.map((count) => ({ nodes: [{ count }] }));

const fields = [column('id', 'INT64'), column('tenant', 'STRING'), column('note', 'STRING')];
const rows = [
  { id: '1', tenant: 'acme' },
  { id: '2', tenant: 'zeta' },
];
const visits = {
  fields: [column('seen', 'TIMESTAMP')],
  rows: [{ seen: new Date(Date.now() - 86_400_000).toISOString() }],
};
const tables = { events: { fields, rows }, notes: { fields, rows }, visits };
const configOf = (project) => ({
  expose: [
    ...Object.keys(tables).map((name) => ({ name, table: `${project}.data.${name}` })),
    { name: 'all_notes', project, sql: 'SELECT COUNT(*) AS n FROM data.notes' },
  ],
  auth: keysFor({
    admin: { role: 'admin' },
    acme: { role: 'tenant', claims: { tenant: 'acme' } },
    zeta: { role: 'tenant', claims: { tenant: 'zeta' } },
  }),
  roles: {
    tenant: {
      grants: [{ on: `${project}.data.events`, allow: ['read'], where: { column: 'tenant', eq: { claim: 'tenant' } } }],
    },
  },
});

describeTyped('a live result', tables, configOf, (target) => {
  const interval = () => `intervalMs: ${target.project === BIGQUERY ? 1000 : 100}`;
  const write = (field) => as(target, 'admin').data(`mutation { ${field} { affectedRows } }`);

  test("is sent again only when the caller's own result has changed", async () => {
    const page = `events_live(${interval()}) { nodes { id } totalCount }`;
    const [acme, zeta] = ['acme', 'zeta'].map((key) => listen(target, page, key));
    const totals = listen(target, `events_aggregate_live(${interval()}) { nodes { count } }`, 'acme');
    const ids = (...list) => ({ nodes: list.map((id) => ({ id })), totalCount: list.length });
    await Promise.all([sends(acme, [ids('1')]), sends(zeta, [ids('2')]), sends(totals, counts(1))]);

    await write('update_events(where: { id: { eq: 1 } }, set: { note: "not selected" })');
    await write('insert_events(rows: [{ id: 3, tenant: "zeta" }])');
    await sends(zeta, [ids('2'), ids('2', '3')]);
    await write('insert_events(rows: [{ id: 0, tenant: "acme" }])');
    await Promise.all([sends(acme, [ids('1'), ids('0', '1')]), sends(totals, counts(1, 2))]);
    expect(zeta).toHaveLength(2);
  });

  test('follows the tables behind a SELECT, over server-sent events', async () => {
    const results = as(target, 'admin').sse(`subscription { live: all_notes_live(${interval()}) { nodes { n } } }`);
    expect((await results.next()).value.data.live.nodes).toEqual([{ n: '2' }]);
    await write('insert_notes(rows: [{ id: 3 }])');
    expect((await results.next()).value.data.live.nodes).toEqual([{ n: '3' }]);
    await results.return();
  });

  test('follows a relative time, though nothing is written', async () => {
    const where = 'where: { seen: { within: { last: 3, unit: DAY } } }';
    const seen = listen(target, `visits_aggregate_live(${where}, ${interval()}) { nodes { count } }`, 'admin');
    await sends(seen, counts(1));
    const { now } = Date;
    const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() + 5 * 86_400_000);
    onTestFinished(() => clock.mockRestore());
    await sends(seen, counts(1, 0));
  });

  test('refuses an interval that is too short', () =>
    sends(listen(target, 'events_live(intervalMs: 5) { totalCount }', 'acme'), [
      expect.stringMatching(/^BAD_INPUT: intervalMs must be at least/),
    ]));
});

describe('a live result on BigQuery', () => {
  const expose = [{ name: 'orders', table: ORDERS }];
  const COUNT = 'orders_aggregate_live { nodes { count } }';
  const BILLED = 'orders_aggregate_live(intervalMs: 1000) { nodes { count } }';
  const insert = (gateway) =>
    gateway.data('mutation { insert_orders(rows: [{ id: 11, tenant: "acme" }]) { affectedRows } }');
  const countsRun = (double) => double.log.queries.filter(({ labels }) => labels.gadwall_operation === 'live').length;

  test('needs an interval where the table has no mirror', async () => {
    const { double, start } = await upstream();
    await sends(listen(await start({ expose, mirrors: [] }), COUNT), [expect.stringMatching(/^BAD_INPUT: No mirror/)]);
    expect(countsRun(double)).toBe(0);
  });

  test('runs one query for all subscribers, none while the table is idle, and sees outside writes', async () => {
    const { double, table, start } = await upstream();
    const gateway = await start({ expose, mirrors: [], cache: { metadataTtl: 1000 } });
    const all = Array.from({ length: 5 }, () => listen(gateway, BILLED));
    await Promise.all(all.map((seen) => sends(seen, counts(10))));
    // A subscriber that joined after that query began has to check it once.
    await sleep(2500);
    const before = countsRun(double);
    expect(before).toBeGreaterThan(0);
    await sleep(1500);
    expect(countsRun(double)).toBe(before);
    table.append([order(11)]);
    await Promise.all(all.map((seen) => sends(seen, counts(10, 11))));
    expect(countsRun(double)).toBe(before + 1);
  });

  test('ends when the budget is spent', async () => {
    const { start } = await upstream();
    const gateway = await start({ expose, mirrors: [], project: { bytesPerDay: '15MB' } });
    const seen = listen(gateway, 'orders_aggregate_live(intervalMs: 1000) { nodes { max { tenant } } }');
    await eventually(() => expect(seen).toHaveLength(1));
    await insert(gateway);
    await sends(seen, [{ nodes: [{ max: { tenant: 'globex' } }] }, expect.stringMatching(/^COST_LIMIT/)]);
  });

  test('follows a mirror from its first copy on, without a query', async () => {
    const { double, start } = await upstream();
    const gateway = await start({ expose });
    const seen = listen(gateway, COUNT);
    await sends(seen, counts(10));
    await insert(gateway);
    await sends(seen, counts(10, 11));
    await gateway.data('mutation { delete_orders(where: { id: { lt: 3 } }) { affectedRows } }');
    await sends(seen, counts(10, 11, 9));
    expect(countsRun(double)).toBe(0);
  });

  test('is refused where the mirror lacks its columns', async () => {
    const gateway = await (await upstream()).start({ expose, mirrors: [{ table: ORDERS, columns: ['id'] }] });
    await sends(listen(gateway, 'orders_live { nodes { tenant } }'), [expect.stringMatching(/^BAD_INPUT: No mirror/)]);
  });
});
