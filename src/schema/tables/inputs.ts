import type { GraphQLFieldConfigArgumentMap, GraphQLInputFieldConfigMap, GraphQLInputObjectType } from 'graphql';
import { isOrdered } from '../../plan/field.ts';
import { isIncrementable } from '../../plan/row-set.ts';
import type { TypedColumn, TypedColumns, TypedTable } from '../../resolvers/tables/model.ts';
import { fieldsFor, type TypeOwner, type TypeRegistry } from './registry.ts';
import { elementsFilter, IS_NULL, listOf, required } from './shared-types.ts';

/** `where` and `orderBy`. */
export function rowArguments(types: TypeRegistry, table: TypedTable): GraphQLFieldConfigArgumentMap {
  const order = orderType(types, table, table.columns);
  return {
    where: { type: rowFilter(types, table) },
    ...(order && { orderBy: { type: listOf(order), description: 'One column in each item.' } }),
  };
}

export function rowFilter(types: TypeRegistry, table: TypedTable): GraphQLInputObjectType {
  return types.filter(table, 'Filter', () => ({
    ...columnTests(types, table.columns.values()),
    ...fieldsFor(table.relations.values(), ({ target, gives }) => {
      if (gives === 'row')
        return { type: rowFilter(types, target), description: 'The related row exists and passes this.' };
      return gives === 'rows' && { type: relatedRowsFilter(types, target), description: 'Tests the related rows.' };
    }),
  }));
}

/** A change of rows looks at the table's stored columns alone. */
export function writeFilter(types: TypeRegistry, table: TypedTable): GraphQLInputObjectType {
  const stored = storedColumns(table.columns);
  if (table.relations.size === 0 && stored.length === table.columns.size) return rowFilter(types, table);
  return types.filter(table, 'WriteFilter', () => columnTests(types, stored));
}

function relatedRowsFilter(types: TypeRegistry, table: TypedTable): GraphQLInputObjectType {
  return types.input(table, 'ListFilter', undefined, () => {
    const type = rowFilter(types, table);
    return {
      some: { type, description: 'Some related row passes this.' },
      every: { type, description: 'Every related row passes this, or there is none.' },
      none: { type, description: 'No related row passes this.' },
    };
  });
}

function columnTests(types: TypeRegistry, columns: Iterable<TypedColumn>): GraphQLInputFieldConfigMap {
  return fieldsFor(columns, ({ field, struct }) => {
    const isList = field.mode === 'REPEATED';
    if (!struct) return { type: isList ? types.shared.listFilter(field) : types.shared.filter(field) };
    const type = types.filter(struct, 'Filter', () => ({
      ...columnTests(types, struct.members.values()),
      isNull: IS_NULL,
    }));
    return { type: isList ? types.named(struct, 'ListFilter', (name) => elementsFilter(name, type)) : type };
  });
}

function isSortable({ field, struct }: TypedColumn): boolean {
  return struct ? field.mode !== 'REPEATED' && [...struct.members.values()].some(isSortable) : isOrdered(field);
}

function orderType(
  types: TypeRegistry,
  owner: TypeOwner | TypedTable,
  columns: TypedColumns,
): GraphQLInputObjectType | undefined {
  const sortable = [...columns.values()].filter(isSortable);
  if (sortable.length === 0) return undefined;
  return types.input(owner, 'Order', 'Give exactly one field.', () => ({
    ...fieldsFor(sortable, ({ struct }) => ({
      type: (struct && orderType(types, struct, struct.members)) ?? types.shared.sort,
    })),
    ...fieldsFor('relations' in owner ? owner.relations.values() : [], ({ target, gives }) => {
      const type = gives === 'row' && orderType(types, target, target.columns);
      return type && { type, description: 'A column of the related row, which is NULL where there is none.' };
    }),
  }));
}

export function storedColumns(columns: TypedColumns): TypedColumn[] {
  return [...columns.values()].filter(({ isStored }) => isStored);
}

/** Undefined where the role can both read and write no column of numbers. */
export function incrementInput(types: TypeRegistry, table: TypedTable): GraphQLInputObjectType | undefined {
  const numbers = storedColumns(table.writable).filter(
    ({ name, field }) => isIncrementable(field) && table.columns.has(name),
  );
  if (numbers.length === 0) return undefined;
  return types.input(table, 'Increment', 'What to add to each column. It may be negative. NULL stays NULL.', () =>
    fieldsFor(numbers, ({ field }) => ({ type: types.shared.input(field) })),
  );
}

/** A whole new row, or with `Patch` some of a row's columns. */
export function valuesInput(
  types: TypeRegistry,
  owner: TypeOwner,
  columns: TypedColumns,
  suffix: 'Input' | 'Patch',
): GraphQLInputObjectType {
  return types.input(owner, suffix, undefined, () =>
    fieldsFor(storedColumns(columns), ({ field, struct }) => {
      const type = struct ? valuesInput(types, struct, struct.members, 'Input') : types.shared.input(field);
      if (field.mode === 'REPEATED') return { type: listOf(type), description: field.description };
      const isNeeded = suffix === 'Input' && field.mode === 'REQUIRED' && field.defaultValue === undefined;
      return { type: isNeeded ? required(type) : type, description: field.description };
    }),
  );
}
