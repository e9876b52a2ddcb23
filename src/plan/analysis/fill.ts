import { badInput } from '../../errors.ts';
import { bucketNumber, bucketNumberOf, bucketStartOf, partOf, plus } from '../calendar.ts';
import {
  arithmetic,
  cast,
  compared,
  integer,
  kept,
  literal,
  outputOf,
  project,
  rowsFrom,
  when,
} from '../expression.ts';
import { scalar, type Field } from '../field.ts';
import { sourceFields } from '../inspect.ts';
import {
  allOf,
  columnOf,
  type Expression,
  type Measure,
  type Predicate,
  type Source,
  type TimeBucket,
  type TimePart,
} from '../plan.ts';
import { MAX_FILLED_ROWS, passedLimit } from '../run-time-limits.ts';
import { extended, grouped, joinedColumn, joinGroups, keyFields, united, type Partials } from './partials.ts';
import { binOf, boundsOn, internal, timeRangeOf, type AnalysisKey } from './question.ts';

/** The values of one filled key. */
interface Sequence {
  readonly first: Expression;
  /** How many steps it takes, as a FLOAT64, which cannot overflow. */
  readonly steps: Expression;
  /** How many values it has, where the rows have no say in that. */
  readonly size?: number;
  /** Whether steps can give the same value. */
  readonly repeats?: boolean;
  at(first: Expression, step: Expression): Expression;
  /** What a value must pass. */
  readonly test?: Predicate;
}

/** Asks for the least or the greatest value of a column among the groups. */
type Extreme = (name: 'MIN' | 'MAX', field: Field, where?: Predicate) => Expression;

/** For each part: the bucket in which it is constant, how many of them show all its values, and how many those are. */
const PARTS: Record<TimePart, readonly [step: TimeBucket, steps: number, values: number]> = {
  HOUR: ['HOUR', 49, 24],
  DAYOFWEEK: ['DAY', 7, 7],
  DAY: ['DAY', 62, 31],
  ISOWEEK: ['ISOWEEK', 372, 53],
  MONTH: ['MONTH', 12, 12],
  QUARTER: ['QUARTER', 4, 4],
};

const float = (value: number): Expression => literal(value, 'FLOAT64');

/** Adds a group with no rows for each value of the filled keys, beside each value that the other keys have. */
export function filled(partials: Partials): Partials {
  const { keys } = partials.question;
  const positions = [...keys.keys()].filter((position) => keys[position]?.fill);
  if (positions.length === 0) return partials;
  const later = keys.slice(positions[0]).find(({ top }) => top);
  if (later) {
    throw badInput(
      `fill cannot be used with top values of ${later.label} that change with the filled key.`,
      'Put the key with top before the key with fill.',
    );
  }
  const asked = rowsFrom(partials.rows, partials.within());
  const others = keyFields(
    partials,
    [...keys.keys()].filter((position) => !positions.includes(position)),
  );
  const extremes: Measure[] = [];
  const extreme: Extreme = (name, field, where) => {
    const output = internal(`extreme${extremes.length}`, field);
    extremes.push({ output, function: name, column: columnOf(field), where });
    return others.length > 0 ? joinedColumn('$extent', output) : columnOf(output);
  };
  const sequences = positions.map((position) =>
    (keys[position]?.bin === undefined ? timesOf : binsOf)(partials, position, extreme),
  );
  if (sequences.reduce((product, { size = 1 }) => product * Math.max(size, 1), 1) > MAX_FILLED_ROWS)
    throw passedLimit('fill');

  const extent = grouped(
    asked,
    [],
    extremes.length > 0 ? extremes : [{ output: internal('count', scalar('INT64')), function: 'COUNT' }],
  );
  let rows: Source = others.length > 0 ? grouped(asked, others) : extent;
  if (others.length > 0 && extremes.length > 0) rows = joinGroups(rows, '$extent', rowsFrom(extent), []);
  const firsts = sequences.map(({ first }, index) => outputOf(`$first${index}`, first));
  const steps = sequences.map((sequence, index) => outputOf(`$steps${index}`, sequence.steps));
  const series = outputOf('$series', {
    kind: 'over',
    name: 'COUNT',
    type: scalar('INT64'),
    args: [],
    partitionBy: [],
    orderBy: [],
  });
  rows = project(rowsFrom(rows), [...others.map(kept), ...firsts, ...steps, series]);

  const counts = steps.map(({ output }) => columnOf(output));
  const size = counts.reduce<Expression>(
    (product, count, index) =>
      arithmetic('*', product, sequences[index]?.repeats ? float(sequences[index].size as number) : count),
    columnOf(series.output),
  );
  const refusal: Expression = { kind: 'refusal', type: scalar('INT64'), limit: 'fill' };
  const checked = counts.map((count, index) =>
    outputOf(`$steps${index}`, when(compared(size, '>', MAX_FILLED_ROWS), refusal, cast(count, 'INT64'))),
  );
  rows = extended(rowsFrom(rows, allOf(...counts.map((count) => compared(count, '>', 0)))), checked);
  for (const [index, { at, test, repeats }] of sequences.entries()) {
    const step = internal('step', scalar('INT64'));
    const input: Source = {
      kind: 'series',
      input: rowsFrom(rows),
      output: step,
      count: columnOf(checked[index]?.output as Field),
    };
    const value = at(columnOf(firsts[index]?.output as Field), columnOf(step));
    const output = partials.keys[positions[index] as number]?.[0] as Field;
    rows = project(rowsFrom(input), [...sourceFields(rows).map(kept), { output, value }]);
    if (test) rows = extended(rowsFrom(rows, test), []);
    if (repeats) rows = grouped(rowsFrom(rows), sourceFields(rows));
  }

  const allKeys = keyFields(partials, [...keys.keys()]);
  const blank = (field: Field): Expression | undefined =>
    allKeys.includes(field) ? undefined : literal(partials.flags.includes(field) || null, field.type);
  const all = united(sourceFields(partials.rows), [rowsFrom(partials.rows)], [rowsFrom(rows), blank]);
  return { ...partials, rows: { ...extended(rowsFrom(all), []), sharedAs: 'filled' }, isUnique: false };
}

