import type { Database } from '../duckdb/database.ts';
import { OWN_SCHEMA } from '../duckdb/stored-file.ts';

/** What is known of the write that a key stands for. */
export interface KeyRecord {
  /** A hash of its arguments. */
  readonly request: string;
  /** What the connector knows it by. */
  readonly attemptId: string;
  /** Left by a try whose outcome may not be known. */
  readonly note?: string;
  /** Set once it has succeeded. */
  readonly result?: unknown;
}

export type KeyWork<T> = (record: KeyRecord | undefined, save: (record: KeyRecord) => Promise<void>) => Promise<T>;

export interface IdempotencyKeys {
  /** Runs `work` when no other holds the key. What it saves is durable. */
  hold<T>(id: string, signal: AbortSignal, work: KeyWork<T>): Promise<T>;
}

export const KEY_LIFETIME_MS = 24 * 3600_000;
export const KEYS_TABLE = `${OWN_SCHEMA}.idempotency_keys`;
const PRUNE_EVERY_MS = 600_000;

export class LocalIdempotencyKeys implements IdempotencyKeys {
  readonly #database: Database;
  readonly #holders = new Map<string, Promise<unknown>>();
  #prunedAt = 0;

  constructor(database: Database) {
    this.#database = database;
  }

  async hold<T>(id: string, signal: AbortSignal, work: KeyWork<T>): Promise<T> {
    const run = async (): Promise<T> => {
      signal.throwIfAborted();
      return work(await this.#load(id), (record) => this.#save(id, record));
    };
    const turn = (this.#holders.get(id) ?? Promise.resolve()).then(run, run);
    this.#holders.set(id, turn);
    try {
      return await turn;
    } finally {
      if (this.#holders.get(id) === turn) this.#holders.delete(id);
    }
  }

  async #load(id: string): Promise<KeyRecord | undefined> {
    if (Date.now() - this.#prunedAt > PRUNE_EVERY_MS) {
      this.#prunedAt = Date.now();
      await this.#database.run({
        sql: `DELETE FROM ${KEYS_TABLE} WHERE saved_at < $1`,
        values: [BigInt(Date.now() - KEY_LIFETIME_MS)],
      });
    }
    const [row] = await this.#database.all<{ record: string }>({
      sql: `SELECT record FROM ${KEYS_TABLE} WHERE id = $1`,
      values: [id],
    });
    return row && (JSON.parse(row.record) as KeyRecord);
  }

  async #save(id: string, record: KeyRecord): Promise<void> {
    await this.#database.run({
      sql: `INSERT OR REPLACE INTO ${KEYS_TABLE} VALUES ($1, $2, $3)`,
      values: [id, JSON.stringify(record), BigInt(Date.now())],
    });
  }
}
