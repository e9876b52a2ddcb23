import type { IncomingMessage, ServerResponse } from 'node:http';
import { BlockList, isIP } from 'node:net';
import type { Config } from '../config.ts';
import { GadwallError, quoted } from '../errors.ts';

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

const PROXY_HEADER = /^(?:via$|(?:x-(?:original-)?)?forwarded|x-real-ip$|[\w-]+-(?:client|connecting)-ip$)/;

const NEEDS_AUTH = 'Without `auth` every caller is admin, so the gateway serves this machine alone.';

export function isLoopback(host: string): boolean {
  if (host === '127.0.0.1' || host.toLowerCase() === 'localhost') return true;
  const version = isIP(host);
  return version !== 0 && LOOPBACK.check(host, version === 6 ? 'ipv6' : 'ipv4');
}

export function checkListenHost({ auth, server: { host } }: Config): void {
  if (!auth && !isLoopback(host))
    throw new GadwallError('FORBIDDEN', `Refusing to listen on ${host}.`, { hint: NEEDS_AUTH });
}

/** Refuses a request that may have begun on another machine. */
export function checkHost({ headers, httpVersion, socket }: IncomingMessage): void {
  // Left to its defaults, nginx adds no header, but speaks HTTP/1.0.
  const sign = httpVersion === '1.0' ? 'HTTP/1.0' : Object.keys(headers).find((name) => PROXY_HEADER.test(name));
  if (sign !== undefined) {
    throw new GadwallError('FORBIDDEN', `This request seems to come through a proxy, as it uses ${quoted(sign)}.`, {
      hint: NEEDS_AUTH,
    });
  }
  // A foreign Host header on a loopback connection is a proxy, or a page that has pointed its own name here.
  const host = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d+)?$/i.exec(headers.host ?? '');
  if (isLoopback(host?.[1] ?? host?.[2] ?? '') && isLoopback(socket.remoteAddress ?? '')) return;
  throw new GadwallError('FORBIDDEN', 'This gateway answers only on a loopback address and host name.', {
    hint: NEEDS_AUTH,
  });
}

/** Refuses a page of another origin, unless `server.cors` lists it. */
export function checkOrigin({ headers }: IncomingMessage, { cors, publicUrl }: Config['server']): void {
  const { origin, host } = headers;
  const isOwn = (url: string): boolean =>
    url === `http://${host}` ||
    url === `https://${host}` ||
    (publicUrl !== undefined && url === new URL(publicUrl).origin);
  // An image or a link sends no Origin, and a GET can run a billed query.
  const allowed =
    origin === undefined
      ? !['cross-site', 'same-site'].includes(String(headers['sec-fetch-site']))
      : isOwn(origin) || cors.includes(origin);
  if (allowed) return;
  throw new GadwallError('FORBIDDEN', 'Requests from pages of other origins are refused.', {
    hint: "List the page's origin in server.cors.",
  });
}

/** Lets listed origins read the response. True where the request was a preflight, now answered. */
export function applyCors(
  { headers, method }: IncomingMessage,
  response: ServerResponse,
  { cors }: Config['server'],
): boolean {
  if (cors.length > 0) response.setHeader('vary', 'Origin');
  if (headers.origin === undefined || !cors.includes(headers.origin)) return false;
  response.setHeader('access-control-allow-origin', headers.origin);
  response.setHeader('access-control-allow-credentials', 'true');
  response.setHeader('access-control-expose-headers', 'content-disposition, retry-after, x-request-id');
  if (method !== 'OPTIONS') return false;
  response.writeHead(204, {
    'access-control-allow-methods': 'GET, POST',
    'access-control-allow-headers': headers['access-control-request-headers'] ?? '',
    'access-control-max-age': '7200',
  });
  response.end();
  return true;
}
