import { createHash } from 'node:crypto';
import { elementOf, findField, isOrdered, type Field } from '../../plan/field.ts';
import { columnsOf } from '../../plan/rows.ts';
import type { ExposedTable, FlatColumn, TypedColumn, TypedColumns, TypedTable } from './model.ts';

const GRAPHQL_NAME = /^(?!__)[A-Za-z_]\w*$/;

export function isGraphQLName(name: string): boolean {
  return GRAPHQL_NAME.test(name);
}

/** The nearest GraphQL name: accents go, letters of other scripts become their code points, and the rest becomes _. */
export function spelled(name: string): string {
  if (isGraphQLName(name)) return name;
  const words = name
    .normalize('NFKD')
    .replaceAll(/(?<=[A-Za-z])\p{M}+/gu, '')
    .normalize('NFC')
    .replaceAll('ß', 'ss')
    .replaceAll(/(?!\w)[\p{L}\p{M}\p{N}]/gu, (letter) => `u${letter.codePointAt(0)?.toString(16)}`)
    .split(/[^A-Za-z\d]+/);
  const joined = words.filter(Boolean).join('_') || 'unnamed';
  return /^\d/.test(joined) ? `_${joined}` : joined;
}

export function pascalCase(name: string): string {
  const joined = name.replaceAll(/(?:^|_+)(.?)/g, (_, letter: string) => letter.toUpperCase());
  return /^[A-Z]/.test(joined) ? joined : `_${joined}`;
}

/** Gives out names that differ. */
export class Names {
  readonly #taken: Set<string>;

  constructor(reserved: Iterable<string> = []) {
    this.#taken = new Set(reserved);
  }

  /**
   * `wanted`, if it is free in all its `forms`. If not, it gains a suffix drawn from `owner` alone, so that it does
   * not shift as others come and go.
   */
  claim(wanted: string, owner: string, forms: (name: string) => readonly string[] = (name) => [name]): string {
    let name = wanted;
    let spellings = forms(name);
    for (let length = 6; spellings.some((form) => this.#taken.has(form)); length++) {
      const digest = createHash('sha256').update(owner).digest('hex');
      name = `${wanted.replace(/_$/, '')}_${digest.padEnd(length, '0').slice(0, length)}`;
      spellings = forms(name);
    }
    for (const form of spellings) this.#taken.add(form);
    return name;
  }

  /**
   * A name for each of `given`. Those that may stand as they are do. The others end in _, which keeps them clear of
   * a column that is added later under the plain spelling.
   */
  claimColumns(given: readonly string[], forbidden: ReadonlySet<string>): string[] {
    const kept = given.map((name) =>
      isGraphQLName(name) && !forbidden.has(name) ? this.claim(name, name) : undefined,
    );
    return given.map((name, index) => kept[index] ?? this.claim(`${spelled(name)}_`, name));
  }
}

const ROOT_FIELDS = [
  '*',
  '*_by_key',
  '*_aggregate',
  '*_stream',
  '*_live',
  '*_aggregate_live',
  'insert_*',
  'upsert_*',
  'update_*',
  'delete_*',
];

export function rootFieldNames(name: string): string[] {
  return ROOT_FIELDS.map((pattern) => pattern.replace('*', name));
}

export const MEASURE_FAMILIES = ['Values', 'Counts', 'Sums', 'Averages', 'Deviations'] as const;
export type MeasureFamily = (typeof MEASURE_FAMILIES)[number];

const STRUCT_SUFFIXES = ['', 'Filter', 'ListFilter', 'Order', 'Input'] as const;
const TABLE_SUFFIXES = [
  ...STRUCT_SUFFIXES,
  ...(['Connection', 'Edge', 'Batch', 'Patch', 'WriteFilter', 'KeyColumn', 'Column', 'ListColumn'] as const),
  ...(['Live', 'GroupLive', 'WriteResult', 'Increment'] as const),
  ...(['Top', 'Element', 'Measure', 'Measures', 'MeasuresFilter', 'MeasuresOrder'] as const),
  ...(['Group', 'GroupConnection', 'GroupEdge', 'GroupBy', 'GroupFilter', 'GroupOrder'] as const),
  ...MEASURE_FAMILIES.flatMap((family) => [family, `${family}Filter`, `${family}Order`] as const),
] as const;

/** What may follow the name of a row's or a struct's type, to name a type that is derived from it. */
export type TypeSuffix = (typeof TABLE_SUFFIXES)[number];

export function tableTypeNames(name: string): string[] {
  return TABLE_SUFFIXES.map((suffix) => name + suffix);
}

function structTypeNames(name: string): string[] {
  return STRUCT_SUFFIXES.map((suffix) => name + suffix);
}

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
