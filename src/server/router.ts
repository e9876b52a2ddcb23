import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Caller } from '../auth/access.ts';
import { msLeft } from '../auth/expiry.ts';
import { GadwallError, hasCode } from '../errors.ts';
import { admitRequest } from '../execution/admission.ts';
import { auditRefusal } from '../execution/audit.ts';
import { callerLeft } from '../execution/call.ts';
import { openDownload } from '../execution/response/downloads.ts';
import type { Services } from '../services.ts';
import type { Upload } from '../execution/jobs/uploads.ts';
import { addressOf, authorizationOf, sessionCaller, type Authenticate } from './callers.ts';
import { sendDownload, sendError } from './responses.ts';
import { setHeaders } from './errors.ts';
import { DOWNLOADS_PATH, type Identity } from './exchange.ts';
import { sendGraphiQL } from './graphiql.ts';
import { answerOperation, paramsOf } from './http-operation.ts';
import { heldUntilClose, readBody } from './request-body.ts';
import { LIVENESS_PATH, METRICS_PATH, READINESS_PATH, sendHealth, sendMetrics, sendReadiness } from './monitoring.ts';
import { isMultipart, readMultipart } from './multipart.ts';
import { applyCors, checkHost, checkOrigin } from './origin-guard.ts';
import { ResponseWriter } from './reply.ts';
import type { Traffic } from './traffic.ts';
import { requestIdOf, RequestTrace } from './request-trace.ts';
import { WebSockets } from './websocket.ts';
import type { Generation } from './yoga.ts';

/** What is known so far of one request. */
interface RequestState {
  readonly controller: AbortController;
  readonly reply: ResponseWriter;
  readonly trace: RequestTrace;
  caller?: Caller;
}

/** Everything that the gateway serves lies at or under `server.path`. */
export class Router {
  readonly #current: () => Generation;
  readonly #traffic: Traffic;
  readonly #authenticate: Authenticate | undefined;
  readonly #webSockets: WebSockets;
  readonly #open = new Set<ServerResponse>();

  constructor(current: () => Generation, traffic: Traffic, authenticate?: Authenticate) {
    this.#authenticate = authenticate;
    this.#current = current;
    this.#traffic = traffic;
    this.#webSockets = new WebSockets(current, traffic, (...given) => this.#identify(...given));
  }

  async handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const generation = this.#current();
    const { services } = generation;
    const { server } = services.config;
    const traffic = this.#traffic;
    const reply = new ResponseWriter(response, server.compression);
    const path = pathOf(request);
    // Before every check, since a load balancer has no credential and names the gateway by its address.
    if (path === server.path + LIVENESS_PATH) return sendHealth(reply, 'ok');
    if (path === server.path + READINESS_PATH) return sendReadiness(reply, services, traffic);

    const trace = new RequestTrace(services, requestIdOf(request.headers), request.headers);
    const visit: RequestState = { controller: new AbortController(), reply, trace };
    response.setHeader('x-request-id', trace.id);
    if (!traffic.isReady) response.setHeader('connection', 'close');
    this.#open.add(response);
    response.once('close', () => {
      const { writableFinished, statusCode } = response;
      this.#open.delete(response);
      traffic.leave(trace, writableFinished);
      // Also after a finished response: a stream that was never sent, or that was cut short, must stop.
      if (
        !writableFinished ||
        statusCode !== 200 ||
        !traffic.isReady ||
        trace.type === 'subscription' ||
        msLeft(visit.caller ?? {}) <= 0
      )
        visit.controller.abort(callerLeft());
    });
    try {
      await trace.within(() => this.#route(generation, request, path, visit));
    } catch (error) {
      const action = trace.type === 'download' ? 'download' : 'request';
      // A path that does not exist refuses nobody.
      if (action === 'download' || !hasCode(error, 'NOT_FOUND'))
        auditRefusal(trace.logger, { ...visit.caller, address: addressOf(request, server) }, { action }, error);
      setHeaders(response, error);
      sendError(reply, error, trace);
    }
  }

