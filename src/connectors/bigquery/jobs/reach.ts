import type { DatasetRef, TableRef } from '../../../plan/ids.ts';
import type { SqlReach } from '../../../duckdb/reader/reader.ts';
import { refOf } from '../catalog/table-info.ts';
import type { ApiJob } from '../wire/api.ts';

const DML = /^(?:INSERT|UPDATE|DELETE|MERGE|TRUNCATE_TABLE)$/;
/** The other statements whose dry run names all that they touch. A view's leaves out what the view will read. */
const DESCRIBED =
  /^(?:SELECT|ASSERT|CREATE_TABLE(?:_AS_SELECT)?|(?:CREATE|ALTER)_SCHEMA|ALTER_(?:TABLE|VIEW|MATERIALIZED_VIEW)|DROP_(?:TABLE|VIEW|MATERIALIZED_VIEW|EXTERNAL_TABLE|SNAPSHOT_TABLE|SCHEMA))$/;
/** Google has documented the list of tables as incomplete from here on. */
const MOST_TABLES_LISTED = 50;

/** What the dry run of `sql` says that it touches. */
export function reachOf({ statistics, configuration }: ApiJob, sql: string): SqlReach {
  const { statementType = '', referencedTables = [], ddlTargetTable, ddlTargetDataset } = statistics?.query ?? {};
  const reads = tablesRead({ statistics });
  const isDml = DML.test(statementType);
  const table = isDml ? configuration?.query?.destinationTable : ddlTargetTable;
  const dataset = ddlTargetDataset && {
    project: ddlTargetDataset.projectId ?? '',
    dataset: ddlTargetDataset.datasetId ?? '',
  };
  const target = table ? refOf(table) : dataset;
  // DML that names no target could be changing any of its tables.
  const writes: DatasetRef[] = target ? [target].filter(isLasting) : isDml ? reads : [];
  const isDescribed =
    (isDml || DESCRIBED.test(statementType)) &&
    (writes.length > 0 || statementType === 'SELECT' || statementType === 'ASSERT') &&
    referencedTables.length < MOST_TABLES_LISTED &&
    !/\bEXTERNAL_QUERY\b/i.test(sql) &&
    !(statementType === 'CREATE_TABLE' && /\b(?:COPY|CLONE|LIKE)\b/i.test(sql));
  return {
    reads,
    writes,
    uncheckedSql: isDescribed ? undefined : sql,
    materializes: /^(?:CREATE|ALTER)_MATERIALIZED_VIEW$/.test(statementType),
  };
}

export function tablesRead({ statistics }: Pick<ApiJob, 'statistics'>): TableRef[] {
  return (statistics?.query?.referencedTables ?? []).map(refOf).filter(isLasting);
}

/** Describing a statement changes nothing, but tells of each table that it names. */
export function described({ reads, writes }: SqlReach): SqlReach {
  return { reads: [...reads, ...writes], writes: [] };
}

/** A script keeps its temporary tables in a dataset of its own. */
function isLasting({ dataset }: DatasetRef): boolean {
  return !dataset.startsWith('_script');
}
