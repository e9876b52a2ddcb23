import { LosslessNumber } from 'lossless-json';
import { quoted } from '../../errors.ts';
import type { ValueType } from '../field.ts';
import { ValueError } from './cell.ts';

const DECIMAL = /^([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:[eE]([+-]?\d{1,4}))?$/;
const MAX_NUMBER_LENGTH = 400;
const SEND_AS_STRING = 'Send it as a string, which keeps every digit.';

/** How many digits a NUMERIC or BIGNUMERIC holds before and after the point. */
export function digitsOf({ type, precision, scale = 0 }: ValueType): [whole: number, fraction: number] {
  if (precision !== undefined) return [precision - scale, scale];
  return type === 'NUMERIC' ? [29, 9] : [38, 38];
}

export function parseInt64(input: unknown): string {
  if (Number.isSafeInteger(input)) return String(input);
  if (typeof input === 'string' && /^(?:0|-?[1-9]\d{0,17})$/.test(input)) return input;
  if (typeof input === 'bigint' || (typeof input === 'string' && /^[+-]?\d{1,40}$/.test(input))) {
    const value = BigInt(input);
    if (BigInt.asIntN(64, value) !== value) throw new ValueError(`${quoted(input)} is outside the range of INT64`);
    return String(value);
  }
  if (Number.isInteger(input instanceof LosslessNumber ? Number(input.value) : input)) {
    throw new ValueError(`${quoted(input)} has more digits than a JSON number holds exactly`, SEND_AS_STRING);
  }
  throw new ValueError(`${quoted(input)} is not an INT64`, 'Give a whole number.');
}

const NON_FINITE = new Map([
  ['nan', 'NaN'],
  ...['inf', '+inf', 'infinity', '+infinity'].map((text) => [text, 'Infinity'] as const),
  ...['-inf', '-infinity'].map((text) => [text, '-Infinity'] as const),
]);

export function parseFloat64(input: unknown): number | string {
  if (typeof input === 'number') return Number.isFinite(input) ? input : String(input);
  const text = numberText(input);
  const nonFinite = NON_FINITE.get(text.toLowerCase());
  if (nonFinite) return nonFinite;
  if (!DECIMAL.test(text)) {
    throw new ValueError(`${quoted(input)} is not a FLOAT64`, 'Give a number, "NaN", "Infinity" or "-Infinity".');
  }
  const value = Number(text);
  if (!Number.isFinite(value)) throw new ValueError(`${quoted(input)} is outside the range of FLOAT64`);
  return value;
}

function numberText(input: unknown): string {
  const isNumeric = ['string', 'number', 'bigint'].includes(typeof input) || input instanceof LosslessNumber;
  const text = isNumeric ? String(input) : '';
  return text.length > MAX_NUMBER_LENGTH ? '' : text;
}

/** For NUMERIC and BIGNUMERIC, within the type's precision and scale where it declares them. */
export function parseDecimal(input: unknown, type: ValueType): string {
  if (typeof input === 'number' && Number.isInteger(input) && !Number.isSafeInteger(input)) {
    throw new ValueError(`${quoted(input)} has more digits than a JSON number holds exactly`, SEND_AS_STRING);
  }
  const match = DECIMAL.exec(numberText(input));
  if (!match) throw new ValueError(`${quoted(input)} is not a ${type.type}`, 'Give a decimal number, such as "12.5".');
  const [, sign, before = '', after = '', exponent = '0'] = match;
  const point = before.length + Number(exponent);
  const digits = '0'.repeat(Math.max(0, -point)) + (before + after).padEnd(point, '0');
  const whole = digits.slice(0, Math.max(0, point)).replace(/^0+/, '');
  const fraction = withoutTrailingZeros(digits.slice(Math.max(0, point)));

  const isBig = type.type === 'BIGNUMERIC';
  const scale = type.precision === undefined ? (isBig ? 38 : 9) : (type.scale ?? 0);
  const wholeDigits = type.precision === undefined ? (isBig ? 39 : 29) : type.precision - scale;
  const name = type.precision === undefined ? type.type : `${type.type}(${type.precision}, ${scale})`;
  if (fraction.length > scale) {
    throw new ValueError(`${quoted(input)} has more than the ${scale} fraction digits of ${name}`, 'Round it first.');
  }
  const negative = sign === '-' && (whole !== '' || fraction !== '') ? '-' : '';
  if (
    whole.length > wholeDigits ||
    (whole.length === 39 && !fits256Bits(negative + whole + fraction.padEnd(38, '0')))
  ) {
    throw new ValueError(`${quoted(input)} is outside the range of ${name}`);
  }
  return `${negative}${whole || '0'}${fraction && '.'}${fraction}`;
}

function withoutTrailingZeros(digits: string): string {
  let end = digits.length;
  while (digits[end - 1] === '0') end--;
  return digits.slice(0, end);
}

function fits256Bits(units: string): boolean {
  return BigInt.asIntN(256, BigInt(units)) === BigInt(units);
}
