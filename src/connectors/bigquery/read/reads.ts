import type { CallContext, Explanation, Page } from '../../../duckdb/reader/reader.ts';
import type { RelationStream } from '../../../duckdb/relation.ts';
import { TextRows } from '../../../duckdb/text-rows.ts';
import { tableId } from '../../../plan/ids.ts';
import { plainTable, tablesOf } from '../../../plan/inspect.ts';
import type { Plan, Select } from '../../../plan/plan.ts';
import { compileCount } from '../../../sql/compile.ts';
import { googleSql } from '../../../sql/googlesql.ts';
import { untilAborted } from '../../../until-aborted.ts';
import type { Connector } from '../../connector.ts';
import { isStored } from '../catalog/table-info.ts';
import { requireSelect, described } from '../jobs/estimates.ts';
import { compiledRequest, statementRequest } from '../jobs/sql-request.ts';
import { replyPage } from '../results/result-page.ts';
import { firstReplyRows, resultFields, resultStream } from '../results/result-rows.ts';
import type { BigQueryClients } from '../services.ts';
import { checkPlan } from './guards.ts';
import { panelPages } from './panels.ts';
import { planQuery } from './plan-query.ts';
import { queryPage } from './query-page.ts';
import { openScan, scanPage, scanStream } from './scan.ts';

type Reads = Pick<Connector, 'dryRun' | 'explain' | 'page' | 'count' | 'read'>;

/** Each read is a scan where it can be, and otherwise a query. */
export function createReads(services: BigQueryClients): Reads {
  const { project, queries } = services;
  const panelPage = panelPages(services);
  return {
    async dryRun(statement, context) {
      const request = statementRequest(project, statement, context);
      const { explanation, reach } = await queries.dryRun(request, context.signal);
      context.checkReach?.(described(reach));
      return { ...explanation, steps: [{ servedBy: 'BIGQUERY_REST', sql: statement.sql }] };
    },
    async explain(plan, context) {
      checkPlan(plan);
      return hasNoSchema(plan) ? { statementType: 'SELECT', fields: [], steps: [] } : explain(services, plan, context);
    },
    async page(plan, request, context) {
      begin(plan, context);
      if (hasNoSchema(plan)) return NO_ROWS;
      const alone = async (): Promise<Page> =>
        (await scanPage(services, plan, request, context)) ?? (await queryPage(services, plan, request, context));
      const page = await panelPage(plan, request, context, alone);
      if (!request.wantsTotal || page.total !== undefined) return page;
      return { ...page, total: await countRows(services, plan, context) };
    },
    async count(plan, context) {
      begin(plan, context);
      return hasNoSchema(plan) ? 0 : countRows(services, plan, context);
    },
    async read(plan, context) {
      begin(plan, context);
      if (hasNoSchema(plan)) return { fields: [], estimatedRows: 0, parts: (async function* () {})() };
      const scan = await openScan(services, plan, project.config.read.streams, context);
      return scan ? scanStream(services, scan, context) : queryStream(services, plan, context);
    },
  };
}

const NO_ROWS: Page = {
  fields: [],
  rows: TextRows.EMPTY,
  hasNext: false,
  total: 0,
  positionAfter: () => ({ kind: 'none' }),
};

function begin(plan: Plan, { signal, usage }: CallContext): void {
  signal.throwIfAborted();
  checkPlan(plan);
  const asOf = tablesOf(plan)[0]?.asOf;
  if (asOf !== undefined) usage.asOf = Date.parse(asOf);
}

/** Such a table holds no rows, and BigQuery refuses to read it. */
function hasNoSchema(plan: Plan): boolean {
  const table = plainTable(plan)?.table;
  return table !== undefined && isStored(table) && table.fields.length === 0;
}

async function explain(services: BigQueryClients, plan: Plan, context: CallContext): Promise<Explanation> {
  const scan = await openScan(services, plan, 1, context);
  const source = plainTable(plan);
  const table = source && tableId(source.table.ref);
  if (scan) {
    const { columns, rowRestriction } = scan.request;
    return {
      statementType: 'SELECT',
      fields: scan.plan.fields,
      estimatedBytes: scan.session.estimatedBytes,
      location: source?.table.location,
      steps: [{ servedBy: 'BIGQUERY_STORAGE', table, columns, rowRestriction }],
    };
  }
  const { sql } = planQuery(services.project, plan, context);
  const dryRun = await services.queries.dryRun(sql, context.signal);
  requireSelect(dryRun);
  if (sql.isRaw) context.checkReach?.(described(dryRun.reach));
  const servedBy = context.transport === 'STORAGE' ? 'BIGQUERY_STORAGE' : 'BIGQUERY_REST';
  return {
    ...dryRun.explanation,
    ...(plan.kind === 'select' && { fields: plan.fields }),
    steps: [{ servedBy, table, sql: sql.query.query }],
  };
}

/** Runs a plan as a query, and gives its whole result. */
async function queryStream(services: BigQueryClients, plan: Plan, context: CallContext): Promise<RelationStream> {
  const { sql, view } = planQuery(services.project, plan, context);
  const options = {
    maxResults: firstReplyRows(services, Infinity, context),
    needsJob: context.transport === 'STORAGE',
  };
  const reply = await services.queries.select(sql, options, context);
  const mayBeOrdered = plan.kind === 'select' ? plan.orderBy.length > 0 : /\border\b/i.test(plan.sql);
  return resultStream(services, reply, resultFields(reply, view.planned), mayBeOrdered, context);
}

const ONE_ROW = { first: 1, offset: 0, wantsTotal: false, wantsCursors: false, maxBytes: Infinity };

async function countRows(services: BigQueryClients, plan: Plan, context: CallContext): Promise<number> {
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
  const sql = compiledRequest(project, plan, compileCount(plan, googleSql), context);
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
