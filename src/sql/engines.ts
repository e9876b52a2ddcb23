import type { ProjectInfo } from '../plan/catalog.ts';
import { tableId, type TableRef } from '../plan/ids.ts';
import { quoteName } from './duckdb-types.ts';
import { withoutLiterals } from './googlesql-parameters.ts';
import { googleSql } from './googlesql.ts';

/** How an engine and its own SQL behave. Code above the connectors reads this rather than ask which engine it has. */
export interface EngineTraits {
  /** Its own SQL is that of federated queries. */
  readonly speaksDuckDbSql: boolean;
  /** In its SQL, the names of datasets and tables ignore case. */
  readonly namesIgnoreCase: boolean;
  /** Unless an ORDER BY says otherwise, NULL is the least value. If not, it comes last in both directions. */
  readonly nullIsLeast: boolean;
  readonly listsHoldNull: boolean;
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
