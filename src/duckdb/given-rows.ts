import type { Select } from '../plan/plan.ts';
import type { RowSet } from '../plan/write.ts';
import { newScope } from '../sql/compile.ts';
import { quoteName } from '../sql/duckdb-types.ts';
import { duckDb } from '../sql/duckdb.ts';
import type { Engine } from './engine.ts';
import { jsonPage } from './json-rows.ts';
import { relationOf } from './relation.ts';
import type { TextRows } from './text-rows.ts';

/** Writes a client's rows as a read of them would. A column that a row leaves out is NULL, or an empty list. */
export async function givenRowsJson(
  engine: Engine,
  rows: RowSet,
  { fields: selected, shape }: Select,
  options: { readonly maxBytes: number; readonly signal: AbortSignal },
): Promise<TextRows> {
  const fields = [...rows.fields, ...selected.filter(({ name }) => !rows.fields.some((given) => given.name === name))];
  const structs = Array.from({ length: rows.count }, (_, row) =>
    Object.fromEntries(fields.map(({ name }, column) => [name, rows.columns[column]?.[row] ?? null])),
  );
  const { scope, params } = newScope(duckDb(() => ''));
  const list = scope.bind(structs, { type: 'STRUCT', mode: 'REPEATED', fields });
  const columns = fields.map(({ name }) => `_row.${quoteName(name)}`);
  const sql = `SELECT ${columns.join(', ')} FROM (SELECT unnest(given) AS _row FROM (SELECT ${list} AS given))`;
  const relation = relationOf(await engine.scratch(), { sql, params, fields });
  return (await jsonPage(relation, { ...options, shape, atMost: rows.count })).rows;
}
