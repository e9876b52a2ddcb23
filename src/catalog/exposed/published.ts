import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Config } from '../../config.ts';
import { GadwallError } from '../../errors.ts';
import type { ExposedTable } from './definition.ts';
import type { ExposedContext } from './load.ts';

// No second process can open a data directory's databases, so a server writes what it exposes to a file there, for
// `gadwall schema`. It removes the file at each change, and writes it again once it has caught up.

/** A run of changes is published once, after it. */
const QUIET_MS = 1000;
const POLL_MS = 100;
const MAX_WAIT_MS = 30_000;

export interface Published {
  readonly expose: Config['expose'];
  readonly tables: readonly ExposedTable[];
}

function pathOf({ dataDir }: Pick<Config, 'dataDir'>): string {
  return join(dataDir, 'exposed.json');
}

/** Keeps the file up to date from now on. Call the result after each change. */
export function startPublishing(
  { config, stopping, logger }: ExposedContext,
  read: () => Promise<Published>,
): () => void {
  const path = pathOf(config);
  const warn = (err: unknown): void =>
    logger.warn({ err }, 'The exposed tables could not be published for `gadwall schema`');
  let timer: NodeJS.Timeout | undefined;
  const publish = async (): Promise<void> => {
    const startedBy = timer;
    const published = await read();
    if (timer !== startedBy) return;
    // Synchronous, so that no change comes between the check above and the write.
    writeFileSync(`${path}.new`, JSON.stringify(published));
    renameSync(`${path}.new`, path);
  };
  const republish = (): void => {
    clearTimeout(timer);
    timer = stopping.aborted ? undefined : setTimeout(() => publish().catch(warn), QUIET_MS).unref();
    try {
      rmSync(path, { force: true });
    } catch (error) {
      warn(error);
    }
  };
  stopping.addEventListener('abort', republish);
  republish();
  return republish;
}

/** What the server that holds the data directory exposes. */
export async function readPublished(config: Config): Promise<readonly ExposedTable[]> {
  const hint = 'Reload it with this configuration, or stop it.';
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
