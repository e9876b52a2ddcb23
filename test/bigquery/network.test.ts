import { execFileSync } from 'node:child_process';
import { once, setMaxListeners } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { createServer as createTlsServer } from 'node:tls';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { pino } from 'pino';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { redis as redisSettings } from '../../src/config/redis.ts';
import { RedisConnection } from '../../src/state/redis/connection.ts';
import { clientOf } from '../support/client.ts';
import { startGateway, temporaryDirectory } from '../support/gateway.ts';
import { describeWithRedis, startRedis } from '../support/redis.ts';
import { callContext, failureOf, generated, idsOf, numbered, range, useBigQuery } from './harness.ts';
import { useWrites } from './write-support.ts';

const folder = temporaryDirectory();
const caBundlePath = join(folder, 'cert.pem');
const request = 'req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -days 2 -subj /CN=localhost';
execFileSync('openssl', [...request.split(' '), '-addext', 'subjectAltName=IP:127.0.0.1,DNS:localhost'], {
  cwd: folder,
  stdio: 'ignore',
});
const tls = { key: readFileSync(join(folder, 'key.pem')), cert: readFileSync(caBundlePath) };
afterAll(() => rmSync(folder, { recursive: true }));
afterEach(() => void vi.unstubAllEnvs());

/** Listens on loopback for the length of one test. */
async function listen(server) {
  const sockets = [];
  server.on('connection', (socket) => sockets.push(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void (server.close(), sockets.forEach((socket) => socket.destroy())));
  return { port: server.address().port, sockets };
}

function relay(socket, port) {
  const onward = connect(port, '127.0.0.1').on('error', () => socket.destroy());
  socket.on('error', () => {}).on('close', () => onward.destroy());
  socket.pipe(onward).pipe(socket);
}

describe('gRPC', () => {
  const h = useWrites();

  test('more than 100 open calls do not hold up a scan or an insert', async () => {
    const table = h.double.addTable('open.t', numbered(1));
    h.double.addTable('open.large', generated(100_000));
    const bq = await h.writer({ read: { streams: 4 } });
    const [plan, stop] = [await bq.scan('open.large'), new AbortController()];
    setMaxListeners(0, stop.signal);
    h.double.faults.hang('ReadRows', { times: 120 });
    const downloads = range(30).map(() => failureOf(bq.allOf(plan, callContext({ signal: stop.signal }))));
    await expect.poll(() => h.double.log.of('ReadRows').length, { timeout: 20_000 }).toBe(120);
    await bq.insert('open.t', [{ id: 2 }]);
    expect((await bq.pageOf(bq.scan('open.t'))).rows).toEqual(table.rows());
    stop.abort();
    await Promise.all(downloads);
  });

  test.each([
    ['closes each connection', (socket) => socket.destroy()],
    ['never answers', () => {}],
  ])('where its port %s, scans and inserts go by REST, and it is not tried again', async (_, onConnection) => {
    h.double.addTable('blocked.t', numbered(1));
    const { port } = await listen(createServer(onConnection));
    const bq = await h.writer({ grpcEndpoint: `http://127.0.0.1:${port}` });
    expect((await bq.pageOf(bq.scan('blocked.t'))).servedBy).toEqual(['BIGQUERY_REST']);
    await bq.insert('blocked.t', [{ id: 2 }]);
    expect(idsOf(await bq.rows('blocked.t'))).toEqual([1, 2]);
    expect(bq.logs.filter((line) => line.includes('BigQuery read session'))).toHaveLength(1);
    expect((await failureOf(bq.pageOf(bq.scan('blocked.t'), {}, callContext({ transport: 'STORAGE' })))).code).toBe(
      'UNSUPPORTED',
    );
  });

  test('is used again once it can be reached', async () => {
    h.double.addTable('blocked.t', numbered(1));
    let isBlocked = true;
    const { port } = await listen(
      createServer((socket) => (isBlocked ? socket.destroy() : relay(socket, new URL(h.double.grpcEndpoint).port))),
    );
    const bq = await h.connect({ grpcEndpoint: `http://127.0.0.1:${port}` });
    const servedBy = async () => (await bq.pageOf(bq.scan('blocked.t'))).servedBy[0];
    expect(await servedBy()).toBe('BIGQUERY_REST');
    isBlocked = false;
    vi.useFakeTimers({ toFake: ['Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const aMinuteLater = () => (vi.setSystemTime(Date.now() + 61_000), servedBy());
    await expect.poll(aMinuteLater, { timeout: 20_000, interval: 200 }).toBe('BIGQUERY_STORAGE');
  });
});

describe('a proxy', () => {
  const h = useBigQuery({ tls });
  beforeAll(() => void h.double.addTable('sales.orders', numbered(3)));

  /** Gives the tunnels that it opens. A variable that is null names the proxy. */
  async function startProxy(variables) {
    const tunnels = [];
    const proxy = createHttpServer().on('connect', ({ url, headers }, socket) => {
      tunnels.push(`${url} ${atob(headers['proxy-authorization'].slice('Basic '.length))}`);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      relay(socket, url.split(':')[1]);
    });
    const { port } = await listen(proxy);
    for (const [name, value] of Object.entries(variables))
      vi.stubEnv(name, value ?? `http://ann:p%40ss@127.0.0.1:${port}`);
    return tunnels;
  }

  async function scanWithProxy(variables) {
    const tunnels = await startProxy(variables);
    const named = (endpoint) => endpoint.replace('127.0.0.1', 'localhost');
    const [apiEndpoint, grpcEndpoint] = [h.double.apiEndpoint, h.double.grpcEndpoint].map(named);
    const bq = await h.connect({ caBundlePath, apiEndpoint, grpcEndpoint, credentials: h.double.credentials.refresh });
    expect((await bq.pageOf(bq.scan('sales.orders'))).servedBy).toEqual(['BIGQUERY_STORAGE']);
    return [h.double.tokenUri, apiEndpoint, grpcEndpoint].map((url) =>
      tunnels.includes(`${new URL(url).host} ann:p@ss`),
    );
  }

  test.each(['HTTPS_PROXY', 'https_proxy', 'HTTP_PROXY'])('in %s carries tokens, REST and gRPC', async (name) => {
    expect(await scanWithProxy({ [name]: null })).toEqual([true, true, true]);
  });

  test('carries the request for a JWKS', async () => {
    const { publicKey, privateKey } = await generateKeyPair('ES256');
    const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] });
    const { port } = await listen(createHttpServer((_, response) => response.end(keys)));
    const tunnels = await startProxy({ HTTP_PROXY: null });
    const jwt = { jwksUrl: `http://127.0.0.1:${port}/keys`, issuer: 'i', audience: 'a', defaultRole: 'reader' };
    const gateway = await startGateway({ auth: { jwt }, roles: { reader: {} } });
    onTestFinished(gateway.stop);
    const token = new SignJWT({ sub: 'ann', iss: 'i', aud: 'a' })
      .setProtectedHeader({ alg: 'ES256' })
      .setExpirationTime('1h');
    const { viewer } = await clientOf(gateway.url, { authorization: `Bearer ${await token.sign(privateKey)}` }).data(
      '{ viewer { subject } }',
    );
    expect([viewer.subject, tunnels]).toEqual(['ann', [`127.0.0.1:${port} ann:p@ss`]]);
  });

  test('is passed by for the hosts in NO_PROXY', async () => {
    expect(await scanWithProxy({ https_proxy: null, NO_PROXY: 'a.example, localhost' })).toEqual([true, false, false]);
  });
});

describeWithRedis('rediss://', () => {
  test('sends its server name, and trusts the authority in caBundlePath', async () => {
    const redis = await startRedis();
    onTestFinished(redis.stop);
    const names = [];
    const front = createTlsServer(tls, (socket) => {
      names.push(socket.servername);
      relay(socket, new URL(redis.url).port);
    });
    const url = `rediss://:${redis.password}@localhost:${(await listen(front)).port}`;
    function probe(settings) {
      const connection = new RedisConnection(redisSettings.parse({ url, ...settings }), pino({ level: 'silent' }));
      return connection.probe().finally(() => connection.close());
    }
    expect(await probe({ caBundlePath })).toBeUndefined();
    expect(names).toEqual(['localhost']);
    expect(await probe({})).toMatch(/CERT/);
  });
});
