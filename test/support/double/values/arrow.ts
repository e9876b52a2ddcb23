import * as zstd from '@bokuweb/zstd-wasm';
import * as arrow from 'apache-arrow';
import lz4 from 'lz4-napi';
import { beyondDouble } from '../errors.ts';
import type { Cell } from './cells.ts';
import { elementOf, isRepeated, membersOf, type Field } from './fields.ts';
import { listRows, partFinder, type Rows } from './rows.ts';
import { DECIMAL_SCALE } from './scalars.ts';

const { MICROSECOND } = arrow.TimeUnit;
const END_OF_STREAM_BYTES = 8;

const TYPES: Record<string, arrow.DataType> = {
  INTEGER: new arrow.Int64(),
  FLOAT: new arrow.Float64(),
  BOOLEAN: new arrow.Bool(),
  BYTES: new arrow.Binary(),
  DATE: new arrow.DateDay(),
  TIME: new arrow.TimeMicrosecond(),
  DATETIME: new arrow.Timestamp(MICROSECOND),
  TIMESTAMP: new arrow.Timestamp(MICROSECOND, 'UTC'),
  INTERVAL: new arrow.IntervalMonthDayNano(),
};

const extension = (name: string) => ({ 'ARROW:extension:name': `google:sqlType:${name}` });
const METADATA: Record<string, Record<string, string>> = {
  DATETIME: extension('datetime'),
  GEOGRAPHY: { ...extension('geography'), 'ARROW:extension:metadata': '{"encoding": "WKT"}' },
  JSON: extension('json'),
  INTERVAL: extension('interval'),
  RANGE: { 'google:sqlType': 'range' },
};

function arrowType(field: Field): arrow.DataType {
  if (isRepeated(field)) return new arrow.List(arrowField({ ...field, name: 'item', mode: 'NULLABLE' }));
  const members = membersOf(field);
  if (members) return new arrow.Struct(members.map(arrowField));
  if (!DECIMAL_SCALE[field.type]) return TYPES[field.type] ?? new arrow.Utf8();
  const [precision, bits] = field.type === 'NUMERIC' ? [38, 128] : [76, 256];
  const scale = field.precision ? Number(field.scale ?? 0) : DECIMAL_SCALE[field.type]!;
  return new arrow.Decimal(scale, Number(field.precision ?? precision), bits);
}

function arrowField(field: Field): arrow.Field {
  const metadata = new Map(Object.entries(METADATA[field.type] ?? {}));
  return new arrow.Field(field.name, arrowType(field), (field.mode ?? 'NULLABLE') === 'NULLABLE', metadata);
}

function offsetsOf(lengths: number[]): Int32Array {
  const offsets = new Int32Array(lengths.length + 1);
  lengths.forEach((length, index) => (offsets[index + 1] = offsets[index]! + length));
  return offsets;
}

function intervalWords({ months, days, micros }: Cell): number[] {
  const nanos = micros * 1000n;
  if (BigInt.asIntN(64, nanos) !== nanos) throw beyondDouble('put an interval of over 292 years of time into Arrow');
  return [months, days, Number(BigInt.asIntN(32, nanos)), Number(nanos >> 32n)];
}

// Arrow's own builders go through floats for times, so the buffers are written here.
function buffersOf(field: Field, type: any, cells: Cell[]): object {
  if (isRepeated(field)) {
    const lists = cells.map((cell) => cell ?? []);
    const child = column(elementOf(field), type.valueType, lists.flat());
    return { valueOffsets: offsetsOf(lists.map((list) => list.length)), child };
  }
  const members = membersOf(field);
  if (members) {
    const memberCells = (i: number) => cells.map((cell) => cell && cell[i]);
    return { children: members.map((member, i) => column(member, type.children[i].type, memberCells(i))) };
  }
  if (arrow.DataType.isBool(type)) return { data: arrow.util.packBools(cells) };
  if (arrow.DataType.isInterval(type)) {
    return { data: Int32Array.from(cells.flatMap((cell) => (cell ? intervalWords(cell) : [0, 0, 0, 0]))) };
  }
  if (arrow.DataType.isDecimal(type)) {
    const divisor = 10n ** BigInt(DECIMAL_SCALE[field.type]! - type.scale);
    const shifts = Array.from({ length: type.bitWidth / 64 }, (_, word) => BigInt(word * 64));
    const words = BigInt64Array.from(cells.flatMap((cell) => shifts.map((shift) => ((cell ?? 0n) / divisor) >> shift)));
    return { data: new Uint32Array(words.buffer) };
  }
  if (arrow.DataType.isUtf8(type) || arrow.DataType.isBinary(type)) {
    const values = cells.map((cell) => Buffer.from(cell ?? ''));
    return {
      valueOffsets: offsetsOf(values.map((value) => value.length)),
      data: new Uint8Array(Buffer.concat(values)),
    };
  }
  const zero = type.ArrayType === BigInt64Array ? 0n : 0;
  return { data: type.ArrayType.from(cells, (cell: Cell) => cell ?? zero) };
}

