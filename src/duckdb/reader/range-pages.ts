import { afterRow } from '../../plan/keyset.ts';
import { allOf, columnOf, conditionsOf, type Predicate, type Select, type SortKey } from '../../plan/plan.ts';
import type { Cell } from '../../plan/values/cell.ts';
import { cellOrderOf, type CellOrder } from '../../plan/values/order.ts';
import type { Window } from '../../sql/compile.ts';
import { Batcher } from '../batcher.ts';
import type { JsonPage } from '../json-rows.ts';
import { isBefore, type KeyBound, type KeyRange, type RowSpan } from '../layout/sparse-index.ts';
import type { Upkeep } from '../layout/upkeep.ts';
import type { StatementQueue } from '../queue.ts';
import {
  ascending,
  comparedName,
  equalitiesIn,
  kindOf,
  padded,
  plainName,
  type Comparing,
  type TableRead,
} from './look-ups.ts';
import { ROW_ID } from './stored-table.ts';

type Limited = Window & { readonly limit: number };

/** A plan as a range of the table's rows. */
interface RangeRead {
  /** The leading columns of the storage order that the filter holds to one value each. */
  readonly pins: readonly Comparing[];
  /** The plan's order, from its first column that is not pinned. */
  readonly order: readonly [SortKey, ...SortKey[]];
  /** The sort keys of the row before the page, for that order. */
  readonly after?: readonly Cell[];
  readonly range: KeyRange;
  /** Whether the filter leaves out rows that have NULL in the order's first column. */
  readonly isBounded: boolean;
  /** The conditions that the range does not express. */
  readonly rest: readonly Predicate[];
}

/** Some rows of a shared statement, in storage order. Their keys are the pins, the order's columns and the row id. */
interface SpanRows {
  readonly page: JsonPage;
  readonly keys: readonly (readonly Cell[])[];
  readonly rows: readonly number[];
}

/** Writing this many rows costs about as much as the statement that sharing would save. */
const MAX_SHARED_ROWS = 512;
/** Past this limit DuckDB sorts every row that passes the filter, with all its columns. */
const MAX_TOP_N = 5000;
const ROW_ID_COLUMN = columnOf(ROW_ID);

/**
 * Pages that follow the order in which rows are stored, in either direction. A sparse index gives the row ids between
 * which a page lies, so DuckDB need neither search nor sort. Short pages that arrive together share a statement, even
 * under different tenants' rules: each of its rows is then tested here against the whole filter of the page that gets it.
 */
export class RangePages {
  readonly #batcher: Batcher<RowSpan, SpanRows>;

  constructor(queue: StatementQueue) {
    this.#batcher = new Batcher(queue);
  }

  /** The page after the row whose sort keys are `afterKeys`. Undefined where the storage order is of no help. */
  async read(
    read: TableRead,
    afterKeys: readonly Cell[] | undefined,
    window: Limited,
    upkeep: Upkeep,
  ): Promise<JsonPage | undefined> {
    const { plan, signal } = read;
    const asked = rangeReadOf(read, afterKeys);
    if (!asked) return undefined;
    const { pins, order, after, range, rest } = asked;
    const [{ column, descending }, second] = order;
    const columns = [...pins.map((pin) => pin.column), column].map(plainName) as string[];
    let index = upkeep.sparseIndex(columns);
    if (!index) {
      await upkeep.firstBuild(columns);
      index = upkeep.sparseIndex(columns);
    }
    if (!index || (index.hasNulls && !asked.isBounded)) return undefined;
    const { version } = upkeep;

    const tiesKeepOrder = !index.hasTies || (second?.column.fieldPath[0] === ROW_ID && !descending);
    // A join would not keep the order of the scan.
    const isScanOrder = tiesKeepOrder && !descending && !plan.nested && rest.every(needsNoJoin);
    if (rest.length > 0 && !isScanOrder) return undefined;
    const start = after && { cells: [...pins.map(({ value }) => value), after[0] as Cell], isAfter: !descending };
    const span = index.span(range, rest.length === 0 ? { count: window.limit, descending, start } : undefined);
    if (!span) return undefined;

    const canShare =
      rest.length === 0 && span.rows <= MAX_SHARED_ROWS && order.every((key) => cellOrderOf(key.column.type));
    const shared =
      canShare &&
      (await this.#batcher.add(
        kindOf(read, [version, pins.length, order.length]),
        span,
        (spans, stop) => readSpans(read, asked, spans, stop),
        signal,
      ));
    // DuckDB fails with an internal error on a short sorted page that is filtered by row id, so that one is bounded by value.
    const upToEdge: Predicate | undefined =
      span.edge === undefined
        ? undefined
        : { kind: 'compare', column, operator: descending ? '>=' : '<=', value: span.edge };
    const where = allOf(
      plan.where,
      afterKeys && afterRow(plan.orderBy, afterKeys),
      isScanOrder ? within(span) : upToEdge,
    );
    const page = shared
      ? pageOf(shared, plan, asked, window.limit, tiesKeepOrder)
      : await read.run({ ...plan, where }, { ...window, isUnsorted: isScanOrder }, window.limit, signal);
    return upkeep.version === version ? page : undefined;
  }
}

