import { setTimeout as sleep } from 'node:timers/promises';
import { GadwallError } from '../../../errors.ts';
import type { JobRef } from '../../../plan/job.ts';
import type { Jobs } from './jobs.ts';
import type { ApiJob } from '../wire/api.ts';
import { hasReason } from '../wire/errors.ts';
import { untilAborted } from '../../../until-aborted.ts';

type JobPoll = Promise<ApiJob | undefined>;

const MIN_PAUSE_MS = 50;
const MAX_PAUSE_MS = 2000;
/** A pause is this share of the time waited so far, which is also the most that it adds to the wait. */
const PAUSE_SHARE = 0.25;

export function jobKey({ jobId, location = '' }: JobRef): string {
  return `${location.toLowerCase()}.${jobId}`;
}

export function isDone(job: ApiJob): boolean {
  return job.status?.state === 'DONE';
}

/** Polls jobs. All who wait for one job share each call. */
export class JobMonitor {
  readonly #jobs: Jobs;
  readonly #underWay = new Map<string, JobPoll>();
  readonly #planned = new Map<string, JobPoll>();

  constructor(jobs: Jobs) {
    this.#jobs = jobs;
  }

  /** Undefined where the job is absent or hidden. */
  look(ref: JobRef): JobPoll {
    return shared(this.#underWay, ref, () =>
      this.#jobs.get(ref).catch((error: unknown) => {
        if (hasReason(error, 'notFound', 'accessDenied', 'invalid')) return undefined;
        throw error;
      }),
    );
  }

  /** The job at each poll, until it is done. */
  async *follow(ref: JobRef, signal: AbortSignal): AsyncGenerator<ApiJob> {
    const since = Date.now();
    const later = (): JobPoll => {
      const pause = Math.min(MAX_PAUSE_MS, Math.max(MIN_PAUSE_MS, (Date.now() - since) * PAUSE_SHARE));
      return sleep(pause).then(() => this.look(ref));
    };
    signal.throwIfAborted();
    for (let look = this.look(ref); ; look = shared(this.#planned, ref, later)) {
      const job = await untilAborted(look, signal);
      if (!job) throw new GadwallError('NOT_FOUND', `The job ${ref.jobId} was not found.`);
      yield job;
      if (isDone(job)) return;
    }
  }

  async untilDone(ref: JobRef, signal: AbortSignal): Promise<ApiJob> {
    let last: ApiJob = {};
    for await (const job of this.follow(ref, signal)) last = job;
    return last;
  }
}

function shared(looks: Map<string, JobPoll>, ref: JobRef, start: () => JobPoll): JobPoll {
  const key = jobKey(ref);
  const look = looks.get(key) ?? start().finally(() => looks.delete(key));
  looks.set(key, look);
  return look;
}
