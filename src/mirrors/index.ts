import { createHash } from 'node:crypto';
import PQueue from 'p-queue';
import type { RequestedChange } from '../auth/access.ts';
import type { Config } from '../config.ts';
import { projectOfEntry } from '../config/expose.ts';
import type { MirrorConfig } from '../config/mirrors.ts';
import type { Connector } from '../connectors/connector.ts';
import { badInput } from '../errors.ts';
import type { CallOptions, MirrorRoute, RunningWrite, ScopeServices } from '../execution/scope.ts';
import { parseTableId, tableId, type TableRef } from '../plan/ids.ts';
import type { Plan, Select } from '../plan/plan.ts';
import type { Place } from '../state/epochs.ts';
import { ReadHistory } from './advice/history.ts';
import { choose, originsOf, type Choice } from './choice.ts';
import { Copy, type CopyContext, type CopyStatus } from './copy.ts';
import { Journal } from './journal.ts';
import { originName, type CopyKind, type Origin } from './kind.ts';
import { lastKnownMetadata } from './last-known.ts';
import { mirrorOf } from './mirror.ts';
import { asOfOf, copyReader, versionOf } from './reader.ts';
import { rollupOf } from './rollups/rollup.ts';
import { FORMAT, type CopyStore } from './store.ts';
import { unknownWrite } from './touches.ts';
import { useOf } from './mirror.ts';

export type { CopyStatus as MirrorStatus };

export interface MirrorStats {
  readonly diskBytes: number;
  /** `hits` and `misses` count the reads of the origin that the copy did and did not answer. */
  readonly mirrors: readonly (CopyStatus & Copy['counts'] & { readonly table: string })[];
}

const FETCHES_AT_ONCE = 2;

/** All local copies. There are none before `start`, which a command that serves nothing never calls. */
export class Mirrors {
  /** The reads that no copy answered. */
  history: ReadHistory | undefined;
  readonly #store: CopyStore;
  readonly #copies: Copy[] = [];
  /** By the name of their origin, in the order in which they are tried. */
  readonly #byOrigin = new Map<string, Copy[]>();
  readonly #listeners = new Set<(origin: string) => void>();
  #journal: Journal | undefined;

  constructor(store: CopyStore) {
    this.#store = store;
  }

