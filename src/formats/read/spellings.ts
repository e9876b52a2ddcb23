import { badInput } from '../../errors.ts';
import type { ValueType } from '../../plan/field.ts';
import { fromText } from '../../sql/duckdb-decode.ts';
import { quoteText } from '../../sql/duckdb-types.ts';
import { JSON_STRING } from './source.ts';

// Every rule for reading a value from text is a Spelling, here or in numbers.ts and times.ts, and only DuckDB runs it.
// DuckDB's own casts round, and take text such as `0x1F` and `24:00:00`, so each cast stands behind a test.

/** One way to write the values of a type. Its functions make SQL from the SQL of a text. */
export interface Spelling {
  /** Spellings with the same id are the same. */
  readonly id: string;
  readonly test: (text: string) => string;
  /** Passes the commonest values in half the time of `test`. The cast refuses what else it lets by. */
  readonly quick?: (text: string) => string;
  /** The stored value. It fails for what no pattern can rule out, such as the 30th of February. */
  readonly value: (text: string) => string;
  /** Words such as `NaN` belong in a column of the type, but do not make one. */
  readonly isWeak?: boolean;
  /** Is tried first, since it covers most values of a column that has any. */
  readonly isCommon?: boolean;
}

/** The spellings that a text may have, of which the first that fits is used. */
export type SpellingsOf = (text: string) => readonly Spelling[];

export function matches(text: string, pattern: string): string {
  return `regexp_full_match(${text}, ${quoteText(pattern)})`;
}

/** DuckDB would keep trying the operands of an OR or an AND in other orders. */
export function either(quick: string, slow: string): string {
  return `CASE WHEN ${quick} THEN true ELSE ${slow} END`;
}

export function both(first: string, then: string): string {
  return `CASE WHEN ${first} THEN ${then} ELSE false END`;
}

/** Works out `sql` once, however often `body` uses it. */
export function binding(name: string, sql: string, body: (name: string) => string): string {
  return `list_transform([${sql}], lambda ${name}: ${body(name)})[1]`;
}

export function byPattern(pattern: string, value: Spelling['value'], isWeak?: boolean): Spelling {
  return { id: pattern + value('x'), test: (text) => matches(text, pattern), value, isWeak };
}

const BOOL: Spelling = {
  id: 'BOOL',
  quick: (text) => `${text} = 'true' OR ${text} = 'false'`,
  test: (text) => matches(text, '(?i)true|false'),
  value: (text) => `(strlen(${text}) = 4)`,
};
const YES_OR_NO = byPattern('(?i)[tfyn01]|yes|no', (text) => `(lower(${text}) IN ('t', 'y', 'yes', '1'))`);

const JSON_TOKEN = String.raw`${JSON_STRING}|-?\d[\d.eE+-]*|true|false|null|[{\[]`;
const JSON_TEXT: Spelling = {
  id: 'JSON',
  // DuckDB's parser also takes NaN, and a comma before a closing bracket.
  test: (text) => both(matches(text, String.raw`(?:(?:,\s*)?(?:${JSON_TOKEN})|[\s:}\]])+`), `json_valid(${text})`),
  value: (text) => `CAST(${text} AS JSON)`,
};

const base64 = (digit: string, pad: string): string =>
  `(?:${digit}{4})*(?:${digit}[AQgw]${pad}${pad}|${digit}{2}[AEIMQUYcgkosw048]${pad})?`;
const unwrapped = (text: string): string =>
  String.raw`translate(regexp_replace(${text}, '\s|=+\s*$', '', 'g'), '-_', '+/')`;
const BYTES: readonly Spelling[] = [
  byPattern(base64('[A-Za-z0-9+/]', '='), (text) => `from_base64(${text})`),
  {
    id: 'BYTES in lines, for URLs or without padding',
    test: (text) => matches(unwrapped(text), base64('[A-Za-z0-9+/]', '')),
    value: (text) => `from_base64(${unwrapped(text)} || repeat('=', (4 - strlen(${unwrapped(text)}) % 4) % 4))`,
  },
];

