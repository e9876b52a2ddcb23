import { badInput, GadwallError, quoted } from '../errors.ts';
import { writableConnector } from '../execution/writes/route.ts';
import { changeCatalog, deleteFromCatalog } from '../execution/writes/write.ts';
import type { DatasetSummary, TableInfo, TableSummary } from '../plan/catalog.ts';
import { parseFields, type FieldInput } from '../plan/field-input.ts';
import { findField, resolvePath, typeName, type Field, type FieldType } from '../plan/field.ts';
import { parseDatasetId, parseTableId, tableId } from '../plan/ids.ts';
import { checkColumnName, checkColumnNames, checkDatasetName, checkTableName } from '../plan/names.ts';
import { fitTableOptions } from '../plan/table-options.ts';
import { parseValue } from '../plan/values/parse.ts';
import type { TableChange, TableOptions } from '../plan/write.ts';
import type { Context } from './context.ts';
import {
  parseDatasetOptions,
  parseTableOptions,
  type DatasetOptionsInput,
  type Nullable,
  type TableOptionsInput,
} from './options.ts';

type Arguments<Optional> = { readonly id: string } & Nullable<Optional>;

const MAX_COLUMNS = 10_000;

export async function createDataset(
  args: Arguments<{ location: string; ifNotExists: boolean }> & DatasetOptionsInput,
  { scope }: Context,
): Promise<DatasetSummary | undefined> {
  const ref = parseDatasetId(args.id);
  checkDatasetName(ref.dataset);
  const location = args.location ?? undefined;
  const ifNotExists = args.ifNotExists ?? false;
  await changeCatalog(scope, { kind: 'createDataset', ref, location, options: parseDatasetOptions(args), ifNotExists });
  return { ref };
}

export async function alterDataset(
  args: { readonly id: string } & DatasetOptionsInput,
  { scope }: Context,
): Promise<DatasetSummary> {
  const ref = parseDatasetId(args.id);
  await changeCatalog(scope, { kind: 'alterDataset', ref, options: parseDatasetOptions(args) });
  return { ref };
}

export function deleteDataset(
  { id, cascade, ifExists }: Arguments<{ cascade: boolean; ifExists: boolean }>,
  { scope }: Context,
): Promise<boolean> {
  const ref = parseDatasetId(id);
  return deleteFromCatalog(scope, { kind: 'deleteDataset', ref, cascade: cascade ?? false }, ifExists ?? false);
}

export async function createTable(
  args: Arguments<{ options: TableOptionsInput; ifNotExists: boolean; replace: boolean }> & {
    readonly fields: readonly FieldInput[];
  },
  { scope }: Context,
): Promise<TableSummary | undefined> {
  const ref = parseTableId(args.id);
  checkTableName(ref.table);
  const ifNotExists = args.ifNotExists ?? false;
  const replace = args.replace ?? false;
  if (ifNotExists && replace) throw badInput('ifNotExists and replace cannot both be true.');
  if (args.fields.length === 0 || args.fields.length > MAX_COLUMNS)
    throw badInput(`A table has 1 to ${MAX_COLUMNS} fields.`);
  const fields = parseFields(args.fields);
  checkColumnNames(fields);
  const options = fitTableOptions(parseTableOptions(args.options), fields);
  await changeCatalog(scope, { kind: 'createTable', ref, fields, options, ifNotExists, replace });
  return scope.catalog.table(ref);
}

export async function createView(
  args: Arguments<{ materialized: boolean; replace: boolean }> & { readonly sql: string },
  { scope }: Context,
): Promise<TableSummary | undefined> {
  const ref = parseTableId(args.id);
  checkTableName(ref.table);
  const materialized = args.materialized ?? false;
  await changeCatalog(scope, { kind: 'createView', ref, sql: args.sql, materialized, replace: args.replace ?? false });
  return scope.catalog.table(ref);
}

export async function alterTable(
  args: { readonly id: string; readonly change: TableChangeInput },
  { scope }: Context,
): Promise<TableSummary | undefined> {
  const ref = parseTableId(args.id);
  writableConnector(scope, ref.project);
  const table = await scope.catalog.requireTable(ref, true);
  const change = parseTableChange(args.change, table);
  await changeCatalog(scope, { kind: 'alterTable', ref, table, change });
  return scope.catalog.table(change.kind === 'renameTo' ? { ...ref, table: change.name } : ref);
}

export function deleteTable({ id, ifExists }: Arguments<{ ifExists: boolean }>, { scope }: Context): Promise<boolean> {
  return deleteFromCatalog(scope, { kind: 'deleteTable', ref: parseTableId(id) }, ifExists ?? false);
}

/** Exactly one member is set. */
export type TableChangeInput = Nullable<{
  renameTo: string;
  addColumn: FieldInput;
  dropColumn: string;
  renameColumn: { readonly from: string; readonly to: string };
  setColumnType: { readonly column: string; readonly type: FieldType };
  setColumnDefault: { readonly column: string; readonly value?: unknown };
  setColumnDescription: { readonly column: string; readonly description: string };
  dropNotNull: string;
  setOptions: TableOptionsInput;
}>;

