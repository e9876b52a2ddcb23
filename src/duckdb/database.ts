import { setTimeout } from 'node:timers/promises';
import { DuckDBInstance, type DuckDBDataChunk } from '@duckdb/node-api';
import { quoteText } from '../sql/duckdb-types.ts';
import { isOutOfMemory } from './errors.ts';
import type { StatementQueue } from './queue.ts';
import { INDEX_MEMORY_SETTINGS, IndexBudget, IndexMemory } from './index-memory.ts';
import { Session, type Query } from './session.ts';

export interface DatabaseOptions {
  /** A file, or `:memory:`. */
  readonly path: string;
  readonly memoryLimit: number;
  readonly threads: number;
  readonly spillDir: string;
  readonly maxSpillBytes: number;
  /** The only places, beside its own file, that statements can read or write. */
  readonly allowedDirs: readonly string[];
  /** For tables that an `Upkeep` looks after: row groups are small, and no checkpoint changes a row's id. */
  readonly isLaidOut?: boolean;
  /** Runs before the instance is cut off from other files. */
  readonly setUp?: (session: Session) => Promise<void>;
}

const IDLE_SESSIONS_KEPT = 32;
/** How long new statements are held back, so that those under way can end and indexes can be unloaded. */
const DRAIN_MS = 1500;

/** One locked-down DuckDB instance and its connections. */
export class Database {
  readonly queue: StatementQueue;
  /** Asks whoever keeps a session while idle to give it back within `graceMs`. */
  onDrain: ((graceMs: number) => void) | undefined;
  readonly indexBudget: IndexBudget;
  readonly #instance: DuckDBInstance;
  readonly #idle: Session[] = [];
  readonly #busy = new Set<Session>();
  /** Only a file's indexes can be unloaded. */
  readonly #indexes: IndexMemory | undefined;
  #unloading: Promise<void> | undefined;
  #isUnloadDue = false;
  #unloads = 0;
  #closed = false;
  #onConnect: string[] = [];

  private constructor(
    instance: DuckDBInstance,
    queue: StatementQueue,
    indexes: IndexMemory | undefined,
    memoryLimit: number,
  ) {
    this.indexBudget = new IndexBudget(memoryLimit);
    this.#indexes = indexes;
    this.#instance = instance;
    this.queue = queue;
  }

  static async open(options: DatabaseOptions, queue: StatementQueue): Promise<Database> {
    const indexes = options.path === ':memory:' ? undefined : new IndexMemory(options.path, options.memoryLimit);
    const instance = await DuckDBInstance.create(options.path, {
      autoinstall_known_extensions: 'false',
      autoload_known_extensions: 'false',
      allow_community_extensions: 'false',
      allow_persistent_secrets: 'false',
      // It would hold served and uploaded files in memory after their one read.
      enable_external_file_cache: 'false',
      // With these threads, a COPY that fails or is interrupted during a write can deadlock for good.
      async_threads: '0',
      memory_limit: `${indexes?.raisedLimit ?? options.memoryLimit}B`,
      threads: String(options.threads),
      temp_directory: options.spillDir,
      ...(options.isLaidOut && { max_vacuum_tasks: '0' }),
    });
    const database = new Database(instance, queue, indexes, options.memoryLimit);
    try {
      await database.exclusive(async (session) => {
        // Replaying the log loads the indexes that it touches.
        if (await indexes?.isLarge(session)) await indexes?.unload(session);
        else if (options.isLaidOut) await indexes?.reattach(session, false);
        await indexes?.lower(session);
        await session.run(`SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'`);
        // Its work grows with the square of a row's width, and takes seconds for a few thousand columns.
        await session.run(`SET disabled_optimizers = 'projection_placement'`);
        // DuckDB ignores this limit when it is given at creation.
        await session.run(`SET max_temp_directory_size = '${options.maxSpillBytes}B'`);
        await options.setUp?.(session);
        if (indexes) {
          const settings = INDEX_MEMORY_SETTINGS.map(quoteText).join(', ');
          await session.run(`SET allowed_configs = current_setting('allowed_configs') || [${settings}]`);
        }
        await session.run(`
          SET allowed_directories = [${options.allowedDirs.map(quoteText).join(', ')}];
          SET enable_external_access = false;
          SET lock_configuration = true`);
      });
    } catch (error) {
      await database.close();
      throw error;
    }
    return database;
  }

