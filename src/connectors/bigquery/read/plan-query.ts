import type { CallContext } from '../../../duckdb/reader/reader.ts';
import { projectSqlOf } from '../../../plan/coverage.ts';
import { scalar } from '../../../plan/field.ts';
import { isGrouped, mapTableReads, tablesOf } from '../../../plan/inspect.ts';
import { stagingSuffixes } from '../../../plan/names.ts';
import { allOf, columnOf, type Plan, type Predicate } from '../../../plan/plan.ts';
import { plainShape } from '../../../plan/shape.ts';
import { compileSelect, type Window } from '../../../sql/compile.ts';
import { googleSql } from '../../../sql/googlesql.ts';
import { compiledRequest, statementRequest, type SqlRequest } from '../jobs/sql-request.ts';
import type { Project } from '../project.ts';
import type { ResultView } from '../results/result-page.ts';

/** The query that a plan stands for. A window applies to generated SQL alone: a caller's text is never changed. */
export function planQuery(
  project: Project,
  plan: Plan,
  context: CallContext,
  window: Window = {},
): { sql: SqlRequest; view: ResultView } {
  if (plan.kind === 'statement') return { sql: statementRequest(project, plan, context), view: {} };
  const compiled = compileSelect(plan, googleSql, window);
  return {
    sql: compiledRequest(project, plan, compiled, context),
    view: {
      planned: compiled.fields,
      shape: plan.shape ?? plainShape(plan.fields),
      sortKeys: window.withSortKeys ? plan.orderBy.length : 0,
      // Groups are the only rows whose keys cannot repeat.
      order: isGrouped(plan.from) ? undefined : plan.orderBy,
    },
  };
}

/** BigQuery matches a wildcard against every table of its dataset, the gateway's own included. */
export function withoutStaging(plan: Plan): Plan {
  const matchesStaging = tablesOf(plan).some(({ table }) => stagingSuffixes(table.ref.table).length > 0);
  if (plan.kind !== 'select' || !matchesStaging) return plan;
  const column = columnOf({ name: '_TABLE_SUFFIX', ...scalar('STRING') });
  return mapTableReads(plan, (read, { table }) => {
    const exclusions = stagingSuffixes(table.ref.table).map((text): Predicate => ({
      kind: 'not',
      part: { kind: 'match', column, how: 'startsWith', text },
    }));
    return { ...read, where: allOf(read.where, ...exclusions) };
  });
}

const VOLATILE =
  /\b(?:CURRENT_(?:DATE|DATETIME|TIME|TIMESTAMP)|RAND|GENERATE_UUID|TABLESAMPLE|INFORMATION_SCHEMA|EXTERNAL_QUERY|NEW_KEYSET|ENCRYPT)\b|\b(?:ML|AI)\.|@@/i;

/** Goes by the words of all the SQL in sight. What a view or routine that raw SQL names holds is not in sight. */
export function isDeterministic(plan: Plan): boolean {
  if (plan.kind === 'statement' && plan.useLegacySql) return false;
  const views = tablesOf(plan).flatMap(({ table }) => table.viewSql ?? []);
  return ![...projectSqlOf(plan), ...views].some((text) => VOLATILE.test(text));
}
