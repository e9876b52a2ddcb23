import type { MirrorConfig } from '../config/mirrors.ts';
import { badInput, quoted } from '../errors.ts';
import { columnsRead, ownPaths } from '../plan/coverage.ts';
import { findField, projectFields, resolvePath, type Field } from '../plan/field.ts';
import { bindFilter } from '../plan/filter.ts';
import {
  baseOf,
  columnPath,
  isGrouped,
  mapBaseReads,
  mapSelects,
  predicatePaths,
  selectsOf,
  sourceFields,
  sourceKey,
  sourceName,
} from '../plan/inspect.ts';
import { allOf, conditionsOf, type FieldPath, type Select, type Source, type TableSource } from '../plan/plan.ts';
import { columnsOf, selectRows, type RowSource } from '../plan/rows.ts';
import { implies } from './implies.ts';
import {
  originName,
  readsOf,
  refusal,
  type CopyKind,
  type CopyPlan,
  type CopyOrigin,
  type PartKey,
  type Refusal,
} from './kind.ts';
import { resourceOf } from '../auth/reads.ts';
import type { Config } from '../config.ts';
import { tableUse, type ConfiguredUse } from '../duckdb/layout/layout.ts';
import { cellOrderOf } from '../plan/values/order.ts';

/** A mirror holds an origin's own rows: all of them, or those of some columns that pass a filter. */
export function mirrorOf(config: MirrorConfig, origin: CopyOrigin): CopyKind {
  const name = originName(origin);
  return {
    title: `the mirror of ${name}`,
    name,
    servedBy: 'MIRROR',
    origin,
    settings: config,
    identity: ['mirror', config.columns, config.where],
    plan: (rows, partKey) => planOf(config, rows, partKey),
    answer: (plan, held, local) => whyNotHeld(plan, held.select, name) ?? readingFrom(local, plan, name),
  };
}

/** How the copy of a plan will be read. */
export function useOf({ select }: CopyPlan, config: Config): ConfiguredUse {
  const use = tableUse(config, resourceOf(baseOf(select.from)));
  // A rollup's rows are groups, which nothing looks up.
  if (isGrouped(select.from)) return { pinned: use.pinned, linked: [], isExposed: false };
  const mirror = config.mirrors.find((each) => (each.table ?? each.select) === sourceName(select.from));
  return { ...use, clustering: mirror?.clustering };
}

/** The chosen columns, with those of the filter, the key and the parts, less those that only BigQuery can compare. */
function planOf(
  { columns, where: filter, clustering = [] }: MirrorConfig,
  rows: RowSource,
  partKey: PartKey | undefined,
): CopyPlan {
  const { owner, fields: all } = columnsOf(rows);
  const where = filter && bindFilter(filter, { owner, fields: all });
  const chosen = columns?.map((path) => resolvePath(all, path, owner));
  const needed = [...predicatePaths(where), ...keyPaths(rows.source), ...(partKey ? [partKey.column.fieldPath] : [])];
  const leaves = ownPaths({ fields: chosen ? projectFields([...chosen, ...needed]) : all, orderBy: [] });
  const fields = projectFields(
    leaves.filter((fieldPath) => !fieldPath.some(({ type, collation }) => collation || type === 'UNKNOWN')),
  );
  if (fields.length === 0) throw badInput(`${owner} has no column that a mirror can hold.`);
  const unsortable = clustering.find(
    (name) => !fields.some((field) => field === findField(fields, name) && cellOrderOf(field)),
  );
  if (unsortable !== undefined) {
    throw badInput(
      `The mirror's clustering names ${quoted(unsortable)}, which is not a column of ${owner} that it holds and can sort by.`,
      'Name top-level columns of text, bytes, integers, NUMERIC, booleans, dates or times.',
    );
  }
  const partField = partKey && findField(fields, columnPath(partKey.column));
  return { select: selectRows(rows, { fields, where }), partField };
}

function whyNotHeld(plan: Select, held: Select, name: string): Refusal | undefined {
  for (const { source, fieldPaths } of columnsRead(plan)) {
    if (sourceName(source) !== name) continue;
    // The key breaks ties, as it does on BigQuery.
    const lacking = [...fieldPaths, ...keyPaths(source)].find(
      (fieldPath) => !holds(held.fields, sourceFields(source), fieldPath),
    );
    if (lacking) return refusal(`it lacks the column ${lacking.map((field) => field.name).join('.')}`);
  }
  const heldComputed = held.from.kind === 'computed' ? held.from.columns : [];
  const heldWhere = allOf(held.where, held.from.kind === 'computed' ? held.from.input.where : undefined);
  const uncopied = selectsOf(plan)
    .flatMap(({ from }) => (from.kind === 'computed' && sourceName(from) === name ? from.columns : []))
    .find(({ field, sql }) => !heldComputed.some((each) => each.sql === sql && isAlike(each.field, field)));
  if (uncopied) return refusal(`it lacks the computed column ${uncopied.field.name}`);
  const conditions = readsOf(flattened(plan, name), name).map(({ where }) => conditionsOf(where));
  if (heldWhere && !conditions.every((parts) => implies({ kind: 'and', parts }, heldWhere)))
    return refusal("the read's filter does not stay within the mirror's `where`");
  return undefined;
}

function readingFrom(local: TableSource, plan: Select, name: string): Select {
  return mapBaseReads(flattened(plan, name), (read, source) => {
    if (sourceName(source) !== name) return read;
    const key = sourceKey(source)?.map(columnPath);
    return { ...read, from: { ...local, key } };
  });
}

/** In a mirror, a computed column is a column like any other. */
function flattened(plan: Select, name: string): Select {
  return mapSelects(plan, (read) => {
    const { from } = read;
    if (from.kind !== 'computed' || sourceName(from) !== name) return read;
    return { ...read, from: from.input.from, where: allOf(from.input.where, read.where) };
  });
}

function keyPaths(source: Source): FieldPath[] {
  return sourceKey(source)?.map(({ fieldPath }) => fieldPath) ?? [];
}

/** Whether the copy has the column as the origin now defines it. */
function holds(copied: readonly Field[], defined: readonly Field[], [step, ...below]: FieldPath): boolean {
  if (!step) return true;
  const [held, field] = [findField(copied, step.name), findField(defined, step.name)];
  if (!held || !field || !isAlike(held, field)) return false;
  return held.type === 'RANGE' || holds(held.fields ?? [], field.fields ?? [], below);
}

const TRAITS = ['name', 'type', 'mode', 'precision', 'scale', 'rangeOf', 'collation'] as const;

function isAlike(a: Field, b: Field): boolean {
  return TRAITS.every((trait) => a[trait] === b[trait]);
}
