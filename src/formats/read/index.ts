import { link } from 'node:fs/promises';
import { badInput, GadwallError, quoted } from '../../errors.ts';
import { checkLoadOptions, type FileFormat, type LoadOptions } from '../../plan/load.ts';
import { csvSource } from './csv.ts';
import { jsonSource } from './json.ts';
import { parquetSource } from './parquet.ts';
import { isAboutData, type FileContext, type FileRows, type FileRead, type FileRecord } from './source.ts';
import { FileTable, type Consume, type FileSource } from './table.ts';
import { asPlainText, firstOf } from './text.ts';

export type { FileContext, FileRows };

export interface NamedFile {
  /** Where `context.database` may read it. Never shown. */
  readonly path: string;
  /** The user's name for it, which gives the format. */
  readonly name: string;
}

const SAMPLE_RECORDS = 200;

const SOURCES: Record<Exclude<FileFormat, 'ORC'>, (reading: FileRead) => Promise<FileSource>> = {
  CSV: async (reading) => csvSource(await asPlainText(reading)),
  NDJSON: async (reading) => jsonSource(await asPlainText(reading)),
  XLSX: async (reading) => csvSource(await (await import('./xlsx.ts')).sheetAsCsv(reading)),
  PARQUET: parquetSource,
  AVRO: async (reading) => (await import('./avro.ts')).avroSource(reading),
  ARROW: async (reading) => (await import('./arrow.ts')).arrowSource(reading),
};

/**
 * Hands a file's rows to `consume`, which must run their SQL to its end, let DuckDB's errors through, and leave
 * nothing behind when it fails: it is called again where the first rows of the file promised too much.
 */
export function readFile<T>(
  file: NamedFile,
  options: LoadOptions,
  context: FileContext,
  consume: Consume<T>,
): Promise<T> {
  return withSource(file, options, context, (reading, source) => readSource(reading, source, consume));
}

export type FileDescription = Pick<FileSource, 'fields' | 'needsConverting'>;

/** What a Parquet or Avro file says of itself. */
export function describe(file: NamedFile, options: LoadOptions, context: FileContext): Promise<FileDescription> {
  // DuckDB fails for good if it is asked for the schema of a Parquet file that it has read, so this uses another name.
  return context.engine.withTempPath(async (path) => {
    await link(file.path, path);
    return withSource({ ...file, path }, options, context, async (_, source) => source);
  });
}

async function withSource<T>(
  file: NamedFile,
  options: LoadOptions,
  context: FileContext,
  work: (reading: FileRead, source: FileSource) => Promise<T>,
): Promise<T> {
  const format = refuseUnsupportedLoad(file.name, options);
  const schema = options.fields ?? context.tableFields;
  if (options.autodetect === false && !schema) {
    throw badInput('The option autodetect is false, but there is no schema.', 'Give the option fields.');
  }
  const files = context.engine.tempFiles();
  const cleanUps: (() => Promise<unknown>)[] = [() => files.remove()];
  const tempPath = (): string => files.newPath();
  const reading: FileRead = { ...context, ...file, options, schema, tempPath, defer: (work) => cleanUps.push(work) };
  try {
    return await work(reading, await SOURCES[format](reading));
  } finally {
    await Promise.allSettled(cleanUps.map((cleanUp) => cleanUp()));
  }
}

async function readSource<T>(reading: FileRead, source: FileSource, consume: Consume<T>): Promise<T> {
  const table = new FileTable(reading, source);
  const sample = (): Promise<FileRecord[]> =>
    firstOf(
      source.records(() => {}),
      SAMPLE_RECORDS,
    );
  const records = source.cast ? [] : await sample();
  table.see(records);
  await table.settle();
  if (source.keys) table.checkColumns();
  try {
    const sql = source.cast?.(table);
    if (sql) return await consume({ sql, fields: table.fields, badRecords: 0, warnings: [] });
    const isSound = table.badTexts === 0 && !records.some(({ fault }) => fault);
    const direct = isSound && (await table.read(async () => source.direct?.(table), consume));
    if (direct) return direct.result;
  } catch (error) {
    if (!isAboutData(error)) throw error;
  }
  if (source.cast) table.see(await sample());
  // Each round leaves out the bad records that the one before has found.
  for (;;) {
    const rows = await table.stage();
    const staged = await table.read(async () => rows, consume);
    if (staged) return staged.result;
  }
}

/** Refuses what only BigQuery can load, before any of the file is read. Gives its format. */
export function refuseUnsupportedLoad(name: string, options: LoadOptions): keyof typeof SOURCES {
  const format = checkLoadOptions(name, options);
  if (format === 'ORC')
    throw unsupported(`${quoted(name)} is ORC, which only BigQuery reads.`, 'Convert it to Parquet.');
  for (const option of ['hivePartitioning', 'referenceFileSchemaUri'] as const) {
    if (options[option] === undefined) continue;
    throw unsupported(`The option ${option} is only for gs:// files loaded into BigQuery.`, 'Leave it out.');
  }
  for (const option of ['parquetListInference', 'parquetEnumAsString'] as const) {
    if (options[option] === false) throw unsupported(`Only BigQuery can load with ${option}: false.`, 'Leave it out.');
  }
  return format;
}

function unsupported(message: string, hint: string): GadwallError {
  return new GadwallError('UNSUPPORTED', message, { hint });
}
