import type { FederatedPosition } from '../duckdb/reader/position.ts';
import { withinRoom, type CallContext, type Page, type PageRequest } from '../duckdb/reader/reader.ts';
import type { SnapshotPage, Snapshots } from '../duckdb/reader/snapshots.ts';
import { jsonPage, jsonRows } from '../duckdb/json-rows.ts';
import { countOf } from '../duckdb/relation.ts';
import type { TextRows } from '../duckdb/text-rows.ts';
import type { FederatedRun } from './run.ts';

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
  let isInSnapshot = false;
  try {
    const limit = offset + first + 1;
    const relation = await run.result(wantsCursors || wantsTotal ? undefined : limit);
    if (!wantsCursors) {
      const { rows } = await withinRoom(request, (maxBytes) => jsonPage(relation, { signal, maxBytes, limit }));
      const hasNext = rows.count === limit;
      const total = wantsTotal && hasNext ? await countOf(relation, signal) : rows.count;
      const page = { fields: relation.fields, rows: rows.slice(offset, offset + first), hasNext, total };
      return { ...page, positionAfter: () => ({ kind: 'none' }) };
    }
    const total = wantsTotal ? await countOf(relation, signal) : undefined;
    async function* source(stop: AbortSignal): AsyncGenerator<TextRows> {
      // A query that waits for its reader never reaches `finally` by itself.
      stop.addEventListener('abort', () => void run.release());
      try {
        yield* jsonRows([relation], ',', { signal: stop });
      } finally {
        await run.release();
      }
    }
    const page = await snapshots.start(relation, source, request, context);
    isInSnapshot = true;
    return federatedPage(page, usage.asOf ?? startedAt, total);
  } finally {
    if (!isInSnapshot) await run.release();
  }
}

export async function laterPage(
  { asOf, total, inner }: FederatedPosition,
  request: PageRequest,
  { signal, usage }: CallContext,
  snapshots: Snapshots,
): Promise<Page> {
  usage.servedBy.add('DUCKDB');
  usage.asOf = asOf;
  const page = await snapshots.page(inner, request, signal);
  return federatedPage(page, asOf, total ?? (request.wantsTotal ? await snapshots.count(inner.id, signal) : undefined));
}

function federatedPage(page: SnapshotPage, asOf: number, total: number | undefined): Page {
  return {
    ...page,
    total,
    positionAfter: (row) => ({ kind: 'federated', asOf, total, inner: page.positionAfter(row) }),
  };
}
