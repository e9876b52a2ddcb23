import { randomUUID } from 'node:crypto';
import PQueue from 'p-queue';
import type { Logger } from 'pino';
import type { EmbeddedProjectConfig } from '../../../config/embedded.ts';
import type { Engine } from '../../../duckdb/engine.ts';
import { threadPoolSize } from '../../../duckdb/queue.ts';
import { GadwallError } from '../../../errors.ts';
import type { JobFilter, JobInfo, JobRef, JobSpec } from '../../../plan/job.ts';
import { untilAborted } from '../../../until-aborted.ts';
import { FilesDir } from '../../files-dir.ts';
import type { JobRunner, WriteContext } from '../../writes.ts';
import { explainWrite } from '../../../duckdb/errors.ts';
import { resultsDirectory } from '../store.ts';
import type { WritableProject } from '../write/workspace.ts';
import { describeSpec, ended, errorOf, failureOf, interrupted, statisticsOf, type JobRecord } from './record.ts';
import { prepareCopy } from './copy.ts';
import { prepareExecute } from './execute.ts';
import { clearStaging, prepareExtract } from './extract.ts';
import { JobHistory } from './history.ts';
import { LiveJob, type JobContext, type JobTask } from './live-job.ts';
import { prepareLoad } from './load.ts';
import { createResultReader, ResultFiles } from './result-files.ts';

interface JobsOptions {
  readonly workspace: WritableProject;
  readonly engine: Engine;
  readonly config: EmbeddedProjectConfig;
  readonly dataDir: string;
  readonly logger?: Logger;
}

/** No dataset can have this name. */
const HISTORY_LOCK = [{ dataset: '$jobs' }];
/** Most jobs stop at once, and whoever cancels one would rather see it done. */
const CANCEL_PATIENCE_MS = 2000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Takes an embedded project's jobs from PENDING to DONE. */
export class EmbeddedJobs implements JobRunner {
  readonly errorOf = errorOf;
  readonly results: JobRunner['results'];
  readonly #parts: JobContext;
  readonly #logger: Logger | undefined;
  readonly #history: JobHistory;
  readonly #queue: PQueue;
  readonly #live = new Map<string, LiveJob>();
  readonly #endings = new Set<Promise<void>>();
  #closed = false;

  private constructor({ workspace, engine, config, dataDir, logger }: JobsOptions) {
    const { database, project } = workspace;
    const settings = config.jobs;
    const results = new ResultFiles(engine, database, resultsDirectory(dataDir, project), settings);
    this.results = createResultReader((ref) => this.#find(ref), results);
    this.#parts = { workspace, engine, settings, results, filesDir: new FilesDir(config.filesDir, dataDir) };
    this.#logger = logger;
    this.#history = new JobHistory(database, settings.history);
    // A running job can hold one of Node's threads throughout, and reads need some too.
    const concurrency = Math.max(1, Math.min(settings.maxRunning, Math.floor(threadPoolSize() / 2)));
    this.#queue = new PQueue({ concurrency });
  }

  /** Also settles what an earlier process left unfinished. */
  static async open(options: JobsOptions): Promise<EmbeddedJobs> {
    const jobs = new EmbeddedJobs(options);
    await jobs.#failUnfinished();
    if (options.config.filesDir !== undefined) await clearStaging(await jobs.#parts.filesDir.root(), jobs.#history);
    await jobs.#parts.results.open();
    return jobs;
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
    const earlier = attempt && !attempt.isFirst && (await this.#find(ref));
    if (earlier) return earlier;
    const work = await prepare(spec, this.#parts, signal);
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
    if (!job) return this.#find(ref);
    job.stop(new GadwallError('ABORTED', 'The job was cancelled.'));
    const patience = AbortSignal.timeout(CANCEL_PATIENCE_MS);
    while (job.record.state !== 'DONE' && !patience.aborted) await job.nextChange(patience).catch(() => {});
    return job.record;
  }

  async *watch(ref: JobRef, signal: AbortSignal): AsyncGenerator<JobInfo> {
    const job = this.#live.get(ref.jobId);
    let record = job?.record ?? (await this.#find(ref));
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
    this.#parts.results.close();
  }

  async #find(ref: JobRef): Promise<JobRecord | undefined> {
    return (await this.get([ref]))[0];
  }

  async #failUnfinished(): Promise<void> {
    const records = await this.#history.unfinished();
    if (records.length === 0) return;
    await this.#parts.workspace.transaction('jobs', undefined, async (session) => {
      for (const record of records)
        await this.#history.update(session, ended(record, { error: failureOf(interrupted()) }));
    });
  }

  /** Never rejects. */
  async #run(job: LiveJob, work: JobTask, isBatch: boolean, deadlineMs: number): Promise<void> {
    const { jobId } = job.record.ref;
    const late = new GadwallError('TIMEOUT', `The job was stopped at its limit of ${deadlineMs} ms.`);
    const timer = deadlineMs > 0 ? setTimeout(() => job.stop(late), Math.min(deadlineMs, LONGEST_TIMER_MS)) : undefined;
    // The locks come first, so that a job that waits for its table takes no other job's place.
    const failure = await this.#parts.workspace
      .write(work.writes, job.signal, () => this.#inTurn(() => job.run(work), isBatch, job.signal))
      .then(
        () => undefined,
        (cause: unknown) => {
          const error =
            job.signal.aborted && !(cause instanceof GadwallError) ? job.signal.reason : explainWrite(cause);
          if (!(error instanceof GadwallError)) this.#logger?.error({ err: error, jobId }, 'A job failed');
          return failureOf(error);
        },
      );
    clearTimeout(timer);
    try {
      await job.end(failure);
      this.#live.delete(jobId);
    } catch (error) {
      // It stays in memory, as failed, and the next start records that.
      this.#logger?.error({ err: error, jobId }, 'The end of a job could not be recorded');
    }
  }

  /** The signal ends the wait for a turn. Work that has begun is always awaited. A batch job lets all others go first. */
  async #inTurn(work: () => Promise<void>, isBatch: boolean, signal: AbortSignal): Promise<void> {
    let running: Promise<void> | undefined;
    const start = async (): Promise<void> => (signal.aborted ? undefined : (running = work()));
    await untilAborted(this.#queue.add(start, { priority: isBatch ? 0 : 1 }), signal).catch(() => {});
    if (!running) signal.throwIfAborted();
    await running;
  }
}

/** Throws what is known to be wrong before the job starts. */
async function prepare(spec: JobSpec, parts: JobContext, signal: AbortSignal): Promise<JobTask> {
  switch (spec.kind) {
    case 'execute':
      return prepareExecute(spec, parts, signal);
    case 'load':
      return prepareLoad(spec, parts);
    case 'extract':
      return prepareExtract(spec, parts);
    case 'copy':
      return prepareCopy(spec, parts.workspace);
  }
}
