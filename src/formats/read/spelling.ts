import { LosslessNumber } from 'lossless-json';
import { quoted } from '../../errors.ts';
import type { FieldType, ValueType } from '../../plan/field.ts';
import { cellText, ValueError } from '../../plan/values/cell.ts';
import { parseGeography } from '../../plan/values/geography.ts';
import { parseCell } from '../../plan/values/parse.ts';
import { exactNumber, plainNumber } from './numbers.ts';
import type { RecordSource } from './source.ts';
import { isTimeType, plainInterval, type Times } from './times.ts';

/** What all the columns of one file share. */
export interface Spelling extends Pick<RecordSource, 'kind' | 'delimiter'> {
  readonly times: Times;
  readonly ignoreUnknown: boolean;
}

export const NUMBER_TYPES: readonly FieldType[] = ['INT64', 'FLOAT64', 'NUMERIC', 'BIGNUMERIC'];

/**
 * The text that `fromText` takes for a scalar. `continental` reads 1.234,5 and 31/01/2024 rather than
 * 1,234.5 and 01/31/2024. Throws a ValueError.
 */
export function readScalar(value: unknown, type: ValueType, continental: boolean, times: Times): string {
  if (type.type === 'GEOGRAPHY') return parseGeography(value);
  const isNumber = value instanceof LosslessNumber;
  if (typeof value === 'object' && !isNumber) throw new ValueError(`${quoted(value)} is not a single ${type.type}`);
  const text = String(value);
  try {
    if (isTimeType(type.type)) return times.read(text, type.type, continental, false);
    if (NUMBER_TYPES.includes(type.type)) return exactNumber(isNumber ? text : plainNumber(text, continental), type);
    return cellText(parseCell(respelled(text, type.type), type));
  } catch (error) {
    // Name the value as the file has it, not as it was respelled.
    if (error instanceof ValueError)
      error.message = error.message.replace(/^"(?:[^"\\]|\\.){0,118}"/, () => quoted(text));
    throw error;
  }
}

function respelled(text: string, type: FieldType): string {
  switch (type) {
    case 'BOOL':
      return /^(?:t|y|yes|1)$/i.test(text) ? 'true' : /^(?:f|n|no|0)$/i.test(text) ? 'false' : text;
    case 'BYTES':
      return text.replace(/\s+/g, '');
    case 'INTERVAL':
      return plainInterval(text);
    default:
      return text;
  }
}

/** A range's bounds, where it is written as BigQuery does: [2024-01-01, UNBOUNDED). */
export function rangeOfText(text: string): Record<string, string | null> | undefined {
  const bounds = /^\[([^,]*),([^,]*)\)$/.exec(text)?.slice(1);
  const [start = null, end = null] = (bounds ?? []).map((bound) =>
    /^\s*(?:unbounded|null)\s*$/i.test(bound) ? null : bound,
  );
  return bounds && { start, end };
}
