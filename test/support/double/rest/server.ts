import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import type { AddressInfo } from 'node:net';
import { parse as parseQuery } from 'node:querystring';
import { buffer } from 'node:stream/consumers';
import { ApiError, asApiError, notFound } from '../errors.ts';
import type { Call } from '../log.ts';
import { serveCall, type InjectedError, type Service, type Tls } from '../service.ts';
import { SUBJECT_TOKEN } from '../tokens.ts';
import { CATALOG_WRITE_ROUTES } from './catalog-writes.ts';
import { CATALOG_ROUTES } from './catalog.ts';
import { JOB_ROUTES } from './jobs.ts';
import { QUERY_ROUTES } from './queries.ts';
import { UPLOAD_ROUTES } from './uploads.ts';
import { Reply, type Route } from './route.ts';

const MAX_REQUEST_BYTES = 10 * 2 ** 20;
const BAD_GRANT = JSON.stringify({ error: 'invalid_grant', error_description: 'The credentials were not accepted.' });

const OPEN_ROUTES: Route[] = [
  [
    'token',
    'POST /token',
    async ({ tokens, settings }, form) => (await tokens.grant(form, settings)) ?? Reply.json(400, BAD_GRANT),
  ],
  ['subjectToken', 'GET /subject-token', () => new Reply(200, SUBJECT_TOKEN)],
];

const compile = (prefix: string, routes: Route[]) =>
  routes.map(([method, template, handler]) => {
    const pattern = template.replace(' ', ` ${prefix}`).replace(/\{(\w+)\}/g, '(?<$1>[^/]+)');
    return { method, handler, pattern: new RegExp(`^${pattern}$`), isOpen: prefix === '' };
  });

const ROUTES = [
  ...compile('', OPEN_ROUTES),
  ...compile('/upload/bigquery/v2', UPLOAD_ROUTES),
  ...compile('/bigquery/v2', [...CATALOG_ROUTES, ...CATALOG_WRITE_ROUTES, ...QUERY_ROUTES, ...JOB_ROUTES]),
];

function parseBody(bytes: Buffer, contentType = ''): object {
  if (bytes.length > MAX_REQUEST_BYTES) throw new ApiError('badRequest', 'Request payload size exceeds the limit', 413);
  if (contentType.includes('x-www-form-urlencoded')) return parseQuery(bytes.toString());
  try {
    return JSON.parse(bytes.toString() || '{}');
  } catch {
    throw new ApiError('parseError', 'Invalid JSON payload received.');
  }
}

async function answer(service: Service, incoming: http.IncomingMessage, call: Call, left: AbortSignal): Promise<Reply> {
  const line = `${incoming.method} ${call.path}`;
  const route = ROUTES.find(({ pattern }) => pattern.test(line));
  if (!route) throw notFound(`the test double has no route for ${line}`);
  const parts = Object.entries(route.pattern.exec(line)!.groups ?? {}).map(([name, part]) => [
    name,
    decodeURIComponent(part),
  ]);
  call.method = route.method;
  const bytes = await buffer(incoming);
  const body = route.method.startsWith('upload.') ? {} : parseBody(bytes, incoming.headers['content-type']);
  call.body = body;
  const request = Object.assign(call.request, body, Object.fromEntries(parts));
  call.sql = request.query ?? request.configuration?.query?.query;
  if (call.sql) call.dryRun = Boolean(request.dryRun ?? request.configuration?.dryRun);
  if (request.tableId) call.table = `${request.projectId}.${request.datasetId}.${request.tableId}`;
  if (!route.isOpen) await service.tokens.check(incoming.headers.authorization);
  if (call.sql) service.tokens.checkDrive(incoming.headers.authorization, call.sql, service.store);
  const result = await serveCall(service, call, left, () => route.handler(service, request, call, bytes));
  return result instanceof Reply ? result : Reply.json(200, JSON.stringify(result));
}

function errorReply({ status, body, fault }: InjectedError): Reply | undefined {
  if (fault?.reset) return undefined;
  if (fault?.body !== undefined) return new Reply(status, fault.body, { 'content-type': 'text/html' });
  return Reply.json(status, JSON.stringify(body));
}

export async function startRest(service: Service, port: number, tls?: Tls) {
  async function listener(incoming: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    const [path, query = ''] = incoming.url!.split('?');
    const call = service.log.record({
      method: 'unknown',
      path,
      request: { ...parseQuery(query) },
      headers: incoming.headers,
    });
    const left = new AbortController();
    response.on('close', () => {
      call.cancelled = call.status === undefined;
      left.abort();
    });
    const reply = await answer(service, incoming, call, left.signal).catch((error) => errorReply(asApiError(error)));
    if (call.cancelled) return;
    call.status = reply?.status ?? 'reset';
    if (reply) response.writeHead(reply.status, reply.headers).end(reply.body);
    else response.destroy();
  }

  const server = tls ? https.createServer(tls, listener) : http.createServer(listener);
  server.keepAliveTimeout = 0;
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    async close(): Promise<void> {
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    },
  };
}
