import type { Labels } from './catalog.ts';
import type { TableRef } from './ids.ts';
import type { FileFormat, LoadOptions } from './load.ts';
import type { Statement } from './plan.ts';
import type { TableOptions } from './write.ts';

/** The label that says whose job it is. */
export const OWNER_LABEL = 'gadwall_owner';

export interface JobRef {
  /** The project that the engine files the job under: on BigQuery, the one that pays. */
  readonly project: string;
  readonly jobId: string;
  readonly location?: string;
}

export interface Destination {
  readonly ref: TableRef;
  /** Such as 20240131. The write is confined to it. */
  readonly partition?: string;
  readonly writeDisposition: 'WRITE_EMPTY' | 'WRITE_APPEND' | 'WRITE_TRUNCATE' | 'WRITE_TRUNCATE_DATA';
  readonly createDisposition: 'CREATE_IF_NEEDED' | 'CREATE_NEVER';
  readonly schemaUpdates: readonly ('ALLOW_FIELD_ADDITION' | 'ALLOW_FIELD_RELAXATION')[];
  /** Its columns are checked by the connector, which learns the schema: see `fitTableOptions`. */
  readonly options: TableOptions;
}

export type LoadSource =
  /** In the engine's temporary directory. It stays there until the job is done. */
  | { readonly kind: 'upload'; readonly path: string; readonly name: string; readonly size: number }
  /** As the client wrote it, to be resolved under the project's `filesDir`. */
  | { readonly kind: 'path'; readonly path: string }
  | { readonly kind: 'uris'; readonly uris: readonly string[] };

export type Compression = 'NONE' | 'GZIP' | 'DEFLATE' | 'SNAPPY' | 'ZSTD';

/** A combination that BigQuery's extract allows. */
export interface ExtractOptions {
  readonly format: 'CSV' | 'NDJSON' | 'PARQUET' | 'AVRO';
  readonly compression: Compression;
  readonly csvHeader: boolean;
  readonly csvDelimiter: string;
  readonly avroUseLogicalTypes: boolean;
}

export type JobSpec =
  | {
      readonly kind: 'execute';
      readonly statement: Statement;
      readonly destination?: Destination;
      readonly priority: 'INTERACTIVE' | 'BATCH';
    }
  /** The options have been checked against the format. */
  | {
      readonly kind: 'load';
      readonly source: LoadSource;
      readonly destination: Destination;
      readonly options: LoadOptions & { readonly format: FileFormat };
    }
  /** Each URI has at most one `*`. */
  | {
      readonly kind: 'extract';
      readonly source: TableRef;
      readonly uris: readonly string[];
      readonly options: ExtractOptions;
    }
  | { readonly kind: 'copy'; readonly source: TableRef; readonly destination: Destination };

export type JobState = 'PENDING' | 'RUNNING' | 'DONE';

export interface JobProblem {
  /** One of BigQuery's reasons, such as invalid or notFound, on every engine. */
  readonly reason: string;
  readonly message: string;
  readonly location?: string;
}

/** Times here are epoch milliseconds. */
export interface JobInfo {
  readonly ref: JobRef;
  readonly kind: 'QUERY' | 'LOAD' | 'EXTRACT' | 'COPY';
  readonly state: JobState;
  readonly error?: JobProblem;
  readonly warnings: readonly JobProblem[];
  readonly user?: string;
  /** A script's child jobs carry those of their parent. */
  readonly labels: Labels;
  readonly createdAt: number;
  readonly startedAt?: number;
  readonly endedAt?: number;
  readonly progress?: number;
  readonly sql?: string;
  readonly statementType?: string;
  /** Of a script: whether a change of its may outlast its failure. Absent where the engine cannot tell. */
  readonly hasCommitted?: boolean;
  readonly cacheHit?: boolean;
  readonly bytesProcessed?: number;
  readonly bytesBilled?: number;
  readonly inputBytes?: number;
  readonly affectedRows?: number;
  readonly outputRows?: number;
  readonly badRecords?: number;
  readonly outputFileCounts?: readonly number[];
  /** Never an engine's own hidden result table. */
  readonly destination?: TableRef;
  readonly parent?: JobRef;
  /** In the shape of BigQuery's job resource, with no server path. */
  readonly configuration?: unknown;
  readonly statistics?: unknown;
}

export interface JobFilter {
  readonly allUsers: boolean;
  readonly states?: readonly JobState[];
  readonly createdAfter?: number;
  readonly createdBefore?: number;
  /** Without it, child jobs are left out. */
  readonly parent?: JobRef;
}

/** A read of the rows that a finished query job stored. */
export interface JobResult {
  readonly kind: 'jobResult';
  /** The configured project whose connector ran the job. */
  readonly project: string;
  readonly job: JobRef;
}
