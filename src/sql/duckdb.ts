import type { ValueType } from '../plan/field.ts';
import type { ComputedColumn, SqlSource, TableSource } from '../plan/plan.ts';
import { spelledOutList, type Dialect } from './dialect.ts';
import { groupKeySql } from './duckdb-buckets.ts';
import { measureSql } from './duckdb-measures.ts';
import { fromBoundText } from './duckdb-decode.ts';
import { boundName, lambdaOf, mapList, memberOf, quoteName, structOf, UNITS } from './duckdb-types.ts';

/** Past this, binding and planning a spelled-out list costs more than a join with it. */
const MAX_SPELLED_OUT_VALUES = 64;

/** Operators' SELECTs that have been checked. */
export interface OperatorSelects {
  /** How many parameters they take together. Those that the compiler binds are numbered after them. */
  readonly parameterCount: number;
  sqlOf(source: SqlSource): string;
}

/** The name under which a table's FROM item gives a computed column. */
export function computedName(index: number): string {
  return `$computed${index}`;
}

/**
 * Parameters are bound as text and cast in the statement.
 * `tableSql` gives a FROM item whose columns have their stored types, with any restriction applied
 * and any computed columns added.
 */
export function duckDb(
  tableSql: (source: TableSource, computed: readonly ComputedColumn[]) => string,
  selects?: OperatorSelects,
): Dialect {
  return {
    nanIsLargest: true,
    likeEscape: String.raw` ESCAPE '\'`,
    declaresCollation: false,
    materializes: true,
    enforcesKeys: true,
    quote: quoteName,
    parameter: (position, type) => fromBoundText(`$${position + (selects?.parameterCount ?? 0)}`, type),
    outputName: (name) => name,
    table: (source, alias, _bind, computed) => ({ from: `${tableSql(source, computed)} AS ${alias}` }),
    computed: (_column, index, alias) => `${alias}.${quoteName(computedName(index))}`,
    operatorSelect(source) {
      if (!selects) throw new Error(`The SELECT of ${source.name} has not been checked.`);
      return `(${selects.sqlOf(source)}\n)`;
    },
    unnest(from, alias, list, depth) {
      const name = quoteName(`$element${depth}`);
      return { from: `(SELECT *, unnest(${list}) AS ${name} FROM ${from}) AS ${alias}`, element: `${alias}.${name}` };
    },
    groupKey(sql, key, bind) {
      const groupBy = comparable(sql, key.column.type);
      return groupBy === sql ? groupKeySql(sql, key, bind) : { value: `any_value(${sql})`, groupBy };
    },
    measure: measureSql,
    member: (sql, parent, { name }) => memberOf(sql, parent.type === 'RANGE' ? boundName(name) : name),
    struct: structOf,
    digest: (values) => `md5(CAST(to_json(${structOf(values.map(([sql], index) => [`c${index}`, sql]))}) AS VARCHAR))`,
    // Both lists gather a group's rows in one order. An aggregate's own ORDER BY costs half as much again.
    rankedList: (sql, rank) => `list_select(list(${sql}), list_grade_up(list(${rank})))`,
    nullWitness: (sql) => sql,
    mapList,
    anyElement: (sql, depth, test) => `coalesce(len(list_filter(${sql}, ${lambdaOf(depth, test)})) > 0, false)`,
    comparable,
    // On a column with no collation, this changes nothing in the plan.
    uncollated: (sql) => `(${sql} COLLATE "binary")`,
    isNaN: (sql) => `isnan(${sql})`,
    inList(sql, values, type, context) {
      if (values.length <= MAX_SPELLED_OUT_VALUES) return spelledOutList(sql, values, type, context);
      const list = mapList(context.bind(values, { ...type, mode: 'REPEATED' }), 49, context.map);
      // A lambda cannot hold a subquery.
      return context.depth > 0 ? `list_contains(${list}, ${sql})` : `${sql} IN (SELECT unnest(${list}))`;
    },
  };
}

function comparable(sql: string, { type }: ValueType): string {
  if (type === 'BIGNUMERIC') return memberOf(sql, UNITS);
  // Counts a month as 30 days and a day as 24 hours, whatever the signs of the parts.
  return type === 'INTERVAL' ? `epoch_us(${sql})` : sql;
}
