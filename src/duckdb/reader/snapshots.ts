import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { formatBytes } from '../../config/units.ts';
import type { Database } from '../database.ts';
import type { Engine } from '../engine.ts';
import type { Relation } from '../relation.ts';
import type { TextRows } from '../text-rows.ts';
import { cursorExpired, GadwallError, hasCode } from '../../errors.ts';
import { FairCache } from '../../fair-cache.ts';
import type { SnapshotPosition } from './position.ts';
import { withinRoom, type CallContext, type Page, type PageRequest } from './reader.ts';
import { Spool, type OpenRows } from './spool.ts';

const IDLE_MS = 15 * 60_000;
const MAX_SNAPSHOTS = 1000;
/** For each caller. An unfinished query holds a connection, a transaction and perhaps a sort. */
const MAX_RUNNING = 16;
const MAX_FIRST_PAGE_BYTES = 64 * 2 ** 20;
/** How long a query waits for its reader before it goes on to disk. */
const PATIENCE_MS = 3000;
/** How long the queries that hold up a store are given to finish. */
const GRACE_MS = 5000;

export type SnapshotPage = Page<SnapshotPosition>;

interface Snapshot {
  readonly spool: Spool;
  readonly relation: Relation;
  readonly isPaged: boolean;
}

/**
 * Rows that wait for their reader: the later pages of a result with no unique key, and the rest of a stream that is
 * read slowly. A gateway has one of these, whose disk and memory are shared out among callers.
 */
export class Snapshots {
  readonly #engine: Engine;
  readonly #maxBytes: number;
  readonly #snapshots: FairCache<Snapshot>;
  readonly #firstPages = new FairCache<TextRows>({ maxSize: MAX_FIRST_PAGE_BYTES });

