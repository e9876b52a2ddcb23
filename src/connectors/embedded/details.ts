import { randomUUID } from 'node:crypto';
import type { Session } from '../../duckdb/session.ts';
import type { DatasetInfo, TableInfo } from '../../plan/catalog.ts';
import { findField, type Field } from '../../plan/field.ts';
import { DETAILS_TABLE, qualifiedName } from './store.ts';
import type { TableRef } from '../../plan/ids.ts';

/** A dataset, or one of its tables, spelled as in the catalog. */
export interface CatalogName {
  readonly dataset: string;
  readonly table?: string;
}

/** `fields` are the table's as they were declared. DuckDB's catalog decides which of them exist, and their types. */
export type TableDetails = Partial<Omit<TableInfo, 'ref' | 'primaryKey' | 'rowCount'>> & {
  /** Replaced by a write that may give rows other row ids. */
  readonly numbering?: string;
};
/** The kind marks a dataset that exists only for served files. */
export type DatasetDetails = Partial<Omit<DatasetInfo, 'ref'>> & { readonly kind?: 'EXTERNAL' };

const IS_NAMED = `dataset = $1 AND "table" = $2`;

export async function readDetails(
  session: Session,
  { dataset, table = '' }: CatalogName,
): Promise<TableDetails & DatasetDetails> {
  const sql = `SELECT details FROM ${DETAILS_TABLE} WHERE ${IS_NAMED}`;
  const [row] = await session.all<{ details: string }>({ sql, values: [dataset, table] });
  return JSON.parse(row?.details ?? '{}') as TableDetails & DatasetDetails;
}

/** Notes that it was modified now and, where `details` are given, replaces those. Gives the time. */
export async function saveDetails(
  session: Session,
  { dataset, table = '' }: CatalogName,
  details?: TableDetails | DatasetDetails,
): Promise<number> {
  const now = Date.now();
  const key = [dataset, table, BigInt(now)];
  const json = JSON.stringify(details ?? {});
  const updated = await session.run({
    sql: `UPDATE ${DETAILS_TABLE} SET modified_at = $3${details ? ', details = $4' : ''} WHERE ${IS_NAMED}`,
    values: details ? [...key, json] : key,
  });
  if (updated === 0)
    await session.run({ sql: `INSERT INTO ${DETAILS_TABLE} VALUES ($1, $2, $3, $4)`, values: [...key, json] });
  return now;
}

/** Ends the cursors that hold a row id of the table. It does not count as a modification. */
export async function renumber(session: Session, { dataset, table = '' }: CatalogName): Promise<void> {
  await session.run({
    sql: `UPDATE ${DETAILS_TABLE} SET details = json_merge_patch(details, $3) WHERE ${IS_NAMED}`,
    values: [dataset, table, JSON.stringify(renumbered({}))],
  });
}

export function renumbered(details: TableDetails): TableDetails {
  return { ...details, numbering: randomUUID() };
}

export function numberingOf({ createdAt, numbering }: TableDetails): string {
  return `${createdAt} ${numbering}`;
}

/** Rows that a transaction has added, and not yet committed, have ids from here on. */
const FIRST_UNCOMMITTED_ROW_ID = '36028797018960000';

/** Runs a write, which may update `table`. DuckDB moves a row to the table's end where an update sets a list or an indexed column. */
export async function followingRowIds<T>(
  session: Session,
  table: { readonly ref: TableRef; readonly hasRowId: boolean; readonly primaryKey?: readonly string[] } | undefined,
  update: () => Promise<T>,
): Promise<{ result: T; hasMoved: boolean }> {
  if (!table?.hasRowId || table.primaryKey) return { result: await update(), hasMoved: false };
  const { ref } = table;
  const sql = `SELECT count(*) AS n FROM ${qualifiedName(ref)} WHERE rowid < ${FIRST_UNCOMMITTED_ROW_ID}`;
  const inPlace = async (): Promise<string | undefined> => (await session.all<{ n: string }>(sql))[0]?.n;
  const before = await inPlace();
  const result = await update();
  const hasMoved = (await inPlace()) !== before;
  if (hasMoved) await renumber(session, ref);
  return { result, hasMoved };
}

/** For a dataset, its tables' details go too. */
export async function removeDetails(session: Session, { dataset, table }: CatalogName): Promise<void> {
  await session.run(
    table === undefined
      ? { sql: `DELETE FROM ${DETAILS_TABLE} WHERE dataset = $1`, values: [dataset] }
      : { sql: `DELETE FROM ${DETAILS_TABLE} WHERE ${IS_NAMED}`, values: [dataset, table] },
  );
}

export async function moveDetails(session: Session, from: CatalogName, table: string): Promise<void> {
  const details = await readDetails(session, from);
  await removeDetails(session, from);
  await saveDetails(session, { dataset: from.dataset, table }, details);
}

/** What a table starts with. Its expiry is only reported: nothing is ever deleted for it. */
export async function newTableDetails(session: Session, dataset: string): Promise<TableDetails> {
  const { defaultTableExpirationMs: lifetime } = await readDetails(session, { dataset });
  const createdAt = Date.now();
  return { createdAt, expiresAt: lifetime === undefined ? undefined : createdAt + lifetime };
}

/** Details with options applied: one that is absent stays as it is, and null clears it. */
export function withOptions<T extends object>(details: T, options: { [Key in keyof T]?: T[Key] | null }): T {
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  return { ...details, ...Object.fromEntries(given.map(([key, value]) => [key, value ?? undefined])) };
}

/** Fields as DuckDB holds them, with what their declarations add. */
export function withDeclarations(
  fields: readonly Field[],
  declared: readonly Field[] = [],
  depth: number = 0,
): Field[] {
  return fields.map((field) => {
    const source = findField(declared, field.name);
    if (!source) return field;
    const isRequired = depth > 0 && field.mode === 'NULLABLE' && source.mode === 'REQUIRED';
    const isBig = field.type === 'BIGNUMERIC' && source.type === 'BIGNUMERIC' && field.precision === undefined;
    return {
      ...field,
      mode: isRequired ? 'REQUIRED' : field.mode,
      description: source.description,
      ...(isBig && { precision: source.precision, scale: source.scale }),
      ...(field.fields && { fields: withDeclarations(field.fields, source.fields, depth + 1) }),
    };
  });
}

/** Details after one ALTER TABLE, which can rename, drop or retype one column. */
export function followColumns(details: TableDetails, before: readonly Field[], after: readonly Field[]): TableDetails {
  const renamed = (name: string): string | undefined =>
    before.length === after.length
      ? after[before.findIndex((field) => field.name === name)]?.name
      : findField(after, name)?.name;
  const { fields = [], clustering, partitioning, foreignKeys } = details;
  const clustered = clustering?.flatMap((name) => renamed(name) ?? []);
  const partitionColumn = partitioning?.column && renamed(partitioning.column);
  return {
    ...details,
    fields: withDeclarations(
      after,
      fields.map((field) => ({ ...field, name: renamed(field.name) ?? '' })),
    ),
    clustering: clustered?.length ? clustered : undefined,
    partitioning: !partitioning?.column
      ? partitioning
      : partitionColumn
        ? { ...partitioning, column: partitionColumn }
        : undefined,
    foreignKeys: foreignKeys
      ?.map((key) => ({ ...key, columns: key.columns.map(({ from, to }) => ({ from: renamed(from) ?? '', to })) }))
      .filter(({ columns }) => columns.every(({ from }) => from)),
  };
}
