import { setMaxListeners } from 'node:events';
import { MessageReader, type RecordBatch } from 'apache-arrow';
import { decodeArrow, inGroups, sizeOf } from '../../../duckdb/arrow/decode.ts';
import { importMembers, schemaMismatch } from '../../../duckdb/arrow/import-columns.ts';
import { typeOfArrow } from '../../../duckdb/arrow/schema.ts';
import { stageArrow } from '../../../duckdb/arrow/stage.ts';
import type { Relation } from '../../../duckdb/relation.ts';
import { quoted } from '../../../errors.ts';
import { findField, type Field } from '../../../plan/field.ts';
import type { Project } from '../project.ts';
import { failureOf } from '../wire/errors.ts';
import { gather } from './gather.ts';
import type { ReadBlock } from './read-api.ts';

/** Enough decoded Arrow to be worth a statement, and the most that waits for a slow reader. */
const PART_BYTES = 4 * 2 ** 20;

interface Slice {
  /** Absent when resuming, since the stream then brings it. */
  readonly schema?: Uint8Array;
  readonly skip?: number;
  readonly take?: number;
}

/** Reports stale metadata, before any row is billed, where a session's columns are not what the plan expects. */
export function checkSchema(schema: Uint8Array, fields: readonly Field[]): void {
  const columns = new MessageReader(new Uint8Array(schema)).readSchema()?.fields ?? [];
  importMembers(columns, fields);
  // Plain text can be imported as these types, but BigQuery marks a column that has one.
  for (const column of columns) {
    const { type, mode } = findField(fields, column.name) ?? {};
    const isMarked = mode !== 'REPEATED' && (type === 'JSON' || type === 'GEOGRAPHY');
    if (isMarked && typeOfArrow(column).type !== type)
      throw schemaMismatch(`Column ${quoted(column.name)} is no longer ${type}.`);
  }
}

/** Some rows of one stream, which is cancelled once they have come. */
export function sliceParts(
  project: Project,
  blocks: AsyncIterable<ReadBlock>,
  fields: readonly Field[],
  slice: Slice,
  signal: AbortSignal,
): AsyncGenerator<Relation> {
  return stageGroups(project, inGroups(batchesOf(blocks, slice), PART_BYTES), fields, signal);
}

/** All rows of several streams, as they arrive. `open` starts them, under a signal that stops them. */
export async function* streamParts(
  project: Project,
  open: (signal: AbortSignal) => AsyncIterable<ReadBlock>[],
  fields: readonly Field[],
  schema: Uint8Array | undefined,
  signal: AbortSignal,
): AsyncGenerator<Relation> {
  signal.throwIfAborted();
  const reading = new AbortController();
  setMaxListeners(0, reading.signal);
  const stop = (): void => reading.abort(signal.reason);
  signal.addEventListener('abort', stop);
  try {
    const streams = open(reading.signal).map((blocks) => batchesOf(blocks, { schema }));
    yield* stageGroups(project, gather(streams, sizeOf, PART_BYTES), fields, signal);
  } finally {
    signal.removeEventListener('abort', stop);
    stop();
  }
}

async function* batchesOf(
  blocks: AsyncIterable<ReadBlock>,
  { schema: known, skip = 0, take = Infinity }: Slice,
): AsyncGenerator<RecordBatch> {
  let schema = known;
  let seen = 0;
  for await (const block of blocks) {
    schema ??= block.schema;
    const start = Math.max(0, skip - seen);
    const end = Math.min(block.rowCount, skip + take - seen);
    seen += block.rowCount;
    // A batch that is said to be empty is decoded all the same, to be sure.
    if (start >= end && (block.rowCount > 0 || !block.batch?.length)) continue;
    if (!schema || !block.batch) throw failureOf('internalError', 'BigQuery sent rows that are not Arrow.');
    const batch = decodeArrow(schema, block.batch);
    if (batch.numRows !== block.rowCount)
      throw failureOf('internalError', `BigQuery announced ${block.rowCount} rows, and sent ${batch.numRows}.`);
    if (start >= end) continue;
    yield end - start === block.rowCount ? batch : batch.slice(start, end);
    if (seen >= skip + take) return;
  }
}

async function* stageGroups(
  { engine, logger }: Project,
  groups: AsyncIterable<RecordBatch[]>,
  fields: readonly Field[],
  signal: AbortSignal,
): AsyncGenerator<Relation> {
  const database = await engine.scratch();
  for await (const batches of groups) {
    const part = await stageArrow(database, fields, batches, signal);
    let released: Promise<void> | undefined;
    const release = (): Promise<void> =>
      (released ??= part.release().catch((err: unknown) => logger.warn({ err }, 'Staged rows could not be freed')));
    // A reader that has left never asks for the next part.
    signal.addEventListener('abort', release);
    try {
      signal.throwIfAborted();
      yield part;
    } finally {
      signal.removeEventListener('abort', release);
      await release();
    }
  }
  signal.throwIfAborted();
}
