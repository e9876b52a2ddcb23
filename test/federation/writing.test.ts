import { describe, expect, onTestFinished, test } from 'vitest';
import { everyTypeFields, everyTypeRows } from '../support/every-type.ts';
import { column, useTarget } from '../support/targets.ts';
import { orders, startFederation } from './setup.ts';

// Arrow has no room for the longest intervals.
const shorter = everyTypeRows.map((row) => ({ ...row, span: row.span?.replace('87840000', '2000000') ?? null }));
const tables = {
  every: { fields: everyTypeFields, rows: everyTypeRows },
  shorter: { fields: everyTypeFields, rows: shorter },
  orders,
};
const target = useTarget(() =>
  startFederation({ local: tables, remote: tables, project: { write: { requestBytes: '64KiB' } } }),
);
const CREATE = 'mutation($id: ID!, $fields: [FieldInput!]!) { createTable(id: $id, fields: $fields) { id } }';
const LOAD = `mutation($table: ID!, $sql: String!, $job: JobOptions) {
  load(source: { sql: $sql }, destination: { table: $table, writeDisposition: WRITE_APPEND }, job: $job) { id outputRows } }`;

const contents = (table) =>
  target.read({ table, orderBy: [{ column: 'id' }], first: 1000 }, 'rows fields { name type }');
const exists = async (id) => (await target.data('query($id: ID!) { table(id: $id) { id } }', { id })).table !== null;
let made = 0;

describe.each([
  ['local', 'test-project'],
  ['test-project', 'local'],
  ['local', 'local'],
  ['test-project', 'test-project'],
])('from %s to %s', (from, to) => {
  const fresh = () => `${to}.data.made${++made}`;

  test('insertFrom makes a table and keeps every type exact', async () => {
    const table = fresh();
    expect(await target.insert(table, `FROM ${from}.data.every`, { create: { description: 'A copy' } })).toBe(
      everyTypeRows.length,
    );
    expect(await contents(table)).toEqual(await contents(`${from}.data.every`));
  });

  test.each(['shorter', 'orders'])('load keeps every type of %s exact', async (name) => {
    const table = fresh();
    await target.data(LOAD, { table, sql: `FROM ${from}.data.${name}` });
    expect(await contents(table)).toEqual(await contents(`${from}.data.${name}`));
  });

  test('insertFrom can double a table', async () => {
    const table = fresh();
    await target.insert(table, `FROM ${from}.data.orders`, { create: {} });
    expect(await target.insert(table, `FROM ${table}`)).toBe(200);
    expect(await target.ask(`FROM ${table}`, 'totalCount')).toEqual({ totalCount: 400 });
  });
});

describe.each(['local', 'test-project'])('into %s', (project) => {
  const fresh = () => `${project}.data.made${++made}`;
  async function narrowTable() {
    const id = fresh();
    const fields = [
      column('id', 'INT64', { mode: 'REQUIRED' }),
      column('price', 'NUMERIC', { precision: 5, scale: 2 }),
      column('state', 'STRING', { defaultValue: 'new' }),
    ];
    await target.data(CREATE, { id, fields });
    return id;
  }

  test('columns go by name, one left out takes its default, and a NULL stays', async () => {
    const table = await narrowTable();
    await target.insert(table, 'SELECT 1.500 AS PRICE, sum(id) AS id FROM test-project.data.orders WHERE id = ?', {
      params: [{ value: 1 }],
    });
    await target.insert(table, 'SELECT 2 AS id, NULL::TEXT AS state');
    expect((await contents(table)).rows).toEqual([
      { id: '1', price: '1.5', state: 'new' },
      { id: '2', price: null, state: null },
    ]);
  });

  test.each([
    ['id, 1 AS nope', /no column "nope"/],
    ['note AS state', /lacks "id"/],
    ['id, amount::DOUBLE AS price', /FLOAT64 in the rows, but NUMERIC/],
  ])('SELECT %s is refused before anything is read', async (list, message) => {
    const table = await narrowTable();
    target.double.log.clear();
    await expect(target.insert(table, `SELECT ${list} FROM test-project.data.orders`)).rejects.toThrow(message);
    expect([target.scanned().sessions, target.double.log.appends]).toEqual([[], []]);
  });

  test.each([
    ['i AS id, if(i = 150000, 1.005, 1) AS price', /cannot hold exactly this: "1.005"/],
    ['nullif(i, 150000) AS id', /"id" cannot be null/],
    ["if(i = 150000, error('no good'), i) AS id", /no good/],
  ])('a late bad row of SELECT %s leaves no row', async (list, message) => {
    const table = await narrowTable();
    target.double.settings.countOnlyBy = 'id';
    await expect(target.insert(table, `SELECT ${list} FROM range(150001) _(i)`)).rejects.toThrow(message);
    target.double.settings.countOnlyBy = '';
    expect((await contents(table)).rows).toEqual([]);
    if (project !== 'local') expect(target.double.table(table).counted?.rows ?? 0).toBe(0);
  });

  test('a failure leaves no new table, and the same key can try again', async () => {
    const table = fresh();
    const insert = () => target.insert(table, 'FROM test-project.data.orders', { create: {}, idempotencyKey: table });
    target.double.faults.fail('ReadRows', { code: 'PERMISSION_DENIED' });
    await expect(insert()).rejects.toMatchObject({ code: 'FORBIDDEN' });
    expect(await exists(table)).toBe(false);
    expect([await insert(), await insert()]).toEqual([200, 200]);
    expect((await contents(table)).rows).toHaveLength(200);
  });

  test('create makes a table for no rows, and refuses one that exists', async () => {
    const table = fresh();
    expect(await target.insert(table, 'FROM test-project.data.orders WHERE id < 0', { create: {} })).toBe(0);
    await expect(target.insert(table, 'FROM local.data.orders', { create: {} })).rejects.toMatchObject({
      code: 'ALREADY_EXISTS',
    });
    expect((await contents(table)).rows).toEqual([]);
  });

  test('a load that is sent again reads nothing and gives the same job', async () => {
    const table = fresh();
    const load = () =>
      target.data(LOAD, { table, sql: 'FROM test-project.data.orders', job: { idempotencyKey: table } });
    const first = await load();
    target.double.log.clear();
    expect([await load(), first.load.outputRows, target.scanned().sessions]).toEqual([first, 200, []]);
  });
});

