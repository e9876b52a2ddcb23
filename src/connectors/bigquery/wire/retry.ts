import pRetry from 'p-retry';
import type { BigQueryProjectConfig } from '../../../config/bigquery.ts';
import { hasRemedy, type RetryAction } from './errors.ts';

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
