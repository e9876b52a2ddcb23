import type { ExposedRelation } from '../../catalog/exposed/definition.ts';
import { badInput, hasCode } from '../../errors.ts';
import type { Scope } from '../../execution/scope.ts';
import type { TableInfo } from '../../plan/catalog.ts';
import { findField, type Field } from '../../plan/field.ts';
import { tableId } from '../../plan/ids.ts';
import { sourceKey } from '../../plan/inspect.ts';
import type { JoinColumns, SortKey } from '../../plan/plan.ts';
import { bindLink, columnsOf, type RowSource } from '../../plan/rows.ts';
import {
  flatColumns,
  Names,
  pascalCase,
  rootFieldNames,
  spelled,
  tableTypeNames,
  typedColumns,
  visibleColumns,
} from './names.ts';
import type { ExposedTable, TypedColumn, TypedTable } from './model.ts';

/** The names that the catalog API and the shared types have. */
export interface BuiltIn {
  readonly fields: readonly string[];
  readonly types: readonly string[];
}

const WRITES: TypedTable['permissions'] = ['insert', 'update', 'delete'];

/** Refuses a name from the configuration that a typed table cannot have. */
export function checkGivenName(name: string, builtIn: BuiltIn): void {
  const taken = rootFieldNames(name).find((field) => builtIn.fields.includes(field));
  if (taken) throw badInput(`Bad configuration: expose gives the name ${name}, but ${taken} is a built-in field.`);
}

/** What a role may use of the exposed tables. Names do not depend on the role. */
export function typedTables(all: readonly ExposedTable[], access: Scope['access'], builtIn: BuiltIn): TypedTable[] {
  const rootNames = new Names(builtIn.fields);
  const typeNames = new Names(builtIn.types);
  const named = all.toSorted(byPrecedence).map((exposed) => {
    const name = rootNames.claim(exposed.name ?? defaultName(exposed), exposed.id, rootFieldNames);
    return {
      exposed,
      name,
      typeName: typeNames.claim(pascalCase(name), exposed.id, tableTypeNames),
      fieldNames: new Names(['and', 'or', 'not']),
    };
  });

  const tables = new Map<string, TypedTable>();
  for (const { exposed, name, typeName, fieldNames } of named) {
    const every = typedColumns(exposed, typeName, fieldNames, typeNames);
    const permissions = permissionsOn(exposed, access);
    if (permissions.length === 0) continue;
    const origin = describedOrigin(exposed, access);
    const nameable = columnsOf(origin);
    const columns = visibleColumns(every, nameable.fields);
    if (columns.size === 0) continue;
    const writable = origin.source.kind === 'table' && origin.source.table.writableFields;
    const key = sourceKey(origin.source)?.map(
      ({ fieldPath }) => [...columns.values()].find(({ field }) => field.name === fieldPath[0]?.name) as TypedColumn,
    );
    // Few of a large schema's tables are ever asked for.
    let flat: ReturnType<typeof flatColumns> | undefined;
    tables.set(exposed.id, {
      exposed,
      name,
      typeName,
      origin,
      nameable,
      permissions,
      columns,
      writable: writable ? visibleColumns(every, writable) : columns,
      key,
      defaultOrder: visibleOrder(exposed.orderBy, nameable.fields),
      get values() {
        return (flat ??= flatColumns(every, columns)).values;
      },
      get lists() {
        return (flat ??= flatColumns(every, columns)).lists;
      },
      grantedMeasures: grantedMeasures(exposed, access),
      relations: new Map(),
    });
  }

  const relations = relationsByTable(named.map(({ exposed }) => exposed));
  for (const { exposed, fieldNames } of named) {
    const table = tables.get(exposed.id);
    if (table)
      for (const relation of relations.get(exposed.id) ?? [])
        relate(table, tables.get(relation.target), relation, fieldNames);
  }
  return [...tables.values()].toSorted((a, b) => (a.name < b.name ? -1 : 1));
}

/** An order by a hidden column would tell how its values rank, so the order ends before the first such column. */
function visibleOrder(order: readonly SortKey[], visible: readonly Field[]): readonly SortKey[] {
  const isVisible = (fields: readonly Field[], [first, ...rest]: readonly Field[]): boolean => {
    const field = first && findField(fields, first.name);
    return field?.type === 'STRUCT' ? isVisible(field.fields ?? [], rest) : field !== undefined;
  };
  const hidden = order.findIndex(({ column }) => !isVisible(visible, column.fieldPath));
  return hidden < 0 ? order : order.slice(0, hidden);
}

/** A given name comes first, then the older table, so that a new table never takes another's name. */
function byPrecedence(a: ExposedTable, b: ExposedTable): number {
  const age = ({ name, source }: ExposedTable): number =>
    name ? -1 : (source.kind === 'table' && source.table.createdAt) || 0;
  return age(a) - age(b) || (a.id < b.id ? -1 : 1);
}

function defaultName({ id, source }: ExposedTable): string {
  return source.kind === 'table' ? spelled(`${source.table.ref.dataset}_${source.table.ref.table}`) : id;
}

