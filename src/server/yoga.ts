import type { ExecutionResult } from 'graphql';
import { createYoga, type FetchAPI, type GraphQLParams } from 'graphql-yoga';
import type { Services } from '../services.ts';
import type { Release } from '../state/slots.ts';
import { useOperationContext, type Exchange } from './exchange.ts';
import { useGuardedResults } from './plugins/guard-results.ts';
import { useLimits } from './plugins/limits.ts';
import { useRoleSchema } from './plugins/role-schema.ts';
import { useTrustedDocuments } from './plugins/trusted-documents.ts';
import type { Traffic } from './traffic.ts';

export type OperationResult = ExecutionResult | AsyncIterable<ExecutionResult>;

interface OperationStart {
  readonly exchange: Exchange;
  /** Outside HTTP: what to release when the last result has been sent. */
  readonly afterSending?: Release[];
}

export interface Yoga {
  readonly fetchAPI: FetchAPI;
  /** By GET, a mutation is refused. */
  run(params: GraphQLParams, start: OperationStart, method: 'GET' | 'POST'): OperationResult | Promise<OperationResult>;
}

/** Parses, validates and executes for every transport. Routing, origins, identity and the body are settled before it. */
export function createGraphQLServer(services: Services, traffic: Traffic): Yoga {
  const { fetchAPI, getResultForParams } = createYoga<OperationStart>({
    cors: false,
    graphiql: false,
    logging: false,
    // Errors are masked where they leave: see errors.ts.
    maskedErrors: false,
    // Yoga's caches count documents, whatever their size, and know nothing of roles.
    parserAndValidationCache: false,
    disposeOnProcessTerminate: false,
    plugins: [
      useTrustedDocuments(services),
      useRoleSchema(services),
      useOperationContext(services),
      // After all that choose a schema or an executor, since it wraps them.
      useLimits(services),
      // Last, so that it has the last word on every transport.
      useGuardedResults(traffic.closed),
    ],
  });
  // Only their method is looked at. Yoga's adapter would build one for each operation, at a fifth of a look-up's cost.
  const requestBy = (method: string): Request => new fetchAPI.Request('http://gateway/', { method });
  const requests = { GET: requestBy('GET'), POST: requestBy('POST') };
  return {
    fetchAPI,
    run: (params, { exchange, afterSending }, method) =>
      getResultForParams({ params, request: requests[method] }, { exchange, afterSending }) as OperationResult,
  };
}
