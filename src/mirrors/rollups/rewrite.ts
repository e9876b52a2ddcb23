import { bucketNumberOf, isTime, partOf } from '../../plan/calendar.ts';
import { aggregatePaths } from '../../plan/coverage.ts';
import { cast, isColumn, isNull } from '../../plan/expression.ts';
import type { Field } from '../../plan/field.ts';
import { aggregateOf, columnPath, mapSelects, predicatePaths, selectsOf, sourceName } from '../../plan/inspect.ts';
import {
  allOf,
  columnOf,
  conditionsOf,
  type AggregateSource,
  TIME_BUCKETS,
  TIME_PARTS,
  type Column,
  type ComputedColumn,
  type Expression,
  type GroupKey,
  type Measure,
  type MeasureFunction,
  type Predicate,
  type Select,
  type TableSource,
  type TimeBucket,
} from '../../plan/plan.ts';
import { implies } from '../implies.ts';
import { refusal, type Refusal, type TimeSpansByField, type TimeSpan } from '../kind.ts';
import { ALL_TIME, cutsNoBucket, fitsIn, roughTimeOf, type Buckets } from './buckets.ts';

/** A rollup's rows, and the aggregate that made them. One group may have several rows. */
export interface HeldGroups {
  readonly groups: AggregateSource;
  /** Its fields are the outputs of `groups`. */
  readonly local: TableSource;
  readonly spans?: TimeSpansByField;
}

/** While one aggregate is rewritten. */
interface Regrouping extends HeldGroups {
  /** All that a row must pass to be grouped. */
  readonly filter?: Predicate;
}

/** Carries a reason out of the depths of a plan. */
class Refused {
  readonly reason: string;

  constructor(reason: string) {
    this.reason = reason;
  }
}

function refuse(reason: string): never {
  throw new Refused(reason);
}

function attempt<T>(work: () => T): T | Refused {
  try {
    return work();
  } catch (error) {
    if (error instanceof Refused) return error;
    throw error;
  }
}

/** The plan with each aggregate of the rollup's table worked out from the rollup, or why one cannot be, exactly. */
export function onRollup(plan: Select, held: HeldGroups): Select | Refusal {
  const table = sourceName(held.groups);
  const regrouped = new Set<AggregateSource | undefined>();
  const rewrite = (select: Select): Select => {
    // The link of nested groups names the columns of their input.
    const nested = select.nested?.map((each) => {
      if (!regrouped.has(aggregateOf(each.rows.from))) return each;
      return { ...each, on: each.on.map((pair) => ({ ...pair, child: plainKey(pair.child, held, 'joins on') })) };
    });
    const { from } = select;
    if (from.kind !== 'aggregate' || !groupsRowsOf(from, table)) return nested ? { ...select, nested } : select;
    const groups = regroup(from, held);
    regrouped.add(groups);
    return { ...select, from: groups, nested };
  };
  const result = attempt(() => mapSelects(plan, rewrite));
  if (result instanceof Refused) return refusal(result.reason);
  const readsRows = selectsOf(result).some(
    ({ from }) => from.kind === 'table' && from !== held.local && sourceName(from) === table,
  );
  return readsRows ? refusal("the read needs the table's rows, and a rollup holds only groups") : result;
}

/** Whether an aggregate reads the table's own rows, rather than groups of them or a join. */
export function groupsRowsOf({ input: { from } }: AggregateSource, table: string): boolean {
  return (from.kind === 'table' || from.kind === 'computed') && sourceName(from) === table;
}

const UNKNOWN = 'the read uses a feature that rollups do not support';

/** A member that is not known here may change what a node means. */
function checkKnown(rest: object): void {
  if (Object.values(rest).some((value) => value !== undefined)) refuse(UNKNOWN);
}

