import type { RollupColumns } from '../../config/rollups.ts';
import { GadwallError } from '../../errors.ts';
import type { TableInfo } from '../../plan/catalog.ts';
import { columnsRead, type SourceUse } from '../../plan/coverage.ts';
import { isColumn, isNull } from '../../plan/expression.ts';
import { findField, type Field } from '../../plan/field.ts';
import { columnPath, predicatePaths, selectsOf, sourceKey, sourceName } from '../../plan/inspect.ts';
import {
  allOf,
  conditionsOf,
  type AggregateSource,
  type BaseSource,
  type Column,
  type Expression,
  type Predicate,
  type Select,
} from '../../plan/plan.ts';
import type { TimeSpan } from '../kind.ts';
import { cutsNoBucket, DAY, fitsIn, roughTimeOf, type Buckets } from '../rollups/buckets.ts';
import { rollupPlan } from '../rollups/definition.ts';
import { groupsRowsOf, integersIn, onRollup, timePartOf } from '../rollups/rewrite.ts';

/** What a copy of one table or SELECT needs, to answer a read. It holds names and coarse classes, and no value. */
export interface ReadShape {
  /** A table's id, or the name of an exposed SELECT. */
  readonly origin: string;
  /** The other origins of the same read, which need copies too. */
  readonly joined: readonly string[];
  /** For a mirror: the stored columns. */
  readonly columns: readonly string[];
  /** One of `WINDOWS`, where the read looks no further back. */
  readonly keepDays?: number;
  /** Absent where no rollup of a sensible size could answer. */
  readonly rollup?: RollupColumns;
}

const WINDOWS = [8, 32, 93, 400];
/** From the coarsest. Between them, the three kinds of HOUR have the boundaries of every zone in use. */
const GRAINS: readonly Buckets[] = [
  { bucket: 'DAY' },
  { bucket: 'HOUR' },
  { bucket: 'HOUR', timeZone: '+05:30' },
  { bucket: 'HOUR', timeZone: '+05:45' },
  { bucket: 'MINUTE' },
];

/** One shape for each origin of an authorised plan. None where no copy could answer it. */
export function shapesOf(plan: Select, now: number): ReadShape[] {
  const uses = columnsRead(plan);
  if (!uses.every(isCopyable)) return [];
  const origins = [...new Set(uses.map(({ source }) => sourceName(source)))].sort();
  return origins.map((origin) => {
    const own = uses.filter(({ source }) => sourceName(source) === origin);
    const { source } = own[0] as SourceUse;
    const stored = source.kind === 'table' ? source.table.fields : source.fields;
    const columns = own
      .flatMap(({ fieldPaths }) => fieldPaths)
      .filter(([field]) => field && findField(stored, field.name))
      .map((fieldPath) => fieldPath.map(({ name }) => name).join('.'));
    const shape = { origin, joined: origins.filter((other) => other !== origin), columns: sortedSet(columns) };
    if (source.kind === 'sql') return shape;
    return { ...shape, keepDays: windowOf(plan, source.table, now), rollup: rollupFor(plan, source, now) };
  });
}

function isCopyable({ source, fieldPaths }: SourceUse): boolean {
  if (fieldPaths.flat().some(({ collation, type }) => collation || type === 'UNKNOWN')) return false;
  return source.kind === 'sql' ? source.params.length === 0 : !source.asOf && source.restriction === undefined;
}

export function sortedSet<Item>(items: readonly Item[]): Item[] {
  const byText = new Map(items.map((item) => [JSON.stringify(item), item]));
  return [...byText.keys()].sort().map((text) => byText.get(text) as Item);
}

/** The column that `keep` applies to. */
export function windowColumn({ ref, partitioning }: TableInfo): string | undefined {
  if (ref.table.endsWith('*')) return '_TABLE_SUFFIX';
  return partitioning?.unit && (partitioning.column ?? '_PARTITIONTIME');
}

function windowOf(plan: Select, table: TableInfo, now: number): number | undefined {
  const name = windowColumn(table);
  const starts = selectsOf(plan)
    .filter(({ from }) => from.kind === 'table' && sourceName(from) === sourceName({ kind: 'table', table }))
    .map(({ where }) => Math.max(...conditionsOf(where).map((test) => startOf(test, name))));
  return WINDOWS.find((days) => Math.min(...starts) >= now - days * DAY);
}

/** The earliest time that passes a test of the named column. */
function startOf(test: Predicate, name: string | undefined): number {
  if (test.kind !== 'compare' || !['=', '>', '>='].includes(test.operator)) return -Infinity;
  if (columnPath(test.column).replace('_PARTITIONDATE', '_PARTITIONTIME') !== name) return -Infinity;
  const cell = test.value as string;
  if (name !== '_TABLE_SUFFIX') return roughTimeOf(cell);
  return /^\d{8}$/.test(cell) ? roughTimeOf(cell.replace(/(....)(..)/, '$1-$2-')) || -Infinity : -Infinity;
}

