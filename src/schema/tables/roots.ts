import { GraphQLInt, GraphQLString, type GraphQLFieldConfigArgumentMap, type GraphQLInputObjectType } from 'graphql';
import { isOrdered } from '../../plan/field.ts';
import { inOrder } from '../../resolvers/mutation-order.ts';
import type { TypedTable } from '../../resolvers/tables/model.ts';
import {
  byKeyResolver,
  groupsResolver,
  rowsResolver,
  streamResolvers,
  type TypedReads,
} from '../../resolvers/tables/reads.ts';
import { liveResolvers } from '../../resolvers/tables/live.ts';
import { writeResolvers } from '../../resolvers/tables/writes.ts';
import { groupArguments } from './groups.ts';
import { incrementInput, rowArguments, storedColumns, valuesInput, writeFilter } from './inputs.ts';
import { fieldsFor, type TypeRegistry } from './registry.ts';
import { batchType, connectionType, liveType, rowType, writeResultType } from './rows.ts';
import { listOf, required, type Fields } from './shared-types.ts';

const WINDOW = {
  first: { type: GraphQLInt, description: 'How many to return: 100 unless given. Above the limit it is an error.' },
  last: { type: GraphQLInt, description: 'In place of `first`: how many to return from the end.' },
  offset: { type: GraphQLInt, description: 'How many to skip first. With `last` or `before`, they are at the end.' },
};
const PAGE = {
  ...WINDOW,
  after: { type: GraphQLString, description: 'A cursor from another page of the same read. The page starts past it.' },
  before: {
    type: GraphQLString,
    description: 'A cursor from another page of the same read. The page ends short of it.',
  },
};
const IDEMPOTENCY_KEY = { type: GraphQLString, description: 'Makes sending this again safe: it takes effect once.' };
const INTERVAL = {
  type: GraphQLInt,
  description: 'The least time between two reads. It is needed on BigQuery, and bills, unless a mirror answers.',
};

/** The arguments of an operator's SELECT, and `options`. */
function commonArguments({ shared }: TypeRegistry, { exposed }: TypedTable): GraphQLFieldConfigArgumentMap {
  return {
    ...fieldsFor(exposed.parameters, ({ type: value, claim, default: fallback, description }) => {
      const type = value.mode === 'REPEATED' ? listOf(shared.input(value)) : shared.input(value);
      if (fallback === undefined) return !claim && { type: required(type), description };
      return {
        type,
        description: [description, `${JSON.stringify(fallback)} unless given.`].filter(Boolean).join(' '),
        extensions: { isCondition: true },
      };
    }),
    options: { type: shared.builtIn<GraphQLInputObjectType>('ReadOptions') },
  };
}

export function queryFields(types: TypeRegistry, table: TypedTable, reads: TypedReads): Fields {
  const { name, key, exposed } = table;
  const common = commonArguments(types, table);
  return {
    [name]: {
      type: connectionType(types, table, ''),
      description: exposed.description ?? `Rows of ${exposed.id}.`,
      args: { ...rowArguments(types, table), ...PAGE, ...common },
      resolve: rowsResolver(table, reads),
    },
    ...(key && {
      [`${name}_by_key`]: {
        type: rowType(types, table),
        description: `The row of ${name} that has this key, or null.`,
        args: { ...common, ...fieldsFor(key, ({ field }) => ({ type: required(types.shared.input(field)) })) },
        resolve: byKeyResolver(table, reads),
      },
    }),
    [`${name}_aggregate`]: {
      type: connectionType(types, table, 'Group'),
      description: `Groups and measures the rows of ${name}.`,
      args: { ...groupArguments(types, table), ...PAGE, ...common },
      resolve: groupsResolver(table, reads),
    },
  };
}

export function subscriptionFields(types: TypeRegistry, table: TypedTable, reads: TypedReads): Fields {
  const batchSize = { type: GraphQLInt, description: 'Rows in a batch: 5,000 unless given.' };
  const live = { ...WINDOW, intervalMs: INTERVAL, ...commonArguments(types, table) };
  return {
    [`${table.name}_live`]: {
      type: required(liveType(types, table, '')),
      description: `Sends a page of ${table.name} now, and again each time that it changes.`,
      args: { ...rowArguments(types, table), ...live },
      ...liveResolvers(table, reads, ''),
    },
    [`${table.name}_aggregate_live`]: {
      type: required(liveType(types, table, 'Group')),
      description: `Sends groups of ${table.name} now, and again each time that they change.`,
      args: { ...groupArguments(types, table), ...live },
      ...liveResolvers(table, reads, 'Group'),
    },
    [`${table.name}_stream`]: {
      type: required(batchType(types, table)),
      description: `Sends the rows of ${table.name} in batches, no faster than the client reads, and then completes.`,
      args: { ...rowArguments(types, table), batchSize, ...commonArguments(types, table) },
      ...streamResolvers(table, reads),
    },
  };
}

export function mutationFields(types: TypeRegistry, table: TypedTable): Fields {
  const { name, writable: columns, permissions, key } = table;
  const stored = storedColumns(columns);
  if (stored.length === 0) return {};
  const resolvers = writeResolvers(table);
  const type = writeResultType(types, table);
  const fields: Fields = {};
  const add = (verb: keyof typeof resolvers, description: string, args: GraphQLFieldConfigArgumentMap): void => {
    fields[`${verb}_${name}`] = { type, description, args, resolve: inOrder(resolvers[verb]) };
  };
  const patch = valuesInput(types, table, columns, 'Patch');
  const where = {
    type: required(writeFilter(types, table)),
    description: 'It must hold a condition, and every variable in it must be supplied.',
  };
  const keyNames = stored
    .filter((column) => isOrdered(column.field) && table.columns.has(column.name))
    .map((column) => column.name);

  if (permissions.includes('insert')) {
    add('insert', 'Adds rows, all or none. A column that a row leaves out takes its default.', {
      rows: { type: required(listOf(valuesInput(types, table, columns, 'Input'))) },
      idempotencyKey: IDEMPOTENCY_KEY,
    });
  }
  if (permissions.includes('insert') && permissions.includes('update') && keyNames.length > 0) {
    const keyColumns = listOf(types.enum(table, 'KeyColumn', 'A column that can be part of a key.', keyNames));
    add('upsert', 'Adds rows, or where one has the same key updates the columns given. All rows or none.', {
      rows: { type: required(listOf(patch)) },
      key: key ? { type: keyColumns, description: "The table's key unless given." } : { type: required(keyColumns) },
    });
  }
  if (permissions.includes('update')) {
    const increment = incrementInput(types, table);
    add('update', 'Changes the rows that match, all or none.', {
      where,
      set: { type: increment ? patch : required(patch) },
      ...(increment && { increment: { type: increment } }),
      idempotencyKey: IDEMPOTENCY_KEY,
    });
  }
  if (permissions.includes('delete')) add('delete', 'Deletes the rows that match.', { where });
  return fields;
}
