import { bucketNumber, bucketNumberOf, bucketStartOf, earlierBucketOf, plus, type TimeRange } from '../calendar.ts';
import {
  arithmetic,
  coalesce,
  compared,
  integer,
  isNull,
  kept,
  literal,
  outputOf,
  project,
  rowsFrom,
  when,
} from '../expression.ts';
import type { Field } from '../field.ts';
import {
  allOf,
  columnOf,
  type Expression,
  type Measure,
  type OutputColumn,
  type Over,
  type Predicate,
  type ProjectSource,
  type Select,
  type Source,
  type TimeBucket,
} from '../plan.ts';
import { MAX_WINDOW } from '../run-time-limits.ts';
import {
  extended,
  grouped,
  joinedColumn,
  joinGroups,
  keyFields,
  united,
  type Held,
  type Partials,
} from './partials.ts';
import { internal, type FramedMeasure } from './question.ts';
import { rangeOf, type TimeAxis } from './time-frames.ts';

/** Measures that take the same rows in the same way, and so are worked out together. */
interface Frame extends Pick<FramedMeasure, 'window' | 'shift'> {
  /** The keys that it goes by. */
  readonly positions: readonly number[];
  /**
   * `running` adds up partial results along the buckets, and `firstSeen` does so with each value's first bucket.
   * `related` takes each related row once, and `weighted` repeats each value as often as the rows had it.
   */
  readonly method: 'plain' | 'running' | 'firstSeen' | 'related' | 'weighted';
  /** The columns without which these measures could not share their rows. */
  readonly apart?: readonly Field[];
}

const INT64 = { type: 'INT64', mode: 'NULLABLE' } as const;
const STEP = internal('step', INT64);
const STEPS = internal('steps', INT64);
const PERIOD = internal('period', INT64);

const hasValue = (field: Field): Predicate => ({ kind: 'not', part: isNull(columnOf(field)) });

/** One row for each group of the keys at `positions`, with those keys and these measures. `name` is its alone. */
export function measured(
  partials: Partials,
  positions: readonly number[],
  measures: readonly FramedMeasure[],
  name: string,
): ProjectSource {
  const own: Frame = { positions, method: 'plain' };
  const frames = new Map<string, { frame: Frame; members: FramedMeasure[] }>();
  const membersOf = (frame: Frame): FramedMeasure[] => {
    const id = JSON.stringify([frame.positions, frame.method, frame.window, frame.shift, frame.apart]);
    if (!frames.has(id)) frames.set(id, { frame, members: [] });
    return frames.get(id)?.members as FramedMeasure[];
  };
  const ownMembers = membersOf(own);
  for (const measure of measures) {
    const frame = frameOf(measure, positions, partials);
    // A running total over the groups as they stand is one more column of them, and needs no join.
    const isInPlace = frame.method === 'running' && !frame.shift && standsGrouped(partials, frame.positions);
    membersOf(isInPlace ? own : frame).push(measure);
  }
  const others = [...frames.values()].slice(1);

  const keys = keyFields(partials, positions);
  const groups = { ...framed(partials, own, ownMembers), sharedAs: others.length > 0 ? name : undefined };
  const { axis } = partials;
  const time = axis?.position === undefined ? undefined : partials.keys[axis.position]?.[0];
  /** The bucket whose value a group takes. */
  const targetOf = ({ shift, positions: by }: Frame): Expression | undefined =>
    shift && time && axis?.bucket && by.includes(axis.position as number)
      ? earlierBucketOf(columnOf(time), axis.bucket, shift.by, shift.unit, axis)
      : undefined;
  const targets = others.map(({ frame }, index) => {
    const target = targetOf(frame);
    return target && outputOf(`$target${index}`, target);
  });

  let rows: Source = extended(
    rowsFrom(groups),
    targets.filter((target) => target !== undefined),
  );
  const values = new Map<FramedMeasure, Expression>(ownMembers.map((each) => [each, columnOf(each.measure.output)]));
  for (const [index, { frame, members }] of others.entries()) {
    const target = targets[index];
    const wanted = extended(rowsFrom(groups), target ? [{ output: time as Field, value: target.value }] : []);
    const matches = rowsFrom(framed(partials, frame, members, wanted));
    const parentOf = (key: Field): Field => (key === time && target ? target.output : key);
    rows = joinGroups(rows, `$frame${index}`, matches, keyFields(partials, frame.positions), parentOf);
    for (const each of members) values.set(each, joinedColumn(`$frame${index}`, each.measure.output));
  }
  const columns = [...values].map(
    ([
      {
        measure: { output },
      },
      value,
    ]) => ({
      output,
      value: output.mode === 'REQUIRED' ? coalesce(value, integer(0)) : value,
    }),
  );
  return project(rowsFrom(rows), [...keys.map(kept), ...columns]);
}

