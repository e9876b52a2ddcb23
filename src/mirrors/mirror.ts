import { setTimeout as sleep } from 'node:timers/promises';
import type { MirrorConfig } from '../config/mirrors.ts';
import { untilAborted } from '../until-aborted.ts';
import { engineError } from '../duckdb/errors.ts';
import { GadwallError, hasCode, quoted } from '../errors.ts';
import type { TableInfo, TableKind } from '../plan/catalog.ts';
import { parseTableId, type TableRef } from '../plan/ids.ts';
import type { Copy } from './copy.ts';
import { download, type MirrorContext } from './download.ts';
import { RefreshSchedule } from './pace.ts';
import { projectsInReach, showsEveryChange, stampOf } from '../catalog/watcher.ts';

export interface MirrorStatus {
  readonly state: 'LOADING' | 'FRESH' | 'STALE' | 'FAILED';
  readonly asOf?: number;
  readonly rowCount?: number;
  readonly byteCount?: number;
  /** Why the latest refresh failed. */
  readonly error?: string;
}

const LONGEST_TICK_MS = 250;

/** One mirrored table: its copy, and the upkeep of it. */
export class Mirror {
  readonly config: MirrorConfig;
  readonly pace: RefreshSchedule;
  readonly counts = { hits: 0, misses: 0, copies: 0, failures: 0 };
  copy: Copy | undefined;
  readonly #context: MirrorContext;
  readonly #key: string;
  readonly #ref: TableRef;
  #kind: TableKind = 'TABLE';
  /** At the latest tick. */
  #epoch: string | undefined;
  /** Only a billed copy can help, so there is nothing to check while the mirror is idle. */
  #needsCopy = false;
  #failure: GadwallError | undefined;
  #running: Promise<void> | undefined;
  #requested: Promise<void> | undefined;
  #ticking: Promise<void> | undefined;

  /** `key` names the mirror's record in the store. */
  constructor(context: MirrorContext, config: MirrorConfig, key: string) {
    this.#context = context;
    this.config = config;
    this.#key = key;
    this.#ref = parseTableId(config.table);
    this.pace = new RefreshSchedule(context.services.config.mirrorStore, config.maxStaleness);
  }

  async start(saved: { copy: Copy; isCertain: boolean } | undefined): Promise<void> {
    this.#kind = saved?.copy.record.kind ?? this.#kind;
    this.#epoch = await this.#readEpoch();
    this.copy = saved?.copy;
    if (saved) Object.assign(saved.copy, { epoch: this.#epoch, isInDoubt: !saved.isCertain });
    await this.#saveIfCurrent();
    this.#ticking = this.#tickUntilClosed();
  }

  /** The copy, if no write through the gateway has overtaken it and it is young enough. */
  async current(maxStalenessMs: number): Promise<Copy | undefined> {
    return this.#usable(await this.#readEpoch(), maxStalenessMs);
  }

  async status(): Promise<MirrorStatus> {
    return this.#statusAt(await this.#readEpoch());
  }

  /** It can lag a moment behind a write. */
  get recentStatus(): MirrorStatus {
    return this.#statusAt(this.#epoch);
  }

  #statusAt(epoch: string | undefined): MirrorStatus {
    const { asOf, rowCount, byteCount } = this.copy?.record ?? {};
    const error = this.#failure && [this.#failure.message, this.#failure.details.hint].filter(Boolean).join(' ');
    const otherwise = error ? 'FAILED' : this.copy ? 'STALE' : 'LOADING';
    return { state: this.#usable(epoch, Infinity) ? 'FRESH' : otherwise, asOf, rowCount, byteCount, error };
  }

  /** Makes a copy that begins after this call. Calls that wait together share one. */
  copyNow(): Promise<void> {
    this.pace.wanted();
    return (this.#requested ??= (async () => {
      // Nothing else starts a refresh while this one waits.
      await this.#running?.catch(() => {});
      this.#requested = undefined;
      return this.#run(true);
    })());
  }

  /** Call once the context's signal has aborted. */
  async close(): Promise<void> {
    await Promise.allSettled([this.#ticking, this.#running]);
    const epoch = await this.#readEpoch();
    // Another replica may write while this one is away.
    const isAlone = !this.#context.services.config.redis;
    await this.#save(isAlone, this.copy?.epoch === epoch);
  }

  #usable(epoch: string | undefined, maxStalenessMs: number): Copy | undefined {
    const { copy } = this;
    const isCurrent = epoch !== undefined && copy?.epoch === epoch && !copy.isInDoubt;
    return isCurrent && copy.isWithin(Math.min(maxStalenessMs, this.config.maxStaleness)) ? copy : undefined;
  }

  async #tickUntilClosed(): Promise<void> {
    while (!this.#context.signal.aborted) {
      await this.#tick().catch((err: unknown) => this.#warn(err, 'A mirror could not be looked after'));
      await this.#pause().catch(() => {});
    }
  }

