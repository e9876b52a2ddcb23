import type { Field } from '../plan/field.ts';
import type { Param, Select, SortKey } from '../plan/plan.ts';
import { NO_COLUMNS } from '../plan/rows.ts';
import type { Dialect } from './dialect.ts';
import { cuttingOrder, levelOf } from './nested.ts';
import { orderSql, columnSql, type ExpressionScope } from './predicate.ts';
import { fieldSql, fromAndWhere, newWriter, rowsOf, type StatementWriter } from './sources.ts';

export interface Compiled {
  readonly sql: string;
  /** Numbered from 1, in this order. */
  readonly params: readonly Param[];
  /** The result's columns, by position. */
  readonly fields: readonly Field[];
}

export interface Window {
  readonly limit?: number;
  readonly offset?: number;
  /** Adds each sort key as a further column, for cursors. */
  readonly withSortKeys?: boolean;
  /** Leaves the sorting to whoever reads those keys. Not with a limit. */
  readonly isUnsorted?: boolean;
}

/** A statement but for its select list and order. */
interface Body {
  readonly values: readonly string[];
  readonly sortValues: readonly string[];
  statement(outputs: string, order: string): string;
}

export function compileSelect(plan: Select, dialect: Dialect, window: Window = {}): Compiled {
  const writer = newWriter(dialect);
  const limit =
    window.limit === undefined ? '' : ` LIMIT ${window.limit}${window.offset ? ` OFFSET ${window.offset}` : ''}`;
  const body = (plan.nested?.length ? nestedBody : flatBody)(plan, limit, writer);
  const order = window.isUnsorted
    ? ''
    : orderSql(plan.orderBy, dialect, (_, index) => body.sortValues[index] as string);
  const fields = [...plan.fields];
  const values = [...body.values];
  for (const [index, { column }] of (window.withSortKeys ? plan.orderBy : []).entries()) {
    fields.push({ ...column.type, name: `_sort_key${index}`, mode: 'NULLABLE' });
    values.push(body.sortValues[index] as string);
  }
  // SQL cannot select nothing, though a client can.
  if (fields.length === 0) {
    fields.push(NO_COLUMNS);
    values.push('TRUE');
  }
  const outputs = fields.map(
    ({ name }, index) => `${values[index]} AS ${dialect.quote(dialect.outputName(name, index))}`,
  );
  return { sql: body.statement(outputs.join(', '), order), params: writer.params, fields };
}

function flatBody(plan: Select, limit: string, writer: StatementWriter): Body {
  const rows = rowsOf(plan, writer);
  const values = plan.fields.map((field) => fieldSql(field, plan, rows.scope));
  const sortValues = plan.orderBy.map(({ column }) => columnSql(column, rows.scope));
  return {
    values,
    sortValues,
    statement: (outputs, order) => `SELECT ${outputs} ${fromAndWhere(rows)}${order}${limit}`,
  };
}

/** The page of parents is cut before any children are fetched. */
function nestedBody(plan: Select, limit: string, writer: StatementWriter): Body {
  const rows = rowsOf(plan, writer);
  const valueOf = ({ column }: SortKey): string => columnSql(column, rows.scope);
  const sortOutputs = plan.orderBy.map((key, index) => `${valueOf(key)} AS _sort${index}`);
  const cut = limit && orderSql(cuttingOrder(plan.orderBy, plan, writer), writer.dialect, valueOf) + limit;
  const query = (outputs: readonly string[]): string =>
    `SELECT ${[...outputs, ...sortOutputs].join(', ')} ${fromAndWhere(rows)}${cut}`;
  const entries: string[] = [];
  const { name, from, values } = levelOf(plan, rows, query, writer, entries);
  const sortValues = plan.orderBy.map((_, index) => `${name}._sort${index}`);
  return {
    values,
    sortValues,
    statement: (outputs, order) => `WITH ${entries.join(', ')} SELECT ${outputs} FROM ${from}${order}`,
  };
}

/** One row with one INT64: how many rows the plan gives. */
export function compileCount(plan: Select, dialect: Dialect): Compiled {
  const writer = newWriter(dialect);
  const sql = `SELECT COUNT(*) AS total ${fromAndWhere(rowsOf(plan, writer))}`;
  return { sql, params: writer.params, fields: [{ name: 'total', type: 'INT64', mode: 'NULLABLE' }] };
}

/** A scope over one table and no other, and the parameters that it binds. */
export function newScope(dialect: Dialect): { scope: ExpressionScope & { readonly base: string }; params: Param[] } {
  const writer = newWriter(dialect);
  return { scope: { ...writer.newScope(), related: undefined }, params: writer.params };
}
