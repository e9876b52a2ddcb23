import { ApiError, invalid, invalidQuery } from './errors.ts';
import { keepPartitions, partitionsOf, unitAround, type Partitioning } from './partitioning.ts';
import type { Dataset } from './store.ts';
import { parseRow, type Cell, type PlainRow } from './values/cells.ts';
import { isPseudo, visible, withLegacyNames, type Field } from './values/fields.ts';
import {
  concatRows,
  generatedRows,
  listRows,
  partsOf,
  plainRows,
  reshapeRows,
  sizeOfRows,
  sliceRows,
  storedRows,
  withConstants,
  type Generated,
  type Rows,
} from './values/rows.ts';
import { DAY, nowMicros, nowMs, parseMoment, type TimeUnit } from './values/time.ts';

/** Any property not listed here is a property of the REST table resource, and is reported as given. */
export interface TableOptions extends Partitioning {
  /** Left out for a view, and for a table with no schema. */
  fields?: Field[];
  view?: { query: string };
  materializedView?: { query: string };
  externalDataConfiguration?: object;
  requirePartitionFilter?: boolean;
  /** Hides byte counts from job statistics, and refuses tabledata.list, Storage Read and wildcards. */
  rowAccessPolicies?: boolean;
  /** A pretended size for the rows that it has now, or first gets. Sizes and bills then follow the rows. */
  numBytes?: number;
  [property: string]: unknown;
}

export interface TableSpec extends TableOptions {
  rows?: PlainRow[];
  generated?: Generated;
  /** A timestamp in the past, for time travel. */
  createdAt?: string;
}

/** What a commit wrote. Deleted rows leave no trace. */
export interface Written {
  added?: Rows;
  updated?: Rows;
}

const STREAMING_BUFFER_MS = 90 * 60_000;
const TIME_TRAVEL_WINDOW = 7n * DAY;
export const INGESTION_COLUMNS = [
  { name: '_PARTITIONTIME', type: 'TIMESTAMP' },
  { name: '_PARTITIONDATE', type: 'DATE' },
];

/** Generated rows stay as they are, and the others go into a list that can grow. */
function growable(rows: Rows): { generated: Rows[]; list: Cell[][] } {
  const parts = partsOf(rows);
  const end = parts.findLastIndex((part) => part.replay) + 1;
  return { generated: parts.slice(0, end), list: parts.slice(end).flatMap((part) => listRows(part)) };
}

export class Table {
  dataset: Dataset;
  reference: { projectId: string; datasetId: string; tableId: string };
  options: TableOptions;
  creationTime: number;
  lastModifiedTime = 0;
  /** The last `count` rows of `current` are still in the streaming buffer. */
  buffer?: { count: number; since: number; latest: bigint };
  /** While set, the caller sees the table's metadata and none of its rows. */
  denyData = false;
  /** Lets the caller use time travel and APPENDS although the table has had row access policies. */
  mayOverridePolicies = false;
  /** Added to the `_CHANGE_TIMESTAMP` of later appends. Below zero, they land in a span that may have been read. */
  appendSkewMs = 0;
  /** Made by a request, rather than by a test's set-up. */
  isFromApi = false;
  /** Rows that were written under the setting `countOnlyBy`, and not kept. */
  counted = { rows: 0, idSum: 0n };
  /** When Storage Write last wrote to it. */
  streamedAt = -Infinity;
  /** How many of the last rows came by a stream that shows them at once. */
  #streamedRows = 0;
  /** Successive additions share one list, of which each version sees a prefix. */
  #grown?: { generated: Rows[]; list: Cell[][]; rows: Rows };
  #versions: { at: bigint; rows: Rows; buffered: number }[] = [];
  #appends: { at: bigint; rows: Rows }[] = [];
  #writeTimes = new Map<string | null, bigint>();
  /** The latest snapshot that was read. Commits come after it, so that it reads the same again. */
  #readAt = 0n;
  #forgottenAt?: bigint;
  #hadPolicies = false;
  #scale?: { numBytes: number; factor: number };

  constructor(dataset: Dataset, tableId: string, { rows = [], generated, createdAt, ...options }: TableSpec) {
    this.dataset = dataset;
    this.reference = { ...dataset.reference, tableId };
    this.options = options;
    this.replace(generated ?? rows, createdAt);
    this.creationTime = this.lastModifiedTime;
  }

  get id(): string {
    return `${this.dataset.id}.${this.reference.tableId}`;
  }

  get type(): string {
    const { view, materializedView, externalDataConfiguration, type = 'TABLE' } = this.options;
    if (view || materializedView) return view ? 'VIEW' : 'MATERIALIZED_VIEW';
    return externalDataConfiguration ? 'EXTERNAL' : String(type);
  }

  get viewQuery(): string | undefined {
    return (this.options.view ?? this.options.materializedView)?.query;
  }

  get partitionColumns(): string[] {
    const { timePartitioning, rangePartitioning } = this.options;
    const field = (timePartitioning ?? rangePartitioning)?.field;
    return field ? [field] : this.current.fields.filter(isPseudo).map(({ name }) => name);
  }

