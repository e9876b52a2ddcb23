import { describe, expect, test } from 'vitest';
import { cells, columns, useDouble } from './client.ts';

const { double, api, query, session, read } = await useDouble();
const MIB = 2 ** 20;
const DAY_MS = 86_400_000;
const fields = columns({ n: 'INT64', ts: 'TIMESTAMP' });
const timePartitioning = { type: 'DAY', field: 'ts' };
const day = (index) => new Date(Date.UTC(2024, 0, 1 + index)).toISOString();
const daily = (name, spec) =>
  double.addTable(name, { fields, timePartitioning, rows: [0, 0, 1, 2].map((d, n) => ({ n, ts: day(d) })), ...spec });

async function values(sql) {
  const reply = await query(sql);
  return reply.error?.message ?? cells(reply).map((row) => row.map(String).join(' '));
}
const partitions = (name, list = 'partition_id, total_rows') =>
  values(
    `SELECT ${list} FROM d.INFORMATION_SCHEMA.PARTITIONS WHERE table_name = '${name}' ORDER BY partition_id, total_rows`,
  );
const estimate = async (sql) => Number((await query(sql, { dryRun: true })).totalBytesProcessed);

/** A moment after all that has happened, and before all that follows. */
function moment() {
  double.advanceClock(1000);
  const ms = double.now();
  double.advanceClock(1000);
  return { sql: `TIMESTAMP_MILLIS(${ms})`, snapshotTime: { seconds: Math.floor(ms / 1000), nanos: (ms % 1000) * 1e6 } };
}

describe('INFORMATION_SCHEMA.PARTITIONS', () => {
  test('names the partitions of each kind, and bills 10 MB', async () => {
    daily('d.days').append([{ n: 4 }, { n: 5, ts: '1950-01-01T00:00:00Z' }]);
    expect(await partitions('days')).toEqual([
      '20240101 2',
      '20240102 1',
      '20240103 1',
      '__NULL__ 1',
      '__UNPARTITIONED__ 1',
    ]);
    expect(double.log.billedBytes).toBe(10 * MIB);
    daily('d.months', { timePartitioning: { type: 'MONTH', field: 'ts' } });
    expect(await partitions('months', 'partition_id, total_logical_bytes')).toEqual(['202401 64']);
    daily('d.plain', { timePartitioning: undefined });
    expect(await partitions('plain')).toEqual(['null 4']);
    const rangePartitioning = { field: 'n', range: { start: '1', end: '9', interval: '2' } };
    daily('d.ranges', { timePartitioning: undefined, rangePartitioning });
    expect(await partitions('ranges')).toEqual(['1 2', '3 1', '__UNPARTITIONED__ 1']);
    double.settings.denyPartitionsView = true;
    expect(await partitions('days')).toContain('Access Denied');
  });

  test('an update moves the time of its partition, and a deletion does not', async () => {
    daily('d.edited');
    const { sql } = moment();
    await query('DELETE d.edited WHERE n = 0; UPDATE d.edited SET n = 9 WHERE n = 2');
    expect(await partitions('edited', `total_rows, last_modified_time > ${sql}`)).toEqual([
      '1 false',
      '1 true',
      '1 false',
    ]);
  });

  test('shows streamed rows as the setting says', async () => {
    const table = daily('d.streamed', { rows: [{ n: 1, ts: '1950-01-01T00:00:00Z' }] });
    table.stream([2, 3].map((n) => ({ n, ts: day(0) })));
    expect(await partitions('streamed')).toEqual(['__UNPARTITIONED__ 1', '__UNPARTITIONED__ 2']);
    double.settings.streamedRows = 'counted';
    expect(await partitions('streamed')).toEqual(['20240101 2', '__UNPARTITIONED__ 1']);
    double.settings.streamedRows = 'hidden';
    expect(await partitions('streamed')).toEqual(['__UNPARTITIONED__ 1']);
    table.flush();
    expect(await partitions('streamed')).toEqual(['20240101 2', '__UNPARTITIONED__ 1']);
  });

  test('buffered rows have no ingestion time until they are flushed', async () => {
    const table = double.addTable('d.ingested', { fields, timePartitioning: { type: 'HOUR' } });
    table.stream([{ n: 1, _PARTITIONTIME: '2024-01-01T05:00:00Z' }]);
    const waiting = 'SELECT n FROM d.ingested WHERE _PARTITIONTIME IS NULL';
    expect(await values(waiting)).toEqual(['1']);
    table.flush();
    expect(await values(waiting)).toEqual([]);
    expect(await partitions('ingested')).toEqual(['2024010105 1']);
  });
});

