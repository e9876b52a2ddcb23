import { projectSqlOf } from '../../../plan/coverage.ts';
import { tablesOf } from '../../../plan/inspect.ts';
import type { Plan } from '../../../plan/plan.ts';

const VOLATILE =
  /\b(?:CURRENT_(?:DATE|DATETIME|TIME|TIMESTAMP)|RAND|GENERATE_UUID|TABLESAMPLE|INFORMATION_SCHEMA|EXTERNAL_QUERY|NEW_KEYSET|ENCRYPT)\b|\b(?:ML|AI)\.|@@/i;

/** Goes by the words of all the SQL in sight. What a view or routine that raw SQL names holds is not in sight. */
export function isDeterministic(plan: Plan): boolean {
  if (plan.kind === 'statement' && plan.useLegacySql) return false;
  const views = tablesOf(plan).flatMap(({ table }) => table.viewSql ?? []);
  return ![...projectSqlOf(plan), ...views].some((text) => VOLATILE.test(text));
}
