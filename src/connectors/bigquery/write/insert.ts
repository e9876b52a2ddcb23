import { GadwallError } from '../../../errors.ts';
import type { TableInfo } from '../../../plan/catalog.ts';
import { tableId } from '../../../plan/ids.ts';
import type { RowSet } from '../../../plan/write.ts';
import type { Attempt, StreamWrite, WriteContext, Writer } from '../../writes.ts';
import type { BigQueryClients } from '../services.ts';
import { hasReason, outcomeUnknown } from '../wire/errors.ts';
import { Appender, lagRetrier, type RetryWhileLagging } from './appender.ts';
import { batchesOf, streamedBatches, type AppendBatch } from './batches.ts';
import { loadRows } from './load-rows.ts';
import { protoRows } from './proto-columns.ts';
import {
  commitStream,
  createStream,
  dropStreams,
  finalizeStream,
  keepCall,
  type IdleStream,
  type AppendTarget,
} from '../storage/write-api.ts';

interface Insert extends AppendTarget {
  readonly retryWhileLagging: RetryWhileLagging;
  readonly attempt?: Attempt;
}

/** Saved just before rows can show. Without a stream, it says that none did. */
interface InsertCheckpoint {
  readonly stream?: string;
  /** Where the rows begin in a committed stream. Absent for a pending one, which holds them all. */
  readonly offset?: number;
  /** How many a pending stream holds. */
  readonly rows?: number;
  /** Present instead of a stream where the rows went by a job. */
  readonly jobId?: string;
}

/**
 * Writes all the rows or none with Storage Write, and never twice, even when a request is sent again. False where that
 * API cannot take them, and none was written.
 */
export async function appendRows(
  services: BigQueryClients,
  table: TableInfo,
  rows: RowSet,
  context: WriteContext,
): Promise<boolean> {
  const retryWhileLagging = lagRetrier(services, table, rows.fields, context.signal);
  const insert = { ...context, connection: services.connection, table, retryWhileLagging };
  if (await wasWrittenEarlier(insert)) return true;
  if (!isInStreamingRange(table, rows) || !(await canAppend(services, context))) return false;
  const { requestBytes, inFlight } = services.project.config.write;
  const batches = batchesOf(rows, requestBytes);
  const first = (await batches.next()).value;
  if (!first) return true;
  async function* all(head: AppendBatch): AsyncGenerator<AppendBatch> {
    yield head;
    yield* batches;
  }
  await services.activity.noteStreaming(table.ref, context.signal);
  try {
    await (first.rows.length === rows.count
      ? services.streams.use(table, (idle) => appendOne(insert, first, idle))
      : appendAndCommit(insert, all(first), inFlight));
    return true;
  } catch (error) {
    // Where rows may have landed, the error is another.
    if (hasReason(error, 'unreachable')) return false;
    throw error;
  }
}

/** A try that began with a job goes on with it. */
async function canAppend({ connection }: BigQueryClients, { attempt, signal }: WriteContext): Promise<boolean> {
  if (checkpointOf(attempt).jobId) return false;
  try {
    await connection.requireReachable(signal);
    return true;
  } catch (error) {
    if (hasReason(error, 'unreachable')) return false;
    throw error;
  }
}

const DAY_MS = 86_400_000;
/** Storage Write takes partitions from 10 years back to 1 year ahead. These stop short of either end. */
const [DAYS_BACK, DAYS_AHEAD] = [3648, 363];

function isInStreamingRange({ partitioning }: TableInfo, { fields, columns }: RowSet): boolean {
  if (!partitioning?.unit) return true;
  const dayAt = (days: number): string => new Date(Date.now() + days * DAY_MS).toISOString().slice(0, 10);
  const [first, last] = [dayAt(-DAYS_BACK), dayAt(DAYS_AHEAD)];
  const cells = columns[fields.findIndex(({ name }) => name === partitioning.column)] ?? [];
  return cells.every((cell) => typeof cell !== 'string' || (cell >= first && cell < last));
}

function checkpointOf(attempt: Attempt | undefined): InsertCheckpoint {
  return JSON.parse(attempt?.note ?? '{}') as InsertCheckpoint;
}

async function wasWrittenEarlier(insert: Insert): Promise<boolean> {
  const { stream, offset } = checkpointOf(insert.attempt);
  if (!stream) return false;
  try {
    if (offset !== undefined) return (await finalizeStream(insert, stream)) > offset;
    await commitStream(insert, stream);
    return true;
  } catch (error) {
    if (hasReason(error, 'commitRefused')) return false;
    if (!hasReason(error, 'notFound')) throw outcomeUnknown(error);
    throw outcomeUnknown(new GadwallError('ABORTED', 'BigQuery no longer remembers the first try with this key.'), {
      hint: 'Look for the rows, and use a new idempotencyKey if they are missing.',
    });
  }
}

function saveCheckpoint({ attempt }: Insert, note: InsertCheckpoint): Promise<void> | undefined {
  return attempt?.saveNote(JSON.stringify(note));
}

