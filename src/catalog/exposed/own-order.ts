import { splitStatements, type Token } from '../../duckdb/guard/tokens.ts';
import { badInput, quoted } from '../../errors.ts';
import type { ProjectInfo } from '../../plan/catalog.ts';
import { findField, isOrdered, type Field } from '../../plan/field.ts';
import { columnOf, type SortKey, type SqlSource } from '../../plan/plan.ts';
import { traitsOf } from '../../sql/engines.ts';

const AFTER_ORDER = new Set(['LIMIT', 'OFFSET', 'FETCH']);
const MODIFIERS = /^(?:ASC|(?<descending>DESC))? ?(?:NULLS (?<nulls>FIRST|LAST))?$/;

/**
 * The outer ORDER BY of an operator's SELECT. The SELECT runs as a subquery, whose order no engine keeps, so the gateway
 * sorts by the same columns again. It refuses an order that it could not repeat.
 */
export function ownOrder({ name, sql, fields }: SqlSource, project: ProjectInfo): SortKey[] {
  const { forTokeniser, nullIsLeast } = traitsOf(project);
  const [tokens = []] = splitStatements(forTokeniser(sql));
  return outerOrderTerms(tokens).map(([first, ...rest]) => {
    const field = first && outputOf(first, fields);
    const modifiers = rest.every(({ kind }) => kind === 'word') && MODIFIERS.exec(rest.map(({ key }) => key).join(' '));
    if (!field || !isOrdered(field) || !modifiers) {
      const term = `${first?.text ?? ''}${rest.map(({ gap, text }) => (gap && ' ') + text).join('')}`;
      throw badInput(
        `The ORDER BY of ${name} holds ${quoted(term)}, which is not the name or number of a column that it selects ` +
          'and that can be sorted. Select that value, and name it in `orderBy` on the entry.',
      );
    }
    const descending = modifiers.groups?.descending !== undefined;
    const nulls = modifiers.groups?.nulls;
    return { column: columnOf(field), descending, nullsFirst: nulls ? nulls === 'FIRST' : nullIsLeast && !descending };
  });
}

function outputOf({ kind, text }: Token, fields: readonly Field[]): Field | undefined {
  if (/^\d+$/.test(text)) return fields[Number(text) - 1];
  if (kind === 'quoted') return findField(fields, text.slice(1, -1).replaceAll('""', '"'));
  return kind === 'word' ? findField(fields, text) : undefined;
}

function outerOrderTerms(tokens: readonly Token[], depth: number = 0): Token[][] {
  const outer = (token: Token): boolean => token.depth === depth;
  const by = tokens.findLastIndex((token, at) => outer(token) && token.key === 'BY' && tokens[at - 1]?.key === 'ORDER');
  if (by < 0) {
    // The whole query may stand in brackets, at the start or after its WITH entries.
    const start = tokens.findLastIndex(
      (token, at) => outer(token) && token.key === '(' && (at === 0 || tokens[at - 1]?.key === ')'),
    );
    const end = tokens.findIndex((token, at) => at > start && outer(token));
    const next = tokens[end + 1];
    const isWhole = start >= 0 && (!next || AFTER_ORDER.has(next.key));
    return isWhole ? outerOrderTerms(tokens.slice(start + 1, end), depth + 1) : [];
  }
  const terms: Token[][] = [[]];
  for (const token of tokens.slice(by + 1)) {
    const term = terms.at(-1) as Token[];
    if (outer(token) && term.length > 0 && AFTER_ORDER.has(token.key)) break;
    if (outer(token) && token.key === ',') terms.push([]);
    else term.push(token);
  }
  return terms;
}
