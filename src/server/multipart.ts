import type { IncomingMessage, ServerResponse } from 'node:http';
import { Busboy, type BusboyHeaders, type BusboyInstance } from '@fastify/busboy';
import type { CallerLimits } from '../config/limits.ts';
import { badInput, GadwallError, messageOf, quoted } from '../errors.ts';
import { callerLeft } from '../execution/call.ts';
import type { Services } from '../services.ts';
import { Upload } from '../execution/jobs/uploads.ts';
import { parseJson } from './json-body.ts';
import { heldUntilClose, tooLarge } from './request-body.ts';

/** A form cannot set a header, so no other site's page can send an upload. */
const CSRF_HEADER = 'x-graphql-yoga-csrf';
const MAX_FILES = 20;
const CONVENTION =
  'Send the fields operations and map, then the files, as the GraphQL multipart request convention says.';

export function isMultipart({ method, headers }: IncomingMessage): boolean {
  return method === 'POST' && /^multipart\/form-data\b/i.test(headers['content-type'] ?? '');
}

/**
 * Streams a multipart request's files to disk, into `uploads`, which the caller releases whatever happens.
 * Gives its operation, with each file's key in the place of the file.
 */
export async function readMultipart(
  request: IncomingMessage,
  response: ServerResponse,
  services: Services,
  limits: CallerLimits,
  uploads: Map<string, Upload>,
): Promise<unknown> {
  if (request.headers[CSRF_HEADER] === undefined) {
    throw new GadwallError('FORBIDDEN', `A multipart request needs the header ${CSRF_HEADER}.`, {
      hint: 'Any value will do.',
    });
  }
  const fields = await receive(request, services, limits, uploads);
  const [operation, map] = ['operations', 'map'].map((name) => {
    try {
      return Object(parseJson(fields.get(name) ?? '', limits, heldUntilClose(response))) as Record<string, unknown>;
    } catch (error) {
      if (error instanceof GadwallError) throw error;
      throw badInput(`The multipart field ${name} is missing, or is not JSON.`, CONVENTION);
    }
  });
  for (const [key, paths] of Object.entries(map ?? {})) {
    if (!uploads.has(key)) throw badInput(`The request has no file part named ${quoted(key)}.`, CONVENTION);
    for (const path of [paths].flat()) placeUpload(operation, String(path), key);
  }
  return operation;
}

function placeUpload(operation: unknown, path: string, key: string): void {
  const steps = path.split('.');
  const own = (holder: unknown, step: string): boolean =>
    typeof holder === 'object' && holder !== null && Object.hasOwn(holder, step);
  const last = steps.pop() ?? '';
  const holder = steps.reduce(
    (value, step) => (own(value, step) ? (value as Record<string, unknown>)[step] : undefined),
    operation,
  );
  if (steps[0] !== 'variables' || !own(holder, last))
    throw badInput(`The map names ${quoted(path)}, which is not among the variables.`, CONVENTION);
  (holder as Record<string, unknown>)[last] = key;
}

async function receive(
  request: IncomingMessage,
  { engine }: Services,
  { maxBodyBytes, maxUploadBytes }: CallerLimits,
  uploads: Map<string, Upload>,
): Promise<Map<string, string>> {
  if (Number(request.headers['content-length']) > maxUploadBytes) throw tooLarge('The upload', maxUploadBytes);
  const fields = new Map<string, string>();
  const files: { destroy(error?: Error): unknown }[] = [];
  const writes: Promise<unknown>[] = [];
  let parser: BusboyInstance | undefined;
  try {
    await new Promise((resolve, reject) => {
      const unreadable = (error: unknown): void =>
        reject(badInput(`The multipart request cannot be read: ${messageOf(error)}.`, CONVENTION));
      try {
        parser = Busboy({
          headers: request.headers as BusboyHeaders,
          limits: { fields: 8, fieldSize: maxBodyBytes, files: MAX_FILES },
          fileHwm: 2 ** 20,
        });
      } catch (error) {
        return unreadable(error);
      }
      parser.on('field', (name, value, _, isCut) =>
        isCut ? reject(tooLarge(`The field ${quoted(name)}`, maxBodyBytes)) : fields.set(name, value),
      );
      parser.on('file', (key, content, name) => {
        // A failure of the disk also comes back on the stream that feeds it.
        files.push(content.on('error', (error: Error) => ('syscall' in error ? reject(error) : unreadable(error))));
        if (uploads.has(key)) return reject(badInput(`Two file parts are named ${quoted(key)}.`));
        const upload = new Upload(engine, name || 'upload');
        uploads.set(key, upload);
        writes.push(upload.receive(content).catch(reject));
      });
      parser.on('filesLimit', () =>
        reject(new GadwallError('LIMIT_EXCEEDED', `A request may hold at most ${MAX_FILES} files.`)),
      );
      parser.on('error', unreadable).on('finish', () => void Promise.all(writes).then(resolve));
      let size = 0;
      request.on(
        'data',
        (chunk: Buffer) => (size += chunk.length) > maxUploadBytes && reject(tooLarge('The upload', maxUploadBytes)),
      );
      request.once('error', () => reject(callerLeft())).pipe(parser);
    });
    return fields;
  } catch (error) {
    request.unpipe(parser).resume();
    for (const file of files) file.destroy();
    await Promise.all(writes);
    throw error;
  }
}
