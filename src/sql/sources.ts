import { isCount } from '../plan/measures.ts';
import { isColumn } from '../plan/expression.ts';
import { elementOf, findField, isWhole, type Field } from '../plan/field.ts';
import { aggregateOf, baseOf, sourceFields } from '../plan/inspect.ts';
import { digestIn, WHOLE_DIGEST } from '../plan/keyset.ts';
import {
  columnOf,
  type AggregateSource,
  type ComputedColumn,
  type ComputedSource,
  type DerivedSource,
  type GroupKey,
  type JoinColumns,
  type Measure,
  type Param,
  type Select,
  type Expression,
  type FieldPath,
  type JoinSource,
  type ProjectSource,
  type SeriesSource,
  type UnionSource,
} from '../plan/plan.ts';
import { atMostOneSql, holdsPrimaryKey, relationKey } from '../plan/repeated-keys.ts';
import type { Bind, Dialect } from './dialect.ts';
import { columnSql, expressionSql, predicateSql, type ExpressionScope, type PredicateOf } from './predicate.ts';

/** One statement in the making. */
export interface StatementWriter {
  readonly dialect: Dialect;
  readonly params: Param[];
  /** While a projection is being written: the WITH entries of the outermost one, by `sharedAs`. */
  shared?: Map<string, { readonly name: string; readonly sql: string; uses: number }>;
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

export function comparableSql(column: Expression, scope: ExpressionScope): string {
  return scope.dialect.comparable(expressionSql(column, scope), column.type);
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
  else if (source.kind === 'derived') rows = derivedRows(source, writer);
  else if (source.kind === 'join') rows = joinedRows(source, scope, writer);
  else if (source.kind === 'union') rows = unitedRows(source, scope, writer);
  else if (source.kind === 'series') rows = repeatedRows(source, scope, writer);
  else if (source.kind === 'project') rows = projectedRows(source, scope, writer, parents);
  else rows = groupedRows(source, scope, writer, parents);
  rows = { ...rows, scope: withDigest(select, rows.scope) };

  const conditions = [...rows.conditions];
  if (select.where) conditions.push(predicateSql(select.where, rows.scope));
  if (!parents || aggregateOf(source)) return { ...rows, conditions };
  const children =
    (source.kind === 'project' && source.links?.map((field) => columnOf(field))) ||
    parents.on.map(({ child }) => child);
  const links = children.map((child) => comparableSql(child, rows.scope));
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
  const from = (): string => `(${selectSql(used.map(valueOf), inner)}) AS ${scope.base}`;
  return { scope: { ...scope, named }, from, conditions: [], links: [] };
}

function derivedRows({ input, columns }: DerivedSource, writer: StatementWriter): FilteredRows {
  const rows = rowsOf(input, writer);
  const named: ExpressionScope['named'] = (fieldPath) => {
    const column = columns.find(({ output }) => output.name === fieldPath[0]?.name);
    return column ? { sql: expressionSql(column.value, rows.scope), length: 1 } : rows.scope.named?.(fieldPath);
  };
  return { ...rows, scope: { ...rows.scope, named } };
}

/** The rows of a query whose columns are `fields`. Inside the statement they go by number. */
function numberedRows(query: string, fields: readonly Field[], scope: ExpressionScope): FilteredRows {
  const named: ExpressionScope['named'] = ([field]) => ({
    sql: `${scope.base}._c${fields.findIndex(({ name }) => name === field?.name)}`,
    length: 1,
  });
  return { scope: { ...scope, named }, from: () => `${query} AS ${scope.base}`, conditions: [], links: [] };
}

function selectSql(values: readonly string[], rows: Pick<FilteredRows, 'from' | 'conditions'>): string {
  return `SELECT ${values.map((value, index) => `${value} AS _c${index}`).join(', ') || 'TRUE AS _c'} ${fromAndWhere(rows)}`;
}

function projectedRows(
  source: ProjectSource,
  scope: ExpressionScope,
  writer: StatementWriter,
  parents: ParentRows | undefined,
): FilteredRows {
  const { input, columns, sharedAs } = source;
  const isOutermost = !writer.shared;
  const onlyRenames = !isOutermost && !sharedAs && !input.where && columns.every(({ value }) => isColumn(value));
  // Each subquery adds to the time for planning, so renaming gets none. Nor do the formulas of nested groups: they are
  // worked out after the join to the parents, so that a parent with no children has them too.
  if (onlyRenames || (parents && aggregateOf(source))) {
    const groups = rowsOf(input, writer, parents);
    const named: ExpressionScope['named'] = ([field]) => {
      const { value } = columns.find(({ output }) => output.name === field?.name) as (typeof columns)[number];
      return { sql: expressionSql(value, groups.scope), length: 1 };
    };
    return { ...groups, scope: { ...groups.scope, named } };
  }
  const shared = (writer.shared ??= new Map());
  const query = (): string => {
    const rows = rowsOf(input, writer);
    return selectSql(
      columns.map(({ value }) => expressionSql(value, rows.scope)),
      rows,
    );
  };
  if (sharedAs !== undefined && !isOutermost) {
    const entry = shared.get(sharedAs) ?? { sql: query(), name: `_shared${scope.base}`, uses: 0 };
    shared.set(sharedAs, entry);
    entry.uses++;
    return numberedRows(entry.name, sourceFields(source), scope);
  }
  const sql = query();
  if (isOutermost) writer.shared = undefined;
  const entries = (isOutermost ? [...shared.values()] : []).map(
    (entry) => `${entry.name} AS ${writer.dialect.materializes && entry.uses > 1 ? 'MATERIALIZED ' : ''}(${entry.sql})`,
  );
  return numberedRows(
    `(${entries.length > 0 ? `WITH ${entries.join(', ')} ` : ''}${sql})`,
    sourceFields(source),
    scope,
  );
}

function unitedRows({ input, others }: UnionSource, scope: ExpressionScope, writer: StatementWriter): FilteredRows {
  const queries = [input, ...others].map((select) => {
    const rows = rowsOf(select, writer);
    return selectSql(
      select.fields.map((field) => fieldSql(field, select, rows.scope)),
      rows,
    );
  });
  return numberedRows(`(${queries.join(' UNION ALL ')})`, input.fields, scope);
}

function repeatedRows(
  { input, output, count }: SeriesSource,
  scope: ExpressionScope,
  writer: StatementWriter,
): FilteredRows {
  const outer = rowsOf(input, writer);
  // The filter comes first, so that no series is made for a row that it leaves out.
  const rows = subqueryRows(
    scope,
    (fieldPath) => columnSql(columnOf(...(fieldPath as [Field])), outer.scope),
    () => outer,
  );
  const list = writer.dialect.range(expressionSql(count, rows.scope));
  const joined = (from: string): { from: string; element: string } =>
    writer.dialect.unnest(from, scope.base as string, list, 0);
  const named: ExpressionScope['named'] = (fieldPath) =>
    fieldPath[0]?.name === output.name ? { sql: joined('').element, length: 1 } : rows.scope.named?.(fieldPath);
  return { ...rows, scope: { ...scope, named }, from: () => joined(rows.from()).from };
}

/** A subquery that gives just the values that are named through its scope. */
function subqueryRows(
  scope: ExpressionScope,
  valueOf: (fieldPath: FieldPath) => string,
  rows: () => Pick<FilteredRows, 'from' | 'conditions'>,
): FilteredRows {
  const values: string[] = [];
  const named: ExpressionScope['named'] = (fieldPath) => {
    const value = valueOf(fieldPath);
    if (!values.includes(value)) values.push(value);
    return { sql: `${scope.base}._c${values.indexOf(value)}`, length: fieldPath.length };
  };
  return {
    scope: { ...scope, named },
    from: () => `(${selectSql(values, rows())}) AS ${scope.base}`,
    conditions: [],
    links: [],
  };
}

function joinedRows(source: JoinSource, scope: ExpressionScope, writer: StatementWriter): FilteredRows {
  const { dialect } = writer;
  const [left, matches] = [rowsOf(source.input, writer), rowsOf(source.rows, writer)];
  const at = (fieldPath: FieldPath, rows: FilteredRows): string =>
    columnSql(columnOf(...(fieldPath as [Field])), rows.scope);
  // The empty path stands for how many rows share a link.
  const partition = (): string => source.on.map(({ child }) => comparableSql(child, matches.scope)).join(', ');
  const right = subqueryRows(
    writer.newScope(),
    (fieldPath) => (fieldPath.length > 0 ? at(fieldPath, matches) : `COUNT(*) OVER (PARTITION BY ${partition()})`),
    () => matches,
  );
  const pairs = source.on.map(({ parent, child }) =>
    source.to === 'groups'
      ? dialect.isSameGroup(columnSql(parent, left.scope), columnSql(child, right.scope), parent.type)
      : `${comparableSql(parent, left.scope)} = ${comparableSql(child, right.scope)}`,
  );
  const conditions = [...left.conditions];
  const key = source.to === 'relation' && relationKey(source);
  if (key && !(dialect.enforcesKeys && holdsPrimaryKey(source.rows.from, key.columns))) {
    const isSingle = atMostOneSql(right.scope.named?.([])?.sql as string, key);
    // An engine may test this first, and then its error could tell of a row that was to be left out.
    conditions.push(conditions.length > 0 ? `CASE WHEN ${conditions.join(' AND ')} THEN ${isSingle} END` : isSingle);
  }
  const from = (): string =>
    pairs.length > 0
      ? `${left.from()} LEFT JOIN ${right.from()} ON ${pairs.join(' AND ')}`
      : `${left.from()} CROSS JOIN ${right.from()}`;
  return subqueryRows(
    scope,
    (fieldPath) => (fieldPath[0]?.name === source.name ? at(fieldPath.slice(1), right) : at(fieldPath, left)),
    () => ({ from, conditions }),
  );
}

/** Output names are a client's text, so inside the statement the columns go by number. */
function groupedRows(
  source: AggregateSource,
  scope: ExpressionScope,
  writer: StatementWriter,
  parents: ParentRows | undefined,
): FilteredRows {
  const { keys, measures } = source;
  const input = aggregateInput(source, writer, parents);
  const groups = keys.map((key) => groupKeySql(key, input.scope));
  const values = [
    ...groups.map(({ value }) => value),
    ...measures.map((measure) => measureSql(measure, input.scope)),
    ...input.links,
  ];
  const groupBy = [
    ...groups.map((group, index) => group.groupBy ?? index + 1),
    ...input.links.map((_, index) => keys.length + measures.length + index + 1),
  ];
  const sql = `${selectSql(values, input)}${groupBy.length > 0 ? ` GROUP BY ${groupBy.join(', ')}` : ''}`;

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

/** The rows, or elements, that an aggregate groups. */
export function aggregateInput(source: AggregateSource, writer: StatementWriter, parents?: ParentRows): FilteredRows {
  const rows = unnestedRows(rowsOf(source.input, writer, parents), source.unnest ?? []);
  return source.where ? { ...rows, conditions: [...rows.conditions, predicateSql(source.where, rows.scope)] } : rows;
}

export function groupKeySql(key: GroupKey, scope: ExpressionScope): ReturnType<Dialect['groupKey']> {
  const sql = withoutMinusZero(expressionSql(key.column, scope), key.output);
  return scope.dialect.groupKey(key.exact ? scope.dialect.uncollated(sql) : sql, key, scope.bind);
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

export function measureSql(measure: Measure, scope: ExpressionScope): string {
  const { column, where } = measure;
  const given = (sql: string): string => (where ? `CASE WHEN ${predicateSql(where, scope)} THEN ${sql} END` : sql);
  const count = measure.weight && `CAST(COALESCE(SUM(${given(expressionSql(measure.weight, scope))}), 0) AS BIGINT)`;
  if (!column) return count ?? `COUNT(${where ? given('1') : '*'})`;
  if (measure.function === 'COUNT') return `COUNT(${given(expressionSql(column, scope))})`;
  if (isCount(measure)) return `COUNT(DISTINCT ${given(comparableSql(column, scope))})`;
  const sql = scope.dialect.measure(given(expressionSql(column, scope)), column.type, measure, count);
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
