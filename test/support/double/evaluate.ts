import { prepare } from './sql/query.ts';
import { readParameters } from './sql/parameters.ts';
import { Store } from './store.ts';
import type { PlainRow } from './values/cells.ts';
import { plainRows } from './values/rows.ts';

export async function queryStore(
  store: Store,
  project: string,
  sql: string,
  queryParameters?: object[],
): Promise<PlainRow[]> {
  const prepared = await prepare(sql, { store, project, parameters: readParameters(queryParameters), isOwner: true });
  return plainRows((await prepared.run())!);
}

/** Runs a query that names no table on the reference evaluator. Parameters are written as in a REST request. */
export function evaluateQuery(sql: string, queryParameters?: object[]): Promise<PlainRow[]> {
  return queryStore(new Store(), '', sql, queryParameters);
}

export async function evaluateExpression(expression: string, queryParameters?: object[]): Promise<unknown> {
  const [row] = await evaluateQuery(`SELECT (${expression}\n) AS value`, queryParameters);
  return row!.value;
}
