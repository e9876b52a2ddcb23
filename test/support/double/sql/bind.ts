import { beyondDouble, invalidQuery, notFound } from '../errors.ts';
import { parseName, type Dataset, type Store } from '../store.ts';
import type { Table } from '../table.ts';
import { concatRows, reshapeRows, withConstants, type Rows } from '../values/rows.ts';
import { appendsSource, partitionsView } from './changes.ts';
import { EditedSql, type Edit } from './edits.ts';
import { selectValues, type Scope } from './engine.ts';
import { callEvaluator } from './evaluator.ts';
import { expressionEdits } from './expressions.ts';
import type { Parameter } from './parameters.ts';
import { cellOfValue } from './protos.ts';
import type { Prepared } from './query.ts';
import type { Transaction } from './transaction.ts';
import { findNodes, namesOf, parseScript, spanOf } from './syntax.ts';

export interface QueryContext {
  store: Store;
  project: string;
  defaultDataset?: { projectId?: string; datasetId: string };
  parameters: Parameter[];
  location?: string;
  /** The test itself is asking, so revoked permissions do not apply. */
  isOwner?: boolean;
  /** Inside a script: its temporary tables, its open transaction, and the way to run a statement as a child job. */
  temporary?: Dataset;
  transaction?: Transaction;
  runChild?(sql: string, start: () => Promise<Prepared>): Promise<{ prepared: Prepared; result?: Rows }>;
}

/** One mention of a table. A wildcard stands for several. */
export interface Source {
  rows: Rows;
  tables: Table[];
  shards?: { table: Table; suffix: string; rows: Rows }[];
  /** What it bills, where that does not depend on the columns and filters of the query. */
  bytes?: number;
  /** For a view of metadata: its rows about the tables that the query wants. */
  list?(isWanted: (tableId: string) => boolean): Rows;
}

export interface Binding extends Scope {
  tables: Map<string, Source>;
  /** Every table and view that the statement reaches. */
  reached: Set<Table>;
  /** The dataset whose metadata it reads. */
  dataset?: Dataset;
}

const MAX_VIEW_DEPTH = 16;
const SUFFIX = [{ name: '_TABLE_SUFFIX', type: 'STRING' }];
const PARTITIONS_VIEW = /(^|\.)INFORMATION_SCHEMA\.PARTITIONS$/;
const quote = (name: string): string => `\`${name.replace(/[\\`]/g, '\\$&')}\``;

export function qualify(path: string, { project, defaultDataset, temporary }: QueryContext) {
  const local = path.replace(/^_SESSION\./, '');
  if (temporary?.tables.has(local)) return { ...temporary.reference, tableId: local };
  if (path.includes('INFORMATION_SCHEMA.')) throw beyondDouble('read INFORMATION_SCHEMA');
  if (path.includes('.')) return parseName(path, project);
  if (!defaultDataset) throw invalidQuery(`Table "${path}" must be qualified with a dataset (e.g. dataset.table).`);
  return { projectId: defaultDataset.projectId ?? project, datasetId: defaultDataset.datasetId, tableId: path };
}

/** The newest matching table gives the schema. */
function wildcardSource(candidates: Table[], path: string, prefix: string): Source {
  const tables = candidates.filter((table) => table.reference.tableId.startsWith(prefix));
  if (tables.length === 0) throw invalidQuery(`${path} does not match any table.`);
  const unfit = tables.find((table) => table.type !== 'TABLE' || table.options.rowAccessPolicies);
  if (unfit) throw invalidQuery(`${unfit.id} cannot be queried through a prefix.`);
  const { fields } = tables.toSorted((a, b) => a.creationTime - b.creationTime).at(-1)!.current;
  const shards = tables.map((table) => {
    const suffix = table.reference.tableId.slice(prefix.length);
    return { table, suffix, rows: withConstants(reshapeRows(table.read(), fields), SUFFIX, [suffix]) };
  });
  return {
    tables,
    shards,
    rows: concatRows(
      [...fields, ...SUFFIX],
      shards.map(({ rows }) => rows),
    ),
  };
}

/** The value of a constant TIMESTAMP expression, or of a string that stands for one. */
async function timestampOf(sql: string, expression: any, parameters: Parameter[]): Promise<bigint | null> {
  const { start, end } = spanOf(expression);
  const edits = [
    { start: 0, end: start, text: 'SELECT COALESCE(' },
    { start: end, end: Buffer.byteLength(sql), text: ', CAST(NULL AS TIMESTAMP))' },
  ];
  const select = new EditedSql(sql, [...edits, ...expressionEdits(expression)]);
  const rows = await select.locating(() => selectValues(select.text, { tables: new Map(), parameters }, {}));
  return cellOfValue({ name: '', type: 'TIMESTAMP' }, rows[0]![0]);
}

