import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { Logger } from 'pino';
import type { EmbeddedProjectConfig } from '../../../config/embedded.ts';
import type { Engine } from '../../../duckdb/engine.ts';
import { threadPoolSize } from '../../../duckdb/queue.ts';
import { GadwallError } from '../../../errors.ts';
import type { JobFilter, JobInfo, JobRef, JobSpec } from '../../../plan/job.ts';
import type { JobRunner, WriteContext } from '../../writes.ts';
import { explainWrite } from '../../../duckdb/errors.ts';
import type { WritableProject } from '../write/workspace.ts';
import { describeSpec, ended, errorOf, failureOf, interrupted, statisticsOf, type JobRecord } from './record.ts';
import { JobHistory } from './history.ts';
import { LiveJob, type JobTask } from './live-job.ts';
import PQueue from 'p-queue';

interface RunnerParts {
  readonly workspace: WritableProject;
  readonly engine: Engine;
  readonly settings: EmbeddedProjectConfig['jobs'];
  readonly logger?: Logger;
  /** Throws what is known to be wrong before the job starts. */
  prepare(spec: JobSpec, signal: AbortSignal): Promise<JobTask>;
}

/** No dataset can have this name. */
const HISTORY_LOCK = [{ dataset: '$jobs' }];
/** Most jobs stop at once, and whoever cancels one would rather see it done. */
const CANCEL_PATIENCE_MS = 2000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Takes an embedded project's jobs from PENDING to DONE. */
export class EmbeddedJobs implements Omit<JobRunner, 'results'> {
  readonly errorOf = errorOf;
  readonly #parts: RunnerParts;
  readonly #history: JobHistory;
  readonly #queue: JobQueue;
  readonly #live = new Map<string, LiveJob>();
  readonly #endings = new Set<Promise<void>>();
  #closed = false;

  constructor(parts: RunnerParts) {
    this.#parts = parts;
    this.#history = new JobHistory(parts.workspace.database, parts.settings.history);
    this.#queue = new JobQueue(parts.settings.maxRunning);
  }

