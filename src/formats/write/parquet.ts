import { createReadStream } from 'node:fs';
import { messageOf } from '../../errors.ts';
import type { ValueType } from '../../plan/field.ts';
import { toText } from '../../sql/duckdb-encode.ts';
import { quoteText } from '../../sql/duckdb-types.ts';
import type { Engine } from '../../duckdb/engine.ts';
import {
  columnAt,
  emptyRelation,
  namedColumns,
  portable,
  selectFrom,
  type Relation,
  type RelationStream,
} from '../../duckdb/relation.ts';
import type { Query } from '../../duckdb/session.ts';

export interface ParquetOptions {
  readonly compression?: 'snappy' | 'gzip' | 'zstd' | 'uncompressed';
  /** Makes the path a folder of files of about this size: data_0.parquet and on. */
  readonly fileBytes?: number;
  readonly signal: AbortSignal;
}

const READ_SIZE = 256 * 1024;

/** Writes a relation to `path`, which its database must be allowed to write, and gives the number of rows. */
export async function writeParquet(relation: Relation, path: string, options: ParquetOptions): Promise<number> {
  const columns = namedColumns(relation.fields, (field, index) => portable(columnAt(index), field, parquetValue));
  try {
    return await copy({ ...relation, query: selectFrom(relation, columns) }, path, options);
  } catch (error) {
    // Trouble with the file is the server's own, and its message names a server path.
    throw messageOf(error).includes(path) ? error : (relation.explainError?.(error) ?? error);
  }
}

/** A whole result as one Parquet file. Its index comes last, so it is finished on disk before it is read. */
export async function* parquetBytes(
  { fields, parts }: RelationStream,
  options: ParquetOptions & { readonly engine: Engine },
): AsyncGenerator<Uint8Array> {
  const { engine, signal } = options;
  const files = engine.tempFiles();
  const write = (part: Relation): Promise<string> =>
    files.write((path, stop) => writeParquet(part, path, { ...options, signal: stop }), signal);
  try {
    const written: string[] = [];
    for await (const part of parts) written.push(await write(part));
    let path = written[0] ?? (await write(emptyRelation(await engine.scratch(), fields)));
    if (written.length > 1) {
      const scratch = await engine.scratch();
      const sql = `FROM read_parquet([${written.map(quoteText).join(', ')}], hive_partitioning = false)`;
      path = await files.write(
        (to, stop) => copy({ database: scratch, query: { sql }, fields }, to, { ...options, signal: stop }),
        signal,
      );
      await files.remove(written);
    }
    const stop = AbortSignal.any([signal, files.offer()]);
    // A reader that has stalled never comes back to do this.
    stop.addEventListener('abort', () => void files.remove().catch(() => {}));
    try {
      yield* createReadStream(path, { highWaterMark: READ_SIZE, signal: stop }) as AsyncIterable<Buffer>;
    } catch (error) {
      stop.throwIfAborted();
      throw error;
    }
  } finally {
    await files.remove();
  }
}

function copy(relation: Relation, path: string, options: ParquetOptions): Promise<number> {
  return relation.database.run(parquetCopy(relation, path, options), options.signal);
}

/** The statement that writes a query's columns as they are. */
export function parquetCopy(
  { query, fields }: Pick<Relation, 'query' | 'fields'>,
  path: string,
  { compression = 'snappy', fileBytes }: Omit<ParquetOptions, 'signal'>,
): Query {
  const copyOf = (rows: string, files: string): Query => ({
    ...query,
    sql: `COPY (${rows}) TO ${quoteText(path)} (FORMAT parquet, COMPRESSION ${compression}, ${files})`,
  });
  // DuckDB can crash when it is interrupted while several threads write several files. The window leaves it one thread.
  if (fileBytes !== undefined)
    return copyOf(`FROM (${query.sql}) QUALIFY row_number() OVER () > 0`, `FILE_SIZE_BYTES ${fileBytes}`);
  // To keep order in parallel, DuckDB reads ahead of the writer, by a gigabyte on a large result.
  // It cannot split range(), so this branch without rows makes it write each row group as it is read.
  const noRows = `SELECT ${fields.map(() => 'NULL').join(', ')} FROM range(1) WHERE random() < 0`;
  return copyOf(`(${query.sql}) UNION ALL ${noRows}`, 'USE_TMP_FILE false');
}

function parquetValue(sql: string, type: ValueType): string {
  const text = toText(sql, type);
  switch (type.type) {
    case 'BIGNUMERIC':
      return (type.precision ?? Infinity) > 38
        ? text
        : `CAST(${text} AS DECIMAL(${type.precision}, ${type.scale ?? 0}))`;
    case 'JSON':
      return `CAST(${text} AS JSON)`;
    // Parquet's own interval has no sign and stops at milliseconds.
    case 'INTERVAL':
    case 'GEOGRAPHY':
      return text;
    default:
      return sql;
  }
}
