import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from 'graphql-ws';
import { exportJWK, generateKeyPair } from 'jose';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import WebSocket from 'ws';
import { apiKey, bearer, codeOf, JWT, sign } from '../auth/support.ts';
import { eventually, id, order, orderFields, orders, ORDERS, upstream } from '../mirrors/mirrored.ts';
import { collect } from '../support/client.ts';
import { serveCommand } from '../support/command.ts';
import { projectOn, startGateway, temporaryDirectory } from '../support/gateway.ts';

const TABLE = 'local.app.notes';
const PROJECTS = { local: { engine: 'duckdb', writable: true } };
const OWN_ROWS = { column: 'tenant', eq: { claim: 'tenant' } };
const GRANT = { on: 'local.app', allow: ['read', 'insert'], where: OWN_ROWS, columns: ['id', 'tenant'] };
const ROOT = apiKey('root', 'admin');
const ANN = apiKey('ann', 'tenant', { tenant: 'acme' });
const LIVE = 'subscription { app_notes_live { totalCount } }';
const LOST = { errors: [{ extensions: { code: 'FORBIDDEN' } }] };

const configOf = ({ keys = [ANN], jwt = JWT, grants = [GRANT], ...more } = {}) => ({
  projects: PROJECTS,
  expose: [{ project: 'local' }],
  auth: { apiKeys: [ROOT, ...keys], jwt },
  roles: { tenant: { grants } },
  ...more,
});

async function createNotes(admin) {
  await admin.data('mutation { createDataset(id: "local.app") { id } }');
  const fields = '[{ name: "id", type: INT64 }, { name: "tenant", type: STRING }, { name: "text", type: STRING }]';
  await admin.data(`mutation { createTable(id: "${TABLE}", fields: ${fields}) { id } }`);
}

const addNote = (client, n = 0) =>
  client.data(`mutation($rows: Rows!) { insertRows(table: "${TABLE}", rows: $rows) { affectedRows } }`, {
    rows: [{ id: n, tenant: 'acme' }],
  });

const reloader =
  ({ gateway, dataDir }) =>
  (config) =>
    gateway.reload({ dataDir, ...config, server: { port: 0, ...config.server } });

