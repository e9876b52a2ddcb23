import { LRUCache } from 'lru-cache';
import PQueue from 'p-queue';
import type { TableInfo } from '../../../plan/catalog.ts';
import { tableId, type TableRef } from '../../../plan/ids.ts';
import { failureOf } from '../wire/errors.ts';
import { tablePath, type StorageConnection } from './connection.ts';

interface CommitReply {
  readonly commitTime?: object;
  readonly streamErrors?: readonly { readonly code?: string; readonly errorMessage?: string }[];
}

/** The calls of the Storage Write API other than appends. Each is safe to repeat. */
export class WriteApi {
  readonly #connection: StorageConnection;

  constructor(connection: StorageConnection) {
    this.#connection = connection;
  }

  /** Rows show when they are appended to a committed stream, and when a pending stream is committed. */
  async createStream(table: TableRef, type: 'COMMITTED' | 'PENDING', signal: AbortSignal): Promise<string> {
    const request = { parent: tablePath(table), writeStream: { type } };
    return (await this.#call<{ name: string }>('CreateWriteStream', request, 'parent', signal)).name;
  }

  /** Gives the number of rows in the stream. No append lands afterwards, not even one already on its way. */
  async finalize(name: string, signal: AbortSignal): Promise<number> {
    return (await this.#call<{ rowCount?: number }>('FinalizeWriteStream', { name }, 'name', signal)).rowCount ?? 0;
  }

  /** A refusal has the reason `commitRefused`, and means that no row was written. */
  async commit(table: TableRef, stream: string, signal: AbortSignal): Promise<void> {
    const request = { parent: tablePath(table), writeStreams: [stream] };
    const reply = await this.#call<CommitReply>('BatchCommitWriteStreams', request, 'parent', signal);
    const [problem] = reply.streamErrors ?? [];
    if (problem ? problem.code === 'STREAM_ALREADY_COMMITTED' : reply.commitTime) return;
    const reason = problem?.code?.endsWith('NOT_FOUND') ? 'notFound' : 'commitRefused';
    throw failureOf(reason, `BigQuery did not commit the rows: ${problem?.errorMessage ?? 'it gave no reason'}`);
  }

  #call<T>(method: string, request: Record<string, unknown>, routedBy: string, signal: AbortSignal): Promise<T> {
    const routing = [routedBy, String(request[routedBy])] as const;
    return this.#connection.unary({ method: `BigQueryWrite/${method}`, request, routing, signal });
  }
}

/** A committed stream that no request is on its way to, and the number of rows in it. */
export interface IdleStream {
  readonly stream: string;
  readonly offset: number;
}

interface TableStreams {
  readonly createdAt: number | undefined;
  readonly idle: IdleStream[];
  readonly turns: PQueue;
}

const MAX_TABLES = 1000;
const IDLE_MS = 30 * 60_000;

/** Committed streams kept between inserts, since BigQuery creates only 10,000 an hour. */
export class StreamPool {
  readonly #streamsPerTable: number;
  readonly #tables = new LRUCache<string, TableStreams>({ max: MAX_TABLES, ttl: IDLE_MS, updateAgeOnGet: true });

  constructor(streamsPerTable: number) {
    this.#streamsPerTable = streamsPerTable;
  }

  /** Waits for a turn. `work` takes a stream from `idle`, or creates one, and puts it there if it is fit for reuse. */
  use<T>({ ref, createdAt }: TableInfo, work: (idle: IdleStream[]) => Promise<T>): Promise<T> {
    let streams = this.#tables.get(tableId(ref));
    if (!streams || streams.createdAt !== createdAt) {
      streams = { createdAt, idle: [], turns: new PQueue({ concurrency: this.#streamsPerTable }) };
      this.#tables.set(tableId(ref), streams);
    }
    const { idle, turns } = streams;
    return turns.add(() => work(idle));
  }

  /** A stream can go on taking rows for a table that has been replaced, and lose them. */
  forget(ref: TableRef): void {
    this.#tables.delete(tableId(ref));
  }
}
