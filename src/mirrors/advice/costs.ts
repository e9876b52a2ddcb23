import { duration } from '../../config/units.ts';
import { newUsage, withCall } from '../../execution/call.ts';
import type { Scope } from '../../execution/scope.ts';
import type { TableInfo } from '../../plan/catalog.ts';
import { baseOf, mapBaseReads, projectOf } from '../../plan/inspect.ts';
import { allOf, type Predicate, type Select } from '../../plan/plan.ts';
import { anyPartition, divisionOf, inRange, windowStart } from '../parts.ts';
import { DAY } from '../rollups/buckets.ts';

export interface CopyCost {
  /** The shortest usual setting whose upkeep the project's budget can bear. */
  readonly maxStaleness: string;
  /** What the smallest possible refresh bills: one part, or all of a table that has none. */
  readonly maxBytesPerCopyNeeded: number;
  readonly firstBuildBytes: number;
  readonly upkeepBytesPerDay: number;
  /** The project's `bytesPerDay` at which the share for copies covers the first build and a day's upkeep. */
  readonly bytesPerDayNeeded: number;
}

const STALENESSES = ['5m', '15m', '1h', '6h', '24h'];
/** BigQuery bills at least this for a query, and so for each look at a table's partitions. */
const LEAST_BILL = 10 * 2 ** 20;
/** A copy is refreshed once it has used up this much of its `maxStaleness`. */
const REFRESHED_AT = 0.75;
const PART_MS = { HOUR: DAY / 24, DAY, MONTH: 31 * DAY, YEAR: 366 * DAY };

/** What a copy of `plan` would bill, going by dry runs. `keep` is infinite for a copy with no window. */
export async function costOf(scope: Scope, plan: Select, keep: number): Promise<CopyCost> {
  const project = projectOf(plan);
  const source = baseOf(plan.from);
  const table = source.kind === 'table' ? source.table : undefined;
  const division = table && divisionOf(table);
  const billOf = async (where: Predicate | undefined): Promise<number> => {
    const filter = allOf(where, table && anyPartition(table));
    const part = mapBaseReads(plan, (read) => ({ ...read, where: allOf(read.where, filter) }));
    const { estimatedBytes } = await withCall(scope, project, { transport: 'REST' }, newUsage(), (call) =>
      scope.catalog.connector(project).explain(part, { ...call, checkReach: undefined }),
    );
    return Math.max(estimatedBytes ?? table?.byteCount ?? 0, LEAST_BILL);
  };
  const isByTime = table && division && division.kind !== 'integers';
  const since = (ms: number): Predicate | undefined =>
    isByTime && ms < Infinity ? inRange(division.column, { from: windowStart(table, division, ms) }) : undefined;

  const firstBuildBytes = await billOf(since(keep));
  // The newest part is still filling, so it counts at the mean of the last few.
  const partMs = PART_MS[division?.kind === 'time' ? division.bucket : 'DAY'];
  const partBytes = isByTime ? Math.max((await billOf(since(3 * partMs))) / 3, LEAST_BILL) : firstBuildBytes;
  const refreshBytes = isChanging(table) ? partBytes + (isByTime ? LEAST_BILL : 0) : 0;
  const { projects, mirrorStore } = scope.services.config;
  const { bytesPerDay } = projects[project] as { bytesPerDay: number };
  const upkeepAt = (staleness: string): number =>
    Math.ceil((refreshBytes * DAY) / (duration.parse(staleness) * REFRESHED_AT));
  // Half of the share is left for other copies, and for changes to older parts.
  const affordable = (bytesPerDay * mirrorStore.budgetShare) / 2;
  const maxStaleness = STALENESSES.find((each) => upkeepAt(each) <= affordable) ?? (STALENESSES.at(-1) as string);
  const upkeepBytesPerDay = upkeepAt(maxStaleness);
  const bytesPerDayNeeded = roundedUp((firstBuildBytes + upkeepBytesPerDay) / mirrorStore.budgetShare);
  return {
    maxStaleness,
    maxBytesPerCopyNeeded: roundedUp(partBytes),
    firstBuildBytes,
    upkeepBytesPerDay,
    bytesPerDayNeeded,
  };
}

/** A view, a SELECT or a wildcard does not tell. */
function isChanging(table: TableInfo | undefined): boolean {
  if (table?.kind !== 'TABLE' || table.modifiedAt === undefined) return true;
  return table.hasStreamingBuffer === true || Date.now() - table.modifiedAt < 2 * DAY;
}

/** To a whole number of its unit, with room for the least bills of the parts. */
function roundedUp(bytes: number): number {
  const unit = 1024 ** Math.floor(Math.log2(bytes) / 10);
  return Math.ceil((bytes * 1.1) / unit) * unit;
}
