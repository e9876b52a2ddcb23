import { columnPath } from '../../plan/inspect.ts';
import type { MeasureInput } from '../../plan/measures.ts';
import type { Column, MeasureFunction } from '../../plan/plan.ts';
import { duckDbType, quoteText, structOf } from '../../sql/duckdb-types.ts';

/** Has the source work out a measure for each group, and gives the name of its column in the stand-in. */
export type PushMeasure = (measure: Omit<MeasureInput, 'as'>) => string;

/**
 * SQL over the source's groups that has the type and value which DuckDB's function `name` has over their rows.
 * Undefined where there is none.
 */
export function combinedSql(
  name: string,
  column: Column | undefined,
  { isDistinct, hasKeys }: { isDistinct: boolean; hasKeys: boolean },
  ask: PushMeasure,
): string | undefined {
  const of = (measure: MeasureFunction): string => ask({ function: measure, column: column && columnPath(column) });
  const count = (measure: MeasureFunction): string => `CAST(coalesce(sum(${of(measure)}), 0) AS BIGINT)`;
  if (!column) return name === 'count_star' ? count('COUNT') : undefined;
  const { type, precision, scale = 0 } = column.type;
  if (name === 'count')
    return isDistinct && type === 'FLOAT64' ? undefined : count(isDistinct ? 'COUNT_DISTINCT' : 'COUNT');
  if (isDistinct) return undefined;
  const native = duckDbType(column.type);
  if (name === 'min' && type === 'FLOAT64') {
    // BigQuery's MIN is NaN where any value is, and DuckDB's only where all are.
    const bound = { kind: 'not', part: { kind: 'isNaN', column } } as const;
    return `coalesce(min(${ask({ function: 'MIN', column: columnPath(column), where: { bound } })}), max(${of('MAX')}))`;
  }
  if (name === 'min' || name === 'max') return `CAST(${name}(${of(name === 'min' ? 'MIN' : 'MAX')}) AS ${native})`;
  if ((name !== 'sum' && name !== 'avg') || !['INT64', 'FLOAT64', 'NUMERIC'].includes(type)) return undefined;
  const total = `sum(${of('SUM')})`;
  const sum = type === 'NUMERIC' && precision !== undefined ? `CAST(${total} AS DECIMAL(38, ${scale}))` : total;
  if (name === 'sum') return sum;
  if (type === 'FLOAT64' || !hasKeys) return `(CAST(${sum} AS DOUBLE) / nullif(${count('COUNT')}, 0))`;
  // In groups DuckDB divides in extended precision, so only its own last step gives the same last digit.
  const units = `CAST(replace(CAST(coalesce(${sum}, 0) AS VARCHAR), '.', '') AS HUGEINT)`;
  const state = structOf([
    ['count', `CAST(${count('COUNT')} AS UBIGINT)`],
    ['value', units],
  ]);
  return `finalize(to_aggregate_state(${state}, 'avg', [${quoteText(native)}]))`;
}
