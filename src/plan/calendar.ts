import { badInput, quoted } from '../errors.ts';
import { arithmetic, call, cast, compared, integer, literal } from './expression.ts';
import type { FieldType } from './field.ts';
import type { Expression, Predicate, TimeBucket, TimePart } from './plan.ts';

// Buckets are numbered from 1970, so that "six before" is a subtraction whatever the clocks and months do. The numbering
// is given twice: on microseconds, for a filter's bounds, and as expressions, for the rows.

/** How the values of a DATE, DATETIME or TIMESTAMP fall into days. Only a TIMESTAMP has a zone, absent for UTC. */
export interface Timeline {
  readonly type: FieldType;
  readonly timeZone?: string;
}

/** In microseconds, from `start` up to but not including `end`. */
export interface TimeRange {
  readonly start?: bigint;
  readonly end?: bigint;
}

const DAY = 86_400_000_000n;

/** Each bucket as a number of some plain unit, and how many of those had gone by in it on 1 January 1970. */
export const BUCKET_LENGTHS: Record<TimeBucket, { unit: 'MICROSECOND' | 'DAY' | 'MONTH'; size: number; lead: number }> =
  {
    MINUTE: { unit: 'MICROSECOND', size: 60_000_000, lead: 0 },
    HOUR: { unit: 'MICROSECOND', size: 3_600_000_000, lead: 0 },
    DAY: { unit: 'DAY', size: 1, lead: 0 },
    WEEK: { unit: 'DAY', size: 7, lead: 4 },
    ISOWEEK: { unit: 'DAY', size: 7, lead: 3 },
    MONTH: { unit: 'MONTH', size: 1, lead: 0 },
    QUARTER: { unit: 'MONTH', size: 3, lead: 0 },
    YEAR: { unit: 'MONTH', size: 12, lead: 0 },
  };

export function isTime(type: FieldType): boolean {
  return type === 'DATE' || type === 'DATETIME' || type === 'TIMESTAMP';
}

export function isSubDaily(bucket: TimeBucket): boolean {
  return BUCKET_LENGTHS[bucket].unit === 'MICROSECOND';
}

const OFFSET = /^([+-])(0?\d|1[0-4])(?::([0-5]\d))?$/;
const zoneFormats = new Map<string, { readonly name: string; readonly format: Intl.DateTimeFormat }>();

/** One spelling that both engines take; undefined for UTC. */
export function zoneOf(given: string): string | undefined {
  const [, sign, hours = '', minutes = '00'] = OFFSET.exec(given) ?? [];
  const zone = sign ? `${sign}${hours.padStart(2, '0')}:${minutes}` : namedZone(given).name;
  return /^(?:UTC|[+-]00:00)$/.test(zone) ? undefined : zone;
}

function namedZone(name: string): { readonly name: string; readonly format: Intl.DateTimeFormat } {
  const known = zoneFormats.get(name.toLowerCase());
  if (known) return known;
  try {
    // Abbreviations such as CST or IST mean different places to different people.
    if (!/^(?:UTC|GMT|[A-Z]+\/[\w/+-]+)$/i.test(name)) throw new RangeError();
    const format = new Intl.DateTimeFormat('en', { timeZone: name, timeZoneName: 'longOffset' });
    const zone = { name: format.resolvedOptions().timeZone, format };
    zoneFormats.set(name.toLowerCase(), zone).set(zone.name.toLowerCase(), zone);
    return zone;
  } catch {
    throw badInput(
      `${quoted(name)} is not a time zone.`,
      'Use a name such as Europe/Berlin, or an offset such as +05:30.',
    );
  }
}

function floorDiv(value: bigint, size: bigint): bigint {
  return (value - (((value % size) + size) % size)) / size;
}

const dateAt = (micros: bigint): Date => new Date(Number(floorDiv(micros, 1000n)));
const monthStart = (month: number): bigint => BigInt(Date.UTC(1970, month)) * 1000n;
const monthOf = (clock: bigint): number => (dateAt(clock).getUTCFullYear() - 1970) * 12 + dateAt(clock).getUTCMonth();

/** What a zone's clocks show at an instant. */
export function clockAt(instant: bigint, timeZone: string | undefined): bigint {
  if (timeZone === undefined) return instant;
  const offset = /^[+-]/.test(timeZone) ? timeZone : namedZone(timeZone).format.format(dateAt(instant));
  const [, sign, hours = 0, minutes = 0, seconds = 0] = /([+-])(\d\d):(\d\d)(?::(\d\d))?$/.exec(offset) ?? [];
  const total = BigInt(Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) * 1_000_000n;
  return sign === '-' ? instant - total : instant + total;
}

