import { fromText, textType } from '../../src/sql/duckdb-decode.ts';
import { duckDbType } from '../../src/sql/duckdb-types.ts';
import { parseValue } from '../../src/plan/values/parse.ts';

export const field = (name, type, more = {}) => ({ name, type, mode: 'NULLABLE', ...more });

/** A relation of rows given in their one spelling. */
export function relationOfRows(database, fields, rows) {
  const type = { type: 'STRUCT', mode: 'REPEATED', fields };
  const list = fromText(`CAST(CAST($1 AS JSON) AS ${duckDbType(textType(type))})`, type);
  const values = [JSON.stringify(parseValue(rows, type, 'rows'))];
  return { database, fields, query: { sql: `SELECT r.* FROM (SELECT unnest(${list}) AS r)`, values } };
}

/** Arrow's interval cannot hold BigQuery's longest. */
export function withArrowIntervals(rows) {
  return rows.map((row) => ({ ...row, span: row.span?.replace('87840000:', '2562047:') ?? null }));
}

export async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}