describe('on an embedded project', () => {
  let served, reload, admin;
  const as = (credential) => served.withHeaders(bearer(credential));
  beforeAll(async () => {
    served = await startGateway(configOf());
    [reload, admin] = [reloader(served), as('root')];
    await createNotes(admin);
    return served.stop;
  });

  /** A live result over SSE and over a WebSocket, and a download link, all from before the change. */
  async function openedBefore(credential, change, before = {}) {
    await reload(configOf(before));
    const client = credential ? as(credential) : served;
    const streams = [client.sse(LIVE), client.ws(LIVE)];
    const [{ value: first }] = await Promise.all(streams.map((stream) => stream.next()));
    const { downloadUrl } = await client.read({ table: TABLE, columns: ['id'] }, 'downloadUrl(format: CSV)');
    await reload(configOf(change));
    return { streams, downloadUrl, count: Number(first.data.app_notes_live.totalCount) };
  }
  const token = () => sign({ role: 'tenant', tenant: 'acme' });
  const granting = (...changes) => ({ grants: changes.map((change) => ({ ...GRANT, ...change })) });
  const computing = (sql) => ({ expose: [{ table: TABLE, computed: { shown: sql } }] });
  const anonymous = { auth: { apiKeys: [ROOT], anonymous: 'tenant' }, ...granting({ where: undefined }) };

  test.each([
    ['their key is removed', 'ann', { keys: [] }],
    ['their key is replaced', 'ann', { keys: [{ ...ANN, sha256: apiKey('new').sha256 }] }],
    ['their key gets another tenant', 'ann', { keys: [{ ...ANN, claims: { tenant: 'globex' } }] }],
    ["their provider's secret is replaced", token, { jwt: { ...JWT, secret: `${JWT.secret}!` } }],
    ['their provider may no longer give the role', token, { jwt: { ...JWT, roles: [] } }],
    ['their role is removed', token, { keys: [], roles: {} }],
    ['a permission is removed', 'ann', granting({ allow: ['insert'] })],
    ['a column is hidden', 'ann', granting({ columns: ['tenant'] })],
    ['the row rule changes', 'ann', granting({ where: { and: [OWN_ROWS, { column: 'id', gt: 5 }] } })],
    ['a narrower grant is added', 'ann', granting({}, { on: TABLE, columns: ['tenant'] })],
    ['a computed column changes', 'ann', computing('left(text, 1)'), computing('text')],
    ['anonymous access is removed', undefined, granting({ where: undefined }), anonymous],
  ])('streams, sockets and links end when %s', async (_, credential, change, before) => {
    const given = typeof credential === 'function' ? await credential() : credential;
    const { streams, downloadUrl } = await openedBefore(given, change, before);
    const [events, closing] = await Promise.allSettled(streams.map(collect));
    expect(events.value).toMatchObject([LOST]);
    expect(closing.reason).toMatchObject({ code: 4403 });
    expect((await fetch(downloadUrl)).status).toBe(403);
  });

  test.each([
    ['another key is added', 'ann', { keys: [apiKey('bob', 'tenant'), ANN] }],
    ['another provider is added', token, { jwt: [{ ...JWT, issuer: 'https://other.example.com' }, JWT] }],
    ['their grants widen', 'ann', granting({ allow: ['read', 'insert', 'update'], columns: undefined })],
    ['limits change', token, { limits: { maxPageSize: 500 } }],
    ["another role's grants go", 'root', { grants: [] }],
  ])('streams, sockets and links carry on when %s', async (_, credential, change) => {
    const given = typeof credential === 'function' ? await credential() : credential;
    const { streams, downloadUrl, count } = await openedBefore(given, change);
    await addNote(admin);
    for (const stream of streams) {
      expect(Number((await stream.next()).value.data.app_notes_live.totalCount)).toBe(count + 1);
      await stream.return();
    }
    expect(await (await fetch(downloadUrl)).text()).toMatch(/^id\r?\n/);
  });

  test('a running download is cut off when its key goes', async () => {
    await reload(configOf({ keys: [apiKey('boss', 'admin')] }));
    const sql = 'SELECT md5(n::VARCHAR) AS text FROM range(100000000) AS _(n)';
    const { downloadUrl } = await as('boss').read({ project: 'local', sql }, 'downloadUrl(format: CSV)');
    const response = await fetch(downloadUrl);
    expect(response.status).toBe(200);
    await reload(configOf());
    await expect(response.body.pipeTo(new WritableStream())).rejects.toThrow('terminated');
  });

  test('the next operation on an open socket has the new limits', async () => {
    await reload(configOf());
    const url = served.url.replace('http', 'ws');
    const socket = createClient({ url, webSocketImpl: WebSocket, connectionParams: bearer('ann'), lazy: false });
    onTestFinished(() => socket.dispose());
    const ask = async () => (await collect(socket.iterate({ query: '{ a: __typename b: __typename }' })))[0];
    expect((await ask()).errors).toBeUndefined();
    await reload(configOf({ limits: { maxAliases: 1 } }));
    expect((await ask()).errors[0].extensions.code).toBe('LIMIT_EXCEEDED');
  });

  test('keys and exposed tables change, and what needs a restart is named', async () => {
    await reload(configOf());
    const next = { keys: [apiKey('bob', 'admin')], expose: [{ table: TABLE, name: 'memos' }] };
    const needsRestart = ['server.path', 'projects.other'];
    const projects = { ...PROJECTS, other: { engine: 'duckdb' } };
    const changes = await reload(configOf({ ...next, server: { path: '/api' }, projects }));
    expect(changes).toEqual({ changed: ['expose', 'auth'], needsRestart });
    expect(served.logs.findLast(({ settings }) => settings).settings).toEqual(needsRestart);
    expect(await as('bob').data('{ memos { totalCount } }')).toHaveProperty('memos');
    expect(await codeOf(admin.data('{ app_notes { totalCount } }'))).toBe('BAD_INPUT');
    expect(await codeOf(as('ann').data('{ __typename }'))).toBe('UNAUTHENTICATED');
  });

  test.each([
    [{ limit: 1 }, 'unknown key limit'],
    [{ auth: undefined, roles: {} }, 'cannot remove auth'],
    [computing('no_such_column'), 'no_such_column'],
    [{ mirrors: [{ table: TABLE }] }, 'is not a BigQuery project'],
    [{ projects: { ...PROJECTS, other: { engine: 'duckdb' } }, expose: [{ project: 'other' }] }, 'needs a restart'],
  ])('a bad configuration changes nothing: %j', async (fault, message) => {
    await reload(configOf());
    await expect(reload(configOf({ keys: [], ...fault }))).rejects.toThrow(message);
    expect(served.logs.findLast(({ err }) => err).err.message).toContain(message);
    expect(await as('ann').data('{ app_notes { totalCount } }')).toHaveProperty('app_notes');
    expect(await codeOf(served.data('{ __typename }'))).toBe('UNAUTHENTICATED');
  });

  test('a new secret stays out of the log', async () => {
    const secret = 'a_new_secret_that_has_32_characters';
    const config = configOf({ jwt: { ...JWT, secret }, mirrors: [{ select: secret }] });
    await expect(reload(config)).rejects.toThrow(secret);
    expect(served.logs.at(-1).err.message).toContain('[hidden]');
    expect(JSON.stringify(served.logs)).not.toContain(secret);
  });

  test("a provider's signing keys are not fetched again", async () => {
    const { publicKey, privateKey } = await generateKeyPair('ES256');
    const body = JSON.stringify({ keys: [await exportJWK(publicKey)] });
    const provider = createServer((_, response) => response.end(body));
    await once(provider.listen(0, '127.0.0.1'), 'listening');
    const jwt = { ...JWT, secret: undefined, jwksUrl: `http://127.0.0.1:${provider.address().port}/keys` };
    const client = as(await sign({ role: 'tenant' }, privateKey, { alg: 'ES256' }));
    await reload(configOf({ jwt }));
    await client.data('{ __typename }');
    provider.close().closeAllConnections();
    await reload(configOf({ jwt, keys: [] }));
    expect(await client.data('{ __typename }')).toEqual({ __typename: 'Query' });
  });
});

