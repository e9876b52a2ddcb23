import { randomUUID } from 'node:crypto';
import { ApiError, beyondDouble, invalid, notFound } from '../errors.ts';
import { errorOf } from '../faults.ts';
import type { Call } from '../log.ts';
import type { Service } from '../service.ts';
import { restrict } from '../sql/restriction.ts';
import type { Table } from '../table.ts';
import { arrowEncoder } from '../values/arrow.ts';
import { selectFields } from '../values/fields.ts';
import { reshapeRows } from '../values/rows.ts';
import { nowMs, SECOND } from '../values/time.ts';

interface Session {
  name: string;
  expiresAt: number;
  batchRows: number;
  billedBytesPerRow: number;
  encoder: ReturnType<typeof arrowEncoder>;
  logged: Pick<Call, 'table' | 'selectedFields' | 'rowRestriction'>;
}

interface Stream {
  session: Session;
  start: number;
  end: number;
}

export function tableReferenceOf(path = '') {
  const [, projectId, datasetId, tableId] = /^projects\/([^/]+)\/datasets\/([^/]+)\/tables\/([^/]+)/.exec(path) ?? [];
  if (!projectId) throw invalid(`Invalid table name: ${path}`);
  return { projectId, datasetId: datasetId!, tableId: tableId! };
}

function checkReadable(table: Table): void {
  table.checkDataAccess();
  if (table.viewQuery) throw invalid('request failed: non-table entities cannot be read with the storage API');
  if (table.type === 'EXTERNAL') throw invalid('request failed: external tables cannot be read with the storage API');
  if (table.options.rowAccessPolicies) {
    throw new ApiError('accessDenied', `Access Denied: Table ${table.id}: it has row access policies`);
  }
}

/** Where each stream ends. Every stream holds whole batches, and later streams hold more of them. */
function unevenEnds(rowCount: number, batchRows: number, maxStreams: number): number[] {
  const batches = Math.ceil(rowCount / batchRows);
  const count = Math.min(batches, maxStreams);
  return Array.from({ length: count }, (_, index) => {
    const extra = Math.floor((batches - count) * ((index + 1) / count) ** 2);
    return Math.min(rowCount, (index + 1 + extra) * batchRows);
  });
}

/** The BigQueryRead service. */
export class StorageRead {
  #service: Service;
  #streams = new Map<string, Stream>();

  constructor(service: Service) {
    this.#service = service;
  }

