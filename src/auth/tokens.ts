import { createRemoteJWKSet, errors, jwtVerify, type JWTPayload, type JWTVerifyGetKey } from 'jose';
import { LRUCache } from 'lru-cache';
import { ADMIN_ROLE, type JwtConfig } from '../config/auth.ts';
import { GadwallError, quoted } from '../errors.ts';
import type { Caller } from './access.ts';
import { claimOf } from './claims.ts';
import { msLeft, tokenExpired } from './expiry.ts';

/** For `nbf`, as an issuer's clock can run ahead. Expiry is exact. */
const CLOCK_TOLERANCE_S = 30;
const MAX_CACHED_LENGTH = 16 * 2 ** 20;

export function unauthenticated(message: string): GadwallError {
  return new GadwallError('UNAUTHENTICATED', message, { hint: 'Send Authorization: Bearer, and an API key or JWT.' });
}

/** Verifies JWTs, each once. */
export class JwtVerifier {
  readonly #config: JwtConfig;
  readonly #roles: readonly string[];
  readonly #key: JWTVerifyGetKey;
  readonly #verified = new LRUCache<string, Caller>({
    maxSize: MAX_CACHED_LENGTH,
    sizeCalculation: (_, token) => token.length,
  });

  /** A token that lists several roles gets the first of `roles`, and admin only where it has none of them. */
  constructor(config: JwtConfig, roles: readonly string[]) {
    const secret = new TextEncoder().encode(config.secret);
    this.#config = config;
    this.#roles = roles.filter((name) => name !== ADMIN_ROLE);
    this.#key = config.jwksUrl ? remoteKeys(config.jwksUrl) : () => secret;
  }

  async callerOf(token: string): Promise<Caller> {
    const caller = this.#verified.get(token) ?? (await this.#verify(token));
    if (msLeft(caller) <= 0) throw tokenExpired();
    return caller;
  }

  async #verify(token: string): Promise<Caller> {
    const { issuer, audience, algorithms, subjectClaim } = this.#config;
    const options = { issuer, audience, algorithms, requiredClaims: ['exp'], clockTolerance: CLOCK_TOLERANCE_S };
    const { payload: claims } = await jwtVerify(token, this.#key, options).catch((error: unknown) =>
      Promise.reject(refusalOf(error)),
    );
    const named = claimOf(claims, subjectClaim);
    const subject = Number.isSafeInteger(named) ? String(named) : named;
    if (typeof subject !== 'string' || !subject)
      throw unauthenticated(`The token has no ${quoted(subjectClaim)} claim.`);
    const expiresAt = (claims.exp ?? 0) * 1000;
    // Whatever role it names, the holder of an expired token should sign in again.
    if (expiresAt <= Date.now()) throw tokenExpired();
    const caller: Caller = { subject, role: this.#roleOf(claims), claims, via: 'jwt', expiresAt };
    this.#verified.set(token, caller);
    return caller;
  }

  #roleOf(claims: JWTPayload): string {
    const { roleClaim, defaultRole, adminRole } = this.#config;
    const listed = [claimOf(claims, roleClaim)].flat();
    const role = this.#roles.find((name) => listed.includes(name));
    if (role !== undefined) return role;
    // Identity providers also call those who manage one customer's account "admin", so that name is no default.
    if (adminRole !== undefined && listed.includes(adminRole)) return ADMIN_ROLE;
    if (defaultRole !== undefined) return defaultRole;
    throw new GadwallError('FORBIDDEN', `The token's claim ${quoted(roleClaim)} names no role of this gateway.`, {
      hint: listed.includes(ADMIN_ROLE) ? 'A token is admin only by the name in auth.jwt.adminRole.' : undefined,
    });
  }
}

/** A provider that cannot be reached is not the caller's fault, and must not send them to sign in again. */
function remoteKeys(url: string): JWTVerifyGetKey {
  const keys = createRemoteJWKSet(new URL(url));
  return (header, token) =>
    keys(header, token).catch((error: unknown) => {
      if (error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWKSMultipleMatchingKeys) throw error;
      const details = { hint: 'Try again later.' };
      throw new GadwallError('UNAVAILABLE', "The identity provider's keys could not be fetched.", details, error);
    });
}

function refusalOf(error: unknown): GadwallError {
  if (error instanceof GadwallError) return error;
  if (error instanceof errors.JWTExpired) return tokenExpired();
  if (error instanceof errors.JWTClaimValidationFailed)
    return unauthenticated(`The token's ${quoted(error.claim)} claim is missing or not accepted.`);
  return unauthenticated('The token is malformed, or its signature is not accepted.');
}
