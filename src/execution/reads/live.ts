import { createHash } from 'node:crypto';
import { showsEveryChange } from '../../catalog/watcher.ts';
import type { TextRows } from '../../duckdb/text-rows.ts';
import { badInput, GadwallError, hasCode } from '../../errors.ts';
import type { TableInfo } from '../../plan/catalog.ts';
import { holdsProjectSql } from '../../plan/coverage.ts';
import { isOrdered, type Field } from '../../plan/field.ts';
import { tableId } from '../../plan/ids.ts';
import { isGrouped, tablesOf } from '../../plan/inspect.ts';
import { hasSteadyRows, thenBy, totalOrder } from '../../plan/keyset.ts';
import { columnOf, type Column, type Select } from '../../plan/plan.ts';
import { openScope, type CallOptions, type Scope } from '../scope.ts';
import { fingerprint } from './cursors.ts';
import { Read, type PageArguments, type SealedPage } from './read.ts';
import type { Route } from './route.ts';

export interface LiveRequest {
  /** Called again and again, so that relative times move on. */
  read(scope: Scope): Read;
  readonly window: PageArguments;
  readonly wantsTotal: boolean;
  /** The least time between two reads. Without it, nothing is ever billed. */
  readonly intervalMs?: number;
  /** Gives the function that stops listening. */
  onMirrorChange(listener: (table: string) => void): () => void;
  /** Names the mirrors and rollups of all that a plan reads. */
  copiesFor(plan: Select): string[];
  /** Undefined for a table that has no mirror. */
  mirrorState(table: TableInfo): Promise<string | undefined>;
}

/** It has no cursors or statistics, which would differ with rows that the caller cannot see. */
export interface LiveResult {
  readonly rows: TextRows;
  readonly totalCount?: number;
}

/** How often a subscription looks, without reading any rows, for a new relative time. That also keeps its mirror in use. */
const CHECK_MS = 1000;
const LEAST_INTERVAL_MS = 100;
const LEAST_BILLED_INTERVAL_MS = 1000;
/** A sum of floats depends on the order of its terms in the digits past these. */
const STEADY_DIGITS = 12;

/**
 * A result now, and again whenever it differs. Each subscriber is authorised and metered on every read, and those who
 * ask the same of the same rows share that read through the result cache.
 */
export async function liveResults(scope: Scope, request: LiveRequest): Promise<AsyncGenerator<LiveResult>> {
  const live = new LiveRead(scope, request);
  await live.start();
  return live.results();
}

class LiveRead {
  readonly #scope: Scope;
  readonly #request: LiveRequest;
  /** When the watcher last saw one of the tables change, and how often it has. */
  #changedAt = 0;
  #changes = 0;
  #wake: (() => void) | undefined;
  /** Names the plan and the data of the latest read. */
  #version: string | undefined;
  #readAt = 0;
  #sent: string | undefined;
  #mirrorMisses = 0;
  /** The copies that there were when one of them last answered. */
  #freeWith: string[] | undefined;

  constructor(scope: Scope, request: LiveRequest) {
    this.#scope = scope;
    this.#request = request;
  }

