import { badInput } from '../errors.ts';
import { changeCatalog, deleteFromCatalog } from '../execution/writes/write.ts';
import { writableConnector } from '../execution/writes/route.ts';
import type { DatasetSummary, TableSummary } from '../plan/catalog.ts';
import { parseFields, type FieldInput } from '../plan/field-input.ts';
import { parseDatasetId, parseTableId } from '../plan/ids.ts';
import { checkColumnNames, checkDatasetName, checkTableName } from '../plan/names.ts';
import { fitTableOptions } from '../plan/table-options.ts';
import type { Context } from './context.ts';
import {
  parseDatasetOptions,
  parseTableOptions,
  type DatasetOptionsInput,
  type Nullable,
  type TableOptionsInput,
} from './options.ts';
import { parseTableChange, type TableChangeInput } from './table-change.ts';

type Arguments<Optional> = { readonly id: string } & Nullable<Optional>;

const MAX_COLUMNS = 10_000;

export async function createDataset(
  args: Arguments<{ location: string; ifNotExists: boolean }> & DatasetOptionsInput,
  { scope }: Context,
): Promise<DatasetSummary | undefined> {
  const ref = parseDatasetId(args.id);
  checkDatasetName(ref.dataset);
  const options = parseDatasetOptions(args);
  await changeCatalog(scope, {
    kind: 'createDataset',
    ref,
    location: args.location ?? undefined,
    options,
    ifNotExists: args.ifNotExists ?? false,
  });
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
  return deleteFromCatalog(
    scope,
    { kind: 'deleteDataset', ref: parseDatasetId(id), cascade: cascade ?? false },
    ifExists ?? false,
  );
}

export async function createTable(
  args: Arguments<{ options: TableOptionsInput; ifNotExists: boolean; replace: boolean }> & {
    readonly fields: readonly FieldInput[];
  },
  { scope }: Context,
): Promise<TableSummary | undefined> {
  const ref = parseTableId(args.id);
  checkTableName(ref.table);
  if (args.ifNotExists && args.replace) throw badInput('ifNotExists and replace cannot both be true.');
  if (args.fields.length === 0 || args.fields.length > MAX_COLUMNS)
    throw badInput(`A table has 1 to ${MAX_COLUMNS} fields.`);
  const fields = parseFields(args.fields);
  checkColumnNames(fields);
  const options = fitTableOptions(parseTableOptions(args.options), fields);
  await changeCatalog(scope, {
    kind: 'createTable',
    ref,
    fields,
    options,
    ifNotExists: args.ifNotExists ?? false,
    replace: args.replace ?? false,
  });
  return scope.catalog.table(ref);
}

export async function createView(
  args: Arguments<{ materialized: boolean; replace: boolean }> & { readonly sql: string },
  { scope }: Context,
): Promise<TableSummary | undefined> {
  const ref = parseTableId(args.id);
  checkTableName(ref.table);
  await changeCatalog(scope, {
    kind: 'createView',
    ref,
    sql: args.sql,
    materialized: args.materialized ?? false,
    replace: args.replace ?? false,
  });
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
