import { Policy } from '../auth/policy.ts';
import { parseConfig, type Config } from '../config.ts';
import { ADMIN_ROLE } from '../config/auth.ts';
import { projectOfEntry } from '../config/expose.ts';
import { badInput, GadwallError, quoted } from '../errors.ts';
import type { ExposedTable } from '../catalog/exposed/definition.ts';
import { readPublished } from '../catalog/exposed/published.ts';
import { clientDeclarations, CLIENTS, clientModule } from '../schema/tables/clients.ts';
import { Api, RoleSchema } from '../schema/tables/index.ts';
import { withServices } from './offline.ts';
import { settingsOf, type ServeFlags } from './serve.ts';

export async function schema(
  files: readonly string[],
  flags: ServeFlags & { readonly role?: string; readonly client?: string; readonly declarations?: boolean },
): Promise<void> {
  const config = parseConfig(await settingsOf(files, flags));
  const { role = ADMIN_ROLE } = flags;
  const policy = new Policy(config);
  if (!policy.hasRole(role)) {
    throw badInput(
      `There is no role ${quoted(role)}.`,
      `The roles are ${[ADMIN_ROLE, ...Object.keys(config.roles)].join(', ')}.`,
    );
  }
  const client = CLIENTS.find((name) => name === flags.client);
  if (flags.client !== undefined && !client)
    throw badInput(`--client takes ${CLIENTS.join(', ')}, not ${quoted(flags.client)}.`);
  if (flags.declarations) {
    if (!client) throw badInput('--declarations needs --client, to say which module it describes.');
    return console.log(clientDeclarations(client));
  }

  const api = new Api(config);
  const ofRole = new RoleSchema(api, await exposedTables(config), policy.accessOf({ role, claims: {} }));
  console.log(client ? clientModule(ofRole.shown(), client) : ofRole.sdl());
}

async function exposedTables(config: Config): Promise<readonly ExposedTable[]> {
  if (config.expose.length === 0) return [];
  try {
    return await withServices(config, (services) => services.exposed.complete());
  } catch (error) {
    if (!(error instanceof GadwallError && error.details.inUse)) throw error;
  }
  // A server holds the data directory. It tells of its embedded projects, and the others can be asked directly.
  const projects = Object.fromEntries(Object.entries(config.projects).filter(([, { engine }]) => engine !== 'duckdb'));
  const expose = config.expose.filter((entry) => projectOfEntry(entry) in projects);
  const published = expose.length < config.expose.length ? await readPublished(config) : [];
  return [
    ...published.filter(({ project }) => !(project.id in projects)),
    ...(await exposedTables({ ...config, projects, expose })),
  ];
}
