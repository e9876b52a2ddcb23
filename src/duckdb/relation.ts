import { VARCHAR } from '@duckdb/node-api';
import { elementOf, rangeBounds, type Field, type ValueType } from '../plan/field.ts';
import type { Param } from '../plan/plan.ts';
import { cellJson, cellText } from '../plan/values/cell.ts';
import type { Compiled } from '../sql/compile.ts';
import { boundName, duckDbType, mapList, memberOf, quoteName, structOf, unlessNull } from '../sql/duckdb-types.ts';
import type { Database } from './database.ts';
import type { Query } from './session.ts';

/** Rows that DuckDB can select, whatever wire they came by. Its columns are `fields`, by position, in stored types. */
export interface Relation {
  readonly database: Database;
  readonly query: Query;
  readonly fields: readonly Field[];
  /** Those of `fields` whose values are known to hold no NULL. A REQUIRED mode may be out of date, so it does not say. */
  readonly neverNull?: ReadonlySet<Field>;
  /** Makes DuckDB's error fit for the caller, where the SQL was the caller's own. */
  readonly explainError?: (error: unknown) => unknown;
  /** For a reader that is done with these rows long before it asks for more. Frees what they were read from. */
  readonly letGo?: () => Promise<unknown>;
}

/** A whole result, in order. Each part is good only until the next is asked for; ending the loop frees all. */
export interface RelationStream {
  readonly fields: readonly Field[];
  readonly estimatedRows?: number;
  readonly parts: AsyncIterable<Relation>;
}

/** Column number `index` inside `selectFrom`. */
export function columnAt(index: number): string {
  return `_r.c${index}`;
}

/** Selects expressions, written with `columnAt`, from a relation and in its order. */
export function selectFrom({ query, fields }: Relation, expressions: readonly string[], limit?: number): Query {
  const from = `(${query.sql}\n) AS _r(${fields.map((_, index) => `c${index}`).join(', ')})`;
  return {
    ...query,
    sql: `SELECT ${expressions.join(', ')} FROM ${from}${limit === undefined ? '' : ` LIMIT ${limit}`}`,
  };
}

export async function countOf(relation: Relation, signal: AbortSignal): Promise<number> {
  return totalOf({ ...relation, query: selectFrom(relation, ['count(*) AS total']) }, signal);
}

/** Runs a relation whose one row has the column `total`. */
export async function totalOf({ database, query, explainError }: Relation, signal: AbortSignal): Promise<number> {
  const [row] = await database
    .all<{ total: string }>(query, signal)
    .catch((error: unknown) => Promise.reject(explainError?.(error) ?? error));
  return Number(row?.total);
}

/** A statement in the DuckDB dialect. A scalar is bound as its text, and anything nested as JSON. */
export function queryOf({ sql, params }: { sql: string; params: readonly Param[] }): Query {
  const values = params.map(({ value }) =>
    value === null ? null : typeof value === 'object' ? cellJson(value) : cellText(value),
  );
  return { sql, values, types: values.map(() => VARCHAR) };
}

export function relationOf(database: Database, compiled: Compiled): Relation {
  return { database, query: queryOf(compiled), fields: compiled.fields };
}

export function streamOf(relation: Relation, estimatedRows?: number): RelationStream {
  return { fields: relation.fields, estimatedRows, parts: once(relation) };
}

async function* once<T>(item: T): AsyncGenerator<T> {
  yield item;
}

/** A select list that gives each field its own name. */
export function namedColumns(fields: readonly Field[], valueOf: (field: Field, index: number) => string): string[] {
  return fields.map((field, index) => `${valueOf(field, index)} AS ${quoteName(field.name)}`);
}

export function emptyRelation(database: Database, fields: readonly Field[]): Relation {
  const columns = namedColumns(fields, (field) => `CAST(NULL AS ${duckDbType(field)})`);
  return { database, fields, query: { sql: `SELECT ${columns.join(', ')} WHERE false` } };
}

/**
 * SQL for a stored value as other programs expect it: each scalar through `leaf`, a range as `start` and `end`,
 * and a NULL list as an empty one.
 */
export function portable(
  sql: string,
  type: ValueType,
  leaf: (sql: string, type: ValueType) => string,
  depth: number = 0,
): string {
  if (type.mode === 'REPEATED') {
    return `coalesce(${mapList(sql, depth, (element) => portable(element, elementOf(type), leaf, depth + 1))}, [])`;
  }
  if (type.type !== 'STRUCT' && type.type !== 'RANGE') return leaf(sql, type);
  const members = (type.fields ?? rangeBounds(type)).map((member) => {
    const value = memberOf(sql, type.type === 'RANGE' ? boundName(member.name) : member.name);
    return [member.name, portable(value, member, leaf, depth)] as const;
  });
  return unlessNull(sql, structOf(members));
}
