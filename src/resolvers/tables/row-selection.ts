import type { CallerLimits } from '../../config/limits.ts';
import { pageSize } from '../../execution/reads/read.ts';
import { distinctNames, projectFields, type Field } from '../../plan/field.ts';
import { bindOrder, type Maybe } from '../../plan/filter.ts';
import type { JoinColumns, Nested, Select } from '../../plan/plan.ts';
import { nest, type RowsRequest } from '../../plan/rows.ts';
import type { Member, Shape } from '../../plan/shape.ts';
import { joinableColumns, selectJoinedRows } from '../../plan/joins.ts';
import { joinableRows } from './grouping.ts';
import { rowOrderOf, predicateOf } from './filters.ts';
import { GroupSelection } from './group-selection.ts';
import type { InputValue, TypedColumn, TypedRelation, TypedTable } from './model.ts';
import type { SelectedField } from '../selection.ts';

/** Gathers what one or more selections of a table's rows need, for one plan. */
export class RowSelection {
  readonly #table: TypedTable;
  readonly #limits: CallerLimits;
  readonly #fieldPaths: Field[][] = [];
  readonly #nested: Nested[] = [];
  #fields: Field[] | undefined;

  constructor(table: TypedTable, limits: CallerLimits) {
    this.#table = table;
    this.#limits = limits;
  }

  shapeOf(rows: SelectedField): Shape {
    return rows.shape((selected) => {
      const column = this.#table.columns.get(selected.name);
      return column
        ? this.#column(selected, column, [])
        : this.#relation(selected, this.#table.relations.get(selected.name) as TypedRelation);
    });
  }

  /** The table's key, in full precision whatever the style of its numbers. */
  keyShape(): Shape {
    return (this.#table.key ?? []).map(({ name, field }) => {
      this.#fieldPaths.push([field]);
      return { kind: 'field', key: name, name: field.name };
    });
  }

  /** Call once every shape has been asked for. */
  plan(args: InputValue, shape?: Shape, on?: JoinColumns): Select {
    const { defaultOrder } = this.#table;
    const orders = ((args.orderBy as Maybe<InputValue[]>) ?? []).flatMap((item) => rowOrderOf(this.#table, item) ?? []);
    const where = predicateOf(this.#table, args.where as Maybe<InputValue>);
    return this.planOf(
      {
        where,
        orderBy: orders.length > 0 ? bindOrder(orders, joinableColumns(joinableRows(this.#table))) : defaultOrder,
        shape,
      },
      on,
    );
  }

  /** `plan`, from parts that are bound already. */
  planOf({ where, orderBy, shape }: Omit<RowsRequest, 'fields' | 'nested'>, on?: JoinColumns): Select {
    const fields = (this.#fields ??= projectFields(this.#fieldPaths));
    return selectJoinedRows(joinableRows(this.#table), { fields, nested: this.#nested, where, orderBy, shape }, on);
  }

  get isEmpty(): boolean {
    return this.#fieldPaths.length + this.#nested.length === 0;
  }

  /** Where nothing is selected, takes every column. */
  orEverything(): this {
    if (!this.isEmpty) return this;
    for (const { field } of this.#table.columns.values()) this.#fieldPaths.push([field]);
    return this;
  }

  #column(selected: SelectedField, { field, struct, style }: TypedColumn, outer: readonly Field[]): Member {
    const fieldPath = [...outer, field];
    const member = { kind: 'field', key: selected.key, name: field.name } as const;
    if (!struct) {
      this.#fieldPaths.push(fieldPath);
      if (field.type === 'RANGE')
        return { ...member, shape: selected.shape(({ key, name }) => ({ kind: 'field', key, name })) };
      return style ? { ...member, as: style } : member;
    }
    const before = this.#fieldPaths.length;
    const shape = selected.shape((child) =>
      this.#column(child, struct.members.get(child.name) as TypedColumn, fieldPath),
    );
    // Even __typename needs to know whether the struct is there, and one leaf tells.
    if (this.#fieldPaths.length === before) this.#fieldPaths.push(toFirstLeaf(fieldPath));
    return { ...member, shape };
  }

  #relation(selected: SelectedField, { name: wanted, target, on, gives }: TypedRelation): Member {
    selected.countAsRelation();
    const args = selected.args();
    const selection = gives === 'groups' ? new GroupSelection(target, args) : new RowSelection(target, this.#limits);
    const shape = selection.shapeOf(selected);
    const taken = [...this.#table.nameable.fields, ...this.#nested].map(({ name }) => name);
    const name = distinctNames([...taken, wanted]).at(-1) as string;
    const first = args.first == null ? undefined : pageSize(args.first as number, this.#limits);
    const isToOne = gives === 'row' && selection instanceof RowSelection;
    const rows = isToOne ? selection.planOf({}, on) : selection.plan(args, undefined, on);
    this.#nested.push(nest(name, on, rows, { many: gives !== 'row', first }));
    return { kind: 'field', key: selected.key, name, shape };
  }
}

function toFirstLeaf(fieldPath: Field[]): Field[] {
  const member = fieldPath.at(-1)?.fields?.[0];
  return member ? toFirstLeaf([...fieldPath, member]) : fieldPath;
}
