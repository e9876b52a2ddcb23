import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { crc32 } from 'node:zlib';
import avro from 'avsc';
import { parse as parseJson } from 'lossless-json';
import * as zstd from '@bokuweb/zstd-wasm';
import snappy from 'snappyjs';
import { beyondDouble, invalid } from '../errors.ts';
import type { Cell } from '../values/cells.ts';
import { elementOf, isRepeated, type Field } from '../values/fields.ts';
import { DECIMAL_SCALE, printDecimal, scalarOf } from '../values/scalars.ts';
import { DAY, printMoment } from '../values/time.ts';
import { decimalType, type Contents } from './records.ts';

type Column = [Field, (value: any) => unknown];

const LONG = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
  toBuffer: (value: bigint) => Buffer.from(BigInt64Array.of(value).buffer),
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === 'bigint',
  compare: (a: bigint, b: bigint) => Number(a > b) - Number(a < b),
});
const typeOf = (schema: any) =>
  avro.Type.forSchema(schema, {
    wrapUnions: true,
    typeHook: (part: any) => ((part?.type ?? part) === 'long' ? LONG : undefined),
  });

const PLAIN: Record<string, string> = {
  long: 'INTEGER',
  int: 'INTEGER',
  double: 'FLOAT',
  float: 'FLOAT',
  boolean: 'BOOLEAN',
  bytes: 'BYTES',
  fixed: 'BYTES',
  string: 'STRING',
  enum: 'STRING',
};
/** The column type, the Avro type, and the microseconds in one unit. */
const TIMES: Record<string, [string, string, bigint]> = {
  date: ['DATE', 'int', DAY],
  'time-micros': ['TIME', 'long', 1n],
  'time-millis': ['TIME', 'int', 1000n],
  'timestamp-micros': ['TIMESTAMP', 'long', 1n],
  'timestamp-millis': ['TIMESTAMP', 'long', 1000n],
  'local-timestamp-micros': ['DATETIME', 'long', 1n],
};

function columnOf(name: string, schema: any, load: any): Column {
  const column = (field: object, read: Column[1]): Column => [{ name, mode: 'REQUIRED', ...field } as Field, read];
  if (Array.isArray(schema)) {
    const branches = schema.filter((branch) => branch !== 'null');
    if (branches.length !== 1) throw beyondDouble('load an Avro union of several types');
    const [field, read] = columnOf(name, branches[0], load);
    return column(
      { ...field, mode: isRepeated(field) ? 'REPEATED' : 'NULLABLE' },
      (value) => value && read(Object.values(value)[0]),
    );
  }
  const { type = schema, logicalType, precision, scale = 0 } = schema;
  if (type === 'array') {
    const [field, read] = columnOf(name, schema.items, load);
    return column({ ...field, mode: 'REPEATED' }, (items) => items.map(read));
  }
  if (type === 'record') {
    const members: Column[] = schema.fields.map((member: any) => columnOf(member.name, member.type, load));
    return column({ type: 'RECORD', fields: members.map(([field]) => field) }, (record) =>
      Object.fromEntries(members.map(([field, read]) => [field.name, read(record[field.name])])),
    );
  }
  if (logicalType === 'decimal') {
    return column({ type: decimalType(precision, scale, load) }, (bytes) =>
      printDecimal(BigInt.asIntN(bytes.length * 8, BigInt(`0x${bytes.toString('hex')}`)) * 10n, scale + 1),
    );
  }
  const time = load.useAvroLogicalTypes && TIMES[logicalType];
  if (time) {
    const [start, end] = { DATE: [0, 10], TIME: [11] }[time[0] as string] ?? [];
    return column({ type: time[0] }, (value) => printMoment(BigInt(value) * time[2]).slice(start, end));
  }
  if (schema.sqlType === 'JSON') return column({ type: 'JSON' }, (text) => parseJson(text));
  if (!PLAIN[type]) throw beyondDouble(`load the Avro type ${type}`);
  return column({ type: PLAIN[type] }, (value) => (Buffer.isBuffer(value) ? value.toString('base64') : String(value)));
}

