import { elementOf, findField, isWhole, type Field, type ValueType } from '../plan/field.ts';
import { sourceFields } from '../plan/inspect.ts';
import { columnOf, type Select, type SortKey } from '../plan/plan.ts';
import type { Dialect } from './dialect.ts';
import { columnSql, type ExpressionScope } from './predicate.ts';

/** One of a Select's fields that comes from its source. */
export function fieldSql(field: Field, { from }: Select, scope: ExpressionScope): string {
  const whole = findField(sourceFields(from), field.name) ?? field;
  return projectionSql(columnSql(columnOf(field), scope), field, whole, scope);
}

/** Rebuilds a struct from the members wanted, so that the others are neither read nor billed. */
function projectionSql(sql: string, part: Field, whole: Field, scope: ExpressionScope): string {
  if (isWhole(part, whole)) return sql;
  const { dialect } = scope;
  if (whole.mode === 'REPEATED') {
    const depth = scope.depth + 1;
    return dialect.mapList(sql, depth, (element) =>
      projectionSql(element, { ...part, mode: 'REQUIRED' }, elementOf(whole), { ...scope, depth }),
    );
  }
  const members = (part.fields ?? []).map((member) => {
    const wholeMember = findField(whole.fields ?? [], member.name) ?? member;
    return [member.name, projectionSql(dialect.member(sql, whole, member), member, wholeMember, scope)] as const;
  });
  const witness = dialect.nullWitness(sql, part);
  return witness ? `CASE WHEN ${witness} IS NOT NULL THEN ${dialect.struct(members)} END` : dialect.struct(members);
}

/** `valueOf` gives the SQL of each key's column. */
export function orderSql(
  order: readonly SortKey[],
  dialect: Dialect,
  valueOf: (key: SortKey, index: number) => string,
): string {
  const keys = order.map((key, index) => sortSql(valueOf(key, index), key.column.type, key, dialect));
  return keys.length > 0 ? ` ORDER BY ${keys.join(', ')}` : '';
}

function sortSql(value: string, type: ValueType, { descending, nullsFirst }: SortKey, dialect: Dialect): string {
  const sql = dialect.comparable(value, type);
  const way = `${descending ? 'DESC' : 'ASC'} NULLS ${nullsFirst ? 'FIRST' : 'LAST'}`;
  const movesNaN = type.type === 'FLOAT64' && dialect.nanIsLargest;
  return movesNaN ? `NOT ${dialect.isNaN(sql)} ${way}, ${sql} ${way}` : `${sql} ${way}`;
}
