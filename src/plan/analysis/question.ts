import { microsOf, tickOf, type TimeRange } from '../calendar.ts';
import { arithmetic, call, isColumn, literal } from '../expression.ts';
import type { Field } from '../field.ts';
import { columnPath } from '../inspect.ts';
import {
  conditionsOf,
  type AggregateSource,
  type Column,
  type Expression,
  type GroupKey,
  type Measure,
  type OutputColumn,
  type Predicate,
  type TimeBucket,
  type TimePart,
} from '../plan.ts';
import type { Cell } from '../values/cell.ts';

/** An aggregate that one GROUP BY cannot answer, with its names bound. */
export interface Question {
  readonly where?: Predicate;
  /** The first `links` of them join nested groups to their parents. They are never merged, and never shown. */
  readonly keys: readonly AnalysisKey[];
  readonly links: number;
  readonly measures: readonly FramedMeasure[];
  /** The columns after the keys, as expressions of the outputs of `measures`. */
  readonly outputs: readonly OutputColumn[];
  readonly totals: boolean;
  /** The zone of the filter's `within`, if it has one. */
  readonly timeZone?: string;
  readonly partitionedBy?: Column;
  /** Groups the table's rows. */
  group(where: Predicate | undefined, keys: readonly GroupKey[], measures: readonly Measure[]): AggregateSource;
}

export interface AnalysisKey {
  readonly key: GroupKey;
  /** What `across`, `totalOf` and `restOf` call it. */
  readonly label: string;
  /** The value before any bucket, part or bin, and its zone. */
  readonly subject: Expression;
  readonly timeZone?: string;
  readonly part?: TimePart;
  readonly bin?: Cell;
  readonly fill?: boolean;
  /** `by` is an expression of the outputs of measures. */
  readonly top?: { readonly first: number; readonly by: Expression };
}

/** A measure, and which rows it takes for a group if not the group's own. */
export interface FramedMeasure {
  readonly measure: Measure;
  readonly window?: { readonly last?: number; readonly toDate?: TimeBucket };
  readonly shift?: {
    readonly by: number;
    readonly unit: TimeBucket;
    readonly timeZone?: string;
    readonly column?: Column;
  };
  /** The positions of keys to ignore. */
  readonly across: readonly number[];
  /** For a column of a related table: the link, so that each related row counts once in a group. */
  readonly per?: readonly Column[];
}

/** No name that a client gives can start with $. */
export function internal(name: string, { type }: Pick<Field, 'type'>): Field {
  return { name: `$${name}`, type, mode: 'NULLABLE' };
}

export function isSameValue(a: Expression, b: Expression): boolean {
  return isColumn(a) && isColumn(b) ? columnPath(a) === columnPath(b) : JSON.stringify(a) === JSON.stringify(b);
}

type BoundTest = Extract<Predicate, { kind: 'compare' }>;

/** Splits a filter into the bounds that it sets on a value, and all its other conditions. */
export function boundsOn(
  value: Expression,
  where: Predicate | undefined,
): { bounds: BoundTest[]; others: Predicate[] } {
  const bounds: BoundTest[] = [];
  const others: Predicate[] = [];
  for (const condition of conditionsOf(where)) {
    const [subject, test] =
      condition.kind === 'computed'
        ? [condition.value, condition.test]
        : ['column' in condition && condition.column, condition];
    if (subject && test.kind === 'compare' && test.operator !== '<>' && isSameValue(subject, value)) bounds.push(test);
    else others.push(condition);
  }
  return { bounds, others };
}

export function timeRangeOf(time: Expression, where: Predicate | undefined): TimeRange {
  let start: bigint | undefined;
  let end: bigint | undefined;
  for (const { operator, value } of boundsOn(time, where).bounds) {
    const at = microsOf(value as string);
    const next = at + tickOf(time.type.type);
    const [from, to] = [operator === '>' ? next : at, operator === '<' ? at : next];
    if (operator[0] !== '<' && (start === undefined || from > start)) start = from;
    if (operator[0] !== '>' && (end === undefined || to < end)) end = to;
  }
  return { start, end };
}

/** The lower edge of a number's bin. */
export function binOf(value: Expression, width: Cell): Expression {
  const { type } = value.type;
  if (type === 'NUMERIC') {
    // With no more digits than it needs, DuckDB can work in a narrow column's own 64 bits.
    const [whole = '', fraction = ''] = (width as string).split('.');
    const digits = { precision: whole.length + fraction.length, scale: fraction.length };
    return call('FLOOR_TO', type, [
      value,
      { kind: 'literal', value: width, type: { type, mode: 'NULLABLE', ...digits } },
    ]);
  }
  if (type !== 'FLOAT64') return call('FLOOR_TO', type, [value, literal(width, type)]);
  // A width of 0.1 is taken as 1/10, so that its edges are 0.3 and not 0.30000000000000004.
  const scale = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].find(
    (power) => Math.round(Number(width) * power) / power === Number(width),
  );
  const [units, power] = (scale ? [Math.round(Number(width) * scale), scale] : [Number(width), 1]).map((number) =>
    literal(number, type),
  ) as [Expression, Expression];
  const count = call('FLOOR', type, [arithmetic('/', arithmetic('*', value, power), units)]);
  return arithmetic('/', arithmetic('*', count, units), power);
}