const WIDENINGS: Partial<Record<FieldType, readonly FieldType[]>> = {
  INT64: ['NUMERIC', 'BIGNUMERIC', 'FLOAT64'],
  NUMERIC: ['NUMERIC', 'BIGNUMERIC', 'FLOAT64'],
  BIGNUMERIC: ['BIGNUMERIC'],
};

/** Checks a change by BigQuery's rules, which hold on both engines. */
function parseTableChange(input: TableChangeInput, table: TableInfo): TableChange {
  const id = tableId(table.ref);
  if (input.setOptions) return { kind: 'setOptions', options: changedOptions(input.setOptions, table) };
  if (input.setColumnDescription) {
    const { column, description } = input.setColumnDescription;
    return { kind: 'setColumnDescription', fieldPath: resolvePath(table.fields, column, id), description };
  }
  if (table.kind === 'EXTERNAL')
    throw new GadwallError('READ_ONLY', `${id} takes its name and columns from outside, so they cannot change here.`, {
      hint: 'Put its rows in a table first, with execute and a destination.',
    });
  if (table.kind !== 'TABLE')
    throw badInput(`${id} is ${table.kind}, so only its options and descriptions can change.`);
  if (typeof input.renameTo === 'string') {
    checkTableName(input.renameTo);
    return { kind: 'renameTo', name: input.renameTo };
  }
  if (input.addColumn) return { kind: 'addColumn', field: newColumn(input.addColumn, table) };
  if (input.renameColumn) {
    const { from, to } = input.renameColumn;
    const column = freeColumn(from, table, 'renamed');
    checkColumnName(to);
    if (findField(table.fields, to) !== column) checkUnused(to, table);
    return { kind: 'renameColumn', column, name: to };
  }
  if (input.setColumnType) {
    const { type } = input.setColumnType;
    const column = freeColumn(input.setColumnType.column, table, 'given another type');
    if (column.mode !== 'REPEATED' && WIDENINGS[column.type]?.includes(type))
      return { kind: 'setColumnType', column, type };
    throw badInput(
      `${column.name} is ${typeName(column)}, which cannot become ${type}.`,
      'A type can only widen: INT64 to NUMERIC, BIGNUMERIC or FLOAT64, and NUMERIC to the last two.',
    );
  }
  if (input.setColumnDefault) {
    const column = topColumn(input.setColumnDefault.column, table);
    const { value = null } = input.setColumnDefault;
    return {
      kind: 'setColumnDefault',
      column,
      value: value === null ? null : parseValue(value, column, `The default of ${column.name}`),
    };
  }
  if (typeof input.dropNotNull === 'string')
    return { kind: 'dropNotNull', column: topColumn(input.dropNotNull, table) };
  const column = freeColumn(input.dropColumn ?? '', table, 'dropped');
  if (table.fields.length === 1) throw badInput(`${column.name} is the only column of ${id}.`, 'Use deleteTable.');
  return { kind: 'dropColumn', column };
}

function topColumn(name: string, table: TableInfo): Field {
  const [column, ...below] = resolvePath(table.fields, name, tableId(table.ref));
  if (column && below.length === 0) return column;
  throw badInput(`${quoted(name)} lies inside a struct, and only a top-level column can change in this way.`);
}

/** A column that nothing else of the table depends on. */
function freeColumn(name: string, table: TableInfo, change: string): Field {
  const column = topColumn(name, table);
  const uses = {
    'primary key': table.primaryKey,
    clustering: table.clustering,
    partitioning: [table.partitioning?.column],
  };
  const use = Object.entries(uses).find(([, names]) => names?.includes(column.name))?.[0];
  if (use) throw badInput(`${column.name} is part of the table's ${use}, so it cannot be ${change}.`);
  return column;
}

function checkUnused(name: string, table: TableInfo): void {
  if (findField(table.fields, name))
    throw new GadwallError('ALREADY_EXISTS', `${tableId(table.ref)} already has a column ${quoted(name)}.`);
}

function newColumn(input: FieldInput, table: TableInfo): Field {
  const fields = parseFields([input]);
  checkColumnNames(fields);
  checkUnused(input.name, table);
  if (input.mode === 'REQUIRED')
    throw badInput(`${quoted(input.name)} cannot be added as REQUIRED, since existing rows have no value for it.`);
  return fields[0] as Field;
}

function changedOptions(input: TableOptionsInput, table: TableInfo): TableOptions {
  const options = fitTableOptions(parseTableOptions(input, table.partitioning), table.fields);
  const { partitioning } = options;
  const differs = (['column', 'unit', 'start', 'end', 'interval'] as const).some(
    (key) => partitioning && partitioning[key] !== table.partitioning?.[key],
  );
  if (differs || (input.partitioning === null && table.partitioning)) {
    throw badInput(
      "Of a table's partitioning, only expirationMs and requireFilter can change.",
      'Copy the rows into a new table with execute and a destination.',
    );
  }
  return options;
}
