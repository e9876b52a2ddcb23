import type { TableInfo } from '../../../plan/catalog.ts';
import { parseDatasetId } from '../../../plan/ids.ts';
import { tablesOf } from '../../../plan/inspect.ts';
import type { Param, Select, Statement } from '../../../plan/plan.ts';
import type { CompiledWrite } from '../../../sql/compile-write.ts';
import type { Compiled } from '../../../sql/compile.ts';
import { parameterName } from '../../../sql/googlesql.ts';
import type { CallContext } from '../../../duckdb/reader/reader.ts';
import type { Project } from '../project.ts';
import type { ApiQuery } from '../wire/api.ts';
import { apiParameter } from './parameters.ts';
import { generatedSqlError, ownSqlError, writeError } from './sql-errors.ts';

/** One statement, ready to send. */
export interface SqlRequest {
  readonly query: ApiQuery;
  readonly location?: string;
  /** It holds text that can name any table, so what it reaches is checked. */
  readonly isRaw?: boolean;
  /** Makes BigQuery's error fit for the caller. */
  explainError(error: unknown): unknown;
}

export function statementRequest(
  project: Project,
  statement: Statement,
  context: Pick<CallContext, 'location'>,
): SqlRequest {
  const { sql, params, defaultDataset, useLegacySql = false } = statement;
  // Otherwise dataset.table would be looked for in the project that pays.
  const namesProject = project.billingProject !== project.id && !useLegacySql;
  return {
    query: {
      ...queryOf(sql, params),
      useLegacySql,
      defaultDataset: defaultDataset ? datasetReference(defaultDataset, project.id) : undefined,
      connectionProperties: namesProject ? [{ key: 'dataset_project_id', value: project.id }] : undefined,
    },
    location: context.location ?? project.config.location,
    isRaw: true,
    explainError: ownSqlError,
  };
}

export function compiledRequest(project: Project, plan: Select, compiled: Compiled, context: CallContext): SqlRequest {
  return {
    query: compiledQuery(compiled),
    location: context.location ?? tablesOf(plan)[0]?.table.location ?? project.config.location,
    isRaw: tablesOf(plan).some(({ restriction = '' }) => canNameTables(restriction)),
    explainError: (error) => generatedSqlError(error, plan, compiled.sql),
  };
}

/** That takes a subquery, or a call of a dataset's function. */
function canNameTables(expression: string): boolean {
  return expression.includes('(') && /\b(?:SELECT|FROM|TABLE)\b|\.(?!\d)|`/i.test(expression);
}

export function writeRequest(project: Project, table: TableInfo, compiled: CompiledWrite): SqlRequest {
  return {
    query: compiledQuery(compiled),
    location: table.location ?? project.config.location,
    explainError: (error) => writeError(error, table.ref),
  };
}

function compiledQuery({ sql, params }: CompiledWrite): ApiQuery {
  return queryOf(
    sql,
    params.map((param, index) => ({ ...param, name: parameterName(index + 1) })),
  );
}

function queryOf(query: string, params: readonly Param[]): ApiQuery {
  if (params.length === 0) return { query, useLegacySql: false };
  const parameterMode = params[0]?.name === undefined ? 'POSITIONAL' : 'NAMED';
  return { query, useLegacySql: false, parameterMode, queryParameters: params.map(apiParameter) };
}

function datasetReference(name: string, home: string): ApiQuery['defaultDataset'] {
  const { project, dataset } = /^\w+$/.test(name) ? { project: home, dataset: name } : parseDatasetId(name);
  return { projectId: project, datasetId: dataset };
}