/** The smallest rollup that answers all of the plan's reads of the table. */
function rollupFor(plan: Select, source: BaseSource & { kind: 'table' }, now: number): RollupColumns | undefined {
  const selects = selectsOf(plan);
  const isOurs = ({ from }: Select): boolean => sourceName(from) === sourceName(source);
  const aggregates = selects.flatMap(({ from }) =>
    from.kind === 'aggregate' && groupsRowsOf(from, sourceName(source)) ? [from] : [],
  );
  if (aggregates.length === 0) return undefined;
  const links = selects.flatMap(({ nested = [] }) => nested.flatMap(({ rows, on }) => (isOurs(rows) ? on : [])));
  const needs = [...aggregates.flatMap((each) => needsOf(each, now)), ...links.map(({ child }) => plain(child))];
  const groupBy = sortedSet(needs.map(({ column }) => columnPath(column))).map((name) =>
    keyFor(
      needs.filter(({ column }) => columnPath(column) === name),
      source,
    ),
  );
  if (!groupBy.every((key) => key !== undefined)) return undefined;
  const measures = aggregates
    .flatMap((each) => each.measures)
    .flatMap(({ function: name, column: value }) => {
      const column = value && (integersIn(value) ?? value);
      const stored = (['COUNT', 'SUM', 'MIN', 'MAX'] as const).find((each) => each === (name === 'AVG' ? 'SUM' : name));
      if (!stored || (column && !isColumn(column))) return [];
      return [{ function: stored, column: column && columnPath(column) }];
    });
  const rollup = { groupBy, measures: sortedSet(measures) };

  // The rewrite has the last word, so that no rollup is advised which would then refuse.
  const computed = selects.flatMap((each) => (isOurs(each) && each.from.kind === 'computed' ? each.from.columns : []));
  try {
    const groups = rollupPlan(rollup, { source, computed }).select.from as AggregateSource;
    const spans = new Map(groups.keys.map(({ output }) => [output.name, recentYears(now)]));
    return onRollup(plan, { groups, local: { ...source }, spans }).kind === 'refusal' ? undefined : rollup;
  } catch (error) {
    if (error instanceof GadwallError) return undefined;
    throw error;
  }
}

/** A table's own span is not known without reading it. */
export function recentYears(now: number): TimeSpan {
  return { from: now - 5 * 365 * DAY, to: now };
}

/** One use of a column, which a key on it must allow for. */
interface KeyNeed {
  readonly column: Column;
  readonly allows: (grain: Buckets) => boolean;
}

function plain(column: Column): KeyNeed {
  return { column, allows: () => false };
}

function needsOf({ input, where, keys, measures }: AggregateSource, now: number): KeyNeed[] {
  const inBuckets = (column: Column, wanted: Buckets): KeyNeed => ({
    column,
    allows: (grain) => fitsIn(grain, wanted, recentYears(now)),
  });
  const ofValue = (value: Expression, buckets: Buckets = {}): KeyNeed[] => {
    if (isColumn(value)) return [inBuckets(value, buckets)];
    const part = timePartOf(value);
    if (part && isColumn(part.time)) return [inBuckets(part.time, part.buckets)];
    if (value.kind === 'call') return value.args.flatMap((part) => ofValue(part));
    if (value.kind === 'case') {
      const branches = value.branches.flatMap((branch) => [...ofTest(branch.when), ...ofValue(branch.value)]);
      return [...branches, ...(value.otherwise ? ofValue(value.otherwise) : [])];
    }
    const fieldPaths = predicatePaths(isNull(value));
    return fieldPaths.map((fieldPath) => plain({ fieldPath, type: fieldPath.at(-1) as Field }));
  };
  const ofTest = (test: Predicate): KeyNeed[] => {
    if ('parts' in test) return test.parts.flatMap(ofTest);
    if ('part' in test) return ofTest(test.part);
    if (test.kind === 'related') return test.on.map(({ parent }) => plain(parent));
    if (test.kind === 'computed') return ofValue(test.value);
    if (test.kind === 'compare') return [{ column: test.column, allows: (grain) => cutsNoBucket(test, grain) }];
    return [{ column: test.column, allows: () => test.kind === 'isNull' }];
  };
  const early = input.from.kind === 'computed' ? input.from.input.where : undefined;
  return [
    ...conditionsOf(allOf(early, input.where, where, ...measures.map((measure) => measure.where))).flatMap(ofTest),
    ...keys.flatMap((key) => ofValue(key.column, key)),
    ...measures.flatMap(({ function: name, column }) => (name === 'COUNT_DISTINCT' && column ? ofValue(column) : [])),
  ];
}

/** Undefined where the key would give nearly every row a group of its own. */
function keyFor(needs: readonly KeyNeed[], source: BaseSource): RollupColumns['groupBy'][number] | undefined {
  const { column } = needs[0] as KeyNeed;
  const name = columnPath(column);
  const { type } = column.type as Field;
  if ((type === 'TIMESTAMP' && name !== '_PARTITIONTIME') || type === 'DATETIME') {
    const grain = GRAINS.find(
      (each) => (type === 'TIMESTAMP' || !each.timeZone) && needs.every(({ allows }) => allows(each)),
    );
    return grain && { column: name, ...grain };
  }
  const isRowKey = sourceKey(source)?.map(columnPath).join() === name;
  const isContinuous = ['FLOAT64', 'NUMERIC', 'BIGNUMERIC', 'TIME', 'INTERVAL'].includes(type);
  return isRowKey || isContinuous ? undefined : { column: name };
}
