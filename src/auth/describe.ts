import { nameableFields, type ForeignKey, type TableInfo } from '../plan/catalog.ts';
import type { Field } from '../plan/field.ts';
import type { Resource } from './access.ts';
import { hasPath, namesHidden, visibleFields } from './columns.ts';
import type { Role } from './role.ts';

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
