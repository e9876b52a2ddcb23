import type { GraphQLObjectType } from 'graphql';
import { badInput, GadwallError, quoted } from '../../errors.ts';
import { placeAt, RawJson } from '../../execution/response/raw-json.ts';
import { joinedShape, RowLists } from '../../execution/response/row-lists.ts';
import type { Scope } from '../../execution/scope.ts';
import { allOf, columnOf, type Predicate } from '../../plan/plan.ts';
import { repeatedKey } from '../../plan/repeated-keys.ts';
import type { Cell } from '../../plan/values/cell.ts';
import { parseValue } from '../../plan/values/parse.ts';
import { SelectedField } from '../selection.ts';
import type { InputValue, TypedColumn, TypedTable } from './model.ts';
import type { TypedReads, TypedResolver } from './reads.ts';
import { RowSelection } from './row-selection.ts';

/** A statement on BigQuery is a wait and a bill, so it takes many keys. A key of one column is one list parameter. */
const MAX_KEYS = 10_000;
/** A longer key takes a comparison for each of its values. */
const MAX_COMPARISONS = 1000;

type EntityKey = readonly Cell[];
/** A row's JSON, or the error that stands in its place. */
type Found = RawJson | GadwallError;

/** Answers a router's `_entities` with one read for each type. A row that is absent or hidden is null. */
export function entitiesResolver(tables: ReadonlyMap<GraphQLObjectType, TypedTable>, reads: TypedReads): TypedResolver {
  const byName = new Map<unknown, [GraphQLObjectType, TypedTable]>([...tables].map((entry) => [entry[0].name, entry]));
  return async (_, args, context, info) => {
    const wanted = new Map<[GraphQLObjectType, TypedTable], Map<string, EntityKey>>();
    const asked = (args.representations as InputValue[]).map((given, index) => {
      const { __typename: typeName } = given;
      const entity = byName.get(typeName);
      if (!entity) throw badInput(`representations[${index}]: there is no entity type ${quoted(typeName)}.`);
      const key = keyOf(entity[1], given, `representations[${index}]`);
      const id = JSON.stringify(key);
      // As in a join, NULL matches nothing.
      if (!key.includes(null)) wanted.set(entity, (wanted.get(entity) ?? new Map()).set(id, key));
      return { entity, id };
    });
    const found = new Map(
      await Promise.all(
        [...wanted].map(async ([entity, keys]) => {
          const [type, table] = entity;
          const selected = SelectedField.root(info, type);
          return [entity, await lookUp(table, [...keys.values()], selected, reads, context.scope)] as const;
        }),
      ),
    );
    return asked.map(({ entity, id }, index) => {
      const row = found.get(entity)?.get(id);
      if (!(row instanceof RawJson)) return row ?? null;
      placeAt(context, [info.path.key as string, String(index)], row);
      return null;
    });
  };
}

/** In the one spelling of each value, so that 7 and "7" are the same key. */
function keyOf({ key = [] }: TypedTable, object: InputValue, subject: string): EntityKey {
  return key.map(({ name, field }) => {
    if (object[name] === undefined) throw badInput(`${subject} lacks the key field ${name}.`);
    return parseValue(object[name], { type: field.type, mode: 'NULLABLE' }, `${subject}.${name}`);
  });
}

/** The rows that have these keys, by each key's JSON. */
async function lookUp(
  table: TypedTable,
  keys: readonly EntityKey[],
  selected: SelectedField,
  reads: TypedReads,
  scope: Scope,
): Promise<Map<string, Found>> {
  const { key: columns = [], exposed } = table;
  const { limits } = scope.access;
  const selection = new RowSelection(table, limits);
  const shape = joinedShape([selection.keyShape(), selection.shapeOf(selected)]);
  const most = columns.length === 1 ? MAX_KEYS : Math.floor(MAX_COMPARISONS / columns.length);
  // Half of a page is left for the rows of keys that repeat.
  const size = Math.min(most, Math.ceil(limits.maxPageSize / 2));
  const repeated = (): GadwallError =>
    repeatedKey({ owner: exposed.id, columns: columns.map(({ field }) => field.name), use: 'lookUp' });

  const found = new Map<string, Found>();
  for (let start = 0; start < keys.length; start += size) {
    const plan = selection.planOf({ where: hasKeyAmong(columns, keys.slice(start, start + size)), shape });
    const first = Math.min(2 * size, limits.maxPageSize);
    const { rows, hasNext } = await reads.of(table, plan, {}, scope).page({ first }, { total: false, cursors: false });
    if (hasNext) throw repeated();
    const lists = new RowLists(rows, 2);
    for (let row = 0; row < rows.count; row++) {
      const id = JSON.stringify(keyOf(table, lists.item(row, 0).toJSON() as InputValue, exposed.id));
      found.set(id, found.has(id) ? repeated() : lists.item(row, 1));
    }
  }
  return found;
}

/** The list for each column lets an engine skip partitions and blocks, which it may not do for the combinations. */
function hasKeyAmong(columns: readonly TypedColumn[], keys: readonly EntityKey[]): Predicate | undefined {
  const lists = columns.map(({ field }, index): Predicate => {
    return { kind: 'in', column: columnOf(field), values: [...new Set(keys.map((key) => key[index] as Cell))] };
  });
  if (columns.length === 1) return lists[0];
  const combinations = keys.map((key): Predicate => {
    const parts = columns.map(({ field }, index): Predicate => {
      return { kind: 'compare', column: columnOf(field), operator: '=', value: key[index] as Cell };
    });
    return { kind: 'and', parts };
  });
  return allOf(...lists, { kind: 'or', parts: combinations });
}
