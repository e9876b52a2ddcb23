import { badInput, quoted } from '../../errors.ts';
import { scalar, type FieldType } from '../../plan/field.ts';
import type { LoadOptions } from '../../plan/load.ts';
import { duckDbType, quoteText } from '../../sql/duckdb-types.ts';
import { both, byPattern, castTo, either, matches, type Spelling, type SpellingsOf } from './spellings.ts';
import { escapeRegExp } from './text.ts';

// A date or time is read by a format: that of an option, or else the one that its own text suggests.

export const FORMAT_OPTIONS = {
  DATE: 'dateFormat',
  DATETIME: 'datetimeFormat',
  TIME: 'timeFormat',
  TIMESTAMP: 'timestampFormat',
} as const;

export type TimeType = keyof typeof FORMAT_OPTIONS;

export function isTimeType(type: FieldType): type is TimeType {
  return type in FORMAT_OPTIONS;
}

const MONTHS = 'january february march april may june july august september october november december'.split(' ');
const YEAR = String.raw`[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]`;
const HOURS = String.raw`[01]?\d|2[0-3]`;
const SIXTY = String.raw`[0-5]?\d`;
const OFFSET_HOURS = String.raw`[+-](?:[01]\d|2[0-3])`;

type Element = readonly [part: string, strptime: string, pattern: string];

const named = (names: string, element: Element): [string, Element][] => names.split(' ').map((name) => [name, element]);

/** BigQuery's format elements, each before any that it starts with. */
const ELEMENTS = new Map<string, Element>([
  ...named('YYYY RRRR', ['year', '%Y', YEAR]),
  ...named('YY RR', ['year', '%y', String.raw`\d\d`]),
  ['MONTH', ['month', '%B', `(?i:${MONTHS.join('|')})`]],
  ['MON', ['month', '%b', `(?i:${MONTHS.map((name) => name.slice(0, 3)).join('|')})`]],
  ['MM', ['month', '%m', String.raw`\d\d?`]],
  ['DD', ['day', '%d', String.raw`\d\d?`]],
  ...named('HH24 HH12 HH', ['hour', '%H', HOURS]),
  ['MI', ['minute', '%M', SIXTY]],
  ['SS', ['second', '%S', SIXTY]],
  ...named('FF1 FF2 FF3 FF4 FF5 FF6', ['fraction', '%f', String.raw`\d{1,6}`]),
  ...named('FF7 FF8 FF9', ['fraction', '%f', String.raw`\d{1,6}0{0,6}`]),
  ...named('AM PM', ['half', '%p', '(?i:[AP]M)']),
  ...named('A.M. P.M.', ['half', '%p', String.raw`(?i:[AP]\.M\.)`]),
  ['TZH:TZM', ['zone', '%z', String.raw`${OFFSET_HOURS}:[0-5]\d`]],
  ['TZHTZM', ['zone', '%z', String.raw`${OFFSET_HOURS}[0-5]\d`]],
  ['TZH', ['zone', '%z', OFFSET_HOURS]],
]);
const TOKEN = new RegExp(`${[...ELEMENTS.keys()].map(escapeRegExp).join('|')}|"[^"]*"| +|.`, 'gis');

