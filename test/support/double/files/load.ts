import { ApiError, beyondDouble, invalid, notFound } from '../errors.ts';
import type { Job } from '../jobs.ts';
import type { Service } from '../service.ts';
import type { Cell } from '../values/cells.ts';
import { visible, withLegacyNames, type Field } from '../values/fields.ts';
import { sizeOfRows, storedRows } from '../values/rows.ts';
import { checkDestination, existingDestination, writeDestination } from '../write/destination.ts';
import { checkChoice, ensure } from '../write/schema-rules.ts';
import { readAvro } from './avro.ts';
import { readParquet } from './parquet.ts';
import { rowOf, type Contents } from './records.ts';
import { readCsv, readJson } from './text.ts';

const NDJSON = 'NEWLINE_DELIMITED_JSON';
const OPTION_SCOPES: [RegExp, string[]][] = [
  [/^(skipLeadingRows|fieldDelimiter|quote|allow.*|nullMarkers?|preserveAscii.*|sourceColumnMatch)$/, ['CSV']],
  [/^(timeZone|(date|datetime|time|timestamp)Format)$/, ['CSV', NDJSON]],
  [/^jsonExtension$/, [NDJSON]],
  [/^useAvroLogicalTypes$/, ['AVRO']],
  [/^parquetOptions$/, ['PARQUET']],
  [/^(decimalTargetTypes|referenceFileSchemaUri)$/, ['AVRO', 'PARQUET', 'ORC']],
  [/^columnNameCharacterMap$/, ['CSV', 'PARQUET']],
];
const UNREAD_OPTIONS = /^(timeZone|(date|datetime|time|timestamp)Format|jsonExtension|hivePartitioningOptions)$/;
const READERS: Record<string, (bytes: Buffer, load: any, schema?: Field[]) => Contents | Promise<Contents>> = {
  CSV: readCsv,
  [NDJSON]: readJson,
  PARQUET: readParquet,
  AVRO: readAvro,
  ORC: readOrc,
};

/** An ORC file is recognised and logged, and gives no rows. */
function readOrc(bytes: Buffer): Contents {
  ensure(bytes.toString('latin1', 0, 3) === 'ORC', 'The file is not in ORC format');
  return { fields: [], records: [] };
}

export function checkUris(uris: string[] = []): void {
  ensure(uris.length > 0 && uris.length <= 10_000, 'A job takes 1 to 10,000 URIs');
  for (const uri of uris) ensure(/^gs:\/\/[\w.-]+\/(?=.)[^*]*\*?[^*]*$/.test(uri), `Invalid Cloud Storage URI: ${uri}`);
}

export function checkLoad(load: any, isUpload: boolean): void {
  const { sourceFormat = 'CSV' } = load;
  checkChoice('sourceFormat', sourceFormat, Object.keys(READERS));
  checkDestination(load, 'WRITE_APPEND');
  if (isUpload) ensure(!load.sourceUris?.length, 'An upload cannot also have source URIs');
  else checkUris(load.sourceUris);
  for (const option of Object.keys(load)) {
    const formats = OPTION_SCOPES.find(([pattern]) => pattern.test(option))?.[1];
    ensure(formats?.includes(sourceFormat) ?? true, `Option ${option} is not supported for ${sourceFormat} files`);
  }
  ensure(load.nullMarker == null || !load.nullMarkers, 'nullMarker and nullMarkers cannot both be set');
  checkChoice('encoding', load.encoding, ['UTF-8', 'ISO-8859-1', 'UTF-16BE', 'UTF-16LE', 'UTF-32BE', 'UTF-32LE']);
}

function filesAt(bucket: Service['bucket'], uri: string): Buffer[] {
  const [prefix, suffix] = uri.split('*');
  const matches = (name: string) =>
    suffix === undefined ? name === uri : name.startsWith(prefix!) && name.endsWith(suffix);
  const names = [...bucket.keys()].filter(matches).toSorted();
  if (names.length === 0) throw notFound(`URI ${uri}`);
  return names.map((name) => Buffer.from(bucket.get(name)!));
}

async function read(bytes: Buffer, load: any, schema?: Field[]): Promise<Contents> {
  const { sourceFormat = 'CSV' } = load;
  try {
    return await READERS[sourceFormat]!(bytes, load, schema);
  } catch (error) {
    throw error instanceof ApiError
      ? error
      : invalid(`Error while reading data, error message: ${(error as Error).message}`);
  }
}

export async function runLoad({ store, bucket, log }: Service, job: Job, ended: AbortSignal, upload?: Buffer) {
  const { load } = job.configuration;
  const files: Buffer[] = upload ? [upload] : load.sourceUris.flatMap((uri: string) => filesAt(bucket, uri));
  log.loads.push({ load, files });
  const unread = Object.keys(load).find((option) => UNREAD_OPTIONS.test(option));
  if (unread) throw beyondDouble(`load with the option ${unread}`);
  const isText = ['CSV', NDJSON].includes(load.sourceFormat ?? 'CSV');
  const existing = existingDestination(store, load)?.current.fields;
  const keepsSchema = isText ? !load.autodetect : false;
  let fields = load.schema?.fields
    ? withLegacyNames(load.schema.fields)
    : keepsSchema && existing
      ? visible(existing)
      : undefined;
  ensure(fields || load.autodetect || !isText, 'No schema specified on job or table.');
  const rows: Cell[][] = [];
  for (const bytes of files) {
    const contents = await read(bytes, load, fields);
    fields ??= contents.fields;
    for (const [index, record] of contents.records.entries()) {
      try {
        rows.push(rowOf(fields, record(), load));
      } catch (error) {
        job.problems.push(
          invalid(`Error while reading data, error message: ${(error as Error).message} Row: ${index + 1}`),
        );
      }
      const errors = job.problems.length;
      ensure(
        errors <= Number(load.maxBadRecords ?? 0),
        `Error while reading data, error message: too many errors, giving up. Rows: ${index + 1}; errors: ${errors}. Please look into the errors[] collection for more details.`,
      );
    }
  }
  const loaded = storedRows(fields!, rows);
  const writing = { defaultDisposition: 'WRITE_APPEND', location: job.reference.location, ended, checksModes: true };
  await writeDestination(store, load, loaded, writing);
  const inputFileBytes = files.reduce((sum, file) => sum + file.length, 0);
  const counts = {
    inputFiles: files.length,
    inputFileBytes,
    outputRows: rows.length,
    outputBytes: sizeOfRows(loaded),
    badRecords: job.problems.length,
  };
  job.statistics.load = Object.fromEntries(Object.entries(counts).map(([key, count]) => [key, String(count)]));
}
