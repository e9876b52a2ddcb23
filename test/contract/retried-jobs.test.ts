import { expect, onTestFinished, test, vi } from 'vitest';
import { Session } from '../../src/duckdb/session.ts';
import { ENDLESS, failure, operations } from '../embedded/support.ts';
import { startGateway } from '../support/gateway.ts';
import { bigQueryTarget, column, embeddedTarget } from '../support/targets.ts';

const fields = [column('n', 'INT64')];
const tables = { t: { fields, rows: [] }, source: { fields, rows: [{ n: '1' }] } };
const keyed = (t, field, wait = true) =>
  t.data(`mutation { job: ${field.slice(0, -1)}, job: { idempotencyKey: "k", wait: ${wait} }) { id } }`);
const INSERT = 'INSERT INTO data.t VALUES (1)';
const writesOn = ({ project, id }) => {
  const destination = `destination: { table: "${id('t')}", writeDisposition: WRITE_APPEND }`;
  return {
    execute: `execute(project: "${project}", sql: "${INSERT}")`,
    script: `execute(project: "${project}", sql: "SELECT 1; ${INSERT}")`,
    copyTable: `copyTable(source: "${id('source')}", ${destination})`,
    load: `load(source: { sql: "SELECT n FROM \\"${project}\\".data.source" }, ${destination})`,
  };
};

/** Stops a gateway once `begin` has started jobs on it, and starts another on the same data. */
async function afterStopping(begin) {
  const t = await embeddedTarget(tables, { server: { drainTimeout: 1 } });
  await begin(t);
  await t.gateway.close();
  const next = await startGateway({ dataDir: t.dataDir });
  onTestFinished(() => next.stop().then(t.stop));
  return { ...t, ...next };
}

async function expectOneRun(t, write) {
  const { job } = await keyed(t, write);
  expect(await keyed(t, write)).toEqual({ job });
  expect(await t.rows({ table: t.id('t') })).toEqual([{ n: '1' }]);
}

test.each(['execute', 'script', 'copyTable', 'load'])('%s that ended with the gateway runs once more', async (kind) => {
  const next = await afterStopping(async (t) => {
    await operations(t).execute(`INSERT INTO data.t ${ENDLESS}`, { job: { wait: false } });
    await keyed(t, writesOn(t)[kind], false);
  });
  await expectOneRun(next, writesOn(next)[kind]);
});

test('a script that had committed a change does not, and its retry is told to stop', async () => {
  const script = `execute(project: "local", sql: "${INSERT}; ${ENDLESS}")`;
  const next = await afterStopping(async (t) => {
    await keyed(t, script, false);
    await expect.poll(() => t.rows({ table: t.id('t') }), { timeout: 30_000 }).toHaveLength(1);
  });
  expect(await failure(keyed(next, script))).toMatchObject({
    code: 'BAD_INPUT',
    hint: expect.stringContaining('new key'),
  });
  expect(await next.rows({ table: next.id('t') })).toHaveLength(1);
});

test.each([
  ['execute', 'jobBackendError', 'UNAVAILABLE'],
  ['copyTable', 'rateLimitExceeded', 'RATE_LIMITED'],
  ['load', 'backendError', 'UNAVAILABLE'],
])('%s that BigQuery ended with %s runs once more', async (kind, reason, code) => {
  const t = await bigQueryTarget(tables);
  onTestFinished(t.stop);
  t.double.faults.failJob({ reason, match: /data\.t\b/ });
  expect((await failure(keyed(t, writesOn(t)[kind]))).code).toBe(code);
  await expectOneRun(t, writesOn(t)[kind]);
});

test('a script that BigQuery ended is not run again', async () => {
  const t = await bigQueryTarget(tables);
  onTestFinished(t.stop);
  t.double.faults.failJob({ reason: 'jobBackendError' });
  expect((await failure(keyed(t, writesOn(t).script))).code).toBe('UNAVAILABLE');
  expect((await failure(keyed(t, writesOn(t).script))).code).toBe('BAD_INPUT');
});

test('the first try of a keyed write searches neither the receipts nor the jobs', async () => {
  const t = await embeddedTarget(tables);
  onTestFinished(t.stop);
  const selects = vi.spyOn(Session.prototype, 'all');
  onTestFinished(() => selects.mockRestore());
  await operations(t).insert('data.t', [{ n: 1 }], 'rows');
  await t.data(
    'mutation { insertFrom(table: "local.data.t", sql: "SELECT 1 AS n", idempotencyKey: "stream") { affectedRows } }',
  );
  await keyed(t, `execute(project: "local", sql: "INSERT INTO data.t ${ENDLESS}")`, false).then(({ job }) =>
    operations(t).cancel(job.id),
  );
  const statements = selects.mock.calls.map(([query]) => query.sql ?? query);
  expect(statements.filter((sql) => sql.includes('.idempotency_keys'))).toHaveLength(3);
  expect(statements.filter((sql) => /\.receipts|\.jobs WHERE id/.test(sql))).toEqual([]);
});
