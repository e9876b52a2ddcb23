import { quoteText } from '../sql/duckdb-types.ts';

// A statement is written for columns that were described earlier, and DDL can commit in between. So the statement
// itself checks them. DuckDB works the check out while it binds, on the same catalog that it then reads.

/** Shows in DuckDB's error where the check fails. */
export const SCHEMA_CHANGED = 'gadwall: schema changed';

/** A condition that is true where the constant `actual` equals `described`. Elsewhere the statement does not bind. */
export function schemaCheck(actual: string, described: string): string {
  const key = `CASE WHEN ${actual} = ${quoteText(described)} THEN 'same' ELSE '${SCHEMA_CHANGED}' END`;
  return `struct_extract({same: true}, ${key})`;
}

/** The value as the `described` type. The statement fails where that would change it, as after a column was widened. */
export function castExactly(sql: string, described: string): string {
  const cast = `TRY_CAST(${sql} AS ${described})`;
  return `CASE WHEN ${cast} IS NOT DISTINCT FROM ${sql} THEN ${cast} ELSE error('${SCHEMA_CHANGED}') END`;
}
