import { badInput } from '../errors.ts';
import { nameableFields, type TableInfo } from '../plan/catalog.ts';
import { findField, type FieldType } from '../plan/field.ts';
import { tableId } from '../plan/ids.ts';
import { allOf, columnOf, type Column, type Predicate } from '../plan/plan.ts';
import { timestampOf } from '../plan/values/times.ts';
import type { PartKey } from './kind.ts';

// A part is a partition or a shard, under the id that BigQuery gives it, or one of these.
export const WHOLE_TABLE = '';
export const NULLS = '__NULL__';
/** Values outside the range that can be partitioned. BigQuery keeps both in `__UNPARTITIONED__`. */
export const BELOW = '__BELOW__';
export const ABOVE = '__ABOVE__';

/** The values of the part key from `from` up to, but not including, `to`. */
interface Range {
  readonly from?: string;
  readonly to?: string;
}

/** How one table is divided. Values of its key are cells, which for all these types are text. */
export type Division = PartKey &
  (
    | { readonly kind: 'shards' }
    | { readonly kind: 'time'; readonly bucket: TimeUnit }
    | { readonly kind: 'integers'; readonly start: string; readonly end: string; readonly interval: string }
  );

type TimeUnit = 'HOUR' | 'DAY' | 'MONTH' | 'YEAR';

const ID_LENGTHS: Record<TimeUnit, number> = { YEAR: 4, MONTH: 6, DAY: 8, HOUR: 10 };
const [FIRST_YEAR, END_YEAR] = ['1960', '2160'];

export function divisionOf(table: TableInfo): Division | undefined {
  const { ref, kind, partitioning } = table;
  const isSharded = ref.table.endsWith('*');
  if (!isSharded && (!partitioning || (kind !== 'TABLE' && kind !== 'SNAPSHOT'))) return undefined;
  const name = isSharded ? '_TABLE_SUFFIX' : (partitioning?.column ?? '_PARTITIONTIME');
  const field = findField(nameableFields(table), name);
  if (!field) return undefined;
  const column = columnOf(field);
  if (isSharded) return { kind: 'shards', column };
  const { unit, start, end, interval } = partitioning ?? {};
  if (unit) return { kind: 'time', column, bucket: unit };
  return start && end && interval ? { kind: 'integers', column, start, end, interval } : undefined;
}

/** The lowest value of the key in a window of `keep` milliseconds. It is the start of a part. */
export function windowStart(table: TableInfo, division: Division | undefined, keep: number): string {
  const oldest = timestampOf(Math.max(0, Date.now() - keep));
  if (division?.kind === 'shards') return oldest.slice(0, 10).replaceAll('-', '');
  if (division?.kind === 'time') return startOf(division, partOfTime(division.bucket, oldest)) as string;
  throw badInput(
    `keep needs a table that is partitioned by time or sharded by date, and ${tableId(table.ref)} is not.`,
  );
}

/** `time` is a date or time in any spelling that runs from the year down. */
export function partOfTime(unit: TimeUnit, time: string): string {
  const id = time.replace(/\D/g, '').slice(0, ID_LENGTHS[unit]);
  return id < FIRST_YEAR ? BELOW : id >= END_YEAR ? ABOVE : id;
}

/** The lowest value in a part. The parts for NULL and for values below the range have none. */
export function startOf(division: Division, id: string): string | undefined {
  return id === NULLS ? undefined : rangeOf(division, id).from;
}

/** Orders values of the key. Undefined comes first. */
export function compareKeys({ kind }: Division, a: string | undefined, b: string | undefined): number {
  if (a === undefined || b === undefined) return Number(b === undefined) - Number(a === undefined);
  if (kind === 'integers') return Math.sign(Number(BigInt(a) - BigInt(b)));
  return a < b ? -1 : Number(a > b);
}

export function newestFirst(division: Division, ids: Iterable<string>): string[] {
  const starts = new Map([...ids].map((id) => [id, startOf(division, id)]));
  return [...starts.keys()].sort((a, b) => compareKeys(division, starts.get(b), starts.get(a)));
}

/** The rows of some parts, in a form that BigQuery prunes by. `column` holds the key. */
export function inParts(division: Division, ids: readonly string[], column: Column = division.column): Predicate {
  if (division.kind === 'shards') return ids.length > 0 ? { kind: 'in', column, values: ids } : anyOf([]);
  const ranges: Range[] = [];
  for (const id of newestFirst(division, ids).filter((each) => each !== NULLS)) {
    const [range, later] = [rangeOf(division, id), ranges.at(-1)];
    if (later && later.from === range.to) ranges[ranges.length - 1] = { ...later, from: range.from };
    else ranges.push(range);
  }
  const nulls: Predicate[] = ids.includes(NULLS) ? [{ kind: 'isNull', column }] : [];
  return anyOf([...ranges.map((range) => between(column, range) as Predicate), ...nulls]);
}

/** The rows in a range, which where it has no start takes in NULL too. Undefined for all rows. */
export function inRange(column: Column, range: Range): Predicate | undefined {
  const values = between(column, range);
  return values && range.from === undefined ? anyOf([values, { kind: 'isNull', column }]) : values;
}

/** True of every row, for a table that refuses a read with no filter on its partition column. */
export function anyPartition(table: TableInfo): Predicate | undefined {
  const division = table.partitioning?.requireFilter && divisionOf({ ...table, ref: { ...table.ref, table: '' } });
  if (!division) return undefined;
  const { column } = division;
  const middle = startOf(division, ABOVE);
  return anyOf([inRange(column, { to: middle }), inRange(column, { from: middle })]);
}

export function anyOf(given: readonly (Predicate | undefined)[]): Predicate {
  const parts = given.flatMap((part) => (part?.kind === 'or' ? part.parts : (part ?? [])));
  return parts.length === 1 ? (parts[0] as Predicate) : { kind: 'or', parts };
}

function between(column: Column, { from, to }: Range): Predicate | undefined {
  return allOf(
    from === undefined ? undefined : { kind: 'compare', column, operator: '>=', value: from },
    to === undefined ? undefined : { kind: 'compare', column, operator: '<', value: to },
  );
}

function rangeOf(division: Division, id: string): Range {
  if (division.kind === 'shards') return { from: id };
  if (division.kind === 'integers') {
    const { start, end, interval } = division;
    if (id === BELOW || id === ABOVE) return id === BELOW ? { to: start } : { from: end };
    const next = BigInt(id) + BigInt(interval);
    return { from: id, to: next < BigInt(end) ? String(next) : end };
  }
  const { type } = division.column.type;
  if (id === BELOW) return { to: timeCell(FIRST_YEAR, type, 0) };
  if (id === ABOVE) return { from: timeCell(END_YEAR, type, 0) };
  return { from: timeCell(id, type, 0), to: timeCell(id, type, 1) };
}

/** The start of the partition `id`, such as 202403, or of one that lies `later` after it. */
function timeCell(id: string, type: FieldType, later: number): string {
  const numbers = (id.match(/^\d{4}|\d\d/g) ?? []).map(Number);
  numbers.push((numbers.pop() as number) + later);
  const [year = 0, month = 1, day = 1, hour = 0] = numbers;
  const timestamp = timestampOf(Date.UTC(year, month - 1, day, hour));
  return type === 'DATE' ? timestamp.slice(0, 10) : type === 'DATETIME' ? timestamp.slice(0, -1) : timestamp;
}
