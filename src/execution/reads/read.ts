import type { Explanation, Page, Usage } from '../../duckdb/reader/reader.ts';
import type { RelationStream } from '../../duckdb/relation.ts';
import { badInput, GadwallError, hasCode } from '../../errors.ts';
import type { TableInfo } from '../../plan/catalog.ts';
import type { ReadPlan } from '../../plan/federated.ts';
import type { TableRef } from '../../plan/ids.ts';
import type { Statement } from '../../plan/plan.ts';
import { admitStream } from '../admission.ts';
import { countUsage } from '../budgets/usage.ts';
import { beginCall, newUsage, withCall, type Call } from '../call.ts';
import { fingerprint, originOf } from './cursors.ts';
import { directedPage, type CursorPosition, type PageSource } from './directions.ts';
import { route, type Route } from './route.ts';
import type { CallOptions, Scope } from '../scope.ts';

export type { Explanation };

/** Makes a plan from a caller's arguments. It is called again when a table turns out to have changed. */
export type PlanBuilder = (table: (ref: TableRef) => Promise<TableInfo>) => ReadPlan | Promise<ReadPlan>;

export interface PageArguments {
  readonly first?: number | null;
  readonly after?: string | null;
  readonly offset?: number | null;
  readonly last?: number | null;
  readonly before?: string | null;
}

export interface SealedPage extends Omit<Page, 'positionAfter'> {
  readonly hasPrevious: boolean;
  cursorAt(row: number): string;
}

export interface OpenStream {
  readonly plan: ReadPlan;
  readonly stream: RelationStream;
  /** Whoever consumes the stream cancels this afterwards. */
  readonly call: Call;
}

export const DEFAULT_PAGE_SIZE = 100;

export function pageSize(
  first: number | null | undefined,
  { maxPageSize }: Scope['access']['limits'],
  name: string = 'first',
): number {
  const size = first ?? Math.min(DEFAULT_PAGE_SIZE, maxPageSize);
  if (size < 0) throw badInput(`${name} cannot be negative.`);
  if (size <= maxPageSize) return size;
  throw new GadwallError('LIMIT_EXCEEDED', `${name} is ${size}, and the limit is ${maxPageSize}.`, {
    hint: 'Follow endCursor, or stream the result with a subscription or downloadUrl.',
  });
}

/** Checks a page's arguments against each other. */
export function pageWindow(
  { first, after, last, before, offset }: PageArguments,
  limits: Scope['access']['limits'],
): { size: number; offset: number; isBackward: boolean; cursor: string | undefined } {
  const isBackward = last != null || Boolean(before);
  if (isBackward && (first != null || after))
    throw badInput('A page goes one way.', 'Give first and after, or last and before.');
  if ((offset ?? 0) < 0) throw badInput('offset cannot be negative.');
  const size = isBackward ? pageSize(last, limits, 'last') : pageSize(first, limits);
  return { size, offset: offset ?? 0, isBackward, cursor: before || after || undefined };
}

/** The one road for a read: build the plan, authorise it, route it, meter it, run it. */
export class Read {
  readonly usage: Usage = newUsage();
  readonly scope: Scope;
  readonly options: CallOptions;
  /** Known once the plan has been routed. */
  project: string | undefined;
  readonly #build: PlanBuilder;

  constructor(scope: Scope, build: PlanBuilder, options: CallOptions | null | undefined) {
    this.scope = scope;
    this.#build = build;
    this.options = options ?? {};
  }

  /** The plan as the caller asked for it, once it is known that they may run it. */
  plan(): Promise<ReadPlan> {
    return this.#withPlan(async (_, asked) => asked);
  }

  /** What would run it now, which reads no rows. */
  route(): Promise<Route> {
    return this.#withPlan(async (found) => found);
  }

  explain(): Promise<Explanation> {
    return this.#call(({ plan, reader }, call) => reader.explain(plan, call));
  }

