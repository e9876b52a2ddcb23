import { isDeepStrictEqual } from 'node:util';
import { faultOf, reasonOf } from '../../../duckdb/errors.ts';
import { converted } from '../../../duckdb/native-types.ts';
import type { Session } from '../../../duckdb/session.ts';
import { badInput, GadwallError, quoted } from '../../../errors.ts';
import { findField, type Field, type FieldType } from '../../../plan/field.ts';
import { tableId } from '../../../plan/ids.ts';
import { fromText } from '../../../sql/duckdb-decode.ts';
import { toJson, toText } from '../../../sql/duckdb-encode.ts';
import { duckDbType, quoteName } from '../../../sql/duckdb-types.ts';
import type { Cell } from '../../../plan/values/cell.ts';
import type { FieldDefinition, TableChange, TableOptions } from '../../../plan/write.ts';
import { isView } from '../catalog.ts';
import { followColumns, moveDetails, renumbered, saveDetails, withOptions, type TableDetails } from '../details.ts';
import type { DefinedColumn, TableDefinition } from '../structure.ts';
import { withoutDefault, defaultSql, keySql, type DdlContext, type DdlOf } from './ddl.ts';
import { literal, nativeValue, reshapedFor } from './native.ts';
import { alreadyExists, currentColumn, refuseOtherCase, refuseServed, refuseView, tablesIn } from './checks.ts';
import { rebuild } from './rebuild.ts';

export async function alterTable(
  { session, catalog }: DdlContext,
  { ref, change }: DdlOf<'alterTable'>,
): Promise<void> {
  const table = await catalog.stored(ref);
  refuseServed(ref, table.kind);
  if (change.kind !== 'renameTo') {
    const details = {
      ...(isDescriptive(change) ? table.details : renumbered(table.details)),
      fields: table.fields.map(withoutDefault),
    };
    await saveDetails(session, ref, await applyChange(session, { ...table, details }, change).catch(explainRefused));
    return;
  }
  const names = [...(await tablesIn(catalog, ref)).keys()].filter((name) => name !== ref.table);
  refuseOtherCase(change.name, names);
  if (names.includes(change.name)) throw alreadyExists(tableId({ ...ref, table: change.name }));
  await session.run(`ALTER ${isView(table.kind) ? 'VIEW' : 'TABLE'} ${table.name} RENAME TO ${quoteName(change.name)}`);
  await moveDetails(session, ref, change.name);
}

/** Whether it changes the details alone, and leaves DuckDB's table as it is. */
export function isDescriptive(change: TableChange): boolean {
  return (
    change.kind === 'setColumnDescription' || (change.kind === 'setOptions' && change.options.primaryKey === undefined)
  );
}

/** A table made in SQL can have checks and generated columns that stand in the way, and DuckDB says which. */
function explainRefused(error: unknown): never {
  const fault = faultOf(error);
  if (!fault || !['Binder', 'Catalog', 'Not implemented'].includes(fault.kind)) throw error;
  throw badInput(`DuckDB refuses the change: ${reasonOf(fault)}`, 'Make the table anew, with execute.');
}

/** Gives the table's new details. */
async function applyChange(
  session: Session,
  table: TableDefinition,
  change: Exclude<TableChange, { kind: 'renameTo' }>,
): Promise<TableDetails> {
  const { details } = table;
  const fields = details.fields ?? [];
  if (change.kind === 'setOptions') return setOptions(session, table, change.options);
  if (change.kind === 'setColumnDescription')
    return { ...details, fields: withDescription(fields, change.fieldPath, change.description) };
  refuseView(table);
  if (change.kind === 'addColumn') {
    await addColumn(session, table, change.field);
    return { ...details, fields: [...fields, withoutDefault(change.field)] };
  }

  const column = currentColumn(table, change.column);
  const { name } = column.field;
  const alter = (alteration: string): Promise<number> => session.run(`ALTER TABLE ${table.name} ${alteration}`);
  const replaced = (part: Partial<Field>): Field[] =>
    fields.map((field) => (field.name === name ? { ...field, ...part } : field));
  switch (change.kind) {
    case 'dropColumn':
      await dropColumn(session, table, name);
      return followColumns(
        details,
        fields,
        fields.filter((field) => field.name !== name),
      );
    case 'dropNotNull':
      refuseKeyColumn(table, name);
      await alter(`ALTER ${quoteName(name)} DROP NOT NULL`);
      return details;
    case 'renameColumn':
      if (findField(fields, change.name) !== findField(fields, name)) refuseTaken(table, change.name);
      await alter(`RENAME ${quoteName(name)} TO ${quoteName(change.name)}`);
      return followColumns(details, fields, replaced({ name: change.name }));
    case 'setColumnDefault':
      await alter(`ALTER ${quoteName(name)} ${await defaultClause(session, column, change.value)}`);
      return details;
    case 'setColumnType': {
      const after = replaced({ type: change.type, precision: undefined, scale: undefined });
      await setColumnType(session, table, column, change.type, after);
      return { ...details, fields: after };
    }
  }
}

