import { beforeAll, expect, test } from 'vitest';
import { everyTypeFields, everyTypeRows } from '../support/every-type.ts';
import { callContext, failureOf, field, idsOf, numbered } from './harness.ts';
import { useWrites } from './write-support.ts';

const h = useWrites();
beforeAll(() => void h.double.addDataset('ddl'));
const dataset = (name) => ({ project: h.double.project, dataset: name });
const codeOf = async (promise) => (await failureOf(promise)).code;
const FIELDS = [
  field('id', 'INT64', { mode: 'REQUIRED', description: "it's `the` key" }),
  field('day', 'DATE'),
  field('at', 'TIMESTAMP'),
  field('price', 'NUMERIC', { precision: 10, scale: 2 }),
  field('owner', 'STRUCT', { mode: 'REPEATED', fields: [field('name', 'STRING', { mode: 'REQUIRED' })] }),
];

test('a dataset is created, altered and deleted, and keeps its tables without cascade', async () => {
  const [bq, ref] = [await h.writer(), dataset('made')];
  const options = { description: 'one', labels: { a: '1' }, defaultTableExpirationMs: 86_400_000 };
  const create = { kind: 'createDataset', ref, location: 'EU', options, ifNotExists: false };
  await bq.ddl(create);
  expect(await codeOf(bq.ddl(create))).toBe('ALREADY_EXISTS');
  await bq.ddl({ ...create, options: {}, ifNotExists: true });
  expect(await bq.getDataset('made')).toMatchObject({ location: 'EU', ...options });
  await bq.ddl({ kind: 'alterDataset', ref, options: { labels: { b: '2' }, defaultTableExpirationMs: null } });
  const { description, labels, defaultTableExpirationMs } = await bq.getDataset('made');
  expect([description, labels, defaultTableExpirationMs]).toEqual(['one', { b: '2' }, undefined]);
  await bq.create('made.t', FIELDS);
  expect((await failureOf(bq.ddl({ kind: 'deleteDataset', ref, cascade: false }))).details.hint).toContain('cascade');
  await bq.ddl({ kind: 'deleteDataset', ref, cascade: true });
  expect(await codeOf(bq.ddl({ kind: 'deleteDataset', ref, cascade: true }))).toBe('NOT_FOUND');
});

test.each([
  { column: 'day', unit: 'DAY', expirationMs: 3 * 86_400_000, requireFilter: true },
  { column: 'day', unit: 'MONTH', requireFilter: false },
  { column: 'at', unit: 'HOUR', requireFilter: false },
  { unit: 'DAY', requireFilter: false },
  { unit: 'YEAR', requireFilter: false },
  { column: 'id', start: '-10', end: '100', interval: '10', requireFilter: false },
])('a table partitioned by %j is the same when created and when replaced', async (partitioning) => {
  const bq = await h.writer();
  const options = {
    partitioning,
    primaryKey: ['id'],
    clustering: ['at', 'id'],
    description: 'a "b"\n',
    labels: { a: 'b' },
    expiresAt: 4e12,
  };
  for (const replace of [false, true]) {
    await bq.create('ddl.laid out', FIELDS, { options, replace });
    const table = await bq.table('ddl.laid out');
    expect(table).toMatchObject(options);
    expect(table.fields).toEqual(FIELDS);
  }
  await bq.ddl({ kind: 'deleteTable', ref: h.ref('ddl.laid out') });
});

test.each([0, 1, 4])('a default of every type is stored exactly (values %i)', async (index) => {
  const [bq, row] = [await h.writer(), everyTypeRows[index]];
  const fields = everyTypeFields.map((each) => ({ ...each, defaultValue: row[each.name] }));
  await bq.create('ddl.defaults', fields, { replace: true });
  await bq.insert('ddl.defaults', [{}]);
  expect(await bq.rows('ddl.defaults')).toEqual([row]);
});