export async function readAvro(bytes: Buffer, load: any): Promise<Contents> {
  if (bytes.toString('latin1', 0, 4) !== 'Obj\x01') throw invalid('The Apache Avro library failed to parse the header');
  let schema: any;
  const decoder = new avro.streams.BlockDecoder({
    parseHook: (written: any) => typeOf((schema = written)),
    codecs: {
      ...avro.streams.BlockDecoder.defaultCodecs(),
      zstandard: (block: Buffer, done: any) => done(null, Buffer.from(zstd.decompress(block))),
      snappy: (block: Buffer, done: any) => done(null, snappy.uncompress(block.subarray(0, -4))),
    },
  });
  const values: unknown[] = [];
  await once(decoder.on('data', (value) => values.push(value)).end(bytes), 'end');
  const [{ fields }, read] = columnOf('', schema, load);
  return { fields: fields!, records: values.map((value) => () => read(value) as Record<string, unknown>) };
}

/** A field's Avro schema, and the writer of its cells. */
function writerOf(field: Field, path: string, usesLogicalTypes: boolean): [any, (cell: Cell) => unknown] {
  if (field.mode !== 'REQUIRED') {
    const [schema, write] = writerOf(elementOf(field), path, usesLogicalTypes);
    if (isRepeated(field)) return [{ type: 'array', items: schema }, (cells) => cells.map(write)];
    return [['null', schema], (cell) => (cell === null ? null : { [schema.name ?? schema.type]: write(cell) })];
  }
  const { type, fields } = field;
  if (type === 'RANGE') throw invalid('RANGE columns cannot be exported to Avro');
  if (fields) {
    const members = fields.map((member) => writerOf(member, `${path}_${member.name}`, usesLogicalTypes));
    const schema = {
      type: 'record',
      name: path,
      fields: fields.map(({ name }, i) => ({ name, type: members[i]![0] })),
    };
    return [schema, (row) => Object.fromEntries(fields.map(({ name }, i) => [name, members[i]![1](row[i])]))];
  }
  const scale = DECIMAL_SCALE[type];
  if (scale) {
    const schema = { type: 'bytes', logicalType: 'decimal', precision: scale === 9 ? 38 : 77, scale };
    return [schema, (cell) => Buffer.from(BigInt.asUintN(256, cell).toString(16).padStart(64, '0'), 'hex')];
  }
  const time = Object.entries(TIMES).find(([, [name]]) => name === type && type !== 'DATETIME');
  if (time) return [{ type: time[1][1], ...(usesLogicalTypes && { logicalType: time[0] }) }, (cell) => cell];
  const plain = Object.keys(PLAIN).find((name) => PLAIN[name] === type);
  if (plain) return [{ type: plain }, (cell) => cell];
  return [{ type: 'string', sqlType: type }, type === 'JSON' ? String : scalarOf(type).print];
}

function compressSnappy(block: Buffer, done: any): void {
  const checksum = Buffer.alloc(4);
  checksum.writeUInt32BE(crc32(block));
  done(null, Buffer.concat([snappy.compress(block), checksum]));
}

export function writeAvro(fields: Field[], rows: Cell[][], { compression = 'NONE', useAvroLogicalTypes }: any) {
  const [schema, write] = writerOf({ name: '', type: 'RECORD', mode: 'REQUIRED', fields }, 'Root', useAvroLogicalTypes);
  const encoder = new avro.streams.BlockEncoder(typeOf(schema), {
    writeHeader: 'never',
    codec: compression === 'NONE' ? 'null' : compression.toLowerCase(),
    codecs: { ...avro.streams.BlockEncoder.defaultCodecs(), snappy: compressSnappy },
  });
  // The header must hold the schema as written, with its logical types.
  Object.assign(encoder, { _schema: schema });
  (encoder as any)._writeHeader();
  rows.forEach((row) => encoder.write(write(row)));
  return buffer(encoder.end());
}
