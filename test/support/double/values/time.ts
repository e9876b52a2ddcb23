export const SECOND = 1_000_000n;
export const DAY = 86_400n * SECOND;

export interface Interval {
  months: number;
  days: number;
  micros: bigint;
}

const MOMENT = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d:\d\d)(?:\.(\d{1,6}))?)? ?(Z|UTC|[+-]\d\d(?::\d\d)?)?$/;
const INTERVAL = /^([+-]?)(\d+)-(\d+) ([+-]?\d+) ([+-]?)(\d+):(\d+):(\d+)(?:\.(\d{1,6}))?$/;

export const floorMod = (value: bigint, unit: bigint): bigint => ((value % unit) + unit) % unit;
export const wholeSeconds = (micros: bigint): bigint => (micros - floorMod(micros, SECOND)) / SECOND;

export type TimeUnit = 'HOUR' | 'DAY' | 'MONTH' | 'YEAR';

/** How far the service's time is ahead of `Date.now()`. The doubles of one process share it. */
export const clock = { aheadMs: 0 };
export const nowMs = (): number => Date.now() + clock.aheadMs;
export const nowMicros = (): bigint => BigInt(nowMs()) * 1000n;

/** Epoch microseconds of a date, a datetime or, with `zoned`, a timestamp. */
export function parseMoment(text: string, zoned = false): bigint {
  const [, date, time = '00:00:00', fraction = '', zone] = MOMENT.exec(text) ?? [];
  const civil = new Date(`${date}T${time}Z`);
  if (!civil.toJSON()?.startsWith(date!) || (zone && !zoned)) throw new Error('not a date or time');
  const offset = /^[+-]/.test(zone ?? '') ? zone!.padEnd(6, ':00') : 'Z';
  return BigInt(Date.parse(`${date}T${time}${offset}`)) * 1000n + BigInt(fraction.padEnd(6, '0'));
}

/** `2024-01-01T00:00:00.000000` */
export function printMoment(micros: bigint): string {
  const seconds = new Date(Number(wholeSeconds(micros)) * 1000).toISOString().slice(0, 20);
  return seconds + String(floorMod(micros, SECOND)).padStart(6, '0');
}

const ISO_INTERVAL = /^P(-?\d+)Y(-?\d+)M(-?\d+)DT(-?\d+)H(-?\d+)M(-?\d+)(?:\.(\d{1,6}))?S$/;

function isoInterval([, years, months, days, hours, minutes, seconds, fraction = '']: string[]): Interval {
  const micros = (BigInt(hours!) * 60n + BigInt(minutes!)) * 60n * SECOND + BigInt(seconds + fraction.padEnd(6, '0'));
  return { months: Number(years) * 12 + Number(months), days: Number(days), micros };
}

export function parseInterval(text: string): Interval {
  const iso = ISO_INTERVAL.exec(text);
  if (iso) return isoInterval(iso);
  const parts = INTERVAL.exec(text);
  if (!parts) throw new Error('not an interval');
  const [, monthSign, years, months, days, timeSign, hours, minutes, seconds, fraction = ''] = parts;
  const whole = (BigInt(hours!) * 60n + BigInt(minutes!)) * 60n + BigInt(seconds!);
  const micros = whole * SECOND + BigInt(fraction.padEnd(6, '0'));
  return {
    months: (Number(years) * 12 + Number(months)) * (monthSign === '-' ? -1 : 1),
    days: Number(days),
    micros: timeSign === '-' ? -micros : micros,
  };
}

export function printInterval({ months, days, micros }: Interval): string {
  const size = micros < 0n ? -micros : micros;
  const seconds = size / SECOND;
  // The fraction comes in groups of three digits.
  const fraction = `.${String(size % SECOND).padStart(6, '0')}`.replace(/\.000000$|000$/, '');
  const yearMonth = `${months < 0 ? '-' : ''}${Math.floor(Math.abs(months) / 12)}-${Math.abs(months) % 12}`;
  const time = `${micros < 0n ? '-' : ''}${seconds / 3600n}:${(seconds / 60n) % 60n}:${seconds % 60n}`;
  return `${yearMonth} ${days} ${time}${fraction}`;
}
