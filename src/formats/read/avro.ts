import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { pipeline } from 'node:stream';
import { crc32, inflateRaw } from 'node:zlib';
import avro from 'avsc';
import { uncompress } from 'snappyjs';
import { avroMapping, type AvroSchema } from './avro-types.ts';
import { unreadable, type FileRecord, type FileRead, type RecordSource } from './source.ts';
import { bytesAt } from './text.ts';
import { withDecimalTargets } from './typed.ts';

const MAX_BLOCK_BYTES = 2 ** 28;
const BATCH_RECORDS = 1024;
const SYNC_BYTES = 16;
const CHECKSUM_BYTES = 4;

type Done = (error: unknown, block?: Buffer) => void;

const CODECS = {
  null: (block: Buffer, done: Done) => done(null, block),
  deflate: (block: Buffer, done: Done) => inflateRaw(block, { maxOutputLength: MAX_BLOCK_BYTES }, done),
  snappy: (block: Buffer, done: Done) => {
    let bytes: Buffer;
    try {
      bytes = uncompress(block.subarray(0, -CHECKSUM_BYTES), MAX_BLOCK_BYTES);
      if (crc32(bytes) !== block.readUInt32BE(block.length - CHECKSUM_BYTES)) throw new Error('wrong checksum');
    } catch (error) {
      return done(error);
    }
    done(null, bytes);
  },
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
    return { kind: 'typed', keys, fields: withDecimalTargets(type.fields, reading.options), records };
  } catch (error) {
    throw unreadable(reading, 'Avro', error);
  }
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
  const end = await bytesAt(path, Math.max(0, (await stat(path)).size - SYNC_BYTES), SYNC_BYTES);
  if (!header?.sync.equals(end)) throw new Error('it is cut short');
  return header.meta['avro.schema'] as AvroSchema;
}
