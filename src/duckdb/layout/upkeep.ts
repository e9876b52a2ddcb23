import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { Database } from '../database.ts';
import type { StoredTable } from '../reader/stored-table.ts';
import type { Session } from '../session.ts';
import { createIndexSql, indexBytes, indexName, ownIndexes, type OwnIndex } from './indexes.ts';
import { ROW_GROUP_SIZE, type Layout } from './layout.ts';
import { rewrite, runToSortFrom, survey, valueSql } from './runs.ts';
import { SparseIndex } from './sparse-index.ts';

/** What a write may do to a table: only add rows, also change or delete them, or also alter the table itself. */
export type WriteReach = 'append' | 'change' | 'alter';

/** Whoever owns a table, as its upkeep sees them. */
export interface UpkeepHost {
  readonly database: Database;
  /** The table as it is now, if it is still there. */
  table(): Promise<StoredTable | undefined>;
  /** Runs `work` in turn with the table's writes. */
  inTurn(signal: AbortSignal, work: () => Promise<void>): Promise<void>;
  /** Commits work that changes no value. With `renumbers`, it gives rows new ids. */
  transaction(signal: AbortSignal, renumbers: boolean, work: (session: Session) => Promise<unknown>): Promise<unknown>;
  /** Whether there is room on disk to store the rows a second time, or an index of them. */
  hasRoom?(): boolean;
  /** Reads stay right after a failure, and only run more slowly. */
  warn(error: unknown): void;
}

type LaidOutTable = StoredTable & { readonly layout: Layout };

/** Something found by a scan, and the writes that it has seen. */
interface Finding<T> {
  readonly value: T;
  readonly writes: number;
  readonly changes: number;
}

/** A chore rests this many times as long as it took, so that a table that is always written costs a tenth of a core. */
const REST_FACTOR = 9;
/** Lets a burst of writes end before the table is looked at. */
const SETTLE_MS = 200;
/** How long a write waits for a sort or an index before that is given up. */
const WRITE_PATIENCE_MS = 10_000;
/** How long work of the size that was given up is then left alone. */
const GIVEN_UP_MS = 3_600_000;
/** A scan of fewer rows costs no more than a statement does. */
const MIN_INDEXED_ROWS = 8 * ROW_GROUP_SIZE;
const SPARSE_INDEXES_KEPT = 8;
/** How long reads hold back for an order's first sparse index. Their plain statements would crowd out its building. */
const FIRST_BUILD_PATIENCE_MS = 2000;

/**
 * Keeps one table in its layout, in the background, and remembers what scans have found out about it. A finding holds
 * only until the next write, so every write must pass through `write`.
 */
export class Upkeep {
  readonly #host: UpkeepHost;
  readonly #stopping = new AbortController();
  readonly #chores = new Map<string, { readonly done: Promise<void>; isDue: boolean }>();
  readonly #sparse = new LRUCache<string, Finding<SparseIndex | undefined>>({ max: SPARSE_INDEXES_KEPT });
  #key: Finding<{ readonly columns: string; readonly isUnique: boolean }> | undefined;
  /** Each counts both the start and the end of a write. `changes` leaves out those that only add rows. */
  #writes = 0;
  #changes = 0;
  #writers = 0;
  #hasBeenTidied = false;
  #firstBuild: { readonly name: string; readonly ended: Promise<unknown> } | undefined;
  /** Stops the work that writes are waiting for. */
  #holding: AbortController | undefined;
  #givenUp = { rows: Infinity, until: 0 };

  constructor(host: UpkeepHost) {
    this.#host = host;
  }

  /** Undefined while a write is under way. Where it is the same before and after a statement, that saw no write. */
  get version(): number | undefined {
    return this.#writers > 0 ? undefined : this.#writes;
  }

