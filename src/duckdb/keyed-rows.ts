import type { DuckDBDataChunk } from '@duckdb/node-api';
import duckdb from '@duckdb/node-bindings';
import type { Cell } from '../plan/values/cell.ts';
import { TextRows } from './text-rows.ts';

/** Rows in the order of an INT64 key. */
export class KeyedRows {
  readonly rows: TextRows;
  readonly #keys: BigInt64Array;

  private constructor(rows: TextRows, keys: BigInt64Array) {
    this.rows = rows;
    this.#keys = keys;
  }

  /** Rows mostly lie in the order of their key already. DuckDB's sort would not notice, and adds a third to a page. */
  static sorted(rows: TextRows, keyChunks: readonly Uint8Array[]): KeyedRows {
    const keys = new BigInt64Array(rows.count);
    const bytes = new Uint8Array(keys.buffer);
    keyChunks.reduce((at, chunk) => (bytes.set(chunk, at), at + chunk.length), 0);
    let row = 1;
    while (row < keys.length && (keys[row - 1] as bigint) <= (keys[row] as bigint)) row++;
    if (row >= keys.length) return new KeyedRows(rows, keys);
    const order = Uint32Array.from(keys.keys()).sort((a, b) => ((keys[a] as bigint) < (keys[b] as bigint) ? -1 : 1));
    return new KeyedRows(rows.pick(order), keys.sort());
  }

  /** A copy of a BIGINT column that holds no NULL. */
  static keysOf(chunk: DuckDBDataChunk, column: number): Uint8Array {
    const vector = duckdb.data_chunk_get_vector(chunk.chunk, column);
    return new Uint8Array(duckdb.vector_get_data(vector, chunk.rowCount * BigInt64Array.BYTES_PER_ELEMENT));
  }

  sortKeysAt(row: number): Cell[] {
    return [String(this.#keys[row])];
  }

  /** Both bounds are inclusive. */
  between(from: bigint, to: bigint): KeyedRows {
    const [start, end] = [this.#firstRowFrom(from), this.#firstRowFrom(to + 1n)];
    return new KeyedRows(this.rows.slice(start, end), this.#keys.subarray(start, end));
  }

  #firstRowFrom(key: bigint): number {
    let [low, high] = [0, this.#keys.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.#keys[middle] as bigint) < key) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
