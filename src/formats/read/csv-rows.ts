import { quoted } from '../../errors.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { MAX_COLUMNS } from './source.ts';
import { escapeRegExp, lineBreaksIn, type Splitter } from './text.ts';

export interface CsvDialect {
  readonly delimiter: string;
  readonly quote: string;
  /** Whether spaces around an unquoted cell are padding. */
  readonly trim: boolean;
}

export interface CsvRow {
  readonly line: number;
  /** An empty cell is null, unless it is in quotes. */
  readonly cells: (string | null)[];
  quotedCells: number;
  fault?: ValueError;
}

/** Gives the end of the rows from `start` on that are of no interest. */
export type Skim = (text: string, start: number, line: number) => number;

const QUOTE_HINT = 'Write a quote inside quotes twice, or set the option csv.quote to "" if the file has no quoting.';

/** DuckDB's reader tells neither a row's line nor which of its cells were quoted. This does, and takes any line ends. */
export function csvSplitter({ delimiter, quote, trim }: CsvDialect, skim?: Skim): Splitter<CsvRow> {
  const space = delimiter.startsWith(' ') ? '' : trim ? ' *' : ' ?';
  const opening = new RegExp(quote ? space + escapeRegExp(quote) : '(?!)', 'y');
  const cellEnd = new RegExp(`${escapeRegExp(delimiter)}|[\r\n]`, 'g');
  let line = 1;

  function closingQuote(text: string, from: number): number {
    let at = text.indexOf(quote, from);
    while (at >= 0 && text[at + 1] === quote) at = text.indexOf(quote, at + 2);
    return at;
  }

  return (text, isLast, rows) => {
    let used = 0;
    while (used < text.length) {
      if (skim) {
        const end = skim(text, used, line);
        line += lineBreaksIn(text.slice(used, end));
        if ((used = end) === text.length) break;
      }
      const row: CsvRow = { line, cells: [], quotedCells: 0 };
      let breaks = 1;
      let at = used;
      for (;;) {
        let inQuotes: string | undefined;
        opening.lastIndex = at;
        if ((text[at] === quote || text[at] === ' ') && opening.test(text)) {
          const close = closingQuote(text, opening.lastIndex);
          if (close < 0 && !isLast) return used;
          if (close < 0)
            row.fault ??= new ValueError(`the quote of cell ${row.cells.length + 1} is never closed`, QUOTE_HINT);
          else {
            inQuotes = text.slice(opening.lastIndex, close);
            breaks += lineBreaksIn(inQuotes);
            at = close + 1;
          }
        }
        cellEnd.lastIndex = at;
        const ends = cellEnd.test(text);
        const isBreak = ends && (text[cellEnd.lastIndex - 1] === '\n' || text[cellEnd.lastIndex - 1] === '\r');
        if (!isLast && (!ends || cellEnd.lastIndex === text.length)) return used;
        const rest = text.slice(at, ends ? cellEnd.lastIndex - (isBreak ? 1 : delimiter.length) : undefined);
        if (inQuotes === undefined) row.cells.push((trim ? withoutPadding(rest) : rest) || null);
        else {
          row.cells.push(inQuotes.replaceAll(quote + quote, () => quote));
          row.quotedCells++;
          if (rest.trim()) {
            const problem = `${quoted(rest)} follows the closing quote of cell ${row.cells.length}`;
            // With a line break inside, the quote may have swallowed other rows.
            row.fault ??= new (breaks > 1 ? LostRows : ValueError)(problem, QUOTE_HINT);
          }
        }
        if (row.cells.length > MAX_COLUMNS) {
          row.fault ??= new ValueError(`the row has more than ${MAX_COLUMNS} cells`);
          row.cells.pop();
        }
        at = ends ? cellEnd.lastIndex : text.length;
        if (!ends || isBreak) break;
      }
      used = text[at - 1] === '\r' && text[at] === '\n' ? at + 1 : at;
      line += breaks;
      rows.push(row);
    }
    return used;
  };
}

/** A fault that cannot be skipped as one bad record. */
export class LostRows extends ValueError {}

export function isFilled(cell: string | null | undefined): cell is string {
  return Boolean(cell?.trim());
}

function withoutPadding(cell: string): string {
  return cell.startsWith(' ') || cell.endsWith(' ') ? cell.trim() : cell;
}
