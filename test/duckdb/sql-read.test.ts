import { afterAll, describe, expect, test } from 'vitest';
import { selectFrom } from '../../src/duckdb/relation.ts';
import { failureOf, startProject } from './sql-project.ts';

const { engine, database, client, prepare, query, stop } = await startProject();
afterAll(stop);

describe('ordinary SQL', () => {
  test.each([
    ['SELECT count(*) FROM shop.orders; -- done', ['3']],
    ['/* a /* nested */ ; */ SELECT max(id) FROM LOCAL."Shop".ORDERS;;', ['3']],
    ['FROM files.people', ['Ada']],
    ['SELECT\u00a0id FROM\u3000shop.oslo ORDER BY id DESC', ['3', '1']],
    ["SELECT 'a\u00a0;?' || $$;'$1$$ || E'\\';' || $x$$$$x$", ["a\u00a0;?;'$1';$$"]],
    ['SELECT sum(amount) FROM shop.orders GROUP BY ROLLUP (city) ORDER BY grouping(city), 1', ['15.5', '20', '35.5']],
    ['SELECT id FROM shop.orders QUALIFY row_number() OVER (PARTITION BY city ORDER BY id) = 2', ['3']],
    ['SELECT lag(id) OVER w FROM shop.orders WINDOW w AS (ORDER BY id) ORDER BY id', [null, '1', '2']],
    ['WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) FROM n', ['1', '2', '3']],
    [
      'WITH RECURSIVE n(i) USING KEY (i) AS (SELECT 1 UNION ALL SELECT r.i FROM n, recurring.n r WHERE false) FROM n',
      ['1'],
    ],
    ['WITH a AS (SELECT 1 x), b AS (FROM A) SELECT (WITH c AS (FROM b) FROM c) UNION ALL FROM a', ['1', '1']],
    ["SELECT Oslo FROM (PIVOT (SELECT city, amount FROM shop.orders) ON city IN ('Oslo') USING sum(amount))", ['15.5']],
    ['UNPIVOT (SELECT 1 a, 2 b) ON a, b INTO NAME k VALUE v', ['a', 'b']],
    ['VALUES (1), (2)', ['1', '2']],
    ['SELECT i FROM range(2) t(i), generate_series(1, 1), unnest([5]) WITH ORDINALITY ORDER BY 1', ['0', '1']],
    ['SELECT unnest([x * 2 FOR x IN [1, 2] IF x > 1])', ['4']],
    [`SELECT key FROM json_each('{"a": 1}')`, ['a']],
    ['DESCRIBE shop.orders', ['id', 'city', 'amount', 'day']],
    ['SUMMARIZE SELECT id FROM shop.orders', ['id']],
    ["SELECT city.lower().replace('o', '0') FROM shop.orders WHERE city ILIKE 'r%' OR city SIMILAR TO 'x'", ['r0me']],
    [
      "SELECT nullif(split_part('a,b', ',', 2), 'a') || if(true, 'c', 'd') || ifnull(NULL, list_sum([1]))::TEXT",
      ['bc1'],
    ],
    ["SELECT date(date_trunc('month', DATE '2024-02-03') + INTERVAL 1 DAY)", ['2024-02-02']],
    ["SELECT extract(hour FROM TIMESTAMPTZ '2024-01-01 00:00:00Z' AT TIME ZONE 'Europe/Oslo')", ['1']],
    [`SELECT '{"a": [7]}'::JSON -> 'a' ->> 0`, ['7']],
    ["SELECT {'a': MAP {'k': [1, 2][2:]}}.a['k'][1]", ['2']],
    ["SELECT coalesce(TRY(CAST('x' AS INT)), TRY_CAST('2' AS DECIMAL(3, 1)))", ['2']],
    ["SELECT trim(BOTH 'x' FROM substring('xabx' FROM 1 FOR 4)) COLLATE nocase = 'AB'", [true]],
    ["SELECT 'a'::ENUM('a', 'b')", ['a']],
    ['SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id) FILTER (id BETWEEN 1 AND 3) FROM shop.orders', [2]],
    ["SELECT max(COLUMNS('^id')) FROM (SELECT * EXCLUDE (day) REPLACE (id + 1 AS id) FROM shop.orders)", ['4']],
    ['SELECT a.id FROM shop.orders a ASOF JOIN shop.oslo b ON a.id > b.id, LATERAL (SELECT 1) ORDER BY 1', ['2', '3']],
    [
      'SELECT ARRAY(SELECT id FROM shop.oslo ORDER BY id) WHERE EXISTS (FROM shop.oslo) AND 1 = ANY ([1])',
      [['1', '3']],
    ],
    ['SELECT t.case + t.end FROM (SELECT 1 AS case, 2 AS end) t', ['3']],
    ['SELECT NULL', [null]],
  ])('%s', async (sql, firstColumn) => {
    expect((await query(sql)).map((row) => Object.values(row)[0])).toEqual(firstColumn);
  });

  test('bare names use the default dataset, given by name or id', async () => {
    for (const defaultDataset of ['shop', 'local.shop']) {
      expect(await query('SELECT count(*) AS n FROM orders', { defaultDataset })).toEqual([{ n: '3' }]);
    }
    expect(await failureOf(query('FROM orders'))).toMatchObject({ code: 'NOT_FOUND' });
  });

  test('columns have distinct names and stored types', async () => {
    const { relation } = await prepare(`SELECT 1 AS a, 1.5::FLOAT AS A, uuid() AS "q""", '1'::JSON AS j, [[1]] AS l`);
    expect(relation.fields.map(({ name, type }) => `${name} ${type}`)).toEqual([
      'a INT64',
      'A_1 FLOAT64',
      'q" STRING',
      'j JSON',
      'l JSON',
    ]);
  });

  test('a large result keeps its order when selected from, paged or copied', async () => {
    const size = 400_000;
    const { relation } = await prepare(
      `SELECT i::INT AS i FROM range(${size}) t(i) ORDER BY (i * 7919) % ${size} DESC`,
    );
    const misplaced = (ids, skipped = 0) =>
      ids.filter((id, at) => (id * 7919) % size !== size - 1 - skipped - at).length;
    const ids = async (select) => {
      const all = [];
      for await (const chunk of database.chunks(select, true)) all.push(...chunk.getColumnValues(0).map(Number));
      return all;
    };
    const around = (wrap) => ({ ...relation.query, sql: wrap(selectFrom(relation, ['_r.c0']).sql) });
    const whole = await ids(around((sql) => sql));
    expect([whole.length, misplaced(whole)]).toEqual([size, 0]);
    const page = await ids(around((sql) => `${sql} LIMIT 5000 OFFSET 300000`));
    expect([page.length, misplaced(page, 300_000)]).toEqual([5000, 0]);
    expect(await ids(selectFrom(relation, ['count(*)']))).toEqual([size]);
    const path = engine.tempFiles().newPath('.parquet');
    await database.run(around((sql) => `COPY (${sql}) TO '${path}'`));
    const copied = await ids({ sql: `FROM '${path}'` });
    expect([copied.length, misplaced(copied)]).toEqual([size, 0]);
  }, 60_000);
});

