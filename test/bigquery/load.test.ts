import { randomBytes } from 'node:crypto';
import { mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { tableFromArrays, tableToIPC } from 'apache-arrow';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { everyTypeFields, everyTypeRows } from '../support/every-type.ts';
import { failureOf, field, numbered, range } from './harness.ts';
import { useWrites } from './write-support.ts';

const h = useWrites();
beforeAll(() => void h.double.addDataset('load'));
const APPEND = { writeDisposition: 'WRITE_APPEND' };
const uris = (...list) => ({ kind: 'uris', uris: list });
const sent = () => h.double.log.loads.at(-1).load;

test('every type survives an upload exactly', async () => {
  const bq = await h.writer();
  const job = await bq.load(await h.upload('a.json', JSON.stringify(everyTypeRows)), 'load.types', {
    fields: everyTypeFields,
  });
  expect(job).toMatchObject({ kind: 'LOAD', error: undefined, outputRows: everyTypeRows.length });
  expect(await bq.rows('load.types')).toEqual(everyTypeRows);
});

test('an uploaded CSV keeps leading zeros and line breaks, uses one null marker, and leaves no file', async () => {
  const bq = await h.writer();
  const file = await h.upload('a.csv', 'id;zip;note\n1;01234;"a\nb"\n2;00007;N/A\n3;10000;\\N\n4;10001;null\n');
  const before = await readdir(h.engine.tempDir);
  await bq.load(file, 'load.people', { csv: { nullMarkers: ['\\N'] } });
  expect((await bq.rows('load.people')).map(({ zip, note }) => [zip, note])).toEqual([
    ['01234', 'a\nb'],
    ['00007', 'N/A'],
    ['10000', null],
    ['10001', 'null'],
  ]);
  expect(sent().writeDisposition).toBe('WRITE_EMPTY');
  expect(await readdir(h.engine.tempDir)).toEqual(before);
});

test("the table's schema and defaults win over detection, and new fields come only on request", async () => {
  const bq = await h.writer();
  await bq.create('load.kept', [field('id', 'STRING'), field('n', 'INT64', { defaultValue: 7 })]);
  await bq.load(await h.upload('a.json', '{"id":"781263812376123"}'), 'load.kept', {}, APPEND);
  const wider = await h.upload('a.json', '{"id":"1"}\n{"id":"2","more":true}');
  const error = await failureOf(bq.load(wider, 'load.kept', {}, { writeDisposition: 'WRITE_TRUNCATE' }));
  expect(error.message).toMatch(/line 2.*more/);
  expect(await bq.rows('load.kept')).toEqual([{ id: '781263812376123', n: '7' }]);
  await bq.load(wider, 'load.kept', {}, { ...APPEND, schemaUpdates: ['ALLOW_FIELD_ADDITION'] });
  expect((await bq.rows('load.kept')).map(({ more }) => more)).toEqual([null, true, null]);
});

test("WRITE_TRUNCATE keeps the table's schema for text, unless the file is to bring its own", async () => {
  const bq = await h.writer();
  const truncate = { writeDisposition: 'WRITE_TRUNCATE' };
  await bq.create('load.emptied', [field('id', 'STRING'), field('n', 'INT64', { defaultValue: 7 })]);
  await bq.insert('load.emptied', [{ id: 'old' }]);
  await bq.load(await h.upload('a.csv', 'id\n1\n'), 'load.emptied', {}, truncate);
  expect(await bq.rows('load.emptied')).toEqual([{ id: '1', n: '7' }]);
  await bq.load(await h.upload('a.csv', 'id\n1\n'), 'load.emptied', { autodetect: true }, truncate);
  expect((await bq.table('load.emptied')).fields).toEqual([field('id', 'INT64')]);
});

test('a path is loaded from filesDir, and cannot leave it', async () => {
  const filesDir = await mkdtemp(join(tmpdir(), 'gadwall-files-'));
  onTestFinished(() => rm(filesDir, { recursive: true }));
  await writeFile(join(filesDir, 'a.csv'), 'id\n1\n');
  const bq = await h.writer({ filesDir });
  await bq.load({ kind: 'path', path: 'a.csv' }, 'load.path');
  expect(await bq.rows('load.path')).toEqual([{ id: '1' }]);
  expect((await failureOf(bq.load({ kind: 'path', path: '../a.csv' }, 'load.path'))).message).toContain('outside');
});

test('records that maxBadRecords lets pass are counted and described', async () => {
  const bq = await h.writer();
  const options = { fields: [field('id', 'INT64')], maxBadRecords: 1 };
  const job = await bq.load(await h.upload('a.csv', 'id\n1\nx\n3\n'), 'load.lenient', options);
  expect(job).toMatchObject({
    outputRows: 2,
    badRecords: 1,
    warnings: [{ message: expect.stringContaining('line 3') }],
  });
});

test('an Arrow file is loaded, though BigQuery cannot read one', async () => {
  const bq = await h.writer();
  await bq.load(
    await h.upload('a.arrow', tableToIPC(tableFromArrays({ id: BigInt64Array.of(2n ** 63n - 1n) }))),
    'load.arrow',
  );
  expect(await bq.rows('load.arrow')).toEqual([{ id: '9223372036854775807' }]);
});

test('an upload resumes after dropped chunks, and starts one job though its last answer is lost', async () => {
  const bq = await h.writer();
  const bytes = Buffer.concat([Buffer.from('ORC'), randomBytes(20 * 2 ** 20)]);
  h.double.faults.dropChunk({ times: 2 });
  await bq.load(await h.upload('a.orc', bytes), 'load.resumed');
  expect(h.double.log.loads[0].files[0].equals(bytes)).toBe(true);
  expect(h.double.log.of('upload.start')).toHaveLength(1);
  h.double.faults.fail('upload.chunk', { afterEffect: true });
  await bq.load(await h.upload('a.csv', 'id\n1\n'), 'load.once', {}, APPEND);
  expect(await bq.rows('load.once')).toEqual([{ id: '1' }]);
});

test('an upload whose session is lost starts again', async () => {
  const bq = await h.writer();
  h.double.faults.fail('upload.chunk', { status: 410, body: 'Gone' });
  await bq.load(await h.upload('a.csv', 'id\n1\n'), 'load.again');
  expect(await bq.rows('load.again')).toEqual([{ id: '1' }]);
  expect(h.double.log.of('upload.start')).toHaveLength(2);
});

test.each(['PARQUET', 'AVRO', 'NDJSON'])(
  'lists, decimals and times survive an extract to %s and a load',
  async (format) => {
    const bq = await h.writer();
    const fields = [
      field('id', 'INT64'),
      field('list', 'INT64', { mode: 'REPEATED' }),
      field('money', 'NUMERIC'),
      field('day', 'DATE'),
    ];
    const rows = [
      { id: '1', list: ['1', '2', '3'], money: '99999999999999999999999999999.999999999', day: '2024-01-31' },
    ];
    const [name, uri] = [`load.${format}`, `gs://bucket/out.${format}`];
    h.double.addTable(name, { fields, rows });
    const options = { format, compression: 'NONE', csvHeader: true, csvDelimiter: ',', avroUseLogicalTypes: true };
    const job = await bq.finish(bq.start({ kind: 'extract', source: h.ref(name), uris: [uri], options }));
    expect(job).toMatchObject({ kind: 'EXTRACT', outputFileCounts: [1] });
    await bq.load(uris(uri), name, {}, APPEND);
    await bq.load(await h.upload(`a.${format}`, h.double.bucket.get(uri)), name, {}, APPEND);
    expect(await bq.rows(name)).toEqual(range(3).map(() => rows[0]));
  },
);

test('a CSV in Cloud Storage gets safe defaults and each option, and a bad one says why', async () => {
  const bq = await h.writer();
  h.double.addTable('load.remote', numbered(0));
  h.double.bucket.set('gs://bucket/a.tsv', Buffer.from('id\tkind\n1\t"a\nb"\n2\t-\n'));
  const bad = await bq.load(uris('gs://bucket/a.tsv'), 'load.remote');
  expect(bq.jobs.errorOf(bad)).toMatchObject({ code: 'BAD_INPUT', message: expect.stringMatching(/\bid\b/) });
  await bq.load(uris('gs://bucket/a.tsv'), 'load.remote', { csv: { skipLeadingRows: 1, nullMarkers: ['-'] } });
  expect((await bq.rows('load.remote')).map(({ kind }) => kind)).toEqual(['a\nb', null]);
});

test('a Latin-1 file in Cloud Storage can have any character as its delimiter', async () => {
  const bq = await h.writer();
  h.double.addTable('load.latin', numbered(0));
  h.double.bucket.set('gs://bucket/latin.csv', Buffer.from('1§é\n', 'latin1'));
  await bq.load(uris('gs://bucket/latin.csv'), 'load.latin', { csv: { delimiter: '§', encoding: 'iso-8859-1' } });
  expect(await bq.rows('load.latin')).toEqual([{ id: '1', kind: 'é' }]);
});

test.each([
  [{ kind: 'path', path: 'a.csv' }, {}, 'filesDir'],
  [uris('https://example.com/a.csv'), {}, 'Cloud Storage URI'],
  [uris('gs://bucket/a.csv'), { autodetect: true, csv: { delimiter: '||' } }, 'single byte'],
  [uris('gs://bucket/a.csv'), { autodetect: true, csv: { delimiter: '§' } }, 'single byte'],
  [uris('gs://bucket/a.arrow'), {}, 'ARROW'],
  [uris('gs://bucket/a.csv'), { autodetect: false }, 'autodetect'],
  [uris('gs://bucket/a.csv'), {}, 'autodetect'],
  [uris('gs://bucket/a.ndjson'), {}, 'autodetect'],
  [uris('gs://bucket/a.csv'), { fields: [field('name', 'STRING')] }, 'header'],
  [{ kind: 'upload', name: 'a.parquet' }, { referenceFileSchemaUri: 'gs://b/a' }, 'referenceFileSchemaUri'],
])('%j with %j is refused before a job starts', async (source, options, cause) => {
  expect((await failureOf((await h.writer()).load(source, 'load.refused', options))).message).toContain(cause);
  expect(h.double.log.of('jobs.insert', 'upload.start')).toEqual([]);
});

test.each([
  ['json', '{"Length (mm)":39.1,"a.b":"x","a/b":"y"}'],
  ['csv', 'Length (mm),a.b,a/b\n39.1,x,y\n'],
])('names in %s that BigQuery refuses are mended with a warning, and still match later', async (kind, content) => {
  const bq = await h.writer();
  const table = `load.names_${kind}`;
  const job = await bq.load(await h.upload(`a.${kind}`, content), table);
  expect(job.warnings[0].message).toBe('The column "Length (mm)" is named "Length _mm_" in BigQuery.');
  await bq.load(await h.upload('b.csv', 'Length (mm)\n40\n'), table, {}, APPEND);
  expect(await bq.rows(table)).toEqual([
    { 'Length _mm_': 39.1, a_b: 'x', a_b_1: 'y' },
    { 'Length _mm_': 40, a_b: null, a_b_1: null },
  ]);
});
