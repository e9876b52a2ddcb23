import { badInput, GadwallError, quoted } from '../../../errors.ts';
import { DECIMAL_TARGETS, delimiterOf, extensionOf, type LoadOptions } from '../../../plan/load.ts';
import type { ApiField, ApiLoad } from '../wire/api.ts';

const DELIMITERS: Readonly<Record<string, string>> = { tsv: '\t', tab: '\t', psv: '|' };

export function checkUris(uris: readonly string[]): void {
  if (uris.length === 0) throw badInput('uris is empty.');
  const other = uris.find((uri) => !/^gs:\/\/[^/]+\/./.test(uri));
  if (other === undefined) return;
  throw badInput(`${quoted(other)} is not a Cloud Storage URI.`, 'BigQuery takes gs://bucket/name.');
}

/** For a file that BigQuery reads itself. `schema` is absent where it is to come from the file. */
export function formatSettings(name: string, options: LoadOptions, schema: ApiField[] | undefined): ApiLoad {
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
    fieldDelimiter: delimiterOf(csv) ?? DELIMITERS[extensionOf(name)],
    nullMarkers: nullMarkers && [...nullMarkers],
  };
}
