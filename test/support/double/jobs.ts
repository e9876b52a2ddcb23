import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError, asApiError, invalid, notFound } from './errors.ts';
import { PRINCIPAL } from './tokens.ts';
import type { Rows } from './values/rows.ts';
import { nowMs } from './values/time.ts';

export interface JobReference {
  projectId: string;
  jobId: string;
  location: string;
}

/** One job of any kind. The work that it runs fills in `statistics` and `result`. */
export class Job {
  reference: JobReference;
  configuration: any;
  /** The statistics of the job's kind, such as `{ query: { statementType } }`. */
  statistics: any = {};
  creationReason = 'REQUESTED';
  creationTime = nowMs();
  /** Undefined while the job is PENDING. */
  startTime? = this.creationTime;
  /** How long it will run, from which its progress is reported. */
  expectedMs = 0;
  user = PRINCIPAL;
  /** Faults in single rows, which `status.errors` lists whether or not the job fails. */
  problems: ApiError[] = [];
  endTime?: number;
  result?: Rows;
  error?: ApiError;
  #ended = new AbortController();

  constructor(reference: JobReference, configuration: any) {
    this.reference = reference;
    this.configuration = configuration;
  }

  get id(): string {
    const { projectId, location, jobId } = this.reference;
    return `${projectId}:${location}.${jobId}`;
  }

  get isDone(): boolean {
    return this.endTime !== undefined;
  }

  /** `work` must check its signal before it changes anything: a stopped job has no effect. */
  start(work: (ended: AbortSignal) => Promise<void>): void {
    const { signal } = this.#ended;
    const timeoutMs = Number(this.configuration.jobTimeoutMs ?? 0);
    if (timeoutMs > 0) {
      const error = new ApiError('stopped', `Job execution was cancelled: Job timed out after ${timeoutMs} ms`);
      void this.settle(timeoutMs).then(() => this.#end(error));
    }
    work(signal).then(
      () => this.#end(),
      (error) => this.#end(asApiError(error)),
    );
  }

  cancel(): void {
    this.#end(new ApiError('stopped', 'Job execution was cancelled: User requested cancellation'));
  }

  /** Waits for the job to end, for at most `timeoutMs`. */
  async settle(timeoutMs: number): Promise<void> {
    const { signal } = this.#ended;
    if (signal.aborted) return;
    if (timeoutMs >= 2 ** 31) await once(signal, 'abort');
    else await sleep(timeoutMs, undefined, { signal }).catch(() => {});
  }

  #end(error?: ApiError): void {
    if (this.isDone) return;
    this.error = error;
    this.endTime = nowMs();
    this.#ended.abort();
  }
}

const REQUEST_ID_LIFETIME_MS = 15 * 60_000;
const LABEL_KEY = /^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}$/u;
const LABEL_VALUE = /^[\p{Ll}\p{Lo}\p{N}_-]{0,63}$/u;

export function checkLabels(labels: Record<string, string> = {}): void {
  if (Object.keys(labels).length > 64) throw invalid('A resource can have at most 64 labels');
  for (const [key, value] of Object.entries(labels)) {
    if (!LABEL_KEY.test(key)) throw invalid(`Label key "${key}" has invalid characters or length.`);
    if (!LABEL_VALUE.test(value)) throw invalid(`Label value "${value}" has invalid characters or length.`);
  }
}

export class Jobs {
  #jobs = new Map<string, Job>();
  #requests = new Map<string, { at: number; job: Promise<Job> }>();

  create(
    { projectId, jobId = `job_${randomUUID()}`, location }: Omit<JobReference, 'jobId'> & { jobId?: string },
    configuration: any,
  ): Job {
    if (!/^[\w-]{1,1024}$/.test(jobId)) throw invalid(`Invalid job ID "${jobId}".`);
    const job = new Job({ projectId, jobId, location }, configuration);
    if (this.#jobs.has(`${projectId}/${jobId}`)) throw new ApiError('duplicate', `Already Exists: Job ${job.id}`);
    this.#jobs.set(`${projectId}/${jobId}`, job);
    return job;
  }

  /** A location may be left out only for the US and EU multi-regions. */
  get(projectId: string, jobId: string, location?: string): Job {
    const job = this.#jobs.get(`${projectId}/${jobId}`);
    const searched = location ? [location.toLowerCase()] : ['us', 'eu'];
    if (job && searched.includes(job.reference.location.toLowerCase())) return job;
    throw notFound(`Job ${projectId}:${jobId}`);
  }

  /** Newest first. */
  all(): Job[] {
    return [...this.#jobs.values()].toReversed();
  }

  delete({ reference }: Job): void {
    this.#jobs.delete(`${reference.projectId}/${reference.jobId}`);
  }

  /** Forgets finished jobs, and the request ids that led to any job. */
  forget(): void {
    this.all()
      .filter((job) => job.isDone)
      .forEach((job) => this.delete(job));
    this.#requests.clear();
  }

  /** The job that an identical recent request started, or else a new one. */
  deduplicate(key: string, start: () => Promise<Job>): Promise<Job> {
    const earlier = this.#requests.get(key);
    if (earlier && earlier.at > nowMs() - REQUEST_ID_LIFETIME_MS) return earlier.job;
    const job = start();
    this.#requests.set(key, { at: nowMs(), job });
    job.catch(() => this.#requests.delete(key));
    return job;
  }
}