  /** Marks as failed the jobs that an earlier process left unfinished. */
  async recover(): Promise<void> {
    const records = await this.#history.unfinished();
    if (records.length === 0) return;
    await this.#parts.workspace.transaction('jobs', undefined, async (session) => {
      for (const record of records)
        await this.#history.update(session, ended(record, { error: failureOf(interrupted()) }));
    });
  }

  async start(
    spec: JobSpec,
    deadlineMs: number,
    { signal, attempt, labels, location }: WriteContext,
  ): Promise<JobInfo> {
    const { workspace, settings } = this.#parts;
    const ref = {
      project: workspace.project,
      jobId: `job_${attempt?.id ?? randomUUID().replaceAll('-', '')}`,
      location,
    };
    const [earlier] = attempt && !attempt.isFirst ? await this.get([ref]) : [];
    if (earlier) return earlier;
    const work = await this.#parts.prepare(spec, signal);
    return workspace.locks.hold(HISTORY_LOCK, signal, async () => {
      if (this.#closed) throw interrupted();
      if (this.#live.size >= settings.maxRunning + settings.maxPending) {
        throw new GadwallError('RATE_LIMITED', `${settings.maxPending} jobs are waiting already.`, {
          hint: 'Let some end, or cancel some.',
        });
      }
      const { statementType } = work;
      const shareHolder = this.#parts.engine.queue.ownerOf(signal);
      const pending: JobRecord = {
        ...describeSpec(spec),
        ref,
        state: 'PENDING',
        warnings: [],
        labels,
        shareHolder,
        createdAt: Date.now(),
        statementType,
        hasCommitted: statementType === 'SCRIPT' ? false : undefined,
      };
      const record = { ...pending, statistics: statisticsOf(pending) };
      await workspace
        .transaction('jobs', signal, async (session) => {
          await this.#history.trim(session, shareHolder);
          await this.#history.add(session, record, attempt !== undefined);
        })
        .catch((error: unknown) => Promise.reject(explainWrite(error)));
      const job = new LiveJob(record, workspace, this.#history);
      this.#live.set(ref.jobId, job);
      if (this.#closed) job.stop(interrupted());
      const ending = this.#run(job, work, spec.kind === 'execute' && spec.priority === 'BATCH', deadlineMs);
      this.#endings.add(ending);
      void ending.then(() => this.#endings.delete(ending));
      return job.record;
    });
  }

  async get(refs: readonly JobRef[]): Promise<(JobRecord | undefined)[]> {
    const live = refs.map(({ jobId }) => this.#live.get(jobId));
    const stored = await this.#history.get(refs.filter((_, index) => !live[index]).map(({ jobId }) => jobId));
    return refs.map(({ jobId }, index) => live[index]?.record ?? stored.get(jobId));
  }

  async list(filter: JobFilter, limit: number, token: string | undefined): Promise<{ jobs: JobInfo[]; next?: string }> {
    // One that ends during the query is still found here.
    const live = new Map(this.#live);
    const { jobs, next } = await this.#history.list(filter, limit, token);
    const current = jobs.map((record) => live.get(record.ref.jobId)?.record ?? record);
    return { jobs: current.filter(({ state }) => !filter.states?.length || filter.states.includes(state)), next };
  }

  async cancel(ref: JobRef): Promise<JobInfo | undefined> {
    const job = this.#live.get(ref.jobId);
    if (!job) return (await this.get([ref]))[0];
    job.stop(new GadwallError('ABORTED', 'The job was cancelled.'));
    const patience = AbortSignal.timeout(CANCEL_PATIENCE_MS);
    while (job.record.state !== 'DONE' && !patience.aborted) await job.nextChange(patience).catch(() => {});
    return job.record;
  }

  async *watch(ref: JobRef, signal: AbortSignal): AsyncGenerator<JobInfo> {
    const job = this.#live.get(ref.jobId);
    let record = job?.record ?? (await this.get([ref]))[0];
    if (!record) throw new GadwallError('NOT_FOUND', 'There is no such job.');
    yield record;
    while (job && record.state !== 'DONE') {
      if (job.record === record) await job.nextChange(signal);
      yield (record = job.record);
    }
  }

  /** Stops every job, and waits until each has recorded that. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const job of this.#live.values()) job.stop(interrupted());
    await Promise.all(this.#endings);
  }

  /** Never rejects. */
  async #run(job: LiveJob, work: JobTask, isBatch: boolean, deadlineMs: number): Promise<void> {
    const { workspace, logger } = this.#parts;
    const { jobId } = job.record.ref;
    const late = new GadwallError('TIMEOUT', `The job was stopped at its limit of ${deadlineMs} ms.`);
    const timer = deadlineMs > 0 ? setTimeout(() => job.stop(late), Math.min(deadlineMs, LONGEST_TIMER_MS)) : undefined;
    // The locks come first, so that a job that waits for its table takes no other job's place.
    const failure = await workspace.locks
      .hold(work.writes, job.signal, () => this.#queue.run(() => job.run(work), isBatch, job.signal))
      .then(
        () => undefined,
        (cause: unknown) => {
          const error =
            job.signal.aborted && !(cause instanceof GadwallError) ? job.signal.reason : explainWrite(cause);
          if (!(error instanceof GadwallError)) logger?.error({ err: error, jobId }, 'A job failed');
          return failureOf(error);
        },
      );
    clearTimeout(timer);
    try {
      await job.end(failure);
      this.#live.delete(jobId);
    } catch (error) {
      // It stays in memory, as failed, and the next start records that.
      logger?.error({ err: error, jobId }, 'The end of a job could not be recorded');
    }
  }
}

/** Bounds how many jobs run at once. */
class JobQueue {
  readonly #queue: PQueue;

  constructor(maxRunning: number) {
    // A running job can hold one of Node's threads throughout, and reads need some too.
    this.#queue = new PQueue({ concurrency: Math.max(1, Math.min(maxRunning, Math.floor(threadPoolSize() / 2))) });
  }

  /** The signal ends the wait for a turn. Work that has begun is always awaited. A batch job lets all others go first. */
  async run(work: () => Promise<void>, isBatch: boolean, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    let running: Promise<void> | undefined;
    const turn = this.#queue.add(async () => (signal.aborted ? undefined : (running = work())), {
      priority: isBatch ? 0 : 1,
    });
    await Promise.race([turn, once(signal, 'abort')]);
    if (!running) signal.throwIfAborted();
    await running;
  }
}
