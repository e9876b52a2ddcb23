import { quoted } from '../../errors.ts';
import { extensionOf } from '../../plan/load.ts';
import { memberOf, quoteText } from '../../sql/duckdb-types.ts';
import type { FileColumn } from './column.ts';
import { jsonRecords, recordsOf, unwrapped } from './json-records.ts';
import { isFloat, NUMBER_TYPES, shortFloat } from './numbers.ts';
import { fileArguments, JSON_STRING, type FileRead } from './source.ts';
import { matches } from './spellings.ts';
import type { FileSource, FileTable, UncheckedRows } from './table.ts';
import { bytesAt, escapeRegExp } from './text.ts';
import { MISSING } from './values.ts';

const START_BYTES = 65_536;
const MISFITS_SEEN = 500;
const MAX_MISFIT_BYTES = 100_000;
/** A longer pattern is slower than reading record by record. */
const MAX_PATTERN_LENGTH = 20_000;
const MAX_JSON_LEVELS = 6;

// DuckDB's parser prints each fraction again, as a FLOAT64. These are the numbers whose value survives that.
const WHOLE = String.raw`0|-?[1-9]\d*`;
const SHORT = String.raw`${WHOLE}|${shortFloat('[.]')}|-?[1-9](?:\.\d{1,14})?[eE][+-]?\d\d?`;
const FRACTION = String.raw`-?\d+(?:\.\d+(?:[eE][+-]?\d+)?|[eE][+-]?\d+)`;
/** Any JSON value whose numbers are printed again with the same digits. */
const ANY_SCALAR = String.raw`${JSON_STRING}|true|false|null|(?:${WHOLE}|-?[1-9]\d{0,8}\.(?:0|\d{0,5}[1-9])|-?0\.(?:0|0{0,3}[1-9](?:\d{0,9}[1-9])?))\b`;
const ANY_VALUE = Array.from({ length: MAX_JSON_LEVELS }).reduce<string>(
  (inner) => String.raw`(?:${ANY_SCALAR})|[{\[]\s*(?:(?:${inner})[\s,:]*)*[}\]]`,
  ANY_SCALAR,
);

