import type { Snapshots } from '../../duckdb/reader/snapshots.ts';
import { jsonRows } from '../../duckdb/json-rows.ts';
import { TextRows } from '../../duckdb/text-rows.ts';
import { badInput } from '../../errors.ts';
import type { Field } from '../../plan/field.ts';
import { pageSize, type OpenStream, type Read } from '../reads/read.ts';

export interface RowBatch {
  readonly fields: readonly Field[];
  readonly rows: TextRows;
  readonly offset: number;
  readonly estimatedTotal?: number;
  readonly last: boolean;
}

const DEFAULT_BATCH_SIZE = 5000;
/** A batch of long rows is cut short here, whatever its size in rows. */
const MAX_BATCH_BYTES = 32 * 2 ** 20;

/** The whole result in batches, each read only when the one before has been taken. Only a complete result has a `last`. */
export async function batchesOf(read: Read, batchSize: number | null | undefined): Promise<AsyncGenerator<RowBatch>> {
  const { limits } = read.scope.access;
  const size = pageSize(batchSize ?? Math.min(DEFAULT_BATCH_SIZE, limits.maxPageSize), limits, 'batchSize');
  if (size === 0) throw badInput('batchSize must be at least 1.');
  // The other half is room for what else the operation selects.
  const maxBytes = Math.min(MAX_BATCH_BYTES, limits.maxResponseBytes / 2);
  const open = await read.stream();
  return regroup(open, rowsOf(open, read.scope.services.snapshots), size, maxBytes);
}

async function* rowsOf({ plan, stream, call }: OpenStream, snapshots: Snapshots): AsyncGenerator<TextRows> {
  const shape = plan.kind === 'select' ? plan.shape : undefined;
  for await (const part of stream.parts) {
    yield* snapshots.buffered(part, (signal) => jsonRows([part], ',', { shape, signal }), call.signal);
  }
}

async function* regroup(
  { stream, call }: OpenStream,
  source: AsyncIterable<TextRows>,
  size: number,
  maxBytes: number,
): AsyncGenerator<RowBatch> {
  const { fields, estimatedRows: estimatedTotal } = stream;
  let held: TextRows[] = [];
  let heldRows = 0;
  let heldBytes = 0;
  let offset = 0;
  try {
    for await (const rows of source) {
      for (let start = 0; start < rows.count;) {
        let part = rows.slice(start, start + (size - heldRows || size));
        while (part.bytes.length > maxBytes && part.count > 1) part = part.slice(0, Math.ceil(part.count / 2));
        // A full batch waits until a further row shows that it is not the last.
        if (heldRows === size || (heldRows > 0 && heldBytes + part.bytes.length > maxBytes)) {
          yield { fields, rows: TextRows.concat(held), offset, estimatedTotal, last: false };
          call.signal.throwIfAborted();
          offset += heldRows;
          [held, heldRows, heldBytes] = [[], 0, 0];
        }
        held.push(part);
        heldRows += part.count;
        heldBytes += part.bytes.length;
        start += part.count;
      }
    }
    call.signal.throwIfAborted();
    yield { fields, rows: TextRows.concat(held), offset, estimatedTotal: offset + heldRows, last: true };
  } finally {
    call.cancel();
  }
}
