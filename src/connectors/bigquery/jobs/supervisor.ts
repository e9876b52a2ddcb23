import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { formatBytes } from '../../../config/units.ts';
import { hasCode, messageOf } from '../../../errors.ts';
import type { JobProblem, JobRef } from '../../../plan/job.ts';
import type { Reservation } from '../../../duckdb/reader/reader.ts';
import { hidesBill, wholeTablesBill } from './estimates.ts';
import { isDone, type JobServices } from './client.ts';
import { numberOf, type ApiJob } from '../wire/api.ts';

/** What the gateway has to do for a job that it started, while it runs and when it ends. */
export interface JobObligations {
  readonly reservation?: Reservation;
  /** BigQuery holds each statement of a script to the byte limit, but not their sum. */
  readonly isScript?: boolean;
  readonly warnings?: readonly JobProblem[];
  /** Runs before anyone is told that the job is done. */
  onEnd?(succeeded: boolean): Promise<void>;
}

/** What BigQuery's own record of a job lacks. */
export interface JobAnnotations {
  readonly warnings: readonly JobProblem[];
  /** Why the gateway stopped it. */
  readonly stoppedFor?: JobProblem;
}

const CLOSE_GRACE_MS = 5000;
const JOBS_REMEMBERED = 10_000;

/** Follows each job that this process starts to its end, whether or not anyone waits for it. */
export class Supervisor {
  readonly #services: JobServices;
  /** By the id of a script's statement, so that each poll does not measure its tables again. */
  readonly #hiddenBills = new LRUCache<string, number>({ max: JOBS_REMEMBERED });
  readonly #open = new Map<string, { ref: JobRef; obligations: JobObligations; conclusion?: Promise<void> }>();
  readonly #annotations = new LRUCache<string, JobAnnotations>({ max: JOBS_REMEMBERED });
  readonly #background = new Set<Promise<unknown>>();
  readonly #closing = new AbortController();

  constructor(services: JobServices) {
    this.#services = services;
    setMaxListeners(0, this.#closing.signal);
  }

  adopt(ref: JobRef, obligations: JobObligations): void {
    this.#open.set(ref.jobId, { ref, obligations });
    if (obligations.warnings?.length) this.#annotations.set(ref.jobId, { warnings: obligations.warnings });
    void this.#follow(ref, obligations);
  }

  annotationsOf({ jobId }: JobRef): JobAnnotations | undefined {
    return this.#annotations.get(jobId);
  }

  /** Call this with any job that may be done. It resolves once the job's `onEnd` has run and its bill is settled. */
  async conclude(job: ApiJob): Promise<void> {
    const entry = isDone(job) ? this.#open.get(job.jobReference?.jobId ?? '') : undefined;
    if (!entry) return;
    entry.conclusion ??= this.track(this.#finish(entry.ref, job, entry.obligations));
    await entry.conclusion.finally(() => this.#open.delete(entry.ref.jobId));
  }

  /** Notes work that can outlast its caller, such as cancelling a job, so that `close` gives it a moment to finish. */
  track<T>(work: Promise<T>): Promise<T> {
    const tracked = work.finally(() => this.#background.delete(tracked));
    this.#background.add(tracked);
    return tracked;
  }

  /** Jobs run on in BigQuery, and keep their reservations. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.race([Promise.allSettled(this.#background), sleep(CLOSE_GRACE_MS, undefined, { ref: false })]);
  }

  async #follow(ref: JobRef, { isScript, reservation }: JobObligations): Promise<void> {
    const { signal } = this.#closing;
    const { retries } = this.#services.project.config;
    for (let misses = 0; !signal.aborted && misses < retries.attempts;) {
      try {
        for await (const job of this.#services.jobs.follow(ref, signal)) {
          if (isDone(job)) return await this.conclude(job);
          if (isScript && reservation) await this.#enforceLimit(ref, job, reservation.bytes);
        }
      } catch (err) {
        if (signal.aborted) return;
        if (hasCode(err, 'NOT_FOUND')) misses++;
        this.#services.project.logger.warn({ err, ...ref }, 'A job could not be followed');
        await sleep(retries.maxDelay, undefined, { ref: false });
      }
    }
    this.#open.delete(ref.jobId);
  }

  async #enforceLimit(ref: JobRef, script: ApiJob, limit: number): Promise<void> {
    const billed = await this.#scriptBill(ref, script, limit);
    if (billed <= limit) return;
    const message = `The script was stopped after billing ${formatBytes(billed)}, since one job may bill ${formatBytes(limit)}.`;
    this.#annotations.set(ref.jobId, { warnings: [], stoppedFor: { reason: 'bytesBilledLimitExceeded', message } });
    await this.#services.jobs.cancel(ref);
  }

  async #scriptBill(ref: JobRef, script: ApiJob, limit: number): Promise<number> {
    const children = await this.#services.jobs.childrenOf(ref);
    const bills = await Promise.all(children.map((child) => billOf(child) ?? this.#hiddenBill(child, limit)));
    return Math.max(
      bills.reduce((sum, bill) => sum + bill, 0),
      billOf(script) ?? 0,
    );
  }

  /** The most that a statement with no bill to show can have billed. */
  async #hiddenBill(statement: ApiJob, limit: number): Promise<number> {
    if (!hidesBill(statement) || !isDone(statement) || statement.status?.errorResult) return 0;
    const id = statement.jobReference?.jobId ?? '';
    const bill =
      this.#hiddenBills.get(id) ?? Math.min(limit, (await wholeTablesBill(this.#services.rest, statement)) ?? limit);
    this.#hiddenBills.set(id, bill);
    return bill;
  }

  async #finish(ref: JobRef, job: ApiJob, { reservation, isScript, onEnd }: JobObligations): Promise<void> {
    const reason = job.status?.errorResult?.reason;
    await onEnd?.(reason === undefined).catch((error: unknown) => {
      const warning = { reason: 'invalid', message: `The destination's options were not set: ${messageOf(error)}` };
      this.#annotations.set(ref.jobId, { warnings: [...(this.annotationsOf(ref)?.warnings ?? []), warning] });
    });
    if (!reservation) return;
    try {
      const isFree = reason !== undefined || job.statistics?.query?.cacheHit;
      const billed = isScript
        ? await this.#scriptBill(ref, job, reservation.bytes)
        : (billOf(job) ?? (isFree ? 0 : undefined));
      // What was under way when a job stopped can be billed in full, without showing here.
      const isStopped = reason === 'stopped' || reason === 'timeout';
      if (billed !== undefined && (!isStopped || billed > reservation.bytes)) await reservation.settle(billed);
    } catch (err) {
      this.#services.project.logger.warn({ err, ...ref }, 'A job keeps its whole reservation');
    }
  }
}

function billOf({ statistics }: ApiJob): number | undefined {
  return numberOf(statistics?.query?.totalBytesBilled);
}
