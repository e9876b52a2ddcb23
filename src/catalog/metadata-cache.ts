import { LRUCache } from 'lru-cache';
import type { Resource } from '../auth/access.ts';
import { hasCode } from '../errors.ts';
import type { Epochs } from '../state/epochs.ts';

interface MetadataEntry {
  readonly resource: Resource;
  readonly value: Promise<unknown>;
  /** On the `performance.now()` clock. */
  readonly askedAt: number;
  readonly epoch: string;
  pending: boolean;
}

/** Keeps answers past their lifetime, for when their project cannot be reached. */
export interface OutageFallback {
  remember(what: string, resource: Resource, answer: unknown): void;
  /** Undefined where it has nothing to offer. */
  recall(what: string, resource: Resource): unknown;
}

/** Counted in names and fields, each some hundred bytes. */
const MAX_ITEMS = 1_000_000;

/** Catalog answers for all callers: bounded, expiring, and fetched once however many ask at the same time. */
export class MetadataCache {
  standIn: OutageFallback | undefined;
  readonly #entries = new LRUCache<string, MetadataEntry>({ maxSize: MAX_ITEMS });
  readonly #ttlMs: number;
  readonly #epochs: Epochs;

  constructor(ttlMs: number, epochs: Epochs) {
    this.#epochs = epochs;
    this.#ttlMs = ttlMs;
  }

  /** Absence and failure are not kept. An answer asked for before `notBefore`, or before a write, is fetched again. */
  async get<T>(what: string, resource: Resource, load: () => Promise<T>, notBefore: number = 0): Promise<T> {
    const epoch = await this.#epochs.read([resource]);
    if (epoch === undefined) return this.#load(what, resource, load);
    const key = `${what}\0${resource.project}\0${resource.dataset ?? ''}\0${resource.table ?? ''}`;
    const now = performance.now();
    const known = this.#entries.get(key);
    if (known?.epoch === epoch && known.askedAt >= notBefore && (known.pending || now - known.askedAt < this.#ttlMs)) {
      return known.value as Promise<T>;
    }
    const value = this.#load(what, resource, load);
    const entry: MetadataEntry = { resource, value, askedAt: now, epoch, pending: true };
    this.#entries.set(key, entry, { size: 1 });
    const settle = (answer: unknown): void => {
      entry.pending = false;
      if (this.#entries.peek(key) !== entry) return;
      this.#entries.delete(key);
      if (answer !== undefined) this.#entries.set(key, entry, { size: Math.min(MAX_ITEMS, sizeOf(answer)) });
    };
    value.then(settle, () => settle(undefined));
    return value;
  }

  async #load<T>(what: string, resource: Resource, load: () => Promise<T>): Promise<T> {
    try {
      const answer = await load();
      this.standIn?.remember(what, resource, answer);
      return answer;
    } catch (error) {
      const known = hasCode(error, 'UNAVAILABLE', 'TIMEOUT', 'RATE_LIMITED') && this.standIn?.recall(what, resource);
      if (!known) throw error;
      return known as T;
    }
  }

  /** Forgets what lies under `scope`, and the listings above it. */
  forget(scope?: Resource): void {
    if (!scope) return this.#entries.clear();
    const overlaps = ({ project, dataset, table }: Resource): boolean =>
      project === scope.project &&
      (!dataset || !scope.dataset || dataset === scope.dataset) &&
      (!table || !scope.table || table === scope.table || table.endsWith('*'));
    const stale = [...this.#entries.entries()].filter(([, entry]) => overlaps(entry.resource));
    for (const [key] of stale) this.#entries.delete(key);
  }
}

function sizeOf(answer: unknown): number {
  if (Array.isArray(answer)) return answer.reduce((sum: number, item) => sum + sizeOf(item), 1);
  return 1 + ((answer as { fields?: unknown }).fields ? sizeOf((answer as { fields: unknown }).fields) : 0);
}
