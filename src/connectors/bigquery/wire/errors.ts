import pRetry from 'p-retry';
import type { BigQueryProjectConfig } from '../../../config/bigquery.ts';
import { GadwallError, type ErrorCode, type ErrorDetails } from '../../../errors.ts';
import type { ApiProblem } from './api.ts';

/** What may help after a failure: sending the same request again, or starting a new job. */
type RetryAction = 'resend' | 'restart';

interface ApiFailure {
  readonly reason: string;
  readonly remedy?: RetryAction;
  /** The job is known to have ended with this error. */
  readonly endedJob?: boolean;
}

/** A failure that BigQuery, or the way to it, reported. Never holds the request, which has a token and values. */
export class BigQueryError extends GadwallError {
  readonly reason: string;
  readonly remedy: RetryAction | undefined;
  readonly endedJob: boolean;

  constructor(code: ErrorCode, message: string, failure: ApiFailure, details: ErrorDetails = {}) {
    super(code, message, details);
    this.reason = failure.reason;
    this.remedy = failure.remedy;
    this.endedJob = failure.endedJob ?? false;
  }
}

export function hasReason(error: unknown, ...reasons: string[]): error is BigQueryError {
  return error instanceof BigQueryError && reasons.includes(error.reason);
}

export function unlessAbsent<T>(call: Promise<T>): Promise<T | undefined> {
  return call.catch((error: unknown) => {
    if (hasReason(error, 'notFound')) return undefined;
    throw error;
  });
}

export function hasRemedy(error: unknown, remedy: RetryAction): error is BigQueryError {
  return error instanceof BigQueryError && error.remedy === remedy;
}

const REASONS = new Map<string, readonly [ErrorCode, RetryAction?]>([
  ['backendError', ['UNAVAILABLE', 'resend']],
  ['internalError', ['UNAVAILABLE', 'resend']],
  ['badGateway', ['UNAVAILABLE', 'resend']],
  ['rateLimitExceeded', ['RATE_LIMITED', 'resend']],
  ['jobBackendError', ['UNAVAILABLE', 'restart']],
  ['jobInternalError', ['UNAVAILABLE', 'restart']],
  ['jobRateLimitExceeded', ['RATE_LIMITED', 'restart']],
  ['quotaExceeded', ['RATE_LIMITED']],
  ['authError', ['UNAUTHENTICATED']],
  ['accessDenied', ['FORBIDDEN']],
  ['billingNotEnabled', ['FORBIDDEN']],
  ['blocked', ['FORBIDDEN']],
  ['responseTooLarge', ['LIMIT_EXCEEDED']],
  ['resourcesExceeded', ['LIMIT_EXCEEDED']],
  ['billingTierLimitExceeded', ['LIMIT_EXCEEDED']],
  ['bytesBilledLimitExceeded', ['COST_LIMIT']],
  ['invalidQuery', ['INVALID_QUERY']],
  ['invalid', ['BAD_INPUT']],
  ['tableUnavailable', ['UNAVAILABLE']],
  ['timeout', ['TIMEOUT']],
  ['stopped', ['ABORTED']],
  ['notFound', ['NOT_FOUND']],
  ['duplicate', ['ALREADY_EXISTS']],
  ['notImplemented', ['UNSUPPORTED']],
  ['resourceInUse', ['BAD_INPUT']],
  ['conditionNotMet', ['UNAVAILABLE', 'resend']],
  ['commitRefused', ['UNAVAILABLE']],
]);

const STATUS_REASONS: Readonly<Record<number, string>> = {
  401: 'authError',
  403: 'accessDenied',
  404: 'notFound',
  408: 'backendError',
  409: 'duplicate',
  410: 'notFound',
  412: 'conditionNotMet',
  413: 'resourcesExceeded',
  429: 'rateLimitExceeded',
  501: 'notImplemented',
};

const HINTS: Partial<Record<ErrorCode, string>> = {
  UNAVAILABLE: 'Try again later.',
  RATE_LIMITED: 'Try again later.',
  UNAUTHENTICATED: "BigQuery refused the gateway's own credentials. Its operator can run gadwall check.",
  FORBIDDEN: "The gateway's credentials need the IAM roles in docs/bigquery.md.",
  COST_LIMIT: 'Select fewer columns, or filter on the partition column.',
};

