import type { TableRef } from '../../plan/ids.ts';
import { quoteName } from '../../sql/duckdb-types.ts';
import type { Session } from '../session.ts';
import { builtinsOf } from './functions.ts';
import { guard } from './guard.ts';
import { storedSelect } from './result.ts';
import { parseAll, requireSelect, type Parsed } from './syntax.ts';
import { TableResolver, type TablesRead } from './tables.ts';
import { errorAt, SqlText } from './text.ts';
import { splitStatements } from './tokens.ts';

/** Throws unless `sql` is one safe expression over the table, which can stand as it is in `WHERE (<sql>\n)`. */
export async function checkRestriction(session: Session, sql: string, ref: TableRef): Promise<TablesRead> {
  const tokens = splitStatements(sql).flat();
  if (tokens.length === 0) throw errorAt(sql, 0, 'INVALID_QUERY', 'The rowRestriction is empty.', 'Leave it out.');
  const parameter = tokens.find(({ kind }) => kind === 'parameter');
  if (parameter) {
    throw errorAt(sql, parameter.at, 'BAD_INPUT', 'A rowRestriction cannot have parameters.', 'Use where for values.');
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
