import { rmSync } from 'node:fs';
import { DuckDBInstance } from '@duckdb/node-api';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { storePath } from '../../src/connectors/embedded/store.ts';
import { collect } from '../support/client.ts';
import { startGateway, temporaryDirectory } from '../support/gateway.ts';
import { outcome } from './support.ts';

// So little memory gives the lowest limits: 256 KiB and 32,768 items.
const SMALL = { duckdb: { memoryLimit: '256MB' } };
let gateway;
const query = (sql) => gateway.rows({ project: 'local', sql });
const execute = (sql, on = gateway) =>
  on.data('mutation ($sql: String!) { execute(project: "local", sql: $sql) { id } }', { sql });

beforeAll(async () => {
  gateway = await startGateway(SMALL);
  await execute(`CREATE SCHEMA d; CREATE TABLE d.t AS SELECT 300000 AS n;
    CREATE VIEW d.v AS SELECT len(repeat('x', n)) AS size FROM d.t;
    CREATE TABLE d.g (n INTEGER, size AS (len(lpad('', n, 'x'))))`);
});
afterAll(() => gateway.stop());

test.each([
  'range(n)',
  'main.range(n)',
  'n.range()',
  'system.main.range(n)',
  `"system".lpad('x', n, 'y')`,
  `list_reduce(list_transform(range(22), lambda x: 'x'), lambda a, b: a || a)`,
  `list_transform(range(22), lambda x: 'x').reduce(lambda a, b: hex(a), 'y')`,
  `array_reduce(list_transform(range(20), lambda x: [x]), lambda a, b: list_concat(a, a))`,
  'range(-n, 0)',
  'generate_series(n, 0, -1)',
  `range(DATE '2020-01-01', DATE '2020-01-01' + n, '1 day')`,
  `generate_series(TIMESTAMPTZ '2020-01-01', '2020-02-01', INTERVAL 1 SECOND)`,
  'list_resize([1], n)',
  `array_resize([''], 1000, repeat('x', 1000))`,
  'equi_width_bins(0, 1000000, n, false)',
  `repeat('x', n)`,
  `repeat('x'::BLOB, n)`,
  'repeat([1], n)',
  `lpad('x', n, 'y')`,
  `rpad('x', n, 'y')`,
  `bitstring('1', n * 8)`,
  `replace(repeat('a', 1000), 'a', repeat('b', 1000))`,
  `regexp_replace(repeat('a', 1000), '', repeat('b', 1000), 'g')`,
  `regexp_replace(repeat('a', 1000), '.+', repeat('\\0', 1000), 'g')`,
  `printf('%300000d', n)`,
  `printf('%*d', n, n)`,
  `format('{:300000}', n)`,
  ...['levenshtein', 'editdist3', 'damerau_levenshtein', 'jaro_similarity', 'jaro_winkler_similarity'].map(
    (name) => `${name}(repeat('a', 1001), repeat('b', 1000))`,
  ),
  `${'list_transform([n], lambda x: '.repeat(11)}x${')'.repeat(11)}`,
])('%s is refused', async (call) => {
  expect(await outcome(query(`SELECT len(CAST(${call} AS VARCHAR)) AS size FROM d.t`))).toBe('LIMIT_EXCEEDED');
});

test('the refusal names the function and its limit', async () => {
  await expect(query('SELECT len(range(n)) FROM d.t')).rejects.toThrow('range cannot make a list of more than 32,768');
  await expect(query('SELECT range(2.5)')).rejects.toThrow('range takes integers');
});

test.each(['len(system.main.range(n)) > 0', `list_reduce(['a', 'b'], lambda a, b: a || a) > ''`])(
  'a rowRestriction cannot pass the limits with %s',
  async (rowRestriction) =>
    expect(await outcome(gateway.rows({ table: 'local.d.t', rowRestriction }))).toBe('UNSUPPORTED'),
);

