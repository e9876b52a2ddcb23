import { rowChecks, type RowCheck } from '../../auth/row-checks.ts';
import { queryOf } from '../../duckdb/relation.ts';
import type { Query } from '../../duckdb/session.ts';
import { GadwallError } from '../../errors.ts';
import { scalar, type Field } from '../../plan/field.ts';
import { newScope } from '../../sql/compile.ts';
import { duckDb } from '../../sql/duckdb.ts';
import { predicateSql } from '../../sql/predicate.ts';
import type { RowWrite } from '../../plan/write.ts';
import type { Scope } from '../scope.ts';

/** No column of a table can have this name. */
const PLACE: Field = { name: '_table_row', ...scalar('INT64') };

/** Refuses a write, before any of it is done, unless each row that it leaves is sure to pass the caller's rule. */
export async function checkRowRule({ access, services, signal }: Scope, write: RowWrite): Promise<void> {
  const rule = write.kind === 'delete' ? undefined : access.rowRule(write.table);
  if (!rule || write.kind === 'delete') return;
  const database = await services.engine.scratch();
  for (const check of rowChecks(write, rule)) {
    const [failed] = await database.all<{ place: string }>(firstFailure(check), signal);
    if (!failed) continue;
    const subject = write.kind === 'update' ? 'The changed rows' : `Row ${Number(failed.place) + 1}`;
    throw new GadwallError('FORBIDDEN', `${subject} could fall outside the rows that you may write.`, {
      hint: "Give values that meet your role's row rule, for each column that it tests. Nothing was written.",
    });
  }
}

function firstFailure({ test, fields, rows }: RowCheck): Query {
  const { scope, params } = newScope(duckDb(() => ''));
  const structs = [...rows].map(([place, cells]) => ({ ...cells, [PLACE.name]: String(place) }));
  const list = scope.bind(structs, { type: 'STRUCT', mode: 'REPEATED', fields: [...fields, PLACE] });
  const from = `(SELECT unnest(given) AS ${scope.base} FROM (SELECT ${list} AS given))`;
  const fails = predicateSql({ kind: 'fails', part: test }, scope);
  const sql = `SELECT ${scope.base}.${PLACE.name} AS place FROM ${from} WHERE ${fails} ORDER BY place LIMIT 1`;
  return queryOf({ sql, params });
}
