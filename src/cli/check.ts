import { pino } from 'pino';
import { checkSignIn } from '../auth/identity.ts';
import { parseConfig } from '../config.ts';
import type { RedisConfig } from '../config/redis.ts';
import type { CheckResult } from '../connectors/connector.ts';
import { GadwallError } from '../errors.ts';
import { checkListenHost } from '../server/origin-guard.ts';
import { withServices } from './offline.ts';
import { settingsOf, type ServeFlags } from './serve.ts';

/** Prints a line for each check, and sets the exit code where one failed. */
export async function check(flags: ServeFlags): Promise<void> {
  const config = parseConfig(await settingsOf([], flags));
  checkSignIn(config);
  checkListenHost(config);
  report({ name: 'configuration', status: 'ok' });
  if (config.redis) report(await checkRedis(config.redis));
  // One project at a time, so that a bad one does not hide the rest.
  for (const [id, project] of Object.entries(config.projects)) {
    const results = await withServices(
      { ...config, roles: {}, expose: [], projects: { [id]: project } },
      async ({ connectors }) => connectors.get(id)?.check() ?? [],
    ).catch((error: unknown): CheckResult[] => {
      if (!(error instanceof GadwallError)) throw error;
      return [{ name: 'start', status: error.details.inUse ? 'warning' : 'failed', detail: error.message }];
    });
    for (const result of results) report({ ...result, name: `${id}: ${result.name}` });
  }
}

async function checkRedis(settings: RedisConfig): Promise<CheckResult> {
  const { RedisConnection } = await import('../state/redis/connection.ts');
  const connection = new RedisConnection(settings, pino({ level: 'silent' }));
  const detail = await connection.probe();
  await connection.close();
  return { name: 'redis', status: detail ? 'failed' : 'ok', detail };
}

function report({ name, status, detail }: CheckResult): void {
  console.log(`${status.padEnd(8)}${name}${detail ? ` (${detail})` : ''}`);
  if (status === 'failed') process.exitCode = 1;
}
