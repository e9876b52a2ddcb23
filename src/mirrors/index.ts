import { createHash } from 'node:crypto';
import PQueue from 'p-queue';
import type { Config } from '../config.ts';
import type { MirrorConfig } from '../config/mirrors.ts';
import { badInput } from '../errors.ts';
import { whyNotPortable } from '../plan/coverage.ts';
import { parseTableId, tableId, type TableRef } from '../plan/ids.ts';
import { tablesOf } from '../plan/inspect.ts';
import type { Select } from '../plan/plan.ts';
import type { CallOptions, ScopeServices } from '../execution/scope.ts';
import type { Copy } from './copy.ts';
import type { MirrorContext } from './download.ts';
import { covers } from './extent.ts';
import { Mirror, type MirrorStatus } from './mirror.ts';
import { mirrorReader, type ChosenCopies } from './reader.ts';
import { MirrorStore } from './store.ts';

export type { MirrorStatus };

export interface MirrorStats {
  readonly diskBytes: number;
  /** `hits` and `misses` count the reads of the table that the mirror could and could not answer. */
  readonly mirrors: readonly (MirrorStatus & Mirror['counts'] & { readonly table: string })[];
}

export interface Mirrors {
  readonly route: ScopeServices['mirrorRoute'];
  of(ref: TableRef): Mirror | undefined;
  stats(): MirrorStats;
  /** Waits for copies to stop. Call once `stopping` has aborted, and before the connectors and the engine close. */
  close(): Promise<void>;
}

const COPIES_AT_ONCE = 2;

/** For a command that serves nothing, and so must neither bill for a copy nor remove one. */
export const NO_MIRRORS: Mirrors = {
  route: async () => undefined,
  of: () => undefined,
  stats: () => ({ diskBytes: 0, mirrors: [] }),
  close: async () => {},
};

/** Takes up the saved copies, removes those no longer configured, and starts copying. It does not wait for that. */
export async function openMirrors(services: ScopeServices, onProgress?: (line: string) => void): Promise<Mirrors> {
  const { config, engine, logger, snapshots } = services;
  const keys = config.mirrors.map((mirror, index) => keyOf(mirror, index, config));
  const store = new MirrorStore(config.dataDir, engine, logger);
  const saved = await store.restore(keys, config.mirrorStore.maxBytes);
  const byTable = new Map<string, Mirror>();

  const mirrors: Mirrors = {
    async route(plan, source, options) {
      if (plan.kind !== 'select' || !source.capabilities.changesOutside) return undefined;
      const wanted = [...new Set(tablesOf(plan).map(({ table }) => byTable.get(tableId(table.ref))))];
      let choice: ChosenCopies | undefined;
      if (wanted.length > 0 && wanted.every((mirror) => mirror !== undefined)) {
        source.precheck?.(plan);
        choice = await choose(wanted, plan, options, { database: await store.database(), snapshots });
        for (const { counts } of wanted) counts[choice ? 'hits' : 'misses']++;
      }
      // Even a table with no mirror can be sent a cursor from one that it had, or has on another replica.
      return { reader: mirrorReader(choice, source), version: choice?.version, asOf: choice?.asOf };
    },
    of: (ref) => byTable.get(tableId(ref)),
    stats: () => ({
      diskBytes: store.usedBytes,
      mirrors: [...byTable].map(([table, mirror]) => ({ table, ...mirror.recentStatus, ...mirror.counts })),
    }),
    async close() {
      await Promise.allSettled([...byTable.values()].map((mirror) => mirror.close()));
    },
  };

  const queue = new PQueue({ concurrency: COPIES_AT_ONCE });
  const context: MirrorContext = {
    services,
    store,
    signal: services.stopping,
    inTurn: (work) => queue.add(work),
    onProgress,
  };
  for (const [index, settings] of config.mirrors.entries()) {
    const key = keys[index] as string;
    const mirror = new Mirror(context, settings, key);
    byTable.set(settings.table, mirror);
    await mirror.start(saved.get(key));
  }
  return mirrors;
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
