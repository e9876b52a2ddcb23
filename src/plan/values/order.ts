import type { FieldType, ValueType } from '../field.ts';
import type { Cell } from './cell.ts';

/** Below, at or above 0. Neither cell is null. */
export type CellOrder = (a: Cell, b: Cell) => number;

const MAX_SCALE = 38;

const sign = <T>(a: T, b: T): number => (a < b ? -1 : a > b ? 1 : 0);

function unitsOf(decimal: Cell): bigint {
  const [whole, fraction = ''] = (decimal as string).split('.');
  return BigInt(whole + fraction.padEnd(MAX_SCALE, '0'));
}

const byUnits: CellOrder = (a, b) => sign(unitsOf(a), unitsOf(b));

const byBytes =
  (encoding: BufferEncoding): CellOrder =>
  (a, b) =>
    a === b ? 0 : Buffer.compare(Buffer.from(a as string, encoding), Buffer.from(b as string, encoding));

const ORDERS: Partial<Record<FieldType, CellOrder>> = {
  // Rounding keeps the order, so only numbers that round alike need all their digits.
  INT64: (a, b) => (a === b ? 0 : Number(a) - Number(b) || byUnits(a, b)),
  NUMERIC: byUnits,
  STRING: byBytes('utf8'),
  BYTES: byBytes('base64'),
  BOOL: sign,
  // Their one spelling sorts as their values do.
  DATE: sign,
  TIME: sign,
  DATETIME: sign,
  TIMESTAMP: sign,
};

/** How both engines sort a type with no collation. Undefined for one whose equal values can be spelled differently. */
export function cellOrderOf({ type, mode }: ValueType): CellOrder | undefined {
  return mode === 'REPEATED' ? undefined : ORDERS[type];
}
