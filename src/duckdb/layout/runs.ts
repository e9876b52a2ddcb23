import { quoteName } from '../../sql/duckdb-types.ts';
import type { Database } from '../database.ts';
import { converted } from '../native-types.ts';
import type { StoredColumn, StoredTable } from '../reader/stored-table.ts';
import type { Session } from '../session.ts';
import { ROW_GROUP_SIZE } from './layout.ts';

// A run is a stretch of rows that lie in order. Nothing records where runs are: one scan finds them, so no record can
// be wrong after a crash, or after a write by SQL.

export interface Run {
  /** How many rows come before it. */
  readonly start: number;
  readonly firstRowId: number;
}

export interface RunSurvey {
  readonly rows: number;
  readonly lastRowId: number;
  /** The first few. */
  readonly runs: readonly Run[];
  /** Whether two neighbours are equal in all the columns. */
  readonly hasTies: boolean;
  /** Whether the last of the columns holds a NULL. */
  readonly hasNulls: boolean;
}

/** A run is merged with the rows after it once it is no more than this many times their number. */
export const RUN_RATIO = 8;
/** Enough for the largest table, since runs shrink by that ratio. */
const MAX_RUNS = 8;

export function storedColumn({ columns }: StoredTable, name: string): StoredColumn {
  return columns.find(({ field }) => field.name === name) as StoredColumn;
}

export function nameSql({ field, storedName }: StoredColumn): string {
  return quoteName(storedName ?? field.name);
}

/** A column's value in the type in which reads compare it. */
export function valueSql(table: StoredTable, name: string): string {
  const column = storedColumn(table, name);
  return converted(column, nameSql(column));
}

export async function survey(
  database: Database,
  table: StoredTable,
  columns: readonly string[],
  signal: AbortSignal,
  limit?: number,
): Promise<RunSurvey> {
  const values = columns.map((name) => valueSql(table, name));
  const key = `create_sort_key(${values.map((value) => `${value}, 'ASC NULLS LAST'`).join(', ')})`;
  const rows = `SELECT rowid AS id, ${key} AS k, ${values.at(-1)} AS v FROM ${table.name}${limit ? ` LIMIT ${limit}` : ''}`;
  const startsRun = 'FILTER (previous IS NULL OR k < previous)';
  const [found] = await database.all<
    Record<'rows' | 'last', string> & Record<'starts' | 'ids', string[] | null> & Record<'ties' | 'nulls', boolean>
  >(
    `SELECT count(*) AS rows, max(id) AS last, min(n, ${MAX_RUNS}) ${startsRun} AS starts,
       min(id, ${MAX_RUNS}) ${startsRun} AS ids, bool_or(k = previous) AS ties, count(v) < count(*) AS nulls
     FROM (SELECT *, lag(k) OVER () AS previous, row_number() OVER () - 1 AS n FROM (${rows}))`,
    signal,
  );
  return {
    rows: Number(found?.rows),
    lastRowId: Number(found?.last ?? -1),
    runs: (found?.starts ?? []).map((start, index) => ({
      start: Number(start),
      firstRowId: Number(found?.ids?.[index]),
    })),
    hasTies: found?.ties === true,
    hasNulls: found?.nulls === true,
  };
}

/**
 * The run from which the table should be sorted again, if that means no more than `maxRows`. Small runs are merged
 * often and large ones seldom, so a row is rewritten only a few times however the table grows.
 */
export function runToSortFrom({ rows, runs }: RunSurvey, maxRows: number): Run | undefined {
  return runs.find(({ start }, index) => {
    const end = runs[index + 1]?.start ?? rows;
    return rows - start <= maxRows && rows - end >= Math.max(ROW_GROUP_SIZE, (end - start) / RUN_RATIO);
  });
}

/**
 * Writes the rows from `firstRowId` on again, in order. The table itself stays, with all its constraints, and a reader
 * sees the rows either before or after. Needs an open transaction on a session that is closed afterwards.
 */
export async function rewrite(
  session: Session,
  table: StoredTable,
  order: readonly string[],
  firstRowId: number,
): Promise<void> {
  const names = table.columns
    .filter(({ generated }) => !generated)
    .map(nameSql)
    .join(', ');
  const rows = `${table.name} AS _t WHERE rowid >= ${firstRowId}`;
  await session.run(
    `CREATE TEMP TABLE "$sorted" AS SELECT ${names} FROM ${rows}${orderSql(order.map((name) => valueSql(table, name)))}`,
  );
  await session.run(`DELETE FROM ${rows}`);
  await session.run(`INSERT INTO ${table.name} (${names}) FROM temp.main."$sorted"`);
  await session.run('DROP TABLE temp.main."$sorted"');
}

/** The ORDER BY of a storage order, or nothing for an empty one. */
export function orderSql(values: readonly (string | number)[]): string {
  return values.length > 0 ? ` ORDER BY ${values.map((value) => `${value} ASC NULLS LAST`).join(', ')}` : '';
}
