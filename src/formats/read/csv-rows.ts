import { quoted } from '../../errors.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { FatalValueError, MAX_COLUMNS } from './source.ts';
import { escapeRegExp, lineBreaksIn, type Splitter } from './text.ts';

export interface CsvDialect {
  readonly delimiter: string;
  readonly quote: string;
  /** Whether spaces around an unquoted cell are padding. */
  readonly trim: boolean;
  /** Whether a backslash escapes the next character, as in the exports of PostgreSQL and MySQL. */
  readonly escapes?: boolean;
}

export interface CsvRow {
  readonly line: number;
  /** An empty cell is null, unless it is in quotes. */
  readonly cells: (string | null)[];
  quotedCells: number;
  fault?: ValueError;
}

const QUOTE_HINT =
  'Write a quote inside quotes twice. Or set the option csv.backslashEscapes if the file writes \\" for it, or csv.quote to "" if it has no quoting.';
const ESCAPED: Readonly<Record<string, string>> = {
  b: '\b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  v: '\v',
  0: '\0',
  Z: '\x1a',
};

/** DuckDB's reader tells neither a row's line nor which of its cells were quoted. This does, and takes any line ends. */
export function csvSplitter({ delimiter, quote, trim, escapes }: CsvDialect): Splitter<CsvRow> {
  const space = delimiter.startsWith(' ') ? '' : trim ? ' *' : ' ?';
  const [q, escape] = [escapeRegExp(quote), escapes ? String.raw`\\[^]|` : ''];
  const opening = new RegExp(quote ? space + q : '(?!)', 'y');
  const closing = new RegExp(`${escape}${q}${q}|(${q})`, 'g');
  const cellEnd = new RegExp(`${escape}(${escapeRegExp(delimiter)}|[\r\n])`, 'g');
  const escaped = new RegExp(`${escape}${quote ? q + q : '(?!)'}`, 'g');
  const unescape = (text: string, pattern: RegExp): string =>
    text.replace(pattern, ([first, second = '']) => (first === '\\' && ESCAPED[second]) || second);
  const bare = (text: string): string | null => {
    if (escapes) return text === '\\N' ? null : unescape(text, /\\[^]/g);
    return (trim && (text.startsWith(' ') || text.endsWith(' ')) ? text.trim() : text) || null;
  };
  let line = 1;

  return (text, isLast, rows) => {
    /** The next match that is not an escape. */
    const find = (pattern: RegExp, from: number): RegExpExecArray | null => {
      pattern.lastIndex = from;
      let match = pattern.exec(text);
      while (match && match[1] === undefined) match = pattern.exec(text);
      return match;
    };
    let used = 0;
    while (used < text.length) {
      const row: CsvRow = { line, cells: [], quotedCells: 0 };
      let breaks = 1;
      let at = used;
      for (;;) {
        let inQuotes: string | undefined;
        opening.lastIndex = at;
        if ((text[at] === quote || text[at] === ' ') && opening.test(text)) {
          const close = find(closing, opening.lastIndex);
          if (!close && !isLast) return used;
          if (close) {
            inQuotes = text.slice(opening.lastIndex, close.index);
            breaks += lineBreaksIn(inQuotes);
            at = close.index + 1;
          } else row.fault ??= new ValueError(`the quote of cell ${row.cells.length + 1} is never closed`, QUOTE_HINT);
        }
        const end = find(cellEnd, at);
        if (!isLast && (!end || cellEnd.lastIndex === text.length)) return used;
        const rest = text.slice(at, end?.index);
        if (inQuotes === undefined) row.cells.push(bare(rest));
        else {
          row.cells.push(unescape(inQuotes, escaped));
          row.quotedCells++;
          if (rest.trim()) {
            const problem = `${quoted(rest)} follows the closing quote of cell ${row.cells.length}`;
            // With a line break inside, the quote may have swallowed other rows.
            row.fault ??= new (breaks > 1 ? FatalValueError : ValueError)(problem, QUOTE_HINT);
          }
        }
        if (escapes) breaks += lineBreaksIn(rest);
        if (row.cells.length > MAX_COLUMNS) {
          row.fault ??= new ValueError(`the row has more than ${MAX_COLUMNS} cells`);
          row.cells.pop();
        }
        at = end ? cellEnd.lastIndex : text.length;
        if (!end || end[0] === '\n' || end[0] === '\r') break;
      }
      used = text[at - 1] === '\r' && text[at] === '\n' ? at + 1 : at;
      line += breaks;
      rows.push(row);
    }
    return used;
  };
}

export function isFilled(cell: string | null | undefined): cell is string {
  return Boolean(cell?.trim());
}

export function hasCells(row: CsvRow): boolean {
  return row.cells.some(isFilled);
}
