import type { FileColumn } from './column.ts';
import type { CsvTable } from './csv-layout.ts';
import type { Skim } from './csv-rows.ts';
import { dateForm } from './csv-times.ts';
import { plainPattern } from './plain.ts';
import { escapeRegExp } from './text.ts';

/** Keeps a cell that is full of quotes from exhausting the stack of a regular expression. */
const MAX_SKIMMED_QUOTES = 1000;
const MAX_KNOWN_DAYS = 100_000;
const SAFE_INT64_LENGTH = 18;
const LONG_FLOAT = String.raw`-?\d{1,17}\.\d{1,20}(?:e-?\d\d?)?`;

/** Passes over the rows that are plainly sound, many times faster than they could be split and read. */
export function soundRowSkim({ delimiter, quote, markers, skip }: CsvTable, columns: (FileColumn | undefined)[]): Skim {
  const [mark, q] = [escapeRegExp(delimiter), escapeRegExp(quote)];
  const stops = Array.from(`${delimiter}${quote}\r\n`, (stop) => `\\u{${stop.codePointAt(0)?.toString(16)}}`).join('');
  const anyQuoted = `[^${q}]*(?:${q}${q}[^${q}]*){0,${MAX_SKIMMED_QUOTES}}`;
  // One expression for the whole row would try every way to match its first cells before it gave up on the last.
  const cells = columns.map((column, index) => {
    const pattern = column && patternOf(column);
    const value = pattern && [pattern, ...markers.map(escapeRegExp), ''].join('|');
    const inQuotes = quote ? `|${q}(?:${value ?? anyQuoted})${q}` : '';
    const end = index < columns.length - 1 ? mark : '\r?\n';
    const form = new RegExp(`(?:${value ?? `[^${stops}]*`}${inQuotes})(?=${end})`, 'uy');
    return { form, exists: column && rangeCheck(column) };
  });
  return (text, start, line) => {
    if (line <= skip) return start;
    for (let rowStart = start, at = start; ; rowStart = at) {
      for (const { form, exists } of cells) {
        form.lastIndex = at;
        if (!form.test(text)) return rowStart;
        const end = form.lastIndex;
        const edge = text[at] === quote ? 1 : 0;
        const cell = exists ? text.slice(at + edge, end - edge) : '';
        if (cell && !markers.includes(cell) && !exists?.(cell)) return rowStart;
        at = end + (text[end] === '\n' ? 1 : text[end] === '\r' ? 2 : delimiter.length);
      }
    }
  };
}

function patternOf(column: FileColumn): string | undefined {
  const pattern = dateForm(column)?.pattern ?? plainPattern(column);
  return column.field.type === 'FLOAT64' ? `${pattern}|${LONG_FLOAT}` : pattern;
}

/** For what no pattern tells: whether a day exists, or a number fits. */
function rangeCheck(column: FileColumn): ((cell: string) => boolean) | undefined {
  const type = column.given?.type;
  if (type === 'INT64') return (cell) => cell.length <= SAFE_INT64_LENGTH || !column.certainValueError(cell);
  if (type !== 'DATE' && type !== 'DATETIME' && type !== 'TIMESTAMP') return undefined;
  const days = new Set<string>();
  return (cell) => {
    const day = type === 'DATE' ? cell : cell.replace(/\d\d?:[\d:.]+/, '');
    if (days.has(day)) return true;
    if (column.certainValueError(cell)) return false;
    if (days.size === MAX_KNOWN_DAYS) days.clear();
    // A slice would keep its whole chunk of the file in memory.
    days.add(Buffer.from(day).toString());
    return true;
  };
}
