import type { Database } from '../../../duckdb/database.ts';
import type { Session } from '../../../duckdb/session.ts';
import type { Attempt } from '../../writes.ts';
import { RECEIPT_LIFETIME_MS, RECEIPTS_TABLE } from '../store.ts';

const TIDY_EVERY_MS = 3_600_000;

/** A receipt is committed with its rows, so a retry after a crash can tell whether they are there. */
export class Receipts {
  readonly #database: Database;
  #tidiedAt = 0;

  constructor(database: Database) {
    this.#database = database;
  }

  /** How many rows an earlier try affected, where one took effect. Only a retry pays for this scan. */
  async find(attempt: Attempt | undefined, signal: AbortSignal): Promise<number | undefined> {
    if (!attempt || attempt.isFirst) return undefined;
    const sql = `SELECT affected_rows AS affected FROM ${RECEIPTS_TABLE} WHERE attempt = $1`;
    const [receipt] = await this.#database.all<{ affected: string }>({ sql, values: [attempt.id] }, signal);
    return receipt && Number(receipt.affected);
  }

  async save(session: Session, attempt: string, affected: number): Promise<void> {
    const now = Date.now();
    if (now - this.#tidiedAt > TIDY_EVERY_MS) {
      this.#tidiedAt = now;
      await session.run(`DELETE FROM ${RECEIPTS_TABLE} WHERE written_at < ${now - RECEIPT_LIFETIME_MS}`);
    }
    await session.run({ sql: `INSERT INTO ${RECEIPTS_TABLE} VALUES ($1, ${affected}, ${now})`, values: [attempt] });
  }
}