test('a replacement that fails keeps the old table, whether or not the layout changes', async () => {
  const bq = await h.writer();
  h.double.addTable('kept.t', numbered(2));
  const options = { partitioning: { column: 'day', unit: 'DAY', requireFilter: false } };
  h.double.faults.failJob({ reason: 'invalid' });
  await failureOf(bq.create('kept.t', FIELDS, { replace: true }));
  h.double.faults.fail('tables.insert', { reason: 'quotaExceeded' });
  expect(await codeOf(bq.create('kept.t', FIELDS, { options, replace: true }))).toBe('RATE_LIMITED');
  expect(idsOf(await bq.rows('kept.t'))).toEqual([1, 2]);
  await bq.create('kept.t', FIELDS, { options, replace: true });
  expect(await bq.table('kept.t')).toMatchObject({ ...options, rowCount: 0 });
  expect(await bq.listTables('kept')).toHaveLength(1);
});

test('every change to a table is made, and its rows stay', async () => {
  const bq = await h.writer();
  const partitioning = { column: 'day', unit: 'DAY', requireFilter: false };
  const options = {
    partitioning: { ...partitioning, expirationMs: 4e12 },
    labels: { a: '1' },
    clustering: ['at'],
    primaryKey: ['id'],
  };
  await bq.create('ddl.before', [...FIELDS, field('n', 'INT64', { defaultValue: 1 })], { options });
  await bq.insert('ddl.before', [{ id: 1, n: 5, price: 2 }]);
  h.double.settings.streamingLockMs = 0;
  const cleared = { partitioning, labels: { b: '2' }, clustering: null, primaryKey: null, description: 'new' };
  for (const change of [
    () => ({ kind: 'setOptions', options: cleared }),
    () => ({ kind: 'addColumn', field: field('note', 'STRING', { defaultCell: "it's" }) }),
    (column) => ({ kind: 'dropColumn', column: column('at') }),
    (column) => ({ kind: 'renameColumn', column: column('price'), name: 'unit price' }),
    (column) => ({ kind: 'setColumnDefault', column: column('n'), value: null }),
    (column) => ({ kind: 'setColumnType', column: column('n'), type: 'NUMERIC' }),
    (column) => ({ kind: 'setColumnDefault', column: column('unit price'), value: '9.5' }),
    (column) => ({ kind: 'dropNotNull', column: column('id') }),
    (column) => ({
      kind: 'setColumnDescription',
      fieldPath: [column('owner'), column('owner').fields[0]],
      description: 'who',
    }),
    () => ({ kind: 'renameTo', name: 'after' }),
  ])
    await bq.alter('ddl.before', change);
  await bq.insert('ddl.after', [{ id: 2 }]);
  expect(await bq.rows('ddl.after')).toEqual([
    { id: '1', day: null, 'unit price': '2', owner: [], n: '5', note: null },
    { id: '2', day: null, 'unit price': '9.5', owner: [], n: null, note: "it's" },
  ]);
  const table = await bq.table('ddl.after');
  expect([table.labels, table.partitioning, table.clustering, table.primaryKey]).toEqual([
    { b: '2' },
    partitioning,
    undefined,
    undefined,
  ]);
  expect(table.fields).toMatchObject([
    { mode: 'NULLABLE' },
    {},
    {},
    { fields: [{ description: 'who' }] },
    { type: 'NUMERIC' },
    {},
  ]);
  expect(await bq.table('ddl.before')).toBeUndefined();
});

