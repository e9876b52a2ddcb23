import type { Gaxios } from 'gaxios';
import PQueue from 'p-queue';
import type { BigQueryProjectConfig } from '../../../config/bigquery.ts';
import { GadwallError } from '../../../errors.ts';
import { connectionFailure, httpFailure, retrying, type RetryPolicy } from './errors.ts';
import { faultCode, type Network } from './network.ts';
import type { AuthHeaders, AccessTokens } from './tokens.ts';

export interface RestCall {
  readonly method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** The segments after `projects/`, unescaped. */
  readonly path: readonly string[];
  readonly query?: Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;
  readonly headers?: Readonly<Record<string, string>>;
  /** Sent as JSON, unless it is bytes. */
  readonly body?: object;
  /** Uploads have a root of their own. */
  readonly isUpload?: boolean;
  /** Calls that share a name share BigQuery's allowance for one method. */
  readonly rateLimit?: string;
  readonly signal?: AbortSignal;
}

interface HttpResponse {
  readonly status: number;
  readonly headers: Headers;
  readonly text: string;
}

/** How an upload says that it wants more. */
export const RESUME_INCOMPLETE = 308;

const GOOGLE_ENDPOINT = 'https://bigquery.googleapis.com';
/** BigQuery allows 100 calls a second, and 1,000 of jobs.get. The extra 50 ms allow for calls that arrive closer than they left. */
const RATE_LIMIT = { interval: 1050, strict: true };
/** Well above the longest poll, so that only a dead connection meets it. */
const STALL_MS = 60_000;
const LIST_PAGE_SIZE = 1000;

/** BigQuery's REST API. Bodies are sent exactly as given. */
export class RestClient {
  readonly endpoint: URL;
  readonly retries: RetryPolicy;
  readonly #tokens: AccessTokens;
  readonly #http: Gaxios;
  readonly #queues = new Map<string, PQueue>();
  readonly #running = new Set<AbortController>();
  #closed = false;

  constructor(config: BigQueryProjectConfig, network: Network, tokens: AccessTokens) {
    this.endpoint = new URL(config.apiEndpoint ?? GOOGLE_ENDPOINT);
    this.retries = config.retries;
    this.#tokens = tokens;
    this.#http = network.client();
  }

  /** Resends after a passing failure, so the call must be safe to repeat. */
  json<T>(call: RestCall): Promise<T> {
    return retrying(this.retries, 'resend', call.signal, () => this.jsonOnce<T>(call));
  }

  /** Every page of a list. */
  async pages<Page extends { nextPageToken?: string }>(call: RestCall): Promise<Page[]> {
    const pages: Page[] = [];
    do {
      const query = { ...call.query, maxResults: LIST_PAGE_SIZE, pageToken: pages.at(-1)?.nextPageToken };
      pages.push(await this.json<Page>({ ...call, query }));
    } while (pages.at(-1)?.nextPageToken);
    return pages;
  }

  async jsonOnce<T>(call: RestCall): Promise<T> {
    return parseAnswer((await this.exchange(call)).text);
  }

  exchange(call: RestCall): Promise<HttpResponse> {
    return this.#tokens.use(this.endpoint, call.signal, (headers) => {
      const send = (): Promise<HttpResponse> => this.#send(call, headers);
      return call.rateLimit ? this.#queue(call.rateLimit).add(send, { signal: call.signal }) : send();
    });
  }

  close(): void {
    this.#closed = true;
    for (const request of this.#running) request.abort();
  }

  #queue(name: string): PQueue {
    const queue =
      this.#queues.get(name) ?? new PQueue({ ...RATE_LIMIT, intervalCap: name === 'jobs.get' ? 1000 : 100 });
    this.#queues.set(name, queue);
    return queue;
  }

  #url({ path, query, isUpload }: RestCall): URL {
    const root = this.endpoint.href.replace(/\/*(?:\/bigquery\/v2\/*)?$/, '');
    const segments = path.map((segment) => encodeURIComponent(segment).replaceAll('%3A', ':'));
    const url = new URL(
      `${root}${isUpload ? '/upload' : ''}/bigquery/v2/projects/${segments.join('/')}?prettyPrint=false`,
    );
    for (const [name, value] of Object.entries(query ?? {})) {
      url.searchParams.delete(name);
      for (const item of [value ?? []].flat()) url.searchParams.append(name, String(item));
    }
    return url;
  }

  async #send(call: RestCall, auth: AuthHeaders): Promise<HttpResponse> {
    const throwIfStopped = (): void => {
      call.signal?.throwIfAborted();
      if (this.#closed) throw new GadwallError('UNAVAILABLE', 'The gateway is shutting down.');
    };
    throwIfStopped();
    const request = new AbortController();
    const abort = (): void => request.abort();
    const stall = setTimeout(abort, STALL_MS);
    call.signal?.addEventListener('abort', abort);
    this.#running.add(request);
    const response = await this.#http
      .request<string>({
        method: call.method ?? 'GET',
        url: this.#url(call),
        // Google compresses answers only for a user agent that names gzip.
        headers: { ...auth, 'content-type': 'application/json', 'user-agent': 'gadwall (gzip)', ...call.headers },
        body: call.body instanceof Buffer ? call.body : call.body && JSON.stringify(call.body),
        responseType: 'text',
        redirect: 'manual',
        validateStatus: () => true,
        signal: request.signal,
      })
      .catch((error: unknown) => {
        throwIfStopped();
        throw connectionFailure('BigQuery', request.signal.aborted ? 'no answer in time' : faultCode(error));
      })
      .finally(() => {
        clearTimeout(stall);
        call.signal?.removeEventListener('abort', abort);
        this.#running.delete(request);
      });
    const { status, headers, data: text } = response;
    if (status >= 300 && !(call.isUpload && status === RESUME_INCOMPLETE)) throw httpFailure(status, text);
    return { status, headers, text };
  }
}

export function parseAnswer<T>(text: string): T {
  try {
    return JSON.parse(text || '{}') as T;
  } catch {
    throw connectionFailure('BigQuery', 'the answer was not JSON');
  }
}
