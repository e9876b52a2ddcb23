import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { projectOfEntry, type ExposeConfig } from '../../config/expose.ts';
import type { Connector } from '../../connectors/connector.ts';
import { signatureOf } from './definition.ts';
import { ProjectLoad, type ExposedContext, type LoadedTables } from './load.ts';

/** How long requests wait for one load of a remote project, before they go on with what is known. */
const MAX_WAIT_MS = 10_000;
const RETRY_MS = 2000;

/** Keeps what one project exposes up to date. It loads only when asked, so an idle gateway makes no calls. */
export class ProjectFollower {
  /** Its `tables` is the same array until a definition changes. */
  loaded: LoadedTables = { tables: [], problems: [], notes: [], isPartial: false, hasGaps: true };
  /** Whether one load has reached everything. */
  hasHadSchema = false;
  /** Set it to make the next `catchUp` load again. */
  isOutdated = true;
  /** Resolves when the last load has ended. Loads run one after another. */
  settled: Promise<unknown> = Promise.resolve();
  readonly #context: ExposedContext;
  readonly #connector: Connector;
  /** The catalog's epoch when the last load was asked for. */
  #epoch: string | undefined;
  /** What requests wait for. */
  #awaited: Promise<unknown> | undefined;
  #running = 0;
  /** All that is known was fetched after this, on the `performance.now()` clock. */
  #freshAt = 0;
  #endedAt = 0;

  constructor(context: ExposedContext, connector: Connector) {
    this.#context = context;
    this.#connector = connector;
  }

  /** Whether `expose` asks of the project just what this follows. */
  follows(project: string, expose: ExposeConfig): boolean {
    const own = (entries: ExposeConfig): ExposeConfig => entries.filter((entry) => projectOfEntry(entry) === project);
    return project === this.#connector.project.id && isDeepStrictEqual(own(expose), own(this.#context.config.expose));
  }

  /** Resolves once `loaded` may be served. */
  async catchUp(): Promise<void> {
    const epoch = await this.#context.watcher.catalogEpochOf(this.#connector.project.id);
    const { metadataTtl } = this.#context.config.cache;
    const now = performance.now();
    // While a script runs there is no epoch. Its end brings a new one.
    if (epoch !== undefined && epoch !== this.#epoch) this.#startLoad(epoch, false);
    // A project that cannot be reached must not hold up what follows a change to another.
    else if (this.isOutdated) this.#startLoad(epoch, this.loaded.isPartial);
    // After half its lifetime, metadata is renewed in the background, so that a busy gateway never waits for it.
    else if (this.#isDue(now)) this.#startLoad(epoch, this.#needsRetry || now - this.#freshAt < metadataTtl);
    await this.#awaited;
  }

  get #needsRetry(): boolean {
    return this.loaded.isPartial || !this.hasHadSchema;
  }

  #isDue(now: number): boolean {
    const { metadataTtl } = this.#context.config.cache;
    if (this.#running > 0) return false;
    if (this.#needsRetry) return now - this.#endedAt >= Math.min(RETRY_MS, metadataTtl);
    return this.#connector.capabilities.changesOutside && now - this.#freshAt >= metadataTtl / 2;
  }

  #startLoad(epoch: string | undefined, inBackground: boolean): void {
    this.#epoch = epoch;
    this.isOutdated = false;
    this.#running++;
    this.settled = this.settled
      .then(() => this.#load())
      .catch((err: unknown) => this.#context.logger.error({ err }, 'The exposed tables could not be read'))
      .finally(() => this.#running--);
    if (inBackground) this.#awaited = undefined;
    else if (!this.#connector.capabilities.changesOutside) this.#awaited = this.settled;
    else this.#awaited = Promise.race([this.settled, sleep(MAX_WAIT_MS, undefined, { ref: false })]);
  }

  async #load(): Promise<void> {
    const { config, logger, stopping } = this.#context;
    const { tables, problems, notes } = this.loaded;
    const startedAt = performance.now();
    const isOld = !this.#endedAt || startedAt - this.#freshAt >= config.cache.metadataTtl / 2;
    const freshAt = isOld ? startedAt : this.#freshAt;
    const loaded = await new ProjectLoad(this.#context, this.#connector, tables, freshAt).run();
    if (stopping.aborted) return;
    const logged = new Set([...problems, ...notes]);
    for (const problem of [...loaded.problems, ...loaded.notes]) if (!logged.has(problem)) logger.warn(problem);
    this.loaded = signatureOf(loaded.tables) === signatureOf(tables) ? { ...loaded, tables } : loaded;
    this.hasHadSchema ||= !loaded.isPartial;
    this.#freshAt = freshAt;
    this.#endedAt = performance.now();
  }
}
