import { createHash } from 'node:crypto';
import { GadwallError } from '../../../errors.ts';
import type { Explanation, SqlReach } from '../../../duckdb/reader/reader.ts';
import { fieldsOf } from '../catalog/fields.ts';
import { numberOf, type ApiJob, type ApiTable, type ApiTableReference } from '../wire/api.ts';
import type { RestClient } from '../wire/rest.ts';
import type { JobServices } from './client.ts';
import type { SqlRequest } from './sql-request.ts';
import { isWildcard, refOf } from '../catalog/table-info.ts';
import type { DatasetRef, TableRef } from '../../../plan/ids.ts';

/** What a dry run says of a statement: its type, its price and the tables that it touches. */
export interface Estimate {
  readonly statementType: string;
  /** Rounded up as BigQuery bills. Absent where the dry run cannot tell. */
  readonly billable?: number;
  /** Clustering may make the real scan far smaller. */
  readonly isUpperBound: boolean;
  /** BigQuery does not hold EXTERNAL_QUERY to a byte limit, and cannot price it. */
  readonly ignoresLimit: boolean;
  readonly reach: SqlReach;
  /** Where the bill will be hidden: the byte limit to try first. It is raised if it proves too low. */
  readonly hiddenBill?: { limit: number };
}

export interface DryRunEstimate extends Estimate {
  readonly explanation: Omit<Explanation, 'steps'>;
}

const MB = 2 ** 20;
export const MINIMUM_PER_TABLE = 10 * MB;
const MIN_HEADROOM = 64 * MB;
const EXTERNAL_QUERY = /\bEXTERNAL_QUERY\b/i;
const FIRST_HIDDEN_BILL_LIMIT = 64 * MB;

export function requireSelect({ statementType }: Estimate): void {
  if (statementType === 'SELECT') return;
  throw new GadwallError('READ_ONLY', `Only a single SELECT can be read from, and this is ${statementType}.`, {
    hint: 'Run other statements and scripts with the execute mutation.',
  });
}

/** Undefined reserves the cap: BigQuery may prune its way under it, and its refusal is free. */
export function bytesToReserve({ billable, isUpperBound, ignoresLimit }: Estimate, cap: number): number | undefined {
  // As for a script: the whole cap, and a refusal where the part that has a price is past it.
  if (ignoresLimit) return (billable ?? 0) > cap ? billable : undefined;
  return isUpperBound && (billable ?? 0) > cap ? undefined : billable;
}

/** For a job that may wait while its tables grow. A hidden bill is charged at its limit, so it gets none. */
export function headroomFor({ billable = 0, hiddenBill }: Estimate): number {
  return hiddenBill ? 0 : Math.ceil(billable / 4) + MIN_HEADROOM;
}

export async function estimateOf(
  { project, jobs, rest }: JobServices,
  request: SqlRequest,
  signal: AbortSignal,
): Promise<DryRunEstimate> {
  const { query, location, isRaw } = request;
  project.logger.debug({ sql: query.query }, 'BigQuery dry run');
  const job = await jobs.dryRun({ query }, location, signal);
  const statistics = job.statistics?.query ?? {};
  const { statementType = 'UNKNOWN', cacheHit } = statistics;
  const ignoresLimit = EXTERNAL_QUERY.test(query.query ?? '');
  const isHidden = hidesBill(job);
  const billable = isHidden ? await wholeTablesBill(rest, job, signal) : billableBytes(job);
  // A result that is in BigQuery's cache comes with no list of tables.
  const lacksTables = isRaw && cacheHit && !statistics.referencedTables;
  const listed = lacksTables ? await jobs.dryRun({ query: { ...query, useQueryCache: false } }, location, signal) : job;
  return {
    statementType,
    billable,
    isUpperBound: isHidden || statistics.totalBytesProcessedAccuracy === 'UPPER_BOUND',
    ignoresLimit,
    reach: reachOf(listed, query.query ?? ''),
    hiddenBill:
      isHidden && !ignoresLimit ? { limit: Math.min(billable ?? Infinity, FIRST_HIDDEN_BILL_LIMIT) } : undefined,
    explanation: {
      statementType,
      fields: statistics.schema && fieldsOf(statistics.schema),
      estimatedBytes: numberOf(statistics.totalBytesProcessed),
      cacheHit,
      location: job.jobReference?.location,
    },
  };
}

