import { jsonPage } from '../../../duckdb/json-rows.ts';
import { Panels, type Panel } from '../../../duckdb/reader/panels.ts';
import type { BigQueryResultPosition } from '../../../duckdb/reader/position.ts';
import type { CallContext, Page, PageRequest, Usage } from '../../../duckdb/reader/reader.ts';
import { columnAt, selectFrom, type Relation } from '../../../duckdb/relation.ts';
import { hasCode } from '../../../errors.ts';
import type { Field } from '../../../plan/field.ts';
import { totalOrder } from '../../../plan/keyset.ts';
import { isPanel, outputKey, readsCollatedColumn, unionOf, type PanelPlan } from '../../../plan/panels.ts';
import type { Plan } from '../../../plan/plan.ts';
import { compileNumberedSets, pageColumns, PLACE_COLUMN, TOTALS_COLUMN } from '../../../sql/panels.ts';
import { compiledRequest } from '../jobs/sql-request.ts';
import { addBytes } from '../project.ts';
import { getResults, type QueryReply } from '../results/replies.ts';
import { encodePage } from '../results/result-page.ts';
import { firstReplyRows, restParts, resultFields } from '../results/result-rows.ts';
import type { BigQueryClients } from '../services.ts';
import { cursorExpired, hasReason } from '../wire/errors.ts';

/** Longer pages come faster by Storage Read, from a result of their own. */
const MAX_PAGE_ROWS = 10_000;
/** Keeps a statement well inside BigQuery's limits on its length and its parameters. */
const MAX_COLUMNS = 200;
/** BigQuery bills nothing for a query that it refuses, or that fails in one of these ways. */
const FREE_FAILURES = [
  'INVALID_QUERY',
  'BAD_INPUT',
  'COST_LIMIT',
  'LIMIT_EXCEEDED',
  'FORBIDDEN',
  'UNSUPPORTED',
] as const;

/** First pages share a job. Their later pages come from its result. */
function isJobPanel(plan: Plan, { after, offset, first }: PageRequest, context: CallContext): plan is PanelPlan {
  if (after || offset > 0 || first > MAX_PAGE_ROWS || context.transport === 'STORAGE') return false;
  return isPanel(plan) && plan.fields.length > 0 && !readsCollatedColumn(plan);
}

/** Reads a page by `alone`, unless it is an aggregate's that can share a job, or is stored in a job that it shared. */
type PanelPageReader = (
  plan: Plan,
  request: PageRequest,
  context: CallContext,
  alone: () => Promise<Page>,
) => Promise<Page>;

/** One job reads each column once, so it bills no more than a job for each panel would. */
export function panelPages(services: BigQueryClients): PanelPageReader {
  const fits = (panels: readonly Panel[]): boolean => {
    const { keys, measures } = unionOf(panels.map(({ plan }) => plan)).from;
    return keys.length + measures.length <= MAX_COLUMNS;
  };
  const engine = { alwaysWaits: true, fits, together: runTogether.bind(undefined, services) };
  const panels = new Panels(engine, services.project.engine.queue);
  return (plan, request, context, alone) => {
    if (isJobPanel(plan, request, context)) return panels.page({ plan, request, context, alone });
    const { after, offset, first } = request;
    if (after?.kind !== 'bigQueryResult' || !after.panel || after.row + offset + first > (after.window ?? Infinity))
      return alone();
    const { job, asOf, window, total = 0, panel } = after;
    const run = { job, asOf, window, total, panel };
    return storedPage(services, plan as PanelPlan, run, after.row + offset, request, context);
  };
}

async function runTogether(
  services: BigQueryClients,
  given: readonly Panel[],
  signal: AbortSignal,
): Promise<(() => Promise<Page>)[] | undefined> {
  const { project, queries } = services;
  const panels = inSteadyOrder(given);
  const stored = panels.map(({ plan, request: { first, wantsCursors } }) => {
    const hasLaterPages = wantsCursors && plan.from.keys.length > 0;
    return { plan, first, window: hasLaterPages ? Math.max(first, project.config.read.windowRows) : undefined };
  });
  const compiled = compileNumberedSets(stored);
  // They are one caller's, under the same limits, so any of them can stand for all.
  const { context: payer } = panels[0] as Panel;
  const context: CallContext = { ...payer, signal, usage: { servedBy: new Set() } };
  const sql = compiledRequest(project, unionOf(panels.map(({ plan }) => plan)), compiled, context);
  const mostRows = Math.max(1, sumOf(stored.map(({ first }) => first)));
  // Only a job stores its result.
  const needsJob = stored.some(({ window }) => window !== undefined);
  const asOf = Date.now();
  let reply: QueryReply;
  try {
    reply = await queries.select(sql, { maxResults: firstReplyRows(services, mostRows, context), needsJob }, context);
  } catch (error) {
    if (hasCode(error, ...FREE_FAILURES) || error === payer.signal.reason) return undefined;
    throw error;
  } finally {
    shareOut(context.usage, panels);
  }

  const fields = resultFields(reply, compiled.fields);
  const parts = await partsOf(services, reply, fields, Math.min(mostRows, reply.totalRows), signal);
  const totals = await totalsIn(parts[0] as Relation, signal);
  let pageStart = 0;
  let windowStart = sumOf(stored.map(({ first }, index) => Math.min(first, totals[index] as number)));
  const pages = stored.map(({ plan, first, window }, index) => {
    const { request, context: own } = panels[index] as Panel;
    const total = totals[index] as number;
    const hasWindow = window !== undefined && total > first;
    const start = pageStart;
    const withSortKeys = request.wantsCursors && totalOrder(plan) !== undefined;
    const columns = pageColumns(plan, withSortKeys).map(({ column }) => compiled.columnOf(plan, column));
    const panel = { start: hasWindow ? windowStart : start, columns };
    const run = { job: reply.job, asOf, total, window: hasWindow && total > window ? window : undefined, panel };
    pageStart += Math.min(first, total);
    if (hasWindow) windowStart += Math.min(window, total);
    return (): Promise<Page> => pageOf(plan, parts, { start, row: 0, run }, request, own);
  });
  return given.map((panel) => pages[panels.indexOf(panel)] as () => Promise<Page>);
}

