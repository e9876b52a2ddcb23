import type { ScriptStatement } from '../../../duckdb/guard/index.ts';
import type { Session } from '../../../duckdb/session.ts';
import { badInput, GadwallError, quoted } from '../../../errors.ts';
import { findField, type Field } from '../../../plan/field.ts';
import { datasetId, tableId, type DatasetRef, type TableRef } from '../../../plan/ids.ts';
import type { Ddl, FieldDefinition, TableOptions } from '../../../plan/write.ts';
import { duckDbType, quoteName } from '../../../sql/duckdb-types.ts';
import { isView, noSuchTable } from '../catalog.ts';
import {
  newTableDetails,
  renumbered,
  readDetails,
  removeDetails,
  saveDetails,
  withOptions,
  type DatasetDetails,
  type TableDetails,
} from '../details.ts';
import { qualifiedName } from '../store.ts';
import { alreadyExists, checkNewDatasetName, occupantOf, refuseOtherCase, refuseServed, tablesIn } from './checks.ts';
import { literal } from './native.ts';
import type { WritableProject } from './workspace.ts';

export type DdlOf<Kind extends Ddl['kind']> = Extract<Ddl, { kind: Kind }>;

/** The project, and the session whose transaction is open. */
export type DdlContext = Pick<WritableProject, 'catalog' | 'clientSql'> & { readonly session: Session };

function schemaName({ project, dataset }: DatasetRef): string {
  return `${quoteName(project)}.${quoteName(dataset)}`;
}

export async function createDataset({ session, catalog }: DdlContext, change: DdlOf<'createDataset'>): Promise<void> {
  const { ref, location, options, ifNotExists } = change;
  checkNewDatasetName(ref);
  const names = (await catalog.listDatasets()).map((dataset) => dataset.ref.dataset);
  refuseOtherCase(ref.dataset, names);
  if (names.includes(ref.dataset)) {
    if (ifNotExists) return;
    throw alreadyExists(datasetId(ref), 'Set ifNotExists to accept that.');
  }
  await session.run(`CREATE SCHEMA ${schemaName(ref)}`);
  await saveDetails(session, ref, withOptions<DatasetDetails>({ createdAt: Date.now(), location }, options));
}

export async function alterDataset({ session, catalog }: DdlContext, change: DdlOf<'alterDataset'>): Promise<void> {
  const { ref, options } = change;
  await tablesIn(catalog, ref);
  // A dataset that was made for served files becomes the user's own.
  await saveDetails(
    session,
    ref,
    withOptions<DatasetDetails>(await readDetails(session, ref), { ...options, kind: null }),
  );
}

export async function deleteDataset({ session, catalog }: DdlContext, change: DdlOf<'deleteDataset'>): Promise<void> {
  const { ref, cascade } = change;
  const tables = await tablesIn(catalog, ref);
  for (const [table, kind] of tables) refuseServed({ ...ref, table }, kind);
  if (tables.size > 0 && !cascade)
    throw badInput(`${datasetId(ref)} still holds tables.`, 'Set cascade to delete them too.');
  await session.run(`DROP SCHEMA ${schemaName(ref)} CASCADE`);
  await removeDetails(session, { dataset: ref.dataset });
}

export function defaultSql(field: FieldDefinition): string | undefined {
  return field.defaultCell === undefined ? field.defaultValue : literal(field.defaultCell, field);
}

/** A field as the details keep it. DuckDB keeps its default. */
export function withoutDefault(field: FieldDefinition): FieldDefinition {
  return { ...field, defaultCell: undefined, defaultValue: undefined };
}

export function keySql(key: readonly string[], fields: readonly Field[]): string {
  const wide = key.find((name) => findField(fields, name)?.type === 'BIGNUMERIC');
  if (wide === undefined) return `PRIMARY KEY (${key.map(quoteName).join(', ')})`;
  throw new GadwallError(
    'UNSUPPORTED',
    `An embedded project cannot make the BIGNUMERIC ${quoted(wide)} part of a primary key.`,
    {
      hint: 'Use NUMERIC, INT64 or STRING.',
    },
  );
}

/** Makes the table, in the place of any of that name. `details` are what it has beside its options. */
export async function defineTable(
  session: Session,
  ref: TableRef,
  fields: readonly FieldDefinition[],
  { primaryKey, ...options }: TableOptions,
  details?: TableDetails,
): Promise<void> {
  const parts = fields.map((field) => {
    const fallback = defaultSql(field);
    const rules = [field.mode === 'REQUIRED' && 'NOT NULL', fallback && `DEFAULT (${fallback})`].filter(Boolean);
    return [quoteName(field.name), duckDbType(field), ...rules].join(' ');
  });
  if (primaryKey) parts.push(keySql(primaryKey, fields));
  await session.run(`CREATE OR REPLACE TABLE ${qualifiedName(ref)} (${parts.join(', ')})`);
  const kept = renumbered(details ?? (await newTableDetails(session, ref.dataset)));
  await saveDetails(session, ref, withOptions(kept, { ...options, fields: fields.map(withoutDefault) }));
}

export async function createTable({ session, catalog }: DdlContext, change: DdlOf<'createTable'>): Promise<void> {
  const { ref, fields, options, ifNotExists, replace } = change;
  const kind = await occupantOf(catalog, ref);
  if (kind && ifNotExists && !replace) return;
  refuseServed(ref, kind);
  if (kind && isView(kind)) throw alreadyExists(`The view ${tableId(ref)}`, 'Delete it first.');
  if (kind && !replace) throw alreadyExists(tableId(ref), 'Set ifNotExists to keep it, or replace to start it anew.');
  await defineTable(session, ref, fields, options);
}

export async function createView(
  { session, catalog, clientSql }: DdlContext,
  change: DdlOf<'createView'>,
): Promise<void> {
  const { ref, sql, materialized, replace } = change;
  const kind = await occupantOf(catalog, ref);
  refuseServed(ref, kind);
  if (kind && !isView(kind)) throw alreadyExists(`The table ${tableId(ref)}`, 'Delete it first.');
  if (kind && !replace) throw alreadyExists(tableId(ref), 'Set replace to give it new SQL.');

  // By itself first: it must be one SELECT, and errors must point into the caller's own text.
  const select = { kind: 'statement', project: ref.project, sql, params: [] } as const;
  const { tables } = await clientSql.prepareRead(select, session.signal);
  if (tables.some((table) => tableId(table) === tableId(ref)))
    throw badInput(`The view ${tableId(ref)} would read itself.`);
  const [body] = (await clientSql.split(select, session.signal)) as [ScriptStatement];
  const create = { ...select, sql: `CREATE OR REPLACE VIEW ${qualifiedName(ref)} AS ${body.text}` };
  const [statement] = (await clientSql.split(create, session.signal)) as [ScriptStatement];
  const { query, explainError } = await statement.check(session);
  await session.run(query).catch((error: unknown) => Promise.reject(explainError(error)));
  const details = await newTableDetails(session, ref.dataset);
  await saveDetails(session, ref, { ...details, viewSql: sql, kind: materialized ? 'MATERIALIZED_VIEW' : undefined });
}

export async function deleteTable({ session, catalog }: DdlContext, { ref }: DdlOf<'deleteTable'>): Promise<void> {
  const kind = (await tablesIn(catalog, ref)).get(ref.table);
  if (!kind) throw noSuchTable(ref);
  refuseServed(ref, kind);
  await session.run(`DROP ${isView(kind) ? 'VIEW' : 'TABLE'} ${qualifiedName(ref)}`);
  await removeDetails(session, ref);
}
