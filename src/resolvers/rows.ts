import { visit, type GraphQLResolveInfo } from 'graphql';
import { badInput } from '../errors.ts';
import type { ReturnedRows } from '../execution/writes/returning.ts';
import { changeRows, insertSelected, type WriteOptions } from '../execution/writes/write.ts';
import { nameableFields, type TableInfo, type TableSummary } from '../plan/catalog.ts';
import { bindFilter, type Filter } from '../plan/filter.ts';
import { parseTableId, tableId, type TableRef } from '../plan/ids.ts';
import { testsOf } from '../plan/inspect.ts';
import type { Predicate } from '../plan/plan.ts';
import { parseAssignments, parseKey, parseRows } from '../plan/row-set.ts';
import type { RowWrite } from '../plan/write.ts';
import type { Context } from './context.ts';
import { idempotencyOf, parseTableOptions, type TableOptionsInput } from './options.ts';
import { federatedOf, type FederatedArguments } from './plans.ts';

export interface WriteResult {
  readonly affectedRows: number;
  readonly table: TableSummary;
}

/** `returned` comes from the selection of a typed write. */
type TableArgument = { readonly table: string; readonly returned?: ReturnedRows };

async function write(
  ref: TableRef,
  { scope }: Context,
  build: (table: TableInfo) => RowWrite,
  options: WriteOptions,
): Promise<WriteResult> {
  return { affectedRows: await changeRows(scope, ref, build, options), table: { ref, kind: 'TABLE' } };
}

export function insertRows(
  args: TableArgument & { readonly rows?: unknown; readonly idempotencyKey?: string | null },
  context: Context,
): Promise<WriteResult> {
  const ref = parseTableId(args.table);
  const build = (table: TableInfo): RowWrite => ({ kind: 'insert', ref, table, rows: parseRows(args.rows, table) });
  return write(ref, context, build, {
    ...args,
    idempotency: idempotencyOf(args.idempotencyKey, ['insert', ref, args.rows]),
  });
}

export function upsertRows(
  args: TableArgument & { readonly rows?: unknown; readonly key: readonly string[] },
  context: Context,
): Promise<WriteResult> {
  const ref = parseTableId(args.table);
  const build = (table: TableInfo): RowWrite => {
    const rows = parseRows(args.rows, table);
    return { kind: 'upsert', ref, table, rows, key: parseKey(args.key, rows, table) };
  };
  return write(ref, context, build, args);
}

export function updateRows(
  args: TableArgument & {
    readonly where: Filter;
    readonly set?: unknown;
    readonly increment?: unknown;
    readonly idempotencyKey?: string | null;
  },
  context: Context,
  info: GraphQLResolveInfo,
): Promise<WriteResult> {
  const ref = parseTableId(args.table);
  checkWhereVariables(info);
  const build = (table: TableInfo): RowWrite => {
    const where = conditionOf(args.where, table);
    return { kind: 'update', ref, table, where, set: parseAssignments(args.set, table, args.increment) };
  };
  const idempotency = idempotencyOf(args.idempotencyKey, ['update', ref, args.where, args.set, args.increment]);
  return write(ref, context, build, { ...args, idempotency });
}

export function deleteRows(
  args: TableArgument & { readonly where: Filter },
  context: Context,
  info: GraphQLResolveInfo,
): Promise<WriteResult> {
  const ref = parseTableId(args.table);
  checkWhereVariables(info);
  return write(ref, context, (table) => ({ kind: 'delete', ref, table, where: conditionOf(args.where, table) }), args);
}

/** GraphQL drops an input member whose variable was not supplied, which would widen a write. */
export function checkWhereVariables({ fieldNodes, variableValues }: GraphQLResolveInfo): void {
  const where = fieldNodes[0]?.arguments?.find(({ name }) => name.value === 'where');
  if (!where) return;
  visit(where.value, {
    Variable({ name }) {
      if (variableValues[name.value] !== undefined) return;
      throw badInput(
        `where names the variable $${name.value}, which was not supplied.`,
        'Supply it, or take that condition out.',
      );
    },
  });
}

function conditionOf(filter: Filter, table: TableInfo): Predicate {
  const where = bindFilter(filter, { owner: tableId(table.ref), fields: nameableFields(table) });
  if (constantOf(where) !== true && testsOf(where).length > 0) return where;
  throw badInput(
    'where holds no condition that tells rows apart.',
    'To change every row, say so with a condition, such as isNull: false on the key.',
  );
}

/** What the predicate is for every row, where empty lists and filters alone settle that. */
function constantOf(predicate: Predicate): boolean | undefined {
  if (predicate.kind === 'in') return predicate.values.length === 0 ? false : undefined;
  if (predicate.kind === 'computed') return constantOf(predicate.test);
  if (predicate.kind === 'all') return constantOf(predicate.test) || undefined;
  if (predicate.kind === 'not') {
    const inner = constantOf(predicate.part);
    return inner === undefined ? undefined : !inner;
  }
  if (predicate.kind !== 'and' && predicate.kind !== 'or') return undefined;
  const deciding = predicate.kind === 'or';
  const parts = predicate.parts.map(constantOf);
  if (parts.includes(deciding)) return deciding;
  return parts.includes(undefined) ? undefined : !deciding;
}

export async function insertFrom(
  args: FederatedArguments & {
    readonly table: string;
    readonly create?: TableOptionsInput | null;
    readonly idempotencyKey?: string | null;
  },
  { scope }: Context,
): Promise<WriteResult> {
  const ref = parseTableId(args.table);
  const insert = { ref, plan: federatedOf(args), create: args.create ? parseTableOptions(args.create) : undefined };
  const idempotency = idempotencyOf(args.idempotencyKey, ['insertFrom', insert]);
  return {
    affectedRows: await insertSelected(scope, { kind: 'insertFrom', ...insert }, args.options ?? {}, idempotency),
    table: { ref, kind: 'TABLE' },
  };
}
