import { randomBytes } from 'node:crypto';
import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import type { Config, ConfigInput } from '../config.ts';
import type { BigQueryProjectConfig } from '../config/bigquery.ts';
import { formatBytes } from '../config/units.ts';
import type { CheckResult } from '../connectors/connector.ts';
import { badInput, GadwallError, messageOf, quoted } from '../errors.ts';
import { createGateway, type Gateway } from '../index.ts';
import { checkDatasetName } from '../plan/names.ts';
import { untilAborted } from '../until-aborted.ts';
import {
  ask,
  createTable,
  MIRRORED_COLUMNS,
  roleAdvice,
  routesOf,
  type LogLine,
  type LiveRoute,
} from './check-routes.ts';

const CAP = 500 * 2 ** 20;
const TABLE_LIFE_MS = 2 * 3600_000;
const TIMEOUT = '5m';
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export interface LiveTarget {
  readonly project: string;
  readonly dataset: string;
  readonly settings: BigQueryProjectConfig;
}

/** Takes `project.dataset`, or a dataset alone where there is one BigQuery project. */
export function liveTargetOf({ projects }: Config, name: string): LiveTarget {
  const ids = Object.keys(projects).filter((id) => projects[id]?.engine === 'bigquery');
  const dot = name.lastIndexOf('.');
  const [project = '', dataset] = [dot >= 0 ? name.slice(0, dot) : ids.length === 1 ? ids[0] : '', name.slice(dot + 1)];
  if (!ids.includes(project)) {
    throw badInput(
      `--live takes a dataset of a BigQuery project, as project.dataset, and ${quoted(name)} is not one.`,
      ids.length > 0 ? `The BigQuery projects are ${ids.join(', ')}.` : 'Add a project with --project.',
    );
  }
  checkDatasetName(dataset);
  return { project, dataset, settings: projects[project] as BigQueryProjectConfig };
}

/** Tries each route to BigQuery on two new tables, and removes them even after a failure or a signal. */
export async function checkLive(
  { project, dataset, settings }: LiveTarget,
  report: (result: CheckResult) => void,
): Promise<void> {
  const cap = Math.min(CAP, settings.bytesPerDay);
  const prefix = `${project}.${dataset}.gadwall_check_${randomBytes(8).toString('hex')}`;
  const tables = { rows: `${prefix}_rows`, mirrored: `${prefix}_mirrored` };
  console.log(`The live check uses the tables ${prefix}_*, and bills at most ${formatBytes(cap)}.`);

  const scratch = await mkdtemp(join(tmpdir(), 'gadwall-'));
  const filesDir = join(scratch, 'files');
  const log: LogLine[] = [];
  const logger = pino(
    { formatters: { level: (level) => ({ level }) } },
    { write: (line) => void log.push(JSON.parse(line) as LogLine) },
  );
  const opened: Promise<Gateway>[] = [];
  const open = (mirrors: ConfigInput['mirrors'] = []): Promise<Gateway> => {
    // Two gateways spend, each from a budget of its own. They share nothing with one that is serving.
    const own = { ...settings, writable: true, datasets: [dataset], bytesPerDay: Math.floor(cap / 2), filesDir };
    const config = {
      dataDir: join(scratch, String(opened.length)),
      projects: { [project]: own },
      limits: { timeout: TIMEOUT, jobTimeout: TIMEOUT },
      server: { drainTimeout: 1 },
      mirrors,
      mirrorStore: { budgetShare: 1, copyTimeout: TIMEOUT },
    };
    const opening = createGateway(config, { logger });
    opened.push(opening);
    return opening;
  };
  const closeAll = (): Promise<unknown> => Promise.allSettled(opened.map(async (each) => (await each).close()));

  const attempt = async ({ name, roles, run }: LiveRoute): Promise<boolean> => {
    log.length = 0;
    const outcome = await run().catch((error: unknown) => {
      const isRefusal = error instanceof GadwallError && error.code === 'FORBIDDEN';
      const advice = isRefusal ? ` ${roleAdvice(error.message, roles)}` : '';
      return { status: 'failed', detail: messageOf(error) + advice } as const;
    });
    report({ name, status: 'ok', ...outcome });
    return outcome?.status !== 'failed';
  };

  const interrupt = new AbortController();
  const { signal } = interrupt;
  const stop = (): void => interrupt.abort(new GadwallError('ABORTED', 'The check was interrupted.'));
  // A second Ctrl-C ends the process at once.
  for (const name of SIGNALS) process.once(name, stop);
  const made: string[] = [];
  try {
    await mkdir(filesDir);
    const gateway = await open();
    // Never interrupted, since a table could then appear after the attempt to remove it.
    const createTables = async (): Promise<void> => {
      for (const id of Object.values(tables)) {
        made.push(id);
        await createTable(gateway, id, new Date(Date.now() + TABLE_LIFE_MS)).catch((error: unknown) => {
          if (error instanceof GadwallError && ['FORBIDDEN', 'NOT_FOUND'].includes(error.code)) made.pop();
          throw error;
        });
      }
    };
    if (!(await attempt({ name: 'create tables', roles: ['dataEditor'], run: createTables }))) return;
    const openMirror = (): Promise<Gateway> => {
      signal.throwIfAborted();
      return open([{ table: tables.mirrored, columns: MIRRORED_COLUMNS, maxStaleness: '1h', appendOnly: true }]);
    };
    const hasGrpc = settings.grpcEndpoint !== undefined || settings.apiEndpoint === undefined;
    for (const route of routesOf({ project, tables, filesDir, hasGrpc, gateway, openMirror, log, signal })) {
      const run = async (): ReturnType<LiveRoute['run']> => {
        signal.throwIfAborted();
        return untilAborted(route.run(), signal);
      };
      await attempt({ ...route, run });
      if (signal.aborted) return;
    }
  } finally {
    // Closing cancels whatever is still running.
    await closeAll();
    const run = async (): Promise<void> => removeTables(await open(), made);
    if (made.length > 0) await attempt({ name: 'remove tables', roles: ['dataEditor'], run });
    await closeAll();
    await rm(scratch, { recursive: true, force: true });
    for (const name of SIGNALS) process.off(name, stop);
  }
}

async function removeTables(gateway: Gateway, ids: readonly string[]): Promise<void> {
  const query = 'mutation($id: ID!) { deleteTable(id: $id, ifExists: true) }';
  const results = await Promise.allSettled(ids.map((id) => ask(gateway, query, { id })));
  const error = results.find((result) => result.status === 'rejected')?.reason as GadwallError | undefined;
  if (!error) return;
  const left = ids.filter((_, index) => results[index]?.status === 'rejected');
  throw new GadwallError(error.code, `Left to expire within two hours: ${left.join(', ')}. ${error.message}`);
}
