import { beyondDouble, invalidQuery } from '../errors.ts';
import type { Dataset } from '../store.ts';
import type { Table } from '../table.ts';
import type { Field } from '../values/fields.ts';
import { storedRows, type Rows } from '../values/rows.ts';
import { costOf, type Cost } from './billing.ts';
import { bind, type Binding, type QueryContext } from './bind.ts';
import { prepareDdl } from './ddl.ts';
import { prepareDml, prepareTruncate } from './dml.ts';
import { EditedSql } from './edits.ts';
import { analyse, selectValues } from './engine.ts';
import { narrowed, requirePartitionFilter } from './partitions.ts';
import { cellOfValue, fieldOfType } from './protos.ts';
import { replayQuery } from './replay.ts';
import { prepareAssert, prepareScript } from './script.ts';
import { findNodes, parseScript, type Parsed } from './syntax.ts';

/** A checked statement. A dry run reports this much, and a job goes on to `run` it. */
export interface Prepared {
  statementType: string;
  fields?: Field[];
  /** Every table and view reached. */
  tables: Table[];
  cost: Cost;
  /** The table that DML changes, and the dataset that DDL works in. */
  target?: Table;
  dataset?: Dataset;
  /** More properties for `statistics.query`, complete once it has run. */
  statistics?: Record<string, any>;
  /** For a MERGE whose table has changed since it began: commits it if it only inserts, which conflicts with nothing. */
  commitInserts?(ended: AbortSignal): Promise<boolean>;
  /** Changes nothing once `ended` is aborted. */
  run(ended?: AbortSignal): Promise<Rows | undefined>;
}

export const NO_COST: Cost = { processed: 0, billed: 0, columns: [] };

export const MAX_EVALUATED_ROWS = 500_000;
const BAD_FIELD_NAME =
  /[!"$()*,./;?@[\\\]^`{}~]|^(_PARTITION|_TABLE_|_FILE_|_ROW_TIMESTAMP|__ROOT__|_COLIDENTIFIER)|^.{301}/i;

function checkNames(fields: Field[]): void {
  for (const { name, fields: members } of fields) {
    if (BAD_FIELD_NAME.test(name)) throw invalidQuery(`Invalid field name "${name}".`);
    if (members?.length === 0) throw invalidQuery(`Unsupported empty struct type for field '${name}'`);
    checkNames(members ?? []);
  }
}

function outputFields(query: any): Field[] {
  const seen = new Map<string, number>();
  let anonymous = 0;
  return query.outputColumnList.map(({ name, column }: any) => {
    const base = /^\$(col\d+|struct|value|unnest\d+)/.test(name) ? `f${anonymous++}_` : name;
    const repeats = seen.get(base.toLowerCase()) ?? 0;
    seen.set(base.toLowerCase(), repeats + 1);
    return fieldOfType(repeats ? `${base}_${repeats}` : base, column.type);
  });
}

export function refuseCorrelatedTables(resolved: any): void {
  for (const { parameterList, subquery } of findNodes(resolved, 'resolvedSubqueryExprNode')) {
    const ownEntries = findNodes(subquery, 'withEntryList').map((entry) => entry.withQueryName);
    const scans = findNodes(subquery, 'resolvedTableScanNode', 'resolvedWithRefScanNode');
    if (!parameterList || scans.every((scan) => ownEntries.includes(scan.withQueryName))) continue;
    throw invalidQuery(
      'Correlated subqueries that reference other tables are not supported unless they can be de-correlated, such as by transforming them into an efficient JOIN.',
    );
  }
}

async function prepareSelect(sql: string, { statements }: Parsed, context: QueryContext): Promise<Prepared> {
  const binding: Binding = { tables: new Map(), reached: new Set(), parameters: context.parameters };
  const edited = await bind(sql, statements[0], context, binding);
  const resolved = await edited.locating(() => analyse(edited.text, binding));
  refuseCorrelatedTables(resolved);
  for (const scan of findNodes(resolved, 'resolvedTableScanNode')) {
    requirePartitionFilter(resolved, scan, binding.tables.get(scan.table.name)!);
  }
  const query = resolved.resolvedQueryStmtNode;
  const columns = outputFields(query);
  // SELECT AS STRUCT comes back as ordinary columns.
  const members = query.isValueTable && columns[0]!.mode !== 'REPEATED' ? columns[0]!.fields : undefined;
  const fields = members ?? columns;
  checkNames(fields);

  async function run(): Promise<Rows> {
    const replayed = replayQuery(query, fields, binding);
    if (replayed) return replayed;
    const scope = narrowed(resolved, binding);
    if ([...scope.tables.values()].some(({ rows }) => rows.count > MAX_EVALUATED_ROWS)) {
      throw beyondDouble('run more than plain columns, LIMIT or COUNT(*) over a table this large');
    }
    const values = await edited.locating(() => selectValues(edited.text, scope, resolved));
    const rows = values.map((row) => columns.map((field, index) => cellOfValue(field, row[index])));
    return storedRows(fields, members ? rows.map(([struct]) => struct ?? members.map(() => null)) : rows);
  }

  const { dataset, reached } = binding;
  return { statementType: 'SELECT', fields, tables: [...reached], dataset, cost: costOf(resolved, binding), run };
}

/** By statement type. Any other statement is classified by a dry run, and fails when run. */
function preparerOf(type: string): typeof prepareSelect | undefined {
  if (/^(INSERT|UPDATE|DELETE|MERGE)$/.test(type)) return prepareDml;
  if (/^(CREATE|ALTER|DROP)_(SCHEMA|TABLE|TABLE_AS_SELECT|VIEW|MATERIALIZED_VIEW)$/.test(type)) return prepareDdl;
  return { SELECT: prepareSelect, TRUNCATE_TABLE: prepareTruncate, ASSERT: prepareAssert, SCRIPT: prepareScript }[type];
}

export function prepare(sql: string, context: QueryContext): Promise<Prepared> {
  return new EditedSql(sql).locating(async () => {
    const parsed = await parseScript(sql);
    const { statementType } = parsed;
    const run = () => Promise.reject(beyondDouble(`run a statement of type ${statementType}`));
    const unsupported = { statementType, tables: [], cost: NO_COST, run };
    return preparerOf(statementType)?.(sql, parsed, context) ?? unsupported;
  });
}
