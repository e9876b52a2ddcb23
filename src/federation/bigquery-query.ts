import type { Database } from '../duckdb/database.ts';
import { engineError } from '../duckdb/errors.ts';
import { analyseRead, textOf, type Analysis } from '../duckdb/guard/analyse.ts';
import { storedSelect } from '../duckdb/guard/result.ts';
import { errorAt } from '../duckdb/guard/text.ts';
import type { Token } from '../duckdb/guard/tokens.ts';
import { jsonPage } from '../duckdb/json-rows.ts';
import { GadwallError, type ErrorCode } from '../errors.ts';
import type { Federated } from '../plan/federated.ts';
import type { Param, Statement } from '../plan/plan.ts';
import { parseValue } from '../plan/values/parse.ts';
import { quoteName } from '../sql/duckdb-types.ts';
import { withLiterals } from './pushdown/logical-plan.ts';
import { QueryWorkspace } from './workspace.ts';

// bigquery_query('project', 'GoogleSQL', parameters...) stands in a FROM clause for the rows of that statement.

const NAME = 'bigquery_query';
const USAGE = `Write ${NAME}('project', 'SELECT ... WHERE id = ?', 7).`;
const MAX_ARGUMENT_BYTES = 8 * 2 ** 20;

/**
 * Turns each call into a subquery of one table, whose name stands at the call's opening bracket. The arguments stay in a
 * condition that is always true, so that they are checked, and their parameters numbered, with the rest of the query.
 */
export function callsAsTables(source: string, tokens: readonly Token[]): Token[] {
  const result = [...tokens];
  for (const [index, token] of tokens.entries()) {
    const open = tokens[index + 1];
    const isInFrom = ['FROM', 'JOIN', ',', '('].includes(tokens[index - 1]?.key ?? '');
    if (token.key !== NAME.toUpperCase() || open?.key !== '(' || !isInFrom) continue;
    const close = closeOf(tokens, index + 1);
    const inside = tokens.slice(index + 2, close);
    const own = inside.filter(({ depth }) => depth === open.depth + 1);
    if (!own.some(({ key }) => key === ','))
      throw errorAt(source, token.at, 'INVALID_QUERY', `${NAME} needs a project and a SELECT.`, USAGE);
    const named = own.find(({ key }, at) => key === '=' && own[at - 1]?.kind !== 'string');
    if (named) {
      const hint = 'The billing project is a setting of the project, and `plan` makes a dry run.';
      throw errorAt(source, named.at, 'UNSUPPORTED', `${NAME} takes no named arguments.`, hint);
    }
    result[index] = { ...token, kind: 'other', key: '', replacement: '(FROM ' };
    result[index + 1] = { ...open, replacement: `${quoteName(NAME)} WHERE true OR row(` };
    result[close] = { ...(tokens[close] as Token), replacement: ') IS NULL)' };
  }
  return result;
}

/** Whether a table's name that starts at this token stands for a call. */
export function isCall(tokens: readonly Token[], start: number): boolean {
  return tokens[start]?.key === '(' && tokens[start].replacement?.startsWith(quoteName(NAME)) === true;
}

/** What follows the name in its token. */
export function afterName({ replacement = '' }: Token): string {
  return replacement.slice(quoteName(NAME).length);
}

function closeOf(tokens: readonly Token[], open: number): number {
  const { depth } = tokens[open] as Token;
  let close = open + 1;
  while ((tokens[close] as Token).depth > depth) close++;
  return close;
}

/** Has DuckDB work out the arguments of the call that opens at `start`. Parameters get the types that it gives them. */
export async function statementOfCall(
  planner: Database,
  plan: Federated,
  { tokens, slots }: Analysis,
  start: number,
  signal: AbortSignal,
): Promise<Statement> {
  const refusal = (code: ErrorCode, message: string): GadwallError =>
    errorAt(plan.sql, tokens[start - 1]?.at, code, message, USAGE);
  const given = withLiterals(
    tokens.slice(start + 1, closeOf(tokens, start)),
    slots.map((index) => plan.params[index] as Param),
  );
  const { sql } = textOf(plan.sql, ['SELECT ', given]);
  const workspace = new QueryWorkspace(planner);
  try {
    await workspace.open(undefined);
    const { database, prelude } = workspace;
    const { fields, ...query } = await database.exclusive(async (session) => {
      const { tables, text } = await analyseRead(session, { sql, params: [] });
      if (tables.length > 0) throw refusal('UNSUPPORTED', `The arguments of ${NAME} cannot read a table.`);
      await session.run(prelude.join(';'));
      return storedSelect(session, text, []).catch((error: unknown) => {
        throw error instanceof GadwallError
          ? refusal(error.code, `In the arguments of ${NAME}: ${error.message}`)
          : error;
      });
    }, signal);
    const relation = { database, fields, query: { ...query, prelude }, explainError: engineError };
    const { rows } = await jsonPage(relation, { signal, limit: 2, maxBytes: MAX_ARGUMENT_BYTES });
    if (rows.count !== 1) throw refusal('INVALID_QUERY', `Each argument of ${NAME} must be one value.`);
    const row = JSON.parse(String(rows.bytes.subarray(0, -1))) as Record<string, unknown>;
    const [project, text, ...params] = fields.map(({ name, ...type }, index): Param => {
      return { type, value: parseValue(row[name], type, `Argument ${index + 1} of ${NAME}`) };
    });
    if (![project, text].every((each) => each?.type.type === 'STRING' && typeof each.value === 'string'))
      throw refusal('INVALID_QUERY', `The project and the SELECT of ${NAME} must be text.`);
    return { kind: 'statement', project: String(project?.value), sql: String(text?.value), params };
  } finally {
    await workspace.close();
  }
}
