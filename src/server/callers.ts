import type { IncomingMessage } from 'node:http';
import type { Caller } from '../auth/access.ts';
import { msLeft, tokenExpired } from '../auth/expiry.ts';
import type { Policy } from '../auth/policy.ts';
import type { Config } from '../config.ts';
import { GadwallError, quoted } from '../errors.ts';

/** Someone whom the application has signed in. */
export interface SessionCaller {
  readonly role: string;
  readonly subject: string;
  readonly claims?: Caller['claims'];
  /** In epoch milliseconds. Their streams and download links end then. */
  readonly expiresAt?: number;
}

/** Gives the caller of a request, or nothing to leave that to `auth`. A WebSocket also has its `connectionParams`. */
export type Authenticate = (
  request: IncomingMessage,
  connectionParams?: Readonly<Record<string, unknown>>,
) => SessionCaller | null | undefined | Promise<SessionCaller | null | undefined>;

export function sessionCaller({ role, subject, claims = {}, expiresAt }: SessionCaller, policy: Policy): Caller {
  // Without a subject, all such callers would share their jobs and results.
  if (typeof subject !== 'string' || subject === '') throw new Error('authenticate gave a caller with no subject.');
  if (!policy.hasRole(role)) throw new GadwallError('FORBIDDEN', `There is no role ${quoted(role)}.`);
  if (msLeft({ expiresAt }) <= 0) throw tokenExpired();
  // A copy, since access is remembered for each caller, and the application may change its own object.
  return { role, subject, claims: structuredClone(claims), via: 'session', expiresAt };
}

/** Each proxy appends the address that it was reached from. What comes before those is the client's own word. */
export function addressOf({ headers, socket }: IncomingMessage, { proxies }: Config['server']): string | undefined {
  const forwarded =
    proxies > 0
      ? String(headers['x-forwarded-for'] ?? '')
          .split(',')
          .at(-proxies)
      : undefined;
  return forwarded?.trim() || socket.remoteAddress;
}

/** A browser cannot set a WebSocket's headers, so clients put them in `connectionParams`, bare or under `headers`. */
export function authorizationOf({ headers }: IncomingMessage, params?: Readonly<Record<string, unknown>>): unknown {
  if (!params) return headers.authorization;
  const given = [params, Object(params.headers) as object].flatMap((holder) => Object.entries(holder));
  return given.find(([name]) => name.toLowerCase() === 'authorization')?.[1] ?? headers.authorization;
}
