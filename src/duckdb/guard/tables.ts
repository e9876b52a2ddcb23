import { GadwallError, hasCode, quoted } from '../../errors.ts';
import type { TableRef } from '../../plan/ids.ts';
import type { Session } from '../session.ts';
import { builtinsOf, type Stability } from './functions.ts';
import { guard, leastStable, type Findings, type TableUse } from './guard.ts';
import { parseAll, selectIn } from './syntax.ts';
import { errorAt, SqlText } from './text.ts';
import { folded, splitStatements } from './tokens.ts';

/** What names mean for one statement. */
export interface Namespace {
  readonly project: string;
  readonly defaultDataset?: string;
}

/** A table or view that callers may name. A temporary one has no dataset. */
export interface NamedTable {
  readonly dataset: string | null;
  readonly name: string;
  readonly viewSql: string | null;
}

/** What a statement reads, through its views too. */
export interface TablesRead {
  readonly tables: TableRef[];
  readonly stability: Stability;
}

const SERVED_CATALOG = '$served';
const SYSTEM_SCHEMAS = new Set(['main', 'information_schema', 'pg_catalog']);

const ENTRIES = `
  SELECT CASE WHEN NOT temporary THEN schema_name END AS dataset, name, sql AS "viewSql" FROM (
    SELECT database_name, schema_name, temporary, table_name AS name, NULL AS sql FROM duckdb_tables()
    UNION ALL SELECT database_name, schema_name, temporary, view_name, sql FROM duckdb_views() WHERE NOT internal)
  WHERE (database_name = $1 OR temporary)
    AND list_contains(list_transform(CAST(CAST($2 AS JSON) AS VARCHAR[]), lambda n: lower(n)), lower(name))`;
const DATASET = `SELECT schema_name AS name FROM duckdb_schemas() WHERE database_name = $1 AND lower(schema_name) = lower($2)`;

/** Should a table vanish, DuckDB tries its name as a file's. So no usable name holds part of a path. */
function isTableName(name: string): boolean {
  return /^[^$./\\][^./\\]*$/.test(name);
}

function isDatasetName(name: string): boolean {
  return isTableName(name) && !SYSTEM_SCHEMAS.has(folded(name));
}

/** The dataset and table that a name stands for, unless it is one that callers can never use. */
export function qualify(path: readonly string[], names: Namespace): { dataset?: string; table: string } | undefined {
  const [table, dataset = names.defaultDataset, project = names.project, ...more] = path.toReversed();
  if (table === undefined || more.length > 0 || folded(project) !== folded(names.project)) return undefined;
  return isTableName(table) && (dataset === undefined || isDatasetName(dataset)) ? { dataset, table } : undefined;
}

export function noSuchTable(source: string, use: TableUse): GadwallError {
  const offset = use.offset();
  const isBackticked = offset !== undefined && source[offset] === '`';
  const bare = use.path.length === 1 ? 'Write dataset.table, or set defaultDataset.' : undefined;
  const hint = isBackticked ? 'Leave out the backticks: DuckDB SQL has dataset.table, or "dataset"."table".' : bare;
  return errorAt(source, offset, 'NOT_FOUND', `There is no table ${quoted(use.path.join('.'))}.`, hint);
}

export function noSuchDataset(name: string): GadwallError {
  return new GadwallError('NOT_FOUND', `There is no dataset ${quoted(name)}.`);
}

/** Resolves names in one project's catalog, as one session sees it. */
export class TableResolver {
  readonly #session: Session;
  readonly #names: Namespace;

  constructor(session: Session, names: Namespace) {
    this.#session = session;
    this.#names = names;
  }

  /** The dataset's name as the catalog spells it. */
  async dataset(name: string): Promise<string | undefined> {
    if (!isDatasetName(name)) return undefined;
    const rows = await this.#session.all<{ name: string }>({ sql: DATASET, values: [this.#names.project, name] });
    return rows.find((row) => folded(row.name) === folded(name))?.name;
  }

  async find(
    paths: readonly (readonly string[])[],
    names: Namespace = this.#names,
  ): Promise<(NamedTable | undefined)[]> {
    if (paths.length === 0) return [];
    const { views } = await builtinsOf(this.#session);
    const wanted = Buffer.from([...new Set(paths.map((path) => path.at(-1)))].join('\0')).toString();
    const values = [names.project, JSON.stringify(wanted.split('\0'))];
    const rows = await this.#session.all<NamedTable>({ sql: ENTRIES, values });
    const keyOf = (dataset: string | null | undefined, table: string): string => folded(`${dataset ?? ''}.${table}`);
    const entries = new Map(rows.map((entry) => [keyOf(entry.dataset, entry.name), entry]));
    return paths.map((path) => {
      const name = qualify(path, names);
      if (!name) return undefined;
      if (path.length > 1) return entries.get(keyOf(name.dataset, name.table));
      // Such a bare name would come to mean the system's view once the table was dropped.
      if (views.has(folded(name.table))) return undefined;
      return entries.get(keyOf(null, name.table)) ?? entries.get(keyOf(name.dataset, name.table));
    });
  }

  /** Throws unless every name is a table or view that callers may use. */
  async require(source: string, uses: readonly TableUse[]): Promise<NamedTable[]> {
    const entries = await this.find(uses.map(({ path }) => path));
    return uses.map((use, index) => {
      const entry = entries[index];
      if (!entry) throw noSuchTable(source, use);
      return entry;
    });
  }

  /** Follows views down to their tables, and holds each view's SQL to the same rules as a caller's. */
  async reach(entries: readonly NamedTable[], own: Stability): Promise<TablesRead> {
    const { project } = this.#names;
    const seen = new Set<string>();
    const tables: TableRef[] = [];
    let stability = own;
    const queue = [...entries];
    for (const entry of queue) {
      const id = `${entry.dataset ?? ''}.${entry.name}`;
      if (seen.has(id)) continue;
      seen.add(id);
      if (entry.dataset !== null) tables.push({ project, dataset: entry.dataset, table: entry.name });
      if (entry.viewSql === null) continue;
      const body = await this.#viewBody(id, entry.viewSql);
      stability = leastStable(stability, body.stability);
      const paths = body.tables.map(({ path }) => path).filter((path) => path[0] !== SERVED_CATALOG);
      for (const found of await this.find(paths, { project, defaultDataset: entry.dataset ?? undefined })) {
        if (!found) throw new GadwallError('NOT_FOUND', `The view ${quoted(id)} reads a table that does not exist.`);
        queue.push(found);
      }
    }
    return { tables, stability };
  }

  async #viewBody(id: string, createSql: string): Promise<Findings> {
    const tokens = splitStatements(createSql)[0] ?? [];
    const as = tokens.findIndex(({ key, depth }) => key === 'AS' && depth === 0);
    const text = new SqlText('', [createSql.slice(tokens[as + 1]?.at)]);
    const [tree] = (await parseAll(this.#session, [text.sql])).map(selectIn);
    try {
      if (tree) return guard(tree, text, await builtinsOf(this.#session));
    } catch (error) {
      if (!hasCode(error, 'FORBIDDEN', 'INVALID_QUERY', 'UNSUPPORTED', 'READ_ONLY')) throw error;
    }
    throw new GadwallError('FORBIDDEN', `The view ${quoted(id)} uses SQL that is not allowed.`);
  }
}
