import { LRUCache } from 'lru-cache';
import type { Comparison, GroupKey, TimeBucket } from '../../plan/plan.ts';
import type { Cell } from '../../plan/values/cell.ts';
import type { TimeSpan } from '../kind.ts';

// A rollup can answer for a coarser bucket, or for a filter on time, only where that cuts none of its own buckets in two.
// Times here are epoch milliseconds. A DATE or a DATETIME counts as UTC.

export type Buckets = Pick<GroupKey, 'bucket' | 'timeZone'>;

export const ALL_TIME: TimeSpan = { from: -Infinity, to: Infinity };

const MINUTE = 60_000;
export const DAY = 1440 * MINUTE;
/** The buckets of one length, whose boundaries many zones share. */
const LENGTHS: Partial<Record<TimeBucket, number>> = { MINUTE, HOUR: 60 * MINUTE };
const NEXT_COARSER: Record<TimeBucket, readonly TimeBucket[]> = {
  MINUTE: ['HOUR'],
  HOUR: ['DAY'],
  DAY: ['WEEK', 'ISOWEEK', 'MONTH'],
  WEEK: [],
  ISOWEEK: [],
  MONTH: ['QUARTER'],
  QUARTER: ['YEAR'],
  YEAR: [],
};

/** Whether, on one clock, each `fine` bucket lies within one `coarse` bucket. */
function nestsIn(fine: TimeBucket, coarse: TimeBucket): boolean {
  return fine === coarse || NEXT_COARSER[fine].some((next) => nestsIn(next, coarse));
}

/** Whether each `held` bucket that overlaps `span` lies within one `wanted` bucket. */
export function fitsIn(held: Buckets, wanted: Buckets, span: TimeSpan): boolean {
  if (!held.bucket) return true;
  if (!wanted.bucket || !nestsIn(held.bucket, wanted.bucket)) return false;
  const length = LENGTHS[held.bucket];
  if (!length) return held.timeZone === wanted.timeZone;
  const around = { from: span.from - length, to: span.to + length };
  const phase = phaseOf(held.timeZone, length, around);
  return phase !== undefined && phase === phaseOf(wanted.timeZone, length, around);
}

/** Whether, in each bucket, either all times pass the test or none do. */
export function cutsNoBucket({ operator, value }: { operator: Comparison; value: Cell }, buckets: Buckets): boolean {
  if (!buckets.bucket) return true;
  if (operator === '=' || operator === '<>') return false;
  const cut = timeOf(value as string, operator === '<=' || operator === '>');
  return !Number.isNaN(cut) && isBoundary(buckets.bucket, buckets.timeZone, cut);
}

/** Whether a bucket starts at `time`, so that no bucket holds both an earlier time and a later one. */
function isBoundary(bucket: TimeBucket, timeZone: string | undefined, time: number): boolean {
  const around = { from: time - 2 * DAY, to: time + 2 * DAY };
  const length = LENGTHS[bucket];
  if (length) return modulo(-time, length) === phaseOf(timeZone, length, around);
  const startAt = (instant: number): number => startOf(instant + offsetAt(timeZone, instant), bucket);
  const start = startAt(time);
  // Some zones have set their clocks back across midnight, and so had a part of a day twice.
  const edges = [time, ...changesIn(timeZone, around)].flatMap((edge) => [edge - 1, edge]);
  return edges.every((edge) => edge < time === startAt(edge) < start);
}

/**
 * The time of a DATE, DATETIME or TIMESTAMP cell, or with `isAfter` the first time after it.
 * NaN for one that is not a whole millisecond, where no bucket starts.
 */
function timeOf(cell: string, isAfter: boolean): number {
  if (cell.length === 10) return Date.parse(cell) + (isAfter ? DAY : 0);
  return cell.slice(23, 26) === (isAfter ? '999' : '000') ? roughTimeOf(cell) + Number(isAfter) : NaN;
}

/** Rounded down to the millisecond. */
export function roughTimeOf(cell: string): number {
  return Date.parse(cell.length === 10 ? cell : `${cell.slice(0, 23)}Z`);
}

