import { gunzipSync } from 'node:zlib';
import { parse as parseCsv } from 'csv-parse/sync';
import { isLosslessNumber, parse as parseJson } from 'lossless-json';
import { invalid } from '../errors.ts';
import type { Field } from '../values/fields.ts';
import { scalarOf } from '../values/scalars.ts';
import type { Contents } from './records.ts';

const SAMPLED_ROWS = 500;

const textOf = (bytes: Buffer, encoding = 'UTF-8'): string =>
  new TextDecoder(encoding).decode(bytes[0] === 0x1f && bytes[1] === 0x8b ? gunzipSync(bytes) : bytes);

function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** Like BigQuery's, this detection takes quoted digits for a number. */
function detect(name: string, given: any[]): Field {
  const values = given.filter((value) => value != null);
  if (values.some(Array.isArray)) return { ...detect(name, values.flat()), mode: 'REPEATED' };
  if (values.some((value) => typeof value === 'object' && !isLosslessNumber(value)))
    return { name, type: 'RECORD', mode: 'NULLABLE', fields: detectMembers(values) };
  const holdsAll = (type: string) =>
    values.every((value) => attempt(() => scalarOf(type).parse(String(value))) !== undefined);
  const type = values.length > 0 && ['BOOLEAN', 'INTEGER', 'FLOAT', 'DATE', 'TIME', 'TIMESTAMP'].find(holdsAll);
  return { name, type: type || 'STRING', mode: 'NULLABLE' };
}

/** BigQuery does not keep the file's order of keys. */
function detectMembers(records: any[]): Field[] {
  const names = [...new Set(records.flatMap((record) => Object.keys(record ?? {})))].toReversed();
  return names.map((name) =>
    detect(
      name,
      records.map((record) => record?.[name]),
    ),
  );
}

export function readJson(bytes: Buffer): Contents {
  const lines = textOf(bytes)
    .split('\n')
    .filter((line) => line.trim());
  const records = lines.map((line) => () => {
    if (!line.trimStart().startsWith('{')) throw invalid('Failed to parse JSON: each line must hold one object');
    return parseJson(line) as Record<string, unknown>;
  });
  return { fields: detectMembers(records.slice(0, SAMPLED_ROWS).map(attempt)), records };
}

export function readCsv(bytes: Buffer, load: any, schema?: Field[]): Contents {
  const { quote = '"', skipLeadingRows, nullMarker = '', nullMarkers = [nullMarker] } = load;
  const text = textOf(bytes, load.encoding);
  const guessed = !schema && [',', '\t', '|', ';'].find((candidate) => text.split('\n', 1)[0]!.includes(candidate));
  // Whatever follows the start of a longer delimiter stays in the next field.
  const delimiter = load.fieldDelimiter?.replace(/^(\\t|tab)$/, '\t')[0] ?? (guessed || ',');
  const lines: string[][] = parseCsv(text, {
    delimiter,
    quote: quote || false,
    cast: (value, { quoting }): any => (!quoting && nullMarkers.includes(value) ? null : value),
    relax_column_count: true,
    skip_empty_lines: true,
    record_delimiter: ['\r\n', '\n', '\r'],
  });
  const skipped = Number(skipLeadingRows ?? 0);
  const first = lines[Math.max(0, skipped - 1)] ?? [];
  const typed = (rows: string[][]) =>
    first.map((name, i) =>
      detect(
        name,
        rows.slice(0, SAMPLED_ROWS).map((row) => row[i] || null),
      ),
    );
  const isText = ({ type }: Field) => type === 'STRING';
  // A header is recognised only above a column that is not text.
  const hasHeader =
    !schema &&
    (skipped > 0 || (skipLeadingRows == null && typed([first]).every(isText) && !typed(lines.slice(1)).every(isText)));
  const body = lines.slice(Math.max(skipped, hasHeader ? 1 : 0));
  const named = (field: Field, i: number) => ({
    ...field,
    name: hasHeader ? field.name : `${field.type.toLowerCase().replace('integer', 'int64')}_field_${i}`,
  });
  const fields = schema ?? typed(body).map(named);
  if (fields.some((field) => field.fields || field.mode === 'REPEATED'))
    throw invalid('Cannot load CSV data with a nested or repeated schema');
  const valueOf = ({ type }: Field, value?: string) => {
    if (value == null || (value === '' && type !== 'STRING' && type !== 'BYTES')) return null;
    if (!load.allowQuotedNewlines && /[\r\n]/.test(value)) throw invalid('Missing close quote character (").');
    if (!load.preserveAsciiControlCharacters && value.includes('\0'))
      throw invalid('Bad character (ASCII 0) encountered.');
    return type === 'JSON' ? parseJson(value) : value;
  };
  const records = body.map((values) => () => {
    if (
      values.length < fields.length ? !load.allowJaggedRows : values.length > fields.length && !load.ignoreUnknownValues
    )
      throw invalid(`Expected ${fields.length} columns, but the line contains ${values.length}.`);
    return Object.fromEntries(fields.map((field, i) => [field.name, valueOf(field, values[i])]));
  });
  return { fields, records };
}
