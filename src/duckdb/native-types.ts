import { DuckDBTypeId, type DuckDBType } from '@duckdb/node-api';
import { distinctNames, scalar, type Field, type FieldType, type ValueType } from '../plan/field.ts';
import { fromText } from '../sql/duckdb-decode.ts';
import { toJson, trimmedDecimal } from '../sql/duckdb-encode.ts';
import { jsonByLevels, type DeferList, type Placed } from '../sql/duckdb-nested-json.ts';
import { boundName, duckDbType, mapList, structOf, UNITS, unlessNull, WKT } from '../sql/duckdb-types.ts';
import type { NativeColumn } from './session.ts';

/** The nearest of BigQuery's types to a DuckDB type. */
interface TypeMapping {
  readonly type: ValueType;
  /** Converts a native value to the stored form of `type`. Absent where it is in that form already. */
  readonly convert?: (sql: string) => string;
  /** `convert` is one cast, so a list or struct of such values needs only one too. */
  readonly isCast?: boolean;
  /** For a list of lists, the mapping of those inside it. */
  readonly inner?: TypeMapping;
}

export interface MappedColumn extends TypeMapping {
  readonly field: Field;
}

const Id = DuckDBTypeId;

const STORED = new Map<DuckDBTypeId, FieldType>([
  [Id.BOOLEAN, 'BOOL'],
  [Id.BIGINT, 'INT64'],
  [Id.DOUBLE, 'FLOAT64'],
  [Id.BLOB, 'BYTES'],
  [Id.DATE, 'DATE'],
  [Id.TIME, 'TIME'],
  [Id.TIMESTAMP, 'DATETIME'],
  [Id.TIMESTAMP_TZ, 'TIMESTAMP'],
  [Id.INTERVAL, 'INTERVAL'],
]);

const CAST = new Map<DuckDBTypeId, FieldType>([
  ...[Id.TINYINT, Id.SMALLINT, Id.INTEGER, Id.UTINYINT, Id.USMALLINT, Id.UINTEGER, Id.SQLNULL].map(
    (id) => [id, 'INT64'] as const,
  ),
  ...[Id.TIMESTAMP_S, Id.TIMESTAMP_MS, Id.TIMESTAMP_NS].map((id) => [id, 'DATETIME'] as const),
  [Id.UBIGINT, 'NUMERIC'],
  [Id.FLOAT, 'FLOAT64'],
  [Id.TIME_NS, 'TIME'],
  [Id.VARIANT, 'JSON'],
]);

/** Fields with distinct names for the columns of a DuckDB table or result. */
export function mapColumns(columns: readonly NativeColumn[], depth: number = 0): MappedColumn[] {
  const names = distinctNames(columns.map(({ name }, index) => name || `_field_${index + 1}`));
  return columns.map((column, index) => {
    const mapping = mapType(column.type, depth);
    return { ...mapping, field: { name: names[index] as string, ...mapping.type } };
  });
}

export function converted({ convert }: TypeMapping, sql: string): string {
  return convert ? convert(sql) : sql;
}

export function mapType(native: DuckDBType, depth: number = 0): TypeMapping {
  const stored = STORED.get(native.typeId);
  if (stored) return { type: scalar(stored) };
  switch (native.typeId) {
    case Id.VARCHAR:
      return { type: scalar(native.alias === 'JSON' ? 'JSON' : 'STRING') };
    case Id.DECIMAL:
      return mapDecimal(native.width, native.scale);
    case Id.HUGEINT:
      return mapDecimal(38, 0);
    case Id.UHUGEINT:
    case Id.BIGNUM:
      return viaText(scalar('BIGNUMERIC'), (text) => text);
    case Id.GEOMETRY:
      // BigQuery puts no space before the bracket.
      return viaText(scalar('GEOGRAPHY'), (text) => String.raw`regexp_replace(${text}, '([A-Z]) \(', '\1(', 'g')`);
    case Id.LIST:
    case Id.ARRAY:
      return mapListOf(mapType(native.valueType, depth + 1), depth, native.typeId === Id.ARRAY);
    case Id.MAP: {
      const entry = mapStruct(
        [
          { name: 'key', type: native.keyType },
          { name: 'value', type: native.valueType },
        ],
        depth + 1,
      );
      const entries = mapListOf(entry, depth, false);
      return { type: entries.type, convert: (sql) => converted(entries, `map_entries(${sql})`) };
    }
    case Id.STRUCT:
      if (native.entryCount === 0) return cast('JSON');
      return mapStruct(
        native.entryNames.map((name, index) => ({ name, type: native.entryTypes[index] as DuckDBType })),
        depth,
      );
    default:
      return cast(CAST.get(native.typeId) ?? 'STRING');
  }
}

