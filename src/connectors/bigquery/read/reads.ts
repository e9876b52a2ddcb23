import { TextRows } from '../../../duckdb/text-rows.ts';
import { tableId } from '../../../plan/ids.ts';
import { plainTable, tablesOf } from '../../../plan/inspect.ts';
import type { Plan } from '../../../plan/plan.ts';
import type { Connector } from '../../connector.ts';
import type { CallContext, Explanation, Page, PageRequest } from '../../../duckdb/reader/reader.ts';
import { isStored } from '../catalog/table-info.ts';
import { requireSelect } from '../jobs/estimates.ts';
import { described } from '../jobs/reach.ts';
import { statementRequest } from '../jobs/sql-request.ts';
import type { BigQueryClients } from '../services.ts';
import { countRows } from './count.ts';
import { checkPlan } from './guards.ts';
import { planQuery } from './plan-query.ts';
import { queryPage } from './query-page.ts';
import { queryStream } from './query-stream.ts';
import { openScan } from './routing.ts';
import { firstScanPage, laterScanPage, scanStream } from './scan.ts';

type Reads = Pick<Connector, 'dryRun' | 'explain' | 'page' | 'count' | 'read'>;

/** Each read is a scan where it can be, and otherwise a query. */
export function createReads(services: BigQueryClients): Reads {
  const { project, queries } = services;
  return {
    async dryRun(statement, context) {
      const { explanation, reach } = await queries.dryRun(
        statementRequest(project, statement, context),
        context.signal,
      );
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
      const page = await pageOf(services, plan, request, context);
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

const NO_ROWS: Page = { fields: [], rows: TextRows.EMPTY, hasNext: false, total: 0, positionAfter: () => ({}) };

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

async function pageOf(
  services: BigQueryClients,
  plan: Plan,
  request: PageRequest,
  context: CallContext,
): Promise<Page> {
  const { after } = request;
  if (plan.kind === 'select' && after?.bytes !== undefined) return laterScanPage(services, plan, request, context);
  const scan = after ? undefined : await openScan(services, plan, 1, context);
  return scan ? firstScanPage(services, scan, request, context) : queryPage(services, plan, request, context);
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
