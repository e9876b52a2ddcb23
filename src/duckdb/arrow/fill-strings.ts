import { isUtf8 } from 'node:buffer';
import duckdb, { type Vector } from '@duckdb/node-bindings';
import { DataType, type Data } from 'apache-arrow';
import { ValueError } from '../../plan/values/cell.ts';
import { MAX_INLINE_LENGTH, STRING_SIZE } from '../text-rows.ts';
import {
  checkIntact,
  copyInto,
  isNull,
  markNulls,
  offsetsOf,
  setBit,
  validityBytes,
  type Fill,
  type Validity,
} from './vectors.ts';

/** Strings end to end, and where each starts. */
interface Strings {
  readonly bytes: Uint8Array;
  readonly offsets: Int32Array | Float64Array;
}

const NO_BYTES = new Uint8Array(0);

export function fillStrings(isText: boolean): Fill {
  return (vector, data, validity) => {
    const strings = stringsOf(data, validity);
    if (isText) checkUtf8(strings);
    writeStrings(vector, strings);
    if (data.dictionary?.nullCount) markNulls(vector, dictionaryValidity(data, validity));
  };
}

function checkUtf8({ bytes, offsets }: Strings): void {
  const end = offsets.at(-1) as number;
  let isValid = isUtf8(bytes.subarray(offsets[0], end));
  // The whole can be valid while a row starts in the middle of a character.
  for (let row = 0; (offsets[row] as number) < end; row++) {
    isValid &&= ((bytes[offsets[row] as number] as number) & 0xc0) !== 0x80;
  }
  if (!isValid) throw new ValueError('its text is not UTF-8');
}

/** Takes three native calls for a whole vector, where DuckDB's own way takes one for each row. */
export function writeStrings(vector: Vector, { bytes, offsets }: Strings): void {
  const count = offsets.length - 1;
  const first = offsets[0] as number;
  const source = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const slots = new Uint32Array(count * 4);
  let address: number | undefined;
  for (let row = 0, slot = 0; row < count; row++, slot += 4) {
    const start = offsets[row] as number;
    const length = (offsets[row + 1] as number) - start;
    slots[slot] = length;
    if (length > MAX_INLINE_LENGTH) {
      address ??= copyToVectorHeap(vector, bytes.subarray(first, offsets[count])) - first;
      slots[slot + 1] = source.getUint32(start, true);
      slots[slot + 2] = address + start;
      slots[slot + 3] = (address + start) / 2 ** 32;
    } else {
      let at = 0;
      for (; at + 4 <= length; at += 4) slots[slot + 1 + (at >> 2)] = source.getUint32(start + at, true);
      let rest = 0;
      for (let last = length - 1; last >= at; last--) rest = (rest << 8) | (bytes[start + last] as number);
      if (at < length) slots[slot + 1 + (at >> 2)] = rest;
    }
  }
  copyInto(vector, slots);
}

/** Copies bytes into memory that the vector owns, as one long string, and gives their address. */
function copyToVectorHeap(vector: Vector, bytes: Uint8Array): number {
  duckdb.vector_assign_string_element_len(vector, 0, bytes);
  const slot = Buffer.from(duckdb.vector_get_data(vector, STRING_SIZE));
  const address = Number(slot.readBigUInt64LE(8));
  if (slot.readUInt32LE(0) !== bytes.length || !Number.isSafeInteger(address + bytes.length)) {
    throw new Error('DuckDB did not store a run of strings as expected.');
  }
  return address;
}

function stringsOf(data: Data, validity: Validity): Strings {
  if (data.valueOffsets) return { bytes: data.values, offsets: offsetsOf(data, data.values.length) };
  return joinStrings(data.length, validity, (row) => stringAt(data, row));
}

export function joinStrings(count: number, validity: Validity, bytesAt: (row: number) => Uint8Array): Strings {
  const offsets = new Float64Array(count + 1);
  const pieces = Array.from({ length: count }, (_, row) => {
    const piece = isNull(validity, row) ? NO_BYTES : bytesAt(row);
    offsets[row + 1] = (offsets[row] as number) + piece.length;
    return piece;
  });
  return { bytes: Buffer.concat(pieces), offsets };
}

function stringAt(data: Data, row: number): Uint8Array {
  const { type, values, valueOffsets, stride } = data;
  if (valueOffsets) return checkedSlice(values, Number(valueOffsets[row]), Number(valueOffsets[row + 1]));
  if (DataType.isFixedSizeBinary(type)) return checkedSlice(values, row * stride, (row + 1) * stride);
  if (DataType.isDictionary(type)) return stringAt(...dictionaryEntry(data, row));

  const view = checkedSlice(values, row * STRING_SIZE, (row + 1) * STRING_SIZE);
  const words = new DataView(view.buffer, view.byteOffset, STRING_SIZE);
  const length = words.getInt32(0, true);
  if (length <= MAX_INLINE_LENGTH) return checkedSlice(view, 4, 4 + length);
  const start = words.getInt32(12, true);
  return checkedSlice(data.variadicBuffers[words.getInt32(8, true)] ?? NO_BYTES, start, start + length);
}

/** A row is also NULL where its entry is. */
function dictionaryValidity(data: Data, validity: Validity): Uint8Array {
  const merged = new Uint8Array(validityBytes(data.length));
  for (let row = 0; row < data.length; row++) {
    if (!isNull(validity, row) && data.dictionary?.isValid(Number(data.values[row]))) setBit(merged, row);
  }
  return merged;
}

/** A dictionary that grew during the stream is in several parts. */
function dictionaryEntry({ values, dictionary }: Data, row: number): [part: Data, index: number] {
  let index = Number(values[row]);
  for (const part of dictionary?.data ?? []) {
    if (index < part.length) return [part, index];
    index -= part.length;
  }
  throw new ValueError('a row names an entry that its dictionary lacks');
}

function checkedSlice(bytes: Uint8Array, start: number, end: number): Uint8Array {
  checkIntact(start >= 0 && start <= end && end <= bytes.length);
  return bytes.subarray(start, end);
}
