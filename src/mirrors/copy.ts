import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import PQueue from 'p-queue';
import type { RequestedChange } from '../auth/access.ts';
import { ADMIN } from '../auth/policy.ts';
import { projectsInReach, stampOf } from '../catalog/watcher.ts';
import type { Connector } from '../connectors/connector.ts';
import { engineError } from '../duckdb/errors.ts';
import type { CallContext } from '../duckdb/reader/reader.ts';
import { streamOf } from '../duckdb/relation.ts';
import { GadwallError, hasCode, type ErrorCode } from '../errors.ts';
import { accountsOf } from '../execution/budgets/accounts.ts';
import { BudgetMeter } from '../execution/budgets/meter.ts';
import { beginCall, newUsage } from '../execution/call.ts';
import { openScope, type ScopeServices, type WriteOutcome } from '../execution/scope.ts';
import { whyNotPortable } from '../plan/coverage.ts';
import type { TableRef } from '../plan/ids.ts';
import type { Select } from '../plan/plan.ts';
import { today } from '../state/budgets.ts';
import type { Place } from '../state/epochs.ts';
import { untilAborted } from '../until-aborted.ts';
import { originName, type CopyKind, type CopyPlan } from './kind.ts';
import { lookAt, type Look, type Looker } from './look.ts';
import { fetchRows, type LocalRows, type Refresh, type Update } from './refresh.ts';
import { Schedule } from './schedule.ts';
import type { CopyStore } from './store.ts';
import type { CopyRecord, CopyTable } from './table.ts';
import { insertedRows, reaches, touchOf, Touches, unknownWrite, type Touch } from './touches.ts';

/** What all copies share. */
export interface CopyContext {
  /** Those of the latest configuration. */
  services: ScopeServices;
  readonly store: CopyStore;
  /** Runs a billed refresh when its turn has come. */
  inTurn<T>(work: () => Promise<T>): Promise<T>;
  /** Called when a copy's rows have changed. */
  onChange(copy: Copy): void;
  /** Called when a copy has fetched writes that it lacked. */
  onCaughtUp(): void;
  readonly onProgress?: (line: string) => void;
}

/** What a copy is doing. Whether it answers reads depends only on its rows, their age and the writes that they lack. */
type CopyState =
  /** Until its rows near `maxStaleness`, a write calls for a refresh, or it has older parts to fetch. */
  | { readonly kind: 'resting' }
  | { readonly kind: 'refreshing'; readonly done: Promise<void> }
  /** Only a billed refresh can help, and no read has wanted the copy lately. */
  | { readonly kind: 'idle' }
  | { readonly kind: 'retrying'; readonly at: number };

/** `due` is the copy's own upkeep. The others are asked for, and bill whether or not the copy is idle. */
export type Reason = 'due' | 'changes' | 'all';

export interface CopyStatus {
  readonly state: 'LOADING' | 'FRESH' | 'STALE' | 'FAILED';
  readonly asOf?: number;
  readonly rowCount?: number;
  readonly byteCount?: number;
  /** The lowest value of the partition column or shard suffix that is held, where older ones are not. */
  readonly coveredFrom?: string;
  /** By refreshes, since the gateway started. */
  readonly bytesBilled?: number;
  /** Why the latest refresh failed. */
  readonly error?: string;
}

type Fetch = Pick<Refresh, 'look' | 'held' | 'depth' | 'hasInserts' | 'written' | 'allowance' | 'local'>;
type NewRecord = Omit<CopyRecord, keyof Update['facts']>;

const LONGEST_TICK_MS = 250;
const PROGRESS_MS = 2000;
const HINTS: Partial<Record<ErrorCode, string>> = {
  COST_LIMIT:
    "A refresh must fit mirrorStore.maxBytesPerCopy, and mirrorStore.budgetShare of the project's bytesPerDay.",
  TIMEOUT: 'Mirror fewer columns or rows, or raise mirrorStore.copyTimeout.',
};

