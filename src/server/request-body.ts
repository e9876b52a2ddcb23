import type { IncomingMessage, ServerResponse } from 'node:http';
import { getHeapStatistics } from 'node:v8';
import type { Limits } from '../config/limits.ts';
import { formatBytes } from '../config/units.ts';
import { GadwallError } from '../errors.ts';
import { callerLeft } from '../execution/call.ts';
import type { Release } from '../state/slots.ts';
import { scanJson } from './json-body.ts';

/** Values are counted here and at each doubling, so that the rest of a body with too many need not be received. */
const EARLY_CHECK_BYTES = 8 * 2 ** 20;

export function tooLarge(what: string, limit: number): GadwallError {
  return new GadwallError('LIMIT_EXCEEDED', `${what} is larger than the ${formatBytes(limit)} allowed.`);
}

/** The body as text, refused as soon as it is known to pass `maxBytes`. */
export function readBody(request: IncomingMessage & { body?: unknown }, limits: Limits): Promise<string> {
  const maxBytes = limits.maxBodyBytes;
  // The server that mounts the gateway may have parsed it already.
  if (request.readableEnded) return Promise.resolve(JSON.stringify(request.body ?? null));
  return new Promise((resolve, reject) => {
    const refuse = (error: unknown = tooLarge('The request', maxBytes)): void => {
      request.removeAllListeners('data').resume();
      reject(error);
    };
    if (Number(request.headers['content-length']) > maxBytes) return refuse();
    const chunks: Buffer[] = [];
    let size = 0;
    let checkAt = EARLY_CHECK_BYTES;
    request.on('data', (chunk: Buffer) => {
      if ((size += chunk.length) > maxBytes) return refuse();
      chunks.push(chunk);
      if (size < checkAt) return;
      checkAt *= 2;
      try {
        scanJson(Buffer.concat(chunks).toString('latin1'), limits);
      } catch (error) {
        refuse(error);
      }
    });
    request.once('end', () => resolve(Buffer.concat(chunks).toString()));
    request.once('error', () => reject(callerLeft()));
  });
}

/** Below this a request is never counted, so large ones cannot crowd out ordinary ones. */
const SMALL_BYTES = 2 ** 20;
const ROOM = getHeapStatistics().heap_size_limit / 2;

/** For the whole process, as the heap is. */
let held = 0;

/** Requests that are each within their limits may not fill the heap together. One alone always fits. */
export function holdMemory(bytes: number): Release | undefined {
  if (bytes < SMALL_BYTES) return undefined;
  if (held > 0 && held + bytes > ROOM) {
    throw new GadwallError('RATE_LIMITED', 'The gateway has too many large requests in hand.', {
      hint: 'Try again shortly, or send less at a time.',
      retryAfterMs: 1000,
    });
  }
  held += bytes;
  return () => void (held -= bytes);
}

/** The third argument of `parseJson`, for a request whose values live until its response closes. */
export function heldUntilClose(response: ServerResponse): (bytes: number) => void {
  return (bytes) => {
    const release = response.closed ? undefined : holdMemory(bytes);
    if (release) response.once('close', release);
  };
}
