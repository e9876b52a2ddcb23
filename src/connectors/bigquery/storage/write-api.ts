import { LRUCache } from 'lru-cache';
import PQueue from 'p-queue';
import type { TableInfo } from '../../../plan/catalog.ts';
import { tableId, type TableRef } from '../../../plan/ids.ts';
import { failureOf } from '../wire/errors.ts';
import type { Duplex } from './channel.ts';
import { tablePath, type StorageConnection } from './connection.ts';

interface CommitReply {
  readonly commitTime?: object;
  readonly streamErrors?: readonly { readonly code?: string; readonly errorMessage?: string }[];
}

/** The table that rows go to. Each of the calls below is safe to repeat. */
export interface AppendTarget {
  readonly connection: StorageConnection;
  readonly table: TableInfo;
  readonly signal: AbortSignal;
}

/** Rows show when they are appended to a committed stream, and when a pending stream is committed. */
export async function createStream(target: AppendTarget, type: 'COMMITTED' | 'PENDING'): Promise<string> {
  const request = { parent: tablePath(target.table.ref), writeStream: { type } };
  return (await call<{ name: string }>(target, 'CreateWriteStream', request, 'parent')).name;
}

/** Gives the number of rows in the stream. No append lands afterwards, not even one already on its way. */
export async function finalizeStream(target: AppendTarget, name: string): Promise<number> {
  return (await call<{ rowCount?: number }>(target, 'FinalizeWriteStream', { name }, 'name')).rowCount ?? 0;
}

/** A refusal has the reason `commitRefused`, and means that no row was written. */
export async function commitStream(target: AppendTarget, stream: string): Promise<void> {
  const request = { parent: tablePath(target.table.ref), writeStreams: [stream] };
  const reply = await call<CommitReply>(target, 'BatchCommitWriteStreams', request, 'parent');
  const [problem] = reply.streamErrors ?? [];
  if (problem ? problem.code === 'STREAM_ALREADY_COMMITTED' : reply.commitTime) return;
  const reason = problem?.code?.endsWith('NOT_FOUND') ? 'notFound' : 'commitRefused';
  throw failureOf(reason, `BigQuery did not commit the rows: ${problem?.errorMessage ?? 'it gave no reason'}`);
}

function call<T>(target: AppendTarget, method: string, request: Record<string, unknown>, routedBy: string): Promise<T> {
  const routing = [routedBy, String(request[routedBy])] as const;
  return target.connection.unary({ method: `BigQueryWrite/${method}`, request, routing, signal: target.signal });
}

/** An AppendRows call that outlasts its insert. It keeps the writer schema that it began with. */
export interface KeptCall {
  readonly schema: string;
  /** Undefined where the call has ended meanwhile. */
  take(): Duplex<AppendReply> | undefined;
}

export interface AppendReply {
  readonly error?: { readonly code?: number; readonly message?: string };
  readonly rowErrors?: readonly { readonly index?: number; readonly message?: string }[];
}

/** BigQuery closes an idle connection after a while, and limits how many are open. */
const KEEP_CALL_MS = 5 * 60_000;

export function keepCall(call: Duplex<AppendReply>, schema: string): KeptCall {
  const idle = setTimeout(call.cancel, KEEP_CALL_MS).unref();
  return {
    schema,
    take() {
      clearTimeout(idle);
      return call.isOpen() ? call : undefined;
    },
  };
}

/** A committed stream that no request is on its way to, and the number of rows in it. */
export interface IdleStream {
  readonly stream: string;
  readonly offset: number;
  readonly call?: KeptCall;
}

interface TableStreams {
  readonly createdAt: number | undefined;
  readonly idle: IdleStream[];
  readonly turns: PQueue;
}

export function dropStreams(idle: IdleStream[]): void {
  for (const { call } of idle.splice(0)) call?.take()?.cancel();
}

const MAX_TABLES = 1000;
const IDLE_MS = 30 * 60_000;

/** Committed streams kept between inserts, since BigQuery creates only 10,000 an hour. */
export class StreamPool {
  readonly #streamsPerTable: number;
  readonly #tables = new LRUCache<string, TableStreams>({
    max: MAX_TABLES,
    ttl: IDLE_MS,
    updateAgeOnGet: true,
    dispose: ({ idle }) => dropStreams(idle),
  });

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
