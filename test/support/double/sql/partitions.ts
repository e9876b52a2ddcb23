import { invalidQuery } from '../errors.ts';
import { keepPartitions, type Bounds } from '../partitioning.ts';
import type { Table } from '../table.ts';
import { concatRows, type Rows } from '../values/rows.ts';
import { DAY } from '../values/time.ts';
import type { Binding, Source } from './bind.ts';
import type { Parameter } from './parameters.ts';
import { callOf, mayMatch } from './pruning.ts';
import { findNodes } from './syntax.ts';

function conjuncts(expression: any): any[] {
  const call = callOf(expression);
  return call?.name === '$and' ? call.args.flatMap(conjuncts) : [expression];
}

/** The conditions of a statement that read nothing but this scan's partition column or table suffix. */
function pruningConditions(resolved: any, scan: any, names: string[]): any[] {
  const columns = (scan.parent.columnList ?? []).filter((column: any) => names.includes(column.name));
  const ids = new Set(columns.map((column: any) => column.columnId));
  return findNodes(resolved, 'filterExpr', 'joinExpr')
    .flatMap(conjuncts)
    .filter((condition) => {
      const references = findNodes(condition, 'resolvedColumnRefNode');
      return references.length > 0 && references.every(({ column }) => ids.has(column.columnId));
    });
}

export function requirePartitionFilter(resolved: any, scan: any, { tables, bytes }: Source): void {
  if (bytes !== undefined) return;
  for (const { options, partitionColumns, id } of tables) {
    if (!options.requirePartitionFilter || pruningConditions(resolved, scan, partitionColumns).length > 0) continue;
    const names = partitionColumns.map((name) => `'${name}'`).join(', ');
    throw invalidQuery(
      `Cannot query over table '${id.replace(/:(?!.*:)/, '.')}' without a filter over column(s) ${names} that can be used for partition elimination`,
    );
  }
}

/** Tests whether rows whose columns, by name, lie inside some bounds can meet all the conditions. */
function matcher(conditions: any[], scan: any, parameters: Parameter[]) {
  return (known: Record<string, Bounds>): boolean => {
    const columns = new Map<string, Bounds>();
    for (const { name, columnId } of scan.parent.columnList ?? [])
      if (Object.hasOwn(known, name)) columns.set(columnId, known[name]!);
    return conditions.every((condition) => mayMatch(condition, columns, parameters));
  };
}

const asDates = (bounds: Bounds): Bounds =>
  bounds && (bounds.map((cell) => (typeof cell === 'bigint' ? Number(cell / DAY) : cell)) as Bounds);

function prune(conditions: any[], scan: any, source: Source, parameters: Parameter[]) {
  const matches = matcher(conditions, scan, parameters);
  const shards = source.shards ?? [{ table: source.tables[0]!, rows: source.rows, suffix: undefined }];
  return shards.flatMap(({ table, rows, suffix }) => {
    const shard: Record<string, Bounds> = suffix === undefined ? {} : { _TABLE_SUFFIX: [suffix, suffix] };
    if (suffix !== undefined && !matches(shard)) return [];
    const [column] = table.partitionColumns;
    if (!column || conditions.length === 0) return { table, rows };
    const holds = (bounds: Bounds) =>
      matches({ ...shard, [column]: bounds, ...(column === '_PARTITIONTIME' && { _PARTITIONDATE: asDates(bounds) }) });
    return { table, rows: keepPartitions(table.options, rows, ({ id, bounds }) => id === null || bounds.some(holds)) };
  });
}

/** The whole partitions and shards that a scan is billed for. */
export function scannedRows(
  resolved: any,
  scan: any,
  source: Source,
  parameters: Parameter[],
): { table: Table; rows: Rows }[] {
  const ids = new Set((scan.parent.columnList ?? []).map((column: any) => column.columnId));
  const conditions = findNodes(resolved, 'filterExpr', 'joinExpr').filter((condition) =>
    findNodes(condition, 'resolvedColumnRefNode').some(({ column }) => ids.has(column.columnId)),
  );
  return prune(conditions, scan, source, parameters);
}

/** Leaves out what a WHERE directly over a table rules out, so that the evaluator's limits apply to the rest alone. */
export function narrowed(resolved: any, binding: Binding): Binding {
  const tables = new Map(binding.tables);
  const scans = findNodes(resolved, 'resolvedTableScanNode');
  const filters = findNodes(resolved, 'resolvedFilterScanNode');
  for (const [name, source] of binding.tables) {
    const [scan, ...others] = scans.filter(({ table }) => table.name === name);
    if (!scan) continue;
    const filter = others.length === 0 && filters.find(({ inputScan }) => inputScan.resolvedTableScanNode === scan);
    const conditions = filter ? [filter.filterExpr] : [];
    if (source.list) {
      const matches = matcher(conditions, scan, binding.parameters);
      tables.set(name, { ...source, rows: source.list((id) => matches({ table_name: [id, id] })) });
    } else if (filter && source.bytes === undefined) {
      const kept = prune(conditions, scan, source, binding.parameters).map(({ rows }) => rows);
      tables.set(name, { ...source, rows: concatRows(source.rows.fields, kept) });
    }
  }
  return { ...binding, tables };
}
