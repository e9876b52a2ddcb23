import { cpSync, rmSync } from 'node:fs';
import { afterEach, expect, test } from 'vitest';
import { startGateway, temporaryDirectory } from '../support/gateway.ts';
import { field, operations } from './support.ts';

const BATCH = 50_000;
const directories = [];
let db;

async function start(dataDir) {
  directories.push(dataDir);
  // The project gets half of this.
  const duckdb = { memoryLimit: '128MB', threads: 2 };
  db = operations(await startGateway({ dataDir, duckdb, projects: { local: { engine: 'duckdb' } } }));
}

afterEach(async () => {
  await db.stop();
  for (const directory of directories.splice(0)) rmSync(directory, { recursive: true, force: true });
});

/** Gives the number of rows that were taken. */
async function growUntilRefused() {
  await start(temporaryDirectory());
  await db.data('mutation { createDataset(id: "local.d") { id } }');
  await db.create('keyed', [field('id', 'STRING', { mode: 'REQUIRED' }), field('n', 'INT64')], { primaryKey: ['id'] });
  await db.create('other', [field('n', 'INT64')]);
  for (let rows = 0; ; rows += BATCH) {
    const sql = `INSERT INTO d.keyed SELECT md5(n::VARCHAR), n FROM range(${rows}, ${rows + BATCH}) t(n)`;
    const { code } = await db.execute(sql).catch((error) => error);
    if (!code) continue;
    expect(code).toBe('LIMIT_EXCEEDED');
    return rows;
  }
}

/** Leaves the rows as they were. */
async function expectToWork(rows) {
  expect(await db.select('SELECT 1 AS n')).toEqual([{ n: '1' }]);
  expect(await db.rows({ table: 'local.d.keyed', first: 3 })).toHaveLength(3);
  expect(await db.select('SELECT count(*) AS n, max(n) + 1 AS top FROM d.keyed')).toEqual([
    { n: String(rows), top: String(rows) },
  ]);
  expect(await db.insert('other', [{ n: 1 }])).toBe(1);
  expect(await db.insert('keyed', [{ id: 'new', n: -1 }])).toBe(1);
  expect(await db.remove('keyed', { column: 'id', eq: 'new' })).toBe(1);
}

test('a store that refused an insert works, also after a restart and after a crash', { timeout: 90_000 }, async () => {
  const rows = await growUntilRefused();
  const { dataDir } = db;
  const crashed = temporaryDirectory();
  cpSync(dataDir, crashed, { recursive: true });
  await expectToWork(rows);
  for (const directory of [dataDir, crashed]) {
    await db.stop();
    await start(directory);
    await expectToWork(rows);
  }

  // Together, look-ups load more of the index than memory holds, while a cursor that was left keeps its query open.
  await db.read({ project: 'local', sql: 'SELECT random() FROM range(100000000)' }, 'rows pageInfo { endCursor }');
  for (let round = 0; round < 30; round++) {
    const ids = Array.from({ length: 40 }, (_, n) => `${(round * 40 + n) * 677}`);
    expect(await db.select(`FROM d.keyed WHERE id IN (${ids.map((id) => `md5('${id}')`)})`)).not.toEqual([]);
  }
  await expectToWork(rows);
});
