import { isCount } from '../plan/aggregate.ts';
import { elementOf, findField, isWhole, type Field, type ValueType } from '../plan/field.ts';
import { baseOf, sourceFields } from '../plan/inspect.ts';
import { digestIn, WHOLE_DIGEST } from '../plan/keyset.ts';
import {
  columnOf,
  type AggregateSource,
  type Column,
  type ComputedColumn,
  type ComputedSource,
  type JoinColumns,
  type Measure,
  type Param,
  type Select,
  type SortKey,
} from '../plan/plan.ts';
import type { Bind, Dialect } from './dialect.ts';
import { columnSql, predicateSql, type ExpressionScope, type PredicateOf } from './predicate.ts';

/** One statement in the making. */
export interface StatementWriter {
  readonly dialect: Dialect;
  readonly params: Param[];
  /** A scope over a FROM item, whose alias is its `base` and is used nowhere else. */
  newScope(): ExpressionScope & { readonly base: string };
}

/** The rows of a Select that pass its `where`. */
export interface FilteredRows {
  readonly scope: ExpressionScope;
  /** The FROM item. Ask for it last: it gives just those columns that have been named through the scope. */
  from(): string;
  readonly conditions: readonly string[];
  /** For nested rows: the values that link each to its parent. */
  readonly links: readonly string[];
}

/** Narrows nested rows to those of some parents. */
export interface ParentRows {
  readonly on: JoinColumns;
  /** The parents' FROM item, and their side of each pair. */
  readonly from: string;
  readonly values: readonly string[];
}

export function newWriter(dialect: Dialect): StatementWriter {
  const params: Param[] = [];
  const bind: Bind = (value, type) => dialect.parameter(params.push({ type, value }), type);
  const related: ExpressionScope['related'] = (test, scope) => relatedSql(test, scope, writer);
  let aliases = 0;
  const writer: StatementWriter = {
    dialect,
    params,
    newScope: () => ({ dialect, bind, related, base: `_t${aliases++ || ''}`, depth: 0 }),
  };
  return writer;
}

export function fromAndWhere({ from, conditions }: Pick<FilteredRows, 'from' | 'conditions'>): string {
  return `FROM ${from()}${conditions.length > 0 ? ` WHERE ${conditions.join(' AND ')}` : ''}`;
}

export function comparableSql(column: Column, scope: ExpressionScope): string {
  return scope.dialect.comparable(columnSql(column, scope), column.type);
}

export function rowsOf(
  select: Select,
  writer: StatementWriter,
  parents?: ParentRows,
  computed: readonly ComputedColumn[] = [],
): FilteredRows {
  const { from: source } = select;
  const scope = writer.newScope();
  let rows: FilteredRows = { scope, conditions: [], links: [], from: () => '' };
  if (source.kind === 'table') {
    const { from, where } = writer.dialect.table(source, scope.base, scope.bind, computed);
    rows = { ...rows, from: () => from, conditions: where ? [where] : [] };
  } else if (source.kind === 'sql') {
    const from = `${writer.dialect.operatorSelect(source, scope.bind)} AS ${scope.base}`;
    rows = { ...rows, from: () => from };
  } else if (source.kind === 'computed') rows = computedRows(source, scope, writer);
  else rows = groupedRows(source, scope, writer, parents);
  rows = { ...rows, scope: withDigest(select, rows.scope) };

  const conditions = [...rows.conditions];
  if (select.where) conditions.push(predicateSql(select.where, rows.scope));
  if (!parents || source.kind === 'aggregate') return { ...rows, conditions };
  const links = parents.on.map(({ child }) => comparableSql(child, rows.scope));
  conditions.push(`${tuple(links)} IN (SELECT ${tuple(parents.values)} FROM ${parents.from})`);
  return { ...rows, conditions, links };
}

/** A scope that can also name the digest in which the Select's order ends. */
function withDigest(select: Select, scope: ExpressionScope): ExpressionScope {
  const { from, fields, nested = [], orderBy } = select;
  const digest = digestIn(orderBy);
  if (!digest) return scope;
  const isWhole = digest === WHOLE_DIGEST;
  const own = isWhole
    ? sourceFields(baseOf(from))
    : fields.filter(({ name }) => !nested.some((each) => each.name === name));
  // Rows with the same links have the same nested rows.
  const links = isWhole ? [] : nested.flatMap(({ on }) => on.map(({ parent }) => parent));
  const values = [
    ...own.map((field) => [fieldSql(field, select, scope), field] as const),
    ...[...links, ...orderBy.slice(0, -1).map(({ column }) => column)].map(
      (column) => [columnSql(column, scope), column.type] as const,
    ),
  ];
  const sql = scope.dialect.digest(values);
  return { ...scope, named: (fieldPath) => (fieldPath[0] === digest ? { sql, length: 1 } : scope.named?.(fieldPath)) };
}

