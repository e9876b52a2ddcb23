import { once } from 'node:events';
import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Writable } from 'node:stream';
import { constants, createBrotliCompress, createGzip, type BrotliCompress, type Gzip } from 'node:zlib';
import Negotiator from 'negotiator';
import type { Config } from '../config.ts';
import { isLoopback } from './origin-guard.ts';

const PRIVATE_HEADERS = { 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' };
/** Below this, one copy and one write beat several writes. */
const MAX_JOINED_BYTES = 64 * 1024;
/** Each chunk of output is a trip to Node's thread pool. */
const chunkSize = 64 * 1024;
const TEXT_TYPE = /^text\/|json/;

/** The better first, each at a fast setting. */
const COMPRESSORS = {
  br: () => createBrotliCompress({ chunkSize, params: { [constants.BROTLI_PARAM_QUALITY]: 1 } }),
  gzip: () => createGzip({ chunkSize, level: 1 }),
};
const ENCODINGS = Object.keys(COMPRESSORS) as (keyof typeof COMPRESSORS)[];

/** Writes one response, compressed where that pays. */
export class ResponseWriter {
  readonly response: ServerResponse;
  readonly #settings: Config['server']['compression'];
  #compressor: Gzip | BrotliCompress | undefined;

  constructor(response: ServerResponse, settings: Config['server']['compression']) {
    this.response = response;
    this.#settings = settings;
  }

  get isBackedUp(): boolean {
    return this.#body.writableNeedDrain;
  }

  /** A whole response at once. */
  send(status: number, type: string, parts: readonly Uint8Array[], headers?: OutgoingHttpHeaders): void {
    const length = parts.reduce((sum, part) => sum + part.length, 0);
    this.start(status, type, headers, length);
    if (length <= MAX_JOINED_BYTES) return this.end(Buffer.concat(parts, length));
    this.#push(parts);
    this.end();
  }

  start(status: number, type: string, headers?: OutgoingHttpHeaders, length?: number): void {
    const { response } = this;
    const head: OutgoingHttpHeaders = { 'content-type': type, ...PRIVATE_HEADERS, ...headers };
    const encoding = this.#encodingFor(type, length);
    if (encoding) {
      head['content-encoding'] = encoding;
      response.appendHeader('vary', 'Accept-Encoding');
      const compressor = (this.#compressor = COMPRESSORS[encoding]());
      compressor.on('error', () => response.destroy()).pipe(response);
      response.once('close', () => compressor.destroy());
    } else if (length !== undefined) head['content-length'] = length;
    response.writeHead(status, head);
  }

  /** Sends `parts` now, not when a compressor has gathered more. */
  writeNow(parts: readonly Uint8Array[]): void {
    this.#push(parts);
    this.#compressor?.flush();
  }

  /** Resolves when the client is ready for more; rejects when `signal` aborts first. */
  async write(parts: readonly Uint8Array[], signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    this.writeNow(parts);
    if (this.isBackedUp) await once(this.#body, 'drain', { signal }).catch(() => signal.throwIfAborted());
  }

  end(last?: Uint8Array): void {
    this.#body.end(last);
  }

  get #body(): Writable {
    return this.#compressor ?? this.response;
  }

  /** Not corked: Node joins the writes of one tick itself, and on Node 24 a corked response can miss its 'drain'. */
  #push(parts: readonly Uint8Array[]): void {
    for (const part of parts) this.#body.write(part);
  }

  #encodingFor(type: string, length: number = Infinity): keyof typeof COMPRESSORS | undefined {
    const { enabled, minBytes, loopback } = this.#settings;
    const { req: request, closed } = this.response;
    if (!enabled || length < minBytes || closed || request.method === 'HEAD' || !TEXT_TYPE.test(type)) return undefined;
    if (!loopback && isLoopback(request.socket.remoteAddress ?? '')) return undefined;
    const accepted = new Negotiator(request).encodings(ENCODINGS);
    return ENCODINGS.find((encoding) => accepted.includes(encoding));
  }
}
