import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Connector } from '../connectors/connector.ts';
import type { TableInfo, TableSummary } from '../plan/catalog.ts';
import { tableId } from '../plan/ids.ts';
import type { Epochs, Place } from '../state/epochs.ts';
import type { MetadataCache } from './metadata-cache.ts';

const EPOCH_POLL_MS = 100;
const SHORTEST_POLL_MS = 1000;
const LONGEST_POLL_MS = 10_000;
/** Metadata does not show each streamed row, so a table with a streaming buffer counts as changed this often. */
const POLLS_FOR_A_BUFFER = 6;

export interface WatcherContext {
  readonly connectors: ReadonlyMap<string, Connector>;
  readonly epochs: Epochs;
  readonly metadata: MetadataCache;
  readonly logger: Logger;
  readonly stopping: AbortSignal;
}

/** A table's metadata, with an epoch and a time from just before it was fetched. */
export interface Observation {
  readonly table: TableInfo | undefined;
  readonly epoch: string | undefined;
  /** Counts only the writes that may have touched any table of the dataset, such as a script. */
  readonly wideEpoch: string | undefined;
  readonly at: number;
}

/** One poll of one table, shared by its subscribers. */
interface Watch {
  summary: TableSummary;
  readonly listeners: Set<() => void>;
  /** Resolves once there is a first observation to compare with. */
  readonly ready: Promise<unknown>;
}

/**
 * Answers "has this changed?" without a bill. Epochs show writes through the gateway, and a table's metadata shows
 * changes from outside. An epoch is undefined while a write is running. Nothing here checks a caller's permissions.
 */
export class Watcher {
  readonly #context: WatcherContext;
  readonly #pollMs: number;
  readonly #watches = new Map<string, Watch>();

  constructor(context: WatcherContext, metadataTtlMs: number) {
    this.#context = context;
    this.#pollMs = Math.max(SHORTEST_POLL_MS, Math.min(metadataTtlMs, LONGEST_POLL_MS));
  }

  /** Differs after any write through the gateway that can change the table's rows. A view can read anything in reach. */
  epochOf({ ref, kind }: TableSummary): Promise<string | undefined> {
    const { epochs, connectors } = this.#context;
    return epochs.read(kind === 'TABLE' || kind === 'SNAPSHOT' ? [ref] : projectsInReach(connectors, ref.project));
  }

  /** Differs after any write through the gateway that can add, remove or reshape a table of the project. */
  catalogEpochOf(project: string): Promise<string | undefined> {
    return this.#context.epochs.read([catalogPlace(project)]);
  }

  /** For a change of the catalog that was counted as a change of rows, such as a load that creates its table. */
  async catalogChanged(project: string): Promise<void> {
    const end = await this.#context.epochs.begin([catalogPlace(project)]);
    await end();
  }

