import type { JobRef } from '../../../plan/job.ts';
import type { CallContext } from '../../../duckdb/reader/reader.ts';
import { jobRefOf } from './jobs.ts';
import { byteLimitOf, isRefusal, jobSettings } from './query-job.ts';
import type { BigQueryClients } from '../services.ts';
import type { ApiJob, ApiJobConfiguration } from '../wire/api.ts';
import { BigQueryError } from '../wire/errors.ts';
import { outcomeUnknown } from '../write/outcome.ts';
import type { JobObligations } from './supervisor.ts';
import { uploadJob } from './upload.ts';

/** A job that is ready to start. */
export interface JobSubmission extends Omit<JobObligations, 'reservation'> {
  readonly ref: JobRef;
  readonly configuration: ApiJobConfiguration;
  readonly deadlineMs: number;
  /** For a query: what to reserve, or with no `bytes`, the cap. */
  readonly price?: { readonly bytes: number | undefined; readonly atLeast?: number };
  /** For a load: the file to send. */
  readonly file?: string;
}

/** Starts a job exactly once, and leaves it with the supervisor. */
export async function launch(services: BigQueryClients, order: JobSubmission, context: CallContext): Promise<ApiJob> {
  const { project, jobs, supervisor } = services;
  const { ref, price, file, isScript, warnings, onEnd } = order;
  const { signal, meter } = context;
  const { query, labels } = order.configuration;
  signal.throwIfAborted();
  const reservation = price && (await meter.reserve(price.bytes, price.atLeast));
  if (signal.aborted) await reservation?.settle(0);
  signal.throwIfAborted();
  const configuration = {
    ...order.configuration,
    ...jobSettings(project, order.deadlineMs, { ...context.labels, ...labels }),
    query: reservation && { ...query, maximumBytesBilled: byteLimitOf(reservation.bytes) },
  };
  const obligations = { reservation, isScript, warnings, onEnd };
  project.logger.debug({ ...ref, sql: query?.query }, 'BigQuery job');
  try {
    const job = await (file
      ? uploadJob(services, ref, configuration, file, signal)
      : jobs.insert(ref, configuration, signal));
    supervisor.adopt(jobRefOf(job.jobReference) ?? ref, obligations);
    return job;
  } catch (error) {
    if (error instanceof BigQueryError && isRefusal(error)) {
      await reservation?.settle(0);
      throw error;
    }
    // The job may exist all the same.
    supervisor.adopt(ref, obligations);
    throw outcomeUnknown(error, { bigQueryJobId: ref.jobId });
  }
}
