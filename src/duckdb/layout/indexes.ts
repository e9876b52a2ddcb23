import { digest } from '../../plan/digest.ts';
import { quoteName } from '../../sql/duckdb-types.ts';
import type { Database } from '../database.ts';
import type { StoredTable } from '../reader/stored-table.ts';
import { nameSql, storedColumn } from './runs.ts';

// The DuckDB indexes that the gateway adds to a table. Their names tell them from any that a caller made.

export interface OwnIndex {
  readonly name: string;
  /** Qualified and quoted. */
  readonly sql: string;
}

/** What an entry takes beside its key. An index of five million UUIDs as text takes about 400 MB. */
const ENTRY_BYTES = 48;
const SAMPLE_ROWS = 10_000;

const prefixOf = (table: string): string => `$index ${digest(table.toLowerCase()).slice(0, 16)} `;

export function indexName(table: StoredTable, column: string): string {
  return prefixOf(table.name) + column;
}

export function createIndexSql(table: StoredTable, column: string): string {
  return `CREATE INDEX ${quoteName(indexName(table, column))} ON ${table.name} (${nameSql(storedColumn(table, column))})`;
}

export async function ownIndexes(database: Database, table: StoredTable, signal?: AbortSignal): Promise<OwnIndex[]> {
  const sql = `SELECT index_name AS name, [database_name, schema_name, index_name] AS path
    FROM duckdb_indexes() WHERE starts_with(index_name, $1)`;
  const found = await database.all<{ name: string; path: string[] }>({ sql, values: [prefixOf(table.name)] }, signal);
  return found.map(({ name, path }) => ({ name, sql: path.map(quoteName).join('.') }));
}

/** About how much memory an index of these columns takes, once all of it has been read. */
export async function indexBytes(
  database: Database,
  table: StoredTable,
  columns: readonly string[],
  rows: number,
  signal: AbortSignal,
): Promise<number> {
  const lengths = columns
    .map((name) => storedColumn(table, name))
    .map((column) =>
      ['STRING', 'BYTES'].includes(column.field.type) ? `strlen(CAST(${nameSql(column)} AS VARCHAR))` : '8',
    );
  const [sample] = await database.all<{ bytes: number | null }>(
    `SELECT avg(bytes) AS bytes FROM (SELECT ${lengths.join(' + ')} AS bytes FROM ${table.name} LIMIT ${SAMPLE_ROWS})`,
    signal,
  );
  return rows * (ENTRY_BYTES + (sample?.bytes ?? 0));
}