function regroup(wanted: AggregateSource, rollup: HeldGroups): AggregateSource {
  const { kind, input, unnest, where, keys, measures, ...rest } = wanted;
  checkKnown(rest);
  if (unnest) refuse('the read unnests a repeated column');
  const filter = allOf(rowFilter(input, computedIn(rollup.groups.input)), where);
  const held = { ...rollup, filter };
  const groups: AggregateSource = {
    kind,
    input: { kind: 'select', from: held.local, fields: [], orderBy: [], where: filter && onKeys(filter, held) },
    keys: keys.map((key) => keyFrom(key, held)),
    measures: measures.map((measure) => measureFrom(measure, held)),
  };
  const outputs = new Set<Field | undefined>([...held.groups.keys, ...held.groups.measures].map((each) => each.output));
  const paths = [...aggregatePaths(groups), ...predicatePaths(groups.input.where)];
  return paths.every(([field]) => outputs.has(field)) ? groups : refuse(UNKNOWN);
}

function computedIn({ from }: Select): readonly ComputedColumn[] {
  return from.kind === 'computed' ? from.columns : [];
}

/** All that a row of the table must pass to be grouped. */
function rowFilter({ from, where }: Select, computed: readonly ComputedColumn[]): Predicate | undefined {
  if (from.kind === 'table') return from.asOf === undefined && from.restriction === undefined ? where : refuse(UNKNOWN);
  if (from.kind !== 'computed') refuse(UNKNOWN);
  for (const { field, sql } of from.columns) {
    if (!computed.some((each) => each.field.name === field.name && each.sql === sql))
      refuse(`it lacks the computed column ${field.name}`);
  }
  return allOf(rowFilter(from.input, computed), where);
}

/** The table may have changed since the rollup was built, so a name alone proves nothing. */
function isSameValue(a: Expression | undefined, b: Expression | undefined): boolean {
  if (!a || !b) return a === b;
  if (!isColumn(a) || !isColumn(b)) return JSON.stringify(a, essential) === JSON.stringify(b, essential);
  return (
    a.fieldPath.length === b.fieldPath.length &&
    a.fieldPath.every(({ name, type, collation }, index) => {
      const other = b.fieldPath[index] as Field;
      return name === other.name && type === other.type && collation === other.collation;
    })
  );
}

/** A caller may be shown only some members of a struct. */
function essential(key: string, value: unknown): unknown {
  return key === 'fields' || key === 'description' ? undefined : value;
}

function nameOf(value: Expression): string {
  return isColumn(value) ? columnPath(value) : 'a formula';
}

function keysOn(value: Expression, { groups }: HeldGroups, use: string): GroupKey[] {
  const keys = groups.keys.filter((key) => isSameValue(key.column, value));
  return keys.length > 0 ? keys : refuse(`the read ${use} ${nameOf(value)}, which is not one of its keys`);
}

/** The key that holds a column's own values. */
function plainKey(column: Expression, held: HeldGroups, use: string): Column {
  const key = keysOn(column, held, use).find(({ bucket }) => !bucket);
  return key ? columnOf(key.output) : refuse(`the read ${use} ${nameOf(column)}, which it holds only in buckets`);
}

/** A key whose buckets each lie within one of those that are wanted. */
function finerKey(column: Expression, wanted: Buckets, held: Regrouping): Column {
  const keys = keysOn(column, held, 'groups by');
  const filtered = spanOf(column, held.filter);
  const key = keys.find((each) => {
    const stored = held.spans?.get(each.output.name) ?? ALL_TIME;
    return fitsIn(each, wanted, { from: Math.max(stored.from, filtered.from), to: Math.min(stored.to, filtered.to) });
  });
  if (key) return columnOf(key.output);
  const own = keys.map(describe).join(' and ');
  return refuse(`it holds ${nameOf(column)} by ${own}, which does not add up to ${describe({ ...wanted, column })}`);
}

function describe({ bucket, timeZone, column }: Omit<GroupKey, 'output'>): string {
  return column.type.type === 'TIMESTAMP' ? `${bucket} in ${timeZone ?? 'UTC'}` : `${bucket}`;
}

function keyFrom(wanted: GroupKey, held: Regrouping): GroupKey {
  const { output, column, bucket, timeZone, ...rest } = wanted;
  checkKnown(rest);
  const own = held.groups.keys.filter((key) => isSameValue(key.column, column));
  const same = own.find((key) => key.bucket === bucket && key.timeZone === timeZone);
  if (same) return { output, column: columnOf(same.output) };
  const isByTime = bucket && own.length > 0;
  return { ...wanted, column: isByTime ? finerKey(column, wanted, held) : valueOnKeys(column, held, 'groups by') };
}

