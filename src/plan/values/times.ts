import { quoted } from '../../errors.ts';
import { ValueError } from './cell.ts';

const DAY = String.raw`(\d{4})-(\d\d?)-(\d\d?)`;
const CLOCK = String.raw`(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d{1,12}))?)?`;
const DATE = new RegExp(`^${DAY}$`);
const TIME = new RegExp(`^${CLOCK}$`);
const DATETIME = new RegExp(`^${DAY}(?:[T ]${CLOCK})?$`, 'i');
const TIMESTAMP = new RegExp(String.raw`^${DAY}(?:[T ]${CLOCK} ?(?:Z|UTC|([+-])(\d\d?)(?::?([0-5]\d))?)?)?$`, 'i');
const INTERVAL = /^([+-]?)(\d{1,6})-(\d{1,6}) ([+-]?\d{1,8}) ([+-]?)(\d{1,9}):(\d\d?):(\d\d?)(?:\.(\d{1,12}))?$/;

type Parts = readonly (string | undefined)[];

function partsOf(input: unknown, form: RegExp, type: string, example: string): Parts {
  const match = typeof input === 'string' ? form.exec(input) : null;
  if (!match) throw new ValueError(`${quoted(input)} is not a valid ${type}`, `Write it like "${example}".`);
  return match.slice(1);
}

function two(digits: string | undefined): string {
  return (digits ?? '').padStart(2, '0');
}

function dayText([year, month, day]: Parts, input: unknown): string {
  const y = Number(year);
  const february = y % 4 === 0 && (y % 100 !== 0 || y % 400 === 0) ? 29 : 28;
  const days = [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][Number(month) - 1] ?? 0;
  if (y < 1 || Number(day) < 1 || Number(day) > days)
    throw new ValueError(`${quoted(input)} names a day that does not exist`);
  return `${year}-${two(month)}-${two(day)}`;
}

function micros(fraction: string | undefined = '', input: unknown): string {
  if (Number(fraction.slice(6)) > 0) {
    throw new ValueError(`${quoted(input)} is finer than a microsecond`, 'Keep at most six fraction digits.');
  }
  return fraction.slice(0, 6).padEnd(6, '0');
}

function clockText([hour, minute, second, fraction]: Parts, input: unknown): string {
  if (Number(hour) > 23 || Number(minute) > 59 || Number(second) > 59) {
    throw new ValueError(`${quoted(input)} names a time of day that does not exist`);
  }
  return `${two(hour)}:${two(minute)}:${two(second)}.${micros(fraction, input)}`;
}

export function parseDate(input: unknown): string {
  return dayText(partsOf(input, DATE, 'DATE', '2024-01-31'), input);
}

export function parseTime(input: unknown): string {
  return clockText(partsOf(input, TIME, 'TIME', '13:45:00'), input);
}

export function parseDatetime(input: unknown): string {
  const parts = partsOf(input, DATETIME, 'DATETIME, which has no time zone', '2024-01-31T13:45:00');
  return `${dayText(parts, input)}T${clockText(parts.slice(3), input)}`;
}

/** Without an offset, the time is UTC. */
export function parseTimestamp(input: unknown): string {
  const parts = partsOf(input, TIMESTAMP, 'TIMESTAMP', '2024-01-31T13:45:00Z');
  const local = `${dayText(parts, input)}T${clockText(parts.slice(3), input)}`;
  const [sign, hours = '0', minutes = '0'] = parts.slice(7);
  const offsetMs = (Number(hours) * 60 + Number(minutes)) * (sign === '-' ? -60_000 : 60_000);
  if (offsetMs === 0) return `${local}Z`;
  const utc = new Date(Date.parse(`${local.slice(0, 19)}Z`) - offsetMs);
  if (Number(hours) > 23 || utc.getUTCFullYear() < 1 || utc.getUTCFullYear() > 9999) {
    throw new ValueError(`${quoted(input)} is outside the range of TIMESTAMP`);
  }
  return `${utc.toISOString().slice(0, 19)}${local.slice(19)}Z`;
}

export function timestampOf(epochMs: number): string {
  return new Date(epochMs).toISOString().replace('Z', '000Z');
}

export function parseInterval(input: unknown): string {
  const parts = partsOf(input, INTERVAL, 'INTERVAL', '1-2 3 4:5:6.789');
  const [years = 0, monthsPart = 0, days = 0, , hours = 0, minutes = 0, secondsPart = 0] = parts
    .slice(1, 8)
    .map(Number);
  const months = years * 12 + monthsPart;
  const seconds = hours * 3600 + minutes * 60 + secondsPart;
  const fraction = micros(parts[8], input).replace(/(?:000)+$/, '');
  if (months > 120_000 || Math.abs(days) > 3_660_000 || seconds + (fraction ? 1 : 0) > 87_840_000 * 3600) {
    throw new ValueError(`${quoted(input)} is outside the range of INTERVAL`);
  }
  const monthSign = parts[0] === '-' && months > 0 ? '-' : '';
  const timeSign = parts[4] === '-' && (seconds > 0 || fraction) ? '-' : '';
  const clock = `${Math.floor(seconds / 3600)}:${Math.floor(seconds / 60) % 60}:${seconds % 60}`;
  return `${monthSign}${Math.floor(months / 12)}-${months % 12} ${days} ${timeSign}${clock}${fraction && '.'}${fraction}`;
}
