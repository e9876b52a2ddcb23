import { invalid } from '../errors.ts';
import type { Job } from '../jobs.ts';
import type { Call } from '../log.ts';
import { startQuery } from '../query-job.ts';
import type { Service } from '../service.ts';
import { reshapeRows } from '../values/rows.ts';
import { checkShape } from './shapes.ts';
import { pageOf } from './pages.ts';
import { etagOf, type Route } from './route.ts';

const DEFAULT_WAIT_MS = 10_000;

/** Waits as long as the request allows. True once the job has succeeded; a failed job is thrown. */
async function completes({ faults, settings }: Service, job: Job, request: any): Promise<boolean> {
  if (faults.take('incomplete', job.configuration.query?.query)) return false;
  await job.settle(Number(request.timeoutMs ?? DEFAULT_WAIT_MS));
  if (job.error && !settings.errorsInReplies) throw job.error;
  return job.isDone;
}

function outcome({ result, statistics, error }: Job) {
  if (error) return { jobComplete: true, errors: [error.result] };
  const { totalBytesProcessed, cacheHit, schema, numDmlAffectedRows, dmlStats } = statistics.query;
  return {
    schema: result ? { fields: result.fields } : schema,
    totalBytesProcessed,
    jobComplete: true,
    cacheHit,
    numDmlAffectedRows,
    dmlStats,
  };
}

function start(service: Service, request: any): Promise<Job> {
  const { projectId, location, requestId, dryRun, labels, jobTimeoutMs } = request;
  const { query, useLegacySql, queryParameters, parameterMode, defaultDataset, maximumBytesBilled, useQueryCache } =
    request;
  const statement = {
    query,
    useLegacySql,
    queryParameters,
    parameterMode,
    defaultDataset,
    maximumBytesBilled,
    useQueryCache,
  };
  const configuration = { query: statement, dryRun, labels, jobTimeoutMs };
  const begin = () => startQuery(service, { projectId, location: location || undefined }, configuration);
  if (!requestId || dryRun) return begin();
  if (!/^[ -~]{1,36}$/.test(requestId)) throw invalid('requestId must be at most 36 ASCII characters');
  return service.jobs.deduplicate(JSON.stringify([projectId, requestId, statement]), begin);
}

async function runQuery(service: Service, request: any, call: Call) {
  checkShape(call.body, 'IQueryRequest', 'query_request');
  const job = await start(service, request);
  const { reference, creationTime } = job;
  const head = { kind: 'bigquery#queryResponse', location: reference.location, creationTime: String(creationTime) };
  const totals = () => ({
    ...outcome(job),
    totalBytesBilled: job.statistics.query?.totalBytesBilled,
    endTime: String(job.endTime),
  });
  if (request.dryRun) return { ...head, ...totals(), jobReference: reference };

  const isOptional = request.jobCreationMode === 'JOB_CREATION_OPTIONAL';
  const started = { ...head, queryId: reference.jobId, startTime: String(creationTime) };
  const withJob = (reason: string) => {
    if (isOptional) job.creationReason = reason;
    return { ...started, jobReference: reference, jobCreationReason: { code: job.creationReason } };
  };
  if (!(await completes(service, job, request))) return { ...withJob('LONG_RUNNING'), jobComplete: false };
  if (!job.result) return { ...withJob('OTHER'), ...totals() };
  const page = pageOf(service, job.result, request, call);
  if (!page.isLast) return page.reply({ ...withJob('LARGE_RESULTS'), ...totals() });
  if (
    !isOptional ||
    !service.settings.optionalJobs ||
    job.creationReason !== 'REQUESTED' ||
    job.statistics.numChildJobs
  ) {
    return page.reply({ ...withJob('OTHER'), ...totals() });
  }
  // With no job there is no result table either.
  const { destinationTable } = job.configuration.query;
  service.store.dataset(destinationTable).tables.delete(destinationTable.tableId);
  service.jobs.delete(job);
  return page.reply({ ...started, ...totals() });
}

async function getQueryResults(service: Service, request: any, call: Call) {
  const job = service.jobs.get(request.projectId, request.jobId, request.location);
  const head = { kind: 'bigquery#getQueryResultsResponse', etag: etagOf(job.id), jobReference: job.reference };
  if (!(await completes(service, job, request))) return { ...head, jobComplete: false };
  if (!job.result) return { ...head, ...outcome(job) };
  // Dropping the result table stands for its expiry.
  const { destinationTable } = job.configuration.query;
  const rows = service.store.table({ ...destinationTable, tableId: destinationTable.tableId.split('$')[0] }).current;
  return pageOf(service, reshapeRows(rows, job.result.fields), request, call).reply({ ...head, ...outcome(job) });
}

export const QUERY_ROUTES: Route[] = [
  ['jobs.query', 'POST /projects/{projectId}/queries', runQuery],
  ['jobs.getQueryResults', 'GET /projects/{projectId}/queries/{jobId}', getQueryResults],
];
