import type { DuckDBType } from '@duckdb/node-api';
import type { StoredColumn, StoredTable } from '../../duckdb/reader/stored-table.ts';
import type { TableKind } from '../../plan/catalog.ts';
import type { Field } from '../../plan/field.ts';
import type { TableRef } from '../../plan/ids.ts';
import type { TableDetails } from './details.ts';

export interface DefinedColumn extends StoredColumn {
  readonly native: DuckDBType;
  readonly generated: boolean;
}

/** All that a write needs to know of a table. */
export interface TableDefinition extends StoredTable {
  readonly ref: TableRef;
  readonly kind: TableKind;
  readonly columns: readonly DefinedColumn[];
  /** Those of `columns`, as the catalog reports them. */
  readonly fields: readonly Field[];
  readonly primaryKey?: readonly string[];
  readonly createSql: string;
  readonly details: TableDetails;
}
