import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { parse, type ExecutionArgs, type ExecutionResult } from 'graphql';
import { CloseCode, handleProtocols, makeServer, type SubscribePayload } from 'graphql-ws';
import { WebSocketServer, type WebSocket } from 'ws';
import { accessLost } from '../auth/entitlement.ts';
import { msLeft, tokenExpired } from '../auth/expiry.ts';
import type { Limits } from '../config/limits.ts';
import { GadwallError } from '../errors.ts';
import { admitRequest } from '../execution/admission.ts';
import { auditRefusal } from '../execution/audit.ts';
import { callerLeft } from '../execution/call.ts';
import { jsonParts } from '../execution/response/raw-json.ts';
import type { Services } from '../services.ts';
import type { Release } from '../state/slots.ts';
import { catalogSchema } from '../schema/index.ts';
import { addressOf } from './callers.ts';
import { clientError, type ClientResult } from './errors.ts';
import type { Identity } from './exchange.ts';
import { parseJson } from './json-body.ts';
import { holdMemory, tooLarge } from './request-body.ts';
import { runOperation } from './operations.ts';
import type { Traffic } from './traffic.ts';
import { requestIdOf, RequestTrace } from './request-trace.ts';
import type { Generation } from './yoga.ts';

const PING_INTERVAL_MS = 30_000;
/** What a connection may send before it is known whose it is. */
const MAX_GREETING_BYTES = 64 * 1024;
const GOING_AWAY = 1001;
/** How long a client has to answer the closing handshake of a gateway that stops. */
const CLOSE_TIMEOUT_MS = 500;
const TRY_AGAIN_LATER = 1013;
const CLOSE_CODES: Record<string, number> = {
  UNAUTHENTICATED: CloseCode.Forbidden,
  FORBIDDEN: CloseCode.Forbidden,
  LIMIT_EXCEEDED: 1009,
};
// graphql-ws wants a schema and a document before it calls `subscribe`. The real ones are found by runOperation.
const ANY_SUBSCRIPTION = parse('subscription { _ }');

type Identify = (
  services: Services,
  request: IncomingMessage,
  connectionParams: Readonly<Record<string, unknown>> | undefined,
) => Promise<Identity>;

/** The graphql-transport-ws protocol. A batch is read only when the one before has left the socket. */
export class WebSockets {
  readonly #server: WebSocketServer;
  readonly #current: () => Generation;
  readonly #traffic: Traffic;
  readonly #identify: Identify;

