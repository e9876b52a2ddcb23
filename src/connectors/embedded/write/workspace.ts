import { randomUUID } from 'node:crypto';
import { statSync } from 'node:fs';
import type { Database } from '../../../duckdb/database.ts';
import { ClientSql } from '../../../duckdb/guard/index.ts';
import { folded } from '../../../duckdb/guard/tokens.ts';
import type { Snapshots } from '../../../duckdb/reader/snapshots.ts';
import type { Session } from '../../../duckdb/session.ts';
import { untilAborted } from '../../../until-aborted.ts';
import type { WriteContext } from '../../writes.ts';
import { EmbeddedCatalog } from '../catalog.ts';
import { renumber, type CatalogName } from '../details.ts';
import { EmbeddedReads } from '../reads.ts';
import { storePath } from '../store.ts';
import { Receipts } from './receipts.ts';
import type { Logger } from 'pino';
import type { ConfiguredUse } from '../../../duckdb/layout/layout.ts';
import { Upkeep, type WriteReach } from '../../../duckdb/layout/upkeep.ts';
import type { TableRef } from '../../../plan/ids.ts';
import type { TableDefinition } from '../structure.ts';

/** What a transaction may change: nothing that a read can see, as with a job's record; rows; or also what the catalog reports. */
type WriteEffect = 'jobs' | 'rows' | 'structure';

interface ProjectParts {
  readonly project: string;
  readonly database: Database;
  readonly dataDir: string;
  readonly snapshots: Snapshots;
  readonly memoryLimit: number;
  readonly useOf: (ref: TableRef) => ConfiguredUse;
  readonly logger?: Logger;
}

/** What a write changes. By default it may change any row. */
export interface WriteTarget extends CatalogName {
  readonly reach?: WriteReach;
}

const MAX_WAL_BYTES = 512 * 2 ** 20;

/** An embedded project, as its writes see it. While a write holds a name's lock, the catalog is right about that name. */
export class WritableProject {
  readonly project: string;
  readonly database: Database;
  readonly catalog: EmbeddedCatalog;
  readonly clientSql: ClientSql;
  readonly locks = new Locks();
  readonly receipts: Receipts;
  readonly reads: EmbeddedReads;
  /** DuckDB's write-ahead log. */
  readonly #walPath: string;
  readonly #snapshots: Snapshots;
  readonly #maxWalBytes: number;
  readonly #logger: Logger | undefined;
  /** One for each table that has been read or written, by the key of its lock. */
  readonly #upkeeps = new Map<string, Upkeep>();
  #isClosed = false;

  constructor({ project, database, dataDir, snapshots, memoryLimit, useOf, logger }: ProjectParts) {
    this.#logger = logger;
    this.project = project;
    this.database = database;
    this.catalog = new EmbeddedCatalog(database, project, useOf);
    this.clientSql = new ClientSql({ database, project });
    this.reads = new EmbeddedReads({
      database,
      catalog: this.catalog,
      clientSql: this.clientSql,
      snapshots,
      upkeepOf: (ref) => this.#upkeepOf(ref),
    });
    this.receipts = new Receipts(database);
    this.#walPath = `${storePath(dataDir, project)}.wal`;
    this.#snapshots = snapshots;
    this.#maxWalBytes = Math.min(memoryLimit / 8, MAX_WAL_BYTES);
    database.onDrain = (graceMs) => void snapshots.release(database, graceMs).catch(() => {});
  }

