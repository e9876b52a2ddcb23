import type { Field } from './field.ts';
import { columnPath, measuresOf, selectsOf, sourceKey, variesBetweenRuns } from './inspect.ts';
import { allOf, columnOf, type Column, type Predicate, type Select, type SortKey, type Source } from './plan.ts';
import type { Cell } from './values/cell.ts';

/** The plan's order made total by a unique key. Undefined where there is none, or where a second run could differ. */
export function totalOrder(
  plan: Select,
  key: readonly Column[] | undefined = sourceKey(plan.from),
): SortKey[] | undefined {
  const { from, orderBy } = plan;
  const unsteady = unsteadyFields(from);
  if (orderBy.some(({ column }) => unsteady.some(({ name }) => name === columnPath(column)))) return undefined;
  return key && thenBy(orderBy, key);
}

/** Where one measure under a projection varies, any of its columns but the key is taken to. */
function unsteadyFields(from: Source): Field[] {
  if (from.kind === 'aggregate') return from.measures.filter(variesBetweenRuns).map(({ output }) => output);
  if (from.kind !== 'project') return [];
  const varies = measuresOf(from.input).some(variesBetweenRuns);
  return from.columns
    .map(({ output }) => output)
    .filter(({ name, type }) => (varies || type === 'FLOAT64') && !from.key?.some((field) => field.name === name));
}

/** Whether two runs over the same stored rows write each row of the result in the same way. */
export function hasSteadyRows(plan: Select): boolean {
  return selectsOf(plan).every(
    ({ from, nested = [] }) =>
      !(from.kind === 'aggregate' && from.measures.some(variesBetweenRuns)) &&
      nested.every(({ rows }) => totalOrder(rows)),
  );
}

/** An order with its ties broken by `columns`. */
export function thenBy(orderBy: readonly SortKey[], columns: readonly Column[]): SortKey[] {
  const order = [...orderBy];
  for (const column of columns) {
    if (order.some((key) => columnPath(key.column) === columnPath(column))) continue;
    order.push({ column, descending: false, nullsFirst: true });
  }
  return order;
}

/**
 * Columns that the compiler works out for an order: a digest of each row, which sorts rows whose key repeats in the
 * same way on every run. `SELECTED_DIGEST` reads only what the plan reads anyway, and so bills nothing more.
 * `WHOLE_DIGEST` covers all the source's columns, and so stays the same when the selection changes.
 */
export const SELECTED_DIGEST: Field = { name: '$selected digest', type: 'STRING', mode: 'REQUIRED' };
export const WHOLE_DIGEST: Field = { name: '$whole digest', type: 'STRING', mode: 'REQUIRED' };

/** The digest goes the way of the last key, so that the opposite order gives the same rows backwards. */
export function thenByDigest(order: readonly SortKey[], digest: Field): SortKey[] {
  const descending = order.at(-1)?.descending ?? false;
  return digestIn(order) ? [...order] : [...order, { column: columnOf(digest), descending, nullsFirst: !descending }];
}

/** The digest that an order ends in, if any. */
export function digestIn(order: readonly SortKey[]): Field | undefined {
  return [SELECTED_DIGEST, WHOLE_DIGEST].find((digest) => digest === order.at(-1)?.column.fieldPath[0]);
}

/** A place between two rows of an order. */
export type KeysetPosition = {
  /** The sort keys of the row before. They leave out the digest where they tell that row from the next without it. */
  readonly keys: readonly Cell[];
  /** Where the next row is identical to that one: how many such rows come before the place. */
  readonly copies?: number;
};

/** Consecutive rows of an order, with one more than is served unless they are the last. */
export interface SortedRows {
  readonly count: number;
  sortKeysAt(row: number): Cell[];
  /** How many rows identical to the first come before it, where that is known. */
  readonly copies?: number;
}

