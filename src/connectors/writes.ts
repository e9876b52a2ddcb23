import type { Engine } from '../duckdb/engine.ts';
import type { Relation, RelationStream } from '../duckdb/relation.ts';
import type { TextRows } from '../duckdb/text-rows.ts';
import { GadwallError } from '../errors.ts';
import type { TableRef } from '../plan/ids.ts';
import type { JobFilter, JobInfo, JobRef, JobResult, JobSpec } from '../plan/job.ts';
import type { Select } from '../plan/plan.ts';
import type { Ddl, RowWrite, TableOptions } from '../plan/write.ts';
import type { CallContext, Reader } from '../duckdb/reader/reader.ts';

/** The changes that a connector makes. Each is seen by its very next read. That the project is writable was checked above. */
export interface Writer {
  /** Throws NOT_FOUND for what is absent, and ALREADY_EXISTS for what is in the way. */
  ddl(change: Ddl, context: CallContext): Promise<void>;
  /** Gives the number of rows affected. */
  rows(write: RowWrite, context: WriteContext): Promise<number>;
  /** Appends any number of rows in flat memory, all or none, and gives their number. */
  stream(write: StreamWrite, context: WriteContext): Promise<number>;
}

export interface StreamWrite {
  readonly ref: TableRef;
  /** Its fields are some of the table's own. */
  readonly rows: RelationStream;
  /** Where they can be set down on their way. */
  readonly engine: Engine;
  /** Runs a part's query so that it does not stay open for a destination that is slow. */
  readonly buffered: (
    part: Relation,
    source: (signal: AbortSignal) => AsyncGenerator<TextRows>,
  ) => AsyncIterable<TextRows>;
  /** The table is first made, with those fields and these options. A failure leaves none. */
  readonly create?: TableOptions;
  /** Set on the second try, after the first failed with the detail `needsLoadJob` and wrote nothing. */
  readonly byLoadJob?: boolean;
}

export interface WriteContext extends CallContext {
  /** Present where the client gave an idempotency key. */
  readonly attempt?: Attempt;
  /** Never together with `attempt`. */
  readonly returning?: Returning;
}

/** Asks a write for the rows that it affects, exactly as it leaves them, or for a delete as they were. */
export interface Returning {
  /** Stored columns of the written table, and their shape. Its filter and order do not count. */
  readonly plan: Select;
  readonly maxBytes: number;
  /** Takes JSON objects, each followed by a comma. An error is for a write that took effect all the same. */
  deliver(rows: TextRows | Error): void;
}

export const MAX_RETURNED_ROWS = 1000;

export function tooManyReturned(): GadwallError {
  return new GadwallError(
    'LIMIT_EXCEEDED',
    `A write can return ${MAX_RETURNED_ROWS} rows, and this one affects more.`,
    {
      hint: 'Change fewer rows at a time, or leave out returning. Nothing was written.',
    },
  );
}

/**
 * One try at a write that must take effect once, however often it is tried, also after the process died under it.
 * Tries never overlap, and none follows one that is known to have succeeded.
 */
export interface Attempt {
  /** The same for each try: 64 hexadecimal digits. */
  readonly id: string;
  /** No try came before, so the connector need not search its records, which grow with every write, for one. */
  readonly isFirst: boolean;
  /** What an earlier try saved. */
  readonly note?: string;
  /** Saves, durably, what a later try needs in order to learn whether this one took effect. */
  saveNote(note: string): Promise<void>;
}

export interface JobRunner {
  /**
   * Returns once the job exists. The context's signal covers only that: the job then runs on, held to `deadlineMs`
   * (0 for none) and to its byte limit, and the connector settles its reservation when it ends.
   * What is known to be wrong before the job starts is thrown.
   */
  start(spec: JobSpec, deadlineMs: number, context: WriteContext): Promise<JobInfo>;
  /** Undefined for each that is absent. */
  get(refs: readonly JobRef[]): Promise<(JobInfo | undefined)[]>;
  /** Newest first. A page may be short; only an absent `next` is the end. */
  list(filter: JobFilter, limit: number, token: string | undefined): Promise<{ jobs: JobInfo[]; next?: string }>;
  /** Asks for the job to stop, and gives it as it then is. */
  cancel(ref: JobRef): Promise<JobInfo | undefined>;
  /** The job now, and at each change of state or progress; the last is DONE. Throws the signal's reason. */
  watch(ref: JobRef, signal: AbortSignal): AsyncIterable<JobInfo>;
  /** The error that a client gets for a failed job. */
  errorOf(job: JobInfo): GadwallError;
  /** Bills nothing. The job is a query that succeeded; one whose rows are gone, or that has none, is NOT_FOUND. */
  readonly results: Reader<JobResult>;
}
