import { afterAll, afterEach, describe, expect, test } from 'vitest';
import { failureOf, startProject } from './sql-project.ts';

const { database, client, dataDir, file, query, execute, state, stop } = await startProject();
await database.run('CREATE VIEW shop.planted AS FROM duckdb_settings(); CREATE VIEW shop.peek AS FROM "$own".ledger');
const before = await state();
afterEach(async () => expect(await state()).toEqual(before));
afterAll(stop);

async function refusal(work) {
  const failure = await failureOf(work);
  expect(JSON.stringify(failure)).not.toMatch(/classified|Did you mean/);
  return failure.code;
}

const withFile = (sql) => sql.replaceAll('FILE', file);

test.each([
  'DELETE FROM shop.orders',
  'SELECT 1; DROP TABLE shop.orders',
  'WITH a AS (SELECT 1) UPDATE shop.orders SET amount = 0',
  'WITH d AS (DELETE FROM shop.orders RETURNING *) SELECT 1',
  "SELECT (WITH d AS (INSERT INTO shop.orders VALUES (9, 'x', 1, NULL)) SELECT 1)",
  "WITH c AS (COPY shop.orders TO 'FILE.out') SELECT 1",
  "COPY shop.orders TO 'FILE.out'",
  'COMMIT',
])('a query cannot write: %s', async (sql) => {
  expect(await refusal(query(withFile(sql)))).toBe('READ_ONLY');
});

const FORBIDDEN_VALUES = [
  ["current_setting('temp_directory')", 'FORBIDDEN'],
  ["'temp_directory'.current_setting()", 'FORBIDDEN'],
  [`system.main."CURRENT_SETTING"('temp_directory')`, 'FORBIDDEN'],
  ["list_transform([1], lambda x: current_setting('threads'))[1]", 'FORBIDDEN'],
  ["getvariable('x')", 'FORBIDDEN'],
  ['current_query()', 'FORBIDDEN'],
  ["get_block_size('local')", 'FORBIDDEN'],
  ['pg_get_viewdef(1)', 'FORBIDDEN'],
  ["json_serialize_plan('FROM t')", 'FORBIDDEN'],
  ["nextval('s')", 'FORBIDDEN'],
  ['sleep_ms(1)', 'FORBIDDEN'],
  ['NULL::"$own".kind', 'FORBIDDEN'],
  ["(FROM read_csv('FILE'))", 'FORBIDDEN'],
  ["(FROM query('SELECT 1'))", 'FORBIDDEN'],
  ["(FROM range((SELECT count(*) FROM glob('FILE'))))", 'FORBIDDEN'],
  ['(SELECT max(path) FROM duckdb_databases())', 'FORBIDDEN'],
  ['(FROM (SHOW TABLES))', 'FORBIDDEN'],
  ['(SELECT count(*) FROM shop.planted)', 'FORBIDDEN'],
  ['(FROM shop.peek)', 'NOT_FOUND'],
  ["(FROM 'FILE')", 'NOT_FOUND'],
  ['(FROM "$own".ledger)', 'NOT_FOUND'],
  ['(FROM ledger)', 'NOT_FOUND'],
  ['(FROM "$served".main.people)', 'NOT_FOUND'],
  ['(FROM main.stray)', 'NOT_FOUND'],
  ['(FROM local.stray)', 'NOT_FOUND'],
  ['(SELECT count(*) FROM pg_settings)', 'NOT_FOUND'],
  ['(SELECT count(*) FROM information_schema.tables)', 'NOT_FOUND'],
  ['(SELECT count(*) FROM (DESCRIBE "$own".ledger))', 'NOT_FOUND'],
  ["(SELECT count(*) FROM (SUMMARIZE 'FILE'))", 'NOT_FOUND'],
  ['(WITH a AS (FROM stray), stray AS (SELECT 1) FROM a)', 'NOT_FOUND'],
  ['(WITH stray AS (FROM stray) FROM stray)', 'NOT_FOUND'],
  ['(WITH RECURSIVE stray AS (FROM stray UNION SELECT 1) FROM stray)', 'NOT_FOUND'],
  ['(SELECT n FROM (WITH stray AS (SELECT 1) SELECT 1), stray)', 'NOT_FOUND'],
  [`(WITH "FILE" AS (SELECT 1) FROM 'FILE')`, 'INVALID_QUERY'],
];

