import { decodeJwt, errors, jwtVerify, type JWTPayload, type JWTVerifyGetKey } from 'jose';
import { LRUCache } from 'lru-cache';
import { ADMIN_ROLE, ISSUER_PLACEHOLDER, type JwtConfig } from '../config/auth.ts';
import { GadwallError, hasCode, quoted } from '../errors.ts';
import { digest } from '../plan/digest.ts';
import type { Caller } from './access.ts';
import { claimOf, withDefinedClaims } from './claims.ts';
import { msLeft, tokenExpired } from './expiry.ts';
import { remoteKeys } from './signing-keys.ts';

/** For `nbf`, as an issuer's clock can run ahead. Expiry is exact. */
const CLOCK_TOLERANCE_S = 30;
const MAX_CACHED_LENGTH = 16 * 2 ** 20;

export function unauthenticated(message: string): GadwallError {
  return new GadwallError('UNAUTHENTICATED', message, { hint: 'Send Authorization: Bearer, and an API key or JWT.' });
}

/** One issuer, or pattern of issuers, of one provider. */
interface Issuer {
  readonly name: string;
  readonly provider: JwtConfig;
  readonly key: JWTVerifyGetKey;
  /** Of all that decides whether a token is accepted, and whose it is. */
  readonly digest: string;
}

/** Verifies JWTs, each once. */
export class JwtVerifier {
  readonly #issuers: readonly Issuer[];
  readonly #hasSeveralIssuers: boolean;
  readonly #roles: readonly string[];
  readonly #verified = new LRUCache<string, Caller>({
    maxSize: MAX_CACHED_LENGTH,
    sizeCalculation: (_, token) => token.length,
  });

  /** A token that lists several roles gets the first of `roles`, and admin only where it has none of them. */
  constructor(providers: readonly JwtConfig[], roles: readonly string[], previous?: JwtVerifier) {
    const known = previous ? previous.#issuers.filter(({ provider }) => !provider.secret) : [];
    this.#issuers = providers.flatMap((provider) => {
      const secret = new TextEncoder().encode(provider.secret);
      const { jwksUrl, audience, algorithms, claims, subjectClaim } = provider;
      const checks = [provider.secret, jwksUrl, audience, provider.require, algorithms, claims, subjectClaim];
      const keysOf = (name: string): JWTVerifyGetKey =>
        known.find((each) => each.name === name && each.provider.jwksUrl === jwksUrl)?.key ?? remoteKeys(name, jwksUrl);
      return provider.issuer.map((name) => ({
        name,
        provider,
        key: provider.secret ? () => secret : keysOf(name),
        digest: digest(JSON.stringify([name, ...checks])),
      }));
    });
    const names = [...new Set(this.#issuers.map(({ name }) => name))];
    this.#hasSeveralIssuers = names.length > 1 || names.some((name) => ISSUER_PLACEHOLDER.test(name));
    this.#roles = roles.filter((name) => name !== ADMIN_ROLE);
  }

  async callerOf(token: string): Promise<Caller> {
    let caller = this.#verified.get(token);
    try {
      caller ??= await this.#verify(token);
    } catch (error) {
      throw refusalOf(error);
    }
    if (msLeft(caller) <= 0) throw tokenExpired();
    return caller;
  }

  /** Whether the provider that accepted the caller's token is still there, and would give it the same role. */
  stillAccepts({ recognisedBy, claims, role }: Caller): boolean {
    const issuer = this.#issuers.find((each) => each.digest === recognisedBy);
    try {
      return issuer !== undefined && this.#roleOf(claims, issuer.provider) === role;
    } catch {
      return false;
    }
  }

  /** The first provider that accepts the token decides. Two can share an issuer, with different audiences. */
  async #verify(token: string): Promise<Caller> {
    const unverified = decodeJwt(token);
    let refusal: unknown;
    for (const issuer of this.#issuers.filter(({ name }) => isIssuedBy(unverified, name))) {
      const claims = await verifiedClaims(token, issuer).catch((error: unknown) => {
        // The next provider could give the token another role, so an outage must not pass it on.
        if (hasCode(error, 'UNAVAILABLE')) throw error;
        refusal ??= error;
      });
      if (!claims) continue;
      const caller = { ...this.#callerWith(claims, issuer.provider), recognisedBy: issuer.digest };
      this.#verified.set(token, caller);
      return caller;
    }
    throw refusal ?? claimRefused('iss');
  }

  #callerWith(payload: JWTPayload, provider: JwtConfig): Caller {
    const claims = withDefinedClaims(payload, provider.claims);
    const named = claimOf(claims, provider.subjectClaim);
    const subject = Number.isSafeInteger(named) ? String(named) : named;
    if (typeof subject !== 'string' || !subject)
      throw unauthenticated(`The token has no ${quoted(provider.subjectClaim)} claim.`);
    const expiresAt = (payload.exp ?? 0) * 1000;
    // Whatever role it names, the holder of an expired token should sign in again.
    if (expiresAt <= Date.now()) throw tokenExpired();
    const issuer = this.#hasSeveralIssuers ? payload.iss : undefined;
    return { subject, issuer, role: this.#roleOf(claims, provider), claims, via: 'jwt', expiresAt };
  }

  #roleOf(claims: Caller['claims'], { roleClaim, roles, defaultRole, adminRole }: JwtConfig): string {
    const listed = [claimOf(claims, roleClaim)].flat();
    if (listed.some((item) => typeof item === 'object' && item !== null)) {
      throw new GadwallError('FORBIDDEN', `The token's claim ${quoted(roleClaim)} holds objects, not names of roles.`, {
        hint: "Use a path such as roles.*.name, or define the claim with `keys` in the provider's `claims`.",
      });
    }
    const role = this.#roles.find((name) => listed.includes(name) && (roles?.includes(name) ?? true));
    if (role !== undefined) return role;
    // Identity providers also call those who manage one customer's account "admin", so that name is no default.
    if (adminRole !== undefined && listed.includes(adminRole)) return ADMIN_ROLE;
    if (defaultRole !== undefined) return defaultRole;
    throw new GadwallError('FORBIDDEN', `The token's claim ${quoted(roleClaim)} names no role of this gateway.`, {
      hint: listed.includes(ADMIN_ROLE) ? 'A token is admin only by the name in auth.jwt.adminRole.' : undefined,
    });
  }
}

