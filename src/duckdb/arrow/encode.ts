import type { DuckDBDataChunk } from '@duckdb/node-api';
import duckdb from '@duckdb/node-bindings';
import { AsyncByteQueue, makeData, RecordBatch, RecordBatchStreamWriter, Struct, type Schema } from 'apache-arrow';
import { GadwallError, quoted } from '../../errors.ts';
import type { ValueType } from '../../plan/field.ts';
import { toText } from '../../sql/duckdb-encode.ts';
import { duckDbType } from '../../sql/duckdb-types.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { columnAt, portable, selectFrom, type Relation } from '../relation.ts';
import { readVector } from './read-vectors.ts';
import { arrowSchema, decimalDigits } from './schema.ts';

export { arrowSchema };

/** Closes an IPC stream. */
export const END_OF_STREAM = new Uint8Array(Int32Array.of(-1, 0).buffer);

export function schemaMessage(schema: Schema): Uint8Array {
  return new RecordBatchStreamWriter().reset(undefined, schema).toUint8Array(true);
}

/** A relation's rows, in order, as IPC messages to follow `schemaMessage(arrowSchema(relation.fields))`. */
export async function* arrowMessages(relation: Relation, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
  const schema = arrowSchema(relation.fields);
  const writer = new MessageWriter(schema);
  const columns = relation.fields.map((field, index) => portable(columnAt(index), field, arrowLayout));
  try {
    for await (const chunk of relation.database.chunks(selectFrom(relation, columns), true, signal)) {
      yield writer.messageOf(batchOf(chunk, schema));
    }
  } catch (error) {
    throw error instanceof GadwallError ? error : (relation.explainError?.(error) ?? error);
  }
}

function arrowLayout(sql: string, type: ValueType): string {
  // DuckDB holds only its widest decimals in 128 bits.
  if (type.type === 'NUMERIC') return `CAST(${sql} AS DECIMAL(38, ${decimalDigits(type).scale}))`;
  const asText = ['BIGNUMERIC', 'GEOGRAPHY', 'JSON'].includes(type.type);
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
