import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { inDmlQueue } from './dml-queue.ts';
import { ApiError, asApiError, invalid, invalidQuery, notFound } from './errors.ts';
import { awaitTurn, type Wanted } from './job-steps.ts';
import { checkLabels, Job, type JobReference } from './jobs.ts';
import type { Service } from './service.ts';
import { holdsNullStruct, readParameters } from './sql/parameters.ts';
import { prepare, type Prepared } from './sql/query.ts';
import type { Table } from './table.ts';
import type { QueryContext } from './sql/bind.ts';
import type { Rows } from './values/rows.ts';
import { checkDestination, writeDestination } from './write/destination.ts';
import { checkChoice } from './write/schema-rules.ts';

const MAX_SQL_LENGTH = 1024 * 1024;
const MAX_PARAMETERS = 10_000;

const TRIVIAL_SELECT = /^\s*SELECT\s+(\d+|'\w*')(\s+AS\s+\w+)?(\s*,\s*(\d+|'\w*')(\s+AS\s+\w+)?)*\s*$/i;
const BRACKETED_SELECT = /^(\s*SELECT\s+[\w\s,*()]+\sFROM\s+)\[([\w.:-]+)\](\s+LIMIT\s+\d+)?\s*$/i;

/** Legacy SQL runs only as far as a SELECT of literals, or of columns from one `[project:dataset.table]`. */
function standardSql({ query, useLegacySql, queryParameters }: any): string {
  if (useLegacySql === false) return query;
  const [, select, table, limit = ''] = BRACKETED_SELECT.exec(query) ?? [];
  if (!queryParameters?.length && table) return `${select}\`${table.replace(/:(?!.*:)/, '.')}\`${limit}`;
  if (!queryParameters?.length && TRIVIAL_SELECT.test(query)) return query;
  throw invalidQuery(
    'The query was read as legacy SQL, which the test double does not run. Set useLegacySql to false.',
  );
}

const datasetsOf = (prepared?: Prepared) => [
  ...(prepared?.tables ?? []).map(({ dataset }) => dataset),
  ...(prepared?.dataset ? [prepared.dataset] : []),
];

async function check(
  { store }: Service,
  { projectId, location }: Wanted,
  query: any,
  runChild?: QueryContext['runChild'],
): Promise<Prepared> {
  if (query.query.length > MAX_SQL_LENGTH) throw invalid('The query is too large.');
  if (query.queryParameters?.length > MAX_PARAMETERS) throw invalid('Too many query parameters.');
  const parameters = readParameters(query.queryParameters, query.parameterMode);
  if (store.settings.refusesNullStructs && parameters.some(({ field, cell }) => holdsNullStruct(field, cell)))
    throw invalid('A STRUCT parameter needs structValues.');
  const { defaultDataset, destinationTable } = query;
  const prepared = await prepare(standardSql(query), {
    store,
    project: projectId,
    defaultDataset,
    parameters,
    location,
    runChild,
  });
  if (destinationTable) {
    if (!prepared.fields)
      throw invalid(`Cannot set destination table in jobs with ${prepared.statementType} statements`);
    prepared.dataset = store.dataset(destinationTable);
  }
  const place = location ?? datasetsOf(prepared)[0]?.location;
  const elsewhere = datasetsOf(prepared).find((dataset) => dataset.location.toLowerCase() !== place!.toLowerCase());
  if (elsewhere) throw notFound(`Dataset ${elsewhere.id} was not found in location ${place}`);
  return prepared;
}

function statisticsOf({ statementType, tables, cost, statistics }: Prepared, billed: number) {
  const referenced = tables.filter((table: Table) => !table.viewQuery).map((table) => table.reference);
  const query = {
    cacheHit: false,
    statementType,
    ...statistics,
    ...(referenced.length > 0 && { referencedTables: referenced }),
  };
  if (tables.some((table) => table.options.rowAccessPolicies)) {
    return { query, rowLevelSecurityStatistics: { rowLevelSecurityApplied: true } };
  }
  const totalBytesProcessed = String(cost.processed);
  return { totalBytesProcessed, query: { ...query, totalBytesProcessed, totalBytesBilled: String(billed) } };
}

