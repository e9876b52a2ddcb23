import type { IncomingMessage } from 'node:http';
import { locatedError, type ExecutionResult } from 'graphql';
import {
  createGraphQLError,
  isAsyncIterable,
  processRegularResult,
  type FetchAPI,
  type GraphQLParams,
} from 'graphql-yoga';
import type { Limits } from '../config/limits.ts';
import { GadwallError, messageOf } from '../errors.ts';
import { auditRefusal } from '../execution/audit.ts';
import { clientResult, httpStatusOf, setHeaders, type ClientResult } from './errors.ts';
import type { Exchange } from './exchange.ts';
import { parseJson } from './json-body.ts';
import type { ResponseWriter } from './reply.ts';
import type { RequestTrace } from './request-trace.ts';
import { sendEvents, sendJson } from './responses.ts';
import type { OperationResult, Yoga } from './yoga.ts';

type HttpExchange = Exchange & { readonly reply: ResponseWriter };

const JSON_TYPES = ['application/graphql-response+json', 'application/json'];

/**
 * Runs the operation of an HTTP request, and writes its result straight to Node's response. Yoga's own writers take
 * one string, which would decode and encode again every byte that DuckDB wrote.
 */
export async function answerOperation(yoga: Yoga, exchange: HttpExchange, read: () => unknown): Promise<void> {
  const { reply, trace } = exchange;
  const { method, headers } = reply.response.req;
  const accept = headers.accept || '*/*';
  let acceptsEvents = false;
  let result: OperationResult;
  try {
    const params = read();
    if (Array.isArray(params))
      throw badHttpRequest(400, 'Batching is not supported: send one operation in each request.');
    // A request that holds no operation is refused by its status, whatever it accepts.
    acceptsEvents = accept.includes('text/event-stream');
    result = await yoga.run(params as GraphQLParams, { exchange }, method === 'GET' ? 'GET' : 'POST');
  } catch (error) {
    auditRefusal(trace.logger, exchange.caller, { action: 'operation' }, error);
    setHeaders(reply.response, error);
    result = { errors: [locatedError(error, undefined)] };
  }

  if (isAsyncIterable(result)) {
    if (acceptsEvents || accept.includes('*/*')) return sendEvents(reply, clientResults(result, trace), exchange);
    const refusal = badHttpRequest(406, 'A subscription needs the header Accept: text/event-stream, or a WebSocket.');
    result = { errors: [locatedError(refusal, undefined)] };
  }
  const shown = clientResult(result, trace);
  const jsonType = JSON_TYPES.find((type) => accept.includes(type));
  if (acceptsEvents && !jsonType) return sendEvents(reply, [shown], exchange);
  const type = jsonType ?? 'application/json';
  const head = headOf(result, shown, type, yoga.fetchAPI);
  sendJson(reply, head.status, shown, type, head.headers);
}

async function* clientResults(
  results: AsyncIterable<ExecutionResult>,
  trace: RequestTrace,
): AsyncGenerator<ClientResult> {
  for await (const result of results) yield clientResult(result, trace);
}

/** Yoga knows the statuses that GraphQL over HTTP sets for a bad operation. */
function headOf(
  result: ExecutionResult,
  shown: ClientResult,
  type: string,
  fetchAPI: FetchAPI,
): { status: number; headers?: Record<string, string> } {
  const [error] = shown.errors ?? [];
  if (!error || result.data !== undefined) return { status: 200 };
  if (error.extensions?.code !== 'BAD_INPUT') return { status: httpStatusOf(error) };
  const { status, headers } = processRegularResult({ errors: result.errors }, fetchAPI, type) as Response;
  const allow = headers.get('allow');
  return { status: status === 500 ? 400 : status, headers: allow ? { allow } : undefined };
}

// Yoga's own parsers have no limits, and would round long numbers.

const JSON_TYPE = /^application\/(?:graphql\+)?json\b/i;
const TEXT_TYPE = /^application\/graphql\b/;

/** A request that is not one of GraphQL over HTTP. */
function badHttpRequest(status: number, message: string, headers?: Record<string, string>): Error {
  return createGraphQLError(message, { extensions: { http: { status, headers } } });
}

/** The operation of a GET, or of a POST with this body. `admit` is as for `parseJson`. */
export function paramsOf(
  { method, url = '', headers }: IncomingMessage,
  body: string,
  limits: Limits,
  admit: (bytes: number) => void,
): GraphQLParams {
  if (method === 'GET') return paramsOfUrl(new URLSearchParams(/\?.*/s.exec(url)?.[0]), limits);
  if (method !== 'POST') throw badHttpRequest(405, 'Send a GraphQL request by GET or POST.', { allow: 'GET, POST' });
  const type = headers['content-type'] ?? '';
  if (JSON_TYPE.test(type)) return objectOf(body, 'The request body', limits, admit);
  if (TEXT_TYPE.test(type)) return { query: body };
  throw badHttpRequest(415, 'Send a GraphQL request: a POST with Content-Type application/json, or a GET.');
}

function paramsOfUrl(search: URLSearchParams, limits: Limits): GraphQLParams {
  const text = (name: string): string | undefined => search.get(name) || undefined;
  const json = (name: string): object | undefined => {
    const value = text(name);
    return value === undefined || value === 'null' ? undefined : objectOf(value, `The parameter ${name}`, limits);
  };
  const params = { query: text('query'), operationName: text('operationName'), documentId: text('documentId') };
  return { ...params, variables: json('variables'), extensions: json('extensions') };
}

function objectOf(text: string, what: string, limits: Limits, admit?: (bytes: number) => void): object {
  try {
    const value = parseJson(text, limits, admit);
    if (typeof value !== 'object' || value === null) throw new Error('it is not an object');
    return value;
  } catch (error) {
    if (error instanceof GadwallError) throw error;
    throw badHttpRequest(400, `${what} is not a JSON request: ${messageOf(error)}.`);
  }
}
