import { setImmediate as tick } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { StatementQueue } from '../../src/duckdb/queue.ts';

/** Calls that run until they are ended, through a queue with 6 places: 4 for slow calls, 3 of them for one caller. */
function harness(maxWaiting = 100) {
  const queue = new StatementQueue(maxWaiting, 8);
  const started = [];
  const send = (owner, sql = 'slow') => {
    const controller = new AbortController();
    queue.assign(controller.signal, owner);
    const call = () => new Promise((_, fail) => started.push({ owner, end: () => setTimeout(fail, 60) }));
    const outcome = queue.pass(call, { signal: controller.signal, sql }).catch((error) => error);
    return { outcome, controller };
  };
  return { queue, started, send };
}

test("one caller's heavy statements leave room for another caller, and for their own quick ones", async () => {
  const { queue, started, send } = harness();
  await queue.pass(async () => {}, { sql: 'quick' });
  for (let n = 0; n < 10; n++) send('heavy');
  send('other');
  send('third');
  send('heavy', 'quick');
  await tick();
  expect(started.map(({ owner }) => owner)).toEqual(['heavy', 'heavy', 'heavy', 'other', 'heavy']);
  expect(queue.load).toEqual({ running: 5, waiting: 8 });
});

test('callers who wait take turns, however many statements each has queued', async () => {
  const { started, send } = harness();
  for (const owner of ['a', 'b', 'c', 'd']) send(owner);
  for (const owner of ['many', 'many', 'many', 'one']) send(owner);
  await tick();
  for (const call of started.splice(0, 2)) call.end();
  await expect.poll(() => started.map(({ owner }) => owner)).toEqual(['c', 'd', 'many', 'one']);
});

test('a full queue refuses those who filled it, and a caller who leaves gives up their place', async () => {
  const { queue, send } = harness(2);
  const sent = Array.from({ length: 6 }, () => send('heavy'));
  expect(await sent[5].outcome).toMatchObject({ code: 'RATE_LIMITED', message: expect.stringContaining('busy') });
  sent[4].controller.abort('left');
  expect(await sent[4].outcome).toBe('left');
  expect(queue.load).toEqual({ running: 3, waiting: 1 });
});
