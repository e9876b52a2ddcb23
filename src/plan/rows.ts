import { badInput, quoted } from '../errors.ts';
import { ownPaths } from './coverage.ts';
import { findField, type Field } from './field.ts';
import type { Columns } from './filter.ts';
import { predicatePaths, sourceFields, sourceName } from './inspect.ts';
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
