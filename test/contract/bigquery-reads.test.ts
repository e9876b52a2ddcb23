import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { startDouble } from '../support/double/index.ts';
import { projectOn, startGateway, temporaryDirectory } from '../support/gateway.ts';
import { bigQueryTarget, column, useTarget } from '../support/targets.ts';
import { rmSync } from 'node:fs';

// What a client of the whole gateway costs BigQuery, by the double's log.

const MB = 2 ** 20;
const fields = [column('id', 'INT64'), column('day', 'DATE')];
const rows = [
  { id: '1', day: '2024-01-01' },
  { id: '2', day: '2024-01-02' },
];
const t = useTarget(() => bigQueryTarget({ small: { fields, rows } }, { log: { level: 'debug' } }));
const methods = () => t.double.log.calls.map(({ method }) => method);
const COUNT = 'SELECT SUM(id) AS total FROM data.small';

beforeEach(async () => {
  await t.data('mutation { clearCache }');
  t.double.faults.clear();
  t.double.log.clear();
});

test('listing names fetches no table details, and many requests share one fetch', async () => {
  await t.data('{ projects { datasets { nodes { name tables { nodes { id kind } } } } } }');
  expect(methods()).toEqual(['datasets.list', 'tables.list']);
  const describe = () =>
    t.data(`{ a: table(id: "${t.id('small')}") { fields { name } } b: table(id: "${t.id('small')}") { rowCount } }`);
  await Promise.all(Array.from({ length: 20 }, describe));
  expect(t.double.log.of('tables.get')).toHaveLength(1);
  await t.data(`mutation { clearCache(scope: "${t.project}.data") }`);
  await describe();
  expect(t.double.log.of('tables.get')).toHaveLength(2);
});

test('a table of an unknown type, with no schema, or that fails to load leaves the others whole', async () => {
  t.double.addTable('mixed.fine', { fields, rows });
  t.double.addTable('mixed.novel', { fields: [{ name: 'x', type: 'HOLOGRAM' }] });
  t.double.addTable('mixed.bare', {});
  t.double.addTable('mixed.denied', { fields });
  t.double.faults.fail('tables.get', { reason: 'accessDenied', match: /denied/ });
  const { data, errors } = await t.request(
    `{ dataset(id: "${t.project}.mixed") { tables { nodes { name fields { type } } } } }`,
  );
  expect(data.dataset.tables.nodes.map(({ name, fields: found }) => [name, found?.map(({ type }) => type)])).toEqual([
    ['bare', []],
    ['denied', undefined],
    ['fine', ['INT64', 'DATE']],
    ['novel', ['UNKNOWN']],
  ]);
  expect(errors).toMatchObject([{ extensions: { code: 'FORBIDDEN' } }]);
});

test('a TIMESTAMP with picoseconds is refused rather than cut short, and the other columns can be read', async () => {
  const at = { name: 'at', type: 'TIMESTAMP', timestampPrecision: '12' };
  t.double.addTable('data.fine_times', { fields: [...fields, at], rows });
  const table = t.id('fine_times');
  await expect(t.rows({ table })).rejects.toMatchObject({
    code: 'UNSUPPORTED',
    message: expect.stringContaining('picoseconds'),
  });
  expect(t.double.log.billedBytes).toBe(0);
  expect(await t.rows({ table, columns: fields.map(({ name }) => name) })).toEqual(rows);
});

