import type { StreamWrite } from '../connectors/writes.ts';
import type { RelationStream } from '../duckdb/relation.ts';
import { GadwallError } from '../errors.ts';
import type { Federated } from '../plan/federated.ts';
import { tableId, type TableRef } from '../plan/ids.ts';
import { checkColumnNames, checkTableName } from '../plan/names.ts';
import { fitTableOptions } from '../plan/table-options.ts';
import type { TableOptions } from '../plan/write.ts';
import { writingTo } from '../execution/admission.ts';
import { audited } from '../execution/audit.ts';
import type { CallOptions } from '../execution/call.ts';
import { onlyOnce, type Idempotency } from '../execution/writes/idempotency.ts';
import { Read } from '../execution/reads/read.ts';
import type { Scope } from '../execution/scope.ts';
import { writableConnector } from '../execution/writes/write.ts';
import { fitRows } from './fit-rows.ts';

export interface InsertFrom {
  readonly ref: TableRef;
  readonly plan: Federated;
  /** The table is to be made, with these options. */
  readonly create?: TableOptions;
}

/** Streams a federated SELECT into a table, and gives the number of rows. */
export function insertSelected(
  scope: Scope,
  insert: InsertFrom,
  options: CallOptions,
  idempotency?: Idempotency,
): Promise<number> {
  const { ref, plan } = insert;
  const write = async (): Promise<number> => {
    const { writer } = writableConnector(scope, ref.project);
    await authorise(scope, insert);
    return onlyOnce(scope, idempotency, async (attempt) => {
      // A stream costs much, so all of a project's tables share these slots.
      const { stream, call } = await new Read(writingTo(scope, ref.project), () => plan, options).stream();
      try {
        const change = await writeOf(scope, insert, stream, call.signal);
        const end = await scope.services.state.epochs.begin([ref]);
        return await writer.stream(change, { ...call, attempt }).finally(end);
      } finally {
        call.cancel();
      }
    });
  };
  const event = { action: 'insertFrom', target: tableId(ref), sql: plan.sql };
  return audited(scope, 'write', event, write, (affectedRows) => ({ affectedRows }));
}

async function authorise({ access, catalog }: Scope, { ref, create }: InsertFrom): Promise<void> {
  if (create) access.require('ddl', ref);
  else await catalog.requireTable(ref);
  access.require('insert', ref);
  if (!access.isRuled(ref)) return;
  throw new GadwallError(
    'FORBIDDEN',
    `A row or column rule applies to ${tableId(ref)}, so insertFrom cannot write to it.`,
    {
      hint: 'Use insertRows.',
    },
  );
}

async function writeOf(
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
  const table = await catalog.requireTable(ref, true);
  if (table.kind !== 'TABLE') {
    throw new GadwallError('READ_ONLY', `${tableId(ref)} is ${table.kind}, and only the rows of a TABLE can change.`);
  }
  return { ref, engine, buffered, rows: fitRows(stream, table) };
}