  /** For a plan that is a Statement, which here may be of any kind. */
  dryRun(): Promise<Explanation> {
    return this.#call(({ plan, project }, call) =>
      this.scope.catalog.connector(project).dryRun(plan as Statement, call),
    );
  }

  count(): Promise<number> {
    return this.#counted(this.#call(({ plan, reader }, call) => reader.count(plan, call)));
  }

  page(args: PageArguments, wants: { readonly total: boolean; readonly cursors: boolean }): Promise<SealedPage> {
    const { access, services } = this.scope;
    const { size: first, offset, isBackward, cursor: sealed } = pageWindow(args, access.limits);
    const budget = this.scope.responseBudget;
    const read = async ({ plan, reader }: Route, call: Call): Promise<SealedPage> => {
      let binding: string | undefined;
      const bound = (): string => (binding ??= access.identity + fingerprint(plan));
      const cursor = sealed
        ? services.cursors.open<CursorPosition>(sealed, bound(), originOf(plan, access.identity))
        : undefined;
      let stamp: string | undefined;
      const stamped = (): string => (stamp ??= services.cursors.stamp(originOf(plan, access.identity)));
      const request = { first, cursor, isBackward, offset, wantsTotal: wants.total, wantsCursors: wants.cursors };
      const source: PageSource = {
        page: (...asked) => reader.page(...asked, call),
        count: () => reader.count(plan, call),
      };
      const page = await budget.fill((share) => directedPage(plan, { ...request, ...share }, source), call.signal);
      return {
        fields: page.fields,
        rows: page.rows,
        total: page.total,
        hasNext: page.hasNext,
        hasPrevious: page.hasPrevious,
        cursorAt(row) {
          const position = page.positionOf(row);
          const place = position.kind === 'walk' ? position.inner : position;
          const { kind } = place.kind === 'storageOrder' ? place.inner : place;
          const isRowKey = kind === 'key' || kind === 'rowId';
          return services.cursors.seal(position, bound(), isRowKey) + stamped();
        },
      };
    };
    return this.#counted(budget.expect(() => this.#call(read)));
  }

  stream(): Promise<OpenStream> {
    return this.#withPlan(async ({ plan, reader, project }) => {
      const call = beginCall(this.scope, project, this.options, this.scope.access.limits.streamTimeout, this.usage);
      try {
        admitStream(this.scope, call.signal);
        return { plan, call, stream: await this.#counted(reader.read(plan, call)) };
      } catch (error) {
        call.cancel();
        throw error;
      }
    });
  }

  async #counted<T>(answer: Promise<T>): Promise<T> {
    const found = await answer;
    const { servedBy } = this.usage;
    countUsage(this.scope, 'reads');
    if (!servedBy.has('BIGQUERY_REST') && !servedBy.has('BIGQUERY_STORAGE')) countUsage(this.scope, 'localReads');
    return found;
  }

  #call<T>(work: (route: Route, call: Call) => Promise<T>): Promise<T> {
    return this.#withPlan((found) =>
      withCall(this.scope, found.project, this.options, this.usage, (call) => work(found, call)),
    );
  }

  #withPlan<T>(work: (route: Route, asked: ReadPlan) => Promise<T>): Promise<T> {
    return withFreshTables(this.scope, async (table) => {
      const asked = await this.#build(table);
      const found = await route(this.scope, asked, this.options);
      this.project = found.project;
      return work(found, asked);
    });
  }
}

/** Tries `work` once more where it failed for cached metadata that has since changed. */
export async function withFreshTables<T>(
  { catalog }: Scope,
  work: (table: (ref: TableRef) => Promise<TableInfo>) => Promise<T>,
): Promise<T> {
  const used: TableInfo[] = [];
  try {
    return await work(async (ref) => {
      const table = await catalog.requireTable(ref);
      used.push(table);
      return table;
    });
  } catch (error) {
    // A column that was added outside the gateway first shows as a name that is not known.
    const mayBeStale = (table: TableInfo): boolean =>
      (error instanceof GadwallError && error.details.staleMetadata === true) ||
      (hasCode(error, 'BAD_INPUT') && catalog.connector(table.ref.project).capabilities.changesOutside);
    const suspects = used.filter(mayBeStale);
    const fresh = await Promise.all(suspects.map(({ ref }) => catalog.requireTable(ref, true)));
    if (JSON.stringify(fresh) === JSON.stringify(suspects)) throw error;
    return work((ref) => catalog.requireTable(ref));
  }
}