  /** All rows, buffered ones included, with pseudo-columns last. */
  get current(): Rows {
    return this.#versions.at(-1)!.rows;
  }

  /** The rows outside the streaming buffer. */
  get settled(): Rows {
    return sliceRows(this.current, 0, this.current.count - (this.buffer?.count ?? 0));
  }

  /** What a copy or an extract sees. Streamed rows can be missing for 90 minutes, though no metadata says so. */
  get copyable(): Rows {
    const streamed = nowMs() < this.streamedAt + STREAMING_BUFFER_MS ? this.#streamedRows : 0;
    return sliceRows(this.current, 0, this.current.count - Math.max(streamed, this.buffer?.count ?? 0));
  }

  get sizeFactor(): number {
    const { numBytes } = this.options;
    if (numBytes === undefined) return 1;
    if (this.#scale?.numBytes !== numBytes) {
      const size = sizeOfRows(this.settled);
      if (size === 0) return 1;
      this.#scale = { numBytes, factor: numBytes / size };
    }
    return this.#scale.factor;
  }

  /** The size that the service reports for some of this table's rows. */
  sizeOf(rows: Rows): number {
    return Math.round(sizeOfRows(rows) * this.sizeFactor);
  }

  checkDataAccess(): void {
    if (!this.denyData) return;
    throw new ApiError('accessDenied', `Access Denied: Table ${this.id}: Permission bigquery.tables.getData denied`);
  }

  /** What a reader sees, now or at an earlier time: no expired partitions, and no pseudo-columns in buffered rows. */
  read(time?: bigint): Rows {
    const { rows, buffered } = time === undefined ? this.#versions.at(-1)! : this.#versionAt(time);
    const { fields, count } = rows;
    if (buffered === 0 || !fields.some(isPseudo)) return this.#unexpired(rows, time);
    const waiting = reshapeRows(sliceRows(rows, count - buffered), visible(fields));
    const parts = [sliceRows(rows, 0, count - buffered), withConstants(waiting, INGESTION_COLUMNS, [null, null])];
    return this.#unexpired(concatRows(fields, parts), time);
  }

