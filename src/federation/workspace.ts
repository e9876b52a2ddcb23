import { randomUUID } from 'node:crypto';
import type { Database } from '../duckdb/database.ts';
import { defineBounds, searchPathOf } from '../duckdb/guard/bounds.ts';
import type { Field } from '../plan/field.ts';
import { duckDbType, quoteName, structOf } from '../sql/duckdb-types.ts';
import type { StandIn } from './stand-ins.ts';

/** One column of a table of fetched rows: where it shows in the stand-in, and the type that it comes in. */
export interface StagedColumn {
  readonly path: readonly string[];
  readonly type: Field;
}

/** The functions behind current_date and its like, and what each makes of an instant. */
const CLOCKS = {
  now: 'TIMESTAMPTZ',
  get_current_timestamp: 'TIMESTAMPTZ',
  transaction_timestamp: 'TIMESTAMPTZ',
  current_localtimestamp: 'TIMESTAMP',
  current_date: 'DATE',
  today: 'DATE',
};

/** Each instance gets the bounded functions with its first workspace. */
const bounds = new WeakMap<Database, Promise<void>>();

/** One query's own catalog. Nothing else can name it, and closing it frees all that it holds. */
export class QueryWorkspace {
  readonly database: Database;
  readonly catalog = `federated_${randomUUID().replaceAll('-', '')}`;
  /** Readies a connection for the caller's SQL. */
  readonly prelude = [searchPathOf(`${this.catalog}.main`), 'BEGIN TRANSACTION READ ONLY'];

  constructor(database: Database) {
    this.database = database;
  }

  /** With `now`, the clock stands still, so that a filter means the same where it is pushed and where it runs again. */
  async open(now: Date | undefined): Promise<void> {
    if (!bounds.has(this.database)) bounds.set(this.database, this.database.exclusive(defineBounds));
    await bounds.get(this.database);
    const clocks = Object.entries(now ? CLOCKS : {}).map(
      ([name, type]) =>
        `CREATE MACRO ${this.catalog}.main."${name}"() AS CAST(TIMESTAMPTZ '${now?.toISOString()}' AS ${type})`,
    );
    await this.database.run([`ATTACH ':memory:' AS ${this.catalog}`, ...clocks].join(';'));
  }

  /** Gives a stand-in an empty table with just these columns. Its other columns are NULL. */
  async define(standIn: StandIn, columns: readonly StagedColumn[]): Promise<void> {
    const layout = columns.map(({ type }, index) => `c${index} ${duckDbType(type)}`);
    const indexed = columns.map(({ path }, index) => ({ path, sql: `c${index}` }));
    const values = standIn.fields.map((field) => {
      const value = valueOf(field, indexed) ?? 'NULL';
      const isWhole = columns.some(({ type }) => type === field);
      return `${isWhole ? value : `CAST(${value} AS ${duckDbType(field)})`} AS ${quoteName(field.name)}`;
    });
    await this.database.run(`
      CREATE SCHEMA IF NOT EXISTS ${this.catalog}.${standIn.schema};
      CREATE OR REPLACE TABLE ${this.rowsOf(standIn)} (${layout.join(', ') || 'present BOOLEAN'});
      CREATE OR REPLACE VIEW ${this.catalog}.${standIn.name} AS SELECT ${values.join(', ')} FROM ${this.rowsOf(standIn)}`);
  }

  rowsOf({ rows }: StandIn): string {
    return `${this.catalog}.main.${rows}`;
  }

  async close(): Promise<void> {
    await this.database.run(`DETACH DATABASE IF EXISTS ${this.catalog}`);
  }
}

/** A cast then fills in, as NULL, the members that a struct lacks. */
function valueOf(field: Field, columns: readonly { path: readonly string[]; sql: string }[]): string | undefined {
  const inside = columns
    .filter(({ path }) => path[0] === field.name)
    .map(({ path, sql }) => ({ path: path.slice(1), sql }));
  if (inside[0]?.path.length !== 0 && inside.length > 0) {
    const members = (field.fields ?? []).map((member) => [member.name, valueOf(member, inside) ?? 'NULL'] as const);
    return structOf(members);
  }
  return inside[0]?.sql;
}

export function wholeColumns(fields: readonly Field[]): StagedColumn[] {
  return fields.map((type) => ({ path: [type.name], type }));
}