/** The local rows of one plan, and their upkeep. */
export class Copy {
  kind: CopyKind;
  /** Names its file. */
  readonly key: string;
  readonly touches: Touches = new Touches();
  readonly schedule: Schedule;
  readonly counts = { hits: 0, misses: 0, copies: 0, failures: 0, bytesBilled: 0 };
  table: CopyTable | undefined;
  /** For a rollup: the mirror of its table, from which it is built where that holds all the rows that it needs. */
  mirror: Copy | undefined;
  readonly #context: CopyContext;
  readonly #connector: Connector;
  /** Changes to the table, one at a time. */
  readonly #changes = new PQueue({ concurrency: 1 });
  readonly #requests = new Map<Reason, Promise<void>>();
  readonly #removed = new AbortController();
  /** Aborts when the gateway stops, or the copy leaves the configuration. */
  readonly #stopping: AbortSignal;
  /** What the configuration says of its plan, beyond its key. */
  #definition: unknown;
  #isRedefined = false;
  #state: CopyState = { kind: 'resting' };
  #failure: GadwallError | undefined;
  #skipsComputed = false;
  /** At the latest tick. */
  #epoch: string | undefined;
  #ticking: Promise<void> | undefined;

  constructor(context: CopyContext, kind: CopyKind, key: string, table: CopyTable | undefined) {
    this.#context = context;
    this.kind = kind;
    this.key = key;
    this.table = table;
    this.#stopping = AbortSignal.any([context.services.stopping, this.#removed.signal]);
    this.#definition = this.#definitionNow();
    this.#connector = context.services.connectors.get(kind.origin.project) as Connector;
    this.schedule = new Schedule(context.services.config.mirrorStore, kind.settings.maxStaleness);
  }

  /** Only the first call counts. */
  start(): void {
    this.#ticking ??= this.#tickUntilStopped();
  }