function describe(wanted: Wanted, configuration: any, prepared?: Prepared) {
  const location = wanted.location ?? datasetsOf(prepared)[0]?.location ?? 'US';
  const datasetId = `_results_${location.toLowerCase().replaceAll('-', '_')}`;
  const destinationTable = {
    projectId: wanted.projectId,
    datasetId,
    tableId: `anon${randomUUID().replaceAll('-', '')}`,
  };
  const anonymous = prepared?.fields && { destinationTable, writeDisposition: 'WRITE_TRUNCATE' };
  const destination = prepared?.target ? { destinationTable: prepared.target.reference } : anonymous;
  const query = {
    priority: 'INTERACTIVE',
    ...configuration.query,
    ...(!configuration.query.destinationTable && destination),
  };
  return [{ ...wanted, location } as JobReference, { ...configuration, query, jobType: 'QUERY' }] as const;
}

/** A dry run is not stored and has no id. */
async function dryRun(service: Service, wanted: Wanted, configuration: any): Promise<Job> {
  const prepared = await check(service, wanted, configuration.query);
  const job = new Job(...describe({ ...wanted, jobId: undefined }, configuration, prepared));
  job.statistics = statisticsOf(prepared, 0);
  // The size of external data is unknown until it is read.
  const isExternal = prepared.tables.some((table) => table.type === 'EXTERNAL');
  if (isExternal) job.statistics = statisticsOf({ ...prepared, cost: { ...prepared.cost, processed: 0 } }, 0);
  if (service.settings.dryRunsHitCache && configuration.query.useQueryCache !== false)
    job.statistics = { query: { statementType: prepared.statementType, cacheHit: true, totalBytesProcessed: '0' } };
  job.statistics.query.totalBytesProcessedAccuracy = isExternal ? 'LOWER_BOUND' : 'PRECISE';
  job.statistics.query.schema ??= prepared.fields && { fields: prepared.fields };
  job.endTime = job.creationTime;
  return job;
}

function checkLimit({ maximumBytesBilled: limit }: any, { cost, tables }: Prepared): void {
  if (!(Number(limit) > 0 && cost.billed > Number(limit))) return;
  // Row access policies hide every count of bytes.
  const required = tables.some((table) => table.options.rowAccessPolicies) ? '' : ` ${cost.billed} or higher required.`;
  throw new ApiError('bytesBilledLimitExceeded', `Query exceeded limit for bytes billed: ${limit}.${required}`);
}

/** Keeps a result in the anonymous table that the job names. */
function storeResult({ store }: Service, job: Job, result?: Rows): void {
  job.result = result;
  if (!result) return;
  const { destinationTable } = job.configuration.query;
  const results = store.ensureDataset(destinationTable, { location: job.reference.location });
  store.putTable(results, destinationTable.tableId, { fields: result.fields }).commit(result);
}

/** Runs the statements of a script as child jobs. Those that succeed are billed even if a later one fails. */
function childRunner(service: Service, parent: Job, bill: { billedBytes: number }, ended: AbortSignal) {
  const { projectId, location, jobId: parentJobId } = parent.reference;
  return async (sql: string, start: () => Promise<Prepared>) => {
    const index = Number(parent.statistics.numChildJobs ?? 0);
    parent.statistics.numChildJobs = String(index + 1);
    const prepared = await start().catch(asApiError);
    const wanted = { projectId, location, jobId: `script_job_${randomUUID().replaceAll('-', '')}_${index}` };
    const configuration = { query: { query: sql, useLegacySql: false } };
    const child = service.jobs.create(
      ...describe(wanted, configuration, prepared instanceof ApiError ? undefined : prepared),
    );
    child.statistics = { parentJobId };
    child.start(async () => {
      if (prepared instanceof ApiError) throw prepared;
      checkLimit(parent.configuration.query, prepared);
      if (service.faults.take('endlessJob', sql) && !ended.aborted) await once(ended, 'abort');
      ended.throwIfAborted();
      storeResult(service, child, await prepared.run(ended));
      child.statistics = { parentJobId, ...statisticsOf(prepared, prepared.cost.billed) };
      bill.billedBytes += prepared.cost.billed;
      if (child.result) parent.configuration.query.destinationTable = child.configuration.query.destinationTable;
    });
    await child.settle(Infinity);
    if (child.error) throw child.error;
    return { prepared: prepared as Prepared, result: child.result };
  };
}

