import { badInput, quoted } from '../../errors.ts';
import type { FieldType } from '../../plan/field.ts';
import type { LoadOptions } from '../../plan/load.ts';
import { ValueError } from '../../plan/values/cell.ts';
import { parseDate, parseDatetime, parseTime, parseTimestamp } from '../../plan/values/times.ts';
import { formatPattern, MONTHS, type TimeParts } from './time-format.ts';

export const FORMAT_OPTIONS = {
  DATE: 'dateFormat',
  DATETIME: 'datetimeFormat',
  TIME: 'timeFormat',
  TIMESTAMP: 'timestampFormat',
} as const;

export type TimeType = keyof typeof FORMAT_OPTIONS;

const OFFSET = String.raw`[+-]\d\d?(?::?\d\d)?`;
const CLOCK = String.raw`(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?(?:\s?(?<half>[AP])M)?`;
const THEN_CLOCK = String.raw`(?:(?:T|,? )${CLOCK} ?(?<zone>Z|UTC|GMT|${OFFSET})?)?`;
const MONTH_NAME = String.raw`(?<month>${MONTHS.map((name) => `${name}|${name.slice(0, 3)}`).join('|')}|sept)\.?`;

const TIME_FORMS = [new RegExp(`^${CLOCK}$`, 'i')];
const DAY_FORMS = [
  String.raw`(?<year>\d{4})(?<mark>[-/.])(?<month>\d\d?)\k<mark>(?<day>\d\d?)`,
  String.raw`(?<first>\d\d?)(?<mark>[-/.])(?<then>\d\d?)\k<mark>(?<year>\d{4})`,
  String.raw`(?<day>\d\d?)[- ]${MONTH_NAME}[- ](?<year>\d{4})`,
  String.raw`${MONTH_NAME} (?<day>\d\d?),? (?<year>\d{4})`,
].map((day) => new RegExp(`^${day}${THEN_CLOCK}$`, 'i'));

export function isTimeType(type: FieldType): type is TimeType {
  return type in FORMAT_OPTIONS;
}

/** Text that starts with a day and a month in either order. */
export const DAY_ORDER = /^\d\d?([-/])\d\d?\1\d{4}/;

/** Reads dates and times in the formats that the options give, or else in any usual spelling. */
export class Times {
  readonly zone: string | undefined;
  readonly #formats = new Map<FieldType, { option: string; text: string; pattern: RegExp }>();

  constructor(options: LoadOptions) {
    this.zone = options.timeZone === undefined ? undefined : checkedZone(options.timeZone);
    for (const [type, option] of Object.entries(FORMAT_OPTIONS)) {
      const text = options[option];
      if (text === undefined) continue;
      this.#formats.set(type as TimeType, { option, text, pattern: formatPattern(text, option) });
    }
  }

  hasFormat(type: FieldType): boolean {
    return this.#formats.has(type);
  }

  formatOf(type: FieldType): string | undefined {
    return this.#formats.get(type)?.text;
  }

  /** Text that DuckDB casts exactly. A guess takes only what is unmistakably of the type. Throws a ValueError. */
  read(text: string, type: TimeType, dayFirst: boolean, isGuess: boolean): string {
    const parts = this.#partsOf(text, type, isGuess);
    const { year = '', hour = '0', minute = '0', second = '0', fraction, half, zone } = parts;
    if (half && Number(hour) > 12) throw new ValueError(`${quoted(text)} names a time of day that does not exist`);
    const hours = half ? (Number(hour) % 12) + (half.toUpperCase() === 'P' ? 12 : 0) : hour;
    const clock = `${hours}:${minute.padStart(2, '0')}:${second.padStart(2, '0')}${fraction ? `.${fraction}` : ''}`;
    // "12:30" may as well be a duration or a score.
    if (type === 'TIME' && isGuess && !parts.second && !half && !this.hasFormat(type))
      throw new ValueError('not a time');
    if (type === 'TIME') return parseTime(clock);

    // Nobody puts the month first in a date with points.
    const [day = parts.day, month = parts.month ?? ''] =
      dayFirst || parts.mark === '.' ? [parts.first, parts.then] : [parts.then, parts.first];
    const named = MONTHS.findIndex((name) => name.startsWith(month.toLowerCase())) + 1;
    const date = `${fullYear(year, parts)}-${named || month}-${day}`;
    if (type !== 'TIMESTAMP' && zone)
      throw new ValueError(`${quoted(text)} has a time zone, which a ${type} cannot hold`);
    if (type === 'DATE' && parts.hour && (isGuess || /[1-9]/.test(clock))) {
      throw new ValueError(`${quoted(text)} has a time of day, which a DATE cannot hold`);
    }
    if (type === 'DATE') return parseDate(date);
    const local = `${date} ${clock}`;
    if (type === 'DATETIME') return parseDatetime(local);
    if (isGuess && !zone && !this.zone && !this.hasFormat(type)) throw new ValueError('no time zone');
    const place = zone ?? this.zone ?? 'Z';
    if (!zone && /^[a-z]./i.test(place)) return `${parseDatetime(local)} ${place}`;
    return parseTimestamp(local + (/^[+-]/.test(place) ? place : 'Z'));
  }

