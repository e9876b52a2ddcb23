import { quoted } from '../errors.ts';
import type { TableInfo } from '../plan/catalog.ts';
import { findField, isWhole, type Field } from '../plan/field.ts';
import { predicatePaths } from '../plan/inspect.ts';
import { allOf, conditionsOf, type Predicate } from '../plan/plan.ts';
import { cellJson, type Cell } from '../plan/values/cell.ts';
import type { RowSet, RowWrite } from '../plan/write.ts';
import type { Caller } from './access.ts';
import { isGenerated, visibleFields, withDependents } from './columns.ts';
import type { Role } from './role.ts';
import { bindRowRule } from './row-rules.ts';

/** Confines a write to the caller's rows and columns. What it leaves behind is for `rowChecks`. */
export function authoriseRowWrite(role: Role, caller: Caller, write: RowWrite): RowWrite {
  const { ref, table } = write;
  for (const permission of write.kind === 'upsert' ? (['insert', 'update'] as const) : [write.kind])
    role.require(permission, ref);
  if (!('rows' in write)) role.require('read', ref, 'How many rows match a filter tells what the rows hold.');
  const rules = role.ruleOn(ref);
  if (!rules) return write;

  const writable = rules.writeColumns ?? rules.columns;
  const visible = writable ? visibleFields(table.fields, writable) : table.fields;
  const stored = ({ name }: Field): Field => {
    const [shown, field] = [findField(visible, name), findField(table.fields, name)];
    // A struct is written whole, which would erase its hidden members.
    if (shown && field && isWhole(shown, field)) return field;
    throw role.refusal(`may not write the column ${quoted(name)}`);
  };
  const readable = rules.columns ? visibleFields(table.fields, rules.columns) : table.fields;
  const rule = bindRowRule(role, caller, ref, { kind: 'table', table });
  if ('rows' in write) {
    const rows = withPinned({ ...write.rows, fields: write.rows.fields.map(stored) }, rule, table);
    if (write.kind === 'insert') return { ...write, rows };
    // Which rows a key finds tells what they hold.
    const unread = write.key.find(({ name }) => !findField(readable, name));
    if (unread) throw role.refusal(`may not upsert by the column ${quoted(unread.name)}, which it cannot read`);
    return { ...write, rows, key: write.key.map(stored), where: allOf(rule, write.where) };
  }
  // Whether a sum overflows tells what the column holds.
  const unseen =
    write.kind === 'update' && write.set.find(({ field, adds }) => adds && !findField(readable, field.name));
  if (unseen) throw role.refusal(`may not increment the column ${quoted(unseen.field.name)}, which it cannot read`);
  const where = allOf(rule, write.where) as Predicate;
  if (write.kind === 'delete') return { ...write, where };
  return { ...write, where, set: write.set.map((each) => ({ ...each, field: stored(each.field) })) };
}

/** Fills in each column for which the rule allows just one value, where a row leaves it out. */
function withPinned(rows: RowSet, rule: Predicate | undefined, table: TableInfo): RowSet {
  const given = new Map(rows.fields.map((field, index) => [field, rows.columns[index]]));
  for (const condition of conditionsOf(rule)) {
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

/** Values that a write gives, each of which must pass `test` for the write to stay inside a rule. */
export interface RowCheck {
  readonly test: Predicate;
  readonly fields: readonly Field[];
  /** Distinct, each under the number of the first row that has it, counted from 0. */
  readonly rows: Map<number, Record<string, Cell>>;
}

type WriteThatLeavesRows = Exclude<RowWrite, { kind: 'delete' }>;

/** One check for each way in which rows give or leave out the columns that the rule tests. */
export function rowChecks(write: WriteThatLeavesRows, rule: Predicate): RowCheck[] {
  const rows = rowsOf(write);
  const tested = new Set(predicatePaths(rule).map(([field]) => field?.name));
  // What a generated column comes to is known to the engine alone.
  const fields = write.table.fields.filter((field) => tested.has(field.name) && !isGenerated(write.table, field));
  const reached = withDependents(write.table, rows.fields);
  // So is what an increment comes to.
  const computed = [
    ...write.table.fields.filter((field) => reached.has(field.name) && isGenerated(write.table, field)),
    ...(write.kind === 'update' ? write.set.flatMap(({ field, adds }) => (adds ? [field] : [])) : []),
  ];
  const columns = fields.map(({ name }) => rows.columns[rows.fields.findIndex((field) => field.name === name)]);
  const checks = new Map<string, RowCheck>();
  const seen = new Set<string>();
  for (let row = 0; row < rows.count; row++) {
    const cells = columns.map((column) => column?.[row]);
    const way = cells.map((cell) => (cell === undefined ? 0 : 1)).join('');
    const text = way + cellJson(cells as Cell[]);
    if (seen.has(text)) continue;
    seen.add(text);
    const given = fields.filter((_, index) => cells[index] !== undefined);
    const check = checks.get(way) ?? { test: testOf(write, rule, given, computed), fields, rows: new Map() };
    checks.set(way, check);
    check.rows.set(row, Object.fromEntries(fields.map(({ name }, index) => [name, cells[index] ?? null])));
  }
  return [...checks.values()];
}

function rowsOf(write: WriteThatLeavesRows): RowSet {
  if (write.kind !== 'update') return write.rows;
  const columns = write.set.map(({ value, adds }) => [adds ? undefined : value]);
  return { count: 1, fields: write.set.map(({ field }) => field), columns };
}

/** A stored row that is changed passed the rule before, so it still meets each condition that the change leaves alone. */
function testOf(
  { kind, table }: WriteThatLeavesRows,
  rule: Predicate,
  given: readonly Field[],
  computed: readonly Field[],
): Predicate {
  const inNewRow = table.fields.filter(
    (field) => given.includes(field) || (field.defaultValue === undefined && !isGenerated(table, field)),
  );
  const changed = [...given, ...computed];
  const parts = conditionsOf(rule).flatMap((condition) => {
    const isTouched = predicatePaths(condition).some(([field]) => findField(changed, field?.name ?? ''));
    if (kind !== 'insert' && isTouched) return [failUnknownColumns(condition, given, true)];
    return kind === 'update' ? [] : [failUnknownColumns(condition, inNewRow, true)];
  });
  return { kind: 'and', parts };
}

/** The condition with each test of a column outside `known` turning out against the caller. */
function failUnknownColumns(condition: Predicate, known: readonly Field[], wanted: boolean): Predicate {
  if ('parts' in condition)
    return { ...condition, parts: condition.parts.map((part) => failUnknownColumns(part, known, wanted)) };
  if ('part' in condition) return { ...condition, part: failUnknownColumns(condition.part, known, !wanted) };
  const isSure = ([field]: readonly Field[]): boolean => findField(known, field?.name ?? '') !== undefined;
  return predicatePaths(condition).every(isSure) ? condition : { kind: wanted ? 'or' : 'and', parts: [] };
}