/** When a zone's clocks first show a time. One that they skip is read by the offset before the change. */
function instantAt(clock: bigint, timeZone: string | undefined): bigint {
  const byOffsetAt = (near: bigint): bigint => clock - (clockAt(near, timeZone) - near);
  const [before, after] = [byOffsetAt(clock - DAY), byOffsetAt(clock + DAY)];
  return clockAt(before, timeZone) !== clock && clockAt(after, timeZone) === clock ? after : before;
}

export function microsOf(cell: string): bigint {
  const [whole = '', fraction = '0'] = cell.replace('Z', '').split('.');
  return BigInt(Date.parse(whole.length > 10 ? `${whole}Z` : whole)) * 1000n + BigInt(fraction);
}

/** The least difference between two values of a type. */
export function tickOf(type: FieldType): bigint {
  return type === 'DATE' ? DAY : 1n;
}

const [FIRST, PAST_LAST] = [microsOf('0001-01-01'), microsOf('9999-12-31') + DAY];

function cellOf(micros: bigint, type: FieldType): string {
  const text = dateAt(micros).toISOString();
  if (type === 'DATE') return text.slice(0, 10);
  const rest = String(micros - floorDiv(micros, 1000n) * 1000n).padStart(3, '0');
  return `${text.slice(0, -1)}${rest}${type === 'TIMESTAMP' ? 'Z' : ''}`;
}

/** Plain comparisons, by which partitions are pruned. A range may reach past the ends of the calendar. */
export function inRange(value: Expression, { start, end }: TimeRange): Predicate {
  const bound = (operator: '>=' | '<' | '<=', at: bigint): Predicate =>
    compared(value, operator, cellOf(at < FIRST ? FIRST : at < PAST_LAST ? at : PAST_LAST - 1n, value.type.type));
  const parts = start === undefined ? [] : [bound('>=', start)];
  if (end !== undefined) parts.push(bound(end < PAST_LAST ? '<' : '<=', end));
  return { kind: 'and', parts };
}

export function bucketNumber(time: bigint, bucket: TimeBucket, timeZone: string | undefined): number {
  const { unit, size, lead } = BUCKET_LENGTHS[bucket];
  if (unit === 'MICROSECOND') return Number(floorDiv(truncated(time, BigInt(size), timeZone), BigInt(size)));
  const clock = clockAt(time, timeZone);
  return Math.floor(((unit === 'DAY' ? Number(floorDiv(clock, DAY)) : monthOf(clock)) + lead) / size);
}

export function bucketStart(number: number, bucket: TimeBucket, timeZone: string | undefined): bigint {
  const { unit, size, lead } = BUCKET_LENGTHS[bucket];
  if (unit === 'MICROSECOND') return truncated(BigInt(number + 1) * BigInt(size) - 1n, BigInt(size), timeZone);
  const count = number * size - lead;
  return instantAt(unit === 'DAY' ? BigInt(count) * DAY : monthStart(count), timeZone);
}

function truncated(time: bigint, size: bigint, timeZone: string | undefined): bigint {
  const clock = clockAt(time, timeZone);
  return time - clock + floorDiv(clock, size) * size;
}

/** The range so much earlier on the zone's calendar. A day that the earlier month lacks stands for all of its last day. */
export function earlierRange(
  { start, end }: TimeRange,
  by: number,
  bucket: TimeBucket,
  timeZone: string | undefined,
): TimeRange {
  const { unit, size } = BUCKET_LENGTHS[bucket];
  const earlier = (time: bigint | undefined, isEnd: boolean): bigint | undefined => {
    if (time === undefined) return undefined;
    if (unit === 'MICROSECOND') return time - BigInt(by) * BigInt(size);
    const clock = clockAt(time, timeZone);
    if (unit === 'DAY') return instantAt(clock - BigInt(by * size) * DAY, timeZone);
    const month = monthOf(clock) - by * size;
    const [moved, next] = [monthStart(month) + clock - monthStart(monthOf(clock)), monthStart(month + 1)];
    return instantAt(moved < next ? moved : isEnd ? next : next - DAY, timeZone);
  };
  return { start: earlier(start, false), end: earlier(end, true) };
}

export const plus = (value: Expression, count: number): Expression =>
  count === 0 ? value : arithmetic('+', value, integer(count));

function floorDivided(value: Expression, size: number): Expression {
  if (size === 1) return value;
  return call('DIV', 'INT64', [call('FLOOR_TO', 'INT64', [value, integer(size)]), integer(size)]);
}

