import { engineError } from '../duckdb/errors.ts';
import type { Predicate } from '../plan/plan.ts';
import { toText } from '../sql/duckdb-encode.ts';
import { quoteName } from '../sql/duckdb-types.ts';
import type { TableFetch } from './inputs.ts';
import { exactCell } from './pushdown/constants.ts';
import type { QueryWorkspace } from './workspace.ts';

/** Well within BigQuery's limit for a filter's text, also with every character escaped. */
const MAX_KEY_CHARACTERS = 150_000;

/** A filter for the values that the other side of a join has, once fetched. Undefined where they are too many. */
export async function keyFilter(
  { database, catalog }: QueryWorkspace,
  { column, from }: NonNullable<TableFetch['keys']>[number],
  maxKeys: number,
  signal: AbortSignal,
): Promise<Extract<Predicate, { kind: 'in' }> | undefined> {
  const value = ['_t', ...from.column.fieldPath.map(({ name }) => quoteName(name))].join('.');
  const keys = `SELECT DISTINCT ${value} AS k FROM ${catalog}.${from.standIn.name} AS _t WHERE ${value} IS NOT NULL`;
  const sql = `
    SELECT list(text ORDER BY k) AS texts FROM (SELECT k, ${toText('k', column.type)} AS text FROM (${keys} LIMIT ${maxKeys + 1}))
    HAVING count(*) <= ${maxKeys} AND coalesce(sum(length(text)), 0) <= ${MAX_KEY_CHARACTERS}`;
  const [row] = await database
    .all<{ texts: string[] | null }>({ sql, prelude: [] }, signal)
    .catch((error: unknown) => Promise.reject(engineError(error)));
  const values = row && (row.texts ?? []).map((text) => exactCell(text, column.type.type));
  return values?.every((cell) => cell !== undefined) ? { kind: 'in', column, values } : undefined;
}
