import { on } from 'node:events';
import { createRequire } from 'node:module';
import type { SecureContext } from 'node:tls';
import { Client, credentials, Metadata, status, type ServiceError } from '@grpc/grpc-js';
import {
  fromJSON,
  type Deserialize,
  type MethodDefinition,
  type Serialize,
  type ServiceDefinition,
} from '@grpc/proto-loader';
import { BigQueryError, connectionFailure, failureOf } from '../wire/errors.ts';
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
  next(): Promise<Response>;
  /** For a status that came inside an answer. */
  failureOf(code: number, message?: string): BigQueryError;
  /** Says that no request follows, and waits for the server to let go. */
  finish(): Promise<void>;
  cancel(): void;
}

/** A gRPC connection to the Storage API. Each call is made once. */
export class Channel {
  readonly trust: SecureContext | undefined;
  readonly #client: Client;

  constructor({ protocol: scheme, hostname, port }: URL, trust: SecureContext | undefined) {
    const isPlain = scheme === 'http:';
    const secure = trust ? credentials.createFromSecureContext(trust) : credentials.createSsl();
    const address = `${hostname}:${port || (isPlain ? 80 : 443)}`;
    this.trust = trust;
    this.#client = new Client(address, isPlain ? credentials.createInsecure() : secure, OPTIONS);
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
      const running = this.#client.makeUnaryRequest(
        ...methodOf<Response>(call),
        request,
        metadataOf(call),
        options,
        done,
      );
      signal.addEventListener('abort', cancel);
    });
  }

  /** Leaving the loop cancels the call. */
  async *serverStream<Response>(call: GrpcCall): AsyncGenerator<Response, void> {
    const { signal, request = {} } = call;
    signal.throwIfAborted();
    const running = this.#client.makeServerStreamRequest(...methodOf<Response>(call), request, metadataOf(call));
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
    const { signal } = call;
    signal.throwIfAborted();
    const running = this.#client.makeBidiStreamRequest(...methodOf<Response>(call), metadataOf(call));
    // Unlike the stream's own iterator, this keeps the answers that came before an error.
    const answers = on(running, 'data', { close: ['status'] });
    running.on('error', () => undefined);
    const cancel = (): void => {
      signal.removeEventListener('abort', cancel);
      running.cancel();
    };
    signal.addEventListener('abort', cancel);
    async function answerWithin(ms: number): Promise<Response> {
      const stall = setTimeout(cancel, ms);
      try {
        const { done, value } = await answers.next();
        if (!done) return value[0] as Response;
      } catch (error) {
        signal.throwIfAborted();
        throw grpcFailure(error as ServiceError);
      } finally {
        clearTimeout(stall);
      }
      throw connectionFailure('The BigQuery Storage API', 'the call ended early');
    }
    return {
      send: (request) => void running.write(request),
      next: () => answerWithin(UNARY_DEADLINE_MS),
      failureOf: (code, details = '') => grpcFailure({ code, details }),
      async finish() {
        running.end();
        await answerWithin(FINISH_MS).catch(() => undefined);
      },
      cancel,
    };
  }

  close(): void {
    this.#client.close();
  }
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
    return connectionFailure('The BigQuery Storage API', cause ?? 'no connection');
  }
  if (code === status.FAILED_PRECONDITION) return new BigQueryError('UNAVAILABLE', details, { reason: 'expired' });
  return failureOf(REASONS[code] ?? 'invalid', details);
}