function column(field: Field, type: any, cells: Cell[]): arrow.Data {
  const valid = cells.map((cell) => cell !== null || isRepeated(field));
  const nullCount = valid.filter((flag) => !flag).length;
  const nullBitmap = nullCount > 0 ? arrow.util.packBools(valid) : undefined;
  return arrow.makeData({ type, length: cells.length, nullCount, nullBitmap, ...buffersOf(field, type, cells) });
}

const ENCODERS: Record<string, (bytes: Uint8Array) => Uint8Array> = {
  LZ4_FRAME: (bytes) => lz4.compressFrameSync(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)),
  ZSTD: (bytes) => zstd.compress(bytes, 1),
};

/** The gateway's module starts the ZSTD library. A second start in the same process would corrupt its memory. */
export const loadCodecs = async (): Promise<void> => void (await import('../../../../src/duckdb/arrow/decode.ts'));

/** Arrow's codec registry is global. It is restored at once, so that the code under test gains no codec from here. */
function writeStream(table: arrow.Table, compression = ''): Uint8Array {
  const encode = ENCODERS[compression];
  if (!encode) return arrow.tableToIPC(table, 'stream');
  const compressionType = arrow.CompressionType[compression as 'ZSTD'];
  const previous = arrow.compressionRegistry.get(compressionType);
  arrow.compressionRegistry.set(compressionType, { encode });
  try {
    return arrow.RecordBatchStreamWriter.writeAll(table, { compressionType }).toUint8Array(true);
  } finally {
    arrow.compressionRegistry.set(compressionType, previous!);
  }
}

function partEncoder(rows: Rows, compression?: string) {
  const schema = new arrow.Schema(rows.fields.map(arrowField));
  const emptyStream = writeStream(new arrow.Table(schema));
  const schemaBytes = emptyStream.subarray(0, 8 + Buffer.from(emptyStream).readInt32LE(4));
  const ids = rows.fields.flatMap((field, index) => (rows.replay?.idColumns.includes(field.name) ? index : []));
  let period: { children: arrow.Data[]; bytes?: Uint8Array } | undefined;

  function columns(start: number, end: number): arrow.Data[] {
    const cells = listRows(rows, start, end);
    return rows.fields.map((field, i) =>
      column(
        field,
        schema.fields[i]!.type,
        cells.map((row) => row[i]),
      ),
    );
  }

  function encode(children: arrow.Data[], length: number): Uint8Array {
    const data = arrow.makeData({ type: new arrow.Struct(schema.fields), length, nullCount: 0, children });
    const stream = writeStream(new arrow.Table(new arrow.RecordBatch(schema, data)), compression);
    return stream.subarray(schemaBytes.length, -END_OF_STREAM_BYTES);
  }

  function batch(start: number, end: number): Uint8Array {
    const length = end - start;
    if (length !== rows.replay?.period || start % length !== 0) return encode(columns(start, end), length);
    period ??= { children: columns(start, end) };
    if (ids.length === 0) return (period.bytes ??= encode(period.children, length));
    const data = new BigInt64Array(length);
    for (let i = 0, id = rows.row(start)[ids[0]!]; i < length; i++) data[i] = id++;
    const running = arrow.makeData({ type: new arrow.Int64(), data });
    return encode(
      period.children.map((child, index) => (ids.includes(index) ? running : child)),
      length,
    );
  }

  return { schema: schemaBytes, batch };
}

const MAX_KEPT_ENCODERS = 16;

/** Writes the schema and ranges of rows as separate IPC messages, as Storage Read sends them. */
export function arrowEncoder(rows: Rows, batchRows: number, compression?: string) {
  const parts = rows.parts?.some((part) => part.replay) ? rows.parts : [rows];
  const find = partFinder(parts);
  const encoders = new Map<Rows, ReturnType<typeof partEncoder>>();
  return {
    schema: partEncoder(rows, compression).schema,

    /** Where the batch that holds a row ends. A batch of generated rows is one period of one part. */
    batchEnd(index: number): number {
      const { part, start } = find(index);
      const size = part.replay?.period ?? batchRows;
      return Math.min(start + part.count, index - ((index - start) % size) + size);
    },

    batch(from: number, to: number): Uint8Array {
      const { part, start } = find(from);
      if (!encoders.has(part)) encoders.set(part, partEncoder(part, compression));
      if (encoders.size > MAX_KEPT_ENCODERS) encoders.delete(encoders.keys().next().value!);
      return encoders.get(part)!.batch(from - start, to - start);
    },
  };
}