  #partsOf(text: string, type: TimeType, isGuess: boolean): TimeParts {
    const format = this.#formats.get(type);
    for (const form of format ? [format.pattern] : type === 'TIME' ? TIME_FORMS : DAY_FORMS) {
      const parts = form.exec(text)?.groups;
      // "2024.1.2" is more often a version.
      if (parts && !(isGuess && /^\d{4}\.(?:\d\.|\d\d\.\d$)/.test(text) && !format)) return parts;
    }
    if (format) throw new ValueError(`${quoted(text)} does not match the ${format.option} ${quoted(format.text)}`);
    const example = type === 'DATE' ? '2024-01-31' : type === 'TIME' ? '13:45:00' : '2024-01-31 13:45:00';
    const hint = `Write it as in "${example}", or set the option ${FORMAT_OPTIONS[type]}.`;
    throw new ValueError(`${quoted(text)} is not a valid ${type}`, hint);
  }
}

function fullYear(year: string, { shortYear, nearYear }: TimeParts): string {
  if (nearYear) return (Number(nearYear) < 50 ? '20' : '19') + nearYear;
  return shortYear ? `20${shortYear}` : year;
}

function checkedZone(zone: string): string {
  if (new RegExp(`^${OFFSET}$`).test(zone)) return zone;
  try {
    return new Intl.DateTimeFormat('en', { timeZone: zone }).resolvedOptions().timeZone;
  } catch {
    throw badInput(
      `The option timeZone names ${quoted(zone)}, which is no time zone.`,
      'Give one like "Europe/Paris".',
    );
  }
}

/** BigQuery's own spelling of an interval, where the text is an ISO 8601 duration such as P1Y2M3DT4H5M6.7S. */
export function plainInterval(text: string): string {
  const part = (unit: string): string => String.raw`(?:(-?\d{1,12})${unit})?`;
  const seconds = String.raw`(?:(-?)(\d{1,12})(?:\.(\d{1,6}))?S)?`;
  const match = new RegExp(
    `^P(?=.*\\d)${['Y', 'M', 'D'].map(part).join('')}(?:T${part('H')}${part('M')}${seconds})?$`,
  ).exec(text);
  if (!match) return text;
  const [, y = '0', m = '0', days = '0', h = '0', min = '0', sign = '', s = '0', fraction = ''] = match;
  const months = BigInt(y) * 12n + BigInt(m);
  const micros = (BigInt(h) * 60n + BigInt(min)) * 60_000_000n + BigInt(sign + s + fraction.padEnd(6, '0'));
  const signed = (value: bigint, spell: (size: bigint) => string): string =>
    value < 0n ? `-${spell(-value)}` : spell(value);
  const clock = (size: bigint): string =>
    `${size / 3_600_000_000n}:${(size / 60_000_000n) % 60n}:${(size / 1_000_000n) % 60n}.${String(size % 1_000_000n).padStart(6, '0')}`;
  return `${signed(months, (size) => `${size / 12n}-${size % 12n}`)} ${days} ${signed(micros, clock)}`;
}