/** Starts a query job. A bad statement makes a failed job, except in a dry run, where it is thrown. */
export async function startQuery(service: Service, wanted: Wanted, configuration: any): Promise<Job> {
  const { store, jobs, log } = service;
  const { query } = configuration;
  const sql = query.query;
  if (!sql) throw new ApiError('required', 'Required parameter is missing: query');
  store.datasets(wanted.projectId);
  checkLabels(configuration.labels);
  checkChoice('priority', query.priority, ['INTERACTIVE', 'BATCH']);
  if (query.destinationTable) checkDestination(query, 'WRITE_EMPTY');
  if (configuration.dryRun) return dryRun(service, wanted, configuration);

  const prepared = await check(service, wanted, configuration.query).catch(asApiError);
  const job = jobs.create(...describe(wanted, configuration, prepared instanceof ApiError ? undefined : prepared));
  const { jobId, projectId, location } = job.reference;
  const entry = {
    sql,
    jobId,
    project: projectId,
    labels: configuration.labels ?? {},
    columns: prepared instanceof ApiError ? [] : prepared.cost.columns,
    billedBytes: 0,
    get cancelled() {
      return job.error?.reason === 'stopped';
    },
  };
  log.queries.push(entry);

  job.start(async (ended) => {
    if (prepared instanceof ApiError) throw prepared;
    job.statistics = { query: { statementType: prepared.statementType } };
    const isFederated = /\bEXTERNAL_QUERY\b/i.test(sql);
    if (!isFederated) checkLimit(query, prepared);

    async function run(statement: Prepared): Promise<void> {
      const result = await statement.run(ended);
      if (result) ended.throwIfAborted();
      if (query.destinationTable) {
        await writeDestination(store, query, result!, { defaultDisposition: 'WRITE_EMPTY', location, ended });
        job.result = result;
      } else storeResult(service, job, result);
      report(statement);
      if (!query.destinationTable) return;
      // Only the plan tells how many rows were written.
      job.statistics.query.queryPlan = [
        { id: '0', name: 'S00: Output', status: 'COMPLETE', recordsWritten: String(result!.count) },
        { id: '1', name: 'S01: Repartition', status: 'COMPLETE', recordsWritten: '0' },
      ];
    }

    function report(statement: Prepared): void {
      entry.billedBytes += statement.cost.billed + (isFederated ? service.settings.externalQueryBytes : 0);
      job.statistics = { ...job.statistics, ...statisticsOf(statement, entry.billedBytes) };
    }

    if (/^(UPDATE|DELETE|MERGE)$/.test(prepared.statementType)) {
      return inDmlQueue(prepared.target!, async (hasWaited) => {
        const snapshot = hasWaited ? await check(service, wanted, query) : prepared;
        await awaitTurn(service, job, sql, ended);
        await store.exclusive(async () => {
          if (await snapshot.commitInserts!(ended)) report(snapshot);
          // BigQuery runs a statement that conflicts again.
          else await run(await check(service, wanted, query));
        });
      });
    }
    await awaitTurn(service, job, sql, ended);
    if (prepared.fields && !query.destinationTable) return run(prepared);
    // A write is bound afresh, to the tables as they are when its turn comes.
    const runChild = childRunner(service, job, entry, ended);
    await store.exclusive(async () => run(await check(service, wanted, query, runChild)));
  });
  return job;
}
