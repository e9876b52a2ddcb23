import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Config } from '../../config.ts';
import { GadwallError } from '../../errors.ts';
import type { Services } from '../../execution/services.ts';
import type { ExposedTable } from './definition.ts';

// No second process can open a data directory's databases. So a server leaves what it exposes in a file there, for
// `gadwall schema`, and takes the file away from each change until it has caught up.

/** A run of changes is published once, after it. */
const QUIET_MS = 1000;
const POLL_MS = 100;
const MAX_WAIT_MS = 30_000;

interface Published {
  readonly expose: Config['expose'];
  readonly tables: readonly ExposedTable[];
}

function pathOf({ dataDir }: Config): string {
  return join(dataDir, 'exposed.json');
}

export class Publisher {
  readonly #services: Services;
  readonly #read: () => Promise<readonly ExposedTable[]>;
  #timer: NodeJS.Timeout | undefined;

  constructor(services: Services, read: () => Promise<readonly ExposedTable[]>) {
    this.#services = services;
    this.#read = read;
    services.stopping.addEventListener('abort', () => this.renew());
  }

  renew(): void {
    const { config, stopping, logger } = this.#services;
    const warn = (err: unknown): void =>
      logger.warn({ err }, 'The exposed tables could not be published for `gadwall schema`');
    const path = pathOf(config);
    clearTimeout(this.#timer);
    this.#timer = undefined;
    try {
      rmSync(path, { force: true });
    } catch (error) {
      warn(error);
    }
    if (stopping.aborted) return;
    const publish = async (): Promise<void> => {
      const published: Published = { expose: config.expose, tables: await this.#read() };
      if (this.#timer !== timer) return;
      // In one step with the check above, so that no change comes between them.
      writeFileSync(`${path}.new`, JSON.stringify(published));
      renameSync(`${path}.new`, path);
    };
    const timer = (this.#timer = setTimeout(() => publish().catch(warn), QUIET_MS).unref());
  }
}

/** What the server that holds the data directory exposes. */
export async function readPublished(config: Config): Promise<readonly ExposedTable[]> {
  const hint = 'Restart it with this configuration, or stop it.';
  for (const deadline = Date.now() + MAX_WAIT_MS; Date.now() < deadline; await sleep(POLL_MS)) {
    const text = await readFile(pathOf(config), 'utf8').catch(() => undefined);
    if (text === undefined) continue;
    const { expose, tables } = JSON.parse(text) as Published;
    if (JSON.stringify(expose) === JSON.stringify(config.expose)) return tables;
    throw new GadwallError('UNAVAILABLE', 'The gateway that holds the data directory has another `expose` setting.', {
      hint,
    });
  }
  throw new GadwallError('UNAVAILABLE', 'The gateway that holds the data directory has not said what it exposes.', {
    hint,
  });
}