  /** The batches that were appended from one time until before another. */
  appendsBetween(from: bigint | null, to: bigint | null): { at: bigint; rows: Rows }[] {
    this.#checkHistoryAccess();
    const start = from ?? BigInt(this.creationTime) * 1000n;
    if (start < nowMicros() - TIME_TRAVEL_WINDOW || start < (this.#forgottenAt ?? start))
      throw invalidQuery(`The start time of APPENDS is before the time travel window of table ${this.id}`);
    return this.#appends.filter(({ at }) => at >= (from ?? at) && (to === null || at < to));
  }

  /** Moves the `_CHANGE_TIMESTAMP` of the latest append, so that two reads disagree about it. */
  restampLastAppend(byMs: number): void {
    this.#appends.at(-1)!.at += BigInt(byMs) * 1000n;
  }

  /** When rows were last written to a partition. */
  writtenAt(partitionId: string | null): bigint {
    return this.#writeTimes.get(partitionId) ?? BigInt(this.creationTime) * 1000n;
  }

  /** Makes `rows` the table's new version, now or at a given timestamp, and empties the streaming buffer. */
  commit(rows: Rows, { added, updated }: Written = { added: rows }, at?: string): void {
    const flushed = this.buffer && sliceRows(this.current, this.settled.count);
    const micros = this.#record(rows, 0, added, at);
    for (const written of [flushed, added, updated]) {
      if (written?.count) for (const { id } of partitionsOf(this.options, written)) this.#writeTimes.set(id, micros);
    }
    this.lastModifiedTime = Math.max(Number(micros / 1000n), this.lastModifiedTime + 1);
    this.buffer = undefined;
    this.#streamedRows = 0;
    // Fixes the scale of a pretended size before more rows come.
    void this.sizeFactor;
  }

  rows(): PlainRow[] {
    return plainRows(this.current);
  }

  append(rows: PlainRow[], at?: string): void {
    this.add(this.#parse(rows), false, at);
  }

  /** Appends rows of cells, to storage or to the streaming buffer. */
  add(added: Cell[][], isBuffered = false, at?: string): void {
    const { current, buffer = { count: 0, since: nowMs() } } = this;
    const { generated, list } = this.#grown?.rows === current ? this.#grown : growable(current);
    for (const row of added) list.push(row);
    const rows = concatRows(current.fields, [...generated, storedRows(current.fields, list)]);
    this.#grown = { generated, list, rows };
    const batch = storedRows(current.fields, added);
    if (!isBuffered) return this.commit(rows, { added: batch }, at);
    const count = buffer.count + added.length;
    this.buffer = { since: buffer.since, count, latest: this.#record(rows, count, batch, at) };
  }

  /** A transaction cannot change such a row, though a statement outside one can. */
  isStreamedRow(index: number): boolean {
    return index >= this.copyable.count && index < this.current.count;
  }

  /** Appends rows from Storage Write. */
  addStreamed(added: Cell[][], isPending: boolean, isBuffered: boolean): void {
    const earlier = this.#streamedRows;
    this.add(added, isBuffered && !isPending);
    this.#streamedRows = isPending ? 0 : earlier + added.length;
    this.streamedAt = nowMs();
  }

  replace(rows: PlainRow[] | Generated, at?: string): void {
    const fields = this.#storedFields();
    const { timePartitioning, rangePartitioning } = this.options;
    const added = Array.isArray(rows)
      ? storedRows(fields, this.#parse(rows))
      : generatedRows(fields, rows, (timePartitioning ?? rangePartitioning)?.field);
    this.commit(added, { added }, at);
  }

  dropPartition(partitionId: string): void {
    this.commit(
      keepPartitions(this.options, this.current, ({ id }) => id !== partitionId),
      {},
    );
  }

  /** Deletes expired partitions, which until then are hidden from readers but still counted in metadata. */
  purgeExpired(): void {
    const rows = this.#unexpired(this.current);
    if (rows !== this.current) this.commit(rows, {});
  }

  /** Adds or removes row access policies. The table's etag and times stay as they were. */
  setRowAccessPolicies(rowAccessPolicies: boolean): void {
    this.#hadPolicies ||= Boolean(this.options.rowAccessPolicies);
    this.options = { ...this.options, rowAccessPolicies };
  }

  /** Adds rows to the streaming buffer: queries see them, while `numRows` and `lastModifiedTime` stay as they were. */
  stream(rows: PlainRow[]): void {
    this.add(this.#parse(rows), true);
  }

  flush(): void {
    this.commit(this.current, {});
  }

  /** Changes the schema or other options. Rows keep their values by column name. */
  alter(changes: TableOptions): void {
    this.redefine({ ...this.options, ...changes });
  }

  /** Replaces the whole definition, and the rows too where they are given. */
  redefine(options: TableOptions, rows = this.current, written: Written = {}): void {
    this.#hadPolicies ||= Boolean(this.options.rowAccessPolicies);
    this.options = options;
    this.commit(reshapeRows(rows, this.#storedFields()), written);
  }

  /** Gives up time travel, to free the memory of earlier versions. */
  forgetHistory(): void {
    this.#versions = this.#versions.slice(-1);
    this.#appends = [];
    this.#forgottenAt = nowMicros();
  }

  drop(): void {
    this.dataset.tables.delete(this.reference.tableId);
  }

  #record(rows: Rows, buffered: number, added?: Rows, timestamp?: string): bigint {
    const now = nowMicros();
    const at = timestamp ? parseMoment(timestamp, true) : now > this.#readAt ? now : this.#readAt + 1n;
    this.#versions.push({ at, rows, buffered });
    if (added?.count) this.#appends.push({ at: at + BigInt(this.appendSkewMs) * 1000n, rows: added });
    return at;
  }

  #checkHistoryAccess(): void {
    if (this.mayOverridePolicies || !(this.#hadPolicies || this.options.rowAccessPolicies)) return;
    const permission = 'bigquery.rowAccessPolicies.overrideTimeTravelRestrictions';
    throw new ApiError('accessDenied', `Access Denied: Table ${this.id}: Permission ${permission} denied`);
  }

  #versionAt(time: bigint) {
    this.#checkHistoryAccess();
    const now = nowMicros();
    const version = this.#versions.findLast(({ at }) => at <= time);
    if (!version || time < now - TIME_TRAVEL_WINDOW || time >= now + 1000n) {
      throw invalid(
        `Invalid snapshot time ${time / 1000n} for table ${this.id}. Cannot read before ${this.creationTime} or in the future`,
      );
    }
    if (time > this.#readAt) this.#readAt = time;
    return version;
  }

  #unexpired(rows: Rows, time = nowMicros()): Rows {
    const lifetime = BigInt(this.options.timePartitioning?.expirationMs ?? 0) * 1000n;
    return lifetime
      ? keepPartitions(this.options, rows, ({ end }) => end === undefined || end + lifetime > time)
      : rows;
  }

  #storedFields(): Field[] {
    const { fields = [], timePartitioning } = this.options;
    return [...withLegacyNames(fields), ...(timePartitioning && !timePartitioning.field ? INGESTION_COLUMNS : [])];
  }

  #parse(rows: PlainRow[]): Cell[][] {
    const fields = this.#storedFields();
    if (visible(fields).length === fields.length) return rows.map((row) => parseRow(fields, row));
    const [start] = unitAround(nowMicros(), (this.options.timePartitioning!.type ?? 'DAY') as TimeUnit);
    return rows.map((row) => {
      const time = String(row._PARTITIONTIME ?? new Date(Number(start / 1000n)).toISOString());
      return parseRow(fields, { ...row, _PARTITIONTIME: time, _PARTITIONDATE: time.slice(0, 10) });
    });
  }
}
