import { GadwallError } from '../errors.ts';
import { scalar, type Field, type ValueType } from '../plan/field.ts';
import { limitMark } from '../plan/run-time-limits.ts';
import type { Column, Expression, Over, Predicate, SortKey } from '../plan/plan.ts';
import { spelledOutList, type Bind, type Dialect } from './dialect.ts';

/** Where an expression is being written. */
export interface ExpressionScope {
  readonly dialect: Dialect;
  readonly bind: Bind;
  /** A table's alias or a list's element. Absent where columns stand bare. */
  readonly base?: string;
  /** How many lists deep `base` lies. At 0 it is a table. */
  readonly depth: number;
  /** SQL for the first `length` fields of a path, where they are not simply a column of `base`. */
  readonly named?: (fieldPath: readonly Field[]) => { sql: string; length: number } | undefined;
  /** Absent where there can be no subquery. */
  readonly related?: (test: PredicateOf<'related'>, scope: ExpressionScope) => string;
}

export function columnSql({ fieldPath }: Column, { dialect, base, depth, named }: ExpressionScope): string {
  const head = depth === 0 ? named?.(fieldPath) : undefined;
  let sql = head?.sql ?? base ?? '';
  let parent: ValueType | undefined = depth > 0 ? scalar('STRUCT') : head && fieldPath[head.length - 1];
  for (const field of head ? fieldPath.slice(head.length) : fieldPath) {
    sql = parent ? dialect.member(sql, parent, field) : `${base ? `${base}.` : ''}${dialect.quote(field.name)}`;
    parent = field;
  }
  return sql;
}

/** The SQL can stand as an operand with no brackets around it. */
export function expressionSql(expression: Expression, scope: ExpressionScope): string {
  if ('fieldPath' in expression) return columnSql(expression, scope);
  const { dialect, bind } = scope;
  const inner = (part: Expression): string => expressionSql(part, scope);
  switch (expression.kind) {
    case 'literal':
      return bind(expression.value, expression.type);
    case 'call':
      return dialect.call(expression, expression.args.map(inner), bind);
    case 'case': {
      const { branches, otherwise } = expression;
      const parts = branches.map(({ when, value }) => `WHEN ${predicateSql(when, scope)} THEN ${inner(value)}`);
      return `CASE ${parts.join(' ')}${otherwise ? ` ELSE ${inner(otherwise)}` : ''} END`;
    }
    case 'element': {
      const depth = scope.depth + 1;
      return dialect.firstElement(
        inner(expression.list),
        depth,
        (base) => predicateSql(expression.where, { ...scope, base, depth }),
        (base) => columnSql(expression.member, { ...scope, base, depth }),
      );
    }
    case 'over':
      return overSql(expression, scope);
    case 'refusal':
      return `ERROR('${limitMark(expression.limit)}')`;
  }
}

function overSql({ name, args, type, partitionBy, orderBy, preceding }: Over, scope: ExpressionScope): string {
  const { dialect } = scope;
  const keys = partitionBy.map((key) => dialect.partitionKey(expressionSql(key, scope), key.type));
  // A RANGE takes no word on NULLs.
  const order =
    preceding === undefined
      ? orderSql(orderBy, dialect, ({ column }) => columnSql(column, scope))
      : ` ORDER BY ${columnSql((orderBy[0] as SortKey).column, scope)} RANGE BETWEEN ${preceding} PRECEDING AND CURRENT ROW`;
  const values = args.map((arg) => expressionSql(arg, scope)).join(', ') || (name === 'COUNT' ? '*' : '');
  const sql = `${name}(${values}) OVER (${keys.length > 0 ? `PARTITION BY ${keys.join(', ')}` : ''}${order})`;
  // DuckDB's sums are wider than their values.
  return name === 'SUM' ? dialect.call({ kind: 'call', name: 'CAST', args: [], type }, [sql], scope.bind) : sql;
}

