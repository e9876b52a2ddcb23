import { createHash, randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../config.ts';
import { ADMIN_ROLE } from '../config/auth.ts';
import { badInput } from '../errors.ts';
import { digest } from '../plan/digest.ts';
import type { Caller } from './access.ts';
import { ADMIN } from './policy.ts';
import { JwtVerifier, unauthenticated } from './tokens.ts';

export function newApiKey(): string {
  return `gw_${randomBytes(32).toString('base64url')}`;
}

export function hashOfKey(key: string): string {
  return createHash('sha256').update(key).digest('hex');
}

/** With no way to sign in, either everyone would be admin whatever the roles say, or nobody could call at all. */
export function checkSignIn({ auth, roles }: Config): void {
  const isUsable = auth
    ? auth.apiKeys.length > 0 || auth.jwt.length > 0 || auth.anonymous !== undefined
    : Object.keys(roles).every((name) => name === ADMIN_ROLE);
  if (isUsable) return;
  throw badInput(
    `Bad configuration: ${auth ? 'auth' : 'roles'} needs a way to sign in.`,
    'Add auth.apiKeys, auth.jwt or auth.anonymous, or pass authenticate to createGateway. See docs/sign-in.md.',
  );
}

/** Whoever reaches a gateway that has no `auth`. */
const ANYONE: Caller = { ...ADMIN, recognisedBy: 'no auth' };

/** Tells who is calling. */
export class Identities {
  readonly #auth: Config['auth'];
  /** By hash, so that the time of a look-up tells nothing of a key. */
  readonly #keys: ReadonlyMap<string, Caller>;
  readonly #keyHolders: ReadonlyMap<string | undefined, Caller>;
  readonly #tokens: JwtVerifier | undefined;

  /** Signing keys that `previous` has fetched are kept, so that a reload does not depend on the providers. */
  constructor(config: Config, previous?: Identities) {
    const { auth, roles } = config;
    this.#auth = auth;
    this.#keys = new Map(
      auth?.apiKeys.map(({ sha256, ...caller }) => [sha256, { ...caller, via: 'key', recognisedBy: digest(sha256) }]),
    );
    this.#keyHolders = new Map([...this.#keys.values()].map((holder) => [holder.recognisedBy, holder]));
    this.#tokens = auth?.jwt.length
      ? new JwtVerifier(auth.jwt, Object.keys(roles), previous && previous.#tokens)
      : undefined;
  }

  /** Whether the credential of a caller from an earlier configuration would still give the same caller. */
  stillRecognises(caller: Caller): boolean {
    switch (caller.via) {
      case 'key':
        return isDeepStrictEqual(this.#keyHolders.get(caller.recognisedBy), caller);
      case 'jwt':
        return this.#tokens?.stillAccepts(caller) ?? false;
      case 'anonymous':
        return this.#auth?.anonymous === caller.role;
      default:
        // The embedding program vouches for its sessions and for its own operations.
        return !this.#auth || caller.recognisedBy !== ANYONE.recognisedBy;
    }
  }

  /** `authorization` is that header's value. A bad credential is refused, and never taken for none. */
  async identify(authorization: unknown, address: string | undefined): Promise<Caller> {
    if (!this.#auth) return ANYONE;
    // Clients commonly send an empty header until someone has signed in.
    if (authorization === undefined || authorization === '') {
      const role = this.#auth.anonymous;
      if (role === undefined) throw unauthenticated('This gateway needs a credential.');
      return { role, claims: {}, via: 'anonymous', address };
    }
    const credential = typeof authorization === 'string' ? /^Bearer +(\S+) *$/i.exec(authorization)?.[1] : undefined;
    if (credential === undefined) throw unauthenticated('The credential is not a bearer token.');
    const holder = this.#keys.size > 0 ? this.#keys.get(hashOfKey(credential)) : undefined;
    if (holder) return holder;
    if (this.#tokens && credential.includes('.')) return this.#tokens.callerOf(credential);
    throw unauthenticated('The API key is not known.');
  }
}
