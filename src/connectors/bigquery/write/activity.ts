import { LRUCache } from 'lru-cache';
import { tableId, type TableRef } from '../../../plan/ids.ts';
import type { JobRef } from '../../../plan/job.ts';
import type { IdempotencyKeys } from '../../../state/idempotency.ts';
import { untilAborted } from '../../../until-aborted.ts';
import type { Jobs } from '../jobs/client.ts';
import type { Turn } from '../jobs/queries.ts';

/** How often a table that keeps being streamed to is noted as such. */
const NOTE_EVERY_MS = 60_000;

/** What the gateway is doing to each table, and has lately done. Replicas share it, and it outlasts a restart. */
export class TableActivity {
  readonly #keys: IdempotencyKeys;
  readonly #jobs: Jobs;
  /** The end of each table's line in this process, so that only its head asks the shared store. */
  readonly #lines = new Map<string, Promise<unknown>>();
  readonly #noted = new LRUCache<string, Promise<void>>({ max: 10_000, ttl: NOTE_EVERY_MS });

  constructor(keys: IdempotencyKeys, jobs: Jobs) {
    this.#keys = keys;
    this.#jobs = jobs;
  }

  /**
   * Runs `work` when no other upsert, update or delete of the table is running. BigQuery enforces no key, so two
   * MERGE statements that ran together would both insert a new one.
   */
  inTurn<T>(ref: TableRef, signal: AbortSignal, work: (turn: Turn) => Promise<T>): Promise<T> {
    const id = `turn:${tableId(ref)}`;
    return new Promise<T>((resolve, reject) => {
      const leave = (): void => reject(signal.reason);
      signal.throwIfAborted();
      signal.addEventListener('abort', leave);
      const take = (): Promise<void> =>
        this.#keys.hold(id, signal, async (record, save) => {
          const saveNote = (note?: string): Promise<void> => save({ request: id, attemptId: id, note });
          // A job outlives a caller who left, and a replica that died.
          if (record?.note) await this.#awaitEnd(JSON.parse(record.note) as JobRef, signal);
          signal.removeEventListener('abort', leave);
          const starts: Promise<unknown>[] = [];
          const result = work({
            announce: (job) => saveNote(JSON.stringify(job)),
            holdUntil: (started) => void starts.push(started),
          });
          result.then(resolve, reject);
          const [outcome] = await Promise.allSettled([result]);
          await Promise.allSettled(starts);
          if (outcome.status === 'fulfilled') await saveNote();
        });
      const end = (this.#lines.get(id) ?? Promise.resolve())
        .then(take)
        .catch(reject)
        .finally(() => {
          signal.removeEventListener('abort', leave);
          if (this.#lines.get(id) === end) this.#lines.delete(id);
        });
      this.#lines.set(id, end);
    });
  }

  /** Call this before rows go to Storage Write. BigQuery's metadata is not sure to show them. */
  async noteStreaming(ref: TableRef, signal: AbortSignal): Promise<void> {
    const id = `streamed:${tableId(ref)}`;
    let noting = this.#noted.get(id);
    if (!noting) {
      const record = { request: id, attemptId: id, result: Date.now() + NOTE_EVERY_MS };
      noting = this.#keys.hold(id, AbortSignal.timeout(NOTE_EVERY_MS), (_, save) => save(record));
      this.#noted.set(id, noting);
      noting.catch(() => this.#noted.delete(id));
    }
    await untilAborted(noting, signal);
  }

  /** The latest time at which the gateway can have begun to stream rows to the table. It is kept for a day. */
  streamedAt(ref: TableRef, signal: AbortSignal): Promise<number | undefined> {
    return this.#keys.hold(`streamed:${tableId(ref)}`, signal, async (record) => record?.result as number | undefined);
  }

  async #awaitEnd(job: JobRef, signal: AbortSignal): Promise<void> {
    if (!(await untilAborted(this.#jobs.find(job), signal))) return;
    for await (const _ of this.#jobs.follow(job, signal));
  }
}
