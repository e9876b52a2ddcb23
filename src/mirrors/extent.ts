import type { MirrorConfig } from '../config/mirrors.ts';
import { badInput } from '../errors.ts';
import type { TableInfo } from '../plan/catalog.ts';
import { columnsRead, ownPaths } from '../plan/coverage.ts';
import { findField, projectFields, resolvePath, type Field } from '../plan/field.ts';
import { bindFilter } from '../plan/filter.ts';
import { tableId } from '../plan/ids.ts';
import { predicatePaths, selectsOf, sourceKey } from '../plan/inspect.ts';
import type { FieldPath, Predicate, Select, TableSource } from '../plan/plan.ts';
import { implies } from './implies.ts';

/** The part of a table that a copy holds. */
export interface Extent {
  readonly fields: readonly Field[];
  readonly where?: Predicate;
  /** Tells the table from a later one of the same name. */
  readonly createdAt?: number;
}

/** The chosen columns, with those of the filter and the key, less those that only BigQuery can answer for. */
export function extentOf({ columns, where: filter }: MirrorConfig, table: TableInfo): Extent {
  const owner = tableId(table.ref);
  const where = filter && bindFilter(filter, { owner, fields: table.fields });
  const chosen = columns?.map((path) => resolvePath(table.fields, path, owner));
  const needed = [...predicatePaths(where), ...keyPaths({ kind: 'table', table })];
  const wanted = chosen ? projectFields([...chosen, ...needed]) : table.fields;
  const leaves = ownPaths({ fields: wanted, orderBy: [] });
  const fields = projectFields(
    leaves.filter((fieldPath) => !fieldPath.some(({ type, collation }) => collation || type === 'UNKNOWN')),
  );
  if (fields.length === 0) throw badInput(`${owner} has no column that a mirror can hold.`);
  return { fields, where, createdAt: table.createdAt };
}

/** Whether the extent holds every column and row that the plan needs of the table `id`. */
export function covers(extent: Extent, plan: Select, id: string): boolean {
  const isOurs = (source: Select['from']): source is TableSource =>
    source.kind === 'table' && tableId(source.table.ref) === id;
  const hasColumns = columnsRead(plan).every(
    ({ source, fieldPaths }) =>
      !isOurs(source) ||
      (source.table.createdAt === extent.createdAt &&
        // The key breaks ties, as it does on BigQuery.
        [...fieldPaths, ...keyPaths(source)].every((fieldPath) =>
          holds(extent.fields, source.table.fields, fieldPath),
        )),
  );
  const { where } = extent;
  if (!hasColumns || !where) return hasColumns;
  return selectsOf(plan).every(
    (read) => !isOurs(read.from) || implies(read.where ?? { kind: 'and', parts: [] }, where),
  );
}

function keyPaths(source: TableSource): FieldPath[] {
  return sourceKey(source)?.map(({ fieldPath }) => fieldPath) ?? [];
}

/** Whether the copy has the column as the table now defines it. */
function holds(copied: readonly Field[], defined: readonly Field[], [step, ...below]: FieldPath): boolean {
  if (!step) return true;
  const [held, field] = [findField(copied, step.name), findField(defined, step.name)];
  if (!held || !field || !TRAITS.every((trait) => held[trait] === field[trait])) return false;
  return held.type === 'RANGE' || holds(held.fields ?? [], field.fields ?? [], below);
}

const TRAITS = ['name', 'type', 'mode', 'precision', 'scale', 'rangeOf', 'collation'] as const;
