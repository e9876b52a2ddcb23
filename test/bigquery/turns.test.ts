import { expect, onTestFinished, test } from 'vitest';
import { projectOn, startGateway } from '../support/gateway.ts';
import { describeWithRedis, startRedis } from '../support/redis.ts';
import { callContext, failureOf, field, idsOf, numbered, range } from './harness.ts';
import { idempotencyKey, useWrites } from './write-support.ts';

const h = useWrites();
const sortedIds = (table) => idsOf(table.rows()).sort((a, b) => a - b);

test('simultaneous upserts of one new key leave one row', async () => {
  const table = h.double.addTable('turns.one', numbered(0));
  h.double.settings.queryLatencyMs = 100;
  const bq = await h.writer();
  await Promise.all(range(4).map((n) => bq.upsert('turns.one', [{ id: 1, kind: `k${n}` }], ['id'])));
  expect(idsOf(table.rows())).toEqual([1]);
});

test('a burst of more statements than BigQuery queues all succeed', async () => {
  const table = h.double.addTable('turns.burst', numbered(26));
  h.double.settings.queryLatencyMs = 20;
  const bq = await h.writer({ retries: { attempts: 1 } });
  await Promise.all(range(25).map((id) => bq.remove('turns.burst', { column: 'id', eq: id })));
  expect(idsOf(table.rows())).toEqual([26]);
});

test('upserts that wait together share a statement, each with its own count, once for each key', async () => {
  const table = h.double.addTable('turns.shared', numbered(3));
  h.double.settings.queryLatencyMs = 300;
  const [bq, key] = [await h.writer(), idempotencyKey()];
  const upsert = (id, context) => bq.upsert('turns.shared', [{ id, kind: 'new' }], ['id'], context);
  const counts = await Promise.all(range(30).map((id) => upsert(id, id === 20 ? key.context() : undefined)));
  expect(counts).toEqual(range(30).fill(1));
  expect(sortedIds(table)).toEqual(range(30));
  const statements = h.double.log.queries.length;
  expect(statements).toBeLessThan(5);
  expect(await upsert(20, key.context())).toBe(1);
  expect(h.double.log.queries).toHaveLength(statements);
});

test("a bad row fails only its own upsert, and callers never pay for each other's", async () => {
  const fields = [field('id', 'INT64'), field('kind', 'STRING', { maxLength: '1' })];
  const table = h.double.addTable('turns.faulty', { fields, rows: [{ id: '1' }] });
  h.double.settings.queryLatencyMs = 100;
  const bq = await h.writer();
  const other = callContext({ labels: { gadwall_caller: 'other' } });
  const outcomes = await Promise.allSettled(
    range(5).map((id) =>
      bq.upsert('turns.faulty', [{ id, kind: id === 3 ? 'long' : 'k' }], ['id'], id === 5 ? other : undefined),
    ),
  );
  expect(outcomes.map(({ value, reason }) => value ?? reason.code)).toEqual([1, 1, 'BAD_INPUT', 1, 1]);
  expect(sortedIds(table)).toEqual([1, 2, 4, 5]);
  const paidByOther = h.double.log.queries.filter(({ labels, billedBytes }) => labels.gadwall_caller && billedBytes);
  expect(other.meter.reservations.flatMap(({ settled }) => settled || [])).toEqual(
    paidByOther.map(({ billedBytes }) => billedBytes),
  );
  expect(paidByOther).toHaveLength(1);
});

test('the next turn waits for a job whose caller has left, and a caller can leave the line', async () => {
  const table = h.double.addTable('turns.left', numbered(0));
  h.double.settings.queryLatencyMs = 800;
  h.double.faults.fail('jobs.cancel', { times: Infinity });
  const bq = await h.writer();
  const [running, waiting] = [new AbortController(), new AbortController()];
  const upsert = (id, { signal } = new AbortController()) =>
    bq.upsert('turns.left', [{ id, kind: 'k' }], ['id'], callContext({ signal }));
  const first = failureOf(upsert(1, running));
  await expect.poll(() => h.double.log.queries).toHaveLength(1);
  const second = failureOf(upsert(2, waiting));
  waiting.abort(new Error('Left.'));
  running.abort();
  expect([(await first).details.outcomeUnknown, (await second).message]).toEqual([true, 'Left.']);
  await upsert(1);
  expect(idsOf(table.rows())).toEqual([1]);
});

test.each([
  ['invalidQuery', 'Could not serialize access to table p:d.t due to concurrent update'],
  ['resourcesExceeded', 'Too many DML statements outstanding against table p:d.t, limit is 20.'],
])("a statement is run again after others' statements were in its way (%s)", async (reason, message) => {
  h.double.addTable('turns.busy', numbered(1));
  h.double.faults.failJob({ reason, message, times: 2 });
  expect(await (await h.writer()).remove('turns.busy', { column: 'id', eq: 1 })).toBe(1);
});

describeWithRedis('replicas', () => {
  test('take turns too', async () => {
    const redis = await startRedis();
    const table = h.double.addTable('turns.replicas', numbered(0));
    h.double.settings.queryLatencyMs = 200;
    const config = {
      server: { secret: 'a secret for every replica' },
      redis: { url: redis.url },
      projects: { [h.double.project]: projectOn(h.double, { writable: true }) },
    };
    const replicas = await Promise.all([startGateway(config), startGateway(config)]);
    onTestFinished(() => Promise.all(replicas.map(({ stop }) => stop())).then(redis.stop));
    const upsert = `mutation { upsertRows(table: "test-project.turns.replicas", rows: [{ id: 1, kind: "k" }], key: ["id"]) { affectedRows } }`;
    await Promise.all([...replicas, ...replicas].map((replica) => replica.data(upsert)));
    expect(idsOf(table.rows())).toEqual([1]);
  });
});
