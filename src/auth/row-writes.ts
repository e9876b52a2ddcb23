import { quoted } from '../errors.ts';
import type { TableInfo } from '../plan/catalog.ts';
import { findField, isWhole, type Field } from '../plan/field.ts';
import { allOf, type Predicate } from '../plan/plan.ts';
import type { Cell } from '../plan/values/cell.ts';
import type { RowSet, RowWrite } from '../plan/write.ts';
import type { Caller } from './access.ts';
import { isGenerated, visibleFields } from './columns.ts';
import type { Role } from './role.ts';
import { bindRowRule, conditionsOf } from './row-rules.ts';

/** Confines a write to the caller's rows and columns. What it leaves behind is for `rowChecks`. */
export function authoriseRowWrite(role: Role, caller: Caller, write: RowWrite): RowWrite {
  const { ref, table } = write;
  for (const permission of write.kind === 'upsert' ? (['insert', 'update'] as const) : [write.kind])
    role.require(permission, ref);
  if (!('rows' in write)) role.require('read', ref, 'How many rows match a filter tells what the rows hold.');
  const rules = role.ruleOn(ref);
  if (!rules) return write;

  const visible = rules.columns ? visibleFields(table.fields, rules.columns) : table.fields;
  const stored = ({ name }: Field): Field => {
    const [shown, field] = [findField(visible, name), findField(table.fields, name)];
    // A struct is written whole, which would erase its hidden members.
    if (shown && field && isWhole(shown, field)) return field;
    throw role.refusal(`may not write the column ${quoted(name)}`);
  };
  const rule = bindRowRule(role, caller, ref, { kind: 'table', table });
  if ('rows' in write) {
    const rows = withPinned({ ...write.rows, fields: write.rows.fields.map(stored) }, rule, table);
    if (write.kind === 'insert') return { ...write, rows };
    return { ...write, rows, key: write.key.map(stored), where: allOf(rule, write.where) };
  }
  const where = allOf(rule, write.where) as Predicate;
  if (write.kind === 'delete') return { ...write, where };
  return { ...write, where, set: write.set.map(({ field, value }) => ({ field: stored(field), value })) };
}

/** Fills in each column for which the rule allows just one value, where a row leaves it out. */
function withPinned(rows: RowSet, rule: Predicate | undefined, table: TableInfo): RowSet {
  const given = new Map(rows.fields.map((field, index) => [field, rows.columns[index]]));
  for (const condition of rule ? conditionsOf(rule) : []) {
    const value = onlyValueOf(condition);
    const [field, ...below] = 'column' in condition ? condition.column.fieldPath : [];
    if (value === undefined || !field || below.length > 0 || isGenerated(table, field)) continue;
    const cells = given.get(field);
    given.set(
      field,
      Array.from({ length: rows.count }, (_, row) => (cells?.[row] === undefined ? value : cells[row])),
    );
  }
  const fields = table.fields.filter((field) => given.has(field));
  return { count: rows.count, fields, columns: fields.map((field) => given.get(field) ?? []) };
}

function onlyValueOf(condition: Predicate): Cell | undefined {
  if (condition.kind === 'compare' && condition.operator === '=') return condition.value;
  return condition.kind === 'in' && condition.values.length === 1 ? condition.values[0] : undefined;
}
