import { beyondDouble, invalidQuery } from '../errors.ts';
import type { Table } from '../table.ts';
import type { Cell } from '../values/cells.ts';
import { ROW_ID, visible, type Field } from '../values/fields.ts';
import { listRows, sizeOfRows, storedRows, type Rows } from '../values/rows.ts';
import { conform, defaultsOf } from '../write/row-rules.ts';
import { costOf, withWholeTable } from './billing.ts';
import { bind, qualify, type Binding, type QueryContext } from './bind.ts';
import { planChanges, TARGET, type Assignment, type Changes } from './dml-plan.ts';
import { analyse } from './engine.ts';
import { requirePartitionFilter } from './partitions.ts';
import { MAX_EVALUATED_ROWS, NO_COST, refuseCorrelatedTables, type Prepared } from './query.ts';
import { findNodes, namesOf, parseScript, spanOf, unwrap, type Parsed } from './syntax.ts';

function targetOf(node: any, context: QueryContext): Table {
  const path = namesOf(node.targetPath.astPathExpressionNode ?? node.targetPath).join('.');
  const table = context.store.table(qualify(path, context));
  if (table.type !== 'TABLE') throw invalidQuery(`DML over ${table.type} ${table.id} is not allowed`);
  if (!context.transaction) table.purgeExpired();
  return table;
}

function assign(fields: Field[], row: Cell[] | null, [index, ...rest]: number[], cell: Cell): Cell[] {
  if (!row) throw invalidQuery('Cannot set field of NULL STRUCT');
  return row.with(index!, rest.length > 0 ? assign(fields[index!]!.fields!, row[index!], rest, cell) : cell);
}

/** Rows that were streamed in since the statement began lie past those that it saw, and are kept. */
async function apply(
  table: Table,
  { inserted, updated, deleted }: Changes,
  context: QueryContext,
  ended?: AbortSignal,
) {
  if (context.transaction && [...updated.keys(), ...deleted].some((index) => table.isStreamedRow(index))) {
    throw invalidQuery(
      `UPDATE or DELETE statement over table ${table.id} would affect rows in the streaming buffer, which is not supported`,
    );
  }
  const { fields } = table.current;
  const defaults = await defaultsOf(fields);
  const build = (base: Cell[], assignments: Assignment[]) => {
    const valueOf = ({ path, cell }: Assignment) =>
      cell === undefined && path.length === 1 ? defaults[path[0]!] : cell;
    return conform(
      fields,
      assignments.reduce((row, item) => assign(fields, row, item.path, valueOf(item) ?? null), base),
    );
  };
  const changed = listRows(context.transaction?.rowsOf(table) ?? table.current).map((row, index) =>
    updated.has(index) ? build(row, updated.get(index)!) : row,
  );
  const added = inserted.map((assignments) => build(defaults, assignments));
  const rewritten = [...updated.keys()].map((index) => changed[index]!);
  const rows = storedRows(fields, changed.filter((_, index) => !deleted.has(index)).concat(added));
  ended?.throwIfAborted();
  if (context.transaction) context.transaction.stage(table, rows, added, rewritten);
  else table.commit(rows, { added: storedRows(fields, added), updated: storedRows(fields, rewritten) });
}

function countsOf({ inserted, updated, deleted }: Changes) {
  const counts = { insertedRowCount: inserted.length, updatedRowCount: updated.size, deletedRowCount: deleted.size };
  const nonZero = Object.entries(counts).flatMap(([key, count]) => (count > 0 ? [[key, String(count)]] : []));
  return {
    numDmlAffectedRows: String(inserted.length + updated.size + deleted.size),
    dmlStats: Object.fromEntries(nonZero),
  };
}

const numbered = ({ fields, count, row }: Rows): Rows => ({
  fields: [...fields, { name: ROW_ID, type: 'INTEGER' }],
  count,
  row: (index) => [...row(index), BigInt(index)],
});

export async function prepareDml(sql: string, { statements, statementType }: Parsed, context: QueryContext) {
  const node = unwrap(statements[0]);
  const table = targetOf(node, context);
  const rows = context.transaction?.rowsOf(table) ?? table.current;
  const binding: Binding = {
    tables: new Map([[TARGET, { tables: [table], rows: numbered(rows) }]]),
    reached: new Set([table]),
    parameters: context.parameters,
  };
  const alias = node.alias || statementType === 'INSERT' ? '' : ` AS \`${table.reference.tableId}\``;
  const rename = { ...spanOf(node.targetPath), text: ` ${TARGET}${alias} ` };
  const edited = await bind(sql, statements[0], context, binding, 0, [rename]);
  const resolved = await edited.locating(() => analyse(edited.text, binding));
  refuseCorrelatedTables(resolved);
  const [statement] = findNodes(
    resolved,
    'resolvedInsertStmtNode',
    'resolvedUpdateStmtNode',
    'resolvedDeleteStmtNode',
    'resolvedMergeStmtNode',
  );
  const scans = [
    ...findNodes(resolved, 'resolvedTableScanNode'),
    ...(statementType === 'INSERT' ? [] : [statement.tableScan]),
  ];
  // The target's conditions prune as those of a SELECT do.
  const conditions = [statement.whereExpr, statement.mergeExpr, ...findNodes(statement.whenClauseList, 'matchExpr')];
  const asQuery = { resolved, filterExpr: conditions.filter(Boolean) };
  for (const scan of scans) requirePartitionFilter(asQuery, scan, binding.tables.get(scan.table.name)!);
  const rewrites = statementType !== 'INSERT' && !/^INSERT(,INSERT)*$/.test(`${findNodes(node, 'actionType')}`);
  if (rewrites) table.checkDataAccess();
  const read = costOf(resolved, binding);
  async function plan(): Promise<Changes> {
    if (rows.count > MAX_EVALUATED_ROWS) throw beyondDouble('run DML on a table this large');
    const [bound] = (await parseScript(edited.text)).statements;
    return planChanges(statementType, edited.text, bound, binding);
  }
  const prepared: Prepared = {
    statementType,
    target: table,
    tables: [...binding.reached],
    cost: rewrites ? withWholeTable(read, Math.round(sizeOfRows(rows) * table.sizeFactor)) : read,
    async commitInserts(ended) {
      if (statementType !== 'MERGE' || table.current === rows) return false;
      const changes = await plan();
      if (changes.updated.size + changes.deleted.size > 0) return false;
      await apply(table, changes, context, ended);
      prepared.statistics = countsOf(changes);
      return true;
    },
    async run(ended) {
      const changes = await plan();
      await apply(table, changes, context, ended);
      prepared.statistics = countsOf(changes);
      return undefined;
    },
  };
  prepared.statistics = { schema: { fields: visible(rows.fields) } };
  return prepared;
}

export async function prepareTruncate(_sql: string, { statements, statementType }: Parsed, context: QueryContext) {
  const node = unwrap(statements[0]);
  if (node.where) throw invalidQuery('TRUNCATE TABLE takes no WHERE clause');
  const table = targetOf(node, context);
  const prepared: Prepared = {
    statementType,
    target: table,
    tables: [table],
    cost: NO_COST,
    async run(ended) {
      const { count } = context.transaction?.rowsOf(table) ?? table.current;
      const changes = { inserted: [], updated: new Map(), deleted: new Set(Array(count).keys()) };
      await apply(table, changes, context, ended);
      prepared.statistics = countsOf(changes);
      return undefined;
    },
  };
  return prepared;
}
