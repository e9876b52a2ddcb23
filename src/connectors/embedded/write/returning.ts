import { checkPageSize } from '../../../duckdb/json-rows.ts';
import { converted } from '../../../duckdb/native-types.ts';
import type { Query, Session } from '../../../duckdb/session.ts';
import { TextRows } from '../../../duckdb/text-rows.ts';
import { findField, type Field } from '../../../plan/field.ts';
import { plainShape } from '../../../plan/shape.ts';
import { objectJson } from '../../../sql/duckdb-encode.ts';
import { raisedError } from '../../../sql/duckdb-raise.ts';
import { quoteName } from '../../../sql/duckdb-types.ts';
import { MAX_RETURNED_ROWS, tooManyReturned, type Returning } from '../../writes.ts';
import type { TableDefinition } from '../structure.ts';
import { currentColumn } from './checks.ts';

/** Runs a write in an open transaction, and gives the number of rows affected. Rows that cannot be returned undo it. */
export async function runReturning(
  session: Session,
  write: Query,
  table: TableDefinition,
  { plan: { fields, shape }, maxBytes, deliver }: Returning,
): Promise<number> {
  const valueOf = (field: Field): string =>
    converted(currentColumn(table, findField(table.fields, field.name) ?? field), quoteName(field.name));
  const json = objectJson(shape ?? plainShape(fields), fields, valueOf, { suffix: ',' });
  const parts: TextRows[] = [];
  let [count, size] = [0, 0];
  try {
    for await (const chunk of session.chunks({ ...write, sql: `${write.sql} RETURNING ${json}` }, false)) {
      const rows = TextRows.fromChunk(chunk, 0);
      if ((count += rows.count) > MAX_RETURNED_ROWS) throw tooManyReturned();
      checkPageSize((size += rows.bytes.length), maxBytes);
      parts.push(rows);
    }
  } catch (error) {
    throw raisedError(error) ?? error;
  }
  deliver(TextRows.concat(parts));
  return count;
}
