import { setTimeout as sleep } from 'node:timers/promises';
import type { ExposeConfig } from '../../config/expose.ts';
import type { Connector } from '../../connectors/connector.ts';
import type { Services } from '../../execution/services.ts';
import { signatureOf, type ExposedTable } from './definition.ts';
import { catalogPlace, ProjectLoad, type LoadedTables } from './load.ts';

/** How long requests wait for one reading of a remote project, before they go on with what is known. */
const MAX_WAIT_MS = 10_000;
const RETRY_MS = 2000;

/** Keeps what one project exposes up to date. */
export class ProjectFollower {
  readonly #services: Services;
  readonly #connector: Connector;
  readonly #entries: ExposeConfig;
  #loaded: LoadedTables = { tables: [], problems: [], isPartial: false, hasGaps: true };
  #hasHadSchema = false;
  #signature = '';
  /** The last reading to be asked for. Readings run one after another. */
  #latest: { epoch: string | undefined; changes: number; done: Promise<void>; awaited: Promise<void> } | undefined;
  #running = 0;
  /** All that is known was asked for after this, on the `performance.now()` clock. */
  #freshAt = 0;
  #endedAt = 0;

  constructor(services: Services, connector: Connector, entries: ExposeConfig) {
    this.#services = services;
    this.#connector = connector;
    this.#entries = entries;
  }

  /** The same array until a definition changes. */
  get tables(): readonly ExposedTable[] {
    return this.#loaded.tables;
  }

  /** Whether one reading has reached everything. */
  get hasHadSchema(): boolean {
    return this.#hasHadSchema;
  }

  /** Whether a table may be missing from `tables` only because it could not be reached. */
  get hasGaps(): boolean {
    return !this.#hasHadSchema || this.#loaded.hasGaps;
  }

  /** Resolves once `tables` may be served. `changes` counts this gateway's own changes to any catalog. */
  async catchUp(changes: number): Promise<void> {
    const epoch = await this.#services.state.epochs.read([catalogPlace(this.#connector.project.id)]);
    const latest = this.#latest;
    // While a script runs there is no epoch. Its end brings a new one.
    const hasNewEpoch = epoch !== undefined && epoch !== latest?.epoch;
    // A project that is out of reach must not hold up what follows a change to another.
    if (hasNewEpoch || latest?.changes !== changes) this.#read(epoch, changes, this.#loaded.isPartial && !hasNewEpoch);
    else if (this.#running === 0) this.#renew(epoch, changes);
    await this.#latest?.awaited;
  }

  /** Resolves when no reading is left, however long that takes. */
  async settled(): Promise<void> {
    await this.#latest?.done;
  }

  /** From half the lifetime on, metadata is renewed behind requests, so that a busy gateway never waits for it. */
  #renew(epoch: string | undefined, changes: number): void {
    const now = performance.now();
    const { metadataTtl } = this.#services.config.cache;
    if (this.#loaded.isPartial || !this.#hasHadSchema) {
      if (now - this.#endedAt >= Math.min(RETRY_MS, metadataTtl)) this.#read(epoch, changes, true);
    } else if (this.#connector.capabilities.changesOutside && now - this.#freshAt >= metadataTtl / 2) {
      this.#read(epoch, changes, now - this.#freshAt < metadataTtl);
    }
  }

  #read(epoch: string | undefined, changes: number, inBackground: boolean): void {
    this.#running++;
    const done = this.settled()
      .then(() => this.#load())
      .catch((err: unknown) => this.#services.logger.error({ err }, 'The exposed tables could not be read'))
      .finally(() => this.#running--);
    const isRemote = this.#connector.capabilities.changesOutside;
    const bounded = (): Promise<void> =>
      isRemote ? Promise.race([done, sleep(MAX_WAIT_MS, undefined, { ref: false })]) : done;
    const awaited = inBackground ? Promise.resolve() : bounded();
    this.#latest = { epoch, changes, done, awaited };
  }

  async #load(): Promise<void> {
    const { config, logger, stopping } = this.#services;
    const startedAt = performance.now();
    const isOld = !this.#endedAt || startedAt - this.#freshAt >= config.cache.metadataTtl / 2;
    const freshAt = isOld ? startedAt : this.#freshAt;
    const loaded = await new ProjectLoad(this.#services, this.#connector, this.tables, freshAt).run(this.#entries);
    if (stopping.aborted) return;
    const logged = new Set(this.#loaded.problems);
    for (const problem of loaded.problems) if (!logged.has(problem)) logger.warn(problem);
    const signature = signatureOf(loaded.tables);
    this.#loaded = signature === this.#signature ? { ...loaded, tables: this.tables } : loaded;
    this.#signature = signature;
    this.#hasHadSchema ||= !loaded.isPartial;
    this.#freshAt = freshAt;
    this.#endedAt = performance.now();
  }
}
