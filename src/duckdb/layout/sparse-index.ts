import type { Cell } from '../../plan/values/cell.ts';
import { cellOrderOf, type CellOrder } from '../../plan/values/order.ts';
import { toJson } from '../../sql/duckdb-encode.ts';
import type { Database } from '../database.ts';
import { checkPageSize, textRows } from '../json-rows.ts';
import { ROW_ID, type StoredTable } from '../reader/stored-table.ts';
import { columnAt } from '../relation.ts';
import { TextRows } from '../text-rows.ts';
import { ROW_GROUP_SIZE } from './layout.ts';
import { orderSql, RUN_RATIO, storedColumn, survey, valueSql, type RunSurvey } from './runs.ts';

/** A place in an index's order: just before or after all rows that begin with these cells. */
export interface KeyBound {
  readonly cells: readonly Cell[];
  readonly isAfter: boolean;
}

/** The rows after each of `lower` and before each of `upper`. */
export interface KeyRange {
  readonly lower: readonly KeyBound[];
  readonly upper: readonly KeyBound[];
}

/** Row ids, both inclusive, and about how many rows have them. */
export interface RowSpan {
  readonly from: number;
  readonly to: number;
  readonly rows: number;
  /** For the head of a range: a value of the last column that no row of the head lies beyond. */
  readonly edge?: Cell;
}

/** The first `count` rows that lie past `start`, from one end of a range. */
export interface RangeHead {
  readonly count: number;
  readonly descending: boolean;
  readonly start?: KeyBound;
}

/** A page reads up to this many rows too many at each end, which costs little beside its statement. */
const MIN_STRIDE = 16;
const MAX_MARKS = 2 ** 21;
const MAX_BYTES = 128 * 2 ** 20;
/** A table that is not in order nearly always shows it within so many rows. */
const SAMPLE_ROWS = 2048;

/** Sorted keys, kept as DuckDB's text and parsed only where a search looks. Each ends in its row's id. */
class SortedKeys {
  readonly #rows: TextRows;
  readonly #orders: readonly CellOrder[];

  private constructor(rows: TextRows, orders: readonly CellOrder[]) {
    this.#rows = rows;
    this.#orders = orders;
  }

  /** `select` gives a statement for a select list. */
  static async read(
    { database, table, columns, signal }: IndexSource,
    select: (outputs: string) => string,
  ): Promise<SortedKeys> {
    const keys = columns.map((name) => storedColumn(table, name).field);
    const fields = [...keys, ROW_ID];
    const outputs = [...columns.map((name) => valueSql(table, name)), ROW_ID.name];
    const sql = select(outputs.map((value, index) => `${value} AS c${index}`).join(', '));
    const json = `concat('[', ${fields.map((field, index) => toJson(columnAt(index), field)).join(`, ',', `)}, '],')`;
    const parts: TextRows[] = [];
    let size = 0;
    for await (const part of textRows({ database, fields, query: { sql } }, json, signal)) {
      checkPageSize((size += part.bytes.length), MAX_BYTES);
      parts.push(part);
    }
    return new SortedKeys(TextRows.concat(parts), keys.map(cellOrderOf) as CellOrder[]);
  }

  get count(): number {
    return this.#rows.count;
  }

