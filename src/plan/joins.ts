import { childPaths, ownPaths } from './coverage.ts';
import { rowsFrom } from './expression.ts';
import { findField, type Field } from './field.ts';
import type { Columns } from './filter.ts';
import { predicatePaths } from './inspect.ts';
import type { Column, FieldPath, JoinColumns, Predicate, Select } from './plan.ts';
import { columnsOf, filteredRows, selectRows, splitConditions, type RowsRequest, type RowSource } from './rows.ts';

/** Rows, and the to-one relations whose columns can be named as if each relation were a struct. */
export interface JoinableRows extends RowSource {
  readonly toOne?: readonly { readonly name: string; readonly on: JoinColumns; readonly target: JoinableRows }[];
}

/** How many to-one relations a path can follow. Each more would multiply the size of the schema. */
export const MAX_HOPS = 2;

const known = new WeakMap<JoinableRows, Columns>();

export function joinableColumns(origin: JoinableRows): Columns {
  if (!origin.toOne?.length) return columnsOf(origin);
  if (known.has(origin)) return known.get(origin) as Columns;
  const { owner, fields } = columnsOf(origin);
  const structs = origin.toOne
    .filter(({ name }) => !findField(fields, name))
    .map(({ name, target }): Field => ({
      name,
      type: 'STRUCT',
      mode: 'NULLABLE',
      fields: joinableColumns(target).fields,
    }));
  const columns = { owner, fields: [...fields, ...structs] };
  known.set(origin, columns);
  return columns;
}

function relationOf(
  origin: JoinableRows,
  field: Field | undefined,
): NonNullable<JoinableRows['toOne']>[number] | undefined {
  const relation = origin.toOne?.find(({ name }) => name === field?.name);
  return relation && !findField(columnsOf(origin).fields, relation.name) ? relation : undefined;
}

/** `filteredRows`, joined to each relation that `where` or `fieldPaths` go into. */
export function joinedRows(
  origin: JoinableRows,
  where: Predicate | undefined,
  fieldPaths: readonly FieldPath[],
): Select {
  const named = [...fieldPaths, ...predicatePaths(where)];
  const relations = [...new Set(named.map(([field]) => relationOf(origin, field)))].filter(
    (each) => each !== undefined,
  );
  if (relations.length === 0) return filteredRows(origin, where, fieldPaths);
  const [late, early] = splitConditions(where, (part) =>
    predicatePaths(part).some(([field]) => relationOf(origin, field)),
  );
  const links = relations.flatMap(({ on }) => on.map(({ parent }) => parent.fieldPath));
  const joined = relations.reduce(
    (input, { name, on, target }) => {
      const inside = named.flatMap(([field, ...rest]) => (field?.name === name ? [rest] : []));
      const rows = joinedRows(target, undefined, [...inside, ...childPaths(on)]);
      return rowsFrom({ kind: 'join', input, name, rows, on, to: 'relation' });
    },
    filteredRows(origin, early, [...named, ...links]),
  );
  return { ...joined, where: late };
}

/** The columns that tell which related row a path leads into. Empty for a path that stays in the row itself. */
export function linkOn(origin: JoinableRows, [field, ...rest]: FieldPath): Column[] {
  const relation = relationOf(origin, field);
  if (!relation) return [];
  const further = linkOn(relation.target, rest);
  if (further.length === 0) return relation.on.map(({ parent }) => parent);
  return further.map(({ fieldPath, type }) => ({ fieldPath: [field as Field, ...fieldPath], type }));
}

/** `selectRows`, for an order that may go into relations. */
export function selectJoinedRows(origin: JoinableRows, request: RowsRequest, on: JoinColumns = []): Select {
  const plan = selectRows(origin, request, on);
  if (!plan.orderBy.some(({ column }) => relationOf(origin, column.fieldPath[0]))) return plan;
  const { from, where } = joinedRows(origin, request.where, [
    ...ownPaths({ ...plan, where: undefined }),
    ...childPaths(on),
  ]);
  return { ...plan, from, where };
}
