import { afterAll, beforeAll, expect, test } from 'vitest';
import { restRelation } from '../../src/connectors/bigquery/results/rest-cells.ts';
import { jsonPage } from '../../src/duckdb/json-rows.ts';
import { plainShape } from '../../src/plan/shape.ts';
import { objectJson } from '../../src/sql/duckdb-encode.ts';
import { mapList } from '../../src/sql/duckdb-types.ts';
import { collect } from '../support/client.ts';
import { rowsOf, startEngine } from '../support/engine.ts';
import { startGateway } from '../support/gateway.ts';
import { outcome, times } from './support.ts';

let gateway, engine, database;
beforeAll(async () => {
  gateway = await startGateway({});
  engine = await startEngine();
  database = await engine.engine.scratch();
});
afterAll(() => Promise.all([gateway.stop(), engine.stop()]));
const query = (sql) => gateway.rows({ project: 'local', sql });
const nest = (levels, leaf, wrap) => times(levels, () => 0).reduce((value) => wrap(value), leaf);
const field = (name, type, more = {}) => ({ name, type, mode: 'NULLABLE', ...more });

/** How many lambdas lie inside one another. DuckDB's planning doubles with each. */
function lambdaDepth(sql) {
  const open = [];
  let most = 0;
  for (const [token] of sql.replace(/'(?:[^']|'')*'/g, '').matchAll(/[(),]|lambda [^:]*/g)) {
    if (token === '(') open.push(false);
    else if (token === ')') open.pop();
    else if (token === ',') open.fill(false, -1);
    else most = Math.max(most, open.fill(true, -1).filter(Boolean).length);
  }
  return most;
}

test.each([
  ['text', `repeat('x', 1000) || i`, field('v', 'STRING')],
  [
    'a list of structs',
    `[{s: repeat('x', 1000) || i}]`,
    field('v', 'STRUCT', { mode: 'REPEATED', fields: [field('s', 'STRING')] }),
  ],
])('a page of rows with too much %s is refused before any row is written', async (_, value, type) => {
  // Writing a row fails, as its number is no Int.
  const fields = [type, field('n', 'INT64')];
  const relation = { database, fields, query: { sql: `SELECT ${value}, i + 10000000000 FROM range(500) AS t(i)` } };
  const shape = plainShape(fields).map((member) => (member.key === 'n' ? { ...member, as: 'Int' } : member));
  const page = (maxBytes) => jsonPage(relation, { shape, maxBytes, limit: 501 });
  await expect(page(400_000)).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED', message: /The page is larger/ });
  expect(await outcome(page(600_000))).toBe('INVALID_QUERY');
});

test('a measured page keeps its order, and counts only the rows and columns that it shows', async () => {
  const fields = [field('n', 'INT64'), field('s', 'STRING'), field('hidden', 'STRING')];
  const sql = `SELECT i, 'x', repeat('y', 1000) FROM range(20000) AS t(i) ORDER BY i DESC`;
  const shape = plainShape(fields.slice(0, 2));
  const { rows } = await jsonPage({ database, fields, query: { sql } }, { shape, maxBytes: 150_000, limit: 5000 });
  expect(times(rows.count, (row) => Number(JSON.parse(rows.text(row)).n))).toEqual(times(5000, (row) => 19_999 - row));
});

test('lists nested 30 deep keep their NULLs and empty lists, in pages and streams', async () => {
  const sql = `SELECT ${nest(28, '[[1, NULL], [], NULL]', (inner) => `[NULL, ${inner}, []]`)} AS v`;
  const rows = [{ v: nest(28, [['1', null], [], null], (inner) => [null, inner, []]) }];
  expect(await query(sql)).toEqual(rows);
  const events = await collect(gateway.sse(`subscription { query(project: "local", sql: "${sql}") { rows } }`));
  expect(events.flatMap(({ data }) => data.query.rows)).toEqual(rows);
});

test('deep lists of structs put each value in its own place', async () => {
  // Each level has two deep members and a NULL, and each leaf its own number.
  let serial = 0;
  const tree = (levels) => {
    const n = String(serial++);
    if (levels === 0) return [{ n: `\u0001${n};` }];
    return [{ n, a: tree(levels - 1), b: levels > 4 ? { c: tree(levels - 1) } : null }, null, { n, a: [], b: null }];
  };
  const typeOf = (levels) =>
    levels === 0
      ? 'STRUCT(n VARCHAR)[]'
      : `STRUCT(n INTEGER, a ${typeOf(levels - 1)}, b STRUCT(c ${levels > 4 ? typeOf(levels - 1) : 'INTEGER'}))[]`;
  const values = [tree(6), [], tree(6)];
  const rows = values.map((value) => `('${JSON.stringify(value)}')`);
  const sql = `SELECT CAST(CAST(j AS JSON) AS ${typeOf(6)}) AS v FROM (VALUES ${rows}) AS t(j)`;
  expect(await query(sql)).toEqual(values.map((v) => ({ v })));
});

