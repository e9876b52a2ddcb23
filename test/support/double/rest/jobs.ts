import type { Job } from '../jobs.ts';
import { startQuery } from '../query-job.ts';
import type { Service } from '../service.ts';
import { TABLE_JOB_STARTERS } from '../table-jobs.ts';
import { ensure } from '../write/schema-rules.ts';
import { checkShape } from './shapes.ts';
import { PRINCIPAL } from '../tokens.ts';
import { etagOf, listPage, type Route } from './route.ts';
import { nowMs } from '../values/time.ts';

/** By the key of `configuration` that gives a job its kind. */
const STARTERS: Record<string, typeof TABLE_JOB_STARTERS.load> = { query: startQuery, ...TABLE_JOB_STARTERS };

const stateOf = (job: Job): string => (job.isDone ? 'DONE' : job.startTime ? 'RUNNING' : 'PENDING');

/** A running query reports a hundred units of work, done evenly over its running time. */
function progressOf(job: Job) {
  if (stateOf(job) !== 'RUNNING' || !job.statistics.query || !job.expectedMs) return {};
  const elapsedMs = nowMs() - job.startTime!;
  const done = Math.min(99, Math.floor((100 * elapsedMs) / job.expectedMs));
  const timeline = [
    { elapsedMs: String(elapsedMs), completedUnits: String(done), pendingUnits: String(99 - done), activeUnits: '1' },
  ];
  const soFar = { completedParallelInputs: String(done), recordsWritten: String(done) };
  const queryPlan = [{ id: '0', name: 'S00: Output', status: 'RUNNING', parallelInputs: '100', ...soFar }];
  return { query: { ...job.statistics.query, timeline, queryPlan } };
}

function jobResource(job: Job) {
  const { reference, configuration, creationTime, endTime, error } = job;
  const started = !configuration.dryRun && { startTime: job.startTime?.toString() };
  const errors = [...(error ? [error] : []), ...job.problems].map(({ result }) => result);
  return {
    kind: 'bigquery#job',
    etag: etagOf([job.id, endTime]),
    id: job.id,
    selfLink: `/bigquery/v2/projects/${reference.projectId}/jobs/${reference.jobId}?location=${reference.location}`,
    user_email: job.user,
    configuration,
    jobReference: reference,
    statistics: {
      creationTime: String(creationTime),
      ...started,
      endTime: endTime?.toString(),
      ...job.statistics,
      ...progressOf(job),
    },
    status: { state: stateOf(job), errorResult: error?.result, ...(errors.length > 0 && { errors }) },
    principal_subject: `serviceAccount:${PRINCIPAL}`,
    jobCreationReason: configuration.dryRun ? undefined : { code: job.creationReason },
  };
}

export async function insertJob(
  service: Service,
  { projectId, jobReference, configuration = {} }: any,
  upload?: Buffer,
) {
  const kinds = Object.keys(STARTERS).filter((kind) => configuration[kind]);
  ensure(kinds.length === 1, 'A job configuration must contain exactly one of query, load, extract and copy');
  const job = await STARTERS[kinds[0]!]!(
    service,
    { projectId, jobId: jobReference?.jobId, location: jobReference?.location || undefined },
    configuration,
    upload,
  );
  if (!job.isDone && service.settings.queryLatencyMs === 0) await job.settle(service.settings.insertWaitMs);
  return jobResource(job);
}

function listJobs(service: Service, request: any) {
  const {
    projectId,
    stateFilter = [],
    minCreationTime = 0,
    maxCreationTime = Infinity,
    parentJobId,
    projection,
  } = request;
  const states = [stateFilter].flat().map((state) => state.toUpperCase());
  const jobs = service.jobs
    .all()
    .filter((job) => job.reference.projectId === projectId && job.statistics.parentJobId === parentJobId)
    .filter((job) => job.creationTime >= Number(minCreationTime) && job.creationTime <= Number(maxCreationTime))
    .filter((job) => request.allUsers === 'true' || job.user === PRINCIPAL)
    .filter((job) => states.length === 0 || states.includes(stateOf(job)));
  const describe = (job: Job) => {
    const { id, kind, jobReference, statistics, status, configuration, user_email } = jobResource(job);
    const full = projection?.toLowerCase() === 'full' && { configuration, user_email };
    return {
      id,
      kind,
      jobReference,
      state: status.state,
      errorResult: status.errorResult,
      statistics,
      status,
      ...full,
    };
  };
  return { kind: 'bigquery#jobList', ...listPage(service, request, 'jobs', jobs, describe) };
}

const find = ({ jobs }: Service, { projectId, jobId, location }: any): Job => jobs.get(projectId, jobId, location);

function cancelJob(service: Service, request: any) {
  const job = find(service, request);
  // The reply shows the job as it was: a caller polls to learn that it stopped.
  const { user_email: _email, principal_subject: _subject, ...before } = jobResource(job);
  job.cancel();
  return { kind: 'bigquery#jobCancelResponse', job: before };
}

function deleteJob(service: Service, request: any) {
  service.jobs.delete(find(service, request));
  return {};
}

const JOBS = '/projects/{projectId}/jobs';

export const JOB_ROUTES: Route[] = [
  [
    'jobs.insert',
    `POST ${JOBS}`,
    (service, request, { body }) => {
      checkShape(body, 'IJob', 'job');
      return insertJob(service, request);
    },
  ],
  ['jobs.list', `GET ${JOBS}`, listJobs],
  ['jobs.get', `GET ${JOBS}/{jobId}`, (service, request) => jobResource(find(service, request))],
  ['jobs.cancel', `POST ${JOBS}/{jobId}/cancel`, cancelJob],
  ['jobs.delete', `DELETE ${JOBS}/{jobId}/delete`, deleteJob],
];
