import { DuckDBInstance, type DuckDBDataChunk } from '@duckdb/node-api';
import { quoteText } from '../plan/sql/duckdb-types.ts';
import type { Gate } from './gate.ts';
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
  /** Runs before the instance is cut off from other files. */
  readonly setUp?: (session: Session) => Promise<void>;
}

const IDLE_SESSIONS_KEPT = 32;

/** One locked-down DuckDB instance and its connections. */
export class Database {
  readonly gate: Gate;
  readonly #instance: DuckDBInstance;
  readonly #idle: Session[] = [];
  readonly #busy = new Set<Session>();
  #closed = false;

  private constructor(instance: DuckDBInstance, gate: Gate) {
    this.#instance = instance;
    this.gate = gate;
  }

  static async open(options: DatabaseOptions, gate: Gate): Promise<Database> {
    const instance = await DuckDBInstance.create(options.path, {
      autoinstall_known_extensions: 'false',
      autoload_known_extensions: 'false',
      allow_community_extensions: 'false',
      allow_persistent_secrets: 'false',
      // It would hold served and uploaded files in memory after their one read.
      enable_external_file_cache: 'false',
      // With these threads, a COPY that fails or is interrupted during a write can deadlock for good.
      async_threads: '0',
      memory_limit: `${options.memoryLimit}B`,
      threads: String(options.threads),
      temp_directory: options.spillDir,
    });
    const database = new Database(instance, gate);
    try {
      await database.exclusive(async (session) => {
        await session.run(`SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'`);
        // DuckDB ignores this limit when it is given at creation.
        await session.run(`SET max_temp_directory_size = '${options.maxSpillBytes}B'`);
        await options.setUp?.(session);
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

  run(query: Query | string, signal?: AbortSignal): Promise<number> {
    return this.#using(query, signal, (session) => session.run(query));
  }

  all<Row>(query: Query | string, signal?: AbortSignal): Promise<Row[]> {
    return this.#using(query, signal, (session) => session.all<Row>(query));
  }

  async *chunks(query: Query, streaming: boolean, signal?: AbortSignal): AsyncGenerator<DuckDBDataChunk> {
    const session = await this.#take(query.prelude, signal);
    let isFinished = !streaming;
    try {
      yield* session.chunks(query, streaming);
      isFinished = true;
    } finally {
      // A stream that was left early keeps its transaction and memory until its connection closes.
      this.#giveBack(session, !query.prelude && isFinished);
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
      await session.run('COMMIT');
      return result;
    }, signal);
  }

  /** Stops what is running. The file is released when the last connection has closed. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const session of this.#idle.splice(0)) session.close();
    for (let tries = 0; this.#busy.size > 0 && tries < 200; tries++) {
      for (const session of this.#busy) session.connection.interrupt();
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
    this.#instance.closeSync();
  }

  async #using<T>(
    query: Query | string,
    signal: AbortSignal | undefined,
    work: (session: Session) => Promise<T>,
  ): Promise<T> {
    const prelude = typeof query === 'string' ? undefined : query.prelude;
    const session = await this.#take(prelude, signal);
    try {
      return await work(session);
    } finally {
      this.#giveBack(session, !prelude);
    }
  }

  async #take(prelude: readonly string[] | undefined, signal: AbortSignal | undefined): Promise<Session> {
    signal?.throwIfAborted();
    const session = (!prelude && this.#idle.pop()) || new Session(await this.#instance.connect(), this.gate);
    session.signal = signal;
    this.#busy.add(session);
    try {
      if (prelude?.length) await session.run(prelude.join(';\n'));
    } catch (error) {
      this.#giveBack(session, false);
      throw error;
    }
    return session;
  }

  #giveBack(session: Session, reusable: boolean): void {
    this.#busy.delete(session);
    session.signal = undefined;
    if (reusable && !this.#closed && this.#idle.length < IDLE_SESSIONS_KEPT) this.#idle.push(session);
    else session.close();
  }
}
