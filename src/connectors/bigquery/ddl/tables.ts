import { isDeepStrictEqual } from 'node:util';
import { GadwallError, messageOf } from '../../../errors.ts';
import type { TableInfo, TableKind } from '../../../plan/catalog.ts';
import { tableId } from '../../../plan/ids.ts';
import { stagingName } from '../../../plan/names.ts';
import { googleSql } from '../../../sql/googlesql.ts';
import type { Ddl, TableOptions } from '../../../plan/write.ts';
import type { CallContext } from '../../../duckdb/reader/reader.ts';
import { statementRequest, type SqlRequest } from '../jobs/sql-request.ts';
import type { BigQueryClients } from '../services.ts';
import { hasReason } from '../wire/errors.ts';
import { alterTable, runDdl } from './alter.ts';
import { insertResource, removeResource, replaceResource } from './resources.ts';
import { tablePathOf, tableReference, tableResource } from './table-resource.ts';
import { replaceTableSql } from './table-sql.ts';

export async function changeTable(
  services: BigQueryClients,
  change: Extract<Ddl, { kind: `${string}${'Table' | 'View'}` }>,
  context: CallContext,
): Promise<void> {
  if (change.kind === 'alterTable') return alterTable(services, change.table, change.change, context);
  const old = await services.catalog.getTable(change.ref, context.signal);
  if (change.kind === 'createTable') return createTable(services, change, old, context);
  if (change.kind === 'createView') return createView(services, change, old, context);
  if (!old) throw new GadwallError('NOT_FOUND', `${tableId(change.ref)} was not found.`);
  await removeResource(services, tablePathOf(change.ref));
}

function checkReplaceable(old: TableInfo, kind: TableKind, replace: boolean): void {
  if (replace && old.kind === kind) return;
  throw new GadwallError('ALREADY_EXISTS', `${tableId(old.ref)} already exists, as a ${old.kind}.`, {
    hint: replace ? `A ${kind} can only replace another. Delete it first.` : undefined,
  });
}

async function createTable(
  services: BigQueryClients,
  { ref, fields, options, ifNotExists, replace }: Extract<Ddl, { kind: 'createTable' }>,
  old: TableInfo | undefined,
  context: CallContext,
): Promise<void> {
  const insert = (): Promise<unknown> =>
    insertResource(services, tablePathOf(ref), tableResource(ref, fields, options));
  if (!old) {
    await insert().catch((error: unknown) => {
      if (!ifNotExists || !hasReason(error, 'duplicate')) throw error;
    });
    return;
  }
  if (ifNotExists) return;
  checkReplaceable(old, 'TABLE', replace);
  if (isDeepStrictEqual(layoutKey(old), layoutKey(options))) {
    return runDdl(services, old, replaceTableSql(ref, fields, options), context);
  }

  // BigQuery will not replace a table by one that is laid out differently, so the old one waits under another name.
  const aside = { ...old, ref: { ...ref, table: stagingName('replaced') } };
  const toTheEnd = { ...context, signal: new AbortController().signal };
  await alterTable(services, old, { kind: 'renameTo', name: aside.ref.table }, toTheEnd);
  try {
    await insert();
  } catch (error) {
    await alterTable(services, aside, { kind: 'renameTo', name: ref.table }, toTheEnd).catch(() => {
      throw new GadwallError('UNAVAILABLE', `${messageOf(error)} The old table is kept as ${tableId(aside.ref)}.`);
    });
    throw error;
  }
  await removeResource(services, tablePathOf(aside.ref)).catch((err: unknown) =>
    services.project.logger.warn({ err, table: tableId(aside.ref) }, 'A replaced table could not be deleted'),
  );
}

function layoutKey({ partitioning, clustering }: TableOptions): unknown[] {
  const { column, unit, start, end, interval } = partitioning ?? {};
  return [column, unit, start, end, interval, clustering ?? []];
}

async function createView(
  services: BigQueryClients,
  { ref, sql, materialized, replace }: Extract<Ddl, { kind: 'createView' }>,
  old: TableInfo | undefined,
  context: CallContext,
): Promise<void> {
  const { project, catalog, queries } = services;
  if (old) checkReplaceable(old, materialized ? 'MATERIALIZED_VIEW' : 'VIEW', replace);
  const { location } = await catalog.requireDataset(ref);
  const requestOf = (text: string): SqlRequest => statementRequest(project, { sql: text, params: [] }, { location });
  const estimate = await queries.dryRun(requestOf(sql), context.signal).catch((error: unknown) => {
    // Such a filter is needed to read the view, not to define it.
    if (!materialized && /partition elimination/.test(messageOf(error))) return undefined;
    throw error;
  });
  if (estimate && estimate.statementType !== 'SELECT') {
    throw new GadwallError('INVALID_QUERY', `A view is one SELECT, and this is ${estimate.statementType}.`);
  }

  // With no dry run, nothing tells what the view reads.
  context.checkReach?.({
    ...(estimate?.reach ?? { reads: [], writes: [], uncheckedSql: sql }),
    materializes: materialized,
  });

  const path = tablePathOf(ref);
  if (!materialized) {
    const body = { tableReference: tableReference(ref), view: { query: sql, useLegacySql: false } };
    await (old ? replaceResource : insertResource)(services, path, body);
    return;
  }
  // BigQuery fills the view by a job of its own, whose bill is never seen here.
  const reservation = await context.meter.reserve(estimate?.billable);
  const creation = old
    ? services.queries.write(
        requestOf(`CREATE OR REPLACE MATERIALIZED VIEW ${googleSql.quote(tableId(ref))} AS ${sql}`),
        context,
      )
    : insertResource(services, path, { tableReference: tableReference(ref), materializedView: { query: sql } });
  await creation.catch(async (error: unknown) => {
    if (!(error instanceof GadwallError && error.details.outcomeUnknown)) await reservation.settle(0);
    throw error;
  });
}
