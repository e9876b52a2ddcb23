import { expect, test } from 'vitest';
import { parseRows } from '../../src/plan/row-set.ts';
import { everyTypeFields, everyTypeRows } from '../support/every-type.ts';
import { apiFields, callContext, failureOf, field, idsOf, numbered, range } from './harness.ts';
import { idempotencyKey, useWrites } from './write-support.ts';

const h = useWrites();
const SMALL_REQUESTS = { write: { requestBytes: '64KiB' } };
const wide = (count) => range(count).map((id) => ({ id, kind: 'x'.repeat(1000) }));
const SIZES = [
  ['one request', 3],
  ['many requests', 500],
];
let tables = 0;
function emptyTable(spec = numbered(0)) {
  const name = `writes.t${++tables}`;
  return [name, h.double.addTable(name, spec)];
}

test('every type goes in and comes back exactly', async () => {
  const [name] = emptyTable({ fields: apiFields(everyTypeFields) });
  const bq = await h.writer();
  expect(await bq.insert(name, everyTypeRows)).toBe(everyTypeRows.length);
  expect(await bq.rows(name)).toEqual(everyTypeRows);
});

test('100 rows of five 100,000-character strings go in appends under 10 MB, several at a time', async () => {
  const names = ['a', 'b', 'c', 'd', 'e'];
  const [name, table] = emptyTable({ fields: [field('id', 'INT64'), ...names.map((each) => field(each, 'STRING'))] });
  h.double.settings.appendLatencyMs = 300;
  const row = Object.fromEntries(names.map((each) => [each, each.repeat(100_000)]));
  const rows = range(100).map((id) => ({ id: String(id), ...row }));
  await (await h.writer({ write: { requestBytes: '9MiB', inFlight: 3 } })).insert(name, rows);
  expect(table.rows()).toEqual(rows);
  expect(Math.max(...h.double.log.appends.map(({ bytes }) => bytes))).toBeLessThan(10_000_000);
  expect([2, 3]).toContain(h.double.log.maxAppendsInFlight);
});

test('a row that no request can hold is named, and nothing is written', async () => {
  const [name, table] = emptyTable();
  const error = await failureOf(
    (await h.writer(SMALL_REQUESTS)).insert(name, [...wide(200), { kind: 'x'.repeat(1e7) }]),
  );
  expect(error).toMatchObject({ code: 'LIMIT_EXCEEDED', message: expect.stringContaining('Row 201') });
  expect(table.rows()).toEqual([]);
});

test('an omitted cell takes the default, and NULL or an empty list does not', async () => {
  const bq = await h.writer();
  emptyTable();
  const tags = field('tags', 'STRING', { mode: 'REPEATED', defaultValue: ['new'] });
  await bq.create('writes.defaults', [field('id', 'INT64'), field('n', 'INT64', { defaultValue: 7 }), tags]);
  await bq.insert('writes.defaults', [
    { id: 1 },
    { id: 2, n: null, tags: [] },
    { id: 3, n: 1, tags: [] },
    { id: 4, n: null },
  ]);
  await bq.insert('writes.defaults', [{ id: 5 }]);
  await bq.insert('writes.defaults', [{ id: 6, n: null, tags: [] }]);
  expect((await bq.rows('writes.defaults')).map((row) => [row.n, ...row.tags])).toEqual([
    ['7', 'new'],
    [null],
    ['1'],
    [null, 'new'],
    ['7', 'new'],
    [null],
  ]);
});

test('flexible column names are written, also where two structs share one', async () => {
  const struct = (name) => field(name, 'STRUCT', { fields: [field('1nested', 'STRING')] });
  const [name, table] = emptyTable({ fields: [struct('a'), struct('b'), field('größe %', 'INT64')] });
  const row = { a: { '1nested': 'x' }, b: { '1nested': 'y' }, 'größe %': '1' };
  await (await h.writer()).insert(name, [row]);
  expect(table.rows()).toEqual([row]);
});

test('small inserts share a bounded number of streams', async () => {
  const [name, table] = emptyTable();
  const bq = await h.writer({ write: { streams: 3 } });
  await Promise.all(range(30).map((id) => bq.insert(name, [{ id }])));
  expect(idsOf(table.rows()).sort((a, b) => a - b)).toEqual(range(30));
  expect(h.double.log.writeStreamsCreated).toBeLessThanOrEqual(3);
});

test('a kept stream that has expired, or whose table was replaced, gives way to a new one', async () => {
  const [name] = emptyTable();
  const bq = await h.writer();
  await bq.insert(name, [{ id: 1 }]);
  h.double.expireWriteStreams();
  await bq.insert(name, [{ id: 2 }]);
  expect(idsOf(await bq.rows(name))).toEqual([1, 2]);
  await bq.create(name, numbered(0).fields, { replace: true });
  await bq.insert(name, [{ id: 3 }]);
  expect(idsOf(await bq.rows(name))).toEqual([3]);
});

