import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode } from '../../../errors.ts';
import type { CallContext, Reservation } from '../../../duckdb/reader/reader.ts';
import { addBytes } from '../project.ts';
import type { QueryReply } from '../results/replies.ts';
import { numberOf } from '../wire/api.ts';
import { retrying } from '../wire/retry.ts';
import { untilAborted } from '../../../until-aborted.ts';
import {
  bytesToReserve,
  Estimates,
  requireSelect,
  withByteLimit,
  type DryRunEstimate,
  type Estimate,
} from './estimates.ts';
import { runQueryJob, type JobServices, type RunOptions } from './query-job.ts';
import type { SqlRequest } from './sql-request.ts';

const CLOSE_GRACE_MS = 5000;

/** The one way to run a SELECT: checked, priced, reserved, limited and settled. */
export class Queries {
  readonly #services: JobServices;
  readonly #estimates: Estimates;
  readonly #running = new Set<Promise<unknown>>();

  constructor(services: JobServices) {
    this.#services = services;
    this.#estimates = new Estimates(services.project, services.jobs, services.rest);
  }

  dryRun(request: SqlRequest, signal: AbortSignal): Promise<DryRunEstimate> {
    return this.#estimates.dryRun(request, signal).catch((error: unknown) => {
      throw request.explainError(error);
    });
  }

  /** Rejects as soon as the signal aborts. Cancelling and settling go on behind it. */
  select(request: SqlRequest, options: RunOptions, context: CallContext): Promise<QueryReply> {
    const work = this.#priceAndRun(request, options, context)
      .catch((error: unknown) => {
        throw request.explainError(error);
      })
      .finally(() => this.#running.delete(work));
    this.#running.add(work);
    return untilAborted(work, context.signal);
  }

  /** Gives abandoned queries a moment to be cancelled. */
  async close(): Promise<void> {
    await Promise.race([Promise.allSettled(this.#running), sleep(CLOSE_GRACE_MS, undefined, { ref: false })]);
  }

  async #priceAndRun(request: SqlRequest, options: RunOptions, context: CallContext): Promise<QueryReply> {
    const { meter, signal } = context;
    const run = (bytes: number | undefined): Promise<QueryReply> =>
      retrying(this.#services.rest.retries, 'restart', signal, async () =>
        this.#runReserved(request, options, context, await meter.reserve(bytes)),
      );
    const check = (estimate: Estimate): Estimate => {
      requireSelect(estimate);
      if (request.isRaw) context.checkReach?.(estimate.reach);
      return estimate;
    };

    const remembered = this.#estimates.remembered(request);
    if (remembered?.hiddenBill) return withByteLimit(check(remembered), meter.cap, run);
    try {
      if (remembered) return await run(bytesToReserve(check(remembered), meter.cap));
    } catch (error) {
      if (!hasCode(error, 'COST_LIMIT')) throw error;
    }
    return withByteLimit(check(await this.#estimates.dryRun(request, signal)), meter.cap, run);
  }

  async #runReserved(
    request: SqlRequest,
    options: RunOptions,
    context: CallContext,
    reservation: Reservation,
  ): Promise<QueryReply> {
    const onFree = (): Promise<void> => reservation.settle(0);
    if (context.signal.aborted) await onFree();
    context.signal.throwIfAborted();
    const billing = { byteLimit: reservation.bytes, onFree };
    const reply = await runQueryJob(this.#services, request, { ...options, ...billing }, context);
    const billed = reply.cacheHit ? 0 : (reply.bytesBilled ?? (await this.#billOf(reply)));
    await reservation.settle(billed ?? reservation.bytes);
    addBytes(context.usage, reply.bytesProcessed, billed);
    context.usage.job ??= reply.job;
    return reply;
  }

  /** Row access policies hide the bill. */
  async #billOf({ job }: QueryReply): Promise<number | undefined> {
    const details = job && (await this.#services.jobs.get(job).catch(() => undefined));
    return numberOf(details?.statistics?.query?.totalBytesBilled);
  }
}
