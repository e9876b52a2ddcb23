import { tableId } from '../plan/ids.ts';
import { columnPath, mapTableReads, sourceKey } from '../plan/inspect.ts';
import type { Select, TableSource } from '../plan/plan.ts';
import { POSITION, type Copy } from './copy.ts';

type Copies = ReadonlyMap<string, Copy>;

/** The plan, on the copies' own columns. A row's position breaks whatever ties its table's key leaves. */
export function planOn(copies: Copies, plan: Select): Select {
  return mapTableReads(plan, (read, source) => {
    const { fields, record } = copies.get(tableId(source.table.ref)) as Copy;
    const key = [...(sourceKey(source) ?? []).map(columnPath), POSITION.name];
    return {
      ...read,
      from: withUniqueKey({ ...source, table: { ...source.table, fields, rowCount: record.rowCount } }, key),
    };
  });
}

/** The source's key, where that is one column and is unique in the copy. */
export async function soleKeyOf(copy: Copy, source: TableSource): Promise<string | undefined> {
  const [column, ...others] = (sourceKey(source) ?? []).map(columnPath);
  return column !== undefined && others.length === 0 && (await copy.isUnique(column)) ? column : undefined;
}

/** Pages in the order of one column are found much faster. Gives `local`, from `planOn`, where that cannot be had. */
export async function withSoleKey(copies: Copies, { from: source }: Select, local: Select): Promise<Select> {
  if (source.kind !== 'table') return local;
  const column = await soleKeyOf(copies.get(tableId(source.table.ref)) as Copy, source);
  return column === undefined ? local : { ...local, from: withUniqueKey(local.from as TableSource, [column]) };
}

/** DuckDB's reader trusts a primary key, so the one that BigQuery declares gives way to one that holds. */
function withUniqueKey(source: TableSource, key: readonly string[]): TableSource {
  return { ...source, key, table: { ...source.table, primaryKey: key } };
}
