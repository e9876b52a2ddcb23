import { nameableFields } from './catalog.ts';
import { findField, isOrdered, type Field } from './field.ts';
import { tableId } from './ids.ts';
import {
  columnOf,
  type BaseSource,
  type Column,
  type Measure,
  type Plan,
  type Predicate,
  type Select,
  type Source,
  type TableSource,
} from './plan.ts';

/** Every field that a Select of this source can name. */
export function sourceFields(source: Source): readonly Field[] {
  switch (source.kind) {
    case 'table':
      return nameableFields(source.table);
    case 'sql':
      return source.fields;
    case 'computed':
      return [...sourceFields(source.input.from), ...source.columns.map(({ field }) => field)];
    case 'aggregate':
      return [...source.keys, ...source.measures].map(({ output }) => output);
  }
}

/** Columns that tell the source's rows apart, if any do. An aggregate with no keys has one row, and needs none. */
export function sourceKey(source: Source): Column[] | undefined {
  if (source.kind === 'computed') return sourceKey(source.input.from);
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
  const inPredicate = (predicate: Predicate): Predicate => {
    if ('parts' in predicate) return { ...predicate, parts: predicate.parts.map(inPredicate) };
    if ('part' in predicate) return { ...predicate, part: inPredicate(predicate.part) };
    return predicate.kind === 'related' ? { ...predicate, rows: inSelect(predicate.rows) } : predicate;
  };
  const inWhere = <T extends { readonly where?: Predicate }>(holder: T): T =>
    holder.where ? { ...holder, where: inPredicate(holder.where) } : holder;

  let { from } = plan;
  if ('input' in from) from = { ...from, input: inSelect(from.input) };
  if (from.kind === 'aggregate') from = { ...inWhere(from), measures: from.measures.map(inWhere) };
  const nested = plan.nested?.map((each) => ({ ...each, rows: inSelect(each.rows) }));
  return rewrite({ ...inWhere(plan), from, ...(nested && { nested }) });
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

/** The full path of each value of its own row that a predicate looks at. */
export function predicatePaths(predicate: Predicate | undefined): Field[][] {
  if (!predicate) return [];
  switch (predicate.kind) {
    case 'and':
    case 'or':
      return predicate.parts.flatMap(predicatePaths);
    case 'not':
    case 'fails':
      return predicatePaths(predicate.part);
    case 'related':
      return predicate.on.map(({ parent }) => [...parent.fieldPath]);
    case 'any':
    case 'all': {
      const inner = predicatePaths(predicate.test);
      return (inner.length > 0 ? inner : [[]]).map((fieldPath) => [...predicate.column.fieldPath, ...fieldPath]);
    }
    default:
      return [[...predicate.column.fieldPath]];
  }
}

export function columnPath(column: Column): string {
  return column.fieldPath.map((field) => field.name).join('.');
}