/** The groups of `pattern` are named by `parts`, and `amounts` makes months, days and microseconds of them. */
function interval(
  pattern: string,
  parts: string,
  amounts: (part: (name: string) => string, sign: (name: string) => string) => [string, string, string],
  isWeak?: boolean,
): Spelling {
  const [months, days, micros] = amounts(
    (name) =>
      name === 's'
        ? `CAST(CAST(coalesce(nullif(p.s, ''), '0') AS DECIMAL(24, 6)) * 1000000 AS BIGINT)`
        : `CAST(coalesce(nullif(p.${name}, ''), '0') AS BIGINT)`,
    (name) => `CASE p.${name} WHEN '-' THEN -1 ELSE 1 END`,
  );
  const inRange = `abs(${months}) <= 120000 AND abs(${days}) <= 3660000 AND abs(${micros}) <= 316224000000000000`;
  const sum = `to_months(CAST(${months} AS INTEGER)) + to_days(CAST(${days} AS INTEGER)) + to_microseconds(${micros})`;
  const groups = (text: string): string =>
    `regexp_extract(${text}, ${quoteText(`^${pattern}$`)}, [${parts.split(' ').map(quoteText).join(', ')}])`;
  // The cast that fails stands in for error(), which TRY does not allow.
  const value = `CASE WHEN ${inRange} THEN ${sum} ELSE CAST(p.s || 'out of range' AS INTERVAL) END`;
  const spelling = byPattern(pattern, (text) => binding('p', groups(text), () => value), isWeak);
  return { ...spelling, test: (text) => both(matches(text, String.raw`.*\d.*`), spelling.test(text)) };
}

const SECONDS = String.raw`(?:\.\d{1,6}0{0,6})?`;
const clock = (part: (name: string) => string): string =>
  `((${part('h')} * 60 + ${part('mi')}) * 60000000 + ${part('s')})`;
const unit = (letter: string): string => String.raw`(?:(-?\d{1,12})${letter})?`;
const isoDuration = (hasClock: boolean): Spelling =>
  interval(
    `P${unit('Y')}${unit('M')}${unit('D')}(?:T${unit('H')}${unit('M')}(?:(-?\\d{1,12}${SECONDS})S)?)${hasClock ? '' : '?'}`,
    'y m d h mi s',
    (part) => [`${part('y')} * 12 + ${part('m')}`, part('d'), clock(part)],
    // "P1D" may as well be a code.
    !hasClock,
  );
const INTERVALS: readonly Spelling[] = [
  // BigQuery's. A download for spreadsheets puts an apostrophe before a minus.
  interval(
    String.raw`'?([+-]?)(\d{1,6})-(\d{1,6}) ([+-]?\d{1,8}) ([+-]?)(\d{1,9}):([0-5]?\d):([0-5]?\d${SECONDS})`,
    'a y m d b h mi s',
    (part, sign) => [`${sign('a')} * (${part('y')} * 12 + ${part('m')})`, part('d'), `${sign('b')} * ${clock(part)}`],
  ),
  // That of pandas and Python, whose days are 24 hours.
  interval(String.raw`(-?\d{1,7}) days?,? \+?(\d\d?):([0-5]\d):([0-5]\d${SECONDS})`, 'd h mi s', (part) => [
    '0',
    '0',
    `${part('d')} * 86400000000 + ${clock(part)}`,
  ]),
  isoDuration(true),
  isoDuration(false),
];

/** For the types that are neither numbers nor times. A type that is `given` takes more than would be guessed. */
export function otherSpellings(type: ValueType, isGiven: boolean): SpellingsOf {
  switch (type.type) {
    case 'BOOL':
      return (text) => (text.length > 5 ? [] : isGiven ? [BOOL, YES_OR_NO] : /^[tf]/i.test(text) ? [BOOL] : []);
    case 'BYTES':
      return () => BYTES;
    case 'JSON':
      return () => [JSON_TEXT];
    case 'INTERVAL':
      return (text) => (/^P[-T\d]|\d .*:/.test(text.slice(0, 100)) ? INTERVALS : []);
    default:
      throw badInput(`A column of type ${type.type} cannot be loaded.`);
  }
}

/** The text is in the type's one spelling already, or is made so by `rewrite`. */
export function castTo(type: ValueType, rewrite: Spelling['value'] = (text) => text): Spelling['value'] {
  return (text) => fromText(rewrite(text), type);
}
