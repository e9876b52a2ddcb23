import assert from 'node:assert/strict';
import { mkdirSync, openAsBlob } from 'node:fs';
import { join } from 'node:path';
import { clientOf } from '../../test/support/client.ts';
import { projectOn } from '../../test/support/gateway.ts';
import { compareTimes, figure, post, secondsOf } from '../support/measure.ts';
import { startGadwall, startServer } from '../support/processes.ts';
import { withDuckDb } from '../support/shop.ts';
import { drain } from '../support/transfer.ts';

const FEDERATED_ROWS = 100_000;
const EXECUTE = 'mutation($sql: String!) { execute(project: "local", sql: $sql) { state } }';
const LOAD = `mutation($file: File!, $table: ID!) {
  load(source: { file: $file }, destination: { table: $table, writeDisposition: WRITE_TRUNCATE }) { outputRows } }`;

const times = (count, item) => Array.from({ length: count }, (_, index) => item(index));
const readings = (
  count,
) => `SELECT md5(i::VARCHAR) AS id, 'sensor-' || i % 500 AS sensor, i * 7919 % 900 / 10 AS celsius,
  i % 11 = 0 AS faulty, TIMESTAMP '2026-01-01' + to_seconds(i * 13) AS taken_at FROM range(${count}) AS _(i)`;
const READINGS_TABLE = '(id VARCHAR PRIMARY KEY, sensor VARCHAR, celsius DOUBLE, faulty BOOLEAN)';
const reading = (n) => ({
  id: `reading-${(n * 7919) % 1_000_003}`,
  sensor: `sensor-${n % 500}`,
  celsius: (n % 900) / 10,
  faulty: n % 11 === 0,
});

/** A page that holds the whole of a table. `sizeOf` finds the size again in one of its rows. */
const page = (workload, size, select, count, sizeOf) => ({
  workload,
  size,
  async prepare(n, { client, table, execute }) {
    await execute(`CREATE TABLE ${table} AS SELECT ${select(n)} FROM range(${count}) AS _(i)`);
    assert.equal(sizeOf((await client.rows({ table, first: count }))[count - 1]), n);
    // The timed reads keep nothing, as the client's own parsing and memory would outweigh the server's work.
    const read = async () =>
      drain(await post(client.url, { query: `{ scan(table: "${table}", first: ${count}) { rows } }` }));
    const bytes = await read();
    return async () => assert.equal(await read(), bytes);
  },
});

/** Each write finds the table anew, with as many of its rows as `share` says. */
const write = (workload, field, share) => ({
  workload,
  size: 10_000,
  prepare(n, { client, table, execute }) {
    const send = async (call, rows) =>
      (await client.data(`mutation($table: ID!, $rows: Rows!) { write: ${call} { affectedRows } }`, { table, rows }))
        .write;
    const rows = times(n, reading);
    return async () => {
      await execute(`CREATE OR REPLACE TABLE ${table} ${READINGS_TABLE}`);
      if (share) await send('insertRows(table: $table, rows: $rows)', rows.slice(0, n * share));
      return secondsOf(async () => assert.equal((await send(field, rows)).affectedRows, n));
    };
  },
});

const load = (name, format) => ({
  workload: `Load of an uploaded ${name} file, by rows`,
  size: 100_000,
  async prepare(n, { client, table, directory }) {
    const path = join(directory, `${table}.${name.toLowerCase()}`);
    await withDuckDb((duckDb) => duckDb.run(`COPY (${readings(n)}) TO '${path}' (FORMAT ${format})`));
    const file = new File([await openAsBlob(path)], `readings.${name.toLowerCase()}`);
    return async () =>
      assert.deepEqual(await client.upload(LOAD, file, { table }), { data: { load: { outputRows: n } } });
  },
});

