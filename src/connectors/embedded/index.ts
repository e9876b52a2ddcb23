import type { Logger } from 'pino';
import type { Config } from '../../config.ts';
import type { EmbeddedProjectConfig } from '../../config/embedded.ts';
import type { Engine } from '../../duckdb/engine.ts';
import { isSchemaChange } from '../../duckdb/errors.ts';
import type { Connector } from '../connector.ts';
import { generateDemo } from './demo.ts';
import { EmbeddedJobs } from './jobs/runner.ts';
import { serveFiles } from './served-files.ts';
import type { Snapshots } from '../../duckdb/reader/snapshots.ts';
import { openStore } from './store.ts';
import { createWriter } from './write/index.ts';
import { WritableProject } from './write/workspace.ts';
import { tableUse, type ConfiguredUse } from '../../duckdb/layout/layout.ts';
import type { TableRef } from '../../plan/ids.ts';

interface EmbeddedOptions {
  readonly id: string;
  readonly config: EmbeddedProjectConfig;
  readonly settings: Pick<Config, 'dataDir' | 'projects' | 'roles' | 'expose'>;
  readonly engine: Engine;
  readonly snapshots: Snapshots;
  /** Gets the cause of a job's failure, where that is not fit for clients. */
  readonly logger?: Logger;
}

/** How often a read starts, where DDL keeps coming between describing its tables and reading them. */
const READ_TRIES = 4;

export async function createEmbeddedConnector({
  id,
  config,
  settings,
  engine,
  snapshots,
  logger,
}: EmbeddedOptions): Promise<Connector> {
  const database = await openStore(engine, settings.dataDir, id);
  const useOf = (ref: TableRef): ConfiguredUse => tableUse(settings, ref);
  await serveFiles(engine, database, id, config.files, (warning) => logger?.warn({ project: id }, warning), useOf);
  if (config.demo) await generateDemo(database, id);

  const workspace = new WritableProject({
    project: id,
    database,
    dataDir: settings.dataDir,
    snapshots,
    memoryLimit: engine.memoryShare,
    useOf,
    logger,
  });
  const { catalog, reads } = workspace;
  const jobs = await EmbeddedJobs.open({ workspace, engine, config, dataDir: settings.dataDir, logger });
  const onOneSchema = async <T>(read: () => Promise<T>, tries: number = READ_TRIES): Promise<T> => {
    try {
      return await read();
    } catch (error) {
      if (tries === 1 || !isSchemaChange(error)) throw error;
      // The DDL's commit may not have returned yet.
      workspace.forgetStructure();
      return onOneSchema(read, tries - 1);
    }
  };
  return {
    project: { id, engine: 'DUCKDB', writable: config.writable },
    capabilities: { timeTravel: false, billed: false, changesOutside: false, reachesOtherProjects: false },
    listDatasets: () => catalog.listDatasets(),
    getDataset: (dataset) => catalog.getDataset(dataset),
    listTables: (dataset) => catalog.listTables(dataset),
    getTable: (ref) => catalog.getTable(ref),
    isDeterministic: (plan, signal) => reads.isDeterministic(plan, signal),
    dryRun: (statement, context) => reads.dryRun(statement, context),
    explain: (plan, context) => reads.explain(plan, context),
    page: (plan, request, context) => onOneSchema(() => reads.page(plan, request, context)),
    count: (plan, context) => onOneSchema(() => reads.count(plan, context)),
    read: (plan, context) => reads.read(plan, context),
    writer: createWriter(workspace),
    jobs,
    check: async () => [{ name: 'store', status: 'ok', detail: `datasets: ${(await catalog.listDatasets()).length}` }],
    close: async () => void (await Promise.all([jobs.close(), workspace.close()])),
  };
}
