import { X509Certificate } from 'node:crypto';
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { getProxyForUrl } from 'proxy-from-env';
import { badInput } from './errors.ts';
import { watchedFile } from './watched-file.ts';

// How the gateway reaches other servers: through which proxy, and trusting whom.

/** The proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY name for an address, in either letter case. */
export function proxyFor({ protocol, hostname, port }: URL): URL | undefined {
  const address = `//${hostname}:${port || (protocol === 'https:' ? 443 : 80)}`;
  const named = getProxyForUrl(protocol + address) || getProxyForUrl(`http:${address}`);
  // ALL_PROXY often names a SOCKS server, which is meant for other programs.
  return /^https?:/i.test(named) && URL.canParse(named) ? new URL(named) : undefined;
}

/** Node's own certificate authorities, and those in a file. Without a file, the getter gives undefined. */
export function trustedAuthorities(path: string | undefined, setting: string): () => SecureContext | undefined {
  return path ? watchedFile(path, setting, parseBundle) : () => undefined;
}

function parseBundle(pem: string, subject: string): SecureContext {
  try {
    new X509Certificate(pem);
  } catch {
    throw badInput(`${subject} holds no PEM certificate.`);
  }
  return createSecureContext({ ca: [...rootCertificates, pem] });
}
