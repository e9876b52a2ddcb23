import { findField, type Field } from './field.ts';
import { predicatePaths, selectsOf } from './inspect.ts';
import type { AggregateSource, BaseSource, JoinColumns, Plan, Predicate, Select } from './plan.ts';

type FieldPath = readonly Field[];

/** What a plan reads from one of its table nodes or operator's SELECTs. */
export interface SourceUse {
  readonly source: BaseSource;
  /**
   * Each value that is selected, filtered, ordered, grouped, measured or joined by, as the fields along its path. A
   * struct that is selected appears as its leaves. The key, by which pages are ordered, appears only if it is so used.
   */
  readonly fieldPaths: readonly FieldPath[];
  /** The computed columns that are used. What their expressions read is known to the engine alone. */
  readonly computed: readonly string[];
}

/** One entry for each table node and each operator's SELECT, at any depth. */
export function columnsRead(plan: Plan): SourceUse[] {
  return plan.kind === 'select' ? usesOf(plan, []) : [];
}

/** `wanted` are further values that an outer node takes from the source, or from the input of an aggregate. */
function usesOf(select: Select, wanted: readonly FieldPath[], computed: readonly string[] = []): SourceUse[] {
  const { from, nested = [] } = select;
  const linked = [...nested, ...relatedIn(select.where)];
  const fieldPaths = [...ownPaths(select), ...wanted];
  let own: SourceUse[];
  if (from.kind === 'aggregate') {
    own = usesOf(from.input, [...aggregatePaths(from), ...wanted]);
    linked.push(...[from, ...from.measures].flatMap(({ where }) => relatedIn(where)));
  } else if (from.kind === 'computed') {
    const names = from.columns.map(({ field }) => field.name);
    const stored = fieldPaths.filter(([field]) => !names.includes(field?.name ?? ''));
    own = usesOf(from.input, stored, names);
  } else own = [{ source: from, fieldPaths, computed }];
  return [...own, ...linked.flatMap(({ on, rows }) => usesOf(rows, childPaths(on)))];
}

export function childPaths(on: JoinColumns): FieldPath[] {
  return on.map(({ child }) => child.fieldPath);
}

/** What a Select itself takes from its source. */
export function ownPaths({ fields, where, orderBy, nested = [] }: Omit<Select, 'kind' | 'from'>): FieldPath[] {
  return [
    ...fields.filter(({ name }) => !nested.some((each) => each.name === name)).flatMap(leafPaths),
    ...predicatePaths(where),
    ...orderBy.map(({ column }) => column.fieldPath),
    ...nested.flatMap(({ on }) => on.map(({ parent }) => parent.fieldPath)),
  ];
}

/** What an aggregate takes from its input. */
export function aggregatePaths({
  unnest,
  where,
  keys,
  measures,
}: Omit<AggregateSource, 'kind' | 'input'>): FieldPath[] {
  const fieldPaths = [
    ...[...keys, ...measures].flatMap(({ column }) => (column ? [column.fieldPath] : [])),
    ...[{ where }, ...measures].flatMap((each) => predicatePaths(each.where)),
  ];
  const isInList = (fieldPath: FieldPath): boolean =>
    unnest?.every(({ name }, index) => fieldPath[index]?.name === name) ?? false;
  return unnest && !fieldPaths.some(isInList) ? [...fieldPaths, unnest] : fieldPaths;
}

function leafPaths(field: Field): FieldPath[] {
  return field.fields?.length ? field.fields.flatMap(leafPaths).map((fieldPath) => [field, ...fieldPath]) : [[field]];
}

function relatedIn(predicate: Predicate | undefined): { on: JoinColumns; rows: Select }[] {
  if (!predicate) return [];
  if ('parts' in predicate) return predicate.parts.flatMap(relatedIn);
  if ('part' in predicate) return relatedIn(predicate.part);
  return predicate.kind === 'related' ? [predicate] : [];
}

/** Whether any text in the project's own SQL is part of the plan. */
export function holdsProjectSql(plan: Plan): boolean {
  const isSql = ({ from }: Select): boolean =>
    from.kind === 'table' ? from.restriction !== undefined : from.kind !== 'aggregate';
  return plan.kind === 'statement' || selectsOf(plan).some(isSql);
}

/** Why DuckDB, given copies of the plan's BigQuery tables, might not answer as BigQuery does. Undefined if it would. */
export function whyNotPortable(plan: Plan): string | undefined {
  if (holdsProjectSql(plan)) return "it holds text in the project's own SQL";
  for (const { source, fieldPaths } of columnsRead(plan)) {
    if (source.kind !== 'table') continue;
    if (source.asOf !== undefined) return 'it reads a past time';
    if (fieldPaths.some(([field]) => field && !findField(source.table.fields, field.name)))
      return 'it reads a pseudo-column';
    if (fieldPaths.flat().some(({ collation }) => collation)) return 'it reads a collated column';
    if (fieldPaths.flat().some(({ type }) => type === 'UNKNOWN')) return 'it reads a column of an unknown type';
  }
  for (const measure of selectsOf(plan).flatMap(({ from }) => (from.kind === 'aggregate' ? from.measures : []))) {
    if (measure.function === 'APPROX_QUANTILE') return 'BigQuery estimates a quantile in its own way';
    if (measure.function === 'AVG' && measure.output.type === 'BIGNUMERIC') return 'it averages a BIGNUMERIC';
  }
  return undefined;
}