describe('errors', () => {
  test.each([
    ["SELECT 'é漢',\n  id id id FROM shop.orders", 'INVALID_QUERY', 2, 9],
    ["-- note\nSELECT 'é漢😀', nope FROM shop.orders", 'INVALID_QUERY', 2, 15],
    [`SELECT '${'x'.repeat(300)}', nope, '${'y'.repeat(300)}'`, 'INVALID_QUERY', 1, 312],
    ['SELECT\r\n\tid,\r\n\tcity::INT\r\nFROM shop.orders', 'INVALID_QUERY', 3, 6],
    ["SELECT 'é', nope(1)", 'INVALID_QUERY', 1, 13],
    ["SELECT 'é' FROM shop.nope", 'NOT_FOUND', 1, 17],
    ['SELECT (1, [2)', 'INVALID_QUERY', 1, 14],
    ["SELECT 'open", 'INVALID_QUERY', 1, 8],
    ['SELECT 1; SELECT 2', 'INVALID_QUERY', 1, 11],
    ['SELEC 1 2', 'INVALID_QUERY', 1, 1],
    ['PIVOT shop.orders ON city', 'UNSUPPORTED', 1, 1],
  ])('%j points into the caller’s text', async (sql, code, line, column) => {
    expect(await failureOf(query(sql))).toMatchObject({ code, position: { line, column } });
  });

  test('empty and legacy SQL are refused', async () => {
    expect(await failureOf(query(' ; -- nothing'))).toMatchObject({ code: 'BAD_INPUT' });
    expect(await failureOf(query('SELECT 1', { useLegacySql: true }))).toMatchObject({ code: 'UNSUPPORTED' });
  });
});

describe('traits', async () => {
  await database.run(`CREATE VIEW shop.lucky AS SELECT random() AS r; CREATE VIEW shop.luckier AS FROM shop.lucky;
    CREATE VIEW shop.some AS FROM shop.orders LIMIT 1`);

  test.each([
    ['SELECT city, count(*), max(id), rank() OVER (ORDER BY city) FROM shop.oslo GROUP BY 1 ORDER BY 1', true, true],
    ['SELECT avg(id) FROM shop.orders', true, false],
    ['SELECT geomean(id) FROM shop.orders', true, false],
    ['SELECT row_number() OVER (ORDER BY city) FROM shop.orders', true, false],
    ['SELECT DISTINCT ON (city) id FROM shop.orders', true, false],
    ['FROM shop.orders LIMIT 50%', true, false],
    ['FROM shop.some', true, false],
    ['FROM shop.luckier', false, false],
    ['FROM shop.orders USING SAMPLE 1', false, false],
    ['FROM shop.orders TABLESAMPLE 50%', false, false],
    ...['now()', 'CURRENT_DATE', 'localtimestamp', 'current_localtime()', 'ago(INTERVAL 1 DAY)', 'uuid()'].map(
      (call) => [`SELECT ${call}`, false, false],
    ),
    ["SELECT age(TIMESTAMP '2020-01-01')", false, false],
  ])('%s', async (sql, deterministic, repeatable) => {
    expect(await prepare(sql)).toMatchObject({ deterministic, repeatable });
  });

  test('tables are listed through views, as the catalog spells them', async () => {
    const { tables } = await prepare('WITH c AS (FROM SHOP.OSLO) FROM c, files.people');
    expect(tables.map(({ dataset, table }) => `${dataset}.${table}`)).toEqual([
      'shop.oslo',
      'files.people',
      'shop.orders',
    ]);
  });

  test('a verdict is kept until it is forgotten', async () => {
    await database.run('CREATE VIEW shop.shifting AS SELECT 1 AS n');
    const before = await prepare('FROM shop.shifting');
    await database.run('CREATE OR REPLACE VIEW shop.shifting AS SELECT random() AS r');
    expect((await prepare('FROM shop.shifting')).relation.fields).toBe(before.relation.fields);
    client.forget();
    expect(await prepare('FROM shop.shifting')).toMatchObject({
      deterministic: false,
      relation: { fields: [{ name: 'r' }] },
    });
  });
});