  /** Call when a write begins to wait for its turn. Gives what to call once it has ended. */
  expectWrite(reach: WriteReach): () => void {
    const patience = reach === 'alter' ? 0 : WRITE_PATIENCE_MS;
    const timer = setTimeout(() => this.#holding?.abort(), patience).unref();
    return () => clearTimeout(timer);
  }

  /** Runs a write whose turn it is, on each table that it touches. */
  static async write<T>(touched: readonly (readonly [Upkeep, WriteReach])[], work: () => Promise<T>): Promise<T> {
    for (const [upkeep, reach] of touched) upkeep.#count(reach, 1);
    try {
      // DuckDB refuses most changes to an indexed table, even in the transaction that drops the index.
      for (const [upkeep, reach] of touched) if (reach === 'alter') await upkeep.#dropIndexes(upkeep.#stopping.signal);
      return await work();
    } finally {
      for (const [upkeep, reach] of touched) {
        upkeep.#count(reach, -1);
        upkeep.#tidySoon();
      }
    }
  }

  /** Call on each read. A table that was stored under another configuration is put in order after its first. */
  noteRead(): void {
    if (!this.#hasBeenTidied) this.#tidySoon();
  }

  /** Undefined where the rows are not in this order, or where that is still being found out. */
  sparseIndex(columns: readonly string[]): SparseIndex | undefined {
    const name = JSON.stringify(columns);
    const known = this.#sparse.get(name);
    if (known && known.writes === this.version) return known.value;
    // They are built one at a time, so callers cannot start a scan for each order that they can think of.
    let end = (): void => {};
    if (!known && !this.#chores.has('sparse index')) {
      const ended = new Promise<void>((resolve) => setTimeout((end = resolve), FIRST_BUILD_PATIENCE_MS).unref());
      this.#firstBuild = { name, ended };
    }
    this.#chore('sparse index', async (table, signal) => {
      const earlier = known?.changes === this.#changes ? known.value : undefined;
      const found = await this.#find(
        () => SparseIndex.build({ database: this.#host.database, table, columns, signal }, earlier),
        undefined,
      );
      this.#sparse.set(name, found);
      end();
    });
    return undefined;
  }

  /** Resolves once `sparseIndex` is worth asking again, if it has just begun its first for these columns. */
  async firstBuild(columns: readonly string[]): Promise<void> {
    if (this.#firstBuild?.name === JSON.stringify(columns)) await this.#firstBuild.ended;
  }

  /** Whether the promised key is unique now, was so before the latest writes, or is not known to be. */
  keyState(key: readonly string[]): 'unique' | 'wasUnique' | 'unproven' {
    const columns = JSON.stringify(key);
    const known = this.#key?.value.columns === columns ? this.#key : undefined;
    if (known && known.writes === this.version) return known.value.isUnique ? 'unique' : 'unproven';
    this.#chore('key', async (table, signal) => {
      const check = async (): Promise<{ columns: string; isUnique: boolean }> => ({
        columns,
        isUnique: await this.#isUnique(table, key, signal),
      });
      this.#key = await this.#find(check, { columns, isUnique: false });
    });
    return known?.value.isUnique ? 'wasUnique' : 'unproven';
  }

  /** Stops all work. What was not committed is rolled back. */
  async close(): Promise<void> {
    this.#stopping.abort();
    await Promise.all([...this.#chores.values()].map(({ done }) => done));
    this.#host.database.indexBudget.release(this);
  }

  #count(reach: WriteReach, writers: 1 | -1): void {
    this.#writers += writers;
    this.#writes++;
    if (reach !== 'append') this.#changes++;
  }

  /** A write that overlaps the scan leaves its finding out of date from the start. A scan that fails finds `otherwise`. */
  async #find<T>(scan: () => Promise<T>, otherwise: T): Promise<Finding<T>> {
    const seen = { writes: this.#writers > 0 ? -1 : this.#writes, changes: this.#changes };
    return { ...seen, value: await scan().catch(() => otherwise) };
  }

  /** Does nothing while a chore of this name works or rests, unless it `repeats`: it then runs once more afterwards. */
  #chore(
    name: string,
    work: (table: LaidOutTable, signal: AbortSignal) => Promise<void>,
    repeats: boolean = false,
  ): void {
    const { signal } = this.#stopping;
    const running = this.#chores.get(name);
    if (running) running.isDue ||= repeats;
    if (running || signal.aborted) return;
    const pause = (ms: number): Promise<void> => sleep(ms, undefined, { signal, ref: ms === 0 });
    const run = async (): Promise<void> => {
      do {
        await pause(repeats ? SETTLE_MS : 0);
        chore.isDue = false;
        const startedAt = performance.now();
        try {
          const table = await this.#host.table();
          if (table?.layout) await work(table as LaidOutTable, signal);
          else this.#forget();
        } catch (error) {
          if (!signal.aborted) this.#host.warn(error);
        }
        await pause((performance.now() - startedAt) * REST_FACTOR);
      } while (chore.isDue);
    };
    const chore = {
      isDue: false,
      done: run()
        .catch(() => {})
        .finally(() => this.#chores.delete(name)),
    };
    this.#chores.set(name, chore);
  }

  #forget(): void {
    this.#sparse.clear();
    this.#host.database.indexBudget.release(this);
  }

  /** Equal hashes are rare, so the values themselves are seldom compared. */
  async #isUnique(table: StoredTable, key: readonly string[], signal: AbortSignal): Promise<boolean> {
    const values = key.map((name) => valueSql(table, name)).join(', ');
    for (const value of [`hash(${values})`, `row(${values})`]) {
      const sql = `SELECT 1 FROM ${table.name} HAVING count(*) = count(DISTINCT ${value})`;
      if ((await this.#host.database.all(sql, signal)).length > 0) return true;
    }
    return false;
  }

  #tidySoon(): void {
    this.#hasBeenTidied = true;
    this.#chore('tidy', (table, signal) => this.#tidy(table, signal), true);
  }

