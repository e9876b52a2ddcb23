import type { Session } from '../session.ts';
import { parseAll, selectIn, type SyntaxNode } from './syntax.ts';

/** How far a second run on the same data can differ: not at all, by the order of rows, or by chance or time. */
export type Stability = 'repeatable' | 'orderDependent' | 'volatile';

/** A macro is as safe and as stable as its bodies. */
type Builtin = { readonly stability: Stability } | { readonly bodies: readonly SyntaxNode[] } | 'refused';

/** What DuckDB itself provides, by lower-case name. */
export interface Builtins {
  readonly functions: ReadonlyMap<string, Builtin>;
  /** System views that a bare name can reach. */
  readonly views: ReadonlySet<string>;
}

export const TABLE_FUNCTIONS: ReadonlySet<string> = new Set(
  words('range generate_series unnest repeat repeat_row json_each json_tree'),
);

/** Keywords that parse as columns. */
export const CLOCK_WORDS: ReadonlySet<string> = new Set(
  words('current_date current_time current_timestamp localtime localtimestamp'),
);

export const TIE_BLIND_WINDOWS: ReadonlySet<string> = new Set(
  words('rank dense_rank rank_dense percent_rank cume_dist'),
);

/** DuckDB marks some of these as consistent. Any other function that it marks otherwise is refused. */
const VOLATILE = new Set(
  words(`random uuid uuidv4 uuidv7 gen_random_uuid now today current_date get_current_time get_current_timestamp
    transaction_timestamp current_localtime current_localtimestamp reservoir_quantile`),
);

/** SUM is absent: over floats it depends on the order, and a syntax tree has no types. */
const ORDER_BLIND_AGGREGATES = new Set(
  words('count count_star count_if countif min max bool_and bool_or bit_and bit_or bit_xor'),
);

/** These bind other SQL, name tables in strings, describe the server, or trust raw bytes as engine state. */
const REFUSED = new RegExp(
  `^(?:${words(`__.* duckdb_.* pg_.* has_.*_privilege inet_.* json_(?:de)?serialize_.* parse_duckdb_.* index_key
    finalize combine combine_aggr to_aggregate_state variant_bytes_to_variant`).join('|')})$`,
);

const FUNCTIONS = `
  SELECT lower(function_name) AS name, list(DISTINCT function_type) AS kinds,
    bool_and(coalesce(stability, 'CONSISTENT') = 'CONSISTENT') AS consistent,
    coalesce(list(DISTINCT macro_definition) FILTER (function_type = 'macro'), []) AS bodies
  FROM duckdb_functions() WHERE internal AND function_type IN ('scalar', 'aggregate', 'window', 'macro') GROUP BY ALL`;
const VIEWS = `SELECT DISTINCT view_name AS name FROM duckdb_views() WHERE internal AND schema_name <> 'information_schema'`;

interface FunctionRow {
  readonly name: string;
  readonly kinds: readonly string[];
  readonly consistent: boolean;
  readonly bodies: readonly string[];
}

let loaded: Builtins | undefined;

/** The same for every database of the process, so read once. */
export async function builtinsOf(session: Session): Promise<Builtins> {
  return (loaded ??= await load(session));
}

async function load(session: Session): Promise<Builtins> {
  const rows = await session.all<FunctionRow>(FUNCTIONS);
  const texts = rows.flatMap(({ bodies }) => bodies);
  const parsed = await parseAll(
    session,
    texts.map((body) => `SELECT ${body}`),
  );
  const trees = new Map(parsed.map((tree, index) => [texts[index], selectIn(tree)]));
  const functions = new Map(rows.map((row) => [row.name, classify(row, trees)]));
  // The binder handles the first two itself. `error` is marked volatile only so that it is not run early.
  for (const name of ['unnest', 'unlist', 'error']) functions.set(name, { stability: 'repeatable' });
  const views = await session.all<{ name: string }>(VIEWS);
  return { functions, views: new Set(views.map(({ name }) => name)) };
}

function classify(row: FunctionRow, trees: ReadonlyMap<unknown, SyntaxNode | undefined>): Builtin {
  const { name, kinds, consistent } = row;
  if (VOLATILE.has(name)) return { stability: 'volatile' };
  if (REFUSED.test(name) || !consistent) return 'refused';
  if (kinds.includes('macro')) {
    const bodies = row.bodies.map((body) => trees.get(body));
    return bodies.every((body) => body !== undefined) ? { bodies } : 'refused';
  }
  const ordered = kinds.includes('aggregate') && !ORDER_BLIND_AGGREGATES.has(name);
  return { stability: ordered ? 'orderDependent' : 'repeatable' };
}

function words(text: string): string[] {
  return text.split(/\s+/);
}
