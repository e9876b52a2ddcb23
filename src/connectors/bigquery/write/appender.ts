import pRetry from 'p-retry';
import type { TableInfo } from '../../../plan/catalog.ts';
import { findField, type Field } from '../../../plan/field.ts';
import { tableId } from '../../../plan/ids.ts';
import type { BigQueryClients } from '../services.ts';
import type { Duplex } from '../storage/channel.ts';
import type { AppendReply, AppendTarget } from '../storage/write-api.ts';
import { BigQueryError, failureOf, hasReason, hasRemedy, staleMetadata } from '../wire/errors.ts';
import type { AppendBatch } from './batches.ts';

interface PendingAppend {
  readonly batch: AppendBatch;
  readonly offset: number;
  sends: number;
}

interface AppendOptions extends AppendTarget {
  readonly stream: string;
  /** How many rows the stream holds. */
  readonly offset: number;
  readonly inFlight: number;
  /** A call to the stream that is open already, with the same writer schema. */
  readonly call?: Duplex<AppendReply>;
  readonly retryWhileLagging: RetryWhileLagging;
}

/** Appends to one write stream, each row once: every request has an offset, so a resent one cannot land twice. */
export class Appender {
  /** Whether a request may have landed without its answer being seen. */
  isInDoubt = false;
  readonly #options: AppendOptions;
  readonly #unanswered: PendingAppend[] = [];
  #call: Duplex<AppendReply> | undefined;

  constructor(options: AppendOptions) {
    this.#options = options;
    this.#call = options.call;
  }

  /** Holds only the requests in flight. Gives the stream's new length, and the call, which is left open. */
  async appendAll(
    batches: Iterable<AppendBatch> | AsyncIterable<AppendBatch>,
  ): Promise<{ offset: number; call?: Duplex<AppendReply> }> {
    let { offset } = this.#options;
    try {
      for await (const batch of batches) {
        const append = { batch, offset, sends: 0 };
        offset += batch.rows.length;
        this.#unanswered.push(append);
        this.#send(append, false);
        if (this.#unanswered.length >= this.#options.inFlight) await this.#awaitOldest();
      }
      while (this.#unanswered.length > 0) await this.#awaitOldest();
      return { offset, call: this.#call };
    } catch (error) {
      this.#call?.cancel();
      throw error;
    }
  }

  #awaitOldest(): Promise<void> {
    const { connection, stream, retryWhileLagging, signal } = this.#options;
    const call = { method: 'BigQueryWrite/AppendRows', routing: ['write_stream', stream], signal } as const;
    return retryWhileLagging(() =>
      connection.call(call, async (channel, authorised) => {
        try {
          if (!this.#call) {
            this.#call = channel.duplex(authorised);
            for (const [index, append] of this.#unanswered.entries()) this.#send(append, index === 0);
          }
          await checkNextReply(this.#call, this.#unanswered[0] as PendingAppend, signal);
          this.#unanswered.shift();
        } catch (error) {
          // What follows a failed request fails too, so all are sent again on a new call.
          this.isInDoubt ||= hasRemedy(error, 'resend') || hasReason(error, 'authError');
          this.#call?.cancel();
          this.#call = undefined;
          throw error;
        }
      }),
    );
  }

  #send(append: PendingAppend, isFirst: boolean): void {
    if (!this.#call) return;
    const { descriptor, rows, missing } = append.batch;
    append.sends++;
    this.#call.send({
      writeStream: this.#options.stream,
      offset: { value: append.offset },
      protoRows: {
        writerSchema: isFirst ? { protoDescriptor: descriptor } : undefined,
        rows: { serializedRows: rows },
      },
      missingValueInterpretations: missing,
      defaultMissingValueInterpretation: 'DEFAULT_VALUE',
    });
  }
}

async function checkNextReply(
  call: Duplex<AppendReply>,
  { batch, sends }: PendingAppend,
  signal: AbortSignal,
): Promise<void> {
  const { error, rowErrors } = await call.next(signal);
  const [first] = rowErrors ?? [];
  if (first) {
    const message = `Row ${batch.placeOf(first.index ?? 0) + 1}: ${first.message}`;
    throw new BigQueryError('BAD_INPUT', message, { reason: 'badRow' }, { hint: 'No row was written.' });
  }
  if (!error?.code) return;
  const failure = call.failureOf(error.code, error.message);
  if (failure.reason !== 'duplicate' || sends === 1) throw failure;
}

/** Repeats a Storage Write call for as long as that API lags behind the catalog. */
export type RetryWhileLagging = <T>(call: () => Promise<T>) => Promise<T>;

/** Storage Write can take a minute to learn of a new table, and longer of a new column. `fields` are those written. */
export function lagRetrier(
  { project, catalog }: BigQueryClients,
  table: TableInfo,
  fields: readonly Field[],
  signal: AbortSignal,
): RetryWhileLagging {
  const { retries, write } = project.config;
  async function isLagging(error: unknown): Promise<boolean> {
    const lacksColumn = hasReason(error, 'invalid') && /more fields than/i.test(error.message);
    if (!lacksColumn && !hasReason(error, 'notFound')) return false;
    const current = await catalog.getTable(table.ref, signal);
    if (!current) throw staleMetadata('NOT_FOUND', `${tableId(table.ref)} was not found.`);
    if (current.createdAt === table.createdAt && hasAllFields(current.fields, fields)) return true;
    throw staleMetadata('BAD_INPUT', `${tableId(table.ref)} has changed since the rows were checked against it.`);
  }
  return (call) => {
    const deadline = Date.now() + write.patience;
    async function shouldRetry({ error }: { error: Error }): Promise<boolean> {
      if (!(await isLagging(error))) return false;
      if (Date.now() < deadline) return true;
      throw failureOf('tableUnavailable', `Storage Write has not yet caught up with ${tableId(table.ref)}.`);
    }
    const pauses = { minTimeout: retries.minDelay, maxTimeout: retries.maxDelay };
    return pRetry(call, { ...pauses, retries: Infinity, signal, shouldRetry });
  };
}

function hasAllFields(whole: readonly Field[], part: readonly Field[]): boolean {
  return part.every(({ name, fields = [] }) => {
    const found = findField(whole, name);
    return found !== undefined && hasAllFields(found.fields ?? [], fields);
  });
}
