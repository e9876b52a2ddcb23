import type { DuckDBType } from '@duckdb/node-api';
import type { Database } from '../../duckdb/database.ts';
import { engineError } from '../../duckdb/errors.ts';
import { mapColumns } from '../../duckdb/native-types.ts';
import type { NativeColumn, Session } from '../../duckdb/session.ts';
import { GadwallError, hasCode } from '../../errors.ts';
import type { DatasetInfo, DatasetSummary, TableInfo, TableKind, TableSummary } from '../../plan/catalog.ts';
import { findField, type Field } from '../../plan/field.ts';
import { tableId, type TableRef } from '../../plan/ids.ts';
import { Batcher } from '../../duckdb/batcher.ts';
import { numberingOf, withDeclarations, withOptions, type CatalogName } from './details.ts';
import { servedTableName } from './served-files.ts';
import { qualifiedName } from './store.ts';
import { ROW_ID } from '../../duckdb/reader/stored-table.ts';
import { loadStructure, type ColumnEntry, type Structure, type TableDefinition, type TableEntry } from './structure.ts';
import { layoutOf, type ConfiguredUse } from '../../duckdb/layout/layout.ts';
import { folded } from '../../duckdb/guard/tokens.ts';

type DeclaredColumn = NativeColumn & Pick<ColumnEntry, 'typeSql'>;

const VIEW_HEAD = /^CREATE VIEW (?:"(?:[^"]|"")*"|[^"])*? AS /;

/** An embedded project's datasets and tables, in BigQuery's terms. Names are case-sensitive, as they are there. */
export class EmbeddedCatalog {
  readonly useOf: (ref: TableRef) => ConfiguredUse;
  readonly #database: Database;
  readonly #project: string;
  /** A stored table keeps its entry, and so its definition, for as long as DDL leaves it alone. */
  readonly #definitions = new WeakMap<TableEntry, TableDefinition>();
  readonly #types = new Map<string, Promise<DuckDBType>>();
  readonly #counts: Batcher<string, number>;
  readonly #modified = new Map<string, number>();
  #structure: Promise<Structure> | undefined;
  #earlier: Structure | undefined;

  constructor(database: Database, project: string, useOf: (ref: TableRef) => ConfiguredUse) {
    this.useOf = useOf;
    this.#database = database;
    this.#project = project;
    this.#counts = new Batcher(database.queue);
  }

  /** Call after DDL. */
  forget(): void {
    this.#structure = undefined;
    this.#modified.clear();
    this.#types.clear();
  }

  /** Call after a change to rows alone, which is not worth reading the whole catalog again. */
  touch(ref: TableRef, modifiedAt: number): void {
    this.#modified.set(tableId(ref), modifiedAt);
  }

