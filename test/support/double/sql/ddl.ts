import { invalidQuery } from '../errors.ts';
import { parseName } from '../store.ts';
import type { TableOptions } from '../table.ts';
import { listRows, reshapeRows, storedRows } from '../values/rows.ts';
import { nowMs } from '../values/time.ts';
import {
  alreadyExists,
  checkDatasetOptions,
  checkTable,
  createDataset,
  createTable,
  deleteDataset,
} from '../write/definitions.ts';
import { conform, typeSql } from '../write/row-rules.ts';
import { alteredTable } from './alter.ts';
import { qualify, type QueryContext } from './bind.ts';
import { Clauses } from './ddl-clauses.ts';
import { NO_COST, prepare, type Prepared } from './query.ts';
import { findNodes, namesOf, unwrap, type Parsed } from './syntax.ts';

interface Statement {
  type: string;
  node: any;
  path: string;
  clauses: Clauses;
  context: QueryContext;
}

/** What a statement would do. With no `perform`, it is skipped. */
interface Action extends Partial<Pick<Prepared, 'tables' | 'cost'>> {
  operation?: string;
  perform?(ended?: AbortSignal): unknown;
}

async function datasetAction({ type, node, path, clauses, context }: Statement, reference: any): Promise<Action> {
  const { store } = context;
  const existing = store.datasets(reference.projectId).get(reference.datasetId);
  if (existing ? node.isIfNotExists : node.isIfExists) return {};
  if (type === 'CREATE_SCHEMA') {
    if (existing) throw alreadyExists(`Dataset ${existing.id}`);
    const options = await clauses.withOptions({ location: context.location }, node.optionsList, 'dataset');
    return { operation: 'CREATE', perform: () => createDataset(store, reference, options) };
  }
  const dataset = store.dataset(reference);
  if (type === 'DROP_SCHEMA')
    return { operation: 'DROP', perform: () => deleteDataset(store, reference, node.dropMode === 'CASCADE') };
  const options = await clauses.withOptions(dataset.options, findNodes(node, 'optionsList')[0], 'dataset');
  if (options.location !== dataset.options.location) throw invalidQuery(`The location of ${path} cannot be changed`);
  checkDatasetOptions(options);
  return { operation: 'ALTER', perform: () => (dataset.options = options) };
}

const partitioningOf = ({ timePartitioning: time, rangePartitioning }: TableOptions) =>
  JSON.stringify([time?.type, time?.field, rangePartitioning]);

async function creation({ type, node, clauses, context }: Statement, reference: any): Promise<Action> {
  const { store } = context;
  const existing = store.dataset(reference).tables.get(reference.tableId);
  if (node.isOrReplace && node.isIfNotExists) throw invalidQuery('OR REPLACE cannot be used with IF NOT EXISTS');
  if (existing && node.isIfNotExists) return {};
  if (existing && !node.isOrReplace) throw alreadyExists(`Table ${existing.id}`);
  const columns = findNodes(node.tableElementList, 'astColumnDefinitionNode');
  const declared = await Promise.all(columns.map((column) => clauses.field(column)));
  const query = node.query && clauses.text(node.query);
  const typed = declared.map((field) => `CAST(NULL AS ${typeSql(field)}) AS \`${field.name}\``);
  const select =
    query && (await prepare(typed.length > 0 ? `(SELECT ${typed} LIMIT 0) UNION ALL (${query})` : query, context));
  const fields = declared.length > 0 ? declared : select?.fields;
  if (!fields) throw invalidQuery('No column definitions in CREATE TABLE');
  const primaryKey = clauses.primaryKey(node.tableElementList);
  const content = { CREATE_VIEW: { view: { query } }, CREATE_MATERIALIZED_VIEW: { materializedView: { query } } }[type];
  const base = {
    ...(content ?? { fields }),
    ...clauses.layout(node, fields),
    ...(primaryKey && { tableConstraints: { primaryKey } }),
  };
  const options = await clauses.withOptions(base, node.optionsList, 'table');
  await checkTable(store, reference, options);
  if (existing && !type.startsWith(`CREATE_${existing.type}`))
    throw invalidQuery(
      `${existing.id} is not allowed for this operation because it currently has type ${existing.type}`,
    );
  if (existing && partitioningOf(existing.options) !== partitioningOf(options))
    throw invalidQuery(
      'Cannot replace a table with a different partitioning spec. Instead, DROP the table, and then recreate it.',
    );
  return {
    operation: existing ? 'REPLACE' : 'CREATE',
    ...(select && !content && { tables: select.tables, cost: select.cost }),
    async perform(ended) {
      const selected = select && !content ? listRows(await select.run()) : [];
      const rows = storedRows(
        fields,
        selected.map((row) => conform(fields, row)),
      );
      ended?.throwIfAborted();
      const table = createTable(store, reference, options);
      if (!content) table.commit(reshapeRows(rows, table.current.fields));
    },
  };
}

