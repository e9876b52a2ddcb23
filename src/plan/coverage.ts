import { findField } from './field.ts';
import { measuresOf, selectsOf } from './inspect.ts';
import type { BaseSource, Expression, FieldPath, JoinColumns, Plan, Select, Source } from './plan.ts';
import { visitAggregate, visitClauses, visitSource, type AggregateClauses, type SelectClauses } from './walk.ts';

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

/**
 * `wanted` are further values that an outer node takes from the source. `links` are those that join it to a parent,
 * which groups take from their input.
 */
function usesOf(
  select: Select,
  wanted: readonly FieldPath[],
  links: readonly FieldPath[] = [],
  computed: readonly string[] = [],
): SourceUse[] {
  const { from } = select;
  const joinedUses: SourceUse[] = [];
  const joined = (rows: Select, on: JoinColumns): Select => (
    joinedUses.push(...usesOf(rows, [], childPaths(on))),
    rows
  );
  const fieldPaths = [...wanted, ...links];
  visitClauses(select, { value: (fieldPath) => fieldPaths.push(fieldPath), joined });
  const taken: FieldPath[] = [];
  visitSource(from, { value: (fieldPath) => taken.push(fieldPath), joined: from.kind === 'join' ? undefined : joined });
  const besides = (...names: string[]): FieldPath[] =>
    fieldPaths.filter(([field]) => !names.includes(field?.name ?? ''));
  switch (from.kind) {
    case 'table':
    case 'sql':
      return [{ source: from, fieldPaths, computed }, ...joinedUses];
    case 'computed': {
      const names = from.columns.map(({ field }) => field.name);
      return [...usesOf(from.input, besides(...names), [], names), ...joinedUses];
    }
    case 'derived': {
      const names = from.columns.map(({ output }) => output.name);
      return [...usesOf(from.input, [...besides(...names), ...taken]), ...joinedUses];
    }
    case 'aggregate':
      return [...usesOf(from.input, [...aggregatePaths(from), ...links]), ...joinedUses];
    case 'project':
      return [...usesOf(from.input, taken, from.links ? [] : links), ...joinedUses];
    case 'join': {
      const matched = fieldPaths.flatMap(([field, ...rest]) => (field?.name === from.name ? [rest] : []));
      const own = usesOf(from.input, [...besides(from.name), ...taken]);
      return [...own, ...usesOf(from.rows, [...matched, ...childPaths(from.on)]), ...joinedUses];
    }
    case 'union':
      return [...[from.input, ...from.others].flatMap((rows) => usesOf(rows, [])), ...joinedUses];
    case 'series':
      return [...usesOf(from.input, [...besides(from.output.name), ...taken]), ...joinedUses];
  }
}

export function childPaths(on: JoinColumns): FieldPath[] {
  return on.map(({ child }) => child.fieldPath);
}

/** What a Select itself takes from its source. */
export function ownPaths(select: SelectClauses): FieldPath[] {
  const fieldPaths: FieldPath[] = [];
  visitClauses(select, { value: (fieldPath) => fieldPaths.push(fieldPath) });
  return fieldPaths;
}

/** What an aggregate takes from its input. It reads an unnested list even where it takes no value from it. */
export function aggregatePaths(aggregate: AggregateClauses): FieldPath[] {
  const { unnest } = aggregate;
  const fieldPaths: FieldPath[] = [];
  visitAggregate(aggregate, { value: (fieldPath) => fieldPaths.push(fieldPath) });
  const isInList = (fieldPath: FieldPath): boolean =>
    unnest?.every(({ name }, index) => fieldPath[index]?.name === name) ?? false;
  return unnest && !fieldPaths.some(isInList) ? [...fieldPaths, unnest] : fieldPaths;
}

/** Each text in the project's own SQL that is part of the plan. */
export function projectSqlOf(plan: Plan): string[] {
  return plan.kind === 'statement' ? [plan.sql] : selectsOf(plan).flatMap(({ from }) => sqlOf(from));
}

function sqlOf(source: Source): string[] {
  switch (source.kind) {
    case 'table':
      return source.restriction === undefined ? [] : [source.restriction];
    case 'sql':
      return [source.sql];
    case 'computed':
      return source.columns.map(({ sql }) => sql);
    case 'derived':
    case 'aggregate':
    case 'project':
    case 'join':
    case 'union':
    case 'series':
      return [];
  }
}

export function holdsProjectSql(plan: Plan): boolean {
  return projectSqlOf(plan).length > 0;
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
  for (const measure of measuresOf(plan)) {
    if (measure.function === 'APPROX_QUANTILE') return 'BigQuery estimates a quantile in its own way';
    if (measure.function === 'AVG' && measure.output.type === 'BIGNUMERIC') return 'it averages a BIGNUMERIC';
  }
  let reason: string | undefined;
  const expression = (value: Expression): void => {
    if ('args' in value && value.name !== 'COALESCE' && value.name !== 'MAX' && value.type.type === 'BIGNUMERIC')
      reason = 'it does arithmetic on a BIGNUMERIC';
  };
  for (const { from } of selectsOf(plan)) visitSource(from, { expression });
  return reason;
}