  async #tidy(table: LaidOutTable, signal: AbortSignal): Promise<void> {
    const { database } = this.#host;
    const { order, indexed, primaryKey } = table.layout;
    const [count] = await database.all<{ rows: string; stored: string | null }>(
      `SELECT count(*) AS rows, max(rowid) - min(rowid) + 1 AS stored FROM ${table.name}`,
      signal,
    );
    const rows = Number(count?.rows);
    if (Number(count?.stored) < ROW_GROUP_SIZE || this.#host.hasRoom?.() === false) return;
    const maxRows = Date.now() < this.#givenUp.until ? this.#givenUp.rows / 2 : Infinity;

    let run = order.length > 0 ? runToSortFrom(await survey(database, table, order, signal), maxRows) : undefined;
    if (rows <= maxRows && (await this.#isMostlyDeleted(table, rows, Number(count?.stored), signal)))
      run = { start: 0, firstRowId: 0 };
    const moved = rows - (run?.start ?? rows);
    // A rewrite holds each row's entry in the key's index twice.
    if (
      run &&
      (!primaryKey || 2 * (await indexBytes(database, table, primaryKey, moved, signal)) <= database.indexBudget.bytes)
    ) {
      const { firstRowId } = run;
      await this.#holdingWrites(table, moved, async (stop) => {
        // Building an index anew is quicker than changing most of it.
        if (moved > rows / 2) await this.#dropIndexes(stop);
        await Upkeep.write([[this, 'change']], () =>
          this.#host.transaction(stop, true, (session) => rewrite(session, table, order, firstRowId)),
        );
      });
    }

    database.indexBudget.release(this);
    const wanted: string[] = [];
    for (const column of rows >= MIN_INDEXED_ROWS ? indexed : []) {
      if (database.indexBudget.take(this, await indexBytes(database, table, [column], rows, signal)))
        wanted.push(column);
    }
    const present = await ownIndexes(database, table, signal);
    const unwanted = present.filter(({ name }) => !wanted.some((column) => indexName(table, column) === name));
    if (unwanted.length > 0) await this.#holdingWrites(table, 0, (stop) => this.#drop(unwanted, stop));
    for (const column of rows <= maxRows ? wanted : []) {
      if (present.some(({ name }) => name === indexName(table, column))) continue;
      await this.#holdingWrites(table, rows, (stop) =>
        this.#host.transaction(stop, false, (session) => session.run(createIndexSql(table, column))),
      );
    }
  }

  /** DuckDB frees a row group only once all its rows are deleted, since moving the others would change their ids. */
  async #isMostlyDeleted(table: StoredTable, rows: number, span: number, signal: AbortSignal): Promise<boolean> {
    const isWasteful = (stored: number): boolean => stored - rows > Math.max(rows, 16 * ROW_GROUP_SIZE);
    if (!isWasteful(span)) return false;
    const [found] = await this.#host.database.all<{ groups: string }>(
      `SELECT count(DISTINCT rowid // ${ROW_GROUP_SIZE}) AS groups FROM ${table.name}`,
      signal,
    );
    return isWasteful(Number(found?.groups) * ROW_GROUP_SIZE);
  }

  /** Does work on `rows` rows in turn with the writes, unless the table has been altered since it was planned. */
  #holdingWrites(planned: StoredTable, rows: number, work: (signal: AbortSignal) => Promise<unknown>): Promise<void> {
    const { signal } = this.#stopping;
    return this.#host.inTurn(signal, async () => {
      const shapeOf = (table: StoredTable | undefined): string =>
        JSON.stringify([table?.layout, table?.columns.map(({ field, generated }) => [field.name, generated])]);
      const holding = (this.#holding = new AbortController());
      const startedAt = performance.now();
      try {
        if (shapeOf(await this.#host.table()) === shapeOf(planned))
          await work(AbortSignal.any([signal, holding.signal]));
      } catch (error) {
        if (holding.signal.aborted && performance.now() - startedAt < WRITE_PATIENCE_MS) return;
        this.#givenUp = { rows, until: Date.now() + GIVEN_UP_MS };
        throw error;
      } finally {
        this.#holding = undefined;
      }
    });
  }

  async #dropIndexes(signal: AbortSignal): Promise<void> {
    const table = await this.#host.table();
    if (table) await this.#drop(await ownIndexes(this.#host.database, table, signal), signal);
  }

  async #drop(indexes: readonly OwnIndex[], signal: AbortSignal): Promise<void> {
    if (indexes.length === 0) return;
    await this.#host.transaction(signal, false, (session) =>
      session.run(indexes.map(({ sql }) => `DROP INDEX ${sql}`).join('; ')),
    );
  }
}
