import { setTimeout as sleep } from 'node:timers/promises';
import { status } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { ApiError, invalid } from '../errors.ts';
import { errorOf } from '../faults.ts';
import type { Append, Call } from '../log.ts';
import type { Service } from '../service.ts';
import type { Table } from '../table.ts';
import type { Cell } from '../values/cells.ts';
import { indexOfField, visible } from '../values/fields.ts';
import { nowMs } from '../values/time.ts';
import { absentCell, conform, defaultsOf } from '../write/row-rules.ts';
import { arrowRows } from './arrow-rows.ts';
import { protoRows } from './proto-rows.ts';
import { STORAGE_PROTOS } from './protos.ts';
import { isDefault, storageSchema, type Batch, type StorageWrite, type WriteStream } from './write.ts';
import { StorageError } from './written-rows.ts';

const MAX_REQUEST_BYTES = 10 * 2 ** 20;
const PACKAGE = 'google.cloud.bigquery.storage.v1';
const STORAGE_ERROR = protobuf.Root.fromJSON(STORAGE_PROTOS).lookupType(`${PACKAGE}.StorageError`);

function errorReply(error: ApiError & { code?: string; rowErrors?: object[] }, entity: string) {
  const { code, message, statusName, rowErrors } = error;
  const value = STORAGE_ERROR.encode(STORAGE_ERROR.fromObject({ code, entity, errorMessage: message })).finish();
  const details = code ? [{ type_url: `type.googleapis.com/${PACKAGE}.StorageError`, value }] : [];
  return { error: { code: status[statusName as 'OK'], message: `${message} Entity: ${entity}`, details }, rowErrors };
}

function checkOffset({ name, end, isFinalized }: WriteStream, offset?: number): void {
  if (isFinalized) throw new StorageError('INVALID_ARGUMENT', 'STREAM_FINALIZED', 'Stream has been finalized.');
  if (offset === undefined) return;
  if (isDefault(name)) throw invalid('An offset cannot be given on the default stream.');
  const numbers = `expected offset ${end}, received ${offset}`;
  if (offset < end)
    throw new StorageError('ALREADY_EXISTS', 'OFFSET_ALREADY_EXISTS', `The offset is within stream, ${numbers}`);
  if (offset > end)
    throw new StorageError('OUT_OF_RANGE', 'OFFSET_OUT_OF_RANGE', `The offset is beyond stream, ${numbers}`);
}

/** Takes a cell of the partition column: a day number, or microseconds. */
function checkStreamingRange(cell: Cell): void {
  if (cell == null) return;
  const days = (typeof cell === 'number' ? cell : Number(cell) / 86_400e6) - nowMs() / 86_400e3;
  if (days < -3653 || days > 366)
    throw invalid('The partition value is outside the allowed bounds: 10 years in the past and 1 year in the future.');
}

/** One AppendRows call. What it throws ends the call; what concerns one append comes back in that append's reply. */
export class AppendConnection {
  #service: Service;
  #write: StorageWrite;
  #call: Call;
  #stream?: WriteStream;
  #format?: 'protoRows' | 'arrowRows';
  #writerSchema?: object;
  #knownSchema = '';
  #interpretations: Record<string, string> = {};

  constructor(service: Service, write: StorageWrite, call: Call) {
    this.#service = service;
    this.#write = write;
    this.#call = call;
  }

