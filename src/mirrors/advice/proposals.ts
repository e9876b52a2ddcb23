import type { RollupColumns } from '../../config/rollups.ts';
import { zoneOf } from '../../plan/calendar.ts';
import { fitsIn, type Buckets } from '../rollups/buckets.ts';
import { storedMeasures } from '../rollups/definition.ts';
import type { ShapeTotals } from './history.ts';
import { recentYears, sortedSet } from './shapes.ts';

type RollupKey = RollupColumns['groupBy'][number];

/** One rollup, and the reads that it would have answered. */
export interface RollupProposal {
  readonly rollup: RollupColumns;
  readonly answered: readonly ShapeTotals[];
}

/** Each key multiplies a rollup's rows, and each rollup costs a scan of its table. */
const MAX_KEYS = 8;
const MAX_ROLLUPS = 3;
/** A key is worth having only for reads that made up this share of their table's bill. */
const LEAST_SHARE = 0.02;

/** A few rollups for the reads of one table. The dearest reads are served first. */
export function proposeRollups(reads: readonly ShapeTotals[]): RollupProposal[] {
  const needs = reads.flatMap(({ shape, bytes }) => (shape.rollup ? [{ rollup: shape.rollup, bytes }] : []));
  const billOf = (some: typeof needs): number => some.reduce((sum, { bytes }) => sum + bytes, 0);
  const isWorthIt = ({ column, bucket }: RollupKey): boolean => {
    const wanting = needs.filter(({ rollup }) =>
      rollup.groupBy.some((key) => key.column === column && (bucket !== 'MINUTE' || key.bucket === bucket)),
    );
    return billOf(wanting) >= billOf(needs) * LEAST_SHARE;
  };
  const rollups: RollupColumns[] = [];
  for (const { rollup } of needs.toSorted((a, b) => b.bytes - a.bytes)) {
    if (!rollup.groupBy.every(isWorthIt)) continue;
    const index = rollups.findIndex((other) => merged(other, rollup).groupBy.length <= MAX_KEYS);
    if (index >= 0) rollups[index] = merged(rollups[index] as RollupColumns, rollup);
    else if (rollups.length < MAX_ROLLUPS && rollup.groupBy.length <= MAX_KEYS) rollups.push(rollup);
  }
  const first = ({ shape }: ShapeTotals): RollupColumns | undefined =>
    rollups.find((rollup) => shape.rollup && answers(rollup, shape.rollup));
  return rollups
    .map((rollup) => ({ rollup: tidied(rollup), answered: reads.filter((read) => first(read) === rollup) }))
    .filter(({ answered }) => answered.length > 0);
}

/** Whether a rollup has all that another does. */
export function answers(held: RollupColumns, wanted: RollupColumns): boolean {
  const stored = new Set(storedMeasures(held.measures).map((measure) => JSON.stringify(measure).toLowerCase()));
  return (
    wanted.groupBy.every((key) => held.groupBy.some((each) => isAsFine(each, key))) &&
    storedMeasures(wanted.measures).every((measure) => stored.has(JSON.stringify(measure).toLowerCase()))
  );
}

function isAsFine(held: RollupKey, wanted: RollupKey): boolean {
  const bucketsOf = ({ bucket, timeZone }: RollupKey): Buckets => ({ bucket, timeZone: timeZone && zoneOf(timeZone) });
  return (
    !held.type &&
    !held.element &&
    held.column.toLowerCase() === wanted.column.toLowerCase() &&
    fitsIn(bucketsOf(held), bucketsOf(wanted), recentYears(Date.now()))
  );
}

function merged(a: RollupColumns, b: RollupColumns): RollupColumns {
  const keys = sortedSet([...a.groupBy, ...b.groupBy]);
  return {
    groupBy: keys.filter((key) => !keys.some((other) => other !== key && isAsFine(other, key))),
    measures: sortedSet([...a.measures, ...b.measures]),
  };
}

/** As a person would write it: time first, and no count that is stored anyway. */
function tidied({ groupBy, measures }: RollupColumns): RollupColumns {
  const isImplied = ({ function: name, column }: RollupColumns['measures'][number]): boolean =>
    name === 'COUNT' && (!column || measures.some((other) => other.function === 'SUM' && other.column === column));
  return {
    groupBy: groupBy.toSorted((a, b) => Number(!a.bucket) - Number(!b.bucket)),
    measures: [{ function: 'COUNT' }, ...measures.filter((measure) => !isImplied(measure))],
  };
}
