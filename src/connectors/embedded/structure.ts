import type { DuckDBType } from '@duckdb/node-api';
import type { Database } from '../../duckdb/database.ts';
import type { StoredColumn, StoredTable } from '../../duckdb/reader/stored-table.ts';
import type { TableKind } from '../../plan/catalog.ts';
import type { Field } from '../../plan/field.ts';
import type { TableRef } from '../../plan/ids.ts';
import type { DatasetDetails, TableDetails } from './details.ts';
import { DETAILS_TABLE } from './store.ts';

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

export interface ColumnEntry {
  readonly name: string;
  readonly nullable: boolean;
  readonly defaultValue: string | null;
  readonly typeSql: string;
  readonly generated: boolean;
}

export interface TableEntry {
  readonly dataset: string;
  readonly name: string;
  readonly isView: boolean;
  readonly createSql: string;
  readonly modifiedAt: number | null;
  readonly columns: readonly ColumnEntry[] | null;
  readonly primaryKey: readonly string[] | null;
  readonly details: TableDetails;
  /** Changes with anything else here. */
  readonly digest: string;
}

interface DatasetEntry {
  readonly details: DatasetDetails;
  readonly tables: Map<string, TableEntry>;
}

export type Structure = ReadonlyMap<string, DatasetEntry>;

const DATASETS = `
  SELECT schema_name AS name, details
  FROM duckdb_schemas() LEFT JOIN ${DETAILS_TABLE} ON dataset = schema_name AND "table" = ''
  WHERE database_name = current_database() AND NOT internal AND NOT starts_with(schema_name, '$')`;

const TABLES = `
  WITH objects AS (
    SELECT table_oid, database_name, schema_name, table_name, sql, false AS is_view FROM duckdb_tables()
    UNION ALL
    SELECT view_oid, database_name, schema_name, view_name, sql, true FROM duckdb_views() WHERE NOT internal
  ), columns AS (
    SELECT table_oid, list(
      {name: column_name, nullable: is_nullable, defaultValue: column_default, typeSql: data_type, generated: is_generated}
      ORDER BY column_index
    ) AS columns
    FROM duckdb_columns() WHERE NOT internal GROUP BY table_oid
  ), keys AS (
    SELECT table_oid, constraint_column_names FROM duckdb_constraints() WHERE constraint_type = 'PRIMARY KEY'
  )
  SELECT schema_name AS dataset, table_name AS name, to_json({
    isView: is_view, createSql: sql, modifiedAt: modified_at, columns: columns,
    primaryKey: constraint_column_names, details: coalesce(details, '{}')
  }) AS entry, md5(entry) AS digest
  FROM objects LEFT JOIN columns USING (table_oid) LEFT JOIN keys USING (table_oid)
    LEFT JOIN ${DETAILS_TABLE} AS stored ON stored.dataset = schema_name AND stored."table" = table_name
  WHERE database_name = current_database()`;

/**
 * Every dataset and table at once: DuckDB's catalog functions cost as much for one table as for all.
 * A stored table that is as it was in `earlier` keeps its entry. A view does not, since what it reads may have changed.
 */
export async function loadStructure(database: Database, earlier: Structure | undefined): Promise<Structure> {
  const [datasets, tables] = await Promise.all([
    database.all<{ name: string; details: string | null }>(DATASETS),
    database.all<Record<'dataset' | 'name' | 'entry' | 'digest', string>>(TABLES),
  ]);
  const structure = new Map<string, DatasetEntry>(
    datasets.map(({ name, details }) => [
      name,
      { details: JSON.parse(details ?? '{}') as DatasetDetails, tables: new Map() },
    ]),
  );
  for (const { dataset, name, entry, digest } of tables) {
    const known = earlier?.get(dataset)?.tables.get(name);
    const isKept = known?.digest === digest && !known.isView;
    structure.get(dataset)?.tables.set(name, isKept ? known : { ...JSON.parse(entry), dataset, name, digest });
  }
  return structure;
}
