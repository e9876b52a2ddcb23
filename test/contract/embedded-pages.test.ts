import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { column, embeddedTarget, useTarget } from '../support/targets.ts';

const fields = [column('id', 'INT64', { mode: 'REQUIRED' })];
const rows = Array.from({ length: 10 }, (_, n) => ({ id: String(n * 10) }));
const tables = {
  keyed: { fields, rows, primaryKey: ['id'] },
  unkeyed: { fields, rows },
  written: { fields, rows },
  viewed: { view: 'SELECT * FROM data.unkeyed' },
};
const t = useTarget(() => embeddedTarget(tables, { duckdb: { maxSnapshotBytes: '1MiB' } }));

const page = (args) => t.read(args, 'rows pageInfo { endCursor }');
const execute = (sql) => t.data('mutation($sql: String!) { execute(project: "local", sql: $sql) { id } }', { sql });
const snapshots = () => readdirSync(join(t.dataDir, 'gadwall-temp')).filter((name) => name.endsWith('.rows'));
const ids = (found) => found.map(({ id }) => Number(id));

test('a first page of a view or of plain SQL stores no snapshot', async () => {
  await page({ table: t.id('viewed'), first: 2 });
  await page({ project: 'local', sql: 'SELECT * FROM range(1000000000)', first: 2 });
  expect(snapshots()).toEqual([]);
});

test.each(['keyed', 'written'])('writes between pages of %s neither skip nor repeat an untouched row', async (name) => {
  const args = { table: t.id(name), first: 4 };
  const first = await page(args);
  await execute(`DELETE FROM data.${name} WHERE id IN (0, 30); INSERT INTO data.${name} VALUES (5), (95)`);
  // Without a key, rows come in order of arrival.
  const added = name === 'keyed' ? [95] : [5, 95];
  const rest = await t.walk({ ...args, after: first.pageInfo.endCursor });
  expect(ids([...first.rows, ...rest])).toEqual([...ids(rows), ...added]);
});

test('a write after the first page of a view expires the cursor', async () => {
  const args = { table: t.id('viewed'), first: 4 };
  const { pageInfo } = await page(args);
  await execute('UPDATE data.unkeyed SET id = id WHERE id = 0');
  await expect(page({ ...args, after: pageInfo.endCursor })).rejects.toMatchObject({ code: 'CURSOR_EXPIRED' });
});

test('without a key, an update expires the cursor only if it moves a row', async () => {
  await execute('CREATE TABLE data.listed AS SELECT n AS id, 0 AS seen, [n] AS list FROM range(5) AS _(n)');
  const args = { table: t.id('listed'), first: 2 };
  const after = (await page(args)).pageInfo.endCursor;
  await execute('UPDATE data.listed SET seen = 1 WHERE id < 3');
  expect(ids(await t.walk({ ...args, after }))).toEqual([2, 3, 4]);
  await execute('UPDATE data.listed SET list = [] WHERE id = 0');
  await expect(page({ ...args, after })).rejects.toMatchObject({ code: 'CURSOR_EXPIRED' });
});

test.each(['unkeyed', 'viewed'])('a job that writes nothing leaves a cursor on %s good', async (name) => {
  const args = { table: t.id(name), first: 4 };
  const first = await page(args);
  await execute('SELECT 1; SELECT * FROM data.unkeyed');
  await expect(execute('INSERT INTO data.keyed VALUES (10)')).rejects.toMatchObject({ code: 'ALREADY_EXISTS' });
  expect(ids([...first.rows, ...(await t.walk({ ...args, after: first.pageInfo.endCursor }))])).toEqual(ids(rows));
});

test('a checkpoint after a large delete leaves a cursor good', async () => {
  await execute('CREATE TABLE data.thinned AS SELECT n AS id FROM range(150000) AS _(n)');
  await execute('DELETE FROM data.thinned WHERE id < 100000 AND id % 10 > 0');
  const args = { table: t.id('thinned'), first: 10_001 };
  const after = (await page(args)).pageInfo.endCursor;
  const log = () => statSync(join(t.dataDir, 'projects', 'local.duckdb.wal'), { throwIfNoEntry: false })?.size ?? 0;
  for (let before = 0; log() >= before; await execute(`SELECT 1 -- ${'x'.repeat(900_000)}`)) before = log();
  expect((await page({ ...args, first: 1, after })).rows).toEqual([{ id: '100001' }]);
}, 60_000);

test('SQL that differs from run to run is paged from one run', async () => {
  const found = await t.walk({
    project: 'local',
    sql: 'SELECT n AS id FROM range(5000) AS _(n) ORDER BY random()',
    first: 1100,
  });
  expect(new Set(ids(found)).size).toBe(5000);
  expect(found).toHaveLength(5000);
});

test('paging past the snapshot limit is refused with a hint to stream', async () => {
  const walking = t.walk({ project: 'local', sql: 'SELECT * FROM range(1000000)', first: 20_000 });
  await expect(walking).rejects.toMatchObject({
    code: 'LIMIT_EXCEEDED',
    hint: expect.stringContaining('subscription'),
  });
});

test('decimals of every scale lose their trailing zeros and no others', async () => {
  const texts = ['0', '10', '-100', '1.5', '-0.5', '20.05', '0.001', '-7.12', '100.1'];
  for (const scale of [0, 1, 2, 3, 15]) {
    const fitting = texts.filter((text) => (text.split('.')[1] ?? '').length <= scale);
    const sql = `SELECT CAST(unnest(['${fitting.join("', '")}']) AS DECIMAL(18, ${scale})) AS n`;
    expect((await t.rows({ project: 'local', sql })).map(({ n }) => n)).toEqual(fitting);
  }
});
