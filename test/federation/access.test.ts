import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { useTarget } from '../support/targets.ts';
import { customers, orders, startFederation } from './setup.ts';

const MB = 2 ** 20;
const everything = (on) => ({ on, allow: ['read', 'sql'] });
const roles = {
  both: { grants: [everything('local'), everything('test-project')], maxConcurrentQueries: 1, maxConcurrentStreams: 0 },
  localOnly: { grants: [everything('local')] },
  reader: { grants: [everything('local'), { on: 'test-project', allow: ['read'] }] },
  noSql: { grants: [{ on: 'local', allow: ['read'] }] },
  thrifty: { grants: [everything('test-project')], bytesPerDay: '50MiB' },
  inserter: { grants: [everything('local'), { on: 'test-project.data', allow: ['read', 'insert'] }] },
  tenant: {
    grants: [
      everything('local'),
      { on: 'test-project.data.customers', allow: ['read', 'insert'], where: { column: 'id', eq: 1 } },
    ],
  },
};
const apiKeys = ['admin', ...Object.keys(roles)].map((role) => ({
  sha256: createHash('sha256').update(role).digest('hex'),
  subject: role,
  role,
}));
const sized = { ...customers, numBytes: 40 * MB };
const target = useTarget(() =>
  startFederation({
    local: { customers },
    remote: {
      orders,
      customers,
      a: sized,
      b: sized,
      va: { view: { query: 'SELECT * FROM data.a' } },
      vb: { view: { query: 'SELECT * FROM data.b' } },
    },
    config: { auth: { apiKeys }, roles },
  }),
);
const JOIN = 'SELECT count(*) AS n FROM local.data.customers c JOIN test-project.data.orders o ON o.customer = c.id';
const errorOf = (promise) =>
  promise.then(
    () => ({}),
    (error) => ({ ...error, message: error.message }),
  );

describe('reading', () => {
  test('takes one of the caller’s slots, however many tables it has', async () => {
    expect(await target.as('both').select(JOIN)).toEqual([{ n: '30' }]);
  });

  test('needs sql on each project, and on some project for no table at all', async () => {
    await expect(target.as('reader').select(JOIN)).rejects.toMatchObject({ code: 'FORBIDDEN' });
    await expect(target.as('noSql').select('SELECT 1')).rejects.toMatchObject({ code: 'FORBIDDEN' });
    expect(await target.as('localOnly').select('SELECT 1 AS n')).toEqual([{ n: '1' }]);
  });

  test('tells a hidden project or table from an absent one in no way', async () => {
    const refusal = async (role, name) =>
      JSON.stringify(await errorOf(target.as(role).select(`FROM ${name}`))).replaceAll(name, '');
    expect(await refusal('localOnly', 'test-project.data.orders')).toContain('NOT_FOUND');
    expect(await refusal('localOnly', 'test-project.data.orders')).toBe(
      await refusal('localOnly', 'best-project.data.orders'),
    );
    expect(await refusal('tenant', 'test-project.data.orders')).toBe(
      await refusal('tenant', 'test-project.data.absent'),
    );
  });

  test.each([
    ['tables', ''],
    ['views', 'v'],
  ])('holds the sum of its %s to the cap', async (_, prefix) => {
    const sql = `FROM test-project.data.${prefix}a UNION ALL FROM test-project.data.${prefix}b`;
    const capped = (bytes) =>
      target.as('admin').ask(sql, 'totalCount stats { bytesBilled }', { options: { maxBytesBilled: bytes } });
    await expect(capped(60 * MB)).rejects.toMatchObject({ code: 'COST_LIMIT' });
    const { totalCount, stats } = await capped(100 * MB);
    expect([totalCount, Math.round(stats.bytesBilled / MB)]).toEqual([6, 80]);
  });

  test('draws on the caller’s budget', async () => {
    const read = () => target.as('thrifty').select('FROM test-project.data.a ORDER BY id');
    await read();
    await expect(read()).rejects.toMatchObject({ code: 'COST_LIMIT' });
  });
});

