import { invalid } from '../errors.ts';
import type { Table } from '../table.ts';
import { concatRows, partsOf, pickRows, sizeOfRows, storedRows, type Rows } from '../values/rows.ts';
import { EditedSql } from './edits.ts';
import { analyse, selectValues } from './engine.ts';
import { expressionEdits } from './expressions.ts';
import { requirePartitionFilter, scannedRows } from './partitions.ts';
import { findNodes, parseScript } from './syntax.ts';

const MAX_RESTRICTION_BYTES = 2 ** 20;
const CHUNK_BYTES = 2 ** 20;
const POSITION = { name: '__position', type: 'INTEGER' };

/** The rows that a Storage Read row restriction keeps, and the partitions that are scanned for them. */
export async function restrict(table: Table, rows: Rows, restriction: string): Promise<{ kept: Rows; scanned: Rows }> {
  if (!restriction && !table.options.requirePartitionFilter) return { kept: rows, scanned: rows };
  if (Buffer.byteLength(restriction) > MAX_RESTRICTION_BYTES) throw invalid('The row restriction is too long');
  const head = `SELECT ${POSITION.name} FROM __rows WHERE `;
  const text = `${head}(${restriction || 'TRUE'}\n)`;
  const { statements } = await parseScript(text);
  // Text that parses both with and without parentheses around it is one balanced expression.
  if (restriction) await parseScript(head + restriction);
  if (findNodes(statements, 'astExpressionSubqueryNode', 'query').length > 1) {
    throw invalid('Subqueries are not supported in a row restriction');
  }
  const sql = new EditedSql(text, expressionEdits(statements, rows.fields)).text;

  const scopeOf = (part: Rows, start: number, count: number) => {
    const row = (index: number) => [...part.row(start + index), BigInt(start + index)];
    const chunk = { fields: [...rows.fields, POSITION], count, row };
    return { tables: new Map([['__rows', { rows: chunk }]]), parameters: [] };
  };
  const resolved = await analyse(sql, scopeOf(rows, 0, 0));
  const [scan] = findNodes(resolved, 'resolvedTableScanNode');
  requirePartitionFilter(resolved, scan, { tables: [table], rows });

  const scanned = scannedRows(resolved, scan, { tables: [table], rows }, [])[0]!.rows;
  const read = (scan.columnIndexList ?? []).flatMap((index: string) => rows.fields[Number(index)]?.name ?? []);

  /** Rows go to the evaluator in chunks, so any size works. */
  async function matching(part: Rows): Promise<number[]> {
    // Where a generated table's id is not tested, one period settles every row.
    const { period = part.count, idColumns = [] } = part.replay ?? {};
    const tested = idColumns.some((name) => read.includes(name)) ? part.count : Math.min(period, part.count);
    const step = Math.ceil(CHUNK_BYTES / (sizeOfRows(part) / (part.count || 1) + 8 * part.fields.length));
    const kept = new Uint8Array(tested);
    for (let start = 0; start < tested; start += step) {
      const values = await selectValues(sql, scopeOf(part, start, Math.min(step, tested - start)), resolved);
      for (const [position] of values) kept[position.int64Value] = 1;
    }
    const indexes = [];
    for (let index = 0; index < part.count; index++) if (kept[index % tested]) indexes.push(index);
    return indexes;
  }

  // Where only the partition column is tested, one row settles a generated partition.
  const isByPartition = read.every((name: string) => table.partitionColumns.includes(name));
  const generated = partsOf(scanned).filter((part) => part.replay);
  const stored = concatRows(
    rows.fields,
    partsOf(scanned).filter((part) => !part.replay),
  );
  const whole = generated.filter((part) => isByPartition && part.replay!.isPartition);
  const firstRows = storedRows(
    rows.fields,
    whole.map((part) => part.row(0)),
  );
  const kept = (await matching(firstRows)).map((index) => whole[index]!);
  for (const part of [...generated.filter((other) => !whole.includes(other)), stored])
    kept.push(pickRows(part, await matching(part)));
  return { kept: concatRows(rows.fields, kept), scanned };
}
