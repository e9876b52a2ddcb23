import type { TableInfo } from '../../../plan/catalog.ts';
import { holdsProjectSql } from '../../../plan/coverage.ts';
import { parseDatasetId, tableId, type TableRef } from '../../../plan/ids.ts';
import { tablesOf, sourceName } from '../../../plan/inspect.ts';
import type { Param, Select, Statement } from '../../../plan/plan.ts';
import type { CompiledWrite } from '../../../sql/compile-write.ts';
import type { Compiled } from '../../../sql/compile.ts';
import { parameterName } from '../../../sql/googlesql.ts';
import type { CallContext } from '../../../duckdb/reader/reader.ts';
import type { Project } from '../project.ts';
import type { ApiQuery, ApiParameter, ApiParameterType } from '../wire/api.ts';
import { elementOf, rangeBounds, type Field, type ValueType } from '../../../plan/field.ts';
import { cellText, type Cell } from '../../../plan/values/cell.ts';
import { GadwallError } from '../../../errors.ts';
import { passedLimitIn } from '../../../plan/run-time-limits.ts';
import { repeatedKeyIn } from '../../../plan/repeated-keys.ts';
import { hasReason, staleMetadata } from '../wire/errors.ts';

/** One statement, ready to send. */
export interface SqlRequest {
  readonly query: ApiQuery;
  readonly location?: string;
  /** It holds text that can name any table, so what it reaches is checked. */
  readonly isRaw?: boolean;
  /** Makes BigQuery's error fit for the caller. */
  explainError(error: unknown): unknown;
}

type LineAndColumn = { line: number; column: number };

const POSITION = / ?(?:at \[|\[at )(\d+):(\d+)\]/g;
const NON_FINITE: Readonly<Record<string, string>> = { NaN: 'nan', Infinity: 'inf', '-Infinity': '-inf' };

export function statementRequest(
  project: Project,
  statement: Omit<Statement, 'kind' | 'project'>,
  context: Pick<CallContext, 'location'>,
): SqlRequest {
  const { sql, params, defaultDataset, useLegacySql = false } = statement;
  return {
    query: {
      ...queryOf(sql, params),
      useLegacySql,
      defaultDataset: defaultDataset ? datasetReference(defaultDataset, project.id) : undefined,
      connectionProperties: useLegacySql ? undefined : homeProject(project),
    },
    location: context.location ?? project.config.location,
    isRaw: true,
    explainError: ownSqlError,
  };
}

export function compiledRequest(project: Project, plan: Select, compiled: Compiled, context: CallContext): SqlRequest {
  return {
    // An operator's SQL inside the plan finds its tables in the same project as it would on its own.
    query: { ...compiledQuery(compiled), ...(holdsProjectSql(plan) && { connectionProperties: homeProject(project) }) },
    location: context.location ?? tablesOf(plan)[0]?.table.location ?? project.config.location,
    isRaw: tablesOf(plan).some(({ restriction = '' }) => canNameTables(restriction)),
    explainError: (error) => generatedSqlError(error, plan, compiled.sql),
  };
}

/** Otherwise `dataset.table` would be looked for in the project that pays. */
function homeProject({ id, billingProject }: Project): ApiQuery['connectionProperties'] {
  return billingProject === id ? undefined : [{ key: 'dataset_project_id', value: id }];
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

function apiParameter({ name, type, value }: Param): ApiParameter {
  return { name, parameterType: apiType(type), parameterValue: apiValue(value, type) };
}

function apiType(type: ValueType): ApiParameterType {
  if (type.mode === 'REPEATED') return { type: 'ARRAY', arrayType: apiType(elementOf(type)) };
  if (type.type === 'RANGE') return { type: 'RANGE', rangeElementType: { type: type.rangeOf } };
  if (type.type !== 'STRUCT') return { type: type.type };
  return { type: 'STRUCT', structTypes: type.fields?.map((field) => ({ name: field.name, type: apiType(field) })) };
}

function apiValue(cell: Cell, type: ValueType): object {
  if (type.mode === 'REPEATED') {
    return { arrayValues: ((cell ?? []) as readonly Cell[]).map((item) => apiValue(item, elementOf(type))) };
  }
  if (cell === null) return { value: null };
  const member = ({ name }: Field): Cell => (cell as Record<string, Cell>)[name] ?? null;
  const members = (fields: readonly Field[]): object =>
    Object.fromEntries(fields.map((field) => [field.name, apiValue(member(field), field)]));
  if (type.type === 'STRUCT') return { structValues: members(type.fields ?? []) };
  if (type.type === 'RANGE') return { rangeValue: members(rangeBounds(type).filter((end) => member(end) !== null)) };
  const text = cellText(cell);
  return { value: type.type === 'FLOAT64' ? (NON_FINITE[text] ?? text) : text };
}

/** The last one, since a message can quote text that looks like a position. */
function positionIn(message: string): LineAndColumn | undefined {
  const match = [...message.matchAll(POSITION)].at(-1);
  return match && { line: Number(match[1]), column: Number(match[2]) };
}

/** For SQL that the caller wrote. */
export function ownSqlError(error: unknown): unknown {
  if (!hasReason(error, 'invalidQuery', 'invalid')) return error;
  const position = positionIn(error.message);
  if (!position && error.reason === 'invalid') return error;
  return new GadwallError('INVALID_QUERY', error.message, { position });
}

/** For SQL compiled from a plan. The caller never saw it, so positions count only inside their row restriction. */
function generatedSqlError(error: unknown, plan: Select, sql: string): unknown {
  const repeated = repeatedKeyIn(error, plan) ?? passedLimitIn(error);
  if (repeated) return repeated;
  if (hasReason(error, 'notFound')) return staleMetadata('NOT_FOUND', error.message);
  if (!hasReason(error, 'invalidQuery')) return error;
  const reason = reasonOf(error);
  const at = positionIn(error.message);
  const tables = tablesOf(plan);
  for (const { restriction } of tables) {
    const position = at && restriction !== undefined && positionWithin(restriction, sql, at);
    if (position) return new GadwallError('INVALID_QUERY', `In the row restriction: ${reason}`, { position });
  }
  const names = tables.map(({ table }) => tableId(table.ref)).join(', ') || sourceName(plan.from);
  return staleMetadata('INVALID_QUERY', `BigQuery could not read ${names}: ${reason}`);
}

/** For DML and DDL that the gateway wrote. */
function writeError(error: unknown, table: TableRef): unknown {
  if (hasReason(error, 'notFound')) return staleMetadata('NOT_FOUND', error.message);
  if (!hasReason(error, 'invalidQuery')) return error;
  return staleMetadata('BAD_INPUT', `BigQuery could not change ${tableId(table)}: ${reasonOf(error)}`);
}

/** A suggestion could name a column that the caller may not see. */
function reasonOf({ message }: Error): string {
  return (message.split('\n')[0] ?? '').replace(POSITION, '').replace(/;? Did you mean .*/, '');
}

function positionWithin(restriction: string, sql: string, at: LineAndColumn): LineAndColumn | undefined {
  const before = sql.slice(0, sql.indexOf(`(${restriction}\n)`) + 1).split('\n');
  const lines = restriction.split('\n');
  const line = at.line - before.length + 1;
  const column = line === 1 ? at.column - [...(before.at(-1) ?? '')].length : at.column;
  // An expression that stops short is reported at the parenthesis that follows it.
  if (line === lines.length + 1 && column === 1) return { line: lines.length, column: (lines.at(-1)?.length ?? 0) + 1 };
  return line >= 1 && line <= lines.length && column >= 1 ? { line, column } : undefined;
}
