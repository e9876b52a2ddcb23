import { badInput } from '../../../errors.ts';
import { ValueError } from '../../../plan/values/cell.ts';
import { parseGeography } from '../../../plan/values/geography.ts';

// Values from SQL or a file that BigQuery would misread as they stand.

/** Loads and Storage Write take the area to the left of each ring, whereas other sources mean the smaller one. */
export function orientedWkt(text: string): string {
  try {
    return /POLYGON/i.test(text) ? parseGeography(text) : text;
  } catch (error) {
    throw error instanceof ValueError ? badInput(`${error.message}.`, error.hint) : error;
  }
}

/** A JSON load takes ISO 8601, in which each part has its own sign. */
export function isoInterval(text: string): string {
  const [calendar = '', days, clock = ''] = text.split(' ');
  const signedParts = (group: string, separator: string): string[] =>
    group
      .replace(/^-/, '')
      .split(separator)
      .map((part) => (group.startsWith('-') && Number(part) > 0 ? `-${part}` : part));
  const [years, months] = signedParts(calendar, '-');
  const [hours, minutes, seconds] = signedParts(clock, ':');
  return `P${years}Y${months}M${days}DT${hours}H${minutes}M${seconds}S`;
}
