import { rowChecks, type RowCheck } from '../../auth/row-checks.ts';
import { nameOf } from '../../config/grant-scope.ts';
import type { Attempt, StreamWrite } from '../../connectors/writes.ts';
import { fitRows } from '../../duckdb/fit.ts';
import { queryOf, type RelationStream } from '../../duckdb/relation.ts';
import type { Query } from '../../duckdb/session.ts';
import { GadwallError, hasCode } from '../../errors.ts';
import { writingTo } from '../admission.ts';
import { audited } from '../audit.ts';
import { newUsage, withCall, type Call } from '../call.ts';
import { concealError } from '../conceal.ts';
import { Read, withFreshTables } from '../reads/read.ts';
import type { CallOptions, Scope, WriteOutcome } from '../scope.ts';
import type { TableInfo } from '../../plan/catalog.ts';
import type { InsertFrom } from '../../plan/federated.ts';
import { scalar, type Field } from '../../plan/field.ts';
import { tableId, type TableRef } from '../../plan/ids.ts';
import { checkColumnNames, checkTableName } from '../../plan/names.ts';
import { checkRequired } from '../../plan/row-set.ts';
import { fitTableOptions } from '../../plan/table-options.ts';
import type { Ddl, RowWrite } from '../../plan/write.ts';
import { newScope } from '../../sql/compile.ts';
import { duckDb } from '../../sql/duckdb.ts';
import { predicateSql } from '../../sql/predicate.ts';
import { onlyOnce, type Idempotency } from './idempotency.ts';
import type { ReturnedRows } from './returning.ts';
import { carryOut, routeWrite, writableConnector } from './route.ts';

export function changeCatalog(scope: Scope, asked: Ddl): Promise<void> {
  const { ref } = asked;
  const event = { action: asked.kind, target: nameOf(ref), sql: 'sql' in asked ? asked.sql : undefined };
  return audited(scope, 'write', event, async () => {
    const { connector, change, begin } = await routeWrite(scope, asked);
    const run = (call: Call): Promise<void> => connector.writer.ddl(change, call);
    await carryOut(await begin(scope.access.limits.timeout), () =>
      withCall(writingTo(scope, ref.project), ref.project, {}, newUsage(), run),
    );
  });
}

/** False where `ifExists` found nothing. */
export async function deleteFromCatalog(scope: Scope, change: Ddl, ifExists: boolean): Promise<boolean> {
  writableConnector(scope, change.ref.project);
  try {
    await changeCatalog(scope, change);
    return true;
  } catch (error) {
    if (ifExists && hasCode(error, 'NOT_FOUND')) return false;
    throw error;
  }
}

export interface WriteOptions {
  readonly idempotency?: Idempotency;
  readonly returned?: ReturnedRows;
}

/** Gives the number of rows affected. `build` is called again where the table turns out to have changed. */
export function changeRows(
  scope: Scope,
  ref: TableRef,
  build: (table: TableInfo) => RowWrite,
  options: WriteOptions,
): Promise<number> {
  writableConnector(scope, ref.project);
  return withFreshTables(scope, async (tableOf) => {
    const asked = build(requireStored(await tableOf(ref)));
    const event = { action: asked.kind, target: tableId(ref) };
    return audited(scope, 'write', event, () => writeRows(scope, asked, options), rowCountDetails);
  });
}

async function writeRows(scope: Scope, asked: RowWrite, { idempotency, returned }: WriteOptions): Promise<number> {
  const { connector, change: write, begin } = await routeWrite(scope, asked);
  if ('rows' in write && write.rows.count === 0) return 0;
  await checkRowRule(scope, write);
  const returning = await returned?.prepare(scope, write, idempotency !== undefined);
  return onlyOnce(scope, idempotency, async (attempt) => {
    try {
      // Only now, since a rule can fill in a required column.
      if (write.kind === 'insert') checkRequired(write.rows, write.table);
      const run = (call: Call): Promise<number> => connector.writer.rows(write, { ...call, attempt, returning });
      // The rows of a repeated attempt may have been written by an earlier one.
      const outcomeOf = (count: number): WriteOutcome =>
        count === 0 ? 'unchanged' : (attempt?.isFirst ?? true) ? 'changed' : 'unknown';
      const work = (): Promise<number> =>
        withCall(writingTo(scope, tableId(write.ref)), write.ref.project, {}, newUsage(), run);
      return await carryOut(await begin(scope.access.limits.timeout), work, outcomeOf);
    } catch (error) {
      throw concealError(error, scope.access.secretsOf(write));
    }
  });
}

