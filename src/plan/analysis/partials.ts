import { bucketNumber, bucketNumberOf, bucketStart, inRange, isSubDaily, type TimeRange } from '../calendar.ts';
import { cast, compared, isNull, kept, literal, outputOf, project, rowsFrom, when } from '../expression.ts';
import type { Field } from '../field.ts';
import { sourceFields } from '../inspect.ts';
import {
  allOf,
  columnOf,
  type AggregateSource,
  type Expression,
  type GroupKey,
  type Measure,
  type MeasureFunction,
  type OutputColumn,
  type Predicate,
  type ProjectSource,
  type Select,
  type Source,
} from '../plan.ts';
import { internal, type FramedMeasure, type Question } from './question.ts';
import { merged, rangeOf, timeAxisOf, type TimeAxis } from './time-frames.ts';

// The table is grouped once, as finely as any part of the question needs, and all the rest is made from those groups.
// They lose nothing: a count or a sum is kept as a partial result, and a value that is counted distinctly, or that goes
// into a quantile, is kept as one more key.

/** Where the finest groups hold what a measure needs. */
export interface Held {
  readonly value: Field;
  /** For an average, the count beside its sum. For a value that is a key, how many rows have it. */
  readonly count?: Field;
  readonly isKey: boolean;
  readonly per: readonly Field[];
}

export interface Partials {
  readonly question: Question;
  readonly axis?: TimeAxis;
  readonly rows: ProjectSource;
  /** The columns of each key: its value, or its bucket's number, and once `top` is applied whether it is the rest. */
  readonly keys: readonly (readonly [value: Field, isRest?: Field])[];
  readonly held: ReadonlyMap<FramedMeasure, Held>;
  /** For each filled part, by its key's position: the first and the last time in a group. */
  readonly times: ReadonlyMap<number, readonly [Field, Field]>;
  /** Columns that say whether a group lies in some range of time. */
  readonly flags: readonly Field[];
  /** The only key besides the question's own, if there is one and no two groups have been put together. */
  readonly onlyValue?: Field;
  /** Whether the question's own keys tell the rows apart, so that grouping by all of them again would change nothing. */
  readonly isUnique: boolean;
  /** Picks the groups of one of the ranges that the measures read. By default, those that the filter asks for. */
  within(range?: TimeRange): Predicate | undefined;
}

const rangeId = ({ start, end }: TimeRange): string => `${start} ${end}`;

export function isNumbered({ keys }: Question, position: number, axis: TimeAxis | undefined): boolean {
  return keys[position]?.key.bucket !== undefined && (keys[position].fill === true || position === axis?.position);
}

export function partialsOf(question: Question): Partials {
  const axis = timeAxisOf(question);
  const values = new Map<string, GroupKey>();
  const partials = new Map<string, Measure>();
  const keyFor = (column: Expression): Field => {
    const id = JSON.stringify(column);
    if (!values.has(id)) values.set(id, { output: internal(`value${values.size}`, column.type), column });
    return (values.get(id) as GroupKey).output;
  };
  const partial = (name: MeasureFunction, column?: Expression, where?: Predicate, as: string = ''): Field => {
    const id = JSON.stringify([name, column, where]);
    const type = column && name !== 'COUNT' ? column.type.type : 'INT64';
    // An overflow is reported under this name.
    const output: Field = { name: `${as}$partial${partials.size}`, type, mode: 'NULLABLE' };
    if (!partials.has(id)) partials.set(id, { output, function: name, column, where });
    return (partials.get(id) as Measure).output;
  };
  const hold = ({ measure: { function: name, column, where, output }, per = [] }: FramedMeasure): Held => {
    if (column && (per.length > 0 || name === 'COUNT_DISTINCT' || name === 'STDDEV' || name === 'APPROX_QUANTILE')) {
      const counted = name === 'COUNT' ? when({ kind: 'not', part: isNull(column) }, literal(true, 'BOOL')) : column;
      const count = per.length === 0 && name !== 'COUNT_DISTINCT' ? partial('COUNT') : undefined;
      return { value: keyFor(where ? when(where, counted) : counted), count, isKey: true, per: per.map(keyFor) };
    }
    if (name !== 'AVG') return { value: partial(name, column, where, output.name), isKey: false, per: [] };
    const sum = partial('SUM', cast(column as Expression, output.type), where, output.name);
    return { value: sum, count: partial('COUNT', column, where), isKey: false, per: [] };
  };
  const held = new Map(question.measures.map((measure) => [measure, hold(measure)]));
  const times = new Map(
    question.keys.flatMap(({ part, fill, subject }, position) =>
      part && fill ? [[position, [partial('MIN', subject), partial('MAX', subject)]] as const] : [],
    ),
  );
  // A projection needs a column, and a GROUP BY with no keys needs a measure.
  if (partials.size + values.size === 0) partial('COUNT');

  const isFine = values.size > 0;
  const columns: OutputColumn[] = [];
  const keys = question.keys.map(({ key, subject, timeZone }, position): GroupKey => {
    const { bucket } = key;
    const output = internal(`key${position}`, key.output);
    if (!bucket || !isNumbered(question, position, axis)) return (columns.push(kept(output)), { ...key, output });
    if (!isFine && !isSubDaily(bucket)) {
      // Grouped by the plain bucket, which a rollup can serve.
      columns.push(outputOf(output.name, bucketNumberOf(columnOf(output), bucket, timeZone)));
      return { ...key, output };
    }
    const number = { ...output, type: 'INT64' } as const;
    columns.push(kept(number));
    return { output: number, column: bucketNumberOf(subject, bucket, timeZone) };
  });

  const ranges = new Map(rangesOf(question, axis).map((range) => [rangeId(range), range]));
  const tests = new Map<string, Predicate>();
  const flags: Field[] = [];
  let { where } = question;
  if (axis && ranges.size > 1) {
    for (const [id, range] of ranges) {
      const byNumber = numberTest(range, axis, columns[axis.position ?? -1]?.output);
      if (!byNumber) flags.push(keyFor(when(inRange(axis.subject, range), literal(true, 'BOOL'))));
      tests.set(id, byNumber ?? compared(columnOf(flags.at(-1) as Field), '=', true));
    }
    const parts = merged([...ranges.values()]);
    // The outer bounds add nothing to the meaning, but an engine skips blocks by them.
    const outer = inRange(axis.subject, { start: parts[0]?.start, end: parts.at(-1)?.end });
    const each: Predicate = { kind: 'or', parts: parts.map((range) => inRange(axis.subject, range)) };
    where = allOf(...axis.others, outer, parts.length > 1 ? each : undefined);
  }

  const groups = question.group(where, [...keys, ...values.values()], [...partials.values()]);
  const more = [...values.values(), ...partials.values()].map(({ output }) => kept(output));
  return {
    question,
    axis,
    rows: { ...project(rowsFrom(groups), [...columns, ...more]), sharedAs: 'partials' },
    keys: columns.map(({ output }) => [output]),
    held,
    times,
    flags,
    onlyValue: values.size === 1 ? more[0]?.output : undefined,
    isUnique: values.size === 0,
    within: (range = axis?.range) => range && tests.get(rangeId(range)),
  };
}

