import { elementOf, rangeBounds, type Field, type ValueType } from '../plan/field.ts';
import { fromText } from '../sql/duckdb-decode.ts';
import { boundName, duckDbType, mapList, memberOf, quoteName, structOf, unlessNull } from '../sql/duckdb-types.ts';
import type { Engine } from '../duckdb/engine.ts';
import { fileArguments } from './read/source.ts';
import { writeParquet } from './write/parquet.ts';
import type { RelationStream } from '../duckdb/relation.ts';
import type { Query } from '../duckdb/session.ts';

/** Each part as a query that any instance can run, over a file that lasts until the next is asked for. */
export async function* throughFiles(rows: RelationStream, engine: Engine, signal: AbortSignal): AsyncGenerator<Query> {
  const files = engine.tempFiles();
  const fields = rows.fields.map(withoutPrecision);
  const values = rows.fields.map((field) => storedValue(quoteName(field.name), field, 0));
  try {
    for await (const part of rows.parts) {
      const path = await files.write((to, stop) => writeParquet({ ...part, fields }, to, { signal: stop }), signal);
      yield { sql: `SELECT ${values.join(', ')} FROM read_parquet(${fileArguments(path)})` };
      await files.remove();
    }
  } finally {
    await files.remove();
  }
}

/** So that every BIGNUMERIC is written as its text. */
function withoutPrecision(field: Field): Field {
  if (field.type === 'BIGNUMERIC') return { ...field, precision: undefined, scale: undefined };
  return field.fields ? { ...field, fields: field.fields.map(withoutPrecision) } : field;
}

/** Undoes what `writeParquet` makes of a value. */
function storedValue(sql: string, type: ValueType, depth: number): string {
  if (type.mode === 'REPEATED')
    return mapList(sql, depth, (element) => storedValue(element, elementOf(type), depth + 1));
  if (type.type === 'STRUCT' || type.type === 'RANGE') {
    const members = (type.fields ?? rangeBounds(type)).map((member) => {
      const name = type.type === 'RANGE' ? boundName(member.name) : member.name;
      return [name, storedValue(memberOf(sql, member.name), member, depth)] as const;
    });
    return unlessNull(sql, structOf(members));
  }
  const isText = type.type === 'BIGNUMERIC' || type.type === 'INTERVAL' || type.type === 'GEOGRAPHY';
  return isText ? fromText(sql, type) : `CAST(${sql} AS ${duckDbType(type)})`;
}
