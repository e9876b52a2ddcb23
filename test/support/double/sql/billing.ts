import { selectFields, type Field } from '../values/fields.ts';
import { reshapeRows } from '../values/rows.ts';
import type { Binding } from './bind.ts';
import { scannedRows } from './partitions.ts';
import { findNodes } from './syntax.ts';

const MEBIBYTE = 2 ** 20;
const MINIMUM_PER_TABLE = 10 * MEBIBYTE;

export interface Cost {
  processed: number;
  billed: number;
  /** The columns and struct leaves read, as `project:dataset.table.column.leaf`. */
  columns: string[];
}

interface Origin {
  path: string;
  field: Field;
}

/** The dotted paths of one table scan that the statement reads. */
function pathsRead(resolved: any, scan: any, fields: Field[]): string[] {
  const origins = new Map<string, Origin>();
  for (const { columnId, name } of scan.parent.columnList ?? []) {
    origins.set(columnId, { path: name, field: fields.find((field) => field.name === name)! });
  }
  const originOf = (expression: any): Origin | undefined => {
    const access = expression.resolvedGetStructFieldNode;
    if (!access) return origins.get(expression.resolvedColumnRefNode?.column.columnId);
    const parent = originOf(access.expr);
    const field = parent?.field.fields?.[Number(access.fieldIdx)];
    return field ? { path: `${parent!.path}.${field.name}`, field } : parent;
  };

  const paths = new Set<string>();
  const unnested: string[] = [];
  const useColumn = (column: any) => origins.has(column.columnId) && paths.add(origins.get(column.columnId)!.path);
  const visit = (node: any): void => {
    if (typeof node !== 'object' || Buffer.isBuffer(node)) return;
    const origin = originOf(node);
    if (origin) return void paths.add(origin.path);
    // A subquery's parameter list only declares what its body reads.
    for (const key in node)
      if (key !== 'parameterList' && !(key === 'arrayExpr' && originOf(node[key]))) visit(node[key]);
  };
  const arrayScans = findNodes(resolved, 'resolvedArrayScanNode');
  for (const { arrayExpr, elementColumn } of arrayScans.toSorted(
    (a, b) => a.elementColumn.columnId - b.elementColumn.columnId,
  )) {
    const origin = originOf(arrayExpr);
    if (!origin) continue;
    origins.set(elementColumn.columnId, origin);
    unnested.push(origin.path);
  }
  visit(resolved);
  // These hand columns on without an expression.
  findNodes(resolved, 'outputColumnList', 'queryOutputColumnList').forEach((output) =>
    useColumn(output.column ?? output),
  );
  for (const query of findNodes(resolved, 'withSubquery', 'subquery')) {
    (Object.values<any>(query)[0].parent?.columnList ?? []).forEach(useColumn);
  }
  const leaves = [...paths];
  return [...leaves, ...unnested.filter((path) => !leaves.some((leaf) => leaf.startsWith(`${path}.`)))];
}

const billedFor = (bytes: number): number =>
  bytes && Math.max(MINIMUM_PER_TABLE, Math.ceil(bytes / MEBIBYTE) * MEBIBYTE);

/** DML that rewrites rows also pays for all of its target. */
export function withWholeTable(cost: Cost, bytes: number): Cost {
  return { ...cost, processed: cost.processed + bytes, billed: cost.billed + billedFor(bytes) };
}

/** On-demand pricing: the leaves read, less pruned partitions and shards, rounded up to a mebibyte, and at least 10 for each table. */
export function costOf(resolved: any, binding: Binding): Cost {
  const bytesByTable = new Map<string, number>();
  const columns = new Set<string>();
  for (const scan of findNodes(resolved, 'resolvedTableScanNode')) {
    const source = binding.tables.get(scan.table.name)!;
    const id = source.tables[0]?.id ?? 'INFORMATION_SCHEMA.PARTITIONS';
    const paths = pathsRead(resolved, scan, source.rows.fields);
    paths.forEach((path) => columns.add(`${id}.${path}`));
    if (source.bytes !== undefined) bytesByTable.set(scan.table.name, source.bytes);
    if (source.bytes !== undefined || paths.length === 0) continue;
    const fields = selectFields(source.rows.fields, paths);
    const scanned = scannedRows(resolved, scan, source, binding.parameters);
    const bytes = scanned.reduce((sum, { table, rows }) => sum + table.sizeOf(reshapeRows(rows, fields)), 0);
    bytesByTable.set(id, Math.max(bytes, bytesByTable.get(id) ?? 0));
  }
  const cost = { processed: 0, billed: 0, columns: [...columns].toSorted() };
  for (const bytes of bytesByTable.values()) {
    cost.processed += bytes;
    cost.billed += billedFor(bytes);
  }
  return cost;
}
