import { randomUUID } from 'node:crypto';
import { ApiError, invalid } from '../errors.ts';
import type { Service } from '../service.ts';
import type { Table } from '../table.ts';
import { reshaper, type Cell } from '../values/cells.ts';
import { visible, type Field } from '../values/fields.ts';
import { tableReferenceOf } from './read.ts';
import { StorageError } from './written-rows.ts';
import { nowMs } from '../values/time.ts';

/** The rows of one append. With the setting `countOnlyBy`, only their number and the sum of their ids. */
export interface Batch {
  fields: Field[];
  rows: Cell[][];
  count: number;
  idSum: bigint;
}

export interface WriteStream {
  name: string;
  type: string;
  table: Table;
  createdAt?: number;
  committedAt?: number;
  /** Rows appended, and how many of them are visible. */
  end: number;
  visible: number;
  held: Batch[];
  isFinalized?: boolean;
  isConnected?: boolean;
}

const STORAGE_TYPES: Record<string, string> = { INTEGER: 'INT64', FLOAT: 'DOUBLE', BOOLEAN: 'BOOL', RECORD: 'STRUCT' };

export const isDefault = (name = ''): boolean => /\/tables\/[^/]+(\/streams)?\/_default$/.test(name);
const timestamp = (ms?: number) => ms && { seconds: Math.floor(ms / 1000), nanos: (ms % 1000) * 1e6 };
const missing = (name: string, code: string) =>
  new StorageError('NOT_FOUND', code, `Requested entity was not found. Entity: ${name}`);

export function storageSchema(fields: Field[]): { fields: object[] } {
  const describe = ({ type, mode = 'NULLABLE', fields: members, ...rest }: Field) => ({
    ...rest,
    type: STORAGE_TYPES[type] ?? type,
    mode,
    ...(members && storageSchema(members)),
  });
  return { fields: visible(fields).map(describe) };
}

const describe = ({ name, type, createdAt, committedAt }: WriteStream) => ({
  name,
  type,
  createTime: timestamp(createdAt),
  commitTime: timestamp(committedAt),
});

/** The BigQueryWrite service, apart from AppendRows. */
export class StorageWrite {
  #service: Service;
  #streams = new Map<string, WriteStream>();

  constructor(service: Service) {
    this.#service = service;
  }

  createWriteStream({ parent, writeStream: { type } = {} as any }: any) {
    const { log, settings } = this.#service;
    if (!['COMMITTED', 'PENDING', 'BUFFERED'].includes(type)) throw invalid('A write stream needs a type');
    if (!/\/tables\/[^/]+$/.test(parent)) throw invalid(`Invalid parent: ${parent}`);
    const table = this.#table(parent);
    if (log.writeStreamsCreated >= settings.writeStreamQuota) {
      throw new ApiError('quotaExceeded', "Exceeds 'CreateWriteStream requests' quota", 429);
    }
    log.writeStreamsCreated++;
    const createdAt = nowMs();
    const name = `${parent}/streams/Cic${randomUUID().replaceAll('-', '')}`;
    const committedAt = type === 'COMMITTED' ? createdAt : undefined;
    const stream = { name, type, table, createdAt, committedAt, end: 0, visible: 0, held: [] };
    this.#streams.set(name, stream);
    return { ...describe(stream), tableSchema: storageSchema(table.current.fields) };
  }

  getWriteStream({ name, view }: any) {
    const stream = this.stream(name);
    const { current, dataset } = stream.table;
    const tableSchema = view === 'FULL' ? storageSchema(current.fields) : undefined;
    return { ...describe(stream), location: dataset.location.toLowerCase(), tableSchema };
  }

  finalizeWriteStream({ name }: any) {
    if (isDefault(name)) throw missing(name, 'STREAM_NOT_FOUND');
    const stream = this.stream(name);
    stream.isFinalized = true;
    return { rowCount: stream.end };
  }

  flushRows({ writeStream: name, offset }: any) {
    const stream = this.stream(name);
    if (stream.type !== 'BUFFERED' || !offset) throw invalid(`Flushing takes a BUFFERED stream and an offset: ${name}`);
    const last = Number(offset.value ?? 0);
    if (last >= stream.end) {
      const message = `Offset ${last} is beyond the end of the stream Entity: ${name}`;
      throw new StorageError('OUT_OF_RANGE', 'OFFSET_OUT_OF_RANGE', message);
    }
    this.publish(stream, last + 1);
    return { offset: last };
  }

  /** Answers OK even where it commits nothing: the reasons are then in `streamErrors`. */
  batchCommitWriteStreams({ parent, writeStreams = [] }: any) {
    const table = this.#table(parent);
    if (writeStreams.length === 0 || writeStreams.length > 10_000) throw invalid('A commit takes 1 to 10,000 streams');
    const obstacle = (name: string): string | undefined => {
      const stream = this.#streams.get(name);
      if (stream?.table !== table) return 'STREAM_NOT_FOUND';
      if (stream.type !== 'PENDING') return 'INVALID_STREAM_TYPE';
      if (stream.committedAt) return 'STREAM_ALREADY_COMMITTED';
      if (!stream.isFinalized) return 'INVALID_STREAM_STATE';
      return this.#service.faults.take('refuseCommit', name)?.code;
    };
    const streamErrors = writeStreams.flatMap((entity: string) => {
      const code = obstacle(entity);
      return code ? { code, entity, errorMessage: `The stream cannot be committed: ${code}` } : [];
    });
    if (streamErrors.length > 0) return { streamErrors };
    const now = nowMs();
    for (const name of writeStreams) this.publish(Object.assign(this.stream(name), { committedAt: now }));
    return { commitTime: timestamp(now) };
  }

  /** Makes a stream's rows visible, up to an offset. */
  publish(stream: WriteStream, end = stream.end): void {
    const { table, held } = stream;
    while (stream.visible < end) {
      const batch = held[0]!;
      const count = Math.min(batch.count, end - stream.visible);
      const rows = batch.rows.splice(0, count).map(reshaper(batch.fields, table.current.fields));
      table.addStreamed(rows, stream.type === 'PENDING', this.#service.settings.bufferWrites);
      table.counted.rows += count - rows.length;
      table.counted.idSum += batch.idSum;
      batch.idSum = 0n;
      batch.count -= count;
      stream.visible += count;
      if (batch.count === 0) held.shift();
    }
  }

  /** A stream dies with its table, even where another takes the name. */
  stream(name = ''): WriteStream {
    const table = this.#table(name);
    if (isDefault(name)) return { name, type: 'COMMITTED', table, end: 0, visible: 0, held: [] };
    if (!/\/streams\/Cic\w+$/.test(name)) throw invalid(`Invalid stream name. Entity: ${name}`);
    const stream = this.#streams.get(name);
    if (stream?.table !== table) throw missing(name, 'STREAM_NOT_FOUND');
    return stream;
  }

  /** Later calls that name these streams get NOT_FOUND, as after an expiry. */
  forgetStreams(): void {
    this.#streams.clear();
  }

  #table(path: string): Table {
    const table = this.#service.store.table(tableReferenceOf(path));
    if (table.type !== 'TABLE') throw invalid(`Cannot write to a table of type ${table.type}. Entity: ${path}`);
    const isNew = table.isFromApi && nowMs() < table.creationTime + this.#service.settings.newTableDelayMs;
    if (isNew) throw missing(path, 'TABLE_NOT_FOUND');
    return table;
  }
}