  at(index: number): Cell[] {
    return JSON.parse(this.#rows.text(index)) as Cell[];
  }

  /** How many keys lie before the bound. */
  rank(bound: KeyBound): number {
    let [low, high] = [0, this.count];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (isBefore(this.at(middle), bound, this.#orders)) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** The first key in the range, and the first past it. */
  within({ lower, upper }: KeyRange): [number, number] {
    return [
      Math.max(0, ...lower.map((bound) => this.rank(bound))),
      Math.min(this.count, ...upper.map((bound) => this.rank(bound))),
    ];
  }
}

export function isBefore(key: readonly Cell[], { cells, isAfter }: KeyBound, orders: readonly CellOrder[]): boolean {
  for (let index = 0; index < cells.length; index++) {
    const [a, b] = [key[index] as Cell, cells[index] as Cell];
    const order = a === b ? 0 : a === null ? 1 : b === null ? -1 : (orders[index] as CellOrder)(a, b);
    if (order !== 0) return order < 0;
  }
  return isAfter;
}

interface IndexSource {
  readonly database: Database;
  readonly table: StoredTable;
  readonly columns: readonly string[];
  readonly signal: AbortSignal;
}

/** The table's first run, with a mark for every `stride` rows. */
interface MarkedRun extends Pick<RunSurvey, 'hasTies' | 'lastRowId'> {
  readonly marks: SortedKeys;
  readonly stride: number;
}

/** Says where a range of keys lies, in a table whose rows are mostly in the order of those keys. True until a write. */
export class SparseIndex {
  /** Whether its last column holds a NULL. */
  readonly hasNulls: boolean;
  readonly #run: MarkedRun;
  /** The key of each row after the run. */
  readonly #tail: SortedKeys;

  private constructor(run: MarkedRun, tail: SortedKeys, hasNulls: boolean) {
    this.#run = run;
    this.#tail = tail;
    this.hasNulls = hasNulls;
  }

  /** Undefined where the rows are not in that order. Pass `earlier` if rows have only been added since. */
  static async build(source: IndexSource, earlier?: SparseIndex): Promise<SparseIndex | undefined> {
    const { database, table, columns, signal } = source;
    const after = ({ lastRowId }: MarkedRun): string => `${table.name} WHERE rowid > ${lastRowId}`;
    const tailOf = (run: MarkedRun): Promise<SortedKeys> =>
      SortedKeys.read(
        source,
        (outputs) => `SELECT ${outputs} FROM ${after(run)}${orderSql(columns.map((_, index) => index + 1))}`,
      );
    if (earlier) {
      const run = earlier.#run;
      const [added] = await database.all<Record<'rows' | 'filled', string>>(
        `SELECT count(*) AS rows, count(${valueSql(table, columns.at(-1) as string)}) AS filled FROM ${after(run)}`,
        signal,
      );
      if (Number(added?.rows) <= Math.min(ROW_GROUP_SIZE, (run.marks.count * run.stride) / RUN_RATIO))
        return new SparseIndex(run, await tailOf(run), earlier.hasNulls || added?.rows !== added?.filled);
    }
    const sample = await survey(database, table, columns, signal, SAMPLE_ROWS);
    if (sample.rows === SAMPLE_ROWS && sample.runs.length > 1) return undefined;
    const whole = sample.rows < SAMPLE_ROWS ? sample : await survey(database, table, columns, signal);
    const next = whole.runs[1];
    const length = next?.start ?? whole.rows;
    if (whole.rows - length > Math.max(length / RUN_RATIO, Math.min(length, ROW_GROUP_SIZE))) return undefined;

    const lastRowId = next ? next.firstRowId - 1 : whole.lastRowId;
    const stride = Math.max(MIN_STRIDE, Math.ceil(length / MAX_MARKS));
    const marks = await SortedKeys.read(
      source,
      (outputs) => `SELECT * EXCLUDE (n) FROM (
        SELECT ${outputs}, row_number() OVER () - 1 AS n FROM ${table.name} WHERE rowid <= ${lastRowId}) WHERE n % ${stride} = 0`,
    );
    const run = { marks, stride, lastRowId, hasTies: whole.hasTies };
    return new SparseIndex(run, await tailOf(run), whole.hasNulls);
  }

  /** Whether two rows of a span can have the same key. */
  get hasTies(): boolean {
    return this.#run.hasTies;
  }

  /**
   * A span that holds all the rows of the range, or with `head` at least those rows and all that tie with them.
   * It also holds a few on either side. Undefined where one of the rows came after the sorted ones.
   */
  span(range: KeyRange, head?: RangeHead): RowSpan | undefined {
    const { marks, stride, hasTies } = this.#run;
    const [first, end] = marks.within(range);
    let [from, to] = [this.#rowId(first - 1) + 1, this.#rowId(end) - 1];
    let [needed, steps] = [range, end - first];
    let last: Cell | undefined;
    const edge = head ? this.#edgeOf(head, first, end) : -1;
    if (head && edge >= first && edge < end) {
      const bound = { cells: marks.at(edge).slice(0, -1), isAfter: !head.descending };
      last = bound.cells.at(-1);
      if (head.descending) {
        const mark = hasTies ? marks.rank(bound) - 1 : edge;
        [from, steps] = [Math.max(0, this.#rowId(mark)), end - mark];
        needed = { ...range, lower: [...range.lower, bound] };
      } else {
        const mark = hasTies ? marks.rank(bound) : edge;
        [to, steps] = [this.#rowId(mark), mark - first + 1];
        needed = { ...range, upper: [...range.upper, bound] };
      }
    }
    const [firstLate, endLate] = this.#tail.within(needed);
    return firstLate < endLate
      ? undefined
      : { from, to: Math.min(to, this.#run.lastRowId), rows: steps * stride, edge: last };
  }

  /** The nearest mark with `count` rows up to it, among those from `first` up to `end`. */
  #edgeOf({ count, descending, start }: RangeHead, first: number, end: number): number {
    const { marks, stride } = this.#run;
    const steps = Math.ceil((count - 1) / stride);
    return descending
      ? Math.min(end, start ? marks.rank(start) : end) - 1 - steps
      : Math.max(first, start ? marks.rank(start) : first) + steps;
  }

  /** That of a mark, or the one just outside the run for a mark outside it. */
  #rowId(mark: number): number {
    const { marks, lastRowId } = this.#run;
    return mark < 0 ? -1 : mark >= marks.count ? lastRowId + 1 : Number(marks.at(mark).at(-1));
  }
}
