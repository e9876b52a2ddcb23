import { duckDbType } from '../sql/duckdb-types.ts';
import { engineError } from './errors.ts';
import { columnAt, selectFrom, type Relation } from './relation.ts';
import type { Session } from './session.ts';

interface CopyTarget {
  readonly catalog: string;
  readonly schema: string;
  /** Its columns have the stored types of the relation's fields. */
  readonly table: string;
  readonly limit?: number;
}

/** The appender works on the main thread, so each flush is kept short. */
const FLUSH_ROWS = 16_384;

/** Appends a relation, which may be another instance's, to a table. Gives the number of rows. */
export async function copyRows(from: Relation, session: Session, target: CopyTarget): Promise<number> {
  const values = from.fields.map((field, index) => `CAST(${columnAt(index)} AS ${duckDbType(field)})`);
  const chunks = from.database.chunks(selectFrom(from, values, target.limit), true, session.signal);
  const appender = await session.connection.createAppender(target.table, target.schema, target.catalog);
  let [rows, flushed] = [0, 0];
  try {
    for await (const chunk of withExplainedErrors(from, chunks)) {
      appender.appendDataChunk(chunk);
      if ((rows += chunk.rowCount) - flushed < FLUSH_ROWS) continue;
      appender.flushSync();
      flushed = rows;
    }
    appender.flushSync();
    return rows;
  } catch (error) {
    appender.clear();
    throw engineError(error);
  } finally {
    appender.closeSync();
  }
}

/** Makes the errors of reading a relation fit for the caller, and leaves alone those of what is done with its rows. */
export async function* withExplainedErrors<T>(relation: Relation, items: AsyncIterable<T>): AsyncGenerator<T> {
  try {
    yield* items;
  } catch (error) {
    throw relation.explainError?.(error) ?? error;
  }
}
