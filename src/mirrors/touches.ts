import { setTimeout as sleep } from 'node:timers/promises';
import type { RequestedChange } from '../auth/access.ts';
import { queryOf } from '../duckdb/relation.ts';
import type { Query } from '../duckdb/session.ts';
import { columnsRead, whyNotPortable } from '../plan/coverage.ts';
import { findField, projectFields, type Field } from '../plan/field.ts';
import { predicatePaths } from '../plan/inspect.ts';
import { allOf, conditionsOf, type Predicate } from '../plan/plan.ts';
import type { Cell } from '../plan/values/cell.ts';
import type { RowSet } from '../plan/write.ts';
import { compileSelect } from '../sql/compile.ts';
import { fromBoundText } from '../sql/duckdb-decode.ts';
import { duckDbType } from '../sql/duckdb-types.ts';
import { duckDb } from '../sql/duckdb.ts';
import type { Place } from '../state/epochs.ts';
import { excludes } from './implies.ts';
import { narrowed } from './look.ts';
import { anyOf, compareKeys, inParts, inRange } from './parts.ts';
import type { CopyRecord } from './table.ts';

/** A write through the gateway, from its start until a refresh has fetched what it did. */
export interface Touch {
  /**
   * `unanswered`: its caller is still waiting, so no read can yet expect to see it.
   * `running`: a job, or a write whose outcome is unknown, which may take effect at any moment.
   * `ended`: it may have changed rows. `applied`: it inserted rows, which the copy has been given too.
   */
  state: 'unanswered' | 'running' | 'ended' | 'applied';
  /** The rows of the origin that it can change. Undefined for any. */
  readonly rows: Predicate | undefined;
  readonly isInsert: boolean;
  /** Whether it can change rows that the origin already has, whatever `appendOnly` promises. */
  readonly mayAlter: boolean;
  /** What it inserts, while that can still be added to the copy exactly once. */
  inserts?: RowSet;
  /** Set where it is known to have changed rows, whatever metadata says. */
  isCertain?: boolean;
  readonly startedAt: number;
}

/** The longest that inserts wait for a refresh to fix its snapshot. */
const MAX_PAUSE_MS = 2000;
const MAX_APART = 100;
const MAX_INSERTED_ROWS = 50_000;

/** The writes that a copy's fetched rows may lack. */
export class Touches {
  #all: Touch[] = [];
  /** Those that the refresh under way is sure to fetch. Undefined between refreshes. */
  #settled: Set<Touch> | undefined;
  #pause: Promise<unknown> | undefined;

  get all(): readonly Touch[] {
    return this.#all;
  }

  /** Whether a read with this filter could tell that the copy lacks a write. */
  affect(where: Predicate | undefined): boolean {
    return this.#all.some(({ state, rows }) => (state === 'running' || state === 'ended') && !excludes(where, rows));
  }

  get mayAlter(): boolean {
    return this.#all.some(({ mayAlter }) => mayAlter);
  }