describe.each(FORBIDDEN_VALUES)('%s', (template, code) => {
  const value = withFile(template);
  const table = { project: 'local', dataset: 'shop', table: 'orders' };

  test('is refused in a query and in a restriction', async () => {
    expect(await refusal(query(`SELECT ${value}`))).toBe(code);
    expect(await refusal(query(`FROM orders ORDER BY ${value}`, { defaultDataset: 'shop' }))).toBe(code);
    expect(await refusal(client.checkRestriction(`${value} IS NULL`, table))).toBe(code);
  });

  test('is refused wherever execute takes an expression', async () => {
    const merge = 'MERGE INTO shop.orders o USING shop.oslo s ON o.id = s.id';
    for (const sql of [
      `CREATE VIEW shop.made AS SELECT ${value}`,
      `CREATE TABLE shop.made AS SELECT ${value}`,
      `CREATE TABLE shop.made (a TEXT NOT NULL DEFAULT (${value}) UNIQUE)`,
      `CREATE TABLE shop.made (a TEXT, CONSTRAINT c CHECK (a <> ${value}))`,
      `CREATE TABLE shop.made (a TEXT, b TEXT GENERATED ALWAYS AS (${value}))`,
      `ALTER TABLE shop.orders ADD COLUMN b TEXT DEFAULT (${value})`,
      `ALTER TABLE shop.orders ALTER city SET DEFAULT ${value}`,
      `ALTER TABLE shop.orders ALTER city TYPE TEXT USING ${value}`,
      `INSERT INTO shop.orders (id, city) VALUES (1, 'x') ON CONFLICT DO UPDATE SET city = ${value}`,
      `WITH c AS (SELECT ${value}) UPDATE shop.orders SET city = (FROM c)`,
      `DELETE FROM shop.orders RETURNING ${value}`,
      `${merge} AND ${value} IS NULL WHEN MATCHED THEN DELETE`,
      `${merge} WHEN MATCHED AND ${value} IS NULL THEN DELETE`,
      `${merge} WHEN MATCHED THEN UPDATE SET city = ${value}`,
      `${merge} WHEN NOT MATCHED THEN INSERT (city) VALUES (${value})`,
      `${merge} WHEN MATCHED THEN ERROR ${value}`,
      `${merge} WHEN MATCHED THEN DELETE RETURNING ${value}`,
      `WITH c AS (SELECT ${value}) ${merge} WHEN MATCHED THEN DELETE`,
    ]) {
      // DuckDB's parser itself refuses a subquery in the definition of a table.
      const codes = value.startsWith('(') && /CHECK|GENERATED|DEFAULT/.test(sql) ? [code, 'INVALID_QUERY'] : [code];
      expect(codes, sql).toContain(await refusal(execute(sql)));
    }
  }, 30_000);
});

test.each([
  ...[
    "COPY shop.orders TO 'FILE.out'",
    "ATTACH 'FILE.db'",
    'DETACH "$served"',
    "EXPORT DATABASE 'FILE.dir'",
    "SET search_path = 'main'",
    'USE "$own"',
    'PRAGMA database_list',
    'CALL duckdb_settings()',
    'LOAD json',
    'CHECKPOINT',
    'EXPLAIN ANALYZE DELETE FROM shop.orders',
    'PREPARE p AS DELETE FROM shop.orders',
    'DELETE FROM shop.orders; CHECKPOINT',
  ].map((sql) => [sql, 'FORBIDDEN']),
  ['CREATE MACRO shop.lower(x) AS 1', 'UNSUPPORTED'],
  ['CREATE SECRET (TYPE http)', 'UNSUPPORTED'],
  ['CREATE SEQUENCE shop.s', 'UNSUPPORTED'],
  ['WITH d AS (DELETE FROM shop.orders) SELECT 1', 'READ_ONLY'],
  ["WITH c AS (COPY shop.orders TO 'FILE.out') DELETE FROM shop.orders", 'READ_ONLY'],
  ['DELETE FROM shop.orders; DELETE FROM "$own".ledger', 'NOT_FOUND'],
  ['WITH stray AS (SELECT 1) DELETE FROM stray', 'NOT_FOUND'],
  ['INSERT INTO "$served".people VALUES (1)', 'NOT_FOUND'],
  ['TRUNCATE "$own".ledger', 'NOT_FOUND'],
  ['DROP SCHEMA "$own" CASCADE', 'NOT_FOUND'],
  ['CREATE TABLE shop.made (a TEXT REFERENCES "$own".ledger (note))', 'NOT_FOUND'],
  ['CREATE SCHEMA "$new"', 'BAD_INPUT'],
  ['CREATE SCHEMA shop.inner', 'BAD_INPUT'],
  ['CREATE TABLE shop."$new" (a INT)', 'BAD_INPUT'],
  ['CREATE TABLE shop."../x.csv" (a INT)', 'BAD_INPUT'],
  ['CREATE TABLE main.made (a INT)', 'BAD_INPUT'],
  ['CREATE TABLE made (a INT)', 'INVALID_QUERY'],
  ['ALTER TABLE shop.orders RENAME TO "$new"', 'BAD_INPUT'],
  ['CREATE TABLE shop.made (a INT, b AS (now()))', 'INVALID_QUERY'],
])('execute refuses %s', async (sql, code) => {
  expect(await refusal(execute(withFile(sql)))).toBe(code);
});