test('the lambdas that write a value nest no deeper for deeper lists', () => {
  const depthAt = (levels) => {
    const fields = [
      nest(levels, field('a', 'INT64'), (inner) => field('a', 'STRUCT', { mode: 'REPEATED', fields: [inner] })),
    ];
    return lambdaDepth(objectJson(plainShape(fields), fields, () => 'v'));
  };
  expect([depthAt(3), depthAt(8), depthAt(15)]).toEqual([3, 5, 5]);
});

test("BigQuery's REST rows need no lambda for each level of a deep record", async () => {
  const record = (inner) => field('a', 'STRUCT', { fields: [inner, field('none', 'STRING')] });
  const fields = [nest(14, field('a', 'INT64', { mode: 'REPEATED' }), record)];
  const cell = nest(14, [{ v: '7' }], (v) => ({ f: [{ v }, { v: null }] }));
  const relation = restRelation(
    database,
    JSON.stringify({ rows: [{ f: [{ v: cell }] }, { f: [{ v: null }] }] }),
    fields,
  );
  expect(lambdaDepth(relation.query.sql)).toBe(1);
  expect(await rowsOf([relation])).toEqual([{ a: nest(14, ['7'], (a) => ({ a, none: null })) }, { a: null }]);
});

test("BigQuery's REST rows can hold repeated records 15 deep", async () => {
  const fields = [
    nest(14, field('a', 'BYTES', { mode: 'REPEATED' }), (inner) =>
      field('a', 'STRUCT', { mode: 'REPEATED', fields: [field('n', 'INT64'), inner] }),
    ),
  ];
  const cell = nest(14, [{ v: 'eA==' }], (v) => [
    { v: { f: [{ v: '1' }, { v: [] }] } },
    { v: { f: [{ v: '2' }, { v }] } },
  ]);
  const relation = restRelation(database, JSON.stringify({ rows: [{ f: [{ v: cell }] }] }), fields);
  expect(await rowsOf([relation])).toEqual([
    {
      a: nest(14, ['eA=='], (a) => [
        { n: '1', a: [] },
        { n: '2', a },
      ]),
    },
  ]);
});

test('lists of structs nested 15 deep are converted, with their NULLs and empty lists', async () => {
  const value = nest(14, '[{a: 1::HUGEINT}, {a: 2}]', (inner) => `[{a: []}, NULL, {a: ${inner}}, {a: NULL}]`);
  const v = nest(14, [{ a: '1' }, { a: '2' }], (a) => [{ a: [] }, null, { a }, { a: [] }]);
  expect(await query(`SELECT ${value} AS v UNION ALL SELECT []`)).toEqual([{ v }, { v: [] }]);
});

test('converting deep lists keeps each item in its place, with no more lambdas inside one another', async () => {
  const doubled = (sql, levels) =>
    levels === 0 ? `${sql} * 2` : mapList(sql, levels, (item) => doubled(item, levels - 1));
  const tree = (levels, n, factor) =>
    levels === 0
      ? n * factor
      : [tree(levels - 1, n * 2, factor), null, ...(levels > 1 ? [[]] : []), tree(levels - 1, n * 2 + 1, factor)];
  const listOf = (factor) => `CAST(CAST('${JSON.stringify(tree(8, 1, factor))}' AS JSON) AS INTEGER${'[]'.repeat(8)})`;
  const sql = `SELECT CAST(to_json(${doubled('v', 8)}) AS VARCHAR) AS v FROM (VALUES (${listOf(1)}), (NULL), (${listOf(3)})) AS t(v)`;
  expect((await database.all(sql)).map(({ v }) => JSON.parse(v))).toEqual([tree(8, 1, 2), null, tree(8, 1, 6)]);
  expect(lambdaDepth(doubled('v', 15))).toBe(lambdaDepth(doubled('v', 8)));
});

test.each(['PARQUET', 'ARROW'])('lists of structs nested 15 deep download as %s', async (format) => {
  const sql = `SELECT ${nest(15, `'innermost'`, (inner) => `[{a: ${inner}}]`)} AS v`;
  const { downloadUrl } = await gateway.read({ project: 'local', sql }, `downloadUrl(format: ${format})`);
  expect(await (await fetch(downloadUrl)).text()).toContain('innermost');
});

test("the optimizer whose work is the square of a row's width is off", async () => {
  const [{ off }] = await database.all(`SELECT current_setting('disabled_optimizers') AS off`);
  expect(off).toContain('projection_placement');
});

test('a wide row has the values of a narrow one, from little SQL for each column', async () => {
  const values = [
    `'é"\n}'`,
    'NULL::BIGINT',
    '9007199254740993',
    `'NaN'::DOUBLE`,
    '1.50',
    `DATE '2024-01-02'`,
    '[1]',
    `'x'::BLOB`,
  ];
  const rowOf = async (count) => (await query(`SELECT ${times(count, (n) => `${values[n % 8]} AS "c'${n}"`)}`))[0];
  const narrow = Object.values(await rowOf(8));
  expect(Object.entries(await rowOf(240))).toEqual(times(240, (n) => [`c'${n}`, narrow[n % 8]]));
  const fields = times(5000, (n) => field(`c${n}`, 'INT64'));
  expect(objectJson(plainShape(fields), fields, ({ name }) => name).length).toBeLessThan(5000 * 35);
});
