import type { Field, ValueType } from '../plan/field.ts';
import type { FunctionCall, ComputedColumn, GroupKey, Measure, SqlSource, TableSource } from '../plan/plan.ts';
import type { Cell } from '../plan/values/cell.ts';

/** Turns a client's value into SQL that stands for it: a bound parameter wherever binding exists. */
export type Bind = (value: Cell, type: ValueType) => string;

/** Writes SQL for one element of a list, given SQL that names the element. */
export type OnElement = (element: string) => string;

/** All that differs between the engines. Arguments called `sql` are expressions that the compiler wrote. */
export interface Dialect {
  /** DuckDB counts NaN as equal to itself and above every number; BigQuery's rules then need guards. */
  readonly nanIsLargest: boolean;
  readonly likeEscape: string;
  /** Whether the catalog tells which stored columns are collated. */
  readonly declaresCollation: boolean;
  /** Whether a WITH entry can be made to run once. If not, each mention of it runs it again. */
  readonly materializes: boolean;
  /** Whether a primary key proves that no two rows share it. */
  readonly enforcesKeys: boolean;
  quote(identifier: string): string;
  /** SQL for parameter number `position`, counted from 1, as a value of `type`. */
  parameter(position: number, type: ValueType): string;
  /** The name that a result column may have. Results are matched to fields by position. */
  outputName(name: string, index: number): string;
  /** The FROM item, under `alias`, and any condition that must stand in the WHERE beside it. */
  table(
    source: TableSource,
    alias: string,
    bind: Bind,
    computed: readonly ComputedColumn[],
  ): { from: string; where?: string };
  /** The value of one of the computed columns that `table` was given. */
  computed(column: ComputedColumn, index: number, alias: string): string;
  /** An operator's SELECT, as a FROM item with no alias. */
  operatorSelect(source: SqlSource, bind: Bind): string;
  /** Repeats each row of `from`, whose columns stay under `alias`, for each element of a list. */
  unnest(from: string, alias: string, list: string, depth: number): { from: string; element: string };
  /** A key's value for one group, and what to group by if not by that value. */
  groupKey(sql: string, key: GroupKey, bind: Bind): { value: string; groupBy?: string };
  /** Any measure but a count. `count` is an aggregate that gives the number of values, for a measure with a weight. */
  measure(sql: string, input: ValueType, measure: Measure, count?: string): string;
  /** `args` holds the SQL of each argument. */
  call(call: FunctionCall, args: readonly string[], bind: Bind): string;
  /** A list of the integers from 0 to below `count`. */
  range(count: string): string;
  /** A member of the first element that passes a test, or NULL. */
  firstElement(sql: string, depth: number, test: OnElement, member: OnElement): string;
  /** A value to partition by, which is equal wherever GROUP BY would make one group. */
  partitionKey(sql: string, type: ValueType): string;
  /** A join's condition that two values would make one group. */
  isSameGroup(left: string, right: string, type: ValueType): string;
  /** A member of a struct, or a bound of a range. */
  member(sql: string, parent: ValueType, member: Field): string;
  struct(members: readonly (readonly [name: string, sql: string])[]): string;
  /** A short STRING that differs wherever the values do. */
  digest(values: readonly (readonly [sql: string, type: ValueType])[]): string;
  /** An aggregate: the group's values as a list, in the order of their ranks. */
  rankedList(sql: string, rank: string): string;
  /** The cheapest value that is NULL just where a struct is, given the members being read. Undefined if it never is. */
  nullWitness(sql: string, struct: ValueType): string | undefined;
  /** `depth` keeps the names of nested elements apart. */
  mapList(sql: string, depth: number, map: OnElement): string;
  /** True or false, never NULL. */
  anyElement(sql: string, depth: number, test: OnElement): string;
  /** An expression that compares and sorts as BigQuery does for this type. */
  comparable(sql: string, type: ValueType): string;
  /** Text that compares by its code points. */
  uncollated(sql: string): string;
  isNaN(sql: string): string;
  /** `values` is never empty. `map` is applied to each of them. */
  inList(sql: string, values: readonly Cell[], type: ValueType, context: InListContext): string;
}

export interface InListContext {
  readonly bind: Bind;
  readonly map: OnElement;
  readonly depth: number;
}

export function spelledOutList(
  sql: string,
  values: readonly Cell[],
  type: ValueType,
  { bind, map }: InListContext,
): string {
  return `${sql} IN (${values.map((value) => map(bind(value, type))).join(', ')})`;
}
