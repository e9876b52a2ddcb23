import { badInput, quoted } from '../errors.ts';
import { isOrdered, scalar, typeName } from './field.ts';
import { bindColumn, hintFor, type Columns, type Maybe } from './filter.ts';
import { columnPath } from './inspect.ts';
import { checkColumnName } from './names.ts';
import type { GroupKey, TimeBucket } from './plan.ts';

/** The API's `GroupKey`. */
export interface GroupKeyInput {
  readonly column: string;
  readonly bucket?: Maybe<TimeBucket>;
  readonly timeZone?: Maybe<string>;
  /** By default, the last name on the column's path. */
  readonly as?: Maybe<string>;
}

export function bindGroupKey({ bucket, timeZone, ...input }: GroupKeyInput, columns: Columns): GroupKey {
  const column = bindColumn(input.column, columns);
  const { type, mode } = column.type;
  const subject = `${columnPath(column)}, which is ${typeName(column.type)}`;
  if (!isOrdered(column.type)) {
    const hint = mode === 'REPEATED' ? 'Name it in unnest, to group its elements.' : hintFor(column.type);
    throw badInput(`Rows cannot be grouped by ${subject}.`, hint);
  }
  const hasClock = type === 'TIMESTAMP' || type === 'DATETIME';
  if (bucket && !hasClock && (type !== 'DATE' || bucket === 'MINUTE' || bucket === 'HOUR')) {
    throw badInput(`The bucket ${bucket} does not apply to ${subject}.`);
  }
  if (timeZone != null && !bucket) throw badInput(`The timeZone of ${columnPath(column)} needs a bucket.`);
  if (input.as != null) checkColumnName(input.as);
  const zone = timeZone == null ? undefined : zoneOf(timeZone);
  return {
    output: { name: input.as ?? (column.fieldPath.at(-1)?.name as string), ...scalar(type) },
    column,
    bucket: bucket ?? undefined,
    // A DATE or a DATETIME is local time already, in whichever zone.
    timeZone: type === 'TIMESTAMP' ? zone : undefined,
  };
}

const OFFSET = /^([+-])(0?\d|1[0-4])(?::([0-5]\d))?$/;
const knownZones = new Map<string, string>();

/** One spelling that both engines take; undefined for UTC. */
function zoneOf(given: string): string | undefined {
  const [, sign, hours = '', minutes = '00'] = OFFSET.exec(given) ?? [];
  const zone = sign ? `${sign}${hours.padStart(2, '0')}:${minutes}` : namedZone(given);
  return /^(?:UTC|[+-]00:00)$/.test(zone) ? undefined : zone;
}

function namedZone(name: string): string {
  let zone = knownZones.get(name.toLowerCase());
  try {
    // Abbreviations such as CST or IST mean different places to different people.
    if (!/^(?:UTC|GMT|[A-Z]+\/[\w/+-]+)$/i.test(name)) throw new RangeError();
    zone ??= new Intl.DateTimeFormat('en', { timeZone: name }).resolvedOptions().timeZone;
  } catch {
    throw badInput(
      `${quoted(name)} is not a time zone.`,
      'Use a name such as Europe/Berlin, or an offset such as +05:30.',
    );
  }
  knownZones.set(name.toLowerCase(), zone);
  return zone;
}