/** Streams a federated SELECT into a table, and gives the number of rows. */
export function insertSelected(
  scope: Scope,
  asked: InsertFrom,
  options: CallOptions,
  idempotency?: Idempotency,
): Promise<number> {
  const { ref, plan } = asked;
  const write = async (): Promise<number> => {
    const { connector, change, begin } = await routeWrite(scope, asked);
    const readAndWrite = async (attempt: Attempt | undefined, byLoadJob: boolean): Promise<number> => {
      // A stream costs much, so all of a project's tables share these slots.
      const { stream, call } = await new Read(writingTo(scope, ref.project), () => plan, options).stream();
      try {
        const rows = { ...(await streamWriteOf(scope, change, stream, call.signal)), byLoadJob };
        return await carryOut(await begin(call.timeoutMs), () => connector.writer.stream(rows, { ...call, attempt }));
      } finally {
        call.cancel();
      }
    };
    return onlyOnce(scope, idempotency, (attempt) =>
      readAndWrite(attempt, false).catch((error: unknown) => {
        if (!(error instanceof GadwallError && error.details.needsLoadJob)) throw error;
        return readAndWrite(attempt, true);
      }),
    );
  };
  return audited(scope, 'write', { action: asked.kind, target: tableId(ref), sql: plan.sql }, write, rowCountDetails);
}

async function streamWriteOf(
  { catalog, services: { engine, snapshots } }: Scope,
  { ref, create }: InsertFrom,
  stream: RelationStream,
  signal: AbortSignal,
): Promise<StreamWrite> {
  const buffered: StreamWrite['buffered'] = (part, source) => snapshots.buffered(part, source, signal);
  if (create) {
    const { fields } = stream;
    checkTableName(ref.table);
    checkColumnNames(fields);
    return { ref, engine, buffered, rows: fitRows(stream, { ref, fields }), create: fitTableOptions(create, fields) };
  }
  return { ref, engine, buffered, rows: fitRows(stream, requireStored(await catalog.requireTable(ref, true))) };
}

function requireStored(table: TableInfo): TableInfo {
  const { ref, kind } = table;
  if (kind === 'TABLE') return table;
  throw new GadwallError('READ_ONLY', `${tableId(ref)} is ${kind}, and only the rows of a TABLE can change.`);
}

function rowCountDetails(affectedRows: number): object {
  return { affectedRows };
}

/** No column of a table can have this name. */
const PLACE: Field = { name: '_table_row', ...scalar('INT64') };

/** Refuses a write, before any of it is done, unless each row that it leaves is sure to pass the caller's rule. */
async function checkRowRule({ access, services, signal }: Scope, write: RowWrite): Promise<void> {
  if (write.kind === 'delete') return;
  const rule = access.rowRule(write.table);
  if (!rule) return;
  const database = await services.engine.scratch();
  for (const check of rowChecks(write, rule)) {
    const [failed] = await database.all<{ place: string }>(firstFailure(check), signal);
    if (!failed) continue;
    const subject = write.kind === 'update' ? 'The changed rows' : `Row ${Number(failed.place) + 1}`;
    throw new GadwallError('FORBIDDEN', `${subject} could fall outside the rows that you may write.`, {
      hint: "Give values that meet your role's row rule, for each column that it tests. Nothing was written.",
    });
  }
}

function firstFailure({ test, fields, rows }: RowCheck): Query {
  const { scope, params } = newScope(duckDb(() => ''));
  const structs = [...rows].map(([place, cells]) => ({ ...cells, [PLACE.name]: String(place) }));
  const list = scope.bind(structs, { type: 'STRUCT', mode: 'REPEATED', fields: [...fields, PLACE] });
  const from = `(SELECT unnest(given) AS ${scope.base} FROM (SELECT ${list} AS given))`;
  const fails = predicateSql({ kind: 'fails', part: test }, scope);
  const sql = `SELECT ${scope.base}.${PLACE.name} AS place FROM ${from} WHERE ${fails} ORDER BY place LIMIT 1`;
  return queryOf({ sql, params });
}
