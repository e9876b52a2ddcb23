import { randomUUID } from 'node:crypto';
import type { Labels } from '../../../plan/catalog.ts';
import type { JobRef } from '../../connector.ts';
import { numberOf } from '../wire/api.ts';
import { addBytes, PROJECT_LABEL, projectLabel, type Project } from '../project.ts';
import type { CallContext, Reservation } from '../../../duckdb/reader/reader.ts';
import { fetchReply, FORMAT_OPTIONS, getResultsOnce, type QueryReply } from '../results/replies.ts';
import { BigQueryError, jobFailure, retrying } from '../wire/errors.ts';
import { jobRefOf, type Jobs, type JobServices } from './client.ts';
import type { SqlRequest } from './sql-request.ts';

export interface RunOptions {
  /** How many rows should come with the answer. */
  readonly maxResults: number;
  /** Otherwise BigQuery may answer a short query with no job, and so with no stored result. */
  readonly needsJob: boolean;
}

/** Until jobs.query answers, there is no id to cancel. */
const FIRST_WAIT_MS = 2000;
const POLL_MS = 10_000;

/** BigQuery would take a limit of 0 for none. */
export function byteLimitOf(bytes: number): string {
  return String(Math.max(1, Math.floor(bytes)));
}

/** What every job carries. */
export function jobSettings(
  project: Project,
  timeoutMs: number,
  labels: Labels,
): { jobTimeoutMs?: string; labels: Labels } {
  return {
    jobTimeoutMs: timeoutMs > 0 ? String(timeoutMs) : undefined,
    labels: { app: 'gadwall', ...labels, [PROJECT_LABEL]: projectLabel(project) },
  };
}

/** Runs a SELECT to its end and settles its bill. Cancels it if the signal aborts or contact is lost. */
export async function runSelect(
  services: JobServices,
  { query, location }: SqlRequest,
  { maxResults, needsJob }: RunOptions,
  reservation: Reservation,
  { signal, timeoutMs, labels, usage }: CallContext,
): Promise<QueryReply> {
  const { project, rest, jobs } = services;
  const maximumBytesBilled = byteLimitOf(reservation.bytes);
  const settings = jobSettings(project, timeoutMs, labels);
  let job: JobRef | undefined;
  let reply: QueryReply | undefined;
  let isStarted = false;

  async function insert(): Promise<void> {
    job = jobs.newRef(location);
    const inserted = await jobs.insert(job, { ...settings, query: { ...query, maximumBytesBilled } }, signal);
    job = jobRefOf(inserted.jobReference) ?? job;
    if (inserted.status?.errorResult) throw jobFailure(inserted.status.errorResult);
  }

  function ask(): Promise<void> {
    const body = {
      ...query,
      ...settings,
      maximumBytesBilled,
      location,
      maxResults,
      timeoutMs: FIRST_WAIT_MS,
      requestId: randomUUID(),
      jobCreationMode: 'JOB_CREATION_OPTIONAL',
      formatOptions: FORMAT_OPTIONS,
    };
    return retrying(rest.retries, 'resend', signal, async () => {
      // The call itself is not aborted, since its answer names the job to cancel.
      reply = await fetchReply(services, { method: 'POST', path: [project.billingProject, 'queries'], body });
      job = reply.job;
    });
  }

  async function poll(running: JobRef): Promise<void> {
    try {
      reply = await getResultsOnce(services, running, { maxResults, timeoutMs: POLL_MS }, signal);
    } catch (error) {
      if (!(error instanceof BigQueryError) || error.reason === 'connection') throw error;
      // The error may be the call's or the job's.
      const problem = (await jobs.get(running, signal)).status?.errorResult;
      throw problem ? jobFailure(problem) : error;
    }
  }

  project.logger.debug({ sql: query.query, maximumBytesBilled }, 'BigQuery query');
  try {
    await (needsJob ? insert() : ask());
    isStarted = true;
    while (!reply?.isComplete) {
      const running = job;
      if (!running) throw jobFailure({ reason: 'backendError', message: 'BigQuery gave neither rows nor a job.' });
      await retrying(rest.retries, 'resend', signal, () => poll(running));
    }
  } catch (error) {
    // A query that finished as its caller left still has a bill to settle.
    if (!reply?.isComplete) {
      const hasEnded = error instanceof BigQueryError && (error.endedJob || (!isStarted && isRefusal(error)));
      // A query that fails is free, but one that is stopped can be billed in full.
      if (hasEnded && error.reason !== 'stopped' && error.reason !== 'timeout') await reservation.settle(0);
      if (job && !hasEnded) await jobs.abandon(job);
      throw error;
    }
  }
  const billed = reply.cacheHit ? 0 : (reply.bytesBilled ?? (await billOf(jobs, reply)));
  await reservation.settle(billed ?? reservation.bytes);
  addBytes(usage, reply.bytesProcessed, billed);
  usage.job ??= reply.job;
  return reply;
}

/** Undefined where row access policies hide the bill. */
async function billOf(jobs: Jobs, { job }: QueryReply): Promise<number | undefined> {
  const details = job && (await jobs.get(job).catch(() => undefined));
  return numberOf(details?.statistics?.query?.totalBytesBilled);
}

/** True where BigQuery certainly did not accept the request. */
export function isRefusal(error: BigQueryError): boolean {
  return error.remedy !== 'resend' || error.reason === 'rateLimitExceeded';
}