/** In a pattern, `{tid}` stands for the token's own claim `tid`, which the issuer thereby vouches for. */
function isIssuedBy(claims: JWTPayload, issuer: string): boolean {
  const [placeholder, name] = ISSUER_PLACEHOLDER.exec(issuer) ?? [];
  if (!placeholder || !name) return claims.iss === issuer;
  const value = claims[name];
  return typeof value === 'string' && /^[\w-]+$/.test(value) && claims.iss === issuer.replace(placeholder, value);
}

async function verifiedClaims(token: string, { key, provider }: Issuer): Promise<JWTPayload> {
  const { audience, algorithms } = provider;
  const options = { audience, algorithms, requiredClaims: ['exp'], clockTolerance: CLOCK_TOLERANCE_S };
  const { payload } = await jwtVerify(token, key, options);
  for (const [name, accepted] of Object.entries(provider.require)) {
    const values: unknown[] = [claimOf(payload, name)].flat();
    if (!accepted.some((value) => values.includes(value))) throw claimRefused(name);
  }
  return payload;
}

function claimRefused(name: string): GadwallError {
  return unauthenticated(`The token's ${quoted(name)} claim is missing or not accepted.`);
}

function refusalOf(error: unknown): GadwallError {
  if (error instanceof GadwallError) return error;
  if (error instanceof errors.JWTExpired) return tokenExpired();
  if (error instanceof errors.JWTClaimValidationFailed) return claimRefused(error.claim);
  return unauthenticated('The token is malformed, or its signature is not accepted.');
}
