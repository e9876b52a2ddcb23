import type { DuckDBDataChunk } from '@duckdb/node-api';
import duckdb from '@duckdb/node-bindings';
import { AsyncByteQueue, makeData, RecordBatch, RecordBatchStreamWriter, Struct, type Schema } from 'apache-arrow';
import { formatBytes } from '../../config/units.ts';
import { GadwallError, quoted } from '../../errors.ts';
import type { ValueType } from '../../plan/field.ts';
import { toText } from '../../sql/duckdb-encode.ts';
import { duckDbType } from '../../sql/duckdb-types.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { columnAt, portable, selectFrom, type Relation } from '../relation.ts';
import { readVector } from './read-vectors.ts';
import { arrowSchema, decimalDigits, type SchemaOptions } from './schema.ts';

export { arrowSchema };

export interface ArrowOptions extends SchemaOptions {
  /** No message is longer than this. */
  readonly maxBytes?: number;
  readonly signal?: AbortSignal;
}

export interface EncodedBatch {
  readonly batch: RecordBatch;
  /** The batch as an IPC message, to follow `schemaMessage`. */
  readonly message: Uint8Array;
}

/** Closes an IPC stream. */
export const END_OF_STREAM = new Uint8Array(Int32Array.of(-1, 0).buffer);

export function schemaMessage(schema: Schema): Uint8Array {
  return new RecordBatchStreamWriter().reset(undefined, schema).toUint8Array(true);
}

/** A relation's rows, in order, with the schema `arrowSchema(relation.fields, options)`. */
export async function* arrowBatches(relation: Relation, options: ArrowOptions = {}): AsyncGenerator<EncodedBatch> {
  const schema = arrowSchema(relation.fields, options);
  const writer = new MessageWriter(schema);
  const leaf = (sql: string, type: ValueType): string => arrowLayout(sql, type, options);
  const columns = relation.fields.map((field, index) => portable(columnAt(index), field, leaf));
  try {
    for await (const chunk of relation.database.chunks(selectFrom(relation, columns), true, options.signal)) {
      yield* within(options.maxBytes ?? Infinity, batchOf(chunk, schema), writer);
    }
  } catch (error) {
    throw error instanceof GadwallError ? error : (relation.explainError?.(error) ?? error);
  }
}

function arrowLayout(sql: string, type: ValueType, { intervalsAsText }: SchemaOptions): string {
  // DuckDB holds only its widest decimals in 128 bits.
  if (type.type === 'NUMERIC') return `CAST(${sql} AS DECIMAL(38, ${decimalDigits(type).scale}))`;
  const asText = type.type === 'INTERVAL' ? intervalsAsText : ['BIGNUMERIC', 'GEOGRAPHY', 'JSON'].includes(type.type);
  return asText ? toText(sql, type) : `CAST(${sql} AS ${duckDbType(type)})`;
}

function batchOf({ chunk, rowCount }: DuckDBDataChunk, schema: Schema): RecordBatch {
  const children = schema.fields.map(({ name, type }, index) => {
    try {
      return readVector(duckdb.data_chunk_get_vector(chunk, index), type, { size: rowCount });
    } catch (error) {
      if (!(error instanceof ValueError)) throw error;
      const message = `Arrow cannot hold column ${quoted(name)}: ${error.message}.`;
      throw new GadwallError('UNSUPPORTED', message, { hint: error.hint });
    }
  });
  return new RecordBatch(schema, makeData({ type: new Struct(schema.fields), length: rowCount, children }));
}

function* within(maxBytes: number, batch: RecordBatch, writer: MessageWriter): Generator<EncodedBatch> {
  const message = writer.messageOf(batch);
  if (message.length <= maxBytes) return yield { batch, message };
  if (batch.numRows === 1) {
    throw new GadwallError('LIMIT_EXCEEDED', `A row is larger than the ${formatBytes(maxBytes)} allowed.`, {
      hint: 'Shorten its longest values.',
    });
  }
  const step = Math.max(1, Math.floor((batch.numRows * maxBytes * 0.9) / message.length));
  for (let start = 0; start < batch.numRows; start += step) {
    const rows = batch.data.slice(start, Math.min(step, batch.numRows - start));
    yield* within(maxBytes, new RecordBatch(batch.schema, rows), writer);
  }
}

/** Gives a stream's messages one at a time. */
class MessageWriter extends RecordBatchStreamWriter {
  constructor(schema: Schema) {
    super();
    this.reset(undefined, schema);
  }

  messageOf(batch: RecordBatch): Uint8Array {
    this._sink = new AsyncByteQueue();
    return this._writeRecordBatch(batch).toUint8Array(true);
  }
}