function frameOf(each: FramedMeasure, all: readonly number[], { axis, held }: Partials): Frame {
  const positions = all.filter((position) => !each.across.includes(position));
  const window = positions.includes(axis?.position ?? -1) ? each.window : undefined;
  const frame = { positions, window, shift: each.shift };
  const { value, isKey, count, per } = held.get(each) as Held;
  const name = each.measure.function;
  if (per.length > 0) return { ...frame, method: 'related', apart: [...per, value] };
  if (isKey && count) return { ...frame, method: 'weighted' };
  if (isKey)
    return window && !window.last ? { ...frame, method: 'firstSeen', apart: [value] } : { ...frame, method: 'plain' };
  const addsUp = name !== 'MIN' && name !== 'MAX' && value.type !== 'BIGNUMERIC';
  return { ...frame, method: window && addsUp ? 'running' : 'plain' };
}

/** Whether the finest groups are just those of the keys at `positions`. */
function standsGrouped({ isUnique, keys }: Partials, positions: readonly number[]): boolean {
  return isUnique && keys.length > 0 && positions.length === keys.length;
}

/** A measure from the partial results of one group: an average has two. */
function resultOf({ value, count }: Pick<Held, 'value' | 'count'>, valueOf: (field: Field) => Expression): Expression {
  return count ? arithmetic('/', valueOf(value), valueOf(count)) : valueOf(value);
}

/** The finest groups in `range` with their measures, among which may be running totals that reach back before it. */
function inPlace(partials: Partials, range: TimeRange | undefined, members: readonly FramedMeasure[]): ProjectSource {
  const { axis } = partials;
  const keys = partials.keys.map(([value]) => value);
  const totals: OutputColumn[] = [];
  const columns = members.map((each): OutputColumn => {
    const { window, measure } = each;
    const valueOf = (field: Field): Expression => {
      if (!window || !axis?.bucket) return columnOf(field);
      const time = keys[axis.position as number] as Field;
      const isTaken = allOf(partials.within(rangeOf(each, axis, true)), hasValue(time)) as Predicate;
      const along = { keys, time, axis, bucket: axis.bucket, window };
      const total = outputOf(`$total${totals.length}`, runningSum(when(isTaken, columnOf(field)), along));
      totals.push(total);
      return columnOf(total.output);
    };
    return { output: measure.output, value: resultOf(partials.held.get(each) as Held, valueOf) };
  });
  const rows = extended(rowsFrom(partials.rows), totals);
  return project(rowsFrom(rows, partials.within(range)), [...keys.map(kept), ...columns]);
}

/** The measures of one frame, by its keys. A running total also has a row for each of the groups `wanted`. */
function framed(partials: Partials, frame: Frame, members: readonly FramedMeasure[], wanted?: Source): ProjectSource {
  const { axis } = partials;
  const { method, window, apart = [] } = frame;
  const keys = keyFields(partials, frame.positions);
  const heldOf = (each: FramedMeasure): Held => partials.held.get(each) as Held;
  const range = axis && rangeOf(frame, axis, true);
  if (!window && standsGrouped(partials, frame.positions)) return inPlace(partials, range, members);
  let rows = rowsFrom(partials.rows, partials.within(range));

  if (window && axis?.bucket) {
    const time = partials.keys[axis.position as number]?.[0] as Field;
    rows = { ...rows, where: allOf(rows.where, hasValue(time)) };
    const along = { keys, time, axis, bucket: axis.bucket, window };
    if (method === 'firstSeen')
      return running(firstSeen(rows, apart[0] as Field, along), wanted, members, () => ({ value: STEPS }), along);
    if (method === 'running') return running(rows, frame.shift && wanted, members, heldOf, along);
    const last = range?.end === undefined ? undefined : bucketNumber(range.end - 1n, axis.bucket, axis.timeZone);
    rows = spread(rows, last, along);
  }
  if (method === 'related') rows = rowsFrom(grouped(rows, [...keys, ...apart]));
  if (method === 'weighted') {
    const count = columnOf(heldOf(members[0] as FramedMeasure).count as Field);
    // A filled group has no rows, and is left out here.
    rows = rowsFrom({ kind: 'series', input: rows, output: STEP, count });
  }

  const isFinest = !window && frame.positions.length === partials.keys.length;
  const measures: Measure[] = [];
  const columns = members.map((each): OutputColumn => {
    const { output, function: name, quantile } = each.measure;
    const { value, count, isKey } = heldOf(each);
    if (isKey || !count) {
      const isCounted = name === 'COUNT_DISTINCT' && isFinest && value === partials.onlyValue;
      const combining = isCounted ? 'COUNT' : name === 'COUNT' && !isKey ? 'SUM' : name;
      measures.push({ output, function: combining, column: columnOf(value), quantile });
      return kept(output);
    }
    const [sum, total] = [value, count].map((field) => {
      const result = { ...field, name: `${output.name}$${measures.length}` };
      measures.push({ output: result, function: 'SUM', column: columnOf(field) });
      return columnOf(result);
    });
    return { output, value: arithmetic('/', sum as Expression, total as Expression) };
  });
  if (keys.length + measures.length === 0) measures.push({ output: STEPS, function: 'COUNT' });
  return project(rowsFrom(grouped(rows, keys, measures)), [...keys.map(kept), ...columns]);
}

