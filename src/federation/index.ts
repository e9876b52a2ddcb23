import type { Database } from '../duckdb/database.ts';
import { expectPosition } from '../duckdb/reader/position.ts';
import type { CallContext, Explanation, Reader } from '../duckdb/reader/reader.ts';
import { countOf, type Relation, type RelationStream } from '../duckdb/relation.ts';
import type { Federated } from '../plan/federated.ts';
import { withFreshTables } from '../execution/reads/read.ts';
import { route, type Route } from '../execution/reads/route.ts';
import type { CallOptions, Scope } from '../execution/scope.ts';
import { ownStatement } from './one-project.ts';
import { firstPage, laterPage } from './pages.ts';
import { prepare, type PreparedQuery } from './prepare.ts';
import { resolve } from './resolve.ts';
import { FederatedRun } from './run.ts';
import { Sources } from './sources.ts';

/** Runs DuckDB SQL over tables of any projects. It authorises each of them itself, and meters each that it reads. */
export function federatedReader(
  scope: Scope,
  options: CallOptions,
  planner: () => Promise<Database>,
): Reader<Federated> {
  const either = <T>(
    plan: Federated,
    { signal }: CallContext,
    inOneProject: (found: Route) => Promise<T>,
    federated: (prepared: PreparedQuery) => Promise<T>,
  ): Promise<T> =>
    withFreshTables(scope, async (tableOf) => {
      const resolved = await resolve(scope, await planner(), plan, tableOf, signal);
      const statement = ownStatement(scope, resolved);
      return statement
        ? inOneProject(await route(scope, statement, options))
        : federated(await prepare(scope, await planner(), resolved, signal));
    });

  return {
    explain: (plan, context) =>
      either(
        plan,
        context,
        (found) => found.reader.explain(found.plan, context),
        (prepared) => explain(plan, prepared, new Sources(scope, options, context, 1)),
      ),
    page(plan, request, context) {
      const { snapshots } = scope.services;
      if (request.after?.kind === 'federated') return laterPage(request.after, request, context, snapshots);
      return either(
        plan,
        context,
        (found) => found.reader.page(found.plan, request, context),
        async (prepared) => {
          // Any other cursor is from a run inside one project, and cannot be followed here.
          expectPosition(request.after, 'federated');
          return firstPage(await FederatedRun.of(scope, prepared, options, context), request, context, snapshots);
        },
      );
    },
    count: (plan, context) =>
      either(
        plan,
        context,
        (found) => found.reader.count(found.plan, context),
        async (prepared) => {
          let total = 0;
          const { parts } = streamOf(await FederatedRun.of(scope, prepared, options, context), prepared, context);
          for await (const part of parts) total += await countOf(part, context.signal);
          return total;
        },
      ),
    read: (plan, context) =>
      either(
        plan,
        context,
        (found) => found.reader.read(found.plan, context),
        async (prepared) => streamOf(await FederatedRun.of(scope, prepared, options, context), prepared, context),
      ),
  };
}

/** Fetches nothing until the first part is asked for. */
function streamOf(run: FederatedRun, { fields }: PreparedQuery, { signal }: CallContext): RelationStream {
  const release = (): Promise<void> => {
    signal.removeEventListener('abort', release);
    return run.release();
  };
  async function* parts(): AsyncGenerator<Relation> {
    // A reader that has left never asks for the next part.
    signal.addEventListener('abort', release);
    try {
      yield* run.parts();
    } finally {
      await release();
    }
  }
  return { fields, parts: parts() };
}

async function explain({ sql }: Federated, prepared: PreparedQuery, sources: Sources): Promise<Explanation> {
  const { inputs } = prepared.grouped ?? prepared;
  const parts = await Promise.all(inputs.flatMap(({ select }) => (select ? [sources.explain(select)] : [])));
  const estimates = parts.map(({ estimatedBytes }) => estimatedBytes);
  return {
    statementType: 'SELECT',
    fields: prepared.fields,
    estimatedBytes: estimates.every((bytes) => bytes !== undefined) ? estimates.reduce((a, b) => a + b, 0) : undefined,
    steps: [...parts.flatMap(({ steps }) => steps), { servedBy: 'DUCKDB', sql }],
  };
}
