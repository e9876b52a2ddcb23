import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { constants, createGzip } from 'node:zlib';
import type { TempFiles } from '../../../duckdb/temp-files.ts';
import { readFile, type FileContext, type FileRows, type NamedFile } from '../../../formats/read/index.ts';
import { textRows } from '../../../duckdb/json-rows.ts';
import { columnAt } from '../../../duckdb/relation.ts';
import { quoted } from '../../../errors.ts';
import { distinctNames, elementOf, type Field, type ValueType } from '../../../plan/field.ts';
import type { LoadOptions } from '../../../plan/load.ts';
import { storableName } from '../../../plan/names.ts';
import { toJson, toText } from '../../../sql/duckdb-encode.ts';
import { mapList, memberOf, quoteText, unlessNull } from '../../../sql/duckdb-types.ts';

export interface NormalisedFile extends Omit<FileRows, 'sql'> {
  readonly path: string;
}

/** Reads a file as the embedded engine does, and writes it as gzipped NDJSON, which carries every type exactly. */
export function normalise(
  file: NamedFile,
  options: LoadOptions,
  context: FileContext & { readonly signal: AbortSignal },
  files: TempFiles,
): Promise<NormalisedFile> {
  const written: string[] = [];
  return readFile(file, options, context, async ({ sql, ...found }) => {
    const relation = { database: context.database, query: { sql }, fields: found.fields };
    const line = `${objectSql(found.fields, (_, index) => columnAt(index), 0)} || chr(10)`;
    async function* lines(signal: AbortSignal): AsyncGenerator<Buffer> {
      for await (const rows of textRows(relation, line, signal)) yield rows.bytes;
    }
    const gzip = createGzip({ level: constants.Z_BEST_SPEED, chunkSize: 2 ** 20 });
    // An earlier reading may have stopped halfway.
    await files.remove(written.splice(0));
    const path = await files.write((to, signal) => {
      written.push(to);
      return pipeline(lines(signal), gzip, createWriteStream(to));
    }, context.signal);
    const warnings = [...found.warnings];
    return { ...found, fields: renamed(found.fields, warnings), warnings, path };
  });
}

function storedNames(fields: readonly Field[]): string[] {
  return distinctNames(fields.map(({ name }) => storableName(name)));
}

/** The fields under names that BigQuery takes, with a warning for each that changes. */
function renamed(fields: readonly Field[], warnings: string[]): Field[] {
  const names = storedNames(fields);
  return fields.map((field, index) => {
    const name = names[index] as string;
    if (name !== field.name) warnings.push(`The column ${quoted(field.name)} is named ${quoted(name)} in BigQuery.`);
    return { ...field, name, ...(field.fields && { fields: renamed(field.fields, warnings) }) };
  });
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
  if (!fields) return toJson(sql, type, undefined, depth);
  if (mode === 'REPEATED') {
    const elements = mapList(sql, depth, (element) => valueSql(element, elementOf(type), depth + 1));
    return `concat('[', array_to_string(${elements}, ','), ']')`;
  }
  const object = objectSql(fields, ({ name }) => memberOf(sql, name), depth);
  return `coalesce(${unlessNull(sql, object)}, 'null')`;
}
