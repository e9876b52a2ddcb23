import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Project } from '../project.ts';
import type { ApiJob, ApiJobConfiguration, ApiJobList, ApiJobReference } from '../wire/api.ts';
import { failureOf, hasReason, jobFailure, retrying } from '../wire/errors.ts';
import type { RestClient, RestCall } from '../wire/rest.ts';
import { GadwallError } from '../../../errors.ts';
import type { JobRef } from '../../../plan/job.ts';
import { untilAborted } from '../../../until-aborted.ts';

export interface JobServices {
  readonly project: Project;
  readonly rest: RestClient;
  readonly jobs: Jobs;
}

type JobPoll = Promise<ApiJob | undefined>;

const MIN_PAUSE_MS = 50;
const MAX_PAUSE_MS = 2000;
/** A pause is this share of the time waited so far, which is also the most that it adds to the wait. */
const PAUSE_SHARE = 0.25;

export function isDone(job: ApiJob): boolean {
  return job.status?.state === 'DONE' || job.status?.errorResult !== undefined;
}

export function jobNotFound({ jobId }: JobRef): GadwallError {
  return new GadwallError('NOT_FOUND', `The job ${jobId} was not found.`);
}

export function jobRefOf(reference: ApiJobReference | undefined): JobRef | undefined {
  if (!reference?.jobId) return undefined;
  return { project: reference.projectId ?? '', jobId: reference.jobId, location: reference.location };
}

/** The calls of BigQuery's jobs API, for jobs of any kind. */
export class Jobs {
  readonly #project: Project;
  readonly #rest: RestClient;
  readonly #currentPolls = new Map<string, JobPoll>();
  readonly #nextPolls = new Map<string, JobPoll>();

  constructor(project: Project, rest: RestClient) {
    this.#project = project;
    this.#rest = rest;
  }

  newRef(location: string | undefined, id: string = randomUUID()): JobRef {
    return { project: this.#project.billingProject, jobId: `gadwall_${id}`, location };
  }

  /**
   * Starts a job exactly once, however often the request is resent. The signal stops further attempts, but not one
   * under way: when this settles, the job can be cancelled.
   */
  async insert(ref: JobRef, configuration: ApiJobConfiguration, signal?: AbortSignal): Promise<ApiJob> {
    let job: ApiJob | undefined;
    await retrying(this.#rest.retries, 'resend', signal, async () => {
      job = await this.#rest.jsonOnce<ApiJob>(insertCall(ref, configuration)).catch((error: unknown) => {
        if (hasReason(error, 'duplicate')) return this.#getCreated(ref);
        throw error;
      });
    }).catch((error: unknown) => {
      if (!job) throw error;
    });
    return job as ApiJob;
  }

  async dryRun(configuration: ApiJobConfiguration, location: string | undefined, signal: AbortSignal): Promise<ApiJob> {
    const call = insertCall({ project: this.#project.billingProject, location }, { ...configuration, dryRun: true });
    const job = await this.#rest.json<ApiJob>({ ...call, signal });
    if (job.status?.errorResult) throw jobFailure(job.status.errorResult);
    return job;
  }

  get({ project, jobId, location }: JobRef, signal?: AbortSignal): Promise<ApiJob> {
    return this.#rest.json({ path: [project, 'jobs', jobId], query: { location }, rateLimit: 'jobs.get', signal });
  }

  /** Undefined where the job is absent or hidden. */
  find(ref: JobRef): JobPoll {
    return shared(this.#currentPolls, ref, () =>
      this.get(ref).catch((error: unknown) => {
        if (hasReason(error, 'notFound', 'accessDenied', 'invalid')) return undefined;
        throw error;
      }),
    );
  }

  /** The job at each poll, until it is done. All who follow one job share each poll. */
  async *follow(ref: JobRef, signal: AbortSignal): AsyncGenerator<ApiJob> {
    const since = Date.now();
    const later = (): JobPoll => {
      const pause = Math.min(MAX_PAUSE_MS, Math.max(MIN_PAUSE_MS, (Date.now() - since) * PAUSE_SHARE));
      return sleep(pause).then(() => this.find(ref));
    };
    signal.throwIfAborted();
    for (let poll = this.find(ref); ; poll = shared(this.#nextPolls, ref, later)) {
      const job = await untilAborted(poll, signal);
      if (!job) throw jobNotFound(ref);
      yield job;
      if (isDone(job)) return;
    }
  }

  /** One page, newest first. */
  list(filter: RestCall['query']): Promise<ApiJobList> {
    return this.#rest.json(this.#listCall(filter));
  }

  /** The statements of a script that have started. */
  async childrenOf({ jobId }: JobRef): Promise<ApiJob[]> {
    const pages = await this.#rest.pages<ApiJobList>(this.#listCall({ parentJobId: jobId }));
    return pages.flatMap((page) => page.jobs ?? []);
  }

  /** Asks for the job to stop, and returns at once. */
  async cancel({ project, jobId, location }: JobRef): Promise<void> {
    await this.#rest.json({ method: 'POST', path: [project, 'jobs', jobId, 'cancel'], query: { location } });
  }

  /** Cancels a job that nobody waits for, and that may never have been created. */
  abandon(ref: JobRef): Promise<void> {
    return this.cancel(ref).catch((err: unknown) => {
      if (!hasReason(err, 'notFound')) this.#project.logger.warn({ err, ...ref }, 'A job could not be cancelled');
    });
  }

  #listCall(filter: RestCall['query']): RestCall {
    const query = { ...filter, projection: 'full' };
    return { path: [this.#project.billingProject, 'jobs'], query, rateLimit: 'jobs.list' };
  }

  /** An earlier attempt created the job, which can take a moment to show. */
  #getCreated(ref: JobRef): Promise<ApiJob> {
    return this.get(ref).catch((error: unknown) => {
      throw hasReason(error, 'notFound') ? failureOf('backendError', 'BigQuery lost track of a new job.') : error;
    });
  }
}

export function insertCall(
  ref: Omit<JobRef, 'jobId'> & { jobId?: string },
  configuration: ApiJobConfiguration,
): RestCall {
  const jobReference = { projectId: ref.project, jobId: ref.jobId, location: ref.location };
  return { method: 'POST', path: [ref.project, 'jobs'], body: { jobReference, configuration } };
}

function shared(polls: Map<string, JobPoll>, { jobId, location = '' }: JobRef, start: () => JobPoll): JobPoll {
  const key = `${location.toLowerCase()}.${jobId}`;
  const poll = polls.get(key) ?? start().finally(() => polls.delete(key));
  polls.set(key, poll);
  return poll;
}