  async #tick(): Promise<void> {
    const { copy } = this;
    const epoch = await this.#readEpoch();
    const isNews = epoch !== this.#epoch;
    if (isNews || epoch === undefined) this.pace.written();
    this.#epoch = epoch;
    // Its record must not outlive the knowledge of the write, which a crash would lose.
    if (isNews && copy === this.copy && copy?.epoch !== epoch) await this.#save(false, false);
    if (epoch === undefined || this.#running || this.#requested) return;
    if (this.pace.isBackingOff || (this.#needsCopy && this.pace.isIdle)) return;
    if (copy !== this.copy || (copy && this.#usable(epoch, Infinity) && !this.pace.isDue(copy.record))) return;
    this.#run(false).catch(() => {});
  }

  #run(isForced: boolean): Promise<void> {
    let isCopying = false;
    const refresh = async (): Promise<void> => {
      if (!isForced && (await this.#confirm())) return;
      if (!isForced && (this.#needsCopy = this.pace.isIdle)) return;
      while (!(await this.#context.inTurn(() => this.#copy(() => (isCopying = true))))) {
        if (!isForced) return;
        await this.#pause();
      }
      if (this.copy?.isWithin(this.config.maxStaleness) || (await this.#confirm())) return;
      throw new GadwallError('TIMEOUT', 'The copy took longer than maxStaleness.', {
        hint: 'Raise maxStaleness, or mirror fewer columns or rows.',
      });
    };
    return (this.#running = refresh()
      .then(
        () => {
          this.#failure = undefined;
          this.pace.succeeded();
        },
        (error: unknown) => Promise.reject(this.#fail(error, isCopying)),
      )
      .finally(() => (this.#running = undefined)));
  }

  /** Renews the copy, at no cost, where the table is provably as it was. */
  async #confirm(): Promise<boolean> {
    const { copy } = this;
    if (copy?.record.stamp === undefined) return false;
    const { table, epoch, at } = await this.#look();
    // A write's traces can reach the metadata late, so a known write always calls for a copy.
    const isUnwritten = epoch !== undefined && copy.epoch === epoch;
    const isYoung = at - copy.record.copiedAt < this.#context.services.config.mirrorStore.maxAge;
    if (!isUnwritten || !isYoung || !showsEveryChange(table) || stampOf(table) !== copy.record.stamp) return false;
    copy.record = { ...copy.record, asOf: at };
    copy.isInDoubt = this.#needsCopy = false;
    await this.#saveIfCurrent();
    return true;
  }

  /** False while a write is under way, since no copy could then be known to be current. */
  async #copy(onStart: () => void): Promise<boolean> {
    if ((await this.#readEpoch()) === undefined) return false;
    const { table, epoch, at } = await this.#look();
    if (epoch === undefined) return false;
    onStart();
    const makeRoom = (): Promise<void> => this.#replace(undefined);
    const showsProgress = !this.copy;
    const copy = await download(this.#context, { config: this.config, table, startedAt: at, showsProgress, makeRoom });
    copy.epoch = epoch;
    this.pace.copied(copy.record);
    this.counts.copies++;
    this.#failure = undefined;
    this.#needsCopy = false;
    await this.#replace(copy);
    const { rowCount, byteCount, copyMs } = copy.record;
    this.#context.services.logger.info({ table: this.config.table, rowCount, byteCount, copyMs }, 'Mirror copied');
    return true;
  }

  /** The table as it is now, and an epoch and a time from before that was asked. */
  async #look(): Promise<{ table: TableInfo; epoch: string | undefined; at: number }> {
    const { services, signal } = this.#context;
    signal.throwIfAborted();
    const { table, epoch, at } = await untilAborted(
      services.watcher.observe({ ref: this.#ref, kind: this.#kind }),
      signal,
    );
    if (!table) {
      await this.#replace(undefined);
      throw new GadwallError('NOT_FOUND', `There is no table ${quoted(this.config.table)}.`);
    }
    if (table.kind === this.#kind) return { table, epoch, at };
    await this.#replace(undefined);
    this.#kind = table.kind;
    this.#epoch = await this.#readEpoch();
    return this.#look();
  }

  async #replace(copy: Copy | undefined): Promise<void> {
    const old = this.copy;
    this.copy = copy;
    await this.#saveIfCurrent().finally(() => old?.letGo());
  }

  async #saveIfCurrent(): Promise<void> {
    await this.#save(!this.#canBeWritten, this.copy?.epoch === (await this.#readEpoch()));
  }

  #save(isCertain: boolean, isWorthKeeping: boolean = true): Promise<void> {
    const record = isWorthKeeping ? this.copy?.record : undefined;
    return this.#context.store.save(this.#key, record && { record, isCertain: isCertain && !this.copy?.isInDoubt });
  }

  #fail(cause: unknown, wasCopying: boolean): GadwallError {
    const error = engineError(cause);
    const failure =
      error instanceof GadwallError
        ? error
        : new GadwallError('INTERNAL', 'The mirror could not be refreshed.', { hint: "See the gateway's log." }, error);
    if (this.#context.signal.aborted) return failure;
    this.#warn(error, 'A mirror could not be refreshed');
    this.counts.failures++;
    this.pace.failed(wasCopying, wasCopying && hasCode(failure, 'LIMIT_EXCEEDED', 'TIMEOUT'));
    this.#needsCopy ||= wasCopying;
    return (this.#failure = failure);
  }

  get #canBeWritten(): boolean {
    const { config, connectors } = this.#context.services;
    const writers = projectsInReach(connectors, this.#ref.project);
    return config.redis !== undefined || writers.some(({ project }) => connectors.get(project)?.project.writable);
  }

  #readEpoch(): Promise<string | undefined> {
    return this.#context.services.watcher.epochOf({ ref: this.#ref, kind: this.#kind });
  }

  #pause(): Promise<void> {
    const ms = Math.min(LONGEST_TICK_MS, this.config.maxStaleness / 20);
    return sleep(ms, undefined, { signal: this.#context.signal, ref: false });
  }

  #warn(err: unknown, message: string): void {
    this.#context.services.logger.warn({ err, table: this.config.table }, message);
  }
}
