import duckdb, { type Vector } from '@duckdb/node-bindings';
import type { Data } from 'apache-arrow';
import { ValueError } from '../../plan/values/cell.ts';

/** A bit for each row, set where it has a value. Both formats lay it out alike. Absent where no row is NULL. */
export type Validity = Uint8Array | undefined;

/** Fills a DuckDB vector with all of `data`. */
export type Fill = (vector: Vector, data: Data, validity: Validity) => void;

export function bitAt(bits: Uint8Array, index: number): number {
  return ((bits[index >> 3] as number) >> (index & 7)) & 1;
}

export function setBit(bits: Uint8Array, index: number): void {
  bits[index >> 3] = (bits[index >> 3] as number) | (1 << (index & 7));
}

export function isNull(validity: Validity, row: number): boolean {
  return validity !== undefined && bitAt(validity, row) === 0;
}

/** DuckDB reads and writes validity in 64-bit words. */
export function validityBytes(rows: number): number {
  return Math.ceil(rows / 64) * 8;
}

/** A file's own lengths and offsets are checked before they reach native memory. */
export function checkIntact(isIntact: boolean): void {
  if (!isIntact) throw new ValueError('its Arrow buffers are damaged');
}

/** DuckDB needs the members of a NULL struct to be NULL too, so `parent` is merged in. */
export function fillVector(vector: Vector, data: Data, fill: Fill, parent?: Validity): void {
  if (data.length === 0) return;
  const validity = data.nullCount > 0 ? validityOf(data, parent) : parent;
  if (validity) markNulls(vector, validity);
  fill(vector, data, validity);
}

export function markNulls(vector: Vector, validity: Uint8Array): void {
  duckdb.vector_ensure_validity_writable(vector);
  duckdb.copy_data_to_vector_validity(vector, 0, validity.buffer as ArrayBuffer, 0, validity.length);
}

function validityOf({ nullBitmap, offset, length }: Data, parent: Validity): Uint8Array {
  const validity = new Uint8Array(validityBytes(length));
  if (!nullBitmap) return validity;
  for (let at = 0, from = offset >> 3; at < validity.length; at++, from++) {
    const pair = (nullBitmap[from] ?? 0) | ((nullBitmap[from + 1] ?? 0) << 8);
    validity[at] = (pair >> (offset & 7)) & (parent?.[at] ?? 0xff);
  }
  return validity;
}

export function copyInto(vector: Vector, source: ArrayBufferView): void {
  duckdb.copy_data_to_vector(vector, 0, source.buffer as ArrayBuffer, source.byteOffset, source.byteLength);
}

/** Where each row of a list or string column starts, and where the last ends, all within `limit`. */
export function offsetsOf({ valueOffsets, length }: Data, limit: number): Int32Array | Float64Array {
  const given = valueOffsets.subarray(0, length + 1);
  const offsets = given instanceof Int32Array ? given : Float64Array.from(given, Number);
  let ascending = offsets.length > length && (offsets[0] as number) >= 0;
  for (let row = 0; row < length; row++) ascending &&= (offsets[row] as number) <= (offsets[row + 1] as number);
  checkIntact(ascending && (offsets[length] as number) <= limit);
  return offsets;
}

// Arrow's decimal is a little-endian two's complement integer, in units of 10^-scale.

const ZERO = '0'.charCodeAt(0);

/** The one spelling of the decimal in `count` 32-bit words from `start`. */
export function decimalText(words: Int32Array | Uint32Array, start: number, count: number, scale: number): string {
  let units = 0n;
  for (let at = start + count - 1; at >= start; at--) units = (units << 32n) | BigInt((words[at] as number) >>> 0);
  units = BigInt.asIntN(count * 32, units);
  const digits = String(units < 0n ? -units : units).padStart(scale + 1, '0');
  const point = digits.length - scale;
  let end = digits.length;
  while (end > point && digits.charCodeAt(end - 1) === ZERO) end--;
  return `${units < 0n ? '-' : ''}${digits.slice(0, point)}${end > point ? `.${digits.slice(point, end)}` : ''}`;
}

/** Writes a decimal's text, which has no more than `scale` fraction digits, as four 64-bit words from `start`. */
export function writeDecimal256(text: string, scale: number, longs: BigUint64Array, start: number): void {
  const [whole = '', fraction = ''] = text.split('.');
  let units = BigInt(whole + fraction.padEnd(scale, '0'));
  if (BigInt.asIntN(256, units) !== units)
    throw new ValueError('a number is outside the range of BIGNUMERIC', 'Cast it to text.');
  for (let at = start; at < start + 4; at++, units >>= 64n) longs[at] = units;
}
