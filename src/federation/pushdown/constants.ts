import { hasCode } from '../../errors.ts';
import { scalar, type FieldType } from '../../plan/field.ts';
import type { Cell } from '../../plan/values/cell.ts';
import { parseValue } from '../../plan/values/parse.ts';
import type { ConstantNode } from './logical-plan.ts';

export const DAY_MICROS = 86_400_000_000n;

/** The value, unless BigQuery's type cannot hold it exactly. */
export function exactCell(input: unknown, type: FieldType): Cell | undefined {
  try {
    return parseValue(input, { ...scalar(type), mode: 'REQUIRED' }, 'A constant');
  } catch (error) {
    if (hasCode(error, 'BAD_INPUT')) return undefined;
    throw error;
  }
}

export function floorDivide(dividend: bigint, divisor: bigint): bigint {
  return dividend / divisor - (dividend % divisor < 0n ? 1n : 0n);
}

function integerOf({ value }: ConstantNode): bigint {
  return typeof value === 'object' ? (BigInt(value.upper) << 64n) + BigInt(value.lower) : BigInt(value ?? 0);
}

/** Microseconds since 1970 of a date or a timestamp, or since midnight of a time. */
export function microsOf(constant: ConstantNode): bigint {
  return integerOf(constant) * (constant.type.id === 'DATE' ? DAY_MICROS : 1n);
}

export function timeCell(micros: bigint, type: FieldType): Cell | undefined {
  const seconds = floorDivide(micros, 1_000_000n);
  const date = new Date(Number(seconds) * 1000);
  if (Number.isNaN(date.getTime()) || (type === 'TIME' && micros >= DAY_MICROS)) return undefined;
  const text = `${date.toISOString().slice(0, -4)}${String(micros - seconds * 1_000_000n).padStart(6, '0')}`;
  const [day, time] = text.split('T');
  return exactCell(type === 'DATE' ? day : type === 'TIME' ? time : type === 'TIMESTAMP' ? `${text}Z` : text, type);
}

/** One of DuckDB's constants as a value of `type`. Undefined where it has no exact counterpart. */
export function cellOf(constant: ConstantNode, type: FieldType): Cell | undefined {
  const { value, is_null: isNull } = constant;
  if (isNull) return undefined;
  switch (type) {
    case 'BOOL':
      return exactCell(value, type);
    case 'STRING':
      // The upper bound that DuckDB makes of a prefix need not be valid text.
      return String(value).includes('\ufffd') ? undefined : exactCell(value, type);
    case 'FLOAT64':
      return Number.isFinite(Number(value)) ? Number(value) : undefined;
    case 'INT64':
    case 'NUMERIC': {
      const units = integerOf(constant);
      const scale = constant.type.type_info?.scale ?? 0;
      const digits = String(units < 0n ? -units : units).padStart(scale + 1, '0');
      const fraction = digits.slice(digits.length - scale).replace(/0+$/, '');
      return exactCell(
        `${units < 0n ? '-' : ''}${digits.slice(0, digits.length - scale)}${fraction && `.${fraction}`}`,
        type,
      );
    }
    default:
      return timeCell(microsOf(constant), type);
  }
}