  async listDatasets(): Promise<DatasetSummary[]> {
    const datasets = [...(await this.#datasets())];
    return datasets.map(([dataset, { details }]) => ({
      ref: { project: this.#project, dataset },
      location: details.location,
    }));
  }

  async getDataset(dataset: string): Promise<DatasetInfo | undefined> {
    const entry = (await this.#datasets()).get(dataset);
    return entry && { ...entry.details, ref: { project: this.#project, dataset } };
  }

  async listTables(dataset: string): Promise<TableSummary[] | undefined> {
    const tables = (await this.#datasets()).get(dataset)?.tables;
    return tables && [...tables.values()].map((entry) => ({ ref: this.#refOf(entry), kind: kindOf(entry) }));
  }

  async getTable(ref: TableRef): Promise<TableInfo | undefined> {
    const entry = await this.#entry(ref);
    if (!entry) return undefined;
    const { kind, name, columns, fields, primaryKey, details } = await this.#definitionOf(entry);
    const rowCount = isView(kind) ? undefined : await this.#count(name);
    if (rowCount === null) return undefined;
    return {
      ...withOptions(details, { numbering: null }),
      ref,
      kind,
      fields,
      generated: columns.flatMap(({ field, generated }) =>
        generated ? [{ column: field.name, sql: field.defaultValue ?? '' }] : [],
      ),
      primaryKey,
      mayCollateKey:
        (fields.some(({ name, type }) => type === 'STRING' && primaryKey?.includes(name)) &&
          /\bCOLLATE\b/.test(entry.createSql)) ||
        undefined,
      location: (await this.getDataset(ref.dataset))?.location,
      modifiedAt: this.#modified.get(tableId(ref)) ?? entry.modifiedAt ?? undefined,
      rowCount,
      viewSql: isView(kind)
        ? (details.viewSql ?? entry.createSql.replace(VIEW_HEAD, '').replace(/;\s*$/, ''))
        : undefined,
    };
  }

  async find(ref: TableRef): Promise<TableDefinition | undefined> {
    const entry = await this.#entry(ref);
    return entry && this.#definitionOf(entry);
  }

  /** As SQL finds it, in any case. */
  async findFolded({ dataset, table = '' }: CatalogName): Promise<TableDefinition | undefined> {
    const named = <T>(all: ReadonlyMap<string, T> | undefined, name: string): T | undefined =>
      all?.get(name) ?? [...(all ?? [])].find(([other]) => folded(other) === folded(name))?.[1];
    const entry = named(named(await this.#datasets(), dataset)?.tables, table);
    return entry && !isView(kindOf(entry)) ? this.#definitionOf(entry) : undefined;
  }

  async stored(ref: TableRef): Promise<TableDefinition> {
    return (await this.find(ref)) ?? Promise.reject(noSuchTable(ref));
  }

  async #definitionOf(entry: TableEntry): Promise<TableDefinition> {
    const known = this.#definitions.get(entry);
    if (known) return known;
    const kind = kindOf(entry);
    const ref = this.#refOf(entry);
    const name = kind === 'EXTERNAL' ? servedTableName(entry.name) : qualifiedName(ref);
    // DuckDB's list of a view's columns can be older than the tables under it.
    const entries = entry.isView ? [] : (entry.columns ?? []);
    const native = await (entry.isView ? this.#viewColumns(name) : this.#typed(entries));
    const mapped = mapColumns(native);
    const fields = withDeclarations(
      mapped.map(({ field }, index) => describedField(field, entries[index])),
      entry.details.fields,
    );
    const columns = mapped.map((column, index) => ({
      ...column,
      field: fields[index] as Field,
      native: (native[index] as DeclaredColumn).type,
      typeSql: (native[index] as DeclaredColumn).typeSql,
      generated: entries[index]?.generated ?? false,
    }));
    const { createSql, details, primaryKey } = entry;
    const hasRowId = !isView(kind) && !findField(fields, ROW_ID.name);
    const isLaidOut = hasRowId && !/\bCOLLATE\b/.test(createSql);
    const definition = {
      ref,
      kind,
      name,
      columns,
      fields,
      hasRowId,
      layout: isLaidOut
        ? layoutOf({ ...details, fields, primaryKey: primaryKey ?? undefined }, this.useOf(ref))
        : undefined,
      numbering: numberingOf(details),
      createSql,
      details,
      primaryKey: primaryKey ?? undefined,
    };
    if (native.length > 0) this.#definitions.set(entry, definition);
    return definition;
  }

  /** None for a view whose tables or columns are gone, which can still be looked at, replaced and deleted. */
  #viewColumns(name: string): Promise<DeclaredColumn[]> {
    const describe = async (session: Session): Promise<DeclaredColumn[]> => {
      // So that both see one schema.
      await session.run('BEGIN TRANSACTION READ ONLY');
      const columns = await session.describe(`FROM ${name}`);
      const spelled = await session.all<{ column_type: string }>(`DESCRIBE FROM ${name}`);
      return columns.map((column, index) => ({ ...column, typeSql: spelled[index]?.column_type as string }));
    };
    return this.#database.exclusive(describe).catch((error: unknown) => fallBackIfNotFound(error, []));
  }

  /** DuckDB is asked only about types that no other table has shown yet. */
  async #typed(columns: readonly ColumnEntry[]): Promise<DeclaredColumn[]> {
    const unknown = [...new Set(columns.map(({ typeSql }) => typeSql))].filter((sql) => !this.#types.has(sql));
    if (unknown.length > 0) {
      const described = this.#describe(`SELECT ${unknown.map((sql) => `CAST(NULL AS ${sql})`).join(', ')}`);
      for (const [index, sql] of unknown.entries())
        this.#types.set(
          sql,
          described.then((found) => (found[index] as NativeColumn).type),
        );
      described.catch(() => unknown.forEach((sql) => this.#types.delete(sql)));
    }
    const types = await Promise.all(columns.map(({ typeSql }) => this.#types.get(typeSql)));
    return columns.map(({ name, typeSql }, index) => ({ name, typeSql, type: types[index] as DuckDBType }));
  }

  #describe(sql: string): Promise<NativeColumn[]> {
    return this.#database
      .session((session) => session.describe(sql))
      .catch((error: unknown) => Promise.reject(engineError(error)));
  }

  /**
   * Tables that are asked for together share a statement, which costs more than the counting does.
   * Null for a table that has just been dropped.
   */
  async #count(table: string): Promise<number | null | undefined> {
    const countAll = async (names: readonly string[]): Promise<number[]> => {
      const parts = names.map((name, index) => `SELECT ${index} AS position, count(*) AS n FROM ${name}`);
      const rows = await this.#database.all<{ n: string }>(`${parts.join(' UNION ALL ')} ORDER BY position`);
      return rows.map(({ n }) => Number(n));
    };
    return (
      (await this.#counts.add('', table, countAll)) ??
      (await countAll([table]).catch((error: unknown) => fallBackIfNotFound(error, [null])))[0]
    );
  }

  async #entry({ dataset, table }: TableRef): Promise<TableEntry | undefined> {
    return (await this.#datasets()).get(dataset)?.tables.get(table);
  }

  #datasets(): Promise<Structure> {
    return (this.#structure ??= loadStructure(this.#database, this.#earlier).then(
      (structure) => (this.#earlier = structure),
      (error: unknown) => {
        this.forget();
        throw engineError(error);
      },
    ));
  }

  #refOf({ dataset, name }: TableEntry): TableRef {
    return { project: this.#project, dataset, table: name };
  }
}

export function noSuchTable(ref: TableRef): GadwallError {
  return new GadwallError('NOT_FOUND', `There is no table ${tableId(ref)}.`, { staleMetadata: true });
}

/** Gives `instead` where DuckDB's error says that something no longer exists, and throws any other. */
function fallBackIfNotFound<T>(error: unknown, instead: T): T {
  const explained = engineError(error);
  if (hasCode(explained, 'NOT_FOUND')) return instead;
  throw explained;
}

export function isView(kind: TableKind): boolean {
  return kind === 'VIEW' || kind === 'MATERIALIZED_VIEW';
}

function kindOf(entry: TableEntry): TableKind {
  return entry.details.kind ?? (entry.isView ? 'VIEW' : 'TABLE');
}

function describedField(field: Field, column: ColumnEntry | undefined): Field {
  return {
    ...field,
    mode: field.mode === 'NULLABLE' && column?.nullable === false ? 'REQUIRED' : field.mode,
    defaultValue: column?.defaultValue ?? undefined,
  };
}
