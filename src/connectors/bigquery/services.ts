import { BigQueryCatalog } from './catalog/catalog.ts';
import { Jobs, type JobServices } from './jobs/client.ts';
import { Queries } from './jobs/queries.ts';
import type { Project } from './project.ts';
import { Supervisor } from './jobs/supervisor.ts';
import { StorageConnection } from './storage/connection.ts';
import { ReadApi } from './storage/read-api.ts';
import { StreamPool } from './storage/write-api.ts';
import { Network } from './wire/network.ts';
import { RestClient } from './wire/rest.ts';
import { AccessTokens } from './wire/tokens.ts';
import { TableActivity } from './write/activity.ts';

/** One project's clients for BigQuery's APIs. */
export interface BigQueryClients extends JobServices {
  readonly tokens: AccessTokens;
  readonly catalog: BigQueryCatalog;
  readonly queries: Queries;
  readonly supervisor: Supervisor;
  readonly connection: StorageConnection;
  readonly storage: ReadApi;
  readonly streams: StreamPool;
  readonly activity: TableActivity;
  close(): Promise<void>;
}

/** Reads the credential and CA files, and makes no network call. */
export function createServices(project: Project): BigQueryClients {
  const { id, config } = project;
  const network = new Network(id, config.caBundlePath);
  const tokens = new AccessTokens(id, config, network);
  const rest = new RestClient(config, network, tokens);
  const jobServices = { project, rest, jobs: new Jobs(project, rest) };
  const supervisor = new Supervisor(jobServices);
  const connection = new StorageConnection(project, network, tokens);
  return {
    ...jobServices,
    tokens,
    catalog: new BigQueryCatalog(rest, id, config.datasets),
    queries: new Queries(jobServices, supervisor),
    supervisor,
    connection,
    storage: new ReadApi(project, connection),
    streams: new StreamPool(config.write.streams),
    activity: new TableActivity(project.keys, jobServices.jobs),
    async close() {
      await supervisor.close();
      rest.close();
      connection.close();
      network.close();
    },
  };
}