test('columns added, dropped and retyped outside the gateway are followed without a restart', async () => {
  const table = t.double.addTable('data.changing', { fields, rows });
  const scan = (args) => t.rows({ table: t.id('changing'), ...args });
  expect(await scan()).toEqual(rows);
  table.alter({ fields: [...fields, column('note', 'STRING')] });
  expect(await scan({ columns: ['note'] })).toEqual([{ note: null }, { note: null }]);
  table.drop();
  t.double.addTable('data.changing', { fields: [column('id', 'FLOAT64')], rows: [{ id: 1.5 }] });
  expect(await scan({ orderBy: [{ column: 'id' }] })).toEqual([{ id: 1.5 }]);
  t.double.table('data.changing').drop();
  await expect(scan()).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

test('plan, fields and downloadUrl alone read no rows and bill nothing', async () => {
  for (const args of [{ table: t.id('small') }, { project: t.project, sql: COUNT }]) {
    const { downloadUrl } = await t.read(args, 'plan { estimatedBytes } fields { name } downloadUrl(format: CSV)');
    expect((await fetch(downloadUrl, { method: 'HEAD' })).status).toBe(200);
  }
  expect([t.double.log.queries, t.double.log.of('ReadRows'), t.double.log.billedBytes]).toEqual([[], [], 0]);
});

test('rows, totalCount and stats share one job, which is labelled and logged without its values', async () => {
  const args = {
    project: t.project,
    sql: 'SELECT id FROM data.small WHERE CAST(id AS STRING) != @secret',
    params: [{ name: 'secret', value: 'hunter2' }],
  };
  const result = await t.read(
    { ...args, first: 1, options: { labels: { team: 'web' } } },
    'rows totalCount stats { bytesBilled }',
  );
  expect(result).toEqual({ rows: [{ id: '1' }], totalCount: 2, stats: { bytesBilled: 10 * MB } });
  expect(t.double.log.queries).toHaveLength(1);
  const sent = JSON.stringify(t.double.log.calls.filter(({ dryRun }) => !dryRun).map(({ request }) => request));
  expect(sent).toMatch(/"team":"web".*"gadwall_operation":"sql"/);
  expect(JSON.stringify(t.logs)).toContain(args.sql);
  expect(JSON.stringify(t.logs)).not.toContain('hunter2');
});

test('a date filter leaves the partition column bare, and asOf reads the past', async () => {
  const hourAgo = Date.now() - 3600_000;
  const table = t.double.addTable('data.daily', {
    fields,
    rows,
    timePartitioning: { type: 'DAY', field: 'day' },
    createdAt: new Date(hourAgo).toISOString(),
  });
  table.append([{ id: '3', day: '2024-01-02' }]);
  const args = { table: t.id('daily'), where: { column: 'day', gte: '2024-01-02' } };
  for (const transport of ['REST', 'STORAGE']) {
    expect(await t.rows({ ...args, asOf: new Date(hourAgo + 1000).toISOString(), options: { transport } })).toEqual([
      rows[1],
    ]);
  }
  expect(t.double.log.queries[0].sql).toMatch(/WHERE _t\.`day` >= @/);
});

test('a request can lower the byte cap, but not raise it', async () => {
  t.double.addTable('data.vast', { fields, rows, numBytes: 2 ** 40 });
  await expect(t.rows({ project: t.project, sql: COUNT, options: { maxBytesBilled: MB } })).rejects.toMatchObject({
    code: 'COST_LIMIT',
  });
  const vast = t.rows({ project: t.project, sql: 'SELECT * FROM data.vast', options: { maxBytesBilled: 2 ** 50 } });
  await expect(vast).rejects.toMatchObject({ code: 'COST_LIMIT', message: expect.stringContaining('10 GiB') });
  expect(t.double.log.billedBytes).toBe(0);
});

test("a project's daily budget holds across a restart", async () => {
  const dataDir = temporaryDirectory();
  const config = { dataDir, projects: { [t.project]: projectOn(t.double, { bytesPerDay: '25MiB' }) } };
  const query = { project: t.project, sql: COUNT };
  const first = await startGateway(config);
  await first.rows(query);
  await first.stop();
  const second = await startGateway(config);
  onTestFinished(() => second.stop().then(() => rmSync(dataDir, { recursive: true })));
  expect((await second.data('{ viewer { bytesLeftToday } }')).viewer.bytesLeftToday).toBe(15 * MB);
  await second.rows(query);
  await expect(second.rows(query)).rejects.toMatchObject({
    code: 'COST_LIMIT',
    bytesNeeded: 10 * MB,
    bytesLeft: 5 * MB,
  });
});

test('a job that never ends is TIMEOUT, and BigQuery has its deadline too', async () => {
  t.double.faults.endlessJob();
  await expect(t.rows({ project: t.project, sql: COUNT, options: { timeoutMs: 1500 } })).rejects.toMatchObject({
    code: 'TIMEOUT',
  });
  expect(JSON.stringify(t.double.log.calls.map(({ request }) => request))).toContain('"jobTimeoutMs":"1500"');
});

test('a caller who leaves has their job cancelled', async () => {
  t.double.faults.endlessJob();
  const controller = new AbortController();
  const sent = t.post(
    { query: `{ query(project: "${t.project}", sql: "${COUNT}") { rows } }` },
    { signal: controller.signal },
  );
  await vi.waitFor(() => expect(t.double.log.queries).toHaveLength(1), 30_000);
  controller.abort();
  await expect(sent).rejects.toThrow('aborted');
  await vi.waitFor(() => expect(methods()).toContain('jobs.cancel'), 30_000);
});

test.each(['sse', 'ws'])('a client who leaves after one batch stops the upstream read, over %s', async (transport) => {
  const count = 50_000_000;
  t.double.addTable(`data.long_${transport}`, { fields, generated: { count, idColumn: 'id', row: () => rows[0] } });
  for await (const { data } of t[transport](
    `subscription { scan(table: "${t.id(`long_${transport}`)}") { rows estimatedTotal } }`,
  )) {
    expect(data.scan).toMatchObject({ rows: { length: 5000 }, estimatedTotal: count });
    break;
  }
  await vi.waitFor(
    () => expect(new Set(t.double.log.of('ReadRows').map(({ cancelled }) => cancelled))).toEqual(new Set([true])),
    30_000,
  );
  expect(t.double.log.of('ReadRows').reduce((sum, { rowsSent }) => sum + rowsSent, 0)).toBeLessThan(count / 5);
});

test('a domain-scoped project is read, and datasets outside its scope are never asked for', async () => {
  const project = 'example.com:my-project';
  const double = await startDouble({ project });
  for (const dataset of ['d', 'hidden_one', 'hidden_two']) double.addTable(`${dataset}.t`, { fields, rows });
  const gateway = await startGateway({ projects: { [project]: projectOn(double, { datasets: ['d'] }) } });
  onTestFinished(() => gateway.stop().then(() => double.close()));
  expect(await gateway.rows({ table: `${project}.d.t`, orderBy: [{ column: 'id' }] })).toEqual(rows);
  expect(
    await gateway.data(`{ projects { datasets { nodes { id } } } table(id: "${project}.hidden_one.t") { id } }`),
  ).toEqual({
    projects: [{ datasets: { nodes: [{ id: `${project}.d` }] } }],
    table: null,
  });
  expect(JSON.stringify(double.log.calls)).not.toContain('hidden');
});
