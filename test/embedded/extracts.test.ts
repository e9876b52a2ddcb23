import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { everyTypeFields, everyTypeRows } from '../support/every-type.ts';
import { failure, useProject } from './support.ts';

const db = useProject(() => ({ jobs: { extractFileBytes: '100KiB' } }));
const isFlat = ({ type, mode }) => type !== 'STRUCT' && mode !== 'REPEATED';
const FITS = { CSV: isFlat, AVRO: ({ type }) => type !== 'RANGE', NDJSON: () => true, PARQUET: () => true };
const filesIn = (folder) => readdirSync(join(db.filesDir, folder)).sort();

beforeAll(async () => {
  for (const [format, fits] of Object.entries(FITS)) {
    const fields = everyTypeFields.filter(fits);
    await db.create(format, fields);
    await db.insert(
      format,
      everyTypeRows.map((row) => Object.fromEntries(fields.map(({ name }) => [name, row[name]]))),
    );
  }
  await db.execute(`CREATE TABLE d.many AS SELECT range AS id FROM range(130000);
    CREATE TABLE d.one AS SELECT 1 AS id, '=1+1' AS text; CREATE TABLE d.nothing (id BIGINT)`);
});

test.each([
  ...['NONE', 'GZIP'].flatMap((compression) => [
    ['CSV', compression],
    ['NDJSON', compression],
  ]),
  ...['NONE', 'SNAPPY', 'GZIP', 'ZSTD'].map((compression) => ['PARQUET', compression]),
  ...['NONE', 'DEFLATE', 'SNAPPY'].map((compression) => ['AVRO', compression]),
])('every type survives %s with %s', async (format, compression) => {
  const path = `${format}_${compression}`;
  const logical = format === 'AVRO' ? { avroUseLogicalTypes: compression !== 'NONE' } : {};
  expect((await db.extract(format, [path], { format, compression, ...logical })).outputFileCounts).toEqual([1]);
  expect(readFileSync(join(db.filesDir, path))[0] === 0x1f).toBe(compression === 'GZIP' && format !== 'PARQUET');
  await db.load(path, { path }, { options: { format, fields: everyTypeFields.filter(FITS[format]) } });
  expect(await db.scan(path, 'id')).toEqual(await db.scan(format, 'id'));
});

test.each(['csv', 'ndjson', 'parquet', 'avro'])(
  'a wildcard numbers whole %s files, and an empty table gives one',
  async (extension) => {
    const { outputFileCounts } = await db.extract('many', [`${extension}/part-*.${extension}`]);
    const names = filesIn(extension);
    expect(names.slice(0, 2)).toEqual([0, 1].map((n) => `part-00000000000${n}.${extension}`));
    expect(outputFileCounts).toEqual([names.length]);
    for (const name of names)
      await db.load(
        `parts_${extension}`,
        { path: `${extension}/${name}` },
        { to: { writeDisposition: 'WRITE_APPEND' } },
      );
    expect(await db.select(`SELECT count(*) AS n, count(DISTINCT id) AS ids FROM d.parts_${extension}`)).toEqual([
      { n: '130000', ids: '130000' },
    ]);
    expect((await db.extract('nothing', [`empty-*.${extension}`])).outputFileCounts).toEqual([1]);
  },
);

test('a Parquet extract to many files can be cancelled at any moment, and keeps the order of its rows', async () => {
  await db.execute(`CREATE TABLE d.long AS SELECT range AS id, 'x' || hash(range) AS text FROM range(900000)`);
  for (let delay = 0; delay < 200; delay += 5) {
    const { id } = await db.extract('long', [`cut${delay}/*.parquet`], {}, { wait: false });
    await sleep(delay);
    expect((await db.cancel(id)).state).toBe('DONE');
  }
  await db.extract('long', ['long/*.parquet']);
  for (const name of filesIn('long'))
    await db.load('long_again', { path: `long/${name}` }, { to: { writeDisposition: 'WRITE_APPEND' } });
  expect(await db.select('SELECT count(*) AS n FROM d.long_again WHERE id = rowid')).toEqual([{ n: '900000' }]);
});

test('CSV follows its options, changes no text, and refuses nested data', async () => {
  await db.extract('one', ['plain.csv'], { csvHeader: false, csvDelimiter: ';' });
  expect(readFileSync(join(db.filesDir, 'plain.csv'), 'utf8')).toBe('1;=1+1\n');
  expect((await failure(db.extract('NDJSON', ['nested.csv']))).message).toMatch(/nested or repeated/);
});

test('an extract never overwrites, and one that fails leaves no file', async () => {
  mkdirSync(join(db.filesDir, 'taken'));
  writeFileSync(join(db.filesDir, 'taken/000000000002.csv'), 'mine');
  for (const uri of ['taken/*.csv', 'taken/000000000002.csv'])
    expect((await failure(db.extract('many', [uri]))).code).toBe('ALREADY_EXISTS');
  expect(filesIn('taken')).toEqual(['000000000002.csv']);
  expect(readFileSync(join(db.filesDir, 'taken/000000000002.csv'), 'utf8')).toBe('mine');
  expect(filesIn('.').filter((name) => name.startsWith('.'))).toEqual([]);
});

test('paths cannot leave filesDir, and no server path is shown', async () => {
  const outside = join(db.home, 'outside');
  mkdirSync(outside);
  writeFileSync(join(outside, 'a.csv'), 'id\n1\n');
  symlinkSync(outside, join(db.filesDir, 'out'));
  symlinkSync(join(outside, 'a.csv'), join(db.filesDir, 'link.csv'));
  symlinkSync(join(outside, 'new.csv'), join(db.filesDir, 'dangling.csv'));
  const errors = [];
  for (const path of [
    '../outside/a.csv',
    'x/../../outside/a.csv',
    'out/a.csv',
    'link.csv',
    'o*/a.csv',
    'dangling.csv',
  ]) {
    errors.push(await failure(db.load('stolen', { path })), await failure(db.extract('one', [path])));
  }
  errors.push(await failure(db.extract('one', ['out/deeper/b.csv'])));
  for (const { code } of errors) expect(['BAD_INPUT', 'NOT_FOUND', 'ALREADY_EXISTS']).toContain(code);
  expect((await failure(db.load('stolen', { path: join(outside, 'a.csv') }))).code).toBe('BAD_INPUT');
  expect(readdirSync(outside)).toEqual(['a.csv']);

  errors.push(await failure(db.loadText('broken', 'a.parquet', 'not Parquet')));
  expect(JSON.stringify([errors.map(({ message, hint }) => [message, hint]), await db.jobs()])).not.toContain(db.home);
});

test('a filesDir that holds the data directory does not give it away', async () => {
  await db.restart({ filesDir: db.home });
  expect((await failure(db.extract('one', ['data/projects/a.csv']))).message).toMatch(/own data/);
  await db.restart({ filesDir: undefined });
  expect((await failure(db.extract('one', ['a.csv']))).code).toBe('UNSUPPORTED');
});
