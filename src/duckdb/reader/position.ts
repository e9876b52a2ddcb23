import { cursorExpired } from '../../errors.ts';
import type { JobRef } from '../../plan/job.ts';
import type { KeysetPosition } from '../../plan/keyset.ts';
import type { Cell } from '../../plan/values/cell.ts';

/** Where a page ended. It travels as JSON, sealed inside a cursor that is bound to its caller and plan. */
export type Position =
  | ({ readonly kind: 'key' } & KeysetPosition)
  // In a table with no key. `keys` end in DuckDB's row id, which holds while `epoch` is the table's numbering.
  | { readonly kind: 'rowId'; readonly keys: readonly Cell[]; readonly epoch: string }
  // In a table with no key that is kept sorted by `columns`, which stand in for one.
  | { readonly kind: 'storageOrder'; readonly columns: string; readonly inner: Position }
  // In a first page that is kept in memory.
  | { readonly kind: 'firstPage'; readonly id: string; readonly row: number; readonly epoch: string }
  | SnapshotPosition
  // In the rows after `keys`, which are paged as if they had no key because theirs turned out to repeat.
  | { readonly kind: 'repeatedKey'; readonly keys?: readonly Cell[]; readonly inner: Position }
  | { readonly kind: 'mirror'; readonly version: string; readonly inner: Position }
  | FederatedPosition
  | { readonly kind: 'embeddedResult'; readonly row: number }
  | BigQueryResultPosition
  | BigQueryScanPosition
  // No reader can go on from here.
  | { readonly kind: 'none' };

export type SnapshotPosition = { readonly kind: 'snapshot'; readonly id: string; readonly row: number };

export interface FederatedPosition {
  readonly kind: 'federated';
  /** When the query's inputs were read, in epoch milliseconds. */
  readonly asOf: number;
  readonly total?: number;
  readonly inner: SnapshotPosition;
}

/** A place in a job's stored result and, where it has `keys`, in any other run of the query. */
export interface BigQueryResultPosition extends Partial<KeysetPosition> {
  readonly kind: 'bigQueryResult';
  readonly job?: JobRef;
  readonly row: number;
  /** Paging keeps to the transport that it began on, since the two need not agree on the order of rows. */
  readonly stream?: string;
  /** When the query ran, in epoch milliseconds. */
  readonly asOf?: number;
  /** How many of the stored rows can be served, where the plan has more. */
  readonly window?: number;
  /** Rows in the plan's whole result, where known. */
  readonly total?: number;
  /** Where aggregates shared the job: the row of its result that is this one's row 0, and this one's columns there. */
  readonly panel?: { readonly start: number; readonly columns: readonly number[] };
  /** For a page that came with no job, so that nothing was stored: enough to recognise it in a second run. */
  readonly unstored?: {
    readonly offset: number;
    readonly count: number;
    readonly digest: string;
    readonly isLast: boolean;
  };
}

/** A place in the one stream of a Storage Read session. */
export interface BigQueryScanPosition {
  readonly kind: 'bigQueryScan';
  /** Absent for an empty table. */
  readonly stream?: string;
  readonly row: number;
  /** The session's estimate, and the part of it that lies before `row`. */
  readonly bytes: number;
  readonly progress: number;
  /** When the session's snapshot was taken, in epoch milliseconds. */
  readonly asOf: number;
}

/** Narrows a position to the kinds that a reader can go on from. Any other, such as an older version's, has expired. */
export function expectPosition<Kind extends Position['kind']>(
  position: Position | undefined,
  ...kinds: Kind[]
): Extract<Position, { kind: Kind }> | undefined {
  if (!position || kinds.includes(position.kind as Kind)) return position as Extract<Position, { kind: Kind }>;
  throw cursorExpired('this read cannot go on from where it points');
}
