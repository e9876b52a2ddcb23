import duckdb, { type Vector } from '@duckdb/node-bindings';
import { DataType, makeData, type Data, type Decimal, type Field as ArrowField, type List } from 'apache-arrow';
import { ValueError } from '../../plan/values/cell.ts';
import { bitAt, isNull, setBit, validityBytes, writeDecimal256, type Validity } from './vectors.ts';
import { readStrings, STRING_SIZE } from '../text-rows.ts';

/** The rows to take from a vector of `size`: those in `picked`, or else all. */
interface SelectionVector {
  readonly size: number;
  readonly picked?: Uint32Array;
}

/** Copies a DuckDB vector, which holds the layout closest to `type`, into Arrow buffers. */
export function readVector(vector: Vector, type: DataType, selection: SelectionVector): Data {
  const length = selection.picked?.length ?? selection.size;
  const nullBitmap = readValidity(vector, selection);
  const shared = { length, nullBitmap };
  const slots = (width: number): Uint8Array<ArrayBuffer> => readSlots(vector, width, selection, nullBitmap);

  if (DataType.isStruct(type)) {
    const read = (member: ArrowField, index: number): Data =>
      readVector(duckdb.struct_vector_get_child(vector, index), member.type, selection);
    return makeData({ ...shared, type, children: type.children.map(read) });
  }
  if (DataType.isList(type)) return makeData({ ...shared, type, ...readList(vector, type, slots(16)) });
  if (DataType.isUtf8(type)) return makeData({ ...shared, type, ...readStrings(slots(STRING_SIZE)) });
  if (DataType.isBinary(type)) return makeData({ ...shared, type, ...readStrings(slots(STRING_SIZE)) });
  if (DataType.isBool(type)) return makeData({ ...shared, type, data: packBits(slots(1)) });
  if (DataType.isInterval(type)) return makeData({ ...shared, type, data: withNanoseconds(slots(16)) });
  if (DataType.isDecimal(type)) {
    const data = type.bitWidth === 256 ? parseDecimals(slots(STRING_SIZE), type) : slots(16);
    return makeData({ ...shared, type, data });
  }
  return makeData({ ...shared, type, data: slots(DataType.isDate(type) ? 4 : 8) } as Parameters<typeof makeData>[0]);
}

function readValidity(vector: Vector, { size, picked }: SelectionVector): Validity {
  const bits: Uint8Array | null = size > 0 ? duckdb.vector_get_validity(vector, validityBytes(size)) : null;
  if (!bits) return undefined;
  const validity = new Uint8Array(validityBytes(picked?.length ?? size));
  for (let row = 0; row < (picked?.length ?? size); row++) if (bitAt(bits, picked?.[row] ?? row)) setBit(validity, row);
  return validity;
}

/** The slot of a NULL is zeroed: DuckDB leaves in it whatever that memory held before. */
function readSlots(
  vector: Vector,
  width: number,
  { size, picked }: SelectionVector,
  validity: Validity,
): Uint8Array<ArrayBuffer> {
  const count = picked?.length ?? size;
  const slots = new Uint8Array(count * width);
  if (count === 0) return slots;
  const source = duckdb.vector_get_data(vector, size * width);
  if (picked) picked.forEach((from, row) => slots.set(source.subarray(from * width, (from + 1) * width), row * width));
  else slots.set(source);
  for (let row = 0; validity && row < count; row++) {
    if (isNull(validity, row)) for (let at = row * width; at < (row + 1) * width; at++) slots[at] = 0;
  }
  return slots;
}

/** DuckDB's lists may overlap or leave gaps, where Arrow's follow one another. */
function readList(vector: Vector, type: List, slots: Uint8Array): { valueOffsets: Int32Array; child: Data } {
  const entries = new Uint32Array(slots.buffer);
  const valueOffsets = new Int32Array(entries.length / 4 + 1);
  let total = 0;
  let inOrder = true;
  for (let row = 0; row * 4 < entries.length; row++) {
    const length = entries[row * 4 + 2] as number;
    inOrder &&= length === 0 || entries[row * 4] === total;
    valueOffsets[row + 1] = total += length;
  }
  let selection: SelectionVector = { size: total };
  if (!inOrder) {
    const picked = new Uint32Array(total);
    for (let row = 0, at = 0; at < total; row++) {
      for (let from = entries[row * 4] as number; at < (valueOffsets[row + 1] as number);) picked[at++] = from++;
    }
    selection = { size: duckdb.list_vector_get_size(vector), picked };
  }
  return { valueOffsets, child: readVector(duckdb.list_vector_get_child(vector), type.valueType, selection) };
}

function packBits(bytes: Uint8Array): Uint8Array {
  const bits = new Uint8Array(validityBytes(bytes.length));
  for (let row = 0; row < bytes.length; row++) if (bytes[row]) setBit(bits, row);
  return bits;
}

function withNanoseconds(intervals: Uint8Array): Int32Array {
  const longs = new BigInt64Array(intervals.buffer);
  for (let at = 1; at < longs.length; at += 2) {
    const nanos = (longs[at] as bigint) * 1000n;
    longs[at] = nanos;
    if (longs[at] !== nanos) throw new ValueError('an interval has more than 2,562,047 hours', 'Use another format.');
  }
  return new Int32Array(intervals.buffer);
}

function parseDecimals(slots: Uint8Array, { scale }: Decimal): Uint32Array {
  const { data, valueOffsets } = readStrings(slots);
  const longs = new BigUint64Array((valueOffsets.length - 1) * 4);
  for (let row = 0; row * 4 < longs.length; row++) {
    writeDecimal256(data.toString('latin1', valueOffsets[row], valueOffsets[row + 1]), scale, longs, row * 4);
  }
  return new Uint32Array(longs.buffer);
}
