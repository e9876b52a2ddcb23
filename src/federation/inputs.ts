import { projectFields, type Field } from '../plan/field.ts';
import type { Column, Predicate, Select } from '../plan/plan.ts';
import { duckDbType } from '../sql/duckdb-types.ts';
import { portableColumn } from './pushdown/comparisons.ts';
import { anyOf, pushConditions } from './pushdown/conditions.ts';
import type { PlanSurvey } from './pushdown/survey.ts';
import type { StandIn } from './stand-ins.ts';
import { wholeColumns, type StagedColumn } from './workspace.ts';

/** What is fetched for one table. */
export interface TableFetch {
  readonly standIn: StandIn;
  /** Absent where the query needs none of its rows. */
  readonly select?: Select;
  /** One for each field of `select`. */
  readonly columns: readonly StagedColumn[];
  /** Every row that is fetched passes the query's filters on the table. */
  readonly isExact?: boolean;
  /** Any this many rows will do. */
  readonly limit?: number;
  /** Only rows count whose `column` equals one of the values that another input has in `from`. */
  readonly keys?: readonly { readonly column: Column; readonly from: { standIn: StandIn; column: Column } }[];
}

function inputOf(standIn: StandIn, fields: readonly Field[], where: Predicate | undefined): TableFetch {
  const select: Select = { kind: 'select', from: { kind: 'table', table: standIn.table }, fields, where, orderBy: [] };
  return { standIn, select, columns: wholeColumns(fields) };
}

/** All of a table. Where BigQuery insists on a filter, it still gets the query's. */
export function wholeInput(standIn: StandIn, found: PlanSurvey | undefined): TableFetch {
  const needsFilter = found && standIn.table.partitioning?.requireFilter;
  return inputOf(
    standIn,
    standIn.fields,
    needsFilter ? narrowInput(standIn, found, () => false).select?.where : undefined,
  );
}

/** A table that is read in several places is fetched once, with all that any of them needs. */
export function narrowInput(standIn: StandIn, found: PlanSurvey, isBilled: (standIn: StandIn) => boolean): TableFetch {
  const scans = found.scans.filter((scan) => scan.standIn === standIn);
  const [scan] = scans;
  if (!scan) return { standIn, columns: [] };
  const pushed = scans.map(({ conditions }) => pushConditions(conditions));
  const fields = projectFields(scans.flatMap(({ fieldPaths }) => fieldPaths));
  const input = inputOf(standIn, fields, anyOf(pushed.map(({ where }) => where)));
  if (scans.length > 1) return input;

  const isExact = pushed[0]?.isExact;
  const keys = found.links.flatMap(({ target, source }) => {
    if (target.standIn !== standIn || !isBilled(standIn) || isBilled(source.standIn)) return [];
    const [column, other] = [portableColumn(target), portableColumn(source)];
    if (!column || !other || column.type.type === 'FLOAT64' || duckDbType(column.type) !== duckDbType(other.type))
      return [];
    return [{ column, from: { standIn: source.standIn, column: other } }];
  });
  return { ...input, isExact, keys, limit: isExact && scan.limit ? scan.limit.rows + scan.limit.offset : undefined };
}
