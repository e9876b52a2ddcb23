import type { Cell } from './values/cells.ts';
import { indexOfField } from './values/fields.ts';
import { concatRows, partsOf, pickRows, type Rows } from './values/rows.ts';
import { DAY, floorMod, printMoment, type TimeUnit } from './values/time.ts';

export interface Partitioning {
  /** Without `field`, by ingestion time: a row may then give its `_PARTITIONTIME`. */
  timePartitioning?: { type: string; field?: string; expirationMs?: string | number };
  rangePartitioning?: { field: string; range: any };
}

/** The least and the greatest value, both included. Null stands for NULL. */
export type Bounds = [Cell, Cell] | null;

export interface Partition {
  /** Null in a table with no partitions. */
  id: string | null;
  /** The values of the partition column that belong here. */
  bounds: Bounds[];
  /** For a unit of time, the epoch microseconds at which it ends. */
  end?: bigint;
  rows: Rows;
}

type Place = Omit<Partition, 'rows'>;

export const UNPARTITIONED = '__UNPARTITIONED__';
const NULL_PLACE: Place = { id: '__NULL__', bounds: [null] };
const ID_DIGITS: Record<string, number> = { YEAR: 4, MONTH: 6, DAY: 8, HOUR: 10 };
const HOUR = DAY / 24n;
const utc = (year: number, month = 0): bigint => BigInt(new Date(0).setUTCFullYear(year, month)) * 1000n;
const [FIRST_MOMENT, END_MOMENT] = [utc(1960), utc(2160)];

/** The start and the end of the hour, day, month or year that holds a moment. */
export function unitAround(micros: bigint, unit: TimeUnit): [bigint, bigint] {
  const length = unit === 'HOUR' ? HOUR : DAY;
  const start = micros - floorMod(micros, length);
  if (unit === 'HOUR' || unit === 'DAY') return [start, start + length];
  const date = new Date(Number(start / 1000n));
  const [year, month] = [date.getUTCFullYear(), date.getUTCMonth()];
  return unit === 'YEAR' ? [utc(year), utc(year + 1)] : [utc(year, month), utc(year, month + 1)];
}

const outside = (first: Cell, end: Cell, one: Cell): Place => ({
  id: UNPARTITIONED,
  bounds: [
    [-Infinity, first - one],
    [end, Infinity],
  ],
});

function rangePlace(value: bigint, range: any): Place {
  const [start, end, interval] = [BigInt(range.start), BigInt(range.end), BigInt(range.interval)];
  if (value < start || value >= end) return outside(start, end, 1n);
  const first = value - floorMod(value - start, interval);
  return { id: String(first), bounds: [[first, (first + interval < end ? first + interval : end) - 1n]] };
}

function timePlace(cell: Cell, unit: TimeUnit): Place {
  // A DATE is a number of days, and the other types are bigints of microseconds.
  const isDate = typeof cell === 'number';
  const asCell = (micros: bigint): Cell => (isDate ? Number(micros / DAY) : micros);
  const one: Cell = isDate ? 1 : 1n;
  const micros = isDate ? BigInt(cell) * DAY : cell;
  if (micros < FIRST_MOMENT || micros >= END_MOMENT) return outside(asCell(FIRST_MOMENT), asCell(END_MOMENT), one);
  const [start, end] = unitAround(micros, unit);
  const id = printMoment(start).replace(/\D/g, '').slice(0, ID_DIGITS[unit]);
  return { id, bounds: [[asCell(start), asCell(end) - one]], end };
}

const known = new WeakMap<Rows, Partition[]>();

/** The partitions that hold rows, in the order in which they first appear. */
export function partitionsOf({ timePartitioning: time, rangePartitioning: range }: Partitioning, rows: Rows) {
  const column = indexOfField(rows.fields, (time ?? range)?.field ?? '_PARTITIONTIME');
  if (!(time ?? range) || column < 0) return [{ id: null, bounds: [], rows }] as Partition[];
  if (known.has(rows)) return known.get(rows)!;
  let last: Place | undefined;
  function placeOf(cell: Cell): Place {
    if (cell === null) return time && !time.field ? { ...NULL_PLACE, id: UNPARTITIONED } : NULL_PLACE;
    if (last?.bounds.some((bounds) => cell >= bounds![0] && cell <= bounds![1])) return last;
    return (last = range ? rangePlace(cell, range.range) : timePlace(cell, (time!.type ?? 'DAY') as TimeUnit));
  }

  const groups = new Map<Place['id'], { place: Place; parts: Rows[] }>();
  const put = (place: Place, part: Rows) =>
    (groups.get(place.id) ?? groups.set(place.id, { place, parts: [] }).get(place.id)!).parts.push(part);
  for (const part of partsOf(rows)) {
    if (part.replay?.isPartition) {
      put(placeOf(part.row(0)[column]), part);
      continue;
    }
    const picks = new Map<Place['id'], { place: Place; indexes: number[] }>();
    for (let index = 0; index < part.count; index++) {
      const place = placeOf(part.row(index)[column]);
      (picks.get(place.id) ?? picks.set(place.id, { place, indexes: [] }).get(place.id)!).indexes.push(index);
    }
    for (const { place, indexes } of picks.values()) put(place, pickRows(part, indexes));
  }
  const partitions = [...groups.values()].map(({ place, parts }) => ({
    ...place,
    rows: concatRows(rows.fields, parts),
  }));
  known.set(rows, partitions);
  return partitions as Partition[];
}

/** `rows` less the partitions that fail a test: the same object where none does. */
export function keepPartitions(options: Partitioning, rows: Rows, test: (partition: Partition) => boolean): Rows {
  const all = partitionsOf(options, rows);
  const kept = all.filter(test).map((partition) => partition.rows);
  return kept.length === all.length ? rows : concatRows(rows.fields, kept);
}
