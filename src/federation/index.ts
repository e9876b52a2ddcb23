import type { Database } from '../duckdb/database.ts';
import { jsonPage, jsonRows } from '../duckdb/json-rows.ts';
import { expectPosition, type FederatedPosition } from '../duckdb/reader/position.ts';
import {
  withinRoom,
  type CallContext,
  type Explanation,
  type Page,
  type PageRequest,
  type Reader,
} from '../duckdb/reader/reader.ts';
import type { SnapshotPage, Snapshots } from '../duckdb/reader/snapshots.ts';
import { countOf, type Relation } from '../duckdb/relation.ts';
import type { TextRows } from '../duckdb/text-rows.ts';
import { withFreshTables } from '../execution/reads/read.ts';
import { route, type Route } from '../execution/reads/route.ts';
import type { CallOptions, Scope } from '../execution/scope.ts';
import type { Federated } from '../plan/federated.ts';
import { prepare, type PreparedQuery } from './prepare.ts';
import { ownStatement, resolve } from './resolve.ts';
import { FederatedRun } from './run.ts';
import { Sources } from './sources.ts';

type Target = Omit<Route, 'project'>;

/** Runs DuckDB SQL over tables of any projects. It authorises each of them itself, and meters each that it reads. */
export function federatedReader(
  scope: Scope,
  options: CallOptions,
  planner: () => Promise<Database>,
): Reader<Federated> {
  /** A query over one embedded project is routed to it as a statement. Any other fetches its inputs first. */
  const routed = <T>(plan: Federated, context: CallContext, work: (found: Target) => Promise<T>): Promise<T> =>
    withFreshTables(scope, async (tableOf) => {
      const { signal } = context;
      const sources = new Sources(scope, options, context, 1);
      const resolved = await resolve(
        scope,
        await planner(),
        plan,
        { tableOf, explain: (each) => sources.explain(each) },
        signal,
      );
      const statement = ownStatement(scope, resolved);
      if (statement) return work(await route(scope, statement, options));
      const prepared = await prepare(scope, await planner(), resolved, signal);
      return work({ plan, reader: fetchingReader(scope, options, plan, prepared) });
    });

  return {
    explain: (asked, context) => routed(asked, context, ({ plan, reader }) => reader.explain(plan, context)),
    count: (asked, context) => routed(asked, context, ({ plan, reader }) => reader.count(plan, context)),
    read: (asked, context) => routed(asked, context, ({ plan, reader }) => reader.read(plan, context)),
    page: (asked, request, context) =>
      request.after?.kind === 'federated'
        ? laterPage(request.after, request, context, scope.services.snapshots)
        : routed(asked, context, ({ plan, reader }) => reader.page(plan, request, context)),
  };
}

/** Answers one prepared query by fetching its inputs into a workspace. */
function fetchingReader(
  scope: Scope,
  options: CallOptions,
  query: Federated,
  prepared: PreparedQuery,
): Reader<unknown> {
  const { engine, snapshots } = scope.services;
  const start = async (context: CallContext): Promise<FederatedRun> =>
    new FederatedRun(scope, prepared, await engine.scratch(), options, context);
  return {
    explain: (_, context) => explain(query, prepared, new Sources(scope, options, context, 1)),
    read: async (_, context) => ({ fields: prepared.fields, parts: partsOf(await start(context), context.signal) }),
    async count(_, context) {
      let total = 0;
      for await (const part of partsOf(await start(context), context.signal))
        total += await countOf(part, context.signal);
      return total;
    },
    async page(_, request, context) {
      // A cursor that gets here is from a run inside one project, and cannot be followed.
      expectPosition(request.after, 'federated');
      return firstPage(await start(context), request, context, snapshots);
    },
  };
}

/** Fetches nothing until the first part is asked for. */
async function* partsOf(run: FederatedRun, signal: AbortSignal): AsyncGenerator<Relation> {
  const release = (): Promise<void> => {
    signal.removeEventListener('abort', release);
    return run.release();
  };
  // A reader that has left never asks for the next part.
  signal.addEventListener('abort', release);
  try {
    yield* run.parts();
  } finally {
    await release();
  }
}

async function explain({ sql }: Federated, prepared: PreparedQuery, sources: Sources): Promise<Explanation> {
  const { inputs } = prepared.grouped ?? prepared;
  const parts = await Promise.all(
    inputs.flatMap(({ standIn, select }) => (select ? [sources.explain(standIn.statement ?? select)] : [])),
  );
  const estimates = parts.map(({ estimatedBytes }) => estimatedBytes);
  return {
    statementType: 'SELECT',
    fields: prepared.fields,
    estimatedBytes: estimates.every((bytes) => bytes !== undefined) ? estimates.reduce((a, b) => a + b, 0) : undefined,
    steps: [...parts.flatMap(({ steps }) => steps), { servedBy: 'DUCKDB', sql }],
  };
}

/** Takes over `run`. Where cursors are wanted, later pages come from a snapshot, and so fetch nothing again. */
async function firstPage(
  run: FederatedRun,
  request: PageRequest,
  context: CallContext,
  snapshots: Snapshots,
): Promise<Page> {
  const { first, offset, wantsCursors, wantsTotal } = request;
  const { signal, usage } = context;
  const startedAt = Date.now();
  let isInSnapshot = false;
  try {
    const limit = offset + first + 1;
    const relation = await run.result(wantsCursors || wantsTotal ? undefined : limit);
    if (!wantsCursors) {
      const { rows } = await withinRoom(request, (maxBytes) => jsonPage(relation, { signal, maxBytes, limit }));
      const hasNext = rows.count === limit;
      const total = wantsTotal && hasNext ? await countOf(relation, signal) : rows.count;
      const page = { fields: relation.fields, rows: rows.slice(offset, offset + first), hasNext, total };
      return { ...page, positionAfter: () => ({ kind: 'none' }) };
    }
    const total = wantsTotal ? await countOf(relation, signal) : undefined;
    async function* source(stop: AbortSignal): AsyncGenerator<TextRows> {
      // A query that waits for its reader never reaches `finally` by itself.
      stop.addEventListener('abort', () => void run.release());
      try {
        yield* jsonRows([relation], ',', { signal: stop });
      } finally {
        await run.release();
      }
    }
    const page = await snapshots.start(relation, source, request, context);
    isInSnapshot = true;
    return federatedPage(page, usage.asOf ?? startedAt, total);
  } finally {
    if (!isInSnapshot) await run.release();
  }
}

async function laterPage(
  { asOf, total, inner }: FederatedPosition,
  request: PageRequest,
  { signal, usage }: CallContext,
  snapshots: Snapshots,
): Promise<Page> {
  usage.servedBy.add('DUCKDB');
  usage.asOf = asOf;
  const page = await snapshots.page(inner, request, signal);
  return federatedPage(page, asOf, total ?? (request.wantsTotal ? await snapshots.count(inner.id, signal) : undefined));
}

function federatedPage(page: SnapshotPage, asOf: number, total: number | undefined): Page {
  return {
    ...page,
    total,
    positionAfter: (row) => ({ kind: 'federated', asOf, total, inner: page.positionAfter(row) }),
  };
}