/** `zone` is for text that has no offset of its own. */
function byFormat(format: string, type: TimeType, zone: string | undefined): Spelling {
  const refuse = (problem: string): never => {
    const hint = `Its elements are ${[...ELEMENTS.keys()].join(' ')}, with other letters in double quotes.`;
    throw badInput(`The option ${FORMAT_OPTIONS[type]} ${problem}.`, hint);
  };
  const tokens = format.match(TOKEN) ?? [];
  const elements = tokens.map((token) => ELEMENTS.get(token.toUpperCase()));
  const parts = elements.flatMap((element) => element?.[0] ?? []);
  const has = (name: RegExp): boolean => tokens.some((token) => name.test(token));
  let [codes, pattern] = ['', ''];
  tokens.forEach((token, index) => {
    const literal = token.replaceAll('"', '');
    if (!elements[index] && /^[a-z%"]$/i.test(token)) refuse(`has ${quoted(token)}, which is no format element`);
    let [, code, form] = elements[index] ?? [
      '',
      literal.replaceAll('%', '%%'),
      escapeRegExp(literal).replace(/ +/g, ' +'),
    ];
    if (code === '%H' && parts.includes('half')) [code, form] = ['%I', '0?[1-9]|1[0-2]'];
    // With no mark between them, only their widths tell numbers apart.
    const isPacked = [elements[index - 1], elements[index + 1]].some((other) => /%[YymdHMS]/.test(other?.[1] ?? ''));
    codes += code;
    pattern += `(?:${isPacked && /%[mdHIMS]/.test(code) ? form.replace('?', '') : form})`;
  });
  if (new Set(parts).size < parts.length) refuse('has an element twice');
  const missing = (type === 'TIME' ? ['hour'] : ['year', 'month', 'day']).find((part) => !parts.includes(part));
  if (missing) refuse(`has no element for the ${missing}`);
  if (type !== 'TIMESTAMP' && parts.includes('zone')) refuse(`has a time zone, which a ${type} cannot hold`);

  const parsed = (cell: string): string => {
    let text = has(/^FF[789]$/i) ? String.raw`regexp_replace(${cell}, '([.,]\d{6})0+', '\1')` : cell;
    if (has(/^[AP]\.M\.$/i)) text = String.raw`regexp_replace(${text}, '(?i)([AP])\.M\.', '\1M')`;
    const time = `strptime(${text}, ${quoteText(codes)})`;
    // DuckDB's two-digit years are 1969 to 2068.
    if (has(/^YY$/i)) return `(${time} + to_years(CASE WHEN year(${time}) < 2000 THEN 100 ELSE 0 END))`;
    if (has(/^RR$/i)) return `(${time} - to_years(CASE WHEN year(${time}) >= 2050 THEN 100 ELSE 0 END))`;
    return time;
  };
  const isLocal = type === 'TIMESTAMP' && zone !== undefined && !parts.includes('zone');
  const value = (text: string): string =>
    `CAST(${isLocal ? `CAST(${parsed(text)} AS VARCHAR) || ${quoteText(zone)}` : parsed(text)} AS ${duckDbType(scalar(type))})`;
  const test = (text: string): string => {
    const fits = matches(text, pattern);
    if (type === 'DATE' && parts.includes('hour')) return both(fits, `CAST(${parsed(text)} AS TIME) = TIME '00:00:00'`);
    if (type !== 'TIMESTAMP') return fits;
    // An offset can move the first or the last year out of range.
    const isInside = `NOT (contains(${text}, '0001') OR contains(${text}, '9999'))`;
    return both(fits, either(isInside, `year(${value(text)}) BETWEEN 1 AND 9999`));
  };
  return { id: test('x') + value('x'), test, value };
}

const CLOCK =
  /(?:^|(T|,? ))\d\d?:\d\d(:\d\d(?:([.,])(\d+))?)?(?:(\s?)[AP]M)?(?:( ?)(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))?$/i;

function dayFormat(day: string, dayFirst: boolean, isGiven: boolean): string | undefined {
  const month = (name: string): string =>
    name.length === 3 ? 'MON' : /^sept$/i.test(name) ? `MON"${name[3]}"` : 'MONTH';
  // "2024.1.2" is more often a version.
  if (!isGiven && /^\d{4}\.(?:\d\.|\d\d\.\d$)/.test(day)) return undefined;
  const format = day
    .replace(/^\d{4}([-/.])\d\d?\1\d\d?$/, 'YYYY$1MM$1DD')
    // Nobody puts the month first in a date with points.
    .replace(/^\d\d?\.\d\d?\.\d{4}$/, 'DD.MM.YYYY')
    .replace(/^\d\d?([-/])\d\d?\1\d{4}$/, dayFirst ? 'DD$1MM$1YYYY' : 'MM$1DD$1YYYY')
    .replace(
      /^\d\d?([- ])([a-z]+)(\.?[- ])\d{4}$/i,
      (_, a: string, name: string, b: string) => `DD${a}${month(name)}${b}YYYY`,
    )
    .replace(
      /^([a-z]+)(\.?) \d\d?(,?) \d{4}$/i,
      (_, name: string, a: string, b: string) => `${month(name)}${a} DD${b} YYYY`,
    );
  return format === day ? undefined : format;
}

/** A guess takes only what is unmistakably of the type. */
function formatOf(
  text: string,
  type: TimeType,
  dayFirst: boolean,
  isGiven: boolean,
): [format: string, zone?: string] | undefined {
  const match = CLOCK.exec(text);
  const [, gap, seconds, mark, fraction = '', space, zoneGap, zone] = match ?? [];
  const offset = zone?.replace(/^[+-]\d\d/, 'TZH').replace(/\d\d$/, 'TZM');
  const clock = [
    `${gap ? `"${gap}"` : ''}HH:MI${seconds ? ':SS' : ''}`,
    mark ? `${mark}FF${fraction.length > 6 ? 9 : 6}` : '',
    space === undefined ? '' : `${space}AM`,
    zone ? zoneGap + (offset === zone ? `"${zone}"` : (offset as string)) : '',
  ].join('');
  if (zone && type !== 'TIMESTAMP') return undefined;
  // "12:30" may as well be a duration or a score.
  if (type === 'TIME') return match?.index === 0 && (isGiven || seconds || space !== undefined) ? [clock] : undefined;
  const day = dayFormat(text.slice(0, match?.index), dayFirst, isGiven);
  if (!day || (match && type === 'DATE' && !isGiven)) return undefined;
  return [match ? day + clock : day, zone];
}

const ISO_DAY = String.raw`[1-8]\d{3}-\d\d-\d\d`;
const ISO_CLOCK = String.raw`(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6}0{0,3})?`;
const ISO_ZONE = String.raw`(?:Z| UTC|[+-](?:0\d|1[0-4])(?::?[0-5]\d)?)`;
/** Each bracket of a GLOB costs time, so there is none where the cast takes only a digit. */
const DAY_GLOB = '[1-9][0-9][0-9]?-??-?[0-9]';

/** What DuckDB casts by itself, with a quick test for the commonest values. The cast refuses what that lets by. */
const ISO: Record<TimeType, readonly [pattern: string, quick?: (text: string) => string]> = {
  DATE: [ISO_DAY, (text) => `${text} GLOB '${DAY_GLOB}'`],
  TIME: [ISO_CLOCK],
  DATETIME: [
    `${ISO_DAY}[T ]${ISO_CLOCK}`,
    (text) => `${text} GLOB '${DAY_GLOB}[ T][012]?:[0-9][0-9]:[0-9][0-9]' AND NOT ends_with(${text}, '24:00:00')`,
  ],
  TIMESTAMP: [`${ISO_DAY}[T ]${ISO_CLOCK}${ISO_ZONE}`],
};

export function timeSpellings(type: TimeType, options: LoadOptions, dayFirst: boolean, isGiven: boolean): SpellingsOf {
  const zone = options.timeZone === undefined ? undefined : zoneSuffix(options.timeZone);
  const option = options[FORMAT_OPTIONS[type]];
  if (option !== undefined) {
    const only = [byFormat(option, type, zone)];
    return () => only;
  }
  const [pattern, quick] = ISO[type];
  const iso = { ...byPattern(pattern, castTo(scalar(type))), isCommon: true, quick };
  const isIso = new RegExp(`^${pattern}$`);
  const known = new Map<string, Spelling[]>();
  return (text) => {
    if (isIso.test(text)) return [iso];
    const [format, ownZone] = (text.length < 60 && formatOf(text, type, dayFirst, isGiven)) || [];
    if (!format || (type === 'TIMESTAMP' && !isGiven && !ownZone && !zone)) return [];
    if (!known.has(format)) known.set(format, [byFormat(format, type, ownZone ? undefined : zone)]);
    return known.get(format) as Spelling[];
  };
}

/** What follows a date and time, for DuckDB to cast it in a zone. */
function zoneSuffix(zone: string): string {
  const [, sign, hours = '', minutes = '00'] = /^([+-])(\d\d?)(?::?([0-5]\d))?$/.exec(zone) ?? [];
  if (sign) return `${sign}${hours.padStart(2, '0')}:${minutes}`;
  try {
    return ` ${new Intl.DateTimeFormat('en', { timeZone: zone }).resolvedOptions().timeZone}`;
  } catch {
    throw badInput(
      `The option timeZone names ${quoted(zone)}, which is no time zone.`,
      'Give one like "Europe/Paris".',
    );
  }
}
