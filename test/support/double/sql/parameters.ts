import { invalid } from '../errors.ts';
import { parseScalar, type Cell } from '../values/cells.ts';
import { elementOf, isRepeated, legacyName, membersOf, type Field } from '../values/fields.ts';

export interface Parameter {
  field: Field;
  cell: Cell;
}

/** Each `?` is renamed to this before the evaluator sees it. Positions count from 1. */
export const positionalName = (position: number): string => `__positional_${position}`;

function fieldOf(name: string, type: any): Field {
  if (!type?.type) throw invalid(`Query parameter '${name}' has no type`);
  if (type.type === 'ARRAY') return { ...fieldOf(name, type.arrayType), mode: 'REPEATED' };
  const fields = type.structTypes?.map((member: any) => fieldOf(member.name, member.type));
  return { name, type: legacyName(type.type), fields, rangeElementType: type.rangeElementType };
}

function cellOf(field: Field, value: any): Cell {
  if (isRepeated(field)) return (value?.arrayValues ?? []).map((item: unknown) => cellOf(elementOf(field), item));
  const members = membersOf(field);
  const parts = value?.structValues ?? value?.rangeValue;
  if (members) return parts ? members.map((member) => cellOf(member, parts[member.name])) : null;
  return value?.value == null ? null : parseScalar(field.type, String(value.value), `query parameter '${field.name}'`);
}

/** Reads the `queryParameters` of a REST request. */
export function readParameters(queryParameters: any[] = [], mode = ''): Parameter[] {
  return queryParameters.map(({ name, parameterType, parameterValue }, index) => {
    if (!name && mode.toUpperCase() === 'NAMED') throw invalid('A named query parameter needs a name');
    const field = fieldOf(name || positionalName(index + 1), parameterType);
    return { field, cell: cellOf(field, parameterValue) };
  });
}

export function holdsNullStruct(field: Field, cell: Cell): boolean {
  if (!field.fields) return false;
  if (isRepeated(field)) return cell.some((element: Cell) => holdsNullStruct(elementOf(field), element));
  return cell === null || field.fields.some((member, index) => holdsNullStruct(member, cell[index]));
}
