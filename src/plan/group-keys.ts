import { badInput, quoted } from '../errors.ts';
import { binOf, type AnalysisKey } from './analysis/question.ts';
import { isSubDaily, isTime, partOf, zoneOf } from './calendar.ts';
import { isColumn, isNumber } from './expression.ts';
import { isOrdered, scalar, typeName } from './field.ts';
import { bindValue, hintFor, type Columns, type Maybe, type ValueInput } from './filter.ts';
import { columnPath } from './inspect.ts';
import { checkColumnName } from './names.ts';
import type { TimeBucket, TimePart } from './plan.ts';
import { parseValue } from './values/parse.ts';

/** The API's `GroupKey`. */
export interface GroupKeyInput extends ValueInput {
  readonly column: string;
  readonly bucket?: Maybe<TimeBucket>;
  readonly part?: Maybe<TimePart>;
  readonly timeZone?: Maybe<string>;
  readonly bin?: unknown;
  readonly fill?: Maybe<boolean>;
  readonly top?: Maybe<{ readonly first: number; readonly by: string }>;
  /** By default, the last name on the column's path. */
  readonly as?: Maybe<string>;
  /** For the gateway's own use: what `across`, `totalOf` and `restOf` call the key, if not by `as`. */
  readonly label?: string;
}

/** All of a key but its `top`, which names a measure. */
export function bindGroupKey(input: GroupKeyInput, columns: Columns): AnalysisKey {
  const { bucket, part, fill } = input;
  const subject = bindValue(input, columns);
  const { type, mode } = subject.type;
  const path = isColumn(subject) ? columnPath(subject) : input.column;
  const described = `${path}, which is ${typeName(subject.type)}`;
  if (!isOrdered(subject.type)) {
    const hint = mode === 'REPEATED' ? 'Name it in unnest, to group its elements.' : hintFor(subject.type);
    throw badInput(`Rows cannot be grouped by ${described}.`, hint);
  }
  const ways = [bucket, part, input.bin].filter((way) => way != null).length;
  if (ways > 1) throw badInput(`The key ${path} can have only one of bucket, part and bin.`);
  if (fill && ways === 0) throw badInput(`The fill of ${path} needs a bucket, a part or a bin.`);
  if (bucket && (!isTime(type) || (type === 'DATE' && isSubDaily(bucket))))
    throw badInput(`The bucket ${bucket} does not apply to ${described}.`);
  if (part && (!isTime(type) || (type === 'DATE' && part === 'HOUR')))
    throw badInput(`The part ${part} does not apply to ${described}.`);
  if (input.timeZone != null && !bucket && !part) throw badInput(`The timeZone of ${path} needs a bucket or a part.`);
  if (input.bin != null && !isNumber(type)) throw badInput(`bin does not apply to ${described}.`);
  const bin = input.bin == null ? undefined : parseValue(input.bin, scalar(type), `The bin of ${path}`);
  if (bin !== undefined && !(Number(bin) > 0 && Number(bin) < Infinity))
    throw badInput(`The bin of ${path} is ${quoted(bin)}, and must be a number above 0.`);

  const name =
    input.as ?? (isColumn(subject) ? subject.fieldPath.at(-1)?.name : path.split('.').at(-1)?.split('[')[0]) ?? '';
  if (input.as != null || !isColumn(subject)) checkColumnName(name);
  const zone = input.timeZone == null ? undefined : zoneOf(input.timeZone);
  // A DATE or a DATETIME is local time already, in whichever zone.
  const timeZone = type === 'TIMESTAMP' ? zone : undefined;
  const column = part ? partOf(subject, part, timeZone) : bin === undefined ? subject : binOf(subject, bin);
  const output = { name, ...scalar(column.type.type) };
  const key = { output, column, bucket: bucket ?? undefined, timeZone: bucket ? timeZone : undefined };
  return { key, label: input.label ?? name, subject, timeZone, part: part ?? undefined, bin, fill: fill ?? undefined };
}
