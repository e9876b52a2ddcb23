import type { CallContext, Page, PageRequest } from '../duckdb/reader/reader.ts';
import type { Snapshots } from '../duckdb/reader/snapshots.ts';
import type { Spool } from '../duckdb/reader/spool.ts';
import { withinRoom } from '../duckdb/reader/page-room.ts';
import { jsonPage, jsonRows } from '../duckdb/json-rows.ts';
import type { Relation } from '../duckdb/relation.ts';
import type { TextRows } from '../duckdb/text-rows.ts';
import type { Field } from '../plan/field.ts';
import { countOf, type FederatedRun } from './run.ts';

type SnapshotPosition = { readonly snapshot: string; readonly row: number };

/** What is known of the result that a spool holds. */
interface SnapshotInfo {
  readonly fields: readonly Field[];
  /** When its inputs were read, in epoch milliseconds. */
  readonly asOf: number;
  total?: number;
}

const kept = new WeakMap<Spool, SnapshotInfo>();

export function isSnapshotPage({ after }: PageRequest): boolean {
  return after?.federated === true;
}

/** Takes over `run`. Where cursors are wanted, later pages come from a snapshot, and so fetch nothing again. */
export async function firstPage(
  run: FederatedRun,
  request: PageRequest,
  context: CallContext,
  snapshots: Snapshots,
): Promise<Page> {
  const { first, offset, wantsCursors, wantsTotal } = request;
  const { signal, usage } = context;
  const startedAt = Date.now();
  let snapshot: string | undefined;
  try {
    const relation = await run.result(wantsCursors || wantsTotal ? undefined : offset + first + 1);
    const { fields } = relation;
    if (!wantsCursors) {
      const { rows } = await withinRoom(request, (maxBytes) =>
        jsonPage(relation, { signal, maxBytes, limit: offset + first + 1 }),
      );
      const hasNext = rows.count > offset + first;
      const total = wantsTotal && hasNext ? await countOf(relation, signal) : rows.count;
      return { fields, rows: rows.slice(offset, offset + first), hasNext, total, positionAfter: () => ({}) };
    }
    const total = wantsTotal ? await countOf(relation, signal) : undefined;
    const result: SnapshotInfo = { fields, asOf: usage.asOf ?? startedAt, total };
    snapshot = snapshots.start(
      relation,
      (stop) => {
        stop.addEventListener('abort', () => void run.release());
        return spooled(run, relation, result, stop);
      },
      context,
    );
    const spool = snapshots.get(snapshot);
    kept.set(spool, result);
    const page = await snapshotPage({ snapshot, row: 0 }, request, context, snapshots);
    spool.readAhead();
    return page;
  } catch (error) {
    if (snapshot) snapshots.remove(snapshot);
    throw error;
  } finally {
    if (!snapshot) await run.release();
  }
}

export async function laterPage(request: PageRequest, context: CallContext, snapshots: Snapshots): Promise<Page> {
  const position = request.after as SnapshotPosition;
  context.usage.servedBy.add('DUCKDB');
  context.usage.asOf = kept.get(snapshots.get(position.snapshot))?.asOf;
  return snapshotPage(position, request, context, snapshots);
}

async function* spooled(
  run: FederatedRun,
  relation: Relation,
  result: SnapshotInfo,
  signal: AbortSignal,
): AsyncGenerator<TextRows> {
  try {
    let count = 0;
    for await (const rows of jsonRows([relation], ',', { signal })) {
      count += rows.count;
      yield rows;
    }
    result.total = count;
  } finally {
    await run.release();
  }
}

async function snapshotPage(
  { snapshot, row }: SnapshotPosition,
  { first, offset, maxBytes, moreRoom, wantsTotal }: PageRequest,
  { signal }: CallContext,
  snapshots: Snapshots,
): Promise<Page> {
  const spool = snapshots.get(snapshot);
  const result = kept.get(spool) as SnapshotInfo;
  const start = row + offset;
  const rows = await withinRoom({ maxBytes, moreRoom }, (most) => spool.rows(start, first + 1, most, signal));
  // Asking for a row past all others takes the query to its end.
  if (wantsTotal && result.total === undefined) await spool.rows(Number.MAX_SAFE_INTEGER, 0, maxBytes, signal);
  return {
    fields: result.fields,
    rows: rows.slice(0, first),
    hasNext: rows.count > first,
    total: result.total,
    positionAfter: (index) => ({ federated: true, snapshot, row: start + index + 1 }),
  };
}
