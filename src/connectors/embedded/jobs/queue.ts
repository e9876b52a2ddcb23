import { once } from 'node:events';
import PQueue from 'p-queue';

/** Node's default. */
const DEFAULT_THREAD_POOL_SIZE = 4;

/** Bounds how many jobs run at once. */
export class JobQueue {
  readonly #queue: PQueue;

  constructor(maxRunning: number) {
    // A running job can hold one of Node's threads throughout, and reads need some too.
    const threads = Number(process.env.UV_THREADPOOL_SIZE) || DEFAULT_THREAD_POOL_SIZE;
    this.#queue = new PQueue({ concurrency: Math.max(1, Math.min(maxRunning, Math.floor(threads / 2))) });
  }

  /** The signal ends the wait for a turn. Work that has begun is always awaited. A batch job lets all others go first. */
  async run(work: () => Promise<void>, isBatch: boolean, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    let running: Promise<void> | undefined;
    const turn = this.#queue.add(async () => (signal.aborted ? undefined : (running = work())), {
      priority: isBatch ? 0 : 1,
    });
    await Promise.race([turn, once(signal, 'abort')]);
    if (!running) signal.throwIfAborted();
    await running;
  }
}
