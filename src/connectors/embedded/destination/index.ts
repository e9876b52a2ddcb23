import { isDeepStrictEqual } from 'node:util';
import { columnAt, selectFrom, type Relation } from '../../../duckdb/relation.ts';
import type { Session } from '../../../duckdb/session.ts';
import { badInput, GadwallError, quoted } from '../../../errors.ts';
import type { Partitioning } from '../../../plan/catalog.ts';
import { findField, type Field } from '../../../plan/field.ts';
import { tableId } from '../../../plan/ids.ts';
import type { Destination } from '../../../plan/job.ts';
import { fitTableOptions, keyAfterReplacing, replacesSchema } from '../../../plan/table-options.ts';
import type { FieldDefinition, TableOptions } from '../../../plan/write.ts';
import { toText } from '../../../sql/duckdb-encode.ts';
import { duckDbType, quoteName } from '../../../sql/duckdb-types.ts';
import { noSuchTable, type EmbeddedCatalog } from '../catalog.ts';
import { renumbered, saveDetails, withOptions } from '../details.ts';
import { qualifiedName } from '../store.ts';
import type { DefinedColumn, TableDefinition } from '../structure.ts';
import { occupantOf, requireWritable } from '../write/checks.ts';
import { nativeValue } from '../write/native.ts';
import { checked } from '../../../duckdb/errors.ts';
import { withoutDefault, defaultSql, defineTable } from '../write/ddl.ts';
import { fitted, missingColumn, unknownColumn } from '../../../duckdb/fit.ts';
import { updateSchema } from './schema-updates.ts';
import { layoutOf, type DeclaredTable } from '../../../duckdb/layout/layout.ts';
import { orderSql } from '../../../duckdb/layout/runs.ts';
import type { WriteTarget } from '../write/workspace.ts';

/** What is known of the rows before any is written. */
interface IncomingSchema {
  /** The schema of a table that is made or replaced for them. */
  readonly fields: readonly FieldDefinition[];
  /** What such a table has where the destination's options are silent. */
  readonly options?: TableOptions;
}

/** Rows that the session can select. They must not be read from the destination itself. */
export type SourceRows = Pick<Relation, 'query' | 'fields'>;

/** Adds rows, matching columns by name, and gives their number. Call it once for each part of a stream. */
export type AppendRows = (rows: SourceRows) => Promise<number>;

interface DestinationTable {
  readonly fields: readonly FieldDefinition[];
  /** Those that the table had before, and still has in the same type. */
  readonly columns: readonly DefinedColumn[];
  readonly partition?: Partition;
  readonly options: TableOptions;
}

/** A table is filled faster without the gateway's indexes, and cannot be widened with them. */
export function targetOf({ ref, writeDisposition, schemaUpdates, partition }: Destination): WriteTarget {
  const empties = writeDisposition.startsWith('WRITE_TRUNCATE');
  if (schemaUpdates.length > 0 || (empties && partition === undefined)) return { ...ref, reach: 'alter' };
  return { ...ref, reach: empties ? 'change' : 'append' };
}

/** The table that is there, unless the destination cannot be written. */
export async function existingTable(
  catalog: EmbeddedCatalog,
  { ref, createDisposition }: Destination,
): Promise<TableDefinition | undefined> {
  if (await occupantOf(catalog, ref)) return requireWritable(await catalog.stored(ref));
  if (createDisposition === 'CREATE_NEVER') throw noSuchTable(ref);
  return undefined;
}

/** Makes, empties or widens the table as its dispositions say. Needs the table's lock, and an open transaction. */
export async function openDestination(
  session: Session,
  catalog: EmbeddedCatalog,
  destination: Destination,
  incoming: IncomingSchema,
): Promise<AppendRows> {
  const existing = await existingTable(catalog, destination);
  const target =
    existing && !replacesSchema(destination)
      ? await reuse(session, destination, incoming, existing)
      : await define(session, destination, incoming, existing);
  const declared = withOptions<DeclaredTable>({ fields: target.fields }, target.options);
  // Sorting rows as they come costs far less than writing them twice.
  const { order } = layoutOf(declared, catalog.useOf(destination.ref));
  return (rows) => session.run({ ...rows.query, sql: insertSql(qualifiedName(destination.ref), target, rows, order) });
}

