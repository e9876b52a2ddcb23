import { createReadStream, createWriteStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { TextDecoder } from 'node:util';
import { createGunzip } from 'node:zlib';
import { badInput, GadwallError, messageOf, quoted } from '../../errors.ts';
import { fileError, MAX_RECORD_LENGTH, type FileRead } from './source.ts';

/** Small, because each look at the start of a file splits a whole chunk. */
const CHUNK_BYTES = 32 * 1024;
const GZIP_CHUNK_BYTES = 256 * 1024;
/** Real data shrinks far less than the 1,000 times that gzip can. */
const MAX_INFLATION = 200;
const ALWAYS_INFLATED_BYTES = 2 ** 30;

export const ENCODING_HINT =
  'Save it as UTF-8, or for CSV set the option csv.encoding. Excel writes CSV in "windows-1252" in Western Europe and the Americas, and Unicode Text in "UTF-16LE".';

export function bytesAt(path: string, start: number, length: number): Promise<Buffer> {
  return buffer(createReadStream(path, { start, end: start + length - 1 }));
}

export async function lastBytes(path: string, length: number): Promise<Buffer> {
  return bytesAt(path, Math.max(0, (await stat(path)).size - length), length);
}

/** The same reading, of a file that is uncompressed UTF-8. */
export async function asPlainText(reading: FileRead): Promise<FileRead> {
  const isGzip = (await bytesAt(reading.path, 0, 2)).toString('hex') === '1f8b';
  const inflated = isGzip ? await inflate(reading) : reading;
  const encoding = reading.options.csv?.encoding;
  if (encoding === undefined || decoderFor(encoding).encoding === 'utf-8') return inflated;
  const path = reading.tempPath();
  await pipeline(textOf(inflated, encoding), createWriteStream(path));
  return { ...reading, path };
}

async function inflate(reading: FileRead): Promise<FileRead> {
  const path = reading.tempPath();
  let room = Math.max(ALWAYS_INFLATED_BYTES, (await stat(reading.path)).size * MAX_INFLATION);
  async function* bounded(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      reading.signal?.throwIfAborted();
      if ((room -= chunk.length) < 0) {
        const message = `${quoted(reading.name)} unpacks to more than ${MAX_INFLATION} times its size.`;
        throw new GadwallError('LIMIT_EXCEEDED', message, { hint: 'Load it uncompressed.' });
      }
      yield chunk;
    }
  }
  try {
    const gunzip = createGunzip({ chunkSize: GZIP_CHUNK_BYTES });
    await pipeline(createReadStream(reading.path), gunzip, bounded, createWriteStream(path));
  } catch (error) {
    if (!String((error as NodeJS.ErrnoException).code).startsWith('Z_')) throw error;
    throw fileError(reading, `is damaged gzip: ${messageOf(error)}`);
  }
  return { ...reading, path };
}

function decoderFor(encoding: string): TextDecoder {
  try {
    return new TextDecoder(encoding, { fatal: true });
  } catch {
    throw badInput(`The option csv.encoding names ${quoted(encoding)}, which Gadwall cannot read.`, ENCODING_HINT);
  }
}

export async function* textOf(reading: FileRead, encoding: string = 'UTF-8'): AsyncGenerator<string> {
  const decoder = decoderFor(encoding);
  const decode = (bytes?: Buffer): string => {
    try {
      return decoder.decode(bytes, { stream: bytes !== undefined });
    } catch {
      throw fileError(reading, `is not text in the encoding ${encoding}`, ENCODING_HINT);
    }
  };
  for await (const bytes of createReadStream(reading.path, { highWaterMark: CHUNK_BYTES })) {
    reading.signal?.throwIfAborted();
    yield decode(bytes as Buffer);
  }
  yield decode();
}

export function lineBreaksIn(text: string): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) count++;
  for (let at = text.indexOf('\r'); at >= 0; at = text.indexOf('\r', at + 1)) count += text[at + 1] === '\n' ? 0 : 1;
  return count;
}

/** Takes whole records from the start of `text`, and gives how much of it they used. */
export type Splitter<T> = (text: string, isLast: boolean, into: T[]) => number;

/** A file's records, in batches. */
export async function* split<T>(reading: FileRead, splitter: Splitter<T>): AsyncGenerator<T[]> {
  let pending = '';
  let unfinished = 0;
  const take = (isLast: boolean): T[] => {
    const batch: T[] = [];
    pending = pending.slice(splitter(pending, isLast, batch));
    unfinished = pending.length;
    if (unfinished <= MAX_RECORD_LENGTH) return batch;
    throw new GadwallError('LIMIT_EXCEEDED', `${quoted(reading.name)} has a record of more than 100 MB.`, {
      hint: 'Look for a quote or bracket that is never closed.',
    });
  };
  for await (const text of textOf(reading)) {
    pending += text;
    // Waiting for twice the text keeps the time for a long record linear.
    if (pending.length >= Math.min(unfinished * 2, MAX_RECORD_LENGTH)) yield take(false);
  }
  yield take(true);
}

export async function firstOf<T>(batches: AsyncIterable<readonly T[]>, count: number): Promise<T[]> {
  const items: T[] = [];
  for await (const batch of batches) {
    items.push(...batch.slice(0, count - items.length));
    if (items.length === count) break;
  }
  return items;
}

export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}
