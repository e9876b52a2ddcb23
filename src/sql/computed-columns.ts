import type { ProjectInfo, TableInfo } from '../plan/catalog.ts';
import type { Statement } from '../plan/plan.ts';
import { traitsOf } from './engines.ts';

/**
 * A statement to give to `explain`, which bills nothing. Its fields are the types of the expressions, in order, for
 * `ComputedColumn.field`. It fails unless each is an expression over one row: no aggregate and no window function.
 */
export function computedStatement(project: ProjectInfo, table: TableInfo, expressions: readonly string[]): Statement {
  const { ref, partitioning } = table;
  const traits = traitsOf(project);
  // The line break ends any comment that an expression closes with.
  const values = expressions.map((sql) => `(${sql}\n)`);
  const tested =
    partitioning?.requireFilter && traits.enforcesPartitionFilter
      ? [traits.quoteName(partitioning.column ?? '_PARTITIONTIME'), ...values]
      : values;
  const outputs = values.map((value, index) => `${value} AS _computed${index}`);
  const sql = `SELECT ${outputs.join(', ')} FROM ${traits.quoteTable(ref)} AS _t WHERE ${tested.map((value) => `${value} IS NULL`).join(' AND ')}`;
  return { kind: 'statement', project: project.id, sql, params: [] };
}
