import { isCount } from '../plan/measures.ts';
import { scalar, type Field } from '../plan/field.ts';
import { outputKey, unionOf, type PanelPlan } from '../plan/panels.ts';
import { allOf, columnOf, type Column, type GroupKey, type Measure, type Predicate } from '../plan/plan.ts';
import type { Compiled } from './compile.ts';
import type { Dialect } from './dialect.ts';
import { googleSql } from './googlesql.ts';
import { columnSql, orderSql, predicateSql, type ExpressionScope } from './predicate.ts';
import { aggregateInput, fromAndWhere, groupKeySql, measureSql, newWriter } from './sources.ts';

// One statement for several aggregates over the same rows. It groups the rows once for each set of keys, and then each
// panel takes its own groups, with its own `having`, order and limit. The groups have one column, `_c0` and so on, for
// each key and measure of `unionOf(plans)`.

/** Where among the groups' columns one of a panel's outputs is. */
function placeOf({ from }: PanelPlan, union: PanelPlan, name: string | undefined): number {
  const own = [...from.keys, ...from.measures].find(({ output }) => output.name === name) as GroupKey | Measure;
  return [...union.from.keys, ...union.from.measures].findIndex((part) => outputKey(part) === outputKey(own));
}

function panelScope(plan: PanelPlan, union: PanelPlan, scope: ExpressionScope): ExpressionScope {
  return { ...scope, named: ([field]) => ({ sql: `${scope.base}._c${placeOf(plan, union, field?.name)}`, length: 1 }) };
}

/** A panel's columns as its page is encoded from them: its fields, and then any sort keys. */
export function pageColumns({ fields, orderBy }: PanelPlan, withSortKeys: boolean): { field: Field; column: Column }[] {
  return [
    ...fields.map((field) => ({ field, column: columnOf(field) })),
    ...(withSortKeys ? orderBy : []).map(({ column }, index) => ({
      field: { ...column.type, name: `_sort_key${index}`, mode: 'NULLABLE' as const },
      column,
    })),
  ];
}

const numbered = (values: readonly string[]): string[] => values.map((value, index) => `${value} AS _c${index}`);

export interface PanelWindow {
  readonly plan: PanelPlan;
  readonly limit: number;
  readonly offset: number;
  readonly withSortKeys: boolean;
}

/** GROUPING gives one bit for each key, and these fit a JavaScript integer. */
export const MAX_GROUPING_KEYS = 30;

/** For DuckDB. Each of `selects` is good only after `head`, and they share their parameters. */
export function compileGroupingSets(
  panels: readonly PanelWindow[],
  dialect: Dialect,
): { head: string; selects: Compiled[] } {
  const writer = newWriter(dialect);
  const union = unionOf(panels.map(({ plan }) => plan));
  const input = aggregateInput(union.from, writer);
  const keys = union.from.keys.map((key) => groupKeySql(key, input.scope));
  const measures = union.from.measures.map((measure) => measureSql(measure, input.scope));
  const terms = keys.map(({ value, groupBy = value }) => groupBy);
  const allTerms = [...new Set(terms)];
  const sets = panels.map(({ plan }) => {
    const own = plan.from.keys.map(({ output }) => terms[placeOf(plan, union, output.name)]);
    const number = allTerms.reduce((bits, term) => bits * 2 + Number(!own.includes(term)), 0);
    return { number, sql: `(${allTerms.filter((term) => own.includes(term)).join(', ')})` };
  });
  const set = allTerms.length > 0 ? `GROUPING(${allTerms.join(', ')})` : '0';
  const outputs = [`${set} AS _set`, ...numbered([...keys.map(({ value }) => value), ...measures])];
  const groupBy = `GROUP BY GROUPING SETS (${[...new Set(sets.map(({ sql }) => sql))].join(', ')})`;
  const head = `WITH _groups AS MATERIALIZED (SELECT ${outputs.join(', ')} ${fromAndWhere(input)} ${groupBy})`;

  const selects = panels.map(({ plan, limit, offset, withSortKeys }, index): Compiled => {
    const scope = panelScope(plan, union, writer.newScope());
    const columns = pageColumns(plan, withSortKeys);
    const rows = fromAndWhere({
      from: () => `_groups AS ${scope.base}`,
      conditions: [
        `${scope.base}._set = ${sets[index]?.number}`,
        ...(plan.where ? [predicateSql(plan.where, scope)] : []),
      ],
    });
    const values = columns.map(({ column }) => columnSql(column, scope));
    const order = orderSql(plan.orderBy, dialect, ({ column }) => columnSql(column, scope));
    const sql = `SELECT ${values.join(', ')} ${rows}${order} LIMIT ${limit} OFFSET ${offset}`;
    return { sql, params: writer.params, fields: columns.map(({ field }) => field) };
  });
  return { head, selects };
}

export interface StoredPanel {
  readonly plan: PanelPlan;
  readonly first: number;
  /** How many groups to store for later pages, if there are more than `first`. */
  readonly window: number | undefined;
}

const SET: Field = { name: '$set', type: 'INT64', mode: 'REQUIRED' };
/** The set of one row that stands in for the group of a panel with no keys, where there is nothing to group. */
const EMPTY_SET = -1;
/** The result's first two columns. The groups' columns follow. */
export const [PLACE_COLUMN, TOTALS_COLUMN] = [0, 1];

