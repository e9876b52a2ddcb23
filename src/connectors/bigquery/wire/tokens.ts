import { isIP } from 'node:net';
import type { BigQueryProjectConfig } from '../../../config/bigquery.ts';
import { GadwallError, hasCode, messageOf } from '../../../errors.ts';
import { credentialSource, type Credential } from './credentials.ts';
import { hasReason } from './errors.ts';
import type { Network } from './network.ts';
import { untilAborted } from '../../../until-aborted.ts';
import type { AccessToken } from './token-fetch.ts';

export type AuthHeaders = AccessToken['headers'];

const RENEW_EARLY_MS = 5 * 60_000;

interface CachedToken {
  readonly credential: Credential;
  readonly headers: Promise<AuthHeaders>;
  renewAt: number;
}

/** One project's access token: fetched once for all who wait, and renewed before it expires. */
export class AccessTokens {
  readonly #project: string;
  readonly #config: BigQueryProjectConfig;
  readonly #network: Network;
  readonly #source: () => Credential;
  #held: CachedToken | undefined;

  constructor(project: string, config: BigQueryProjectConfig, network: Network) {
    this.#project = project;
    this.#config = config;
    this.#network = network;
    this.#source = credentialSource(project, config.credentials);
  }

  /** Credentials that the operator did not name never cross a network in the clear. */
  areSentTo({ protocol, hostname }: URL): boolean {
    const isLoopback =
      ['localhost', '[::1]'].includes(hostname) || (isIP(hostname) === 4 && hostname.startsWith('127.'));
    return protocol === 'https:' || isLoopback || this.#config.credentials !== undefined;
  }

  /** Makes a call with the token, and once more with a new token if that one is refused. */
  async use<T>(endpoint: URL, signal: AbortSignal | undefined, call: (headers: AuthHeaders) => Promise<T>): Promise<T> {
    if (!this.areSentTo(endpoint)) return call({});
    const held = this.#current();
    try {
      return await call(await untilAborted(held.headers, signal));
    } catch (error) {
      if (!hasReason(error, 'authError') || held.credential.kind === 'token') throw error;
      held.renewAt = 0;
      return call(await untilAborted(this.#current().headers, signal));
    }
  }

  #current(): CachedToken {
    const credential = this.#credential();
    if (this.#held?.credential === credential && Date.now() < this.#held.renewAt) return this.#held;
    const grant = this.#fetch(credential);
    const held = { credential, headers: grant.then(({ headers }) => headers), renewAt: Infinity };
    grant.then(
      ({ expiresAt }) => (held.renewAt = expiresAt - Math.min(RENEW_EARLY_MS, (expiresAt - Date.now()) / 2)),
      () => (held.renewAt = 0),
    );
    return (this.#held = held);
  }

  #credential(): Credential {
    try {
      return this.#source();
    } catch (error) {
      // The file was good at start-up, and the fault is not in the caller's input.
      throw hasCode(error, 'BAD_INPUT') ? new GadwallError('UNAUTHENTICATED', messageOf(error), error.details) : error;
    }
  }

  async #fetch(credential: Credential): Promise<AccessToken> {
    if (credential.kind === 'token') {
      return { headers: { authorization: `Bearer ${credential.token}` }, expiresAt: Infinity };
    }
    const { fetchGrant } = await import('./token-fetch.ts');
    const { tokenTimeout } = this.#config;
    const signal = tokenTimeout > 0 ? AbortSignal.timeout(tokenTimeout) : undefined;
    try {
      return await untilAborted(fetchGrant(credential, this.#project, this.#network.client({ signal })), signal);
    } catch (error) {
      if (!signal?.aborted) throw error;
      throw new GadwallError('UNAVAILABLE', `No Google access token came within ${tokenTimeout} ms.`, {
        hint: 'Check that the gateway can reach the token endpoint, or raise tokenTimeout.',
      });
    }
  }
}
