import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { billed, billingDouble, gatewayWith, outcome, projectsOn } from '../limits/support.ts';
import { collect } from '../support/client.ts';
import { serveCommand } from '../support/command.ts';
import { temporaryDirectory } from '../support/gateway.ts';
import { DEMO, ENDLESS, metricsOf, ORDERS } from './support.ts';

const eventually = (check) => vi.waitFor(check, { timeout: 20_000, interval: 20 });
const statusOf = async ({ url }, path) => (await fetch(`${url}/${path}`)).status;
const STOPPING = { message: 'The gateway is stopping.', extensions: { code: 'UNAVAILABLE' } };

function dataDirectory() {
  const directory = temporaryDirectory();
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return directory;
}

const untilBusy = (gateway) =>
  eventually(async () => expect((await metricsOf(gateway))['gadwall_duckdb_statements{state="running"}']).toBe(1));

test('a running request finishes, while new ones are refused and readiness alone fails', async () => {
  const double = await billingDouble();
  onTestFinished(() => double.close());
  double.settings.queryLatencyMs = 3000;
  const gateway = await gatewayWith({ projects: projectsOn(double) });
  const running = billed(gateway);
  await eventually(() => expect(double.log.calls.length).toBeGreaterThan(0));
  const closed = gateway.gateway.close();
  const refused = gateway.request('{ __typename }');
  expect(await Promise.all([statusOf(gateway, 'readyz'), statusOf(gateway, 'healthz')])).toEqual([503, 200]);
  expect(await refused).toMatchObject({ errors: [STOPPING] });
  expect(await running).toHaveLength(1);
  await closed;
});

test('during drainDelay it is not ready, and still serves', async () => {
  const gateway = await gatewayWith({ server: { drainDelay: '3s' } });
  void gateway.gateway.close();
  const answers = await Promise.all([statusOf(gateway, 'readyz'), gateway.data('{ __typename }')]);
  expect(answers).toEqual([503, { __typename: 'Query' }]);
});

test.each(['sse', 'ws'])('a stream over %s ends with an error that says why', async (transport) => {
  const gateway = await gatewayWith({ projects: DEMO });
  const stream = gateway[transport](`subscription { scan(table: "${ORDERS}", batchSize: 1) { last } }`);
  await stream.next();
  void gateway.gateway.close();
  expect((await collect(stream)).at(-1)).toMatchObject({ errors: [STOPPING] });
});

test('a stream whose client has fallen behind ends with that error too', async () => {
  const gateway = await gatewayWith({});
  const sql = "SELECT repeat('x', 1000) AS text FROM range(100000000)";
  const stream = gateway.sse(`subscription { query(project: "local", sql: "${sql}") { rows } }`);
  await stream.next();
  await sleep(500);
  void gateway.gateway.close();
  await sleep(100);
  expect((await collect(stream)).at(-1)).toMatchObject({ errors: [STOPPING] });
});

test('a request that outlasts drainTimeout is told so', async () => {
  const gateway = await gatewayWith({ server: { drainTimeout: 100 } });
  const running = outcome(gateway.rows({ project: 'local', sql: ENDLESS }));
  await untilBusy(gateway);
  await gateway.gateway.close();
  expect(await running).toBe('UNAVAILABLE');
});

test('an embedded job that nobody waits for finishes', async () => {
  const config = { dataDir: dataDirectory(), server: { drainTimeout: 0 } };
  const first = await gatewayWith(config);
  const sql = 'CREATE TABLE d.t AS SELECT count(*) AS n FROM range(100000000) AS _(n) WHERE hash(n) IS NOT NULL';
  await first.data(
    `mutation { createDataset(id: "local.d") { id } execute(project: "local", sql: "${sql}", job: { wait: false }) { id } }`,
  );
  await first.stop();
  const second = await gatewayWith(config);
  expect(await second.rows({ table: 'local.d.t' })).toEqual([{ n: '100000000' }]);
});

test('the command drains on one signal, and stops at once on a second', async () => {
  const cwd = dataDirectory();
  expect(await (await serveCommand([], { cwd })).stop()).toBe(0);
  const server = await serveCommand([], { cwd });
  onTestFinished(() => void server.child.kill('SIGKILL'));
  const running = server.rows({ project: 'local', sql: ENDLESS }).catch(() => 'cut off');
  await untilBusy(server);
  server.child.kill('SIGTERM');
  await eventually(async () => expect(await statusOf(server, 'readyz')).toBe(503));
  await server.stop();
  expect([server.child.signalCode, await running]).toEqual(['SIGTERM', 'cut off']);
});

test('the command ends after the drain, though a statement cannot be interrupted', async () => {
  const cwd = dataDirectory();
  writeFileSync(join(cwd, 'gadwall.yaml'), 'server: { drainTimeout: 100 }');
  const server = await serveCommand([], { cwd });
  onTestFinished(() => void server.child.kill('SIGKILL'));
  const execute = (on, sql) => on.data(`mutation { execute(project: "local", sql: "${sql}") { id } }`);
  await execute(server, 'CREATE SCHEMA d; CREATE TABLE d.t AS SELECT 1 AS n');
  // The pattern nearly matches at every place, all within one call.
  const sql = `SELECT (repeat('a', 260000) || i) LIKE '%' || repeat('_', 100000) || 'b' AS found FROM range(8) AS t(i)`;
  void server.rows({ project: 'local', sql }).catch(() => {});
  await sleep(1000);
  await untilBusy(server);
  expect([await server.stop(), server.child.signalCode]).toEqual([null, 'SIGKILL']);
  const next = await gatewayWith({ dataDir: join(cwd, '.gadwall') });
  expect(await next.rows({ table: 'local.d.t' })).toEqual([{ n: '1' }]);
}, 30_000);