  async start(): Promise<void> {
    const { services, signal } = this.#scope;
    const { intervalMs } = this.#request;
    const route = await this.#request.read(this.#scope).route();
    const least = this.#isBilled(route) ? LEAST_BILLED_INTERVAL_MS : LEAST_INTERVAL_MS;
    if (intervalMs !== undefined && intervalMs < least) throw badInput(`intervalMs must be at least ${least} here.`);
    this.#noteIfFree(route);
    if (this.#isBilled(route) && intervalMs === undefined && !this.#freeWith) await this.#requireMirrors(route);
    const tables = new Map(tablesIn(route).map((table) => [tableId(table.ref), table]));
    for (const table of tables.values()) void this.#follow(await services.watcher.changes(table, signal));
    this.#changedAt = Date.now();
    signal.throwIfAborted();
    const stopListening = this.#request.onMirrorChange((id) => tables.has(id) && this.#noteChange());
    signal.addEventListener('abort', stopListening);
  }

  async *results(): AsyncGenerator<LiveResult> {
    const { signal, services } = this.#scope;
    const { intervalMs = LEAST_INTERVAL_MS } = this.#request;
    for (;;) {
      const changes = this.#changes;
      const result = await this.#check().catch((error: unknown) => {
        // Many subscriptions of one caller wake at once, and can outnumber the caller's query slots.
        if (!hasCode(error, 'RATE_LIMITED')) throw error;
      });
      if (result) yield result;
      await this.#pause(CHECK_MS, () => this.#changes !== changes);
      await this.#pause(this.#readAt + intervalMs - Date.now(), () => false);
      signal.throwIfAborted();
      services.stopping.throwIfAborted();
    }
  }

  /** Reads if the result may have changed, and gives it if it has. */
  async #check(): Promise<LiveResult | undefined> {
    const { services, access, signal, operationName, log } = this.#scope;
    const { window, wantsTotal, intervalMs } = this.#request;
    // Each result has the whole of a response's size to itself.
    const scope = openScope(services, access.caller, signal, operationName, log);
    const asked = this.#request.read(scope);
    const route = await asked.route();
    const isBilled = this.#isBilled(route) && !route.mirrorVersion;
    if (isBilled && intervalMs === undefined) return void (await this.#requireMirrors(route));
    this.#mirrorMisses = 0;
    this.#noteIfFree(route);

    const [startedAt, changedAt] = [Date.now(), this.#changedAt];
    const unwatched = Math.floor(startedAt / (intervalMs ?? CHECK_MS));
    const data = route.mirrorVersion ?? `${this.#changes} ${isWatched(route, isBilled) ? '' : unwatched}`;
    const version = fingerprint(route.plan) + data;
    if (version === this.#version) return undefined;

    // A mirror can go stale before the read's turn comes. The cap then stops the read from going on to BigQuery.
    const limit: CallOptions = route.mirrorVersion ? { maxBytesBilled: 0 } : {};
    const options = { ...asked.options, ...limit, ...(isBilled && { maxStalenessMs: intervalMs }) };
    const plan = inSteadyOrder((await asked.plan()) as Select);
    const read = new Read(scope, () => plan, options);
    let page: SealedPage;
    try {
      page = await read.page(window, { total: wantsTotal, cursors: false });
    } catch (error) {
      if (route.mirrorVersion && hasCode(error, 'COST_LIMIT')) return undefined;
      throw error;
    }
    this.#readAt = startedAt;
    // Another subscriber's answer can be from before the change.
    this.#version = isBilled && (read.usage.asOf ?? startedAt) < changedAt ? undefined : version;
    const digest = digestOf(page, plan);
    if (digest === this.#sent) return undefined;
    this.#sent = digest;
    return { rows: page.rows, totalCount: page.total };
  }

  #noteIfFree({ plan, mirrorVersion }: Route): void {
    if (mirrorVersion !== undefined) this.#freeWith = this.#request.copiesFor(plan as Select);
  }

  #isBilled({ project }: Route): boolean {
    return this.#scope.catalog.connector(project).capabilities.changesOutside;
  }

  /** For a read that no mirror answers now. Returns where one is on its way to doing so. */
  async #requireMirrors(route: Route): Promise<void> {
    const states = await Promise.all(tablesIn(route).map((table) => this.#request.mirrorState(table)));
    const hint = 'Give intervalMs, the least time between two billed reads, or mirror all that it reads.';
    if (states.includes('FAILED'))
      throw new GadwallError('UNAVAILABLE', 'The mirror that this live result follows cannot be refreshed.', { hint });
    // One miss is not enough, since a mirror may have become fresh just after the read was routed.
    this.#mirrorMisses = states.length > 0 && states.every((state) => state === 'FRESH') ? this.#mirrorMisses + 1 : 0;
    // A result that was once free without a mirror came from a rollup, which will catch up unless a reload removed it.
    const copies = this.#request.copiesFor(route.plan as Select);
    const willBeFree = this.#freeWith?.every((key) => copies.includes(key));
    const lacksMirror = (states.length === 0 || states.includes(undefined)) && !willBeFree;
    if (lacksMirror || this.#mirrorMisses > 2)
      throw badInput('No mirror can answer this live result, so each new read of it would be billed.', hint);
  }

  #noteChange(): void {
    this.#changedAt = Date.now();
    this.#changes++;
    this.#wake?.();
  }

  async #follow(changes: AsyncIterable<unknown>): Promise<void> {
    try {
      for await (const _ of changes) this.#noteChange();
    } catch {
      // It ends only when the caller leaves or the gateway stops, which `results` reports.
      this.#wake?.();
    }
  }

  /** Waits for `ms`, or until `isDue` or the subscription ends. */
  #pause(ms: number, isDue: () => boolean): Promise<void> {
    const { signal, services } = this.#scope;
    return new Promise((resolve) => {
      const end = (): void => {
        clearTimeout(timer);
        signal.removeEventListener('abort', end);
        resolve();
      };
      const timer = setTimeout(end, Math.max(0, ms));
      signal.addEventListener('abort', end);
      this.#wake = () => void ((isDue() || signal.aborted || services.stopping.aborted) && end());
      this.#wake();
    });
  }
}

function tablesIn({ plan }: Route): TableInfo[] {
  return tablesOf(plan as Select).map(({ table }) => table);
}

/** Whether the watcher sees all that can change the result. SQL and views can read other tables, files or the clock. */
function isWatched(route: Route, isBilled: boolean): boolean {
  const isSeen = (table: TableInfo): boolean => (isBilled ? showsEveryChange(table) : table.kind === 'TABLE');
  return !holdsProjectSql(route.plan as Select) && tablesIn(route).every(isSeen);
}

/** Breaks ties by the selected values. Otherwise a write to other rows could reorder these, and so show itself. */
function inSteadyOrder(plan: Select): Select {
  if (isGrouped(plan.from)) return { ...plan, orderBy: totalOrder(plan) ?? plan.orderBy };
  const own = plan.fields.filter(({ name }) => !plan.nested?.some((nested) => nested.name === name));
  return { ...plan, orderBy: thenBy(totalOrder(plan) ?? plan.orderBy, sortableColumns(own, [])) };
}

function sortableColumns(fields: readonly Field[], outer: readonly Field[]): Column[] {
  return fields.flatMap((field) => {
    if (field.type === 'STRUCT' && field.mode !== 'REPEATED')
      return sortableColumns(field.fields ?? [], [...outer, field]);
    return isOrdered(field) ? [columnOf(...outer, field)] : [];
  });
}

function digestOf({ rows, total }: SealedPage, plan: Select): string {
  const hash = createHash('sha256').update(`${total} `);
  if (hasSteadyRows(plan)) return hash.update(rows.bytes).digest('base64');
  const rounded = (_key: string, value: unknown): unknown =>
    typeof value === 'number' ? Number(value.toPrecision(STEADY_DIGITS)) : value;
  return hash.update(JSON.stringify(JSON.parse(`[${rows.bytes}null]`, rounded))).digest('base64');
}