  async append(request: any, entry: Append): Promise<object> {
    const { faults, settings } = this.#service;
    if (entry.bytes > MAX_REQUEST_BYTES) throw invalid(`The request of ${entry.bytes} bytes is larger than 10 MB`);
    const stream = this.#attach(request);
    entry.stream = stream.name;
    const delay = entry.at + settings.appendLatencyMs - Date.now();
    if (delay > 0) await sleep(delay);
    faults.refuseIfDown();
    const drop = faults.take('dropAppend', stream.name);
    if (drop && !drop.afterEffect) throw errorOf(drop);
    const reply = await this.#store(stream, request, entry).catch((error) => {
      if (!(error instanceof ApiError)) throw error;
      entry.status = error.statusName;
      return errorReply(error, stream.name);
    });
    if (drop) throw errorOf(drop);
    const schema = storageSchema(stream.table.current.fields);
    const isUpdated = this.#knownSchema !== '' && this.#knownSchema !== JSON.stringify(schema);
    this.#knownSchema = JSON.stringify(schema);
    return { ...reply, writeStream: stream.name, ...(isUpdated && { updatedSchema: schema }) };
  }

  close(): void {
    if (this.#stream) this.#stream.isConnected = false;
    this.#stream = undefined;
  }

  #attach(request: any): WriteStream {
    const previous = this.#stream?.name;
    const name = request.writeStream || previous;
    if (!name) throw invalid('The first request of a connection must name the write stream');
    const stream = this.#write.stream(name);
    if (name !== previous) {
      if (previous && !(isDefault(name) && isDefault(previous)))
        throw invalid('Only default streams share a connection');
      if (stream.isConnected) throw new ApiError('invalid', `${name} has an open connection`, 409, 'ABORTED');
      const routed = new URLSearchParams(String(this.#call.headers['x-goog-request-params'])).get('write_stream');
      if (!previous && routed !== name && (routed || stream.table.dataset.location.toUpperCase() !== 'US')) {
        throw invalid(`Cannot route the request: the header x-goog-request-params must hold write_stream=${name}`);
      }
      this.#writerSchema = undefined;
      this.#knownSchema = '';
      this.#call.table = Object.values(stream.table.reference).join('.');
    }
    this.#stream = Object.assign(stream, { isConnected: true });
    this.#format ??= request.arrowRows ? 'arrowRows' : 'protoRows';
    if (!request[this.#format]) throw invalid('Every request of a connection must hold rows, in one format');
    // A created stream keeps the schema that its connection began with.
    if (isDefault(name) || !this.#writerSchema)
      this.#writerSchema = request[this.#format].writerSchema ?? this.#writerSchema;
    if (!this.#writerSchema) throw invalid('The first request for a stream must hold the writer schema');
    return stream;
  }

  async #store(stream: WriteStream, request: any, entry: Append): Promise<object> {
    const failure = this.#service.faults.take('failAppend', stream.name);
    if (failure && !failure.afterEffect) throw errorOf(failure);
    const batch = await this.#decode(stream.table, request);
    entry.rows = batch.count;
    checkOffset(stream, entry.offset);
    const offset = { value: stream.end };
    stream.held.push(batch);
    stream.end += batch.count;
    if (stream.type === 'COMMITTED') this.#write.publish(stream);
    entry.status = 'OK';
    if (failure) throw errorOf(failure);
    return { appendResult: isDefault(stream.name) ? {} : { offset } };
  }

  async #decode(table: Table, request: any): Promise<Batch> {
    const { fields } = table.current;
    const partitionColumn = indexOfField(fields, table.options.timePartitioning?.field ?? '');
    const { missingValueInterpretations: named = {}, defaultMissingValueInterpretation: otherwise } = request;
    if (Object.keys(named).length > 0) this.#interpretations = named;
    const defaults = await defaultsOf(fields);
    const fillers = fields.map((field, index) =>
      (this.#interpretations[field.name] ?? otherwise) === 'DEFAULT_VALUE' ? defaults[index] : absentCell(field),
    );
    const decode = this.#format === 'arrowRows' ? arrowRows : protoRows;
    const written = decode(visible(fields), this.#writerSchema, request[this.#format!].rows);
    if (written.count === 0) throw invalid('Rows must be specified.');
    const { countOnlyBy } = this.#service.settings;
    const id = indexOfField(fields, countOnlyBy);
    const batch: Batch = { fields, rows: [], count: written.count, idSum: 0n };
    const rowErrors: object[] = [];
    for (let index = 0; index < written.count; index++) {
      try {
        const given = written.row(index);
        const filled = fillers.map((filler, column) => (given[column] === undefined ? filler : given[column]));
        const row = conform(fields, filled);
        checkStreamingRange(row[partitionColumn]);
        if (countOnlyBy) batch.idSum += row[id] ?? 0n;
        else batch.rows.push(row);
      } catch (error) {
        rowErrors.push({ index, code: 'FIELDS_ERROR', message: (error as Error).message });
      }
    }
    if (rowErrors.length === 0) return batch;
    throw Object.assign(invalid('Errors found while processing rows. Please refer to the row_errors field.'), {
      rowErrors,
    });
  }
}