  /** Has each connection run this first. Call while none is lent. */
  startSessionsWith(sql: string): void {
    this.#onConnect = [sql];
    for (const session of this.#idle.splice(0)) session.close();
  }

  run(query: Query | string, signal?: AbortSignal): Promise<number> {
    return this.#using(query, signal, (session) => session.run(query));
  }

  all<Row>(query: Query | string, signal?: AbortSignal): Promise<Row[]> {
    return this.retrying(() => this.#using(query, signal, (session) => session.all<Row>(query)));
  }

  async *chunks(query: Query, streaming: boolean, signal?: AbortSignal): AsyncGenerator<DuckDBDataChunk> {
    const [first, rest] = await this.retrying(async () => {
      const chunks = this.#chunks(query, streaming, signal);
      return [await chunks.next(), chunks] as const;
    });
    try {
      if (!first.done) yield first.value;
      yield* rest;
    } finally {
      await rest.return(undefined);
    }
  }

  /** Tries once more where indexes had taken the memory. The work must change nothing when it fails. */
  async retrying<T>(work: () => Promise<T>): Promise<T> {
    const unloads = this.#unloads;
    try {
      return await work();
    } catch (error) {
      if (unloads === this.#unloads || !isOutOfMemory(error)) throw error;
      return work();
    }
  }

  /** Lends a pooled connection. The work must leave nothing behind on it. */
  session<T>(work: (session: Session) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.#using('', signal, work);
  }

  /** Lends a connection that is closed afterwards, which drops its temporary tables and any open transaction. */
  exclusive<T>(work: (session: Session) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.#using({ sql: '', prelude: [] }, signal, work);
  }

  /** Commits the work, or rolls all of it back. */
  transaction<T>(work: (session: Session) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.exclusive(async (session) => {
      await session.run('BEGIN');
      const result = await work(session);
      signal?.throwIfAborted();
      // An interrupted commit would leave its outcome unknown.
      session.signal = undefined;
      await this.withHeadroom(session, () => session.run('COMMIT'));
      return result;
    }, signal);
  }

  /** For a COMMIT or CHECKPOINT, which must not run out of memory. */
  withHeadroom<T>(session: Session, commit: () => Promise<T>): Promise<T> {
    return this.#indexes ? this.#indexes.withHeadroom(session, commit) : commit();
  }

  /** Stops what is running. The file is released when the last connection has closed. */
  async close(): Promise<void> {
    this.#closed = true;
    await this.#unloading;
    for (const session of this.#idle.splice(0)) session.close();
    for (let tries = 0; this.#busy.size > 0 && tries < 200; tries++) {
      for (const session of this.#busy) session.connection.interrupt();
      await setTimeout(10);
    }
    this.#instance.closeSync();
  }

  async *#chunks(query: Query, streaming: boolean, signal?: AbortSignal): AsyncGenerator<DuckDBDataChunk> {
    const session = await this.#acquire(query.prelude, signal);
    let isFinished = !streaming;
    let failure: unknown;
    try {
      yield* session.chunks(query, streaming);
      isFinished = true;
    } catch (error) {
      throw (failure = error);
    } finally {
      // A stream that was left early keeps its transaction and memory until its connection closes.
      this.#release(session, !query.prelude && isFinished);
      if (isOutOfMemory(failure)) await this.#freeIndexMemory();
    }
  }

  async #using<T>(
    query: Query | string,
    signal: AbortSignal | undefined,
    work: (session: Session) => Promise<T>,
  ): Promise<T> {
    const prelude = typeof query === 'string' ? undefined : query.prelude;
    const session = await this.#acquire(prelude, signal);
    let failure: unknown;
    try {
      return await work(session);
    } catch (error) {
      throw (failure = error);
    } finally {
      this.#release(session, !prelude);
      if (isOutOfMemory(failure)) await this.#freeIndexMemory();
    }
  }

  async #acquire(prelude: readonly string[] | undefined, signal: AbortSignal | undefined): Promise<Session> {
    while (this.#unloading) await this.#unloading;
    signal?.throwIfAborted();
    const idle = prelude ? undefined : this.#idle.pop();
    const session = idle ?? (await this.#connect());
    // An unload may have begun while this was connecting, and it does not know of this session.
    while (this.#unloading) await this.#unloading;
    const first = idle ? [] : [...(this.#indexes?.prelude ?? []), ...this.#onConnect, ...(prelude ?? [])];
    session.signal = signal;
    this.#busy.add(session);
    try {
      if (first.length > 0) await session.run(first.join(';\n'));
    } catch (error) {
      this.#release(session, false);
      throw error;
    }
    return session;
  }

  #release(session: Session, reusable: boolean): void {
    this.#busy.delete(session);
    session.signal = undefined;
    if (reusable && !this.#closed && this.#idle.length < IDLE_SESSIONS_KEPT) this.#idle.push(session);
    else session.close();
    if (this.#busy.size === 0 && (this.#isUnloadDue || this.#indexes?.isOverLimit)) void this.#freeIndexMemory();
  }

  async #connect(): Promise<Session> {
    return new Session(await this.#instance.connect(), this.queue);
  }

  /** Never rejects: what it leaves undone is tried again when no session is at work. */
  async #freeIndexMemory(): Promise<void> {
    if (!this.#indexes || this.#closed) return;
    await (this.#unloading ??= this.#unload(this.#indexes)
      .catch(() => {})
      .finally(() => (this.#unloading = undefined)));
  }

  async #unload(indexes: IndexMemory): Promise<void> {
    const session = await this.#connect();
    try {
      this.#isUnloadDue ||= await indexes.isLarge(session).catch(isOutOfMemory);
      if (!this.#isUnloadDue) return indexes.isOverLimit ? await indexes.lower(session) : undefined;
      this.onDrain?.(DRAIN_MS / 3);
      const deadline = performance.now() + DRAIN_MS;
      while (this.#busy.size > 0 && performance.now() < deadline) await setTimeout(5);
      if (this.#busy.size > 0) return;
      // Their prepared statements hold on to the file.
      for (const idle of this.#idle.splice(0)) idle.close();
      await indexes.unload(session);
      this.#isUnloadDue = false;
      this.#unloads++;
      await indexes.lower(session);
    } finally {
      session.close();
    }
  }
}