/** Paths in FROM clauses that name tables, rather than WITH entries or arrays. */
async function tablePaths(sql: string, statement: any): Promise<any[]> {
  const { tableName = [] } = await callEvaluator('ExtractTableNamesFromStatement', (options) => ({
    sqlStatement: sql,
    options,
  }));
  const names = new Set(tableName.map((name: any) => name.tableNameSegment.join('.').toLowerCase()));
  const entries = findNodes(statement, 'withClause').flatMap((clause) => clause.with);
  return findNodes(statement, 'astTablePathExpressionNode').filter((node) => {
    const path = node.pathExpr && namesOf(node.pathExpr).join('.').toLowerCase();
    const hides = (entry: any) =>
      entry.alias.idString.toLowerCase() === path && spanOf(entry).end <= spanOf(node).start;
    return names.has(path) && !entries.some(hides);
  });
}

/** The other database is played by the evaluator, so its query is GoogleSQL that reads no table. */
function externalQuery(sql: string, { argumentEntries: [, query] }: any): string {
  const { start, end } = spanOf(query.expr);
  return `(${Buffer.from(sql).subarray(start + 1, end - 1)})`;
}

/** Rewrites a statement for the evaluator: views are inlined, and each other table is added to `binding` under a new name. */
export async function bind(
  sql: string,
  statement: any,
  context: QueryContext,
  binding: Binding,
  depth = 0,
  extraEdits: Edit[] = [],
): Promise<EditedSql> {
  if (depth > MAX_VIEW_DEPTH) throw invalidQuery('Too many levels of nested views');

  function add(source: Source): string {
    const name = `__table_${binding.tables.size}`;
    binding.tables.set(name, source);
    source.tables.forEach(reach);
    return name;
  }

  function reach(table: Table): void {
    if (!context.isOwner) table.checkDataAccess();
    binding.reached.add(table);
  }

  async function appends({ argumentEntries: [first, ...times] = [] }: any): Promise<string> {
    const path = first?.tableClause?.tablePath && namesOf(first.tableClause.tablePath).join('.');
    if (!path || times.length > 2) throw invalidQuery('APPENDS takes TABLE and a name, then at most two timestamps');
    if (path.endsWith('*')) throw invalidQuery('APPENDS does not support wildcard tables');
    if (context.transaction) throw invalidQuery('APPENDS cannot be called in a multi-statement transaction');
    const [from = null, to = null] = await Promise.all<bigint | null>(
      times.map(({ expr }: any) => timestampOf(sql, expr, context.parameters)),
    );
    return add(appendsSource(context.store.table(qualify(path, context)), from, to));
  }

  async function replacementFor(node: any, path: string): Promise<string> {
    const time = node.forSystemTime && (await timestampOf(sql, node.forSystemTime.expression, context.parameters));
    if (time === null) throw invalidQuery('FOR SYSTEM_TIME AS OF must be a TIMESTAMP that is not NULL');
    const reference = qualify(path.replace(PARTITIONS_VIEW, '$1PARTITIONS'), context);
    const dataset = context.store.dataset(reference);
    if (PARTITIONS_VIEW.test(path)) {
      binding.dataset = dataset;
      return add(partitionsView(dataset, context.store.settings, context.isOwner));
    }
    if (time !== undefined && (path.endsWith('*') || dataset.tables.get(reference.tableId)?.viewQuery))
      throw beyondDouble('read a wildcard table or a view at an earlier time');
    if (path.endsWith('*'))
      return add(wildcardSource([...dataset.tables.values()], path, reference.tableId.slice(0, -1)));
    const table = dataset.tables.get(reference.tableId);
    if (!table)
      throw notFound(`Table ${dataset.id}.${reference.tableId} was not found in location ${dataset.location}`);
    if (table.viewQuery) {
      reach(table);
      const [view] = (await parseScript(table.viewQuery)).statements;
      const inner = { store: context.store, project: reference.projectId, parameters: [], isOwner: context.isOwner };
      return `(${(await bind(table.viewQuery, view, inner, binding, depth + 1)).text}\n)`;
    }
    if (table.current.fields.length === 0) throw invalidQuery(`Table ${table.id} does not have a schema.`);
    const staged = time === undefined ? context.transaction?.rowsOf(table) : undefined;
    return add({ tables: [table], rows: staged ?? table.read(time) });
  }

  const edits = [...extraEdits];
  for (const node of await tablePaths(sql, statement)) {
    const path = namesOf(node.pathExpr).join('.');
    const alias = node.alias ? '' : ` AS ${quote(path.split('.').at(-1)!)}`;
    edits.push({ ...spanOf(node.pathExpr), text: ` ${await replacementFor(node, path)}${alias} ` });
    if (node.forSystemTime) edits.push({ ...spanOf(node.forSystemTime), text: '' });
  }
  for (const call of findNodes(statement, 'astTvfNode')) {
    const name = namesOf(call.name).join('.').toUpperCase();
    if (name !== 'APPENDS' && name !== 'EXTERNAL_QUERY') continue;
    const alias = call.alias ? ` AS ${quote(call.alias.identifier.idString)}` : '';
    edits.push({
      ...spanOf(call),
      text: ` ${name === 'APPENDS' ? await appends(call) : externalQuery(sql, call)}${alias} `,
    });
  }
  const fields = [...binding.tables.values()].flatMap(({ rows }) => rows.fields);
  return new EditedSql(sql, [...edits, ...expressionEdits(statement, fields)]);
}
