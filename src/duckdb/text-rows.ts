import type { DuckDBDataChunk } from '@duckdb/node-api';
import duckdb from '@duckdb/node-bindings';
import { readStrings, STRING_SIZE } from './read-strings.ts';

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

  /** A copy with the rows in another order, which names each row once. */
  pick(order: Uint32Array): TextRows {
    const bytes = Buffer.allocUnsafe(this.bytes.length);
    let at = 0;
    const ends = order.map((row) => (at += this.bytes.copy(bytes, at, this.ends[row - 1] ?? 0, this.ends[row])));
    return new TextRows(bytes, ends);
  }

  /** One row's text, without its one-byte separator. */
  text(row: number): string {
    return this.bytes.toString('utf8', this.ends[row - 1] ?? 0, (this.ends[row] ?? 0) - 1);
  }
}
