import { randomBytes } from 'node:crypto';
import type { Database } from '../duckdb/database.ts';
import { LocalReader } from '../duckdb/reader/local-reader.ts';
import type { Snapshots } from '../duckdb/reader/snapshots.ts';
import { ROW_ID, type StoredTable } from '../duckdb/reader/stored-table.ts';
import { queryOf } from '../duckdb/relation.ts';
import type { Query, Session } from '../duckdb/session.ts';
import type { TableInfo } from '../plan/catalog.ts';
import { findField, type Field } from '../plan/field.ts';
import type { Predicate } from '../plan/plan.ts';
import { newScope } from '../sql/compile.ts';
import { duckDbType, quoteName } from '../sql/duckdb-types.ts';
import { duckDb } from '../sql/duckdb.ts';
import { predicateSql } from '../sql/predicate.ts';
import type { CopyPlan, TimeSpansByField } from './kind.ts';
import type { Division } from './parts.ts';
import type { PartSign } from './signs.ts';
import PQueue from 'p-queue';
import { layoutOf, type ConfiguredUse } from '../duckdb/layout/layout.ts';
import { orderSql, valueSql } from '../duckdb/layout/runs.ts';
import { Upkeep, type WriteReach } from '../duckdb/layout/upkeep.ts';

// No column of BigQuery can have these names.
/** Tells a row from all others, for as long as it stays in the copy. */
export const POSITION: Field = { name: '$position', type: 'INT64', mode: 'REQUIRED' };
/** The value of the part key, or the start of its bucket. */
export const PART = '$part';

/** What a copy's rows stand for. It is saved in the same transaction as they are. Times are epoch milliseconds. */
export interface CopyRecord {
  readonly plan: CopyPlan;
  /** Differs where rows that were fetched by one plan do not fit another. */
  readonly signature: string;
  /** Absent for a SELECT. */
  readonly table?: TableInfo;
  readonly division?: Division;
  /** The latest time at which the origin is known to have held these rows. */
  readonly asOf: number;
  /** When the origin was last asked for more than its free metadata. */
  readonly checkedAt: number;
  /** What free metadata showed before the rows were fetched. Absent where it proves nothing. */
  readonly stamp?: string;
  /** The write epoch that replicas share. */
  readonly epoch?: string;
  /** The lowest value of the part key that is held. Absent where all are, NULL included. */
  readonly from?: string;
  /** False while older parts are still to be fetched. */
  readonly isComplete: boolean;
  /** Absent after a whole copy, which needs none. */
  readonly signs?: SavedSigns;
}

export interface SavedSigns {
  readonly parts: readonly (readonly [id: string, sign: PartSign])[];
  /** The table's stamp, where `parts` is known to go with it. */
  readonly tableStamp?: string;
  /** The TIMESTAMP at which the rows were read. A wildcard table has no time travel, and so none. */
  readonly snapshot?: string;
  readonly hadBuffer?: boolean;
  /** By part, the streamed rows that the list of partitions did not count yet, and when the last of them was found. */
  readonly buffered?: readonly (readonly [id: string, rows: number, foundAt: string])[];
  /** The rows that the whole table had, or should have had, at the snapshot. */
  readonly tableRows?: number;
  /** Partitions before this id had expired. */
  readonly expiredBefore?: string;
  /** Parts that were brought up to date on the promise of `appendOnly`, and when the first of them was. */
  readonly promised: readonly string[];
  readonly promisedAt?: number;
}

/** What the table itself keeps count of. */
export interface Contents {
  readonly rowCount: number;
  /** Rows from this position on were inserted through the gateway, and stand in until a refresh fetches them. */
  readonly fetchedUpTo: number;
  readonly nextPosition: number;
  /** Differs after any row has gone, or has been given a new position. */
  readonly positions: string;
}

export interface SavedTable {
  readonly record: CopyRecord;
  readonly contents: Contents;
}

