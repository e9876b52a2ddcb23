import type { FieldType, ValueType } from '../../plan/field.ts';
import { digitsOf } from '../../plan/values/numbers.ts';
import { binding, both, byPattern, castTo, either, matches, type Spelling, type SpellingsOf } from './spellings.ts';

export const NUMBER_TYPES: readonly FieldType[] = ['INT64', 'FLOAT64', 'NUMERIC', 'BIGNUMERIC'];

export interface NumberNotation {
  /** 1.234,5 rather than 1,234.5. */
  readonly continental: boolean;
  /** The schema or JSON says that these are numbers, so `007` and `1E5` are not codes. */
  readonly isCertain: boolean;
  readonly isGiven: boolean;
  /** Whether a point alone can mark thousands, as in 12.500. */
  readonly pointsGroup: boolean;
}

/** A pattern that both JavaScript and DuckDB read, and SQL that makes its text a plain number such as -1234.5e-3. */
type Notation = readonly [pattern: string, plain: (text: string) => string];

const WHOLE = String.raw`(?:0|[1-9]\d*)`;
const IP_ADDRESS = /^(?:(?:1?\d?\d|2[0-4]\d|25[0-5])(?:\.|$)){4}$/;
const MAX_LENGTH = 400;
/** BIGNUMERIC's range is that of 256 bits. This is the size of its least value, less the last digit. */
const BIG_LIMIT = '578960446186580977117854925043439539266.3499233282028201972879200395656481996';

export const NON_FINITE = "nan|NaN|[+-]?(?:inf|Inf|Infinity)|'-Infinity";

function decimal(point: string, whole: number, fraction: number): string {
  const digits = whole > 0 ? String.raw`(?:0|[1-9]\d{0,${whole - 1}})` : '0';
  return `-?${digits}${fraction > 0 ? String.raw`(?:${point}\d{1,${fraction}})?` : ''}`;
}

/** Numbers of up to 15 digits, all of which a FLOAT64 holds. */
export function shortFloat(point: string): string {
  return [15, 12, 9, 6, 3, 1].map((whole) => decimal(point, whole, 15 - whole)).join('|');
}

/** Whether a plain number is what a program prints for a FLOAT64: in the fewest digits, or in more, such as 17. */
export function isFloat(number: string): string {
  const float = `TRY_CAST(${number} AS DOUBLE)`;
  const significant = (text: string): string =>
    `trim(replace(split_part(replace(${text}, 'E', 'e'), 'e', 1), '.', ''), '+-0')`;
  const digits = significant(number);
  const printed = `printf('%.' || greatest(strlen(${digits}) - 1, 0) || 'e', ${float})`;
  const isLong = `coalesce(${digits} = ${significant(printed)} OR ${digits} = ${significant(`CAST(${float} AS VARCHAR)`)}, false)`;
  return either(
    `strlen(${number}) <= 15 AND NOT ${number} GLOB '*[eE]*'`,
    either(`CAST(${float} AS VARCHAR) = ${number}`, isLong),
  );
}

/** A plain number without an exponent, a plus sign or zeros that say nothing. NULL where the exponent is too large. */
function canonical(number: string, hasExponent: boolean): string {
  const groups = String.raw`regexp_extract(${number}, '^([+-]?)(\d*)\.?(\d*)[eE]([+-]?\d\d?)$', ['s', 'w', 'f', 'e'])`;
  const digits = `repeat('0', 100) || p.w || p.f || repeat('0', 100)`;
  const point = '100 + strlen(p.w) + TRY_CAST(p.e AS INTEGER)';
  const shifted = `p.s || left(${digits}, ${point}) || '.' || substr(${digits}, ${point} + 1)`;
  const text = hasExponent
    ? binding('p', groups, () => shifted)
    : String.raw`regexp_replace(${number}, '^([+-]?)\.', '\10.')`;
  return String.raw`regexp_replace(${text}, '^(?:[+-]?(0)+\.?0*|(?:\+|(-))?0*(\d+)(?:(\.\d*[1-9])0*|\.0*)?)$', '\1\2\3\4')`;
}

