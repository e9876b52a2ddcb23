import { isWildcard, refOf } from '../catalog/table-info.ts';
import { numberOf, type ApiJob, type ApiTable, type ApiTableReference } from '../wire/api.ts';
import type { RestClient } from '../wire/rest.ts';

export const MB = 2 ** 20;
export const MINIMUM_PER_TABLE = 10 * MB;

/** Rounded up as BigQuery bills one table. */
export function billFor(bytes: number): number {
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