  constructor(current: () => Generation, traffic: Traffic, identify: Identify) {
    this.#server = new WebSocketServer({ noServer: true, handleProtocols });
    this.#server.on('headers', (lines, request) => lines.push(`X-Request-Id: ${request.headers['x-request-id']}`));
    this.#current = current;
    this.#traffic = traffic;
    this.#identify = identify;
  }

  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    const { limits, roles } = this.#current().services.config;
    const sizes = Object.values(roles).map((role) => role.maxBodyBytes ?? 0);
    this.#server.options.maxPayload = Math.max(limits.maxBodyBytes, ...sizes);
    const id = (request.headers['x-request-id'] = requestIdOf(request.headers));
    this.#server.handleUpgrade(request, socket, head, (webSocket) => this.#serve(webSocket, request, id));
  }

  async close(): Promise<void> {
    const closings = [...this.#server.clients].map(async (client) => {
      client.close(GOING_AWAY, 'The gateway is stopping.');
      await once(client, 'close', { signal: AbortSignal.timeout(CLOSE_TIMEOUT_MS) }).catch(() => client.terminate());
    });
    this.#server.close();
    await Promise.all(closings);
  }

  #serve(socket: WebSocket, request: IncomingMessage, id: string): void {
    const { config, logger } = this.#current().services;
    const payloads = new Payloads();
    let identity: Identity | undefined;
    let operations = 0;
    let stopWatching: (() => void) | undefined;
    const refuse = (error: unknown): void => {
      const trace = new RequestTrace(this.#current().services, id, request.headers);
      const caller = { ...identity?.caller, address: addressOf(request, config.server) };
      auditRefusal(trace.logger, caller, { action: 'connection' }, error);
      const code = String(clientError(error, trace).extensions?.code);
      socket.close(CLOSE_CODES[code] ?? TRY_AGAIN_LATER, code);
      trace.end(true);
    };
    const protocol = makeServer({
      onConnect: async ({ connectionParams }) => {
        const { services } = this.#current();
        identity = await this.#identify(services, request, connectionParams).catch(
          (error: unknown) => void refuse(error),
        );
        if (identity && socket.readyState === socket.OPEN)
          stopWatching = services.onAccessLost(identity.caller, () => refuse(accessLost()));
        return identity !== undefined;
      },
      onSubscribe: (_context, _id, payload) => ({
        schema: catalogSchema(),
        document: ANY_SUBSCRIPTION,
        rootValue: payload,
      }),
      subscribe: ({ rootValue }: ExecutionArgs) => {
        const { caller, endpoint } = identity as Identity;
        // A client that was refused can go on sending until the closing handshake has ended.
        if (socket.readyState !== socket.OPEN) return {};
        // Clients connect again after this code, with a new token.
        if (msLeft(caller) <= 0) {
          refuse(tokenExpired());
          return {};
        }
        const { services, yoga } = this.#current();
        const controller = new AbortController();
        const results = runOperation({ yoga, traffic: this.#traffic }, rootValue as SubscribePayload, {
          caller,
          endpoint,
          controller,
          trace: new RequestTrace(services, `${id}/${++operations}`, request.headers),
          admit: () => admitRequest(services, caller),
        });
        return abortedOnReturn(results, controller) as AsyncGenerator<ExecutionResult>;
      },
      onNext: (_context, _id, _payload, _args, result) => payloads.hold(result as ClientResult) as never,
    });
    const closed = protocol.opened(
      {
        protocol: socket.protocol,
        send: (message) =>
          new Promise((resolve) => socket.send(payloads.fill(message), { binary: false }, () => resolve())),
        close: (code, reason) => socket.close(code, reason),
        onMessage: (handle) =>
          socket.on('message', (data) => {
            const limits = identity
              ? this.#current().services.policy.accessOf(identity.caller).limits
              : { ...config.limits, maxBodyBytes: MAX_GREETING_BYTES };
            let message: string;
            let release: Release | undefined;
            try {
              message = exactMessage(data as Buffer, limits, (bytes) => (release = holdMemory(bytes)));
            } catch (error) {
              return refuse(error);
            }
            // This settles when the message's operation has ended.
            handle(message)
              .catch((error: unknown) => {
                logger.error({ err: error, requestId: id }, 'A WebSocket message failed');
                socket.close(CloseCode.InternalServerError, 'Internal server error');
              })
              .finally(release);
          }),
      },
      undefined,
    );
    const ping = setInterval(() => socket.ping(), PING_INTERVAL_MS);
    socket.on('error', () => socket.terminate());
    socket.once('close', (code, reason) => {
      clearInterval(ping);
      stopWatching?.();
      void closed(code, String(reason));
    });
  }
}

/** graphql-ws takes a parsed message too. What does not parse goes as it is, for its own complaint. */
function exactMessage(data: Buffer, limits: Limits, admit: (bytes: number) => void): string {
  if (data.length > limits.maxBodyBytes) throw tooLarge('The message', limits.maxBodyBytes);
  const text = String(data);
  try {
    return parseJson(text, limits, admit) as string;
  } catch (error) {
    if (error instanceof GadwallError) throw error;
    return text;
  }
}

/** graphql-ws writes messages as strings. A token stands in for each payload, whose bytes go in afterwards. */
class Payloads {
  readonly #held = new Map<string, Uint8Array[]>();

  hold(result: ClientResult): { token: string } {
    const token = randomUUID();
    this.#held.set(token, jsonParts(result));
    return { token };
  }

  fill(message: string): string | Buffer {
    const match = /{"token":"([\da-f-]{36})"}}$/.exec(message);
    const token = match?.[1] ?? '';
    const parts = this.#held.get(token);
    if (!parts) return message;
    this.#held.delete(token);
    return Buffer.concat([Buffer.from(message.slice(0, match?.index)), ...parts, Buffer.from('}')]);
  }
}

/** A generator's own `return` waits for the pending `next`, which only an abort ends. */
function abortedOnReturn<T>(source: AsyncGenerator<T>, controller: AbortController): AsyncIterableIterator<T> {
  let hasReturned = false;
  const iterator: AsyncIterableIterator<T> & { [Symbol.toStringTag]: string } = {
    // graphql-ws calls `return` only on what bears this tag.
    [Symbol.toStringTag]: 'AsyncGenerator',
    [Symbol.asyncIterator]: () => iterator,
    next: async () => {
      const next = await source.next();
      return hasReturned ? { done: true, value: undefined } : next;
    },
    return: () => {
      hasReturned = true;
      controller.abort(callerLeft());
      return source.return(undefined);
    },
  };
  return iterator;
}