function tuple(values: readonly string[]): string {
  return values.length === 1 ? (values[0] as string) : `(${values.join(', ')})`;
}

/** Not correlated, which BigQuery refuses. With no NULL on either side, IN is true or false. */
function relatedSql(
  { on, rows: select }: PredicateOf<'related'>,
  scope: ExpressionScope,
  writer: StatementWriter,
): string {
  const rows = rowsOf(select, writer);
  const parents = on.map(({ parent }) => comparableSql(parent, scope));
  const children = on.map(({ child }) => comparableSql(child, rows.scope));
  const present = (values: string[]): string[] => values.map((value) => `${value} IS NOT NULL`);
  const found = `SELECT ${tuple(children)} ${fromAndWhere({ ...rows, conditions: [...rows.conditions, ...present(children)] })}`;
  return `(${[...present(parents), `${tuple(parents)} IN (${found})`].join(' AND ')})`;
}

function computedRows(
  { input, columns }: ComputedSource,
  scope: ExpressionScope,
  writer: StatementWriter,
): FilteredRows {
  const inner = rowsOf(input, writer, undefined, columns);
  const used: Field[] = [];
  const named: ExpressionScope['named'] = ([field]) => {
    const known = used.findIndex(({ name }) => name === field?.name);
    return { sql: `${scope.base}._c${known < 0 ? used.push(field as Field) - 1 : known}`, length: 1 };
  };
  const valueOf = (field: Field): string => {
    const index = columns.findIndex((column) => column.field.name === field.name);
    if (index < 0) return columnSql(columnOf(field), inner.scope);
    const value = writer.dialect.computed(columns[index] as ComputedColumn, index, inner.scope.base as string);
    // An engine may test an outer filter first, and then an error could tell of a row that was to be left out.
    return inner.conditions.length > 0 ? `CASE WHEN ${inner.conditions.join(' AND ')} THEN ${value} END` : value;
  };
  const from = (): string => {
    const outputs = used.map((field, index) => `${valueOf(field)} AS _c${index}`);
    return `(SELECT ${outputs.join(', ') || 'TRUE AS _c'} ${fromAndWhere(inner)}) AS ${scope.base}`;
  };
  return { scope: { ...scope, named }, from, conditions: [], links: [] };
}

/** Output names are a client's text, so inside the statement the columns go by number. */
function groupedRows(
  source: AggregateSource,
  scope: ExpressionScope,
  writer: StatementWriter,
  parents: ParentRows | undefined,
): FilteredRows {
  const { keys, measures } = source;
  const input = unnestedRows(rowsOf(source.input, writer, parents), source.unnest ?? []);
  const conditions = [...input.conditions, ...(source.where ? [predicateSql(source.where, input.scope)] : [])];
  const groups = keys.map((key) => {
    const sql = withoutMinusZero(columnSql(key.column, input.scope), key.output);
    return writer.dialect.groupKey(key.exact ? writer.dialect.uncollated(sql) : sql, key, scope.bind);
  });
  const values = [
    ...groups.map(({ value }) => value),
    ...measures.map((measure) => measureSql(measure, input.scope)),
    ...input.links,
  ];
  const groupBy = [
    ...groups.map((group, index) => group.groupBy ?? index + 1),
    ...input.links.map((_, index) => keys.length + measures.length + index + 1),
  ];
  const outputs = values.map((value, index) => `${value} AS _c${index}`).join(', ');
  const sql = `SELECT ${outputs} ${fromAndWhere({ ...input, conditions })}${groupBy.length > 0 ? ` GROUP BY ${groupBy.join(', ')}` : ''}`;

  const names = [...keys, ...measures].map(({ output }) => output.name);
  const named: ExpressionScope['named'] = ([field]) => {
    const index = names.indexOf(field?.name ?? '');
    const measure = measures[index - keys.length];
    const column = `${scope.base}._c${index}`;
    // A parent with no children has no group to join.
    return { sql: parents && measure && isCount(measure) ? `COALESCE(${column}, 0)` : column, length: 1 };
  };
  return {
    scope: { ...scope, named },
    from: () => `(${sql}) AS ${scope.base}`,
    conditions: [],
    links: input.links.map((_, index) => `${scope.base}._c${names.length + index}`),
  };
}