  /** Fetches the table's metadata, past the cache. */
  async observe(summary: TableSummary): Promise<Observation> {
    const { ref } = summary;
    const at = Date.now();
    const [epoch, wideEpoch] = await Promise.all([
      this.epochOf(summary),
      this.#context.epochs.read([{ ...ref, table: '' }]),
    ]);
    return { at, epoch, wideEpoch, table: await this.#connectorOf(summary).getTable(ref) };
  }

  /** Yields the table after each change from now on. Changes that come while the consumer is busy make one event. */
  async changes({ ref, kind }: TableSummary, signal: AbortSignal): Promise<AsyncGenerator<TableSummary>> {
    signal.throwIfAborted();
    const { stopping } = this.#context;
    const watch = this.#watches.get(tableId(ref)) ?? this.#startWatch({ ref, kind });
    let hasChanged = false;
    let wake: (() => void) | undefined;
    const listener = (): void => {
      hasChanged = true;
      wake?.();
    };
    const leave = (): void => {
      signal.removeEventListener('abort', leave);
      if (watch.listeners.delete(listener) && watch.listeners.size === 0) this.#watches.delete(tableId(ref));
      wake?.();
    };
    watch.listeners.add(listener);
    signal.addEventListener('abort', leave);
    await watch.ready.catch((error: unknown) => (leave(), Promise.reject(error)));

    return (async function* () {
      try {
        for (;;) {
          if (!hasChanged && !signal.aborted) await new Promise<void>((resolve) => (wake = resolve));
          signal.throwIfAborted();
          stopping.throwIfAborted();
          hasChanged = false;
          yield watch.summary;
        }
      } finally {
        leave();
      }
    })();
  }

  #startWatch(summary: TableSummary): Watch {
    const ready = this.observe(summary).then((first) => void this.#poll(watch, first));
    const watch: Watch = { summary, listeners: new Set(), ready };
    this.#watches.set(tableId(summary.ref), watch);
    return watch;
  }

  /** Runs until the last subscriber has left or the gateway stops. */
  async #poll(watch: Watch, first: Observation): Promise<void> {
    const { stopping, metadata, logger } = this.#context;
    const { ref } = watch.summary;
    const { changesOutside } = this.#connectorOf(watch.summary).capabilities;
    const notify = (): void => watch.listeners.forEach((listener) => listener());
    let [last, polledAt, notifiedAt, hasFailed] = [first, Date.now(), Date.now(), false];
    for (;;) {
      await sleep(EPOCH_POLL_MS);
      const epoch = await this.epochOf(watch.summary);
      if (watch.listeners.size === 0 || stopping.aborted) return notify();
      const wasWritten = epoch !== undefined && epoch !== last.epoch;
      const isPollDue = Date.now() - polledAt >= this.#pollMs;
      // A write is looked into at once, unless the last look-up failed.
      if (!(wasWritten ? !hasFailed || isPollDue : isPollDue && changesOutside)) continue;
      const now = await this.observe(watch.summary).catch((err: unknown) => {
        logger.warn({ err, table: tableId(ref) }, 'A watched table could not be looked up');
      });
      [polledAt, hasFailed] = [Date.now(), !now];
      if (!now) continue;
      const isStreaming = now.table?.hasStreamingBuffer && polledAt - notifiedAt >= this.#pollMs * POLLS_FOR_A_BUFFER;
      if (isStreaming || differs(last, now, changesOutside)) {
        notifiedAt = polledAt;
        watch.summary = { ref, kind: now.table?.kind ?? watch.summary.kind };
        metadata.forget(ref);
        notify();
      }
      // A write that is still running is judged when it has ended.
      last = now.epoch === undefined ? { ...last, table: now.table } : now;
    }
  }

  #connectorOf({ ref }: TableSummary): Connector {
    return this.#context.connectors.get(ref.project) as Connector;
  }
}

/** The projects that SQL or a view in `project` can read or write, itself included. */
export function projectsInReach(connectors: ReadonlyMap<string, Connector>, project: string): Place[] {
  const reaches = (id: string): boolean => connectors.get(id)?.capabilities.reachesOtherProjects ?? false;
  return [...connectors.keys()]
    .filter((id) => id === project || (reaches(id) && reaches(project)))
    .map((id) => ({ project: id }));
}

/** No dataset has this name, so only writes to the whole project, which are DDL and scripts, touch it. */
function catalogPlace(project: string): Place {
  return { project, dataset: '' };
}

function differs(before: Observation, { table, epoch, wideEpoch }: Observation, changesOutside: boolean): boolean {
  if (!table || !before.table) return table !== before.table;
  if (stampOf(table) !== stampOf(before.table)) return true;
  if (epoch === undefined || epoch === before.epoch) return false;
  // A script may have written to other tables only. It counts unless the metadata would have shown a write to this one.
  const wouldShow = changesOutside ? showsEveryChange(table) : !table.kind.endsWith('VIEW');
  return wideEpoch === before.wideEpoch || !wouldShow;
}

/** Differs after any change of rows or schema that the table's metadata shows. */
export function stampOf(table: TableInfo): string {
  const { kind, fields, primaryKey, rowCount, hasStreamingBuffer, createdAt, modifiedAt, viewSql } = table;
  const signs = [kind, fields, primaryKey, rowCount, hasStreamingBuffer, createdAt, modifiedAt, viewSql];
  return createHash('sha256').update(JSON.stringify(signs)).digest('base64');
}

/** Whether the table's rows cannot change while its stamp stays the same. */
export function showsEveryChange({ kind, modifiedAt, hasStreamingBuffer, partitioning }: TableInfo): boolean {
  const isStored = kind === 'TABLE' || kind === 'SNAPSHOT';
  return isStored && modifiedAt !== undefined && !hasStreamingBuffer && !partitioning?.expirationMs;
}
