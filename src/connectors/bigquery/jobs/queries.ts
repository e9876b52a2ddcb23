import { LRUCache } from 'lru-cache';
import { hasCode } from '../../../errors.ts';
import type { CallContext, Reservation } from '../../../duckdb/reader/reader.ts';
import { addBytes } from '../project.ts';
import type { QueryReply } from '../results/replies.ts';
import { numberOf, type ApiJob, type ApiJobConfiguration, type ApiLoad } from '../wire/api.ts';
import { BigQueryError, hasReason, jobFailure, outcomeUnknown, retrying } from '../wire/errors.ts';
import { untilAborted } from '../../../until-aborted.ts';
import {
  bytesToReserve,
  estimateKey,
  estimateOf,
  requireSelect,
  type DryRunEstimate,
  type Estimate,
} from './estimates.ts';
import { runSelect, byteLimitOf, isRefusal, jobSettings, type RunOptions } from './select.ts';
import type { Supervisor, JobObligations } from './supervisor.ts';
import type { SqlRequest } from './sql-request.ts';
import type { JobRef } from '../../../plan/job.ts';
import { jobRefOf, type JobServices } from './client.ts';
import { uploadJob } from './upload.ts';
import type { WriteContext } from '../../writes.ts';

/** A job that is ready to start. */
export interface JobSubmission extends Omit<JobObligations, 'reservation'> {
  readonly ref: JobRef;
  readonly configuration: ApiJobConfiguration;
  readonly deadlineMs: number;
  /** For a query: what to reserve, or with no `bytes`, the cap. */
  readonly price?: {
    readonly bytes: number | undefined;
    readonly atLeast?: number;
    /** More to reserve, as far as the cap and the budgets allow. */
    readonly headroom?: number;
  };
  /** For a load: the file to send. */
  readonly file?: string;
  /** Cleans up where the job was certainly not started. */
  onRefusal?(): Promise<void>;
}

/** The right to change a table while no other statement of the gateway's does. */
export interface Turn {
  /** Tells whoever comes next which job to wait for. */
  announce(job: JobRef): Promise<void>;
  /** Keeps the turn until it is known whether that job exists. */
  holdUntil(started: Promise<unknown>): void;
}

const HIDDEN_BILL_STEP = 4;
const ESTIMATE_TTL_MS = 60_000;

/**
 * Starts everything that BigQuery can bill. A statement is priced by a dry run, that price is reserved from the caller's
 * budgets and becomes the job's byte limit, and the reservation is settled when the job ends.
 */
export class Queries {
  readonly #services: JobServices;
  readonly #supervisor: Supervisor;
  /** Dry runs, by text. Other parameter values can change the price, so a remembered one is a guess. */
  readonly #estimates = new LRUCache<string, Estimate>({ max: 5000, ttl: ESTIMATE_TTL_MS });

  constructor(services: JobServices, supervisor: Supervisor) {
    this.#services = services;
    this.#supervisor = supervisor;
  }

