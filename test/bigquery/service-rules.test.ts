import { gunzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { bigQueryTarget, useTarget } from '../support/targets.ts';
import { callContext, failureOf, field, GB, idsOf, MB, numbered, range } from './harness.ts';
import { useWrites } from './write-support.ts';

// Places where BigQuery is stricter than it looks.

const h = useWrites();
const KEY = { tableConstraints: { primaryKey: { columns: ['id'] } } };

describe('newly streamed rows', () => {
  const copy = (bq, from, to, context) =>
    bq.finish(bq.start({ kind: 'copy', source: h.ref(from), destination: h.destination(to) }, context));

  test.each([false, true])('are in a copy and an extract (metadata shows a buffer: %s)', async (bufferWrites) => {
    h.double.settings.bufferWrites = bufferWrites;
    const dataset = `copied_${bufferWrites}`;
    const layout = { timePartitioning: { type: 'DAY', field: 'day' }, requirePartitionFilter: true };
    const fields = [field('id', 'INT64', { mode: 'REQUIRED' }), field('day', 'DATE')];
    h.double.addTable(`${dataset}.a`, { fields, rows: [{ id: '1', day: '2001-01-01' }], ...layout, ...KEY });
    await (await h.writer()).insert(`${dataset}.a`, [{ id: 2 }]);
    const bq = await h.writer();
    expect(await copy(bq, `${dataset}.a`, `${dataset}.b`)).toMatchObject({ kind: 'COPY', outputRows: 2 });
    expect(await bq.table(`${dataset}.b`)).toMatchObject({
      fields,
      primaryKey: ['id'],
      partitioning: { column: 'day' },
      expiresAt: undefined,
    });
    expect(await bq.listTables(dataset)).toHaveLength(2);
    const uris = [`gs://b/${dataset}.csv`];
    await bq.finish(bq.start({ kind: 'extract', source: h.ref(`${dataset}.a`), uris, options: { format: 'CSV' } }));
    expect(String(h.double.bucket.get(uris[0])).trim().split('\n').sort()).toEqual(['1,2001-01-01', '2,', 'id,day']);
  });

  test('make a copy fail, rather than pass the cap or drop policies; a settled table copies for free', async () => {
    const table = h.double.addTable('capped.a', numbered(2, { numBytes: 100 * GB }));
    h.double.addTable('capped.ruled', numbered(1, { rowAccessPolicies: true })).stream([{ id: '2' }]);
    const bq = await h.writer();
    expect(await copy(bq, 'capped.a', 'capped.b')).toMatchObject({ outputRows: 2 });
    table.stream([{ id: '3' }]);
    expect(await failureOf(copy(bq, 'capped.a', 'capped.c'))).toMatchObject({
      code: 'COST_LIMIT',
      details: { hint: expect.stringContaining('streamed') },
    });
    expect((await failureOf(copy(bq, 'capped.ruled', 'capped.c'))).message).toContain('row access policies');
    expect([h.double.log.queries, (await bq.listTables('capped')).length]).toEqual([[], 3]);
  });

  test('stop a rename or a retype, with an error that says how long to wait', async () => {
    h.double.addTable('locked.t', { fields: [field('id', 'INT64'), field('n', 'INT64')], ...KEY });
    const bq = await h.writer();
    await bq.insert('locked.t', [{ id: 1 }]);
    for (const change of [
      () => ({ kind: 'renameTo', name: 'u' }),
      (column) => ({ kind: 'setColumnType', column: column('n'), type: 'NUMERIC' }),
    ]) {
      const error = await failureOf(bq.alter('locked.t', change));
      expect(error).toMatchObject({ code: 'UNAVAILABLE', message: expect.stringContaining('300 minutes') });
      expect(error.details.retryAfterMs).toBeGreaterThan(4.9 * 3600_000);
    }
    expect((await bq.table('locked.t')).primaryKey).toEqual(['id']);
  });
});

test('a table with a primary key is renamed with its key, and replaced by one of another layout', async () => {
  h.double.addTable('keyed.a', numbered(2, KEY));
  const bq = await h.writer();
  await bq.alter('keyed.a', () => ({ kind: 'renameTo', name: 'b' }));
  expect(await bq.table('keyed.b')).toMatchObject({ primaryKey: ['id'], rowCount: 2 });
  await bq.create('keyed.b', numbered(0).fields, { replace: true, options: { clustering: ['kind'] } });
  expect(await bq.table('keyed.b')).toMatchObject({ clustering: ['kind'], rowCount: 0 });
  expect(await bq.listTables('keyed')).toHaveLength(1);
});

describe('a result is never empty by mistake', () => {
  test('where the schema ends with an end-of-stream marker', async () => {
    h.double.addTable('reads.t', numbered(3));
    h.double.settings.marksSchemaEnd = true;
    const bq = await h.connect();
    expect(idsOf((await bq.pageOf(bq.scan('reads.t'))).rows)).toEqual(range(3));
    expect(idsOf(await bq.allOf(bq.scan('reads.t')))).toEqual(range(3));
  });

  test.each([0, 2, 4])('where a batch of three rows is announced as %i', async (count) => {
    h.double.addTable('reads.t', numbered(3));
    h.double.faults.miscount(count);
    const bq = await h.connect();
    expect((await failureOf(bq.allOf(bq.scan('reads.t')))).message).toContain(`announced ${count} rows, and sent 3`);
  });

  test('where a reply carries the error', async () => {
    h.double.settings.errorsInReplies = true;
    h.double.faults.failJob({ reason: 'resourcesExceeded' });
    const bq = await h.connect();
    expect((await failureOf(bq.pageOf(bq.sql('SELECT 1 AS n')))).code).toBe('LIMIT_EXCEEDED');
  });
});

test('NULL structs are written at any depth, and differ from structs of NULLs', async () => {
  const inner = field('inner', 'STRUCT', { fields: [field('n', 'INT64')] });
  const fields = [
    field('id', 'INT64'),
    field('s', 'STRUCT', { fields: [inner] }),
    field('list', 'STRUCT', { mode: 'REPEATED', fields: [inner] }),
  ];
  h.double.settings.refusesNullStructs = true;
  h.double.addTable('structs.t', { fields });
  const list = [{ inner: { n: '1' } }, { inner: null }, { inner: { n: null } }];
  const rows = [null, ...list].map((s, index) => ({ id: String(index), s, list: list.slice(index) }));
  const bq = await h.writer();
  await bq.upsert('structs.t', rows, ['id']);
  expect(await bq.rows('structs.t')).toEqual(rows);
  await bq.update('structs.t', { column: 'id', eq: 0 }, { s: list[1], list: list.toReversed() });
  expect((await bq.rows('structs.t'))[0]).toEqual({ id: '0', s: list[1], list: list.toReversed() });
});

test('an upload sends intervals in ISO 8601', async () => {
  const table = h.double.addTable('loads.spans', { fields: [field('span', 'INTERVAL', { mode: 'REPEATED' })] });
  const span = ['1-2 3 4:5:6.789', '-0-2 -3 -0:0:0.500'];
  const file = await h.upload('a.ndjson', JSON.stringify({ span }));
  await (await h.writer()).load(file, 'loads.spans', {}, { writeDisposition: 'WRITE_APPEND' });
  expect(JSON.parse(gunzipSync(h.double.log.loads[0].files[0])).span).toEqual([
    'P1Y2M3DT4H5M6.789S',
    'P0Y-2M-3DT0H0M-0.500S',
  ]);
  expect(table.rows()).toEqual([{ span }]);
});

describe.each([
  ['with gRPC', {}],
  ['without gRPC', { grpcEndpoint: undefined }],
])('polygons from SQL, %s', (_, settings) => {
  const t = useTarget(() => bigQueryTarget({}, {}, settings));
  const [CLOCKWISE, TURNED] = ['POLYGON((0 0, 0 1, 1 1, 1 0, 0 0))', 'POLYGON((0 0, 1 0, 1 1, 0 1, 0 0))'];
  const place = field('place', 'GEOGRAPHY');
  const fields = [place, field('s', 'STRUCT', { fields: [{ ...place, mode: 'REPEATED' }] }), field('note', 'STRING')];
  const rowOf = (wkt) => ({ place: wkt, s: { place: [wkt, 'POINT(1 2)'] }, note: CLOCKWISE });

  test.each([
    'insertFrom(table: $table, sql: $sql) { affectedRows }',
    'load(source: { sql: $sql }, destination: { table: $table, writeDisposition: WRITE_APPEND }) { id }',
  ])('enclose the smaller area after %s', async (mutation) => {
    const empty = { place: null, s: null, note: null };
    t.double.addTable('data.source', { fields, rows: [rowOf(CLOCKWISE), empty] });
    const table = t.double.addTable('data.places', { fields });
    const variables = { table: t.id('places'), sql: `SELECT * FROM "${t.project}".data.source` };
    await t.data(`mutation($table: ID!, $sql: String!) { ${mutation} }`, variables);
    expect(table.rows()).toEqual([rowOf(TURNED), empty]);
  });
});

test("a service account's token can read a table in Sheets", async () => {
  const externalDataConfiguration = {
    sourceFormat: 'GOOGLE_SHEETS',
    sourceUris: ['https://docs.google.com/spreadsheets/d/1'],
  };
  h.double.addTable('sheets.t', numbered(2, { externalDataConfiguration }));
  const bq = await h.connect({ credentials: { serviceAccountJson: h.double.credentials.serviceAccount() } });
  expect(await bq.allOf(bq.scan('sheets.t'))).toHaveLength(2);
});

test.each([
  [1.1, 1],
  [5, 2],
])('execute succeeds where its table grew %f times after the dry run', async (growth, jobs) => {
  const table = h.double.addTable('grown.t', numbered(10, { numBytes: GB }));
  const [bq, context] = [await h.writer(), callContext()];
  context.checkReach = () => table.append(numbered(Math.round(10 * growth - 10)).rows);
  const job = await bq.finish(bq.start(bq.query('SELECT * FROM grown.t'), context));
  expect([job.error, h.double.log.queries.length]).toEqual([undefined, jobs]);
  expect(job.bytesBilled).toBeGreaterThan(GB + MB);
});

test('EXTERNAL_QUERY reserves the whole cap, and is charged its whole bill', async () => {
  h.double.settings.externalQueryBytes = 2 * GB;
  const bq = await h.writer();
  const sql = "SELECT * FROM EXTERNAL_QUERY('us.connection', 'SELECT 1 AS n')";
  const context = callContext({ cap: GB });
  await bq.pageOf(bq.sql(sql), {}, context);
  await bq.finish(bq.start(bq.query(sql), context));
  expect(context.meter.reservations).toEqual(range(2).map(() => ({ asked: undefined, settled: 2 * GB })));
});

test.each([101, 1001])('`in` with %i values keeps the collation of its column', async (count) => {
  const fields = [field('id', 'INT64'), field('kind', 'STRING', { collation: 'und:ci' })];
  h.double.addTable('collated.t', {
    fields,
    rows: ['k1', 'K2', 'other'].map((kind, id) => ({ id: String(id), kind })),
  });
  const bq = await h.connect();
  const where = { column: 'kind', in: range(count).map((n) => `k${n}`) };
  expect(idsOf(await bq.allOf(bq.scan('collated.t', { where }))).sort()).toEqual([0, 1]);
});

test('a write returns rows that were just streamed, which a transaction cannot change', async () => {
  const t = await bigQueryTarget(
    { notes: { fields: [field('id', 'INT64'), field('text', 'STRING')], primaryKey: ['id'] } },
    { expose: [{ dataset: 'test-project.data' }] },
  );
  onTestFinished(t.stop);
  const changes = [
    'update_data_notes(where: { id: { eq: ID } }, set: { text: "new" })',
    'upsert_data_notes(rows: [{ id: ID, text: "new" }])',
    'delete_data_notes(where: { id: { eq: ID } })',
  ];
  for (const [id, change] of changes.entries()) {
    await t.data(`mutation { insert_data_notes(rows: [{ id: ${id}, text: "old" }]) { affectedRows } }`);
    const { result } = await t.data(`mutation { result: ${change.replace('ID', id)} { returning { id text } } }`);
    expect(result.returning).toEqual([{ id: String(id), text: id === 2 ? 'old' : 'new' }]);
  }
  expect(t.double.table('data.notes').rows()).toEqual(['0', '1'].map((id) => ({ id, text: 'new' })));
  expect(t.double.log.queries.filter(({ sql }) => sql.startsWith('BEGIN TRANSACTION;'))).toHaveLength(3);
});
