import { LRUCache } from 'lru-cache';
import { GadwallError } from '../errors.ts';

/** A statement that last took less than this may use the threads that slow statements must leave free. */
const QUICK_MS = 50;
const MAX_REMEMBERED_SQL = 4 * 2 ** 20;

/** The size of Node's thread pool. Its default is 4, which bin/gadwall.cjs raises. */
export function threadPoolSize(): number {
  return Number(process.env.UV_THREADPOOL_SIZE) || 4;
}

interface WaitingStatement {
  readonly owner: string;
  readonly isQuick: boolean;
  start(): void;
}

interface QueuedStatement {
  readonly signal?: AbortSignal;
  /** For a call that starts a read. Only such a call can be refused, so work that is under way always ends. */
  readonly sql?: string;
}

/**
 * The queue in front of DuckDB. Each call holds a thread of Node's pool until it returns, so there are three limits:
 * on all calls, which leaves threads for file and DNS work; on slow calls, which leaves threads for quick ones;
 * and on each caller's slow calls, which leaves threads for other callers. Waiting callers take turns.
 */
export class StatementQueue {
  readonly #maxRunning: number;
  readonly #maxSlow: number;
  readonly #maxSlowPerOwner: number;
  readonly #maxWaiting: number;
  readonly #owners = new WeakMap<AbortSignal, string>();
  readonly #quickSql = new LRUCache<string, true>({
    maxSize: MAX_REMEMBERED_SQL,
    sizeCalculation: (_, sql) => sql.length + 100,
  });
  /** One line for each caller and kind of call, the one served longest ago first. */
  readonly #lines = new Map<string, Set<WaitingStatement>>();
  readonly #slowByOwner = new Map<string, number>();
  #running = 0;
  #slow = 0;
  #waiting = 0;

  constructor(maxWaiting: number, poolSize: number = threadPoolSize()) {
    const threeQuarters = (count: number): number => Math.max(1, Math.floor(count * 0.75));
    this.#maxRunning = threeQuarters(poolSize);
    this.#maxSlow = threeQuarters(this.#maxRunning);
    this.#maxSlowPerOwner = Math.ceil(this.#maxSlow * 0.6);
    this.#maxWaiting = maxWaiting;
  }

  get load(): { running: number; waiting: number } {
    return { running: this.#running, waiting: this.#waiting };
  }

  /** Says whose calls carry this signal. All others count as the gateway's own. */
  assign(signal: AbortSignal, owner: string): void {
    this.#owners.set(signal, owner);
  }

  ownerOf(signal: AbortSignal | undefined): string {
    return (signal && this.#owners.get(signal)) ?? '';
  }

  async pass<T>(call: () => Promise<T>, { signal, sql }: QueuedStatement): Promise<T> {
    signal?.throwIfAborted();
    const owner = this.ownerOf(signal);
    const isQuick = sql !== undefined && this.#quickSql.has(sql);
    if (this.#canStart({ owner, isQuick })) this.#count({ owner, isQuick }, 1);
    else await this.#wait(owner, isQuick, { signal, sql });
    const startedAt = performance.now();
    try {
      return await call();
    } finally {
      if (sql !== undefined) this.#quickSql.set(sql, performance.now() - startedAt < QUICK_MS || undefined);
      this.#count({ owner, isQuick }, -1);
      this.#admit();
    }
  }

  #canStart({ owner, isQuick }: Omit<WaitingStatement, 'start'>): boolean {
    if (this.#running >= this.#maxRunning) return false;
    return isQuick || (this.#slow < this.#maxSlow && (this.#slowByOwner.get(owner) ?? 0) < this.#maxSlowPerOwner);
  }

  #count({ owner, isQuick }: Omit<WaitingStatement, 'start'>, change: 1 | -1): void {
    this.#running += change;
    if (isQuick) return;
    this.#slow += change;
    const own = (this.#slowByOwner.get(owner) ?? 0) + change;
    if (own === 0) this.#slowByOwner.delete(owner);
    else this.#slowByOwner.set(owner, own);
  }

  #wait(owner: string, isQuick: boolean, { signal, sql }: QueuedStatement): Promise<void> {
    const key = `${isQuick}${owner}`;
    const line = this.#lines.get(key) ?? new Set();
    // A caller with nothing waiting is never refused for what others have queued.
    if (sql !== undefined && this.#waiting >= this.#maxWaiting && line.size > 0) {
      const details = { hint: 'Try again shortly, with fewer reads at once.', retryAfterMs: 1000 };
      throw new GadwallError(
        'RATE_LIMITED',
        `The embedded engine is busy: ${this.#waiting} statements are waiting.`,
        details,
      );
    }
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.#waiting--;
        line.delete(turn);
        if (line.size === 0) this.#lines.delete(key);
        signal?.removeEventListener('abort', giveUp);
      };
      const giveUp = (): void => {
        leave();
        reject(signal?.reason as Error);
      };
      const start = (): void => {
        leave();
        resolve();
      };
      const turn: WaitingStatement = { owner, isQuick, start };
      this.#waiting++;
      this.#lines.set(key, line.add(turn));
      signal?.addEventListener('abort', giveUp);
    });
  }

  #admit(): void {
    for (const [key, line] of this.#lines) {
      if (this.#running >= this.#maxRunning) return;
      const [turn] = line;
      if (!turn || !this.#canStart(turn)) continue;
      // To the back, where this loop meets it again.
      this.#lines.delete(key);
      this.#lines.set(key, line);
      this.#count(turn, 1);
      turn.start();
    }
  }
}
