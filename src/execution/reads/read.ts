import type { Position } from '../../duckdb/reader/position.ts';
import type { Explanation, Page, Usage } from '../../duckdb/reader/reader.ts';
import type { RelationStream } from '../../duckdb/relation.ts';
import { badInput, GadwallError, hasCode } from '../../errors.ts';
import type { TableInfo } from '../../plan/catalog.ts';
import type { ReadPlan } from '../../plan/federated.ts';
import type { TableRef } from '../../plan/ids.ts';
import type { Statement } from '../../plan/plan.ts';
import { admitStream } from '../admission.ts';
import { beginCall, newUsage, withCall, type Call } from '../call.ts';
import { fingerprint, originOf } from './cursors.ts';
import { route, type Route } from './route.ts';
import type { CallOptions, Scope } from '../scope.ts';

export type { Explanation };

/** Makes a plan from a caller's arguments. It is called again when a table turns out to have changed. */
export type PlanBuilder = (table: (ref: TableRef) => Promise<TableInfo>) => ReadPlan | Promise<ReadPlan>;

export interface PageArguments {
  readonly first?: number | null;
  readonly after?: string | null;
  readonly offset?: number | null;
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
    return this.#call(({ plan, reader }, call) => reader.count(plan, call));
  }

  page(args: PageArguments, wants: { readonly total: boolean; readonly cursors: boolean }): Promise<SealedPage> {
    const { access, services } = this.scope;
    const first = pageSize(args.first, access.limits);
    const offset = args.offset ?? 0;
    if (offset < 0) throw badInput('offset cannot be negative.');
    const budget = this.scope.responseBudget;
    const read = async ({ plan, reader }: Route, call: Call): Promise<SealedPage> => {
      let binding: string | undefined;
      const bound = (): string => (binding ??= access.identity + fingerprint(plan));
      const after = args.after
        ? services.cursors.open<Position>(args.after, bound(), originOf(plan, access.identity))
        : undefined;
      let stamp: string | undefined;
      const stamped = (): string => (stamp ??= services.cursors.stamp(originOf(plan, access.identity)));
      const request = { first, after, offset, wantsTotal: wants.total, wantsCursors: wants.cursors };
      const page = await budget.fill((share) => reader.page(plan, { ...request, ...share }, call), call.signal);
      return {
        fields: page.fields,
        rows: page.rows,
        total: page.total,
        hasNext: page.hasNext,
        hasPrevious: after !== undefined || offset > 0,
        cursorAt(row) {
          const position = page.positionAfter(row);
          const isRowKey = position.kind === 'key' || position.kind === 'rowId';
          return services.cursors.seal(position, bound(), isRowKey) + stamped();
        },
      };
    };
    return budget.expect(() => this.#call(read));
  }

  stream(): Promise<OpenStream> {
    return this.#withPlan(async ({ plan, reader, project }) => {
      const call = beginCall(this.scope, project, this.options, this.scope.access.limits.streamTimeout, this.usage);
      try {
        admitStream(this.scope, call.signal);
        return { plan, call, stream: await reader.read(plan, call) };
      } catch (error) {
        call.cancel();
        throw error;
      }
    });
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