/** Gives the place after each row, or undefined where a new run could not find it again. */
export function keysetPositions(
  order: readonly SortKey[],
  { count, sortKeysAt, copies: copiesBefore }: SortedRows,
): (row: number) => KeysetPosition | undefined {
  const plain = digestIn(order) ? order.slice(0, -1) : order;
  return (row) => {
    const keys = sortKeysAt(row);
    if (row + 1 >= count || !mayTie(plain, keys, sortKeysAt(row + 1))) return { keys: keys.slice(0, plain.length) };
    if (plain === order) return undefined;
    const isCopy = (other: number): boolean => sortKeysAt(other).at(-1) === keys.at(-1);
    if (!isCopy(row + 1)) return { keys };
    // Copies lie together, so the first is found by halving.
    let start = 0;
    for (let end = row; start < end;) {
      const middle = (start + end) >> 1;
      if (isCopy(middle)) end = middle;
      else start = middle + 1;
    }
    const before = start > 0 ? 0 : copiesBefore;
    return before === undefined ? undefined : { keys, copies: before + row - start + 1 };
  };
}

const LOOSE_COLLATION = new Intl.Collator('und', { sensitivity: 'base' });

/** Errs towards true, since an engine takes some values for equal that are written differently. */
export function mayTie(order: readonly SortKey[], left: readonly Cell[], right: readonly Cell[]): boolean {
  return order.every(({ column: { type } }, index) => {
    const [a, b] = [left[index], right[index]];
    if (a === b || type.type === 'INTERVAL') return true;
    if (typeof a !== 'string' || typeof b !== 'string') return false;
    return type.type === 'STRING' && LOOSE_COLLATION.compare(a, b) === 0;
  });
}

/** Rows that sort after the row whose sort keys hold `cells`, and if `inclusive` also those that tie with it. */
export function afterRow(order: readonly SortKey[], cells: readonly Cell[], inclusive: boolean = false): Predicate {
  const [key, ...laterKeys] = order;
  const [cell = null, ...laterCells] = cells;
  if (!key) return { kind: 'or', parts: [] };
  if (laterKeys.length === 0) return anyOf([...beyond(key, cell), ...(inclusive ? [equalTo(key.column, cell)] : [])]);
  const tie: Predicate = {
    kind: 'and',
    parts: [equalTo(key.column, cell), afterRow(laterKeys, laterCells, inclusive)],
  };
  const after = anyOf([...beyond(key, cell), tie]);
  return allOf(leadingBound(key, cell), after) ?? after;
}

function anyOf(parts: Predicate[]): Predicate {
  return parts.length === 1 && parts[0] ? parts[0] : { kind: 'or', parts };
}

function isNaNCell(column: Column, cell: Cell): boolean {
  return column.type.type === 'FLOAT64' && cell === 'NaN';
}

function isNullable(column: Column): boolean {
  return column.fieldPath.some((field) => field.mode !== 'REQUIRED');
}

function equalTo(column: Column, cell: Cell): Predicate {
  if (cell === null) return { kind: 'isNull', column };
  return isNaNCell(column, cell) ? { kind: 'isNaN', column } : { kind: 'compare', column, operator: '=', value: cell };
}

/** NaN sorts below every number, yet compares false with each. */
function beyond({ column, descending, nullsFirst }: SortKey, cell: Cell): Predicate[] {
  const isNull: Predicate = { kind: 'isNull', column };
  if (cell === null) return nullsFirst ? [{ kind: 'not', part: isNull }] : [];
  const parts: Predicate[] = !nullsFirst && isNullable(column) ? [isNull] : [];
  if (isNaNCell(column, cell)) {
    if (!descending) parts.push({ kind: 'not', part: { kind: 'isNaN', column } });
    return parts;
  }
  parts.push({ kind: 'compare', column, operator: descending ? '<' : '>', value: cell });
  if (descending && column.type.type === 'FLOAT64') parts.push({ kind: 'isNaN', column });
  return parts;
}

/** Adds nothing to the meaning, but lets an engine skip blocks and partitions, which it cannot do for an OR. */
function leadingBound({ column, descending, nullsFirst }: SortKey, cell: Cell): Predicate | undefined {
  if (cell === null || column.type.type === 'FLOAT64' || (!nullsFirst && isNullable(column))) return undefined;
  return { kind: 'compare', column, operator: descending ? '<=' : '>=', value: cell };
}