function clockOf(time: Expression, timeZone: string | undefined): Expression {
  return time.type.type === 'TIMESTAMP' ? call('LOCAL', 'DATETIME', [time], { timeZone }) : cast(time, 'DATETIME');
}

function timeOf(clock: Expression, { type, timeZone }: Timeline): Expression {
  return type === 'TIMESTAMP' ? call('INSTANT', type, [clock], { timeZone }) : cast(clock, type);
}

const sinceEpoch = (clock: Expression, unit: 'MICROSECOND' | 'DAY' | 'MONTH'): Expression =>
  call('SINCE_EPOCH', 'INT64', [clock], { unit });
const afterEpoch = (count: Expression, unit: 'MICROSECOND' | 'DAY' | 'MONTH'): Expression =>
  call('ADD', 'DATETIME', [literal('1970-01-01T00:00:00.000000', 'DATETIME'), count], { unit });

/** `truncated`, as an expression of microseconds. */
function truncatedMicros(time: Expression, size: number, timeZone: string | undefined): Expression {
  const local = sinceEpoch(clockOf(time, timeZone), 'MICROSECOND');
  const start = call('FLOOR_TO', 'INT64', [local, integer(size)]);
  if (timeZone === undefined) return start;
  return arithmetic('+', arithmetic('-', sinceEpoch(clockOf(time, undefined), 'MICROSECOND'), local), start);
}

/** `bucketNumber`, as an expression. */
export function bucketNumberOf(time: Expression, bucket: TimeBucket, timeZone: string | undefined): Expression {
  const { unit, size, lead } = BUCKET_LENGTHS[bucket];
  if (unit === 'MICROSECOND') return floorDivided(truncatedMicros(time, size, timeZone), size);
  return floorDivided(plus(sinceEpoch(clockOf(time, timeZone), unit), lead), size);
}

/** `bucketStart`, as an expression. */
export function bucketStartOf(number: Expression, bucket: TimeBucket, timeline: Timeline): Expression {
  const { unit, size, lead } = BUCKET_LENGTHS[bucket];
  const count = plus(size === 1 ? number : arithmetic('*', number, integer(size)), -lead);
  if (unit !== 'MICROSECOND' || timeline.timeZone === undefined) return timeOf(afterEpoch(count, unit), timeline);
  const at = (micros: Expression): Expression => timeOf(afterEpoch(micros, unit), { type: timeline.type });
  return at(truncatedMicros(at(plus(count, size - 1)), size, timeline.timeZone));
}

/** The number of the bucket that holds the start of this one, less `by` of `step`. */
export function earlierBucketOf(
  number: Expression,
  bucket: TimeBucket,
  by: number,
  step: TimeBucket,
  timeline: Timeline,
): Expression {
  const [own, { unit, size }] = [BUCKET_LENGTHS[bucket], BUCKET_LENGTHS[step]];
  if (own.unit === unit) return plus(number, (-by * size) / own.size);
  // Days need no zone once they are numbered.
  const on: Timeline = own.unit === 'DAY' ? { type: 'DATETIME' } : timeline;
  const clock = call(
    'ADD',
    'DATETIME',
    [clockOf(bucketStartOf(number, bucket, on), on.timeZone), integer(-by * size)],
    { unit },
  );
  return bucketNumberOf(timeOf(clock, on), bucket, on.timeZone);
}

export function partOf(time: Expression, part: TimePart, timeZone: string | undefined): Expression {
  return call('EXTRACT', 'INT64', [clockOf(time, timeZone)], { unit: part });
}

/** Whether each of `outer` is a whole number of `inner`s. */
export function divides(inner: TimeBucket, outer: TimeBucket, times: number = 1): boolean {
  const [small, large] = [BUCKET_LENGTHS[inner], BUCKET_LENGTHS[outer]];
  if (small.unit === large.unit) return (large.size * times) % small.size === 0;
  return small.unit === 'MICROSECOND' || (inner === 'DAY' && large.unit === 'MONTH');
}

/** Refuses a count of buckets that is not positive, or that is longer than a thousand years. */
export function checkSpan(count: number, bucket: TimeBucket, subject: string): void {
  const { unit, size } = BUCKET_LENGTHS[bucket];
  const years = (count * size) / { MICROSECOND: Number(DAY) * 366, DAY: 366, MONTH: 12 }[unit];
  if (count < 1 || years > 1000)
    throw badInput(`${subject} is ${count}. It must be at least 1, and span at most 1,000 years.`);
}
