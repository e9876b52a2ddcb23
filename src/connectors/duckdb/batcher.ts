import { availableParallelism } from 'node:os';

interface Waiting<Item, Answer> {
  readonly item: Item;
  readonly run: RunBatch<Item, Answer>;
  resolve(answer: Answer | undefined): void;
}

interface Queue<Item, Answer> {
  readonly waiting: Waiting<Item, Answer>[];
  running: number;
}

type RunBatch<Item, Answer> = (items: readonly Item[], signal: AbortSignal) => Promise<(Answer | undefined)[]>;

const MAX_BATCH = 64;
/** The other half of the cores is left to the requests themselves. */
const MAX_RUNNING = Math.ceil(availableParallelism() / 2);
/** A batch that takes longer holds something heavy, so the next one does not wait for it. */
const PATIENCE_MS = 300;
/** No caller's limits stop a batch, so it has its own. */
const MAX_BATCH_MS = 3000;

/**
 * Gathers items of one kind, from any requests, while earlier batches of that kind run. Nothing waits for a timer,
 * and a batch starts only after all its items have arrived, so it sees every write that came before them.
 */
export class Batcher<Item, Answer> {
  readonly #kinds = new Map<string, Queue<Item, Answer>>();

  /**
   * Undefined where the batch failed, took too long or gave no answer: the caller then works alone, under its own
   * limits. Items of one kind must be able to use each other's `run`.
   */
  add(kind: string, item: Item, run: RunBatch<Item, Answer>): Promise<Answer | undefined> {
    const queue = this.#kinds.get(kind) ?? { waiting: [], running: 0 };
    this.#kinds.set(kind, queue);
    if (queue.running < MAX_RUNNING && queue.waiting.length % MAX_BATCH === 0) {
      queue.running++;
      setImmediate(() => this.#next(kind, queue));
    }
    return new Promise((resolve) => queue.waiting.push({ item, run, resolve }));
  }

  #next(kind: string, queue: Queue<Item, Answer>): void {
    const batch = queue.waiting.splice(0, MAX_BATCH);
    // The newest item has the newest view of the tables.
    const run = batch.at(-1)?.run;
    if (!run) return void (--queue.running === 0 && this.#kinds.delete(kind));
    const stop = new AbortController();
    let isOverdue = false;
    let timer = setTimeout(() => {
      isOverdue = true;
      timer = setTimeout(() => stop.abort(), MAX_BATCH_MS - PATIENCE_MS);
      this.#next(kind, queue);
    }, PATIENCE_MS);
    const finish = (answers: (Answer | undefined)[]): void => {
      clearTimeout(timer);
      // DuckDB gets the next batch first, so that it works while these are answered.
      if (!isOverdue) this.#next(kind, queue);
      setImmediate(() => batch.forEach(({ resolve }, index) => resolve(answers[index])));
    };
    const items = batch.map(({ item }) => item);
    run(items, stop.signal).then(finish, () => finish([]));
  }
}
