import type { TableInfo } from './catalog.ts';
import type { Field, ValueType } from './field.ts';
import type { Shape } from './shape.ts';
import type { Cell } from './values/cell.ts';

/** The fields that lead to a value, outermost first. Empty for the element of a scalar list. */
export type FieldPath = readonly Field[];

/** A value in scope. */
export interface Column {
  readonly fieldPath: FieldPath;
  readonly type: ValueType;
}

/** One value of each row, with BigQuery's meaning whichever engine works it out. `expression.ts` builds them. */
export type Expression =
  | Column
  | FunctionCall
  | Over
  | { readonly kind: 'literal'; readonly type: ValueType; readonly value: Cell }
  | {
      readonly kind: 'case';
      readonly type: ValueType;
      readonly branches: readonly { readonly when: Predicate; readonly value: Expression }[];
      readonly otherwise?: Expression;
    }
  /** `member` of the first element of `list` that passes `where`. Both are relative to the element. */
  | {
      readonly kind: 'element';
      readonly type: ValueType;
      readonly list: Column;
      readonly where: Predicate;
      readonly member: Column;
    }
  /** Fails the statement, where it is reached. */
  | { readonly kind: 'refusal'; readonly type: ValueType; readonly limit: RunTimeLimit };

/** Limits that only the rows can show to be passed. */
export type RunTimeLimit = 'fill' | 'span';

export type ScalarFunction =
  /** Both operands have the result's type. Division by zero is NULL. */
  | ('+' | '-' | '*' | '/')
  /** Of two INT64s, rounded towards zero. */
  | 'DIV'
  /** What that division leaves, with the sign of the first. */
  | 'MOD'
  /** Text is counted in code points, from 1. SUBSTR takes no negative number. */
  | ('LENGTH' | 'SUBSTR' | 'STRPOS' | 'CONCAT')
  /** The greatest multiple of the second argument, which is positive, that is at most the first. Not for FLOAT64. */
  | 'FLOOR_TO'
  | ('ABS' | 'FLOOR' | 'COALESCE')
  /** Between numbers, between DATE and DATETIME, or from BOOL or INT64 to INT64 or STRING. */
  | 'CAST'
  /** The value that the one group of a regular expression finds in a text, or NULL. */
  | 'PARSE'
  /** The text of the scalar at a JSON path, or NULL. */
  | 'JSON_VALUE'
  /** A list of the arguments that are not NULL. */
  | 'LIST'
  /** The DATETIME of a TIMESTAMP in `timeZone`, and the first TIMESTAMP of a DATETIME. */
  | ('LOCAL' | 'INSTANT')
  /** The part `unit` of a DATETIME or a TIME. */
  | 'EXTRACT'
  /** A DATETIME plus a number of `unit`s, and how many of them have begun since 1970. */
  | ('ADD' | 'SINCE_EPOCH');

export interface FunctionCall {
  readonly kind: 'call';
  readonly type: ValueType;
  readonly name: ScalarFunction;
  readonly args: readonly Expression[];
  readonly unit?: TimePart | 'YEAR' | 'MINUTE' | 'MICROSECOND';
  /** As in a GroupKey. */
  readonly timeZone?: string;
}

/** A window function. It can stand only in a projection. */
export interface Over {
  readonly kind: 'over';
  readonly type: ValueType;
  readonly name: 'ROW_NUMBER' | 'COUNT' | 'SUM' | 'MAX';
  readonly args: readonly Expression[];
  readonly partitionBy: readonly Expression[];
  readonly orderBy: readonly SortKey[];
  /** Takes only rows whose one INT64 sort key is at most this far below the row's own. */
  readonly preceding?: number;
}

export type Comparison = '=' | '<>' | '<' | '<=' | '>' | '>=';
/** The results of comparing a value with the operand (-1 less, 0 equal, 1 greater) that pass each operator. */
export const PASSING_ORDERS: Record<Comparison, readonly number[]> = {
  '=': [0],
  '<>': [-1, 1],
  '<': [-1],
  '<=': [-1, 0],
  '>': [1],
  '>=': [0, 1],
};

export type TextMatch = 'contains' | 'startsWith' | 'endsWith' | 'like';

/**
 * Makes a test of text ignore any collation. It says where the column comes from: the catalog may declare a stored
 * column's collation, but cannot be relied on for that of a view, a wildcard or a SELECT.
 */
export type Exact = 'stored' | 'derived';

interface ValueTest {
  readonly column: Column;
  readonly ignoreCase?: boolean;
  readonly exact?: Exact;
}

