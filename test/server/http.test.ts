import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { connect } from 'node:net';
import { serverAudits } from 'graphql-http';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import WebSocket from 'ws';
import { createGateway } from '../../src/index.ts';
import { clientOf, collect } from '../support/client.ts';
import { startGateway, temporaryDirectory } from '../support/gateway.ts';
import { useTarget } from '../support/targets.ts';

const APP = 'http://localhost:5173';
const t = useTarget(() =>
  startGateway({ server: { cors: [APP] }, limits: { maxBodyBytes: '1MiB', maxResponseBytes: '2MiB' } }),
);
const sql = (text) => ({ project: 'local', sql: text });
const ENDLESS = 'SELECT sum(hash(n)) AS total FROM range(1000000000000) AS _(n)';
const FAILS_LATE =
  "SELECT CAST(CASE WHEN n < 900000 THEN '1' ELSE 'x' END AS INTEGER) AS n FROM range(1000000) AS _(n)";

describe('the GraphQL over HTTP audit', () => {
  test.each(serverAudits({ url: () => t.url }))('$name', async ({ fn }) => {
    const { status, reason } = await fn();
    expect({ status, reason }).toEqual({ status: 'ok' });
  });
});

test.each([
  [415, { headers: { 'content-type': 'text/plain' } }],
  [405, { method: 'PUT' }],
  [400, { body: '{"query":' }],
  [400, { body: '[{"query":"{ __typename }"}]' }],
])('a request that holds no operation gets %i, also where it accepts events', async (status, init) => {
  const headers = { accept: 'text/event-stream', ...init.headers };
  const response = await t.post({ query: '{ __typename }' }, { ...init, headers });
  expect([response.status, (await response.json()).errors[0].extensions.code]).toEqual([status, 'BAD_INPUT']);
});

describe('without auth', () => {
  test('a host other than loopback is refused at start', async () => {
    const dataDir = temporaryDirectory();
    const gateway = await createGateway({ dataDir, server: { host: '0.0.0.0', port: 0 } });
    onTestFinished(() => gateway.close().then(() => rmSync(dataDir, { recursive: true })));
    await expect(gateway.listen()).rejects.toThrow('Refusing to listen on 0.0.0.0');
  });

  test.each([
    [{ host: 'gateway.example' }, 403],
    [{ host: 'localhost.gateway.example' }, 403],
    [{ origin: 'https://other.example' }, 403],
    [{ origin: 'null' }, 403],
    [{ 'x-forwarded-for': '127.0.0.1' }, 403],
    [{ 'x-forwarded-host': 'gateway.example' }, 403],
    [{ forwarded: 'for=192.0.2.1' }, 403],
    [{ 'x-real-ip': '192.0.2.1' }, 403],
    [{ via: '1.1 proxy' }, 403],
    [{ 'sec-fetch-site': 'cross-site' }, 403],
    [{ origin: APP, 'sec-fetch-site': 'cross-site' }, 200],
    [{ host: 'localhost:1' }, 200],
  ])('the headers %j give %i', async (headers, status) => {
    const [response] = await once(request(`${t.url}?query={__typename}`, { headers }).end(), 'response');
    expect(response.resume().statusCode).toBe(status);
  });

  test('a listed origin passes its preflight', async () => {
    const response = await fetch(t.url, {
      method: 'OPTIONS',
      headers: { origin: APP, 'access-control-request-headers': 'content-type' },
    });
    expect([response.status, response.headers.get('access-control-allow-origin')]).toEqual([204, APP]);
  });

  test('HTTP/1.0, the only sign of a plain nginx proxy, is refused', async () => {
    const { host, hostname, port, pathname } = new URL(t.url);
    const socket = connect(Number(port), hostname);
    socket.write(`GET ${pathname}?query={__typename} HTTP/1.0\r\nHost: ${host}\r\n\r\n`);
    expect((await socket.toArray()).join('')).toMatch(/^HTTP\/1.1 403 /);
  });

  test.each([{ origin: 'https://other.example' }, { 'x-forwarded-for': '192.0.2.1' }])(
    'a WebSocket with %j is refused',
    async (headers) => {
      const socket = new WebSocket(t.url.replace('http', 'ws'), 'graphql-transport-ws', { headers });
      socket.on('open', () => socket.emit('error', new Error('It opened.')));
      expect((await once(socket, 'error'))[0].message).toContain('403');
    },
  );
});

