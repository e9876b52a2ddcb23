import type { Field } from '../../plan/field.ts';
import type { Param } from '../../plan/plan.ts';
import { quoteName } from '../../sql/duckdb-types.ts';
import { converted, mapColumns } from '../native-types.ts';
import { schemaCheck } from '../errors.ts';
import type { NativeColumn, Session } from '../session.ts';
import { explainError } from './explain.ts';
import { bindings } from './parameters.ts';
import type { SqlText } from './text.ts';

/** A SELECT that gives a statement's rows in stored types, under distinct names, in the statement's order. */
export interface StoredSelect {
  readonly sql: string;
  readonly fields: readonly Field[];
}

/** Stands for the names and types of a row's columns. Parameters show in names, and may be numbered anew. */
const ROW_TYPE = String.raw`md5(regexp_replace(typeof("$row"), '\$\d+', '', 'g'))`;

/** Binds a checked SELECT, and reads no rows. The values matter: date_part(?, ...) has a type for each. */
export async function storedSelect(session: Session, text: SqlText, params: readonly Param[]): Promise<StoredSelect> {
  // On lines of its own, the caller's text can be found again in DuckDB's excerpts.
  const from = `FROM (\n${text.sql}\n) AS "$row"`;
  const { values, types } = bindings(params);
  // The join adds a row of NULLs, so that one binding gives both the columns and what stands for them.
  const describe = `SELECT "$row".*, ${ROW_TYPE} FROM (SELECT * ${from} LIMIT 0) AS "$row" RIGHT JOIN (SELECT 1) ON true`;
  const result = await session
    .call(() => session.connection.run(describe, values, types))
    .catch((error: unknown) => Promise.reject(explainError(error, text)));
  const native: NativeColumn[] = result
    .columnNames()
    .slice(0, -1)
    .map((name, index) => ({
      // DuckDB names a column after its expression, and that of a parameter is the gateway's.
      name: /\$\d/.test(name) && !text.source.includes(name) ? `f${index}_` : name,
      type: result.columnType(index),
    }));
  const described = String(result.getChunk(0).getColumnVector(native.length).getItem(0));
  result.closeSync();
  const columns = mapColumns(native);
  const list = columns.map(
    (column, index) => `${converted(column, `_q.c${index}`)} AS ${quoteName(column.field.name)}`,
  );
  const checked = `(SELECT * ${from} WHERE ${schemaCheck(ROW_TYPE, described)})`;
  return {
    sql: `SELECT ${list.join(', ')} FROM ${checked} AS _q(${columns.map((_, index) => `c${index}`).join(', ')})`,
    fields: columns.map(({ field }) => field),
  };
}
