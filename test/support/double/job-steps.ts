import { errorOf } from './faults.ts';
import type { Job, JobReference } from './jobs.ts';
import type { Service } from './service.ts';
import { nowMs } from './values/time.ts';

/** The reference that a caller asked for. */
export type Wanted = Partial<JobReference> & { projectId: string };

/** What a job of any kind goes through before its work: the queue, its running time and injected faults. */
export async function awaitTurn({ faults, settings }: Service, job: Job, subject: string, ended: AbortSignal) {
  const failure = faults.take('failJob', subject);
  const durationMs = faults.take('endlessJob', subject) ? Infinity : settings.queryLatencyMs;
  const pendingMs = settings.pendingMs + (job.configuration.query?.priority === 'BATCH' ? settings.batchPendingMs : 0);
  if (pendingMs > 0) {
    job.startTime = undefined;
    await job.settle(pendingMs);
    ended.throwIfAborted();
    job.startTime = nowMs();
  }
  job.expectedMs = durationMs;
  if (durationMs > 0) await job.settle(durationMs);
  ended.throwIfAborted();
  if (failure) throw errorOf(failure);
}