function unnestedRows(rows: FilteredRows, path: readonly Field[]): FilteredRows {
  return path.reduce((outer, list, index) => {
    if (list.mode !== 'REPEATED') return outer;
    const { scope } = outer;
    const length = index + 1;
    const sql = columnSql({ fieldPath: path.slice(0, length), type: list }, scope);
    const joined = (from: string): { from: string; element: string } =>
      scope.dialect.unnest(from, scope.base as string, sql, length);
    const named: ExpressionScope['named'] = (fieldPath) =>
      path.slice(0, length).every(({ name }, at) => fieldPath[at]?.name === name)
        ? { sql: joined('').element, length }
        : scope.named?.(fieldPath);
    return { ...outer, scope: { ...scope, named }, from: () => joined(outer.from()).from };
  }, rows);
}

function measureSql(measure: Measure, scope: ExpressionScope): string {
  const { column, where } = measure;
  const given = (sql: string): string => (where ? `CASE WHEN ${predicateSql(where, scope)} THEN ${sql} END` : sql);
  const count = measure.weight && `CAST(COALESCE(SUM(${given(columnSql(measure.weight, scope))}), 0) AS BIGINT)`;
  if (!column) return count ?? `COUNT(${where ? given('1') : '*'})`;
  if (measure.function === 'COUNT') return `COUNT(${given(columnSql(column, scope))})`;
  if (isCount(measure)) return `COUNT(DISTINCT ${given(comparableSql(column, scope))})`;
  const sql = scope.dialect.measure(given(columnSql(column, scope)), column.type, measure, count);
  return withoutMinusZero(sql, measure.output);
}

/** 0 and -0 are equal, so which of them stands for both would be left to chance. Adding 0 makes it 0. */
function withoutMinusZero(sql: string, { type }: Field): string {
  return type === 'FLOAT64' ? `(${sql} + 0)` : sql;
}

/** One of a Select's fields that comes from its source. */
export function fieldSql(field: Field, { from }: Select, scope: ExpressionScope): string {
  const whole = findField(sourceFields(from), field.name) ?? field;
  return projectionSql(columnSql(columnOf(field), scope), field, whole, scope);
}

/** Rebuilds a struct from the members wanted, so that the others are neither read nor billed. */
function projectionSql(sql: string, part: Field, whole: Field, scope: ExpressionScope): string {
  if (isWhole(part, whole)) return sql;
  const { dialect } = scope;
  if (whole.mode === 'REPEATED') {
    const depth = scope.depth + 1;
    return dialect.mapList(sql, depth, (element) =>
      projectionSql(element, { ...part, mode: 'REQUIRED' }, elementOf(whole), { ...scope, depth }),
    );
  }
  const members = (part.fields ?? []).map((member) => {
    const wholeMember = findField(whole.fields ?? [], member.name) ?? member;
    return [member.name, projectionSql(dialect.member(sql, whole, member), member, wholeMember, scope)] as const;
  });
  const witness = dialect.nullWitness(sql, part);
  return witness ? `CASE WHEN ${witness} IS NOT NULL THEN ${dialect.struct(members)} END` : dialect.struct(members);
}

/** `valueOf` gives the SQL of each key's column. */
export function orderSql(
  order: readonly SortKey[],
  dialect: Dialect,
  valueOf: (key: SortKey, index: number) => string,
): string {
  const keys = order.map((key, index) => sortSql(valueOf(key, index), key.column.type, key, dialect));
  return keys.length > 0 ? ` ORDER BY ${keys.join(', ')}` : '';
}

function sortSql(value: string, type: ValueType, { descending, nullsFirst }: SortKey, dialect: Dialect): string {
  const sql = dialect.comparable(value, type);
  const way = `${descending ? 'DESC' : 'ASC'} NULLS ${nullsFirst ? 'FIRST' : 'LAST'}`;
  const movesNaN = type.type === 'FLOAT64' && dialect.nanIsLargest;
  return movesNaN ? `NOT ${dialect.isNaN(sql)} ${way}, ${sql} ${way}` : `${sql} ${way}`;
}
