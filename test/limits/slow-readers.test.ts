import { on, once } from 'node:events';
import { readdirSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { tableFromIPC } from 'apache-arrow';
import { expect, onTestFinished, test, vi } from 'vitest';
import WebSocket from 'ws';
import { startDouble } from '../support/double/index.ts';
import { gatewayWith, projectsOn } from './support.ts';

const ROWS = 300_000;
const sql = "SELECT id, repeat('x', 200) AS text FROM d.rows";
const source = { project: 'local', sql };

async function store(duckdb = {}, config = {}) {
  const gateway = await gatewayWith({ duckdb: { memoryLimit: '128MB', threads: 2, ...duckdb }, ...config });
  const execute = (text) =>
    gateway.data('mutation($text: String!) { execute(project: "local", sql: $text) { id } }', { text });
  await execute(`CREATE SCHEMA d; CREATE TABLE d.rows AS SELECT range AS id FROM range(${ROWS});
    CREATE TABLE d.counts AS SELECT 0 AS n, md5(range::VARCHAR) AS text FROM range(50000)`);
  /** Needs more memory than there is, unless old versions of the rows can be dropped. */
  const keepWriting = async () => {
    for (let round = 0; round < 40; round++) await execute('UPDATE d.counts SET n = n + 1, text = md5(text)');
    expect(await gateway.rows({ project: 'local', sql: 'SELECT min(n) AS n FROM d.counts' })).toEqual([{ n: '40' }]);
  };
  const files = () => readdirSync(join(gateway.dataDir, 'gadwall-temp')).filter((name) => name.endsWith('.rows'));
  return { ...gateway, execute, keepWriting, files };
}

/** A response whose body nobody reads yet. */
async function stalled(url, headers = {}) {
  const [response] = await once(get(url, { headers }), 'response');
  onTestFinished(() => void response.destroy());
  return response;
}

const download = async (gateway, format) =>
  stalled((await gateway.read(source, `downloadUrl(format: ${format})`)).downloadUrl);

async function twoPages(gateway) {
  const page = (after) => gateway.read({ ...source, first: 10, after }, 'pageInfo { endCursor }');
  return (await page((await page()).pageInfo.endCursor)).pageInfo.endCursor;
}

const isEveryId = (ids, from = 0) => ids.length === ROWS - from && ids.every((id, at) => Number(id) === at + from);
const lines = (bytes) => String(bytes).trimEnd().split('\n');

test('writes go on while a reader of pages is away, and its later pages are still those of one run', async () => {
  const gateway = await store();
  const after = await twoPages(gateway);
  await gateway.execute('DELETE FROM d.rows');
  await gateway.keepWriting();
  const rest = await gateway.walk({ ...source, first: 100_000, after });
  expect(
    isEveryId(
      rest.map(({ id }) => id),
      20,
    ),
  ).toBe(true);
}, 60_000);

test.each([
  [
    'CSV',
    (bytes) =>
      lines(bytes)
        .slice(1)
        .map((line) => line.split(',')[0]),
  ],
  ['NDJSON', (bytes) => lines(bytes).map((line) => JSON.parse(line).id)],
  ['ARROW', (bytes) => [...tableFromIPC(bytes).getChild('id')]],
])(
  'writes go on while a download of %s is stalled, and it then ends whole',
  async (format, idsOf) => {
    const gateway = await store();
    const response = await download(gateway, format);
    await gateway.keepWriting();
    expect(isEveryId(idsOf(await buffer(response)))).toBe(true);
    await vi.waitFor(() => expect(gateway.files()).toEqual([]));
  },
  60_000,
);

const SUBSCRIPTION = `subscription { query(project: "local", sql: "${sql}") { rows last } }`;

test('writes go on while a subscription is stalled, and it then ends whole', async () => {
  const gateway = await store();
  const events = gateway.sse(SUBSCRIPTION);
  const batches = [(await events.next()).value.data.query];
  await gateway.keepWriting();
  for await (const { data } of events) batches.push(data.query);
  expect(isEveryId(batches.flatMap(({ rows }) => rows.map(({ id }) => id)))).toBe(true);
  expect(batches.at(-1).last).toBe(true);
}, 60_000);

test('writes go on while a WebSocket is not read, and its subscription then ends whole', async () => {
  const gateway = await store();
  const socket = new WebSocket(gateway.url.replace('http', 'ws'), 'graphql-transport-ws');
  onTestFinished(() => socket.terminate());
  await once(socket, 'open');
  socket.send(JSON.stringify({ type: 'connection_init' }));
  await once(socket, 'message');
  const messages = on(socket, 'message');
  socket.send(JSON.stringify({ type: 'subscribe', id: '1', payload: { query: SUBSCRIPTION } }));
  await once(socket, 'message');
  socket.pause();
  await gateway.keepWriting();
  socket.resume();
  const ids = [];
  for await (const [message] of messages) {
    const { rows, last } = JSON.parse(message).payload.data.query;
    ids.push(...rows.map(({ id }) => id));
    if (last) break;
  }
  expect(isEveryId(ids)).toBe(true);
}, 60_000);

test('readers whose rows do not fit on disk give way to writes, and fail rather than end short', async () => {
  const gateway = await store({ maxSnapshotBytes: '20MiB' });
  const events = gateway.sse(SUBSCRIPTION);
  await events.next();
  const response = await download(gateway, 'CSV');
  await gateway.keepWriting();
  await expect(buffer(response).then(() => 'whole')).rejects.toThrow('aborted');
  let last;
  for await (last of events);
  expect(last.errors[0].extensions.code).toBe('LIMIT_EXCEEDED');
}, 60_000);

test('with no writes to hold up, a stalled download may be larger than the disk allowed', async () => {
  const gateway = await store({ maxSnapshotBytes: '8MiB' });
  const response = await download(gateway, 'NDJSON');
  await vi.waitFor(() => expect(gateway.files()).toHaveLength(1), { timeout: 20_000 });
  expect(isEveryId(lines(await buffer(response)).map((line) => JSON.parse(line).id))).toBe(true);
}, 60_000);

test('writes go on while insertFrom waits for a stalled BigQuery', async () => {
  const double = await startDouble();
  onTestFinished(() => double.close());
  const fields = [
    { name: 'id', type: 'INT64' },
    { name: 'text', type: 'STRING' },
  ];
  double.addTable('d.copy', { fields, rows: [] });
  double.faults.hang('AppendRows', { times: Infinity });
  const gateway = await store(
    {},
    { projects: { local: { engine: 'duckdb' }, ...projectsOn(double, { writable: true }) } },
  );
  const leaving = new AbortController();
  const query = `mutation { insertFrom(table: "test-project.d.copy", sql: "${sql.replace('d.rows', 'local.d.rows')}") { affectedRows } }`;
  const insert = gateway.post({ query }, { signal: leaving.signal }).catch(({ name }) => name);
  await vi.waitFor(() => expect(double.log.of('AppendRows')).not.toEqual([]), { timeout: 10_000 });
  await gateway.keepWriting();
  expect(gateway.files()).toHaveLength(1);
  leaving.abort();
  expect(await insert).toBe('AbortError');
  await vi.waitFor(() => expect(gateway.files()).toEqual([]), { timeout: 10_000 });
}, 60_000);