async function tableAction(statement: Statement, reference: any): Promise<Action> {
  const { type, node, clauses, context } = statement;
  const { store } = context;
  if (type.startsWith('CREATE')) return creation(statement, reference);
  if (node.isIfExists && !store.datasets(reference.projectId).get(reference.datasetId)?.tables.has(reference.tableId))
    return {};
  const table = store.table(reference);
  if (type.replace(/^[A-Z]+_/, '') !== (table.viewQuery ? table.type : 'TABLE'))
    throw invalidQuery(`${table.id} has type ${table.type}, so ${type.replaceAll('_', ' ')} does not apply`);
  if (type.startsWith('DROP')) return { operation: 'DROP', perform: () => table.drop() };
  const { options, tableId, convert } = await alteredTable(table, node.actionList.actions, clauses);
  const isRenamed = tableId !== reference.tableId;
  if (isRenamed && options.tableConstraints?.primaryKey)
    throw invalidQuery(`Cannot rename ${table.id}, because it has a primary key constraint`);
  const isRetyped = findNodes(node, 'astAlterColumnTypeActionNode').length > 0;
  if ((isRenamed || isRetyped) && nowMs() < table.streamedAt + store.settings.streamingLockMs)
    throw invalidQuery(`Cannot ${isRenamed ? 'rename' : 'alter'} ${table.id}, because it has streaming data`);
  await checkTable(store, { ...reference, tableId }, options);
  if (tableId !== reference.tableId && table.dataset.tables.has(tableId))
    throw alreadyExists(`Table ${table.dataset.id}.${tableId}`);
  return {
    operation: 'ALTER',
    perform() {
      table.redefine(options, convert(table.current));
      table.drop();
      table.reference = { ...table.reference, tableId };
      table.dataset.tables.set(tableId, table);
    },
  };
}

export async function prepareDdl(sql: string, { statements, statementType: type }: Parsed, context: QueryContext) {
  const node = unwrap(statements[0]);
  const path = namesOf(node.name ?? node.path).join('.');
  const statement = { type, node, path, clauses: new Clauses(sql, context), context };
  const isTemporary = node.scope === 'TEMPORARY';
  if (isTemporary && !context.temporary)
    throw invalidQuery('Use of CREATE TEMPORARY TABLE requires a script or session');
  if (context.transaction && !isTemporary) throw invalidQuery('DDL statements are not supported in a transaction');
  const isDataset = type.endsWith('_SCHEMA');
  const named = isTemporary ? { ...context.temporary!.reference, tableId: path } : undefined;
  const { tableId, ...dataset } = isDataset
    ? parseName(`${path}.`, context.project)
    : (named ?? qualify(path, context));
  const reference = isDataset ? dataset : { ...dataset, tableId };
  const action = await (isDataset ? datasetAction : tableAction)(statement, reference);
  const { operation = 'SKIP', tables = [], cost = NO_COST } = action;
  const prepared: Prepared = {
    statementType: type,
    tables,
    cost,
    dataset: isTemporary ? undefined : context.store.datasets(dataset.projectId).get(dataset.datasetId),
    statistics: { ddlOperationPerformed: operation, [isDataset ? 'ddlTargetDataset' : 'ddlTargetTable']: reference },
    async run(ended) {
      ended?.throwIfAborted();
      await action.perform?.(ended);
      return undefined;
    },
  };
  return prepared;
}
