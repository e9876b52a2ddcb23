import { badInput, GadwallError, quoted } from '../../errors.ts';
import { checkLoadOptions, type FileFormat, type LoadOptions } from '../../plan/load.ts';
import { csvSource } from './csv.ts';
import { AmbiguousValueError } from './guess.ts';
import { jsonSource } from './json.ts';
import { parquetSource } from './parquet.ts';
import { isAboutData, recordError, type DirectRead, type FileContext, type FileRows, type FileRead } from './source.ts';
import { stageRecords } from './stage.ts';
import { SchemaDetector, type FastSource } from './survey.ts';
import { asPlainText, firstOf } from './text.ts';

export type { FileContext, FileRows };

export interface NamedFile {
  /** Where `context.database` may read it. Never shown. */
  readonly path: string;
  /** The user's name for it, which gives the format. */
  readonly name: string;
}

const SAMPLE_RECORDS = 200;
const DIRECT_TRIES = 4;
/** With more sound records than this among the suspects, the file is simply not plain. */
const MAX_SUSPECTS = 10_000;

const SOURCES: Record<Exclude<FileFormat, 'ORC'>, (reading: FileRead) => Promise<FastSource>> = {
  CSV: async (reading) => csvSource(await asPlainText(reading)),
  NDJSON: async (reading) => jsonSource(await asPlainText(reading)),
  PARQUET: parquetSource,
  AVRO: async (reading) => (await import('./avro.ts')).avroSource(reading),
  ARROW: async (reading) => (await import('./arrow.ts')).arrowSource(reading),
};

/**
 * Hands a file's rows to `consume`, which must run their SQL to its end, let DuckDB's errors through, and leave
 * nothing behind when it fails: it is called again where the first rows of the file promised too much.
 */
export async function readFile<T>(
  file: NamedFile,
  options: LoadOptions,
  context: FileContext,
  consume: (rows: FileRows) => Promise<T>,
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
    const source = await SOURCES[format](reading);
    const direct = await readDirectly(reading, source, consume);
    return direct ? direct.result : await consume(await stageRecords(reading, source));
  } finally {
    await Promise.allSettled(cleanUps.map((cleanUp) => cleanUp()));
  }
}

/** Lets DuckDB read the file by itself, with the columns that its first records suggest. */
async function readDirectly<T>(
  reading: FileRead,
  source: FastSource,
  consume: (rows: FileRows) => Promise<T>,
): Promise<{ result: T } | undefined> {
  if (!source.direct) return undefined;
  const survey = new SchemaDetector(reading, source);
  let records = source.fields ? [] : await firstOf(source.records(), SAMPLE_RECORDS);
  let failed: DirectRead | undefined;
  try {
    for (let tries = 0; tries < DIRECT_TRIES && !records.some((record) => record.fault); tries++) {
      survey.see(records);
      survey.see((await source.witnesses?.(survey, records)) ?? []);
      survey.settle();
      if (source.keys) survey.checkColumns();
      const direct = survey.columns.length > 0 ? source.direct(survey) : undefined;
      if (!direct || direct.sql === failed?.sql) break;
      try {
        return { result: await consume({ sql: direct.sql, fields: survey.fields, badRecords: 0, warnings: [] }) };
      } catch (error) {
        if (!isAboutData(error) || !(direct.invalidRecords || direct.suspects)) throw error;
      }
      failed = direct;
      if (!direct.invalidRecords) break;
      records = await direct.invalidRecords();
    }
  } catch (error) {
    if (!(error instanceof AmbiguousValueError) && !isAboutData(error)) throw error;
  }
  if (failed && !reading.options.maxBadRecords) await refuseBadRecord(reading, survey, failed);
  return undefined;
}

/** Names a bad line long before a reading record by record would. Finding none proves nothing. */
async function refuseBadRecord(reading: FileRead, { root }: SchemaDetector, failed: DirectRead): Promise<void> {
  let seen = 0;
  for await (const records of failed.suspects?.() ?? []) {
    for (const { at, keys, values, fault } of records) {
      const valueError =
        fault ?? keys.map((key, index) => root.member(key)?.certainValueError(values[index])).find(Boolean);
      if (valueError) throw recordError(reading, `line ${at}`, valueError);
      if (++seen > MAX_SUSPECTS) return;
    }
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