/** The same panels then make the same text, which BigQuery's cache and the remembered estimates go by. */
function inSteadyOrder(panels: readonly Panel[]): Panel[] {
  const textOf = ({ plan: { from, where, orderBy }, request }: Panel): string =>
    JSON.stringify([[...from.keys, ...from.measures].map(outputKey), where, orderBy, request.first]);
  const texts = new Map(panels.map((panel) => [panel, textOf(panel)]));
  return panels.toSorted((a, b) => (texts.get(a) as string).localeCompare(texts.get(b) as string));
}

const sumOf = (numbers: readonly number[]): number => numbers.reduce((sum, each) => sum + each, 0);

/** Equal shares, in whole bytes, that add up to the job's bill. */
function shareOut({ bytesProcessed, bytesBilled, job }: Usage, panels: readonly Panel[]): void {
  for (const [index, { context }] of panels.entries()) {
    const shareOf = (bytes: number | undefined): number | undefined =>
      bytes && Math.floor((bytes + index) / panels.length);
    addBytes(context.usage, shareOf(bytesProcessed), shareOf(bytesBilled));
    context.usage.job ??= job;
  }
}

async function partsOf(...args: Parameters<typeof restParts>): Promise<Relation[]> {
  const parts: Relation[] = [];
  for await (const part of restParts(...args)) parts.push(part);
  return parts;
}

async function totalsIn(part: Relation, signal: AbortSignal): Promise<number[]> {
  const shape = [{ kind: 'field', key: 'totals', name: part.fields[TOTALS_COLUMN]?.name as string }] as const;
  const { rows } = await jsonPage(part, { shape, limit: 1, maxBytes: Infinity, signal });
  return JSON.parse((JSON.parse(rows.text(0)) as { totals: string }).totals) as number[];
}

/** What holds for every row of one panel of a job. */
type PanelRun = Pick<BigQueryResultPosition, 'job' | 'asOf' | 'window'> &
  Required<Pick<BigQueryResultPosition, 'total' | 'panel'>>;

/** The page that begins at the panel's `row`, which is row `start` of the job's result. */
async function pageOf(
  plan: PanelPlan,
  parts: readonly Relation[],
  { start, row, run }: { start: number; row: number; run: PanelRun },
  { first, maxBytes, moreRoom }: PageRequest,
  { signal, usage }: CallContext,
): Promise<Page<BigQueryResultPosition>> {
  const { columns } = run.panel;
  const sortKeys = columns.length - plan.fields.length;
  const fields: Field[] = pageColumns(plan, sortKeys > 0).map(({ field }) => field);
  const count = Math.max(0, Math.min(first, run.total - row));
  async function* ownRows(): AsyncGenerator<Relation> {
    for (const part of parts) {
      const query = selectFrom(part, columns.map(columnAt));
      const isOwn = `${columnAt(PLACE_COLUMN)} BETWEEN ${start} AND ${start + count - 1}`;
      yield { ...part, fields, query: { ...query, sql: `${query.sql} WHERE ${isOwn}` } };
    }
  }
  usage.servedBy.add('BIGQUERY_REST');
  const options = { shape: plan.shape, sortKeys, maxBytes, moreRoom, signal, limit: count };
  const { rows, sortKeysAt } = await encodePage(ownRows(), options);
  if (rows.count < count) throw cursorExpired();
  return {
    fields: plan.fields,
    rows,
    hasNext: row + first < run.total,
    total: run.total,
    positionAfter: (at) => ({
      kind: 'bigQueryResult',
      ...run,
      row: row + at + 1,
      ...(sortKeys > 0 && { keys: sortKeysAt(at) }),
    }),
  };
}

/** A later page of one panel, from the result of the job that it shared. Bills nothing. */
async function storedPage(
  services: BigQueryClients,
  plan: PanelPlan,
  run: PanelRun,
  row: number,
  request: PageRequest,
  context: CallContext,
): Promise<Page> {
  const { usage, signal } = context;
  const start = run.panel.start + row;
  const wanted = Math.min(request.first, run.total - row);
  usage.asOf ??= run.asOf;
  usage.job ??= run.job;
  if (wanted <= 0 || !run.job) return pageOf(plan, [], { start, row, run }, request, context);
  try {
    const reply = await getResults(services, run.job, { startIndex: start, maxResults: wanted }, signal);
    const parts = await partsOf(services, reply, reply.fields, wanted, signal);
    return await pageOf(plan, parts, { start, row, run }, request, context);
  } catch (error) {
    throw hasReason(error, 'notFound', 'expired') ? cursorExpired() : error;
  }
}
