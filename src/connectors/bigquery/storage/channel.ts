import { on, type EventEmitter } from 'node:events';
import { createRequire } from 'node:module';
import type { SecureContext } from 'node:tls';
import {
  Client,
  connectivityState,
  credentials,
  Metadata,
  status,
  type ChannelOptions,
  type ServiceError,
} from '@grpc/grpc-js';
import {
  fromJSON,
  type Deserialize,
  type MethodDefinition,
  type Serialize,
  type ServiceDefinition,
} from '@grpc/proto-loader';
import { proxyFor } from '../../../outbound.ts';
import { BigQueryError, connectionFailure, failureOf, unreachable } from '../wire/errors.ts';
import type { AuthHeaders } from '../wire/tokens.ts';

// Google's generated client cannot be aborted, and loses its reader when it reconnects. Only its protocol is used.
const protocol = fromJSON(createRequire(import.meta.url)('@google-cloud/bigquery-storage/build/protos/protos.json'), {
  longs: Number,
  enums: String,
});

const OPTIONS = {
  'grpc.max_receive_message_length': -1,
  'grpc.keepalive_time_ms': 60_000,
  'grpc.primary_user_agent': 'gadwall',
  // The default of 64 KiB allows one such window for each round trip.
  'grpc-node.flow_control_window': 2 ** 21,
  // Otherwise every client would share one connection.
  'grpc.use_local_subchannel_pool': 1,
};

const REASONS: Partial<Record<status, string>> = {
  [status.UNAVAILABLE]: 'backendError',
  [status.INTERNAL]: 'internalError',
  [status.UNKNOWN]: 'internalError',
  [status.ABORTED]: 'backendError',
  [status.CANCELLED]: 'backendError',
  [status.DEADLINE_EXCEEDED]: 'backendError',
  [status.RESOURCE_EXHAUSTED]: 'rateLimitExceeded',
  [status.UNAUTHENTICATED]: 'authError',
  [status.PERMISSION_DENIED]: 'accessDenied',
  [status.NOT_FOUND]: 'notFound',
  [status.ALREADY_EXISTS]: 'duplicate',
  [status.UNIMPLEMENTED]: 'notImplemented',
};

const UNARY_DEADLINE_MS = 120_000;
const FINISH_MS = 1000;
const CONNECT_MS = 5000;
/** A connection carries 100 calls, and the next one waits. The margin is for calls that are still closing. */
const CALLS_PER_CONNECTION = 80;

export interface GrpcCall {
  /** Such as `BigQueryRead/ReadRows`. */
  readonly method: string;
  /** Absent for a call that streams its requests. */
  readonly request?: object;
  /** The request field by which Google routes the call to a region. */
  readonly routing: readonly [name: string, value: string];
  readonly headers: AuthHeaders;
  readonly signal: AbortSignal;
}

/** A call that answers each request, in order. */
export interface Duplex<Response> {
  send(request: object): void;
  /** The call is cancelled if the signal aborts first. */
  next(signal: AbortSignal): Promise<Response>;
  /** False once either side has ended the call. */
  isOpen(): boolean;
  /** For a status that came inside an answer. */
  failureOf(code: number, message?: string): BigQueryError;
  /** Says that no request follows, and waits for the server to let go. */
  finish(): Promise<void>;
  cancel(): void;
}

interface PooledClient {
  readonly client: Client;
  calls: number;
}

/** As many gRPC connections to the Storage API as its calls need. Each call is made once. */
export class Channel {
  readonly trust: SecureContext | undefined;
  readonly #newClient: () => Client;
  readonly #pool: PooledClient[] = [];
  /** Cancels each two-way call that is open. */
  readonly #duplexes = new Set<() => void>();

  constructor(endpoint: URL, trust: SecureContext | undefined) {
    const secure = trust ? credentials.createFromSecureContext(trust) : credentials.createSsl();
    const security = endpoint.protocol === 'http:' ? credentials.createInsecure() : secure;
    const { target, options } = routeTo(endpoint);
    this.trust = trust;
    this.#newClient = () => new Client(target, security, { ...OPTIONS, ...options });
  }

  /** Resolves once a connection is up. A firewall that drops packets would leave a call waiting for minutes. */
  async connect(): Promise<void> {
    const channel = this.#withRoom().client.getChannel();
    const deadline = Date.now() + CONNECT_MS;
    for (;;) {
      const state = channel.getConnectivityState(true);
      if (state === connectivityState.READY) return;
      if (state === connectivityState.TRANSIENT_FAILURE || state === connectivityState.SHUTDOWN)
        throw unreachable('the connection failed, or its certificate is not trusted');
      const isLate = await new Promise((resolve) => channel.watchConnectivityState(state, deadline, resolve));
      if (isLate) throw unreachable('no answer in time');
    }
  }

