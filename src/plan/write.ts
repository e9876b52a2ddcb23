import type { Labels, Partitioning, TableInfo } from './catalog.ts';
import type { Field, FieldType } from './field.ts';
import type { DatasetRef, TableRef } from './ids.ts';
import type { Predicate } from './plan.ts';
import type { Cell } from './values/cell.ts';

// Changes that are whole when they return. Names, types and values here have been checked against each other.
// In options, a member that is absent stays as it is, and null clears it.

export interface FieldDefinition extends Field {
  /** What a row that leaves the field out gets. */
  readonly defaultCell?: Cell;
  readonly fields?: readonly FieldDefinition[];
}

export interface DatasetOptions {
  readonly description?: string | null;
  /** Replaces all labels. */
  readonly labels?: Labels | null;
  readonly defaultTableExpirationMs?: number | null;
}

export interface TableOptions {
  readonly primaryKey?: readonly string[] | null;
  readonly description?: string | null;
  /** Replaces all labels. */
  readonly labels?: Labels | null;
  /** Epoch milliseconds. */
  readonly expiresAt?: number | null;
  /** On an existing table only `expirationMs` and `requireFilter` differ from what it has. */
  readonly partitioning?: Partitioning;
  readonly clustering?: readonly string[] | null;
}

/** A column is top-level, and spelled as in the catalog. */
export type TableChange =
  | { readonly kind: 'renameTo'; readonly name: string }
  | { readonly kind: 'addColumn'; readonly field: FieldDefinition }
  | { readonly kind: 'dropColumn' | 'dropNotNull'; readonly column: Field }
  | { readonly kind: 'renameColumn'; readonly column: Field; readonly name: string }
  /** One of the widenings that BigQuery allows. */
  | { readonly kind: 'setColumnType'; readonly column: Field; readonly type: FieldType }
  /** Null drops the default. */
  | { readonly kind: 'setColumnDefault'; readonly column: Field; readonly value: Cell }
  /** `fieldPath` leads to a field at any depth. */
  | { readonly kind: 'setColumnDescription'; readonly fieldPath: readonly Field[]; readonly description: string }
  | { readonly kind: 'setOptions'; readonly options: TableOptions };

export type Ddl =
  | {
      readonly kind: 'createDataset';
      readonly ref: DatasetRef;
      readonly location?: string;
      readonly options: DatasetOptions;
      readonly ifNotExists: boolean;
    }
  | { readonly kind: 'alterDataset'; readonly ref: DatasetRef; readonly options: DatasetOptions }
  | { readonly kind: 'deleteDataset'; readonly ref: DatasetRef; readonly cascade: boolean }
  | {
      readonly kind: 'createTable';
      readonly ref: TableRef;
      readonly fields: readonly FieldDefinition[];
      readonly options: TableOptions;
      readonly ifNotExists: boolean;
      readonly replace: boolean;
    }
  | {
      readonly kind: 'createView';
      readonly ref: TableRef;
      readonly sql: string;
      readonly materialized: boolean;
      readonly replace: boolean;
    }
  | { readonly kind: 'alterTable'; readonly ref: TableRef; readonly table: TableInfo; readonly change: TableChange }
  | { readonly kind: 'deleteTable'; readonly ref: TableRef };

/** A client's rows, held by column. */
export interface RowSet {
  readonly count: number;
  /** The table's columns that some row gives, in the table's order. Never empty. */
  readonly fields: readonly Field[];
  /** For each field, each row's cell. Undefined where the row leaves it out: an insert then takes the default, and an update keeps the value. */
  readonly columns: readonly (readonly (Cell | undefined)[])[];
}

export interface Assignment {
  readonly field: Field;
  readonly value: Cell;
  /** The value is added to the stored one. NULL stays NULL. */
  readonly adds?: boolean;
}

/** All rows or none. */
export type RowWrite = { readonly ref: TableRef; readonly table: TableInfo } & (
  | { readonly kind: 'insert'; readonly rows: RowSet }
  /** Every row has a distinct key with no NULL in it. Only stored rows that pass `where` can match. */
  | { readonly kind: 'upsert'; readonly rows: RowSet; readonly key: readonly Field[]; readonly where?: Predicate }
  | { readonly kind: 'update'; readonly where: Predicate; readonly set: readonly Assignment[] }
  | { readonly kind: 'delete'; readonly where: Predicate }
);