test('turning auth on ends the streams of those who came without it', async () => {
  const served = await startGateway({ projects: PROJECTS, expose: [{ project: 'local' }] });
  onTestFinished(served.stop);
  await createNotes(served);
  const [outside, inside] = [served.sse(LIVE), served.gateway.subscribe({ query: LIVE })];
  await Promise.all([outside.next(), inside.next()]);
  await reloader(served)(configOf());
  expect(await collect(outside)).toMatchObject([LOST]);
  await addNote(served.withHeaders(bearer('root')));
  expect(Number((await inside.next()).value.data.app_notes_live.totalCount)).toBe(1);
  await inside.return();
});

test('the cache does not answer SQL that the role may no longer run', async () => {
  const { double, start, configOf: base } = await upstream();
  double.addTable('books.d.t', { fields: orderFields, rows: orders(1) });
  const withGrants = (...grants) => ({
    projects: { [double.project]: projectOn(double), books: projectOn(double) },
    cache: { maxStaleness: '1h' },
    mirrors: [],
    auth: { apiKeys: [ANN] },
    roles: { tenant: { grants: [{ on: double.project, allow: ['sql'] }, ...grants] } },
  });
  const served = await start(withGrants({ on: 'books', allow: ['read'] }));
  const read = { project: double.project, sql: 'SELECT id FROM books.d.t' };
  const ask = () => served.withHeaders(bearer('ann')).read(read, 'rows stats { servedBy }');
  await ask();
  expect((await ask()).stats.servedBy).toEqual(['CACHE']);
  await reloader(served)(base(withGrants()));
  expect(await codeOf(ask())).toBe('FORBIDDEN');
});

