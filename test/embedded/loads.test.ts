import { expect, test } from 'vitest';
import { failure, field, useProject } from './support.ts';

const db = useProject();
const ID = field('id', 'INT64');
const how = (writeDisposition, more) => ({ to: { writeDisposition, ...more } });
const ids = async (name) => (await db.scan(name, 'id')).map((row) => Number(row.id));

test('each disposition does what it says', async () => {
  expect(
    (await failure(db.loadText('t', 'a.csv', 'id\n1\n', { to: { createDisposition: 'CREATE_NEVER' } }))).code,
  ).toBe('NOT_FOUND');
  const options = { primaryKey: ['ID'], description: 'T' };
  expect(await db.loadText('t', 'a.csv', 'id\n1\n', { to: { options } })).toMatchObject({
    outputRows: 1,
    inputBytes: 5,
  });
  expect((await failure(db.loadText('t', 'a.csv', 'id\n2\n'))).code).toBe('ALREADY_EXISTS');
  await db.loadText('t', 'a.csv', 'id\n2\n', how('WRITE_APPEND'));
  expect(await ids('t')).toEqual([1, 2]);
  await db.loadText('t', 'a.csv', 'id\n2\n3\n', how('WRITE_TRUNCATE_DATA'));
  expect([await ids('t'), (await db.table('t')).primaryKey]).toEqual([[2, 3], ['id']]);
  await db.loadText('t', 'a.csv', 'other\n1.5\n', {
    ...how('WRITE_TRUNCATE', { options: { primaryKey: [] } }),
    options: { autodetect: true },
  });
  expect(await db.table('t')).toMatchObject({
    description: 'T',
    primaryKey: null,
    fields: [{ name: 'other', type: 'FLOAT64' }],
  });
});

test.each(['WRITE_APPEND', 'WRITE_TRUNCATE', 'WRITE_TRUNCATE_DATA'])(
  'a bad last row under %s leaves the table as it was',
  async (disposition) => {
    await db.create(disposition, [ID], { primaryKey: ['id'] });
    await db.insert(disposition, [{ id: -1 }]);
    const before = await db.table(disposition);
    const text = `id\n${Array.from({ length: 3000 }, (_, index) => index).join('\n')}\n1.5\n`;
    for (const options of [undefined, { fields: [ID] }]) {
      const error = await failure(db.loadText(disposition, 'late.csv', text, { ...how(disposition), options }));
      expect(error.message).toMatch(/"late.csv", line 3002, column "id"/);
      expect((await db.job(error.jobId)).error.reason).toBe('invalid');
    }
    expect([await db.table(disposition), await ids(disposition)]).toEqual([before, [-1]]);
  },
);

test('a column that the file lacks gets its default, and skipped records are reported', async () => {
  const options = { fields: [ID, field('n', 'INT64', { defaultValue: 7 }), field('s', 'STRING')], maxBadRecords: 1 };
  const job = await db.loadText('lacking', 'a.ndjson', '{"id":1}\n{"id":"x"}\n', { options });
  expect(job).toMatchObject({ badRecords: 1, warnings: [{ message: expect.stringContaining('line 2') }] });
  expect(await db.scan('lacking')).toEqual([{ id: '1', n: '7', s: null }]);
});

test('fields are added and relaxed only where that is allowed', async () => {
  const who = field('who', 'STRUCT', { fields: [field('name', 'STRING')] });
  await db.create('wide', [ID, field('must', 'STRING', { mode: 'REQUIRED' }), who], { primaryKey: ['id'] });
  await db.insert('wide', [{ id: 1, must: 'x', who: { name: 'a' } }]);
  const sql = "SELECT 2 AS id, {age: 3, name: 'b'} AS who, true AS extra";
  const append = (...schemaUpdates) =>
    db.execute(sql, { destination: db.to('wide', { writeDisposition: 'WRITE_APPEND', schemaUpdates }) });
  expect((await failure(append('ALLOW_FIELD_ADDITION'))).message).toMatch(/required column "must"/);
  expect((await failure(append('ALLOW_FIELD_RELAXATION'))).message).toMatch(/no column "who.age"/);
  expect((await db.table('wide')).fields).toMatchObject([{}, { mode: 'REQUIRED' }, who]);
  await append('ALLOW_FIELD_ADDITION', 'ALLOW_FIELD_RELAXATION');
  await db.loadText(
    'wide',
    'a.csv',
    'id,more\n3,m\n',
    how('WRITE_APPEND', { schemaUpdates: ['ALLOW_FIELD_ADDITION'] }),
  );
  expect(await db.scan('wide', 'id')).toEqual([
    { id: '1', must: 'x', who: { name: 'a', age: null }, extra: null, more: null },
    { id: '2', must: null, who: { name: 'b', age: '3' }, extra: true, more: null },
    { id: '3', must: null, who: null, extra: null, more: 'm' },
  ]);
});

