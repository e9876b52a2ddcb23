import type { Labels } from '../../../plan/catalog.ts';
import type { JobInfo, JobProblem, JobRef } from '../../../plan/job.ts';
import { refOf } from '../catalog/table-info.ts';
import { numberOf, type ApiJob, type ApiProblem, type ApiTableReference } from '../wire/api.ts';
import { isDone } from './monitor.ts';
import type { JobAnnotations } from './supervisor.ts';

/** Records that the gateway skipped before it sent the file, which BigQuery cannot count. */
export const SKIPPED_LABEL = 'gadwall_bad_records';

export function jobInfoOf(ref: JobRef, job: ApiJob, labels: Labels, annotations: JobAnnotations | undefined): JobInfo {
  const { configuration = {}, statistics = {}, status = {} } = job;
  const { query, load, extract, copy, parentJobId } = statistics;
  const failure = status.errorResult && problemOf(status.errorResult);
  const others = (status.errors ?? []).map(problemOf).filter(({ message }) => message !== failure?.message);
  const destination = destinationOf(job);
  const skipped = numberOf(labels[SKIPPED_LABEL]);
  return {
    ref,
    kind: configuration.load ? 'LOAD' : configuration.extract ? 'EXTRACT' : configuration.copy ? 'COPY' : 'QUERY',
    state: status.state === 'DONE' || status.state === 'RUNNING' ? status.state : 'PENDING',
    error: (failure?.reason === 'stopped' && annotations?.stoppedFor) || failure,
    warnings: [...(annotations?.warnings ?? []), ...others],
    user: job.user_email,
    labels,
    createdAt: numberOf(statistics.creationTime) ?? 0,
    startedAt: numberOf(statistics.startTime),
    endedAt: numberOf(statistics.endTime),
    progress: progressOf(job),
    sql: configuration.query?.query,
    statementType: query?.statementType,
    cacheHit: query?.cacheHit,
    bytesProcessed: numberOf(query?.totalBytesProcessed ?? statistics.totalBytesProcessed),
    bytesBilled: numberOf(query?.totalBytesBilled),
    inputBytes: numberOf(load?.inputFileBytes ?? extract?.inputBytes),
    affectedRows: numberOf(query?.numDmlAffectedRows),
    outputRows: numberOf(load?.outputRows ?? copy?.copiedRows ?? rowsSelected(job)),
    badRecords: skipped ?? numberOf(load?.badRecords),
    outputFileCounts: extract?.destinationUriFileCounts?.map(Number),
    destination: destination && refOf({ ...destination, tableId: destination.tableId?.split('$')[0] }),
    parent: parentJobId ? { ...ref, jobId: parentJobId } : undefined,
    // Parameters can hold whole rows, and the values of row rules.
    configuration: {
      ...configuration,
      query: configuration.query && { ...configuration.query, queryParameters: undefined },
    },
    statistics,
  };
}

function problemOf({ reason = 'invalid', message = 'The job failed.', location }: ApiProblem): JobProblem {
  return { reason, message, location };
}

/** BigQuery keeps results in datasets whose names start with an underscore, in tables whose names start with anon. */
function destinationOf({ configuration: { query, load, copy } = {} }: ApiJob): ApiTableReference | undefined {
  const { datasetId = '', tableId = '' } = query?.destinationTable ?? {};
  const isHidden = datasetId.startsWith('_') && (tableId.startsWith('anon') || datasetId.startsWith('_script'));
  return isHidden ? undefined : (query ?? load ?? copy)?.destinationTable;
}

function rowsSelected({ statistics: { query } = {} }: ApiJob): string | undefined {
  return query?.statementType === 'SELECT' ? query.queryPlan?.at(-1)?.recordsWritten : undefined;
}

function progressOf(job: ApiJob): number | undefined {
  if (isDone(job) && !job.status?.errorResult) return 1;
  const { completedUnits = 0, pendingUnits = 0 } = job.statistics?.query?.timeline?.at(-1) ?? {};
  const units = Number(completedUnits) + Number(pendingUnits);
  return job.statistics?.completionRatio ?? (units > 0 ? Number(completedUnits) / units : undefined);
}