const DAYS = `(SELECT 2 AS i, DATE '2020-01-01' AS d, DATE '2020-01-03' AS e FROM range(1)) AS t`;
test.each([
  `x FROM ${DAYS}, unnest(generate_series(d, e, INTERVAL 1 DAY)) AS r(x)`,
  `x FROM ${DAYS}, unnest(range(i)) AS r(x)`,
  `x FROM ${DAYS}, unnest(range(0, i, 1)) AS r(x)`,
  `x FROM ${DAYS}, LATERAL (SELECT unnest(range(i)) AS x)`,
  ...[
    'generate_series(min(d), max(e), INTERVAL 1 DAY)',
    `range(min(d)::TIMESTAMPTZ, max(e), '1 day')`,
    `range(min(d), '2020-01-02 12:00', '1 day')`,
    `range(0, '4', max(i))`,
    'range(NULL, max(i), 1)',
    `system.main.lpad('7', max(i), '0')`,
    `list_reduce([1, 5, 2], lambda a, b: CASE WHEN a > b THEN a ELSE b END, max(i))`,
    `list_reduce(['a', NULL, 'c'], lambda a, b: upper(a) || b)`,
  ].map((call) => `${call} AS x FROM ${DAYS}`),
])('SELECT %s gives what plain DuckDB does', async (select) => {
  const sql = `SELECT CAST(x AS VARCHAR) AS x, typeof(x) AS type FROM (SELECT ${select}) ORDER BY 1`;
  const plain = await DuckDBInstance.create(':memory:', { autoinstall_known_extensions: 'false' });
  onTestFinished(() => plain.closeSync());
  const connection = await plain.connect();
  await connection.run(`SET TimeZone = 'UTC'`);
  expect(await query(sql)).toEqual((await connection.runAndReadAll(sql)).getRowObjectsJson());
});

test("a column's new type can be computed with a function that has a limit", async () => {
  await execute(`CREATE TABLE d.retyped AS SELECT 'a' AS s;
    ALTER TABLE d.retyped ALTER s TYPE VARCHAR USING upper(repeat(s, 2))`);
  expect(await gateway.rows({ table: 'local.d.retyped' })).toEqual([{ s: 'AA' }]);
});

const BIG = `SELECT len(repeat('x', n)) AS size FROM local.d.t`;
test.each([
  [
    'a default dataset',
    () => gateway.data(`{ query(project: "local", options: { defaultDataset: "d" }, sql: "${BIG}") { rows } }`),
  ],
  ['a script', () => execute(`SELECT 1; CREATE TABLE d.made AS ${BIG}`)],
  ['a scan of a view', () => gateway.rows({ table: 'local.d.v' })],
  ['a generated column', () => execute('INSERT INTO d.g VALUES (300000)')],
  ['a rowRestriction', () => gateway.rows({ table: 'local.d.t', rowRestriction: 'len(range(n)) > 0' })],
  [
    'a federated query',
    () => gateway.data('query ($sql: String!) { federatedQuery(sql: $sql) { rows } }', { sql: BIG }),
  ],
])('the limits hold in %s', async (_, run) => {
  expect(await outcome(run())).toBe('LIMIT_EXCEEDED');
});

test('the limits hold in a stream', async () => {
  const events = await collect(gateway.sse(`subscription { query(project: "local", sql: "${BIG}") { rows } }`));
  expect(events.at(-1)).toMatchObject({ errors: [{ extensions: { code: 'LIMIT_EXCEEDED' } }] });
});