  async createReadSession({ parent = '', readSession = {}, maxStreamCount }: any, call: Call) {
    const { store, settings } = this.#service;
    const { dataFormat, readOptions, tableModifiers } = readSession;
    const { selectedFields = [], rowRestriction = '', arrowSerializationOptions } = readOptions ?? {};
    Object.assign(call, { selectedFields, rowRestriction });
    if (!/^projects\/[^/]+$/.test(parent)) throw invalid(`Invalid parent: ${parent}`);
    if (settings.denyReadSessions) {
      throw new ApiError(
        'accessDenied',
        `request failed: the user does not have 'bigquery.readsessions.create' permission for '${parent}'`,
      );
    }
    store.datasets(parent.slice('projects/'.length));
    if (dataFormat === 'AVRO' || /LZ4/.test(readOptions?.responseCompressionCodec))
      throw beyondDouble('send Avro or compress whole responses');
    if (dataFormat !== 'ARROW') throw invalid('A data format is required');
    const table = store.table(tableReferenceOf(readSession.table));
    checkReadable(table);

    const time = tableModifiers?.snapshotTime;
    const snapshot = table.read(time && BigInt(time.seconds ?? 0) * SECOND + BigInt(time.nanos ?? 0) / 1000n);
    const fields = selectFields(snapshot.fields, selectedFields);
    const { kept, scanned } = await restrict(table, snapshot, rowRestriction);
    const rows = reshapeRows(kept, fields);
    const scannedBytes = table.sizeOf(reshapeRows(scanned, fields));
    const session: Session = {
      name: `${parent}/locations/${table.dataset.location.toLowerCase()}/sessions/${randomUUID()}`,
      expiresAt: nowMs() + settings.sessionLifetimeMs,
      batchRows: rows.replay?.period ?? settings.batchRows,
      billedBytesPerRow: table.reference.datasetId.startsWith('_') ? 0 : scannedBytes / rows.count,
      encoder: arrowEncoder(rows, settings.batchRows, arrowSerializationOptions?.bufferCompression),
      logged: { table: call.table, selectedFields, rowRestriction },
    };
    const ends = unevenEnds(rows.count, session.batchRows, Math.min(maxStreamCount || Infinity, settings.maxStreams));
    return {
      ...readSession,
      name: session.name,
      expireTime: { seconds: Math.floor(session.expiresAt / 1000) },
      arrowSchema: this.#arrowSchema(session.encoder.schema),
      streams: ends.map((end, index) => this.#addStream({ session, start: ends[index - 1] ?? 0, end })),
      estimatedTotalBytesScanned: scannedBytes,
      estimatedTotalPhysicalFileSize: scannedBytes,
      // As in BigQuery, the estimate comes from metadata and ignores the restriction.
      estimatedRowCount: snapshot.count,
    };
  }

  /** Makes each batch only when the one before has been taken. */
  *readRows({ readStream, offset = 0 }: any, call: Call): Generator<object> {
    const { faults, log } = this.#service;
    const { session, start, end } = this.#stream(readStream);
    const { encoder } = session;
    Object.assign(call, session.logged);
    let position = start + Number(offset);
    if (position < start || position > end)
      throw new ApiError('invalid', `Offset ${offset} is outside the stream`, 400, 'OUT_OF_RANGE');
    const drop = faults.take('dropStream', call.table);
    for (let batches = 0; ; batches++) {
      if (batches === drop?.afterBatches) throw errorOf(drop);
      if (position === end) return;
      faults.refuseIfDown();
      this.#stream(readStream);
      const next = Math.min(end, encoder.batchEnd(position));
      const progress = {
        atResponseStart: (position - start) / (end - start),
        atResponseEnd: (next - start) / (end - start),
      };
      const rowCount = next - position;
      call.rowsSent += rowCount;
      log.storageBytes += Math.round(rowCount * session.billedBytesPerRow);
      yield {
        stats: { progress },
        arrowRecordBatch: { serializedRecordBatch: encoder.batch(position, next) },
        rowCount: faults.take('miscount')?.rowCount ?? rowCount,
        ...(batches === 0 && { arrowSchema: this.#arrowSchema(encoder.schema) }),
      };
      position = next;
    }
  }

  splitReadStream({ name, fraction }: any) {
    const stream = this.#stream(name);
    const middle = stream.start + Math.floor((stream.end - stream.start) * (fraction || 0.5));
    if (middle === stream.start) return {};
    return {
      primaryStream: this.#addStream({ ...stream, end: middle }),
      remainderStream: this.#addStream({ ...stream, start: middle }),
    };
  }

  forgetSessions(): void {
    this.#streams.clear();
  }

  expireSessions(): void {
    for (const { session } of this.#streams.values()) session.expiresAt = 0;
  }

  #arrowSchema(schema: Uint8Array) {
    const marker = this.#service.settings.marksSchemaEnd ? [255, 255, 255, 255, 0, 0, 0, 0] : [];
    return { serializedSchema: Buffer.concat([schema, Buffer.from(marker)]) };
  }

  #addStream(stream: Stream): { name: string } {
    const name = `${stream.session.name}/streams/${randomUUID()}`;
    this.#streams.set(name, stream);
    return { name };
  }

  #stream(name: string): Stream {
    const stream = this.#streams.get(name);
    if (!stream) throw notFound(`Stream ${name}`);
    if (stream.session.expiresAt > nowMs()) return stream;
    throw new ApiError(
      'invalid',
      `there was an error operating on '${name}': session expired`,
      400,
      'FAILED_PRECONDITION',
    );
  }
}
