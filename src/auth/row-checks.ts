import { findField, type Field } from '../plan/field.ts';
import { predicatePaths } from '../plan/inspect.ts';
import type { Predicate } from '../plan/plan.ts';
import { cellJson, type Cell } from '../plan/values/cell.ts';
import type { RowSet, RowWrite } from '../plan/write.ts';
import { isGenerated, withDependents } from './columns.ts';
import { conditionsOf } from './row-rules.ts';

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
  const regenerated = write.table.fields.filter((field) => reached.has(field.name) && isGenerated(write.table, field));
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
    const check = checks.get(way) ?? { test: testOf(write, rule, given, regenerated), fields, rows: new Map() };
    checks.set(way, check);
    check.rows.set(row, Object.fromEntries(fields.map(({ name }, index) => [name, cells[index] ?? null])));
  }
  return [...checks.values()];
}

function rowsOf(write: WriteThatLeavesRows): RowSet {
  if (write.kind !== 'update') return write.rows;
  return { count: 1, fields: write.set.map(({ field }) => field), columns: write.set.map(({ value }) => [value]) };
}

/** A stored row that is changed passed the rule before, so it still meets each condition that the change leaves alone. */
function testOf(
  { kind, table }: WriteThatLeavesRows,
  rule: Predicate,
  given: readonly Field[],
  regenerated: readonly Field[],
): Predicate {
  const inNewRow = table.fields.filter(
    (field) => given.includes(field) || (field.defaultValue === undefined && !isGenerated(table, field)),
  );
  const changed = [...given, ...regenerated];
  const parts = conditionsOf(rule).flatMap((condition) => {
    const isTouched = predicatePaths(condition).some(([field]) => findField(changed, field?.name ?? ''));
    if (kind !== 'insert' && isTouched) return [atWorst(condition, given, true)];
    return kind === 'update' ? [] : [atWorst(condition, inNewRow, true)];
  });
  return { kind: 'and', parts };
}

/** The condition with each test of a column outside `known` turning out against the caller. */
function atWorst(condition: Predicate, known: readonly Field[], wanted: boolean): Predicate {
  if ('parts' in condition) return { ...condition, parts: condition.parts.map((part) => atWorst(part, known, wanted)) };
  if ('part' in condition) return { ...condition, part: atWorst(condition.part, known, !wanted) };
  const isSure = ([field]: readonly Field[]): boolean => findField(known, field?.name ?? '') !== undefined;
  return predicatePaths(condition).every(isSure) ? condition : { kind: wanted ? 'or' : 'and', parts: [] };
}
