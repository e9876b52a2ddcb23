import { badInput, GadwallError } from '../../errors.ts';
import { errorAt, type TextSegment } from './text.ts';

// DuckDB's own sql_tokenize hangs on a long run of unclosed brackets, so text is measured here before DuckDB sees it.

export interface Token {
  readonly kind: 'word' | 'quoted' | 'string' | 'parameter' | 'other';
  readonly text: string;
  /** A bare word in capitals, or a sign. Empty for all else. */
  readonly key: string;
  readonly at: number;
  /** How many brackets and CASEs enclose it. A bracket is outside itself. */
  readonly depth: number;
  /** What precedes it, with comments and unusual spaces blanked. */
  readonly gap: string;
  /** What DuckDB is given in its place. */
  readonly replacement?: string;
}

const MAX_SQL_LENGTH = 1024 * 1024;
const MAX_TOKENS = 200_000;
const MAX_NESTING = 100;

const SPACE = String.raw`\t\n\f\r \u00a0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff`;
const LETTER = String.raw`(?:[A-Za-z_]|[^\0-\x7f${SPACE}])`;
const TOKEN = new RegExp(
  [
    String.raw`(?<blank>[${SPACE}]+|--[^\n\r]*)`,
    String.raw`(?<opening>/\*|[eE]?'|"|\$(?:${LETTER}(?:${LETTER}|\d)*)?\$)`,
    String.raw`(?<parameter>\?\d*|\$(?:${LETTER}|\d)+)`,
    String.raw`(?<word>${LETTER}(?:${LETTER}|[\d$])*)`,
    String.raw`\d[\d_]*(?:\.[\d_]*)?(?:[eE][+-]?\d+)?|[^]`,
  ].join('|'),
  'y',
);
const CLOSERS = new Map([
  ['(', ')'],
  ['[', ']'],
  ['{', '}'],
]);

/** DuckDB ignores the case of ASCII letters alone. */
export function folded(name: string): string {
  return name.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

/** The tokens of each statement. Brackets, quotes and comments are closed, and within the limits. */
export function splitStatements(source: string): Token[][] {
  checkText(source);
  const statements: Token[][] = [[]];
  const open: Token[] = [];
  let count = 0;
  let previous: Token | undefined;
  for (const lexeme of lex(source)) {
    const { key, at } = lexeme;
    if (++count > MAX_TOKENS) throw tooLong(`${MAX_TOKENS} words, values and signs`);
    const isName = previous?.key === '.' || previous?.key === 'AS';
    if (key === 'END' && !isName && open.at(-1)?.key === 'CASE') open.pop();
    if (key === ')' || key === ']' || key === '}' || key === ';') {
      // A CASE that is still open was a name, or is DuckDB's to report.
      while (open.at(-1)?.key === 'CASE') open.pop();
      if (key === ';' && open.length > 0) break;
      if (key !== ';' && CLOSERS.get(open.pop()?.key ?? '') !== key) {
        throw errorAt(source, at, 'INVALID_QUERY', `This ${key} has no opening bracket.`);
      }
    }
    previous = { ...lexeme, depth: open.length };
    if (key === ';') statements.push([]);
    else statements.at(-1)?.push(previous);
    if ((CLOSERS.has(key) || (key === 'CASE' && !isName)) && open.push(previous) > MAX_NESTING) {
      throw errorAt(source, at, 'LIMIT_EXCEEDED', `The SQL nests more than ${MAX_NESTING} deep.`, 'Use WITH.');
    }
  }
  const unclosed = open.findLast(({ key }) => key !== 'CASE');
  if (unclosed) throw errorAt(source, unclosed.at, 'INVALID_QUERY', `This ${unclosed.key} is never closed.`);
  return statements.filter((tokens) => tokens.length > 0);
}

export function piecesOf(tokens: readonly Token[]): TextSegment[] {
  return tokens.flatMap(({ text, at, gap, replacement }, index): TextSegment[] => {
    const before = index === 0 ? '' : gap;
    if (replacement === undefined) return [{ text: before + text, at: at - before.length }];
    return [{ text: before }, { text: replacement, at, replaced: true }];
  });
}

function checkText(source: string): void {
  if (source.length > MAX_SQL_LENGTH) throw tooLong(`${MAX_SQL_LENGTH} characters`);
  // DuckDB would stop reading there.
  if (source.includes('\0')) throw badInput('The SQL holds a NUL character.', 'Write chr(0), or use a parameter.');
}

function tooLong(limit: string): GadwallError {
  return new GadwallError('LIMIT_EXCEEDED', `The SQL is longer than ${limit}.`, {
    hint: 'Pass long values and lists as parameters.',
  });
}

function* lex(source: string): Generator<Omit<Token, 'depth'>> {
  let gap = '';
  for (let at = 0, end = 0; at < source.length; at = end) {
    TOKEN.lastIndex = at;
    const { blank, opening, parameter, word } = TOKEN.exec(source)?.groups ?? {};
    end = opening ? closingOf(source, opening, TOKEN.lastIndex) : TOKEN.lastIndex;
    if (end < 0) throw errorAt(source, at, 'INVALID_QUERY', `This ${opening} is never closed.`);
    const text = source.slice(at, end);
    if (blank || opening === '/*') {
      gap += text.replace(/[^\n\r]/g, ' ');
      continue;
    }
    if (opening) yield { kind: opening === '"' ? 'quoted' : 'string', key: '', text, at, gap };
    else if (parameter) yield { kind: 'parameter', key: '', text, at, gap };
    else yield { kind: word ? 'word' : 'other', key: text.replace(/[a-z]+/g, (s) => s.toUpperCase()), text, at, gap };
    gap = '';
  }
}

/** The offset just past a comment, string or quoted name, or -1. */
function closingOf(source: string, opening: string, from: number): number {
  if (opening.startsWith('$')) {
    const index = source.indexOf(opening, from);
    return index < 0 ? -1 : index + opening.length;
  }
  const marks = { '/*': /\/\*|\*\//g, '"': /""?/g, "'": /''?/g }[opening] ?? /\\[^]|''?/g;
  marks.lastIndex = from;
  let depth = 1;
  for (let mark = marks.exec(source)?.[0]; mark; mark = marks.exec(source)?.[0]) {
    if (mark === '/*') depth++;
    else if (mark.length === 1 || (mark === '*/' && --depth === 0)) return marks.lastIndex;
  }
  return -1;
}