/** Buckets by their numbers, or the parts that occur in some span of time. */
function timesOf({ question, keys, times }: Partials, position: number, extreme: Extreme): Sequence {
  const { key, subject, part, timeZone } = question.keys[position] as AnalysisKey;
  const bucket = part ? PARTS[part][0] : (key.bucket as TimeBucket);
  const { start, end } = timeRangeOf(subject, question.where);
  const [from, to] = [start, end === undefined ? end : end - 1n].map((time) =>
    time === undefined ? time : bucketNumber(time, bucket, timeZone),
  );
  const edge = (number: number | undefined, name: 'MIN' | 'MAX'): Expression => {
    if (number !== undefined) return integer(number);
    const time = times.get(position)?.[name === 'MIN' ? 0 : 1];
    return time ? bucketNumberOf(extreme(name, time), bucket, timeZone) : extreme(name, keys[position]?.[0] as Field);
  };
  const first = edge(from, 'MIN');
  const isEmpty = start !== undefined && end !== undefined && start >= end;
  const steps = isEmpty ? float(0) : cast(plus(arithmetic('-', edge(to, 'MAX'), first), 1), 'FLOAT64');
  const numberAt: Sequence['at'] = (low, step) => arithmetic('+', low, step);
  if (!part)
    return { first, steps, at: numberAt, size: from === undefined || to === undefined ? undefined : to - from + 1 };
  const [, most, size] = PARTS[part];
  return {
    first,
    steps: when(compared(steps, '>', most), float(most), steps),
    size,
    repeats: true,
    at: (low, step) =>
      partOf(bucketStartOf(numberAt(low, step), bucket, { type: subject.type.type, timeZone }), part, timeZone),
  };
}

function binsOf({ question, keys }: Partials, position: number, extreme: Extreme): Sequence {
  const { subject, bin = null } = question.keys[position] as AnalysisKey;
  const { type } = subject.type;
  const field = keys[position]?.[0] as Field;
  const bounds = boundsOn(subject, question.where)
    .bounds.filter(({ value }) => Number.isFinite(Number(value)))
    .toSorted((a, b) => Number(a.value) - Number(b.value));
  const [low, high] = [
    bounds.findLast(({ operator }) => operator[0] !== '<'),
    bounds.find(({ operator }) => operator[0] !== '>'),
  ];
  const isFinite =
    type === 'FLOAT64'
      ? allOf(compared(columnOf(field), '>', '-Infinity'), compared(columnOf(field), '<', 'Infinity'))
      : undefined;
  const least = low && plus(literal(low.value, type), Number(type === 'INT64' && low.operator === '>'));
  const first = least ? binOf(least, bin) : extreme('MIN', field, isFinite);
  const last = high ? binOf(literal(high.value, type), bin) : extreme('MAX', field, isFinite);
  const width = literal(bin, type);
  return {
    first,
    steps: plus(arithmetic('/', cast(arithmetic('-', last, first), 'FLOAT64'), width), 1),
    size: low && high && (Number(high.value) - Number(low.value)) / Number(bin),
    // A float's edge is found from the middle of its bin, so that it has the same digits as that of a row.
    at: (edge, step) =>
      type === 'FLOAT64'
        ? binOf(arithmetic('+', edge, arithmetic('*', arithmetic('+', step, float(0.5)), width)), bin)
        : arithmetic('+', edge, arithmetic('*', step, width)),
    test: high?.operator === '<' ? compared(columnOf(field), '<', high.value) : undefined,
  };
}
