import http from 'node:http';
import https from 'node:https';
import type { SecureContext } from 'node:tls';
import { Gaxios, type GaxiosOptions } from 'gaxios';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { proxyFor, trustedAuthorities } from '../../../outbound.ts';

const KEEP_ALIVE = { keepAlive: true, timeout: 30_000 };

/** One project's HTTP connections, and the certificate authorities that it trusts. */
export class Network {
  /** Undefined where Node's own authorities are enough. */
  readonly trust: () => SecureContext | undefined;
  /** By proxy, or else by protocol. */
  readonly #agents = new Map<string, http.Agent>();

  constructor(project: string, caBundlePath: string | undefined) {
    this.trust = trustedAuthorities(caBundlePath, `projects.${project}.caBundlePath`);
  }

  client(defaults?: GaxiosOptions): Gaxios {
    // Gaxios has proxy rules of its own, which gRPC would not share.
    const client = new Gaxios({ ...defaults, noProxy: [/^/] });
    client.interceptors.request.add({
      resolved: async (request) => {
        request.agent ??= this.#agentFor(request.url);
        (request.agent as https.Agent).options.secureContext = this.trust();
        return request;
      },
    });
    return client;
  }

  close(): void {
    for (const agent of this.#agents.values()) agent.destroy();
  }

  #agentFor(url: URL): http.Agent {
    const proxy = proxyFor(url);
    const key = proxy?.href ?? url.protocol;
    const agent =
      this.#agents.get(key) ??
      (proxy
        ? new HttpsProxyAgent(proxy, { ...KEEP_ALIVE, secureContext: this.trust() })
        : new (url.protocol === 'https:' ? https : http).Agent(KEEP_ALIVE));
    this.#agents.set(key, agent);
    return agent;
  }
}

/** Node's code for why a request got no answer. */
export function faultCode(error: unknown): string {
  const { code, cause } = error as { code?: unknown; cause?: { code?: unknown } };
  return String(cause?.code ?? code ?? 'connection lost');
}
