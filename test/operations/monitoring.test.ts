import { inspect } from 'node:util';
import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parseConfig } from '../../src/config.ts';
import { EmbeddedReads } from '../../src/connectors/embedded/reads.ts';
import { safeLogger } from '../../src/telemetry/safe-logger.ts';
import { billed, billingDouble, gatewayWith, keysOf, MB, projectsOn } from '../limits/support.ts';
import { bigQueryTarget, column } from '../support/targets.ts';
import { DEMO, metricsOf, ORDERS, rawRequest } from './support.ts';

const guarded = {
  auth: { apiKeys: keysOf({ boss: { role: 'admin' }, scraper: { role: 'monitor' } }), anonymous: 'guest' },
  roles: { monitor: {}, guest: { grants: [{ on: 'local.shop.customers', allow: ['read'] }] } },
  metrics: { roles: ['monitor'] },
};

test('probes pass a foreign Host, which metrics do not', async () => {
  const { url } = await gatewayWith({});
  const statusOf = async (path) => (await rawRequest(`${url}/${path}`, { host: 'pod.internal' })).resume().statusCode;
  expect(await Promise.all(['healthz', 'readyz', 'metrics'].map(statusOf))).toEqual([200, 200, 403]);
});

test('with auth, probes need no credential and metrics need a listed role', async () => {
  const { url } = await gatewayWith(guarded);
  const statusOf = async (path, key?) =>
    (await fetch(`${url}/${path}`, { headers: key && { authorization: `Bearer ${key}` } })).status;
  expect(await statusOf('readyz', 'wrong')).toBe(200);
  const statuses = await Promise.all([undefined, 'wrong', 'scraper', 'boss'].map((key) => statusOf('metrics', key)));
  expect(statuses).toEqual([403, 401, 200, 200]);
});

test('metrics count requests, errors, bills, cache hits and streams, and hold no text of a caller', async () => {
  const double = await billingDouble();
  onTestFinished(() => double.close());
  const gateway = await gatewayWith({ projects: { ...projectsOn(double), ...DEMO } });
  await billed(gateway);
  for (let n = 0; n < 2; n++) await gateway.rows({ table: ORDERS, first: 1 });
  await gateway.request('query Private { scan(table: "local.shop.private") { rows } }');
  const stream = gateway.sse(`subscription { scan(table: "${ORDERS}", batchSize: 1) { rows } }`);
  await stream.next();
  const metrics = await metricsOf(gateway);
  expect(metrics).toMatchObject({
    'gadwall_request_duration_seconds_count{type="query",outcome="ok"}': 3,
    'gadwall_request_duration_seconds_count{type="query",outcome="error"}': 1,
    'gadwall_errors_total{code="NOT_FOUND"}': 1,
    'gadwall_billed_bytes_total{project="test-project",kind="job"}': 10 * MB,
    'gadwall_result_cache_reads_total{result="hit"}': 1,
    'gadwall_duckdb_statements{state="waiting"}': 0,
    'gadwall_open_streams{type="subscription"}': 1,
    process_resident_memory_bytes: expect.any(Number),
  });
  expect(Object.keys(metrics).join()).not.toMatch(/private/i);
  await stream.return();
  const open = async () => (await metricsOf(gateway))['gadwall_open_streams{type="subscription"}'];
  await vi.waitFor(async () => expect(await open()).toBe(0), 20_000);
});

test('metrics count the copies, hits and misses of a mirror', async () => {
  const table = 'test-project.data.small';
  const tables = {
    small: { fields: [column('n', 'INT64'), column('other', 'INT64')], rows: [{ n: '1', other: '2' }] },
  };
  const gateway = await bigQueryTarget(tables, { mirrors: [{ table, columns: ['n'] }], cache: { results: false } });
  onTestFinished(gateway.stop);
  const series = (name, result) => `gadwall_mirror_${name}_total{table="${table}",result="${result}"}`;
  await vi.waitFor(async () => expect((await metricsOf(gateway))[series('refreshes', 'copied')]).toBe(1), 20_000);
  for (const name of ['n', 'n', 'other']) await gateway.rows({ table, columns: [name] });
  const metrics = await metricsOf(gateway);
  expect([metrics[series('reads', 'hit')], metrics[series('reads', 'miss')]]).toEqual([2, 1]);
  expect(metrics.gadwall_mirror_disk_bytes).toBeGreaterThan(0);
});

