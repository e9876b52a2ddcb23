import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { GadwallError } from '../../../errors.ts';
import type { Explanation, SqlReach } from '../../../duckdb/reader/reader.ts';
import { fieldsOf } from '../catalog/fields.ts';
import type { Project } from '../project.ts';
import { numberOf, type ApiJob } from '../wire/api.ts';
import { hasReason } from '../wire/errors.ts';
import type { RestClient } from '../wire/rest.ts';
import { billFor, hidesBill, MB, MINIMUM_PER_TABLE, wholeTablesBill } from './hidden-bills.ts';
import type { Jobs } from './jobs.ts';
import { reachOf } from './reach.ts';
import type { SqlRequest } from './sql-request.ts';

/** What a dry run says of a statement's nature and price. */
export interface Estimate {
  readonly statementType: string;
  /** Rounded up as BigQuery bills. Absent where the dry run cannot tell. */
  readonly billable?: number;
  /** Clustering may make the real scan far smaller. */
  readonly isUpperBound: boolean;
  readonly reach: SqlReach;
  /** Where the bill will be hidden: the byte limit to try first. `withByteLimit` raises one that proves too low. */
  readonly hiddenBill?: { limit: number };
}

export interface DryRunEstimate extends Estimate {
  readonly explanation: Omit<Explanation, 'steps'>;
}

const FIRST_HIDDEN_BILL_LIMIT = 64 * MB;
const HIDDEN_BILL_STEP = 4;
const ESTIMATE_TTL_MS = 60_000;

export function requireSelect({ statementType }: Estimate): void {
  if (statementType === 'SELECT') return;
  throw new GadwallError('READ_ONLY', `Only a single SELECT can be read from, and this is ${statementType}.`, {
    hint: 'Run other statements and scripts with the execute mutation.',
  });
}

/** Undefined reserves the cap: BigQuery may prune its way under it, and its refusal is free. */
export function bytesToReserve({ billable, isUpperBound }: Estimate, cap: number): number | undefined {
  return isUpperBound && (billable ?? 0) > cap ? undefined : billable;
}

/**
 * Runs a job under the byte limit that its estimate gives, and again under a higher one where BigQuery refuses that,
 * which is free. A hidden bill is charged at its job's limit, so that limit starts low and rises in steps.
 */
export async function withByteLimit<T>(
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
      const required = numberOf(/(\d+) or higher required/.exec(error.message)?.[1]);
      // The table grew, or a cached result lapsed, since the dry run.
      if (!hiddenBill) return run(required);
      // An earlier version of a table can be larger than the table is now.
      hiddenBill.limit = Math.min(bytes * HIDDEN_BILL_STEP, billable > bytes ? billable : Infinity);
      bytes = belowCap(hiddenBill.limit);
    }
  }
}

/** Dry runs, remembered by text. Other parameter values can change the price, so a remembered one is a guess. */
export class Estimates {
  readonly #project: Project;
  readonly #jobs: Jobs;
  readonly #rest: RestClient;
  readonly #known = new LRUCache<string, Estimate>({ max: 5000, ttl: ESTIMATE_TTL_MS });

  constructor(project: Project, jobs: Jobs, rest: RestClient) {
    this.#rest = rest;
    this.#project = project;
    this.#jobs = jobs;
  }

  remembered(request: SqlRequest): Estimate | undefined {
    return this.#known.get(keyOf(request));
  }

  async dryRun(request: SqlRequest, signal: AbortSignal): Promise<DryRunEstimate> {
    this.#project.logger.debug({ sql: request.query.query }, 'BigQuery dry run');
    const job = await this.#jobs.dryRun({ query: request.query }, request.location, signal);
    const statistics = job.statistics?.query ?? {};
    const statementType = statistics.statementType ?? 'UNKNOWN';
    const isHidden = hidesBill(job);
    const billable = isHidden ? await wholeTablesBill(this.#rest, job, signal) : billableBytes(job);
    const estimate = {
      statementType,
      billable,
      isUpperBound: isHidden || statistics.totalBytesProcessedAccuracy === 'UPPER_BOUND',
      reach: reachOf(await this.#withTables(job, request, signal), request.query.query ?? ''),
      hiddenBill: isHidden ? { limit: Math.min(billable ?? Infinity, FIRST_HIDDEN_BILL_LIMIT) } : undefined,
    };
    // Only the price ages: text that writes always will.
    this.#known.set(keyOf(request), estimate, statementType === 'SELECT' ? {} : { ttl: 0 });
    const explanation = {
      statementType,
      fields: statistics.schema && fieldsOf(statistics.schema),
      estimatedBytes: numberOf(statistics.totalBytesProcessed),
      cacheHit: statistics.cacheHit,
      location: job.jobReference?.location,
    };
    return { ...estimate, explanation };
  }

  /** A result that is in BigQuery's cache comes with no list of tables. */
  async #withTables(job: ApiJob, { query, location, isRaw }: SqlRequest, signal: AbortSignal): Promise<ApiJob> {
    const { cacheHit, referencedTables } = job.statistics?.query ?? {};
    if (!isRaw || !cacheHit || referencedTables) return job;
    return this.#jobs.dryRun({ query: { ...query, useQueryCache: false } }, location, signal);
  }
}

function keyOf({ query, location, isRaw }: SqlRequest): string {
  const text = JSON.stringify([{ ...query, queryParameters: undefined }, location, isRaw]);
  return createHash('sha256').update(text).digest('base64');
}

function billableBytes({ statistics }: ApiJob): number | undefined {
  const { totalBytesProcessed, totalBytesProcessedAccuracy, cacheHit, referencedTables = [] } = statistics?.query ?? {};
  if (cacheHit) return 0;
  const bytes = numberOf(totalBytesProcessed);
  const isUnsure = totalBytesProcessedAccuracy === 'LOWER_BOUND' || totalBytesProcessedAccuracy === 'UNKNOWN';
  if (bytes === undefined || isUnsure) return undefined;
  if (bytes === 0 && referencedTables.length === 0) return 0;
  // At worst one table holds all the bytes, and each other is billed its minimum.
  const otherTables = Math.max(0, referencedTables.length - 1);
  return billFor(bytes) + otherTables * MINIMUM_PER_TABLE;
}
