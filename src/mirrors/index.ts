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
import { originName, type CopyKind, type CopyOrigin } from './kind.ts';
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

interface Started {
  readonly context: CopyContext;
  readonly journal: Journal;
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
  #started: Started | undefined;
  #removals: Promise<void> | undefined;

  constructor(store: CopyStore) {
    this.#store = store;
  }

  /** Reopens the saved copies, removes those no longer configured, and starts copying in the background. */
  async start(services: ScopeServices, onProgress?: (line: string) => void): Promise<void> {
    const kinds = keyedKindsOf(services.config);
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
    this.history = await ReadHistory.open(services.config.dataDir, services.logger);
    const saved = await this.#store.restore([...kinds.keys()], (plan) => useOf(plan, context.services.config));
    this.#arrange([...kinds].map(([key, kind]) => new Copy(context, kind, key, saved.get(key))));
    for (const copy of this.#copies) {
      // An embedded project's files can be changed while the gateway is stopped, and show no sign of it.
      if (!services.connectors.get(copy.kind.origin.project)?.capabilities.changesOutside)
        await copy.touches.add(unknownWrite('ended'));
    }
    services.metadata.standIn = await lastKnownMetadata(context, this.#copies);
    await journal.restore();
    this.#started = { context, journal };
    for (const copy of this.#copies) copy.start();
  }

  /**
   * Checks the copies of a new configuration, and gives the step that puts them in force, which cannot fail. A copy
   * whose key is unchanged keeps its rows.
   */
  async prepare(services: ScopeServices): Promise<() => void> {
    const { context, journal } = this.#started as Started;
    const kinds = keyedKindsOf(services.config);
    if (kinds.size > 0) await this.#store.makeDirectory();
    return () => {
      context.services = services;
      const before = new Map(this.#copies.map((copy) => [copy.key, copy]));
      this.#arrange([...kinds].map(([key, kind]) => before.get(key) ?? new Copy(context, kind, key, undefined)));
      for (const copy of this.#copies) {
        if (before.delete(copy.key)) copy.reconfigure(kinds.get(copy.key) as CopyKind);
        else journal.introduce(copy);
        copy.start();
      }
      const removals = [...before.values()].map((copy) =>
        copy.remove().catch((err: unknown) => services.logger.warn({ err }, 'An old copy could not be removed')),
      );
      this.#removals = Promise.all([this.#removals, ...removals]).then(() => {});
    };
  }

  /** In place, since the journal and reads in flight hold these collections. */
  #arrange(copies: readonly Copy[]): void {
    this.#copies.splice(0, Infinity, ...copies);
    this.#byOrigin.clear();
    for (const copy of copies) {
      const name = originName(copy.kind.origin);
      this.#byOrigin.set(name, [...(this.#byOrigin.get(name) ?? []), copy]);
    }
    for (const copy of copies) if (copy.kind.servedBy === 'ROLLUP') copy.mirror = this.of(copy.kind.origin as TableRef);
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

  /** Call before a write starts. Undefined where no copies are kept. */
  async beginWrite(
    change: RequestedChange,
    places: readonly Place[],
    timeoutMs: number,
  ): Promise<RunningWrite | undefined> {
    return this.#started?.journal.begin(change, places, timeoutMs);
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

  /** The keys of the copies of all that a plan reads. */
  keysFor(plan: Select): string[] {
    return originsOf(plan).flatMap((name) => this.#byOrigin.get(name)?.map(({ key }) => key) ?? []);
  }

  stats(): MirrorStats {
    const mirrors = this.#copies.map((copy) => ({ table: copy.kind.name, ...copy.status(), ...copy.counts }));
    return { diskBytes: this.#store.usedBytes, mirrors };
  }

  /** Waits for refreshes to stop. Call once `stopping` has aborted, and before the connectors and the engine close. */
  async close(): Promise<void> {
    await Promise.allSettled([this.#removals, ...this.#copies.map((copy) => copy.close())]);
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

function keyedKindsOf(config: Config): Map<string, CopyKind> {
  return new Map(kindsOf(config).map((kind) => [keyOf(kind, config), kind]));
}

function mirroredOrigin({ table, select }: MirrorConfig, index: number, { expose, projects }: Config): CopyOrigin {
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
