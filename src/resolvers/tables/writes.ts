import type { GraphQLFieldResolver, GraphQLResolveInfo } from 'graphql';
import type { Filter, Maybe } from '../../plan/filter.ts';
import type { Context } from '../context.ts';
import { checkWhereVariables, deleteRows, insertRows, updateRows, upsertRows } from '../rows.ts';
import { writeFilterOf } from './filters.ts';
import type { InputValue, TypedColumn, TypedColumns, TypedTable } from './model.ts';
import type { TypedResolver } from './reads.ts';

/** The catalog API's four changes of rows, from typed arguments. */
export function writeResolvers(typed: TypedTable): Record<'insert' | 'upsert' | 'update' | 'delete', TypedResolver> {
  const { writable: columns, exposed } = typed;
  const table = exposed.id;
  const rowsOf = (args: InputValue): unknown => (isRespelled(columns) ? storedValue(args.rows, columns) : args.rows);
  const keyOf = (args: InputValue): string[] =>
    ((args.key as Maybe<string[]>)?.map((name) => columns.get(name) as TypedColumn) ?? typed.key ?? []).map(
      ({ field }) => field.name,
    );
  const whereOf = (args: InputValue, info: GraphQLResolveInfo): Filter => {
    // First, so that the error names the variable rather than the test that it left empty.
    checkWhereVariables(info);
    return writeFilterOf(typed, args.where as InputValue);
  };
  return {
    insert: (_, args, context) =>
      insertRows({ table, rows: rowsOf(args), idempotencyKey: args.idempotencyKey as Maybe<string> }, context),
    upsert: (_, args, context) => upsertRows({ table, rows: rowsOf(args), key: keyOf(args) }, context),
    update: (_, args, context, info) =>
      updateRows({ table, where: whereOf(args, info), set: storedValue(args.set, columns) }, context, info),
    delete: (_, args, context, info) => deleteRows({ table, where: whereOf(args, info) }, context, info),
  };
}

function isRespelled(columns: TypedColumns): boolean {
  return [...columns.values()].some(
    ({ name, field, struct }) => name !== field.name || (struct && isRespelled(struct.members)),
  );
}

/** An object, or a list of them, under the columns' own names. */
function storedValue(value: unknown, columns: TypedColumns): unknown {
  if (value == null) return value;
  if (Array.isArray(value)) return value.map((item) => storedValue(item, columns));
  return Object.fromEntries(
    Object.entries(value).map(([name, member]) => {
      const { field, struct } = columns.get(name) as TypedColumn;
      return [field.name, struct ? storedValue(member, struct.members) : member];
    }),
  );
}

/** For a mutation that may change a catalog: the next operation sees what it did, even where it failed midway. */
export function announced(resolve: GraphQLFieldResolver<unknown, Context>): GraphQLFieldResolver<unknown, Context> {
  return async (source, args, context, info) => {
    try {
      return await resolve(source, args, context, info);
    } finally {
      context.scope.services.exposed.changed();
    }
  };
}
