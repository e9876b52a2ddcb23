import { LosslessNumber, parse } from 'lossless-json';
import { messageOf, quoted } from '../../errors.ts';
import { ValueError } from '../../plan/values/cell.ts';

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof LosslessNumber);
}

/** Numbers keep their digits. Throws a ValueError. */
export function parseJson(text: string): unknown {
  try {
    return parse(text);
  } catch (error) {
    const cause = error instanceof RangeError ? 'it is nested too deeply' : messageOf(error).slice(0, 200);
    throw new ValueError(`${quoted(text.slice(0, 200))} is not valid JSON: ${cause}`);
  }
}
