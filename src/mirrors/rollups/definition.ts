import type { RollupColumns } from '../../config/rollups.ts';
import { badInput } from '../../errors.ts';
import { selectGroups } from '../../plan/aggregate.ts';
import type { GroupKeyInput } from '../../plan/group-keys.ts';
import { aggregatePaths } from '../../plan/coverage.ts';
import { isColumn } from '../../plan/expression.ts';
import type { Field } from '../../plan/field.ts';
import { bindValue } from '../../plan/filter.ts';
import { columnPath, sourceFields } from '../../plan/inspect.ts';
import type { AggregateSource, GroupKey, Measure } from '../../plan/plan.ts';
import { columnsOf, type RowSource } from '../../plan/rows.ts';
import type { CopyPlan, PartKey } from '../kind.ts';
import { ALL_TIME, fitsIn } from './buckets.ts';

type StoredMeasure = RollupColumns['measures'][number];

/** The plan whose rows a rollup holds. No group lies in two parts, so the part key is always among its keys. */
export function rollupPlan({ groupBy, measures }: RollupColumns, rows: RowSource, partKey?: PartKey): CopyPlan {
  const bind = (keys: readonly GroupKeyInput[]): AggregateSource => {
    const request = {
      groupBy: keys.map((key, index) => ({ ...plainIfDay(key, rows), as: `k${index}` })),
      measures: storedMeasures(measures).map((measure, index) => ({ ...measure, as: `m${index}` })),
    };
    return selectGroups(rows, request).from as AggregateSource;
  };
  const isPartKey = (key: GroupKey): boolean =>
    partKey !== undefined &&
    isColumn(key.column) &&
    columnPath(key.column) === columnPath(partKey.column) &&
    fitsIn(key, partKey, ALL_TIME);
  let groups = bind(groupBy);
  if (partKey && !groups.keys.some(isPartKey))
    groups = bind([...groupBy, { column: columnPath(partKey.column), bucket: partKey.bucket }]);
  checkColumns(groups);

  const from = { ...groups, keys: groups.keys.map(exactKey), measures: groups.measures.map(widened) };
  const select = { kind: 'select', from, fields: sourceFields(from), orderBy: [] } as const;
  const instants = from.keys.filter(({ output, bucket }) => bucket && output.type === 'TIMESTAMP');
  return { select, partField: from.keys.find(isPartKey)?.output, spanFields: instants.map(({ output }) => output) };
}

/** A DATE by DAY is the DATE itself, which answers more. */
function plainIfDay(key: GroupKeyInput, rows: RowSource): GroupKeyInput {
  const isDate = bindValue(key, columnsOf(rows)).type.type === 'DATE';
  return isDate && key.bucket === 'DAY' ? { ...key, bucket: undefined, timeZone: undefined } : key;
}

/** The count of rows, and beside each sum the count of its values, which gives their average. */
export function storedMeasures(measures: readonly StoredMeasure[]): StoredMeasure[] {
  const all = [{ function: 'COUNT' } as StoredMeasure, ...measures].flatMap(
    ({ function: name, column, type, element, where }) =>
      (name === 'SUM' || name === 'AVG' ? (['SUM', 'COUNT'] as const) : [name]).map((each) => ({
        function: each,
        column,
        type,
        element,
        where,
      })),
  );
  return [...new Map(all.map((measure) => [JSON.stringify(measure), measure])).values()];
}

function checkColumns(groups: AggregateSource): void {
  for (const fieldPath of aggregatePaths(groups)) {
    if (!fieldPath.some(({ collation, type }) => collation || type === 'UNKNOWN')) continue;
    const name = columnPath({ fieldPath, type: fieldPath.at(-1) as Field });
    throw badInput(`A rollup cannot use ${name}, which is collated or has an unknown type.`);
  }
}

/** A view may collate a column without saying so, and two tenants whose names differ in case must never share a group. */
function exactKey(key: GroupKey): GroupKey {
  return key.output.type === 'STRING' ? { ...key, exact: true } : key;
}

/** One group's sum may overflow INT64 though no sum that is asked for does, and an average never does. */
function widened(measure: Measure): Measure {
  const { output } = measure;
  return measure.function === 'SUM' && output.type === 'INT64'
    ? { ...measure, output: { ...output, type: 'NUMERIC' } }
    : measure;
}
