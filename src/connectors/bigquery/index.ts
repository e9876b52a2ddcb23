import { isStagingName } from '../../plan/names.ts';
import type { Connector } from '../connector.ts';
import { checkProject } from './check.ts';
import type { Project } from './project.ts';
import { isDeterministic, withoutStaging } from './read/plan-query.ts';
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
  const reads = createReads(services);
  return {
    project: { id, engine: 'BIGQUERY', billingProject, writable: config.writable },
    capabilities: { timeTravel: true, billed: true, changesOutside: true, reachesOtherProjects: true },
    listDatasets: () => catalog.listDatasets(),
    getDataset: (dataset) => catalog.getDataset(dataset),
    listTables: (dataset) => catalog.listTables(dataset),
    getTable: async (ref) => (isStagingName(ref.table) ? undefined : catalog.getTable(ref)),
    ...reads,
    explain: (plan, context) => reads.explain(withoutStaging(plan), context),
    page: (plan, request, context) => reads.page(withoutStaging(plan), request, context),
    count: (plan, context) => reads.count(withoutStaging(plan), context),
    read: (plan, context) => reads.read(withoutStaging(plan), context),
    writer: createWriter(services),
    jobs: createJobRunner(services),
    precheck: checkPlan,
    isDeterministic: async (plan) => isDeterministic(plan),
    check: () => checkProject(services),
    close: () => services.close(),
  };
}
