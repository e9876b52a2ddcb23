import { quoteText } from '../../sql/duckdb-types.ts';
import type { FileColumn } from './column.ts';
import { FRACTIONAL, matches, plainPattern, survivesSql } from './plain.ts';
import { escapeRegExp } from './text.ts';

/** A longer pattern is slower than reading record by record. */
const MAX_PATTERN_LENGTH = 20_000;
const STRING = String.raw`"(?:[^"\\]|\\.)*"`;

/** What a pattern lets by, and leaves to be checked in SQL. */
interface PatternOptions {
  /** Whether FLOAT64 values may be of any length. */
  readonly longFloats: boolean;
  /** Where the object is, if its keys may come in any order, and the checks that this calls for. */
  readonly anyOrder?: { readonly pointer: string; readonly checks: string[] };
}

/** SQL for whether the text `json` is an object that DuckDB reads just as the records do. The cheapest test is first. */
export function plainObjectCheck(root: FileColumn): string | undefined {
  const checks: string[] = [];
  const strict = objectPattern(root, { longFloats: false });
  const ordered = objectPattern(root, { longFloats: true });
  const free = objectPattern(root, { longFloats: true, anyOrder: { pointer: '', checks } });
  if (!strict || !ordered || !free || strict.length > MAX_PATTERN_LENGTH) return undefined;
  const numbers = `regexp_extract_all(json, ${quoteText(`${STRING}|${FRACTIONAL}`)})`;
  const isLost = `CASE WHEN starts_with(n, '"') THEN false ELSE NOT (${survivesSql('n')}) END`;
  const exact = ordered === strict ? 'true' : `len(list_filter(${numbers}, lambda n: ${isLost})) = 0`;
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
  const element = column.isBlank
    ? 'null'
    : elementPattern(column, isList ? { longFloats: latitude.longFloats } : latitude);
  if (element === undefined || !isList) return element;
  if (column.field.type === 'STRUCT') return String.raw`\[\s*(?:${element}[\s,]*)*\]`;
  // Were the comma optional, a long number would match as several short ones.
  return String.raw`\[\s*(?:(?:${element})\s*,\s*)*(?:(?:${element})\s*)?\]`;
}

function elementPattern(column: FileColumn, latitude: PatternOptions): string | undefined {
  const { type } = column.field;
  if (type === 'STRUCT') return objectPattern(column, latitude);
  if (type === 'STRING') return STRING;
  const plain = column.continental ? undefined : plainPattern(column);
  if (plain === undefined) return undefined;
  const inQuotes = `"(?:${plain})"`;
  if (type === 'NUMERIC') return column.given ? inQuotes : undefined;
  if (!['BOOL', 'INT64', 'FLOAT64'].includes(type)) return inQuotes;
  const bare = type === 'FLOAT64' && latitude.longFloats ? `${plain}|${FRACTIONAL}` : plain;
  return column.given ? `${bare}|${inQuotes}` : bare;
}
