import type { Logger } from 'pino';
import type { Database } from '../duckdb/database.ts';
import { OWN_SCHEMA } from '../duckdb/stored-file.ts';

/** One daily allowance of billed bytes. */
export interface Account {
  readonly id: string;
  readonly limit: number;
}

export interface AccountBalance {
  readonly account: Account;
  readonly left: number;
  /** Reserved by work that should soon settle, and so may come back. */
  readonly pending: number;
}

/** Bytes set aside in some accounts. They count as spent unless they are settled. */
export interface BudgetHold {
  readonly id: string;
  readonly day: string;
  readonly accounts: readonly Account[];
  readonly bytes: number;
}

/** Bytes spent for each UTC day. The last three methods never reject: the work that they record has been done. */
export interface Budgets {
  /** Takes from every account; or, where one falls short, from none, and gives how they all stand. */
  reserve(hold: BudgetHold): Promise<AccountBalance[] | undefined>;
  standings(day: string, accounts: readonly Account[]): Promise<AccountBalance[]>;
  /** Puts the bill in the place of the hold, whatever the limits. At most once for a hold. */
  settle(hold: BudgetHold, billed: number): Promise<void>;
  /** The hold may never be settled: it is pending for a moment more. */
  abandon(hold: BudgetHold): Promise<void>;
  /** Adds bytes that were never reserved, whatever the limits. */
  charge(day: string, accounts: readonly Account[], bytes: number): Promise<void>;
}

/** How long a hold is pending: at most, and once it has been abandoned. */
export const PENDING_MS = 30_000;
export const ABANDONED_MS = 2000;

export function today(): string {
  return new Date().toISOString().slice(0, 10);
}

interface Spending {
  readonly day: string;
  readonly account: string;
  bytes: number;
}

/** Decides in memory, and has each change on disk before it answers. */
export class LocalBudgets implements Budgets {
  readonly #database: Database;
  readonly #logger: Logger;
  readonly #spending = new Map<string, Spending>();
  /** With the time at which each stops being pending. */
  readonly #pending = new Map<BudgetHold, number>();
  readonly #unsaved = new Set<Spending>();
  #saving: Promise<void> = Promise.resolve();
  #latestDay = '';

  private constructor(database: Database, logger: Logger) {
    this.#database = database;
    this.#logger = logger;
  }

  static async load(database: Database, logger: Logger): Promise<LocalBudgets> {
    const budgets = new LocalBudgets(database, logger);
    await database.run({ sql: `DELETE FROM ${OWN_SCHEMA}.spending WHERE day <> $1`, values: [today()] });
    for (const row of await database.all<Record<keyof Spending, string>>(`FROM ${OWN_SCHEMA}.spending`)) {
      budgets.#of(row.day, row.account).bytes = Number(row.bytes);
    }
    return budgets;
  }

  async reserve(hold: BudgetHold): Promise<AccountBalance[] | undefined> {
    const { day, accounts, bytes } = hold;
    const standings = this.#standings(day, accounts);
    if (standings.some(({ left }) => left < bytes)) return standings;
    this.#pending.set(hold, Date.now() + PENDING_MS);
    try {
      await this.#add(day, accounts, bytes);
    } catch (error) {
      await this.settle(hold, 0);
      throw error;
    }
    return undefined;
  }

  async standings(day: string, accounts: readonly Account[]): Promise<AccountBalance[]> {
    return this.#standings(day, accounts);
  }

  settle(hold: BudgetHold, billed: number): Promise<void> {
    this.#pending.delete(hold);
    return this.charge(hold.day, hold.accounts, billed - hold.bytes);
  }

  async abandon(hold: BudgetHold): Promise<void> {
    const until = this.#pending.get(hold);
    if (until) this.#pending.set(hold, Math.min(until, Date.now() + ABANDONED_MS));
  }

  charge(day: string, accounts: readonly Account[], bytes: number): Promise<void> {
    return this.#add(day, accounts, bytes).catch((err: unknown) =>
      this.#logger.warn({ err }, 'Spending could not be saved'),
    );
  }

  async #add(day: string, accounts: readonly Account[], bytes: number): Promise<void> {
    if (bytes === 0) return;
    for (const { id } of accounts) {
      const spending = this.#of(day, id);
      spending.bytes = Math.max(0, spending.bytes + bytes);
      this.#unsaved.add(spending);
    }
    // Changes made while one save runs all go in the next.
    const save = (): Promise<void> => this.#save();
    await (this.#saving = this.#saving.then(save, save));
  }

  #standings(day: string, accounts: readonly Account[]): AccountBalance[] {
    const now = Date.now();
    for (const [hold, until] of this.#pending) if (until <= now) this.#pending.delete(hold);
    const holds = [...this.#pending.keys()].filter((hold) => hold.day === day);
    return accounts.map((account) => ({
      account,
      left: Math.max(0, account.limit - (this.#spending.get(day + account.id)?.bytes ?? 0)),
      pending: holds.reduce(
        (sum, hold) => sum + (hold.accounts.some(({ id }) => id === account.id) ? hold.bytes : 0),
        0,
      ),
    }));
  }

  #of(day: string, account: string): Spending {
    if (day > this.#latestDay) {
      this.#latestDay = day;
      this.#spending.clear();
    }
    const spending = this.#spending.get(day + account) ?? { day, account, bytes: 0 };
    this.#spending.set(day + account, spending);
    return spending;
  }

  async #save(): Promise<void> {
    const rows = [...this.#unsaved];
    if (rows.length === 0) return;
    this.#unsaved.clear();
    try {
      await this.#database.run({
        sql: `INSERT OR REPLACE INTO ${OWN_SCHEMA}.spending
          SELECT unnest(CAST(CAST($1 AS JSON) AS STRUCT(day VARCHAR, account VARCHAR, bytes BIGINT)[]), recursive := true)`,
        values: [JSON.stringify(rows)],
      });
    } catch (error) {
      for (const row of rows) this.#unsaved.add(row);
      throw error;
    }
  }
}