test.each([
  ['A fault under /srv/private', { code: 'INTERNAL', requestId: 'edge-7' }],
  ['Could not write file "/srv/private": No space left on device', { code: 'UNAVAILABLE' }],
])('"%s" is hidden from the client, and logged under its request id', async (message, extensions) => {
  const gateway = await gatewayWith({ projects: DEMO });
  const spies = [
    vi.spyOn(EmbeddedReads.prototype, 'page').mockRejectedValue(new Error(message)),
    vi.spyOn(console, 'error').mockReturnValue(),
  ];
  onTestFinished(() => spies.forEach((spy) => spy.mockRestore()));
  const query = `{ scan(table: "${ORDERS}") { rows } }`;
  const text = await (await gateway.post({ query }, { headers: { 'x-request-id': 'edge-7' } })).text();
  expect(JSON.parse(text).errors[0].extensions).toMatchObject(extensions);
  expect(text).not.toContain('private');
  expect(gateway.logs.at(-1)).toMatchObject({ requestId: 'edge-7', err: { message } });
});

test('a well-formed request id is returned and logged, and any other is replaced', async () => {
  const gateway = await gatewayWith(guarded);
  const query = `{ scan(table: "${ORDERS}") { rows } }`;
  const idAfter = async (id) =>
    (await gateway.post({ query }, { headers: { 'x-request-id': id } })).headers.get('x-request-id');
  expect(await idAfter('edge-42')).toBe('edge-42');
  expect(gateway.logs.at(-1)).toMatchObject({ audit: 'refusal', requestId: 'edge-42' });
  for (const id of ['a "b"', 'x'.repeat(200)]) expect(await idAfter(id)).toMatch(/^[\da-f-]{36}$/);
});

test('the audit lines of a write and of a download hold their request ids', async () => {
  const gateway = await gatewayWith({});
  await gateway.post(
    { query: 'mutation { createDataset(id: "local.d") { id } }' },
    { headers: { 'x-request-id': 'a' } },
  );
  expect(gateway.logs.at(-1)).toMatchObject({ audit: 'write', requestId: 'a' });
  const { downloadUrl } = await gateway.read({ project: 'local', sql: 'SELECT 1' }, 'downloadUrl(format: CSV)');
  await (await fetch(downloadUrl, { headers: { 'x-request-id': 'b' } })).text();
  expect(gateway.logs.at(-1)).toMatchObject({ audit: 'sql', requestId: 'b' });
});

test('a logged error keeps its gist and loses its secrets', () => {
  const lines = [];
  const config = parseConfig({ server: { secret: 'SECRET of the server' } });
  const logger = safeLogger(pino({}, { write: (line) => lines.push(JSON.parse(line)) }), config);
  const cause = new Error(`redis://:SECRET@cache/0 /graphql/downloads/${'SECRET00'.repeat(4)} ?upload_id=SECRET`);
  const err = Object.assign(new Error('Bearer SECRET.token, SECRET of the server', { cause }), {
    status: 503,
    config: { headers: { authorization: 'SECRET' } },
  });
  logger.child({ project: 'p' }).error({ err }, 'Failed');
  expect(lines[0].err).toMatchObject({ status: 503, cause: { message: expect.stringContaining('@cache/0') } });
  expect(inspect(lines, { depth: 9 })).not.toContain('SECRET');
});

test("GraphiQL's examples are those of the anonymous role", async () => {
  const { url } = await gatewayWith({ ...guarded, projects: DEMO });
  const page = await (await fetch(url, { headers: { accept: 'text/html' } })).text();
  expect([page.includes('local.shop.customers'), page.includes(ORDERS)]).toEqual([true, false]);
});