async function define(
  session: Session,
  destination: Destination,
  incoming: IncomingSchema,
  existing?: TableDefinition,
): Promise<DestinationTable> {
  const { fields } = incoming;
  const { partitioning, clustering } = existing?.details ?? {};
  // A table that is replaced keeps its layout, as in BigQuery, and its key unless the rows bring their own.
  const primaryKey = incoming.options?.primaryKey ?? keyAfterReplacing(destination, existing?.primaryKey, fields);
  const inherited = existing ? { primaryKey, partitioning, clustering } : incoming.options;
  const options = fitTableOptions(withOptions<TableOptions>(inherited ?? {}, destination.options), fields);
  await defineTable(
    session,
    destination.ref,
    fields,
    options,
    existing && { ...existing.details, foreignKeys: undefined },
  );
  const id = destination.partition;
  return {
    fields,
    columns: [],
    options,
    partition: id === undefined ? undefined : partitionOf(id, options.partitioning, fields),
  };
}

async function reuse(
  session: Session,
  destination: Destination,
  incoming: IncomingSchema,
  table: TableDefinition,
): Promise<DestinationTable> {
  const { ref, partition: id, writeDisposition, schemaUpdates } = destination;
  const partition = id === undefined ? undefined : partitionOf(id, table.details.partitioning, table.fields);
  const rows = `${table.name} WHERE ${partition?.holds(quoteName(partition.field.name)) ?? 'true'}`;
  if (writeDisposition === 'WRITE_EMPTY' && (await session.all(`SELECT 1 FROM ${rows} LIMIT 1`)).length > 0) {
    throw new GadwallError('ALREADY_EXISTS', `${tableId(ref)} already holds rows${id ? ` in partition ${id}` : ''}.`, {
      hint: 'Set writeDisposition to WRITE_APPEND or WRITE_TRUNCATE.',
    });
  }
  const fields = await updateSchema(session, table, incoming.fields, schemaUpdates);
  const { primaryKey, ...options } = fitTableOptions(destination.options, fields);
  refuseOtherLayout({ primaryKey, ...options }, table);
  const keepsRows =
    !writeDisposition.startsWith('WRITE_TRUNCATE') &&
    fields.every(
      (field, index) => index >= table.fields.length || duckDbType(field) === duckDbType(table.fields[index] as Field),
    );
  await saveDetails(
    session,
    ref,
    withOptions(keepsRows ? table.details : renumbered(table.details), {
      ...options,
      fields: fields.map(withoutDefault),
    }),
  );
  if (writeDisposition.startsWith('WRITE_TRUNCATE')) await session.run(`DELETE FROM ${rows}`);
  return { fields, columns: table.columns, partition, options: { ...table.details, primaryKey: table.primaryKey } };
}

function refuseOtherLayout(options: TableOptions, { ref, primaryKey, details }: TableDefinition): void {
  const declaredBy = ({ partitioning: by, ...rest }: TableOptions): Record<string, unknown> => ({
    primaryKey: rest.primaryKey,
    clustering: rest.clustering,
    partitioning: by && [by.column, by.unit, by.start, by.end, by.interval],
  });
  const actual = declaredBy({ ...details, primaryKey });
  for (const [option, wanted] of Object.entries(declaredBy(options))) {
    if (wanted === undefined || isDeepStrictEqual(wanted ?? undefined, actual[option])) continue;
    throw badInput(
      `${tableId(ref)} exists, and its ${option} differs from the option's.`,
      'Leave the option out, or change the table first.',
    );
  }
}

