import { afterAll, expect, test } from 'vitest';
import { failureOf, param, startProject } from './sql-project.ts';

const { client, statement, query, execute, state, stop } = await startProject();
afterAll(stop);

test('a script runs DDL and DML that depend on one another', async () => {
  const changes = await execute(`
    CREATE SCHEMA IF NOT EXISTS local.Work;
    CREATE TABLE work.a (id INT PRIMARY KEY, up INT REFERENCES work.a (id));
    CREATE TABLE work.b (
      id BIGINT NOT NULL, "the ""name""" VARCHAR DEFAULT 'a;b' COLLATE nocase, made TIMESTAMP WITH TIME ZONE DEFAULT now(),
      s STRUCT(x DECIMAL(4, 1), y TEXT[]) NULL, n INT DEFAULT NULL CHECK (n > 0), twice AS (id * 2), UNIQUE (id),
    );
    CREATE OR REPLACE TEMP TABLE stage AS SELECT id, city FROM shop.orders;
    CREATE TABLE work.c (id, city) AS FROM stage;
    BEGIN TRANSACTION; TRUNCATE TABLE work.c; ROLLBACK;
    ALTER TABLE work.c ADD COLUMN IF NOT EXISTS n INT DEFAULT 1 + 1;
    ALTER TABLE work.c ALTER COLUMN n SET DATA TYPE BIGINT USING n * 2;
    ALTER TABLE work.c RENAME COLUMN city TO town;
    ALTER TABLE work.c RENAME TO d;
    WITH s AS (SELECT * FROM (VALUES (1, 'Bern'), (2, NULL), (4, 'Nice')) v(id, town))
    MERGE INTO work.d AS d USING s USING (id)
      WHEN MATCHED AND CASE WHEN s.town IS NULL THEN true END THEN DELETE
      WHEN MATCHED THEN UPDATE SET town = s.town
      WHEN NOT MATCHED BY TARGET THEN INSERT (id, town, n) VALUES (s.id, s.town, DEFAULT);
    INSERT OR REPLACE INTO work.a VALUES (1, NULL);
    UPDATE work.d SET n = 0 FROM work.a WHERE a.id = d.id;
    DROP TABLE IF EXISTS work.absent; DROP TABLE stage; DROP TABLE work.b`);
  expect(await query('SELECT id, town, n FROM work.d ORDER BY id')).toEqual([
    { id: '1', town: 'Bern', n: '0' },
    { id: '3', town: 'Oslo', n: '4' },
    { id: '4', town: 'Nice', n: '2' },
  ]);
  const told = changes.filter(({ action }) => action !== 'write');
  expect(told.map(({ action, dataset, table = '' }) => `${action} ${dataset}.${table}`).join(', ')).toBe(
    `create Work., create Work.a, create Work.b, create Work.c, ${'alter Work.c, '.repeat(4)}create Work.d, drop Work.b`,
  );
  await execute('DROP SCHEMA work CASCADE');
});

test('each statement has its own text, position, type and parameters', async () => {
  const params = ['1', '2', '3'].map((value) => param('INT64', value));
  const script = await client.split(
    statement("SELECT ?, ';' ;\n  /* ; */ DELETE FROM t WHERE id IN (?, ?);", { params }),
  );
  expect(script.map(({ text, position, statementType, params }) => [text, position, statementType, params])).toEqual([
    ["SELECT ?, ';'", { line: 1, column: 1 }, 'SELECT', params.slice(0, 1)],
    ['DELETE FROM t WHERE id IN (?, ?)', { line: 2, column: 11 }, 'DELETE', params.slice(1)],
  ]);
});

test('named parameters are shared by the statements of a script', async () => {
  const params = [param('DATE', '2024-05-06', 'day'), param('INT64', '7', 'id')];
  await execute('CREATE TABLE p AS SELECT $id AS id, $day AS day; INSERT INTO p VALUES ($id + 1, $day)', {
    params,
    defaultDataset: 'shop',
  });
  expect(await query('SELECT sum(id)::INT AS n, max(day) AS day FROM shop.p')).toEqual([
    { n: '15', day: '2024-05-06' },
  ]);
});

test('a view keeps the default dataset that it was made with', async () => {
  await execute('CREATE SCHEMA other; CREATE VIEW other.v AS SELECT max(orders.id) AS n FROM orders', {
    defaultDataset: 'shop',
  });
  await execute('CREATE TABLE other.orders AS SELECT 99 AS id');
  expect(await query('FROM v', { defaultDataset: 'other' })).toEqual([{ n: '3' }]);
});

test.each([
  ['SELECT 1;\nUPDATE shop.orders SET id = nope', 'INVALID_QUERY', { line: 2, column: 29 }],
  ['SELECT 1;\nCREATE TABLE shop.x (a INT DEFAULT nope())', 'INVALID_QUERY', { line: 2, column: 36 }],
  ['SELECT 1;\nDROP TABLE shop.a b', 'INVALID_QUERY', { line: 2, column: 19 }],
  ['SELECT 1;\nDROP TABLE shop.nope', 'NOT_FOUND', { line: 2, column: 12 }],
  ['CREATE TABLE shop.orders (a INT)', 'ALREADY_EXISTS', { line: 1, column: 14 }],
])('%j fails at its place in the script', async (sql, code, position) => {
  expect(await failureOf(execute(sql))).toMatchObject({ code, position });
});

test.each([
  ["INSERT INTO shop.orders (id, city) VALUES (9, 'x')", 'INSERT'],
  ['WITH c AS (SELECT 1) UPDATE shop.orders SET amount = 0', 'UPDATE'],
  ['DELETE FROM shop.orders', 'DELETE'],
  ['TRUNCATE shop.orders', 'TRUNCATE_TABLE'],
  [
    'MERGE INTO shop.orders USING shop.oslo USING (id) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT *',
    'MERGE',
  ],
  ['CREATE TABLE shop.x (a INT)', 'CREATE_TABLE'],
  ['CREATE TABLE shop.x AS FROM shop.orders', 'CREATE_TABLE_AS_SELECT'],
  ['CREATE VIEW shop.x AS FROM shop.orders', 'CREATE_VIEW'],
  ['CREATE SCHEMA x', 'CREATE_SCHEMA'],
  ['ALTER TABLE shop.orders ADD x DOUBLE DEFAULT random()', 'ALTER_TABLE'],
  ['ALTER VIEW shop.oslo RENAME TO x', 'ALTER_VIEW'],
  ['DROP TABLE shop.orders', 'DROP_TABLE'],
  ['DROP VIEW shop.oslo', 'DROP_VIEW'],
  ['DROP SCHEMA shop CASCADE', 'DROP_SCHEMA'],
  ['BEGIN; CREATE TABLE shop.x (a INT); INSERT INTO shop.x VALUES (1); COMMIT', 'SCRIPT'],
])('a dry run of %s changes nothing', async (sql, statementType) => {
  const before = await state();
  expect(await client.dryRun(statement(sql))).toEqual({ statementType });
  expect(await state()).toEqual(before);
});

test('a dry run gives a SELECT’s fields without running it, and finds mistakes in writes', async () => {
  expect(
    await client.dryRun(statement("SELECT id, error('ran')::TEXT AS e FROM shop.orders ORDER BY e")),
  ).toMatchObject({
    statementType: 'SELECT',
    fields: [{ name: 'id', type: 'INT64' }, { name: 'e' }],
  });
  expect(await failureOf(client.dryRun(statement('DELETE FROM shop.orders WHERE nope')))).toMatchObject({
    code: 'INVALID_QUERY',
    position: { line: 1, column: 31 },
  });
});
