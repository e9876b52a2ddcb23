import type { ExposedTable } from '../../catalog/exposed/definition.ts';
import type { Scope } from '../../execution/scope.ts';
import type { Field } from '../../plan/field.ts';
import type { Columns } from '../../plan/filter.ts';
import type { JoinColumns, SortKey } from '../../plan/plan.ts';
import type { RowSource } from '../../plan/rows.ts';
import type { NumberStyle } from '../../plan/shape.ts';

export type { ExposedTable };

// Exposed tables as one role sees them. Each map is keyed by GraphQL name.

export type TypedColumns = ReadonlyMap<string, TypedColumn>;

export interface TypedColumn {
  readonly name: string;
  readonly field: Field;
  readonly style?: NumberStyle;
  /** False for computed columns and pseudo-columns. */
  readonly isStored: boolean;
  readonly struct?: { readonly typeName: string; readonly members: TypedColumns };
}

/** A value at any depth, under the flat name that aggregates know it by. */
export interface FlatColumn extends Pick<TypedColumn, 'name' | 'field' | 'style'> {
  readonly path: string;
}

export interface TypedRelation {
  readonly name: string;
  readonly target: TypedTable;
  readonly on: JoinColumns;
  readonly gives: 'row' | 'rows' | 'groups';
}

export interface TypedTable {
  readonly exposed: ExposedTable;
  readonly name: string;
  readonly typeName: string;
  /** Without what is hidden from the role. */
  readonly origin: RowSource;
  /** What a filter or an order can name in `origin`. */
  readonly nameable: Columns;
  readonly permissions: ReturnType<Scope['access']['permissions']>;
  readonly columns: TypedColumns;
  /** What a write can give values for. */
  readonly writable: TypedColumns;
  readonly key?: readonly TypedColumn[];
  /** For a read that names no order. */
  readonly defaultOrder: readonly SortKey[];
  /** What can be grouped and measured. The field of a list stands for its element. */
  readonly values: ReadonlyMap<string, FlatColumn>;
  /** What can be unnested. */
  readonly lists: ReadonlyMap<string, FlatColumn>;
  /** The named measures that no column rule withholds. */
  readonly grantedMeasures: ReadonlySet<string>;
  readonly relations: Map<string, TypedRelation>;
}

/** An input object, as GraphQL has coerced it. */
export type InputValue = Readonly<Record<string, unknown>>;