function rangesOf({ measures, totals }: Question, axis: TimeAxis | undefined): TimeRange[] {
  if (!axis) return [];
  return [
    axis.range,
    ...measures.flatMap((measure) => [true, !totals].map((hasBuckets) => rangeOf(measure, axis, hasBuckets))),
  ];
}

/** A range of whole buckets can be told from their numbers. */
function numberTest(
  { start, end }: TimeRange,
  { bucket, timeZone }: TimeAxis,
  key: Field | undefined,
): Predicate | undefined {
  if (!bucket || !key) return undefined;
  const parts: Predicate[] = [];
  for (const [operator, time] of [
    ['>=', start],
    ['<', end],
  ] as const) {
    if (time === undefined) continue;
    const number = bucketNumber(time, bucket, timeZone);
    if (bucketStart(number, bucket, timeZone) !== time) return undefined;
    parts.push(compared(columnOf(key), operator, String(number)));
  }
  return { kind: 'and', parts };
}

/** The columns of the keys at these positions. */
export function keyFields({ keys }: Partials, positions: readonly number[]): Field[] {
  return positions.flatMap((position) => keys[position] as readonly Field[]);
}

/** Groups rows by some of their columns. */
export function grouped(input: Select, keys: readonly Field[], measures: readonly Measure[] = []): AggregateSource {
  return { kind: 'aggregate', input, keys: keys.map((output) => ({ output, column: columnOf(output) })), measures };
}

/** The rows of all the inputs, with these columns. `changes` gives those that an input lacks or has otherwise. */
export function united(
  fields: readonly Field[],
  ...parts: readonly (readonly [Select, changes?: (field: Field) => Expression | undefined])[]
): Source {
  const [input, ...others] = parts.map(([rows, changes]): Select => {
    const columns = fields.map((output) => ({ output, value: changes?.(output) ?? columnOf(output) }));
    return { ...rowsFrom(project(rows, columns)), fields };
  });
  return { kind: 'union', input: input as Select, others };
}

/** All the columns of some rows, with these added or replaced. */
export function extended(input: Select, columns: readonly OutputColumn[]): ProjectSource {
  const stay = sourceFields(input.from).filter(
    ({ name, type }) => type !== 'STRUCT' && !columns.some(({ output }) => output.name === name),
  );
  return project(input, [...stay.map(kept), ...columns]);
}

/** A column of the groups that were joined on under `name`. */
export function joinedColumn(name: string, field: Field): Expression {
  return columnOf({ name, type: 'STRUCT', mode: 'NULLABLE' }, field);
}

export function joinGroups(
  input: Source,
  name: string,
  rows: Select,
  keys: readonly Field[],
  parentOf: (key: Field) => Field = (key) => key,
): Source {
  const on = keys.map((key) => ({ parent: columnOf(parentOf(key)), child: columnOf(key) }));
  return { kind: 'join', input: rowsFrom(input), name, rows, on, to: 'groups' };
}
