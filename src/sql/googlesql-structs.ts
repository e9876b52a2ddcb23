import { elementOf, type ValueType } from '../plan/field.ts';
import type { Cell } from '../plan/values/cell.ts';
import type { Bind } from './dialect.ts';
import { googleSql } from './googlesql.ts';

/** Another form for some values of one type, and SQL that turns it back. */
interface Encoding {
  readonly type: ValueType;
  encode(cell: Cell): Cell;
  decode(sql: string): string;
}

/**
 * Binds a value that may hold NULL structs or ranges, for which BigQuery documents no parameter. Wherever one occurs,
 * the parameter has a list of one element or none instead.
 */
export function bindWithNullStructs(value: Cell, type: ValueType, bind: Bind): string {
  const encoding = encodingOf([value], type, 1);
  return encoding ? encoding.decode(bind(encoding.encode(value), encoding.type)) : bind(value, type);
}

/** Undefined where the cells can go as they are. */
function encodingOf(cells: readonly Cell[], type: ValueType, depth: number): Encoding | undefined {
  if (type.type !== 'STRUCT' && type.type !== 'RANGE') return undefined;
  const present = cells.filter((cell) => cell !== null);
  if (type.mode === 'REPEATED') {
    const element = membersEncoding((present as Cell[][]).flat(), elementOf(type), depth + 1);
    return (
      element && {
        type: { ...element.type, mode: 'REPEATED' },
        encode: (cell) => ((cell ?? []) as Cell[]).map(element.encode),
        decode: (sql) => googleSql.mapList(sql, depth, element.decode),
      }
    );
  }
  const inner = membersEncoding(present, type, depth + 1);
  if (present.length === cells.length) return inner;
  return {
    type: { ...(inner?.type ?? type), mode: 'REPEATED' },
    encode: (cell) => (cell === null ? [] : [inner ? inner.encode(cell) : cell]),
    decode: (sql) => `${inner ? googleSql.mapList(sql, depth, inner.decode) : sql}[SAFE_OFFSET(0)]`,
  };
}

function membersEncoding(structs: readonly Cell[], type: ValueType, depth: number): Encoding | undefined {
  const memberOf = (struct: Cell, name: string): Cell => (struct as Record<string, Cell>)[name] ?? null;
  const members = (type.fields ?? []).map((field) => ({
    field,
    encoding: encodingOf(
      structs.map((struct) => memberOf(struct, field.name)),
      field,
      depth,
    ),
  }));
  if (members.every(({ encoding }) => !encoding)) return undefined;
  return {
    type: { ...type, fields: members.map(({ field, encoding }) => ({ ...field, ...encoding?.type })) },
    encode: (struct) =>
      Object.fromEntries(
        members.map(({ field: { name }, encoding }) => [
          name,
          encoding ? encoding.encode(memberOf(struct, name)) : memberOf(struct, name),
        ]),
      ),
    decode: (sql) =>
      googleSql.struct(
        members.map(({ field, encoding }) => {
          const member = googleSql.member(sql, type, field);
          return [field.name, encoding ? encoding.decode(member) : member];
        }),
      ),
  };
}