/** A window, and the keys that it moves along and within. */
interface Along {
  readonly keys: readonly Field[];
  /** The one of them that holds the bucket's number. */
  readonly time: Field;
  readonly axis: TimeAxis;
  readonly bucket: TimeBucket;
  readonly window: NonNullable<FramedMeasure['window']>;
}

/** The number of the period in which a `toDate` window starts again. */
function periodOf({ time, axis, bucket, window }: Along): Expression | undefined {
  return window.toDate && bucketNumberOf(bucketStartOf(columnOf(time), bucket, axis), window.toDate, axis.timeZone);
}

/** Repeats each row in every bucket whose window holds it, up to the bucket `last` or else the data's last. */
function spread(rows: Select, last: number | undefined, along: Along): Select {
  const { time, axis, bucket, window } = along;
  const number = columnOf(time);
  let input = rows;
  let count = window.last ? integer(window.last) : undefined;
  if (!count) {
    const latest: Over = { kind: 'over', name: 'MAX', type: INT64, args: [number], partitionBy: [], orderBy: [] };
    const period = periodOf(along);
    const next =
      period &&
      bucketNumberOf(bucketStartOf(plus(period, 1), window.toDate as TimeBucket, axis), bucket, axis.timeZone);
    const ends = [
      outputOf('$end', plus(last === undefined ? latest : integer(last), 1)),
      ...(next ? [outputOf('$next', next)] : []),
    ];
    const [toEnd, toNext] = ends.map(({ output }) => arithmetic('-', columnOf(output), number)) as [
      Expression,
      Expression?,
    ];
    const steps = toNext ? when(compared(arithmetic('-', toNext, toEnd), '<', '0'), toNext, toEnd) : toEnd;
    const refusal: Expression = { kind: 'refusal', type: INT64, limit: 'span' };
    const value = when(compared(steps, '>', String(MAX_WINDOW)), refusal, steps);
    input = rowsFrom(extended(rowsFrom(extended(rows, ends)), [{ output: STEPS, value }]));
    count = columnOf(STEPS);
  }
  const series = rowsFrom({ kind: 'series', input, output: STEP, count });
  const moved = extended(series, [{ output: time, value: arithmetic('+', number, columnOf(STEP)) }]);
  return rowsFrom({ ...moved, columns: moved.columns.filter(({ output }) => output !== STEP) });
}

/** A row with 1 in STEPS for each value, in the first bucket of its window that has it. */
function firstSeen(rows: Select, value: Field, along: Along): Select {
  const { keys, time } = along;
  const period = periodOf(along);
  const input = { ...rows, where: allOf(rows.where, hasValue(value)) };
  const groups = grouped(
    input,
    [...keys.filter((key) => key !== time), value],
    [{ output: time, function: 'MIN', column: columnOf(time) }],
  );
  const firsts = period ? { ...groups, keys: [...groups.keys, { output: PERIOD, column: period }] } : groups;
  return rowsFrom(project(rowsFrom(firsts), [...keys.map(kept), { output: STEPS, value: integer(1) }]));
}

function running(
  rows: Select,
  wanted: Source | undefined,
  members: readonly FramedMeasure[],
  heldOf: (each: FramedMeasure) => Pick<Held, 'value' | 'count'>,
  along: Along,
): ProjectSource {
  const { keys, time } = along;
  const summed = [...new Set(members.map(heldOf).flatMap(({ value, count }) => (count ? [value, count] : [value])))];
  const blank = (field: Field): Expression | undefined =>
    summed.includes(field) ? literal(null, field.type) : undefined;
  const all = wanted ? rowsFrom(united([...keys, ...summed], [rows], [rowsFrom(wanted, hasValue(time)), blank])) : rows;
  const buckets = grouped(
    all,
    keys,
    summed.map((output) => ({ output, function: 'SUM', column: columnOf(output) })),
  );
  const totals = project(rowsFrom(buckets), [
    ...keys.map(kept),
    ...summed.map((output) => ({ output, value: runningSum(columnOf(output), along) })),
  ]);
  const columns = members.map((each) => ({ output: each.measure.output, value: resultOf(heldOf(each), columnOf) }));
  return project(rowsFrom(totals), [...keys.map(kept), ...columns]);
}

/** The sum of a value over each bucket's window. */
function runningSum(value: Expression, along: Along): Over {
  const { keys, time, window } = along;
  const period = periodOf(along);
  return {
    kind: 'over',
    name: 'SUM',
    type: { type: value.type.type, mode: 'NULLABLE' },
    args: [value],
    partitionBy: [...keys.filter((key) => key !== time).map((key) => columnOf(key)), ...(period ? [period] : [])],
    orderBy: [{ column: columnOf(time), descending: false, nullsFirst: true }],
    preceding: window.last && window.last - 1,
  };
}
