import type {
  DuckDBConnection,
  DuckDBDataChunk,
  DuckDBPreparedStatement,
  DuckDBResult,
  DuckDBType,
  DuckDBValue,
} from '@duckdb/node-api';
import { LRUCache } from 'lru-cache';
import type { StatementQueue } from './queue.ts';

/** One statement. Without `types`, each value's type is inferred. */
export interface Query {
  readonly sql: string;
  readonly values?: DuckDBValue[] | Record<string, DuckDBValue>;
  readonly types?: DuckDBType[] | Record<string, DuckDBType>;
  /** Statements that prepare a connection for this one, which is then used for nothing else. */
  readonly prelude?: readonly string[];
}

export interface NativeColumn {
  readonly name: string;
  readonly type: DuckDBType;
}

const INTERRUPT_REPEAT_MS = 10;
const PREPARED_STATEMENTS_KEPT = 64;

/** One connection, which runs one thing at a time. It throws DuckDB's own errors, or the signal's reason. */
export class Session {
  readonly connection: DuckDBConnection;
  /** Set by whoever holds the session. */
  signal: AbortSignal | undefined;
  readonly #queue: StatementQueue;
  readonly #prepared = new LRUCache<string, DuckDBPreparedStatement>({
    max: PREPARED_STATEMENTS_KEPT,
    dispose: (statement) => statement.destroySync(),
  });

  constructor(connection: DuckDBConnection, queue: StatementQueue) {
    this.connection = connection;
    this.#queue = queue;
  }

  /** Runs a statement for its effect, and gives the number of rows that it changed. */
  async run(query: Query | string): Promise<number> {
    const { sql, values, types } = typeof query === 'string' ? ({ sql: query } as Query) : query;
    const result = await this.call(() => this.connection.run(sql, values, types));
    try {
      return result.rowsChanged;
    } finally {
      result.closeSync();
    }
  }

  /** A small result as objects, for metadata. BIGINT comes as a string, a list as an array. */
  async all<Row>(query: Query | string): Promise<Row[]> {
    const result = await this.#execute(typeof query === 'string' ? { sql: query } : query, false);
    try {
      return (await result.getRowObjectsJson()) as Row[];
    } finally {
      result.closeSync();
    }
  }

  /** A result's columns, without running it. */
  async describe(sql: string): Promise<NativeColumn[]> {
    const statement = await this.call(() => this.connection.prepare(sql));
    try {
      return Array.from({ length: statement.columnCount }, (_, index) => ({
        name: statement.columnName(index),
        type: statement.columnType(index),
      }));
    } finally {
      statement.destroySync();
    }
  }

  /**
   * A result, chunk by chunk. Each chunk is freed when the next is asked for.
   * A result known to be small comes faster without `streaming`: it then needs one call to another thread.
   */
  async *chunks(query: Query, streaming: boolean): AsyncGenerator<DuckDBDataChunk> {
    const result = await this.#execute(query, streaming);
    try {
      for (let index = 0; ; index++) {
        const chunk = streaming ? await this.call(() => result.fetchChunk()) : storedChunk(result, index);
        if (!chunk || chunk.rowCount === 0) return;
        try {
          yield chunk;
        } finally {
          // The garbage collector cannot see a chunk's native memory.
          chunk.reset();
        }
      }
    } finally {
      result.closeSync();
    }
  }

  /** Makes a call on this connection through the queue, and interrupts it when the signal aborts. */
  call<T>(native: () => Promise<T>, sql?: string): Promise<T> {
    const { signal } = this;
    return this.#queue.pass(
      async () => {
        signal?.throwIfAborted();
        let repeat: NodeJS.Timeout | undefined;
        // An interrupt is lost if the statement has not started yet.
        const interrupt = (): void =>
          void (repeat = setInterval(() => this.connection.interrupt(), INTERRUPT_REPEAT_MS));
        signal?.addEventListener('abort', interrupt);
        try {
          return await native();
        } catch (error) {
          signal?.throwIfAborted();
          throw error;
        } finally {
          signal?.removeEventListener('abort', interrupt);
          clearInterval(repeat);
        }
      },
      { signal, sql },
    );
  }

  close(): void {
    this.#prepared.clear();
    this.connection.closeSync();
  }

  #execute({ sql, values, types }: Query, streaming: boolean): Promise<DuckDBResult> {
    return this.call(async () => {
      let statement = this.#prepared.get(sql);
      if (!statement) this.#prepared.set(sql, (statement = await this.connection.prepare(sql)));
      if (values) statement.bind(values, types);
      return streaming ? statement.stream() : statement.run();
    }, sql);
  }
}

function storedChunk(result: DuckDBResult, index: number): DuckDBDataChunk | undefined {
  const stored = result as Awaited<ReturnType<DuckDBPreparedStatement['run']>>;
  return index < stored.chunkCount ? stored.getChunk(index) : undefined;
}
