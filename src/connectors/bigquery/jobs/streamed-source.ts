import type { CallContext } from '../../../duckdb/reader/reader.ts';
import { GadwallError, hasCode } from '../../../errors.ts';
import type { TableInfo } from '../../../plan/catalog.ts';
import { findField } from '../../../plan/field.ts';
import { tableId, type DatasetRef, type TableRef } from '../../../plan/ids.ts';
import { stagingName } from '../../../plan/names.ts';
import { googleSql } from '../../../sql/googlesql.ts';
import { refOf } from '../catalog/table-info.ts';
import { insertResource, patchResource, removeResource } from '../ddl/resources.ts';
import { tablePathOf, tableReference } from '../ddl/table-resource.ts';
import type { BigQueryClients } from '../services.ts';
import type { ApiJob, ApiTable, ApiTableList } from '../wire/api.ts';
import { writeRequest } from './sql-request.ts';

// Copy and extract jobs leave out the streaming buffer, and queries do not. So where a table may have rows there, a
// query first writes all of its rows to another table, and the job reads that one.

const { quote } = googleSql;
/** BigQuery can keep rows in the buffer for 90 minutes. The rest allows for a long insert. */
const BUFFER_MS = 120 * 60_000;
const STAGING_LIFE_MS = 7 * 3600_000;
/** Far longer than a copy runs. */
const ABANDONED_MS = 48 * 3600_000;
const STAGED_COPY = /^_gadwall_copy_[0-9a-f]{32}$/;
export const WAIT_HINT = 'Try again two hours after the last insert.';
const QUERY_HINT =
  'The table has newly streamed rows, which only a query can read. Raise the limit, or wait two hours after the last insert.';

export async function mayHaveBufferedRows(
  { activity }: BigQueryClients,
  { ref, hasStreamingBuffer, createdAt = 0 }: TableInfo,
  signal: AbortSignal,
): Promise<boolean> {
  if (hasStreamingBuffer) return true;
  const streamedAt = (await activity.streamedAt(ref, signal)) ?? 0;
  return streamedAt > Math.max(createdAt, Date.now() - BUFFER_MS);
}

/** The temporary result of a query for all of the table's rows. BigQuery deletes it. */
export async function resultOfAllRows(
  services: BigQueryClients,
  table: TableInfo,
  context: CallContext,
): Promise<TableRef> {
  const job = await runQuery(services, table, `SELECT * ${allRows(table)}`, context);
  return refOf(job.configuration?.query?.destinationTable);
}

/** A table in `dataset` with the same definition and all of the rows. The caller deletes it. */
export async function stageAllRows(
  services: BigQueryClients,
  table: TableInfo,
  { project, dataset }: DatasetRef,
  context: CallContext,
): Promise<TableRef> {
  // A dry run shows policies too, and listing them takes a permission that readers often lack.
  const request = writeRequest(services.project, table, { sql: `SELECT * ${allRows(table)}`, params: [] });
  const estimate = await services.queries.dryRun(request, context.signal);
  if (estimate.hiddenBill) {
    const message = `${tableId(table.ref)} has newly streamed rows, and a copy that held them would lose its row access policies.`;
    throw new GadwallError('UNAVAILABLE', message, { hint: WAIT_HINT });
  }
  const source = await services.rest.json<ApiTable>({ path: tablePathOf(table.ref), signal: context.signal });
  const { schema, timePartitioning, rangePartitioning, requirePartitionFilter, clustering, tableConstraints } = source;
  const { description, labels, defaultCollation, encryptionConfiguration, resourceTags } = source;
  const ref = { project, dataset, table: stagingName('copy') };
  const path = tablePathOf(ref);
  const columns = table.fields
    .filter(({ name }) => !table.generated?.some(({ column }) => column === name))
    .map(({ name }) => quote(name));
  const [targets, values] = [[...columns], [...columns]];
  if (table.partitioning && !table.partitioning.column) {
    // A buffered row has no partition yet.
    targets.push('_PARTITIONTIME');
    values.push(`COALESCE(_PARTITIONTIME, TIMESTAMP_TRUNC(CURRENT_TIMESTAMP(), ${table.partitioning.unit}))`);
  }
  await dropAbandoned(services, ref, context.signal);
  try {
    await insertResource(services, path, {
      tableReference: tableReference(ref),
      expirationTime: String(Date.now() + STAGING_LIFE_MS),
      schema,
      timePartitioning,
      rangePartitioning,
      requirePartitionFilter,
      clustering,
      tableConstraints,
      description,
      labels,
      defaultCollation,
      encryptionConfiguration,
      // Access policies can depend on tags, and a copy passes them on.
      resourceTags,
    });
    const sql = `INSERT INTO ${quote(tableId(ref))} (${targets.join(', ')}) SELECT ${values.join(', ')} ${allRows(table)}`;
    await runQuery(services, table, sql, context);
    // A copy can inherit the expiry, so it must be the source's.
    await patchResource<ApiTable>(services, path, () => ({ expirationTime: source.expirationTime ?? null }));
    return ref;
  } catch (error) {
    await dropStaged(services, ref);
    throw error;
  }
}

export function dropStaged(services: BigQueryClients, ref: TableRef): Promise<void> {
  return removeResource(services, tablePathOf(ref)).catch((err: unknown) =>
    services.project.logger.warn({ err, table: tableId(ref) }, 'A staging table could not be deleted'),
  );
}

/** A staged table cannot expire by itself during its copy, so one stays behind if the gateway stops just then. */
async function dropAbandoned(
  services: BigQueryClients,
  { project, dataset }: DatasetRef,
  signal: AbortSignal,
): Promise<void> {
  const call = { path: [project, 'datasets', dataset, 'tables'], rateLimit: 'tables.list', signal };
  const pages = await services.rest.pages<ApiTableList>(call).catch((err: unknown) => {
    signal.throwIfAborted();
    services.project.logger.warn({ err, dataset }, 'Leftover staging tables could not be looked for');
    return [];
  });
  for (const listed of pages.flatMap((page) => page.tables ?? [])) {
    const table = listed.tableReference?.tableId ?? '';
    if (STAGED_COPY.test(table) && Number(listed.creationTime) < Date.now() - ABANDONED_MS)
      await dropStaged(services, { project, dataset, table });
  }
}

/** A FROM clause, with a filter that every row passes where the table requires one. */
function allRows({ ref, fields, partitioning }: TableInfo): string {
  const from = `FROM ${quote(tableId(ref))}`;
  if (!partitioning?.requireFilter) return from;
  const { column = '_PARTITIONTIME' } = partitioning;
  const least = findField(fields, column)?.type === 'INT64' ? '-9223372036854775808' : "'0001-01-01'";
  return `${from} WHERE ${quote(column)} IS NULL OR ${quote(column)} >= ${least}`;
}

async function runQuery(
  { project, queries }: BigQueryClients,
  table: TableInfo,
  sql: string,
  context: CallContext,
): Promise<ApiJob> {
  const request = writeRequest(project, table, { sql, params: [] });
  try {
    // An idempotency key stands for the job that follows.
    return await queries.write(
      { ...request, query: { ...request.query, useQueryCache: false } },
      { ...context, attempt: undefined },
    );
  } catch (error) {
    if (!hasCode(error, 'COST_LIMIT')) throw error;
    throw new GadwallError('COST_LIMIT', error.message, { ...error.details, hint: QUERY_HINT });
  }
}
