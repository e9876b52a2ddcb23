import { mkdtemp, rm } from 'node:fs/promises';
import { existsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Config } from '../config.ts';
import { createLogger, startServices, type Services } from '../services.ts';

/** Opens the gateway's parts for a command that serves nothing. It leaves no data directory where there was none. */
export async function withServices<T>(config: Config, work: (services: Services) => Promise<T>): Promise<T> {
  const needsStore =
    existsSync(config.dataDir) && Object.values(config.projects).some(({ engine }) => engine === 'duckdb');
  const scratch = needsStore ? undefined : await mkdtemp(join(tmpdir(), 'gadwall-'));
  try {
    const services = await startServices({ ...config, dataDir: scratch ?? config.dataDir }, createLogger(config), {
      offline: true,
    });
    try {
      return await work(services);
    } finally {
      await services.close();
    }
  } finally {
    if (scratch) await rm(scratch, { recursive: true, force: true });
  }
}
