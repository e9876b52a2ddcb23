import { randomUUID } from 'node:crypto';
import { isNumber, isSafeNumber, LosslessNumber } from 'lossless-json';
import { limits, type Limits } from '../config/limits.ts';
import { exceeded } from './limits/exceeded.ts';

type JsonLimits = Pick<Limits, 'maxJsonValues' | 'maxNesting'>;
type TextRange = readonly [start: number, end: number];

const DEFAULT_LIMITS = limits.parse({});
const BYTES_PER_CHARACTER = 3;
const BYTES_PER_VALUE = 80;
const [QUOTE, BACKSLASH, COMMA, MINUS, ZERO, NINE] = Buffer.from('"\\,-09');
const [OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('[]{}');
/** Up to fifteen digits and a short exponent always survive a double. */
const SHORT_NUMBER = /-?[\d.]{1,15}(?:[eE][+-]?\d{1,2})?(?![\d.eE])/y;
const ANY_NUMBER = /[\d.eE+-]+/y;

/**
 * Parses JSON, unless it would take far more memory than its text: that is LIMIT_EXCEEDED.
 * A number that a double would round stays a LosslessNumber, to be stored exactly or refused.
 * `admit` is first told about how much memory the text and its values will take, and may throw.
 */
export function parseJson(
  text: string,
  allowed: JsonLimits = DEFAULT_LIMITS,
  admit?: (bytes: number) => void,
): unknown {
  const { values, longNumbers } = scanJson(text, allowed);
  admit?.(text.length * BYTES_PER_CHARACTER + values * BYTES_PER_VALUE);
  if (longNumbers.length === 0) return JSON.parse(text);
  // Drawn after the text is fixed, so no value can hold it.
  const marker = randomUUID();
  const pieces = longNumbers.map(
    ([start, end], index) =>
      `${text.slice(longNumbers[index - 1]?.[1] ?? 0, start)}["${marker}","${text.slice(start, end)}"]`,
  );
  return restoreNumbers(JSON.parse(pieces.join('') + text.slice(longNumbers.at(-1)?.[1])), marker);
}

/** Checks the limits in one pass that builds no value, and finds the numbers that a double would round. */
export function scanJson(
  text: string,
  { maxJsonValues, maxNesting }: JsonLimits,
): { values: number; longNumbers: TextRange[] } {
  const longNumbers: TextRange[] = [];
  let depth = 0;
  let values = 0;
  for (let at = 0; at < text.length && values <= maxJsonValues; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) at = endOfString(text, at);
    else if (code === COMMA) values++;
    else if (code === CLOSE_LIST || code === CLOSE_OBJECT) depth--;
    else if (code === OPEN_LIST || code === OPEN_OBJECT) {
      values++;
      if (++depth > maxNesting) throw exceeded('maxNesting', `The request's JSON nests more than ${maxNesting} deep.`);
    } else if (code === MINUS || (code >= (ZERO as number) && code <= (NINE as number))) {
      const end = endOfNumber(text, at, longNumbers);
      // Numbers with no comma between them are not JSON, which the parser will say.
      if (longNumbers.length > values + 1) return { values, longNumbers: [] };
      at = end - 1;
    }
  }
  if (values <= maxJsonValues) return { values, longNumbers };
  const hint = 'Send rows in several requests, or upload them as a file.';
  throw exceeded('maxJsonValues', `The request's JSON has more than ${maxJsonValues} values.`, hint);
}

function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end >= 0; end = text.indexOf('"', end + 1)) {
    let before = end - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((end - before) % 2 === 1) return end;
  }
  return text.length;
}

function endOfNumber(text: string, start: number, longNumbers: TextRange[]): number {
  SHORT_NUMBER.lastIndex = ANY_NUMBER.lastIndex = start;
  if (SHORT_NUMBER.test(text)) return SHORT_NUMBER.lastIndex;
  const digits = ANY_NUMBER.exec(text)?.[0] ?? '';
  if (isNumber(digits) && !isSafeNumber(digits)) longNumbers.push([start, start + digits.length]);
  return start + digits.length;
}

function restoreNumbers(value: unknown, marker: string): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value))
    return value[0] === marker
      ? new LosslessNumber(value[1] as string)
      : value.map((item) => restoreNumbers(item, marker));
  const holder = value as Record<string, unknown>;
  for (const key in holder) holder[key] = restoreNumbers(holder[key], marker);
  return holder;
}
