import type { DuckDBDataChunk } from '@duckdb/node-api';
import duckdb from '@duckdb/node-bindings';
import { ValueError } from '../plan/values/cell.ts';

/** Rows as DuckDB wrote them: one run of UTF-8, each row closed by its separator. */
export class TextRows {
  static readonly EMPTY = new TextRows(Buffer.alloc(0), new Uint32Array(0));
  readonly bytes: Buffer;
  /** Where in `bytes` each row ends. */
  readonly ends: Uint32Array;

  constructor(bytes: Buffer, ends: Uint32Array) {
    this.bytes = bytes;
    this.ends = ends;
  }

  /** Copies out a VARCHAR column that holds no NULL. */
  static fromChunk(chunk: DuckDBDataChunk, column: number): TextRows {
    const vector = duckdb.data_chunk_get_vector(chunk.chunk, column);
    const { data, valueOffsets } = readStrings(duckdb.vector_get_data(vector, chunk.rowCount * STRING_SIZE));
    return new TextRows(data, new Uint32Array(valueOffsets.buffer, 4));
  }

  static concat(parts: readonly TextRows[]): TextRows {
    if (parts.length <= 1) return parts[0] ?? TextRows.EMPTY;
    const ends = new Uint32Array(parts.reduce((sum, part) => sum + part.count, 0));
    let row = 0;
    let offset = 0;
    for (const part of parts) {
      for (let index = 0; index < part.count; index++) ends[row++] = offset + (part.ends[index] as number);
      offset += part.bytes.length;
    }
    return new TextRows(Buffer.concat(parts.map((part) => part.bytes)), ends);
  }

  get count(): number {
    return this.ends.length;
  }

  slice(start: number, end: number = this.count): TextRows {
    if (start === 0 && end >= this.count) return this;
    const ends = this.ends.subarray(start, end);
    if (ends.length === 0) return TextRows.EMPTY;
    const offset = this.ends[start - 1] ?? 0;
    return new TextRows(this.bytes.subarray(offset, ends.at(-1)), offset === 0 ? ends : ends.map((at) => at - offset));
  }

  /** These rows, in this order. */
  pick(rows: readonly number[]): TextRows {
    const [first = 0] = rows;
    if (rows.every((row, index) => row === first + index)) return this.slice(first, first + rows.length);
    let size = 0;
    const ends = Uint32Array.from(rows, (row) => (size += (this.ends[row] as number) - (this.ends[row - 1] ?? 0)));
    const bytes = Buffer.allocUnsafe(size);
    rows.forEach((row, index) => this.bytes.copy(bytes, ends[index - 1] ?? 0, this.ends[row - 1] ?? 0, this.ends[row]));
    return new TextRows(bytes, ends);
  }

  /** One row's text, without its one-byte separator. */
  text(row: number): string {
    return this.bytes.toString('utf8', this.ends[row - 1] ?? 0, (this.ends[row] ?? 0) - 1);
  }
}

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
