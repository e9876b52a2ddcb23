import type { GraphQLFieldResolver, GraphQLResolveInfo } from 'graphql';
import { badInput } from '../../errors.ts';
import { placeAt } from '../../execution/response/raw-json.ts';
import { joinedShape, RowLists } from '../../execution/response/row-lists.ts';
import { ReturnedRows } from '../../execution/writes/returning.ts';
import type { Filter, Maybe } from '../../plan/filter.ts';
import type { Context } from '../context.ts';
import { checkWhereVariables, deleteRows, insertRows, updateRows, upsertRows, type WriteResult } from '../rows.ts';
import { SelectedField } from '../selection.ts';
import { writeFilterOf } from './filters.ts';
import type { InputValue, TypedColumn, TypedColumns, TypedTable } from './model.ts';
import type { TypedResolver } from './reads.ts';
import { RowSelection } from './row-selection.ts';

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
  const common = (
    args: InputValue,
    returned: ReturnedRows | undefined,
  ): { table: string; returned?: ReturnedRows; idempotencyKey?: Maybe<string> } => ({
    table,
    returned,
    idempotencyKey: args.idempotencyKey as Maybe<string>,
  });
  return {
    insert: returningRows(typed, (args, returned, context) =>
      insertRows({ ...common(args, returned), rows: rowsOf(args) }, context),
    ),
    upsert: returningRows(typed, (args, returned, context) =>
      upsertRows({ table, returned, rows: rowsOf(args), key: keyOf(args) }, context),
    ),
    update: returningRows(typed, (args, returned, context, info) => {
      const changes = { set: storedValue(args.set, columns), increment: storedValue(args.increment, columns) };
      return updateRows({ ...common(args, returned), where: whereOf(args, info), ...changes }, context, info);
    }),
    delete: returningRows(typed, (args, returned, context, info) =>
      deleteRows({ table, returned, where: whereOf(args, info) }, context, info),
    ),
  };
}

type TypedWrite = (
  args: InputValue,
  returned: ReturnedRows | undefined,
  context: Context,
  info: GraphQLResolveInfo,
) => Promise<WriteResult>;

/** Asks a write for its rows only where `returning` is selected. */
function returningRows(table: TypedTable, write: TypedWrite): TypedResolver {
  return async (_, args, context, info) => {
    const lists = SelectedField.root(info)
      .children()
      .filter(({ name }) => name === 'returning');
    if (lists.length === 0) return write(args, undefined, context, info);
    const unstored = lists
      .flatMap((list) => list.children())
      .find(({ name, typename }) => !typename && !table.columns.get(name)?.isStored);
    if (unstored)
      throw badInput(
        `returning gives stored columns, and ${unstored.name} is not one.`,
        'Read it with a query afterwards.',
      );
    const selection = new RowSelection(table, context.scope.access.limits);
    const shape = joinedShape(lists.map((list) => selection.shapeOf(list)));
    const returned = new ReturnedRows(selection.planOf({ shape }));
    const result = await write(args, returned, context, info);
    // The executor reports an error that it is given as a field's value.
    if (returned.rows instanceof Error) return { ...result, returning: returned.rows };
    const rows = new RowLists(returned.rows, lists.length);
    for (const [index, { key }] of lists.entries())
      placeAt(context, [info.path.key as string, key], rows.list([index]));
    return { ...result, returning: [] };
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