  constructor(engine: Engine, maxBytes: number) {
    this.#engine = engine;
    this.#maxBytes = maxBytes;
    this.#snapshots = new FairCache({
      maxSize: maxBytes,
      updateAgeOnGet: true,
      dispose: ({ spool }) => void spool.remove().catch(() => {}),
    });
  }

  /** Undefined where the page is too large to keep. */
  keepFirstPage(rows: TextRows, signal: AbortSignal): string | undefined {
    const id = randomUUID();
    const entry = {
      owner: this.#engine.queue.ownerOf(signal),
      size: rows.bytes.buffer.byteLength + 500,
      ttlMs: IDLE_MS,
    };
    return this.#firstPages.add(id, rows, entry) ? id : undefined;
  }

  keptFirstPage(id: string): TextRows {
    const rows = this.#firstPages.get(id);
    if (!rows) throw cursorExpired('its first page is no longer kept');
    return rows;
  }

  /** Begins a snapshot of what `source` reads of `relation`, and gives its first page. Only a cursor keeps it. */
  async start(relation: Relation, source: OpenRows, request: PageRequest, context: CallContext): Promise<SnapshotPage> {
    const { signal, timeoutMs } = context;
    const owner = this.#engine.queue.ownerOf(signal);
    const running = this.#snapshots.values(owner).filter(({ spool, isPaged }) => isPaged && spool.isRunning);
    for (const { spool } of running.slice(MAX_RUNNING - 1)) spool.stop();
    const { id, spool } = this.#open(relation, source, { owner, timeoutMs, isPaged: true });
    let isKept = false;
    try {
      const page = await this.page({ kind: 'snapshot', id, row: 0 }, request, signal);
      isKept = request.wantsCursors;
      return page;
    } finally {
      if (isKept) spool.readAhead();
      else this.#snapshots.delete(id);
    }
  }

  /** The page that lies `request.offset` rows past a place in a snapshot. */
  async page({ id, row }: SnapshotPosition, request: PageRequest, signal: AbortSignal): Promise<SnapshotPage> {
    const { spool, relation } = this.#get(id);
    const start = row + request.offset;
    const rows = await withinRoom(request, (maxBytes) => spool.rows(start, request.first + 1, maxBytes, signal));
    return {
      fields: relation.fields,
      rows: rows.slice(0, request.first),
      hasNext: rows.count > request.first,
      positionAfter: (index) => ({ kind: 'snapshot', id, row: start + index + 1 }),
    };
  }

  count(id: string, signal: AbortSignal): Promise<number> {
    return this.#get(id).spool.count(signal);
  }

  /** Hands on what `source` reads of `relation`, straight from the query for as long as the reader keeps up. */
  async *buffered(relation: Relation, source: OpenRows, signal: AbortSignal): AsyncGenerator<TextRows> {
    signal.throwIfAborted();
    const owner = this.#engine.queue.ownerOf(signal);
    const { id, spool } = this.#open(relation, source, { owner, timeoutMs: 0, isPaged: false });
    // A reader that has stalled never asks again.
    const remove = (): void => void this.#snapshots.delete(id);
    signal.addEventListener('abort', remove);
    try {
      for (let rows = await spool.take(); rows; rows = await spool.take()) yield rows;
    } catch (error) {
      signal.throwIfAborted();
      throw hasCode(error, 'CURSOR_EXPIRED') ? fellBehind() : error;
    } finally {
      signal.removeEventListener('abort', remove);
      remove();
    }
  }

  /** Ends every query on a database that waits for its reader: whole on disk where it can, and else by stopping it. */
  async release(database: Database, graceMs: number = GRACE_MS): Promise<void> {
    const held = this.#snapshots
      .values()
      .filter(({ spool, relation }) => relation.database === database && spool.isRunning && !spool.isAwaited);
    if (held.length === 0) return;
    const grace = sleep(graceMs, true, { ref: false });
    await Promise.all(
      held.map(async ({ spool, relation }) => {
        if ((await Promise.race([spool.fill(() => true), grace])) && !spool.isAwaited) spool.stop();
        if (!spool.isRunning) await relation.letGo?.();
      }),
    );
  }

  clear(): void {
    this.#snapshots.clear();
    this.#firstPages.clear();
  }

  #get(id: string): Snapshot {
    const snapshot = this.#snapshots.get(id);
    if (!snapshot) throw cursorExpired('its snapshot is no longer kept');
    return snapshot;
  }

  #open(
    relation: Relation,
    source: OpenRows,
    { owner, timeoutMs, isPaged }: { owner: string; timeoutMs: number; isPaged: boolean },
  ): { id: string; spool: Spool } {
    const id = randomUUID();
    // This bounds their number too. That of streams is bounded where they are admitted.
    const leastBytes = isPaged ? Math.floor(this.#maxBytes / MAX_SNAPSHOTS) : 0;
    const refusal = (): GadwallError => (isPaged ? this.#tooLarge() : fellBehind());
    const spool = new Spool({
      files: this.#engine.tempFiles(),
      timeoutMs,
      source: (stop) => {
        this.#engine.queue.assign(stop, owner);
        return source(stop);
      },
      claim: (bytes) => {
        if (!this.#snapshots.resize(id, Math.max(leastBytes, bytes))) throw refusal();
      },
    });
    const entry = { owner, size: leastBytes, ttlMs: isPaged ? IDLE_MS : 0 };
    if (!this.#snapshots.add(id, { spool, relation, isPaged }, entry)) throw refusal();

    // Nobody has asked for these rows yet, so they take only room that is plainly spare.
    const hasSpareRoom = (): boolean =>
      this.#snapshots.sizeOf(owner) < this.#maxBytes * 0.25 && this.#snapshots.size < this.#maxBytes * 0.75;
    const watch = async (): Promise<void> => {
      if (!spool.isAwaited) await spool.fill(hasSpareRoom);
      if (spool.isRunning) timer.refresh();
      else await relation.letGo?.();
    };
    const timer = setTimeout(() => void watch().catch(() => {}), PATIENCE_MS).unref();
    spool.removed.addEventListener('abort', () => clearTimeout(timer));
    return { id, spool };
  }

  #tooLarge(): GadwallError {
    const message = `Paging this far needs more than your share of the ${formatBytes(this.#maxBytes)} for snapshots.`;
    return new GadwallError('LIMIT_EXCEEDED', message, {
      hint: 'Stream the result with a subscription or downloadUrl, or page a table that has a primary key.',
    });
  }
}

function fellBehind(): GadwallError {
  return new GadwallError('LIMIT_EXCEEDED', 'The stream was read too slowly, and its other rows could not be kept.', {
    hint: 'Read faster, ask for fewer rows, download PARQUET, or raise duckdb.maxSnapshotBytes.',
  });
}
