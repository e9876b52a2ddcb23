import { LRUCache } from 'lru-cache';

interface FairCacheEntry<Value> {
  readonly value: Value;
  readonly owner: string;
  size: number;
}

interface Holding {
  /** The one used longest ago first. */
  readonly keys: Set<string>;
  size: number;
}

export interface FairCacheOptions<Value> {
  readonly maxSize: number;
  /** Whether reading an entry starts its lifetime again. */
  readonly updateAgeOnGet?: boolean;
  readonly dispose?: (value: Value) => void;
}

/**
 * What callers keep within one total size. Whoever holds the most gives up their oldest entry, so one caller may use
 * room that is free, and no caller loses an entry while within an equal share.
 */
export class FairCache<Value> {
  readonly #maxSize: number;
  readonly #entries: LRUCache<string, FairCacheEntry<Value>>;
  readonly #holdings = new Map<string, Holding>();
  #size = 0;

  constructor({ maxSize, updateAgeOnGet, dispose }: FairCacheOptions<Value>) {
    this.#maxSize = maxSize;
    this.#entries = new LRUCache({
      ttl: 1,
      ttlAutopurge: true,
      updateAgeOnGet,
      // The wall clock also runs while the machine sleeps.
      perf: { now: () => Date.now() },
      dispose: (entry, key) => {
        const holding = this.#holdings.get(entry.owner) as Holding;
        this.#count(entry, 0);
        holding.keys.delete(key);
        if (holding.keys.size === 0) this.#holdings.delete(entry.owner);
        dispose?.(entry.value);
      },
    });
  }

  get size(): number {
    return this.#size;
  }

  sizeOf(owner: string): number {
    return this.#holdings.get(owner)?.size ?? 0;
  }

  /** Keeps a value under a new key, unless it does not fit. A `ttlMs` of 0 never ends. */
  add(key: string, value: Value, { owner, size, ttlMs }: { owner: string; size: number; ttlMs: number }): boolean {
    const holding = this.#holdings.get(owner) ?? { keys: new Set(), size: 0 };
    this.#holdings.set(owner, holding);
    holding.keys.add(key);
    this.#entries.set(key, { value, owner, size: 0 }, { ttl: ttlMs });
    if (this.resize(key, size)) return true;
    this.delete(key);
    return false;
  }

  /** Makes room for an entry's new size. False where it would be larger than its owner's share. */
  resize(key: string, size: number): boolean {
    const entry = this.#entries.peek(key, { allowStale: true });
    if (!entry || size > this.#maxSize) return false;
    const before = entry.size;
    this.#count(entry, size);
    while (this.#size > this.#maxSize) {
      const oldest = this.#nextToGo(key);
      if (oldest === undefined) {
        this.#count(entry, before);
        return false;
      }
      this.delete(oldest);
    }
    return true;
  }

  get(key: string): Value | undefined {
    const entry = this.#entries.get(key);
    const keys = entry && this.#holdings.get(entry.owner)?.keys;
    if (keys?.delete(key)) keys.add(key);
    return entry?.value;
  }

  /** All values, or one owner's, the one used last first. */
  values(owner?: string): Value[] {
    const entries = [...this.#entries.values()];
    return entries.filter((entry) => owner === undefined || entry.owner === owner).map(({ value }) => value);
  }

  delete(key: string): void {
    this.#entries.delete(key);
  }

  clear(): void {
    for (const { keys } of this.#holdings.values()) for (const key of keys) this.delete(key);
  }

  #count(entry: FairCacheEntry<Value>, size: number): void {
    (this.#holdings.get(entry.owner) as Holding).size += size - entry.size;
    this.#size += size - entry.size;
    entry.size = size;
  }

  #nextToGo(spared: string): string | undefined {
    let largest: Holding | undefined;
    for (const holding of this.#holdings.values()) if (holding.size > (largest?.size ?? 0)) largest = holding;
    for (const key of largest?.keys ?? []) {
      if (key !== spared && this.#entries.peek(key, { allowStale: true })?.size !== 0) return key;
    }
    return undefined;
  }
}
