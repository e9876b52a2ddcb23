import { pino } from 'pino';
import { checkSignIn } from '../auth/identity.ts';
import { parseConfig } from '../config.ts';
import { projectOfEntry } from '../config/expose.ts';
import type { RedisConfig } from '../config/redis.ts';
import type { CheckResult, Connector } from '../connectors/connector.ts';
import { GadwallError } from '../errors.ts';
import { kindsOf } from '../mirrors/index.ts';
import { Api } from '../schema/tables/index.ts';
import { checkListenHost } from '../server/origin-guard.ts';
import { checkLive, liveTargetOf } from './check-live.ts';
import { checkTables } from './check-tables.ts';
import { withServices } from './offline.ts';
import { settingsOf, type ServeFlags } from './serve.ts';

/** Prints a line for each check, and sets the exit code where one failed. */
export async function check(flags: ServeFlags & { readonly live?: string }): Promise<void> {
  const config = parseConfig(await settingsOf([], flags));
  checkSignIn(config);
  checkListenHost(config);
  // Refuses a table's name that a built-in field has.
  void new Api(config);
  // Refuses a mirror or rollup of a project that cannot have one.
  kindsOf(config);
  const live = flags.live === undefined ? undefined : liveTargetOf(config, flags.live);
  report({ name: 'configuration', status: 'ok' });
  if (config.redis) report(await checkRedis(config.redis));
  // One project at a time, so that a bad one does not hide the rest.
  for (const [id, project] of Object.entries(config.projects)) {
    const expose = config.expose.filter((entry) => projectOfEntry(entry) === id);
    const alone = { ...config, roles: {}, expose, projects: { [id]: project } };
    const results = await withServices(alone, async (services) => {
      const connector = services.connectors.get(id) as Connector;
      const access = await connector.check();
      const isUsable = access.every(({ status }) => status !== 'failed');
      return isUsable ? [...access, ...(await checkTables(config, services, connector))] : access;
    }).catch((error: unknown): CheckResult[] => {
      if (!(error instanceof GadwallError)) throw error;
      return [{ name: 'start', status: error.details.inUse ? 'warning' : 'failed', detail: error.message }];
    });
    for (const result of results) report({ ...result, name: `${id}: ${result.name}` });
  }
  if (live) await checkLive(live, (result) => report({ ...result, name: `live: ${result.name}` }));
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
