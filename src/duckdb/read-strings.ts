import duckdb from '@duckdb/node-bindings';
import { ValueError } from '../plan/values/cell.ts';

/** DuckDB's string: a length, then either up to 12 bytes in place or a 4-byte prefix and a pointer. */
export const STRING_SIZE = 16;
export const MAX_INLINE_LENGTH = 12;
const MAX_OFFSET = 2 ** 31 - 1;

/** Lays DuckDB's strings end to end. `slots` holds their 16-byte forms, zeroed for NULL. Their vector must be alive. */
export function readStrings(slots: Uint8Array): { data: Buffer; valueOffsets: Int32Array } {
  const count = slots.length / STRING_SIZE;
  const words = new Uint32Array(slots.buffer, slots.byteOffset, count * 4);
  const valueOffsets = new Int32Array(count + 1);
  const start = (row: number): number => valueOffsets[row] as number;
  const address = (row: number): number => (words[row * 4 + 2] as number) + (words[row * 4 + 3] as number) * 2 ** 32;
  const length = (row: number): number => start(row + 1) - start(row);
  let size = 0;
  for (let row = 0; row < count; row++) {
    valueOffsets[row + 1] = size += words[row * 4] as number;
  }
  if (size > MAX_OFFSET) throw new ValueError('its values are too long', 'Use another format.');

  const data = Buffer.allocUnsafe(size);
  const long: number[] = [];
  for (let row = 0; row < count; row++) {
    if (length(row) > MAX_INLINE_LENGTH) long.push(row);
    else {
      for (let at = start(row), from = row * STRING_SIZE + 4; at < start(row + 1);)
        data[at++] = slots[from++] as number;
    }
  }
  // Long strings mostly lie end to end, so a whole run of them takes one native call.
  for (let next = 0; next < long.length;) {
    const first = long[next] as number;
    let [last, runLength] = [next, 0];
    while (last < long.length && address(long[last] as number) === address(first) + runLength) {
      runLength += length(long[last++] as number);
    }
    const pointerAt = slots.byteOffset + first * STRING_SIZE + 8;
    const run = duckdb.get_data_from_pointer(slots.buffer as ArrayBuffer, pointerAt, runLength);
    for (let from = 0; next < last;) {
      const at = start(long[next] as number);
      let end = at;
      while (next < last && start(long[next] as number) === end) end += length(long[next++] as number);
      data.set(run.subarray(from, (from += end - at)), at);
    }
  }
  return { data, valueOffsets };
}
