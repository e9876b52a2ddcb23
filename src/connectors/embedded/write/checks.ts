import { folded } from '../../../duckdb/guard/tokens.ts';
import { badInput, GadwallError, quoted } from '../../../errors.ts';
import type { TableKind } from '../../../plan/catalog.ts';
import { findField, type Field } from '../../../plan/field.ts';
import { datasetId, tableId, type DatasetRef, type TableRef } from '../../../plan/ids.ts';
import { checkDatasetName } from '../../../plan/names.ts';
import { duckDbType } from '../../../sql/duckdb-types.ts';
import { isView, type EmbeddedCatalog } from '../catalog.ts';
import type { DefinedColumn, TableDefinition } from '../structure.ts';

/** DuckDB's own schemas, and its catalogs, whose names would make `dataset.table` ambiguous. */
const RESERVED_DATASETS = ['main', 'information_schema', 'pg_catalog', 'temp', 'system'];

export function checkNewDatasetName({ project, dataset }: DatasetRef): void {
  checkDatasetName(dataset);
  if (![...RESERVED_DATASETS, project].includes(folded(dataset))) return;
  throw badInput(
    `DuckDB reserves the name ${quoted(dataset)}, so a dataset of an embedded project cannot have it.`,
    `Choose a name other than ${RESERVED_DATASETS.join(', ')} and the project's own.`,
  );
}

/** Throws where one of `names` differs from `name` by case alone, which DuckDB cannot tell apart. */
export function refuseOtherCase(name: string, names: readonly string[]): void {
  const other = names.find((existing) => existing !== name && folded(existing) === folded(name));
  if (other === undefined) return;
  const message = `${quoted(other)} already exists, and an embedded project cannot also hold ${quoted(name)}, which differs only by case.`;
  throw new GadwallError('ALREADY_EXISTS', message, { hint: 'Use the existing spelling, or another name.' });
}

export function alreadyExists(id: string, hint?: string): GadwallError {
  return new GadwallError('ALREADY_EXISTS', `${id} already exists.`, { hint });
}

/** The names and kinds of a dataset's tables. This works also where a view among them is broken. */
export async function tablesIn(catalog: EmbeddedCatalog, ref: DatasetRef): Promise<Map<string, TableKind>> {
  const tables = await catalog.listTables(ref.dataset);
  if (!tables) throw new GadwallError('NOT_FOUND', `There is no dataset ${datasetId(ref)}.`);
  return new Map(tables.map((table) => [table.ref.table, table.kind]));
}

/** The kind of what has the name that a table or view is to get. */
export async function occupantOf(catalog: EmbeddedCatalog, ref: TableRef): Promise<TableKind | undefined> {
  const tables = await tablesIn(catalog, ref);
  refuseOtherCase(ref.table, [...tables.keys()]);
  return tables.get(ref.table);
}

export function refuseServed(ref: TableRef, kind: TableKind | undefined): void {
  if (kind !== 'EXTERNAL') return;
  throw new GadwallError('READ_ONLY', `${tableId(ref)} is a served file, which cannot be changed.`, {
    hint: 'Copy it to a table first, with copyTable.',
  });
}

export function refuseView({ ref, kind }: Pick<TableDefinition, 'ref' | 'kind'>, hint?: string): void {
  if (isView(kind)) throw badInput(`${tableId(ref)} is a view, and this needs a table.`, hint);
}

export function requireWritable(table: TableDefinition): TableDefinition {
  refuseServed(table.ref, table.kind);
  refuseView(table);
  return table;
}

/** The column that a write was checked against, unless the table changed while the write waited for its turn. */
export function currentColumn(table: TableDefinition, field: Field): DefinedColumn {
  const now = findField(table.fields, field.name);
  if (now?.name === field.name && duckDbType(now) === duckDbType(field))
    return table.columns[table.fields.indexOf(now)] as DefinedColumn;
  throw new GadwallError('ABORTED', `The column ${quoted(field.name)} of ${tableId(table.ref)} changed meanwhile.`, {
    hint: 'Try again.',
    staleMetadata: true,
  });
}
