import { stampOf } from '../catalog/watcher.ts';
import type { TableInfo } from '../plan/catalog.ts';
import { columnPath } from '../plan/inspect.ts';
import { conditionsOf, type Predicate } from '../plan/plan.ts';
import { excludes } from './implies.ts';
import { firstUnexpired, type Look } from './look.ts';
import { ABOVE, compareKeys, inParts, newestFirst, NULLS, startOf, WHOLE_TABLE } from './parts.ts';
import { wholeListing, type PartListing, type Signs, type Span } from './signs.ts';
import type { CopyRecord, SavedSigns } from './table.ts';

/** Which parts differ between a copy and one state of its table. */
export interface Changes {
  /** Every part that the table has, or that has changed. */
  readonly listing: PartListing;
  /** Parts to fetch again. Undefined for all. */
  readonly changed: ReadonlySet<string> | undefined;
  /** Parts that need only the rows that were added in `span`. */
  readonly grown: ReadonlySet<string>;
  readonly span?: Span;
  /** What to save once they have been fetched. */
  readonly signs: SavedSigns;
}

export interface ChangeSurvey {
  readonly table: TableInfo;
  readonly look: Look;
  /** Absent where the copy has no rows that could be kept. */
  readonly saved: SavedSigns | undefined;
  readonly signs: Signs;
  /** Whether the promise can be relied on. Ask once the snapshot is fixed, since a write can break it until then. */
  isAppendOnly(): boolean;
  /** Believes neither a stamp nor a promise. */
  readonly isThorough: boolean;
  /** Whether rows were inserted through the gateway, which metadata can be slow to show. */
  readonly hasInserts: boolean;
  /** BigQuery's time, taken while no insert through the gateway is under way. */
  takeSnapshot(): Promise<string>;
  tableNow(): Promise<TableInfo>;
  /** Told why every part will be fetched again. */
  warn(why: string): void;
}

/** The longest that BigQuery keeps a row in the streaming buffer. */
const BUFFERED_MS = 90 * 60_000;

export function changedShards(listing: PartListing, saved: SavedSigns | undefined): Changes {
  const changed = saved && differences(new Map(saved.parts), listing);
  return { listing, changed, grown: new Set(), signs: { parts: [...listing], promised: [] } };
}

