import { ValueError } from '../../plan/values/cell.ts';

// Arrow's decimal is a little-endian two's complement integer, in units of 10^-scale.

const ZERO = '0'.charCodeAt(0);

/** The one spelling of the decimal in `count` 32-bit words from `start`. */
export function decimalText(words: Int32Array | Uint32Array, start: number, count: number, scale: number): string {
  let units = 0n;
  for (let at = start + count - 1; at >= start; at--) units = (units << 32n) | BigInt((words[at] as number) >>> 0);
  units = BigInt.asIntN(count * 32, units);
  const digits = String(units < 0n ? -units : units).padStart(scale + 1, '0');
  const point = digits.length - scale;
  let end = digits.length;
  while (end > point && digits.charCodeAt(end - 1) === ZERO) end--;
  return `${units < 0n ? '-' : ''}${digits.slice(0, point)}${end > point ? `.${digits.slice(point, end)}` : ''}`;
}

/** Writes a decimal's text, which has no more than `scale` fraction digits, as four 64-bit words from `start`. */
export function writeDecimal256(text: string, scale: number, longs: BigUint64Array, start: number): void {
  const [whole = '', fraction = ''] = text.split('.');
  let units = BigInt(whole + fraction.padEnd(scale, '0'));
  if (BigInt.asIntN(256, units) !== units)
    throw new ValueError('a number is outside the range of BIGNUMERIC', 'Cast it to text.');
  for (let at = start; at < start + 4; at++, units >>= 64n) longs[at] = units;
}
