import { badInput, GadwallError } from '../../errors.ts';
import type { TableRef } from '../../plan/ids.ts';
import type { Statement } from '../../plan/plan.ts';
import { quoteName } from '../../sql/duckdb-types.ts';
import type { Session } from '../session.ts';
import { multiplyingReduces, namesSystem, withBounds } from './bounded-calls.ts';
import { builtinsOf } from './functions.ts';
import { guard, leastStable, type Findings } from './guard.ts';
import { isQuery, isWrite, outline, verbOf } from './outline-statement.ts';
import type { Fragment, Outline } from './outline.ts';
import { numberParameters, type NumberedStatement } from './parameters.ts';
import { storedSelect } from './result.ts';
import { checkSyntax, parseAll, requireSelect, type Parsed } from './syntax.ts';
import { TableResolver, type TablesRead } from './tables.ts';
import { errorAt, SqlText } from './text.ts';
import { piecesOf, splitStatements, type Token } from './tokens.ts';

/** One statement that has passed the guard. Its tables have yet to be resolved. */
export interface Analysis extends NumberedStatement, Omit<Outline, 'fragments'>, Findings {
  readonly text: SqlText;
}

type SubmittedSql = Pick<Statement, 'sql' | 'params' | 'useLegacySql'>;

const MAX_STATEMENTS = 10_000;
const MAX_CHECKED_LENGTH = 16 * 1024 * 1024;

/** Checks all of a script that can be checked without a catalog. */
export async function analyseScript(
  session: Session,
  submitted: SubmittedSql,
  statements: Token[][] = statementsOf(submitted),
): Promise<Analysis[]> {
  const analyses: Analysis[] = [];
  for (const statement of numberParameters(submitted.sql, statements, submitted.params)) {
    refuseAtNames(submitted.sql, statement.tokens);
    analyses.push(await analyse(session, submitted.sql, { ...statement, tokens: withBounds(statement.tokens) }));
  }
  return analyses;
}

/** The same for a text that must be one SELECT. `respell` may replace tokens before they are parsed. */
export async function analyseRead(
  session: Session,
  submitted: SubmittedSql,
  respell: (tokens: Token[]) => Token[] = (tokens) => tokens,
): Promise<Analysis> {
  const { sql } = submitted;
  const statements = statementsOf(submitted);
  const verbs = statements.map(verbOf);
  const write = verbs.find(isWrite);
  if (write) throw errorAt(sql, write.at, 'READ_ONLY', `A query cannot ${write.key}.`, 'Use the execute mutation.');
  const [verb, second] = verbs as [Token, Token?];
  if (second) throw errorAt(sql, second.at, 'INVALID_QUERY', 'A query is one statement.', 'Use execute for a script.');
  const [analysis] = (await analyseScript(session, submitted, statements.map(respell))) as [Analysis];
  if (!isQuery(verb)) throw errorAt(sql, verb.at, 'READ_ONLY', 'A query is one SELECT.', 'Use the execute mutation.');
  return analysis;
}

export function textOf(source: string, parts: Fragment['parts']): SqlText {
  return new SqlText(
    source,
    parts.flatMap((part) => (typeof part === 'string' ? [{ text: part }] : piecesOf(part))),
  );
}

function statementsOf({ sql, useLegacySql }: SubmittedSql): Token[][] {
  if (useLegacySql) {
    throw new GadwallError('UNSUPPORTED', 'An embedded project has no legacy SQL.', { hint: 'Write DuckDB SQL.' });
  }
  const statements = splitStatements(sql);
  if (statements.length === 0) throw badInput('The SQL holds no statement.');
  if (statements.length > MAX_STATEMENTS) {
    const hint = 'Put many rows in one INSERT, or use insertRows.';
    throw new GadwallError('LIMIT_EXCEEDED', `The script has more than ${MAX_STATEMENTS} statements.`, { hint });
  }
  return statements;
}

/** To DuckDB, BigQuery's parameter `@id` is abs(id), so `WHERE id = @id` would match nearly every row. */
function refuseAtNames(source: string, tokens: readonly Token[]): void {
  for (const [index, { key, at, gap }] of tokens.entries()) {
    const next = tokens[index + 1];
    if (key !== '@' || next?.kind !== 'word' || next.gap !== '') continue;
    // The operators <@ and ^@.
    if (gap === '' && ['<', '^'].includes(tokens[index - 1]?.key ?? '')) continue;
    const hint = `Write $${next.text} for a parameter, or abs(${next.text}) for an absolute value.`;
    throw errorAt(source, at, 'INVALID_QUERY', `DuckDB SQL has no parameter @${next.text}.`, hint);
  }
}

