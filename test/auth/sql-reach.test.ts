import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { as, keysOf, outcome, times } from '../limits/support.ts';
import { collect } from '../support/client.ts';
import { startDouble } from '../support/double/index.ts';
import { projectOn, startGateway } from '../support/gateway.ts';

// One set of credentials reaches every project. `home` and `open` are writable, `books` is read-only and narrowed to
// one dataset, and `outside` is not in the configuration.
const WRITES = ['read', 'sql', 'insert', 'update', 'delete', 'ddl'];
const ROLES = {
  analyst: [{ on: 'home', allow: WRITES }],
  guest: [
    { on: 'home', allow: WRITES },
    { on: 'books.shown.t', allow: ['read'] },
    { on: 'open', allow: ['read'] },
  ],
  engineer: [
    { on: 'home', allow: [...WRITES, 'script'] },
    { on: 'open', allow: WRITES },
  ],
  modeller: [{ on: 'home', allow: [...WRITES, 'materialize'] }],
  watcher: [{ on: 'home', allow: ['sql', 'jobs'] }],
};

let double;
let gateway;
beforeAll(async () => {
  double = await startDouble({ project: 'home' });
  const table = { fields: [{ name: 'id', type: 'INT64' }], rows: [{ id: '1' }] };
  const many = times(50, (n) => `home.d.part${n}`);
  for (const name of ['home.d.t', 'open.d.t', 'books.shown.t', 'books.hidden.t', 'outside.d.t', ...many])
    double.addTable(name, table);
  gateway = await startGateway({
    projects: {
      home: projectOn(double, { writable: true }),
      open: projectOn(double, { writable: true }),
      books: projectOn(double, { datasets: ['shown'] }),
    },
    expose: [{ name: 'published', project: 'books', sql: 'SELECT id FROM hidden.t' }],
    auth: {
      apiKeys: keysOf(Object.fromEntries(['admin', ...Object.keys(ROLES)].map((role) => [role, { role }]))),
    },
    roles: Object.fromEntries(Object.entries(ROLES).map(([role, grants]) => [role, { grants }])),
  });
});
afterAll(() => gateway.stop().then(double.close));
beforeEach(() => double.log.clear());

const send = (role, operation, sql) => as(gateway, role).data(operation, { sql });
const query = (role, sql) => as(gateway, role).rows({ project: 'home', sql });
const execute = (role, sql) =>
  send(role, 'mutation ($sql: String!) { execute(project: "home", sql: $sql) { id } }', sql);
let views = 0;
const createView = (role, sql, materialized = false) =>
  send(
    role,
    `mutation ($sql: String!) { createView(id: "home.d.v${views++}", sql: $sql, materialized: ${materialized}) { id } }`,
    sql,
  );

const READS = {
  query,
  execute,
  createView,
  dryRun: (role, sql) => send(role, 'query ($sql: String!) { dryRun(project: "home", sql: $sql) { __typename } }', sql),
  plan: (role, sql) => as(gateway, role).read({ project: 'home', sql }, 'plan { __typename }'),
  totalCount: (role, sql) => as(gateway, role).read({ project: 'home', sql }, 'totalCount'),
  rowRestriction: (role, sql) => as(gateway, role).rows({ table: 'home.d.t', rowRestriction: `id IN (${sql})` }),
  async stream(role, sql) {
    const operation = 'subscription ($sql: String!) { query(project: "home", sql: $sql) { rows } }';
    const { errors } = (await collect(as(gateway, role).sse(operation, { sql }))).at(-1);
    if (errors) throw errors[0].extensions;
  },
};

test.each(Object.keys(READS))('%s reads only what the configuration and the role allow', async (name) => {
  const read = (role, table) => outcome(READS[name](role, `SELECT id FROM ${table}`));
  // These come first, so that a remembered estimate or a cached result is there to be misused.
  expect([await read('guest', 'books.shown.t'), await read('admin', 'outside.d.t')]).toEqual(['ok', 'ok']);
  double.log.clear();
  expect([
    await read('analyst', 'books.shown.t'),
    await read('guest', 'books.hidden.t'),
    await read('admin', 'books.hidden.t'),
    await read('guest', 'outside.d.t'),
  ]).toEqual(times(4, () => 'FORBIDDEN'));
  expect(double.log.queries).toEqual([]);
});

test("a result in BigQuery's cache hides no table from the check", async () => {
  double.settings.dryRunsHitCache = true;
  const code = await outcome(query('analyst', 'SELECT id AS cached FROM books.hidden.t'));
  double.settings.dryRunsHitCache = false;
  expect(code).toBe('FORBIDDEN');
});

test.each(['_scripts', `_script${'0a'.repeat(20)}`])('the dataset %s is as hidden as any other', async (dataset) => {
  double.addTable(`books.${dataset}.t`, { fields: [{ name: 'id', type: 'INT64' }], rows: [{ id: '1' }] });
  expect(await outcome(query('analyst', `SELECT id FROM books.${dataset}.t`))).toBe('FORBIDDEN');
});