test.each(SIZES)("in %s, a row that BigQuery refuses has the client's number, and none is stored", async (_, count) => {
  const [name, table] = emptyTable({ fields: [field('id', 'INT64'), field('kind', 'STRING', { maxLength: '1000' })] });
  const rows = wide(count).with(count - 2, { id: 0, kind: 'x'.repeat(1001) });
  const error = await failureOf((await h.writer(SMALL_REQUESTS)).insert(name, rows));
  expect(error).toMatchObject({ code: 'BAD_INPUT', message: expect.stringMatching(`^Row ${count - 1}: .*kind`) });
  expect(table.rows()).toEqual([]);
});

const FAULTS = {
  'a connection that breaks before an append': (faults) => faults.dropAppend({ times: 2 }),
  'a connection that breaks after an append': (faults) => faults.dropAppend({ afterEffect: true, times: 2 }),
  'an error inside a reply': (faults) => faults.failAppend({ times: 2 }),
  'an error inside the reply to an append that landed': (faults) => faults.failAppend({ afterEffect: true }),
  'a lost answer to the commit': (faults) =>
    faults.fail('BatchCommitWriteStreams', { code: 'UNAVAILABLE', afterEffect: true }),
};

test.each(Object.keys(FAULTS).flatMap((fault) => SIZES.map((size) => [fault, ...size])))(
  '%s, in %s, neither loses nor doubles a row',
  async (fault, _, count) => {
    const [name, table] = emptyTable();
    FAULTS[fault](h.double.faults);
    expect(await (await h.writer(SMALL_REQUESTS)).insert(name, wide(count))).toBe(count);
    expect(idsOf(table.rows())).toEqual(range(count));
  },
);

test('when retries run out, the stream itself tells whether the rows landed', async () => {
  const [name, table] = emptyTable();
  const bq = await h.writer({ retries: { attempts: 1 } });
  h.double.faults.dropAppend({ afterEffect: true });
  expect(await bq.insert(name, [{ id: 1 }])).toBe(1);
  h.double.faults.dropAppend();
  expect((await failureOf(bq.insert(name, [{ id: 2 }]))).details.outcomeUnknown).toBeUndefined();
  expect(idsOf(table.rows())).toEqual([1]);
});

test('a commit that answers OK with stream errors is a failure', async () => {
  const [name, table] = emptyTable();
  h.double.faults.refuseCommit();
  const error = await failureOf((await h.writer(SMALL_REQUESTS)).insert(name, wide(500)));
  expect(error).toMatchObject({ code: 'UNAVAILABLE', message: expect.stringContaining('did not commit') });
  expect(table.rows()).toEqual([]);
});

test.each(SIZES.flatMap((size) => [true, false].map((landed) => [size[0], landed, size[1]])))(
  'in %s, a second try by another process writes once (the first landed: %s)',
  async (_, afterEffect, count) => {
    const [name, table] = emptyTable();
    const key = idempotencyKey();
    if (count < 10) {
      h.double.faults.dropAppend({ afterEffect });
      h.double.faults.fail('FinalizeWriteStream', { code: 'UNAVAILABLE' });
    } else h.double.faults.fail('BatchCommitWriteStreams', { code: 'UNAVAILABLE', afterEffect });
    const first = await h.writer({ ...SMALL_REQUESTS, retries: { attempts: 1 } });
    expect((await failureOf(first.insert(name, wide(count), key.context()))).details.outcomeUnknown).toBe(true);
    expect(await (await h.writer(SMALL_REQUESTS)).insert(name, wide(count), key.context())).toBe(count);
    expect(idsOf(table.rows())).toEqual(range(count));
  },
);

test("a second try does not take another insert's rows for its own", async () => {
  const [name, table] = emptyTable({ fields: [field('id', 'INT64'), field('kind', 'STRING', { maxLength: '1' })] });
  const [bq, key] = [await h.writer(), idempotencyKey()];
  await failureOf(bq.insert(name, [{ id: 1, kind: 'long' }], key.context()));
  await bq.insert(name, [{ id: 2 }]);
  table.alter({ fields: numbered(0).fields });
  await bq.insert(name, [{ id: 1, kind: 'long' }], key.context());
  expect(idsOf(table.rows())).toEqual([2, 1]);
});

