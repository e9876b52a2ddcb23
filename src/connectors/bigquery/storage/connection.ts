import { GadwallError } from '../../../errors.ts';
import type { TableRef } from '../../../plan/ids.ts';
import type { Project } from '../project.ts';
import type { Network } from '../wire/network.ts';
import { untilAborted } from '../../../until-aborted.ts';
import { hasReason, retrying, unreachable, type BigQueryError } from '../wire/errors.ts';
import type { AccessTokens } from '../wire/tokens.ts';
import type { Channel, GrpcCall } from './channel.ts';

type StorageCall = Omit<GrpcCall, 'headers'>;

const GOOGLE_ENDPOINT = 'https://bigquerystorage.googleapis.com';
const NO_ENDPOINT = 'apiEndpoint is set and grpcEndpoint is not';
const RECHECK_MS = 60_000;

/** One project's way to the Storage API, for reads and writes. */
export class StorageConnection {
  /** Undefined where `apiEndpoint` is set and `grpcEndpoint` is not. */
  readonly #endpoint: URL | undefined;
  readonly #project: Project;
  readonly #network: Network;
  readonly #tokens: AccessTokens;
  #channel: Channel | undefined;
  #outage: { readonly error: BigQueryError; recheckAt: number } | undefined;
  #closed = false;

  constructor(project: Project, network: Network, tokens: AccessTokens) {
    const { apiEndpoint, grpcEndpoint = apiEndpoint ? undefined : GOOGLE_ENDPOINT } = project.config;
    this.#endpoint = grpcEndpoint ? new URL(grpcEndpoint) : undefined;
    this.#project = project;
    this.#network = network;
    this.#tokens = tokens;
  }

  /** Why gRPC cannot be used, where that is known. An outage is checked again in the background, so no caller waits. */
  get obstacle(): string | undefined {
    if (!this.#endpoint) return NO_ENDPOINT;
    if (this.#outage && Date.now() >= this.#outage.recheckAt) {
      this.#outage.recheckAt = Date.now() + RECHECK_MS;
      this.#connect().then(
        () => (this.#outage = undefined),
        () => undefined,
      );
    }
    return this.#outage?.error.message;
  }

  /** Throws an error with the reason `unreachable` where no call would arrive. */
  async requireReachable(signal: AbortSignal): Promise<void> {
    if (this.obstacle) throw this.#outage?.error ?? unreachable(NO_ENDPOINT);
    await untilAborted(this.#notingOutage(this.#connect()), signal);
  }

  /** Repeats `send` after a passing failure. */
  async call<T>(call: StorageCall, send: (channel: Channel, call: GrpcCall) => Promise<T>): Promise<T> {
    const endpoint = this.#requireEndpoint();
    return this.#notingOutage(
      retrying(this.#project.config.retries, 'resend', call.signal, () =>
        this.#tokens.use(endpoint, call.signal, async (headers) => send(await this.#open(), { ...call, headers })),
      ),
    );
  }

  unary<Response>(call: StorageCall): Promise<Response> {
    return this.call(call, (channel, authorised) => channel.unary<Response>(authorised));
  }

  close(): void {
    this.#closed = true;
    this.#channel?.close();
  }

  #requireEndpoint(): URL {
    if (this.#endpoint) return this.#endpoint;
    throw unreachable(NO_ENDPOINT);
  }

  async #open(): Promise<Channel> {
    const { Channel } = await import('./channel.ts');
    if (this.#closed) throw new GadwallError('UNAVAILABLE', 'The gateway is shutting down.');
    const trust = this.#network.trust();
    if (!this.#channel || this.#channel.trust !== trust) {
      this.#channel?.close();
      this.#channel = new Channel(this.#requireEndpoint(), trust);
    }
    return this.#channel;
  }

  async #connect(): Promise<void> {
    await (await this.#open()).connect();
  }

  #notingOutage<T>(work: Promise<T>): Promise<T> {
    return work.catch((error: unknown) => {
      if (hasReason(error, 'unreachable')) {
        if (!this.#outage) this.#project.logger.warn({ why: error.message }, 'gRPC is blocked: using queries');
        this.#outage = { error, recheckAt: Date.now() + RECHECK_MS };
      }
      throw error;
    });
  }
}

export function tablePath({ project, dataset, table }: TableRef): string {
  return `projects/${project}/datasets/${dataset}/tables/${table}`;
}
