import type { Engine } from '../../duckdb/engine.ts';
import { jsonRows } from '../../duckdb/json-rows.ts';
import type { Relation, RelationStream } from '../../duckdb/relation.ts';
import { TextRows } from '../../duckdb/text-rows.ts';
import { csvHeader, csvLines, FOR_PROGRAMS, FOR_SPREADSHEETS } from './csv.ts';
import { parquetBytes } from './parquet.ts';

export const EXPORT_FORMATS = {
  CSV: { contentType: 'text/csv; charset=utf-8', extension: 'csv' },
  PLAIN_CSV: { contentType: 'text/csv; charset=utf-8', extension: 'csv' },
  NDJSON: { contentType: 'application/x-ndjson', extension: 'ndjson' },
  PARQUET: { contentType: 'application/vnd.apache.parquet', extension: 'parquet' },
  ARROW: { contentType: 'application/vnd.apache.arrow.stream', extension: 'arrows' },
} as const;

export type ExportFormat = keyof typeof EXPORT_FORMATS;

interface ExportOptions {
  readonly engine: Engine;
  readonly signal: AbortSignal;
  /** Runs each part's query, for a reader that may be slow. Without it, the query waits for the reader. */
  readonly buffered?: (
    part: Relation,
    source: (signal: AbortSignal) => AsyncGenerator<TextRows>,
  ) => AsyncIterable<TextRows>;
}

/** Without it, Excel reads UTF-8 in the machine's legacy code page. */
const BYTE_ORDER_MARK = '\uFEFF';

/** A result as a file, made as it is read. A failure throws, so a file that ends is whole. */
export async function* exportRows(
  stream: RelationStream,
  format: ExportFormat,
  options: ExportOptions,
): AsyncGenerator<Uint8Array> {
  const { fields, parts } = stream;
  const { buffered = (_, source) => source(options.signal) } = options;
  async function* encoded(
    encode: (part: Relation, signal: AbortSignal) => AsyncGenerator<TextRows>,
  ): AsyncGenerator<Uint8Array> {
    for await (const part of parts)
      for await (const rows of buffered(part, (signal) => encode(part, signal))) yield rows.bytes;
  }
  switch (format) {
    case 'CSV': {
      const header = Buffer.from(BYTE_ORDER_MARK + csvHeader(fields, FOR_SPREADSHEETS));
      return yield* withHeader(
        header,
        encoded((part, signal) => csvLines(part, FOR_SPREADSHEETS, signal)),
      );
    }
    case 'PLAIN_CSV':
      return yield* withHeader(
        Buffer.from(csvHeader(fields, FOR_PROGRAMS)),
        encoded((part, signal) => csvLines(part, FOR_PROGRAMS, signal)),
      );
    case 'NDJSON':
      return yield* encoded((part, signal) => jsonRows([part], '\n', { signal }));
    case 'PARQUET':
      return yield* parquetBytes(stream, options);
    case 'ARROW': {
      const { arrowMessages, arrowSchema, END_OF_STREAM, schemaMessage } = await import('../../duckdb/arrow/encode.ts');
      async function* messages(part: Relation, signal: AbortSignal): AsyncGenerator<TextRows> {
        for await (const message of arrowMessages(part, signal)) {
          yield new TextRows(
            Buffer.from(message.buffer, message.byteOffset, message.length),
            Uint32Array.of(message.length),
          );
        }
      }
      yield* withHeader(schemaMessage(arrowSchema(fields)), encoded(messages));
      return yield END_OF_STREAM;
    }
  }
}

/** The head waits for the first rows, so that a query that cannot start fails before any byte is sent. */
async function* withHeader(head: Uint8Array, body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let started = false;
  for await (const bytes of body) {
    if (!started) yield head;
    started = true;
    yield bytes;
  }
  if (!started) yield head;
}
