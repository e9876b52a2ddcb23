import { setTimeout as sleep } from 'node:timers/promises';
import type { Connector } from '../connectors/connector.ts';
import { GadwallError } from '../errors.ts';
import type { TableInfo, TableSummary } from '../plan/catalog.ts';
import { tableId, type TableRef } from '../plan/ids.ts';
import { placesBehind, showsEveryChange, stampOf } from './signs.ts';
import type { Scope } from '../execution/scope.ts';
import type { Services } from '../execution/services.ts';

const TICK_MS = 100;
const SHORTEST_POLL_MS = 1000;
const LONGEST_POLL_MS = 10_000;
/** Metadata does not show each streamed row, so a table with a streaming buffer counts as changed this often. */
const POLLS_FOR_A_BUFFER = 6;

interface TableObservation {
  readonly table: TableInfo | undefined;
  readonly epoch: string | undefined;
  /** Counts only the writes that may have touched any table, such as a script. */
  readonly wideEpoch: string | undefined;
}

/** Looks out for changes to one table, for all of its subscribers. */
class Watch {
  readonly listeners = new Set<() => void>();
  /** Resolves once there is something to compare with. */
  readonly ready: Promise<void>;
  summary: TableSummary;
  readonly #services: Services;
  readonly #connector: Connector;

  constructor(services: Services, connector: Connector, { ref, kind }: TableSummary) {
    this.#services = services;
    this.#connector = connector;
    this.summary = { ref, kind };
    this.ready = this.#look().then((first) => void this.#follow(first));
  }

  async #follow(first: TableObservation): Promise<void> {
    const { config, stopping, metadata, logger } = this.#services;
    const { ref } = this.summary;
    const pollMs = Math.max(SHORTEST_POLL_MS, Math.min(config.cache.metadataTtl, LONGEST_POLL_MS));
    let [last, polledAt, firedAt, hasFailed] = [first, Date.now(), Date.now(), false];
    for (;;) {
      await sleep(TICK_MS);
      const epoch = await this.#epoch();
      if (this.listeners.size === 0 || stopping.aborted) return this.#tell();
      const wasWritten = epoch !== undefined && epoch !== last.epoch;
      const isPollDue = Date.now() - polledAt >= pollMs;
      if (!(wasWritten ? !hasFailed || isPollDue : isPollDue && this.#connector.capabilities.changesOutside)) continue;
      const now = await this.#look().catch((err: unknown) => {
        logger.warn({ err, table: tableId(ref) }, 'A watched table could not be looked up');
      });
      [polledAt, hasFailed] = [Date.now(), !now];
      if (!now) continue;
      const isStreaming = now.table?.hasStreamingBuffer && polledAt - firedAt >= pollMs * POLLS_FOR_A_BUFFER;
      if (isStreaming || this.#differs(last, now)) {
        firedAt = polledAt;
        this.summary = { ref, kind: now.table?.kind ?? this.summary.kind };
        metadata.forget(ref);
        this.#tell();
      }
      // A write that is still under way is judged when it has ended.
      last = now.epoch === undefined ? { ...last, table: now.table } : now;
    }
  }

  #tell(): void {
    for (const listener of this.listeners) listener();
  }

  #differs(before: TableObservation, { table, epoch, wideEpoch }: TableObservation): boolean {
    if (!table || !before.table) return table !== before.table;
    if (stampOf(table) !== stampOf(before.table)) return true;
    if (epoch === undefined || epoch === before.epoch) return false;
    const wouldShow = this.#connector.capabilities.changesOutside
      ? showsEveryChange(table)
      : !table.kind.endsWith('VIEW');
    return wideEpoch === before.wideEpoch || !wouldShow;
  }

  async #look(): Promise<TableObservation> {
    const { ref } = this.summary;
    const [epoch, wideEpoch] = await Promise.all([
      this.#epoch(),
      this.#services.state.epochs.read([{ ...ref, table: '' }]),
    ]);
    return { epoch, wideEpoch, table: await this.#connector.getTable(ref) };
  }

  #epoch(): Promise<string | undefined> {
    return this.#services.state.epochs.read(placesBehind(this.#services.connectors, this.summary));
  }
}

const watchesOf = new WeakMap<Connector, Map<string, Watch>>();

/** The table, after each change from now on. Changes that come while an event is being sent make one further event. */
export async function tableChanges(scope: Scope, ref: TableRef): Promise<AsyncGenerator<TableSummary>> {
  const { services, catalog, access, signal } = scope;
  const table = await catalog.requireTable(ref);
  access.require('read', ref);
  if (access.secretsOf({ kind: 'select', from: { kind: 'table', table }, fields: [], orderBy: [] })?.rows) {
    throw new GadwallError(
      'FORBIDDEN',
      'tableChanged is not offered under a row rule: it would tell when hidden rows change.',
    );
  }
  signal.throwIfAborted();
  const connector = catalog.connector(ref.project);
  const watches = watchesOf.get(connector) ?? new Map<string, Watch>();
  const id = tableId(ref);
  const watch = watches.get(id) ?? new Watch(services, connector, table);
  watchesOf.set(connector, watches.set(id, watch));

  let hasChanged = false;
  let wake: (() => void) | undefined;
  const listener = (): void => {
    hasChanged = true;
    wake?.();
  };
  const leave = (): void => {
    signal.removeEventListener('abort', leave);
    if (watch.listeners.delete(listener) && watch.listeners.size === 0) watches.delete(id);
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
        services.stopping.throwIfAborted();
        hasChanged = false;
        yield watch.summary;
      }
    } finally {
      leave();
    }
  })();
}
