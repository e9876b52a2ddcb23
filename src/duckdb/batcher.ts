import { availableParallelism } from 'node:os';
import type { StatementQueue } from './queue.ts';

type RunBatch<Item, Answer> = (items: readonly Item[], signal: AbortSignal) => Promise<(Answer | undefined)[]>;

interface Waiting<Item, Answer> {
  readonly item: Item;
  readonly signal?: AbortSignal;
  readonly run: RunBatch<Item, Answer>;
  resolve(answer: Answer | undefined): void;
  /** Set once its batch runs. */
  onLeaving?(): void;
}

interface Queue<Item, Answer> {
  readonly waiting: Waiting<Item, Answer>[];
  running: number;
}

const MAX_BATCH = 64;
/** The other half of the cores is left to the requests themselves. */
const MAX_RUNNING = Math.ceil(availableParallelism() / 2);
/** A batch that takes longer holds something heavy, so the next one does not wait for it. */
const SLOW_BATCH_MS = 300;
/** Past this, the light items of a batch are better off alone. */
const MAX_BATCH_MS = 3000;

/**
 * Gathers items of one kind, from any requests, while earlier batches of that kind run. Nothing waits for a timer,
 * and a batch starts only after all its items have arrived, so it sees every write that came before them.
 */
export class Batcher<Item, Answer> {
  readonly #kinds = new Map<string, Queue<Item, Answer>>();
  readonly #statements: StatementQueue;

  constructor(statements: StatementQueue) {
    this.#statements = statements;
  }

  /**
   * Undefined where the batch failed, took too long or gave no answer: the caller then works alone.
   * Items of one kind must be able to use each other's `run`.
   */
  add(kind: string, item: Item, run: RunBatch<Item, Answer>, signal?: AbortSignal): Promise<Answer | undefined> {
    signal?.throwIfAborted();
    const queue = this.#kinds.get(kind) ?? { waiting: [], running: 0 };
    this.#kinds.set(kind, queue);
    if (queue.running < MAX_RUNNING && queue.waiting.length % MAX_BATCH === 0) {
      queue.running++;
      setImmediate(() => this.#next(kind, queue));
    }
    return new Promise((answer, reject) => {
      const leave = (): void => {
        reject(signal?.reason as Error);
        waiting.onLeaving?.();
      };
      const resolve = (found: Answer | undefined): void => {
        signal?.removeEventListener('abort', leave);
        answer(found);
      };
      const waiting: Waiting<Item, Answer> = { item, signal, run, resolve };
      signal?.addEventListener('abort', leave);
      queue.waiting.push(waiting);
    });
  }

  #next(kind: string, queue: Queue<Item, Answer>): void {
    if (queue.waiting.length === 0) return void (--queue.running === 0 && this.#kinds.delete(kind));
    const batch = queue.waiting.splice(0, MAX_BATCH).filter(({ signal }) => !signal?.aborted);
    // It has the newest view of the tables, and the batch takes its caller's turn in the queue.
    const newest = batch.at(-1);
    if (!newest) return this.#next(kind, queue);
    const stop = new AbortController();
    this.#statements.assign(stop.signal, this.#statements.ownerOf(newest.signal));
    let staying = batch.length;
    for (const each of batch) each.onLeaving = () => --staying === 0 && stop.abort();

    let isOverdue = false;
    let timer = setTimeout(() => {
      isOverdue = true;
      timer = setTimeout(() => stop.abort(), MAX_BATCH_MS - SLOW_BATCH_MS);
      this.#next(kind, queue);
    }, SLOW_BATCH_MS);
    const finish = (answers: (Answer | undefined)[]): void => {
      clearTimeout(timer);
      // DuckDB gets the next batch first, so that it works while these are answered.
      if (!isOverdue) this.#next(kind, queue);
      setImmediate(() => batch.forEach(({ resolve }, index) => resolve(answers[index])));
    };
    const items = batch.map(({ item }) => item);
    newest.run(items, stop.signal).then(finish, () => finish([]));
  }
}