  unary<Response>(call: GrpcCall): Promise<Response> {
    const { signal, request = {} } = call;
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const options = { deadline: Date.now() + UNARY_DEADLINE_MS };
      const cancel = (): void => running.cancel();
      const done = (error: ServiceError | null, response?: Response): void => {
        signal.removeEventListener('abort', cancel);
        if (error) reject(signal.aborted ? signal.reason : grpcFailure(error));
        else resolve(response as Response);
      };
      const running = this.#start((client) =>
        client.makeUnaryRequest(...methodOf<Response>(call), request, metadataOf(call), options, done),
      );
      signal.addEventListener('abort', cancel);
    });
  }

  /** Leaving the loop cancels the call. */
  async *serverStream<Response>(call: GrpcCall): AsyncGenerator<Response, void> {
    const { signal, request = {} } = call;
    signal.throwIfAborted();
    const running = this.#start((client) =>
      client.makeServerStreamRequest(...methodOf<Response>(call), request, metadataOf(call)),
    );
    // grpc-js has no option for this, and would hold 16 messages of up to 128 MB each for a slow reader.
    (running as unknown as { _readableState: { highWaterMark: number } })._readableState.highWaterMark = 1;
    // Cancelling raises an error after the loop has stopped listening.
    running.on('error', () => undefined);
    const cancel = (): void => running.cancel();
    signal.addEventListener('abort', cancel);
    try {
      for await (const response of running) yield response as Response;
    } catch (error) {
      signal.throwIfAborted();
      throw grpcFailure(error as ServiceError);
    } finally {
      signal.removeEventListener('abort', cancel);
      cancel();
    }
  }

  duplex<Response>(call: GrpcCall): Duplex<Response> {
    call.signal.throwIfAborted();
    const running = this.#start((client) =>
      client.makeBidiStreamRequest(...methodOf<Response>(call), metadataOf(call)),
    );
    // Unlike the stream's own iterator, this keeps the answers that came before an error.
    const answers = on(running, 'data', { close: ['status'] });
    running.on('error', () => undefined);
    const cancel = (): void => {
      this.#duplexes.delete(cancel);
      running.cancel();
    };
    this.#duplexes.add(cancel);
    running.once('status', () => this.#duplexes.delete(cancel));
    async function answerWithin(ms: number, signal?: AbortSignal): Promise<Response> {
      const stall = setTimeout(cancel, ms);
      signal?.addEventListener('abort', cancel);
      try {
        signal?.throwIfAborted();
        const { done, value } = await answers.next();
        if (!done) return value[0] as Response;
      } catch (error) {
        signal?.throwIfAborted();
        throw grpcFailure(error as ServiceError);
      } finally {
        signal?.removeEventListener('abort', cancel);
        clearTimeout(stall);
      }
      throw connectionFailure('The BigQuery Storage API', 'the call ended early');
    }
    return {
      send: (request) => void running.write(request),
      next: (signal) => answerWithin(UNARY_DEADLINE_MS, signal),
      isOpen: () => this.#duplexes.has(cancel),
      failureOf: (code, details = '') => grpcFailure({ code, details }),
      async finish() {
        running.end();
        await answerWithin(FINISH_MS).catch(() => undefined);
      },
      cancel,
    };
  }

  close(): void {
    // A call that is kept between inserts would hold its connection open.
    for (const cancel of this.#duplexes) cancel();
    for (const { client } of this.#pool) client.close();
  }

  #withRoom(): PooledClient {
    const found = this.#pool.find(({ calls }) => calls < CALLS_PER_CONNECTION);
    if (found) return found;
    const added = { client: this.#newClient(), calls: 0 };
    this.#pool.push(added);
    return added;
  }

  /** Starts a call on the first connection that has room. grpc-js closes one that has long had no call. */
  #start<Call extends EventEmitter>(open: (client: Client) => Call): Call {
    const pooled = this.#withRoom();
    const running = open(pooled.client);
    pooled.calls++;
    return running.once('status', () => pooled.calls--);
  }
}

/** grpc-js reads only the lower-case proxy variables, by rules of its own. So it is told what REST would do. */
function routeTo(endpoint: URL): { target: string; options: ChannelOptions } {
  const address = `${endpoint.hostname}:${endpoint.port || (endpoint.protocol === 'http:' ? 80 : 443)}`;
  if (process.env.grpc_proxy) return { target: address, options: {} };
  const proxy = proxyFor(endpoint);
  if (!proxy) return { target: address, options: { 'grpc.enable_http_proxy': 0 } };
  if (proxy.protocol !== 'http:') throw unreachable('gRPC needs an http:// proxy');
  const credential = proxy.username && decodeURIComponent(`${proxy.username}:${proxy.password}`);
  return {
    target: `dns:${proxy.hostname}:${proxy.port || 80}`,
    options: {
      'grpc.enable_http_proxy': 0,
      'grpc.default_authority': address,
      'grpc.http_connect_target': `dns:${address}`,
      ...(credential && { 'grpc.http_connect_creds': credential }),
    },
  };
}

function methodOf<Response>({ method }: GrpcCall): [path: string, Serialize<object>, Deserialize<Response>] {
  const [service, name = ''] = method.split('/');
  const methods = protocol[`google.cloud.bigquery.storage.v1.${service}`] as ServiceDefinition;
  const found = methods[name] as unknown as MethodDefinition<object, Response>;
  return [found.path, found.requestSerialize, found.responseDeserialize];
}

function metadataOf({ headers, routing: [name, value] }: GrpcCall): Metadata {
  const metadata = new Metadata();
  for (const [key, text] of Object.entries(headers)) metadata.set(key, text);
  metadata.set('x-goog-request-params', `${name}=${encodeURIComponent(value)}`);
  return metadata;
}

function grpcFailure({ code, details = '' }: Pick<ServiceError, 'code' | 'details'>): BigQueryError {
  if (code === status.UNAVAILABLE && /^(?:No connection|Name resolution)/.test(details)) {
    // The details hold addresses.
    const cause = /certificate/i.test(details) ? 'untrusted certificate' : /\bE[A-Z]{4,}\b/.exec(details)?.[0];
    return unreachable(cause ?? 'no connection');
  }
  // Something on the way answered in plain HTTP.
  const httpStatus = /^Received HTTP status code (\d+)/.exec(details)?.[1];
  if (httpStatus) return unreachable(`HTTP status ${httpStatus}`);
  if (code === status.FAILED_PRECONDITION) return new BigQueryError('UNAVAILABLE', details, { reason: 'expired' });
  return failureOf(REASONS[code] ?? 'invalid', details);
}
