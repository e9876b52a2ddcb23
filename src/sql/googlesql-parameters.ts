import { badInput, quoted } from '../errors.ts';
import type { SqlSource } from '../plan/plan.ts';
import type { Bind } from './dialect.ts';

const inQuotes = (quote: string): string => String.raw`${quote}(?:\\[^]|[^\\])*?${quote}`;
const TOKEN = new RegExp(
  [
    String.raw`(?:--|#)[^\r\n]*|/\*[^]*?\*/|@@\w+|;`,
    ...["'''", '"""', "'", '"', '`'].map(inQuotes),
    '@(`?)(\\w+)\\1',
  ].join('|'),
  'g',
);

/**
 * An operator's SELECT, fit to stand in brackets, with each @name bound anew. So one statement can hold several
 * SELECTs that give one name different values.
 */
export function withBoundParameters({ name: source, sql, params }: SqlSource, bind: Bind): string {
  const bound = new Map<string, string>();
  return sql.replace(TOKEN, (token, _quote, given: string | undefined) => {
    if (given === undefined) return token === ';' ? ' ' : token;
    const name = given.toLowerCase();
    const param = params.find((each) => each.name?.toLowerCase() === name);
    if (!param) throw badInput(`Parameter ${quoted(given)} of ${source} has no value.`);
    if (!bound.has(name)) bound.set(name, bind(param.value, param.type));
    return bound.get(name) as string;
  });
}

/** The text with no comments, strings or parameters, and names in double quotes, so that any SQL lexer can take it. */
export function withoutLiterals(sql: string): string {
  return sql.replace(TOKEN, (token) => {
    if (token.startsWith('`')) return `"${token.slice(1, -1).replaceAll('"', '""')}"`;
    return /^['"@]/.test(token) ? " '' " : ' ';
  });
}
