import { setTimeout as sleep } from 'node:timers/promises';
import { projectOfEntry } from '../../config/expose.ts';
import type { Connector } from '../../connectors/connector.ts';
import { badInput, GadwallError } from '../../errors.ts';
import type { ExposedTable } from './definition.ts';
import { ProjectFollower } from './follower.ts';
import type { ExposedContext, LoadedTables } from './load.ts';
import { startPublishing } from './published.ts';

/** Well within the second that a probe is commonly given. */
const PROBE_PATIENCE_MS = 500;

export function schemaUnavailable(): GadwallError {
  return new GadwallError('UNAVAILABLE', 'The gateway has not yet been able to read all of its exposed tables.', {
    hint: 'Try again. Its log has the cause.',
    retryAfterMs: 2000,
  });
}

/** What the ExposedTables of one gateway's successive configurations share. */
interface Succession {
  latest: ExposedTables;
  republish?: () => void;
}

/** All that one configuration's `expose` names, as it is now. */
export class ExposedTables {
  readonly #context: ExposedContext;
  readonly #followers: ProjectFollower[];
  readonly #succession: Succession;
  #parts: (readonly ExposedTable[])[] = [];
  #tables: readonly ExposedTable[] = [];

  /** A project whose entries are the same as in `previous` keeps what is known of it, and is not read again. */
  constructor(context: ExposedContext, previous?: ExposedTables) {
    this.#context = context;
    this.#succession = previous ? previous.#succession : { latest: this };
    const known = previous ? previous.#followers : [];
    this.#followers = [...new Set(context.config.expose.map(projectOfEntry))].map(
      (project) =>
        known.find((follower) => follower.follows(project, context.config.expose)) ??
        new ProjectFollower(context, context.connectors.get(project) as Connector),
    );
  }

  /** For a gateway that serves. Reading the tables at once puts any mistake in the log at the start. */
  start(): void {
    const succession = this.#succession;
    succession.republish ??= startPublishing(this.#context, async () => {
      const { latest } = succession;
      return { expose: latest.#context.config.expose, tables: await latest.current() };
    });
    this.current().catch((err: unknown) => this.#context.logger.error({ err }, 'The exposed tables could not be read'));
  }

  /** Reads the projects whose entries have changed. Throws where they have a fault that those in use do not have. */
  async prepare(): Promise<void> {
    const inUse = this.#succession.latest;
    const changed = this.#followers.filter((follower) => !inUse.#followers.includes(follower));
    await Promise.all(changed.map((follower) => follower.catchUp().then(() => follower.settled)));
    const known = new Set(inUse.findings.problems);
    const problems = changed.flatMap(({ loaded }) => loaded.problems.filter((problem) => !known.has(problem)));
    if (changed.some(({ hasHadSchema }) => !hasHadSchema))
      throw new GadwallError('UNAVAILABLE', `The tables in expose could not be read. ${problems.join(' ')}`.trim());
    if (problems.length > 0) throw badInput(`Bad configuration: ${problems.join(' ')}`, 'See docs/typed-tables.md.');
  }

  /** Call when this configuration comes into force. */
  takeOver(): void {
    this.#succession.latest = this;
    this.#succession.republish?.();
  }

  /** The same array until a definition changes. A slow project is left as it was last known. */
  async current(): Promise<readonly ExposedTable[]> {
    await Promise.all(this.#followers.map((follower) => follower.catchUp()));
    if (this.#followers.some(({ loaded }, index) => loaded.tables !== this.#parts[index])) {
      this.#parts = this.#followers.map(({ loaded }) => loaded.tables);
      this.#tables = this.#parts.flat();
      this.#succession.republish?.();
    }
    return this.#tables;
  }

  /** What the last load logged. */
  get findings(): Pick<LoadedTables, 'problems' | 'notes'> {
    const loads = this.#followers.map(({ loaded }) => loaded);
    return { problems: loads.flatMap(({ problems }) => problems), notes: loads.flatMap(({ notes }) => notes) };
  }

  get hasHadSchema(): boolean {
    return this.#followers.every((follower) => follower.hasHadSchema);
  }

  /** Whether a name that the schema lacks may belong to a table that could not be reached. */
  get hasGaps(): boolean {
    return this.#followers.some(({ hasHadSchema, loaded }) => !hasHadSchema || loaded.hasGaps);
  }

  /** Also retries the load, since a gateway that is not ready gets no request but the readiness probe. */
  async isReady(): Promise<boolean> {
    if (this.hasHadSchema) return true;
    await Promise.race([this.current().catch(() => {}), sleep(PROBE_PATIENCE_MS, undefined, { ref: false })]);
    return this.hasHadSchema;
  }

  /** `current`, but waits for slow projects too, and fails where one cannot be reached. */
  async complete(): Promise<readonly ExposedTable[]> {
    await this.current();
    await Promise.all(this.#followers.map((follower) => follower.settled));
    if (this.hasGaps) throw schemaUnavailable();
    return this.current();
  }

  /** Call after anything that may have changed a catalog, or that should make the gateway look again. */
  changed(): void {
    const { latest, republish } = this.#succession;
    for (const follower of [...this.#followers, ...latest.#followers]) follower.isOutdated = true;
    republish?.();
  }

  /** Call when a load or a copy has ended, since it can create or reshape its table. Other replicas learn of it too. */
  async tableLoaded(project: string): Promise<void> {
    if (this.#succession.latest.#followers.length === 0) return;
    this.changed();
    await this.#context.watcher.catalogChanged(project);
  }
}
