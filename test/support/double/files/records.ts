import { isLosslessNumber, stringify } from 'lossless-json';
import { invalid } from '../errors.ts';
import { parseScalar, type Cell } from '../values/cells.ts';
import { elementOf, indexOfField, isRepeated, membersOf, type Field } from '../values/fields.ts';

/** A file's own or detected schema, and its records. Reading one throws if it is bad. */
export interface Contents {
  fields: Field[];
  records: (() => Record<string, unknown>)[];
}

/** The first of the allowed types that holds a decimal, or else the widest of them. */
export function decimalType(precision: number, scale: number, { decimalTargetTypes: allowed = ['NUMERIC'] }: any) {
  const fits = {
    NUMERIC: scale <= 9 && precision - scale <= 29,
    BIGNUMERIC: scale <= 38 && precision - scale <= 38,
    STRING: true,
  };
  const types = Object.entries(fits).filter(([type]) => allowed.includes(type));
  return (types.find(([, holds]) => holds) ?? types.at(-1)!)[0];
}

/** How a load reads its records. */
interface Reading {
  ignoreUnknownValues?: boolean;
  sourceFormat?: string;
}

function cellOf(field: Field, value: any, load: Reading): Cell {
  if (value == null && field.mode === 'REQUIRED') throw invalid(`Missing required field: ${field.name}.`);
  if (value == null) return isRepeated(field) ? [] : null;
  if (isRepeated(field)) {
    if (!Array.isArray(value)) throw invalid(`Repeated field must be imported as a JSON array. Field: ${field.name}.`);
    return value.map((item) => cellOf(elementOf(field), item, load));
  }
  if (field.type === 'JSON') return parseScalar('JSON', stringify(value)!, `field ${field.name}`);
  const members = membersOf(field);
  const isNested = typeof value === 'object' && !isLosslessNumber(value);
  if (isNested !== Boolean(members) || Array.isArray(value))
    throw invalid(`Field ${field.name} is not nested as given`);
  // Base64 in a file may be wrapped into lines.
  const text = field.type === 'BYTES' ? String(value).replace(/\s/g, '') : String(value);
  if (field.type === 'INTERVAL' && load.sourceFormat === 'NEWLINE_DELIMITED_JSON' && !text.startsWith('P'))
    throw invalid(`Could not parse '${text}' as an ISO 8601 INTERVAL. Field: ${field.name}.`);
  return members ? rowOf(members, value, load) : parseScalar(field.type, text, `field ${field.name}`);
}

export function rowOf(fields: Field[], record: Record<string, unknown>, load: Reading): Cell[] {
  const values: unknown[] = [];
  for (const [name, value] of Object.entries(record)) {
    const index = indexOfField(fields, name);
    if (index >= 0) values[index] = value;
    else if (!load.ignoreUnknownValues) throw invalid(`No such field: ${name}.`);
  }
  return fields.map((field, index) => cellOf(field, values[index], load));
}