/** Other DML was in the way, and nothing was changed. The reasons that BigQuery gives for these look permanent. */
const CONTENTION = /Could not serialize access to table|Too many DML statements outstanding/i;

/** For a reason in BigQuery's own words. */
export function failureOf(given: string, message: string, endedJob: boolean = false): BigQueryError {
  const reason = CONTENTION.test(message) ? 'jobRateLimitExceeded' : given;
  // A job that meets its deadline is reported as cancelled.
  const timedOut = reason === 'stopped' && /timed out/i.test(message);
  const [code, remedy] = REASONS.get(timedOut ? 'timeout' : reason) ?? ['BAD_INPUT'];
  const failure = { reason, remedy: remedy && endedJob ? 'restart' : remedy, endedJob } as const;
  return new BigQueryError(code, message, failure, { hint: HINTS[code] });
}

export function jobFailure({ reason = 'invalid', message = 'The job failed.' }: ApiProblem): BigQueryError {
  return failureOf(reason, message, true);
}

export function httpFailure(status: number, body: string): BigQueryError {
  const { message = `BigQuery answered with HTTP status ${status}.`, errors } = errorIn(body);
  const given = errors?.[0]?.reason ?? '';
  const byStatus = STATUS_REASONS[status] ?? (status >= 500 ? 'backendError' : 'invalid');
  return failureOf(REASONS.has(given) && status !== 401 ? given : byStatus, message);
}

function errorIn(body: string): { message?: string; errors?: ApiProblem[] } {
  try {
    return JSON.parse(body).error ?? {};
  } catch {
    // A proxy answered, in its own format.
    return {};
  }
}

/** No answer came. `code` is Node's, such as ECONNREFUSED. */
export function connectionFailure(peer: string, code: string): BigQueryError {
  const untrusted = /CERT|SIGNATURE|ISSUER/i.test(code);
  return new BigQueryError(
    'UNAVAILABLE',
    `${peer} could not be reached (${code}).`,
    { reason: 'connection', remedy: untrusted ? undefined : 'resend' },
    { hint: untrusted ? 'Name the certificate authority in caBundlePath.' : HINTS.UNAVAILABLE },
  );
}

/** No gRPC connection could be made, so the call never reached BigQuery. */
export function unreachable(cause: string): BigQueryError {
  const { code, message, remedy, details } = connectionFailure('The BigQuery Storage API', cause);
  return new BigQueryError(code, message, { reason: 'unreachable', remedy }, details);
}

/** Tells the caller to fetch the table's metadata again and retry once. */
export function staleMetadata(code: ErrorCode, message: string): GadwallError {
  return new GadwallError(code, message, { staleMetadata: true });
}

export function cursorExpired(): GadwallError {
  return new GadwallError('CURSOR_EXPIRED', 'BigQuery no longer holds the rows that this cursor points into.', {
    hint: 'Start again from the first page.',
  });
}

/** For a write that was under way when its caller left, its deadline passed or contact was lost. */
export function outcomeUnknown(cause: unknown, details: ErrorDetails = {}): GadwallError {
  const { code, message } =
    cause instanceof GadwallError ? cause : new GadwallError('ABORTED', 'The write was interrupted.');
  const hint = 'Look before trying again, unless the write has an idempotencyKey.';
  return new GadwallError(
    code,
    `${message.replace(/\.?$/, '.')} It is not known whether the write took effect.`,
    { hint, outcomeUnknown: true, ...details },
    cause,
  );
}

export type RetryPolicy = BigQueryProjectConfig['retries'];

/** Repeats `attempt`, with growing and jittered pauses, while it fails in a way that `remedy` may cure. */
export function retrying<T>(
  policy: RetryPolicy,
  remedy: RetryAction,
  signal: AbortSignal | undefined,
  attempt: (attemptNumber: number) => Promise<T>,
): Promise<T> {
  return pRetry(attempt, {
    retries: policy.attempts - 1,
    minTimeout: policy.minDelay,
    maxTimeout: policy.maxDelay,
    randomize: true,
    signal,
    shouldRetry: ({ error }) => hasRemedy(error, remedy),
  });
}