test.each(['DROP TABLE IF EXISTS stray', 'DROP TABLE IF EXISTS local.stray', 'ALTER TABLE IF EXISTS stray ADD x INT'])(
  '%s does not find a hidden table',
  async (sql) => expect(await execute(sql)).toEqual([]),
);

test('a view cannot be made to read a system view, by dropping a table of the same name', async () => {
  const script = 'CREATE TEMP TABLE pg_settings (a INT); CREATE VIEW shop.made AS FROM pg_settings';
  expect(await refusal(execute(script))).toBe('NOT_FOUND');
  const shadow = `BEGIN; CREATE SCHEMA system; CREATE TABLE local.system.duckdb_databases (a INT);
    CREATE VIEW shop.made AS FROM system.duckdb_databases`;
  expect(await refusal(execute(shadow))).toBe('INVALID_QUERY');
});

test('the gateway’s own schemas are no default dataset', async () => {
  expect(await refusal(query('FROM ledger', { defaultDataset: '$own' }))).toBe('NOT_FOUND');
  expect(await refusal(execute('DELETE FROM stray', { defaultDataset: 'main' }))).toBe('NOT_FOUND');
});

describe('a restriction', () => {
  const check = (sql) => client.checkRestriction(sql, { project: 'local', dataset: 'shop', table: 'orders' });

  test('may hold comments, brackets in strings and subqueries', async () => {
    const { tables } = await check("city <> ')' AND id IN (SELECT id FROM shop.oslo) -- note");
    expect(tables.map(({ table }) => table)).toEqual(['orders', 'oslo']);
  });

  test.each([
    ['true) OR (true', 'INVALID_QUERY', 5],
    ['true; SELECT 1', 'INVALID_QUERY', 5],
    ['true;', 'INVALID_QUERY', 5],
    ['true UNION SELECT 1', 'INVALID_QUERY', 6],
    ['true, true', 'INVALID_QUERY', 5],
    ['true /*', 'INVALID_QUERY', 6],
    ['id = 1 AND nope', 'INVALID_QUERY', 12],
    ['id = ?', 'BAD_INPUT', 6],
    ['-- nothing', 'INVALID_QUERY', 1],
  ])('cannot be %s', async (sql, code, column) => {
    expect(await failureOf(check(sql))).toMatchObject({ code, position: { line: 1, column } });
  });
});

test.each([
  ['length', `SELECT '${'x'.repeat(2 ** 20)}'`],
  ['tokens', `SELECT 1${',1'.repeat(100_001)}`],
  ['brackets', `SELECT ${'(['.repeat(5000)}`],
  ['cases', `SELECT ${'CASE WHEN true THEN '.repeat(5000)}`],
  ['operators', `SELECT 1${' + 1'.repeat(3000)}`],
  ['joins', `FROM shop.orders${', shop.orders'.repeat(3000)}`],
])('SQL past the limit on %s is refused', async (_, sql) => {
  const failure = await failureOf(query(sql));
  expect(failure.code).toBe('LIMIT_EXCEEDED');
  expect(failure.message).not.toContain(dataDir);
});
