import { once } from 'node:events';
import { readdirSync, rmSync, statSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { temporaryDirectory } from '../support/gateway.ts';
import { describeWithRedis, startRedis } from '../support/redis.ts';
import { as, gatewayWith, keysOf, MB, outcome, sha256, times } from './support.ts';

const auth = { apiKeys: keysOf({ modest: { role: 'admin' }, greedy: { role: 'admin' } }) };

async function callers(config) {
  const gateway = await gatewayWith({ auth, ...config });
  return { gateway, modest: as(gateway, 'modest'), greedy: as(gateway, 'greedy') };
}

/** Reads a first page, and gives a way to try the second. */
async function begin(client, args) {
  const { pageInfo } = await client.read(args, 'pageInfo { endCursor }');
  return (first = 1) => outcome(client.rows({ ...args, first, after: pageInfo.endCursor }));
}

/** With random(), the first page already comes from a snapshot. */
const wide = (rows, width, more = ', random() AS r') =>
  `SELECT range, repeat('x', ${width}) AS text${more} FROM range(${rows})`;
const local = (sql, first) => ({ project: 'local', sql, first });

test("large first pages push out their own caller's, not another's", async () => {
  const { modest, greedy } = await callers();
  const next = await begin(modest, local(wide(10, 1, ''), 2));
  const own = [];
  for (let page = 0; page < 8; page++) own.push(await begin(greedy, local(wide(1001 + page, 10_000, ''), 1000)));
  expect([await next(), await own[0](), await own[7]()]).toEqual(['ok', 'CURSOR_EXPIRED', 'ok']);
}, 60_000);

test("large snapshots push out their own caller's, not another's", async () => {
  const { modest, greedy } = await callers({ duckdb: { maxSnapshotBytes: '4MiB' } });
  const next = await begin(modest, local(wide(10, 1), 2));
  const own = [];
  for (let page = 0; page < 6; page++) own.push(await begin(greedy, local(wide(1000, 1000), 2)));
  expect([await next(), await own[0](), await own[5]()]).toEqual(['ok', 'CURSOR_EXPIRED', 'ok']);
});

test('a caller who has filled the disk gives room to the next', async () => {
  const { modest, greedy } = await callers({ duckdb: { maxSnapshotBytes: '4MiB' } });
  const own = await begin(greedy, local(wide(1000, 3500), 2));
  expect(await own()).toBe('ok');
  const next = await begin(modest, local(wide(1000, 1000), 2));
  expect([await next(), await own()]).toEqual(['ok', 'CURSOR_EXPIRED']);
});

test("many unfinished queries stop their own caller's, not another's", async () => {
  const { modest, greedy } = await callers();
  const next = await begin(modest, local(wide(100_000, 1000), 2));
  for (let page = 0; page < 16; page++) await begin(greedy, local(wide(100_000, 1000), 2));
  expect(await next(60_000)).toBe('ok');
}, 60_000);

test('maxSnapshotBytes is one total for all projects and for federated queries', async () => {
  const projects = { local: { engine: 'duckdb' }, other: { engine: 'duckdb' } };
  const gateway = await gatewayWith({ projects, duckdb: { maxSnapshotBytes: '4MiB' } });
  for (const project of Object.keys(projects)) {
    await gateway.data(
      `mutation { execute(project: "${project}", sql: "CREATE SCHEMA d; CREATE TABLE d.t AS SELECT 1 AS n") { id } }`,
    );
    await begin(gateway, { project, sql: wide(1000, 3000), first: 2 });
  }
  const sql = `${wide(1000, 3000)}, local.d.t AS a, other.d.t AS b`;
  await gateway.data('query($sql: String!) { federatedQuery(sql: $sql, first: 2) { pageInfo { endCursor } } }', {
    sql,
  });
  const directory = join(gateway.dataDir, 'gadwall-temp');
  await vi.waitFor(() => {
    const files = readdirSync(directory).filter((name) => name.endsWith('.rows'));
    expect(files.map((name) => Math.round(statSync(join(directory, name)).size / MB))).toEqual([3]);
  });
});

/** Eight bytes a row, which do not compress. */
const noise = (rows) => `SELECT hash(range) / 7 AS n FROM range(${rows})`;

test("large results of jobs push out their own caller's, not another's, also after a restart", async () => {
  const dataDir = temporaryDirectory();
  onTestFinished(() => rmSync(dataDir, { recursive: true }));
  const config = { dataDir, projects: { local: { engine: 'duckdb', jobs: { maxResultBytes: '1MB' } } } };
  const run = async (client, rows) =>
    (await client.data(`mutation { execute(project: "local", sql: "${noise(rows)}") { id } }`)).execute.id;
  const before = await callers(config);
  const jobs = [await run(before.modest, 10), await run(before.greedy, 80_000)];
  await before.gateway.stop();
  const { modest, greedy } = await callers(config);
  jobs.push(await run(greedy, 80_000));
  const read = (id) => outcome(modest.data(`{ job(id: "${id}") { result(first: 1) { rows } } }`));
  expect(await Promise.all(jobs.map(read))).toEqual(['ok', 'NOT_FOUND', 'ok']);
});

test("a stalled Parquet download gives up the disk that another caller's needs", async () => {
  const { modest, greedy } = await callers({ duckdb: { maxTempBytes: '40MB' } });
  const link = async (client, rows) =>
    (await client.read(local(noise(rows)), 'downloadUrl(format: PARQUET)')).downloadUrl;
  const [stalled] = await once(get(await link(greedy, 4_500_000)), 'response');
  const response = await fetch(await link(modest, 1_000_000));
  const ending = Buffer.from(await response.arrayBuffer()).subarray(-4);
  const stalledEnd = await buffer(stalled).then(
    () => 'whole',
    ({ message }) => message,
  );
  expect([response.status, String(ending), stalledEnd]).toEqual([200, 'PAR1', 'aborted']);
}, 60_000);

async function linksAreShared(config) {
  const { modest, greedy } = await callers(config);
  const link = async (client, value) => {
    const args = { project: 'local', sql: 'SELECT length($text) AS n', params: [{ name: 'text', value }] };
    return (await client.read(args, 'downloadUrl(format: CSV)')).downloadUrl;
  };
  const links = [await link(modest, 'x')];
  for (let count = 0; count < 14; count++) links.push(await link(greedy, 'x'.repeat(10 * MB)));
  const status = async (url) => (await fetch(url, { method: 'HEAD' })).status;
  expect(await Promise.all([links[0], links[1], links[14]].map(status))).toEqual([200, 404, 200]);
}

test("large links push out their own caller's, not another's", () => linksAreShared(), 60_000);

describeWithRedis('with Redis', () => {
  test("large links push out their own caller's, not another's", async () => {
    const redis = await startRedis();
    onTestFinished(redis.stop);
    await linksAreShared({ redis: { url: redis.url }, server: { secret: 's'.repeat(32) } });
    const keys = await redis.call('KEYS', '*link*');
    expect(Math.min(...(await Promise.all(keys.map((key) => redis.call('PTTL', key)))))).toBeGreaterThan(0);
  }, 60_000);
});

/** One modest tenant, and eight people of a greedy one. */
async function tenants(config) {
  const where = { column: 'tenant', eq: { claim: 'tenant' } };
  const grants = [
    { on: 'local', allow: ['sql'] },
    { on: 'ruled.d.orders', allow: ['read'], where },
  ];
  const person = (subject, tenant) => ({ sha256: sha256(subject), subject, role: 'tenant', claims: { tenant } });
  const crowd = times(8, (n) => `greedy${n}`);
  const gateway = await gatewayWith({
    auth: { apiKeys: [person('modest', 'a'), ...crowd.map((subject) => person(subject, 'b'))] },
    roles: { tenant: { grants } },
    projects: { local: { engine: 'duckdb', jobs: { history: 2 } }, ruled: { engine: 'duckdb' } },
    ...config,
  });
  const clientOf = (subject) => gateway.withHeaders({ authorization: `Bearer ${subject}` });
  return { modest: clientOf('modest'), crowd: crowd.map(clientOf) };
}

test("a tenant's people have one share of the snapshots between them", async () => {
  const { modest, crowd } = await tenants({ duckdb: { maxSnapshotBytes: '4MiB' } });
  const next = await begin(modest, local(wide(1000, 1500), 2));
  const own = [];
  for (const person of crowd) own.push(await begin(person, local(wide(1000, 700), 2)));
  expect([await next(), await own[0](), await own[7]()]).toEqual(['ok', 'CURSOR_EXPIRED', 'ok']);
});

test("a tenant's jobs push its own out of the history, not another's", async () => {
  const { modest, crowd } = await tenants();
  const jobs = [];
  for (const client of [modest, ...crowd]) {
    const { execute } = await client.data('mutation { execute(project: "local", sql: "SELECT 1") { id } }');
    jobs.push(async () => (await client.data(`{ job(id: "${execute.id}") { id } }`)).job !== null);
  }
  expect(await Promise.all(jobs.map((isKept) => isKept()))).toEqual([true, ...times(6, () => false), true, true]);
});
