import type { Field } from './field.ts';
import type { DatasetRef, TableRef } from './ids.ts';

export type Labels = Readonly<Record<string, string>>;

export interface ProjectInfo {
  readonly id: string;
  readonly engine: 'BIGQUERY' | 'DUCKDB';
  readonly billingProject?: string;
  readonly writable: boolean;
}

/** What a listing tells. */
export interface DatasetSummary {
  readonly ref: DatasetRef;
  readonly location?: string;
}

/** Times here are epoch milliseconds. */
export interface DatasetInfo extends DatasetSummary {
  readonly description?: string;
  readonly labels?: Labels;
  readonly createdAt?: number;
  readonly defaultTableExpirationMs?: number;
}

export type TableKind = 'TABLE' | 'VIEW' | 'MATERIALIZED_VIEW' | 'EXTERNAL' | 'SNAPSHOT';

/** What a listing tells. */
export interface TableSummary {
  readonly ref: TableRef;
  readonly kind: TableKind;
}

export interface Partitioning {
  /** Absent for ingestion time. */
  readonly column?: string;
  readonly unit?: 'HOUR' | 'DAY' | 'MONTH' | 'YEAR';
  readonly start?: string;
  readonly end?: string;
  readonly interval?: string;
  readonly expirationMs?: number;
  readonly requireFilter: boolean;
}

export interface ForeignKey {
  readonly name?: string;
  readonly table: TableRef;
  readonly columns: readonly { readonly from: string; readonly to: string }[];
}

/** Times here are epoch milliseconds. */
export interface TableInfo extends TableSummary {
  readonly fields: readonly Field[];
  /** Columns that can be named but are not among "all columns", such as _TABLE_SUFFIX. */
  readonly pseudoFields?: readonly Field[];
  /** What the caller may write, where that is not the `fields` that they may see. */
  readonly writableFields?: readonly Field[];
  /** Columns that the engine works out from others in their row, each by an expression in its own SQL. */
  readonly generated?: readonly { readonly column: string; readonly sql: string }[];
  readonly primaryKey?: readonly string[];
  /** DuckDB enforces a key by its bytes, so under a collation two rows can still have equal keys. */
  readonly mayCollateKey?: boolean;
  readonly foreignKeys?: readonly ForeignKey[];
  readonly description?: string;
  readonly labels?: Labels;
  readonly location?: string;
  readonly rowCount?: number;
  readonly byteCount?: number;
  /** Rows were streamed in lately, so counts and `modifiedAt` lag behind the data. */
  readonly hasStreamingBuffer?: boolean;
  readonly createdAt?: number;
  readonly modifiedAt?: number;
  readonly expiresAt?: number;
  readonly partitioning?: Partitioning;
  readonly clustering?: readonly string[];
  readonly viewSql?: string;
}

export function nameableFields(table: TableInfo): readonly Field[] {
  return table.pseudoFields?.length ? [...table.fields, ...table.pseudoFields] : table.fields;
}
