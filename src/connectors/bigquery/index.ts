import type { Connector } from '../connector.ts';
import { checkProject } from './check.ts';
import type { Project } from './project.ts';
import { isDeterministic } from './read/plan-query.ts';
import { checkPlan } from './read/guards.ts';
import { createReads } from './read/reads.ts';
import { createJobRunner } from './jobs/runner.ts';
import { createServices } from './services.ts';
import { createWriter } from './write/writer.ts';

type BigQueryOptions = Omit<Project, 'billingProject'>;

/** Fails on a missing or malformed credential or CA file. Makes no network call. */
export async function createBigQueryConnector({
  id,
  config,
  engine,
  keys,
  logger,
}: BigQueryOptions): Promise<Connector> {
  const billingProject = config.billingProject ?? id;
  const services = createServices({ id, billingProject, config, engine, keys, logger: logger.child({ project: id }) });
  const { catalog } = services;
  return {
    project: { id, engine: 'BIGQUERY', billingProject, writable: config.writable },
    capabilities: { timeTravel: true, billed: true, changesOutside: true, reachesOtherProjects: true },
    listDatasets: () => catalog.listDatasets(),
    getDataset: (dataset) => catalog.getDataset(dataset),
    listTables: (dataset) => catalog.listTables(dataset),
    getTable: (ref) => catalog.getTable(ref),
    ...createReads(services),
    writer: createWriter(services),
    jobs: createJobRunner(services),
    precheck: checkPlan,
    isDeterministic: async (plan) => isDeterministic(plan),
    check: () => checkProject(services),
    close: () => services.close(),
  };
}
