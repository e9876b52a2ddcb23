import { quoted } from '../../errors.ts';
import { scalar, type ValueType } from '../../plan/field.ts';
import { cellText, ValueError } from '../../plan/values/cell.ts';
import { parseDecimal, parseFloat64, parseInt64 } from '../../plan/values/numbers.ts';

const GROUPED = /^[+-]?[1-9]\d{0,2}(?:([,'’\u00a0\u202f ])\d{3}(?:\1\d{3})*|(?:,\d\d)+,\d{3})(?:\.\d+)?$/;
const BIG = scalar('BIGNUMERIC');
const MAX_PRINTED_DIGITS = 100;

/** A number as people write it, with a point, a leading minus and no grouping. `continental` is 1.234,5. */
export function plainNumber(text: string, continental: boolean): string {
  if (/^-?\d+$/.test(text) || (!continental && /^-?\d+\.\d+$/.test(text))) return text;
  const signed = text.replace(/^−(.+)$|^\((\d.*)\)$|^(\d.*)-$/, '-$1$2$3');
  const pointed = continental ? signed.replace(/[.,]/g, (mark) => (mark === ',' ? '.' : ',')) : signed;
  return GROUPED.test(pointed) ? pointed.replace(/[^-\d.]/g, '') : pointed;
}

/** Whether text that nobody has called a number is one, rather than a code, a phone number or a word. */
export function looksLikeNumber(text: string, plain: string): boolean {
  if (text.includes(' ') || (/[)-]$/.test(text) && !plain.includes('.'))) return false;
  return /^-?(?:(?:0|[1-9]\d*)(?:e[+-]\d+)?|(?:0|[1-9]\d*)?\.\d+(?:e[+-]?\d+)?)$/i.test(plain) || isNonFinite(text);
}

export function isNonFinite(text: string): boolean {
  return /^(?:nan|NaN|[+-]?(?:inf|Inf|Infinity))$/.test(text);
}

/** The one spelling of a plain number in a numeric type. Throws a ValueError if a digit would be lost. */
export function exactNumber(plain: string, type: ValueType): string {
  if (type.type === 'INT64') return parseInt64(/[.e]/i.test(plain) ? (wholeNumber(plain) ?? plain) : plain);
  if (type.type !== 'FLOAT64') return parseDecimal(plain, type);
  const value = parseFloat64(plain);
  if (typeof value === 'string' || survivesAsFloat(plain)) return cellText(value);
  // Programs often print a FLOAT64 with more digits than it needs.
  const digits = significant(plain);
  if (value !== 0 && digits.length <= MAX_PRINTED_DIGITS && significant(value.toPrecision(digits.length)) === digits) {
    return cellText(value);
  }
  throw new ValueError(`${quoted(plain)} has more digits than FLOAT64 holds`, 'Use BIGNUMERIC, or round it first.');
}

/** Whether a number reads back from a FLOAT64 with the digits that it was written with. */
export function survivesAsFloat(plain: string): boolean {
  return (plain.length <= 15 && !/e/i.test(plain)) || significant(String(Number(plain))) === significant(plain);
}

function significant(plain: string): string {
  const digits = plain.replace(/e.*|\D/gi, '');
  return /[1-9](?:\d*[1-9])?/.exec(digits)?.[0] ?? '';
}

function wholeNumber(plain: string): string | undefined {
  try {
    return parseDecimal(plain, { ...BIG, precision: 38 });
  } catch {
    return undefined;
  }
}