test('a write to one partition replaces only that one, and refuses rows outside it', async () => {
  await db.create('days', [ID, field('at', 'TIMESTAMP')], { partitioning: { column: 'at', unit: 'DAY' } });
  await db.insert('days', [
    { id: 1, at: '2024-01-30T23:59:59Z' },
    { id: 2, at: '2024-01-31' },
    { id: 3, at: '2024-02-01' },
  ]);
  const load = (rows, partition, disposition = 'WRITE_TRUNCATE') =>
    db.loadText('days', 'a.csv', `id,at\n${rows}\n`, how(disposition, { partition }));
  expect((await failure(load('9,2024-02-01 00:00:00', '20240131'))).message).toMatch(
    /outside the partition.*2024-02-01/,
  );
  expect((await failure(load('9,2024-01-31 00:00:00', '202401'))).hint).toMatch(/YYYYMMDD/);
  await load('4,2024-01-31 23:59:59', '20240131');
  await load('5,2024-03-01 00:00:00', '20240301', 'WRITE_EMPTY');
  expect(await ids('days')).toEqual([1, 3, 4, 5]);

  await db.create('ranges', [ID], { partitioning: { column: 'id', start: 0, end: 100, interval: 10 } });
  await db.insert(
    'ranges',
    [9, 10, 20].map((id) => ({ id })),
  );
  await db.loadText('ranges', 'a.csv', 'id\n19\n', how('WRITE_TRUNCATE', { partition: '10' }));
  expect(await ids('ranges')).toEqual([9, 19, 20]);
});

test('what only BigQuery can do is UNSUPPORTED, with a hint', async () => {
  await db.create('ingested', [ID], { partitioning: { unit: 'DAY' } });
  for (const attempt of [
    () => db.loadText('ingested', 'a.csv', 'id\n1\n', how('WRITE_APPEND', { partition: '20240131' })),
    () => db.loadText('orc', 'a.orc', 'ORC'),
    () => db.load('remote', { uris: ['gs://bucket/a.csv'] }),
    () => db.extract('ingested', ['gs://bucket/a.csv']),
    () => db.execute('SELECT 1', { legacy: true }),
  ]) {
    expect(await failure(attempt())).toMatchObject({ code: 'UNSUPPORTED', hint: expect.any(String) });
  }
});

test('a query can replace the table that it reads, and never rounds on the way in', async () => {
  await db.create('sums', [ID, field('price', 'NUMERIC', { precision: 5, scale: 2 }), field('f', 'FLOAT64')]);
  const into = (sql, writeDisposition = 'WRITE_APPEND') =>
    db.execute(sql, { destination: db.to('sums', { writeDisposition }) });
  await into('SELECT sum(1) AS id, 1.500 AS price, 0.1 AS f');
  for (const sql of ['SELECT 1.005 AS price', 'SELECT 1.5 AS id', "SELECT '1' AS id", 'SELECT 9007199254740993 AS f'])
    expect((await failure(into(sql))).code).toBe('BAD_INPUT');
  for (const disposition of ['WRITE_TRUNCATE_DATA', 'WRITE_TRUNCATE'])
    await into('SELECT * REPLACE (id + 1 AS id) FROM d.sums', disposition);
  expect(await db.scan('sums')).toEqual([{ id: '3', price: '1.5', f: 0.1 }]);
});

test('a copy keeps the definition, and options that an existing table contradicts are refused', async () => {
  const options = { primaryKey: ['id'], clustering: ['id'], description: 'S' };
  await db.create('source', [{ ...ID, description: 'Id' }, field('n', 'INT64', { defaultValue: 7 })], options);
  await db.insert('source', [{ id: 1 }]);
  await db.copy('source', 'copied');
  expect(await db.table('copied')).toMatchObject({
    ...options,
    rowCount: 1,
    fields: (await db.table('source')).fields,
  });
  const error = await failure(
    db.copy('source', 'copied', { writeDisposition: 'WRITE_APPEND', options: { clustering: ['n'] } }),
  );
  expect(error.message).toMatch(/clustering differs/);
});

test('a failed load that is sent again under its key says that it did not run again', async () => {
  const load = (idempotencyKey) =>
    failure(db.loadText('keyed', 'a.csv', 'id\n1\nx\n', { options: { fields: [ID] }, job: { idempotencyKey } }));
  const [first, again, other] = [await load('a'), await load('a'), await load('b')];
  expect(again).toMatchObject({ message: first.message, jobId: first.jobId, hint: expect.stringContaining('new key') });
  expect([other.hint, other.jobId === first.jobId]).toEqual([first.hint, false]);
});
