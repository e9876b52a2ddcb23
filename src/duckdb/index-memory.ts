import { parse } from 'node:path';
import { quoteName } from '../sql/duckdb-types.ts';
import type { Session } from './session.ts';
import { attachSql } from './layout/layout.ts';

/** The settings that must stay unlocked. */
export const INDEX_MEMORY_SETTINGS = ['memory_limit', 'checkpoint_on_detach'];

/** Below this share of the limit, indexes are not what leaves a statement short of memory. */
const LARGE_SHARE = 0.25;
const MIN_HEADROOM = 256 * 2 ** 20;
/** No project can have this name. */
const SPARE_CATALOG = '"$aside"';

/** The memory that the indexes which the gateway adds by itself may take, in one instance. */
export class IndexBudget {
  readonly bytes: number;
  readonly #taken = new Map<object, number>();

  constructor(memoryLimit: number) {
    this.bytes = memoryLimit * LARGE_SHARE;
  }

  /** False where too little is left. */
  take(holder: object, bytes: number): boolean {
    if ([...this.#taken.values()].reduce((sum, each) => sum + each, bytes) > this.bytes) return false;
    this.#taken.set(holder, (this.#taken.get(holder) ?? 0) + bytes);
    return true;
  }

  release(holder: object): void {
    this.#taken.delete(holder);
  }
}

/**
 * DuckDB keeps in memory each part of a key's index that it has read or written, and never evicts it. Once those parts
 * fill the limit every statement fails, and a commit or checkpoint that fails so stops the instance for good.
 */
export class IndexMemory {
  /** What holds while the file is opened, checkpointed or committed to. */
  readonly raisedLimit: number;
  /** What a new connection must run first, since a file that is attached again is no longer DuckDB's default. */
  prelude: readonly string[] = [];
  readonly #path: string;
  readonly #limit: number;
  #commits = 0;
  #isRaised = true;

  constructor(path: string, limit: number) {
    this.#path = path;
    this.#limit = limit;
    this.raisedLimit = limit + Math.max(limit, MIN_HEADROOM);
  }

  /** More was pinned than the limit allows, so it could not be put back. */
  get isOverLimit(): boolean {
    return this.#isRaised && this.#commits === 0;
  }

  async isLarge(session: Session): Promise<boolean> {
    const [held] = await session.all<{ bytes: string }>(
      `SELECT memory_usage_bytes AS bytes FROM duckdb_memory() WHERE tag = 'ART_INDEX'`,
    );
    return Number(held?.bytes) > this.#limit * LARGE_SHARE;
  }

  /** Gives a commit, and the checkpoint that it may start, room beyond the limit where indexes have taken much of it. */
  async withHeadroom<T>(session: Session, commit: () => Promise<T>): Promise<T> {
    if (!(await this.isLarge(session))) return commit();
    this.#commits++;
    try {
      await this.raise(session);
      return await commit();
    } finally {
      if (--this.#commits === 0) await this.lower(session).catch(() => {});
    }
  }

  async raise(session: Session): Promise<void> {
    this.#isRaised = true;
    await session.run(`SET memory_limit = '${this.raisedLimit}B'`);
  }

  async lower(session: Session): Promise<void> {
    await session.run(`SET memory_limit = '${this.#limit}B'`);
    // A commit that began meanwhile may have been overtaken.
    if (this.#commits > 0) await this.raise(session);
    else this.#isRaised = false;
  }

  /** Attaches the file afresh, with its log written into it and no index loaded. No other session may be at work. */
  unload(session: Session): Promise<void> {
    return this.reattach(session, true);
  }

  /** Also the only way to give a file that DuckDB opened as its default a size for its row groups. */
  async reattach(session: Session, writesLog: boolean): Promise<void> {
    const name = quoteName(parse(this.#path).name);
    const attach = attachSql(this.#path, name);
    await this.raise(session);
    this.prelude = [`USE ${name}`];
    // A session cannot detach the catalog that it uses. What a failed commit left in memory is not fit to be written,
    // so the checkpoint starts from the file and its log.
    await session.run(`
      ATTACH IF NOT EXISTS ':memory:' AS ${SPARE_CATALOG}; USE ${SPARE_CATALOG};
      SET checkpoint_on_detach = 'DISABLED'; DETACH DATABASE IF EXISTS ${name}; RESET checkpoint_on_detach`);
    if (writesLog) await session.run(`${attach}; CHECKPOINT ${name}; DETACH ${name}`);
    await session.run(`${attach}; USE ${name}; DETACH ${SPARE_CATALOG}`);
  }
}
