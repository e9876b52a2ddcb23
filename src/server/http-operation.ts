import { locatedError, type ExecutionResult } from 'graphql';
import { isAsyncIterable, processRegularResult, type FetchAPI, type GraphQLParams } from 'graphql-yoga';
import { auditRefusal } from '../execution/audit.ts';
import { clientResult, httpStatusOf, setHeaders, type ClientResult } from './errors.ts';
import type { Exchange } from './exchange.ts';
import { misuse } from './http-params.ts';
import type { ResponseWriter } from './reply.ts';
import { sendEvents, sendJson } from './responses.ts';
import type { RequestTrace } from './request-trace.ts';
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
    if (Array.isArray(params)) throw misuse(400, 'Batching is not supported: send one operation in each request.');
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
    const refusal = misuse(406, 'A subscription needs the header Accept: text/event-stream, or a WebSocket.');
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