function insertSql(
  name: string,
  target: DestinationTable,
  { query, fields }: SourceRows,
  order: readonly string[],
): string {
  const missing = target.fields.find(
    (field) => field.mode === 'REQUIRED' && !defaultSql(field) && !findField(fields, field.name),
  );
  if (missing) throw missingColumn(missing.name);
  const { partition } = target;
  if (partition && !findField(fields, partition.field.name))
    throw badInput(`The rows lack ${quoted(partition.field.name)}, which decides their partition.`);

  const columns = new Map(target.columns.map((column) => [column.field.name, column]));
  const targets = fields.map((source) => findField(target.fields, source.name));
  const values = fields.map((source, index) => {
    const field = targets[index];
    if (!field) throw unknownColumn(source.name);
    let value = fitted(columnAt(index), source, field, field.name);
    if (partition?.field.name === field.name) {
      const problem = `A row lies outside the partition being written, with ${quoted(field.name)}`;
      value = checked(value, partition.holds(`(${value})`), problem, toText(columnAt(index), source));
    }
    const column = columns.get(field.name);
    return column ? nativeValue(value, column) : value;
  });
  const names = (targets as Field[]).map((field) => quoteName(field.name));
  const places = order.map((column) => names.indexOf(quoteName(column)) + 1).filter((place) => place > 0);
  return `INSERT INTO ${name} (${names.join(', ')}) ${selectFrom({ query, fields } as Relation, values).sql}${orderSql(places)}`;
}

/** One partition of a table. DuckDB has no partitions, so it is a condition on a column. */
interface Partition {
  readonly field: Field;
  /** SQL for whether a value of the column lies in it. */
  holds(sql: string): string;
}

const ID_FORMS = { YEAR: 'YYYY', MONTH: 'YYYYMM', DAY: 'YYYYMMDD', HOUR: 'YYYYMMDDHH' };

function partitionOf(id: string, partitioning: Partitioning | undefined, fields: readonly Field[]): Partition {
  if (!partitioning) throw badInput(`The table is not partitioned, so it has no partition ${quoted(id)}.`);
  const field = findField(fields, partitioning.column ?? '');
  if (!field) {
    throw new GadwallError(
      'UNSUPPORTED',
      'An embedded project does not record when rows came, so it cannot write to one ingestion-time partition.',
      {
        hint: 'Partition the table by a column, or leave partition out.',
      },
    );
  }
  if (id === '__NULL__') return { field, holds: (sql) => `${sql} IS NULL` };
  const { unit } = partitioning;
  const [start, end] = unit ? timeBounds(id, unit, field) : rangeBounds(id, partitioning);
  return { field, holds: (sql) => `(${sql} >= ${start} AND ${sql} < ${end})` };
}

function timeBounds(id: string, unit: keyof typeof ID_FORMS, field: Field): [string, string] {
  const [, year, month = '01', day = '01', hour = '00'] = /^(\d{4})(\d\d)?(\d\d)?(\d\d)?$/.exec(id) ?? [];
  const start = `${year}-${month}-${day}T${hour}:00:00`;
  if (id.length !== ID_FORMS[unit].length || !(new Date(`${start}Z`).toJSON() as string | null)?.startsWith(start))
    throw badInput(`${quoted(id)} is not a partition of a table partitioned by ${unit}.`, `Write ${ID_FORMS[unit]}.`);
  const bound = (units: number): string =>
    `CAST(TIMESTAMP '${start}' + INTERVAL ${units} ${unit} AS ${duckDbType(field)})`;
  return [bound(0), bound(1)];
}

function rangeBounds(id: string, partitioning: Partitioning): [string, string] {
  const [first, end, interval] = [partitioning.start, partitioning.end, partitioning.interval].map((bound) =>
    BigInt(bound ?? 0),
  ) as [bigint, bigint, bigint];
  const start = /^-?\d{1,19}$/.test(id) ? BigInt(id) : end;
  if (start < first || start >= end || (start - first) % interval !== 0n) {
    throw badInput(
      `${quoted(id)} is not a partition of the table.`,
      `Give the first value of one: they start at ${first}, and then at each ${interval}, below ${end}.`,
    );
  }
  return [String(start), String(start + interval < end ? start + interval : end)];
}
