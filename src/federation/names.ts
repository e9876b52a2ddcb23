import type { Token } from '../duckdb/guard/tokens.ts';
import { hasCode } from '../errors.ts';
import { parseTableId, type TableRef } from '../plan/ids.ts';
import { quoteName } from '../sql/duckdb-types.ts';

/** A table id as people write it for BigQuery, which DuckDB could not parse. */
const BARE_ID = /^(?:`([^`]+)`|([\p{L}\p{N}_.:-]+\*?))$/u;
const PLAIN_PATH = /^[\p{L}_][\p{L}\p{N}_]*(?:\.[\p{L}_][\p{L}\p{N}_]*)*$/u;
const MAX_ID_TOKENS = 100;
const BEFORE_TABLES = new Set(['FROM', 'JOIN', ',', 'DESCRIBE', 'SUMMARIZE', 'PIVOT', 'UNPIVOT']);

export function refOfId(id: string): TableRef | undefined {
  try {
    return parseTableId(id);
  } catch (error) {
    if (hasCode(error, 'BAD_INPUT')) return undefined;
    throw error;
  }
}

/** Quotes each table id that is written bare with dashes, a colon or a wildcard, or between backticks. */
export function quoteTableIds(tokens: readonly Token[], isProject: (id: string) => boolean): Token[] {
  const result: Token[] = [];
  for (let index = 0; index < tokens.length; index++) {
    const first = tokens[index] as Token;
    const before = tokens[index - 1]?.key ?? '';
    const run = BEFORE_TABLES.has(before) ? unbrokenRun(tokens, index) : [];
    const text = run.map((token) => token.text).join('');
    const [, backticked, bare] = BARE_ID.exec(text) ?? [];
    const ref = PLAIN_PATH.test(text) ? undefined : refOfId(backticked ?? bare ?? '');
    // After a comma or inside brackets, as in extract(year FROM a-b.c.d), the same text can be arithmetic.
    const isCertain = backticked !== undefined || (before !== ',' && first.depth === 0);
    if (!ref || !(isCertain || isProject(ref.project))) {
      result.push(first);
      continue;
    }
    const parts = [quoteName(ref.project), '.', quoteName(ref.dataset), '.', quoteName(ref.table)];
    for (const [place, replacement] of parts.entries()) {
      const kind = replacement === '.' ? 'other' : 'quoted';
      const own = place === 0 ? { text } : { text: '', gap: '' };
      result.push({ ...first, ...own, kind, key: kind === 'other' ? '.' : '', replacement });
    }
    index += run.length - 1;
  }
  return result;
}

/** DuckDB tells where a described table's name stands only if FROM precedes it. */
export function describeFrom(tokens: readonly Token[]): Token[] {
  return tokens.map((token, index) =>
    (token.key === 'DESCRIBE' || token.key === 'SUMMARIZE') && index === 0 && tokens[2]?.key === '.'
      ? { ...token, replacement: `${token.text} FROM ` }
      : token,
  );
}

function unbrokenRun(tokens: readonly Token[], start: number): Token[] {
  const run: Token[] = [];
  for (let token = tokens[start]; token && !'(),'.includes(token.text); token = tokens[start + run.length]) {
    if ((run.length > 0 && token.gap !== '') || run.length === MAX_ID_TOKENS) break;
    run.push(token);
  }
  return run;
}

/** The names of a dotted chain that starts at `start`. Each but the last takes two tokens. */
export function chainAt(tokens: readonly Token[], start: number): string[] {
  const names: string[] = [];
  for (let index = start; ; index += 2) {
    const token = tokens[index];
    if (token?.kind === 'word') names.push(token.text);
    else if (token?.kind === 'quoted') names.push((token.replacement ?? token.text).slice(1, -1).replaceAll('""', '"'));
    else return names;
    if (tokens[index + 1]?.key !== '.') return names;
  }
}

/** Puts `text` in place of `count` tokens. The others keep their indexes and their places in the caller's text. */
export function replaceTokens(tokens: Token[], start: number, count: number, text: string): void {
  for (let index = start; index < start + count; index++) {
    const own = index === start ? { replacement: text } : { replacement: '', gap: '' };
    tokens[index] = { ...(tokens[index] as Token), kind: 'other', key: '', ...own };
  }
}
