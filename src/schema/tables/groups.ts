import {
  GraphQLBoolean,
  GraphQLFloat,
  GraphQLInt,
  type GraphQLInputObjectType,
  GraphQLString,
  type GraphQLEnumType,
  type GraphQLFieldConfigArgumentMap,
  type GraphQLInputFieldConfigMap,
  type GraphQLInputType,
  type GraphQLObjectType,
  type GraphQLScalarType,
} from 'graphql';
import { scalar, type FieldType, type ValueType } from '../../plan/field.ts';
import { measureType } from '../../plan/measures.ts';
import { isOwnArgument, MEASURE_FIELDS, styleOf, type MeasureField } from '../../resolvers/tables/group-selection.ts';
import { groupingOf } from '../../resolvers/tables/grouping.ts';
import type { FlatColumn, TypedTable } from '../../resolvers/tables/model.ts';
import { rowFilter } from './inputs.ts';
import { fieldsFor, type TypeRegistry } from './registry.ts';
import { listOf, required, type Fields } from './shared-types.ts';

type MeasureFieldEntry = MeasureField & { readonly name: string };

/** Keys have the types of their columns, as the lowest values have. */
const KEY: MeasureFieldEntry = {
  name: 'key',
  function: 'MIN',
  family: 'Values',
  description: "The group's values. Null for a column that is not in groupBy.",
};
const MEASURES: readonly MeasureFieldEntry[] = [
  KEY,
  ...Object.entries(MEASURE_FIELDS).map(([name, measure]) => ({ name, ...measure })),
];

/** Those that apply to some column. */
function measuresOf(table: TypedTable): MeasureFieldEntry[] {
  const columns = [...groupingOf(table).values.values()];
  return MEASURES.filter((measure) => columns.some(({ field }) => measureType(measure.function, field)));
}

function perColumn<T>(
  table: TypedTable,
  measure: MeasureField,
  typeOf: (result: ValueType, column: FlatColumn) => T,
): Record<string, { type: T }> {
  return fieldsFor(groupingOf(table).values.values(), (column) => {
    const result: FieldType | undefined = measureType(measure.function, column.field);
    return result && { type: typeOf(scalar(result), column) };
  });
}

function columnEnum(types: TypeRegistry, table: TypedTable): GraphQLEnumType | undefined {
  const { values } = groupingOf(table);
  return values.size > 0
    ? types.enum(table, 'Column', 'A value inside a list needs that list in unnest, or an element.', values.keys())
    : undefined;
}

/** Picks one element of a list, for the keys and measures of columns inside it. */
function elementArgument(types: TypeRegistry, table: TypedTable): GraphQLInputFieldConfigMap {
  const lists = [...table.columns.values()].filter(({ field }) => field.mode === 'REPEATED');
  if (lists.length === 0) return {};
  const type = types.input(table, 'Element', 'Give the list that holds the column, with a test of its elements.', () =>
    fieldsFor(lists, ({ name }) => {
      const listFilter = rowFilter(types, table).getFields()[name]?.type as GraphQLInputObjectType;
      return { type: listFilter.getFields().any?.type as GraphQLInputType };
    }),
  );
  return { element: { type, description: 'Reads the first element of the list that passes this.' } };
}

/** Which rows a measure takes for a group. */
function modifiers(types: TypeRegistry, table: TypedTable): GraphQLInputFieldConfigMap {
  const column = columnEnum(types, table);
  return {
    where: { type: rowFilter(types, table), description: 'Measures only the rows that pass this.' },
    ...types.shared.inputsOf('Measure', 'window', 'shift'),
    ...(column && {
      across: { type: listOf(column), description: 'Ignores the keys of these columns, for shares of a total.' },
      acrossKeys: { type: listOf(GraphQLString), description: 'Ignores the keys that have these names in `as`.' },
    }),
  };
}

/** The rest of the way to a value that lies in a JSON column or in a list. */
function innerValue(types: TypeRegistry, table: TypedTable): GraphQLInputFieldConfigMap {
  const hasJson = [...groupingOf(table).values.values()].some(({ field }) => field.type === 'JSON');
  const path = { type: GraphQLString, description: 'For a JSON column: the path inside it, such as items[0].price.' };
  return { ...(hasJson && { path, ...types.shared.inputsOf('Measure', 'type') }), ...elementArgument(types, table) };
}

function measureInput(types: TypeRegistry, table: TypedTable): GraphQLInputObjectType {
  const column = columnEnum(types, table);
  return types.input(
    table,
    'Measure',
    'Give a function, or a formula of named measures and others of this request.',
    () => ({
      as: { type: GraphQLString, description: 'The name that `value` and formulas know it by.' },
      ...types.shared.inputsOf('Measure', 'function', 'formula', 'quantile'),
      ...(column && { column: { type: column } }),
      ...innerValue(types, table),
      ...modifiers(types, table),
    }),
  );
}

