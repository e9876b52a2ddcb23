import type { ProjectInfo, TableInfo } from '../plan/catalog.ts';
import { tableId } from '../plan/ids.ts';
import type { Statement } from '../plan/plan.ts';
import { quoteName } from './duckdb-types.ts';
import { googleSql } from './googlesql.ts';

/**
 * A statement to give to `explain`, which bills nothing. Its fields are the types of the expressions, in order, for
 * `ComputedColumn.field`. It fails unless each is an expression over one row: no aggregate and no window function.
 */
export function computedStatement(project: ProjectInfo, table: TableInfo, expressions: readonly string[]): Statement {
  const { ref, partitioning } = table;
  const isBigQuery = project.engine === 'BIGQUERY';
  const from = isBigQuery
    ? googleSql.quote(tableId(ref))
    : [ref.project, ref.dataset, ref.table].map(quoteName).join('.');
  // The line break ends any comment that an expression closes with.
  const values = expressions.map((sql) => `(${sql}\n)`);
  const tested =
    partitioning?.requireFilter && isBigQuery
      ? [googleSql.quote(partitioning.column ?? '_PARTITIONTIME'), ...values]
      : values;
  const outputs = values.map((value, index) => `${value} AS _computed${index}`);
  const sql = `SELECT ${outputs.join(', ')} FROM ${from} AS _t WHERE ${tested.map((value) => `${value} IS NULL`).join(' AND ')}`;
  return { kind: 'statement', project: project.id, sql, params: [] };
}