/** A condition with BigQuery's meaning, whichever engine runs it. Its values are never null. */
export type Predicate =
  | (ValueTest & { readonly kind: 'compare'; readonly operator: Comparison; readonly value: Cell })
  | (ValueTest & { readonly kind: 'in'; readonly values: readonly Cell[] })
  | (ValueTest & { readonly kind: 'match'; readonly how: TextMatch; readonly text: string })
  | { readonly kind: 'isNull' | 'isNaN'; readonly column: Column }
  /** Columns inside `test` are relative to the element. */
  | { readonly kind: 'any' | 'all'; readonly column: Column; readonly test: Predicate }
  /** The one column inside `test` has an empty path, and stands for `value`. */
  | { readonly kind: 'computed'; readonly value: Expression; readonly test: Predicate }
  /** With no parts, `and` is true and `or` is false. */
  | { readonly kind: 'and' | 'or'; readonly parts: readonly Predicate[] }
  /** `fails` is also true where `part` is NULL. */
  | { readonly kind: 'not' | 'fails'; readonly part: Predicate }
  /** Some row of `rows` is linked to this one. Never NULL, and never inside `any` or `all`. */
  | { readonly kind: 'related'; readonly on: JoinColumns; readonly rows: Select };

/** Pairs of columns that must be equal. A NULL matches nothing. */
export type JoinColumns = readonly { readonly parent: Column; readonly child: Column }[];

export interface SortKey {
  readonly column: Column;
  readonly descending: boolean;
  readonly nullsFirst: boolean;
}

export interface Param {
  /** Absent for a positional parameter. */
  readonly name?: string;
  readonly type: ValueType;
  readonly value: Cell;
}

export interface TableSource {
  readonly kind: 'table';
  readonly table: TableInfo;
  /** A TIMESTAMP cell. */
  readonly asOf?: string;
  /** A caller's predicate in the project's own SQL. The connector checks it before it is compiled. */
  readonly restriction?: string;
  /** Columns that the operator says are unique together. They win over a declared key. */
  readonly key?: readonly string[];
}

/** An operator's own SELECT, in the project's own SQL. */
export interface SqlSource {
  readonly kind: 'sql';
  /** The name that it is exposed and granted under. */
  readonly name: string;
  readonly project: string;
  readonly sql: string;
  /** Each has a name. */
  readonly params: readonly Param[];
  /** All of its columns, in order, as `explain` gives them for the same text as a Statement. */
  readonly fields: readonly Field[];
  readonly key?: readonly string[];
}

export interface ComputedColumn {
  readonly field: Field;
  /** An operator's expression over one row of the table, in the project's own SQL. */
  readonly sql: string;
}

/** The columns of `input`'s table and some more, for the rows that pass `input.where`. */
export interface ComputedSource {
  readonly kind: 'computed';
  /** Only its `from`, a table, and its `where` count. */
  readonly input: Select;
  readonly columns: readonly ComputedColumn[];
}

export const TIME_BUCKETS = ['MINUTE', 'HOUR', 'DAY', 'WEEK', 'ISOWEEK', 'MONTH', 'QUARTER', 'YEAR'] as const;
export type TimeBucket = (typeof TIME_BUCKETS)[number];

export const TIME_PARTS = ['HOUR', 'DAYOFWEEK', 'DAY', 'ISOWEEK', 'MONTH', 'QUARTER'] as const;
export type TimePart = (typeof TIME_PARTS)[number];

export interface GroupKey {
  readonly output: Field;
  readonly column: Expression;
  readonly bucket?: TimeBucket;
  /** For a TIMESTAMP: a zone's name, or an offset such as +05:30. Absent for UTC. */
  readonly timeZone?: string;
  /** For a STRING: texts that differ make different groups, whatever the column's collation. */
  readonly exact?: boolean;
}

export const MEASURE_FUNCTIONS = [
  'COUNT',
  'COUNT_DISTINCT',
  'SUM',
  'AVG',
  'MIN',
  'MAX',
  'STDDEV',
  'APPROX_QUANTILE',
] as const;
export type MeasureFunction = (typeof MEASURE_FUNCTIONS)[number];

export interface Measure {
  /** A rollup keeps a SUM of INT64 as NUMERIC, so that it cannot overflow, and its readers sum that as INT64. */
  readonly output: Field;
  readonly function: MeasureFunction;
  /** Absent for a count of rows. */
  readonly column?: Expression;
  /** The quantile, as `part` out of `parts`. */
  readonly quantile?: { readonly part: number; readonly parts: number };
  readonly where?: Predicate;
  /**
   * For a COUNT or an AVG of rows that are groups themselves, which only DuckDB reads: how many values each row stands
   * for. The `column` of such an AVG holds their sum.
   */
  readonly weight?: Column;
}