describe('copies', () => {
  const OTHER = id('other');
  const tables = { orders: { fields: orderFields, rows: orders(10) }, other: { fields: orderFields, rows: orders(3) } };

  test('one that is unchanged keeps its rows, while others come and go', async () => {
    const { start, configOf: base, sessions, copyFiles } = await upstream(tables);
    const served = await start();
    const reload = (config) => reloader(served)(base(config));
    await served.until('FRESH');
    const [files, copied] = [copyFiles(), sessions()];
    const kept = { table: ORDERS, maxStaleness: '10m' };
    const rollups = [{ name: 'by_tenant', table: ORDERS, groupBy: [{ column: 'tenant' }] }];
    await reload({ mirrors: [kept], rollups, expose: [{ table: ORDERS }] });
    expect(await served.ask()).toMatchObject({ isMirrored: true, rows: { length: 10 } });
    const counts = { groupBy: [{ column: 'tenant' }], measures: [{ as: 'n', function: 'COUNT' }] };
    await eventually(async () => expect((await served.ask(counts)).stats.servedBy).toEqual(['ROLLUP']));
    expect(sessions()).toBe(copied);
    expect(copyFiles()).toEqual(expect.arrayContaining(files));

    await reload({ mirrors: [{ table: OTHER }] });
    expect((await served.ask()).isMirrored).toBe(false);
    await served.until('FRESH', OTHER);
    expect(await served.ask({ table: OTHER })).toMatchObject({ isMirrored: true, rows: { length: 3 } });
    await eventually(() => expect(copyFiles()).toHaveLength(1));
  });

  test('a write from before the reload reaches a mirror that the reload added', async () => {
    const { start, configOf: base, double } = await upstream(tables);
    const served = await start({ mirrors: [] });
    double.settings.queryLatencyMs = 1500;
    const removed = served.remove({ column: 'id', lte: 4 });
    await eventually(() => expect(JSON.stringify(double.log.calls)).toContain('DELETE'));
    await reloader(served)(base());
    await sleep(700);
    expect((await served.status()).state).toBe('LOADING');
    await removed;
    double.settings.queryLatencyMs = 0;
    expect((await served.ask()).rows).toHaveLength(6);
    await served.until('FRESH');
    await served.insert([order(11)]);
    expect(await served.ask()).toMatchObject({ isMirrored: true, rows: { length: 7 } });
  });

  test('a live result says so when its mirror goes, and does not start to bill', async () => {
    const { start, configOf: base } = await upstream(tables);
    const expose = [{ table: ORDERS }];
    const served = await start({ expose });
    await served.until('FRESH');
    const stream = served.sse('subscription { data_orders_live { totalCount } }');
    expect((await stream.next()).value.errors).toBeUndefined();
    await reloader(served)(base({ expose, mirrors: [] }));
    expect((await collect(stream))[0].errors[0].message).toContain('No mirror can answer');
  });
});

describe('the command', () => {
  const cwd = temporaryDirectory();
  const path = join(cwd, 'gadwall.yaml');
  let served;
  const as = (credential) => served.withHeaders(bearer(credential));
  beforeAll(async () => {
    writeFileSync(path, JSON.stringify(configOf()));
    served = await serveCommand([], { cwd });
    await createNotes(as('root'));
  });
  afterAll(() => served.stop('SIGKILL').then(() => rmSync(cwd, { recursive: true })));

  test('loses no request when SIGHUP reloads it under load, and outlives bad files', async () => {
    const ann = as('ann');
    const live = ann.ws(LIVE);
    await live.next();
    const QUERY = '{ app_notes(first: 5) { nodes { id } } }';
    const done = { reads: 0, writes: 0, socket: 0 };
    const work = {
      reads: () => ann.data(QUERY),
      writes: () => addNote(ann),
      socket: async () => expect(await collect(ann.ws(QUERY))).toEqual([{ data: expect.anything() }]),
    };
    const load = new AbortController();
    const failures = [];
    const workers = ['reads', 'reads', 'reads', 'reads', 'writes', 'writes', 'socket'].map(async (kind) => {
      while (!load.signal.aborted)
        await work[kind]().then(
          () => done[kind]++,
          (error) => failures.push(error),
        );
    });
    onTestFinished(() => load.abort());
    for (let round = 1; round <= 10; round++) {
      const expose = [{ project: 'local' }, { project: 'local', name: `round${round}`, sql: `SELECT ${round} AS n` }];
      const rollups = round % 2 ? [{ name: 'by_tenant', table: TABLE, groupBy: [{ column: 'tenant' }] }] : [];
      const before = { ...done };
      writeFileSync(path, JSON.stringify(configOf({ keys: [ANN, apiKey(`key${round}`, 'admin')], expose, rollups })));
      served.child.kill('SIGHUP');
      await eventually(() => as(`key${round}`).data(`{ round${round} { nodes { n } } }`));
      await eventually(() => expect(Object.keys(done).filter((kind) => done[kind] === before[kind])).toEqual([]));
    }
    for (const spoil of [() => writeFileSync(path, 'auth: ['), () => writeFileSync(path, ''), () => rmSync(path)]) {
      spoil();
      served.child.kill('SIGHUP');
      await sleep(500);
    }
    load.abort();
    await Promise.all(workers);
    expect(failures).toEqual([]);
    for await (const { data } of live) if (Number(data.app_notes_live.totalCount) === done.writes) break;
    expect(Number((await ann.data('{ app_notes { totalCount } }')).app_notes.totalCount)).toBe(done.writes);
    expect(await served.stop()).toBe(0);
    const log = await served.stderr;
    expect(log.match(/Configuration reloaded/g)).toHaveLength(10);
    expect(log).toMatch(/not valid YAML.*cannot remove auth.*no configuration file/s);
  });
});
