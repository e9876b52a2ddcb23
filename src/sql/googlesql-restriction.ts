import { GadwallError } from '../errors.ts';

const CLOSERS: Readonly<Record<string, string>> = { '(': ')', '[': ']', '{': '}' };

/**
 * Refuses text that could reach outside the parentheses it is put in, or see the parameters bound beside it.
 * Whether it is a valid expression is for BigQuery to say.
 */
export function checkRestriction(text: string): void {
  const refuse = (problem: string, at: number): never => {
    const lines = text.slice(0, at).split('\n');
    throw new GadwallError('INVALID_QUERY', `The row restriction ${problem}.`, {
      hint: "Write one expression, such as state = 'WA' AND amount > 5.",
      position: { line: lines.length, column: (lines.at(-1)?.length ?? 0) + 1 },
    });
  };
  const open: number[] = [];
  let isEmpty = true;
  for (let at = 0; at < text.length;) {
    const character = text.charAt(at);
    if (character === '#' || text.startsWith('--', at)) {
      while (at < text.length && !'\r\n'.includes(text.charAt(at))) at++;
      continue;
    }
    if (text.startsWith('/*', at)) {
      const end = text.indexOf('*/', at + 2);
      at = end < 0 ? refuse('has a comment that never ends', at) : end + 2;
      continue;
    }
    isEmpty &&= character.trim() === '';
    if ('\'"`'.includes(character)) {
      at = endOfQuoted(text, at) ?? refuse('has a quote that is never closed', at);
      continue;
    }
    if (character === ';') refuse('holds a semicolon', at);
    if (character === '@' || character === '?') refuse('cannot take parameters', at);
    if (character in CLOSERS) open.push(at);
    else if (')]}'.includes(character) && CLOSERS[text.charAt(open.pop() ?? -1)] !== character) {
      refuse(`has a ${character} that closes nothing`, at);
    }
    at++;
  }
  for (const at of open) refuse(`has a ${text.charAt(at)} that is never closed`, at);
  if (isEmpty) refuse('is empty', 0);
}

/** A backslash shields the next character in raw strings too, so their prefix changes nothing here. */
function endOfQuoted(text: string, start: number): number | undefined {
  const mark = text.charAt(start);
  const quote = mark !== '`' && text.startsWith(mark.repeat(3), start) ? mark.repeat(3) : mark;
  for (let at = start + quote.length; at < text.length; at++) {
    if (text[at] === '\\') at++;
    else if (text.startsWith(quote, at)) return at + quote.length;
    else if (quote === mark && '\r\n'.includes(text.charAt(at))) return undefined;
  }
  return undefined;
}
