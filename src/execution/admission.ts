import { personOf, type Caller } from '../auth/access.ts';
import { GadwallError } from '../errors.ts';
import type { Release } from '../state/slots.ts';
import type { Scope, ScopeServices } from './scope.ts';

const RETRY_AFTER_MS = 1000;
const AT_ONCE = {
  maxConcurrentQueries: 'queries',
  maxConcurrentStreams: 'streams and downloads',
  maxSubscriptions: 'subscriptions',
  maxSocketOperations: 'WebSocket operations',
};

type SlotLimit = keyof typeof AT_ONCE;

function keyOf(caller: Caller): string {
  return JSON.stringify([caller.role, ...personOf(caller), caller.subject === undefined ? caller.address : undefined]);
}

function busy(limit: SlotLimit, allowed: number, writeTarget?: string): GadwallError {
  const what = writeTarget === undefined ? AT_ONCE[limit] : `writes to ${writeTarget}`;
  return new GadwallError('RATE_LIMITED', `You may have ${allowed} ${what} running at once.`, {
    hint: 'Try again when one has ended.',
    limit,
    retryAfterMs: RETRY_AFTER_MS,
  });
}

/**
 * A write can wait long for its table, on either engine. So the writes to each table, or to a project as a whole, have
 * slots of their own, and never take those of the caller's reads or other writes.
 */
export function writingTo(scope: Scope, writeTarget: string): Scope {
  return { ...scope, writeTarget };
}

/** Counts one request against its caller's rate. Called before a body is read. Throws RATE_LIMITED. */
export async function admitRequest({ policy, state }: ScopeServices, caller: Caller): Promise<void> {
  const { requestsPerMinute } = policy.accessOf(caller).limits;
  if (requestsPerMinute === 0) return;
  const retryAfterMs = await state.rates.count(keyOf(caller), requestsPerMinute);
  if (retryAfterMs === undefined) return;
  throw new GadwallError('RATE_LIMITED', `You may make ${requestsPerMinute} requests a minute.`, {
    hint: `Try again in ${Math.ceil(retryAfterMs / 1000)} s.`,
    limit: 'requestsPerMinute',
    retryAfterMs,
  });
}

/** One of the caller's slots, or RATE_LIMITED at once. It is also released when `signal` aborts. */
export function takeSlot(
  { policy, state }: ScopeServices,
  caller: Caller,
  limit: SlotLimit,
  signal: AbortSignal,
  writeTarget?: string,
): Release {
  signal.throwIfAborted();
  const allowed = policy.accessOf(caller).limits[limit];
  const release = state.slots.take(limit + keyOf(caller) + (writeTarget ?? ''), allowed);
  if (!release) throw busy(limit, allowed, writeTarget);
  signal.addEventListener('abort', release, { once: true });
  return release;
}

/** Counts a stream until `signal` aborts. */
export function admitStream({ services, access, writeTarget }: Scope, signal: AbortSignal): void {
  takeSlot(services, access.caller, 'maxConcurrentStreams', signal, writeTarget);
}

/** A query past the caller's limit waits briefly for its turn. */
export async function admitQuery({ services, access, writeTarget }: Scope, signal: AbortSignal): Promise<Release> {
  const { maxConcurrentQueries, maxQueuedQueries, queueTimeout } = access.limits;
  const { slots } = services.state;
  const key = keyOf(access.caller) + (writeTarget ?? '');
  const release =
    slots.take(key, maxConcurrentQueries) ?? (await slots.wait(key, maxQueuedQueries, queueTimeout, signal));
  if (!release) throw busy('maxConcurrentQueries', maxConcurrentQueries, writeTarget);
  return release;
}
