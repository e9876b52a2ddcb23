import { quoteText } from '../../sql/duckdb-types.ts';
import type { FileColumn } from './column.ts';
import { plainPattern, type CellForm } from './plain.ts';
import { formatTokens, MONTHS } from './time-format.ts';
import { DAY_ORDER } from './times.ts';

// Lets DuckDB read a column of dates that are not ISO, while all are spelled in one way.

const TWO_DIGITS = String.raw`\d\d`;
const ONE_OR_TWO = String.raw`\d\d?`;
const SHORT_MONTHS = MONTHS.map((name) => name.slice(0, 3));

/** For a format element: its code in strptime, and the text that both that and the records read alike. */
const ELEMENTS: Record<string, readonly [code: string, pattern: string]> = {
  YYYY: ['%Y', String.raw`[1-9]\d{3}`],
  MON: ['%b', SHORT_MONTHS.map(inUsualCases).join('|')],
  MONTH: ['%B', MONTHS.map(inUsualCases).join('|')],
  MM: ['%m', ONE_OR_TWO],
  DD: ['%d', ONE_OR_TWO],
  HH24: ['%H', String.raw`[01]?\d|2[0-3]`],
  HH12: ['%I', '0?[1-9]|1[0-2]'],
  MI: ['%M', String.raw`[0-5]\d`],
  SS: ['%S', String.raw`[0-5]\d`],
  AM: ['%p', 'AM|PM|am|pm'],
  PM: ['%p', 'AM|PM|am|pm'],
};

function inUsualCases(name: string): string {
  return [name, name.toUpperCase(), name.charAt(0).toUpperCase() + name.slice(1)].join('|');
}

/** The spelling of a column's dates: that of its option, else that of its first value. */
export function dateForm(column: FileColumn): CellForm | undefined {
  const { type } = column.field;
  const { times } = column.spelling;
  if (type !== 'DATE' && type !== 'DATETIME' && (type !== 'TIMESTAMP' || times.zone)) return undefined;
  const tokens = formatTokens(times.formatOf(type) ?? formatLike(column) ?? '');
  const has = (...names: string[]): boolean => tokens.some((token) => names.includes(token.toUpperCase()));
  if (tokens.length === 0 || has('HH12') !== has('AM', 'PM')) return undefined;
  if (type === 'DATE' && has('HH24', 'HH12', 'MI', 'SS')) return undefined;
  if (has('MI', 'SS') && !has('HH24', 'HH12')) return undefined;

  const isElement = (token = ''): boolean => token.toUpperCase() in ELEMENTS;
  let [codes, pattern] = ['', ''];
  for (const [index, token] of tokens.entries()) {
    if (!isElement(token) && !/^(?:[-/.,: ]|"T")$/.test(token)) return undefined;
    const mark = token.replaceAll('"', '');
    const [code, text] = ELEMENTS[token.toUpperCase()] ?? [mark, `[${mark}]`];
    // With no mark between them, only their widths tell numbers apart.
    const isPacked = [tokens[index - 1], tokens[index + 1]].some(
      (other) => isElement(other) && !/^[AP]M/i.test(other!),
    );
    if (isPacked && /^HH/i.test(token)) return undefined;
    codes += code;
    pattern += `(?:${isPacked && text === ONE_OR_TWO ? TWO_DIGITS : text})`;
  }
  return { pattern, rewrite: (cell) => `strptime(${cell}, ${quoteText(codes)})` };
}

/** A format that the column's first value would match, unless that is plain already. */
function formatLike(column: FileColumn): string | undefined {
  const { example = '', continental } = column;
  if (new RegExp(`^(?:${plainPattern(column)})$`).test(example)) return undefined;
  const [, day = '', gap = '', clock = ''] = /^(.{8,20}?)(?:(T|,? )(\d\d?:.*))?$/.exec(example) ?? [];
  const month = (name: string): string => (name.length === 3 ? 'MON' : 'MONTH');
  const dayFormat = day
    .replace(/^\d{4}([-/])\d\d?\1\d\d?$/, 'YYYY$1MM$1DD')
    .replace(/^\d\d?\.\d\d?\.\d{4}$/, 'DD.MM.YYYY')
    .replace(/^\d\d?([-/])\d\d?\1\d{4}$/, continental ? 'DD$1MM$1YYYY' : 'MM$1DD$1YYYY')
    .replace(/^\d\d?([- ])([a-z]+)\1\d{4}$/i, (_, mark: string, name: string) => ['DD', month(name), 'YYYY'].join(mark))
    .replace(/^([a-z]+) \d\d?(,?) \d{4}$/i, (_, name: string, comma: string) => `${month(name)} DD${comma} YYYY`);
  const [whole, seconds, space] = /^\d\d?:\d\d(:\d\d)?(?:( ?)[AP]M)?$/i.exec(clock) ?? [];
  if (dayFormat === day || (clock && !whole)) return undefined;
  if (!clock) return dayFormat;
  const [hour, half] = space === undefined ? ['HH24', ''] : ['HH12', `${space}AM`];
  return `${dayFormat}${gap.replace('T', '"T"')}${hour}:MI${seconds ? ':SS' : ''}${half}`;
}

/** Whether a column's values start with a day and a month, and none of them tells which is which. */
export function leavesOrderOpen(values: readonly unknown[]): boolean {
  const dates = values.flatMap((value) => (typeof value === 'string' && DAY_ORDER.test(value) ? [value] : []));
  return dates.length > 0 && dates.every((date) => date.split(/[-/]/, 2).every((part) => Number(part) <= 12));
}

/** Aggregates for the values that say all that a column can of that order: day first, month first, and in doubt. */
export function orderWitnesses(cell: string): string[] {
  const [first, second] = [1, 2].map((n) => `TRY_CAST(split_part(replace(${cell}, '-', '/'), '/', ${n}) AS UTINYINT)`);
  const tests = [`${first} > 12`, `${second} > 12`, `${first} <> ${second}`];
  return tests.map((test) => `any_value(CASE WHEN ${test} THEN ${cell} END)`);
}
