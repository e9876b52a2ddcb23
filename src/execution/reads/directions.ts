import { isDeepStrictEqual } from 'node:util';
import type { Position } from '../../duckdb/reader/position.ts';
import type { Page, PageRequest } from '../../duckdb/reader/reader.ts';
import { badInput } from '../../errors.ts';
import type { ReadPlan } from '../../plan/federated.ts';
import { afterRow, totalOrder } from '../../plan/keyset.ts';
import { allOf, type Select, type SortKey } from '../../plan/plan.ts';
import type { Cell } from '../../plan/values/cell.ts';

// Readers only page forwards. A backward page is a forward page of the opposite order, and a change of direction
// starts a new walk at the cursor's sort keys. So a cursor from any page works as both `after` and `before`.

/** One run through a result, in one direction. */
interface Walk {
  readonly isBackward: boolean;
  /** The sort keys at which it starts. Absent where it starts at one end. */
  readonly from?: readonly Cell[];
}

/** What a cursor holds. A walk forwards from the start needs no more than its reader's position. */
export type CursorPosition = Position | (Walk & { readonly kind: 'walk'; readonly inner: Position });

export interface DirectedRequest extends Omit<PageRequest, 'after'> {
  readonly isBackward: boolean;
  readonly cursor?: CursorPosition;
}

export interface DirectedPage extends Omit<Page, 'positionAfter'> {
  readonly hasPrevious: boolean;
  positionOf(row: number): CursorPosition;
}

export interface PageSource {
  page(plan: ReadPlan, request: PageRequest): Promise<Page>;
  count(): Promise<number>;
}

/** How many rows are read at a time, to find the end of a run of rows that share a key. */
const TIES_AT_ONCE = 1000;

/** The rows after a cursor, or those before it. Either way they come in the plan's order. */
export async function directedPage(plan: ReadPlan, asked: DirectedRequest, source: PageSource): Promise<DirectedPage> {
  const { isBackward, cursor, ...request } = asked;
  const [earlier, after]: [Walk, Position?] =
    cursor?.kind === 'walk' ? [cursor, cursor.inner] : [{ isBackward: false }, cursor];
  const isPastStart = cursor !== undefined || request.offset > 0;
  if (!isBackward && cursor?.kind !== 'walk') {
    const page = await source.page(plan, { ...request, after });
    return { ...page, hasPrevious: isPastStart, positionOf: (row) => page.positionAfter(row) };
  }

  const walker = new Walker(plan, request, source);
  const turns = after !== undefined && earlier.isBackward !== isBackward;
  const walk: Walk = { isBackward, from: turns ? walker.keysAt(after) : earlier.from };
  const page = turns
    ? await walker.pastRow(walk, await walker.tiesAfter(earlier, after))
    : await walker.page(walk, { after, wantsTotal: request.wantsTotal && !walk.from });
  const { count } = page.rows;
  const rowAt = (row: number): number => (isBackward ? count - 1 - row : row);
  return {
    fields: page.fields,
    rows: isBackward ? page.rows.pick(Array.from({ length: count }, (_, row) => rowAt(row))) : page.rows,
    total: request.wantsTotal && walk.from ? await source.count() : page.total,
    hasNext: isBackward ? isPastStart : page.hasNext,
    hasPrevious: isBackward ? page.hasNext : isPastStart,
    positionOf: (row) => ({ kind: 'walk', ...walk, inner: page.positionAfter(rowAt(row)) }),
  };
}

class Walker {
  readonly #plan: Select;
  readonly #order: readonly SortKey[];
  readonly #request: PageRequest;
  readonly #source: PageSource;

  constructor(plan: ReadPlan, request: PageRequest, source: PageSource) {
    const order = plan.kind === 'select' && totalOrder(plan);
    if (!order) {
      throw badInput(
        'last and before need an order that is the same on every run, and this read has none.',
        'Give the table a `key` under `expose`, and do not order by an inexact measure. Or use offset.',
      );
    }
    this.#plan = plan;
    this.#order = order;
    this.#request = request;
    this.#source = source;
  }

  page({ isBackward, from }: Walk, changes: Partial<PageRequest>): Promise<Page> {
    const plan = this.#plan;
    const orderBy = isBackward ? this.#order.map(opposite) : this.#order;
    const where = allOf(plan.where, from && afterRow(orderBy, from, true));
    const walked = isBackward || from ? { ...plan, orderBy, where } : plan;
    return this.#source.page(walked, { ...this.#request, wantsTotal: false, ...changes });
  }

  /** The sort keys of the row that a position follows. */
  keysAt(position: Position): readonly Cell[] {
    const keys = keysIn(position);
    if (keys) return keys.slice(0, this.#order.length);
    throw badInput(
      'Paging cannot change direction at this cursor, since its page was in no order or held a key twice.',
      'Give an orderBy, and begin without offset. Or use offset alone.',
    );
  }

  /** How many of the rows that come next in a walk have the sort keys of the row before `position`. */
  async tiesAfter(walk: Walk, position: Position): Promise<number> {
    const keys = this.keysAt(position);
    let ties = 0;
    // A position holds more than the sort keys only where the next row may share them.
    for (let after = position; (keysIn(after)?.length ?? 0) > keys.length;) {
      const page = await this.page(walk, { after, first: TIES_AT_ONCE, offset: 0, wantsCursors: true });
      const found = this.#leading(page, keys, TIES_AT_ONCE);
      ties += found;
      if (found < TIES_AT_ONCE) break;
      after = page.positionAfter(found - 1);
    }
    return ties;
  }

  /** A new walk's first page, without the cursor's own row, if that is still there, or the `ties` rows ahead of it. */
  async pastRow(walk: Walk, ties: number): Promise<Page> {
    const { first, offset } = this.#request;
    const page = await this.page(walk, { first: ties + 1 + first, offset: 0, wantsCursors: true });
    const start = this.#leading(page, walk.from ?? [], ties + 1);
    if (offset > 0) return this.page(walk, { offset: start + offset });
    return {
      ...page,
      rows: page.rows.slice(start, start + first),
      hasNext: page.hasNext || page.rows.count > start + first,
      positionAfter: (row) => page.positionAfter(start + row),
    };
  }

  /** How many of a page's first rows have these sort keys. */
  #leading(page: Page, keys: readonly Cell[], atMost: number): number {
    const end = Math.min(atMost, page.rows.count);
    let row = 0;
    while (row < end && isDeepStrictEqual(this.keysAt(page.positionAfter(row)), keys)) row++;
    return row;
  }
}

function opposite({ column, descending, nullsFirst }: SortKey): SortKey {
  return { column, descending: !descending, nullsFirst: !nullsFirst };
}

function keysIn(position: Position): readonly Cell[] | undefined {
  if (position.kind === 'mirror') return keysIn(position.inner);
  return position.kind === 'key' || position.kind === 'bigQueryResult' ? position.keys : undefined;
}
