import type { TableInfo } from './catalog.ts';
import { columnsRead } from './coverage.ts';
import { digestOf } from './digest.ts';
import { isColumn } from './expression.ts';
import { tableId } from './ids.ts';
import type { AggregateSource, GroupKey, Measure, Plan, Select } from './plan.ts';

/** A plain aggregate, as one panel of a dashboard asks for. Panels over the same rows can share a statement. */
export interface PanelPlan extends Select {
  readonly from: AggregateSource;
}

function hasOnly<Node extends object>(node: Node, ...members: (keyof Node)[]): boolean {
  return Object.entries(node).every(([name, value]) => value === undefined || members.includes(name as keyof Node));
}

/** Goes by a list of what the shared statements can do, so that an aggregate with any other part runs alone. */
export function isPanel(plan: Plan): plan is PanelPlan {
  if (plan.kind !== 'select' || plan.from.kind !== 'aggregate') return false;
  const { keys, measures } = plan.from;
  return (
    hasOnly(plan, 'kind', 'from', 'fields', 'where', 'orderBy', 'shape') &&
    hasOnly(plan.from, 'kind', 'input', 'unnest', 'where', 'keys', 'measures') &&
    keys.every((key) => hasOnly(key, 'output', 'column', 'bucket', 'timeZone')) &&
    measures.every((measure) => hasOnly(measure, 'output', 'function', 'column', 'quantile', 'where', 'weight')) &&
    [...keys, ...measures].every(({ column }) => !column || isColumn(column))
  );
}

export function readsCollatedColumn(plan: Select): boolean {
  return columnsRead(plan).some(({ fieldPaths }) => fieldPaths.flat().some(({ collation }) => collation));
}

/** A table's statistics play no part. */
function textOf(part: unknown): string {
  return JSON.stringify(part, (_, value: unknown) => {
    if ((value as { kind?: unknown } | null)?.kind !== 'table') return value;
    const { ref, fields } = (value as { table: TableInfo }).table;
    return { ...(value as object), kind: undefined, table: tableId(ref) + digestOf(fields) };
  });
}

/** The same for panels that group the same rows. Row rules are part of an authorised plan, and so of this. */
export function inputKey({ from: { input, unnest, where } }: PanelPlan): string {
  return textOf([input.from, input.where, unnest, where]);
}

const outputKeys = new WeakMap<GroupKey | Measure, string>();

/** The same for keys, or measures, that differ at most in their names. */
export function outputKey(part: GroupKey | Measure): string {
  const key = outputKeys.get(part) ?? textOf({ ...part, output: part.output.type });
  outputKeys.set(part, key);
  return key;
}

export function distinctOutputs<Part extends GroupKey | Measure>(parts: readonly Part[]): Part[] {
  return [...new Map(parts.map((part) => [outputKey(part), part])).values()];
}

/** An aggregate with every key and measure of the panels, once. It reads what they read together. */
export function unionOf(plans: readonly PanelPlan[]): PanelPlan {
  const keys = distinctOutputs(plans.flatMap(({ from }) => from.keys));
  const measures = distinctOutputs(plans.flatMap(({ from }) => from.measures));
  return { kind: 'select', from: { ...(plans[0] as PanelPlan).from, keys, measures }, fields: [], orderBy: [] };
}
