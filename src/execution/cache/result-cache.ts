import { setMaxListeners } from 'node:events';
import { LRUCache } from 'lru-cache';
import type { StatementQueue } from '../../duckdb/queue.ts';
import type { CallContext, Page, Usage } from '../../duckdb/reader/reader.ts';
import { hasCode } from '../../errors.ts';

/** One read that may be shared. */
export interface CacheRequest {
  readonly project: string;
  /** The authorised plan's fingerprint. Row rules are part of the plan, so callers with different ones never meet. */
  readonly plan: string;
  /** The version of the data, the part of the result, and whatever else decides the answer. */
  readonly variant: string;
  /** How old a kept answer may be. With 0 nothing is kept, and only a read in flight is shared. */
  readonly maxAgeMs: number;
}

type CachedValue = Page | number;

interface CacheEntry {
  readonly request: CacheRequest;
  readonly answer: CachedValue;
  readonly usage: Usage;
  /** Epoch milliseconds. */
  readonly startedAt: number;
}

/** Failures that may come from the limits of the caller who began a shared read, or from their leaving. */
const LEADER_ERRORS = [
  'COST_LIMIT',
  'LIMIT_EXCEEDED',
  'RATE_LIMITED',
  'TIMEOUT',
  'ABORTED',
  'FORBIDDEN',
  'UNAUTHENTICATED',
] as const;
const ENTRY_OVERHEAD = 4096;
const BYTES_FOR_EACH_ROW = 40;

/** Pages and counts, bounded by bytes, and the reads in flight. */
export class ResultCache {
  readonly counts = { hits: 0, shared: 0, misses: 0 };
  readonly #entries: LRUCache<string, CacheEntry>;
  readonly #running = new SharedWork<CacheEntry>();
  readonly #queue: StatementQueue;

  constructor(maxBytes: number, queue: StatementQueue) {
    const maxSize = Math.max(8, maxBytes);
    this.#entries = new LRUCache({ maxSize, maxEntrySize: Math.floor(maxSize / 8), sizeCalculation: sizeOf });
    this.#queue = queue;
  }

  get bytes(): number {
    return this.#entries.calculatedSize;
  }

  async answer<T extends CachedValue>(
    request: CacheRequest,
    context: CallContext,
    read: (context: CallContext) => Promise<T>,
  ): Promise<T> {
    const key = request.plan + request.variant;
    const kept = this.#entries.get(key);
    if (kept && Date.now() - kept.startedAt < request.maxAgeMs) {
      this.counts.hits++;
      context.usage.servedBy.add('CACHE');
      // Without an age limit the data is known not to have changed, so the answer is as fresh as its source.
      if (Number.isFinite(request.maxAgeMs)) context.usage.asOf = kept.usage.asOf ?? kept.startedAt;
      return kept.answer as T;
    }

    const isLeader = !this.#running.has(key);
    this.counts[isLeader ? 'misses' : 'shared']++;
    try {
      const entry = await this.#running.join(key, context.signal, (signal) =>
        this.#fetch(request, { ...context, signal }, context.signal, read),
      );
      // The bill and the job are the leader's alone.
      const { servedBy, asOf, ...bill } = entry.usage;
      for (const source of servedBy) context.usage.servedBy.add(source);
      Object.assign(
        context.usage,
        isLeader ? { ...bill, asOf } : { asOf: asOf ?? entry.startedAt, bytesBilled: bill.bytesBilled && 0 },
      );
      return entry.answer as T;
    } catch (error) {
      // A kept first page would hand out the same dead cursor again.
      if (hasCode(error, 'CURSOR_EXPIRED')) this.#forgetWhere(({ plan }) => plan === request.plan);
      if (!isLeader && !context.signal.aborted && hasCode(error, ...LEADER_ERRORS)) return read(context);
      throw error;
    }
  }

  forget(project: string): void {
    this.#forgetWhere((request) => request.project === project);
  }

  async #fetch(
    request: CacheRequest,
    context: CallContext,
    leader: AbortSignal,
    read: (context: CallContext) => Promise<CachedValue>,
  ): Promise<CacheEntry> {
    this.#queue.assign(context.signal, this.#queue.ownerOf(leader));
    const startedAt = Date.now();
    const usage: Usage = { servedBy: new Set() };
    const entry = { request, answer: await read({ ...context, usage }), usage, startedAt };
    if (request.maxAgeMs > 0) this.#entries.set(request.plan + request.variant, entry);
    return entry;
  }

  #forgetWhere(matches: (request: CacheRequest) => boolean): void {
    const stale = [...this.#entries.entries()].filter(([, { request }]) => matches(request));
    for (const [key] of stale) this.#entries.delete(key);
  }
}

function sizeOf({ answer, request }: CacheEntry): number {
  const rows =
    typeof answer === 'number' ? 0 : answer.rows.bytes.buffer.byteLength + answer.rows.count * BYTES_FOR_EACH_ROW;
  return ENTRY_OVERHEAD + request.variant.length * 2 + rows;
}

interface RunningWork<T> {
  readonly outcome: Promise<T>;
  readonly controller: AbortController;
  waiters: number;
}

/** Runs identical work once for all who ask while it is under way. It stops when the last of them has left. */
class SharedWork<T> {
  readonly #running = new Map<string, RunningWork<T>>();

  has(key: string): boolean {
    return this.#running.has(key);
  }

  /** `work` is used where nothing runs under `key` yet. Rejects with the signal's reason as soon as that aborts. */
  join(key: string, signal: AbortSignal, work: (shared: AbortSignal) => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    const running = this.#running.get(key) ?? this.#start(key, work);
    running.waiters++;
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        reject(signal.reason as Error);
        if (--running.waiters > 0) return;
        this.#remove(key, running);
        running.controller.abort(signal.reason);
      };
      signal.addEventListener('abort', leave, { once: true });
      void running.outcome.then(resolve, reject).finally(() => signal.removeEventListener('abort', leave));
    });
  }

  #start(key: string, work: (shared: AbortSignal) => Promise<T>): RunningWork<T> {
    const controller = new AbortController();
    setMaxListeners(0, controller.signal);
    const running: RunningWork<T> = {
      controller,
      waiters: 0,
      outcome: work(controller.signal).finally(() => this.#remove(key, running)),
    };
    this.#running.set(key, running);
    return running;
  }

  #remove(key: string, running: RunningWork<T>): void {
    if (this.#running.get(key) === running) this.#running.delete(key);
  }
}
