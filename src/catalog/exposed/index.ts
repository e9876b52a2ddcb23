import { setTimeout as sleep } from 'node:timers/promises';
import { projectOfEntry } from '../../config/expose.ts';
import { badInput, GadwallError } from '../../errors.ts';
import type { Job } from '../../execution/jobs/job-ids.ts';
import type { Services } from '../../execution/services.ts';
import type { ExposedTable } from './definition.ts';
import { ProjectFollower } from './follower.ts';
import { catalogPlace } from './load.ts';
import { Publisher } from './published.ts';

const instances = new WeakMap<Services, ExposedTables>();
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
  readonly #services: Services;
  readonly #followers: ProjectFollower[];
  #publisher: Publisher | undefined;
  #changes = 0;
  #parts: (readonly ExposedTable[])[] = [];
  #tables: readonly ExposedTable[] = [];

  private constructor(services: Services) {
    this.#services = services;
    const { expose } = services.config;
    this.#followers = [...new Set(expose.map(projectOfEntry))].map((project) => {
      const connector = services.connectors.get(project);
      if (!connector)
        throw badInput(`Bad configuration: expose names the project ${project}, which is not among projects.`);
      const entries = expose.filter((entry) => projectOfEntry(entry) === project);
      return new ProjectFollower(services, connector, entries);
    });
  }

  static of(services: Services): ExposedTables {
    const tables = instances.get(services) ?? new ExposedTables(services);
    instances.set(services, tables);
    return tables;
  }

  /** For a gateway that serves. Reading the tables at once puts any mistake in the log at the start. */
  start(): void {
    const { logger } = this.#services;
    this.#publisher = new Publisher(this.#services, () => this.current());
    this.#publisher.renew();
    this.current().catch((err: unknown) => logger.error({ err }, 'The exposed tables could not be read'));
  }

  /** The same array until a definition changes. A slow project is left as it was last known. */
  async current(): Promise<readonly ExposedTable[]> {
    await Promise.all(this.#followers.map((follower) => follower.catchUp(this.#changes)));
    if (this.#followers.some(({ tables }, index) => tables !== this.#parts[index])) {
      this.#parts = this.#followers.map(({ tables }) => tables);
      this.#tables = this.#parts.flat();
      this.#publisher?.renew();
    }
    return this.#tables;
  }

  get hasHadSchema(): boolean {
    return this.#followers.every((follower) => follower.hasHadSchema);
  }

  /** Whether a name that the schema lacks may belong to a table that could not be reached. */
  get hasGaps(): boolean {
    return this.#followers.some((follower) => follower.hasGaps);
  }

  /** For the readiness probe, which is all that reaches a gateway that is not ready, so it also has the tables read again. */
  async isReady(): Promise<boolean> {
    if (this.hasHadSchema) return true;
    await Promise.race([this.current().catch(() => {}), sleep(PROBE_PATIENCE_MS, undefined, { ref: false })]);
    return this.hasHadSchema;
  }

  /** `current`, but waits for slow projects too, and fails where one cannot be reached. */
  async complete(): Promise<readonly ExposedTable[]> {
    await this.current();
    await Promise.all(this.#followers.map((follower) => follower.settled()));
    if (this.hasGaps) throw schemaUnavailable();
    return this.current();
  }

  /** Call after anything that may have changed a catalog, or that should make the gateway look again. */
  changed(): void {
    this.#changes++;
    this.#publisher?.renew();
  }

  /** A load or a copy can create or reshape its table, yet its epoch is that of a change of rows. Never rejects. */
  async changedBy({ project, info }: Job): Promise<void> {
    const { connectors, state, stopping, logger } = this.#services;
    if (this.#followers.length === 0 || (info.kind !== 'LOAD' && info.kind !== 'COPY')) return;
    try {
      const updates = info.state === 'DONE' ? [] : (connectors.get(project.id)?.jobs.watch(info.ref, stopping) ?? []);
      for await (const { state: jobState } of updates) if (jobState === 'DONE') break;
      this.changed();
      const end = await state.epochs.begin([catalogPlace(project.id)]);
      await end();
    } catch (err) {
      logger.debug({ err, ...info.ref }, 'A job could not be followed to its end');
    }
  }
}
