import type { IncomingMessage } from 'node:http';
import type { Limits } from '../config/limits.ts';
import { formatBytes } from '../config/units.ts';
import { GadwallError } from '../errors.ts';
import { callerLeft } from '../execution/call.ts';
import { survey } from './json-body.ts';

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
        survey(Buffer.concat(chunks).toString('latin1'), limits);
      } catch (error) {
        refuse(error);
      }
    });
    request.once('end', () => resolve(Buffer.concat(chunks).toString()));
    request.once('error', () => reject(callerLeft()));
  });
}