  /** Leaves an upgrade of another path to its owner, and says so by returning false. */
  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): boolean {
    const { config, logger } = this.#current().services;
    const { server, auth } = config;
    if (pathOf(request) !== server.path) return false;
    try {
      this.#traffic.closed.throwIfAborted();
      if (!auth) checkHost(request);
      checkOrigin(request, server);
      this.#webSockets.upgrade(request, socket, head);
    } catch (error) {
      const requestId = requestIdOf(request.headers);
      auditRefusal(logger.child({ requestId }), { address: addressOf(request, server) }, { action: 'request' }, error);
      const status = hasCode(error, 'UNAVAILABLE') ? '503 Service Unavailable' : '403 Forbidden';
      socket.on('error', () => {}).end(`HTTP/1.1 ${status}\r\nx-request-id: ${requestId}\r\nconnection: close\r\n\r\n`);
    }
    return true;
  }

  /** Breaks off whatever is still being answered. */
  async close(): Promise<void> {
    for (const response of this.#open) response.destroy();
    await this.#webSockets.close();
  }

  async #route(
    { services, yoga }: Generation,
    request: IncomingMessage,
    path: string,
    visit: RequestState,
  ): Promise<void> {
    const { controller, reply, trace } = visit;
    const { signal } = controller;
    const { response } = reply;
    const { server, auth, metrics } = services.config;
    if (!auth) checkHost(request);
    if (applyCors(request, response, server)) return;
    const isGet = request.method === 'GET' || request.method === 'HEAD';
    if (isGet && metrics.enabled && path === server.path + METRICS_PATH) {
      visit.caller = (await this.#identify(services, request)).caller;
      await admitRequest(services, visit.caller);
      return sendMetrics(reply, services, visit.caller);
    }
    this.#traffic.enter(trace, controller);

    if (isGet && path.startsWith(server.path + DOWNLOADS_PATH)) {
      trace.describe('download');
      const token = path.slice(server.path.length + DOWNLOADS_PATH.length);
      const download = await openDownload(services, token, signal, trace);
      visit.caller = download.maker;
      return sendDownload(download, reply, signal);
    }
    const wantsPage = isGet && server.graphiql && request.headers.accept?.includes('text/html');
    if (wantsPage && path === '') return void response.writeHead(302, { location: server.path }).end();
    if (path !== server.path)
      throw new GadwallError('NOT_FOUND', `There is nothing at this path. The API is at ${server.path}.`);
    if (wantsPage) return sendGraphiQL(reply, services, yoga.api, signal);

    checkOrigin(request, server);
    const { caller, endpoint } = await this.#identify(services, request);
    const exchange = { caller, endpoint, signal, trace, reply };
    visit.caller = caller;
    await admitRequest(services, caller);
    const { limits } = services.policy.accessOf(caller);
    if (!isMultipart(request)) {
      const body = request.method === 'POST' ? await readBody(request, limits) : '';
      return answerOperation(yoga, exchange, () => paramsOf(request, body, limits, heldUntilClose(response)));
    }
    const uploads = new Map<string, Upload>();
    try {
      const operation = await readMultipart(request, response, services, limits, uploads);
      await answerOperation(yoga, { ...exchange, uploads }, () => operation);
    } finally {
      await Promise.all([...uploads.values()].map((upload) => upload.release()));
    }
  }

  async #identify(
    services: Services,
    request: IncomingMessage,
    params?: Readonly<Record<string, unknown>>,
  ): Promise<Identity> {
    const { server } = services.config;
    const scheme = 'encrypted' in request.socket ? 'https' : 'http';
    const session = this.#authenticate && (await this.#authenticate(request, params));
    return {
      caller: session
        ? sessionCaller(session, services.policy)
        : await services.identities.identify(authorizationOf(request, params), addressOf(request, server)),
      endpoint: server.publicUrl?.replace(/\/$/, '') ?? `${scheme}://${request.headers.host}${server.path}`,
    };
  }
}

/** Express strips the mount path from `url`, and keeps the whole in `originalUrl`. */
function pathOf(request: IncomingMessage & { originalUrl?: string }): string {
  const path = (request.originalUrl ?? request.url ?? '').split('?', 1)[0] ?? '';
  return path.endsWith('/') ? path.slice(0, -1) : path;
}
