import type { ExecutionResult } from 'graphql';
import { createYoga, type FetchAPI, type GraphQLParams, type Plugin } from 'graphql-yoga';
import type { Extension } from '../schema/own-fields.ts';
import { Api } from '../schema/tables/index.ts';
import type { Services } from '../services.ts';
import type { Release } from '../state/slots.ts';
import { checkPlugins, plainResult, withText, type Application, type GatewayContext } from './application.ts';
import { clientError, clientResult } from './errors.ts';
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
  readonly api: Api;
  /** By GET, a mutation is refused. */
  run(params: GraphQLParams, start: OperationStart, method: 'GET' | 'POST'): OperationResult | Promise<OperationResult>;
}

/** What serves under one configuration. A request keeps the one that it began with. */
export interface Generation {
  readonly services: Services;
  readonly yoga: Yoga;
}

/** Parses, validates and executes for every transport. Routing, origins, identity and the body are settled before it. */
export function createGraphQLServer(
  services: Services,
  traffic: Traffic,
  { extend, plugins = [] }: Application = {},
): Yoga {
  checkPlugins(plugins);
  const api = new Api(services.config, extend as Extension<never> | undefined);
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
      useRoleSchema(services, api),
      useOperationContext(services),
      ...(plugins as readonly Plugin[]),
      // After all that choose a schema or an executor, since it wraps them.
      useLimits(services),
      // Last, so that it has the last word on every transport.
      useGuardedResults(services, traffic.closed),
    ],
  });
  // Only their method is looked at. Yoga's adapter would build one for each operation, at a fifth of a look-up's cost.
  const requestBy = (method: string): Request => new fetchAPI.Request('http://gateway/', { method });
  const requests = { GET: requestBy('GET'), POST: requestBy('POST') };
  const run: Yoga['run'] = (params, { exchange, afterSending }, method) => {
    const start = { exchange, afterSending };
    if (!extend && plugins.length === 0)
      return getResultForParams({ params, request: requests[method] }, start) as OperationResult;
    const headers = exchange.reply?.response.req.headers as Record<string, string> | undefined;
    const request = new fetchAPI.Request('http://gateway/', { method, headers: { ...headers } });
    return getResultForParams({ params, request }, { ...start, ...applicationContext(exchange) }) as OperationResult;
  };
  // Part of the request that it is run for, so it goes on while the gateway drains.
  const applicationContext = (exchange: Exchange): GatewayContext => ({
    caller: exchange.caller,
    async execute(operation) {
      try {
        const nested = { exchange: { ...exchange, isNested: true } };
        const result = await run(withText(operation) as GraphQLParams, nested, 'POST');
        return plainResult(clientResult(result as ExecutionResult, exchange.trace));
      } catch (error) {
        return { errors: [clientError(error, exchange.trace)] };
      }
    },
  });
  return { fetchAPI, api, run };
}
