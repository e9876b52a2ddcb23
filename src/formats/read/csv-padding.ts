import { quoteText } from '../../sql/duckdb-types.ts';
import type { CsvDialect } from './csv-rows.ts';
import type { FileRead } from './source.ts';
import { escapeRegExp, split } from './text.ts';

// Spaces around a cell are padding unless they are inside its quotes, and DuckDB does not tell which.

/** What `String.trim` takes for a space. */
const SPACE = String.raw`[\t-\r\p{Z}\x{feff}]`;

/** Whether no quote at the edge of a cell has a space beside it, so that all spaces around cells are padding. */
export async function hasOnlyBarePadding(reading: FileRead, { delimiter, quote }: CsvDialect): Promise<boolean> {
  if (delimiter.includes(' ')) return false;
  if (!quote) return true;
  const [mark, q] = [escapeRegExp(delimiter), escapeRegExp(quote)];
  const [opens, closes] = [`(?<=(?:^|${mark}) *${q})`, `(?= *(?:$|${mark}))`];
  const spaced = new RegExp(`${q}(?:(?= )|(?<= ${q}))(?:${opens}|${closes})`, 'm');
  const findings = split<boolean>(reading, (text, isLast, found) => {
    const end = isLast ? text.length : Math.max(text.lastIndexOf('\n'), text.lastIndexOf('\r')) + 1;
    found.push(spaced.test(text.slice(0, end)));
    return end;
  });
  for await (const [isSpaced] of findings) if (isSpaced) return false;
  return true;
}

export function unpadded(cell: string): string {
  return `CASE WHEN starts_with(${cell}, ' ') OR ends_with(${cell}, ' ')
    THEN nullif(regexp_replace(${cell}, ${quoteText(`^${SPACE}+|${SPACE}+$`)}, '', 'g'), '') ELSE ${cell} END`;
}
