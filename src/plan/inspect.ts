import { nameableFields } from './catalog.ts';
import { findField, isOrdered, type Field } from './field.ts';
import { tableId } from './ids.ts';
import {
  columnOf,
  type AggregateSource,
  type BaseSource,
  type JoinSource,
  type Column,
  type FieldPath,
  type Measure,
  type Plan,
  type Predicate,
  type Select,
  type Source,
  type TableSource,
} from './plan.ts';
import { visitClauses, visitPredicate, visitSource } from './walk.ts';

/** Every field that a Select of this source can name. */
export function sourceFields(source: Source): readonly Field[] {
  switch (source.kind) {
    case 'table':
      return nameableFields(source.table);
    case 'sql':
      return source.fields;
    case 'computed':
      return [...sourceFields(source.input.from), ...source.columns.map(({ field }) => field)];
    case 'derived':
      return [...sourceFields(source.input.from), ...source.columns.map(({ output }) => output)];
    case 'aggregate':
      return [...source.keys, ...source.measures].map(({ output }) => output);
    case 'project':
      return source.columns.map(({ output }) => output);
    case 'join':
      return [...sourceFields(source.input.from), joinedField(source)];
    case 'union':
      return source.input.fields;
    case 'series':
      return [...sourceFields(source.input.from), source.output];
  }
}

/** The struct that holds the columns of a join's match. */
export function joinedField({ name, rows }: Pick<JoinSource, 'name' | 'rows'>): Field {
  return { name, type: 'STRUCT', mode: 'NULLABLE', fields: sourceFields(rows.from) };
}

/** Whether the rows are groups, whose keys cannot repeat, rather than a table's own. */
export function isGrouped(source: Source): boolean {
  return source.kind === 'aggregate' || (source.kind === 'project' && source.key !== undefined);
}

/** The aggregate whose groups a source gives, as they are or with formulas over them. */
export function aggregateOf(source: Source): AggregateSource | undefined {
  const from = source.kind === 'project' && !source.links ? source.input.from : source;
  return from.kind === 'aggregate' ? from : undefined;
}

/** Every measure of a plan, at any depth. */
export function measuresOf(plan: Plan): Measure[] {
  return selectsOf(plan).flatMap(({ from }) => (from.kind === 'aggregate' ? from.measures : []));
}

/** Columns that tell the source's rows apart, if any do. An aggregate with no keys has one row, and needs none. */
export function sourceKey(source: Source): Column[] | undefined {
  if (source.kind === 'computed' || source.kind === 'derived' || source.kind === 'join')
    return sourceKey(source.input.from);
  if (source.kind === 'project') return source.key?.map((field) => columnOf(field));
  if (source.kind === 'union' || source.kind === 'series') return undefined;
  if (source.kind === 'aggregate') return source.keys.map(({ output }) => columnOf(output));
  const names = source.key ?? (source.kind === 'table' ? source.table.primaryKey : undefined);
  const key = names?.map((name) => findField(source.kind === 'table' ? source.table.fields : source.fields, name));
  if (!key?.length || !key.every((field): field is Field => field !== undefined && isOrdered(field))) return undefined;
  return key.map((field) => columnOf(field));
}

/** The table or SELECT whose rows a source is made from. */
export function baseOf(source: Source): BaseSource {
  return 'input' in source ? baseOf(source.input.from) : source;
}

/** A table's id, or the name of an operator's SELECT. */
export function sourceName(source: Source): string {
  const base = baseOf(source);
  return base.kind === 'table' ? tableId(base.table.ref) : base.name;
}

/** Rebuilds a plan with `rewrite` applied to every Select in it, innermost first. What it adds is not visited. */
export function mapSelects(plan: Select, rewrite: (select: Select) => Select): Select {
  const inSelect = (select: Select): Select => mapSelects(select, rewrite);
  const visitor = { input: inSelect, joined: inSelect };
  return rewrite(visitClauses({ ...plan, from: visitSource(plan.from, visitor) }, visitor));
}

/**
 * Rebuilds a plan with `rewrite` applied to each Select that reads a table or an operator's SELECT directly, also in
 * filters and nested rows. A condition added to its `where` holds before any computing, unnesting, grouping or joining.
 */
export function mapBaseReads(plan: Select, rewrite: (read: Select, source: BaseSource) => Select): Select {
  return mapSelects(plan, (select) => ('input' in select.from ? select : rewrite(select, select.from)));
}

/** `mapBaseReads`, for tables alone. */
export function mapTableReads(plan: Select, rewrite: (read: Select, source: TableSource) => Select): Select {
  return mapBaseReads(plan, (read, source) => (source.kind === 'table' ? rewrite(read, source) : read));
}

/** Every Select of a plan, at any depth. */
export function selectsOf(plan: Plan): Select[] {
  const selects: Select[] = [];
  if (plan.kind === 'select') mapSelects(plan, (select) => (selects.push(select), select));
  return selects;
}

/** Every table node of a plan. The tables inside a Statement or an operator's SELECT are known to the engine alone. */
export function tablesOf(plan: Plan): TableSource[] {
  return selectsOf(plan).flatMap(({ from }) => (from.kind === 'table' ? [from] : []));
}

/** A plan stays within one project. */
export function projectOf(plan: Plan): string {
  const base = plan.kind === 'select' ? baseOf(plan.from) : plan;
  return base.kind === 'table' ? base.table.ref.project : base.project;
}

/** The table, where the plan does no more than project, filter and order it. */
export function plainTable(plan: Plan): TableSource | undefined {
  return plan.kind === 'select' && plan.from.kind === 'table' && selectsOf(plan).length === 1 ? plan.from : undefined;
}

/** Whether two runs over the same rows can give values that differ, if only in the last digit. */
export function variesBetweenRuns(measure: Measure): boolean {
  if (measure.function === 'APPROX_QUANTILE') return true;
  return measure.output.type === 'FLOAT64' && measure.function !== 'MIN' && measure.function !== 'MAX';
}

/** The tests in a predicate, at any depth, apart from those in the rows of a relation. */
export function testsOf(predicate: Predicate): Predicate[] {
  const tests: Predicate[] = [];
  visitPredicate(predicate, { test: (test) => (tests.push(test), test) });
  return tests;
}

/** The full path of each value of its own row that a predicate looks at. */
export function predicatePaths(predicate: Predicate | undefined): FieldPath[] {
  const fieldPaths: FieldPath[] = [];
  if (predicate) visitPredicate(predicate, { value: (fieldPath) => fieldPaths.push(fieldPath) });
  return fieldPaths;
}

export function columnPath(column: Column): string {
  return column.fieldPath.map((field) => field.name).join('.');
}
