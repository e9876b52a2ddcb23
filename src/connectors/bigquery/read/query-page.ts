import { isGrouped } from '../../../plan/inspect.ts';
import { createHash } from 'node:crypto';
import { TextRows } from '../../../duckdb/text-rows.ts';
import { GadwallError } from '../../../errors.ts';
import { SELECTED_DIGEST, thenByDigest, totalOrder } from '../../../plan/keyset.ts';
import type { Plan } from '../../../plan/plan.ts';
import { expectPosition, type BigQueryResultPosition } from '../../../duckdb/reader/position.ts';
import type { CallContext, Page, PageRequest } from '../../../duckdb/reader/reader.ts';
import { pageAfter } from '../../../duckdb/reader/keyset-pages.ts';
import { jobResultPage, replyPage, rowsToRead, type ResultPage } from '../results/result-page.ts';
import { firstReplyRows } from '../results/result-rows.ts';
import type { BigQueryClients } from '../services.ts';
import { cursorExpired } from '../wire/errors.ts';
import { isDeterministic, planQuery } from './plan-query.ts';

const NESTED_WINDOW_PAGES = 20;

/** What holds for every row of one run of a query. */
type QueryRun = Pick<BigQueryResultPosition, 'asOf' | 'window' | 'total' | 'unstored'>;

/** A page by way of a query. Later pages come from its stored result; past that, a key starts another. */
export async function queryPage(
  services: BigQueryClients,
  given: Plan,
  request: PageRequest,
  context: CallContext,
): Promise<Page> {
  const after = expectPosition(request.after, 'bigQueryResult');
  const walks = request.wantsCursors || after !== undefined;
  const needsOrder = given.kind === 'select' && (walks || request.offset > 0 || given.orderBy.length > 0);
  const keyed = needsOrder ? totalOrder(given) : undefined;
  // BigQuery enforces no key, and a later query must be able to go on from between two rows that share one.
  const breaksTies = walks && given.kind === 'select' && !isGrouped(given.from) && isDeterministic(given);
  const order = keyed && breaksTies ? thenByDigest(keyed, SELECTED_DIGEST) : keyed;
  const plan = given.kind === 'select' && order ? { ...given, orderBy: order } : given;
  const pager = { services, plan, context, withSortKeys: walks && order !== undefined };

  if (!after) return runPage(pager, request, { needsJob: false, isStart: true });
  if (after.job && after.row + request.offset + request.first <= (after.window ?? Infinity)) {
    const { job, asOf, window, total } = after;
    context.usage.asOf ??= asOf;
    const { view } = planQuery(services.project, plan, context, pager);
    return pageOf(plan, await jobResultPage(services, job, request, view, context), { asOf, window, total });
  }
  if (after.unstored?.isLast && after.row === after.unstored.count) return pastTheEnd(pager, after);
  if (plan.kind === 'select' && order && after.keys) {
    return pageAfter(plan, { keys: after.keys, copies: after.copies }, request, (rest, part, copies) =>
      runPage({ ...pager, plan: rest }, part, { needsJob: true, isStart: false, copies }),
    );
  }
  if (after.unstored) return replay(pager, request, after.row, after.unstored);
  throw new GadwallError('LIMIT_EXCEEDED', `Pages end after ${after.window} rows where no unique key orders them.`, {
    hint: 'Stream the whole result with a subscription or downloadUrl, or narrow the filter.',
  });
}

interface Pager {
  readonly services: BigQueryClients;
  readonly plan: Plan;
  readonly context: CallContext;
  readonly withSortKeys: boolean;
}

async function runPage(
  { services, plan, context, withSortKeys }: Pager,
  request: PageRequest,
  start: { needsJob: boolean; isStart: boolean; copies?: number },
): Promise<Page> {
  const { first, offset, wantsCursors } = request;
  const { needsJob, isStart, copies = offset === 0 ? 0 : undefined } = start;
  const isGenerated = plan.kind === 'select';
  // Each stored parent brings its children, so fewer are stored where a key can go on from them.
  const most = isGenerated && plan.nested?.length && withSortKeys ? NESTED_WINDOW_PAGES * first : Infinity;
  const window = wantsCursors ? Math.max(first, Math.min(most, services.project.config.read.windowRows)) : first;
  const { sql, view } = planQuery(services.project, plan, context, { limit: window + 1, offset, withSortKeys });
  const skipsStoredRows = !isGenerated && offset > 0;
  const asOf = Date.now();
  const options = {
    maxResults: skipsStoredRows ? 0 : firstReplyRows(services, rowsToRead(first, view), context),
    needsJob: needsJob || skipsStoredRows || context.transport === 'STORAGE',
  };
  const reply = await services.queries.select(sql, options, context);
  const page =
    skipsStoredRows && reply.job
      ? await jobResultPage(services, reply.job, { ...request, after: undefined }, view, context)
      : await replyPage(services, reply, { row: 0, copies }, { ...request, offset: 0 }, view, context);

  const isCut = isGenerated && page.total > window;
  const skipped = isGenerated ? offset : 0;
  const knowsTotal = isStart && !isCut && (page.total > 0 || skipped === 0);
  const run = { asOf, window: isCut ? window : undefined, total: knowsTotal ? skipped + page.total : undefined };
  if (reply.job || !wantsCursors) return pageOf(plan, page, run);
  const unstored = { offset, count: page.rows.count, digest: digestOf(page.rows), isLast: !page.hasNext };
  return pageOf(plan, page, { ...run, unstored });
}

function pageOf(plan: Plan, page: ResultPage, run: QueryRun): Page {
  return {
    ...page,
    fields: plan.kind === 'select' ? plan.fields : page.fields,
    total: run.total,
    positionAfter: (row) => ({ ...page.positionAfter(row), ...run }),
  };
}

/** Runs the query again, with a job. Its rows continue the old page only if they begin with that page. */
async function replay(
  pager: Pager,
  request: PageRequest,
  row: number,
  { offset, count, digest }: NonNullable<QueryRun['unstored']>,
): Promise<Page> {
  const start = row + request.offset;
  const end = start + request.first;
  const again = { ...request, offset, first: Math.max(count, end) };
  const page = await runPage(pager, again, { needsJob: true, isStart: true });
  if (digestOf(page.rows.slice(0, count)) !== digest) throw cursorExpired();
  return {
    ...page,
    rows: page.rows.slice(start, end),
    hasNext: page.hasNext || end < page.rows.count,
    positionAfter: (index) => page.positionAfter(start + index),
  };
}

async function pastTheEnd({ services, plan, context }: Pager, after: BigQueryResultPosition): Promise<Page> {
  const { sql } = planQuery(services.project, plan, context);
  const { fields = [] } =
    plan.kind === 'select' ? plan : (await services.queries.dryRun(sql, context.signal)).explanation;
  context.usage.servedBy.add('BIGQUERY_REST');
  return { fields, rows: TextRows.EMPTY, hasNext: false, total: after.total, positionAfter: () => after };
}

function digestOf(rows: TextRows): string {
  return createHash('sha256').update(rows.bytes).digest('base64url').slice(0, 22);
}