describe('APPENDS', () => {
  const appended = (name, span = 'NULL, NULL') =>
    values(`SELECT a.n FROM APPENDS(TABLE ${name}, ${span}) a ORDER BY n`);

  test('keeps deleted rows, ignores updates, and bills what was written', async () => {
    const table = daily('d.log', { numBytes: 400 * MIB, requirePartitionFilter: false });
    const from = moment().sql;
    table.stream([{ n: 10, ts: day(0) }]);
    await query(
      `INSERT d.log VALUES (11, '2024-01-01'); DELETE d.log WHERE n = 10; UPDATE d.log SET n = 12 WHERE n = 11`,
    );
    const to = moment().sql;
    table.append([{ n: 13 }]);
    double.log.clear();
    expect(await appended('d.log', `${from}, ${to}`)).toEqual(['10', '11']);
    expect(double.log.billedBytes).toBe(200 * MIB);
    const latest = `SELECT n, _CHANGE_TYPE AS kind FROM APPENDS(TABLE \`d.log\`) WHERE _CHANGE_TIMESTAMP > ${to}`;
    expect(await values(latest)).toEqual(['13 INSERT']);
    const copy = { sourceTable: table.reference, destinationTable: { ...table.reference, tableId: 'copied' } };
    await api('/jobs', { configuration: { copy } });
    expect(await appended('d.copied', `${to}, NULL`)).toEqual(['0', '1', '2', '3', '12', '13']);
  });

  test('can be late, inconsistent or incomplete', async () => {
    const table = daily('d.late', { rows: [] });
    const { sql } = moment();
    table.appendSkewMs = -60_000;
    table.append([{ n: 1 }]);
    expect(await appended('d.late', `${sql}, NULL`)).toEqual([]);
    table.restampLastAppend(60_000);
    table.appendSkewMs = 0;
    await query(
      'BEGIN TRANSACTION; INSERT d.late (n) VALUES (2), (3); UPDATE d.late SET n = 4 WHERE n = 3; COMMIT TRANSACTION',
    );
    expect(await appended('d.late', `${sql}, NULL`)).toEqual(['1', '2']);
  });

  test('refuses what BigQuery refuses', async () => {
    const table = daily('d.strict');
    double.addTable('d.seen', { view: { query: 'SELECT 1 AS n' } });
    expect(await appended('d.seen')).toContain('regular tables');
    expect(await appended('`d.str*`')).toContain('wildcard');
    expect(await appended('d.strict', `'2020-01-01', NULL`)).toContain('time travel');
    expect(await appended('d.strict', 'NULL, TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL 1 HOUR)')).toContain('future');
    expect(await appended('d.strict', 'NULL, CURRENT_TIMESTAMP')).toHaveLength(4);
    const before = await api('/datasets/d/tables/strict');
    table.setRowAccessPolicies(true);
    expect(await api('/datasets/d/tables/strict')).toEqual(before);
    table.setRowAccessPolicies(false);
    expect(await appended('d.strict')).toContain('overrideTimeTravelRestrictions');
  });
});

test('time travel sees the table before each stream, statement, load and truncation', async () => {
  const table = daily('d.past');
  const destinationTable = table.reference;
  const load = { query: 'SELECT 7 AS n', useLegacySql: false, destinationTable, writeDisposition: 'WRITE_APPEND' };
  const steps = [
    () => table.stream([{ n: 5 }]),
    () => query('DELETE d.past WHERE n < 2'),
    async () => api(`/queries/${(await api('/jobs', { configuration: { query: load } })).jobReference.jobId}`),
    () => query('TRUNCATE TABLE d.past'),
  ];
  const moments = [moment()];
  for (const step of steps) {
    await step();
    moments.push(moment());
  }
  for (const [index, count] of [4, 5, 3, 4, 0].entries()) {
    const { sql, snapshotTime } = moments[index];
    expect(await values(`SELECT COUNT(*) FROM d.past FOR SYSTEM_TIME AS OF ${sql}`)).toEqual([`${count}`]);
    expect((await read('d.past', {}, { tableModifiers: { snapshotTime } })).numRows).toBe(count);
  }
});

test('an expired partition leaves reads at once, and metadata only when it is purged', async () => {
  const rows = [0, 3].map((n) => ({ n, ts: new Date(double.now() + n * DAY_MS).toISOString() }));
  const table = daily('d.brief', { rows, timePartitioning: { ...timePartitioning, expirationMs: `${DAY_MS}` } });
  const { sql } = moment();
  double.advanceClock(2 * DAY_MS);
  expect(await values('SELECT n FROM d.brief')).toEqual(['3']);
  expect(await partitions('brief')).toHaveLength(2);
  table.purgeExpired();
  expect(await partitions('brief')).toHaveLength(1);
  expect(await values(`SELECT n FROM d.brief FOR SYSTEM_TIME AS OF ${sql} ORDER BY n`)).toEqual(['0', '3']);
});

