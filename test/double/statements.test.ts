import { beforeEach, expect, test } from 'vitest';
import { cells, parameter, useDouble } from './client.ts';

const { double, api, query, insert } = await useDouble({ insertWaitMs: 30_000 });
double.addDataset('d');

async function run(sql, extra) {
  const reply = await query(sql, extra);
  if (reply.error) throw new Error(reply.error.message);
  return reply;
}
const stored = (name = 'd.t') => double.table(name).rows().map(Object.values);

beforeEach(() =>
  run(`DROP TABLE IF EXISTS d.t;
    CREATE TABLE d.t (id INT64 NOT NULL, s STRING DEFAULT 'none', n NUMERIC(5, 2));
    INSERT d.t (id, s) VALUES (1, 'a'), (2, DEFAULT)`),
);

test('INSERT, UPDATE, DELETE and TRUNCATE change rows and count them', async () => {
  await run('INSERT INTO `test-project.d.t` (n, id) SELECT NUMERIC "1.005", ?', {
    queryParameters: [parameter(undefined, 'INT64', 3)],
  });
  const update = await run("UPDATE d.t SET t.s = CONCAT(s, '!') WHERE (id = 1) OR (id = 3)");
  expect(update).toMatchObject({
    numDmlAffectedRows: '2',
    dmlStats: { updatedRowCount: '2' },
    totalBytesBilled: '10485760',
  });
  await run('DELETE FROM d.t AS x WHERE x.id IN (SELECT 2)');
  expect(stored()).toEqual([
    ['1', 'a!', null],
    ['3', 'none!', '1.01'],
  ]);
  expect((await run('TRUNCATE TABLE d.t')).numDmlAffectedRows).toBe('2');
});

test.each(['UNNEST(@rows)', '(SELECT * FROM UNNEST(@rows))'])('MERGE using %s', async (source) => {
  const rows = (...ids) => ({
    name: 'rows',
    parameterType: {
      type: 'ARRAY',
      arrayType: { type: 'STRUCT', structTypes: [{ name: 'id', type: { type: 'INT64' } }] },
    },
    parameterValue: { arrayValues: ids.map((value) => ({ structValues: { id: { value } } })) },
  });
  const sql = `MERGE d.t t USING ${source} AS r ON t.id = r.id WHEN MATCHED THEN UPDATE SET s = 'hit'
    WHEN NOT MATCHED AND id > 5 THEN INSERT (id, s) VALUES (id, 'big') WHEN NOT MATCHED THEN INSERT (id) VALUES (r.id)
    WHEN NOT MATCHED BY SOURCE THEN DELETE`;
  await expect(run(sql, { queryParameters: [rows(1, 1)] })).rejects.toThrow('at most one source row');
  await run(sql.replace('id > 5', 'r.id > 5'), { queryParameters: [rows(1, 9, 3)] });
  expect(stored()).toEqual([
    ['1', 'hit', null],
    ['9', 'big', null],
    ['3', 'none', null],
  ]);
});

test.each([
  ['UPDATE d.t SET id = NULL WHERE id = 2', 'cannot be null'],
  ["UPDATE d.t SET id = 'x' WHERE TRUE", 'cannot be assigned'],
  ['DELETE d.t', 'WHERE'],
  ["DELETE d.t WHERE IF(id = 2, ERROR('stop'), TRUE)", 'stop'],
  ["BEGIN TRANSACTION; DELETE d.t WHERE TRUE; ASSERT @@row_count = 1 AS 'too many'; COMMIT", 'too many'],
  [
    'BEGIN BEGIN TRANSACTION; DELETE d.t WHERE TRUE; SELECT 1 / 0; EXCEPTION WHEN ERROR THEN ROLLBACK; RAISE; END',
    'zero',
  ],
  ['ALTER TABLE d.t ALTER COLUMN n SET DATA TYPE INT64', 'assignable'],
  ['ALTER TABLE d.t ADD COLUMN r INT64 NOT NULL', 'required'],
  ['ALTER TABLE d.t ADD PRIMARY KEY (id)', 'NOT ENFORCED'],
  ['CREATE TABLE d.t (a INT64)', 'Already Exists'],
  ['DROP VIEW d.t', 'does not apply'],
  ['DROP SCHEMA d', 'still in use'],
])('%s fails and changes nothing', async (sql, message) => {
  await expect(run(sql)).rejects.toThrow(message);
  expect(stored()).toEqual([
    ['1', 'a', null],
    ['2', 'none', null],
  ]);
});

test('a dry run changes nothing, and parallel statements lose no update', async () => {
  await run('DELETE d.t WHERE TRUE', { dryRun: true });
  await Promise.all([1, 2, 3].map(() => run('UPDATE d.t SET id = id + 1 WHERE TRUE')));
  expect(stored().map(([id]) => id)).toEqual(['4', '5']);
});