/** Compares a copy with its table at one moment, at which the changed parts can then be read by time travel. */
export async function changedPartitions(survey: ChangeSurvey): Promise<Changes> {
  const { table, look, saved, signs } = survey;
  const { snapshot, before, after, tableStamp, hasBuffer } = await listAround(survey);
  const counted = await signs.rowsAt(snapshot);
  const total = counted ?? (tableStamp && !hasBuffer ? table.rowCount : undefined);
  const expiredBefore = firstUnexpired(table, snapshot);
  const next = { parts: [...before], tableStamp, snapshot, hadBuffer: hasBuffer, expiredBefore, tableRows: total };
  const all: Changes = { listing: after, changed: undefined, grown: new Set(), signs: { ...next, promised: [] } };
  if (!saved?.snapshot) return all;
  const allBecause = (why: string): Changes => (survey.warn(why), all);

  const old = new Map(saved.parts);
  const changed = differences(old, after);
  const isIngested = look.division && columnPath(look.division.column) === '_PARTITIONTIME';
  const appendOnly = survey.isAppendOnly() && !isIngested;
  // The list of partitions need not show buffered rows, so APPENDS finds where they belong.
  const mayBeBuffered = hasBuffer || saved.hadBuffer || survey.hasInserts || survey.isThorough;
  const span = { after: saved.snapshot, until: snapshot };
  const needsAppends = mayBeBuffered || (appendOnly && changed.size > 0);
  const found = needsAppends ? await signs.appended(span, look.division) : new Map<string, number>();
  if (!found && (hasBuffer || survey.hasInserts)) return allBecause('APPENDS was refused');
  const appended = found ?? new Map<string, number>();
  const expected = saved.tableRows === undefined ? undefined : saved.tableRows + sum(appended.values());
  const surplus = total === undefined || expected === undefined ? 0 : total - expected;
  if (surplus > 0 && (hasBuffer || changed.size === 0)) return allBecause('the table has rows that APPENDS lacks');

  const grown = new Set<string>();
  const keptPromise = appendOnly && found !== undefined && surplus === 0 && !survey.isThorough;
  for (const id of new Set([...changed, ...appended.keys()])) {
    // A part also grows when buffered rows move into it. Any other change is an update or a deletion.
    const growth = (after.get(id)?.rows ?? 0) - (old.get(id)?.rows ?? 0);
    const isGrown = keptPromise && (growth > 0 || (growth === 0 && appended.has(id) && !changed.has(id)));
    if (isGrown) changed.delete(id);
    else changed.add(id);
    if (isGrown && appended.has(id)) grown.add(id);
  }
  if (!keptPromise) for (const id of saved.promised) changed.add(id);
  // DML can change a row in the buffer, which then shows only in the table's own stamp or count.
  if (!keptPromise && (tableStamp === undefined || tableStamp !== saved.tableStamp || surplus < 0))
    for (const [id] of saved.buffered ?? []) changed.add(id);
  if (isIngested && mayBeBuffered) changed.add(NULLS);
  for (const id of after.keys()) {
    if (id < (expiredBefore ?? '') !== id < (saved.expiredBefore ?? '')) changed.add(id);
  }
  for (const id of changed) grown.delete(id);
  if (surplus < 0 && changed.size === 0) return allBecause('the table has lost rows, but no partition has');
  const promised = [...new Set([...saved.promised, ...differences(old, after), ...grown])].filter(
    (id) => !changed.has(id),
  );
  const promisedAt = promised.length > 0 ? (saved.promisedAt ?? Date.now()) : undefined;
  const tableRows = total ?? (keptPromise ? expected : undefined);
  const buffered = hasBuffer ? stillBuffered(saved, before, appended, snapshot) : undefined;
  return { listing: after, changed, grown, span, signs: { ...next, tableRows, promised, promisedAt, buffered } };
}

/** A part's streamed rows have left the buffer once its count has grown by as many. */
function stillBuffered(
  saved: SavedSigns,
  listing: PartListing,
  appended: ReadonlyMap<string, number>,
  snapshot: string,
): SavedSigns['buffered'] {
  const old = new Map(saved.parts);
  const waiting = new Map(saved.buffered?.map(([id, rows, foundAt]) => [id, { rows, foundAt }]));
  for (const [id, rows] of appended) waiting.set(id, { rows: rows + (waiting.get(id)?.rows ?? 0), foundAt: snapshot });
  return [...waiting].flatMap(([id, { rows, foundAt }]) => {
    const left = rows - Math.max(0, (listing.get(id)?.rows ?? 0) - (old.get(id)?.rows ?? 0));
    return left > 0 && Date.parse(snapshot) - Date.parse(foundAt) < BUFFERED_MS ? [[id, left, foundAt] as const] : [];
  });
}

/**
 * A snapshot time, with the parts as they were before it and after it. A part has to be fetched where `after` differs
 * from what was saved. `before` is saved, so that a change between the two is seen again by the next refresh.
 */
async function listAround({ table, look, saved, signs, isThorough, takeSnapshot, tableNow }: ChangeSurvey): Promise<{
  snapshot: string;
  before: PartListing;
  after: PartListing;
  tableStamp?: string;
  hasBuffer: boolean;
}> {
  const list = async (): Promise<PartListing> => (look.division ? signs.partitions() : wholeListing(await tableNow()));
  const tableStamp = stampOf(table);
  const snapshot = await takeSnapshot();
  const listing = saved?.tableStamp === tableStamp && !isThorough ? new Map(saved.parts) : await list();
  const later = await tableNow();
  const hasBuffer = Boolean(table.hasStreamingBuffer || later.hasStreamingBuffer);
  // Where the table stood still meanwhile, one list serves as both.
  if (stampOf(later) === tableStamp) return { snapshot, before: listing, after: listing, tableStamp, hasBuffer };
  return { snapshot: await takeSnapshot(), before: listing, after: await list(), hasBuffer: true };
}