  dryRun(request: SqlRequest, signal: AbortSignal): Promise<DryRunEstimate> {
    return explained(request, this.#estimate(request, signal));
  }

  /** Runs a SELECT. Rejects as soon as the signal aborts, while cancelling and settling go on behind it. */
  select(request: SqlRequest, options: RunOptions, context: CallContext): Promise<QueryReply> {
    const work = explained(request, this.#select(request, options, context));
    return untilAborted(this.#supervisor.track(work), context.signal);
  }

  /** Runs one DML or DDL statement to its end. If the job of an earlier attempt succeeds, it is not run again. */
  async write(request: SqlRequest, context: WriteContext, turn?: Turn): Promise<ApiJob> {
    const earlier = await this.#earlierJob(context);
    if (earlier) return earlier;
    const estimate = await this.dryRun(request, context.signal);
    const location = estimate.explanation.location ?? request.location;
    const run = (bytes: number | undefined): Promise<ApiJob> =>
      this.#runToEnd({ configuration: { query: request.query }, price: { bytes } }, location, context, turn);
    return explained(request, withByteLimit(estimate, context.meter.cap, run));
  }

  /**
   * Runs a script of the gateway's own to its end. A script's dry run stops at its first DDL, so the price is that of
   * its `statements`, and `moreBytes` for what cannot be dry-run alone.
   */
  async transact(
    script: SqlRequest,
    { statements, moreBytes }: { readonly statements: readonly SqlRequest[]; readonly moreBytes: number },
    context: WriteContext,
    turn?: Turn,
  ): Promise<ApiJob> {
    const estimates = await Promise.all(statements.map((statement) => this.dryRun(statement, context.signal)));
    const prices = estimates.map((estimate) => bytesToReserve(estimate, context.meter.cap));
    const total = prices.reduce((sum: number, bytes) => sum + (bytes ?? Infinity), moreBytes);
    const price = { bytes: total === Infinity ? undefined : total, atLeast: moreBytes };
    const job = { configuration: { query: script.query }, price, isScript: true };
    return explained(script, this.#runToEnd(job, script.location, context, turn));
  }

  /** Runs an upload to its end. If the job of an earlier attempt succeeds, no file is prepared. */
  async load(
    context: WriteContext,
    prepare: () => Promise<{ load: ApiLoad; file: string; location?: string }>,
  ): Promise<ApiJob> {
    const earlier = await this.#earlierJob(context);
    if (earlier) return earlier;
    const { load, file, location } = await prepare();
    return this.#runToEnd({ configuration: { load }, file }, location, context);
  }

  /** Starts a job of any kind exactly once, and leaves it with the supervisor. */
  async start(submission: JobSubmission, context: CallContext): Promise<ApiJob> {
    const { project, jobs } = this.#services;
    const { ref, price, file, isScript, warnings, onEnd } = submission;
    const { query, labels } = submission.configuration;
    const { signal } = context;
    if (signal.aborted) await submission.onRefusal?.();
    signal.throwIfAborted();
    const reservation = price && (await reservePrice(context, price));
    const configuration = {
      ...submission.configuration,
      ...jobSettings(project, submission.deadlineMs, { ...context.labels, ...labels }),
      query: reservation && { ...query, maximumBytesBilled: byteLimitOf(reservation.bytes) },
    };
    const obligations = { reservation, isScript, warnings, onEnd };
    project.logger.debug({ ...ref, sql: query?.query }, 'BigQuery job');
    try {
      const job = await (file
        ? uploadJob(this.#services, ref, configuration, file, signal)
        : jobs.insert(ref, configuration, signal));
      this.#supervisor.adopt(jobRefOf(job.jobReference) ?? ref, obligations);
      return job;
    } catch (error) {
      if (error instanceof BigQueryError && isRefusal(error)) {
        await Promise.all([reservation?.settle(0), submission.onRefusal?.()]);
        throw error;
      }
      // The job may exist all the same.
      this.#supervisor.adopt(ref, obligations);
      throw outcomeUnknown(error, { bigQueryJobId: ref.jobId });
    }
  }

  #runToEnd(
    job: Omit<JobSubmission, 'ref' | 'deadlineMs'>,
    location: string | undefined,
    context: WriteContext,
    turn?: Turn,
  ): Promise<ApiJob> {
    const { jobs, rest } = this.#services;
    const { signal, attempt, timeoutMs } = context;
    // A script that failed may have committed first.
    const retries = job.isScript ? { ...rest.retries, attempts: 1 } : rest.retries;
    return retrying(retries, 'restart', undefined, async () => {
      const ref = jobs.newRef(location);
      await attempt?.saveNote(JSON.stringify(ref));
      await turn?.announce(ref);
      signal.throwIfAborted();
      const starting = this.start({ ...job, ref, deadlineMs: timeoutMs }, context);
      turn?.holdUntil(starting);
      await untilAborted(starting, signal).catch((error: unknown) => {
        if (!signal.aborted) throw error;
        // The job can be cancelled only once BigQuery has answered.
        void this.#supervisor.track(Promise.allSettled([starting]).then(() => jobs.abandon(ref)));
        throw outcomeUnknown(signal.reason, { bigQueryJobId: ref.jobId });
      });
      return this.#waitFor(ref, context);
    });
  }

  async #estimate(request: SqlRequest, signal: AbortSignal): Promise<DryRunEstimate> {
    const { explanation, ...estimate } = await estimateOf(this.#services, request, signal);
    // Only the price ages: text that writes always will.
    this.#estimates.set(estimateKey(request), estimate, estimate.statementType === 'SELECT' ? {} : { ttl: 0 });
    return { ...estimate, explanation };
  }

  async #select(request: SqlRequest, options: RunOptions, context: CallContext): Promise<QueryReply> {
    const { meter, signal } = context;
    const run = (bytes: number | undefined): Promise<QueryReply> =>
      retrying(this.#services.rest.retries, 'restart', signal, async () =>
        runSelect(this.#services, request, options, await reserve(context, bytes), context),
      );
    const check = (estimate: Estimate): Estimate => {
      requireSelect(estimate);
      if (request.isRaw) context.checkReach?.(estimate.reach);
      return estimate;
    };

    const remembered = this.#estimates.get(estimateKey(request));
    if (remembered) check(remembered);
    if (remembered?.hiddenBill) return this.#ifInReach(request, context, withByteLimit(remembered, meter.cap, run));
    try {
      if (remembered) return await this.#ifInReach(request, context, run(bytesToReserve(remembered, meter.cap)));
    } catch (error) {
      if (!hasCode(error, 'COST_LIMIT')) throw error;
    }
    return withByteLimit(check(await this.#estimate(request, signal)), meter.cap, run);
  }

  /** Withholds a query's rows, and its error, until a new dry run has passed. Side by side, the two add no wait. */
  async #ifInReach(request: SqlRequest, context: CallContext, running: Promise<QueryReply>): Promise<QueryReply> {
    if (!request.isRaw || !context.checkReach) return running;
    const checking = estimateOf(this.#services, request, context.signal).then(({ reach }) =>
      context.checkReach?.(reach),
    );
    const [verdict] = await Promise.allSettled([checking, running]);
    if (verdict.status === 'fulfilled') return running;
    this.#estimates.delete(estimateKey(request));
    throw verdict.reason;
  }

  /** The job of an earlier attempt, if it has succeeded or goes on to succeed. */
  async #earlierJob(context: WriteContext): Promise<ApiJob | undefined> {
    const note = context.attempt?.note;
    const ref = note === undefined ? undefined : (JSON.parse(note) as JobRef);
    if (!ref?.jobId || !(await this.#services.jobs.find(ref))) return undefined;
    return this.#waitFor(ref, context).catch((error: unknown) => {
      if (error instanceof BigQueryError && error.endedJob) return undefined;
      throw error;
    });
  }

  /** Cancels the job if the caller leaves or contact is lost. */
  async #waitFor(ref: JobRef, { signal, usage }: CallContext): Promise<ApiJob> {
    let job: ApiJob = {};
    try {
      for await (job of this.#services.jobs.follow(ref, signal));
    } catch (error) {
      this.#cancel(ref);
      throw outcomeUnknown(error, { bigQueryJobId: ref.jobId });
    }
    await this.#supervisor.conclude(job);
    if (job.status?.errorResult) throw jobFailure(job.status.errorResult);
    const { totalBytesProcessed, totalBytesBilled } = job.statistics?.query ?? {};
    addBytes(usage, numberOf(totalBytesProcessed), numberOf(totalBytesBilled));
    usage.job ??= ref;
    return job;
  }

  #cancel(ref: JobRef): void {
    void this.#supervisor.track(this.#services.jobs.abandon(ref));
  }
}

function explained<T>(request: SqlRequest, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => Promise.reject(request.explainError(error)));
}

/** With no `bytes`, reserves the cap. Gives the reservation back if the caller has left meanwhile. */
async function reserve({ meter, signal }: CallContext, bytes?: number, atLeast?: number): Promise<Reservation> {
  const reservation = await meter.reserve(bytes, atLeast);
  if (signal.aborted) await reservation.settle(0);
  signal.throwIfAborted();
  return reservation;
}

async function reservePrice(
  context: CallContext,
  { bytes, atLeast, headroom = 0 }: NonNullable<JobSubmission['price']>,
): Promise<Reservation> {
  if (bytes && headroom > 0 && bytes < context.meter.cap) {
    try {
      return await reserve(context, Math.min(bytes + headroom, context.meter.cap));
    } catch (error) {
      if (!hasCode(error, 'COST_LIMIT')) throw error;
    }
  }
  return reserve(context, bytes, atLeast);
}

/** The byte limit that would have done, where BigQuery says so in refusing a job. */
export function bytesRequired(message: string): number | undefined {
  return numberOf(/(\d+) or higher required/.exec(message)?.[1]);
}

/**
 * Runs a job under the byte limit that its estimate gives, and again under a higher one where BigQuery refuses that,
 * which is free. A hidden bill is charged at its job's limit, so that limit starts low and rises in steps.
 */
async function withByteLimit<T>(
  estimate: Estimate,
  cap: number,
  run: (bytes: number | undefined) => Promise<T>,
): Promise<T> {
  const belowCap = (bytes: number): number | undefined => (bytes < cap ? bytes : undefined);
  const { hiddenBill, billable = Infinity } = estimate;
  let bytes = hiddenBill ? belowCap(hiddenBill.limit) : bytesToReserve(estimate, cap);
  for (;;) {
    try {
      return await run(bytes);
    } catch (error) {
      if (bytes === undefined || bytes >= cap || !hasReason(error, 'bytesBilledLimitExceeded')) throw error;
      // The table grew, or a cached result lapsed, since the dry run.
      if (!hiddenBill) return run(bytesRequired(error.message));
      // An earlier version of a table can be larger than the table is now.
      hiddenBill.limit = Math.min(bytes * HIDDEN_BILL_STEP, billable > bytes ? billable : Infinity);
      bytes = belowCap(hiddenBill.limit);
    }
  }
}
