import type { TextRows } from '../../duckdb/text-rows.ts';
import type { Shape } from '../../plan/shape.ts';
import { RawJson } from './raw-json.ts';

/** A piece of one item of a list: fixed JSON text, the row in one of its shapes, or the row's cursor. */
export type ListItemPart = Buffer | number | 'cursor';

const [QUOTE, BACKSLASH, OPEN, CLOSE] = Buffer.from('"\\{}');

/** One shape that holds each of `shapes`, so that one execution writes them all. */
export function joinedShape(shapes: readonly Shape[]): Shape {
  return shapes.length === 1 ? (shapes[0] as Shape) : shapes.map((shape) => ({ kind: 'object', key: '', shape }));
}

/** Rows that were written in a `joinedShape`, to be laid out as lists. */
export class RowLists {
  readonly #rows: TextRows;
  readonly #shapes: number;
  #bounds: Uint32Array | undefined;

  constructor(rows: TextRows, shapes: number) {
    this.#rows = rows;
    this.#shapes = shapes;
  }

  /** An array with one item, made of `pieces`, for each row. */
  list(pieces: readonly ListItemPart[], cursorAt?: (row: number) => string): RawJson {
    const { count } = this.#rows;
    if (count === 0 || (this.#shapes === 1 && pieces.length === 1 && pieces[0] === 0))
      return RawJson.arrayOf(this.#rows);
    const parts: Uint8Array[] = [];
    const comma = Buffer.from(',');
    for (let row = 0; row < count; row++) {
      parts.push(row === 0 ? Buffer.from('[') : comma);
      for (const piece of pieces) {
        if (typeof piece !== 'number') parts.push(piece === 'cursor' ? Buffer.from(`"${cursorAt?.(row)}"`) : piece);
        else parts.push(this.#bytesOf(row, piece));
      }
    }
    parts.push(Buffer.from(']'));
    return new RawJson([Buffer.concat(parts)]);
  }

  /** One row in one of its shapes. */
  item(row: number, shape: number): RawJson {
    return new RawJson([this.#bytesOf(row, shape)]);
  }

  #bytesOf(row: number, shape: number): Uint8Array {
    const bounds = (this.#bounds ??= this.#findBounds());
    const at = (row * this.#shapes + shape) * 2;
    return this.#rows.bytes.subarray(bounds[at], bounds[at + 1]);
  }

  /** Where each row's object of each shape starts and ends. */
  #findBounds(): Uint32Array {
    const { bytes, ends, count } = this.#rows;
    const bounds = new Uint32Array(count * this.#shapes * 2);
    if (this.#shapes === 1) {
      for (let row = 0; row < count; row++) bounds.set([ends[row - 1] ?? 0, (ends[row] as number) - 1], row * 2);
      return bounds;
    }
    for (let at = 0, depth = 0, found = 0; at < bytes.length; at++) {
      const byte = bytes[at];
      if (byte === QUOTE)
        for (at++; at < bytes.length && bytes[at] !== QUOTE; at++) at += bytes[at] === BACKSLASH ? 1 : 0;
      else if (byte === OPEN && ++depth === 2) bounds[found++] = at;
      else if (byte === CLOSE && depth-- === 2) bounds[found++] = at + 1;
    }
    return bounds;
  }
}
