import { plainTable } from '../../../plan/inspect.ts';
import type { Plan, Select } from '../../../plan/plan.ts';
import { compileCount } from '../../../sql/compile.ts';
import { googleSql } from '../../../sql/googlesql.ts';
import type { CallContext } from '../../../duckdb/reader/reader.ts';
import { isStored } from '../catalog/table-info.ts';
import { statementRequest } from '../jobs/sql-request.ts';
import { replyPage } from '../results/result-page.ts';
import type { BigQueryClients } from '../services.ts';
import { untilAborted } from '../../../until-aborted.ts';
import { generatedRequest } from './plan-query.ts';

const ONE_ROW = { first: 1, offset: 0, wantsTotal: false, wantsCursors: false, maxBytes: Infinity };

export async function countRows(services: BigQueryClients, plan: Plan, context: CallContext): Promise<number> {
  const { project, queries } = services;
  if (plan.kind === 'statement') {
    const sql = statementRequest(project, plan, context);
    context.usage.servedBy.add('BIGQUERY_REST');
    return (await queries.select(sql, { maxResults: 0, needsJob: false }, context)).totalRows;
  }
  const known = await countFromMetadata(services, plan, context.signal);
  if (known !== undefined) {
    if (context.usage.servedBy.size === 0) context.usage.servedBy.add('BIGQUERY_REST');
    return known;
  }
  const sql = generatedRequest(project, plan, compileCount(plan, googleSql), context);
  const reply = await queries.select(sql, { maxResults: 1, needsJob: false }, context);
  const { rows } = await replyPage(services, reply, { row: 0 }, ONE_ROW, {}, { ...context, transport: 'REST' });
  return Number((JSON.parse(rows.text(0)) as { total: string }).total);
}

/** The plan's own metadata may be a minute old, so the table is asked again. */
async function countFromMetadata(
  { catalog }: BigQueryClients,
  plan: Select,
  signal: AbortSignal,
): Promise<number | undefined> {
  const source = plainTable(plan);
  if (!source || !isStored(source.table) || plan.where || source.restriction || source.asOf) return undefined;
  const { ref } = source.table;
  const [table, policies] = await untilAborted(
    Promise.all([catalog.getTable(ref, signal), catalog.rowPolicies(ref)]),
    signal,
  );
  // Expired partitions count in metadata until they are deleted.
  if (!table || !isStored(table) || table.hasStreamingBuffer || table.partitioning?.expirationMs) return undefined;
  return policies === 'none' ? table.rowCount : undefined;
}
