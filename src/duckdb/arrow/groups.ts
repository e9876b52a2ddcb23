import type { RecordBatch } from 'apache-arrow';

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
