import { badInput, quoted } from '../errors.ts';
import { childPaths, ownPaths } from './coverage.ts';
import { findField, isOrdered, typeName, type Field } from './field.ts';
import { bindColumn, type Columns } from './filter.ts';
import { columnPath, predicatePaths, projectOf, sourceFields, sourceName } from './inspect.ts';
import {
  allOf,
  conditionsOf,
  type BaseSource,
  type ComputedColumn,
  type FieldPath,
  type JoinColumns,
  type Nested,
  type Predicate,
  type Select,
  type SortKey,
} from './plan.ts';
import type { Shape } from './shape.ts';

/** Something to read: a table, perhaps with computed columns, or an operator's SELECT. */
export interface RowSource {
  readonly source: BaseSource;
  /** For a table only. A plan holds just those that it uses. */
  readonly computed?: readonly ComputedColumn[];
}

/** What to read from an origin. Bind its parts against `columnsOf(origin)`. */
export interface RowsRequest {
  /** From `projectFields`. It may be empty. */
  readonly fields: readonly Field[];
  /** From `nest`. Each adds a field, after `fields`. */
  readonly nested?: readonly Nested[];
  readonly where?: Predicate;
  readonly orderBy?: readonly SortKey[];
  /** For the outermost Select. Nested rows take their shape from the member that names them. */
  readonly shape?: Shape;
}

/** Stands in for the columns of rows from which none are selected. */
export const NO_COLUMNS: Field = { name: '_row', type: 'BOOL', mode: 'NULLABLE' };

/** What `bindFilter`, `bindOrder` and `bindColumn` can name in an origin. */
export function columnsOf({ source, computed = [] }: RowSource): Columns {
  const stored = sourceFields(source);
  const fields = computed.length === 0 ? stored : [...stored, ...computed.map(({ field }) => field)];
  return { owner: sourceName(source), fields };
}

/** A plan for an origin's rows. For rows that go to `nest`, pass the link as `on`. */
export function selectRows(origin: RowSource, request: RowsRequest, on: JoinColumns = []): Select {
  const { nested = [], orderBy = [], shape } = request;
  const fields = [...request.fields];
  for (const { name, rows, many } of nested) {
    if (findField(columnsOf(origin).fields, name) || findField([...fields], name)) {
      throw badInput(`The name ${quoted(name)} is used twice in one row of ${sourceName(origin.source)}.`);
    }
    const members = rows.fields.length > 0 ? rows.fields : [NO_COLUMNS];
    fields.push({ name, type: 'STRUCT', mode: many ? 'REPEATED' : 'NULLABLE', fields: members });
  }
  // The same list as given, where it is unchanged, keeps its digest.
  const parts = {
    fields: nested.length > 0 ? fields : request.fields,
    orderBy,
    shape,
    nested: nested.length > 0 ? nested : undefined,
  };
  const fieldPaths = origin.computed?.length ? [...ownPaths(parts), ...on.map(({ child }) => child.fieldPath)] : [];
  const { from, where } = filteredRows(origin, request.where, fieldPaths);
  return { kind: 'select', from, where, ...parts };
}

/** The rows that pass `where`, with the computed columns that it or `fieldPaths` name, and nothing selected yet. */
export function filteredRows(
  { source, computed = [] }: RowSource,
  where: Predicate | undefined,
  fieldPaths: readonly FieldPath[],
): Select {
  const rows: Select = { kind: 'select', from: source, fields: [], where, orderBy: [] };
  if (computed.length === 0) return rows;
  const namedIn = (list: readonly FieldPath[]): ComputedColumn[] =>
    computed.filter(({ field }) => list.some(([first]) => first?.name === field.name));
  const columns = namedIn([...fieldPaths, ...predicatePaths(where)]);
  if (columns.length === 0) return rows;
  const [late, early] = splitConditions(where, (part) => namedIn(predicatePaths(part)).length > 0);
  return { ...rows, from: { kind: 'computed', input: { ...rows, where: early }, columns }, where: late };
}

/** Splits an AND into the conditions that pass `test` and the rest, which can then be applied to the table and prune it. */
export function splitConditions(
  where: Predicate | undefined,
  test: (part: Predicate) => boolean,
): [passed: Predicate | undefined, rest: Predicate | undefined] {
  const parts = conditionsOf(where);
  return [allOf(...parts.filter(test)), allOf(...parts.filter((part) => !test(part)))];
}

/** Checks a relation. `on` maps each of the parent's columns, or dotted paths, to the child's. */
export function bindLink(parent: RowSource, child: RowSource, on: Readonly<Record<string, string>>): JoinColumns {
  const [parents, children] = [columnsOf(parent), columnsOf(child)];
  const relation = `The relation from ${parents.owner} to ${children.owner}`;
  const [home, away] = [parent, child].map((origin) => projectOf(filteredRows(origin, undefined, [])));
  if (home !== away) throw badInput(`${relation} leaves its project.`, 'Join projects with federatedQuery.');
  if (Object.keys(on).length === 0) throw badInput(`${relation} names no columns.`);
  return Object.entries(on).map(([from, to]) => {
    const pair = { parent: bindColumn(from, parents), child: bindColumn(to, children) };
    const { type } = pair.parent;
    if (isOrdered(type) && type.type !== 'FLOAT64' && typeName(type) === typeName(pair.child.type)) return pair;
    const [left, right] = [pair.parent, pair.child].map((column) => `${columnPath(column)} (${typeName(column.type)})`);
    throw badInput(`${relation} cannot match ${left} with ${right}.`, 'Match columns of one type, other than FLOAT64.');
  });
}

/**
 * Rows to nest in each parent, for `selectRows`. `rows` comes from `selectRows` or `selectGroups`, given the same link.
 * `name` must be a plain identifier that no column of the parent has; give each alias of a relation its own.
 * An aggregate with no keys has one row for every parent, also one with no children, so `many: false` suits it.
 */
export function nest(name: string, on: JoinColumns, rows: Select, options: Pick<Nested, 'many' | 'first'>): Nested {
  if ((options.first ?? 0) < 0) throw badInput('first cannot be negative.');
  return { name, on, rows, ...options };
}

/**
 * A condition on the parent: some, every or none of its linked rows pass `where`. For a to-one, use `some`.
 * With no linked rows, `every` and `none` hold. To put it inside a Filter, write `{ bound: relatedTo(...) }`.
 */
export function relatedTo(
  child: RowSource,
  on: JoinColumns,
  how: 'some' | 'every' | 'none',
  where: Predicate | undefined,
): Predicate {
  const test: Predicate | undefined =
    how === 'every' ? { kind: 'fails', part: where ?? { kind: 'and', parts: [] } } : where;
  const found: Predicate = { kind: 'related', on, rows: filteredRows(child, test, childPaths(on)) };
  return how === 'some' ? found : { kind: 'not', part: found };
}