test('ALTER TABLE takes the rows along', async () => {
  const actions = [
    'RENAME COLUMN s TO label',
    'DROP COLUMN n',
    'ADD COLUMN n ARRAY<STRUCT<a DATE>>',
    'ALTER COLUMN id SET DATA TYPE NUMERIC',
    'ALTER COLUMN id DROP NOT NULL',
    "ALTER COLUMN label SET DEFAULT 'x'",
    "SET OPTIONS (labels = [('a', 'b')])",
    'RENAME TO u',
  ];
  await run(`${actions.map((action) => `ALTER TABLE d.t ${action};`).join('')} INSERT d.u (id) VALUES (0.5)`);
  await run('ALTER TABLE d.u ADD PRIMARY KEY (id) NOT ENFORCED');
  await expect(run('ALTER TABLE d.u RENAME TO v')).rejects.toThrow('primary key');
  expect(stored('d.u')).toEqual([
    ['1', 'a', []],
    ['2', 'none', []],
    ['0.5', 'x', []],
  ]);
  expect(await api('/datasets/d/tables/u')).toMatchObject({
    labels: { a: 'b' },
    tableConstraints: { primaryKey: { columns: ['id'] } },
  });
});

test('a script has child jobs, and the rows of its last statement', async () => {
  const reply = await run(`DECLARE extra INT64 DEFAULT 10; CREATE SCHEMA e OPTIONS (description = 'x');
    CREATE TABLE e.c PARTITION BY DATE(t) CLUSTER BY id AS SELECT id, CURRENT_TIMESTAMP() AS t FROM d.t;
    CREATE VIEW e.v AS SELECT id FROM e.c; CREATE TEMP TABLE sums AS SELECT SUM(id) + extra AS total FROM e.v; SELECT * FROM sums`);
  expect(cells(reply)).toEqual([['13']]);
  const { jobId } = reply.jobReference;
  expect((await api(`/jobs/${jobId}`)).statistics.numChildJobs).toBe('5');
  expect((await api(`/jobs?parentJobId=${jobId}`)).jobs[2].statistics.query.ddlTargetTable.tableId).toBe('v');
});

test('a destination follows its disposition, and a decorator confines the write to one partition', async () => {
  const write = async (select, tableId, rest) => {
    const destinationTable = { projectId: double.project, datasetId: 'd', tableId };
    const configuration = { query: { query: `SELECT ${select}`, useLegacySql: false, destinationTable, ...rest } };
    return (await insert('', configuration)).status.errorResult?.reason;
  };
  const day = (n, id) => `DATE '2024-01-0${n}' AS day, ${id} AS id`;
  const append = { writeDisposition: 'WRITE_APPEND' };
  expect(await write(day(1, 1), 'p', { createDisposition: 'CREATE_NEVER' })).toBe('notFound');
  await write(day(1, 1), 'p', { timePartitioning: { type: 'DAY', field: 'day' } });
  expect(await write(day(2, 2), 'p')).toBe('duplicate');
  expect(await write(`${day(2, 2)}, 5 AS x`, 'p', append)).toBe('invalid');
  await write(`${day(2, 2)}, 5 AS x`, 'p', { ...append, schemaUpdateOptions: ['ALLOW_FIELD_ADDITION'] });
  expect(await write(day(2, 3), 'p$20240101', append)).toBe('invalid');
  await write(day(1, 3), 'p$20240101', { writeDisposition: 'WRITE_TRUNCATE' });
  expect(stored('d.p')).toEqual([
    ['2024-01-02', '2', '5'],
    ['2024-01-01', '3', null],
  ]);
});

test('DML needs the partition filter that its table requires', async () => {
  await run('CREATE TABLE d.days (day DATE, id INT64) PARTITION BY day OPTIONS (require_partition_filter = TRUE)');
  await run("INSERT d.days VALUES ('2024-01-01', 1)");
  await expect(run('DELETE d.days WHERE id = 1')).rejects.toThrow('without a filter');
  expect((await run("DELETE d.days WHERE day = '2024-01-01'")).numDmlAffectedRows).toBe('1');
});

test('a batch job waits, then reports progress, and has no effect once cancelled', async () => {
  Object.assign(double.settings, { batchPendingMs: 100, queryLatencyMs: 60_000 });
  const configuration = { query: { query: 'DELETE d.t WHERE TRUE', useLegacySql: false, priority: 'BATCH' } };
  const { status, jobReference } = await insert('', configuration);
  const path = `/jobs/${jobReference.jobId}`;
  expect(status.state).toBe('PENDING');
  await expect.poll(async () => (await api(path)).statistics.query.timeline, { timeout: 10_000 }).toHaveLength(1);
  await api(`${path}/cancel`, {});
  expect((await api(path)).status.errorResult.reason).toBe('stopped');
  expect(stored()).toHaveLength(2);
});
