import { expect, onTestFinished, test } from 'vitest';
import { ENDLESS, operations } from '../embedded/support.ts';
import { collect } from '../support/client.ts';
import { bigQueryTarget, column, embeddedTarget } from '../support/targets.ts';
import { outcome, times } from './support.ts';

const table = { fields: [column('n', 'INT64')], rows: [{ n: '1' }] };
const tables = { busy: table, other: table };
const limits = { maxConcurrentQueries: 1, maxQueuedQueries: 0, maxConcurrentStreams: 1 };

/** Sends the write twice. Once one is refused, the other is known to hold the only slot. */
async function fillSlots(t, write) {
  const leave = new AbortController();
  onTestFinished(() => leave.abort());
  const send = async () => (await t.post({ query: `mutation { ${write} }` }, { signal: leave.signal })).json();
  const { errors } = await Promise.any(times(2, send));
  expect(errors[0].extensions.code).toBe('RATE_LIMITED');
}

async function expectOtherTableServed(t) {
  const other = `table: "${t.id('other')}"`;
  expect(await outcome(t.data(`{ scan(${other}) { rows } }`))).toBe('ok');
  expect(await collect(t.ws(`subscription { scan(${other}) { rows } }`))).toEqual([
    { data: { scan: { rows: table.rows } } },
  ]);
  expect(await outcome(t.data(`mutation { insertRows(${other}, rows: [{ n: 2 }]) { affectedRows } }`))).toBe('ok');
}

test.each([
  'insertRows(table: "local.data.busy", rows: [{ n: 2 }]) { affectedRows }',
  'insert_data_busy(rows: [{ n: 2 }]) { affectedRows }',
  'alterTable(id: "local.data.busy", change: { addColumn: { name: "m", type: INT64 } }) { id }',
  'execute(project: "local", sql: "DELETE FROM data.busy") { id }',
  'insertFrom(table: "local.data.busy", sql: "SELECT n FROM local.data.other") { affectedRows }',
])('while it waits for a lock, %s leaves other tables open to its caller', async (write) => {
  const t = await embeddedTarget(tables, { limits, expose: [{ project: 'local' }], server: { drainTimeout: 1 } });
  onTestFinished(t.stop);
  await operations(t).execute(`INSERT INTO data.busy ${ENDLESS}`, { job: { wait: false } });
  await fillSlots(t, write);
  await expectOtherTableServed(t);
});

test('so does a change that waits in BigQuery', async () => {
  const t = await bigQueryTarget(tables, { limits });
  onTestFinished(t.stop);
  t.double.faults.endlessJob({ match: /busy/ });
  await fillSlots(t, `deleteRows(table: "${t.id('busy')}", where: { column: "n", eq: 1 }) { affectedRows }`);
  await expectOtherTableServed(t);
});