/** One refresh's change to the rows. Each query gives the plan's fields, by position. */
export interface Patch {
  readonly record: CopyRecord;
  /** A condition on `PART`. */
  readonly removed?: Predicate;
  readonly fetched?: Query;
  /** Rows that were inserted through the gateway after `fetched` was read. */
  readonly inserted: readonly Query[];
}

/** A DuckDB file that is attached as `catalog`. */
export interface CopyFile {
  readonly database: Database;
  readonly catalog: string;
  /** Its size on disk, as `measure` last found it. */
  readonly byteCount: number;
  measure(): Promise<void>;
  remove(): Promise<void>;
  /** What the configuration says of how a copy of this plan will be read. */
  useOf(plan: CopyPlan): ConfiguredUse;
  /** Throws where the file alone is over the disk budget, as it can be though the rows fitted when they were staged. */
  checkFits(): void;
  hasRoomToDouble(): boolean;
  warn(error: unknown): void;
}

/**
 * A copy's rows, as one DuckDB table. Each change is a transaction, so a statement sees one state of it. Changes must
 * come one at a time. The file is removed when its copy and its last reader have let go of it.
 */
export class CopyTable {
  record: CopyRecord;
  contents: Contents;
  /** Differs after any change to the rows. */
  version: string = newId();
  /** Whole years, which only ever widen. It is the same map until they do. */
  spans: TimeSpansByField = new Map();
  readonly file: CopyFile;
  /** The plan's fields, and last the position. */
  readonly fields: readonly Field[];
  /** Describes the table to the local reader. */
  readonly stored: StoredTable;
  /** Kept between reads, since it lets small reads share a statement. */
  readonly reader: LocalReader;
  readonly upkeep: Upkeep;
  readonly #rows: string;
  /** The table under its own names, with the part column. */
  readonly #table: StoredTable;
  /** Changes take turns with the sorting that is done in the background. */
  readonly #turns = new PQueue({ concurrency: 1 });
  #holders = 1;

  constructor(file: CopyFile, { record, contents }: SavedTable, snapshots: Snapshots) {
    this.file = file;
    this.record = record;
    this.contents = contents;
    this.#rows = `${file.catalog}.rows`;
    const {
      partField,
      select: { fields },
    } = record.plan;
    this.fields = [...fields, POSITION];
    const hasRowId = !findField(fields, ROW_ID.name);
    const columns = this.fields.map((field, index) => ({
      field,
      type: field,
      typeSql: duckDbType(field),
      storedName: field === POSITION ? POSITION.name : `c${index}`,
    }));
    const outputs = columns.map(({ field, storedName }) => `${quoteName(storedName)} AS ${quoteName(field.name)}`);
    const partitioning = partField && { column: partField.name, requireFilter: false };
    const declared = { ...record.table, fields, partitioning };
    const layout = layoutOf(declared, file.useOf(record.plan), true);
    const part = { field: { ...POSITION, name: PART }, type: POSITION, typeSql: '' };
    this.#table = { name: this.#rows, columns: [...columns, part], hasRowId: true, layout };
    const name = `(SELECT ${[...outputs, ...(hasRowId ? [ROW_ID.name] : [])].join(', ')} FROM ${this.#rows})`;
    this.stored = { name, columns, hasRowId, layout: hasRowId ? layout : undefined };
    this.upkeep = new Upkeep({
      database: file.database,
      table: async () => this.#table,
      inTurn: (_, work) => this.#turns.add(work),
      transaction: async (signal, _, work) => {
        await file.database.transaction(work, signal);
        await file.database.run(`CHECKPOINT ${file.catalog}`).catch(() => {});
        await file.measure();
      },
      hasRoom: () => file.hasRoomToDouble(),
      warn: (error) => file.warn(error),
    });
    this.reader = readerOf(() => this, [this], snapshots);
  }

