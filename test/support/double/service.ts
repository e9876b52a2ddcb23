import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError } from './errors.ts';
import { errorOf, type Failure, type Faults } from './faults.ts';
import type { Jobs } from './jobs.ts';
import type { Call, Log } from './log.ts';
import type { Upload } from './rest/uploads.ts';
import type { Settings } from './settings.ts';
import type { Store } from './store.ts';
import type { Tokens } from './tokens.ts';

/** The state that every REST and gRPC method works on. */
export interface Service {
  store: Store;
  jobs: Jobs;
  tokens: Tokens;
  faults: Faults;
  log: Log;
  settings: Settings;
  scheme: string;
  /** Cloud Storage, by gs:// URI. */
  bucket: Map<string, Buffer | string>;
  uploads: Map<string, Upload>;
  /** Times of the calls admitted in the last second, by method. */
  recentCalls: Map<string, number[]>;
}

export interface Tls {
  key: string | Buffer;
  cert: string | Buffer;
}

const CALLS_PER_SECOND: Record<string, number> = { 'jobs.get': 1000, 'tabledata.list': 1000, ReadRows: 400 };

function checkRate({ recentCalls }: Service, { method, at }: Call): void {
  const recent = (recentCalls.get(method) ?? []).filter((time) => time > at - 1000);
  if (recent.length >= (CALLS_PER_SECOND[method] ?? 100)) {
    const message = 'Exceeded rate limits: too many api requests per user per method for this user_method';
    throw new ApiError('rateLimitExceeded', message, 403, method.includes('.') ? undefined : 'RESOURCE_EXHAUSTED');
  }
  recentCalls.set(method, [...recent, at]);
}

/** An injected error, with the fault that says how to deliver it. */
export type InjectedError = ApiError & { fault?: Failure };

/** What every call goes through: latency, rate limits and injected faults around the method's own work. */
export async function serveCall<T>(
  service: Service,
  call: Call,
  left: AbortSignal,
  work: () => T,
): Promise<Awaited<T>> {
  const { settings, faults } = service;
  const subject = call.sql ?? call.table ?? call.path;
  if (settings.callLatencyMs > 0) await sleep(settings.callLatencyMs);
  if (!/token$/i.test(call.method)) faults.refuseIfDown();
  if (settings.rateLimits) checkRate(service, call);
  if (faults.take(`hang ${call.method}`, subject)) {
    if (!left.aborted) await once(left, 'abort');
    throw new ApiError('stopped', 'The caller left');
  }
  const fault = faults.take(`fail ${call.method}`, subject);
  if (!fault) return await work();
  if (fault.afterEffect) await work();
  throw Object.assign(errorOf(fault), { fault });
}
