// Downloads in two ways. By `rows`, DuckDB's rows are streamed through the usual library for the format. By `copy`,
// DuckDB's own COPY writes a temporary file on all cores, which is then sent: no row passes through JavaScript.
import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { DuckDBTypeId } from '@duckdb/node-api';
import * as arrow from 'apache-arrow';
import { stringify } from 'csv-stringify/sync';

const ORDERS = 'SELECT * FROM shop.orders';
const COPY_FORMATS = { CSV: 'csv', NDJSON: 'json', PARQUET: 'parquet' };

const built = (type) => (values) => arrow.vectorFromArray(values, type).data[0];
const packed = (type, values, data) => arrow.makeData({ type, length: values.length, data });

/** The orders' only nullable columns are a DOUBLE and a VARCHAR, so the rest go straight into typed arrays. */
const TO_ARROW = {
  [DuckDBTypeId.VARCHAR]: built(new arrow.Utf8()),
  [DuckDBTypeId.DOUBLE]: built(new arrow.Float64()),
  [DuckDBTypeId.BIGINT]: (values) => packed(new arrow.Int64(), values, new BigInt64Array(values)),
  [DuckDBTypeId.TIMESTAMP_TZ]: (values) =>
    packed(new arrow.TimestampMicrosecond('UTC'), values, new BigInt64Array(values.map(({ micros }) => micros))),
  [DuckDBTypeId.DECIMAL](values, { scale, width }) {
    const words = new BigInt64Array(values.length * 2);
    values.forEach(({ value }, row) => {
      words[row * 2] = value;
      if (value < 0n) words[row * 2 + 1] = -1n;
    });
    return packed(new arrow.Decimal(scale, width, 128), values, new Uint32Array(words.buffer));
  },
};

async function* recordBatches(result) {
  const [names, types] = [result.columnNames(), result.columnTypes()];
  for await (const chunk of result) {
    const columns = chunk.getColumns();
    const data = types.map((type, index) => [names[index], TO_ARROW[type.typeId](columns[index], type)]);
    yield new arrow.RecordBatch(Object.fromEntries(data));
  }
}

async function* csvLines(result) {
  yield stringify([result.columnNames()]);
  for await (const rows of result.yieldRowsJson()) yield stringify(rows);
}

async function* jsonLines(result) {
  for await (const rows of result.yieldRowObjectJson()) yield rows.map((row) => `${JSON.stringify(row)}\n`).join('');
}

const STAGES = {
  CSV: (result) => [csvLines(result)],
  NDJSON: (result) => [jsonLines(result)],
  ARROW: (result) => [recordBatches(result), arrow.RecordBatchStreamWriter.throughNode()],
};

export async function sendDownload(connection, [way, format], response, directory) {
  if (way === 'rows') return pipeline(...STAGES[format](await connection.stream(ORDERS)), response);
  const path = join(directory, randomUUID());
  try {
    await connection.run(`COPY (${ORDERS}) TO '${path}' (FORMAT ${COPY_FORMATS[format]})`);
    await pipeline(createReadStream(path, { highWaterMark: 2 ** 20 }), response);
  } finally {
    await rm(path, { force: true });
  }
}
