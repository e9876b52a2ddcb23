import { badInput, quoted } from '../../errors.ts';
import {
  bucketNumber,
  bucketStart,
  divides,
  earlierRange,
  isSubDaily,
  isTime,
  type Timeline,
  type TimeRange,
} from '../calendar.ts';
import { isColumn } from '../expression.ts';
import { columnPath, predicatePaths } from '../inspect.ts';
import { conditionsOf, type Expression, type Predicate, type TimeBucket, type TimePart } from '../plan.ts';
import { boundsOn, isSameValue, timeRangeOf, type FramedMeasure, type Question } from './question.ts';

/** The time along which a question's windows and shifts move. */
export interface TimeAxis extends Timeline {
  readonly subject: Expression;
  /** The position of the key that has its buckets, if one has. */
  readonly position?: number;
  readonly bucket?: TimeBucket;
  /** What the filter asks for, and its other conditions. */
  readonly range: TimeRange;
  readonly others: readonly Predicate[];
}

/** The bucket in which each part comes round again. */
const CYCLES: Record<TimePart, TimeBucket> = {
  HOUR: 'DAY',
  DAYOFWEEK: 'WEEK',
  DAY: 'MONTH',
  ISOWEEK: 'YEAR',
  MONTH: 'YEAR',
  QUARTER: 'YEAR',
};

/** Undefined where no measure has a window or a shift. Refuses those that have no one clear meaning. */
export function timeAxisOf(question: Question): TimeAxis | undefined {
  const { keys, where } = question;
  const framed = question.measures.filter(({ window, shift }) => window ?? shift);
  if (framed.length === 0) return undefined;
  const [key, second] = keys.filter((each) => each.key.bucket);
  if (second)
    throw badInput('A window or a shift needs just one key with a bucket.', 'Group by the finer bucket alone.');
  const subject = key?.subject ?? framed.find(({ shift }) => shift?.column)?.shift?.column ?? boundedTime(where);
  const onSubject = keys.filter((each) => isSameValue(each.subject, subject));
  const given = framed.find(({ shift }) => shift?.timeZone)?.shift?.timeZone;
  const axis: TimeAxis = {
    subject,
    type: subject.type.type,
    timeZone: key
      ? key.timeZone
      : subject.type.type === 'TIMESTAMP'
        ? (given ?? onSubject[0]?.timeZone ?? question.timeZone)
        : undefined,
    position: key && keys.indexOf(key),
    bucket: key?.key.bucket,
    range: timeRangeOf(subject, where),
    others: boundsOn(subject, where).others,
  };
  if (key && keys.slice(axis.position).some(({ top }) => top)) {
    throw badInput(
      `A window or a shift cannot follow top values that change with each ${key.label}.`,
      `Put the key with top before ${key.label}.`,
    );
  }
  for (const measure of framed) {
    checkFrame(measure, axis);
    const { shift } = measure;
    const moved = onSubject.find(
      ({ part, key: { bucket } }) =>
        shift &&
        !bucket &&
        !(part && divides(CYCLES[part], shift.unit, shift.by) && (part !== 'HOUR' || !isSubDaily(shift.unit))),
    );
    if (moved)
      throw badInput(
        `The shift of ${nameOf(measure)} would move rows to another ${moved.label}.`,
        'Use a bucket, or shift by whole cycles of the part.',
      );
    checkReach(measure, axis, question);
  }
  return axis;
}

const nameOf = ({ measure }: FramedMeasure): string => quoted(measure.output.name.split('$')[0]);

/** The one time column that the filter bounds. */
function boundedTime(where: Predicate | undefined): Expression {
  const [time, ...more] = conditionsOf(where).flatMap((test) =>
    test.kind === 'compare' && isTime(test.column.type.type) ? [test.column] : [],
  );
  if (time && more.every((other) => isSameValue(time, other))) return time;
  throw badInput(
    'A window needs a key with a bucket, and a shift needs that or a filter that bounds just one time column.',
    'Add a bucket, or bound the time in `where` and name it in the `column` of the shift.',
  );
}