function rangeReadOf({ plan, table }: TableRead, afterKeys: readonly Cell[] | undefined): RangeRead | undefined {
  const conditions = conditionsOf(plan.where);
  const equalities = equalitiesIn(conditions);
  const pins: Comparing[] = [];
  for (const name of table.layout?.order ?? []) {
    if (!equalities.has(name)) break;
    pins.push(equalities.get(name) as Comparing);
  }
  const pinOf = ({ column }: SortKey): Comparing | undefined =>
    pins.find((pin) => plainName(pin.column) === plainName(column));
  const skipped = plan.orderBy.findIndex((key) => !pinOf(key));
  const [leading, ...later] = skipped < 0 ? [] : plan.orderBy.slice(skipped);
  const name = leading && plainName(leading.column);
  if (!leading || !table.columns.some(({ field }) => field.name === name)) return undefined;
  const after = afterKeys?.slice(skipped);
  if (
    after?.[0] === null ||
    afterKeys?.slice(0, skipped).some((cell, at) => cell !== pinOf(plan.orderBy[at] as SortKey)?.value)
  )
    return undefined;

  const prefix = pins.map(({ value }) => value);
  const bound = (cell: Cell, isAfter: boolean): KeyBound => ({ cells: [...prefix, cell], isAfter });
  const lower: KeyBound[] = [];
  const upper: KeyBound[] = [];
  const rest: Predicate[] = [];
  for (const test of conditions.filter((each) => !pins.includes(each as Comparing))) {
    if (test.kind !== 'compare' || comparedName(test) !== name || test.operator === '<>') rest.push(test);
    else {
      if (test.operator[0] !== '<') lower.push(bound(test.value, test.operator === '>'));
      if (test.operator[0] !== '>') upper.push(bound(test.value, test.operator !== '<'));
    }
  }
  const isBounded = lower.length + upper.length > 0;
  if (after) (leading.descending ? upper : lower).push(bound(after[0] as Cell, leading.descending));
  if (lower.length === 0) lower.push({ cells: prefix, isAfter: false });
  // NULL is stored last, and passes no comparison.
  if (upper.length === 0) upper.push(bound(null, false));
  return { pins, order: [leading, ...later], after, range: { lower, upper }, isBounded, rest };
}

function needsNoJoin(test: Predicate): boolean {
  if ('parts' in test) return test.parts.every(needsNoJoin);
  return 'part' in test ? needsNoJoin(test.part) : test.kind !== 'related' && test.kind !== 'in';
}

function within({ from, to }: Pick<RowSpan, 'from' | 'to'>): Predicate {
  const parts: Predicate[] = [
    { kind: 'compare', column: ROW_ID_COLUMN, operator: '>=', value: String(from) },
    { kind: 'compare', column: ROW_ID_COLUMN, operator: '<=', value: String(to) },
  ];
  return { kind: 'and', parts };
}

