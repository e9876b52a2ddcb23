import { constants, copyFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { TempFiles } from '../../../duckdb/temp-files.ts';
import type { FileDescription, NamedFile } from '../../../formats/read/index.ts';
import { GadwallError, badInput, quoted } from '../../../errors.ts';
import { tableId } from '../../../plan/ids.ts';
import { findField, type Field } from '../../../plan/field.ts';
import type { Destination, JobSpec } from '../../../plan/job.ts';
import { checkColumnNames } from '../../../plan/names.ts';
import { replacesSchema } from '../../../plan/table-options.ts';
import { explainFileError, FilesDir } from '../../files-dir.ts';
import { fieldsOf } from '../catalog/fields.ts';
import { isNamed } from '../ddl/alter.ts';
import { findResource } from '../ddl/resources.ts';
import { apiField, tablePathOf } from '../ddl/table-resource.ts';
import type { BigQueryClients } from '../services.ts';
import type { ApiField, ApiTable, ApiLoad } from '../wire/api.ts';
import { destinationSettings, type WritingDraft } from './destination.ts';
import { DECIMAL_TARGETS, delimiterOf, extensionOf, TEXT_FORMATS, type LoadOptions } from '../../../plan/load.ts';

type Load = Extract<JobSpec, { kind: 'load' }>;

/** Records that the gateway skipped before it sent the file, which BigQuery cannot count. */
export const SKIPPED_LABEL = 'gadwall_bad_records';

const DELIMITERS: Readonly<Record<string, string>> = { tsv: '\t', tab: '\t', psv: '|' };

export async function loadDraft(
  services: BigQueryClients,
  load: Load,
  files: TempFiles,
  signal: AbortSignal,
): Promise<WritingDraft> {
  const { options } = load;
  const { engine } = services.project;
  const source = load.source.kind === 'path' ? await copyOf(services, load.source.path, files, signal) : load.source;
  const isText = TEXT_FORMATS.includes(options.format);
  const { destination, kept } = await targetOf(services, load, isText, signal);
  const allowNewFields = destination.schemaUpdates.includes('ALLOW_FIELD_ADDITION');

  const isReadHere = isText || options.format === 'ARROW';
  for (const option of source.kind === 'upload' && !isReadHere
    ? (['hivePartitioning', 'referenceFileSchemaUri'] as const)
    : []) {
    if (options[option] === undefined) continue;
    throw new GadwallError('UNSUPPORTED', `The option ${option} is only for gs:// files.`, { hint: 'Leave it out.' });
  }
  const inFile =
    source.kind === 'upload' && !isReadHere ? await describeFile(services, source, options, signal) : undefined;
  if (source.kind === 'upload' && (isReadHere || (!(inFile instanceof GadwallError) && inFile?.needsConverting))) {
    const [{ normalise }, database] = await Promise.all([import('./normalise.ts'), engine.scratch()]);
    const tableFields = kept && fieldsOf({ fields: kept });
    const found = await normalise(source, options, { engine, database, signal, tableFields, allowNewFields }, files);
    checkColumnNames(options.fields ?? found.fields);
    // BigQuery fills in a default only for a column that the job's schema leaves out.
    const named = kept?.filter((field) => !field.defaultValueExpression || findField(found.fields, field.name ?? ''));
    const schema = { fields: options.fields?.map(apiField) ?? withNewFields(named, found.fields) };
    const settings = destinationSettings(destination, [...(tableFields ?? []), ...fieldsOf(schema)]);
    return {
      configuration: {
        load: { ...settings, sourceFormat: 'NEWLINE_DELIMITED_JSON', schema },
        labels: found.badRecords > 0 ? { [SKIPPED_LABEL]: String(found.badRecords) } : undefined,
      },
      file: found.path,
      schema: { fields: async () => fieldsOf(schema) },
      warnings: found.warnings.map((message) => ({ reason: 'invalid', message })),
    };
  }

  // Parquet, Avro and ORC bring their own schema, and BigQuery finds new fields only by detecting them.
  const schema = options.fields?.map(apiField) ?? (isText && !allowNewFields ? kept : undefined);
  const settings = destinationSettings(destination, schema && fieldsOf({ fields: schema }));
  if (source.kind === 'uris') {
    checkUris(source.uris);
    const sourceUris = [...source.uris];
    return {
      configuration: { load: { ...settings, ...formatSettings(sourceUris[0] ?? '', options, schema), sourceUris } },
      schema: { fields: async () => options.fields },
    };
  }
  return {
    configuration: { load: { ...settings, ...formatSettings(source.name, options, schema) } },
    file: source.path,
    schema: {
      fields: async () => options.fields ?? (inFile instanceof GadwallError ? Promise.reject(inFile) : inFile?.fields),
    },
  };
}

/** Undefined for ORC, which only BigQuery reads. A refusal is given back, since BigQuery may still take the file. */
async function describeFile(
  { project: { engine } }: BigQueryClients,
  file: NamedFile,
  { format, decimalTargetTypes }: Load['options'],
  signal: AbortSignal,
): Promise<FileDescription | GadwallError | undefined> {
  if (format === 'ORC') return undefined;
  const [{ describe }, database] = await Promise.all([import('../../../formats/read/index.ts'), engine.scratch()]);
  return describe(file, { format, decimalTargetTypes }, { engine, database, signal }).catch((error: unknown) =>
    error instanceof GadwallError && !signal.aborted ? error : Promise.reject(error),
  );
}

/** A file is read more than once, so it must hold still. */
async function copyOf(
  { project }: BigQueryClients,
  name: string,
  files: TempFiles,
  signal: AbortSignal,
): Promise<{ kind: 'upload'; path: string; name: string }> {
  const original = await new FilesDir(project.config.filesDir, dirname(project.engine.tempDir)).existingFile(name);
  const path = await files
    .write((to) => copyFile(original, to, constants.COPYFILE_FICLONE), signal)
    .catch((error: unknown) => Promise.reject(explainFileError(error, name)));
  return { kind: 'upload', path, name };
}

/** The destination as BigQuery is to be told it, and the table's fields where they outlast the load. */
async function targetOf(
  services: BigQueryClients,
  { destination, options }: Load,
  isText: boolean,
  signal: AbortSignal,
): Promise<{ destination: Destination; kept?: ApiField[] }> {
  const { ref, createDisposition, schemaUpdates } = destination;
  const table = await findResource<ApiTable>(services, tablePathOf(ref), signal);
  if (!table && createDisposition === 'CREATE_NEVER')
    throw new GadwallError('NOT_FOUND', `${tableId(ref)} was not found.`);
  const fields = table?.schema?.fields ?? [];
  const isReplaced = replacesSchema(destination);
  if (fields.length === 0 || (isReplaced && (options.fields || options.autodetect || !isText))) return { destination };
  return {
    // Text that is read by the table's own schema has no other to put in its place.
    destination: isReplaced ? { ...destination, writeDisposition: 'WRITE_TRUNCATE_DATA' } : destination,
    kept: schemaUpdates.includes('ALLOW_FIELD_RELAXATION') ? fields.map(relaxed) : fields,
  };
}

function relaxed({ mode, fields, ...field }: ApiField): ApiField {
  return { ...field, mode: mode === 'REQUIRED' ? 'NULLABLE' : mode, fields: fields?.map(relaxed) };
}

/** The table's own fields as BigQuery gave them, with their defaults and policy tags, and then the file's others. */
function withNewFields(own: readonly ApiField[] = [], found: readonly Field[] = []): ApiField[] {
  const kept = own.map((field) => ({
    ...field,
    fields: field.fields && withNewFields(field.fields, found.find(({ name }) => isNamed(field, name))?.fields),
  }));
  return [...kept, ...found.filter(({ name }) => !own.some((field) => isNamed(field, name))).map(apiField)];
}

export function checkUris(uris: readonly string[]): void {
  if (uris.length === 0) throw badInput('uris is empty.');
  const other = uris.find((uri) => !/^gs:\/\/[^/]+\/./.test(uri));
  if (other === undefined) return;
  throw badInput(`${quoted(other)} is not a Cloud Storage URI.`, 'BigQuery takes gs://bucket/name.');
}

/** For a file that BigQuery reads itself. `schema` is absent where it is to come from the file. */
function formatSettings(name: string, options: LoadOptions, schema: ApiField[] | undefined): ApiLoad {
  const { format, ignoreUnknownValues, hivePartitioning, referenceFileSchemaUri } = options;
  const common = {
    ignoreUnknownValues,
    hivePartitioningOptions: hivePartitioning,
    schema: schema && { fields: schema },
  };
  const decimalTargetTypes = [...(options.decimalTargetTypes ?? DECIMAL_TARGETS)] as ApiLoad['decimalTargetTypes'];
  const typed = { ...common, sourceFormat: format, referenceFileSchemaUri, decimalTargetTypes };
  switch (format) {
    case 'CSV':
      return { ...common, ...textSettings(options, schema), ...csvSettings(name, options, schema) };
    case 'NDJSON': {
      const jsonExtension = (options.geoJson ?? extensionOf(name).startsWith('geojson')) ? 'GEOJSON' : undefined;
      return { ...common, ...textSettings(options, schema), sourceFormat: 'NEWLINE_DELIMITED_JSON', jsonExtension };
    }
    case 'PARQUET': {
      const { parquetListInference: enableListInference = true, parquetEnumAsString: enumAsString = true } = options;
      return { ...typed, parquetOptions: { enableListInference, enumAsString } };
    }
    case 'AVRO':
      return { ...typed, useAvroLogicalTypes: options.avroUseLogicalTypes ?? true };
    case 'ORC':
      return typed;
    default:
      throw new GadwallError('UNSUPPORTED', `BigQuery cannot load ${format} files from Cloud Storage.`, {
        hint: 'Upload the file, or convert it to Parquet.',
      });
  }
}

function textSettings(options: LoadOptions, schema: ApiField[] | undefined): ApiLoad {
  const { autodetect, maxBadRecords, dateFormat, datetimeFormat, timeFormat, timestampFormat, timeZone } = options;
  if (!autodetect && !schema) {
    throw badInput(
      'There is no schema to read these files by, and the option autodetect is not true.',
      "Give the option fields. Or set autodetect to true, and accept BigQuery's guesses, which drop leading zeros.",
    );
  }
  return { autodetect: !schema, maxBadRecords, dateFormat, datetimeFormat, timeFormat, timestampFormat, timeZone };
}

function csvSettings(name: string, { csv = {} }: LoadOptions, schema: ApiField[] | undefined): ApiLoad {
  const { delimiter: _, nullMarkers, encoding, allowQuotedNewlines = true, ...asGiven } = csv;
  for (const option of ['skipTrailingRows', 'keepEmptyRows', 'decimalMark', 'backslashEscapes'] as const) {
    if (csv[option] === undefined) continue;
    throw new GadwallError('UNSUPPORTED', `BigQuery has no option csv.${option} for gs:// files.`, {
      hint: 'Upload the file.',
    });
  }
  const delimiter = delimiterOf(csv);
  const lastByte = encoding?.toUpperCase() === 'ISO-8859-1' ? 0xff : 0x7f;
  // BigQuery would split at the first byte, and leave the others in the cells.
  if (delimiter && (delimiter.length > 1 || delimiter.charCodeAt(0) > lastByte)) {
    const message = `For gs:// files, csv.delimiter must be a single byte, and ${quoted(delimiter)} is longer.`;
    throw new GadwallError('UNSUPPORTED', message, { hint: 'Upload the file.' });
  }
  // In any other schema, a header is a bad record.
  if (csv.skipLeadingRows === undefined && schema?.every(({ type }) => type === 'STRING')) {
    throw badInput(
      'Every column is a STRING, so BigQuery cannot tell a header from a row.',
      'Set csv.skipLeadingRows to 1 if the files have a header, and to 0 if not.',
    );
  }
  return {
    ...asGiven,
    sourceFormat: 'CSV',
    allowQuotedNewlines,
    encoding: encoding?.toUpperCase(),
    fieldDelimiter: delimiter ?? DELIMITERS[extensionOf(name)],
    nullMarkers: nullMarkers && [...nullMarkers],
  };
}