/**
 * For BigQuery. The result has each panel's first page, and after all of those, the window of each panel that needs
 * one. Every row has its place in that order, and a JSON list of how many groups each panel has in all.
 */
export function compileNumberedSets(panels: readonly StoredPanel[]): Compiled & {
  columnOf(plan: PanelPlan, column: Column): number;
} {
  const writer = newWriter(googleSql);
  const plans = panels.map(({ plan }) => plan);
  const union = unionOf(plans);
  const { keys, measures } = union.from;
  const setKeys = plans.map(({ from }) => JSON.stringify([...new Set(from.keys.map(outputKey))].toSorted()));
  const sets = [...new Set(setKeys)];
  const setOf = (index: number): number => sets.indexOf(setKeys[index] as string);

  // Each row is joined to every set's number. A key or measure is worked out only for the sets that want it.
  const input = aggregateInput(union.from, writer);
  const scope: ExpressionScope = {
    ...input.scope,
    named: (fieldPath) => (fieldPath[0] === SET ? { sql: '_gadwall_set', length: 1 } : input.scope.named?.(fieldPath)),
  };
  const wanted = (part: GroupKey | Measure): Predicate => {
    const wants = ({ from }: PanelPlan): boolean =>
      [...from.keys, ...from.measures].some((own) => outputKey(own) === outputKey(part));
    const numbers = new Set(plans.flatMap((plan, index) => (wants(plan) ? [String(setOf(index))] : [])));
    return { kind: 'in', column: columnOf(SET), values: [...numbers] };
  };
  const values = [
    ...keys.map((key) => `CASE WHEN ${predicateSql(wanted(key), scope)} THEN ${groupKeySql(key, scope).value} END`),
    ...measures.map((measure) => measureSql({ ...measure, where: allOf(wanted(measure), measure.where) }, scope)),
  ];
  const from = (): string => `${input.from()} CROSS JOIN UNNEST([${[...sets.keys()].join(', ')}]) AS _gadwall_set`;
  const ordinals = Array.from({ length: keys.length + 1 }, (_, index) => index + 1);
  const ofNothing = [EMPTY_SET, ...keys.map(() => 'NULL'), ...measures.map((each) => (isCount(each) ? 0 : 'NULL'))];
  const groups =
    `SELECT _gadwall_set AS _set, ${numbered(values).join(', ')} ${fromAndWhere({ ...input, from })} ` +
    `GROUP BY ${ordinals.join(', ')} UNION ALL SELECT ${ofNothing.join(', ')}`;

  // ARRAY_AGG with a limit keeps only the top groups on each worker, where ROW_NUMBER would sort them all on one.
  const outer = writer.newScope();
  const row = `STRUCT(${numbered(values.map((_, index) => `${outer.base}._c${index}`)).join(', ')})`;
  const parts = panels.map(({ plan, first, window }, index) => {
    const own = panelScope(plan, union, outer);
    const having = plan.where ? ` AND ${predicateSql(plan.where, own)}` : '';
    const inSet = (set: number): string => `${outer.base}._set = ${set}`;
    const ofOwnSet = (sql: (isOwn: string) => string): string => {
      const usual = sql(inSet(setOf(index)) + having);
      if (plan.from.keys.length > 0) return usual;
      return `IF(LOGICAL_OR(${inSet(setOf(index))}), ${usual}, ${sql(inSet(EMPTY_SET) + having)})`;
    };
    // An aggregate's ORDER BY cannot say where NULLs go.
    const order = plan.orderBy.map(({ column, descending, nullsFirst }) => {
      const sql = columnSql(column, own);
      return `${sql} IS NULL ${nullsFirst ? 'DESC' : 'ASC'}, ${sql} ${descending ? 'DESC' : 'ASC'}`;
    });
    const orderBy = order.length > 0 ? ` ORDER BY ${order.join(', ')}` : '';
    const top = (limit: number): string =>
      `IFNULL(${ofOwnSet((isOwn) => `ARRAY_AGG(IF(${isOwn}, ${row}, NULL) IGNORE NULLS${orderBy} LIMIT ${limit})`)}, [])`;
    const total = ofOwnSet((isOwn) => `COUNTIF(${isOwn})`);
    return {
      total,
      page: top(first),
      stored: window === undefined ? [] : [`IF(${total} > ${first}, ${top(window)}, [])`],
    };
  });
  const lists = [...parts.map(({ page }) => page), ...parts.flatMap(({ stored }) => stored)];
  const gathered =
    `SELECT TO_JSON_STRING([${parts.map(({ total }) => total).join(', ')}]) AS _totals, ` +
    `ARRAY_CONCAT(${lists.join(', ')}) AS _rows FROM (${groups}) AS ${outer.base}`;
  const outputs = ['_place', '_all._totals', ...values.map((_, index) => `_group._c${index}`)];
  return {
    sql:
      `SELECT ${outputs.join(', ')} FROM (${gathered}) AS _all ` +
      'LEFT JOIN UNNEST(_all._rows) AS _group WITH OFFSET AS _place ORDER BY _place',
    params: writer.params,
    fields: [
      { name: '_place', ...scalar('INT64') },
      { name: '_totals', ...scalar('STRING') },
      ...[...keys, ...measures].map(({ output }) => output),
    ],
    columnOf: (plan, { fieldPath }) => TOTALS_COLUMN + 1 + placeOf(plan, union, fieldPath[0]?.name),
  };
}
