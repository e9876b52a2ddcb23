import { LosslessNumber } from 'lossless-json';
import { badInput, quoted, type GadwallError } from '../../errors.ts';
import { elementOf, findField, rangeBounds, type Field, type FieldType, type ValueType } from '../field.ts';
import { ValueError, type Cell } from './cell.ts';
import { parseGeography } from './geography.ts';
import { parseDecimal, parseFloat64, parseInt64 } from './numbers.ts';
import { parseDate, parseDatetime, parseInterval, parseTime, parseTimestamp } from './times.ts';

const PARSERS: Record<FieldType, (input: unknown, type: ValueType) => Cell> = {
  BOOL: parseBool,
  INT64: parseInt64,
  FLOAT64: parseFloat64,
  NUMERIC: parseDecimal,
  BIGNUMERIC: parseDecimal,
  STRING: parseString,
  BYTES: parseBytes,
  DATE: parseDate,
  TIME: parseTime,
  DATETIME: parseDatetime,
  TIMESTAMP: parseTimestamp,
  INTERVAL: parseInterval,
  RANGE: parseRange,
  GEOGRAPHY: parseGeography,
  JSON: jsonText,
  STRUCT: (input, type) => parseMembers(input, type.fields ?? []),
  UNKNOWN: () => {
    throw new ValueError('its type is one that Gadwall does not know');
  },
};

/** Checks a client's value against its type and gives its one spelling. `subject` names it in messages. */
export function parseValue(input: unknown, type: ValueType, subject: string): Cell {
  try {
    return parseCell(input, type);
  } catch (error) {
    throw error instanceof ValueError ? inputError(error, subject) : error;
  }
}

export function inputError(valueError: ValueError, subject: string): GadwallError {
  const path = valueError.path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`)).join('');
  return badInput(`${subject}${path && ` at ${path.replace(/^\./, '')}`}: ${valueError.message}.`, valueError.hint);
}

/** Throws a ValueError. */
export function parseCell(input: unknown, type: ValueType): Cell {
  if (input === null || input === undefined) {
    if (type.mode === 'REQUIRED') throw new ValueError('a value is required');
    return type.mode === 'REPEATED' ? [] : null;
  }
  if (type.mode !== 'REPEATED') return PARSERS[type.type](input, type);
  if (!Array.isArray(input)) throw new ValueError(`${quoted(input)} is not a list`);
  const element: ValueType = { ...elementOf(type), mode: 'REQUIRED' };
  return input.map((item, index) => parseWithin(index, item, element));
}

function parseWithin(step: string | number, input: unknown, type: ValueType): Cell {
  try {
    return parseCell(input, type);
  } catch (error) {
    if (error instanceof ValueError) error.path.unshift(step);
    throw error;
  }
}

function parseMembers(input: unknown, fields: readonly Field[]): Record<string, Cell> {
  if (typeof input !== 'object' || input === null || Array.isArray(input) || input instanceof LosslessNumber) {
    throw new ValueError(`${quoted(input)} is not an object`);
  }
  const given = new Map<Field, unknown>();
  for (const [name, value] of Object.entries(input)) {
    const field = findField(fields, name);
    if (!field) throw new ValueError(`there is no field ${quoted(name)}`);
    if (given.has(field)) throw new ValueError(`the field ${quoted(field.name)} is given twice`);
    given.set(field, value);
  }
  return Object.fromEntries(fields.map((field) => [field.name, parseWithin(field.name, given.get(field), field)]));
}

function parseRange(input: unknown, type: ValueType): Cell {
  const range = parseMembers(input, rangeBounds(type));
  if (range.start && range.end && range.start >= range.end) throw new ValueError('a range must start before it ends');
  return range;
}

function parseBool(input: unknown): boolean {
  if (typeof input === 'boolean') return input;
  if (typeof input === 'string' && /^(?:true|false)$/i.test(input)) return input.length === 4;
  throw new ValueError(`${quoted(input)} is not a BOOL`, 'Give true or false.');
}

function parseString(input: unknown): string {
  if (typeof input !== 'string') throw new ValueError(`${quoted(input)} is not a string`, 'Put it in quotes.');
  if (!input.isWellFormed()) throw new ValueError(`${quoted(input)} holds half of a surrogate pair`);
  return input;
}

function parseBytes(input: unknown): string {
  if (typeof input === 'string') {
    // Node's decoder skips what it cannot read, so only a round trip shows that nothing was lost.
    const bytes = Buffer.from(input, 'base64');
    const standard = bytes.toString('base64');
    if ([standard, standard.replace(/==?$/, ''), bytes.toString('base64url')].includes(input)) return standard;
  }
  throw new ValueError(`${quoted(input)} is not base64`, 'BYTES are written in base64.');
}

/** JSON text in which long numbers keep their digits. */
function jsonText(input: unknown): string {
  if (input instanceof LosslessNumber || typeof input === 'bigint') return String(input);
  if (Array.isArray(input)) return `[${input.map(jsonText).join(',')}]`;
  if (typeof input !== 'object' || input === null || input instanceof Date) return JSON.stringify(input ?? null);
  const members = Object.entries(input).filter(([, value]) => value !== undefined);
  return `{${members.map(([key, value]) => `${JSON.stringify(key)}:${jsonText(value)}`).join(',')}}`;
}
