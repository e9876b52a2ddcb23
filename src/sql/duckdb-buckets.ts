import { scalar } from '../plan/field.ts';
import type { GroupKey, TimeBucket } from '../plan/plan.ts';
import type { Bind } from './dialect.ts';
import { raise } from './duckdb-raise.ts';

// Going by microseconds skips the time zone library, which costs more than all the rest of a group-by.
const clockOf = (instant: string): string => `make_timestamp(epoch_us(${instant}))`;
const instantOf = (clock: string): string => `make_timestamptz(epoch_us(${clock}))`;

/** Rows are grouped by what is cheapest to work out; the rest is done once for each group. */
export function groupKeySql(sql: string, key: GroupKey, bind: Bind): { value: string; groupBy?: string } {
  const { bucket, timeZone, column } = key;
  if (!bucket) return { value: sql };
  if (column.type.type !== 'TIMESTAMP') {
    const groupBy = truncated(sql, bucket);
    const start = inRange(groupBy, key);
    return { groupBy, value: column.type.type === 'DATE' ? `CAST(${start} AS DATE)` : start };
  }
  if (timeZone === undefined || /^[+-]/.test(timeZone)) {
    const offset = timeZone && `to_minutes(${minutesOf(timeZone)})`;
    const groupBy = truncated(offset ? `(${clockOf(sql)} + ${offset})` : clockOf(sql), bucket);
    return { groupBy, value: instantOf(inRange(offset ? `(${groupBy} - ${offset})` : groupBy, key)) };
  }
  const zone = bind(timeZone, scalar('STRING'));
  const local = `timezone(${zone}, ${sql})`;
  const groupBy = truncated(local, bucket);
  if (bucket !== 'MINUTE' && bucket !== 'HOUR')
    return { groupBy, value: instantOf(inRange(firstAt(groupBy, zone), key)) };
  // The hour that comes twice when clocks go back makes two buckets.
  const start = `make_timestamp(epoch_us(${sql}) - epoch_us(${local}) + epoch_us(${groupBy}))`;
  return { groupBy: start, value: instantOf(inRange(start, key)) };
}

function minutesOf(offset: string): number {
  return (offset.startsWith('-') ? -1 : 1) * (Number(offset.slice(1, 3)) * 60 + Number(offset.slice(4)));
}

/** DuckDB's week starts on Monday. */
function truncated(clock: string, bucket: TimeBucket): string {
  if (bucket === 'WEEK') return `(date_trunc('week', ${clock} + INTERVAL 1 DAY) - INTERVAL 1 DAY)`;
  return `date_trunc('${bucket === 'ISOWEEK' ? 'week' : bucket.toLowerCase()}', ${clock})`;
}

/** The UTC time at which a zone's clocks first show `local`. Where they show it twice, DuckDB gives the second. */
function firstAt(local: string, zone: string): string {
  const utcOf = (clock: string): string => clockOf(`timezone(${zone}, ${clock})`);
  const byEarlierOffset = `(${utcOf(`${local} - INTERVAL 1 DAY`)} + INTERVAL 1 DAY)`;
  return `CASE WHEN timezone(${zone}, ${instantOf(byEarlierOffset)}) = ${local} THEN ${byEarlierOffset} ELSE ${utcOf(local)} END`;
}

function inRange(start: string, { output, bucket, timeZone }: GroupKey): string {
  if (bucket !== 'WEEK' && timeZone === undefined) return start;
  const refusal = raise(`A bucket of ${output.name} would start before the year 1.`, 'Filter out the earliest values.');
  return `CASE WHEN ${start} < TIMESTAMP '0001-01-01' THEN ${refusal} ELSE ${start} END`;
}
