import type { NamedMeasure } from '../../catalog/exposed/definition.ts';
import { hasCode } from '../../errors.ts';
import { selectGroups, type GroupableRows } from '../../plan/aggregate.ts';
import type { Field } from '../../plan/field.ts';
import { MAX_HOPS, type JoinableRows } from '../../plan/joins.ts';
import type { FlatColumn, TypedRelation, TypedTable } from './model.ts';

/** What one role can group and measure in an exposed table, beyond its own columns. */
export interface Grouping {
  readonly origin: GroupableRows;
  /** The table's own values and JSON columns, then those of its to-one relations, such as customer_tier. */
  readonly values: ReadonlyMap<string, FlatColumn>;
  readonly measures: ReadonlyMap<string, NamedMeasure & { readonly name: string; readonly field: Field }>;
}

const known = new WeakMap<TypedTable, Grouping>();

export function groupingOf(table: TypedTable): Grouping {
  const grouping = known.get(table) ?? newGrouping(table);
  known.set(table, grouping);
  return grouping;
}

function newGrouping(table: TypedTable): Grouping {
  const joinable = joinableRows(table);
  const all = table.exposed.measures ?? [];
  const measures = new Map(
    all.flatMap((measure) => {
      const field = table.grantedMeasures.has(measure.as) && fieldOf(measure, all, joinable);
      return field ? [[measure.as, { ...measure, name: measure.as, field }] as const] : [];
    }),
  );
  const values = new Map<string, FlatColumn>();
  for (const value of valuesOf(table, MAX_HOPS)) if (!values.has(value.name)) values.set(value.name, value);
  return { origin: { ...joinable, measures: { all, granted: new Set(measures.keys()) } }, values, measures };
}

/** Undefined where the measure needs a column that is hidden from the role. */
function fieldOf({ as }: NamedMeasure, all: readonly NamedMeasure[], rows: JoinableRows): Field | undefined {
  try {
    const origin = { ...rows, measures: { all, granted: new Set([as]) } };
    return selectGroups(origin, { measures: [{ as: 'value', named: as }] }).fields[0];
  } catch (error) {
    if (hasCode(error, 'BAD_INPUT')) return undefined;
    throw error;
  }
}

function toOneOf(table: TypedTable, hops: number): TypedRelation[] {
  return hops > 0 ? [...table.relations.values()].filter(({ gives }) => gives === 'row') : [];
}

const joinables = new WeakMap<TypedTable, JoinableRows>();

export function joinableRows(table: TypedTable): JoinableRows {
  const rows = joinables.get(table) ?? withToOne(table, MAX_HOPS);
  joinables.set(table, rows);
  return rows;
}

function withToOne(table: TypedTable, hops: number): JoinableRows {
  const toOne = toOneOf(table, hops).map(({ name, on, target }) => ({
    name,
    on,
    target: withToOne(target, hops - 1),
  }));
  return { ...table.origin, toOne };
}

function valuesOf(table: TypedTable, hops: number): FlatColumn[] {
  const lists = hops === MAX_HOPS ? [] : [...table.lists.values()];
  const own = [...table.values.values(), ...jsonColumns(table)].filter(
    ({ path }) => !lists.some((list) => `${path}.`.startsWith(`${list.path}.`)),
  );
  const related = toOneOf(table, hops).flatMap(({ name, target }) =>
    valuesOf(target, hops - 1).map((value) => ({
      ...value,
      name: `${name}_${value.name}`,
      path: `${name}.${value.path}`,
    })),
  );
  return [...own, ...related];
}

function jsonColumns({ columns }: Pick<TypedTable, 'columns'>, outer?: FlatColumn): FlatColumn[] {
  return [...columns.values()].flatMap(({ name, field, struct }) => {
    const flat = outer
      ? { name: `${outer.name}_${name}`, path: `${outer.path}.${field.name}`, field }
      : { name, path: field.name, field };
    if (struct) return jsonColumns({ columns: struct.members }, flat);
    return field.type === 'JSON' ? [flat] : [];
  });
}
