import { existsSync, writeSync } from 'node:fs';
import type { Logger } from 'pino';
import { parseConfig, type ConfigInput } from '../config.ts';
import { badInput, messageOf, quoted } from '../errors.ts';
import { createGateway, type Gateway } from '../index.ts';
import { createLogger } from '../services.ts';
import { DEFAULT_FILE, readConfigFile, type RawSettings } from './config-file.ts';

export interface ServeFlags {
  readonly config?: string;
  readonly project?: readonly string[];
  readonly billingProject?: string;
  readonly dataDir?: string;
  readonly host?: string;
  readonly port?: string;
  readonly demo?: boolean;
  readonly load?: readonly string[];
  readonly logLevel?: string;
}

/** After the drain. It lies within the 5 seconds that the manual asks operators to allow. */
const CLOSING_MS = 4500;
/** After the gateway has closed. */
const EXITING_MS = 2000;
const MAX_TIMER_MS = 2 ** 31 - 1;

export async function serve(files: readonly string[], flags: ServeFlags): Promise<void> {
  // A file that has gone by the time of a reload is a fault, not a wish for the defaults.
  const path = flags.config ?? (existsSync(DEFAULT_FILE) ? DEFAULT_FILE : undefined);
  const read = (): Promise<ConfigInput> => settingsOf(files, { ...flags, config: path });
  const settings = await read();
  const config = parseConfig(settings);
  const logger = createLogger(config);
  const starting = createGateway(settings, { logger, onProgress: console.error });
  reloadOnHangUp(starting, read, logger);
  const gateway = await starting;
  const { drainDelay, drainTimeout } = config.server;
  try {
    const stopped = firstSignal();
    console.log(await gateway.listen());
    await stopped;
  } finally {
    if (drainTimeout > 0) abandonAfter(drainDelay + drainTimeout + CLOSING_MS);
    await gateway.close();
    abandonAfter(EXITING_MS);
  }
}

/** A signal that comes during the start, or during another reload, waits for it. */
function reloadOnHangUp(starting: Promise<Gateway>, read: () => Promise<ConfigInput>, logger: Logger): void {
  const reload = async (): Promise<void> => {
    const gateway = await starting;
    const settings = await read().catch((error: unknown) => {
      const err = { message: messageOf(error) };
      logger.error({ err }, 'The configuration was not reloaded, and the old one stays in force');
    });
    if (settings) await gateway.reload(settings);
  };
  let last = Promise.resolve();
  // A failed start or reload reports itself.
  process.on('SIGHUP', () => (last = last.then(reload).catch(() => {})));
}

/** DuckDB cannot be interrupted inside a function. What was committed is in its log, so nothing is lost by not waiting. */
function abandonAfter(delayMs: number): void {
  const abandon = (): void => {
    writeSync(process.stderr.fd, 'gadwall: A statement would not stop, so the process ends without it.\n');
    killSelf('SIGKILL');
  };
  setTimeout(abandon, Math.min(delayMs, MAX_TIMER_MS)).unref();
}

/** Exiting waits for DuckDB's running statements, and dying does not. Process 1 cannot die of its own signal. */
function killSelf(signal: NodeJS.Signals): never {
  process.kill(process.pid, signal);
  process.abort();
}

/** A second signal ends the process at once. */
function firstSignal(): Promise<void> {
  let isDraining = false;
  return new Promise((resolve) => {
    const stop = (signal: NodeJS.Signals): void => {
      if (isDraining) {
        process.off(signal, stop);
        killSelf(signal);
      }
      isDraining = true;
      resolve();
    };
    process.on('SIGINT', stop).on('SIGTERM', stop);
  });
}

/** The configuration file, with the flags laid over it. */
export async function settingsOf(files: readonly string[], flags: ServeFlags): Promise<ConfigInput> {
  const settings = (await readConfigFile(flags.config)) ?? { expose: [{ project: 'local' }] };
  const projects = { ...((settings.projects ?? { local: { engine: 'duckdb' } }) as Record<string, RawSettings>) };
  const { billingProject } = flags;
  if (billingProject !== undefined && !flags.project)
    throw badInput('--billing-project applies to each --project, and there is none.');
  for (const id of flags.project ?? [])
    projects[id] = { ...(projects[id] ?? { engine: 'bigquery' }), ...definedValues({ billingProject }) };
  if (flags.load && files.length === 0)
    throw badInput('--load applies to the files named in the command, and there are none.');
  if (files.length > 0 || flags.demo) {
    const local = projects.local ?? { engine: 'duckdb' };
    if (local.engine !== 'duckdb')
      throw badInput('Files and --demo go to the project local, which must be an embedded one.');
    projects.local = {
      ...local,
      files: [local.files ?? [], files.map((path) => ({ ...loadOptions(flags.load), path }))].flat(),
      demo: flags.demo ?? local.demo,
    };
  }
  return {
    ...settings,
    expose: withServedFiles(settings.expose ?? [], projects),
    ...definedValues({ dataDir: flags.dataDir }),
    server: { ...(settings.server as RawSettings), ...definedValues({ host: flags.host, port: flags.port }) },
    log: { ...(settings.log as RawSettings), ...definedValues({ level: flags.logLevel }) },
    projects,
  } as ConfigInput;
}

/** Flags such as `csv.encoding=windows-1252`, as the options of a served file. A list is given as JSON. */
function loadOptions(flags: readonly string[] = []): RawSettings {
  const options: RawSettings = {};
  for (const flag of flags) {
    const [, csv, name, text = ''] = /^(csv\.)?([a-z]+)=(.*)$/is.exec(flag) ?? [];
    if (!name || name === 'csv')
      throw badInput(`--load takes name=value, not ${quoted(flag)}.`, 'For example, --load csv.encoding=windows-1252.');
    const owner = csv ? ((options.csv ??= {}) as RawSettings) : options;
    try {
      owner[name] = /^\[.*\]$/s.test(text) ? JSON.parse(text) : text;
    } catch {
      throw badInput(`The list in --load ${name} is not valid JSON.`);
    }
  }
  return options;
}

/** Served files always get typed fields. An entry that covers them already may exclude some. */
function withServedFiles(expose: unknown, projects: Record<string, RawSettings | null>): unknown {
  if (!Array.isArray(expose)) return expose;
  const covers = (id: string, entry: RawSettings | null): boolean =>
    entry?.dataset === `${id}.files` || (entry?.project === id && entry.sql === undefined);
  const unexposed = Object.keys(projects).filter(
    (id) => [projects[id]?.files ?? []].flat().length > 0 && !expose.some((entry) => covers(id, entry)),
  );
  return [...expose, ...unexposed.map((id) => ({ dataset: `${id}.files` }))];
}

function definedValues(values: RawSettings): RawSettings {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined));
}