function notations({ continental, isCertain, pointsGroup }: NumberNotation, isWhole: boolean): Notation[] {
  const [point, mark] = continental ? [',', '.'] : ['[.]', ','];
  const pointed = (text: string): string => (continental ? `replace(${text}, ',', '.')` : text);
  const fraction = String.raw`${point}\d+`;
  const end = isWhole ? '' : `(?:${fraction})${continental && !pointsGroup ? '' : '?'}`;
  const groups = (gap: string): string => String.raw`[1-9]\d{0,2}(?:${gap}\d{3})+`;
  // Groups with plain spaces and no fraction are more often a phone number.
  const spaced = isCertain ? `|${groups(' ')}` : '';
  const indian = continental ? '' : String.raw`|[1-9]\d?(?:,\d\d)+,\d{3}`;
  const digits = `(?:${WHOLE}|${groups(`[${mark}'’\u00a0\u202f]`)}${indian}${spaced})`;
  const debit = isCertain ? `${digits}${end}` : `${digits}${fraction}`;
  const others = isWhole ? '' : String.raw`|-?${groups(' ')}${fraction}|\(${debit}\)|${debit}-`;
  const signed = (text: string): string =>
    `CASE WHEN regexp_matches(${text}, '[-−(]') THEN '-' ELSE '' END || ` +
    pointed(`regexp_replace(${text}, '[^0-9${continental ? ',' : '.'}]', '', 'g')`);
  const mantissa = isCertain ? String.raw`[+-]?(?:\d+${point}?\d*|${fraction})` : `-?(?:${WHOLE}?${fraction})`;
  const fractional: Notation[] = [
    [mantissa, pointed],
    [String.raw`${mantissa}[eE][+-]?\d{1,4}|-?${WHOLE}[eE][+-]\d{1,4}`, pointed],
  ];
  return [
    ...(isWhole ? [] : fractional),
    [`-?${groups(`[${mark}]`)}${end}`, (text) => pointed(`replace(${text}, '${mark}', '')`)],
    [`[-−${isCertain ? '+' : ''}]?${digits}${end}${others}`, signed],
  ];
}

/** A spelling that takes a notation's numbers where `type` holds every digit. */
function exactly(type: ValueType, [pattern, plain]: Notation, isGiven: boolean): Spelling {
  const isDouble = type.type === 'FLOAT64';
  const number = (text: string): string => (isDouble ? plain(text) : canonical(plain(text), pattern.includes('[eE]')));
  const holds = (text: string): string => {
    // A long whole number is an id, even one that a FLOAT64 happens to hold.
    if (isDouble) return isGiven ? isFloat(text) : both(`NOT ${matches(text, String.raw`-?\d{16,}`)}`, isFloat(text));
    if (type.type === 'INT64') return `NOT contains(${text}, '.')`;
    const fits = matches(text, decimal('[.]', ...digitsOf(type)));
    if (type.type === 'NUMERIC' || type.precision !== undefined) return fits;
    const limit = `'${BIG_LIMIT}' || CASE WHEN starts_with(${text}, '-') THEN '8' ELSE '7' END`;
    return either(fits, `${matches(text, decimal('[.]', 39, 38))} AND ltrim(${text}, '-') <= ${limit}`);
  };
  const test = (text: string): string => both(matches(text, pattern), holds(number(text)));
  const stored = castTo(type);
  const value =
    type.type === 'BIGNUMERIC' ? (text: string) => binding('n', number(text), stored) : castTo(type, number);
  return { id: test('x') + value('x'), test, value };
}

export function numberSpellings(type: ValueType, style: NumberNotation): SpellingsOf {
  const { continental, isGiven } = style;
  const point = continental ? ',' : '[.]';
  const spellings: (readonly [pattern: string, Spelling])[] = [];
  const plainly = (pattern: string, hasPoint: boolean, quick?: (text: string) => string): void => {
    const slow = byPattern(
      pattern,
      castTo(type, (text) => (continental && hasPoint ? `replace(${text}, ',', '.')` : text)),
    );
    spellings.push([
      pattern,
      { ...slow, id: slow.id + isGiven, quick: isGiven ? quick : undefined, isCommon: hasPoint },
    ]);
  };
  // Whole numbers come first, because they are the same in both styles.
  if (type.type === 'INT64')
    plainly(String.raw`0|-?[1-9]\d*`, false, (text) => `NOT ${text} GLOB '*[!0-9]*' AND strlen(${text}) > 0`);
  else if (type.type === 'FLOAT64') {
    plainly(decimal(point, 15, 0), false);
    const marks = continental ? ',' : '.';
    plainly(
      shortFloat(point),
      true,
      (text) => `strlen(${text}) BETWEEN 1 AND 15 AND NOT ${text} GLOB '*[!0-9${marks}]*'`,
    );
    const words = isGiven ? `${NON_FINITE}|NAN|[+-]?(?:INF|INFINITY|infinity)` : NON_FINITE;
    spellings.push([
      words,
      byPattern(
        words,
        castTo(type, (text) => `ltrim(${text}, '''+')`),
        true,
      ),
    ]);
  } else {
    spellings.push([`-?${WHOLE}`, exactly(type, [`-?${WHOLE}`, (text) => text], isGiven)]);
    if (type.type === 'NUMERIC') plainly(decimal(point, ...digitsOf(type)), true);
  }
  for (const notation of notations(style, type.type === 'INT64' && !isGiven))
    spellings.push([notation[0], exactly(type, notation, isGiven)]);

  const forms = spellings.map(([pattern, spelling]) => ({ form: new RegExp(`^(?:${pattern})$`), spelling }));
  return (text) => {
    if (text.length > MAX_LENGTH || (!isGiven && text.split('.').length === 4 && IP_ADDRESS.test(text))) return [];
    return forms.filter(({ form }) => form.test(text)).map(({ spelling }) => spelling);
  };
}