  /** Every write of a table or dataset comes through here, and runs under their locks. */
  async write<T>(targets: readonly WriteTarget[], signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    const touched = (): [Upkeep, WriteReach][] =>
      targets.flatMap(({ reach = 'change', ...name }) => {
        if (name.table !== undefined) return [[this.#upkeepOf(name), reach]];
        return [...this.#upkeeps].flatMap(([key, upkeep]): [Upkeep, WriteReach][] =>
          key.startsWith(lockKey(name)) ? [[upkeep, reach]] : [],
        );
      });
    const waits = touched().map(([upkeep, reach]) => upkeep.expectWrite(reach));
    const endWaits = (): void => waits.forEach((end) => end());
    return this.locks
      .hold(targets, signal, () => {
        endWaits();
        return Upkeep.write(touched(), work);
      })
      .finally(endWaits);
  }

  /** Writes rows under the table's lock, unless an earlier try took effect. Gives the number of rows affected. */
  writeOnce(table: WriteTarget, { signal, attempt }: WriteContext, write: () => Promise<number>): Promise<number> {
    return this.write([table], signal, async () => (await this.receipts.find(attempt, signal)) ?? write());
  }

  /** Commits the work, or rolls all of it back. */
  transaction<T>(
    effect: WriteEffect,
    signal: AbortSignal | undefined,
    work: (session: Session) => Promise<T>,
  ): Promise<T> {
    return this.database.exclusive(async (session) => {
      await session.run('BEGIN');
      const result = await work(session);
      await this.commit(session, effect);
      return result;
    }, signal);
  }

  /** Every commit comes through here. */
  async commit(session: Session, effect: WriteEffect): Promise<void> {
    const { signal } = session;
    // While a query is open, DuckDB keeps in memory every version of a row since it began, and its log grows in step.
    if (effect !== 'jobs' && this.#walBytes() > this.#maxWalBytes) await this.#snapshots.release(this.database);
    signal?.throwIfAborted();
    // An interrupted commit would leave its outcome unknown.
    session.signal = undefined;
    if (effect !== 'jobs') this.reads.epoch = randomUUID();
    try {
      await this.database.withHeadroom(session, () => session.run('COMMIT'));
    } finally {
      session.signal = signal;
      if (effect !== 'jobs') this.reads.epoch = randomUUID();
      if (effect === 'structure') this.forgetStructure();
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#upkeeps.values()].map((upkeep) => upkeep.close()));
  }

  #upkeepOf(name: CatalogName): Upkeep {
    const key = lockKey(name);
    const known = this.#upkeeps.get(key);
    if (known) return known;
    const upkeep: Upkeep = new Upkeep({
      database: this.database,
      table: async () => {
        const { version } = upkeep;
        const table = await this.catalog.findFolded(name);
        if (!table && version !== undefined && version === upkeep.version && this.#upkeeps.get(key) === upkeep) {
          this.#upkeeps.delete(key);
          void upkeep.close();
        }
        return table;
      },
      inTurn: (signal, work) => this.locks.hold([name], signal, work),
      transaction: async (signal, renumbers, work) => {
        const { ref } = (await this.catalog.findFolded(name)) as TableDefinition;
        await this.transaction('jobs', signal, async (session) => {
          await work(session);
          if (renumbers) await renumber(session, ref);
        }).finally(() => renumbers && this.catalog.forget());
      },
      warn: (err) => this.#logger?.warn({ err, table: key }, 'A table could not be sorted or indexed'),
    });
    this.#upkeeps.set(key, upkeep);
    if (this.#isClosed) void upkeep.close();
    return upkeep;
  }

  forgetStructure(): void {
    this.catalog.forget();
    this.clientSql.forget();
  }

  #walBytes(): number {
    return statSync(this.#walPath, { throwIfNoEntry: false })?.size ?? 0;
  }
}

function lockKey({ dataset, table = '' }: CatalogName): string {
  return folded(`${dataset}.${table}`);
}

/**
 * Lets the writes to one table, or to a dataset and all in it, take turns in the order in which they came.
 * DuckDB would fail the later of two. Each asks for all its names at once, so none can wait for another in a circle.
 */
class Locks {
  /** For each name, when the last write that asked for it will have ended. */
  readonly #lastTurns = new Map<string, Promise<unknown>>();

  async hold<T>(names: readonly CatalogName[], signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    const keys = [...new Set(names.map(lockKey))];
    const myTurn = Promise.all(keys.flatMap((key) => this.#blockersOf(key)));
    let release!: () => void;
    const released = new Promise<void>((resolve) => (release = resolve));
    const ended = myTurn.then(() => released);
    for (const key of keys) this.#lastTurns.set(key, ended);
    void ended.then(() => {
      for (const key of keys) if (this.#lastTurns.get(key) === ended) this.#lastTurns.delete(key);
    });
    try {
      await untilAborted(myTurn, signal);
      signal.throwIfAborted();
      return await work();
    } finally {
      release();
    }
  }

  #blockersOf(key: string): (Promise<unknown> | undefined)[] {
    const dataset = key.slice(0, key.indexOf('.') + 1);
    const conflicting =
      key === dataset ? [...this.#lastTurns.keys()].filter((other) => other.startsWith(key)) : [dataset, key];
    return conflicting.map((other) => this.#lastTurns.get(other));
  }
}
