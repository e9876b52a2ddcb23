import { createWriteStream } from 'node:fs';
import { copyFile, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { badInput, quoted } from '../../errors.ts';
import type { Field } from '../../plan/field.ts';
import type { ExtractOptions } from '../../plan/job.ts';
import type { Engine } from '../../duckdb/engine.ts';
import { jsonRows } from '../../duckdb/json-rows.ts';
import type { Relation } from '../../duckdb/relation.ts';
import type { BlockEncoding } from './avro.ts';
import { csvHeader, csvLines } from './csv.ts';
import { writeParquet, type ParquetOptions } from './parquet.ts';

export interface ExtractTarget {
  readonly engine: Engine;
  readonly signal: AbortSignal;
  /** About where each file ends, before gzip. Without it there is one file. */
  readonly fileBytes?: number;
  pathOf(index: number): string;
  /** How many rows have been written so far. */
  onRows(count: number): void;
}

export interface ExtractResult {
  readonly files: number;
  readonly rows: number;
}

/** Refuses the columns that BigQuery's extract refuses. */
export function checkExtractable(fields: readonly Field[], format: ExtractOptions['format']): void {
  for (const { name, type, mode, fields: members = [] } of fields) {
    if (format === 'CSV' && (type === 'STRUCT' || mode === 'REPEATED'))
      throw badInput(
        `CSV cannot hold the nested or repeated column ${quoted(name)}.`,
        'Extract to NDJSON, Parquet or Avro.',
      );
    if (format === 'AVRO' && (type === 'RANGE' || !/^[A-Za-z_]\w*$/.test(name))) {
      const what = type === 'RANGE' ? 'the RANGE column' : 'a column named';
      throw badInput(`Avro cannot hold ${what} ${quoted(name)}.`, 'Extract to NDJSON or Parquet.');
    }
    checkExtractable(members, format);
  }
}

/** Writes a relation as one or more files, each whole by itself. There is always one, even with no rows. */
export async function writeExtract(
  relation: Relation,
  options: ExtractOptions,
  target: ExtractTarget,
): Promise<ExtractResult> {
  checkExtractable(relation.fields, options.format);
  if (options.format === 'PARQUET') return writeParquetFiles(relation, options, target);
  const { signal, fileBytes = Infinity } = target;
  const { head, blocks } = await encodingOf(relation, options, signal);
  let files = 0;
  let rows = 0;
  try {
    let next = await blocks.next();
    const oneFile = async function* (): AsyncGenerator<Uint8Array> {
      yield head;
      for (let size = 0; !next.done && (size === 0 || size < fileBytes); next = await blocks.next()) {
        yield next.value.bytes;
        size += next.value.bytes.length;
        target.onRows((rows += next.value.count));
      }
    };
    do {
      const file = createWriteStream(target.pathOf(files++));
      await (options.compression === 'GZIP' ? pipeline(oneFile, createGzip(), file) : pipeline(oneFile, file));
    } while (!next.done);
  } finally {
    await blocks.return(undefined);
  }
  return { files, rows };
}

async function encodingOf(relation: Relation, options: ExtractOptions, signal: AbortSignal): Promise<BlockEncoding> {
  if (options.format === 'AVRO') return (await import('./avro.ts')).avroEncoding(relation, options, signal);
  if (options.format === 'NDJSON') return { head: Buffer.alloc(0), blocks: jsonRows([relation], '\n', { signal }) };
  // An extract is for loading again, so no text is changed for the sake of spreadsheets.
  const dialect = { delimiter: options.csvDelimiter, lineEnd: '\n', guardFormulas: false } as const;
  const head = Buffer.from(options.csvHeader ? csvHeader(relation.fields, dialect) : '');
  return { head, blocks: csvLines(relation, dialect, signal) };
}

/** DuckDB may write to the temporary directory alone. */
async function writeParquetFiles(
  relation: Relation,
  options: ExtractOptions,
  target: ExtractTarget,
): Promise<ExtractResult> {
  const { engine, signal, fileBytes } = target;
  const compression = (
    options.compression === 'NONE' ? 'uncompressed' : options.compression.toLowerCase()
  ) as ParquetOptions['compression'];
  return engine.withTempPath(async (path) => {
    const rows = await writeParquet(relation, path, { compression, fileBytes, signal });
    const parts =
      fileBytes === undefined ? [path] : (await readdir(path)).map((_, index) => join(path, `data_${index}.parquet`));
    for (const [index, part] of parts.entries()) await copyFile(part, target.pathOf(index));
    return { files: parts.length, rows };
  });
}
