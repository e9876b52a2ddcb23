import { queryStore } from './evaluate.ts';
import { Faults } from './faults.ts';
import { StorageRead } from './grpc/read.ts';
import { startGrpc } from './grpc/server.ts';
import { StorageWrite } from './grpc/write.ts';
import { Jobs } from './jobs.ts';
import { Log } from './log.ts';
import { startRest } from './rest/server.ts';
import type { Service, Tls } from './service.ts';
import { DEFAULT_SETTINGS, type Settings } from './settings.ts';
import { startEvaluator } from './sql/evaluator.ts';
import { parseName, Store, type DatasetOptions } from './store.ts';
import type { TableSpec } from './table.ts';
import { credentialsFor, Tokens } from './tokens.ts';
import { loadCodecs } from './values/arrow.ts';
import { clock, nowMs } from './values/time.ts';

export { evaluateExpression, evaluateQuery } from './evaluate.ts';
export { JSON_NULL, type PlainRow } from './values/cells.ts';
export type { Field } from './values/fields.ts';
export type { Table, TableSpec } from './table.ts';

export interface DoubleOptions extends Partial<Settings> {
  /** The project of names that give none. */
  project?: string;
  /** The location of datasets that give none. */
  location?: string;
  port?: number;
  grpcPort?: number;
  tls?: Tls;
}

export type Double = Awaited<ReturnType<typeof startDouble>>;

/** Starts a stand-in for BigQuery on loopback. See README.md. */
export async function startDouble(options: DoubleOptions = {}) {
  const { project = 'test-project', location = 'US', port = 0, grpcPort = 0, tls, ...overrides } = options;
  const settings = { ...DEFAULT_SETTINGS, ...overrides };
  let advancedMs = 0;
  const service: Service = {
    store: new Store(settings),
    jobs: new Jobs(),
    tokens: new Tokens(),
    faults: new Faults(),
    log: new Log(),
    settings,
    scheme: tls ? 'https' : 'http',
    bucket: new Map(),
    uploads: new Map(),
    recentCalls: new Map(),
  };
  const { store, jobs, tokens, faults, log } = service;
  store.addProject(project);
  await Promise.all([startEvaluator(), loadCodecs()]);
  const read = new StorageRead(service);
  const write = new StorageWrite(service);
  const rest = await startRest(service, port, tls);
  const grpc = await startGrpc(service, read, write, grpcPort, tls).catch(async (error) => {
    await rest.close();
    throw error;
  });
  const origin = (boundPort: number) => `${tls ? 'https' : 'http'}://127.0.0.1:${boundPort}`;
  const credentials = credentialsFor(origin(rest.port), project);

  return {
    project,
    apiEndpoint: origin(rest.port),
    grpcEndpoint: origin(grpc.port),
    tokenUri: credentials.refresh.tokenUri,
    accessToken: tokens.accessToken,
    credentials,
    log,
    faults,
    settings,
    store,
    jobs,
    bucket: service.bucket,

    /** A project with no datasets, such as one that is only billed. */
    addProject: (projectId: string) => store.addProject(projectId),

    /** `dataset` or `project.dataset`. */
    addDataset: (name: string, dataset: DatasetOptions = {}) =>
      store.ensureDataset(parseName(`${name}.`, project), { location, ...dataset }),

    /** `dataset.table` or `project.dataset.table`. Creates the dataset if need be, and replaces a table of that name. */
    addTable(name: string, spec: TableSpec = {}) {
      const reference = parseName(name, project);
      return store.putTable(store.ensureDataset(reference, { location }), reference.tableId, spec);
    },

    table: (name: string) => store.table(parseName(name, project)),

    /** Runs a SELECT directly: no job, no bill and no entry in the log. */
    query: (sql: string, queryParameters?: object[]) => queryStore(store, project, sql, queryParameters),

    /** The service's time, in epoch milliseconds. */
    now: nowMs,

    /** Moves the service's time on, until `close()`. */
    advanceClock(ms: number): void {
      advancedMs += ms;
      clock.aheadMs += ms;
    },

    expireTokens: () => tokens.expire(),
    expireSessions: () => read.expireSessions(),
    expireWriteStreams: () => write.forgetStreams(),

    /** For long runs, between requests: drops finished jobs, results, sessions, streams, table history and the log. */
    forget(): void {
      jobs.forget();
      read.forgetSessions();
      write.forgetStreams();
      service.uploads.clear();
      log.clear();
      for (const { reference, tables } of store.projectIds().flatMap((id) => [...store.datasets(id).values()])) {
        if (reference.datasetId.startsWith('_results_')) tables.clear();
        tables.forEach((table) => table.forgetHistory());
      }
    },

    async close(): Promise<void> {
      jobs.all().forEach((job) => job.cancel());
      clock.aheadMs -= advancedMs;
      advancedMs = 0;
      grpc.close();
      await rest.close();
    },
  };
}