test('revoked data access leaves metadata readable, and an outage leaves nothing', async () => {
  const table = daily('d.closed');
  table.denyData = true;
  expect((await query('SELECT n FROM d.closed', { dryRun: true })).error.code).toBe(403);
  expect((await api('/datasets/d/tables/closed/data')).error.code).toBe(403);
  await expect(session('d.closed')).rejects.toThrow('PERMISSION_DENIED');
  expect(await partitions('closed')).toHaveLength(3);
  double.faults.outage();
  expect((await api('/datasets/d/tables/closed')).error.code).toBe(503);
  await expect(session('d.closed')).rejects.toThrow('UNAVAILABLE');
  double.faults.outage(false);
  expect((await api('/datasets/d/tables/closed')).numRows).toBe('4');
});

describe('bills', () => {
  test.each([
    [`ts = '2024-01-01 12:00:00'`, 2],
    [`ts < '2024-01-02' OR (ts >= '2024-01-03' AND ts < '2024-01-04')`, 3],
    [`ts IS NULL OR DATE(ts) = '2024-01-02'`, 2],
    [`ts >= TIMESTAMP_SUB(TIMESTAMP '2024-01-04', INTERVAL 1 DAY) AND n > 0`, 1],
    [`ts IS NULL OR n = 1`, 5],
  ])('count whole partitions for %s', async (rowRestriction, rows) => {
    daily('d.priced', { numBytes: 64 * MIB }).append([{ n: 4 }]);
    const bytes = rows * 16 * MIB - (rowRestriction.includes('IS NULL') ? 8 * MIB : 0);
    expect(await estimate(`SELECT * FROM d.priced WHERE ${rowRestriction}`)).toBe(bytes);
    expect((await session('d.priced', { rowRestriction })).estimatedTotalBytesScanned).toBe(`${bytes}`);
  });

  test('count each shard at its own size', async () => {
    for (const n of [1, 2, 4]) double.addTable(`d.shard_${n}`, { fields, rows: [{ n }], numBytes: n * 1000 });
    expect(await estimate("SELECT n FROM `d.shard_*` WHERE _TABLE_SUFFIX = '1' OR _TABLE_SUFFIX > '3'")).toBe(5000);
  });

  test('follow a pretended size through a day of streaming', async () => {
    const rows = Array.from({ length: 365 * 100 }, (_, n) => ({ n, ts: day(Math.floor(n / 100)) }));
    const table = daily('d.year', { rows, numBytes: 365e8 });
    for (let n = 0; n < 288; n++) {
      double.advanceClock(300_000);
      table.stream([{ n, ts: day(364) }]);
    }
    table.flush();
    expect((await api('/datasets/d/tables/year')).numBytes).toBe(`${365e8 + 288e6}`);
    expect((await read('d.year', { rowRestriction: `ts >= '${day(364)}'` })).numRows).toBe(388);
    expect(double.log.storageBytes).toBe(388e6);
  });
});

test('a generated table of 50 million rows has partitions, and takes real rows', async () => {
  const days = Array.from({ length: 400 }, (_, index) => day(index));
  const generated = { count: 50_000_000, row: () => ({}), idColumn: 'n', partitions: days };
  const table = double.addTable('d.huge', { fields, timePartitioning, generated });
  const { sql } = moment();
  table.append([{ n: -1, ts: day(1) }]);
  table.stream([{ n: -2, ts: day(1) }]);
  const listed = await partitions('huge', 'total_rows, total_logical_bytes');
  expect([listed.length, ...listed.slice(0, 2)]).toEqual([401, '125000 2000000', '125001 2000016']);
  const ids = (await read('d.huge', { rowRestriction: `DATE(ts) IN ('2024-01-02', '2024-01-04')` }))
    .getChild('n')
    .toArray();
  const run = (start) => Array.from({ length: 125_000 }, (_, index) => start + index);
  expect(Array.from(ids, Number).join()).toBe([...run(125_001), ...run(375_001), -1, -2].join());
  expect(await values(`SELECT n FROM APPENDS(TABLE d.huge, ${sql}, NULL) ORDER BY n`)).toEqual(['-2', '-1']);
  expect(await values('SELECT COUNT(*) FROM d.huge')).toEqual(['50000002']);
  table.dropPartition('20240102');
  expect((await api('/datasets/d/tables/huge')).numRows).toBe('49875000');
});
