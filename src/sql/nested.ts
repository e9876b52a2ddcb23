import { aggregateOf } from '../plan/inspect.ts';
import { thenBy, totalOrder } from '../plan/keyset.ts';
import type { Nested, Select, SortKey } from '../plan/plan.ts';
import { atMostOneSql, holdsPrimaryKey, relationKey } from '../plan/repeated-keys.ts';
import { NO_COLUMNS } from '../plan/rows.ts';
import { orderSql, columnSql } from './predicate.ts';
import {
  comparableSql,
  fieldSql,
  fromAndWhere,
  rowsOf,
  type FilteredRows,
  type ParentRows,
  type StatementWriter,
} from './sources.ts';

// Each level of a nested selection is a WITH entry that holds only the rows that will be shown, found through the
// entry above it. The levels are then folded into lists from the bottom up, and joined to their parents.

/** A Select's rows with their nested rows joined on. */
export interface NestedLevel {
  /** The WITH entry's name. */
  readonly name: string;
  readonly from: string;
  /** SQL for each of the Select's fields. */
  readonly values: readonly string[];
}

/** Writes the query of a level's entry, given the outputs that it must have. */
type EntryQuery = (outputs: readonly string[]) => string;

/** Adds the entries for a Select and all below it to `entries`. */
export function levelOf(
  select: Select,
  rows: FilteredRows,
  query: EntryQuery,
  writer: StatementWriter,
  entries: string[],
): NestedLevel {
  const { nested = [] } = select;
  const name = `_level${entries.length}`;
  const outputs: string[] = [];
  const output = (sql: string): string => `${name}._c${outputs.push(`${sql} AS _c${outputs.length}`) - 1}`;
  const stored = select.fields.map((field) =>
    nested.some((each) => each.name === field.name) ? undefined : output(fieldSql(field, select, rows.scope)),
  );
  const parents = nested.map(({ on }) => ({
    on,
    from: name,
    values: on.map(({ parent }) => output(comparableSql(parent, rows.scope))),
  }));
  const isShared = nested.length > 0 && writer.dialect.materializes;
  entries.push(`${name} AS ${isShared ? 'MATERIALIZED ' : ''}(${query(outputs)})`);

  const joins = nested.map((each, index) => joinOf(each, parents[index] as ParentRows, writer, entries));
  const joined = (field: string): string => joins[nested.findIndex((each) => each.name === field)]?.value as string;
  return {
    name,
    from: [name, ...joins.map(({ join }) => join)].join(' '),
    values: select.fields.map((field, index) => stored[index] ?? joined(field.name)),
  };
}

/**
 * The order by which a level is cut. An engine that runs an entry once for its rows, and again to find their children,
 * may cut ties differently each time. That does no harm once tied rows have the same children.
 */
export function cuttingOrder(
  order: readonly SortKey[],
  { nested = [] }: Select,
  { dialect }: StatementWriter,
): readonly SortKey[] {
  return dialect.materializes
    ? order
    : thenBy(
        order,
        nested.flatMap(({ on }) => on.map(({ parent }) => parent)),
      );
}

/** A join that matches at most one row for each parent, and the nested field's value after it. */
function joinOf(
  nested: Nested,
  parents: ParentRows,
  writer: StatementWriter,
  entries: string[],
): { join: string; value: string } {
  const { rows: select, many } = nested;
  const first = many ? nested.first : 1;
  const rows = rowsOf(select, writer, parents);
  const structOf = (values: readonly string[]): string =>
    writer.dialect.struct(
      values.length > 0
        ? select.fields.map(({ name }, index) => [name, values[index] as string])
        : [[NO_COLUMNS.name, 'TRUE']],
    );
  const joinOn = (from: string, links: readonly string[]): string =>
    `LEFT JOIN ${from} ON ${links.map((link, index) => `${link} = ${parents.values[index]}`).join(' AND ')}`;

  if (aggregateOf(select.from)?.keys.length === 0) {
    const totals = structOf(select.fields.map((field) => fieldSql(field, select, rows.scope)));
    const isShown = [...rows.conditions, first === 0 ? 'FALSE' : 'TRUE'].join(' AND ');
    return {
      join: joinOn(rows.from(), rows.links),
      value: `CASE WHEN ${isShown} THEN ${many ? `[${totals}]` : totals} END`,
    };
  }

  const links = rows.links.map((_, index) => `_link${index}`);
  const key = relationKey(nested);
  // A to-one has no order to rank by. Its rows are counted instead, unless there cannot be two.
  const isCounted = !many && !(writer.dialect.enforcesKeys && holdsPrimaryKey(select.from, key.columns));
  const query: EntryQuery = (outputs) => {
    const order = isCounted ? [] : cuttingOrder(totalOrder(select) ?? select.orderBy, select, writer);
    const window = `PARTITION BY ${rows.links.join(', ')}${orderSql(order, writer.dialect, ({ column }) => columnSql(column, rows.scope))}`;
    const all = [
      ...outputs,
      ...rows.links.map((sql, index) => `${sql} AS ${links[index]}`),
      `${isCounted ? 'COUNT(*)' : 'ROW_NUMBER()'} OVER (${window}) AS _rank`,
    ];
    const ranked = `SELECT ${all.join(', ')} ${fromAndWhere(rows)}`;
    const isKept = isCounted ? atMostOneSql('_rank', key) : `_rank <= ${first}`;
    return first === undefined ? ranked : `SELECT * FROM (${ranked}) AS _ranked WHERE ${isKept}`;
  };
  const level = levelOf(select, rows, query, writer, entries);
  const keys = links.map((link) => `${level.name}.${link}`).join(', ');
  const row = structOf(level.values);
  const folded = many
    ? `SELECT ${keys}, ${writer.dialect.rankedList(row, `${level.name}._rank`)} AS _rows FROM ${level.from} GROUP BY ${keys}`
    : `SELECT ${keys}, ${row} AS _rows FROM ${level.from}`;
  const alias = `${level.name}_folded`;
  return {
    join: joinOn(
      `(${folded}) AS ${alias}`,
      links.map((link) => `${alias}.${link}`),
    ),
    value: `${alias}._rows`,
  };
}
