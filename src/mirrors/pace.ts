import type { MirrorStoreConfig } from '../config/mirrors.ts';
import type { CopyRecord } from './copy.ts';

/** Writes this far apart are no longer a stream of them. */
const CALM_MS = 5 * 60_000;
const LONGEST_RETRY_MS = 5 * 60_000;
/** A copy that fails may have billed for most of its table. */
const LONGEST_COPY_RETRY_MS = 6 * 3600_000;
const DOUBLINGS_FOR_A_LIMIT = 6;

/** When one mirror may next ask BigQuery for anything. It keeps unattended spending in bounds. */
export class RefreshSchedule {
  readonly #settings: MirrorStoreConfig;
  readonly #maxStaleness: number;
  #wantedAt = Date.now();
  #writtenAt = 0;
  #copyMs = 0;
  /** Copies made since writes were last far apart. */
  #copiesAmidWrites = 0;
  #failures = 0;
  #retryAt = 0;

  constructor(settings: MirrorStoreConfig, maxStaleness: number) {
    this.#settings = settings;
    this.#maxStaleness = maxStaleness;
  }

  /** Nobody has lately made a read that the mirror could answer, so it is not worth a bill. */
  get isIdle(): boolean {
    return Date.now() - this.#wantedAt >= this.#settings.idleAfter;
  }

  /** Each copy amid writes doubles the quiet that the next one needs, so a steady stream soon causes none. */
  get isBackingOff(): boolean {
    const quiet = Math.min(this.#settings.writeDelay * 2 ** this.#copiesAmidWrites, this.#calm);
    return Date.now() < Math.max(this.#retryAt, this.#writtenAt + quiet);
  }

  /** Early enough for a new copy to be ready before this one goes stale. */
  isDue({ asOf, copyMs }: CopyRecord): boolean {
    const age = Date.now() - asOf;
    return age < 0 || age >= Math.max(this.#maxStaleness * 0.25, this.#maxStaleness * 0.75 - 2 * copyMs);
  }

  wanted(): void {
    this.#wantedAt = Date.now();
  }

  written(): void {
    if (Date.now() - this.#writtenAt >= this.#calm) this.#copiesAmidWrites = 0;
    this.#writtenAt = Date.now();
  }

  copied({ copyMs }: CopyRecord): void {
    this.#copyMs = copyMs;
    this.#copiesAmidWrites++;
  }

  succeeded(): void {
    this.#failures = this.#retryAt = 0;
  }

  /** `isLasting` is for a copy that ran into a limit, which the next one is likely to meet too. */
  failed(wasCopying: boolean, isLasting: boolean): void {
    if (isLasting) this.#failures = Math.max(this.#failures, DOUBLINGS_FOR_A_LIMIT);
    const longest = wasCopying ? LONGEST_COPY_RETRY_MS : LONGEST_RETRY_MS;
    this.#retryAt = Date.now() + Math.min(this.#settings.retryDelay * 2 ** this.#failures++, longest);
  }

  get #calm(): number {
    return Math.min(this.#maxStaleness, CALM_MS) + this.#copyMs;
  }
}