  async add(touch: Touch): Promise<void> {
    while (touch.inserts && this.#pause) await this.#pause;
    this.#all.push(touch);
  }

  remove(touch: Touch): void {
    this.#all = this.#all.filter((each) => each !== touch);
  }

  /** Keeps the list short, and frees rows that no refresh will need again. */
  compact(): void {
    if (this.#settled) return;
    const [applied, ...others] = this.#all.filter(({ state }) => state === 'applied');
    const ended = this.#all.filter(({ state }) => state === 'ended');
    for (const touch of [...ended, ...(applied ? [applied] : [])]) touch.inserts = undefined;
    const merged = new Set([...others, ...(ended.length > MAX_APART ? ended : [])]);
    this.#all = this.#all.filter((touch) => !merged.has(touch));
    const mayAlter = ended.some((touch) => touch.mayAlter);
    if (ended.length > MAX_APART) this.#all.push({ ...unknownWrite('ended'), isInsert: true, mayAlter });
  }

  /** Call before a refresh asks its origin anything. Gives the writes that have ended. */
  beginRefresh(): Touch[] {
    const over = this.#all.filter(({ state }) => state === 'ended' || state === 'applied');
    this.#settled = new Set(over);
    return over;
  }

  /**
   * Holds inserts back while `step` fixes the snapshot. Each is then either in the snapshot or after it, and those after
   * it can be added to the fetched rows. One that overlaps all the same is left for the next refresh.
   */
  async atSnapshot<T>(step: () => Promise<T>): Promise<T> {
    const stepped = new AbortController();
    const pause = sleep(MAX_PAUSE_MS, undefined, { signal: stepped.signal, ref: false });
    const resume = (): void => (this.#pause = undefined);
    const resumed = (this.#pause = pause.then(resume, resume));
    try {
      while (this.#pause !== undefined && this.#all.some(({ state, inserts }) => inserts && state === 'unanswered'))
        await sleep(5);
      this.beginRefresh();
      return await step();
    } finally {
      for (const touch of this.#all.filter((each) => !this.#settled?.has(each))) {
        touch.inserts = undefined;
        if (touch.state === 'applied') touch.state = 'ended';
      }
      stepped.abort();
      await resumed;
    }
  }

  /** The inserts that the copy has been given since the snapshot. */
  appliedSince(): Touch[] {
    return this.#all.filter((touch) => touch.state === 'applied' && !this.#settled?.has(touch));
  }

  /** Call once the rows from the snapshot are in the copy. */
  fetched(): void {
    this.#all = this.#all.filter((touch) => !this.#settled?.has(touch));
  }

  endRefresh(): void {
    this.#settled = undefined;
    this.compact();
  }
}

export function unknownWrite(state: Touch['state']): Touch {
  return { state, rows: undefined, isInsert: false, mayAlter: true, startedAt: Date.now() };
}

/** Whether a write to these places can change the rows of a stored table, or of a wildcard's shards. */
export function reaches(places: readonly Place[], { project, dataset, table }: Required<Place>): boolean {
  const isTable = (name: string): boolean =>
    table.endsWith('*') ? name.startsWith(table.slice(0, -1)) : name === table;
  return places.some(
    (place) =>
      place.project === project &&
      (place.dataset ?? dataset) === dataset &&
      (place.table === undefined || isTable(place.table)),
  );
}

/** `record` is the copy's, where the change is to the very table that it was made from, or to one of its shards. */
export function touchOf(change: RequestedChange, record: CopyRecord | undefined): Touch {
  const isJob = ['execute', 'load', 'copy', 'extract'].includes(change.kind);
  const isInsert = change.kind === 'insert' || change.kind === 'insertFrom';
  const touch = { ...unknownWrite(isJob ? 'running' : 'unanswered'), isInsert, mayAlter: mayAlterRows(change) };
  if (!record?.table || !('ref' in change) || !('table' in change.ref)) return touch;
  const { division, table } = record;
  if (division?.kind === 'shards') {
    const isOfRows = isInsert || ['upsert', 'update', 'delete'].includes(change.kind);
    return isOfRows
      ? { ...touch, rows: inParts(division, [change.ref.table.slice(table.ref.table.length - 1)]) }
      : touch;
  }
  switch (change.kind) {
    case 'delete':
      return { ...touch, rows: change.where };
    case 'update': {
      // A row leaves the conditions on the columns that are set, and stays within the others.
      const moved = [
        ...change.set.map(({ field }) => field.name),
        ...(table.generated ?? []).map((each) => each.column),
      ];
      const stays = (part: Predicate): boolean =>
        predicatePaths(part).every(([field]) => !moved.includes(field?.name ?? ''));
      return { ...touch, rows: allOf(...conditionsOf(change.where).filter(stays)) };
    }
    case 'upsert':
      // Only a key keeps a row in its part.
      return change.key.some(({ name }) => name === table.partitioning?.column)
        ? { ...touch, rows: partsHolding(change.rows, record) }
        : touch;
    case 'insert': {
      const inserts = change.rows.count <= MAX_INSERTED_ROWS && !record.epoch ? change.rows : undefined;
      return { ...touch, rows: partsHolding(change.rows, record), inserts };
    }
    default:
      return touch;
  }
}

function mayAlterRows(change: RequestedChange): boolean {
  if ('destination' in change && change.destination) return change.destination.writeDisposition.includes('TRUNCATE');
  return ['upsert', 'update', 'delete', 'execute'].includes(change.kind);
}

/** The range of the part key in which the rows lie. */
function partsHolding({ fields, columns }: RowSet, { division, table }: CopyRecord): Predicate | undefined {
  const cells = columns[fields.findIndex(({ name }) => name === table?.partitioning?.column)];
  if (!division || !cells || cells.includes(undefined)) return undefined;
  const { column } = division;
  const values = (cells as (string | null)[])
    .filter((cell) => cell !== null)
    .sort((a, b) => compareKeys(division, a, b));
  const last = values.at(-1);
  const range =
    last === undefined
      ? undefined
      : allOf(inRange(column, { from: values[0] }), { kind: 'compare', column, operator: '<=', value: last });
  return anyOf([range, values.length < cells.length ? { kind: 'isNull', column } : undefined]);
}

/** The copy's plan over inserted rows, for DuckDB to run. Undefined where only BigQuery knows what it would give. */
export function insertedRows(rows: RowSet, record: CopyRecord): Query | undefined {
  const { table, division, from } = record;
  const plan = narrowed(record, division && inRange(division.column, { from }));
  if (!table || whyNotPortable(plan)) return undefined;
  const names = new Set(columnsRead(plan).flatMap(({ fieldPaths }) => fieldPaths.map(([field]) => field?.name)));
  const read = table.fields.filter(({ name }) => names.has(name));
  const fields = read.length > 0 ? read : projectFields([table.fields.slice(0, 1)]);
  const columns = fields.map((field) => {
    const given = findField(rows.fields, field.name);
    const cells =
      (given && rows.columns[rows.fields.indexOf(given)]) ?? Array.from({ length: rows.count }, () => undefined);
    const isFilledIn = hasDefault(field) && (field.fields !== undefined || cells.includes(undefined));
    const isChanged = isRewritten(field) && cells.some((cell) => cell !== undefined && cell !== null);
    const isGenerated = table.generated?.some(({ column }) => column === field.name);
    const isRetyped = given && duckDbType(given) !== duckDbType(field);
    return isFilledIn || isChanged || isGenerated || isRetyped ? undefined : cells;
  });
  if (columns.includes(undefined)) return undefined;
  const value = Array.from({ length: rows.count }, (_, row): Cell => {
    const cellOf = ({ mode }: Field, index: number): Cell => columns[index]?.[row] ?? (mode === 'REPEATED' ? [] : null);
    return Object.fromEntries(fields.map((field, index) => [field.name, cellOf(field, index)]));
  });
  const type = { type: 'STRUCT', mode: 'REPEATED', fields } as const;
  // In one SELECT, the planner would work out the list as a constant, value by value.
  const source = `(SELECT _row.* FROM (SELECT unnest(${fromBoundText('_json', type)}) AS _row FROM (SELECT $1 AS _json)))`;
  const { sql, params } = compileSelect(
    plan,
    duckDb(() => source, { parameterCount: 1, sqlOf: () => source }),
  );
  return queryOf({ sql, params: [{ type, value }, ...params] });
}

function hasDefault({ defaultValue, fields = [] }: Field): boolean {
  return defaultValue !== undefined || fields.some(hasDefault);
}

/** BigQuery stores these in a form of its own, or rounds them. */
function isRewritten({ type, precision, fields = [] }: Field): boolean {
  return type === 'JSON' || type === 'GEOGRAPHY' || precision !== undefined || fields.some(isRewritten);
}
