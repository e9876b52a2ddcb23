import type { JobRef } from '../../../plan/job.ts';
import type { WriteContext } from '../../writes.ts';
import { withByteLimit } from '../jobs/estimates.ts';
import type { SqlRequest } from '../jobs/sql-request.ts';
import { addBytes } from '../project.ts';
import { launch, type JobSubmission } from '../jobs/launch.ts';
import type { BigQueryClients } from '../services.ts';
import { numberOf, type ApiJob } from '../wire/api.ts';
import { BigQueryError, jobFailure } from '../wire/errors.ts';
import { retrying } from '../wire/retry.ts';
import { untilAborted } from '../../../until-aborted.ts';
import { outcomeUnknown } from './outcome.ts';

/** Runs one DML or DDL statement to its end, once: priced, reserved, limited and settled like a query. */
export async function runStatement(
  services: BigQueryClients,
  request: SqlRequest,
  context: WriteContext,
): Promise<ApiJob> {
  const { jobs, queries, rest } = services;
  const { meter, signal, attempt } = context;
  const earlier = await earlierJob(services, context);
  if (earlier) return earlier;

  const estimate = await queries.dryRun(request, signal);
  const run = (bytes: number | undefined): Promise<ApiJob> =>
    retrying(rest.retries, 'restart', undefined, async () => {
      const ref = jobs.newRef(estimate.explanation.location ?? request.location);
      await attempt?.saveNote(JSON.stringify(ref));
      const order = { ref, configuration: { query: request.query }, deadlineMs: context.timeoutMs, price: { bytes } };
      await launchUnlessLeft(services, order, context);
      return outcomeOf(services, ref, context);
    });
  return withByteLimit(estimate, meter.cap, run).catch((error: unknown) => Promise.reject(request.explainError(error)));
}

/** BigQuery's answer is waited for even after the caller has left, since only then can the job be cancelled. */
async function launchUnlessLeft(services: BigQueryClients, order: JobSubmission, context: WriteContext): Promise<void> {
  const { signal } = context;
  signal.throwIfAborted();
  const launching = launch(services, order, context);
  await untilAborted(launching, signal).catch((error: unknown) => {
    if (!signal.aborted) throw error;
    const cancel = (): void => services.supervisor.cancel(order.ref);
    launching.then(cancel, cancel);
    throw outcomeUnknown(signal.reason, { bigQueryJobId: order.ref.jobId });
  });
}

/** The job of an earlier try, if that succeeded or goes on to. */
async function earlierJob(services: BigQueryClients, context: WriteContext): Promise<ApiJob | undefined> {
  const note = context.attempt?.note;
  const ref = note === undefined ? undefined : (JSON.parse(note) as JobRef);
  if (!ref || !(await services.monitor.look(ref))) return undefined;
  return outcomeOf(services, ref, context).catch((error: unknown) => {
    if (error instanceof BigQueryError && error.endedJob) return undefined;
    throw error;
  });
}

async function outcomeOf(
  { monitor, supervisor }: BigQueryClients,
  ref: JobRef,
  context: WriteContext,
): Promise<ApiJob> {
  const { signal, usage } = context;
  const job = await monitor.untilDone(ref, signal).catch((error: unknown) => {
    supervisor.cancel(ref);
    throw outcomeUnknown(error, { bigQueryJobId: ref.jobId });
  });
  await supervisor.conclude(job);
  if (job.status?.errorResult) throw jobFailure(job.status.errorResult);
  const { totalBytesProcessed, totalBytesBilled } = job.statistics?.query ?? {};
  addBytes(usage, numberOf(totalBytesProcessed), numberOf(totalBytesBilled));
  usage.job ??= ref;
  return job;
}