async function analyse(session: Session, source: string, statement: NumberedStatement): Promise<Analysis> {
  const text = textOf(source, [statement.tokens]);
  if (!isQuery(verbOf(statement.tokens))) checkSyntax(((await parseAll(session, [text.sql])) as [Parsed])[0], text);
  const { fragments, ...rest } = outline(source, statement.tokens);
  return { ...statement, ...rest, text, ...(await guardFragments(session, source, fragments)) };
}

async function guardFragments(session: Session, source: string, fragments: readonly Fragment[]): Promise<Findings> {
  const builtins = await builtinsOf(session);
  const all: Findings = { tables: [], stability: 'repeatable', shapingParameters: new Set() };
  let length = 0;
  const texts = fragments.map(({ parts }) => {
    const text = textOf(source, parts);
    // Parameters expand, and each clause of a MERGE repeats its CTEs.
    if ((length += text.sql.length) <= MAX_CHECKED_LENGTH) return text;
    throw new GadwallError('LIMIT_EXCEEDED', 'The statement is too complex.', { hint: 'Split it.' });
  });
  const parsed = await parseAll(
    session,
    texts.map(({ sql }) => sql),
  );
  for (const [index, text] of texts.entries()) {
    const role = fragments[index]?.role;
    const tree = requireSelect(parsed[index] as Parsed, text);
    const found = guard(tree, text, builtins, role === 'write' ? tree.cte_map?.map?.[0]?.value.query_node : undefined);
    if (role === 'generated' && found.stability === 'volatile') {
      throw text.error(
        undefined,
        'INVALID_QUERY',
        'A generated column cannot depend on time or chance.',
        'Use DEFAULT.',
      );
    }
    for (const table of found.tables) all.tables.push(table);
    for (const parameter of found.shapingParameters) all.shapingParameters.add(parameter);
    all.stability = leastStable(all.stability, found.stability);
  }
  return all;
}

/** Throws unless `sql` is one safe expression over the table, which can stand as it is in `WHERE (<sql>\n)`. */
export async function checkRestriction(session: Session, sql: string, ref: TableRef): Promise<TablesRead> {
  const tokens = splitStatements(sql).flat();
  if (tokens.length === 0) throw errorAt(sql, 0, 'INVALID_QUERY', 'The rowRestriction is empty.', 'Leave it out.');
  const parameter = tokens.find(({ kind }) => kind === 'parameter');
  if (parameter) {
    throw errorAt(sql, parameter.at, 'BAD_INPUT', 'A rowRestriction cannot have parameters.', 'Use where for values.');
  }
  refuseAtNames(sql, tokens);
  // A restriction runs as it is written, so `withBounds` cannot mend it.
  if (namesSystem(tokens)) {
    throw errorAt(
      sql,
      0,
      'UNSUPPORTED',
      'A rowRestriction cannot call this function through system.',
      'Use its bare name.',
    );
  }
  const [[step] = []] = multiplyingReduces(tokens);
  if (step) {
    const message = 'A rowRestriction cannot reduce a list with a lambda that could multiply its value.';
    throw errorAt(sql, step.at, 'UNSUPPORTED', message, 'Use query, or a view.');
  }
  const select = `SELECT 1 FROM ${[ref.project, ref.dataset, ref.table].map(quoteName).join('.')} WHERE`;
  const inBrackets = new SqlText(sql, [`${select} (\n`, { text: sql, at: 0 }, '\n)']);
  // Only one whole expression parses both with brackets around it and without.
  const bare = new SqlText(sql, [`${select}\n`, { text: sql, at: 0 }]);
  const parsed = (await parseAll(session, [inBrackets.sql, bare.sql])) as [Parsed, Parsed];
  const found = guard(requireSelect(parsed[0], inBrackets), inBrackets, await builtinsOf(session));
  requireSelect(parsed[1], bare);

  const tables = new TableResolver(session, { project: ref.project });
  const reach = await tables.reach(await tables.require(sql, found.tables), found.stability);
  await storedSelect(session, inBrackets, []);
  return reach;
}
