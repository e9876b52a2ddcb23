import { GadwallError } from '../../../errors.ts';
import type { RowWrite } from '../../../plan/write.ts';
import type { WriteContext } from '../../writes.ts';
import type { Turn } from '../jobs/queries.ts';
import type { BigQueryClients } from '../services.ts';
import { outcomeUnknown } from '../wire/errors.ts';
import { checkUpsert, merge } from './dml.ts';

type Upsert = Extract<RowWrite, { kind: 'upsert' }>;

interface WaitingUpsert {
  readonly write: Upsert;
  readonly context: WriteContext;
  /** Equal for upserts that can share a statement. Undefined for one that runs alone. */
  likeness: string | undefined;
  /** Set once a shared statement has taken its rows. */
  isSent: boolean;
  resolve(count: number): void;
  reject(error: unknown): void;
}

const MAX_SHARED_ROWS = 5000;

/** A MERGE takes seconds, and a table runs one at a time. So one caller's upserts that wait together share one. */
export class Upserts {
  readonly #services: BigQueryClients;
  readonly #waiting = new Set<WaitingUpsert>();

  constructor(services: BigQueryClients) {
    this.#services = services;
  }

  async run(write: Upsert, context: WriteContext): Promise<number> {
    if (write.rows.count === 0) return 0;
    checkUpsert(write);
    return new Promise((resolve, reject) => {
      const own = { write, context, likeness: likenessOf(write, context), isSent: false, resolve, reject };
      this.#waiting.add(own);
      this.#services.activity
        .inTurn(write.ref, context.signal, (turn) => this.#runTurn(own, turn))
        .catch((error: unknown) =>
          reject(own.isSent && error === context.signal.reason ? outcomeUnknown(error) : error),
        )
        .finally(() => this.#waiting.delete(own));
    });
  }

  async #runTurn(own: WaitingUpsert, turn: Turn): Promise<void> {
    // An earlier turn has run it.
    if (own.isSent) return;
    const group = this.#groupOf(own);
    if (group.length > 1 && (await this.#runShared(group, turn))) return;
    const affected = await merge(this.#services, own.write, own.context, turn);
    // The job of an earlier attempt may have counted other upserts' rows too.
    own.resolve(affectsEveryRow(own.write) ? own.write.rows.count : affected);
  }

  /** Stops at the first repeated key, so that a later value is never overwritten by an earlier one. */
  #groupOf(own: WaitingUpsert): WaitingUpsert[] {
    if (own.likeness === undefined) return [own];
    const group: WaitingUpsert[] = [];
    const taken = new Set<string>();
    for (const other of new Set([own, ...this.#waiting])) {
      if (other.likeness !== own.likeness || other.isSent || other.context.signal.aborted) continue;
      if (taken.size + other.write.rows.count > MAX_SHARED_ROWS) break;
      const keys = keysOf(other.write);
      if (keys.some((key) => taken.has(key))) break;
      for (const key of keys) taken.add(key);
      group.push(other);
    }
    return group[0] === own ? group : [own];
  }

  /** False where the statement changed nothing. Each upsert then runs alone, and meets only its own fault. */
  async #runShared(group: readonly WaitingUpsert[], turn: Turn): Promise<boolean> {
    const [{ write, context }] = group as [WaitingUpsert];
    const abandoned = new AbortController();
    const onLeaving = (): void => {
      const gone = group.filter((member) => member.context.signal.aborted);
      for (const member of gone) member.reject(outcomeUnknown(member.context.signal.reason));
      if (gone.length === group.length) abandoned.abort(context.signal.reason);
    };
    const rows = {
      fields: write.rows.fields,
      count: group.reduce((sum, member) => sum + member.write.rows.count, 0),
      columns: write.rows.fields.map((_, index) => group.flatMap((member) => member.write.rows.columns[index] ?? [])),
    };
    const saveNote = async (note: string): Promise<void> =>
      void (await Promise.all(
        group.map(({ context: { attempt, signal } }) => !signal.aborted && attempt?.saveNote(note)),
      ));
    const shared = { ...context, signal: abandoned.signal, attempt: { id: '', isFirst: true, saveNote } };
    for (const member of group) {
      member.isSent = true;
      member.context.signal.addEventListener('abort', onLeaving);
    }
    try {
      await merge(this.#services, { ...write, rows }, shared, turn);
      for (const member of group) member.resolve(member.write.rows.count);
      return true;
    } catch (error) {
      if (error instanceof GadwallError && error.details.outcomeUnknown) {
        for (const member of group) member.reject(error);
        throw error;
      }
      for (const member of group) Object.assign(member, { isSent: false, likeness: undefined });
      return false;
    } finally {
      for (const member of group) member.context.signal.removeEventListener('abort', onLeaving);
    }
  }
}

/** With nothing but its key, a row that is stored already is left alone. */
function affectsEveryRow({ rows, key }: Upsert): boolean {
  return rows.fields.length > key.length;
}

/** The labels name the caller, whose budget pays. Keys must be equal only where their text is. */
function likenessOf(write: Upsert, { labels, attempt, meter, timeoutMs, returning }: WriteContext): string | undefined {
  const { ref, rows, key, where } = write;
  const hasPlainKey = key.every(({ type, collation }) => !collation && type !== 'FLOAT64' && type !== 'INTERVAL');
  if (attempt?.note || returning || !affectsEveryRow(write) || !hasPlainKey) return undefined;
  return JSON.stringify([ref, rows.fields, key, where, labels, meter.cap, timeoutMs]);
}

function keysOf({ rows, key }: Upsert): string[] {
  const columns = key.map((field) => rows.columns[rows.fields.findIndex(({ name }) => name === field.name)]);
  return Array.from({ length: rows.count }, (_, row) => JSON.stringify(columns.map((cells) => cells?.[row])));
}
