import { createHash } from 'node:crypto';
import { jsonPage, jsonRows } from '../json-rows.ts';
import type { Relation } from '../relation.ts';
import { TextRows } from '../text-rows.ts';
import { cursorExpired } from '../../errors.ts';
import type { Shape } from '../../plan/shape.ts';
import { expectPosition } from './position.ts';
import type { CallContext, Page, PageRequest } from './reader.ts';
import type { Snapshots } from './snapshots.ts';

export interface UnkeyedResult {
  readonly relation: Relation;
  /** Some of the relation's rows, where they cost less to get than by cutting the whole. */
  readonly slice?: (limit: number, offset: number) => Relation;
  readonly shape?: Shape;
  /** Whether running it again on unchanged data gives the same rows, if perhaps in another order. */
  readonly isRepeatable: () => Promise<boolean>;
  /** Changes with every write. */
  readonly epoch: string;
}

/**
 * Pages a result that has no unique key. Two runs may order ties differently, so the pages after the first come from
 * one run, a snapshot. A repeatable result starts it only for a second page, leaving out the rows already served;
 * any other serves its first page from the head of the snapshot, as soon as those rows are there.
 */
export async function unkeyedPage(
  result: UnkeyedResult,
  request: PageRequest,
  context: CallContext,
  snapshots: Snapshots,
): Promise<Page> {
  const { relation, shape, epoch } = result;
  const after = expectPosition(request.after, 'firstPage', 'snapshot');
  const rowsOf = (signal: AbortSignal): AsyncGenerator<TextRows> => jsonRows([relation], ',', { shape, signal });

  if (after?.kind === 'snapshot') return snapshots.page(after, request, context.signal);
  if (after) {
    if (after.epoch !== epoch) throw cursorExpired('the data has changed since the first page');
    const served = snapshots.keptFirstPage(after.id).slice(0, after.row);
    return snapshots.start(relation, (signal) => without(served, rowsOf(signal)), request, context);
  }
  if (!request.wantsCursors || (request.offset === 0 && (await result.isRepeatable()))) {
    const page = await firstPage(result, request, context, snapshots);
    if (page) return page;
  }
  return snapshots.start(relation, rowsOf, request, context);
}

async function firstPage(
  { relation, slice, shape, epoch }: UnkeyedResult,
  { first, offset, maxBytes, wantsCursors }: PageRequest,
  { signal }: CallContext,
  snapshots: Snapshots,
): Promise<Page | undefined> {
  const sql = offset === 0 ? relation.query.sql : `SELECT * FROM (${relation.query.sql}\n) OFFSET ${offset}`;
  const read = await jsonPage(slice?.(first + 1, offset) ?? { ...relation, query: { ...relation.query, sql } }, {
    shape,
    signal,
    maxBytes,
    limit: first + 1,
  });
  const rows = read.rows.slice(0, first);
  const kept = wantsCursors ? snapshots.keepFirstPage(rows, signal) : '';
  if (kept === undefined) return undefined;
  return {
    fields: relation.fields,
    rows,
    hasNext: read.rows.count > first,
    positionAfter: (row) => ({ kind: 'firstPage', id: kept, row: row + 1, epoch }),
  };
}

/** Leaves out each served row once. */
async function* without(served: TextRows, source: AsyncIterable<TextRows>): AsyncGenerator<TextRows> {
  const pending = new Map<string, number>();
  for (let row = 0; row < served.count; row++) {
    const key = rowKey(served, row);
    pending.set(key, (pending.get(key) ?? 0) + 1);
  }
  for await (const rows of source) {
    const kept: TextRows[] = [];
    let from = 0;
    for (let row = 0; row < rows.count && pending.size > 0; row++) {
      const key = rowKey(rows, row);
      const times = pending.get(key);
      if (!times) continue;
      if (times === 1) pending.delete(key);
      else pending.set(key, times - 1);
      if (row > from) kept.push(rows.slice(from, row));
      from = row + 1;
    }
    const rest = TextRows.concat([...kept, rows.slice(from)]);
    if (rest.count > 0) yield rest;
  }
}

/** V8 hashes a very long string by its length alone. */
function rowKey(rows: TextRows, row: number): string {
  const text = rows.text(row);
  return text.length > 1000 ? createHash('sha256').update(text).digest('base64') : text;
}
