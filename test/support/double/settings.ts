/** Every setting can be given to `startDouble` or changed later through `double.settings`. */
export const DEFAULT_SETTINGS = {
  /** Added to every REST and gRPC call. */
  callLatencyMs: 0,
  /** How long each job is PENDING, and how much longer with BATCH priority. */
  pendingMs: 0,
  batchPendingMs: 200,
  /** Rows in each file of an extract to a wildcard URI. */
  extractFileRows: 1000,
  /** How long each job runs. Dry runs are immediate. */
  queryLatencyMs: 0,
  /** With no query latency, jobs.insert waits this long, so that a trivial job comes back DONE, as from BigQuery. */
  insertWaitMs: 100,
  /** Enforces 100 calls a second for each method (1,000 for jobs.get and tabledata.list). */
  rateLimits: false,
  /** Whether JOB_CREATION_OPTIONAL may skip the job. */
  optionalJobs: true,
  /** A dry run that allows it reports a cached result: no bytes, and no tables. */
  dryRunsHitCache: false,
  maxPageRows: 100_000,
  maxPageBytes: 10 * 2 ** 20,
  /** Items on a page of datasets, tables or jobs: at most this, and 50 where the caller names no size. */
  maxListItems: 1000,
  /** Rows in an Arrow batch. A generated table sends one period a batch. */
  batchRows: 1000,
  /** A session has one stream for each `batchRows` rows, up to this many. */
  maxStreams: 4,
  denyReadSessions: false,
  /** Refuses INFORMATION_SCHEMA.PARTITIONS for want of permission. */
  denyPartitionsView: false,
  /** Where that view shows buffered rows: under `__UNPARTITIONED__`, nowhere, or in their own partitions. */
  streamedRows: 'unpartitioned' as 'unpartitioned' | 'hidden' | 'counted',
  sessionLifetimeMs: 6 * 3600_000,
  /** Storage Write says NOT_FOUND for this long after a table is created or replaced through the API. */
  newTableDelayMs: 0,
  /** CreateWriteStream is RESOURCE_EXHAUSTED once `log.writeStreamsCreated` reaches this. */
  writeStreamQuota: 10_000,
  /** Each append is answered this long after it arrives. Appends in flight wait side by side. */
  appendLatencyMs: 0,
  /** Rows from all but PENDING streams stay in the streaming buffer until the table next changes. */
  bufferWrites: false,
  /** A table cannot be renamed, nor a column retyped, for this long after Storage Write last wrote to it. */
  streamingLockMs: 5 * 3600_000,
  /** A read session's schema ends with Arrow's end-of-stream marker. Whether BigQuery's does is unverified. */
  marksSchemaEnd: false,
  /** Refuses a parameter that holds a NULL struct. What BigQuery does is unverified. */
  refusesNullStructs: false,
  /** A failed query is answered with 200 and `errors`, as the reply's declaration allows. */
  errorsInReplies: false,
  /** What each query with EXTERNAL_QUERY bills besides its tables. No dry run reports it. */
  externalQueryBytes: 0,
  /** The name of an INT64 column. Storage Write then checks rows and keeps only `table.counted`: `{ rows, idSum }`. */
  countOnlyBy: '',
  tokenLifetimeSeconds: 3600,
  /** Google's clients send no token over plain gRPC, so by default one is needed only under TLS. */
  requireGrpcToken: false,
};

export type Settings = typeof DEFAULT_SETTINGS;
