import { setTimeout as sleep } from 'node:timers/promises';
import { projectOfEntry } from '../../config/expose.ts';
import type { Connector } from '../../connectors/connector.ts';
import { GadwallError } from '../../errors.ts';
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

/** All that `expose` names, as it is now. */
export class ExposedTables {
  readonly #context: ExposedContext;
  readonly #followers: ProjectFollower[];
  #republish: (() => void) | undefined;
  #parts: (readonly ExposedTable[])[] = [];
  #tables: readonly ExposedTable[] = [];

  constructor(context: ExposedContext) {
    this.#context = context;
    this.#followers = [...new Set(context.config.expose.map(projectOfEntry))].map(
      (project) => new ProjectFollower(context, context.connectors.get(project) as Connector),
    );
  }

  /** For a gateway that serves. Reading the tables at once puts any mistake in the log at the start. */
  start(): void {
    this.#republish = startPublishing(this.#context, () => this.current());
    this.current().catch((err: unknown) => this.#context.logger.error({ err }, 'The exposed tables could not be read'));
  }

  /** The same array until a definition changes. A slow project is left as it was last known. */
  async current(): Promise<readonly ExposedTable[]> {
    await Promise.all(this.#followers.map((follower) => follower.catchUp()));
    if (this.#followers.some(({ loaded }, index) => loaded.tables !== this.#parts[index])) {
      this.#parts = this.#followers.map(({ loaded }) => loaded.tables);
      this.#tables = this.#parts.flat();
      this.#republish?.();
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
    for (const follower of this.#followers) follower.isOutdated = true;
    this.#republish?.();
  }

  /** Call when a load or a copy has ended, since it can create or reshape its table. Other replicas learn of it too. */
  async tableLoaded(project: string): Promise<void> {
    if (this.#followers.length === 0) return;
    this.changed();
    await this.#context.watcher.catalogChanged(project);
  }
}
