import { createHash } from 'node:crypto';
import PQueue from 'p-queue';
import type { Config } from '../config.ts';
import type { MirrorConfig } from '../config/mirrors.ts';
import type { Connector } from '../connectors/connector.ts';
import type { Snapshots } from '../duckdb/reader/snapshots.ts';
import { badInput } from '../errors.ts';
import { whyNotPortable } from '../plan/coverage.ts';
import { parseTableId, tableId, type TableRef } from '../plan/ids.ts';
import { tablesOf } from '../plan/inspect.ts';
import type { Plan, Select } from '../plan/plan.ts';
import type { CallOptions, MirrorRoute, ScopeServices } from '../execution/scope.ts';
import type { Copy } from './copy.ts';
import type { MirrorContext } from './download.ts';
import { covers } from './extent.ts';
import { Mirror, type MirrorStatus } from './mirror.ts';
import { mirrorReader, type ChosenCopies } from './reader.ts';
import type { MirrorStore } from './store.ts';

export type { MirrorStatus };

export interface MirrorStats {
  readonly diskBytes: number;
  /** `hits` and `misses` count the reads of the table that the mirror could and could not answer. */
  readonly mirrors: readonly (MirrorStatus & Mirror['counts'] & { readonly table: string })[];
}

const COPIES_AT_ONCE = 2;

/** The mirrors of all tables. There are none before `start`, which a command that serves nothing never calls. */
export class Mirrors {
  readonly #store: MirrorStore;
  readonly #snapshots: Snapshots;
  readonly #byTable = new Map<string, Mirror>();

  constructor(store: MirrorStore, snapshots: Snapshots) {
    this.#store = store;
    this.#snapshots = snapshots;
  }

  /** Reopens the saved copies, removes those no longer configured, and starts copying in the background. */
  async start(services: ScopeServices, onProgress?: (line: string) => void): Promise<void> {
    const { config, stopping: signal } = services;
    const keys = config.mirrors.map((mirror, index) => keyOf(mirror, index, config));
    const saved = await this.#store.restore(keys, config.mirrorStore.maxBytes);
    const queue = new PQueue({ concurrency: COPIES_AT_ONCE });
    const context: MirrorContext = {
      services,
      store: this.#store,
      signal,
      inTurn: (work) => queue.add(work),
      onProgress,
    };
    for (const [index, settings] of config.mirrors.entries()) {
      const key = keys[index] as string;
      const mirror = new Mirror(context, settings, key);
      this.#byTable.set(settings.table, mirror);
      await mirror.start(saved.get(key));
    }
  }

  async route(plan: Plan, source: Connector, options: CallOptions): Promise<MirrorRoute | undefined> {
    if (plan.kind !== 'select' || !source.capabilities.changesOutside) return undefined;
    const wanted = [...new Set(tablesOf(plan).map(({ table }) => this.of(table.ref)))];
    let choice: ChosenCopies | undefined;
    if (wanted.length > 0 && wanted.every((mirror) => mirror !== undefined)) {
      source.precheck?.(plan);
      const local = { database: await this.#store.database(), snapshots: this.#snapshots };
      choice = await choose(wanted, plan, options, local);
      for (const { counts } of wanted) counts[choice ? 'hits' : 'misses']++;
    }
    // Even a table with no mirror can be sent a cursor from one that it had, or has on another replica.
    return { reader: mirrorReader(choice, source), version: choice?.version, asOf: choice?.asOf };
  }

  of(ref: TableRef): Mirror | undefined {
    return this.#byTable.get(tableId(ref));
  }

  stats(): MirrorStats {
    const mirrors = [...this.#byTable].map(([table, mirror]) => ({ table, ...mirror.recentStatus, ...mirror.counts }));
    return { diskBytes: this.#store.usedBytes, mirrors };
  }

  /** Waits for copies to stop. Call once `stopping` has aborted, and before the connectors and the engine close. */
  async close(): Promise<void> {
    await Promise.allSettled([...this.#byTable.values()].map((mirror) => mirror.close()));
  }
}

/** Changes with whatever decides a copy's rows. BigQuery's own row policies make the credentials a part of that. */
function keyOf({ table, columns, where }: MirrorConfig, index: number, { projects }: Config): string {
  const id = parseTableId(table).project;
  const project = projects[id];
  if (project?.engine !== 'bigquery') {
    throw badInput(
      `Bad configuration: mirrors.${index}.table: ${id} is not a BigQuery project of this gateway.`,
      'An embedded table needs no mirror.',
    );
  }
  const definition = JSON.stringify([table, columns, where, project.apiEndpoint, project.credentials]);
  return createHash('sha256').update(definition).digest('hex').slice(0, 32);
}

/** The mirrors' copies, where each is sure to give BigQuery's answer. */
async function choose(
  mirrors: readonly Mirror[],
  plan: Select,
  options: CallOptions,
  local: Pick<ChosenCopies, 'database' | 'snapshots'>,
): Promise<ChosenCopies | undefined> {
  const allowedMs = options.maxStalenessMs ?? Infinity;
  if (allowedMs === 0 || (options.transport ?? 'AUTO') !== 'AUTO' || whyNotPortable(plan)) return undefined;
  const current = await Promise.all(mirrors.map((mirror) => mirror.current(allowedMs)));
  // A read that finds a mirror stale still shows that the mirror is worth its upkeep.
  for (const [index, { copy, config }] of mirrors.entries()) {
    const held = current[index] ?? copy;
    if (held && !covers(held.record.extent, plan, config.table)) return undefined;
  }
  for (const { pace } of mirrors) pace.wanted();
  if (!current.every((copy) => copy !== undefined)) return undefined;
  const isGood = (copy: Copy, index: number): boolean =>
    copy.isHeld && copy.isWithin(Math.min(allowedMs, (mirrors[index] as Mirror).config.maxStaleness));
  return {
    ...local,
    copies: new Map(mirrors.map(({ config }, index) => [config.table, current[index] as Copy])),
    version: current.map(({ record }) => record.version).join(),
    asOf: Math.min(...current.map(({ record }) => record.asOf)),
    isStillGood: () => current.every(isGood),
  };
}