export function groupType(types: TypeRegistry, table: TypedTable): GraphQLObjectType {
  return types.object(table, 'Group', `One group of rows of ${table.name}.`, (): Fields => {
    const count = required(types.shared.builtIn<GraphQLScalarType>('Count'));
    const rows = { ...modifiers(types, table), ...elementArgument(types, table) };
    const { measures } = groupingOf(table);
    const column = columnEnum(types, table);
    const valuesOf = (measure: MeasureField): Fields =>
      perColumn(table, measure, (result, each) =>
        measure.family === 'Counts' ? count : types.shared.output(result, styleOf(measure.family, each)),
      );
    return {
      count: {
        type: count,
        description: 'How many rows there are.',
        args: {
          ...(column && { column: { type: column, description: 'Counts only where this is not NULL.' } }),
          ...rows,
        },
      },
      ...fieldsFor(measuresOf(table), (measure) => ({
        type: required(types.object(table, measure.family, undefined, () => valuesOf(measure))),
        description: measure.description,
        args: {
          ...(measure.function === 'APPROX_QUANTILE' && {
            quantile: { type: required(GraphQLFloat), description: 'From 0 to 1. The median is 0.5.' },
          }),
          ...(measure !== KEY && rows),
        },
      })),
      ...(measures.size > 0 && {
        measures: {
          type: required(
            types.object(table, 'Measures', undefined, () =>
              fieldsFor(measures.values(), ({ field, description }) => ({
                type: field.mode === 'REQUIRED' ? count : types.shared.output(field),
                description,
              })),
            ),
          ),
          description: 'The measures that are defined for the table.',
          args: modifiers(types, table),
        },
      }),
      value: {
        type: required(types.shared.named.value),
        description: 'A key or a measure that the request names with `as`.',
        args: { of: { type: required(GraphQLString) } },
      },
      totalOf: {
        type: listOf(GraphQLString),
        description: 'The keys that this row is a total over. Null without `totals`.',
      },
      restOf: {
        type: listOf(GraphQLString),
        description: 'The keys of which this row is all the rest. Null without `top`.',
      },
    };
  });
}

export function groupArguments(types: TypeRegistry, table: TypedTable): GraphQLFieldConfigArgumentMap {
  const { shared } = types;
  const { measures } = groupingOf(table);
  const column = columnEnum(types, table);
  const groupBy =
    column &&
    types.input(table, 'GroupBy', undefined, () => ({
      column: { type: required(column) },
      bucket: {
        type: shared.builtIn<GraphQLEnumType>('TimeBucket'),
        description: 'Groups times by the start of their bucket.',
      },
      timeZone: {
        type: GraphQLString,
        description: "The zone of a TIMESTAMP's buckets, such as Europe/Berlin. UTC unless given.",
      },
      ...shared.inputsOf('GroupKey', 'part', 'bin', 'fill'),
      ...innerValue(types, table),
      top: {
        type: types.input(
          table,
          'Top',
          'Keeps the best values, within the keys before it. The rest make one group.',
          () => ({
            first: { type: required(GraphQLInt) },
            by: { type: required(measureInput(types, table)), description: 'Its highest values are the best.' },
          }),
        ),
      },
      as: {
        type: GraphQLString,
        description: 'Gives the key under `value(of:)` rather than under `key`. A part or a path needs it.',
      },
    }));
  const perMeasure = (
    suffix: 'Filter' | 'Order',
    typeOf: (result: ValueType) => GraphQLInputType,
  ): GraphQLInputFieldConfigMap => ({
    count: { type: typeOf(scalar('INT64')) },
    value: { type: suffix === 'Filter' ? listOf(shared.named.filter) : shared.named.order },
    ...(measures.size > 0 && {
      measures: {
        type: types.input(table, `Measures${suffix}`, undefined, () =>
          fieldsFor(measures.values(), ({ field }) => ({ type: typeOf(scalar(field.type)) })),
        ),
      },
    }),
    ...fieldsFor(
      measuresOf(table),
      (measure) =>
        measure.function !== 'APPROX_QUANTILE' && {
          type: types.input(table, `${measure.family}${suffix}`, undefined, () => perColumn(table, measure, typeOf)),
        },
    ),
  });
  const order = types.input(table, 'GroupOrder', 'Give exactly one key or measure.', () => ({
    ...perMeasure('Order', () => shared.sort),
    ...modifiers(types, table),
    ...elementArgument(types, table),
  }));
  return {
    ...(groupBy && { groupBy: { type: listOf(groupBy), description: 'Without it, all rows are one group.' } }),
    ...(table.lists.size > 0 && {
      unnest: {
        type: types.enum(table, 'ListColumn', 'A repeated column.', table.lists.keys()),
        description:
          "Groups this list's elements rather than rows. A filter on the list then tests each element by itself.",
      },
    }),
    where: { type: rowFilter(types, table) },
    ...(isOwnArgument(table, 'measures') && {
      measures: { type: listOf(measureInput(types, table)), description: 'Formulas, and measures to name in them.' },
    }),
    ...(isOwnArgument(table, 'totals') && {
      totals: { type: GraphQLBoolean, description: 'Adds a subtotal for each prefix of the keys, and a grand total.' },
    }),
    having: { type: types.filter(table, 'GroupFilter', () => perMeasure('Filter', (result) => shared.filter(result))) },
    orderBy: { type: listOf(order), description: 'The keys break ties.' },
  };
}