  /** Lays out a new file. It counts as a copy once a patch has been applied. */
  static async create(file: CopyFile, record: CopyRecord, snapshots: Snapshots): Promise<CopyTable> {
    const { select, partField } = record.plan;
    const part = `${quoteName(PART)} ${partField ? duckDbType(partField) : 'BOOLEAN'}`;
    await file.database.run(`
      CREATE TABLE ${file.catalog}.rows (${columnsSql(select.fields)}, ${part}, ${quoteName(POSITION.name)} BIGINT);
      CREATE TABLE ${file.catalog}.saved (json VARCHAR)`);
    const contents = { rowCount: 0, fetchedUpTo: 0, nextPosition: 0, positions: newId() };
    return new CopyTable(file, { record, contents }, snapshots);
  }

  static async open(file: CopyFile, snapshots: Snapshots): Promise<CopyTable> {
    const [row] = await file.database.all<{ json: string }>(`SELECT json FROM ${file.catalog}.saved`);
    if (!row) throw new Error('It was never finished.');
    const { record, contents } = JSON.parse(row.json) as SavedTable;
    const [later] = await file.database.all<{ n: string }>(
      `SELECT count(*) AS n FROM ${file.catalog}.rows WHERE ${quoteName(POSITION.name)} >= ${contents.nextPosition}`,
    );
    const table = new CopyTable(file, { record, contents: withRows(contents, Number(later?.n)) }, snapshots);
    const sql = `SELECT * FROM ${file.catalog}.rows`;
    await file.database.session((session) => table.#widenSpans(session, { sql }));
    return table;
  }

  get isHeld(): boolean {
    return this.#holders > 0;
  }

  hold(): void {
    this.#holders++;
  }

  async letGo(): Promise<void> {
    if (--this.#holders > 0) return;
    await this.close();
    await this.file.remove();
  }

  async apply({ record, removed, fetched, inserted }: Patch, signal?: AbortSignal): Promise<void> {
    const before = this.contents;
    const reach = removed || before.nextPosition > before.fetchedUpTo ? 'change' : 'append';
    const after = await this.#write(reach, () =>
      this.file.database.transaction(async (session) => {
        const gone = await this.#remove(session, removed);
        let contents = { ...before, rowCount: before.rowCount - gone, positions: gone ? newId() : before.positions };
        if (fetched) contents = await this.#append(session, contents, fetched);
        contents = { ...contents, fetchedUpTo: contents.nextPosition };
        for (const rows of inserted) contents = await this.#append(session, contents, rows);
        await this.#save(session, { record, contents });
        return contents;
      }, signal),
    );
    if (after.positions !== before.positions || after.rowCount !== before.rowCount) this.version = newId();
    [this.record, this.contents] = [record, after];
    // Rows take far more room in the log. Later patches are left to DuckDB's own checkpoints, which readers can delay.
    if (before.nextPosition === 0) await this.file.database.run(`CHECKPOINT ${this.file.catalog}`).catch(() => {});
    await this.file.measure();
    if (before.nextPosition === 0) this.file.checkFits();
  }

  /** Saves a record that describes the same rows. */
  async renew(record: CopyRecord): Promise<void> {
    await this.file.database.transaction((session) => this.#save(session, { record, contents: this.contents }));
    this.record = record;
  }

  /** Adds rows that were inserted through the gateway. The next patch takes them out again. */
  async insert(rows: Query): Promise<void> {
    this.contents = await this.#write('append', () =>
      this.file.database.session((session) => this.#append(session, this.contents, rows)),
    );
    this.version = newId();
  }

  /** Stops the work that is done in the background. */
  close(): Promise<void> {
    return this.upkeep.close();
  }

  async #write<T>(reach: WriteReach, work: () => Promise<T>): Promise<T> {
    const endWait = this.upkeep.expectWrite(reach);
    return this.#turns.add(() => (endWait(), Upkeep.write([[this.upkeep, reach]], work)));
  }

  /** Also removes the rows that stood in for inserts. Gives the number of rows. */
  async #remove(session: Session, parts: Predicate | undefined): Promise<number> {
    const { fetchedUpTo, nextPosition } = this.contents;
    let gone = 0;
    if (nextPosition > fetchedUpTo)
      gone += await session.run(`DELETE FROM ${this.#rows} WHERE ${quoteName(POSITION.name)} >= ${fetchedUpTo}`);
    if (!parts) return gone;
    const { scope, params } = newScope(duckDb(() => this.#rows));
    const sql = `DELETE FROM ${this.#rows} AS ${scope.base} WHERE ${predicateSql(parts, scope)}`;
    return gone + (await session.run(queryOf({ sql, params })));
  }

  /** Call before the rows can be read. */
  async #widenSpans(session: Session, rows: Query): Promise<void> {
    const { select, spanFields = [] } = this.record.plan;
    const columns = select.fields.map((_, index) => `c${index}`);
    for (const { name } of spanFields) {
      const time = `epoch_ms(${columns[select.fields.findIndex((field) => field.name === name)]})`;
      const sql = `SELECT min(${time}) AS first, max(${time}) AS last FROM (${rows.sql}) AS _new(${columns.join(', ')}) HAVING first IS NOT NULL`;
      const [found] = await session.all<{ first: string; last: string }>({ ...rows, sql });
      if (!found) continue;
      const held = this.spans.get(name) ?? { from: Infinity, to: -Infinity };
      const from = Math.min(held.from, yearStart(Number(found.first), 0));
      const to = Math.max(held.to, yearStart(Number(found.last), 1));
      if (from !== held.from || to !== held.to) this.spans = new Map(this.spans).set(name, { from, to });
    }
  }

  /** The one place where rows are written. */
  async #append(session: Session, contents: Contents, rows: Query): Promise<Contents> {
    await this.#widenSpans(session, rows);
    const { plan, division } = this.record;
    const columns = plan.select.fields.map((_, index) => `c${index}`).join(', ');
    const key = plan.partField && `c${plan.select.fields.findIndex(({ name }) => name === plan.partField?.name)}`;
    // Long runs of one value take no room.
    const part = key && division?.bucket ? `date_trunc('${division.bucket}', ${key})` : (key ?? 'NULL');
    const position = `${contents.nextPosition} + row_number() OVER () - 1`;
    const order = orderSql((this.#table.layout?.order ?? []).map((name) => valueSql(this.#table, name)));
    const sorted = `FROM (${rows.sql}) AS _new(${columns})${order}`;
    const sql = `INSERT INTO ${this.#rows} SELECT ${columns}, ${part}, ${position} FROM (${sorted})`;
    return withRows(contents, await session.run({ ...rows, sql }));
  }

  async #save(session: Session, saved: SavedTable): Promise<void> {
    await session.run(`DELETE FROM ${this.file.catalog}.saved`);
    await session.run({ sql: `INSERT INTO ${this.file.catalog}.saved VALUES ($1)`, values: [JSON.stringify(saved)] });
  }
}

/** `tableOf` gives the one of `tables` that stands for a table of the plan. */
export function readerOf(
  tableOf: (ref: TableInfo['ref']) => CopyTable,
  tables: readonly CopyTable[],
  snapshots: Snapshots,
): LocalReader {
  return new LocalReader(
    {
      database: (tables[0] as CopyTable).file.database,
      epoch: () => tables.map(({ version }) => version).join(),
      stored: async (ref) => tableOf(ref).stored,
      upkeepOf: (ref) => tableOf(ref).upkeep,
      isRepeatable: async () => true,
    },
    snapshots,
  );
}

/** Columns go by number, since DuckDB and BigQuery differ in which names they allow. */
export function columnsSql(fields: readonly Field[]): string {
  return fields.map((field, index) => `c${index} ${duckDbType(field)}`).join(', ');
}

function withRows(contents: Contents, added: number): Contents {
  return { ...contents, rowCount: contents.rowCount + added, nextPosition: contents.nextPosition + added };
}

function yearStart(time: number, yearsLater: number): number {
  return new Date(0).setUTCFullYear(new Date(time).getUTCFullYear() + yearsLater);
}

function newId(): string {
  return randomBytes(12).toString('base64url');
}
