import { isDeepStrictEqual } from 'node:util';
import { afterRow, type KeysetPosition } from '../../plan/keyset.ts';
import { allOf, type Select } from '../../plan/plan.ts';
import type { Page, PageRequest } from './reader.ts';

/** `copies` is how many rows identical to the page's first come before it, where that is known. */
type ReadKeysetPage = (plan: Select, request: PageRequest, copies: number | undefined) => Promise<Page>;

/** The page after a position, from a new run of a plan whose `orderBy` is the order that gave the position. */
export async function pageAfter(
  plan: Select,
  { keys, copies }: KeysetPosition,
  request: PageRequest,
  read: ReadKeysetPage,
): Promise<Page> {
  const from = (inclusive: boolean): Select => ({
    ...plan,
    where: allOf(plan.where, afterRow(plan.orderBy.slice(0, keys.length), keys, inclusive)),
  });
  if (copies) {
    // The last copy served is read again. If copies were deleted meanwhile, an offset alone would skip other rows.
    const start = 1 + request.offset;
    const again = { ...request, offset: copies - 1, first: start + request.first, wantsCursors: true };
    const page = await read(from(true), again, copies - 1);
    const last = page.rows.count > 0 ? page.positionAfter(0) : undefined;
    if ((last?.kind === 'key' || last?.kind === 'bigQueryResult') && last.copies && isDeepStrictEqual(last.keys, keys))
      return { ...page, rows: page.rows.slice(start), positionAfter: (row) => page.positionAfter(start + row) };
  }
  return read(from(false), request, request.offset === 0 ? 0 : undefined);
}
