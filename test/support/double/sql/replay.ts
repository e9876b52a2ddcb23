import type { Field } from '../values/fields.ts';
import { partsOf, storedRows, type Rows } from '../values/rows.ts';
import type { Binding } from './bind.ts';
import { constantOf } from './pruning.ts';
import { findNodes } from './syntax.ts';

/**
 * Answers a query over a generated table without the evaluator, where it is a bare COUNT(*), or plain columns with at
 * most an ascending ORDER BY on the id column, a LIMIT and an OFFSET.
 */
export function replayQuery(query: any, fields: Field[], { tables, parameters }: Binding): Rows | undefined {
  const [source, ...others] = [...tables.values()].map(({ rows }) => rows);
  if (!source || !partsOf(source).some((part) => part.replay) || others.length > 0) return undefined;
  const { period = 0, idColumns = [] } = source.replay ?? {};
  const indexOf = (column: any) =>
    tables.has(column.tableName) ? source.fields.findIndex((field) => field.name === column.name) : -1;

  function window(scan: any): { start: number; count: number } | undefined {
    if (scan.resolvedTableScanNode) return { start: 0, count: source!.count };
    const node = scan.resolvedProjectScanNode ?? scan.resolvedOrderByScanNode ?? scan.resolvedLimitOffsetScanNode;
    const input = node && !node.exprList && window(node.inputScan);
    const order = node?.orderByItemList?.[0];
    if (!input || (order && (order.isDescending || !idColumns.includes(order.columnRef.column.name)))) return undefined;
    if (!node.limit) return input;
    const [limit, offset] = [node.limit, node.offset].map((value) =>
      value ? Number(constantOf(value, parameters)) : 0,
    );
    const count = Math.max(0, Math.min(limit!, input.count - offset!));
    return Number.isNaN(count) ? undefined : { start: input.start + offset!, count };
  }

  const project = query.query.resolvedProjectScanNode;
  const aggregate = project?.inputScan.resolvedAggregateScanBaseNode?.resolvedAggregateScanNode?.parent;
  if (aggregate) {
    const functions = findNodes(aggregate.aggregateList, 'function').map(({ name }) => name);
    const isCount = `${functions}` === 'ZetaSQL:$count_star' && !aggregate.groupByList && !project.exprList;
    const input = isCount && window(aggregate.inputScan);
    return input ? storedRows(fields, [fields.map(() => BigInt(input.count))]) : undefined;
  }

  const range = window(query.query);
  const indexes: number[] = query.outputColumnList.map(({ column }: any) => indexOf(column));
  if (!range || indexes.includes(-1)) return undefined;
  const ids = fields.filter((_, i) => idColumns.includes(source.fields[indexes[i]!]!.name)).map(({ name }) => name);
  return {
    fields,
    count: range.count,
    replay: source.replay && { period, idColumns: ids },
    row(index) {
      const row = source.row(range.start + index);
      return indexes.map((column) => row[column]);
    },
  };
}
