import type { ServerResponse } from 'node:http';
import { GraphQLError, type ExecutionResult, type GraphQLFormattedError } from 'graphql';
import { GadwallError, messageOf, type ErrorCode } from '../errors.ts';
import { hintFor, withoutSuggestion } from './hints.ts';
import type { RequestTrace } from './request-trace.ts';

export interface ClientResult {
  readonly errors?: readonly GraphQLFormattedError[];
  readonly data?: unknown;
}

const HTTP_STATUS: Partial<Record<ErrorCode, number>> = {
  UNAUTHENTICATED: 401,
  FORBIDDEN: 403,
  READ_ONLY: 403,
  COST_LIMIT: 403,
  NOT_FOUND: 404,
  LIMIT_EXCEEDED: 413,
  RATE_LIMITED: 429,
  INTERNAL: 500,
  UNAVAILABLE: 503,
  TIMEOUT: 504,
};

/** How Node and DuckDB word a write that found no room. */
const DISK_FULL = /no space left on device|disk quota exceeded|file too large/i;

/** The status of a request that fails as a whole. */
export function httpStatusOf({ extensions }: GraphQLFormattedError): number {
  return HTTP_STATUS[extensions?.code as ErrorCode] ?? 400;
}

export function causeOf(error: unknown): unknown {
  return error instanceof GraphQLError && error.originalError ? causeOf(error.originalError) : error;
}

/** Tells a client, where the head has yet to go, when or how to try again. */
export function setHeaders(response: ServerResponse | undefined, error: unknown): void {
  if (!response || response.headersSent || !(error instanceof GadwallError)) return;
  const { retryAfterMs } = error.details;
  if (typeof retryAfterMs === 'number') response.setHeader('retry-after', Math.ceil(retryAfterMs / 1000));
  if (error.code === 'UNAUTHENTICATED') response.setHeader('www-authenticate', 'Bearer');
}

/** The one place where errors leave the gateway. What was not written for clients is logged and masked. */
export function clientError(error: unknown, trace: RequestTrace): GraphQLFormattedError {
  const shown = masked(error, trace);
  const code = String(shown.extensions?.code);
  trace.failed(code);
  return code === 'INTERNAL' ? { ...shown, extensions: { ...shown.extensions, requestId: trace.id } } : shown;
}

function masked(error: unknown, trace: RequestTrace): GraphQLFormattedError {
  const located = error instanceof GraphQLError ? error : undefined;
  const place = { locations: located?.locations, path: located?.path };
  const cause = causeOf(error);

  if (cause instanceof GadwallError) {
    if (cause.code === 'INTERNAL') trace.logger.error({ err: cause.cause }, cause.message);
    else if (cause.cause) trace.logger.debug({ err: cause.cause }, cause.message);
    const { staleMetadata: _, ...extensions } = cause.extensions;
    return { message: (located ?? cause).message, ...place, extensions };
  }
  // GraphQL's own complaints are about the operation or its variables.
  if (located && cause instanceof GraphQLError) {
    const hint = hintFor(located.message);
    if (!hint) return { message: located.message, ...place, extensions: { code: 'BAD_INPUT' } };
    return { message: withoutSuggestion(located.message), ...place, extensions: { code: 'BAD_INPUT', hint } };
  }
  if (DISK_FULL.test(messageOf(cause))) {
    trace.logger.error({ err: cause }, 'The disk is full');
    return { message: "The gateway's disk is full.", ...place, extensions: { code: 'UNAVAILABLE' } };
  }
  trace.logger.error({ err: cause, path: place.path }, 'Unexpected error');
  return {
    message: 'Something went wrong inside the gateway.',
    ...place,
    extensions: { code: 'INTERNAL', hint: "The gateway's log has the cause, under this requestId." },
  };
}

export function clientResult({ data, errors }: ExecutionResult, trace: RequestTrace): ClientResult {
  return errors?.length ? { errors: errors.map((error) => clientError(error, trace)), data } : { data };
}