  /** Reopens the saved copies, removes those no longer configured, and starts copying in the background. */
  async start(services: ScopeServices, onProgress?: (line: string) => void): Promise<void> {
    const kinds = new Map(kindsOf(services.config).map((kind) => [keyOf(kind, services.config), kind]));
    this.history = await ReadHistory.open(services.config.dataDir, services.logger);
    const saved = await this.#store.restore([...kinds.keys()], (plan) => useOf(plan, services.config));
    if (kinds.size === 0) return;
    const journal = new Journal(services, this.#store, this.#copies);
    const queue = new PQueue({ concurrency: FETCHES_AT_ONCE });
    const context: CopyContext = {
      services,
      store: this.#store,
      inTurn: (work) => queue.add(work),
      onChange: ({ kind }) => this.#listeners.forEach((listener) => listener(originName(kind.origin))),
      onCaughtUp: () => void journal.saveQuietly(),
      onProgress,
    };
    for (const [key, kind] of kinds) {
      const copy = new Copy(context, kind, key, saved.get(key));
      // An embedded project's files can be changed while the gateway is stopped, and show no sign of it.
      if (!services.connectors.get(kind.origin.project)?.capabilities.changesOutside)
        await copy.touches.add(unknownWrite('ended'));
      const name = originName(kind.origin);
      this.#copies.push(copy);
      this.#byOrigin.set(name, [...(this.#byOrigin.get(name) ?? []), copy]);
    }
    for (const copy of this.#copies)
      if (copy.kind.servedBy === 'ROLLUP') copy.mirror = this.of(copy.kind.origin as TableRef);
    services.metadata.standIn = await lastKnownMetadata(services, this.#store, this.#copies);
    await journal.restore();
    this.#journal = journal;
    for (const copy of this.#copies) copy.start();
  }

  /** Takes an authorised plan. Undefined for one that no copy answers, or could if there were one. */
  async route(plan: Plan, origin: Connector, options: CallOptions): Promise<MirrorRoute | undefined> {
    if (plan.kind !== 'select') return undefined;
    const route = this.#copies.length > 0 ? await this.#routeToCopies(plan, origin, options) : undefined;
    const couldBeLocal = options.maxStalenessMs !== 0 && (options.transport ?? 'AUTO') === 'AUTO';
    if (!this.history || !origin.capabilities.billed || !couldBeLocal || route?.version !== undefined) return route;
    return { reader: this.history.watch(route?.reader ?? origin), version: undefined, asOf: undefined };
  }

  async #routeToCopies(plan: Select, origin: Connector, options: CallOptions): Promise<MirrorRoute | undefined> {
    const names = originsOf(plan);
    const candidates = names.flatMap((name) => this.#byOrigin.get(name) ?? []);
    if (candidates.length === 0) return undefined;
    origin.precheck?.(plan);
    const chooseAgain = (asked: Select): Promise<Choice> => choose(this.#byOrigin, asked, options);
    const choice = await chooseAgain(plan);
    const local = choice.kind === 'local' ? choice : undefined;
    const used = [...(local?.used.values() ?? [])].map(({ copy }) => copy);
    const couldBeLocal = names.every((name) => this.#byOrigin.has(name));
    for (const copy of couldBeLocal ? candidates : []) copy.counts[used.includes(copy) ? 'hits' : 'misses']++;
    const allowedMs = options.maxStalenessMs ?? Infinity;
    const reader = copyReader({ plan, choice, chooseAgain, allowedMs, snapshots: this.#store.snapshots }, origin);
    return { reader, version: local && versionOf(local), asOf: local && asOfOf(local) };
  }

  /** Call before a write starts. Undefined where it can reach no copy. */
  async beginWrite(
    change: RequestedChange,
    places: readonly Place[],
    timeoutMs: number,
  ): Promise<RunningWrite | undefined> {
    return this.#journal?.begin(change, places, timeoutMs);
  }

  /**
   * Calls `listener`, with a table's id or a SELECT's name, each time that the rows of a copy of it have changed and can
   * be read. It asks BigQuery nothing. Call the result to stop listening.
   */
  onChange(listener: (origin: string) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** The table's mirror. */
  of(ref: TableRef): Copy | undefined {
    return this.#byOrigin.get(tableId(ref))?.find(({ kind }) => kind.servedBy === 'MIRROR');
  }

  rollupsOf(ref: TableRef): Copy[] {
    return this.#byOrigin.get(tableId(ref))?.filter(({ kind }) => kind.servedBy === 'ROLLUP') ?? [];
  }

  stats(): MirrorStats {
    const mirrors = this.#copies.map((copy) => ({ table: copy.kind.name, ...copy.status(), ...copy.counts }));
    return { diskBytes: this.#store.usedBytes, mirrors };
  }

  /** Waits for refreshes to stop. Call once `stopping` has aborted, and before the connectors and the engine close. */
  async close(): Promise<void> {
    await Promise.allSettled(this.#copies.map((copy) => copy.close()));
    await Promise.all([this.#store.close(), this.history?.save()]);
  }
}

/** The configured copies, in the order in which they are tried. */
export function kindsOf(config: Config): CopyKind[] {
  const rollups = config.rollups.map(rollupOf);
  for (const [index, { origin }] of rollups.entries()) {
    if (Object.hasOwn(config.projects, origin.project)) continue;
    throw badInput(`Bad configuration: rollups.${index}.table: ${origin.project} is not a project of this gateway.`);
  }
  const mirrors = config.mirrors.map((mirror, index) => mirrorOf(mirror, mirroredOrigin(mirror, index, config)));
  return [...rollups, ...mirrors];
}

function mirroredOrigin({ table, select }: MirrorConfig, index: number, { expose, projects }: Config): Origin {
  const bad = (problem: string, hint?: string): Error =>
    badInput(`Bad configuration: mirrors.${index}.${select ? 'select' : 'table'}: ${problem}.`, hint);
  const entry = expose.find(({ name, sql }) => sql !== undefined && name === select);
  if (select && !entry) throw bad(`no SELECT is exposed as ${select}`);
  if (Object.keys(entry?.params ?? {}).length > 0)
    throw bad(`${select} has parameters, so it has no one result to copy`);
  const origin = entry ? { project: projectOfEntry(entry), select: select as string } : parseTableId(table as string);
  if (projects[origin.project]?.engine === 'bigquery') return origin;
  throw bad(`${origin.project} is not a BigQuery project of this gateway`, 'An embedded table needs no mirror.');
}

/** Changes with whatever decides a copy's rows. BigQuery's own row policies make the credentials a part of that. */
function keyOf({ origin, identity }: CopyKind, { projects }: Config): string {
  const project = projects[origin.project];
  const reader = project?.engine === 'bigquery' && [project.apiEndpoint, project.credentials];
  return createHash('sha256')
    .update(JSON.stringify([FORMAT, originName(origin), identity, reader]))
    .digest('hex')
    .slice(0, 32);
}