export async function jsonSource(file: FileRead): Promise<FileSource> {
  const geoJson = file.options.geoJson ?? extensionOf(file.name).startsWith('geojson');
  const start = new TextDecoder().decode(await bytesAt(file.path, 0, START_BYTES));
  const wrapper = geoJson ? undefined : await unwrapped(file, start);
  const reading = wrapper?.list ?? file;
  const warnings = wrapper ? [`${quoted(file.name)}: took the list ${quoted(wrapper.key)} for the rows.`] : [];
  const isArray = wrapper !== undefined || start.trimStart().startsWith('[');
  const format = isArray ? 'array' : /^\s*\{.*\}\s*\n\s*\{/.test(start) ? 'newline_delimited' : 'unstructured';
  return {
    kind: 'json',
    geoJson,
    records: (warn) => {
      warnings.forEach((warning) => warn(warning));
      return jsonRecords(reading, isArray, geoJson, warn);
    },
    direct: async (table) => (geoJson ? undefined : direct(reading, format, table, warnings)),
  };
}

/** DuckDB's parser rounds long numbers and passes over unknown keys, so each object's text is matched first. */
function direct(
  { path, database, signal }: FileRead,
  format: string,
  table: FileTable,
  warnings: string[],
): UncheckedRows | undefined {
  const isSound = shapeCheck(table.root);
  if (isSound === undefined) return undefined;
  const objects = `read_json_objects(${fileArguments(path)}, format = '${format}', compression = 'uncompressed')`;
  const structure = quoteText(JSON.stringify(structureOf(table.root)));
  return {
    from: `(SELECT json, json_transform(json, ${structure}) AS texts FROM ${objects})`,
    cell: (column) => memberOf('texts', column.field.name),
    isSound,
    warnings,
    recover: async () => {
      const query = `SELECT CAST(json AS VARCHAR) AS text FROM ${objects}
        WHERE strlen(json) <= ${MAX_MISFIT_BYTES} AND NOT (${isSound}) LIMIT ${MISFITS_SEEN}`;
      const rows = await database.all<{ text: string }>(query, signal);
      table.see(rows.flatMap(({ text }) => recordsOf({ line: 0, text })));
      await table.settle();
      return shapeCheck(table.root) !== isSound;
    },
  };
}

function structureOf({ field, columns }: FileColumn): unknown {
  const inner = columns.map((member) => [member.field.name, structureOf(member)]);
  const members =
    field.type === 'RANGE'
      ? [
          ['start', 'VARCHAR'],
          ['end', 'VARCHAR'],
        ]
      : field.type === 'STRUCT' && inner;
  const element: unknown = members ? Object.fromEntries(members) : field.type === 'JSON' ? 'JSON' : 'VARCHAR';
  return field.mode === 'REPEATED' ? [element] : element;
}

/** What a pattern lets by, and leaves to be checked in SQL. */
interface PatternOptions {
  /** Whether FLOAT64 values may be of any length. */
  readonly longFloats: boolean;
  /** Where the object is, if its keys may come in any order, and the checks that this calls for. */
  readonly anyOrder?: { readonly pointer: string; readonly checks: string[] };
}

/** SQL for whether the text `json` is an object that DuckDB reads just as the records do. The cheapest test is first. */
function shapeCheck(root: FileColumn): string | undefined {
  const checks: string[] = [];
  const strict = objectPattern(root, { longFloats: false });
  const ordered = objectPattern(root, { longFloats: true });
  const free = objectPattern(root, { longFloats: true, anyOrder: { pointer: '', checks } });
  if (!strict || !ordered || !free || strict.length > MAX_PATTERN_LENGTH) return undefined;
  // A match inside a string does no harm: at worst, the records read the file.
  const long = String.raw`[:,\[]\s*-?(?:\d[\d.]{15,}(?:[eE][+-]?\d+)?|\d[\d.]*[eE][+-]?\d{3,})`;
  const numbers = `list_transform(regexp_extract_all(json, ${quoteText(long)}), lambda m: trim(m[2:], chr(9) || chr(10) || chr(13) || ' '))`;
  const exact =
    ordered === strict
      ? 'true'
      : `len(list_filter(${numbers}, lambda n: n GLOB '*[.eE]*' AND NOT (${isFloat('n')}))) = 0`;
  return `CASE WHEN ${matches('json', strict)} THEN true
    WHEN ${ordered === strict ? 'false' : matches('json', ordered)} THEN ${exact}
    WHEN ${matches('json', free)} THEN ${[...checks, exact].join(' AND ')} ELSE false END`;
}

/** Matches the keys seen so far, each at most once. DuckDB's parser checks the commas. */
function objectPattern(object: FileColumn, { longFloats, anyOrder }: PatternOptions): string | undefined {
  const seen = new Set(object.members.values());
  const required = object.columns.filter((column) => column.field.mode === 'REQUIRED');
  if (required.some((column) => !seen.has(column))) return undefined;
  // An inner object may be null, which `json_keys` does not tell from one without its required keys.
  const free = anyOrder?.pointer === '' || required.length === 0 ? anyOrder : undefined;
  const members: string[] = [];
  for (const [key, column] of object.members) {
    if (column?.field.name !== key) return undefined;
    const step = key.replaceAll('~', '~0').replaceAll('/', '~1');
    const value = valuePattern(column, {
      longFloats,
      anyOrder: free && { ...free, pointer: `${free.pointer}/${step}` },
    });
    if (value === undefined) return undefined;
    const isRequired = required.includes(column);
    const member = String.raw`${keyPattern(key)}\s*:\s*(?:${value}${isRequired ? '' : '|null'})[\s,]*`;
    members.push(free || isRequired ? member : `(?:${member})?`);
  }
  if (!free) return String.raw`\{\s*${members.join('')}\}`;
  const keys = free.pointer ? `json_keys(json, ${quoteText(free.pointer)})` : 'json_keys(json)';
  free.checks.push(`coalesce(list_unique(${keys}) = len(${keys}), true)`);
  free.checks.push(...required.map(({ field }) => `list_contains(${keys}, ${quoteText(field.name)})`));
  return String.raw`\{\s*(?:${members.join('|')})*\}`;
}

/** Many writers escape all that is not ASCII. */
function keyPattern(key: string): string {
  const text = JSON.stringify(key);
  const ascii = text.replace(/[^ -~]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return ascii === text ? escapeRegExp(text) : `(?:${escapeRegExp(text)}|${escapeRegExp(ascii)})`;
}

function valuePattern(column: FileColumn, latitude: PatternOptions): string | undefined {
  const isList = column.field.mode === 'REPEATED';
  const element = elementPattern(column, isList ? { longFloats: latitude.longFloats } : latitude);
  if (element === undefined || !isList) return element;
  if (column.field.type === 'STRUCT') return String.raw`\[\s*(?:${element}[\s,]*)*\]`;
  // Were the comma optional, a long number would match as several short ones.
  return String.raw`\[\s*(?:(?:${element})\s*,\s*)*(?:(?:${element})\s*)?\]`;
}

function elementPattern(column: FileColumn, latitude: PatternOptions): string | undefined {
  const { given, kind, field } = column;
  if (!given && !kind) return 'null';
  if (field.type === 'STRUCT') return objectPattern(column, latitude);
  if (field.type === 'GEOGRAPHY' || field.type === 'RANGE') return undefined;
  if (field.type === 'JSON') return ANY_VALUE;
  if (field.type === 'BOOL') return `true|false${given ? `|${JSON_STRING}` : ''}`;
  // More kinds of text than these would make a column of text, or of mixed kinds.
  const marks = `"(?:${[...MISSING.map((mark) => escapeRegExp(JSON.stringify(mark).slice(1, -1))), 'NaN|-?Infinity'].join('|')})"`;
  if (!given && kind === 'neutral') return marks;
  if (!NUMBER_TYPES.includes(field.type)) return JSON_STRING;
  const floats = field.type === 'FLOAT64' ? `|NaN|-?Infinity${latitude.longFloats ? `|${FRACTION}` : ''}` : '';
  return `${field.type === 'INT64' ? WHOLE : SHORT}${floats}|${given ? JSON_STRING : marks}`;
}