function cast(to: FieldType): TypeMapping {
  return castTo(scalar(to));
}

function castTo(type: ValueType): TypeMapping {
  return { type, isCast: true, convert: (sql) => `CAST(${sql} AS ${duckDbType(type)})` };
}

function viaText(type: ValueType, respell: (text: string) => string): TypeMapping {
  return { type, convert: (sql) => fromText(respell(`CAST(${sql} AS VARCHAR)`), type) };
}

function mapDecimal(precision: number, scale: number): TypeMapping {
  if (precision === 38 && scale === 9) return { type: scalar('NUMERIC') };
  if (scale <= 9 && precision - scale <= 29) return { type: { ...scalar('NUMERIC'), precision, scale } };
  // DuckDB leaves out the zero before the point where a type has no room for whole digits.
  const withZero = (text: string): string => String.raw`regexp_replace(${text}, '^(-?)\.', '\10.')`;
  const type = { ...scalar('BIGNUMERIC'), precision, scale };
  return viaText(type, (text) => (scale === 0 ? text : trimmedDecimal(scale === precision ? withZero(text) : text)));
}

function mapListOf(element: TypeMapping, depth: number, fixedSize: boolean): TypeMapping {
  if (element.type.mode === 'REPEATED') {
    // BigQuery has no lists of lists. As JSON, the inner ones keep their nesting.
    const json = (sql: string): string =>
      unlessNull(
        sql,
        `CAST(${jsonByLevels(sql, depth + 1, (value, defer) => listJson(value, element, depth + 2, defer))} AS JSON)`,
      );
    return { type: { type: 'JSON', mode: 'REPEATED' }, inner: element, convert: (sql) => mapList(sql, depth, json) };
  }
  const type: ValueType = { ...element.type, mode: 'REPEATED' };
  if (!element.convert && !fixedSize) return { type };
  if (!element.convert || element.isCast) return castTo(type);
  return { type, convert: (sql) => mapList(sql, depth, (item) => converted(element, item)) };
}

function listJson(list: Placed, mapping: TypeMapping, depth: number, defer: DeferList): string {
  const { inner, type } = mapping;
  const json = inner
    ? defer(list, (item) => listJson(item, inner, depth, defer))
    : toJson(converted(mapping, list.sql), type, undefined, depth);
  return `coalesce(${unlessNull(list.sql, json)}, 'null')`;
}

function mapStruct(entries: readonly NativeColumn[], depth: number): TypeMapping {
  const members = mapColumns(entries, depth);
  const [first] = members;
  if (first?.field.name === UNITS) return { type: scalar('BIGNUMERIC') };
  if (first?.field.name === WKT) return { type: scalar('GEOGRAPHY') };
  if (first?.field.name === boundName('start')) return { type: { ...scalar('RANGE'), rangeOf: first.type.type } };

  const type = { ...scalar('STRUCT'), fields: members.map(({ field }) => field) };
  if (members.every(({ field }, index) => field.name === entries[index]?.name)) {
    if (members.every(({ convert }) => !convert)) return { type };
    if (members.every(({ convert, isCast }) => !convert || isCast)) return castTo(type);
  }
  const rebuilt = (sql: string): string =>
    structOf(
      members.map((member, index) => [member.field.name, converted(member, `struct_extract_at(${sql}, ${index + 1})`)]),
    );
  return { type, convert: (sql) => unlessNull(sql, rebuilt(sql)) };
}
