import { GadwallError } from '../../../errors.ts';
import type { TableRef } from '../../../plan/ids.ts';
import type { Project } from '../project.ts';
import type { Network } from '../wire/network.ts';
import { retrying } from '../wire/errors.ts';
import type { AccessTokens } from '../wire/tokens.ts';
import type { Channel, GrpcCall } from './channel.ts';

type StorageCall = Omit<GrpcCall, 'headers'>;

const GOOGLE_ENDPOINT = 'https://bigquerystorage.googleapis.com';

/** One project's way to the Storage API, for reads and writes. */
export class StorageConnection {
  /** Undefined where `apiEndpoint` is set and `grpcEndpoint` is not. */
  readonly endpoint: URL | undefined;
  readonly #project: Project;
  readonly #network: Network;
  readonly #tokens: AccessTokens;
  #channel: Channel | undefined;
  #closed = false;

  constructor(project: Project, network: Network, tokens: AccessTokens) {
    const { apiEndpoint, grpcEndpoint = apiEndpoint ? undefined : GOOGLE_ENDPOINT } = project.config;
    this.endpoint = grpcEndpoint ? new URL(grpcEndpoint) : undefined;
    this.#project = project;
    this.#network = network;
    this.#tokens = tokens;
  }

  /** Repeats `send` after a passing failure. */
  async call<T>(call: StorageCall, send: (channel: Channel, call: GrpcCall) => Promise<T>): Promise<T> {
    const endpoint = this.requireEndpoint();
    const { Channel } = await import('./channel.ts');
    return retrying(this.#project.config.retries, 'resend', call.signal, () =>
      this.#tokens.use(endpoint, call.signal, (headers) => {
        if (this.#closed) throw new GadwallError('UNAVAILABLE', 'The gateway is shutting down.');
        const trust = this.#network.trust();
        if (!this.#channel || this.#channel.trust !== trust) {
          this.#channel?.close();
          this.#channel = new Channel(endpoint, trust);
        }
        return send(this.#channel, { ...call, headers });
      }),
    );
  }

  unary<Response>(call: StorageCall): Promise<Response> {
    return this.call(call, (channel, authorised) => channel.unary<Response>(authorised));
  }

  requireEndpoint(): URL {
    if (this.endpoint) return this.endpoint;
    throw new GadwallError(
      'UNSUPPORTED',
      'This needs the Storage API, but apiEndpoint is set and grpcEndpoint is not.',
      {
        hint: 'Set grpcEndpoint, or upload the rows with load.',
      },
    );
  }

  close(): void {
    this.#closed = true;
    this.#channel?.close();
  }
}

export function tablePath({ project, dataset, table }: TableRef): string {
  return `projects/${project}/datasets/${dataset}/tables/${table}`;
}
