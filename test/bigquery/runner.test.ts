import { beforeAll, expect, test } from 'vitest';
import { rowsOf } from '../support/engine.ts';
import { callContext, failureOf, field, GB, idsOf, MB, numbered, range } from './harness.ts';
import { idempotencyKey, useWrites } from './write-support.ts';

const h = useWrites();
beforeAll(() => {
  h.double.addTable('run.source', numbered(5));
  h.double.addTable('hidden.secret', numbered(1));
  h.double.addProject('other-project');
});
const SELECT = 'SELECT id FROM run.source ORDER BY id';
const PAGE = { first: 3, offset: 0, wantsTotal: true, wantsCursors: true, maxBytes: GB };
const resultOf = ({ ref }) => ({ kind: 'jobResult', project: h.double.project, job: ref });
const idsOn = (page) => idsOf(JSON.parse(`[${page.rows.bytes.toString().slice(0, -1)}]`));

test('a query is limited to its price and some headroom, and its rows are read without running it again', async () => {
  const [bq, context] = [await h.writer(), callContext()];
  const job = await bq.finish(bq.start(bq.query(SELECT, { priority: 'BATCH' }), context, 60_000));
  expect(job).toMatchObject({
    kind: 'QUERY',
    state: 'DONE',
    progress: 1,
    sql: SELECT,
    bytesBilled: 10 * MB,
    destination: undefined,
  });
  expect(job.configuration).toMatchObject({
    jobTimeoutMs: '60000',
    query: { priority: 'BATCH', maximumBytesBilled: String(76.5 * MB) },
  });
  expect(context.meter.reservations).toEqual([{ asked: 76.5 * MB, settled: 10 * MB }]);
  const { results } = bq.jobs;
  const first = await results.page(resultOf(job), PAGE, callContext());
  const second = await results.page(resultOf(job), { ...PAGE, after: first.positionAfter(2) }, callContext());
  expect([...idsOn(first), ...idsOn(second)]).toEqual(range(5));
  expect(await results.count(resultOf(job), callContext())).toBe(5);
  expect((await results.explain(resultOf(job), callContext())).fields).toEqual([field('id', 'INT64')]);
  expect(idsOf(await rowsOf((await results.read(resultOf(job), callContext({ transport: 'STORAGE' }))).parts))).toEqual(
    range(5),
  );
  expect(h.double.log.queries).toHaveLength(1);
});

test('a job outlives its caller, and is settled though nobody waits', async () => {
  h.double.settings.queryLatencyMs = 200;
  const stop = new AbortController();
  const [bq, context] = [await h.writer(), callContext({ signal: stop.signal })];
  await bq.start(bq.query(SELECT), context);
  stop.abort();
  await expect.poll(() => context.meter.reservations[0].settled, { timeout: 10_000 }).toBe(10 * MB);
  expect(h.double.log.of('jobs.cancel')).toEqual([]);
});

test('a query has no output rows until it has written them', async () => {
  h.double.settings.queryLatencyMs = 600;
  const bq = await h.writer();
  const { ref } = await bq.start(bq.query(SELECT, { destination: h.destination('run.counted') }));
  const seen = [];
  for await (const { state, outputRows } of bq.jobs.watch(ref, new AbortController().signal))
    seen.push([state, outputRows]);
  expect(seen.pop()).toEqual(['DONE', 5]);
  expect(seen.filter(([, rows]) => rows !== undefined)).toEqual([]);
});

test('a destination is created with its options, guarded by default, and written a partition at a time', async () => {
  const bq = await h.writer();
  const options = {
    partitioning: { column: 'DAY', unit: 'DAY', requireFilter: false },
    description: 'days',
    primaryKey: ['ID'],
  };
  const run = (sql, more) => bq.finish(bq.start(bq.query(sql, { destination: h.destination('run.days', more) })));
  const twoDays = "SELECT id, DATE_ADD(DATE '2024-01-01', INTERVAL id DAY) AS day FROM run.source WHERE id < 3";
  expect((await run(twoDays, { options })).destination).toEqual(h.ref('run.days'));
  expect(await bq.table('run.days')).toMatchObject({
    partitioning: { column: 'day' },
    description: 'days',
    primaryKey: ['id'],
  });
  expect(bq.jobs.errorOf(await run(twoDays)).code).toBe('ALREADY_EXISTS');
  const job = await run("SELECT 9 AS id, DATE '2024-01-02' AS day", {
    partition: '20240102',
    writeDisposition: 'WRITE_TRUNCATE',
  });
  expect(job.destination).toEqual(h.ref('run.days'));
  expect(idsOf(await bq.rows('run.days'))).toEqual([2, 9]);
});

test('a script reserves the cap, is settled at its total, and has labelled children', async () => {
  const [bq, context] = [await h.writer(), callContext({ labels: { caller: 'ci' } })];
  const job = await bq.finish(bq.start(bq.query(`${SELECT}; ${SELECT} DESC`), context));
  expect(context.meter.reservations).toEqual([{ asked: undefined, settled: 20 * MB }]);
  const { jobs } = await bq.jobs.list({ allUsers: false, parent: job.ref }, 10);
  expect(jobs).toMatchObject(range(2).map(() => ({ parent: job.ref, labels: { caller: 'ci' } })));
  expect(idsOn(await bq.jobs.results.page(resultOf(job), PAGE, callContext()))).toEqual([5, 4, 3]);
});

