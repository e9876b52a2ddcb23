import { badInput, quoted } from '../../errors.ts';
import { escapeRegExp } from './text.ts';

/** The named groups of a matched date or time. */
export type TimeParts = Readonly<Record<string, string | undefined>>;

export const MONTHS = 'january february march april may june july august september october november december'.split(
  ' ',
);

/** BigQuery's format elements, each before any that it starts with. */
const ELEMENTS: Record<string, string> = {
  YYYY: String.raw`(?<year>\d{4})`,
  RRRR: String.raw`(?<year>\d{4})`,
  YY: String.raw`(?<shortYear>\d\d)`,
  RR: String.raw`(?<nearYear>\d\d)`,
  MONTH: `(?<month>${MONTHS.join('|')})`,
  MON: `(?<month>${MONTHS.map((name) => name.slice(0, 3)).join('|')})`,
  MM: String.raw`(?<month>\d\d?)`,
  DD: String.raw`(?<day>\d\d?)`,
  ...Object.fromEntries(['HH24', 'HH12', 'HH'].map((name) => [name, String.raw`(?<hour>\d\d?)`])),
  MI: String.raw`(?<minute>\d\d?)`,
  SS: String.raw`(?<second>\d\d?)`,
  ...Object.fromEntries([...'123456789'].map((n) => [`FF${n}`, String.raw`(?<fraction>\d{1,${n}})`])),
  ...Object.fromEntries(['AM', 'PM', 'A.M.', 'P.M.'].map((name) => [name, String.raw`(?<half>[AP])\.?M\.?`])),
  'TZH:TZM': String.raw`(?<zone>[+-]\d\d:\d\d)`,
  TZHTZM: String.raw`(?<zone>[+-]\d{4})`,
  TZH: String.raw`(?<zone>[+-]\d\d)`,
};

const TOKEN = new RegExp(`${Object.keys(ELEMENTS).map(escapeRegExp).join('|')}|"[^"]*"| +|.`, 'gis');

/** A format's elements and the text between them. */
export function formatTokens(format: string): string[] {
  return format.match(TOKEN) ?? [];
}

/** A pattern for a format such as "DD/MM/YYYY HH24:MI", whose groups are TimeParts. */
export function formatPattern(format: string, option: string): RegExp {
  const refuse = (problem: string): never => {
    const hint = `Its elements are ${Object.keys(ELEMENTS).join(' ')}, with other letters in double quotes.`;
    throw badInput(`The option ${option} ${problem}.`, hint);
  };
  const source = format.replace(TOKEN, (token) => {
    const element = ELEMENTS[token.toUpperCase()];
    if (element) return element;
    if (/^[a-z%"]$/i.test(token)) refuse(`has ${quoted(token)}, which is no format element`);
    return token.startsWith(' ') ? String.raw`\s+` : escapeRegExp(token.replaceAll('"', ''));
  });
  const groups = [...source.matchAll(/\(\?<(?:short|near)?(\w+)>/g)].map(([, name = '']) => name.toLowerCase());
  if (new Set(groups).size < groups.length) refuse('has an element twice');
  const missing = (option === 'timeFormat' ? ['hour'] : ['year', 'month', 'day']).find(
    (part) => !groups.includes(part),
  );
  if (missing) refuse(`has no element for the ${missing}`);
  return new RegExp(`^${source}$`, 'i');
}