/** An expression of a time that is the same throughout each of some buckets. */
interface BucketedTime {
  readonly time: Expression;
  readonly buckets: Buckets;
  /** The same expression, of another time. */
  of(time: Expression): Expression;
}

/** Knows the parts of a time, such as the hour of the day, and the numbers of its buckets. */
export function timePartOf(value: Expression): BucketedTime | undefined {
  if (isColumn(value) || value.kind !== 'call') return undefined;
  for (const { time, timeZone } of clocksIn(value)) {
    const forms: [TimeBucket, BucketedTime['of']][] = [
      ...TIME_PARTS.map((part): (typeof forms)[number] => [
        part === 'HOUR' || part === 'MONTH' || part === 'QUARTER' ? part : 'DAY',
        (each) => partOf(each, part, timeZone),
      ]),
      ...TIME_BUCKETS.map((bucket): (typeof forms)[number] => [
        bucket,
        (each) => bucketNumberOf(each, bucket, timeZone),
      ]),
    ];
    const form = forms.find(([, of]) => isSameValue(of(time), value));
    if (form) return { time, buckets: { bucket: form[0], timeZone }, of: form[1] };
  }
  return undefined;
}

/** The times that an expression looks at, each with the zone in which it does. */
function clocksIn(value: Expression): { time: Expression; timeZone?: string }[] {
  if (!isColumn(value) && value.kind === 'call' && value.name === 'LOCAL')
    return [{ time: value.args[0] as Expression, timeZone: value.timeZone }];
  if (!isColumn(value) && value.kind === 'call' && value.name !== 'PARSE') return value.args.flatMap(clocksIn);
  return isTime(value.type.type) ? [{ time: value }] : [];
}

/** A value of rows, as one of groups. All rows of a group must have the same. */
function valueOnKeys(value: Expression, held: Regrouping, use: string): Expression {
  const isKey = (each: Expression): boolean => held.groups.keys.some((key) => isSameValue(key.column, each));
  if (isColumn(value) || isKey(value)) return plainKey(value, held, use);
  const inner = (part: Expression): Expression => valueOnKeys(part, held, use);
  switch (value.kind) {
    case 'literal':
      return value;
    case 'case': {
      const branches = value.branches.map((each) => ({ when: onKeys(each.when, held), value: inner(each.value) }));
      return { ...value, branches, otherwise: value.otherwise && inner(value.otherwise) };
    }
    case 'call': {
      const part = timePartOf(value);
      if (!part || !isKey(part.time)) return { ...value, args: value.args.map(inner) };
      return part.of(finerKey(part.time, part.buckets, held));
    }
    default:
      return refuse(`the read ${use} a value that is not one of its keys`);
  }
}

/** Times that include all of a TIMESTAMP column's values that pass the filter. */
function spanOf(column: Expression, filter: Predicate | undefined): TimeSpan {
  let { from, to } = ALL_TIME;
  for (const test of column.type.type === 'TIMESTAMP' ? conditionsOf(filter) : []) {
    if (test.kind !== 'compare' || !isSameValue(test.column, column)) continue;
    const time = roughTimeOf(test.value as string);
    if (test.operator === '>' || test.operator === '>=') from = Math.max(from, time);
    if (test.operator === '<' || test.operator === '<=') to = Math.min(to, time);
  }
  return { from, to };
}

