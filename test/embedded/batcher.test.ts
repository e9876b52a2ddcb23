import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Batcher } from '../../src/duckdb/batcher.ts';
import { StatementQueue } from '../../src/duckdb/queue.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const queue = new StatementQueue(10);
const doubled = async (items) => items.map((item) => item * 2);
const endless = (_, signal) => new Promise((_resolve, reject) => signal.addEventListener('abort', reject));

test('a batch is run as its newest item would run it', async () => {
  const batcher = new Batcher(queue);
  const answers = Promise.all([batcher.add('kind', 1, endless), batcher.add('kind', 2, doubled)]);
  await vi.advanceTimersByTimeAsync(10);
  expect(await answers).toEqual([2, 4]);
});

test('a heavy batch holds up no other for long, and is stopped so that its items go alone', async () => {
  const batcher = new Batcher(queue);
  const answers = {};
  void batcher.add('kind', 1, endless).then((answer) => (answers.heavy = answer ?? 'alone'));
  await vi.advanceTimersByTimeAsync(10);
  void batcher.add('kind', 2, doubled).then((answer) => (answers.light = answer));
  await vi.advanceTimersByTimeAsync(400);
  expect(answers).toEqual({ light: 4 });
  await vi.advanceTimersByTimeAsync(3000);
  expect(answers).toEqual({ light: 4, heavy: 'alone' });
});

test("a batch takes a caller's turn in the queue, and stops when the last of its callers leaves", async () => {
  const batcher = new Batcher(queue);
  const run = vi.fn(endless);
  const callers = [new AbortController(), new AbortController()];
  const outcomes = callers.map(({ signal }) => {
    queue.assign(signal, 'acme');
    return batcher.add('kind', 1, run, signal).catch((reason) => reason);
  });
  await vi.advanceTimersByTimeAsync(10);
  const [, shared] = run.mock.calls[0];
  expect(queue.ownerOf(shared)).toBe('acme');
  callers[0].abort('left');
  expect([await outcomes[0], shared.aborted]).toEqual(['left', false]);
  callers[1].abort('left');
  expect(shared.aborted).toBe(true);
});