/** One request is atomic by itself, so it needs no stream of its own. */
async function appendOne(insert: Insert, batch: AppendBatch, idle: IdleStream[]): Promise<void> {
  insert.signal.throwIfAborted();
  const schema = JSON.stringify(batch.descriptor);
  const [reused] = idle.splice(
    idle.findLastIndex(({ call }) => call?.schema === schema),
    1,
  );
  const kept = reused?.call?.take();
  const call = reused?.call?.schema === schema ? kept : undefined;
  if (kept && !call) await kept.finish().finally(kept.cancel);
  const { stream, offset } = reused ?? {
    stream: await insert.retryWhileLagging(() => createStream(insert, 'COMMITTED')),
    offset: 0,
  };
  // Waiting would not revive an old stream.
  const retryWhileLagging: RetryWhileLagging = reused ? (call) => call() : insert.retryWhileLagging;
  const appender = new Appender({ ...insert, stream, offset, inFlight: 1, call, retryWhileLagging });
  await saveCheckpoint(insert, { stream, offset })?.catch((error: unknown) => {
    call?.cancel();
    throw error;
  });
  try {
    const appended = await appender.appendAll([batch]);
    idle.push({ stream, offset: appended.offset, call: appended.call && keepCall(appended.call, schema) });
  } catch (error) {
    if (insert.signal.aborted) throw outcomeUnknown(error);
    if (appender.isInDoubt) {
      const end = await finalizeStream(insert, stream).catch(() => Promise.reject(outcomeUnknown(error)));
      if (end > offset) return;
    }
    // Another insert's rows may come to lie at this offset.
    await saveCheckpoint(insert, {});
    if (hasReason(error, 'badRow') && !appender.isInDoubt) idle.push({ stream, offset });
    if (!reused || !hasReason(error, 'notFound', 'invalid', 'expired', 'duplicate')) throw error;
    dropStreams(idle);
    await appendOne(insert, batch, idle);
  }
}

/** Any number of rows, in flat memory. None shows before the commit. */
async function appendAndCommit(insert: Insert, batches: AsyncIterable<AppendBatch>, inFlight: number): Promise<number> {
  const stream = await insert.retryWhileLagging(() => createStream(insert, 'PENDING'));
  const { offset: sent, call } = await new Appender({ ...insert, stream, offset: 0, inFlight }).appendAll(batches);
  await call?.finish().finally(call.cancel);
  const held = await finalizeStream(insert, stream);
  if (held !== sent) throw new GadwallError('UNAVAILABLE', `BigQuery took ${held} of ${sent} rows. None was written.`);
  if (sent === 0) return 0;
  await saveCheckpoint(insert, { stream, rows: sent });
  try {
    await commitStream(insert, stream);
    return sent;
  } catch (error) {
    if (!hasReason(error, 'commitRefused', 'notFound', 'accessDenied', 'invalid')) throw outcomeUnknown(error);
    await saveCheckpoint(insert, {});
    throw error;
  }
}

/** Any other note says that an earlier try made the table. */
const NO_TABLE = '{"dropped":true}';
const CLEAN_UP_MS = 60_000;

/** A table that was made for the rows is deleted again unless they may have landed. Gives their number. */
export async function writeStream(
  services: BigQueryClients,
  ddl: Writer['ddl'],
  write: StreamWrite,
  context: WriteContext,
): Promise<number> {
  const { ref, rows, create } = write;
  const { attempt } = context;
  if (!create || (attempt?.note ?? NO_TABLE) !== NO_TABLE) return insertStream(services, write, context);
  await ddl(
    { kind: 'createTable', ref, fields: rows.fields, options: create, ifNotExists: false, replace: false },
    context,
  );
  try {
    await attempt?.saveNote('{}');
    return await insertStream(services, write, context);
  } catch (error) {
    if (error instanceof GadwallError && error.details.outcomeUnknown) throw error;
    try {
      await ddl({ kind: 'deleteTable', ref }, { ...context, signal: AbortSignal.timeout(CLEAN_UP_MS) });
      await attempt?.saveNote(NO_TABLE);
    } catch (err) {
      services.project.logger.warn({ err, table: tableId(ref) }, 'An empty new table could not be deleted');
    }
    throw error;
  }
}

async function insertStream(services: BigQueryClients, write: StreamWrite, context: WriteContext): Promise<number> {
  const { ref, rows, buffered } = write;
  const table = await services.catalog.getTable(ref, context.signal);
  if (!table) throw new GadwallError('NOT_FOUND', `${tableId(ref)} was not found.`);
  async function* encoded(): AsyncGenerator<Uint8Array[]> {
    for await (const part of rows.parts) {
      for await (const { bytes, ends } of buffered(part, (signal) => protoRows(part, signal))) {
        const { buffer, byteOffset } = bytes;
        yield Array.from(ends, (end, row) => {
          const start = ends[row - 1] ?? 0;
          return new Uint8Array(buffer, byteOffset + start, end - start);
        });
      }
    }
  }
  const { requestBytes, inFlight } = services.project.config.write;
  const batches = streamedBatches(rows.fields, encoded(), requestBytes);
  const retryWhileLagging = lagRetrier(services, table, rows.fields, context.signal);
  const insert = { ...context, connection: services.connection, table, retryWhileLagging };
  if (await wasWrittenEarlier(insert)) return checkpointOf(context.attempt).rows ?? 0;
  if (write.byLoadJob || !(await canAppend(services, context))) return loadRows(services, table, write, context);
  await services.activity.noteStreaming(ref, context.signal);
  return appendAndCommit(insert, batches, inFlight).catch((error: unknown) => {
    // The rows are gone by now. Google does not document the error for a date that is out of range, so any refusal counts.
    const { unit, column } = table.partitioning ?? {};
    if (!unit || !column || !hasReason(error, 'badRow', 'invalid')) throw error;
    throw new GadwallError(error.code, error.message, { ...error.details, needsLoadJob: true });
  });
}
