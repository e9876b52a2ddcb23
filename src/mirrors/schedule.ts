import type { MirrorStoreConfig } from '../config/mirrors.ts';

/** Writes this far apart are no longer a stream of them. */
const CALM_MS = 5 * 60_000;
const LONGEST_RETRY_MS = 5 * 60_000;
/** A refresh that fails may have billed for most of its table. */
const LONGEST_BILLED_RETRY_MS = 6 * 3600_000;
const DOUBLINGS_FOR_A_LIMIT = 6;
const FIRST_BATCH_BYTES = 256 * 2 ** 20;

export interface Failure {
  readonly hasBilled: boolean;
  /** It ran into a limit, which the next try is likely to meet too. */
  readonly isLimit: boolean;
  /** The copy has some parts, and lacks older ones. */
  readonly isLoading: boolean;
}

/** When one copy may next ask BigQuery for anything, and for how much. It keeps unattended spending in bounds. */
export class Schedule {
  /** How much of the parts that it lacks a copy fetches at once. It follows what can be fetched well within staleness. */
  batchBytes: number = FIRST_BATCH_BYTES;
  maxStaleness: number;
  readonly #settings: MirrorStoreConfig;
  #wantedAt = Date.now();
  #writtenAt = 0;
  #fetchMs = 0;
  /** Refreshes since writes were last far apart. */
  #fetchesAmidWrites = 0;
  #wasLate = false;
  #failures = 0;
  #widenAt = 0;

  constructor(settings: MirrorStoreConfig, maxStaleness: number) {
    this.#settings = settings;
    this.maxStaleness = maxStaleness;
  }

  /** Nobody has lately made a read that the copy could answer, so it is not worth a bill. */
  get isIdle(): boolean {
    return Date.now() - this.#wantedAt >= this.#settings.idleAfter;
  }

  /** Each refresh amid writes doubles the quiet that the next one needs, so a steady stream soon causes no extra ones. */
  get areWritesQuiet(): boolean {
    return (
      Date.now() - this.#writtenAt >= Math.min(this.#settings.writeDelay * 2 ** this.#fetchesAmidWrites, this.#calm)
    );
  }

  /** `batchBytes`, or 0 while older parts wait after a failure. */
  get newBytes(): number {
    return Date.now() < this.#widenAt ? 0 : this.batchBytes;
  }

  /** True early enough for a refresh to end before rows of this time go stale. */
  isAging(asOf: number): boolean {
    const age = Date.now() - asOf;
    return age < 0 || age >= Math.max(this.maxStaleness * 0.25, this.maxStaleness * 0.75 - 2 * this.#fetchMs);
  }

  wanted(): void {
    this.#wantedAt = Date.now();
  }

  written(): void {
    if (Date.now() - this.#writtenAt >= this.#calm) this.#fetchesAmidWrites = 0;
    this.#writtenAt = Date.now();
  }

  /** `isLate` where the rows were stale on arrival. True where the last ones were too, so that going on is no use. */
  fetched(ms: number, isLate: boolean): boolean {
    this.#fetchMs = ms;
    this.#fetchesAmidWrites++;
    if (ms < this.maxStaleness / 8) this.batchBytes = Math.min(this.batchBytes * 2, this.#settings.maxBytesPerCopy);
    const isTooSlow = isLate && this.#wasLate;
    this.#wasLate = isLate;
    return isTooSlow;
  }

  succeeded(): void {
    this.#failures = this.#widenAt = 0;
  }

  /** Gives the time of the next try. */
  failed({ hasBilled, isLimit, isLoading }: Failure): number {
    const wasWidening = isLoading && this.newBytes > 0;
    if (isLimit) this.#failures = Math.max(this.#failures, DOUBLINGS_FOR_A_LIMIT);
    const longest = hasBilled ? LONGEST_BILLED_RETRY_MS : LONGEST_RETRY_MS;
    const retryAt = Date.now() + Math.min(this.#settings.retryDelay * 2 ** this.#failures++, longest);
    this.batchBytes = FIRST_BATCH_BYTES;
    if (!wasWidening) return retryAt;
    // The parts that it has are kept fresh meanwhile.
    this.#widenAt = retryAt;
    return Math.min(retryAt, Date.now() + this.#settings.retryDelay);
  }

  get #calm(): number {
    return Math.min(this.maxStaleness, CALM_MS) + this.#fetchMs;
  }
}