test.each([false, true])(
  'a view (materialized: %s) is created and replaced, and holds one SELECT',
  async (materialized) => {
    const bq = await h.writer();
    const name = `ddl.view_${materialized}`;
    h.double.addTable(`${name}_base`, numbered(3));
    const view = (sql, replace, ref = h.ref(name)) => bq.ddl({ kind: 'createView', ref, sql, materialized, replace });
    await view(`SELECT id FROM ${name}_base`, false);
    expect(await codeOf(view('SELECT 1 AS id', false))).toBe('ALREADY_EXISTS');
    expect(await codeOf(view(`SELECT 1 AS id; DROP TABLE ${name}_base`, true))).toBe('INVALID_QUERY');
    expect(await codeOf(view('SELECT 1 AS id', true, h.ref(`${name}_base`)))).toBe('ALREADY_EXISTS');
    await view(`SELECT id FROM ${name}_base WHERE id > 1 -- later`, true);
    expect(idsOf(await bq.rows(name))).toEqual([2, 3]);
  },
);

test('a resend after a 5xx that took effect is a success', async () => {
  const [bq, ref] = [await h.writer(), dataset('resent')];
  for (const method of ['datasets.insert', 'tables.insert', 'tables.patch', 'tables.delete', 'datasets.delete'])
    h.double.faults.fail(method, { afterEffect: true });
  await bq.ddl({ kind: 'createDataset', ref, options: {}, ifNotExists: false });
  await bq.create('resent.t', [field('id', 'INT64')]);
  await bq.alter('resent.t', () => ({ kind: 'addColumn', field: field('more', 'BOOL') }));
  expect((await bq.table('resent.t')).fields).toHaveLength(2);
  await bq.ddl({ kind: 'deleteTable', ref: h.ref('resent.t') });
  await bq.ddl({ kind: 'deleteDataset', ref, cascade: false });
  expect(await bq.getDataset('resent')).toBeUndefined();
});

test('a change that gets no answer ends at its deadline, with its outcome unknown', async () => {
  const [bq, stop] = [await h.writer(), new AbortController()];
  h.double.faults.hang('datasets.insert');
  const change = { kind: 'createDataset', ref: dataset('hung'), options: {}, ifNotExists: false };
  const failure = failureOf(bq.ddl(change, callContext({ signal: stop.signal })));
  await expect.poll(() => h.double.log.of('datasets.insert')).toHaveLength(1);
  stop.abort();
  expect((await failure).details.outcomeUnknown).toBe(true);
});

test('columns added at the same time are all kept', async () => {
  const bq = await h.writer();
  await bq.create('ddl.raced', [field('id', 'INT64')]);
  await Promise.all(
    ['a', 'b', 'c'].map((name) => bq.alter('ddl.raced', () => ({ kind: 'addColumn', field: field(name, 'BOOL') }))),
  );
  expect((await bq.table('ddl.raced')).fields).toHaveLength(4);
});

test('a dataset outside the scope is neither written nor read from, nor asked about', async () => {
  h.double.addTable('hidden.t', numbered(1));
  h.double.addTable('ddl.open', numbered(1));
  const table = await (await h.writer()).table('hidden.t');
  const bq = await h.writer({ datasets: ['ddl'] });
  h.double.log.clear();
  for (const attempt of [
    () => bq.ddl({ kind: 'deleteDataset', ref: dataset('hidden'), cascade: true }),
    () => bq.create('hidden.u', FIELDS),
    () => bq.writer.rows({ kind: 'delete', ref: table.ref, table, where: { kind: 'and', parts: [] } }, callContext()),
    () => bq.start({ kind: 'copy', source: table.ref, destination: h.destination('ddl.copy') }),
    () => bq.start({ kind: 'copy', source: h.ref('ddl.open'), destination: h.destination('hidden.copy') }),
    () => bq.start({ kind: 'extract', source: table.ref, uris: ['gs://b/a.csv'], options: { format: 'CSV' } }),
    () => bq.start(bq.query('SELECT 1 AS id', { destination: h.destination('hidden.u') })),
    () => bq.load({ kind: 'uris', uris: ['gs://b/a.csv'] }, 'hidden.u'),
  ])
    expect(await codeOf(attempt())).toBe('NOT_FOUND');
  expect(JSON.stringify(h.double.log.calls)).not.toContain('hidden');
});