async function readSpans(
  { plan, run }: TableRead,
  { pins, order }: RangeRead,
  spans: readonly RowSpan[],
  signal: AbortSignal,
): Promise<SpanRows[]> {
  if (spans.length < 2) return [];
  const orderBy = [...pins.map(({ column }) => ascending(column)), ...order];
  if (order.at(-1)?.column.fieldPath[0] !== ROW_ID) orderBy.push(ascending(ROW_ID_COLUMN));
  const where: Predicate = { kind: 'or', parts: padded(spans).map(within) };
  const page = await run({ ...plan, where, orderBy }, { withSortKeys: true, isUnsorted: true }, 0, signal);
  const keys = page.allSortKeys?.() ?? [];
  const ids = keys.map((cells) => Number(cells.at(-1)));
  const rows = ids.map((_, row) => row).sort((a, b) => (ids[a] as number) - (ids[b] as number));
  return spans.map(({ from, to }) => ({
    page,
    keys,
    rows: rows.filter((row) => (ids[row] as number) >= from && (ids[row] as number) <= to),
  }));
}

function pageOf(
  { page, keys, rows }: SpanRows,
  plan: Select,
  { pins, order, after, range }: RangeRead,
  limit: number,
  tiesKeepOrder: boolean,
): JsonPage {
  const orders = [...pins, ...order].map(({ column }) => cellOrderOf(column.type) as CellOrder);
  const compare = (left: readonly Cell[], right: readonly Cell[]): number => {
    for (const [index, { descending, nullsFirst }] of order.entries()) {
      const at = pins.length + index;
      const [a, b] = [left[at] as Cell, right[at] as Cell];
      if (a === b) continue;
      if (a === null || b === null) return (a === null) === nullsFirst ? -1 : 1;
      return (orders[at] as CellOrder)(a, b) * (descending ? -1 : 1);
    }
    return 0;
  };
  const keyOf = (row: number): readonly Cell[] => keys[row] as Cell[];
  const previous = after && [...pins.map(({ value }) => value), ...after];
  const passing = rows.filter((row) => {
    const key = keyOf(row);
    return (
      range.lower.every((bound) => !isBefore(key, bound, orders)) &&
      range.upper.every((bound) => isBefore(key, bound, orders)) &&
      (!previous || compare(key, previous) > 0)
    );
  });
  if (order[0].descending) passing.reverse();
  if (!tiesKeepOrder) passing.sort((a, b) => compare(keyOf(a), keyOf(b)));
  const chosen = passing.slice(0, limit);
  const skipped = plan.orderBy
    .slice(0, -order.length)
    .map(({ column }) => pins.find((pin) => plainName(pin.column) === plainName(column))?.value as Cell);
  return {
    rows: page.rows.pick(chosen),
    sortKeysAt: (row) => [...skipped, ...keyOf(chosen[row] as number).slice(pins.length, pins.length + order.length)],
  };
}

/** For a long page in any order: sorts the leading column alone to find where the page ends, and then only the rows up to there. */
export async function upToLastRow({ plan, run, signal }: TableRead, window: Limited): Promise<JsonPage | undefined> {
  const [leading] = plan.orderBy;
  if (!leading || window.limit <= MAX_TOP_N) return undefined;
  const { column, descending } = leading;
  if (column.type.type === 'FLOAT64' || column.fieldPath.some(({ mode }) => mode !== 'REQUIRED')) return undefined;
  const probe = { ...plan, fields: [], nested: undefined, shape: [], orderBy: [leading] };
  const last = await run(probe, { limit: 1, offset: window.limit - 1, withSortKeys: true }, 1, signal);
  if (last.rows.count === 0) return undefined;
  const bound: Predicate = {
    kind: 'compare',
    column,
    operator: descending ? '>=' : '<=',
    value: last.sortKeysAt(0)[0] as Cell,
  };
  const page = await run({ ...plan, where: allOf(plan.where, bound) }, window, window.limit, signal);
  return page.rows.count === window.limit ? page : undefined;
}