describe('writing', () => {
  const SELECT = 'FROM local.data.customers';

  test.each([
    ['reader', 'customers', undefined, 'FORBIDDEN'],
    ['localOnly', 'customers', undefined, 'NOT_FOUND'],
    ['tenant', 'customers', undefined, 'FORBIDDEN'],
    ['tenant', 'orders', undefined, 'NOT_FOUND'],
    ['inserter', 'fresh', {}, 'FORBIDDEN'],
  ])('insertFrom as %s into %s is refused', async (role, name, create, code) => {
    await expect(target.as(role).insert(`test-project.data.${name}`, SELECT, { create })).rejects.toMatchObject({
      code,
    });
    expect(target.double.table('data.customers').rows()).toHaveLength(3);
  });

  test('insertFrom needs sql on what it reads, and only insert where it writes', async () => {
    const inserter = target.as('inserter');
    await expect(inserter.insert('test-project.data.customers', 'FROM test-project.data.a')).rejects.toMatchObject({
      code: 'FORBIDDEN',
    });
    expect(await inserter.insert('test-project.data.customers', SELECT)).toBe(3);
  });

  test('a load that is not allowed reads nothing', async () => {
    target.double.log.clear();
    const load =
      'mutation { load(source: { sql: "FROM test-project.data.orders" }, destination: { table: "local.data.x" }) { id } }';
    await expect(target.as('inserter').data(load)).rejects.toMatchObject({ code: 'FORBIDDEN' });
    expect(target.double.log.calls).toEqual([]);
  });
});

describe('bigquery_query', () => {
  const call = (sql) => `bigquery_query('test-project', '${sql}')`;

  test('is a table that takes typed parameters, and joins with local ones', async () => {
    const sql = `SELECT c.name, q.n FROM local.data.customers c JOIN bigquery_query(?,
      'SELECT customer, COUNTIF(status = ?) AS n FROM data.orders WHERE id > ? AND DATE(placed) >= ? AND customer IN UNNEST(?) GROUP BY 1',
      'open', ? + 1, DATE '2024-01-01', [1, 2]) q ON q.customer = c.id WHERE c.id < ? ORDER BY 1`;
    const params = [{ value: 'test-project' }, { value: 99 }, { value: 9 }];
    expect(await target.as('both').select(sql, { params })).toEqual([
      { name: 'Ada', n: '5' },
      { name: 'Bo', n: '0' },
    ]);
  });

  test('runs once for two equal calls, and not at all for a plan', async () => {
    const ids = call('SELECT DISTINCT id FROM data.customers WHERE id < 3');
    const sql = `SELECT count(*) AS n FROM ${ids} a, ${ids} b`;
    target.double.log.clear();
    const { plan } = await target.as('both').ask(sql, 'plan { steps { servedBy } }');
    expect([plan.steps.length, target.double.log.queries.length]).toEqual([2, 0]);
    expect(await target.as('both').select(sql)).toEqual([{ n: '4' }]);
    expect(target.double.log.queries).toHaveLength(1);
  });

  test.each([
    ['reader', call('SELECT 1 AS n'), 'FORBIDDEN'],
    ['tenant', call('SELECT * FROM data.customers'), 'FORBIDDEN'],
    ['localOnly', call('SELECT 1 AS n'), 'NOT_FOUND'],
    ['admin', call('DELETE data.customers WHERE TRUE'), 'READ_ONLY'],
    ['admin', call('SELECT nothing'), 'INVALID_QUERY'],
    ['admin', "bigquery_query('local', 'SELECT 1')", 'UNSUPPORTED'],
    ['admin', "bigquery_query('test-project')", 'INVALID_QUERY'],
    ['admin', "bigquery_query('test-project', NULL)", 'INVALID_QUERY'],
    ['admin', "bigquery_query('test-project', 'SELECT 1', billing_project := 'other')", 'UNSUPPORTED'],
    ['admin', "bigquery_query('test-project', (SELECT min(name) FROM local.data.customers))", 'UNSUPPORTED'],
  ])('refuses %s the call %s', async (role, from, code) => {
    target.double.log.clear();
    expect(await errorOf(target.as(role).select(`FROM ${from}`))).toMatchObject({ code });
    expect(target.double.log.queries).toEqual([]);
  });

  test("shares the query's cap with its other calls", async () => {
    const sql = `FROM ${call('SELECT id, name, 1 AS n FROM data.a')}, ${call('SELECT id, name, 2 AS n FROM data.b')}`;
    const options = { maxBytesBilled: 60 * MB };
    expect(await errorOf(target.as('both').select(sql, { options }))).toMatchObject({ code: 'COST_LIMIT' });
  });
});