test('below the limits, names and values are those of plain DuckDB', async () => {
  const calls = [
    `repeat('a', unnest([1, 2]))`,
    `repeat(NULL, 2)`,
    `repeat([i], '2')`,
    `len(repeat('x', 262144))`,
    'len(range(32768))',
    'range(5, i, -2)',
    'range(1, 5, 0)',
    `generate_series(DATE '2020-01-01', '2020-03-03', INTERVAL 1 MONTH)`,
    'list_resize([i], 3, NULL)',
    `lpad(i::VARCHAR, 3, 'é')`,
    `TRY(replace('1x', 'x', '')::INT)`,
    `${'replace('.repeat(30)}i::VARCHAR${`, '1', '2')`.repeat(30)}`,
    `len(replace(repeat('a', 200000), 'b', repeat('c', 1000)))`,
    `regexp_replace('abab' || i, '(a)', '\\1\\1', 'g')`,
    `printf('%05d %s %%*', i, 'a')`,
    `format('{:>5} {{}}', i)`,
    `levenshtein('kitten', 'sitting')`,
    `jaro_similarity('abc', NULL)`,
  ];
  const sql = `SELECT ${calls.map((call) => `CAST(${call} AS VARCHAR)`)}, lpad('7', 3, '0') FROM range(1, 3) AS t(i)`;
  const plain = await DuckDBInstance.create(':memory:', { autoinstall_known_extensions: 'false' });
  onTestFinished(() => plain.closeSync());
  expect(await query(sql)).toEqual((await (await plain.connect()).runAndReadAll(sql)).getRowObjectsJson());
});

test.each([
  ['range(0, n, 1)', '2'],
  [`repeat(repeat('a', n), 8)`, '16'],
  [`replace(lpad('', n, 'a'), 'a', lpad('', n, 'b'))`, '4'],
  [`regexp_replace(lpad('', n, 'a'), 'a', lpad('', n, 'b'), 'g')`, '4'],
])('a CHECK and a generated column can call %s, within the limits', async (call, size) => {
  await execute(`CREATE OR REPLACE TABLE d.defined (n INTEGER CHECK (len(${call}) > 0), size AS (len(${call})),
    code VARCHAR DEFAULT repeat('0', 3)); INSERT INTO d.defined (n) VALUES (2)`);
  expect(await outcome(execute('INSERT INTO d.defined (n) VALUES (40000)'))).toBe('LIMIT_EXCEEDED');
  expect(await gateway.rows({ table: 'local.d.defined' })).toEqual([{ n: '2', size, code: '000' }]);
});

test('a CHECK or generated column can replace text, also in a table that was stored without the limits', async () => {
  const table = `CREATE TABLE d.checked (code VARCHAR CHECK (replace(code, ' ', '') <> ''),
    slug AS (regexp_replace(code, ' ', '-', 'g')), mark VARCHAR DEFAULT replace('x', 'x', 'xx'))`;
  const rows = [{ code: 'a b', slug: 'a-b', mark: 'xx' }];
  await execute(`${table}; INSERT INTO d.checked (code) VALUES ('a b')`);
  expect(await gateway.rows({ table: 'local.d.checked' })).toEqual(rows);

  const dataDir = temporaryDirectory();
  onTestFinished(() => rmSync(dataDir, { recursive: true }));
  await (await startGateway({ dataDir })).stop();
  const stored = await DuckDBInstance.create(storePath(dataDir, 'local'), { autoinstall_known_extensions: 'false' });
  const connection = await stored.connect();
  await connection.run(`CREATE SCHEMA d; ${table}; CREATE TABLE d.stars (n INTEGER, size AS (len(repeat('*', n))));
    CREATE VIEW d.padded AS SELECT system.main.lpad('7', 3, '0') AS code`);
  connection.closeSync();
  stored.closeSync();
  const reopened = await startGateway({ dataDir });
  const insert = (code) => outcome(execute(`INSERT INTO d.checked (code) VALUES ('${code}')`, reopened));
  await insert('a b');
  expect([await insert(' '), await reopened.rows({ table: 'local.d.checked' })]).toEqual(['BAD_INPUT', rows]);
  await execute('INSERT INTO d.stars VALUES (2)', reopened);
  const read = (sql) => reopened.rows({ project: 'local', sql });
  expect(await read('FROM d.stars, d.padded')).toEqual([{ n: '2', size: '2', code: '007' }]);
  expect(await outcome(read(`SELECT len(repeat('x', 100000000))`))).toBe('LIMIT_EXCEEDED');
  await reopened.stop();
});