/** `prepare` sets up for a size, and gives the task to time. */
export const rows = {
  websocket: {
    workload: 'WebSocket stream, by rows',
    size: 100_000,
    async prepare(n, { client, table, execute }) {
      await execute(`CREATE TABLE ${table} AS ${readings(n)}`);
      return async () => {
        let count = 0;
        for await (const { data } of client.ws(`subscription { scan(table: "${table}") { rows } }`))
          count += data.scan.rows.length;
        assert.equal(count, n);
      };
    },
  },
  wide: page(
    '1,000 rows, by columns',
    100,
    (n) =>
      times(
        n,
        (c) => `${[`i * ${c}`, `'tag-' || i % ${c}`, `i / ${c}`, `DATE '2026-01-01' + i::INTEGER`][c % 4]} AS c${c}`,
      ),
    1000,
    (row) => Object.keys(row).length,
  ),
  nested: page(
    '1,000 rows, by structs in a list',
    20,
    (n) =>
      `i, list_transform(range(${n}), lambda k: {name: 'probe-' || k, value: {low: i / 7, tags: ['a', 'b' || k]}}) AS probes`,
    1000,
    (row) => row.probes.length,
  ),
  strings: page(
    '100 rows, by characters in a string',
    50_000,
    (n) => `i, repeat('a "é" \\ ' || i % 10 || chr(10), ${n / 10}) AS log`,
    100,
    (row) => row.log.length,
  ),
  'in-list': {
    workload: 'A count over 200,000 rows, by values in an `in` list',
    size: 5000,
    async prepare(n, { client, table, execute }) {
      await execute(`CREATE TABLE ${table} AS SELECT 'device-' || i AS device FROM range(200000) AS _(i)`);
      const where = { column: 'device', in: times(n, (index) => `device-${index * 3}`) };
      return async () => assert.deepEqual(await client.read({ table, where }, 'totalCount'), { totalCount: n });
    },
  },
  insert: write('insertRows, by rows', 'insertRows(table: $table, rows: $rows)'),
  upsert: write('upsertRows, half of them new, by rows', 'upsertRows(table: $table, rows: $rows, key: ["id"])', 0.5),
  csv: load('CSV', 'csv'),
  ndjson: load('NDJSON', 'json'),
  parquet: load('Parquet', 'parquet'),
  federation: {
    workload: 'A table on the double joined to an embedded one, by rows',
    size: FEDERATED_ROWS,
    async prepare(n, { client, table, execute, project }) {
      await execute(`CREATE TABLE ${table} AS SELECT 'sensor-' || i AS sensor, i % 7 AS hall FROM range(500) AS _(i)`);
      const sql = `SELECT hall, count(*) AS readings, avg(celsius) AS mean
        FROM "${project}".plant.readings_${n} JOIN ${table} USING (sensor) GROUP BY hall`;
      return async () => {
        const { federatedQuery } = await client.data('query($sql: String!) { federatedQuery(sql: $sql) { rows } }', {
          sql,
        });
        assert.equal(
          federatedQuery.rows.reduce((sum, row) => sum + Number(row.readings), 0),
          n,
        );
      };
    },
  },
  'start-up': {
    workload: 'Start-up to the first typed answer, by exposed tables',
    size: 50,
    async prepare(n, { directory }) {
      const dataDir = join(directory, `start-${n}`);
      mkdirSync(dataDir);
      const maker = await startGadwall(dataDir, { dataDir });
      const tables = times(n, (index) => `CREATE TABLE plant.t${index} ${READINGS_TABLE}`);
      await clientOf(maker.url).data(EXECUTE, { sql: ['CREATE SCHEMA plant', ...tables].join(';') });
      await maker.stop();
      return async () => {
        let gadwall;
        const seconds = await secondsOf(async () => {
          gadwall = await startGadwall(dataDir, { dataDir, expose: [{ dataset: 'local.plant' }] });
          await clientOf(gadwall.url).data(`{ plant_t${n - 1} { nodes { id } } }`);
        });
        await gadwall.stop();
        return seconds;
      };
    },
  },
};

/** What else users call, at a usual size and at ten times that, on data that is not the shop. */
export default async function scaling({ directory, report, running, eachRow }) {
  const double = await running(
    startServer('double', JSON.stringify({ readings: [FEDERATED_ROWS, FEDERATED_ROWS * 10] })),
  );
  const projects = { local: { engine: 'duckdb' }, [double.project]: projectOn(double) };
  const client = clientOf((await running(startGadwall(directory, { dataDir: directory, projects }))).url);
  const execute = (sql) => client.data(EXECUTE, { sql });
  await execute('CREATE SCHEMA plant');

  let tables = 0;
  await eachRow(async ({ workload, size, prepare }) => {
    const sizes = [size, size * 10];
    const tasks = [];
    for (const n of sizes)
      tasks.push(
        await prepare(n, { client, execute, directory, project: double.project, table: `local.plant.t${tables++}` }),
      );
    // A cold first run would hide growth.
    await tasks[0]();
    const seconds = await compareTimes(tasks);
    report({
      workload,
      gadwall: sizes.map((n, index) => `${n.toLocaleString('en')}: ${figure(seconds[index] * 1000)} ms`).join('; '),
      result: `grows ${figure(seconds[1] / seconds[0])}x`,
      goal: 'about 10x at most',
    });
  });
}