function checkFrame(measure: FramedMeasure, { subject, type, timeZone, position, bucket, range }: TimeAxis): void {
  const { window, shift, across } = measure;
  const name = nameOf(measure);
  if (window && (!bucket || across.includes(position as number)))
    throw badInput(`The window of ${name} needs a key with a bucket, which is not in its across.`);
  if (
    window?.toDate &&
    bucket &&
    (!divides(bucket, window.toDate) || (bucket.endsWith('WEEK') && bucket !== window.toDate))
  )
    throw badInput(`The window of ${name} starts with each ${window.toDate}, which is not made of whole ${bucket}s.`);
  if (!shift) return;
  if (
    (shift.column && !isSameValue(shift.column, subject)) ||
    (type === 'TIMESTAMP' && shift.timeZone && shift.timeZone !== timeZone)
  )
    throw badInput(
      `The shift of ${name} has another column or time zone than the aggregate's buckets or other shifts.`,
    );
  if (type === 'DATE' && isSubDaily(shift.unit)) throw badInput(`The shift of ${name} is finer than its DATE column.`);
  if (bucket && !divides(bucket, shift.unit, shift.by)) {
    throw badInput(
      `The shift of ${name} is not a whole number of ${bucket}s.`,
      'Give it in the unit of the bucket, such as 52 WEEKs for a year.',
    );
  }
  if (!bucket && range.start === undefined && range.end === undefined)
    throw badInput(`The shift of ${name} has no period to move.`, 'Bound its column in `where`.');
}

/** A condition that stays as it is would leave out the earlier rows without a word. */
function checkReach(measure: FramedMeasure, axis: TimeAxis, { where, partitionedBy }: Question): void {
  if (!measure.shift && !measure.window?.last && !measure.window?.toDate) return;
  const { subject, others } = axis;
  const path = isColumn(subject) && columnPath(subject);
  const isOnTime = (test: Predicate): boolean =>
    !(test.kind === 'not' && test.part.kind === 'isNull') &&
    predicatePaths(test).some((fieldPath) => fieldPath.map(({ name }) => name).join('.') === path);
  if (others.some(isOnTime)) {
    throw badInput(
      `${nameOf(measure)} reads rows from before the filter's start, so the filter can only set bounds on ${path}.`,
      'Use gte, gt, lt, lte, eq or within, outside any `or` and `not`.',
    );
  }
  if (!partitionedBy || !isTime(partitionedBy.type.type) || isSameValue(partitionedBy, subject)) return;
  const [{ start: first }, { start }] = [timeRangeOf(partitionedBy, where), rangeOf(measure, axis, true)];
  if (first === undefined || (start !== undefined && first <= start)) return;
  throw badInput(
    `The filter on ${columnPath(partitionedBy)} leaves out earlier rows that ${nameOf(measure)} needs.`,
    'Set the start of the period on the time that is grouped or shifted, and start the partitions early enough.',
  );
}

/** The times of all the rows that a measure takes. Where the buckets are merged, a window has none to reach back from. */
export function rangeOf(
  { window, shift }: Pick<FramedMeasure, 'window' | 'shift'>,
  axis: TimeAxis,
  hasBuckets: boolean,
): TimeRange {
  const { bucket, timeZone } = axis;
  const range = shift ? earlierRange(axis.range, shift.by, shift.unit, timeZone) : axis.range;
  const unit = window?.toDate ?? (window?.last ? bucket : undefined);
  if (!unit || !hasBuckets || range.start === undefined) return range;
  const first = bucketNumber(range.start, unit, timeZone) - ((window?.last ?? 1) - 1);
  return { start: bucketStart(first, unit, timeZone), end: range.end };
}

/** The same times, in as few ranges as can be, in order. */
export function merged(ranges: readonly TimeRange[]): TimeRange[] {
  const sorted = ranges.toSorted((a, b) => Number((a.start ?? 0n) - (b.start ?? 0n)));
  return sorted.reduce<TimeRange[]>((done, next) => {
    const last = done.at(-1);
    if (!last || (last.end !== undefined && next.start !== undefined && next.start > last.end)) return [...done, next];
    const end =
      last.end === undefined || next.end === undefined ? undefined : next.end > last.end ? next.end : last.end;
    return done.with(-1, { start: last.start, end });
  }, []);
}