export function estimateKey({ query, location, isRaw }: SqlRequest): string {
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

/** Rounded up as BigQuery bills one table. */
function billFor(bytes: number): number {
  return Math.max(Math.ceil(bytes / MB) * MB, MINIMUM_PER_TABLE);
}

/** Row access policies hide a job's estimate and its bill. */
export function hidesBill({ statistics }: ApiJob): boolean {
  return statistics?.rowLevelSecurityStatistics?.rowLevelSecurityApplied === true;
}

/** What the job would bill if it read all of each table. Undefined where a size is not to be had. */
export async function wholeTablesBill(
  rest: RestClient,
  job: ApiJob,
  signal?: AbortSignal,
): Promise<number | undefined> {
  const { referencedTables = [], statementType = '' } = job.statistics?.query ?? {};
  if (referencedTables.length === 0) return undefined;
  // DML that rewrites rows pays for its target on top of what it reads.
  const target = job.configuration?.query?.destinationTable;
  const rewritten = /^(?:UPDATE|DELETE|MERGE)$/.test(statementType) ? (target ? [target] : referencedTables) : [];
  const sizes = await Promise.all([...referencedTables, ...rewritten].map((table) => sizeOf(rest, table, signal)));
  return sizes.every((size) => size !== undefined) ? sizes.reduce((sum, size) => sum + billFor(size), 0) : undefined;
}

async function sizeOf(
  rest: RestClient,
  reference: ApiTableReference,
  signal?: AbortSignal,
): Promise<number | undefined> {
  const ref = refOf(reference);
  if (isWildcard(ref)) return undefined;
  const path = [ref.project, 'datasets', ref.dataset, 'tables', ref.table];
  // A table behind an authorized view can be read, but not described.
  const table = await rest.json<ApiTable>({ path, rateLimit: 'tables.get', signal }).catch(() => undefined);
  const stored = table?.type === 'EXTERNAL' ? undefined : numberOf(table?.numBytes);
  return stored === undefined ? undefined : stored + (numberOf(table?.streamingBuffer?.estimatedBytes) ?? 0);
}

const DML = /^(?:INSERT|UPDATE|DELETE|MERGE|TRUNCATE_TABLE)$/;
/** The other statements whose dry run names all that they touch. A view's leaves out what the view will read. */
const DESCRIBED =
  /^(?:SELECT|ASSERT|CREATE_TABLE(?:_AS_SELECT)?|(?:CREATE|ALTER)_SCHEMA|ALTER_(?:TABLE|VIEW|MATERIALIZED_VIEW)|DROP_(?:TABLE|VIEW|MATERIALIZED_VIEW|EXTERNAL_TABLE|SNAPSHOT_TABLE|SCHEMA))$/;
/** A script's dry run does not give the types of its statements. A comment may stand between the two words. */
const MATERIALIZES = /\bMATERIALIZED(?<!\bDROP\s+MATERIALIZED)\s*(?:VIEW\b|\/\*|--|#)/i;
/** A script keeps its temporary tables in a dataset of its own, with a random name. */
const SCRIPT_DATASET = /^_script[\da-f]{32,}$/;
/** Google has documented the list of tables as incomplete from here on. */
const MOST_TABLES_LISTED = 50;

/** What the dry run of `sql` says that it touches. */
function reachOf({ statistics, configuration }: ApiJob, sql: string): SqlReach {
  const { statementType = '', referencedTables = [], ddlTargetTable, ddlTargetDataset } = statistics?.query ?? {};
  const reads = tablesRead({ statistics });
  const isDml = DML.test(statementType);
  const table = isDml ? configuration?.query?.destinationTable : ddlTargetTable;
  const dataset = ddlTargetDataset && {
    project: ddlTargetDataset.projectId ?? '',
    dataset: ddlTargetDataset.datasetId ?? '',
  };
  const target = table ? refOf(table) : dataset;
  // DML that names no target could be changing any of its tables.
  const writes: DatasetRef[] = target ? [target] : isDml ? reads : [];
  const isDescribed =
    (isDml || DESCRIBED.test(statementType)) &&
    (writes.length > 0 || statementType === 'SELECT' || statementType === 'ASSERT') &&
    referencedTables.length < MOST_TABLES_LISTED &&
    !EXTERNAL_QUERY.test(sql) &&
    !(statementType === 'CREATE_TABLE' && /\b(?:COPY|CLONE|LIKE)\b/i.test(sql));
  return {
    reads,
    writes,
    uncheckedSql: isDescribed ? undefined : sql,
    materializes:
      /^(?:CREATE|ALTER)_MATERIALIZED_VIEW$/.test(statementType) ||
      (statementType === 'SCRIPT' && MATERIALIZES.test(sql)),
  };
}

export function tablesRead({ statistics }: Pick<ApiJob, 'statistics'>): TableRef[] {
  const tables = (statistics?.query?.referencedTables ?? []).map(refOf);
  const isInScript = statistics?.query?.statementType === 'SCRIPT' || statistics?.parentJobId !== undefined;
  return isInScript ? tables.filter(({ dataset }) => !SCRIPT_DATASET.test(dataset)) : tables;
}

/** Describing a statement changes nothing, but tells of each table that it names. */
export function described({ reads, writes }: SqlReach): SqlReach {
  return { reads: [...reads, ...writes], writes: [] };
}