/** Columns are never wrapped in a cast, so partition pruning holds. */
export function predicateSql(predicate: Predicate, scope: ExpressionScope): string {
  const { dialect } = scope;
  switch (predicate.kind) {
    case 'and':
    case 'or': {
      if (predicate.parts.length === 0) return predicate.kind === 'and' ? 'TRUE' : 'FALSE';
      const parts = predicate.parts.map((part) => predicateSql(part, scope));
      return `(${parts.join(` ${predicate.kind.toUpperCase()} `)})`;
    }
    case 'not':
      return `NOT (${predicateSql(predicate.part, scope)})`;
    case 'fails':
      return `(${predicateSql(predicate.part, scope)}) IS NOT TRUE`;
    case 'related':
      if (scope.related && scope.depth === 0) return scope.related(predicate, scope);
      throw new GadwallError('UNSUPPORTED', 'A relation can filter only the rows of a read.');
    case 'isNull':
      return `${columnSql(predicate.column, scope)} IS NULL`;
    case 'isNaN':
      return dialect.isNaN(columnSql(predicate.column, scope));
    case 'computed':
      return predicateSql(predicate.test, {
        ...scope,
        base: expressionSql(predicate.value, scope),
        depth: scope.depth + 1,
      });
    case 'any':
    case 'all': {
      const depth = scope.depth + 1;
      const found = dialect.anyElement(columnSql(predicate.column, scope), depth, (base) => {
        const test = predicateSql(predicate.test, { ...scope, base, depth });
        return predicate.kind === 'any' ? test : `(${test}) IS NOT TRUE`;
      });
      return predicate.kind === 'any' ? found : `NOT ${found}`;
    }
    case 'compare':
    case 'in': {
      const sqlOf = (test: PredicateOf<'compare' | 'in'>): string =>
        test.kind === 'in' ? membershipSql(test, scope) : comparisonSql(test, scope);
      const isEquality = !predicate.ignoreCase && (predicate.kind === 'in' || predicate.operator === '=');
      // Equal texts are equal under any collation, and BigQuery prunes by the bare column.
      return isEquality && dialect.declaresCollation && dropsCollation(predicate, scope)
        ? `(${sqlOf({ ...predicate, exact: undefined })} AND ${sqlOf(predicate)})`
        : sqlOf(predicate);
    }
    case 'match':
      return matchSql(predicate, scope);
  }
}

export type PredicateOf<Kind extends Predicate['kind']> = Extract<Predicate, { kind: Kind }>;

function dropsCollation(
  { column, exact }: PredicateOf<'compare' | 'in' | 'match'>,
  { dialect }: ExpressionScope,
): boolean {
  if (exact !== 'stored') return exact === 'derived';
  return !dialect.declaresCollation || isCollated(column);
}

function isCollated({ fieldPath, type }: Column): boolean {
  return [...fieldPath, type as Field].some(({ collation }) => collation);
}

function subjectSql(test: PredicateOf<'compare' | 'in' | 'match'>, scope: ExpressionScope): string {
  const sql = columnSql(test.column, scope);
  return dropsCollation(test, scope) ? scope.dialect.uncollated(sql) : sql;
}

/** Prepares either side of a test. */
function sideOf(
  { column, ignoreCase }: PredicateOf<'compare' | 'in' | 'match'>,
  { dialect }: ExpressionScope,
): (sql: string) => string {
  // The engines lower these two letters differently.
  if (ignoreCase) return (sql) => `REPLACE(LOWER(REPLACE(${sql}, 'İ', 'i')), 'ς', 'σ')`;
  return (sql) => dialect.comparable(sql, column.type);
}

function comparisonSql(test: PredicateOf<'compare'>, scope: ExpressionScope): string {
  const { column, operator, value } = test;
  const side = sideOf(test, scope);
  const sql = side(subjectSql(test, scope));
  const guardsNaN = column.type.type === 'FLOAT64' && scope.dialect.nanIsLargest;
  // Beside NaN only <> holds; comparing the column with itself keeps NULL as NULL.
  if (guardsNaN && value === 'NaN') return `${sql} ${operator === '<>' ? '=' : '<>'} ${sql}`;
  const comparison = `${sql} ${operator} ${side(scope.bind(value, scalar(column.type.type)))}`;
  return guardsNaN && operator[0] === '>' ? `(${comparison} AND NOT ${scope.dialect.isNaN(sql)})` : comparison;
}

const MAX_COLLATED_PARAMETERS = 1000;

function membershipSql(test: PredicateOf<'in'>, scope: ExpressionScope): string {
  const { column } = test;
  if (test.values.length === 0) return 'FALSE';
  const values = column.type.type === 'FLOAT64' ? test.values.filter((value) => value !== 'NaN') : test.values;
  if (values.length === 0) return comparisonSql({ kind: 'compare', column, operator: '=', value: 'NaN' }, scope);
  const map = sideOf(test, scope);
  const context = { bind: scope.bind, depth: scope.depth, map };
  const [subject, type] = [map(subjectSql(test, scope)), scalar(column.type.type)];
  if (!scope.dialect.declaresCollation || !isCollated(column) || dropsCollation(test, scope))
    return scope.dialect.inList(subject, values, type, context);
  // BigQuery's IN UNNEST refuses collated text. Mapping the values makes a list too long to spell out a subquery.
  return values.length <= MAX_COLLATED_PARAMETERS
    ? spelledOutList(subject, values, type, context)
    : scope.dialect.inList(subject, values, type, { ...context, map: (sql) => map(`CAST(${sql} AS STRING)`) });
}

function matchSql(test: PredicateOf<'match'>, scope: ExpressionScope): string {
  const side = sideOf(test, scope);
  const sql = side(subjectSql(test, scope));
  const text = side(scope.bind(test.text, scalar('STRING')));
  switch (test.how) {
    case 'contains':
      return `STRPOS(${sql}, ${text}) > 0`;
    case 'startsWith':
      return `STARTS_WITH(${sql}, ${text})`;
    case 'endsWith':
      return `ENDS_WITH(${sql}, ${text})`;
    case 'like':
      return `${sql} LIKE ${text}${scope.dialect.likeEscape}`;
  }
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
