import { formatBytes } from '../config/units.ts';
import type { Meter } from '../duckdb/reader/reader.ts';
import { GadwallError } from '../errors.ts';

/** Holds the inputs of one query, which run side by side, to one byte cap. */
export class SharedCap {
  readonly #cap: number;
  readonly #shares: number;
  #used = 0;

  /** An input that has no estimate may bill one of `shares` equal parts. */
  constructor(cap: number, shares: number) {
    this.#cap = cap;
    this.#shares = Math.max(1, shares);
  }

  /** `own` goes on holding the input to its project's and its caller's budgets. */
  meter(own: Meter): Meter {
    return {
      cap: this.#cap,
      reserve: async (estimate) => {
        const claimed = Math.ceil(estimate ?? Math.min(this.#cap / this.#shares, this.#cap - this.#used));
        this.#check(this.#used + claimed);
        this.#used += claimed;
        const reservation = await own.reserve(estimate).catch((error: unknown) => {
          this.#used -= claimed;
          throw error;
        });
        const settle = (billed: number): Promise<void> => {
          this.#used += billed - claimed;
          return reservation.settle(billed);
        };
        return { bytes: Math.min(claimed, reservation.bytes), settle };
      },
      spend: async (bytes) => {
        this.#used += bytes;
        await own.spend(bytes);
        this.#check(this.#used);
      },
    };
  }

  #check(bytes: number): void {
    if (bytes <= this.#cap) return;
    const message = `The query's tables need ${formatBytes(bytes)}, and one query may bill ${formatBytes(this.#cap)}.`;
    const hint = 'Select fewer columns, or filter on a partitioning or clustering column.';
    throw new GadwallError('COST_LIMIT', message, {
      hint,
      limit: 'maxBytesPerQuery',
      bytesNeeded: bytes,
      bytesLeft: this.#cap,
    });
  }
}