/** The start of a bucket of a day or more, on a clock with no changes. */
function startOf(clock: number, bucket: TimeBucket): number {
  const day = new Date(clock - modulo(clock, DAY));
  if (bucket === 'DAY') return day.getTime();
  if (bucket === 'WEEK' || bucket === 'ISOWEEK')
    return day.getTime() - modulo(day.getUTCDay() - Number(bucket === 'ISOWEEK'), 7) * DAY;
  const month = day.getUTCMonth();
  return day.setUTCMonth(month - (month % (bucket === 'MONTH' ? 1 : bucket === 'QUARTER' ? 3 : 12)), 1);
}

/**
 * How far a zone's hours or minutes run ahead of UTC's. Undefined where that varies within the span, or where the
 * clocks change in the middle of one. Berlin's hours have been UTC's only since 1893.
 */
function phaseOf(zone: string | undefined, length: number, span: TimeSpan): number | undefined {
  const phase = modulo(offsetAt(zone, Math.min(Math.max(span.from, yearStart(FIRST_YEAR)), yearStart(9999))), length);
  const keepsPhase = (change: number): boolean =>
    modulo(-change, length) === phase && modulo(offsetAt(zone, change), length) === phase;
  for (const change of changesIn(zone, span)) if (!keepsPhase(change)) return undefined;
  return phase;
}

/** No zone changed its clocks before this year. */
const FIRST_YEAR = 1840;
/** After this year each zone repeats one rule, so the first of those years in a span stand for the rest. */
const LAST_YEAR = 2090;
/** No zone has kept an offset for less time than this. */
const STEP = 3 * DAY;
const changesByYear = new LRUCache<string, readonly number[]>({ max: 50_000 });
const formats = new Map<string, Intl.DateTimeFormat>();

/** The times at which a zone's offset changes. */
function* changesIn(zone: string | undefined, { from, to }: TimeSpan): Generator<number> {
  if (zone === undefined || /^[+-]/.test(zone) || to < yearStart(FIRST_YEAR)) return;
  const first = new Date(Math.max(from, yearStart(FIRST_YEAR))).getUTCFullYear();
  for (let year = first; year <= Math.max(LAST_YEAR, first + 1) && yearStart(year) <= to; year++) {
    const changes = changesByYear.get(`${year} ${zone}`) ?? findChanges(zone, year);
    changesByYear.set(`${year} ${zone}`, changes);
    yield* changes.filter((change) => change > from && change <= to);
  }
}

function findChanges(zone: string, year: number): number[] {
  const changes: number[] = [];
  const end = yearStart(year + 1) - 1000;
  for (let at = yearStart(year) - 1000, offset = offsetAt(zone, at); at < end;) {
    let next = Math.min(at + STEP, end);
    if (offsetAt(zone, next) !== offset) {
      while (next - at > 1000) {
        const middle = at + Math.floor((next - at) / 2000) * 1000;
        if (offsetAt(zone, middle) === offset) at = middle;
        else next = middle;
      }
      changes.push(next);
      offset = offsetAt(zone, next);
    }
    at = next;
  }
  return changes;
}

/** How far the zone's clocks are ahead of UTC. */
function offsetAt(zone: string | undefined, time: number): number {
  if (zone === undefined) return 0;
  if (!/^[+-]/.test(zone) && !formats.has(zone))
    formats.set(zone, new Intl.DateTimeFormat('en', { timeZone: zone, timeZoneName: 'longOffset', year: 'numeric' }));
  const [, sign, hours = 0, minutes = 0, seconds = 0] =
    /([+\u2212-])(\d\d):(\d\d)(?::(\d\d))?$/.exec(formats.get(zone)?.format(time) ?? zone) ?? [];
  return (sign === '+' ? 1000 : -1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
}

function yearStart(year: number): number {
  return Date.UTC(year, 0, 1);
}

function modulo(value: number, divisor: number): number {
  return ((value % divisor) + divisor) % divisor;
}