/** A condition on rows, as one on groups. Each group must pass or fail as a whole. */
function onKeys(test: Predicate, held: Regrouping): Predicate {
  switch (test.kind) {
    case 'and':
    case 'or':
      return { ...test, parts: test.parts.map((part) => onKeys(part, held)) };
    case 'not':
    case 'fails':
      return { ...test, part: onKeys(test.part, held) };
    case 'computed':
      return { ...test, value: valueOnKeys(test.value, held, 'filters on') };
    case 'any':
    case 'all':
      return refuse(`the read filters on the repeated column ${columnPath(test.column)}`);
    case 'related':
      return { ...test, on: test.on.map((pair) => ({ ...pair, parent: plainKey(pair.parent, held, 'joins on') })) };
    case 'isNull':
      return { ...test, column: columnOf((keysOn(test.column, held, 'filters on')[0] as GroupKey).output) };
    case 'compare': {
      const { column, operator } = test;
      if (operator === '=' || operator === '<>') return { ...test, column: plainKey(column, held, 'filters on') };
      const keys = keysOn(column, held, 'filters on');
      // Where no bucket is cut, its start passes the test just when all of its times do.
      const key = keys.find((each) => cutsNoBucket(test, each));
      if (key) return { ...test, column: columnOf(key.output) };
      const own = keys.map(describe).join(' and ');
      return refuse(`a filter on ${columnPath(column)} cuts through one of its buckets, which are by ${own}`);
    }
    case 'in':
    case 'match':
    case 'isNaN':
      return { ...test, column: plainKey(test.column, held, 'filters on') };
    default:
      return refuse(UNKNOWN);
  }
}

function measureFrom(wanted: Measure, held: Regrouping): Measure {
  const { output, function: name, column, where, ...rest } = wanted;
  if (!['COUNT', 'COUNT_DISTINCT', 'SUM', 'AVG', 'MIN', 'MAX'].includes(name))
    refuse(`${name} cannot be worked out exactly from groups`);
  checkKnown(rest);
  if (column && (name === 'COUNT_DISTINCT' || name === 'MIN' || name === 'MAX')) {
    // These do not depend on how often a value occurs, so a key's values will do.
    const values = attempt(() => valueOnKeys(column, held, 'counts the distinct values of'));
    if (!(values instanceof Refused)) return { ...wanted, column: values, where: where && onKeys(where, held) };
    if (name === 'COUNT_DISTINCT') throw values;
  }
  if (column && name === 'COUNT' && held.groups.keys.some((each) => isSameValue(each.column, column))) {
    const present: Predicate = { kind: 'not', part: isNull(column) };
    return measureFrom({ output, function: name, where: allOf(where, present) }, held);
  }

  const integers = name === 'SUM' && column && integersIn(column);
  if (integers) {
    const sums = measureFrom({ ...wanted, column: integers }, held);
    return { ...sums, column: cast(sums.column as Column, 'FLOAT64') };
  }

  const { stored, where: left } = storedMeasure(name === 'AVG' ? 'SUM' : name, wanted, held);
  const values = columnOf(stored.output);
  if (name === 'COUNT') return { output, function: name, where: left, weight: values };
  if (name !== 'AVG') return { output, function: name, where: left, column: values };
  if (output.type === 'BIGNUMERIC') refuse('the read averages a BIGNUMERIC');
  const count = held.groups.measures.find(
    (each) =>
      each.function === 'COUNT' &&
      isSameValue(each.column, column) &&
      JSON.stringify(each.where) === JSON.stringify(stored.where),
  ) as Measure;
  return { output, function: name, where: left, column: values, weight: columnOf(count.output) };
}

/** An average that is worked out in steps sums integers as floats. */
export function integersIn(value: Expression): Expression | undefined {
  const isCast = !isColumn(value) && value.kind === 'call' && value.name === 'CAST' && value.type.type === 'FLOAT64';
  return isCast && value.args[0]?.type.type === 'INT64' ? value.args[0] : undefined;
}

/** A measure of the rollup whose own filter, with a further one on the keys, passes the same rows as the wanted one. */
function storedMeasure(
  name: MeasureFunction,
  { column, where }: Measure,
  held: Regrouping,
): { stored: Measure; where: Predicate | undefined } {
  let failure = new Refused(`it lacks the measure ${name}${column ? ` of ${nameOf(column)}` : ''}`);
  for (const stored of held.groups.measures) {
    if (stored.function !== name || !isSameValue(stored.column, column)) continue;
    const own = stored.where;
    if (own && !(where && implies(where, own))) continue;
    const further = allOf(...conditionsOf(where).filter((part) => !(own && implies(own, part))));
    const onGroups = attempt(() => further && onKeys(further, held));
    if (!(onGroups instanceof Refused)) return { stored, where: onGroups };
    failure = onGroups;
  }
  throw failure;
}
