import { ADMIN } from '../auth/policy.ts';
import { parseConfig } from '../config.ts';
import { projectOfEntry } from '../config/expose.ts';
import { openScope } from '../execution/scope.ts';
import { advise as adviceFrom } from '../mirrors/advice/advice.ts';
import { ReadHistory } from '../mirrors/advice/history.ts';
import { withServices } from './offline.ts';
import { settingsOf, type ServeFlags } from './serve.ts';

/** Works beside a running gateway, since it opens none of the data directory's databases. */
export async function advise(flags: ServeFlags): Promise<void> {
  const config = parseConfig(await settingsOf([], flags));
  const projects = Object.fromEntries(Object.entries(config.projects).filter(([, { engine }]) => engine !== 'duckdb'));
  const expose = config.expose.filter((entry) => projectOfEntry(entry) in projects);
  const { yaml } = await withServices({ ...config, projects, expose, roles: {} }, async (services) => {
    const history = await ReadHistory.open(config.dataDir, services.logger);
    if (history.totals().length > 0) await services.exposed.complete();
    return adviceFrom(openScope(services, ADMIN, services.stopping, 'advise'), history);
  });
  process.stdout.write(yaml);
}
