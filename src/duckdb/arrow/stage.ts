import { randomUUID } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { DuckDBDataChunk, type DuckDBAppender } from '@duckdb/node-api';
import duckdb from '@duckdb/node-bindings';
import type { Data, RecordBatch } from 'apache-arrow';
import type { Field } from '../../plan/field.ts';
import type { Database } from '../database.ts';
import { emptyRelation, namedColumns, type Relation } from '../relation.ts';
import { importMembers, schemaMismatch, storedSql } from './import-columns.ts';
import type { Import } from './import-scalars.ts';

export { fieldsOfArrow } from './schema.ts';

interface StagedRelation extends Relation {
  /** Frees the rows. A transaction that has read them holds them until it ends, so commit a long copy part by part. */
  release(): Promise<void>;
}

const CHUNK_ROWS = duckdb.vector_size();
/** The appender works on the main thread, so it takes turns with other work. A flush takes several times as long. */
const TURN_MS = 1;

/** Copies Arrow batches into `database`, in order, as a relation whose columns are named after `fields`. */
export async function stageArrow(
  database: Database,
  fields: readonly Field[],
  batches: readonly RecordBatch[],
  signal?: AbortSignal,
): Promise<StagedRelation> {
  const sources = batches
    .filter(({ numRows }) => numRows > 0)
    .map((batch) => ({ batch, columns: importMembers(batch.schema.fields, fields) }));
  const columns = sources[0]?.columns;
  if (!columns) return { ...emptyRelation(database, fields), release: async () => {} };
  const layout = layoutOf(columns);
  if (sources.some((source) => layoutOf(source.columns) !== layout)) {
    throw schemaMismatch('The Arrow batches have different column types.');
  }

  // A catalog of its own is never written to a file, and frees its rows whatever other transactions are open.
  const catalog = `staged_${randomUUID().replaceAll('-', '')}`;
  const release = async (): Promise<void> => void (await database.run(`DETACH DATABASE IF EXISTS ${catalog}`));
  try {
    await database.session(async (session) => {
      await session.run(`ATTACH ':memory:' AS ${catalog}; CREATE TABLE ${catalog}.main.rows (${layout})`);
      await append(await session.connection.createAppender('rows', 'main', catalog), sources, signal);
    }, signal);
  } catch (error) {
    await release();
    throw error;
  }
  const values = namedColumns(fields, (_, index) => storedSql(columns[index] as Import, `_s.c${index}`));
  const sql = `SELECT ${values.join(', ')} FROM ${catalog}.main.rows AS _s`;
  const neverNull = new Set(
    fields.filter(({ name }) => sources.every(({ batch }) => batch.getChild(name)?.data.every(holdsNoNull))),
  );
  return { database, fields, neverNull, query: { sql }, release };
}

/** A row is also NULL when its dictionary entry is, which its own count leaves out. */
function holdsNoNull({ nullCount, dictionary }: Data): boolean {
  return nullCount === 0 && !dictionary?.nullCount;
}

function layoutOf(columns: readonly Import[]): string {
  return columns.map(({ native }, index) => `c${index} ${native}`).join(', ');
}

/**
 * A table function is somewhat faster, but its threads wait for the main one: closing a stream early, which
 * waits for those threads, then hangs the process.
 */
async function append(
  appender: DuckDBAppender,
  sources: readonly { batch: RecordBatch; columns: readonly Import[] }[],
  signal: AbortSignal | undefined,
): Promise<void> {
  const chunk = DuckDBDataChunk.create(sources[0]?.columns.map(({ native }) => native) ?? []);
  let turnEnd = performance.now() + TURN_MS;
  try {
    for (const { batch, columns } of sources) {
      for (let start = 0; start < batch.numRows; start += CHUNK_ROWS) {
        const rows = batch.data.slice(start, Math.min(CHUNK_ROWS, batch.numRows - start));
        chunk.reset();
        columns.forEach(({ fill }, index) => fill(duckdb.data_chunk_get_vector(chunk.chunk, index), rows, undefined));
        chunk.rowCount = rows.length;
        appender.appendDataChunk(chunk);
        if (performance.now() < turnEnd) continue;
        appender.flushSync();
        await setImmediate();
        signal?.throwIfAborted();
        turnEnd = performance.now() + TURN_MS;
      }
    }
  } finally {
    chunk.reset();
    appender.closeSync();
  }
}