test('a script whose statements together pass the cap is stopped', async () => {
  const [bq, context] = [await h.writer(), callContext({ cap: 15 * MB })];
  h.double.faults.endlessJob({ match: /^SELECT 'last'/ });
  const job = await bq.finish(bq.start(bq.query(`${SELECT}; ${SELECT}; SELECT 'last'`), context));
  expect(bq.jobs.errorOf(job).code).toBe('COST_LIMIT');
  expect(context.meter.reservations[0].settled).toBe(20 * MB);
});

test('legacy SQL runs, and a read-only project runs only a plain SELECT', async () => {
  const bq = await h.writer({ writable: false });
  const statement = bq.sql(`SELECT id FROM [${h.double.project}:run.source]`, [], { useLegacySql: true });
  expect((await bq.finish(bq.start(bq.query('', { statement })))).error).toBeUndefined();
  expect((await failureOf(bq.start(bq.query('DELETE run.source WHERE TRUE')))).code).toBe('READ_ONLY');
});

test('creation that answers 5xx but took effect, and a second try with the same key, run the job once', async () => {
  const [bq, key] = [await h.writer(), idempotencyKey()];
  h.double.faults.fail('jobs.insert', { afterEffect: true, skip: 1 });
  const job = await bq.finish(bq.start(bq.query(SELECT), key.context()));
  expect(job.ref.jobId).toContain(key.id);
  const again = key.context();
  expect((await (await h.writer()).start(bq.query(SELECT), again)).ref).toEqual(job.ref);
  expect([h.double.log.queries.length, again.meter.reservations]).toEqual([1, []]);
});

test('a job that never ends is TIMEOUT at its deadline, and one that fails costs nothing', async () => {
  const [bq, context] = [await h.writer(), callContext()];
  h.double.faults.endlessJob();
  expect(bq.jobs.errorOf(await bq.finish(bq.start(bq.query(SELECT), context, 100))).code).toBe('TIMEOUT');
  const failed = await bq.finish(bq.start(bq.query('SELECT 1 / (id - 1) FROM run.source'), context));
  expect(bq.jobs.errorOf(failed).code).toBe('INVALID_QUERY');
  expect(context.meter.reservations.map(({ settled }) => settled)).toEqual([undefined, 0]);
});

test('many watchers share each poll, and see a cancellation', async () => {
  const bq = await h.writer();
  h.double.faults.endlessJob();
  const job = await bq.start(bq.query(SELECT));
  const ends = Promise.all(range(200).map(() => bq.finish(job)));
  await expect.poll(() => h.double.log.of('jobs.get').length).toBeGreaterThan(2);
  await bq.jobs.cancel(job.ref);
  expect(new Set((await ends).map((end) => bq.jobs.errorOf(end).code))).toEqual(new Set(['ABORTED']));
  expect(h.double.log.of('jobs.get').length).toBeLessThan(50);
});

test('jobs are listed by state and time, a page at a time', async () => {
  const bq = await h.writer();
  const done = await bq.finish(bq.start(bq.query(SELECT)));
  h.double.faults.endlessJob();
  const running = await bq.start(bq.query(SELECT));
  const list = async (filter, token) =>
    bq.jobs.list({ allUsers: true, createdAfter: done.createdAt, ...filter }, 1, token);
  const refs = ({ jobs }) => jobs.map(({ ref }) => ref);
  const first = await list({});
  expect([...refs(first), ...refs(await list({}, first.next))]).toEqual([running.ref, done.ref]);
  expect(refs(await list({ states: ['DONE'] }))).toEqual([done.ref]);
  expect(refs(await list({ states: ['PENDING', 'RUNNING'] }))).toEqual([running.ref]);
  expect(refs(await list({ createdBefore: running.createdAt - 1 }))).toEqual([done.ref]);
  await bq.jobs.cancel(running.ref);
});

test("another project's jobs, hidden tables' rows and statements without rows are not found", async () => {
  const [bq, scoped] = [await h.writer(), await h.writer({ datasets: ['run'] })];
  const other = await h.writer({ billingProject: h.double.project }, 'other-project');
  const foreign = await other.finish(other.start(other.query('SELECT 1 AS id')));
  expect(
    await bq.jobs.get([foreign.ref, { ...foreign.ref, jobId: '..' }, { ...foreign.ref, jobId: 'absent' }]),
  ).toEqual([undefined, undefined, undefined]);
  expect(await bq.jobs.cancel(foreign.ref)).toBeUndefined();
  expect((await bq.jobs.list({ allUsers: true, createdAfter: foreign.createdAt }, 10)).jobs).toEqual([]);
  const run = (sql) => bq.finish(bq.start(bq.query(sql)));
  for (const job of [
    foreign,
    await run('SELECT * FROM hidden.secret'),
    await run('DECLARE n INT64; SELECT * FROM hidden.secret'),
    await run('DELETE run.source WHERE id = 0'),
  ])
    expect((await failureOf(scoped.jobs.results.page(resultOf(job), PAGE, callContext()))).code).toBe('NOT_FOUND');
  expect(await scoped.jobs.results.count(resultOf(await run(SELECT)), callContext())).toBe(5);
});

test('a table is copied', async () => {
  const bq = await h.writer();
  const copy = (more) =>
    bq.start({ kind: 'copy', source: h.ref('run.source'), destination: h.destination('run.copy', more) });
  expect(await bq.finish(copy())).toMatchObject({ kind: 'COPY', outputRows: 5 });
  expect(await bq.rows('run.copy')).toEqual(await bq.rows('run.source'));
  expect((await failureOf(copy({ schemaUpdates: ['ALLOW_FIELD_ADDITION'] }))).message).toContain('schemaUpdates');
});