function permissionsOn({ source, project, isRoot }: ExposedTable, access: Scope['access']): TypedTable['permissions'] {
  const table = source.kind === 'table' ? source.table : undefined;
  const resource = source.kind === 'table' ? source.table.ref : { project: project.id, select: source.name };
  if (!access.sees(resource)) return [];
  const takesWrites = isRoot && project.writable && table?.kind === 'TABLE' && !table.ref.table.endsWith('*');
  return access
    .permissions(resource)
    .filter((permission) => permission === 'read' || (takesWrites && WRITES.includes(permission)));
}

function describedOrigin({ source, computed = [] }: ExposedTable, access: Scope['access']): RowSource {
  if (source.kind === 'sql') {
    const { project, name, fields } = source;
    const view: TableInfo = { ref: { project, dataset: '', table: name }, kind: 'VIEW', fields };
    return { source: { ...source, fields: access.describe(view, { project, select: name }).fields } };
  }
  const widened: TableInfo = {
    ...source.table,
    fields: [...source.table.fields, ...computed.map(({ field }) => field)],
  };
  const { fields } = access.describe(widened);
  return {
    source: { ...source, table: access.describe(source.table) },
    computed: computed.flatMap(({ field, sql }) => {
      const visible = findField(fields, field.name);
      return visible ? [{ field: visible, sql }] : [];
    }),
  };
}

/** A column rule grants a named measure as it does a column, by listing it. */
function grantedMeasures({ source, measures = [] }: ExposedTable, access: Scope['access']): Set<string> {
  if (measures.length === 0) return new Set();
  const fields = measures.map(({ as }): Field => ({ name: as, type: 'INT64', mode: 'NULLABLE' }));
  const described =
    source.kind === 'table'
      ? access.describe({ ...source.table, fields })
      : access.describe(
          { ref: { project: source.project, dataset: '', table: source.name }, kind: 'VIEW', fields },
          { project: source.project, select: source.name },
        );
  return new Set(described.fields.map(({ name }) => name));
}

function relate(table: TypedTable, target: TypedTable | undefined, relation: ExposedRelation, fieldNames: Names): void {
  const name = fieldNames.claim(relation.name, meaningOf(relation), (each) =>
    relation.many ? [each, `${each}_aggregate`] : [each],
  );
  const on = target?.permissions.includes('read') && linkOf(table, target, relation);
  if (!target || !on) return;
  table.relations.set(name, { name, target, on, gives: relation.many ? 'rows' : 'row' });
  if (relation.many)
    table.relations.set(`${name}_aggregate`, { name: `${name}_aggregate`, target, on, gives: 'groups' });
}

/** Undefined where a column is hidden, since the values on one side of a link tell those on the other. */
function linkOf(parent: TypedTable, child: TypedTable, { on }: ExposedRelation): JoinColumns | undefined {
  try {
    return bindLink(parent.origin, child.origin, on);
  } catch (error) {
    if (hasCode(error, 'BAD_INPUT')) return undefined;
    throw error;
  }
}

/** Each table's relations, by its id: the configured ones, then both directions of each key between exposed tables. */
function relationsByTable(tables: readonly ExposedTable[]): Map<string, ExposedRelation[]> {
  const relations = new Map(tables.map(({ id, relations: configured }) => [id, [...configured]]));
  const roots = new Set(tables.filter(({ isRoot }) => isRoot).map(({ id }) => id));
  const add = (id: string, relation: ExposedRelation): void => {
    const known = relations.get(id) ?? [];
    if (!known.some((other) => meaningOf(other) === meaningOf(relation))) known.push(relation);
  };
  const keys = tables.flatMap(({ id, source }) =>
    source.kind === 'table' && roots.has(id)
      ? (source.table.foreignKeys ?? []).map((key) => ({ ...key, id, child: source.table, parent: tableId(key.table) }))
      : [],
  );
  for (const { id, child, parent, table, columns } of keys.filter((key) => roots.has(key.parent))) {
    const stem =
      columns.length === 1
        ? /^(.+?)(?:[_ ](?:id|ID|Id|key|code)|(?<=[a-z])I[dD])$/.exec(columns[0]?.from ?? '')?.[1]
        : undefined;
    const by = stem ?? columns.map(({ from }) => from).join('_');
    const isAmbiguous =
      parent === id || (child.foreignKeys ?? []).filter((key) => tableId(key.table) === parent).length > 1;
    const named = (name: string): string => (isAmbiguous ? `${name}_by_${by}` : name);
    const on = Object.fromEntries(columns.map(({ from, to }) => [from, to]));
    const back = Object.fromEntries(columns.map(({ from, to }) => [to, from]));
    add(id, { name: spelled(stem ?? (isAmbiguous ? `${by}_row` : table.table)), target: parent, on, many: false });
    add(parent, { name: spelled(named(child.ref.table)), target: id, on: back, many: true });
  }
  return relations;
}

function meaningOf({ target, on, many }: ExposedRelation): string {
  return JSON.stringify([target, many, Object.entries(on).toSorted()]).toLowerCase();
}