describe('errors', () => {
  test('a bad operation is BAD_INPUT with its place', async () => {
    expect((await t.request('{ nope }')).errors).toMatchObject([
      { locations: [{ line: 1, column: 3 }], extensions: { code: 'BAD_INPUT' } },
    ]);
    const { errors } = await t.request('query($at: Timestamp) { scan(table: "a.b.c", asOf: $at) { rows } }', {
      at: 'noon',
    });
    expect(errors).toMatchObject([
      { message: expect.stringContaining('"noon" is not a valid TIMESTAMP'), extensions: { code: 'BAD_INPUT' } },
    ]);
  });

  test('a body past the limit is refused, with or without a length', async () => {
    const body = JSON.stringify({ query: `{ __typename }${' '.repeat(2 ** 20)}` });
    for (const init of [{}, { body: new Blob([body]).stream(), duplex: 'half' }]) {
      const response = await t.post(body, init);
      expect([response.status, (await response.json()).errors[0].extensions.code]).toEqual([413, 'LIMIT_EXCEEDED']);
    }
  });

  test('a page past the size limit is refused with a hint', async () => {
    const page = t.rows({ ...sql("SELECT repeat('x', 1000) AS text FROM range(5000)"), first: 5000 });
    await expect(page).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED', hint: expect.stringContaining('subscription') });
  });

  test('a statement past its deadline is TIMEOUT', async () => {
    await expect(t.rows({ ...sql(ENDLESS), options: { timeoutMs: 100 } })).rejects.toMatchObject({ code: 'TIMEOUT' });
  });

  test('asOf on an embedded project is UNSUPPORTED', async () => {
    const demo = await startGateway({ projects: { local: { engine: 'duckdb', demo: true } } });
    onTestFinished(demo.stop);
    await expect(demo.rows({ table: 'local.shop.orders', asOf: '2024-01-01' })).rejects.toMatchObject({
      code: 'UNSUPPORTED',
    });
  });

  test('text shaped like a placeholder stays text', async () => {
    const text = '"3f2b8c1e-5d4a-4c3b-9a1f-0e6d7c8b9a0f"}';
    const query =
      'query($v: Value) { query(project: "local", sql: "SELECT ? AS v", params: [{ value: $v }]) { rows } }';
    const expected = { data: { query: { rows: [{ v: text }] } } };
    expect(await t.request(query, { v: text })).toEqual(expected);
    expect(await collect(t.ws(query, { v: text }))).toEqual([expected]);
  });
});

describe('streams and downloads', () => {
  const stream = (text) => `subscription { query(project: "local", sql: "${text}", batchSize: 100000) { last } }`;

  test.each(['sse', 'ws'])(
    'a stream that fails midway ends in an error and has no last batch, over %s',
    async (transport) => {
      const results = await collect(t[transport](stream(FAILS_LATE)));
      expect(results.pop().errors[0].extensions.code).toBe('INVALID_QUERY');
      expect(new Set(results.map(({ data }) => data.query.last))).toEqual(new Set([false]));
    },
  );

  test('a download that fails midway breaks its connection', async () => {
    const response = await fetch((await t.read(sql(FAILS_LATE), 'downloadUrl(format: NDJSON)')).downloadUrl);
    expect(response.status).toBe(200);
    await expect(response.text()).rejects.toThrow('terminated');
  });

  test('a link expires after five minutes', async () => {
    const { downloadUrl } = await t.read(sql('SELECT 1 AS n'), 'downloadUrl(format: NDJSON)');
    expect(await (await fetch(downloadUrl)).text()).toBe('{"n":"1"}\n');
    vi.setSystemTime(Date.now() + 5 * 60_000 + 1000);
    onTestFinished(() => vi.useRealTimers());
    await vi.waitFor(async () => expect((await fetch(downloadUrl)).status).toBe(404));
  });

  test('callers who leave free the engine for the rest', async () => {
    const query = `{ query(project: "local", sql: "${ENDLESS}") { rows } }`;
    // More than the statements that can run at once: were they not stopped, the last read would never start.
    await Promise.allSettled(Array.from({ length: 40 }, () => t.post({ query }, { signal: AbortSignal.timeout(500) })));
    expect(await t.rows(sql('SELECT 1 AS n'))).toEqual([{ n: '1' }]);
  });
});

describe('as a library', () => {
  test('mounts in another server, under its own path', async () => {
    const dataDir = temporaryDirectory();
    const gateway = await createGateway({ dataDir, server: { path: '/api/data' } });
    const server = createServer((req, res) =>
      req.url.startsWith('/api/data') ? gateway.handler(req, res) : res.end('mine'),
    );
    await once(server.on('upgrade', gateway.upgrade).listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() =>
      gateway
        .close()
        .then(() => rmSync(dataDir, { recursive: true }))
        .then(() => void server.close()),
    );
    const client = clientOf(`http://127.0.0.1:${server.address().port}/api/data`);
    const { downloadUrl } = await client.read(sql('SELECT 1 AS n'), 'downloadUrl(format: NDJSON)');
    expect(await (await fetch(downloadUrl)).json()).toEqual({ n: '1' });
    expect(await collect(client.ws('{ viewer { role } }'))).toEqual([{ data: { viewer: { role: 'admin' } } }]);
  });

  test('executes in process, with plain rows', async () => {
    const result = await t.gateway.execute({
      query: '{ query(project: "local", sql: "SELECT 9007199254740993 AS n") { rows } }',
    });
    expect(result).toEqual({ data: { query: { rows: [{ n: '9007199254740993' }] } } });
  });

  test('refuses a data directory that is in use', async () => {
    await expect(createGateway({ dataDir: t.dataDir })).rejects.toThrow('The data directory is in use');
    expect(await t.rows(sql('SELECT 1 AS n'))).toHaveLength(1);
  });
});
