import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { everyTypeFields, everyTypeRows } from '../support/every-type.ts';
import { column, useTarget } from '../support/targets.ts';
import { customers, orders, startFederation } from './setup.ts';

const ORDERS = '"test-project".data.orders';
const numbers = (count) => ({
  fields: [column('id', 'INT64'), column('tag', 'STRING')],
  generated: { count, idColumn: 'id', row: () => ({ id: '0', tag: 'x' }) },
});
const target = useTarget(() =>
  startFederation({
    local: { customers },
    remote: {
      orders,
      days: { ...orders, timePartitioning: { type: 'DAY', field: 'placed' }, requirePartitionFilter: true },
      huge: { ...numbers(5_000_000), numBytes: 2 ** 40 },
      large: numbers(3_000_000),
      extremes: { fields: [column('n', 'INT64')], rows: [{ n: '9223372036854775807' }, { n: '9223372036854775807' }] },
      every: { fields: everyTypeFields, rows: everyTypeRows },
      collated: { fields: [column('s', 'STRING', { collation: 'und:ci' })], rows: [{ s: 'a' }, { s: 'A' }] },
      events_01: customers,
      events_02: customers,
    },
  }),
);
beforeEach(() => target.double.log.clear());
const queries = () => target.double.log.queries.map(({ sql }) => sql);

describe('columns and rows', () => {
  test('a join of an uploaded CSV with a BigQuery table reads only the needed columns and rows', async () => {
    const load =
      'mutation($file: File!) { load(source: { file: $file }, destination: { table: "local.data.vips" }) { state } }';
    const file = new File(['customer,tier\n3,gold\n5,silver\n7,gold\n'], 'vips.csv');
    expect((await target.upload(load, file)).data.load.state).toBe('DONE');
    const rows = await target.select(`
      SELECT o.ship.city, sum(o.amount) AS total FROM local.data.vips v JOIN ${ORDERS} o USING (customer)
      WHERE v.tier = 'gold' AND o.id <= 40 GROUP BY ALL ORDER BY 1`);
    expect(rows).toEqual([
      { city: 'Lima', total: '23.5' },
      { city: 'Oslo', total: '31' },
      { city: 'Rome', total: '7.5' },
    ]);
    const { sessions, rows: sent } = target.scanned();
    expect(sessions.map(({ selectedFields }) => selectedFields.toSorted())).toEqual([
      ['amount', 'customer', 'id', 'ship.city'],
    ]);
    expect(sent).toBe(4);
    expect(queries()).toEqual([]);
  });

  test('a join with nothing on the other side reads nothing', async () => {
    const sql = `SELECT o.id FROM ${ORDERS} o JOIN local.data.customers c ON c.id = o.customer WHERE c.name = 'Nobody'`;
    expect(await target.select(sql)).toEqual([]);
    expect(target.scanned().sessions).toEqual([]);
  });

  test('a table that is used twice is read once, with the rows that either use needs', async () => {
    const sql = `SELECT a.id, b.note FROM ${ORDERS} a, ${ORDERS} b WHERE a.id = 1 AND b.id = $other`;
    expect(await target.select(sql, { params: [{ name: 'other', value: 7 }] })).toEqual([{ id: '1', note: 'note 6' }]);
    expect(target.scanned()).toMatchObject({ rows: 2, sessions: { length: 1 } });
  });

  test.each([
    ["placed >= '2024-03-19'", 6],
    ["placed::DATE = '2024-01-10'", 7],
    ["placed BETWEEN DATE '2024-03-19' AND now()", 6],
    ['placed > current_date - INTERVAL 1 DAY', 0],
  ])('the partition filter %s reaches BigQuery', async (where, count) => {
    expect(await target.select(`SELECT id FROM "test-project".data.days WHERE ${where}`)).toHaveLength(count);
    expect(target.scanned().rows).toBe(count);
  });

  test('the partition filter reaches BigQuery with pushdown off too', async () => {
    const off = await startFederation({ double: target.double, config: { federation: { pushdown: false } } });
    onTestFinished(off.stop);
    expect(await off.select("SELECT id FROM test-project.data.days WHERE placed >= '2024-03-19'")).toHaveLength(6);
    expect(target.scanned().sessions[0].selectedFields).toHaveLength(orders.fields.length);
  });

  test("a collated column is compared by DuckDB's rules", async () => {
    expect(await target.select("FROM test-project.data.collated WHERE s <> 'a'")).toEqual([{ s: 'A' }]);
    expect(target.scanned()).toMatchObject({ rows: 2 });
  });

  test.each([
    [150, 100],
    [6000, 200],
  ])('a join with %i keys reads %i rows', async (count, sent) => {
    await target.insert(`local.data.keys${count}`, `SELECT i + 101 AS id FROM range(${count}) _(i)`, { create: {} });
    expect(await target.select(`SELECT note FROM ${ORDERS} JOIN local.data.keys${count} USING (id)`)).toHaveLength(100);
    expect(target.scanned().rows).toBe(sent);
  });

  test('a missing partition filter is refused with the name of the column', async () => {
    await expect(target.select('FROM "test-project".data.days')).rejects.toThrow(/partition column, placed/);
  });

  test('a wildcard table is pruned by its suffix, which * shows only where the query names it', async () => {
    const rows = await target.select(
      "SELECT name, _table_suffix FROM test-project.data.events_* WHERE _TABLE_SUFFIX > '01' AND id = 1",
    );
    expect(rows).toEqual([{ name: 'Ada', _TABLE_SUFFIX: '02' }]);
    expect(queries()).toEqual([expect.stringMatching(/WHERE.*_TABLE_SUFFIX/)]);
    expect(await target.select('FROM `test-project.data.events_*` WHERE id = 2')).toEqual([
      customers.rows[1],
      customers.rows[1],
    ]);
  });
});

