import { randomUUID } from 'node:crypto';
import type { Field } from '../../../plan/field.ts';
import { bindFilter } from '../../../plan/filter.ts';
import { tableId } from '../../../plan/ids.ts';
import { allOf, type Predicate } from '../../../plan/plan.ts';
import { repeatedKeyIn } from '../../../plan/repeated-keys.ts';
import { compileMerge, compileUpdateOrDelete, type CompiledWrite } from '../../../sql/compile-write.ts';
import { googleSql } from '../../../sql/googlesql.ts';
import type { ExpressionScope } from '../../../sql/predicate.ts';
import type { RowSet, RowWrite } from '../../../plan/write.ts';
import type { WriteContext } from '../../writes.ts';
import { tableInfoOf } from '../catalog/table-info.ts';
import { tablePathOf, tableResource } from '../ddl/table-resource.ts';
import { insertResource, removeResource } from '../ddl/resources.ts';
import { writeRequest, type SqlRequest } from '../jobs/sql-request.ts';
import { checkPlan } from '../read/guards.ts';
import type { BigQueryClients } from '../services.ts';
import type { ApiTable } from '../wire/api.ts';
import { insertRows } from './insert.ts';

type WriteOf<Kind> = Extract<RowWrite, { kind: Kind }>;

/** A request holds 10 MB. */
const MAX_QUERY_BYTES = 9_000_000;
/** The least that one cell adds to a request. */
const MIN_CELL_BYTES = 16;
/** Longer than a query may run. It matters only where the gateway dies before removing the table. */
const STAGING_LIFE_MS = 7 * 3600_000;
const MAX_LISTED_PARTITIONS = 100;

export async function updateOrDelete(
  services: BigQueryClients,
  write: WriteOf<'update' | 'delete'>,
  context: WriteContext,
): Promise<number> {
  checkPartitionFilter(write);
  const compiled = compileUpdateOrDelete(write, googleSql.quote(tableId(write.ref)), googleSql);
  return rowsAffected(services, writeRequest(services.project, write.table, compiled), context);
}

export async function upsert(
  services: BigQueryClients,
  given: WriteOf<'upsert'>,
  context: WriteContext,
): Promise<number> {
  if (given.rows.count === 0) return 0;
  const write = { ...given, where: allOf(given.where, partitionsTouched(given)) };
  checkPartitionFilter(write);
  const staged = stagedRows(write.rows);
  const merge = (from: (scope: ExpressionScope) => string): SqlRequest => {
    const request = writeRequest(services.project, write.table, mergeOf(write, staged, from));
    return { ...request, explainError: (error) => repeatedKeyIn(error, write) ?? request.explainError(error) };
  };

  if (staged.count * staged.fields.length * MIN_CELL_BYTES < MAX_QUERY_BYTES) {
    const type = { type: 'STRUCT', mode: 'REPEATED', fields: staged.fields } as const;
    const structs = Array.from({ length: staged.count }, (_, row) =>
      Object.fromEntries(staged.fields.map(({ name }, column) => [name, staged.columns[column]?.[row] ?? null])),
    );
    const request = merge(({ bind }) => `(SELECT * FROM UNNEST(${bind(structs, type)}))`);
    if (Buffer.byteLength(JSON.stringify(request.query)) < MAX_QUERY_BYTES)
      return rowsAffected(services, request, context);
  }

  services.connection.requireEndpoint();
  const ref = { ...write.ref, table: `_gadwall_upsert_${randomUUID().replaceAll('-', '')}` };
  const path = tablePathOf(ref);
  try {
    const resource = tableResource(ref, staged.fields, { expiresAt: Date.now() + STAGING_LIFE_MS });
    const table = tableInfoOf(ref, await insertResource<ApiTable>(services, path, resource));
    await insertRows(services, table, staged, { ...context, attempt: undefined });
    return await rowsAffected(
      services,
      merge(() => googleSql.quote(tableId(ref))),
      context,
    );
  } finally {
    await removeResource(services, path).catch((err: unknown) =>
      services.project.logger.warn({ err, table: tableId(ref) }, 'A staging table was left to expire'),
    );
  }
}

async function rowsAffected(services: BigQueryClients, request: SqlRequest, context: WriteContext): Promise<number> {
  return Number((await services.queries.write(request, context)).statistics?.query?.numDmlAffectedRows ?? 0);
}

function checkPartitionFilter({ table, where }: WriteOf<'upsert' | 'update' | 'delete'>): void {
  checkPlan({ kind: 'select', from: { kind: 'table', table }, fields: [], where, orderBy: [] });
}

/** Column `c0` holds the first field and, where some row omits that, `g0` says whether a row gives it. */
function stagedRows({ count, fields, columns }: RowSet): RowSet {
  const staged = fields.flatMap(({ type, mode, rangeOf, fields: members }, index) => {
    const cells = columns[index] ?? [];
    const field: Field = { name: `c${index}`, type, mode: mode === 'REPEATED' ? mode : 'NULLABLE', rangeOf };
    const values = { field: { ...field, fields: members }, cells };
    if (!cells.includes(undefined)) return [values];
    const flag: Field = { name: `g${index}`, type: 'BOOL', mode: 'NULLABLE' };
    return [values, { field: flag, cells: cells.map((cell) => cell !== undefined) }];
  });
  return { count, fields: staged.map(({ field }) => field), columns: staged.map(({ cells }) => cells) };
}

function mergeOf(write: WriteOf<'upsert'>, staged: RowSet, from: (scope: ExpressionScope) => string): CompiledWrite {
  const places = new Map(write.rows.fields.map(({ name }, index) => [name, index]));
  const names = new Set(staged.fields.map(({ name }) => name));
  return compileMerge(write, googleSql.quote(tableId(write.ref)), googleSql, (scope) => ({
    from: `${from(scope)} AS _s`,
    value: ({ name }) => `_s.c${places.get(name)}`,
    isGiven: ({ name }) => (names.has(`g${places.get(name)}`) ? `_s.g${places.get(name)}` : undefined),
  }));
}

/** A join prunes nothing, so where the key holds the partition column, its values are also given as constants. */
function partitionsTouched({ table, key, rows }: WriteOf<'upsert'>): Predicate | undefined {
  const field = key.find(({ name }) => name === table.partitioning?.column);
  if (!field) return undefined;
  const values = [...new Set(rows.columns[rows.fields.findIndex(({ name }) => name === field.name)] as string[])];
  values.sort(field.type === 'INT64' ? (a, b) => Number(BigInt(a) - BigInt(b)) : undefined);
  const test = values.length <= MAX_LISTED_PARTITIONS ? { in: values } : { gte: values[0], lte: values.at(-1) };
  return bindFilter({ column: field.name, ...test }, { owner: tableId(table.ref), fields: table.fields });
}
