import type { Database } from '../duckdb/database.ts';
import type { Engine } from '../duckdb/engine.ts';
import { quoteText } from '../sql/duckdb-types.ts';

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
