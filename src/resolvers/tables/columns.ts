import { elementOf, findField, isOrdered, type Field } from '../../plan/field.ts';
import { columnsOf } from '../../plan/rows.ts';
import type { ExposedTable, FlatColumn, TypedColumn, TypedColumns, TypedTable } from './model.ts';
import { Names, structTypeNames } from './names.ts';

// Names are given over all columns, and hidden ones are dropped afterwards, so that each role has the same spellings.

/** Filters use the first three, no enum value can be one of the next, and every object among variables inherits the rest. */
const FORBIDDEN = ['and', 'or', 'not', 'true', 'false', 'null', ...Object.getOwnPropertyNames(Object.prototype)];
const FORBIDDEN_COLUMNS = new Set(FORBIDDEN);
const FORBIDDEN_MEMBERS = new Set([...FORBIDDEN, 'isNull']);
/** Client caches take an object with one of these for an entity, and would merge different groups. */
const FORBIDDEN_IN_GROUPS = new Set(['id', '_id']);

/** `fieldNames` are those of the row's type, and `typeNames` those of the whole schema. */
export function typedColumns(
  exposed: ExposedTable,
  typeName: string,
  fieldNames: Names,
  typeNames: Names,
): TypedColumns {
  const { source } = exposed;
  const styles = new Map(exposed.numbers);
  const stored = source.kind === 'table' ? source.table.fields : [];
  const level = (fields: readonly Field[], holder: string, prefix: string): TypedColumns => {
    const given = fields.map(({ name }) => name);
    const names = prefix
      ? new Names().claimColumns(given, FORBIDDEN_MEMBERS)
      : fieldNames.claimColumns(given, FORBIDDEN_COLUMNS);
    return new Map(
      fields.map((field, index) => {
        const name = names[index] as string;
        const path = prefix + field.name;
        const own =
          field.type === 'STRUCT' && typeNames.claim(`${holder}_${name}`, `${exposed.id}.${path}`, structTypeNames);
        const struct = own ? { typeName: own, members: level(field.fields ?? [], own, `${path}.`) } : undefined;
        return [
          name,
          { name, field, style: styles.get(path), isStored: prefix !== '' || index < stored.length, struct },
        ];
      }),
    );
  };
  return level(columnsOf(exposed).fields, typeName, '');
}

/** The columns that are among `fields`, at any depth. */
export function visibleColumns(columns: TypedColumns, fields: readonly Field[]): TypedColumns {
  const visible = new Map<string, TypedColumn>();
  for (const column of columns.values()) {
    const field = findField(fields, column.field.name);
    if (!field) continue;
    const struct = column.struct && {
      ...column.struct,
      members: visibleColumns(column.struct.members, field.fields ?? []),
    };
    if (struct?.members.size !== 0) visible.set(column.name, { ...column, field, struct });
  }
  return visible;
}

export function flatColumns(all: TypedColumns, visible: TypedColumns): Pick<TypedTable, 'values' | 'lists'> {
  const everything = flattened(all);
  const names = new Names().claimColumns(
    everything.map(({ name }) => name),
    FORBIDDEN_IN_GROUPS,
  );
  const nameOf = new Map(everything.map(({ path }, index) => [path, names[index] as string]));
  const values = new Map<string, FlatColumn>();
  const lists = new Map<string, FlatColumn>();
  for (const column of flattened(visible)) {
    const name = nameOf.get(column.path) as string;
    const isList = column.field.mode === 'REPEATED';
    const field = isList ? elementOf(column.field) : column.field;
    if (isList) lists.set(name, { ...column, name });
    if (isOrdered(field)) values.set(name, { ...column, name, field });
  }
  return { values, lists };
}

/** Each level before those inside it, so that a column keeps its name against a member. */
function flattened(columns: TypedColumns, outer?: FlatColumn): FlatColumn[] {
  const level = [...columns.values()];
  const flat = level.map(({ name, field, style }) => ({
    name: outer ? `${outer.name}_${name}` : name,
    path: outer ? `${outer.path}.${field.name}` : field.name,
    field,
    style,
  }));
  return [...flat, ...level.flatMap(({ struct }, index) => (struct ? flattened(struct.members, flat[index]) : []))];
}
