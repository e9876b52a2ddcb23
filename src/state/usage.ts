import type { Logger } from 'pino';
import type { Database } from '../duckdb/database.ts';
import { OWN_SCHEMA } from '../duckdb/stored-file.ts';
import { today } from './budgets.ts';

export const USAGE_COUNTS = ['bytesBilled', 'jobs', 'reads', 'localReads'] as const;
export type UsageCount = (typeof USAGE_COUNTS)[number];

export interface UsageSource {
  readonly tenant: string | null;
  readonly role: string;
  readonly operation: string | null;
}

/** One day's counts. Each is named by the JSON of its tenant, role, operation and kind. */
export type DayCounts = Map<string, number>;

export interface UsageStore {
  add(day: string, counts: DayCounts): Promise<void>;
  read(day: string): Promise<DayCounts>;
}

export const USAGE_DAYS = 400;
export const DAY_MS = 24 * 3600_000;
const SAVE_EVERY_MS = 10_000;
/** Callers choose the names of their operations, so only this many are told apart for one tenant and role in a day. */
const MAX_OPERATIONS = 200;
const MAX_NAME_LENGTH = 128;
const OTHER_OPERATIONS = '(other)';

/** Who used what. It counts in memory, so that no request waits for it, and saves every few seconds. */
export class UsageLedger {
  readonly #store: UsageStore;
  readonly #logger: Logger;
  readonly #timer: NodeJS.Timeout;
  readonly #operations = new Map<string, Set<string | null>>();
  #unsaved = new Map<string, DayCounts>();
  #day = '';
  #saving: Promise<void> = Promise.resolve();

  constructor(store: UsageStore, logger: Logger) {
    this.#store = store;
    this.#logger = logger;
    this.#timer = setInterval(() => void this.#save(), SAVE_EVERY_MS).unref();
  }

  add({ tenant, role, operation }: UsageSource, kind: UsageCount, amount: number): void {
    const day = today();
    if (day !== this.#day) this.#operations.clear();
    this.#day = day;
    const holder = `${role}\0${tenant}`;
    const known = this.#operations.get(holder) ?? new Set();
    const name = operation?.slice(0, MAX_NAME_LENGTH) ?? null;
    if (known.size < MAX_OPERATIONS) this.#operations.set(holder, known.add(name));
    this.#count(day, JSON.stringify([tenant, role, known.has(name) ? name : OTHER_OPERATIONS, kind]), amount);
  }

  async read(day: string): Promise<(UsageSource & { kind: UsageCount; amount: number })[]> {
    await this.#save();
    return [...(await this.#store.read(day))].map(([name, amount]) => {
      const [tenant, role, operation, kind] = JSON.parse(name) as [string | null, string, string | null, UsageCount];
      return { tenant, role, operation, kind, amount };
    });
  }

  close(): Promise<void> {
    clearInterval(this.#timer);
    return this.#save();
  }

  #count(day: string, name: string, amount: number): void {
    const counts = this.#unsaved.get(day) ?? new Map<string, number>();
    this.#unsaved.set(day, counts.set(name, (counts.get(name) ?? 0) + amount));
  }

  #save(): Promise<void> {
    return (this.#saving = this.#saving.then(async () => {
      const days = this.#unsaved;
      this.#unsaved = new Map();
      for (const [day, counts] of days) {
        await this.#store.add(day, counts).catch((err: unknown) => {
          this.#logger.warn({ err }, 'Usage could not be saved, and is kept for the next try');
          for (const [name, amount] of counts) this.#count(day, name, amount);
        });
      }
    }));
  }
}

const TABLE = `${OWN_SCHEMA}.usage`;

/** The table has no key, since DuckDB would keep its index in memory. */
export async function localUsageStore(database: Database): Promise<UsageStore> {
  await database.run(`CREATE TABLE IF NOT EXISTS ${TABLE} (day VARCHAR, name VARCHAR, amount BIGINT NOT NULL)`);
  const oldest = new Date(Date.now() - USAGE_DAYS * DAY_MS).toISOString().slice(0, 10);
  await database.run({ sql: `DELETE FROM ${TABLE} WHERE day < $1`, values: [oldest] });
  return {
    async add(day, counts) {
      const rows = [...counts].map(([name, amount]) => ({ day, name, amount }));
      await database.run({
        sql: `MERGE INTO ${TABLE} AS held USING (
            SELECT unnest(CAST(CAST($1 AS JSON) AS STRUCT(day VARCHAR, name VARCHAR, amount BIGINT)[]), recursive := true)
          ) AS added ON held.day = added.day AND held.name = added.name
          WHEN MATCHED THEN UPDATE SET amount = held.amount + added.amount
          WHEN NOT MATCHED THEN INSERT`,
        values: [JSON.stringify(rows)],
      });
    },
    async read(day) {
      const query = { sql: `SELECT name, amount FROM ${TABLE} WHERE day = $1`, values: [day] };
      const rows = await database.all<{ name: string; amount: string }>(query);
      return new Map(rows.map(({ name, amount }) => [name, Number(amount)]));
    },
  };
}
