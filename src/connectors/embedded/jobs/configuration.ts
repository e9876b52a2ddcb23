import type { TableRef } from '../../../plan/ids.ts';
import type { Destination, JobInfo, JobSpec, LoadSource } from '../../../plan/job.ts';

/** What a job's record says of its request. An upload goes by its own name, never by where it lies. */
export function describeSpec(spec: JobSpec): Pick<JobInfo, 'kind' | 'sql' | 'destination' | 'configuration'> {
  const destination = 'destination' in spec ? spec.destination : undefined;
  const kind = spec.kind === 'execute' ? 'QUERY' : (spec.kind.toUpperCase() as JobInfo['kind']);
  return {
    kind,
    sql: spec.kind === 'execute' ? spec.statement.sql : undefined,
    destination: destination?.ref,
    configuration: {
      jobType: kind,
      [kind.toLowerCase()]: { ...settingsOf(spec), ...(destination && destinationOf(destination)) },
    },
  };
}

function settingsOf(spec: JobSpec): object {
  switch (spec.kind) {
    case 'execute':
      return { query: spec.statement.sql, priority: spec.priority, useLegacySql: false };
    case 'load': {
      const { format, fields, csv, ...options } = spec.options;
      return {
        sourceUris: urisOf(spec.source),
        sourceFormat: formatName(format),
        schema: fields && { fields },
        ...csv,
        ...options,
      };
    }
    case 'extract': {
      const { format, compression, csvHeader, csvDelimiter, avroUseLogicalTypes } = spec.options;
      return {
        sourceTable: referenceOf(spec.source),
        destinationUris: spec.uris,
        destinationFormat: formatName(format),
        compression,
        ...(format === 'CSV' && { printHeader: csvHeader, fieldDelimiter: csvDelimiter }),
        ...(format === 'AVRO' && { useAvroLogicalTypes: avroUseLogicalTypes }),
      };
    }
    case 'copy':
      return { sourceTable: referenceOf(spec.source) };
  }
}

function destinationOf({ ref, partition, writeDisposition, createDisposition, schemaUpdates }: Destination): object {
  const table = partition === undefined ? ref.table : `${ref.table}$${partition}`;
  return {
    destinationTable: referenceOf({ ...ref, table }),
    writeDisposition,
    createDisposition,
    schemaUpdateOptions: schemaUpdates,
  };
}

function referenceOf({ project, dataset, table }: TableRef): object {
  return { projectId: project, datasetId: dataset, tableId: table };
}

function urisOf(source: LoadSource): readonly string[] {
  return source.kind === 'uris' ? source.uris : [source.kind === 'upload' ? source.name : source.path];
}

function formatName(format: string): string {
  return format === 'NDJSON' ? 'NEWLINE_DELIMITED_JSON' : format;
}
