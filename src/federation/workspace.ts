import { randomUUID } from 'node:crypto';
import type { Database } from '../duckdb/database.ts';
import type { Engine } from '../duckdb/engine.ts';
import { defineBounds, searchPathOf } from '../duckdb/guard/bounds.ts';
import { folded, type Token } from '../duckdb/guard/tokens.ts';
import { GadwallError } from '../errors.ts';
import type { TableInfo } from '../plan/catalog.ts';
import type { Field } from '../plan/field.ts';
import { datasetId, tableId } from '../plan/ids.ts';
import type { Statement } from '../plan/plan.ts';
import { duckDbType, quoteName, quoteText, structOf } from '../sql/duckdb-types.ts';
import { chainAt, replaceTokens } from './names.ts';

/** A place where the query names a table. */
export interface TableReference {
  readonly table: TableInfo;
  /** The index of its first token, and how many tokens it takes. */
  readonly start: number;
  readonly length: number;
  /** For a call of bigquery_query, whose result `table` describes. */
  readonly statement?: Statement;
  /** SQL that shares the name's token. */
  readonly suffix?: string;
}

/** The local view that a query reads in place of a table. */
export interface StandIn {
  readonly table: TableInfo;
  /** Where the rows are the result of a caller's statement, which is sent as it is written. */
  readonly statement?: Statement;
  readonly schema: string;
  /** With its schema, and quoted. It ends in the table's own name, by which the query can qualify columns. */
  readonly name: string;
  /** The table of fetched rows that lies behind it. */
  readonly rows: string;
  readonly fields: readonly Field[];
  /** The indexes of the tokens that name it in FROM clauses. */
  readonly places: number[];
}

/** One stand-in for each table, and the query with their names in place of the tables'. */
export function withStandIns(
  original: readonly Token[],
  mentions: readonly TableReference[],
): { standIns: StandIn[]; tokens: Token[] } {
  const tokens = [...original];
  const words = new Set(tokens.flatMap((_, index) => chainAt(tokens.slice(index, index + 1), 0).map(folded)));
  const standIns = new Map<string, StandIn>();
  const taken = new Set<string>();
  for (const { table, statement, start, length, suffix = '' } of mentions) {
    const id = tableId(table.ref);
    if (table.fields.length === 0) {
      throw new GadwallError('INVALID_QUERY', `${id} has no schema, so it has no rows to read.`, {
        staleMetadata: true,
      });
    }
    let standIn = standIns.get(id);
    if (!standIn) {
      // BigQuery tells apart names that differ in case alone.
      const schema = quoteName(datasetId(table.ref) + (taken.has(folded(id)) ? ` ${standIns.size}` : ''));
      const pseudoFields = table.pseudoFields?.filter(({ name }) => words.has(folded(name))) ?? [];
      const name = `${schema}.${quoteName(table.ref.table)}`;
      const fields = [...table.fields, ...pseudoFields];
      standIn = { table, statement, schema, name, rows: `rows${standIns.size}`, fields, places: [] };
      standIns.set(id, standIn);
      taken.add(folded(id));
    }
    standIn.places.push(start);
    replaceTokens(tokens, start, length, standIn.name + suffix);
  }
  requalifyColumns(tokens, [...standIns.values()]);
  return { standIns: [...standIns.values()], tokens };
}

/** Follows the renaming in columns such as project.dataset.table.column. */
function requalifyColumns(tokens: Token[], standIns: readonly StandIn[]): void {
  for (let start = 0; start < tokens.length; start++) {
    const chain = tokens[start - 1]?.key === '.' ? [] : chainAt(tokens, start);
    for (const count of [3, 2]) {
      if (chain.length < count || tokens[start + count * 2 - 1]?.key !== '.') continue;
      const matching = (spell: (name: string) => string): StandIn[] =>
        standIns.filter(({ table: { ref } }) =>
          [ref.project, ref.dataset, ref.table]
            .slice(-count)
            .every((part, at) => spell(part) === spell(chain[at] ?? '')),
        );
      const [standIn] = [matching(String), matching(folded)].find(({ length }) => length === 1) ?? [];
      if (!standIn) continue;
      replaceTokens(tokens, start, count * 2 - 1, standIn.name);
      break;
    }
  }
}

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
  async define(standIn: StandIn, columns: readonly StagedColumn[] = wholeColumns(standIn.fields)): Promise<void> {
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

const PLANNER_MEMORY = 256 * 2 ** 20;
/** These move filters and drop columns by logic alone. Others would conclude things from the tables being empty. */
const OPTIMIZERS = [
  'expression_rewriter',
  'filter_pushdown',
  'cte_filter_pusher',
  'cte_inlining',
  'deliminator',
  'outer_join_simplification',
  'unused_columns',
];

/** The instance that binds and plans queries over empty tables. It never holds a row. */
export function openPlanner(engine: Engine): Promise<Database> {
  return engine.open({
    path: ':memory:',
    memoryLimit: PLANNER_MEMORY,
    async setUp(session) {
      const all = await session.all<{ name: string }>('SELECT name FROM duckdb_optimizers()');
      const others = all.map(({ name }) => name).filter((name) => !OPTIMIZERS.includes(name));
      await session.run(`SET disabled_optimizers = ${quoteText(others.join())}`);
    },
  });
}
