import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { crc32, inflateRaw } from 'node:zlib';
import * as zstd from '@bokuweb/zstd-wasm';
import avro from 'avsc';
import { LosslessNumber } from 'lossless-json';
import { uncompress } from 'snappyjs';
// oxlint-disable-next-line import/no-unassigned-import -- Starts the ZSTD decoder.
import '../../duckdb/arrow/decode.ts';
import { scalar, type Field } from '../../plan/field.ts';
import { parseDecimal } from '../../plan/values/numbers.ts';
import { avroMapping, type AvroSchema } from './avro-types.ts';
import { unreadable, type FileRecord, type FileRead, type RecordSource } from './source.ts';
import { bytesAt, lastBytes } from './text.ts';
import { asNumeric, withDecimalTargets } from './typed.ts';

const MAX_BLOCK_BYTES = 2 ** 28;
const BATCH_RECORDS = 1024;
const SYNC_BYTES = 16;
const CHECKSUM_BYTES = 4;

type Done = (error: unknown, block?: Buffer) => void;

function codec(unpack: (block: Buffer) => Uint8Array): (block: Buffer, done: Done) => void {
  return (block, done) => {
    let bytes: Uint8Array;
    try {
      bytes = unpack(block);
    } catch (error) {
      return done(error);
    }
    done(null, Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length));
  };
}

const CODECS = {
  null: codec((block) => block),
  deflate: (block: Buffer, done: Done) => inflateRaw(block, { maxOutputLength: MAX_BLOCK_BYTES }, done),
  snappy: codec((block) => {
    const bytes = uncompress(block.subarray(0, -CHECKSUM_BYTES), MAX_BLOCK_BYTES);
    if (crc32(bytes) !== block.readUInt32BE(block.length - CHECKSUM_BYTES)) throw new Error('wrong checksum');
    return bytes;
  }),
  zstandard: codec((block) => {
    // The decoder reserves what a frame's header claims. The size follows the window and the dictionary's id.
    const flags = block[4] ?? 0;
    const at = 5 + (flags & 32 ? 0 : 1) + ([0, 1, 2, 4][flags & 3] as number);
    const size = flags >> 6 === 3 ? block.readBigUInt64LE(at) : flags >> 6 === 2 ? block.readUInt32LE(at) : 0;
    if (size > MAX_BLOCK_BYTES) throw new Error('a block is too large');
    // Java's writer claims no size.
    for (let room = 2 ** 20; ; room *= 16) {
      try {
        return zstd.decompress(block, { defaultHeapSize: room });
      } catch (error) {
        if (room >= MAX_BLOCK_BYTES) throw error;
      }
    }
  }),
};

/** The library's own `long` refuses what a JavaScript number cannot hold. */
const EXACT_LONG = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
  toBuffer: (value: bigint) => Buffer.from(BigInt64Array.of(value).buffer),
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === 'bigint',
  compare: (a: bigint, b: bigint) => Math.sign(Number(a - b)),
});

export async function avroSource(reading: FileRead): Promise<RecordSource> {
  try {
    const schema = await schemaOf(reading);
    const { type, convert } = avroMapping(schema, reading.options.avroUseLogicalTypes ?? true);
    if (type.mode === 'REPEATED' || !type.fields) throw new Error('its rows are not records');
    const keys = type.fields.map((field) => field.name);
    async function* records(): AsyncGenerator<FileRecord[]> {
      let batch: FileRecord[] = [];
      let at = 0;
      try {
        for await (const record of decode(reading.path)) {
          batch.push({ at: ++at, keys, values: Object.values(convert(record) as object) });
          if (batch.length < BATCH_RECORDS) continue;
          reading.signal?.throwIfAborted();
          yield batch;
          batch = [];
        }
      } catch (error) {
        throw unreadable(reading, 'Avro', error);
      }
      yield batch;
    }
    const { decimalTargetTypes } = reading.options;
    const fields = decimalTargetTypes
      ? withDecimalTargets(type.fields, reading.options)
      : await narrowed(type.fields, records);
    const needsConverting =
      (!decimalTargetTypes && fields !== type.fields) ||
      /"duration"|"items":\[?(?:"null",)?\{"type":"array"/.test(JSON.stringify(schema));
    return { kind: 'typed', keys, fields, records, needsConverting };
  } catch (error) {
    throw unreadable(reading, 'Avro', error);
  }
}

/** The fields with NUMERIC for each wide decimal whose values all fit one. */
async function narrowed(
  fields: readonly Field[],
  records: () => AsyncIterable<FileRecord[]>,
): Promise<readonly Field[]> {
  const narrow = fields.map((field) =>
    JSON.stringify(asNumeric(field)) === JSON.stringify(field) ? undefined : asNumeric(field),
  );
  const fits = (value: unknown): boolean => {
    if (!(value instanceof LosslessNumber)) return typeof value !== 'object' || Object.values(value ?? {}).every(fits);
    try {
      return Boolean(parseDecimal(value, scalar('NUMERIC')));
    } catch {
      return false;
    }
  };
  for await (const batch of narrow.some(Boolean) ? records() : [])
    for (const index of narrow.keys())
      if (narrow[index] && !batch.every(({ values }) => fits(values[index]))) narrow[index] = undefined;
  return narrow.some(Boolean) ? fields.map((field, index) => narrow[index] ?? field) : fields;
}

/** A type hook that makes every `long` a bigint. */
export function exactLongs(schema: avro.Schema): avro.Type | undefined {
  return schema === 'long' || (schema as { type?: unknown } | null)?.type === 'long' ? EXACT_LONG : undefined;
}

function decode(path: string): avro.streams.BlockDecoder {
  const parseHook = (schema: avro.Schema): avro.Type =>
    avro.Type.forSchema(schema, { wrapUnions: true, omitRecordMethods: true, typeHook: exactLongs });
  // A failure reaches whoever reads the decoder.
  return pipeline(createReadStream(path), new avro.streams.BlockDecoder({ codecs: CODECS, parseHook }), () => {});
}

async function schemaOf({ path }: FileRead): Promise<AvroSchema> {
  if ((await bytesAt(path, 0, 4)).toString() !== 'Obj\x01') throw new Error('it does not start as one');
  const header = avro.extractFileHeader(path) as { meta: Record<string, unknown>; sync: Buffer } | null;
  // The decoder ends quietly at a block that is cut short.
  const end = await lastBytes(path, SYNC_BYTES);
  if (!header?.sync.equals(end)) throw new Error('it is cut short');
  return header.meta['avro.schema'] as AvroSchema;
}
