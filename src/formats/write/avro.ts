import { randomBytes } from 'node:crypto';
import { promisify } from 'node:util';
import { crc32, deflateRaw } from 'node:zlib';
import { compress } from 'snappyjs';
import { badInput, quoted } from '../../errors.ts';
import { elementOf, type Field, type ValueType } from '../../plan/field.ts';
import type { ExtractOptions } from '../../plan/job.ts';
import { textType } from '../../sql/duckdb-decode.ts';
import { toText } from '../../sql/duckdb-encode.ts';
import { exactLongs } from '../read/avro.ts';
import { digitsOf } from '../../plan/values/numbers.ts';
import { jsonRows } from '../../duckdb/json-rows.ts';
import { columnAt, portable, selectFrom, type Relation } from '../../duckdb/relation.ts';

/** A format whose files are a head and any run of blocks. */
export interface BlockEncoding {
  readonly head: Uint8Array;
  readonly blocks: AsyncGenerator<{ readonly bytes: Uint8Array; readonly count: number }>;
}

import avro from 'avsc';

/** An Avro type, and how to make its values from what DuckDB wrote: the same nesting with text at the leaves. */
type AvroWriteMapping = readonly [schema: unknown, convert: (value: never) => unknown];

const SYNC_BYTES = 16;
const LONG = avro.Type.forSchema('long');
const METADATA = avro.Type.forSchema({ type: 'map', values: 'bytes' });

const CODECS: Record<string, (block: Buffer) => Promise<Buffer>> = {
  null: async (block) => block,
  deflate: promisify(deflateRaw),
  snappy: async (block) => {
    const checksum = Buffer.alloc(4);
    checksum.writeUInt32BE(crc32(block));
    return Buffer.concat([compress(block), checksum]);
  },
};

/** The types are those of BigQuery's own extracts. Each block stands by itself, so a file can end after any. */
export function avroEncoding(relation: Relation, options: ExtractOptions, signal: AbortSignal): BlockEncoding {
  const { fields } = relation;
  const ticksOf = (sql: string, { type }: ValueType): string | undefined => {
    if (type === 'TIMESTAMP') return `epoch_us(${sql})`;
    if (!options.avroUseLogicalTypes) return undefined;
    return type === 'TIME' ? `epoch_us(${sql})` : type === 'DATE' ? `${sql} - DATE '1970-01-01'` : undefined;
  };
  const leaf = (sql: string, type: ValueType): string => `CAST(${ticksOf(sql, type) ?? toText(sql, type)} AS VARCHAR)`;
  const texts: Relation = {
    ...relation,
    query: selectFrom(
      relation,
      fields.map((field, index) => portable(columnAt(index), field, leaf)),
    ),
    fields: fields.map((field) => ({ name: field.name, ...textType(field) })),
  };
  const [schema, convert] = recordOf(fields, 'Root', options.avroUseLogicalTypes);
  const type = avro.Type.forSchema(schema as avro.Schema, {
    wrapUnions: true,
    omitRecordMethods: true,
    typeHook: exactLongs,
  });
  const codec = options.compression === 'NONE' ? 'null' : options.compression.toLowerCase();
  const sync = randomBytes(SYNC_BYTES);
  const metadata = METADATA.toBuffer({
    'avro.schema': Buffer.from(JSON.stringify(schema)),
    'avro.codec': Buffer.from(codec),
  });

  async function* blocks(): BlockEncoding['blocks'] {
    for await (const { bytes, count } of jsonRows([texts], ',', { signal })) {
      const rows = JSON.parse(`[${bytes.toString('utf8', 0, bytes.length - 1)}]`) as never[];
      const block = await (CODECS[codec] as (typeof CODECS)[string])(
        Buffer.concat(rows.map((row) => type.toBuffer(convert(row)))),
      );
      yield { bytes: Buffer.concat([LONG.toBuffer(count), LONG.toBuffer(block.length), block, sync]), count };
    }
  }
  return { head: Buffer.concat([Buffer.from('Obj\x01'), metadata, sync]), blocks: blocks() };
}

function recordOf(fields: readonly Field[], name: string, logical: boolean): AvroWriteMapping {
  const members = fields.map((field, index) => [field, ...mappingOf(field, `${name}_${index}`, logical)] as const);
  const schema = {
    type: 'record',
    name,
    fields: members.map(([field, type]) => ({ name: field.name, type, doc: field.description })),
  };
  return [
    schema,
    (row: Record<string, never>) =>
      Object.fromEntries(members.map(([field, , convert]) => [field.name, convert(row[field.name] as never)])),
  ];
}

function mappingOf(field: Field, name: string, logical: boolean): AvroWriteMapping {
  const [schema, convert] = field.fields ? recordOf(field.fields, name, logical) : scalarOf(elementOf(field), logical);
  const present = (value: never): unknown => {
    if (value !== null) return convert(value);
    throw badInput(`${quoted(field.name)} holds a NULL where its Avro type cannot.`, 'Extract to Parquet or NDJSON.');
  };
  if (field.mode === 'REPEATED') return [{ type: 'array', items: schema }, (items: never[]) => items.map(present)];
  if (field.mode === 'REQUIRED') return [schema, present];
  const branch = field.fields ? name : typeof schema === 'string' ? schema : (schema as { type: string }).type;
  return [['null', schema], (value: never) => (value === null ? null : { [branch]: convert(value) })];
}

function scalarOf(type: ValueType, logical: boolean): AvroWriteMapping {
  const text = (schema: unknown): AvroWriteMapping => [schema, String];
  switch (type.type) {
    case 'BOOL':
      return ['boolean', (value: string) => value === 'true'];
    case 'INT64':
      return ['long', BigInt];
    case 'FLOAT64':
      return ['double', Number];
    case 'BYTES':
      return ['bytes', (value: string) => Buffer.from(value, 'base64')];
    case 'NUMERIC':
    case 'BIGNUMERIC': {
      const [whole, scale] = digitsOf(type);
      // BIGNUMERIC reaches part of the way into a 77th digit.
      const precision = whole + scale + (type.type === 'BIGNUMERIC' && type.precision === undefined ? 1 : 0);
      return [
        { type: 'bytes', logicalType: 'decimal', precision, scale },
        (value: string) => decimalBytes(value, scale),
      ];
    }
    case 'TIMESTAMP':
      return [{ type: 'long', logicalType: 'timestamp-micros' }, BigInt];
    case 'DATE':
      return logical ? [{ type: 'int', logicalType: 'date' }, Number] : text('string');
    case 'TIME':
      return logical ? [{ type: 'long', logicalType: 'time-micros' }, BigInt] : text('string');
    case 'DATETIME':
      return text(logical ? { type: 'string', logicalType: 'datetime' } : 'string');
    case 'JSON':
    case 'GEOGRAPHY':
      return text({ type: 'string', sqlType: type.type });
    default:
      return text('string');
  }
}

/** Two's complement, most significant byte first. */
function decimalBytes(text: string, scale: number): Buffer {
  const [whole = '', fraction = ''] = text.split('.');
  const units = BigInt(whole + fraction.padEnd(scale, '0'));
  const length = (units.toString(2).length >> 3) + 1;
  return Buffer.from(
    BigInt.asUintN(length * 8, units)
      .toString(16)
      .padStart(length * 2, '0'),
    'hex',
  );
}
