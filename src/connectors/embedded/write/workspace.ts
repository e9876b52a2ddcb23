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
import type { CatalogName } from '../details.ts';
import { EmbeddedReads } from '../reads.ts';
import { storePath } from '../store.ts';
import { Receipts } from './receipts.ts';

/** What a transaction may change: the records of jobs alone, also rows, or also what the catalog reports. */
type WriteEffect = 'jobs' | 'rows' | 'structure';

/** DuckDB checkpoints at the commit that takes its log past 16 MiB. No job's record fills the gap. */
const QUIET_WAL_BYTES = 12 * 2 ** 20;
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

  constructor(project: string, database: Database, dataDir: string, snapshots: Snapshots, memoryLimit: number) {
    this.project = project;
    this.database = database;
    this.catalog = new EmbeddedCatalog(database, project);
    this.clientSql = new ClientSql({ database, project });
    this.reads = new EmbeddedReads({ database, catalog: this.catalog, clientSql: this.clientSql, snapshots });
    this.receipts = new Receipts(database);
    this.#walPath = `${storePath(dataDir, project)}.wal`;
    this.#snapshots = snapshots;
    this.#maxWalBytes = Math.min(memoryLimit / 8, MAX_WAL_BYTES);
    database.onDrain = (graceMs) => void snapshots.release(database, graceMs).catch(() => {});
    database.beforeUnload = () => void (this.reads.epoch = randomUUID());
  }

  /** Writes rows under the table's lock, unless an earlier try took effect. Gives the number of rows affected. */
  writeOnce(table: CatalogName, { signal, attempt }: WriteContext, write: () => Promise<number>): Promise<number> {
    return this.locks.hold([table], signal, async () => (await this.receipts.find(attempt, signal)) ?? write());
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

  /** Every commit comes through here. That of a job's record ends the epoch only by a checkpoint, which renumbers rows. */
  async commit(session: Session, effect: WriteEffect): Promise<void> {
    const { signal } = session;
    // While a query is open, DuckDB keeps in memory every version of a row since it began, and its log grows in step.
    if (effect !== 'jobs' && this.#walBytes() > this.#maxWalBytes) await this.#snapshots.release(this.database);
    signal?.throwIfAborted();
    // An interrupted commit would leave its outcome unknown.
    session.signal = undefined;
    const logged = this.#walBytes();
    const isQuiet = effect === 'jobs' && logged < QUIET_WAL_BYTES;
    if (!isQuiet) this.reads.epoch = randomUUID();
    try {
      await this.database.withHeadroom(session, async () => {
        await session.run('COMMIT');
        // So that the next jobs are quiet again. DuckDB may refuse while another write is open.
        if (effect === 'jobs' && !isQuiet) await session.run('CHECKPOINT').catch(() => {});
      });
    } finally {
      session.signal = signal;
      if (!isQuiet || this.#walBytes() <= logged) this.reads.epoch = randomUUID();
      if (effect === 'structure') this.forgetStructure();
    }
  }

  forgetStructure(): void {
    this.catalog.forget();
    this.clientSql.forget();
  }

  #walBytes(): number {
    return statSync(this.#walPath, { throwIfNoEntry: false })?.size ?? 0;
  }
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
    const keys = [...new Set(names.map(({ dataset, table = '' }) => folded(`${dataset}.${table}`)))];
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
