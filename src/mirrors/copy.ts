import type { LocalReader } from '../duckdb/reader/local-reader.ts';
import type { StoredTable } from '../duckdb/reader/stored-table.ts';
import type { Database } from '../duckdb/database.ts';
import type { TableKind } from '../plan/catalog.ts';
import type { Field } from '../plan/field.ts';
import { quoteName } from '../sql/duckdb-types.ts';
import type { Extent } from './extent.ts';

/** What is known of a copy. It is saved beside the copy's file. Times are epoch milliseconds. */
export interface CopyRecord {
  /** Names its contents, and its file. */
  readonly version: string;
  readonly kind: TableKind;
  readonly extent: Extent;
  readonly rowCount: number;
  readonly byteCount: number;
  /** The table's stamp just before the copy began. Absent where a stamp proves nothing. */
  readonly stamp?: string;
  readonly copiedAt: number;
  readonly copyMs: number;
  /** The latest time at which the table is known to have held just these rows. */
  readonly asOf: number;
}

/** A row's position in its copy. No column of BigQuery can have this name. */
export const POSITION: Field = { name: '$position', type: 'INT64', mode: 'REQUIRED' };

export function catalogOf(version: string): string {
  return `copy_${version}`;
}

/** One file of rows, which never changes. It is removed when its mirror and its last reader have let go of it. */
export class Copy {
  record: CopyRecord;
  /** The write epoch under which it is current. */
  epoch: string | undefined;
  /** It dates from before a crash, and the table has not yet been seen to be unchanged. */
  isInDoubt: boolean = false;
  /** Kept between reads of this copy alone, since it learns how the keys lie and lets small reads share a statement. */
  reader: LocalReader | undefined;
  /** Its columns, and last its position. */
  readonly fields: readonly Field[];
  readonly stored: StoredTable;
  readonly #database: Database;
  readonly #remove: () => Promise<void>;
  readonly #uniqueness = new Map<string, Promise<boolean>>();
  #holders = 1;

  constructor(record: CopyRecord, database: Database, remove: () => Promise<void>) {
    this.record = record;
    this.#database = database;
    this.#remove = remove;
    const { fields } = record.extent;
    this.fields = [...fields, POSITION];
    const columns = fields.map(({ name }, index) => `c${index} AS ${quoteName(name)}`);
    const name = `(SELECT ${columns.join(', ')}, rowid AS ${quoteName(POSITION.name)} FROM ${catalogOf(record.version)}.rows)`;
    this.stored = { name, columns: [], hasRowId: false };
  }

  get isHeld(): boolean {
    return this.#holders > 0;
  }

  isWithin(maxStalenessMs: number): boolean {
    const age = Date.now() - this.record.asOf;
    // A clock that was set back leaves the age unknown.
    return age >= 0 && age < maxStalenessMs;
  }

  /** Whether a column tells the rows apart. BigQuery does not enforce a key, so each copy is checked, once. */
  isUnique(column: string): Promise<boolean> {
    let known = this.#uniqueness.get(column);
    if (!known) {
      const sql = `SELECT 1 FROM ${this.stored.name} HAVING count(DISTINCT ${quoteName(column)}) = count(*)`;
      known = this.#database.all(sql).then(
        (found) => found.length > 0,
        () => false,
      );
      this.#uniqueness.set(column, known);
    }
    return known;
  }

  hold(): void {
    this.#holders++;
  }

  async letGo(): Promise<void> {
    if (--this.#holders === 0) await this.#remove();
  }
}
