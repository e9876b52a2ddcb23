import { textOf } from '../duckdb/guard/analyse.ts';
import type { Token } from '../duckdb/guard/tokens.ts';
import type { Statement } from '../plan/plan.ts';
import { quoteName } from '../sql/duckdb-types.ts';
import { traitsOf } from '../sql/engines.ts';
import type { Scope } from '../execution/scope.ts';
import type { ResolvedQuery } from './resolve.ts';

/** The query as a statement of the one embedded project that it reads, which then copies nothing. */
export function ownStatement({ catalog }: Scope, { plan, analysis, mentions }: ResolvedQuery): Statement | undefined {
  const project = mentions[0]?.table.ref.project;
  const info = project === undefined ? undefined : catalog.project(project);
  if (!info || !traitsOf(info).speaksDuckDbSql) return undefined;
  if (mentions.some(({ table }) => table.ref.project !== project)) return undefined;
  let { sql } = plan;
  for (const { table, start, length } of mentions.toSorted((a, b) => b.start - a.start)) {
    const tokens = analysis.tokens.slice(start, start + length);
    const { at } = tokens[0] as Token;
    const written = textOf(plan.sql, [tokens.map((token) => ({ ...token, replacement: undefined }))]).sql;
    const isNative = length === 1 ? !written.includes('.') : length <= 5 && tokens[0]?.replacement === undefined;
    if (isNative) continue;
    // The project's name makes room for the quotes, so that errors keep their positions.
    const name = `${quoteName(table.ref.dataset)}.${quoteName(table.ref.table)}`;
    sql = sql.slice(0, at) + name.padEnd(written.length) + sql.slice(at + written.length);
  }
  const usesDefault = analysis.tables.some(({ path }) => path.length === 1 && !path[0]?.includes('.'));
  return {
    kind: 'statement',
    project: info.id,
    sql,
    params: plan.params,
    defaultDataset: usesDefault ? plan.defaultDataset : undefined,
  };
}
