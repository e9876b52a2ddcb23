import type { ProjectInfo, TableInfo } from '../plan/catalog.ts';
import { tableId, type TableRef } from '../plan/ids.ts';
import type { Statement } from '../plan/plan.ts';
import { quoteName } from './duckdb-types.ts';
import { googleSql, withoutLiterals } from './googlesql.ts';

/** How an engine and its own SQL behave. Code above the connectors reads this rather than ask which engine it has. */
export interface EngineTraits {
  /** Its own SQL is that of federated queries. */
  readonly speaksDuckDbSql: boolean;
  /** In its SQL, the names of datasets and tables ignore case. */
  readonly namesIgnoreCase: boolean;
  /** Unless an ORDER BY says otherwise, NULL is the least value. If not, it comes last in both directions. */
  readonly nullIsLeast: boolean;
  readonly listsHoldNull: boolean;
  /** A name that ends in `*` reads all tables with that prefix. */
  readonly hasWildcardTables: boolean;
  /** It refuses a query that lacks the partition filter that a table requires. */
  readonly enforcesPartitionFilter: boolean;
  /** Its jobs stop when the gateway does. */
  readonly runsJobsInProcess: boolean;
  quoteName(name: string): string;
  quoteTable(ref: TableRef): string;
  /** Its SQL, in a form that the DuckDB tokeniser can split. */
  forTokeniser(sql: string): string;
}

const TRAITS: Record<ProjectInfo['engine'], EngineTraits> = {
  BIGQUERY: {
    speaksDuckDbSql: false,
    namesIgnoreCase: false,
    nullIsLeast: true,
    listsHoldNull: false,
    hasWildcardTables: true,
    enforcesPartitionFilter: true,
    runsJobsInProcess: false,
    quoteName: googleSql.quote,
    quoteTable: (ref) => googleSql.quote(tableId(ref)),
    forTokeniser: withoutLiterals,
  },
  DUCKDB: {
    speaksDuckDbSql: true,
    namesIgnoreCase: true,
    nullIsLeast: false,
    listsHoldNull: true,
    hasWildcardTables: false,
    enforcesPartitionFilter: false,
    runsJobsInProcess: true,
    quoteName,
    quoteTable: ({ project, dataset, table }) => [project, dataset, table].map(quoteName).join('.'),
    forTokeniser: (sql) => sql,
  },
};

export function traitsOf({ engine }: ProjectInfo): EngineTraits {
  return TRAITS[engine];
}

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