/** One row for each group of `input`'s rows. Its fields are the outputs of its keys and measures. */
export interface AggregateSource {
  readonly kind: 'aggregate';
  /** Only its `from` and `where` count. */
  readonly input: Select;
  /** The path to a list whose elements are grouped. In the columns below, each list on it stands for its element. */
  readonly unnest?: readonly Field[];
  /** Applies to the elements, after `unnest`. */
  readonly where?: Predicate;
  readonly keys: readonly GroupKey[];
  readonly measures: readonly Measure[];
}

export interface OutputColumn {
  readonly output: Field;
  readonly value: Expression;
}

/** One row for each of `input`'s, with only these columns. Here and below, only an input's `from` and `where` count. */
export interface ProjectSource {
  readonly kind: 'project';
  readonly input: Select;
  readonly columns: readonly OutputColumn[];
  /** Where the rows are groups: the columns that tell them apart. */
  readonly key?: readonly Field[];
  /** For nested groups: the columns that hold the child's side of the link. Without them, `input` is an aggregate. */
  readonly links?: readonly Field[];
  /** Projections with the same name under one outermost projection are the same, and are written once. */
  readonly sharedAs?: string;
}

/** Each row of `input`, with more columns that are worked out from that row alone. Its key stays the key. */
export interface DerivedSource {
  readonly kind: 'derived';
  readonly input: Select;
  readonly columns: readonly OutputColumn[];
}

/** Each row of `input`, with the columns of its match among `rows` as a struct called `name`. They are NULL if it has none. */
export interface JoinSource {
  readonly kind: 'join';
  readonly input: Select;
  readonly name: string;
  readonly rows: Select;
  /** With no pairs, `rows` is exactly one row. */
  readonly on: JoinColumns;
  /** A relation fails on a second match. Groups cannot have one, and their NULLs and NaNs match. */
  readonly to: 'relation' | 'groups';
}

/** The rows of all the Selects, whose `fields` are matched by position. */
export interface UnionSource {
  readonly kind: 'union';
  readonly input: Select;
  readonly others: readonly Select[];
}

/** Each row of `input`, `count` times, numbered from 0 in the INT64 column `output`. */
export interface SeriesSource {
  readonly kind: 'series';
  readonly input: Select;
  readonly output: Field;
  readonly count: Expression;
}

/** Rows of another source, nested in each row of a Select as one of its fields. */
export interface Nested {
  /** That field's name. It is a STRUCT of `rows.fields`, repeated where `many`. */
  readonly name: string;
  /** Where `rows` reads an aggregate, the child columns are those of its input, and each parent is grouped apart. */
  readonly on: JoinColumns;
  readonly rows: Select;
  /** If not, the first match in `rows`' order, or NULL. */
  readonly many: boolean;
  /** The most rows for one parent. */
  readonly first?: number;
}

/** What a Select reads from. Every kind of source presents a list of fields and perhaps a unique key. */
export type Source =
  | BaseSource
  | ComputedSource
  | DerivedSource
  | AggregateSource
  | ProjectSource
  | JoinSource
  | UnionSource
  | SeriesSource;

/** Where rows come from in the end. */
export type BaseSource = TableSource | SqlSource;

/** The portable read: a projection, a filter and an order over one source. */
export interface Select {
  readonly kind: 'select';
  readonly from: Source;
  /** The result's columns: the source's, with structs cut down to the members wanted, and one for each of `nested`. */
  readonly fields: readonly Field[];
  readonly nested?: readonly Nested[];
  readonly where?: Predicate;
  readonly orderBy: readonly SortKey[];
  /** How rows are written. By default each field goes under its own name. */
  readonly shape?: Shape;
}

/** A caller's text in the project's own SQL. */
export interface Statement {
  readonly kind: 'statement';
  readonly project: string;
  readonly sql: string;
  readonly params: readonly Param[];
  readonly defaultDataset?: string;
  readonly useLegacySql?: boolean;
}

/** A read. Plans are plain data, so they can be compared, hashed and stored. */
export type Plan = Select | Statement;

export function columnOf(...fieldPath: [...Field[], Field]): Column {
  return { fieldPath, type: fieldPath[fieldPath.length - 1] as Field };
}

/** The conditions that must all hold, with nested ANDs opened. The opposite of `allOf`. */
export function conditionsOf(where: Predicate | undefined): Predicate[] {
  if (where?.kind === 'and') return where.parts.flatMap(conditionsOf);
  return where ? [where] : [];
}

export function allOf(...parts: (Predicate | undefined)[]): Predicate | undefined {
  const given = parts.filter((part) => part !== undefined);
  return given.length > 1 ? { kind: 'and', parts: given } : given[0];
}
