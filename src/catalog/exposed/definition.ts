import type { Caller } from '../../auth/access.ts';
import { withClaims } from '../../auth/claims.ts';
import type { ExposeEntry } from '../../config/expose.ts';
import { badInput, quoted } from '../../errors.ts';
import type { ProjectInfo } from '../../plan/catalog.ts';
import { findField, isOrdered, resolvePath, typeName, type Field, type ValueType } from '../../plan/field.ts';
import { bindOrder } from '../../plan/filter.ts';
import { parseTableId, tableId } from '../../plan/ids.ts';
import { sourceFields } from '../../plan/inspect.ts';
import { measureType, type MeasureInput } from '../../plan/measures.ts';
import type { Param, SortKey } from '../../plan/plan.ts';
import { columnsOf, type RowSource } from '../../plan/rows.ts';
import type { NumberStyle } from '../../plan/shape.ts';
import { parseValue } from '../../plan/values/parse.ts';
import { ownOrder } from './own-order.ts';

/** A table or an operator's SELECT, with all that `expose` says of it. Plain data, and the same for every role. */
export interface ExposedTable extends RowSource {
  /** The table's id, or the SELECT's name. */
  readonly id: string;
  readonly project: ProjectInfo;
  /** Where the operator gave one. */
  readonly name?: string;
  readonly description?: string;
  /** False for a table that is reached through relations alone. */
  readonly isRoot: boolean;
  /** Columns that are written as JSON numbers, by dotted path. */
  readonly numbers: readonly (readonly [path: string, style: NumberStyle])[];
  /** For a read that names no order. */
  readonly orderBy: readonly SortKey[];
  readonly parameters: readonly SelectParameter[];
  readonly relations: readonly ExposedRelation[];
  readonly measures?: readonly NamedMeasure[];
}

export type NamedMeasure = MeasureInput & { readonly description?: string };

export interface SelectParameter {
  readonly name: string;
  readonly type: ValueType;
  /** The caller's claim that gives its value. Without one, it is an argument. */
  readonly claim?: string;
  readonly default?: unknown;
  readonly description?: string;
}

export interface ExposedRelation {
  readonly name: string;
  /** The id of another Exposed. */
  readonly target: string;
  readonly on: Readonly<Record<string, string>>;
  readonly many: boolean;
}

export function parametersOf({ params = {} }: ExposeEntry): SelectParameter[] {
  return Object.entries(params).map(([name, { type, repeated, ...rest }]) => ({
    name,
    type: { type, mode: repeated ? 'REPEATED' : 'NULLABLE' },
    ...rest,
  }));
}

/** A claim is read as a row rule reads it, so a caller who lacks it is refused. */
export function paramOf(
  { name, type, claim, default: fallback }: SelectParameter,
  args: Readonly<Record<string, unknown>>,
  { claims }: Caller,
): Param {
  if (!claim) return { name, type, value: parseValue(args[name] ?? fallback, type, `The argument ${name}`) };
  const operator = type.mode === 'REPEATED' ? 'in' : 'eq';
  return {
    name,
    type,
    value: parseValue(withClaims({ [operator]: { claim } }, claims)[operator], type, `The claim ${claim}`),
  };
}

/** A SELECT's name has no dot, and a table's id has. */
export function relationsOf({ relations = {} }: ExposeEntry): ExposedRelation[] {
  return Object.entries(relations).map(([name, { table, on, many }]) => ({
    name,
    target: /^\w+$/.test(table) ? table : tableId(parseTableId(table)),
    on,
    many,
  }));
}

/** Checks an entry against the columns that it turns out to have. */
export function define(entry: ExposeEntry, origin: RowSource, project: ProjectInfo, isRoot: boolean): ExposedTable {
  const { owner, fields } = columnsOf(origin);
  if (fields.length === 0) throw badInput(`${owner} has no columns.`);
  for (const name of entry.key ?? []) {
    const field = findField(sourceFields(origin.source), name);
    if (!field) throw badInput(`key names ${quoted(name)}, which is not a column of ${owner}.`);
    if (!isOrdered(field)) throw badInput(`key names ${field.name}, which is ${typeName(field)}.`);
  }
  const numbers = Object.entries(entry.columns ?? {}).map(([path, { as }]) => {
    const fieldPath = resolvePath(fields, path, owner);
    const field = fieldPath.at(-1) as Field;
    if (!measureType('SUM', { ...field, mode: 'NULLABLE' }))
      throw badInput(`${path} is ${typeName(field)}, so it cannot be exposed as ${as}.`);
    return [fieldPath.map(({ name }) => name).join('.'), as] as const;
  });
  const { source } = origin;
  const orderBy =
    source.kind === 'sql' && !entry.orderBy
      ? ownOrder(source, project)
      : bindOrder(entry.orderBy ?? [], columnsOf(origin));
  return {
    ...origin,
    id: owner,
    project,
    name: entry.name,
    description: entry.description ?? (source.kind === 'table' ? source.table.description : undefined),
    isRoot,
    numbers,
    orderBy,
    parameters: parametersOf(entry),
    relations: relationsOf(entry),
    measures:
      entry.measures && Object.entries(entry.measures).map(([as, measure]) => ({ ...measure, as }) as NamedMeasure),
  };
}

const STATISTICS = new Set(['rowCount', 'byteCount', 'modifiedAt', 'hasStreamingBuffer']);

/** Equal for two lists that differ in their rows alone. */
export function signatureOf(tables: readonly ExposedTable[]): string {
  return JSON.stringify(
    tables.map((exposed) => {
      if (exposed.source.kind !== 'table') return exposed;
      const table = Object.entries(exposed.source.table).filter(([key]) => !STATISTICS.has(key));
      return { ...exposed, source: { ...exposed.source, table } };
    }),
  );
}
