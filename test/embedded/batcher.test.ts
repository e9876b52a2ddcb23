import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Batcher } from '../../src/connectors/duckdb/batcher.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const doubled = async (items) => items.map((item) => item * 2);
const endless = (_, signal) => new Promise((_resolve, reject) => signal.addEventListener('abort', reject));

test('a batch is run as its newest item would run it', async () => {
  const batcher = new Batcher();
  const answers = Promise.all([batcher.add('kind', 1, endless), batcher.add('kind', 2, doubled)]);
  await vi.advanceTimersByTimeAsync(10);
  expect(await answers).toEqual([2, 4]);
});

test('a heavy batch holds up no other for long, and is stopped so that its items go alone', async () => {
  const batcher = new Batcher();
  const answers = {};
  void batcher.add('kind', 1, endless).then((answer) => (answers.heavy = answer ?? 'alone'));
  await vi.advanceTimersByTimeAsync(10);
  void batcher.add('kind', 2, doubled).then((answer) => (answers.light = answer));
  await vi.advanceTimersByTimeAsync(400);
  expect(answers).toEqual({ light: 4 });
  await vi.advanceTimersByTimeAsync(3000);
  expect(answers).toEqual({ light: 4, heavy: 'alone' });
});
