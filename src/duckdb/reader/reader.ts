import type { RelationStream } from '../relation.ts';
import type { TextRows } from '../text-rows.ts';
import { hasCode } from '../../errors.ts';
import type { Labels } from '../../plan/catalog.ts';
import type { Field } from '../../plan/field.ts';
import type { DatasetRef, TableRef } from '../../plan/ids.ts';
import type { JobRef } from '../../plan/job.ts';
import type { Position } from './position.ts';

// What every reader promises, whether it is a connector, a mirror or a federated query.

export interface Reader<P> {
  /** How a read would run. Reads no rows and bills nothing. This and the three below refuse a statement that writes. */
  explain(plan: P, context: CallContext): Promise<Explanation>;
  page(plan: P, request: PageRequest, context: CallContext): Promise<Page>;
  count(plan: P, context: CallContext): Promise<number>;
  /** The whole result, fetched no faster than it is consumed. Aborting the signal frees all, iterated or not. */
  read(plan: P, context: CallContext): Promise<RelationStream>;
}

export type ServedBy = 'DUCKDB' | 'BIGQUERY_REST' | 'BIGQUERY_STORAGE' | 'MIRROR' | 'ROLLUP' | 'CACHE';
export type Transport = 'AUTO' | 'REST' | 'STORAGE';

export interface CallContext {
  /** Aborts when the caller leaves or the deadline passes. Its reason is the error to throw. */
  readonly signal: AbortSignal;
  /** What the deadline allowed at the start; 0 for none. */
  readonly timeoutMs: number;
  readonly transport: Transport;
  readonly location?: string;
  readonly labels: Labels;
  readonly meter: Meter;
  readonly usage: Usage;
  /** Throws where a caller's SQL would touch what it must not. Absent for the operator's own SQL. */
  readonly checkReach?: (reach: SqlReach) => void;
}

/** What a statement touches, in an engine whose SQL can name other projects. Views count as the tables that they read. */
export interface SqlReach {
  readonly reads: readonly (DatasetRef | TableRef)[];
  readonly writes: readonly (DatasetRef | TableRef)[];
  /** Its text, where it may touch more than is listed, as a script may. */
  readonly uncheckedSql?: string;
  /** It sets up work that the engine goes on billing for by itself. */
  readonly materializes?: boolean;
}

/** Bounds spending. Both methods throw COST_LIMIT past the cap or a budget. */
export interface Meter {
  /** The most that this call may bill. */
  readonly cap: number;
  /**
   * Before a job: `bytes` is what it should bill, rounded as the engine bills. Undefined reserves the cap, or what is
   * left of a budget, provided that this covers `atLeast`.
   */
  reserve(bytes: number | undefined, atLeast?: number): Promise<Reservation>;
  /** For reads that are billed as they flow. */
  spend(bytes: number): Promise<void>;
}

export interface Reservation {
  /** The job's byte limit. */
  readonly bytes: number;
  /** Not calling this keeps the whole reservation, which is right where usage is unknown. */
  settle(billed: number): Promise<void>;
}

/** What a call used. The connector fills it in as it works. */
export interface Usage {
  readonly servedBy: Set<ServedBy>;
  /** Epoch milliseconds, where the data is older than the call. */
  asOf?: number;
  bytesProcessed?: number;
  bytesBilled?: number;
  job?: JobRef;
}

export interface Explanation {
  readonly statementType: string;
  readonly fields?: readonly Field[];
  readonly estimatedBytes?: number;
  readonly cacheHit?: boolean;
  readonly location?: string;
  readonly steps: readonly Step[];
  /** A sentence for each mirror or rollup that was passed over. */
  readonly whyNotLocal?: readonly string[];
}

export interface Step {
  readonly servedBy: ServedBy;
  readonly table?: string;
  readonly columns?: readonly string[];
  readonly rowRestriction?: string;
  readonly sql?: string;
}

export interface PageRequest {
  readonly first: number;
  readonly after?: Position;
  /** Rows to skip, beyond `after`. */
  readonly offset: number;
  readonly wantsTotal: boolean;
  readonly wantsCursors: boolean;
  readonly maxBytes: number;
  /** Where `maxBytes` is only a share: waits for all the room that is left. See `withinRoom`. */
  readonly moreRoom?: () => Promise<number>;
}

export type PageRoom = Pick<PageRequest, 'maxBytes' | 'moreRoom'>;

export interface Page<At extends Position = Position> {
  readonly fields: readonly Field[];
  /** JSON objects in the plan's shape, each followed by a comma. Fewer than `first` only at the end. */
  readonly rows: TextRows;
  readonly hasNext: boolean;
  /** Rows in the whole result. Set when wanted. */
  readonly total?: number;
  /** The position just past one of this page's rows. Works when cursors were wanted. */
  positionAfter(row: number): At;
}

/** Adds the total where it is wanted. A page that holds the whole result needs no count. */
export async function withTotal(page: Page, request: PageRequest, count: () => Promise<number>): Promise<Page> {
  if (!request.wantsTotal) return page;
  const isWholeResult = !request.after && request.offset === 0 && !page.hasNext;
  return { ...page, total: isWholeResult ? page.rows.count : await count() };
}

/**
 * Tries `encode` again with more room, where it passed its share. A reader that bills wraps the step that costs
 * nothing in this, since a page that fails without having asked for more room is read again from its start.
 */
export async function withinRoom<T>(
  { maxBytes, moreRoom }: PageRoom,
  encode: (maxBytes: number) => Promise<T>,
): Promise<T> {
  try {
    return await encode(maxBytes);
  } catch (error) {
    if (!moreRoom || !hasCode(error, 'LIMIT_EXCEEDED')) throw error;
    return encode(await moreRoom());
  }
}
