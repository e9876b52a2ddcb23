import { LRUCache } from 'lru-cache';
import type { CallContext, Page, Usage } from '../../duckdb/reader/reader.ts';
import type { StatementQueue } from '../../duckdb/queue.ts';
import { hasCode } from '../../errors.ts';
import { Flights } from './flights.ts';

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
  readonly question: CacheRequest;
  readonly answer: CachedValue;
  readonly usage: Usage;
  /** Epoch milliseconds. */
  readonly startedAt: number;
}

/** Failures that may come from the limits of the caller who began a shared read, or from their leaving. */
const LEADERS_OWN = [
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
  readonly #flights = new Flights<CacheEntry>();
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
    question: CacheRequest,
    context: CallContext,
    read: (context: CallContext) => Promise<T>,
  ): Promise<T> {
    const key = question.plan + question.variant;
    const kept = this.#entries.get(key);
    if (kept && Date.now() - kept.startedAt < question.maxAgeMs) {
      this.counts.hits++;
      context.usage.servedBy.add('CACHE');
      // Without an age limit the data is known not to have changed, so the answer is as fresh as its source.
      if (Number.isFinite(question.maxAgeMs)) context.usage.asOf = kept.usage.asOf ?? kept.startedAt;
      return kept.answer as T;
    }

    const isLeader = !this.#flights.has(key);
    this.counts[isLeader ? 'misses' : 'shared']++;
    try {
      const entry = await this.#flights.join(key, context.signal, (signal) =>
        this.#fetch(question, { ...context, signal }, context.signal, read),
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
      if (hasCode(error, 'CURSOR_EXPIRED')) this.#forgetWhere(({ plan }) => plan === question.plan);
      if (!isLeader && !context.signal.aborted && hasCode(error, ...LEADERS_OWN)) return read(context);
      throw error;
    }
  }

  forget(project: string): void {
    this.#forgetWhere((question) => question.project === project);
  }

  async #fetch(
    question: CacheRequest,
    context: CallContext,
    leader: AbortSignal,
    read: (context: CallContext) => Promise<CachedValue>,
  ): Promise<CacheEntry> {
    this.#queue.assign(context.signal, this.#queue.ownerOf(leader));
    const startedAt = Date.now();
    const usage: Usage = { servedBy: new Set() };
    const entry = { question, answer: await read({ ...context, usage }), usage, startedAt };
    if (question.maxAgeMs > 0) this.#entries.set(question.plan + question.variant, entry);
    return entry;
  }

  #forgetWhere(matches: (question: CacheRequest) => boolean): void {
    const stale = [...this.#entries.entries()].filter(([, { question }]) => matches(question));
    for (const [key] of stale) this.#entries.delete(key);
  }
}

function sizeOf({ answer, question }: CacheEntry): number {
  const rows =
    typeof answer === 'number' ? 0 : answer.rows.bytes.buffer.byteLength + answer.rows.count * BYTES_FOR_EACH_ROW;
  return ENTRY_OVERHEAD + question.variant.length * 2 + rows;
}