describe('aggregates', () => {
  test("run on BigQuery, and have DuckDB's types", async () => {
    const { rows, fields } = await target.ask(
      `SELECT status, count(*), sum(id) AS ids, avg(amount) AS mean, count(DISTINCT customer) AS buyers
       FROM ${ORDERS} WHERE id > 100 GROUP BY status HAVING min(id) > 101`,
      'rows fields { type }',
    );
    expect(rows).toEqual([{ status: 'open', 'count_star()': '50', ids: '7550', mean: 150.5, buyers: '10' }]);
    expect(fields.map(({ type }) => type)).toEqual(['STRING', 'INT64', 'BIGNUMERIC', 'FLOAT64', 'INT64']);
    expect(queries()).toEqual([expect.stringContaining('GROUP BY')]);
    expect(target.scanned().rows).toBe(0);
  });

  test.each([
    `SELECT date_trunc('month', placed), sum(amount) FROM ${ORDERS} GROUP BY 1`,
    `SELECT ship.city, max(placed) FROM ${ORDERS} WHERE note LIKE 'note 1%' GROUP BY ALL`,
    `SELECT name, n FROM local.data.customers JOIN (SELECT customer AS id, count(*) AS n FROM ${ORDERS} GROUP BY 1) USING (id)`,
  ])('only groups leave BigQuery for %s', async (sql) => {
    expect(await target.select(sql)).toHaveLength(3);
    expect(queries()).toEqual([expect.stringContaining('GROUP BY')]);
  });

  test.each([
    ['sum(amount * customer + 1) AS x', 'WHERE id % 2 = 0', [{ x: '103900' }], /SUM\(.*\*.*MOD\(/],
    ["sum(CASE WHEN status = 'paid' THEN 1 ELSE 0 END) AS x", '', [{ x: '100' }], /SUM\(CASE/],
    ['count(*) FILTER (id > customer) AS x', 'WHERE year(placed) = 2024', [{ x: '200' }], /EXTRACT\(YEAR/],
    ['count(DISTINCT left(note, 6)) AS x', '', [{ x: '10' }], /COUNT\(DISTINCT SUBSTR/],
    ['count(DISTINCT customer) AS x', "GROUP BY date_trunc('year', placed)", [{ x: '20' }], /COUNT\(DISTINCT/],
    ['sum(DISTINCT customer) AS x', '', [{ x: '190' }], /GROUP BY/],
    ['count(*) AS x', 'GROUP BY id // 150 ORDER BY 1', [{ x: '51' }, { x: '149' }], /DIV\(/],
    ['count(*) AS x', "WHERE upper(status) = 'PAID'", [{ x: '100' }], /^(?!.*UPPER).*GROUP BY/],
    ['DISTINCT upper(status) AS x', 'ORDER BY 1', [{ x: 'OPEN' }, { x: 'PAID' }], /GROUP BY/],
  ])('BigQuery does the grouping for SELECT %s %s', async (list, rest, rows, sent) => {
    expect(await target.select(`SELECT ${list} FROM ${ORDERS} ${rest}`)).toEqual(rows);
    expect(queries()).toEqual([expect.stringMatching(sent)]);
    expect(target.scanned().rows).toBe(0);
  });

  test('a filter that depends on chance sees every row', async () => {
    await target.select(`SELECT count(*) FROM ${ORDERS} WHERE customer * random() < 5`);
    expect(target.scanned().rows).toBe(200);
  });

  test('of no rows count 0', async () => {
    expect(await target.select(`SELECT count(*) AS n, avg(id) AS mean FROM ${ORDERS} WHERE id < 0`)).toEqual([
      { n: '0', mean: null },
    ]);
  });

  test("a sum that overflows BigQuery's INT64 is still exact", async () => {
    expect(await target.select('SELECT sum(n) AS n FROM "test-project".data.extremes')).toEqual([
      { n: '18446744073709551614' },
    ]);
  });
});

describe('limits', () => {
  test('a bare LIMIT on a table far past the cap bills what a preview does', async () => {
    const preview = await target.read({ table: 'test-project.data.huge', first: 5 }, 'rows stats { bytesBilled }');
    const options = { maxBytesBilled: preview.stats.bytesBilled };
    expect(
      await target.ask('SELECT * FROM "test-project".data.huge LIMIT 5', 'rows stats { bytesBilled }', { options }),
    ).toEqual(preview);
    expect(
      await target.ask('FROM "test-project".data.huge', 'rows stats { bytesBilled }', { options, first: 5 }),
    ).toEqual(preview);
    expect(queries()).toEqual([]);
  });

  test('a LIMIT behind a filter that only DuckDB can apply stops the read', async () => {
    expect(await target.select('SELECT id FROM "test-project".data.large WHERE id % 1000 = 0 LIMIT 5')).toHaveLength(5);
    expect(target.scanned().rows).toBeLessThan(3_000_000);
  });

  test.each(['*', '* EXCLUDE (doc)'])('every type comes through SELECT %s, with a LIMIT and without', async (list) => {
    const sql = `SELECT ${list} FROM "test-project".data.every`;
    const byId = (rows) => rows.toSorted((a, b) => a.id - b.id);
    const scanned = await target.rows({ table: 'test-project.data.every' });
    const expected = byId(scanned).map((row) => (list === '*' ? row : { ...row, doc: undefined }));
    expect(byId(await target.select(`${sql} LIMIT 100`))).toEqual(expected);
    expect(await target.select(`${sql} ORDER BY id`)).toEqual(expected);
  });
});

test('plan shows what goes where, and reads nothing', async () => {
  const sql = `SELECT c.name, o.note FROM local.data.customers c JOIN ${ORDERS} o ON o.customer = c.id WHERE o.status = 'paid'`;
  const { plan } = await target.ask(
    sql,
    'plan { estimatedBytes fields { name } steps { servedBy table columns rowRestriction sql } }',
  );
  expect(plan).toMatchObject({
    fields: [{ name: 'name' }, { name: 'note' }],
    steps: [
      { servedBy: 'DUCKDB', table: 'local.data.customers' },
      {
        servedBy: 'BIGQUERY_STORAGE',
        table: 'test-project.data.orders',
        rowRestriction: expect.stringContaining('paid'),
      },
      { servedBy: 'DUCKDB', sql },
    ],
  });
  expect(plan.steps[1].columns.toSorted()).toEqual(['customer', 'note', 'status']);
  expect(plan.estimatedBytes).toBeGreaterThan(0);
  expect([target.double.log.of('ReadRows'), queries()]).toEqual([[], []]);
});
