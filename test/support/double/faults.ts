import { ApiError } from './errors.ts';

export interface When {
  /** How many calls it affects: 1 unless given. `Infinity` lasts until `clear()`. */
  times?: number;
  /** How many matching calls go through first. */
  skip?: number;
  /** Only calls whose SQL, path or table matches. */
  match?: RegExp;
}

export interface Failure extends When {
  reason?: string;
  /** The HTTP status; by default the reason's own. */
  status?: number;
  /** The gRPC status name, such as `UNAVAILABLE`. */
  code?: string;
  message?: string;
  /** Do the work first, then answer with the error. */
  afterEffect?: boolean;
  /** Sent as HTML in place of the JSON error, as a proxy would. */
  body?: string;
  /** Close the connection without a reply. */
  reset?: boolean;
}

type Fault = Failure & { kind: string; afterBatches?: number; rowCount?: number };

export class Faults {
  #pending: Fault[] = [];
  #isDown = false;

  /** Every BigQuery call, open read streams included, gets 503 or UNAVAILABLE. Tokens are still granted. */
  outage(isDown = true): void {
    this.#isDown = isDown;
  }

  refuseIfDown(): void {
    if (this.#isDown) throw new ApiError('backendError', 'The service is currently unavailable.');
  }

  /** Fails calls of a REST or gRPC method, or of `token`. */
  fail(method: string, failure: Failure = {}): void {
    this.#pending.push({ ...failure, kind: `fail ${method}` });
  }

  /** Never answers calls of a method. */
  hang(method: string, when: When = {}): void {
    this.#pending.push({ ...when, kind: `hang ${method}` });
  }

  /** Answers `jobComplete: false` to jobs.query and getQueryResults. */
  incomplete(when: When = {}): void {
    this.#pending.push({ ...when, kind: 'incomplete' });
  }

  /** Sends a page that has a token and no rows. */
  emptyPage(when: When = {}): void {
    this.#pending.push({ ...when, kind: 'emptyPage' });
  }

  /** A job runs until it is cancelled or its `jobTimeoutMs` passes. */
  endlessJob(when: When = {}): void {
    this.#pending.push({ ...when, kind: 'endlessJob' });
  }

  /** A job ends with this reason, such as `jobBackendError`. */
  failJob(failure: Failure & { reason: string }): void {
    this.#pending.push({ ...failure, kind: 'failJob' });
  }

  /** A ReadRows call ends with `code` (UNAVAILABLE unless given) once it has sent this many batches. */
  dropStream(failure: Failure & { afterBatches: number }): void {
    this.#pending.push({ ...failure, kind: 'dropStream' });
  }

  /** A ReadRows message announces this many rows, whatever its batch holds. */
  miscount(rowCount: number, when: When = {}): void {
    this.#pending.push({ ...when, rowCount, kind: 'miscount' });
  }

  /** An AppendRows call ends with `code` (UNAVAILABLE) at an append: before it takes effect, or `afterEffect`. */
  dropAppend(failure: Failure = {}): void {
    this.#pending.push({ ...failure, kind: 'dropAppend' });
  }

  /** An append is answered with `code` (INTERNAL) inside its reply, and the connection stays open. */
  failAppend(failure: Failure = {}): void {
    this.#pending.push({ code: 'INTERNAL', ...failure, kind: 'failAppend' });
  }

  /** BatchCommitWriteStreams answers OK with this StorageError code in `streamErrors`, and commits nothing. */
  refuseCommit(failure: Failure = {}): void {
    this.#pending.push({ code: 'INVALID_STREAM_STATE', ...failure, kind: 'refuseCommit' });
  }

  /** A resumable upload keeps about half of a chunk, in whole 256 KiB units, and closes the connection. */
  dropChunk(when: When = {}): void {
    this.#pending.push({ ...when, kind: 'dropChunk' });
  }

  clear(): void {
    this.#pending = [];
    this.#isDown = false;
  }

  /** Uses up one occurrence of the first fault of this kind that is due. */
  take(kind: string, subject = ''): Fault | undefined {
    for (const fault of this.#pending) {
      if (fault.kind !== kind || fault.times === 0 || (fault.match && subject.search(fault.match) < 0)) continue;
      if (fault.skip) {
        fault.skip--;
        continue;
      }
      fault.times = (fault.times ?? 1) - 1;
      return fault;
    }
    return undefined;
  }
}

export function errorOf({ reason = 'backendError', message, status, code }: Failure): ApiError {
  return new ApiError(reason, message ?? `Injected fault: ${code ?? reason}`, status, code);
}
