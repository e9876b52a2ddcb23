import type { ExposedRelation } from '../../catalog/exposed/definition.ts';
import { tableId } from '../../plan/ids.ts';
import type { ExposedTable } from './model.ts';
import { spelled } from './names.ts';

/** Each table's relations, by its id: the configured ones, then both directions of each key between exposed tables. */
export function relationsByTable(tables: readonly ExposedTable[]): Map<string, ExposedRelation[]> {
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

export function meaningOf({ target, on, many }: ExposedRelation): string {
  return JSON.stringify([target, many, Object.entries(on).toSorted()]).toLowerCase();
}
