import { createRemoteJWKSet, customFetch, errors, type JWTVerifyGetKey } from 'jose';
import { SECURE_URL } from '../config/auth.ts';
import { GadwallError } from '../errors.ts';
import { proxyFor } from '../outbound.ts';

const DISCOVERY_TIMEOUT_MS = 5000;

/** A provider's public keys: at `jwksUrl`, or else where the issuer's OpenID configuration says. */
export function remoteKeys(issuer: string, jwksUrl: string | undefined): JWTVerifyGetKey {
  let found: Promise<JWTVerifyGetKey> | undefined;
  const find = async (): Promise<JWTVerifyGetKey> =>
    createRemoteJWKSet(new URL(jwksUrl ?? (await discover(issuer))), { [customFetch]: fetchByProxy });
  return async (header, token) => {
    try {
      found ??= find().catch((error: unknown) => ((found = undefined), Promise.reject(error)));
      return await (
        await found
      )(header, token);
    } catch (error) {
      if (error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWKSMultipleMatchingKeys) throw error;
      // A provider that cannot be reached is not the caller's fault, and must not send them to sign in again.
      const details = { hint: 'Try again later.' };
      throw new GadwallError('UNAVAILABLE', "The identity provider's keys could not be fetched.", details, error);
    }
  };
}

async function discover(issuer: string): Promise<string> {
  const url = `${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`;
  const response = await fetchByProxy(url, { redirect: 'manual', signal: AbortSignal.timeout(DISCOVERY_TIMEOUT_MS) });
  if (response.status !== 200) throw new Error(`${url} answered with status ${response.status}.`);
  const { issuer: named, jwks_uri: jwksUrl } = (await response.json()) as { issuer?: unknown; jwks_uri?: unknown };
  if (named !== issuer) throw new Error(`${url} describes another issuer, ${String(named)}.`);
  if (typeof jwksUrl !== 'string' || !SECURE_URL.test(jwksUrl)) throw new Error(`${url} names no https:// jwks_uri.`);
  return jwksUrl;
}

/** Node's own fetch ignores the proxy variables. */
async function fetchByProxy(url: string | URL, options: RequestInit): Promise<Response> {
  const proxy = proxyFor(new URL(url));
  if (!proxy) return fetch(url, options);
  const [{ request }, { HttpsProxyAgent }] = await Promise.all([import('gaxios'), import('https-proxy-agent')]);
  const agent = new HttpsProxyAgent(proxy);
  const { data } = await request<string>({ ...options, url, agent, responseType: 'text' });
  return new Response(data);
}
