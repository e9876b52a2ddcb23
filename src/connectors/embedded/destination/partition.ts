import { badInput, GadwallError, quoted } from '../../../errors.ts';
import type { Partitioning } from '../../../plan/catalog.ts';
import { findField, type Field } from '../../../plan/field.ts';
import { duckDbType } from '../../../sql/duckdb-types.ts';

/** One partition of a table. DuckDB has no partitions, so it is a condition on a column. */
export interface Partition {
  readonly field: Field;
  /** SQL for whether a value of the column lies in it. */
  holds(sql: string): string;
}

const ID_FORMS = { YEAR: 'YYYY', MONTH: 'YYYYMM', DAY: 'YYYYMMDD', HOUR: 'YYYYMMDDHH' };

export function partitionOf(id: string, partitioning: Partitioning | undefined, fields: readonly Field[]): Partition {
  if (!partitioning) throw badInput(`The table is not partitioned, so it has no partition ${quoted(id)}.`);
  const field = findField(fields, partitioning.column ?? '');
  if (!field) {
    throw new GadwallError(
      'UNSUPPORTED',
      'An embedded project does not record when rows came, so it cannot write to one ingestion-time partition.',
      {
        hint: 'Partition the table by a column, or leave partition out.',
      },
    );
  }
  if (id === '__NULL__') return { field, holds: (sql) => `${sql} IS NULL` };
  const { unit } = partitioning;
  const [start, end] = unit ? timeBounds(id, unit, field) : rangeBounds(id, partitioning);
  return { field, holds: (sql) => `(${sql} >= ${start} AND ${sql} < ${end})` };
}

function timeBounds(id: string, unit: keyof typeof ID_FORMS, field: Field): [string, string] {
  const [, year, month = '01', day = '01', hour = '00'] = /^(\d{4})(\d\d)?(\d\d)?(\d\d)?$/.exec(id) ?? [];
  const start = `${year}-${month}-${day}T${hour}:00:00`;
  if (id.length !== ID_FORMS[unit].length || !(new Date(`${start}Z`).toJSON() as string | null)?.startsWith(start))
    throw badInput(`${quoted(id)} is not a partition of a table partitioned by ${unit}.`, `Write ${ID_FORMS[unit]}.`);
  const bound = (units: number): string =>
    `CAST(TIMESTAMP '${start}' + INTERVAL ${units} ${unit} AS ${duckDbType(field)})`;
  return [bound(0), bound(1)];
}

function rangeBounds(id: string, partitioning: Partitioning): [string, string] {
  const [first, end, interval] = [partitioning.start, partitioning.end, partitioning.interval].map((bound) =>
    BigInt(bound ?? 0),
  ) as [bigint, bigint, bigint];
  const start = /^-?\d{1,19}$/.test(id) ? BigInt(id) : end;
  if (start < first || start >= end || (start - first) % interval !== 0n) {
    throw badInput(
      `${quoted(id)} is not a partition of the table.`,
      `Give the first value of one: they start at ${first}, and then at each ${interval}, below ${end}.`,
    );
  }
  return [String(start), String(start + interval < end ? start + interval : end)];
}
