import { elementOf, rangeBounds, type Field, type ValueType } from '../plan/field.ts';
import { boundName, duckDbType, mapList, memberOf, quoteName, structOf, unlessNull } from '../sql/duckdb-types.ts';
import type { Database } from './database.ts';
import type { Relation } from './relation.ts';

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
