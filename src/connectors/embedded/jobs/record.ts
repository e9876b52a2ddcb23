import { GadwallError, type ErrorCode, type ErrorDetails } from '../../../errors.ts';
import type { Field } from '../../../plan/field.ts';
import type { TableRef } from '../../../plan/ids.ts';
import type { Destination, JobInfo, JobProblem, JobSpec, LoadSource } from '../../../plan/job.ts';

/** The rows that a query stored. */
export interface StoredRows {
  readonly file: string;
  readonly fields: readonly Field[];
  readonly count: number;
}

/** A job as the history keeps it. */
export interface JobRecord extends JobInfo {
  /** Whose share of the history and of the disk it uses. */
  readonly shareHolder?: string;
  readonly error?: JobFailure;
  readonly rows?: StoredRows;
}

/** What a job's work adds to its record. */
export type JobOutcome = Partial<
  Pick<
    JobRecord,
    'warnings' | 'inputBytes' | 'affectedRows' | 'outputRows' | 'badRecords' | 'outputFileCounts' | 'rows' | 'error'
  >
>;

/** A problem that keeps enough to be thrown again. */
interface JobFailure extends JobProblem {
  readonly code: ErrorCode;
  readonly details: ErrorDetails;
}

const REASONS: Partial<Record<ErrorCode, string>> = {
  BAD_INPUT: 'invalid',
  UNSUPPORTED: 'notImplemented',
  INVALID_QUERY: 'invalidQuery',
  NOT_FOUND: 'notFound',
  ALREADY_EXISTS: 'duplicate',
  FORBIDDEN: 'accessDenied',
  READ_ONLY: 'accessDenied',
  LIMIT_EXCEEDED: 'resourcesExceeded',
  TIMEOUT: 'timeout',
  ABORTED: 'stopped',
  UNAVAILABLE: 'backendError',
};

export function interrupted(): GadwallError {
  return new GadwallError('UNAVAILABLE', 'The gateway stopped before the job was done.', {
    hint: 'Start the job again.',
  });
}

/** Only a GadwallError's text is fit for clients. */
export function failureOf(error: unknown): JobFailure {
  const { code, message, details } =
    error instanceof GadwallError
      ? error
      : new GadwallError('INTERNAL', "The job failed. The gateway's log has the cause.");
  const location = details.position && `${details.position.line}:${details.position.column}`;
  return { reason: REASONS[code] ?? 'internalError', message, location, code, details };
}

export function errorOf({ error }: JobInfo): GadwallError {
  const { code, message, details } = error as JobFailure;
  return new GadwallError(code, message, details);
}

export function ended(record: JobRecord, outcome: JobOutcome): JobRecord {
  const job = {
    ...record,
    ...outcome,
    state: 'DONE',
    endedAt: Date.now(),
    progress: outcome.error ? record.progress : 1,
  } as const;
  return { ...job, statistics: statisticsOf(job) };
}

/** BigQuery's REST API writes 64-bit numbers as text. */
export function statisticsOf(job: JobInfo): unknown {
  const text = (count: number | undefined): string | undefined => count?.toString();
  const ofKind = {
    QUERY: { statementType: job.statementType, numDmlAffectedRows: text(job.affectedRows) },
    LOAD: { inputFileBytes: text(job.inputBytes), outputRows: text(job.outputRows), badRecords: text(job.badRecords) },
    EXTRACT: { destinationUriFileCounts: job.outputFileCounts?.map(String) },
    COPY: { copiedRows: text(job.outputRows) },
  };
  return {
    creationTime: text(job.createdAt),
    startTime: text(job.startedAt),
    endTime: text(job.endedAt),
    parentJobId: job.parent?.jobId,
    [job.kind.toLowerCase()]: ofKind[job.kind],
  };
}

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
