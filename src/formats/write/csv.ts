import type { Field, FieldType } from '../../plan/field.ts';
import { toText } from '../../sql/duckdb-encode.ts';
import { quoteText } from '../../sql/duckdb-types.ts';
import { textRows } from '../../duckdb/json-rows.ts';
import { columnAt, type Relation } from '../../duckdb/relation.ts';
import type { TextRows } from '../../duckdb/text-rows.ts';

interface CsvStyle {
  readonly delimiter: string;
  readonly lineEnd: '\r\n' | '\n';
  /** Puts an apostrophe before text that a spreadsheet would run as a formula. */
  readonly guardFormulas: boolean;
}

export const FOR_SPREADSHEETS: CsvStyle = { delimiter: ',', lineEnd: '\r\n', guardFormulas: true };
export const FOR_PROGRAMS: CsvStyle = { delimiter: ',', lineEnd: '\n', guardFormulas: false };

/** Read by both JavaScript and DuckDB. Spreadsheets skip blanks and invisible characters. */
const FORMULA = /^[\p{Z}\p{Cc}\p{Cf}]*[-=+@\t\r－＝＋＠]/u;

/** Their text is never empty, and holds only these characters. */
const PLAIN_TYPES = new Set<FieldType>([
  'BOOL',
  'INT64',
  'FLOAT64',
  'NUMERIC',
  'BIGNUMERIC',
  'DATE',
  'TIME',
  'DATETIME',
  'TIMESTAMP',
]);
const PLAIN_CHARACTERS = /[\w.:+() -]/;

function needingQuotes({ delimiter, guardFormulas }: CsvStyle): string[] {
  // A spreadsheet may also split at a semicolon or a tab, and so start a formula in the middle of a cell.
  return ['"', '\r', '\n', delimiter, ...(guardFormulas ? [';', '\t'] : [])];
}

export function csvHeader(fields: readonly Field[], dialect: CsvStyle): string {
  const cells = fields.map(({ name }) => {
    const text = dialect.guardFormulas && FORMULA.test(name) ? `'${name}` : name;
    return needingQuotes(dialect).some((mark) => text.includes(mark)) ? `"${text.replaceAll('"', '""')}"` : text;
  });
  return cells.join(dialect.delimiter) + dialect.lineEnd;
}

/** Whole lines, written by DuckDB. NULL is an empty cell, and the empty string is `""`. */
export async function* csvLines(relation: Relation, dialect: CsvStyle, signal?: AbortSignal): AsyncGenerator<TextRows> {
  const cells = relation.fields.map((field, index) => cellOf(columnAt(index), field, dialect));
  const line = `concat(${cells.join(`, ${quoteText(dialect.delimiter)}, `)}, ${quoteText(dialect.lineEnd)})`;
  yield* textRows(relation, line, signal);
}

function cellOf(sql: string, field: Field, dialect: CsvStyle): string {
  const text = toText(sql, field);
  // JSON begins like a formula only where it is a negative number.
  if (field.mode === 'REPEATED' || ['STRUCT', 'RANGE', 'JSON'].includes(field.type)) return inQuotes(text);
  if (PLAIN_TYPES.has(field.type)) {
    // A spreadsheet has no such number, and takes it for a formula.
    const guard = dialect.guardFormulas && field.type === 'FLOAT64';
    const safe = guard ? `CASE WHEN ${sql} = CAST('-inf' AS DOUBLE) THEN '''-Infinity' ELSE ${text} END` : text;
    return PLAIN_CHARACTERS.test(dialect.delimiter) ? inQuotes(safe) : safe;
  }
  const guarded = dialect.guardFormulas ? `regexp_replace(${text}, ${quoteText(FORMULA.source)}, '''\\0')` : text;
  // The tests below would work out any other type's text many times over.
  if (field.type !== 'STRING') return inQuotes(guarded);

  const tests = [`${text} = ''`, ...needingQuotes(dialect).map((mark) => `contains(${text}, ${quoteText(mark)})`)];
  // Readers drop the spaces around a cell that has no quotes.
  if (!dialect.guardFormulas) tests.push(`starts_with(${text}, ' ')`, `ends_with(${text}, ' ')`);
  if (dialect.guardFormulas) {
    const startsWithLetter = `unicode(${text}) BETWEEN 65 AND 122`;
    tests.push(`(NOT ${startsWithLetter} AND regexp_matches(${text}, ${quoteText(FORMULA.source)}))`);
  }
  return `CASE WHEN ${tests.join(' OR ')} THEN ${inQuotes(guarded)} ELSE ${text} END`;
}

function inQuotes(text: string): string {
  return `'"' || replace(${text}, '"', '""') || '"'`;
}
