import { BOOLEAN, LIST, STRUCT } from '@duckdb/node-api';
import duckdb from '@duckdb/node-bindings';
import { DataType, type Data, type Field as ArrowField } from 'apache-arrow';
import { badInput, GadwallError, quoted } from '../../errors.ts';
import { elementOf, rangeBounds, typeName, type Field, type ValueType } from '../../plan/field.ts';
import { toText } from '../../sql/duckdb-encode.ts';
import { boundName, duckDbType, mapList, memberOf, structOf, unlessNull } from '../../sql/duckdb-types.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { importScalar, type Import } from './import-scalars.ts';
import { decimalDigits, elementOfArrow, namedMembers, typeOfArrow } from './schema.ts';
import { checkIntact, copyInto, fillVector, markNulls, offsetsOf, validityBytes, type Fill } from './vectors.ts';

/** Only the Null type takes less than a bit for each value. */
const MAX_ELEMENTS_WITHOUT_BYTES = 2 ** 22;

/** An import for each of `fields`. Each is filled from the batch or struct that holds `sources`. */
export function importMembers(sources: readonly ArrowField[], fields: readonly Field[], depth: number = 0): Import[] {
  const positions = new Map(namedMembers(sources).map(({ name }, index) => [name.toLowerCase(), index]));
  return fields.map((field) => {
    const position = positions.get(field.name.toLowerCase());
    if (position === undefined) throw schemaMismatch(`The data has no column ${quoted(field.name)}.`);
    const member = importColumn(sources[position] as ArrowField, field, depth);
    const fill: Fill = (vector, holder, validity) => {
      try {
        fillVector(vector, rowsOf(holder.children[position] as Data, 0, holder.length), member.fill, validity);
      } catch (error) {
        if (error instanceof ValueError) throw badInput(`Column ${quoted(field.name)}: ${error.message}.`, error.hint);
        throw error;
      }
    };
    return { ...member, fill };
  });
}

export function schemaMismatch(message: string): GadwallError {
  return new GadwallError('ABORTED', message, { hint: 'The schema may have changed. Try again.', staleMetadata: true });
}

export function storedSql({ convert }: Import, sql: string): string {
  return convert ? convert(sql) : sql;
}

function importColumn(source: ArrowField, target: ValueType, depth: number): Import {
  if (DataType.isNull(source.type)) {
    return {
      native: BOOLEAN,
      fill: (vector, { length }) => markNulls(vector, new Uint8Array(validityBytes(length))),
      convert: () => `CAST(NULL AS ${duckDbType(target)})`,
    };
  }
  const element = elementOfArrow(source);
  if (target.mode === 'REPEATED') {
    if (element) return importList(importColumn(element, elementOf(target), depth + 1), depth);
  } else if (DataType.isStruct(source.type) && (target.type === 'STRUCT' || target.type === 'RANGE')) {
    return importStruct(source.type.children, target, depth);
  }

  const actual = typeOfArrow(source);
  if (target.mode !== 'REPEATED') {
    if (target.type === 'UNKNOWN' || (element && target.type === 'JSON')) {
      const inner = importColumn(source, actual, depth);
      const text = (sql: string): string => `CAST(${toText(storedSql(inner, sql), actual)} AS ${duckDbType(target)})`;
      return { ...inner, convert: (sql) => unlessNull(sql, text(sql)) };
    }
    if (!element && canHold(target, actual)) return importScalar(source.type, target);
  }
  throw schemaMismatch(
    `Column ${quoted(source.name)} should be ${describe(target)}, but the data has ${describe(actual)}.`,
  );
}

function canHold(target: ValueType, actual: ValueType): boolean {
  if (actual.type === 'STRING') return ['STRING', 'JSON', 'GEOGRAPHY'].includes(target.type);
  if (actual.type !== 'NUMERIC' && actual.type !== 'BIGNUMERIC') return actual.type === target.type;
  const [room, needed] = [decimalDigits(target), decimalDigits(actual)];
  const fits = needed.scale <= room.scale && needed.precision - needed.scale <= room.precision - room.scale;
  // BigQuery may send a narrow BIGNUMERIC in 128 bits.
  return fits && (actual.type === target.type || (target.type === 'BIGNUMERIC' && actual.precision !== undefined));
}

function describe(type: ValueType): string {
  return typeName(type) + (type.precision === undefined ? '' : `(${type.precision}, ${type.scale ?? 0})`);
}

function importStruct(sources: readonly ArrowField[], target: ValueType, depth: number): Import {
  const fields = target.fields ?? rangeBounds(target);
  const members = importMembers(sources, fields, depth);
  const names = fields.map(({ name }) => (target.type === 'RANGE' ? boundName(name) : name));
  const rebuilt = (sql: string): string =>
    structOf(members.map((member, index) => [names[index] as string, storedSql(member, memberOf(sql, `c${index}`))]));
  return {
    native: STRUCT(Object.fromEntries(members.map(({ native }, index) => [`c${index}`, native]))),
    fill: (vector, data, validity) =>
      members.forEach(({ fill }, index) => fill(duckdb.struct_vector_get_child(vector, index), data, validity)),
    convert: (sql) => unlessNull(sql, rebuilt(sql)),
  };
}

function importList(element: Import, depth: number): Import {
  const fill: Fill = (vector, data) => {
    const elements = data.children[0] as Data;
    const offsets = data.valueOffsets
      ? offsetsOf(data, elements.length)
      : Float64Array.from({ length: data.length + 1 }, (_, row) => row * data.stride);
    const first = offsets[0] as number;
    const wanted = rowsOf(elements, first, (offsets[data.length] as number) - first);
    checkIntact(wanted.length <= wanted.byteLength * 8 + MAX_ELEMENTS_WITHOUT_BYTES);
    // DuckDB's list is a 64-bit start and a 64-bit length.
    const entries = new Uint32Array(data.length * 4);
    for (let row = 0; row < data.length; row++) {
      entries[row * 4] = (offsets[row] as number) - first;
      entries[row * 4 + 2] = (offsets[row + 1] as number) - (offsets[row] as number);
    }
    copyInto(vector, entries);
    duckdb.list_vector_reserve(vector, wanted.length);
    duckdb.list_vector_set_size(vector, wanted.length);
    fillVector(duckdb.list_vector_get_child(vector), wanted, element.fill);
  };
  const { convert } = element;
  return { native: LIST(element.native), fill, convert: convert && ((sql) => mapList(sql, depth, convert)) };
}

function rowsOf(data: Data, start: number, count: number): Data {
  checkIntact(start + count <= data.length);
  return count === data.length ? data : data.slice(start, count);
}