  /** Takes the settings of a new configuration, in which it has the same key. The rows stay. */
  reconfigure(kind: CopyKind): void {
    const before = [this.#definition, this.kind.settings];
    this.kind = kind;
    this.schedule.maxStaleness = kind.settings.maxStaleness;
    this.#definition = this.#definitionNow();
    if (!isDeepStrictEqual(before[0], this.#definition)) [this.#isRedefined, this.#skipsComputed] = [true, false];
    // The new settings may be the cure.
    if (this.#state.kind === 'retrying' && !isDeepStrictEqual(before, [this.#definition, kind.settings]))
      this.#state = { kind: 'retrying', at: 0 };
  }

  /** Stops it for good. Its file goes when the reads that have it open have ended. */
  async remove(): Promise<void> {
    // It hears of no more writes, so from this moment it must answer nothing.
    void this.touches.add(unknownWrite('running'));
    this.#removed.abort(new GadwallError('ABORTED', 'The copy has been removed from the configuration.'));
    await this.#stopped();
    await this.#drop();
  }

  /** Call once the gateway is stopping. */
  async close(): Promise<void> {
    await this.#stopped();
    await this.table?.close();
    await this.#changes.onIdle();
  }

  /**
   * Counts the writes of all replicas, which leave no touch here. It is undefined while one runs, and always empty
   * where this gateway is alone.
   */
  async sharedEpoch(): Promise<string | undefined> {
    const { config, watcher } = this.#context.services;
    if (!config.redis) return '';
    const { origin } = this.kind;
    if ('select' in origin) return watcher.epochOf({ ref: { ...origin, dataset: '', table: '' }, kind: 'VIEW' });
    return watcher.epochOf({ ref: origin, kind: this.table?.record.table?.kind ?? 'TABLE' });
  }

  isFresh(allowedMs: number = Infinity): boolean {
    const age = Date.now() - (this.table?.record.asOf ?? -Infinity);
    // A clock that was set back leaves the age unknown.
    return age >= 0 && age < Math.min(allowedMs, this.kind.settings.maxStaleness);
  }

  /** Without `epoch`, it can lag a moment behind another replica's write. */
  status({ epoch }: { epoch: string | undefined } = { epoch: this.#epoch }): CopyStatus {
    const { record, contents, file } = this.table ?? {};
    const error = this.#failure && [this.#failure.message, this.#failure.details.hint].filter(Boolean).join(' ');
    const isCurrent = this.isFresh() && record?.epoch === epoch && !this.touches.affect(undefined);
    return {
      state: isCurrent && record?.isComplete ? 'FRESH' : error ? 'FAILED' : record?.isComplete ? 'STALE' : 'LOADING',
      asOf: record?.asOf,
      rowCount: contents?.rowCount,
      byteCount: file?.byteCount,
      coveredFrom: record?.from,
      bytesBilled: this.counts.bytesBilled,
      error,
    };
  }

  /** Makes a refresh that begins after this call, and fetches all older parts too. Calls that wait together share one. */
  refreshNow(reason: Exclude<Reason, 'due'>): Promise<void> {
    this.schedule.wanted();
    const request = async (): Promise<void> => {
      do await (this.#state.kind === 'refreshing' ? this.#state.done.catch(() => {}) : undefined);
      while (this.#state.kind === 'refreshing');
      this.#requests.delete(reason);
      return this.#refresh(reason);
    };
    if (!this.#requests.has(reason)) this.#requests.set(reason, request());
    return this.#requests.get(reason) as Promise<void>;
  }

  isReachedBy(places: readonly Place[]): boolean {
    const { origin } = this.kind;
    if (!('select' in origin) && this.#isOfStoredTable) return reaches(places, origin);
    // A view or a SELECT can read anything in reach, and what the origin is may not be known yet.
    const projects = projectsInReach(this.#context.services.connectors, origin.project);
    return places.some((place) => projects.some(({ project }) => project === place.project));
  }

  touchOf(change: RequestedChange): Touch {
    return touchOf(change, this.#isOfStoredTable ? this.table?.record : undefined);
  }

  /** Resolves once the next read would either see the write or pass the copy by. */
  async writeEnded(touch: Touch, outcome: WriteOutcome): Promise<void> {
    if (outcome === 'unchanged') return this.touches.remove(touch);
    touch.isCertain = outcome === 'changed' && this.#isOfStoredTable && this.table !== undefined;
    if (outcome === 'changed' && touch.inserts) {
      await this.#changes
        .add(() => this.#applyInsert(touch))
        .catch((err: unknown) => this.#warn(err, 'Inserted rows could not be added to a copy'));
    }
    if (touch.state !== 'applied') {
      touch.state = 'ended';
      this.schedule.written();
    }
    this.touches.compact();
  }

  async #stopped(): Promise<void> {
    await this.#ticking;
    if (this.#state.kind === 'refreshing') await this.#state.done.catch(() => {});
  }

  #definitionNow(): unknown {
    const { origin, settings } = this.kind;
    const { expose } = this.#context.services.config;
    const entry = expose.find(({ sql, name, table }) => (sql ? name : table) === originName(origin));
    return [settings.keep, entry?.sql, entry?.key, entry?.computed];
  }

  get #isOfStoredTable(): boolean {
    const kind = this.table?.record.table?.kind;
    return kind === 'TABLE' || kind === 'SNAPSHOT';
  }

  async #applyInsert(touch: Touch): Promise<void> {
    const rows = this.table && this.isFresh() && touch.inserts && insertedRows(touch.inserts, this.table.record);
    if (!rows) return;
    await this.table?.insert(rows);
    // A snapshot may have been taken meanwhile.
    if (touch.inserts) touch.state = 'applied';
    this.#context.onChange(this);
  }

  async #tickUntilStopped(): Promise<void> {
    const stopping = this.#stopping;
    while (!stopping.aborted) {
      const pause = Math.min(LONGEST_TICK_MS, this.kind.settings.maxStaleness / 20);
      const epoch = await this.sharedEpoch();
      if (epoch !== this.#epoch && this.#epoch !== undefined) this.schedule.written();
      this.#epoch = epoch;
      if (this.#requests.size === 0 && this.#isDue()) this.#refresh('due').catch(() => {});
      await sleep(pause, undefined, { signal: stopping, ref: false }).catch(() => {});
    }
  }

  #isDue(): boolean {
    const record = this.table?.record;
    // Nothing that was fetched now could be served.
    const isOvertaken = this.touches.all.some(({ state, rows }) => state === 'running' && !rows);
    if (this.#epoch === undefined || isOvertaken) return false;
    switch (this.#state.kind) {
      case 'refreshing':
        return false;
      case 'idle':
        return !this.schedule.isIdle;
      case 'retrying':
        return Date.now() >= this.#state.at;
      case 'resting': {
        if (!record || this.#isRedefined || this.schedule.isAging(record.asOf)) return true;
        if (!record.isComplete && this.schedule.newBytes > 0) return true;
        const lacksWrite = record.epoch !== this.#epoch || this.touches.all.some(({ state }) => state === 'ended');
        return lacksWrite && this.schedule.areWritesQuiet;
      }
    }
  }

  #refresh(reason: Reason): Promise<void> {
    const run = async (): Promise<void> => {
      const bytesBefore = this.counts.bytesBilled;
      try {
        let next = await this.#refreshOnce(reason);
        while (reason !== 'due' && !this.table?.record.isComplete) next = await this.#refreshOnce('changes');
        this.#state = next;
      } catch (error) {
        throw await this.#failed(error, this.counts.bytesBilled > bytesBefore);
      }
    };
    const done = run();
    this.#state = { kind: 'refreshing', done };
    return done;
  }

  async #refreshOnce(reason: Reason): Promise<CopyState> {
    const { services } = this.#context;
    const writes = this.touches.beginRefresh();
    this.#isRedefined = false;
    try {
      this.#stopping.throwIfAborted();
      const seen = { asOf: Date.now(), epoch: await this.sharedEpoch() };
      const look = await this.#withCall((looker) => untilAborted(lookAt(looker), looker.call.signal));
      const held = this.table?.record.signature === look.signature ? this.table.record : undefined;
      const depth = reason === 'all' ? 'all' : this.#depthOf(look, held, writes, seen.epoch);
      if (held && !depth) {
        await this.#changes.add(async () => this.table?.renew({ ...held, ...seen, table: look.table }));
        this.#caughtUp(writes);
        if (held.isComplete) this.#succeeded();
        return { kind: 'resting' };
      }
      if (reason === 'due' && this.schedule.isIdle) return { kind: 'idle' };
      const { plan, signature, table, division, stamp } = look;
      const checkedAt = seen.asOf;
      const record = { ...seen, checkedAt, plan, signature, table, division, stamp };
      const hasInserts = writes.some(({ isInsert }) => isInsert) || held?.epoch !== seen.epoch;
      const written = writesToFetch(look, held, writes).map(({ rows }) => rows);
      const allowance = {
        newBytes: reason === 'due' ? this.schedule.newBytes : this.schedule.batchBytes,
        allBytes: services.config.mirrorStore.maxBytesPerCopy,
      };
      const refresh = { look, held, depth: depth ?? 'all', hasInserts, written, allowance } as const;
      if (await this.#fetchFromMirror(refresh, record)) return { kind: 'resting' };
      const connector = this.#connector;
      const read: LocalRows['read'] = (rows, call) => connector.read(rows, call);
      const local = connector.capabilities.billed ? undefined : { read, from: () => undefined };
      await this.#context.inTurn(() => this.#fetch({ ...refresh, local }, record));
      return { kind: 'resting' };
    } finally {
      this.touches.endRefresh();
    }
  }

  /** How far a refresh must go. Undefined where free metadata proves that the rows are still right. */
  #depthOf(
    look: Look,
    held: CopyRecord | undefined,
    writes: readonly Touch[],
    epoch: string | undefined,
  ): Refresh['depth'] | undefined {
    if (!held) return 'all';
    const { maxAge } = this.#context.services.config.mirrorStore;
    if (Date.now() - Math.min(held.checkedAt, held.signs?.promisedAt ?? Infinity) >= maxAge) return 'thorough';
    const { changesOutside } = this.#connector.capabilities;
    const isUnchanged = look.stamp !== undefined && look.stamp === held.stamp;
    if (!isUnchanged || (!held.isComplete && this.schedule.newBytes > 0)) return 'changes';
    if (writesToFetch(look, held, writes).length > 0) return 'changes';
    const mayHideWrite = writes.some(({ isInsert }) => isInsert || !changesOutside) || held.epoch !== epoch;
    return mayHideWrite ? 'thorough' : undefined;
  }

  /** False where there is no mirror, or it lacks what the plan reads, or it cannot be brought up to date. */
  async #fetchFromMirror(refresh: Fetch, record: NewRecord): Promise<boolean> {
    const { mirror } = this;
    const reach = ({ kind }: Copy): number => kind.settings.keep ?? Infinity;
    if (!mirror || mirror.#failure || reach(mirror) < reach(this)) return false;
    const onMirror = (plan: Select, held: CopyPlan): Select | undefined => {
      const table = { ref: this.kind.origin as TableRef, kind: 'TABLE', fields: held.select.fields } as const;
      const answer = mirror.kind.answer(plan, held, { kind: 'table', table });
      return answer.kind === 'refusal' || whyNotPortable(answer) ? undefined : answer;
    };
    const expected = mirror.table?.record ?? (await mirror.#withCall(lookAt));
    if (!onMirror(record.plan.select, expected.plan)) return false;

    const isCurrent = (): boolean => {
      const held = mirror.table?.record;
      if (!held?.isComplete || held.epoch !== record.epoch || mirror.touches.affect(undefined)) return false;
      return held.table?.createdAt === record.table?.createdAt && !this.schedule.isAging(held.asOf);
    };
    mirror.schedule.wanted();
    if (mirror.#state.kind === 'refreshing') await mirror.#state.done.catch(() => {});
    if (!isCurrent() && !mirror.#failure) await mirror.refreshNow('changes').catch(() => {});
    const { table } = mirror;
    if (mirror.#failure || !table?.record.isComplete || !onMirror(record.plan.select, table.record.plan)) return false;
    if (table.record.table?.createdAt !== record.table?.createdAt) return false;

    const local: LocalRows = {
      from: () => table.record.from,
      read: async (plan, { signal }) => {
        // What the mirror lacks, these rows will lack too.
        const lacked = mirror.table === table ? mirror.touches.all : [unknownWrite('ended')];
        for (const touch of lacked.filter(({ state }) => state !== 'applied'))
          await this.touches.add({ ...touch, state: 'ended', inserts: undefined });
        return streamOf(await table.reader.relation(onMirror(plan, table.record.plan) as Select, signal));
      },
    };
    const { asOf, stamp, epoch } = table.record;
    table.hold();
    await this.#fetch({ ...refresh, local }, { ...record, asOf, stamp, epoch }).finally(() => table.letGo());
    return true;
  }

  async #fetch(refresh: Fetch, record: NewRecord): Promise<void> {
    const { store, services, onProgress } = this.#context;
    const startedAt = Date.now();
    const wasLoading = !this.table?.record.isComplete;
    let [rows, hasShown] = [this.table?.contents.rowCount ?? 0, false];
    const before = rows;
    const show = (text: string): void => {
      hasShown = true;
      onProgress?.(`${this.kind.servedBy === 'MIRROR' ? 'Mirror' : 'Rollup'} ${this.kind.name}: ${text}`);
    };
    const timer = wasLoading ? setInterval(() => show(`${count(rows)} rows copied`), PROGRESS_MS) : undefined;
    const how = await this.#withCall((looker) =>
      fetchRows({
        ...looker,
        ...refresh,
        store,
        onRows: (fetched) => (rows = before + fetched),
        makeRoom: () => this.#drop(),
        mayBeAltered: () => this.touches.mayAlter,
        atSnapshot: (step) => this.touches.atSnapshot(step),
        commit: (update) => this.#commit({ ...record, ...update.facts }, update, looker.call.signal),
      }),
    ).finally(() => clearInterval(timer));

    const { contents, file, record: saved } = this.table as CopyTable;
    const [rowCount, copyMs] = [contents.rowCount, Date.now() - startedAt];
    this.counts.copies++;
    const isTooSlow = this.schedule.fetched(copyMs, saved.isComplete && !this.isFresh());
    if (saved.isComplete || refresh.allowance.newBytes > 0) this.#succeeded();
    if (hasShown && saved.isComplete) show(`ready, with ${count(rowCount)} rows`);
    services.logger.info({ table: this.kind.name, how, rowCount, byteCount: file.byteCount, copyMs }, 'Mirror copied');
    if (isTooSlow) {
      throw new GadwallError('TIMEOUT', 'The copy took longer than maxStaleness.', {
        hint: 'Raise maxStaleness, or mirror fewer columns or rows.',
      });
    }
  }

  /** Puts fetched rows in the copy, with the inserts that came after them, in one step. */
  #commit(record: CopyRecord, update: Update, signal: AbortSignal): Promise<void> {
    return this.#changes.add(async () => {
      const [old, writes] = [this.table, this.touches.all];
      const inserted = this.touches.appliedSince().flatMap((touch) => {
        const rows = touch.inserts && insertedRows(touch.inserts, record);
        if (!rows) touch.state = 'ended';
        return rows ?? [];
      });
      const table = update.kind === 'patch' && old ? old : await this.#context.store.create(this.key, record);
      const version = old?.version;
      try {
        await table.apply({ ...update, record, inserted }, signal);
      } catch (error) {
        if (table !== old) await table.letGo();
        throw error;
      }
      this.table = table;
      this.#caughtUp(writes);
      if (table !== old) await old?.letGo();
      if (table.version !== version) this.#context.onChange(this);
    });
  }

  #caughtUp(writes: readonly Touch[]): void {
    this.touches.fetched();
    if (writes.length > 0) this.#context.onCaughtUp();
  }

  #drop(): Promise<void> {
    return this.#changes.add(async () => {
      const old = this.table;
      this.table = undefined;
      await old?.letGo();
      if (old) this.#context.onChange(this);
    });
  }

  /** Runs `work` as admin, under the cap for one refresh and the copies' share of the project's daily budget. */
  async #withCall<T>(work: (looker: Looker) => Promise<T>): Promise<T> {
    const { services } = this.#context;
    const { maxBytesPerCopy, copyTimeout } = services.config.mirrorStore;
    const { project } = this.kind.origin;
    const scope = { ...openScope(services, ADMIN, this.#stopping, 'mirror'), isCopying: true };
    // A read that the budget would stop halfway is better refused at the start.
    const standings = await services.state.budgets.standings(today(), accountsOf(scope, project));
    const cap = Math.min(maxBytesPerCopy, ...standings.map(({ left, pending }) => Math.max(0, left + pending)));
    const begun = beginCall(scope, project, {}, copyTimeout, newUsage());
    const meter = new BudgetMeter(scope, project, cap, begun.signal);
    // Its SQL is the gateway's own or the operator's.
    const call: CallContext = { ...begun, meter, checkReach: undefined };
    try {
      const { kind } = this;
      return await work({ services, connector: this.#connector, kind, call, skipsComputed: this.#skipsComputed });
    } catch (error) {
      if (!hasCode(error, 'COST_LIMIT', 'TIMEOUT')) throw error;
      throw new GadwallError(error.code, error.message, { ...error.details, hint: HINTS[error.code] }, error);
    } finally {
      begun.cancel();
      meter.close();
      this.counts.bytesBilled += call.usage.bytesBilled ?? 0;
    }
  }

  #succeeded(): void {
    this.#failure = undefined;
    this.schedule.succeeded();
  }

  async #failed(cause: unknown, hasBilled: boolean): Promise<GadwallError> {
    const error = engineError(cause);
    const failure =
      error instanceof GadwallError
        ? error
        : new GadwallError('INTERNAL', 'The copy could not be refreshed.', { hint: "See the gateway's log." }, error);
    if (this.#stopping.aborted) {
      this.#state = { kind: 'retrying', at: Infinity };
      return failure;
    }
    this.#warn(error, 'A mirror could not be refreshed');
    // Rows must not outlive their table, or the right to read it.
    if (hasCode(failure, 'NOT_FOUND', 'FORBIDDEN')) await this.#drop();
    // One such failure can be a change of schema in mid-refresh.
    this.#skipsComputed ||= hasCode(failure, 'INVALID_QUERY') && hasCode(this.#failure, 'INVALID_QUERY');
    this.counts.failures++;
    this.#failure = failure;
    const isLimit = hasCode(failure, 'LIMIT_EXCEEDED', 'COST_LIMIT') || (hasBilled && hasCode(failure, 'TIMEOUT'));
    const isLoading = this.table !== undefined && !this.table.record.isComplete;
    this.#state = { kind: 'retrying', at: this.schedule.failed({ hasBilled, isLimit, isLoading }) };
    return failure;
  }

  #warn(err: unknown, message: string): void {
    this.#context.services.logger.warn({ err, table: this.kind.name }, message);
  }
}

/** Writes that are known to have changed rows, and whose traces may reach the metadata late. */
function writesToFetch(look: Look, held: CopyRecord | undefined, writes: readonly Touch[]): Touch[] {
  const certain = writes.filter(({ isCertain }) => isCertain);
  if (look.shards) return certain;
  const showsNothing = held?.table && look.table && stampOf(held.table) === stampOf(look.table);
  // APPENDS finds inserted rows.
  return certain.filter(({ isInsert, startedAt }) => showsNothing && !isInsert && startedAt > held.checkedAt);
}

function count(rows: number): string {
  return rows.toLocaleString('en');
}
