import type { Connector } from '../connectors/connector.ts';
import { splitStatements, type Token } from '../duckdb/guard/tokens.ts';
import type { TableInfo } from '../plan/catalog.ts';
import type { ComputedColumn } from '../plan/plan.ts';
import { selectRows } from '../plan/rows.ts';
import { computedStatement, traitsOf } from '../sql/engines.ts';
import { anyPartition } from './parts.ts';

const BUILT_IN_PREFIXES = new Set(['SAFE', 'NET', 'HLL_COUNT']);
const CALLS_WITH_FROM = new Set(['EXTRACT', 'SUBSTRING', 'TRIM']);
/** Clauses whose commas are not those of a FROM. */
const OTHER_LISTS = new Set(['SELECT', 'BY']);

const verdicts = new WeakMap<ComputedColumn, boolean>();

/** Whether a computed column keeps its value for as long as its row is unchanged, and compares as plain text does. */
export async function dependsOnItsRow(
  connector: Connector,
  table: TableInfo,
  column: ComputedColumn,
  signal: AbortSignal,
): Promise<boolean> {
  const known = verdicts.get(column);
  if (known !== undefined) return known;
  const { sql, field } = column;
  const { project } = connector;
  const source = { kind: 'table', table: { ...table, viewSql: undefined } } as const;
  const plan = selectRows({ source, computed: [column] }, { fields: [field], where: anyPartition(table) });
  const mayCollate = /\bCOLLATE\b/i.test(sql) || JSON.stringify(table.fields).includes('"collation"');
  // An embedded project's plan reads row ids, which count as depending on the order of rows.
  const tested = project.engine === 'DUCKDB' ? computedStatement(project, table, [sql]) : plan;
  const tokens = splitStatements(traitsOf(project).forTokeniser(sql)).flat();
  const verdict =
    !(mayCollate && field.type === 'STRING') &&
    !tokens.some((_, at) => callsRoutine(tokens, at) || readsTable(tokens, at)) &&
    (await connector.isDeterministic(tested, signal));
  verdicts.set(column, verdict);
  return verdict;
}

/** A dataset's function has a body that can change, or that reads the time or a table. */
function callsRoutine(tokens: readonly Token[], at: number): boolean {
  const keyAt = (offset: number): string => tokens[at + offset]?.key ?? '';
  if (keyAt(1) !== '(') return false;
  if (tokens[at]?.kind === 'quoted') return true;
  return keyAt(-1) === '.' && (!BUILT_IN_PREFIXES.has(keyAt(-2)) || keyAt(-3) === '.');
}

/** Whether this token brings in a source of rows other than a list or a subquery, whose own sources are judged in turn. */
function readsTable(tokens: readonly Token[], at: number): boolean {
  const { key, depth } = tokens[at] as Token;
  const [next, afterNext] = [tokens[at + 1]?.key, tokens[at + 2]?.key];
  if (key === 'TABLE') return true;
  if (!['FROM', 'JOIN', ','].includes(key) || next === 'UNNEST' || (next === '(' && afterNext === 'SELECT'))
    return false;
  const start = tokens.findLastIndex((token, index) => index < at && token.depth < depth);
  if (CALLS_WITH_FROM.has(tokens[start - 1]?.key ?? '')) return false;
  const clause = tokens.slice(start + 1, at + 1).findLast((token, index, all) => {
    const isComparison = all[index - 1]?.key === 'DISTINCT' && ['IS', 'NOT'].includes(all[index - 2]?.key ?? '');
    const isSource = token.key === 'JOIN' || (token.key === 'FROM' && !isComparison);
    return token.depth === depth && (isSource || OTHER_LISTS.has(token.key));
  });
  return clause !== undefined && !OTHER_LISTS.has(clause.key) && (key === ',' || clause === tokens[at]);
}