test('a deadline that passes during an append says that the outcome is unknown', async () => {
  const [name] = emptyTable();
  h.double.settings.appendLatencyMs = 1000;
  const stop = new AbortController();
  const failure = failureOf((await h.writer()).insert(name, [{ id: 1 }], callContext({ signal: stop.signal })));
  await expect.poll(() => h.double.log.appends).toHaveLength(1);
  stop.abort();
  expect((await failure).details.outcomeUnknown).toBe(true);
});

test('a table just created or altered is waited for, up to a limit', async () => {
  emptyTable();
  const bq = await h.writer();
  h.double.settings.newTableDelayMs = 60_000;
  await bq.create('writes.fresh', numbered(0).fields);
  const impatient = await h.writer({ write: { patience: 20 } });
  expect((await failureOf(impatient.insert('writes.fresh', [{ id: 1 }]))).code).toBe('UNAVAILABLE');
  h.double.log.clear();
  const message = "Input schema has more fields than BigQuery schema, extra fields: 'kind'";
  h.double.faults.failAppend({ code: 'INVALID_ARGUMENT', message, times: 8 });
  const insert = bq.insert('writes.fresh', [{ id: 1, kind: 'a' }]);
  await expect.poll(() => h.double.log.of('CreateWriteStream').length).toBeGreaterThan(6);
  h.double.settings.newTableDelayMs = 0;
  expect(await insert).toBe(1);
});

test('a table or column that is really gone is not waited for', async () => {
  const [name, stored] = emptyTable();
  const bq = await h.writer();
  const table = await bq.table(name);
  const write = { kind: 'insert', ref: table.ref, table, rows: parseRows([{ kind: 'a' }], table) };
  stored.alter({ fields: [field('id', 'INT64')] });
  expect((await failureOf(bq.writer.rows(write, callContext()))).details.staleMetadata).toBe(true);
  stored.drop();
  expect((await failureOf(bq.writer.rows(write, callContext()))).code).toBe('NOT_FOUND');
});

test('inserts keep one connection open, and each still says what its missing cells mean', async () => {
  const [name, table] = emptyTable({
    fields: [field('id', 'INT64'), field('n', 'INT64', { defaultValueExpression: '7' })],
  });
  const bq = await h.writer();
  const stop = new AbortController();
  await bq.insert(name, [{ id: 1, n: null }], callContext({ signal: stop.signal }));
  stop.abort();
  await bq.insert(name, [{ id: 2, n: 1 }, { id: 3 }]);
  expect(h.double.log.of('AppendRows')).toHaveLength(1);
  await bq.insert(name, [{ n: 2 }]);
  expect(table.rows().map(({ n }) => n)).toEqual([null, '1', '7', '2']);
  expect([h.double.log.of('AppendRows').length, h.double.log.writeStreamsCreated]).toEqual([2, 1]);
});

test.each(['DATE', 'TIMESTAMP'])(
  'a %s outside the partitions that Storage Write takes is inserted once',
  async (type) => {
    const fields = [field('id', 'INT64'), field('at', type)];
    const [name, table] = emptyTable({ fields, timePartitioning: { type: 'DAY', field: 'at' } });
    const bq = await h.writer();
    const at = (day) => (type === 'DATE' ? day : `${day}T00:00:00Z`);
    const today = { id: 1, at: at(new Date().toISOString().slice(0, 10)) };
    await bq.insert(name, [today]);
    expect(h.double.log.queries).toEqual([]);
    const key = idempotencyKey();
    for (const _ of range(2))
      await bq.insert(
        name,
        [
          { ...today, id: 2 },
          { id: 3, at: at('1999-12-31') },
        ],
        key.context(),
      );
    await bq.insert(name, [{ id: 4, at: at('2150-01-01') }]);
    expect(idsOf(table.rows()).sort()).toEqual(range(4));
  },
);

test('with no grpcEndpoint, every type is inserted by SQL', async () => {
  const [name] = emptyTable({ fields: apiFields(everyTypeFields) });
  const bq = await h.writer({ grpcEndpoint: undefined });
  expect(await bq.insert(name, everyTypeRows)).toBe(everyTypeRows.length);
  expect(await bq.rows(name)).toEqual(everyTypeRows);
});

test('with no grpcEndpoint, rows too many for one statement still show together', async () => {
  const table = h.double.addTable('large.t', numbered(0));
  const rows = range(16).map((id) => ({ id: String(id), kind: '\u0001'.repeat(100_000) }));
  const bq = await h.writer({ grpcEndpoint: undefined });
  h.double.faults.failJob({ reason: 'invalid', skip: 1 });
  await failureOf(bq.insert('large.t', rows));
  expect(table.rows()).toEqual([]);
  await bq.insert('large.t', rows);
  expect(await bq.rows('large.t')).toEqual(rows);
  expect(await bq.listTables('large')).toHaveLength(1);
});
