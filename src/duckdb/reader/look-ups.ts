import { allOf, conditionsOf, type Column, type Predicate, type Select, type SortKey } from '../../plan/plan.ts';
import { digestOf } from '../../plan/digest.ts';
import type { Cell } from '../../plan/values/cell.ts';
import { cellOrderOf } from '../../plan/values/order.ts';
import type { Window } from '../../sql/compile.ts';
import { Batcher } from '../batcher.ts';
import type { JsonPage } from '../json-rows.ts';
import type { StatementQueue } from '../queue.ts';
import type { StoredTable } from './stored-table.ts';

/** Runs a variant of one plan, which gives at most `atMost` rows. With 0 the size is left to DuckDB's limit. */
export type PageRunner = (plan: Select, window: Window, atMost: number, signal: AbortSignal) => Promise<JsonPage>;

/** An ordered plan that reads one stored table. */
export interface TableRead {
  readonly plan: Select;
  readonly table: StoredTable;
  readonly run: PageRunner;
  readonly signal: AbortSignal;
}

export type Comparing = Extract<Predicate, { kind: 'compare' }>;

/** The name of the table's own column, where its cells can be compared here just as DuckDB would. */
export function plainName({ fieldPath, type }: Column): string | undefined {
  return fieldPath.length === 1 && cellOrderOf(type) ? fieldPath[0]?.name : undefined;
}

export function comparedName(test: Predicate): string | undefined {
  return test.kind === 'compare' && !test.ignoreCase ? plainName(test.column) : undefined;
}

/** One test for each column that the conditions hold to one value. */
export function equalitiesIn(conditions: readonly Predicate[]): Map<string, Comparing> {
  const found = new Map<string, Comparing>();
  for (const test of conditions) {
    const name = comparedName(test);
    if (name !== undefined && test.kind === 'compare' && test.operator === '=') found.set(name, test);
  }
  return found;
}

export function givesKey(plan: Select, key: readonly string[]): boolean {
  const equalities = equalitiesIn(conditionsOf(plan.where));
  return key.every((name) => equalities.has(name));
}

/** Reads with the same kind can be answered by each other's statement. Row rules of nested rows are part of it. */
export function kindOf({ plan, table }: TableRead, more: unknown): string {
  const order = plan.orderBy.map(({ column }) => column.fieldPath.map(({ name }) => name));
  return (
    JSON.stringify([table.name, order, more]) + digestOf(plan.fields) + digestOf(plan.shape) + digestOf(plan.nested)
  );
}

/** A few list lengths mean a few statements to prepare. */
export function padded<T>(items: readonly T[]): T[] {
  const length = items.length <= 4 ? items.length : Math.ceil(items.length / 4) * 4;
  return Array.from({ length }, (_, index) => items[index % items.length] as T);
}

export const ascending = (column: Column): SortKey => ({ column, descending: false, nullsFirst: true });

/**
 * Reads of one row by its key. Those that arrive together share a statement, even under different tenants' rules:
 * it leaves out each test for equality and selects the column, and a row goes only to a read whose values it has.
 */
export class LookUps {
  readonly #batcher: Batcher<readonly Cell[], JsonPage>;

  constructor(queue: StatementQueue) {
    this.#batcher = new Batcher(queue);
  }

  /** For a plan that `givesKey`. Undefined where several rows have it. */
  async read(read: TableRead, key: readonly string[]): Promise<JsonPage | undefined> {
    const { plan, table, signal } = read;
    const conditions = conditionsOf(plan.where);
    const equalities = equalitiesIn(conditions);
    const tests = [...equalities.values()];
    const rest = conditions.filter((test) => !tests.includes(test as Comparing));
    const lead = key.find((name) => table.layout?.indexed.includes(name)) ?? key.at(-1);
    const names = [...equalities.keys()];

    const find = async (
      wanted: readonly (readonly Cell[])[],
      others: readonly Predicate[],
      stop: AbortSignal,
    ): Promise<(JsonPage | undefined)[]> => {
      const listOf = (name: string): Extract<Predicate, { kind: 'in' }> => ({
        kind: 'in',
        column: (equalities.get(name) as Comparing).column,
        values: padded(wanted.map((cells) => cells[names.indexOf(name)] as Cell)),
      });
      const byIndex = listOf(lead as string);
      const more = allOf(...key.filter((name) => name !== lead).map(listOf), ...others);
      // DuckDB gives up its index for a scan that has a second filter. With two columns in it, that filter stays outside.
      const where = allOf(byIndex, more && { kind: 'or', parts: [more, { kind: 'isNull', column: byIndex.column }] });
      const extra = names.filter((name) => !plan.orderBy.some(({ column }) => plainName(column) === name));
      const orderBy = [...extra.map((name) => ascending((equalities.get(name) as Comparing).column)), ...plan.orderBy];
      // The keys bound the rows. With a LIMIT, DuckDB would not use its index.
      const page = await read.run({ ...plan, where, orderBy }, { withSortKeys: true, isUnsorted: true }, 0, stop);
      const places = names.map((name) => orderBy.findIndex(({ column }) => plainName(column) === name));
      const rowsOf = new Map<string, number[]>();
      for (let row = 0; row < page.rows.count; row++) {
        const cells = page.sortKeysAt(row);
        const values = JSON.stringify(places.map((place) => cells[place]));
        rowsOf.set(values, [row, ...(rowsOf.get(values)?.slice(0, 1) ?? [])]);
      }
      return wanted.map((cells) => {
        const [row, second] = rowsOf.get(JSON.stringify(cells)) ?? [];
        if (second !== undefined) return undefined;
        const rows = page.rows.slice(row ?? 0, row === undefined ? 0 : row + 1);
        return { rows, sortKeysAt: () => page.sortKeysAt(row as number).slice(extra.length) };
      });
    };

    const cells = tests.map(({ value }) => value);
    const shared = await this.#batcher.add(
      kindOf(read, [names, rest]),
      cells,
      // Alone, a heavy read is better run under its caller's own limits.
      async (wanted, stop) => (wanted.length === 1 && plan.nested ? [] : find(wanted, rest, stop)),
      signal,
    );
    const others = conditions.filter((test) => test !== equalities.get(lead as string));
    return shared ?? (await find([cells], others, signal))[0];
  }
}
