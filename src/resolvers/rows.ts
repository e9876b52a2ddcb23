import { visit, type GraphQLResolveInfo } from 'graphql';
import { badInput } from '../errors.ts';
import { changeRows } from '../execution/writes/write.ts';
import { nameableFields, type TableInfo, type TableSummary } from '../plan/catalog.ts';
import { bindFilter, type Filter } from '../plan/filter.ts';
import { parseTableId, tableId, type TableRef } from '../plan/ids.ts';
import { testsOf } from '../plan/inspect.ts';
import type { Predicate } from '../plan/plan.ts';
import { parseAssignments, parseKey, parseRows } from '../plan/row-set.ts';
import type { RowWrite } from '../plan/write.ts';
import type { Context } from './context.ts';

export interface WriteResult {
  readonly affectedRows: number;
  readonly table: TableSummary;
}

type TableArgument = { readonly table: string };

async function resultOf(ref: TableRef, affectedRows: Promise<number>): Promise<WriteResult> {
  return { affectedRows: await affectedRows, table: { ref, kind: 'TABLE' } };
}

export function insertRows(
  args: TableArgument & { readonly rows?: unknown; readonly idempotencyKey?: string | null },
  { scope }: Context,
): Promise<WriteResult> {
  const ref = parseTableId(args.table);
  const build = (table: TableInfo): RowWrite => ({ kind: 'insert', ref, table, rows: parseRows(args.rows, table) });
  const key = args.idempotencyKey;
  return resultOf(
    ref,
    changeRows(scope, ref, build, typeof key === 'string' ? { key, request: ['insert', ref, args.rows] } : undefined),
  );
}

export function upsertRows(
  args: TableArgument & { readonly rows?: unknown; readonly key: readonly string[] },
  { scope }: Context,
): Promise<WriteResult> {
  const ref = parseTableId(args.table);
  const build = (table: TableInfo): RowWrite => {
    const rows = parseRows(args.rows, table);
    return { kind: 'upsert', ref, table, rows, key: parseKey(args.key, rows, table) };
  };
  return resultOf(ref, changeRows(scope, ref, build));
}

export function updateRows(
  args: TableArgument & { readonly where: Filter; readonly set?: unknown },
  { scope }: Context,
  info: GraphQLResolveInfo,
): Promise<WriteResult> {
  const ref = parseTableId(args.table);
  checkWhereVariables(info);
  const build = (table: TableInfo): RowWrite => ({
    kind: 'update',
    ref,
    table,
    where: conditionOf(args.where, table),
    set: parseAssignments(args.set, table),
  });
  return resultOf(ref, changeRows(scope, ref, build));
}

export function deleteRows(
  args: TableArgument & { readonly where: Filter },
  { scope }: Context,
  info: GraphQLResolveInfo,
): Promise<WriteResult> {
  const ref = parseTableId(args.table);
  checkWhereVariables(info);
  return resultOf(
    ref,
    changeRows(scope, ref, (table) => ({ kind: 'delete', ref, table, where: conditionOf(args.where, table) })),
  );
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
