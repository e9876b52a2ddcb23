import * as zstd from '@bokuweb/zstd-wasm';
import { compressionRegistry, CompressionType, RecordBatchReader, type RecordBatch } from 'apache-arrow';
import { decompressFrameSync } from 'lz4-napi';

await zstd.init();

// The registry is the process's own, so an encoder that someone else put there is kept.
for (const [type, decode] of [
  [CompressionType.LZ4_FRAME, (bytes: Uint8Array) => decompressFrameSync(bytes as Buffer)],
  [CompressionType.ZSTD, (bytes: Uint8Array) => zstd.decompress(bytes)],
] as const) {
  compressionRegistry.set(type, { ...compressionRegistry.get(type), decode });
}

/** Decodes a record batch that came apart from its schema, as Storage Read sends them. */
export function decodeArrow(schemaBytes: Uint8Array, batchBytes: Uint8Array): RecordBatch {
  const [batch] = RecordBatchReader.from([firstMessage(aligned(schemaBytes)), aligned(batchBytes)]).readAll();
  if (!batch) throw new Error('The Arrow message holds no record batch.');
  return batch;
}

/** A schema can come with an end-of-stream marker, after which a reader would ignore the batch. */
function firstMessage(schemaBytes: Uint8Array): Uint8Array {
  const view = new DataView(schemaBytes.buffer, schemaBytes.byteOffset, schemaBytes.byteLength);
  // The length comes after a continuation marker, except in the oldest format.
  const lengthAt = view.getInt32(0, true) === -1 ? 4 : 0;
  return schemaBytes.subarray(0, lengthAt + 4 + view.getInt32(lengthAt, true));
}

/** Typed arrays need aligned bytes, and a protobuf field starts anywhere. */
function aligned(bytes: Uint8Array): Uint8Array {
  return bytes.byteOffset % 8 === 0 ? bytes : new Uint8Array(bytes);
}

export function sizeOf(batch: RecordBatch): number {
  return batch.data.byteLength;
}

/** Gathers batches until they hold `bytes`. No group is empty. */
export async function* inGroups(
  batches: AsyncIterable<RecordBatch> | Iterable<RecordBatch>,
  bytes: number,
): AsyncGenerator<RecordBatch[]> {
  let group: RecordBatch[] = [];
  let size = 0;
  for await (const batch of batches) {
    group.push(batch);
    if ((size += sizeOf(batch)) < bytes) continue;
    yield group;
    [group, size] = [[], 0];
  }
  if (group.length > 0) yield group;
}