export interface PartWindow {
  /** The lowest value of the part key that the copy will hold. */
  readonly from: string | undefined;
  readonly isComplete: boolean;
  /** Parts that it held, and that are fetched again or added to. */
  readonly changed: readonly string[];
  readonly grown: readonly string[];
  /** Whether it takes in older parts than it held. */
  readonly isWider: boolean;
}

export interface Allowance {
  /** The most bytes of parts that the copy did not hold. A first part is always taken, unless this is 0. */
  readonly newBytes: number;
  /** The most bytes in all. Past it, the copy gives up its older parts, to fetch them again later. */
  readonly allBytes: number;
}

/** Goes from the newest part to the oldest, for as far as one refresh may. */
export function windowOf(look: Look, held: CopyRecord | undefined, changes: Changes, allowance: Allowance): PartWindow {
  const { division, windowStart } = look;
  const { listing, changed, grown } = changes;
  if (!division) {
    const parts = changed?.size === 0 ? [] : [WHOLE_TABLE];
    return { from: undefined, isComplete: true, changed: parts, grown: [...grown], isWider: !held };
  }
  const isBefore = (a: string | undefined, b: string | undefined): boolean => compareKeys(division, a, b) < 0;
  const ids = newestFirst(division, wantedParts(look, [...listing.keys(), ...(changed ?? []), ...grown]));
  const taken: string[] = [];
  let [from, newBytes, allBytes] = [windowStart, 0, 0];
  for (const id of ids) {
    const isNew = !held || isBefore(startOf(division, id), held.from);
    const bytes = isNew || (changed?.has(id) ?? true) ? (listing.get(id)?.bytes ?? 0) : 0;
    const isTooMuch = allBytes + bytes > allowance.allBytes || (isNew && newBytes + bytes > allowance.newBytes);
    const last = taken.at(-1);
    const stop = last === undefined || last === ABOVE ? undefined : startOf(division, last);
    if (isNew && held && allowance.newBytes === 0) from = held.from;
    else if (isTooMuch && stop !== undefined && (isNew ? newBytes : allBytes) > 0) from = stop;
    if (from !== windowStart) break;
    if (isNew) newBytes += bytes;
    allBytes += bytes;
    taken.push(id);
  }
  const kept = taken.filter((id) => held && !isBefore(startOf(division, id), held.from));
  return {
    from,
    isComplete: from === windowStart,
    changed: kept.filter((id) => changed?.has(id) ?? true),
    grown: kept.filter((id) => grown.has(id)),
    isWider: !held || isBefore(from, held.from),
  };
}

/** Those of the parts that lie within `keep`, and that the copy's own filter does not rule out. */
export function wantedParts({ plan, division, windowStart }: Look, ids: readonly string[]): string[] {
  let read = plan.select;
  while ('input' in read.from) read = read.from.input;
  const filter: Predicate = { kind: 'and', parts: conditionsOf(read.where) };
  return ids.filter(
    (id) =>
      !division ||
      (compareKeys(division, startOf(division, id), windowStart) >= 0 && !excludes(filter, inParts(division, [id]))),
  );
}

function differences(old: PartListing, now: PartListing): Set<string> {
  return new Set([...old.keys(), ...now.keys()].filter((id) => old.get(id)?.stamp !== now.get(id)?.stamp));
}

function sum(counts: Iterable<number>): number {
  return [...counts].reduce((total, count) => total + count, 0);
}
