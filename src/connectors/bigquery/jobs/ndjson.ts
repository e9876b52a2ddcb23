import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { constants, createGzip } from 'node:zlib';
import { textRows } from '../../../duckdb/json-rows.ts';
import { columnAt, type Relation } from '../../../duckdb/relation.ts';
import type { TextRows } from '../../../duckdb/text-rows.ts';
import { distinctNames, elementOf, type Field, type ValueType } from '../../../plan/field.ts';
import { storableName } from '../../../plan/names.ts';
import { toJson, toText } from '../../../sql/duckdb-encode.ts';
import { mapList, memberOf, quoteText, unlessNull } from '../../../sql/duckdb-types.ts';
import { isoInterval, orientedWkt } from '../write/spellings.ts';

// Rows as a load job reads them from NDJSON.

/** Stands on both sides of a value that is spelled again here, after DuckDB wrote it. JSON cannot hold it unescaped. */
const MARK = 1;
const RESPELLINGS: Readonly<Record<string, (text: string) => string>> = {
  GEOGRAPHY: orientedWkt,
  INTERVAL: isoInterval,
};

/** One line for each row. `run` starts the query. */
export async function* loadLines(
  relation: Relation,
  run: (source: (signal: AbortSignal) => AsyncGenerator<TextRows>) => AsyncIterable<TextRows>,
): AsyncGenerator<Buffer> {
  const line = `${objectSql(relation.fields, (_, index) => columnAt(index), 0)} || chr(10)`;
  for await (const { bytes } of run((signal) => textRows(relation, line, signal)))
    yield bytes.includes(MARK) ? Buffer.from(respelled(bytes.toString())) : bytes;
}

export function writeGzipped(lines: AsyncIterable<Buffer>, path: string): Promise<void> {
  return pipeline(lines, createGzip({ level: constants.Z_BEST_SPEED, chunkSize: 2 ** 20 }), createWriteStream(path));
}

export function storedNames(fields: readonly Field[]): string[] {
  return distinctNames(fields.map(({ name }) => storableName(name)));
}

/** Between two marks are a type's name and a JSON string. */
function respelled(lines: string): string {
  const pieces = lines.split(String.fromCharCode(MARK)).map((piece, index) => {
    if (index % 2 === 0) return piece;
    const start = piece.indexOf('"');
    return JSON.stringify(RESPELLINGS[piece.slice(0, start)]?.(JSON.parse(piece.slice(start))));
  });
  return pieces.join('');
}

/** In a JSON column BigQuery loads `null` as JSON's null, so there a NULL is written by leaving the key out. */
function objectSql(fields: readonly Field[], valueOf: (field: Field, index: number) => string, depth: number): string {
  const names = storedNames(fields);
  const members = fields.map(
    (field, index) =>
      `${quoteText(`${JSON.stringify(names[index])}:`)} || ${valueSql(valueOf(field, index), field, depth)}`,
  );
  return `concat('{', concat_ws(',', ${members.join(', ')}), '}')`;
}

function valueSql(sql: string, type: ValueType, depth: number): string {
  const { fields, mode } = type;
  if (type.type === 'JSON' && mode !== 'REPEATED') return toText(sql, type);
  if (!fields && !RESPELLINGS[type.type]) return toJson(sql, type, undefined, depth);
  if (mode === 'REPEATED') {
    const elements = mapList(sql, depth, (element) => valueSql(element, elementOf(type), depth + 1));
    return `concat('[', array_to_string(${elements}, ','), ']')`;
  }
  const json = fields
    ? unlessNull(
        sql,
        objectSql(fields, ({ name }) => memberOf(sql, name), depth),
      )
    : `chr(${MARK}) || '${type.type}' || CAST(to_json(${toText(sql, type)}) AS VARCHAR) || chr(${MARK})`;
  return `coalesce(${json}, 'null')`;
}
