import { VARCHAR } from '@duckdb/node-api';
import type { Field } from '../plan/field.ts';
import type { Param } from '../plan/plan.ts';
import type { Compiled } from '../sql/compile.ts';
import { cellJson, cellText } from '../plan/values/cell.ts';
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
