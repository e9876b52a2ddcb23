import { DuckDBTypeId, type DuckDBType } from '@duckdb/node-api';
import { converted, mapType } from '../../../duckdb/native-types.ts';
import { badInput, quoted } from '../../../errors.ts';
import { elementOf, rangeBounds, type Field, type ValueType } from '../../../plan/field.ts';
import { cellText, type Cell } from '../../../plan/values/cell.ts';
import type { ColumnStorage } from '../../../sql/compile-write.ts';
import { fromText } from '../../../sql/duckdb-decode.ts';
import { toText } from '../../../sql/duckdb-encode.ts';
import {
  boundName,
  duckDbType,
  mapList,
  quoteName,
  quoteText,
  structOf,
  unlessNull,
} from '../../../sql/duckdb-types.ts';
import type { DefinedColumn, TableDefinition } from '../structure.ts';
import { checked } from '../../../duckdb/errors.ts';

/** Keeps the names of these lambdas' arguments apart from those of the value inside them. */
const LAMBDA_DEPTH = 70;

/** How values get into a table whose columns, where SQL made them, can have any of DuckDB's types. */
export function storageOf({ columns }: TableDefinition): ColumnStorage {
  const byName = new Map(columns.map((column) => [column.field.name, column]));
  const columnOf = ({ name }: Field): DefinedColumn => byName.get(name) as DefinedColumn;
  return {
    row(alias) {
      if (columns.every(({ convert }) => !convert)) return alias;
      const valueOf = (column: DefinedColumn): string => converted(column, `${alias}.${quoteName(column.field.name)}`);
      return `(${structOf(columns.map((column) => [column.field.name, valueOf(column)]))})`;
    },
    value: (sql, field) => nativeValue(sql, columnOf(field)),
    defaultOf: (field) => `CAST((${columnOf(field).field.defaultValue ?? 'NULL'}) AS ${columnOf(field).typeSql})`,
  };
}

/** A stored value in its column's type. One that would not read back the same stops the statement. */
export function nativeValue(sql: string, column: DefinedColumn): string {
  const { field, native, typeSql } = column;
  if (column.generated) throw badInput(`${quoted(field.name)} is a generated column, which cannot be written.`);
  if (!column.convert) return sql;
  const value = `TRY_CAST(${reshaped(sql, native, LAMBDA_DEPTH)} AS ${typeSql})`;
  const expected = native.typeId === DuckDBTypeId.UUID ? `lower(${sql})` : sql;
  const isKept = `(${converted(column, value)}) IS NOT DISTINCT FROM (${expected})`;
  const problem = `The column ${quoted(field.name)} is DuckDB's ${typeSql.slice(0, 80)}, which cannot hold exactly this`;
  return checked(value, isKept, problem, toText(sql, field));
}

/** A stored value in the nesting of `native`, with leaves that DuckDB can cast to those of `native`. */
function reshaped(sql: string, native: DuckDBType, depth: number): string {
  const { type, convert } = mapType(native);
  if (!convert) return sql;
  const members = (row: string, names: readonly string[], types: readonly DuckDBType[]): string =>
    structOf(
      types.map((member, at) => [
        names[at] as string,
        reshaped(`struct_extract_at(${row}, ${at + 1})`, member, depth + 1),
      ]),
    );
  if (native.typeId === DuckDBTypeId.MAP) {
    const entryOf = (entry: string): string => members(entry, ['key', 'value'], [native.keyType, native.valueType]);
    return `map_from_entries(${mapList(sql, depth, entryOf)})`;
  }
  // A list of lists is held as JSON, which DuckDB casts by itself.
  if (type.type === 'JSON') return sql;
  if (native.typeId === DuckDBTypeId.LIST || native.typeId === DuckDBTypeId.ARRAY)
    return mapList(sql, depth, (element) => reshaped(element, native.valueType, depth + 1));
  if (native.typeId === DuckDBTypeId.STRUCT) return unlessNull(sql, members(sql, native.entryNames, native.entryTypes));
  return type.type === 'BIGNUMERIC' || type.type === 'GEOGRAPHY' ? toText(sql, type) : sql;
}

/** The same for a default, which DuckDB casts itself. */
export function reshapedFor(sql: string, { field, native }: DefinedColumn): string {
  const value = reshaped(sql, native, LAMBDA_DEPTH);
  if (field.mode !== 'REPEATED' || value === sql) return value;
  // A default cannot hold a lambda.
  return native.typeId === DuckDBTypeId.MAP ? `map_from_entries(${sql})` : sql;
}

/** A checked value as SQL, for a column's default, where DuckDB takes neither parameters nor lambdas. */
export function literal(cell: Cell, type: ValueType): string {
  if (cell === null) return `CAST(NULL AS ${duckDbType(type)})`;
  if (type.mode === 'REPEATED') {
    const elements = (cell as readonly Cell[]).map((element) => literal(element, elementOf(type)));
    return `CAST(list_value(${elements.join(', ')}) AS ${duckDbType(type)})`;
  }
  if (typeof cell === 'object') {
    const members = cell as Record<string, Cell>;
    return structOf(
      (type.fields ?? rangeBounds(type)).map((field) => [
        type.type === 'RANGE' ? boundName(field.name) : field.name,
        literal(members[field.name] ?? null, field),
      ]),
    );
  }
  const text = cellText(cell);
  if (type.type === 'BOOL' || (type.type === 'INT64' && /^-?\d+$/.test(text))) return text;
  // A NUL would end the statement's text.
  const string = text.split('\0').map(quoteText).join(' || chr(0) || ');
  return type.type === 'STRING' ? string : fromText(string, type);
}