test('a SELECT that fails while its rows are being written never hangs', async () => {
  const sql = "SELECT if(i = 125000, error('no good'), i) AS id FROM range(125001) _(i)";
  for (let turn = 0; turn < 100; turn++)
    await expect(target.insert('local.data.late', sql, { create: {} })).rejects.toThrow(/no good/);
});

test.each([
  ["DATE 'infinity' AS day", /years 1 to 9999/],
  ["[{seen: TIMESTAMPTZ '12000-01-01'}] AS list", /years 1 to 9999/],
  ['[1, NULL] AS list', /holds a NULL/],
])('BigQuery is never sent %s', async (list, message) => {
  await expect(target.insert('test-project.data.odd', `SELECT ${list}`, { create: {} })).rejects.toThrow(message);
  expect(await exists('test-project.data.odd')).toBe(false);
});

test('rows whose commit was never confirmed land once', async () => {
  const table = 'test-project.data.doubtful';
  const insert = () => target.insert(table, 'FROM local.data.orders', { create: {}, idempotencyKey: table });
  target.double.faults.fail('BatchCommitWriteStreams', { code: 'UNAVAILABLE', afterEffect: true, times: 100 });
  await expect(insert()).rejects.toMatchObject({ outcomeUnknown: true });
  target.double.faults.clear();
  expect(await insert()).toBe(200);
  expect((await contents(table)).rows).toHaveLength(200);
});

describe.each(['local', 'test-project'])('in %s', (project) => {
  test('decimal text goes into a BIGNUMERIC column exactly, or not at all', async () => {
    const id = `${project}.data.wide`;
    await target.data(CREATE, {
      id,
      fields: [
        { name: 'id', type: 'INT64' },
        { name: 'n', type: 'BIGNUMERIC' },
      ],
    });
    const least = '-578960446186580977117854925043439539266.34992332820282019728792003956564819968';
    await target.insert(
      id,
      `FROM (VALUES (1, '${least}'), (2, '+007.50'), (3, '-.0'), (4, NULL), (5, '100')) _(id, n)`,
    );
    for (const text of [least.slice(1), `0.${'1'.repeat(39)}`, '1,5', '.', ''])
      await expect(target.insert(id, `SELECT 9 AS id, '${text}' AS n`), text).rejects.toThrow(/cannot hold exactly/);
    expect((await contents(id)).rows.map(({ n }) => n)).toEqual([least, '7.5', '0', null, '100']);
  });

  test("DuckDB's geometry functions take a GEOGRAPHY", async () => {
    const id = `${project}.data.places`;
    await target.insert(id, "FROM (VALUES (1, 'POINT(1 2)'::GEOMETRY), (2, NULL)) _(id, place)", { create: {} });
    const sql = `SELECT ST_AsText(place) AS wkt, ST_GeomFromWKB(ST_AsWKB(place)) AS same,
      ST_Intersects_Extent(place, 'LINESTRING(0 0, 5 5)'::GEOMETRY) AS near FROM ${id} ORDER BY id`;
    expect(await target.select(sql)).toEqual([
      { wkt: 'POINT (1 2)', same: 'POINT(1 2)', near: true },
      { wkt: null, same: null, near: null },
    ]);
  });

  test('a query with a destination counts the rows that it adds', async () => {
    const execute = `mutation { execute(project: "${project}", sql: "SELECT id FROM data.orders WHERE id <= 3",
      destination: { table: "${project}.data.counted", writeDisposition: WRITE_APPEND }) { outputRows } }`;
    for (const _ of [1, 2]) expect(await target.data(execute)).toEqual({ execute: { outputRows: 3 } });
  });
});

test('a read-only project runs a legacy SELECT at BATCH priority, and nothing that writes', async () => {
  const readOnly = await startFederation({ double: target.double, project: { writable: false } });
  onTestFinished(readOnly.stop);
  const execute = `mutation($sql: String!, $legacy: Boolean) {
    execute(project: "test-project", sql: $sql, useLegacySql: $legacy, priority: BATCH) { state result { rows } } }`;
  expect(
    await readOnly.data(execute, { sql: 'SELECT id FROM [test-project:data.orders] LIMIT 1', legacy: true }),
  ).toEqual({
    execute: { state: 'DONE', result: { rows: [{ id: '1' }] } },
  });
  await expect(readOnly.data(execute, { sql: 'DELETE data.orders WHERE TRUE' })).rejects.toMatchObject({
    code: 'READ_ONLY',
  });
});