/** Rows that are there already get NULL, as in BigQuery, and not the default. */
export async function addColumn(session: Session, table: TableDefinition, field: FieldDefinition): Promise<void> {
  refuseTaken(table, field.name);
  if (field.mode === 'REQUIRED')
    throw badInput(`${quoted(field.name)} cannot be added as REQUIRED.`, 'Add it as NULLABLE.');
  await session.run(`ALTER TABLE ${table.name} ADD COLUMN ${quoteName(field.name)} ${duckDbType(field)}`);
  const fallback = defaultSql(field);
  if (fallback) await session.run(`ALTER TABLE ${table.name} ALTER ${quoteName(field.name)} SET DEFAULT (${fallback})`);
}

async function dropColumn(session: Session, table: TableDefinition, name: string): Promise<void> {
  const { fields, primaryKey = [], details } = table;
  refuseKeyColumn(table, name);
  if (fields.length === 1) throw badInput(`${quoted(name)} is the table's only column.`, 'Delete the table instead.');
  if (details.partitioning?.column === name || details.clustering?.includes(name))
    throw badInput(`The table is partitioned or clustered by ${quoted(name)}, so that column cannot be dropped.`);
  const drop = `DROP COLUMN ${quoteName(name)}`;
  const later = fields.slice(fields.findIndex((field) => field.name === name));
  if (!later.some((field) => primaryKey.includes(field.name))) await session.run(`ALTER TABLE ${table.name} ${drop}`);
  else
    await rebuild(session, table, {
      alterations: [drop, `ADD ${keySql(primaryKey, fields)}`],
      values: new Map([[name, null]]),
    });
}

async function setColumnType(
  session: Session,
  table: TableDefinition,
  column: DefinedColumn,
  type: FieldType,
  after: readonly Field[],
): Promise<void> {
  const { field } = column;
  const name = quoteName(field.name);
  const target = { type, mode: field.mode };
  const alterations = [`ALTER ${name} DROP DEFAULT`, `ALTER ${name} TYPE ${duckDbType(target)} USING NULL`];
  if (field.defaultValue !== undefined) {
    // DuckDB casts a default to its column's type, but knows no way to a BIGNUMERIC.
    const old = converted(column, `CAST((${field.defaultValue}) AS ${column.typeSql})`);
    const [row] =
      type === 'BIGNUMERIC' ? await session.all<{ cell: string }>(`SELECT ${toJson(old, field)} AS cell`) : [];
    alterations.push(
      `ALTER ${name} SET DEFAULT (${row ? literal(JSON.parse(row.cell) as Cell, target) : field.defaultValue})`,
    );
  }
  if (table.primaryKey) alterations.push(`ADD ${keySql(table.primaryKey, after)}`);
  const value = fromText(toText(converted(column, name), field), target);
  await rebuild(session, table, { alterations, values: new Map([[field.name, value]]) });
}

async function defaultClause(session: Session, column: DefinedColumn, value: Cell): Promise<string> {
  if (value === null) return 'DROP DEFAULT';
  const sql = literal(value, column.field);
  await session.run(`SELECT ${nativeValue(sql, column)}`);
  return `SET DEFAULT (${reshapedFor(sql, column)})`;
}

async function setOptions(
  session: Session,
  table: TableDefinition,
  { primaryKey, ...options }: TableOptions,
): Promise<TableDetails> {
  if (primaryKey || options.partitioning || options.clustering) refuseView(table);
  if (primaryKey !== undefined && !isDeepStrictEqual(primaryKey ?? undefined, table.primaryKey))
    await rebuild(session, table, { alterations: primaryKey ? [`ADD ${keySql(primaryKey, table.fields)}`] : [] });
  return withOptions(table.details, options);
}

function withDescription(fields: readonly Field[], [step, ...rest]: readonly Field[], description: string): Field[] {
  return fields.map((field) => {
    if (field.name !== step?.name) return field;
    return rest.length > 0
      ? { ...field, fields: withDescription(field.fields ?? [], rest, description) }
      : { ...field, description: description || undefined };
  });
}

function refuseTaken({ ref, fields }: TableDefinition, name: string): void {
  const taken = findField(fields, name);
  if (taken) throw new GadwallError('ALREADY_EXISTS', `${tableId(ref)} already has the column ${quoted(taken.name)}.`);
}

function refuseKeyColumn({ primaryKey }: TableDefinition, name: string): void {
  if (primaryKey?.includes(name))
    throw badInput(`${quoted(name)} is part of the primary key.`, 'Change primaryKey with setOptions first.');
}
