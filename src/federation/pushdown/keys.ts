import { folded } from '../../duckdb/guard/tokens.ts';
import { isColumn } from '../../plan/expression.ts';
import type { FieldType } from '../../plan/field.ts';
import { columnPath } from '../../plan/inspect.ts';
import type { Column, Expression, TimeBucket } from '../../plan/plan.ts';
import { isTime, portableColumn } from './conditions.ts';
import { expressionOf, mayBeMinusZero } from './expressions.ts';
import type { Term } from './logical-plan.ts';

// DuckDB works out the caller's keys and filters again, over one row for each of the source's groups. So the source need
// only group finely enough that each of them has one value in a group. For lower(city), it groups by city.

/** Something that the source groups by. It depends on one column, so any value of that column stands for its group. */
export interface SourceKey {
  readonly column: Column;
  readonly value: Expression;
  readonly bucket?: TimeBucket;
}

const BUCKETS = new Map<string, TimeBucket>([
  ['minute', 'MINUTE'],
  ['hour', 'HOUR'],
  ['day', 'DAY'],
  ['week', 'ISOWEEK'],
  ['month', 'MONTH'],
  ['quarter', 'QUARTER'],
  ['year', 'YEAR'],
]);
const OF_THE_DAY = /^(?:isoyear|isodow|dayofyear|doy|dayname|monthname|yearweek|last_day)$/;
const DATE_FORMAT = /^(?:[^%]|%-?[aAbBdjmuUVwWyYG])*$/;
/** Grouping by a column of another type would give about as many groups as there are rows. */
const REPEATING = new Set<FieldType>(['BOOL', 'INT64', 'STRING', 'DATE']);

/** The key that makes just the groups that the term makes. */
export function sameKey(term: Term): SourceKey | undefined {
  const bucketed = bucketKey(term);
  if (bucketed) return bucketed;
  const value = expressionOf(term);
  const [column, other] = value ? new Map(columnsOf(term).map((each) => [columnPath(each), each])).values() : [];
  return value && column && !other && !mayBeMinusZero(value) ? { column, value } : undefined;
}

/** Keys that together fix the value of a term, which must not depend on chance. */
export function finerKeys(term: Term): SourceKey[] | undefined {
  if (term?.kind === 'constant') return [];
  const key = sameKey(term) ?? dayKey(term);
  if (key) return [key];
  if (term?.kind !== 'call') return undefined;
  if (term.args.length === 0) return term.name === 'CONJUNCTION_AND' ? [] : undefined;
  const parts = term.args.map((arg) => {
    const column = portableColumn(arg);
    return column && !REPEATING.has(column.type.type) ? undefined : finerKeys(arg);
  });
  return parts.every((part) => part !== undefined) ? parts.flat() : undefined;
}

export function isPlain({ value, bucket }: SourceKey): boolean {
  return isColumn(value) && !bucket;
}

function columnsOf(term: Term): Column[] {
  return term?.kind === 'call' ? term.args.flatMap(columnsOf) : [portableColumn(term) ?? []].flat();
}

function textOf(term: Term): string {
  return term?.kind === 'constant' ? String(term.constant.value) : '';
}

function bucketKey(term: Term): SourceKey | undefined {
  if (term?.kind !== 'call') return undefined;
  const { name, args, type } = term;
  if (name === 'OPERATOR_CAST' && type?.id === 'DATE') return inBuckets(args[0], 'DAY');
  if (name === 'year') return inBuckets(args[0], 'YEAR');
  const bucket = /^date_?trunc$/.test(name) && BUCKETS.get(folded(textOf(args[0])));
  return bucket ? inBuckets(args[1], bucket) : undefined;
}

/** For a function of the day alone. */
function dayKey(term: Term): SourceKey | undefined {
  if (term?.kind !== 'call') return undefined;
  const { name, args } = term;
  if (name === 'strftime') return DATE_FORMAT.test(textOf(args[1]) || '%') ? inBuckets(args[0], 'DAY') : undefined;
  const unit = /^date_?(?:trunc|part)$/.test(name) ? folded(textOf(args[0])) : name;
  return OF_THE_DAY.test(unit) ? inBuckets(args.at(-1), 'DAY') : undefined;
}

function inBuckets(subject: Term, bucket: TimeBucket): SourceKey | undefined {
  const isWidened = subject?.kind === 'call' && subject.name === 'OPERATOR_CAST' && subject.type?.id === 'TIMESTAMP';
  const column = portableColumn(isWidened ? subject.args[0] : subject);
  if (!column || !isTime(column)) return undefined;
  const isWhole = column.type.type === 'DATE' && ['MINUTE', 'HOUR', 'DAY'].includes(bucket);
  return { column, value: column, bucket: isWhole ? undefined : bucket };
}
