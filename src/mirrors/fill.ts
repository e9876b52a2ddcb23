import { randomBytes } from 'node:crypto';
import { stat } from 'node:fs/promises';
import { formatBytes } from '../config/units.ts';
import type { Snapshots } from '../duckdb/reader/snapshots.ts';
import type { Engine } from '../duckdb/engine.ts';
import { selectFrom, columnAt, type RelationStream } from '../duckdb/relation.ts';
import { GadwallError } from '../errors.ts';
import { duckDbType, quoteText } from '../sql/duckdb-types.ts';
import { catalogOf, type Copy, type CopyRecord } from './copy.ts';
import type { MirrorStore } from './store.ts';

export interface FillOptions {
  readonly engine: Engine;
  readonly store: MirrorStore;
  readonly snapshots: Snapshots;
  readonly maxBytes: number;
  readonly signal: AbortSignal;
  /** Called when the store is full, before giving up. */
  makeRoom(): Promise<void>;
  onRows(rowCount: number): void;
}

type CopyDescription = Omit<CopyRecord, 'version' | 'rowCount' | 'byteCount' | 'copyMs'>;

/** Writes a stream to a new file of the store, within the disk budget. A failure leaves nothing behind. */
export async function fillCopy(
  { fields, parts }: RelationStream,
  facts: CopyDescription,
  filling: FillOptions,
): Promise<Copy> {
  const { engine, store, maxBytes, signal } = filling;
  // The parts are staged in this instance, which can reach no directory but the temporary one.
  const database = await engine.scratch();
  const version = randomBytes(16).toString('hex');
  const catalog = catalogOf(version);
  const temp = engine.tempFiles();
  const path = temp.newPath('.duckdb');
  const files = [path, `${path}.wal`];
  let byteCount = 0;
  let rowCount = 0;

  async function fits(): Promise<boolean> {
    const sizes = await Promise.all(
      files.map((file) =>
        stat(file).then(
          ({ size }) => size,
          () => 0,
        ),
      ),
    );
    const total = sizes.reduce((sum, size) => sum + size);
    store.usedBytes += total - byteCount;
    byteCount = total;
    return store.usedBytes <= maxBytes;
  }
  async function claimRoom(): Promise<void> {
    if (await fits()) return;
    // Rows take far more room in the log than once they are compressed.
    await database.run(`CHECKPOINT ${catalog}`, signal);
    if (await fits()) return;
    await filling.makeRoom();
    if (await fits()) return;
    // A slow reader keeps the copy that it began on.
    await filling.snapshots.release(await store.database());
    if (await fits()) return;
    throw new GadwallError('LIMIT_EXCEEDED', `The mirrors need more than their ${formatBytes(maxBytes)} of disk.`, {
      hint: 'Mirror fewer columns or rows, or raise mirrorStore.maxBytes.',
    });
  }

  try {
    const layout = fields.map((field, index) => `c${index} ${duckDbType(field)}`);
    await database.run(`ATTACH ${quoteText(path)} AS ${catalog}; CREATE TABLE ${catalog}.rows (${layout.join(', ')})`);
    await claimRoom();
    const columns = fields.map((_, index) => columnAt(index));
    for await (const part of parts) {
      const query = selectFrom(part, columns);
      rowCount += await database.run({ ...query, sql: `INSERT INTO ${catalog}.rows ${query.sql}` }, signal);
      await claimRoom();
      filling.onRows(rowCount);
    }
    signal.throwIfAborted();
    await database.run(`CHECKPOINT ${catalog}`, signal);
    await claimRoom();
    await database.run(`DETACH ${catalog}`);
    await fits();
    return await store.adopt(path, { ...facts, version, rowCount, byteCount, copyMs: Date.now() - facts.copiedAt });
  } finally {
    await database.run(`DETACH DATABASE IF EXISTS ${catalog}`).catch(() => {});
    await temp.remove(files);
    store.usedBytes -= byteCount;
  }
}
