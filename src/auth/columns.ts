import { nameableFields, type ForeignKey, type TableInfo } from '../plan/catalog.ts';
import { findField, resolvePath, type Field } from '../plan/field.ts';
import type { Resource } from './access.ts';
import type { Role } from './role.ts';

/** The fields that `paths` name, in their own order, with structs cut down to the members named. */
export function visibleFields(fields: readonly Field[], paths: readonly string[]): Field[] {
  const named = paths.map((path) => path.toLowerCase());
  return fields.flatMap((field) => {
    const name = field.name.toLowerCase();
    if (named.includes(name)) return [field];
    if (field.type !== 'STRUCT') return [];
    // As everywhere, a column whose whole name is the path wins over a struct's member.
    const below = named.filter((path) => path.startsWith(`${name}.`) && !findField(fields, path));
    const members = visibleFields(
      field.fields ?? [],
      below.map((path) => path.slice(name.length + 1)),
    );
    // A struct's default spells out all of its members.
    return members.length > 0 ? [{ ...field, fields: members, defaultValue: undefined }] : [];
  });
}

/** Whether the path of fields leads to something among `visible`. */
export function isVisible(visible: readonly Field[], [first, ...rest]: readonly Field[]): boolean {
  const field = first && findField(visible, first.name);
  return field !== undefined && (rest.length === 0 || field.type !== 'STRUCT' || isVisible(field.fields ?? [], rest));
}

export function hasPath(fields: readonly Field[], path: string): boolean {
  try {
    return resolvePath(fields, path, '').length > 0;
  } catch {
    return false;
  }
}

function namesOf(fields: readonly Field[]): string[] {
  return fields.flatMap((field) => [field.name.toLowerCase(), ...namesOf(field.fields ?? [])]);
}

function words(text: string): string {
  return ` ${text
    .toLowerCase()
    .replaceAll(/[^\p{L}\p{N}_]+/gu, ' ')
    .trim()} `;
}

/** Whether a text holds, as a word, a name that only a hidden field has. */
export function namesHidden(text: string, fields: readonly Field[], visible: readonly Field[]): boolean {
  const known = new Set(namesOf(visible));
  const said = words(text);
  return namesOf(fields).some((name) => !known.has(name) && said.includes(words(name)));
}

export function isGenerated({ generated = [] }: TableInfo, { name }: Field): boolean {
  return generated.some(({ column }) => column === name);
}

/** The names of these columns, and of each generated column whose expression names one of them, at any remove. */
export function withDependents({ generated = [] }: TableInfo, columns: readonly Field[]): Set<string> {
  const names = new Set(columns.map(({ name }) => name));
  for (const name of names) {
    // A name of punctuation alone has no words, and is taken to be in every expression.
    const named = words(name).replace('  ', ' ');
    for (const { column, sql } of generated) if (words(sql).includes(named)) names.add(column);
  }
  return names;
}

const described = new WeakMap<TableInfo, WeakMap<Role, TableInfo>>();

/** The table as a role sees it. The catalog hands out one object for as long as a table stays the same. */
export function describeTable(role: Role, table: TableInfo, resource: Resource): TableInfo {
  if (resource !== table.ref) return withoutHidden(role, table, resource);
  const byRole = described.get(table) ?? new WeakMap<Role, TableInfo>();
  const shown = byRole.get(role) ?? withoutHidden(role, table, resource);
  described.set(table, byRole.set(role, shown));
  return shown;
}

function withoutHidden(role: Role, table: TableInfo, resource: Resource): TableInfo {
  const rule = role.ruleOn(resource);
  const shown = rule?.columns ? withColumns(table, rule.columns) : table;
  const readsAllRows = role.may('read', resource) && !rule?.where;
  const isKnown = ({ table: target, columns }: ForeignKey): boolean => {
    const allowed = role.ruleOn(target)?.columns?.map((name) => name.toLowerCase());
    const isSeen = ({ from, to }: ForeignKey['columns'][number]): boolean =>
      hasPath(shown.fields, from) && (allowed?.includes(to.toLowerCase()) ?? true);
    return role.sees(target) && columns.every(isSeen);
  };
  return {
    ...shown,
    writableFields: rule?.writeColumns && withColumns(table, rule.writeColumns).fields,
    foreignKeys: table.foreignKeys?.filter(isKnown),
    rowCount: readsAllRows ? table.rowCount : undefined,
    byteCount: readsAllRows && !rule ? table.byteCount : undefined,
    // These two tell when other callers write.
    modifiedAt: rule?.where ? undefined : table.modifiedAt,
    hasStreamingBuffer: rule?.where ? undefined : table.hasStreamingBuffer,
    viewSql: role.may('sql', resource) ? table.viewSql : undefined,
  };
}

function withColumns(table: TableInfo, columns: readonly string[]): TableInfo {
  const all = nameableFields(table);
  const visible = visibleFields(all, columns);
  // A generated column's default is its expression.
  const withSafeDefault = (field: Field): Field =>
    field.defaultValue && namesHidden(field.defaultValue, all, visible) ? { ...field, defaultValue: undefined } : field;
  const isShown = (name: string): boolean => hasPath(visible, name);
  const { primaryKey, partitioning } = table;
  const clustering = table.clustering?.filter(isShown);
  return {
    ...table,
    generated: undefined,
    fields: visibleFields(table.fields, columns).map(withSafeDefault),
    pseudoFields: table.pseudoFields && visibleFields(table.pseudoFields, columns),
    primaryKey: primaryKey?.every(isShown) ? primaryKey : undefined,
    partitioning: partitioning?.column === undefined || isShown(partitioning.column) ? partitioning : undefined,
    clustering: clustering?.length ? clustering : undefined,
  };
}