test.each(['query', 'stream', 'totalCount'])('%s sees that a view has been pointed at a hidden table', async (name) => {
  const readThrough = async (table) => {
    double.addTable(`home.d.${name}`, { view: { query: `SELECT id FROM ${table}` } });
    await as(gateway, 'admin').data('mutation { clearCache }');
    return outcome(READS[name]('analyst', `SELECT id FROM d.${name}`));
  };
  expect([await readThrough('home.d.t'), await readThrough('books.hidden.t')]).toEqual(['ok', 'FORBIDDEN']);
});

test("the operator's own SQL may read a hidden dataset", async () => {
  expect(await as(gateway, 'admin').data('{ published { nodes { id } } }')).toEqual({
    published: { nodes: [{ id: '1' }] },
  });
});

test("another's job gives no rows of a table that the caller may not read", async () => {
  const rowsOf = async (table) => {
    const { id } = (await execute('admin', `SELECT id FROM ${table}`)).execute;
    return outcome(as(gateway, 'watcher').data('query ($id: ID!) { job(id: $id) { result { rows } } }', { id }));
  };
  expect([await rowsOf('home.d.t'), await rowsOf('open.d.t')]).toEqual(['ok', 'FORBIDDEN']);
});

test.each([
  ['admin', 'UPDATE books.shown.t SET id = 2 WHERE TRUE', 'READ_ONLY'],
  ['admin', 'TRUNCATE TABLE books.shown.t', 'READ_ONLY'],
  ['admin', 'DROP TABLE books.shown.t', 'READ_ONLY'],
  ['admin', 'CREATE SCHEMA outside.more', 'READ_ONLY'],
  ['admin', 'CREATE TABLE d.first (id INT64); DELETE FROM `books`.shown.t WHERE TRUE', 'READ_ONLY'],
  ['admin', 'CREATE TABLE d.first (id INT64); SELECT id FROM `books.hidden.t`', 'FORBIDDEN'],
  ['guest', 'INSERT books.shown.t (id) VALUES (2)', 'READ_ONLY'],
  ['guest', 'DELETE open.d.t WHERE TRUE', 'FORBIDDEN'],
  ['analyst', 'CREATE TABLE d.taken AS SELECT id FROM books.hidden.t', 'FORBIDDEN'],
  ['analyst', 'INSERT d.t SELECT id FROM open.d.t', 'FORBIDDEN'],
  ['engineer', 'SELECT 1; SELECT id FROM outside.d.t', 'FORBIDDEN'],
])('%s cannot run %s', async (role, sql, code) => {
  expect([await outcome(execute(role, sql)), double.log.queries]).toEqual([code, []]);
});

test.each([
  ['guest', 'INSERT d.t SELECT id FROM books.shown.t'],
  ['analyst', 'CREATE TABLE d.made (id INT64)'],
  ['engineer', 'UPDATE open.d.t SET id = 1 WHERE TRUE'],
  ['engineer', 'SELECT 1; SELECT id FROM d.t'],
  ['admin', 'CREATE TABLE d.second (id INT64); INSERT d.second SELECT id FROM books.shown.t'],
])('%s can run %s', async (role, sql) => expect(await outcome(execute(role, sql))).toBe('ok'));

test.each([
  'SELECT 1; SELECT 2',
  'CALL d.anything()',
  "EXECUTE IMMEDIATE 'SELECT 1'",
  "EXPORT DATA OPTIONS (uri = 'gs://b/*', format = 'CSV') AS SELECT id FROM d.t",
  'CREATE VIEW d.unseen AS SELECT id FROM outside.d.t',
  times(50, (n) => `SELECT id FROM d.part${n}`).join(' UNION ALL '),
])('what a dry run cannot see to the end needs the permission script: %#', async (sql) => {
  await expect(execute('analyst', sql)).rejects.toMatchObject({
    code: 'FORBIDDEN',
    message: expect.stringContaining('permission script'),
  });
  expect(double.log.queries).toEqual([]);
});

test('a materialized view needs the permission materialize, however it is made', async () => {
  const refusal = { code: 'FORBIDDEN', message: expect.stringContaining('permission materialize') };
  await expect(createView('engineer', 'SELECT id FROM d.t', true)).rejects.toMatchObject(refusal);
  await expect(execute('engineer', 'CREATE MATERIALIZED VIEW d.kept AS SELECT id FROM d.t')).rejects.toMatchObject(
    refusal,
  );
  for (const words of ['MATERIALIZED VIEW', 'materialized /* */ view'])
    await expect(execute('engineer', `SELECT 1; CREATE ${words} d.kept AS SELECT id FROM d.t`)).rejects.toMatchObject(
      refusal,
    );
  expect(await outcome(createView('modeller', 'SELECT id FROM d.t', true))).toBe('ok');
});
