import {
  GraphQLFloat,
  GraphQLString,
  type GraphQLEnumType,
  type GraphQLFieldConfigArgumentMap,
  type GraphQLInputFieldConfigMap,
  type GraphQLInputType,
  type GraphQLObjectType,
  type GraphQLScalarType,
} from 'graphql';
import { scalar, type FieldType, type ValueType } from '../../plan/field.ts';
import { measureType } from '../../plan/aggregate.ts';
import { MEASURE_FIELDS, styleOf, type MeasureField } from '../../resolvers/tables/group-selection.ts';
import type { FlatColumn, TypedTable } from '../../resolvers/tables/model.ts';
import { rowFilter } from './inputs.ts';
import { fieldsFor, type TypeRegistry } from './registry.ts';
import { listOf, required, type Fields } from './shared-types.ts';

type NamedMeasure = MeasureField & { readonly name: string };

/** Keys have the types of their columns, as the lowest values have. */
const KEY: NamedMeasure = {
  name: 'key',
  function: 'MIN',
  family: 'Values',
  description: "The group's values. Null for a column that is not in groupBy.",
};
const MEASURES: readonly NamedMeasure[] = [
  KEY,
  ...Object.entries(MEASURE_FIELDS).map(([name, measure]) => ({ name, ...measure })),
];

/** Those that apply to some column. */
function measuresOf({ values }: TypedTable): NamedMeasure[] {
  const columns = [...values.values()];
  return MEASURES.filter((measure) => columns.some(({ field }) => measureType(measure.function, field)));
}

function perColumn<T>(
  { values }: TypedTable,
  measure: MeasureField,
  typeOf: (result: ValueType, column: FlatColumn) => T,
): Record<string, { type: T }> {
  return fieldsFor(values.values(), (column) => {
    const result: FieldType | undefined = measureType(measure.function, column.field);
    return result && { type: typeOf(scalar(result), column) };
  });
}

function columnEnum(types: TypeRegistry, table: TypedTable): GraphQLEnumType | undefined {
  return table.values.size > 0
    ? types.enum(table, 'Column', 'A value inside a list needs that list in unnest.', table.values.keys())
    : undefined;
}

export function groupType(types: TypeRegistry, table: TypedTable): GraphQLObjectType {
  return types.object(table, 'Group', `One group of rows of ${table.name}.`, (): Fields => {
    const count = required(types.shared.builtIn<GraphQLScalarType>('Count'));
    const where = { type: rowFilter(types, table), description: 'Measures only the rows that pass this.' };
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
          where,
        },
      },
      ...fieldsFor(measuresOf(table), (measure) => ({
        type: required(types.object(table, measure.family, undefined, () => valuesOf(measure))),
        description: measure.description,
        args: {
          ...(measure.function === 'APPROX_QUANTILE' && {
            quantile: { type: required(GraphQLFloat), description: 'From 0 to 1. The median is 0.5.' },
          }),
          ...(measure !== KEY && { where }),
        },
      })),
    };
  });
}

export function groupArguments(types: TypeRegistry, table: TypedTable): GraphQLFieldConfigArgumentMap {
  const { shared } = types;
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
    }));
  const perMeasure = (
    suffix: 'Filter' | 'Order',
    typeOf: (result: ValueType) => GraphQLInputType,
  ): GraphQLInputFieldConfigMap => ({
    count: { type: typeOf(scalar('INT64')) },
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
    where: { type: rowFilter(types, table), description: 'The measure beside it takes only the rows that pass this.' },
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
    having: { type: types.filter(table, 'GroupFilter', () => perMeasure('Filter', (result) => shared.filter(result))) },
    orderBy: { type: listOf(order), description: 'The keys break ties.' },
  };
}
