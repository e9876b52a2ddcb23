import {
  GraphQLBoolean,
  GraphQLEnumType,
  GraphQLFloat,
  GraphQLInputObjectType,
  GraphQLInt,
  GraphQLList,
  GraphQLNonNull,
  GraphQLObjectType,
  GraphQLScalarType,
  GraphQLString,
  type GraphQLFieldConfigMap,
  type GraphQLInputFieldConfigMap,
  type GraphQLInputType,
  type GraphQLNamedType,
  type GraphQLNullableType,
  type GraphQLSchema,
} from 'graphql';
import { FIELD_TYPES, isOrdered, scalar, type FieldType, type ValueType } from '../../plan/field.ts';
import { isTime } from '../../plan/calendar.ts';
import { JSON_TYPES } from '../../plan/json-path.ts';
import type { NumberStyle } from '../../plan/shape.ts';
import type { Context } from '../../resolvers/context.ts';
import { TYPED_VALUES } from '../../resolvers/tables/filters.ts';
import { builtInName } from '../built-ins.ts';
import { literalValue } from '../scalars.ts';

export type Fields = GraphQLFieldConfigMap<unknown, Context>;

export function required<T extends GraphQLNullableType>(type: T): GraphQLNonNull<T> {
  return new GraphQLNonNull(type);
}

export function listOf<T extends GraphQLNullableType>(type: T): GraphQLList<GraphQLNonNull<T>> {
  return new GraphQLList(required(type));
}

const SCALARS: Partial<Record<FieldType, readonly [name: string, description: string]>> = {
  INT64: ['Int64', 'A 64-bit integer, as a decimal string. Input may also be a safe JSON integer.'],
  FLOAT64: ['Float64', 'A number, or "NaN", "Infinity" or "-Infinity".'],
  NUMERIC: ['Numeric', 'An exact decimal, as a string. Input may also be a number.'],
  BIGNUMERIC: ['BigNumeric', 'An exact decimal of up to 76 digits, as a string. Input may also be a number.'],
  BYTES: ['Bytes', 'Bytes, in base64.'],
  DATE: ['Date', 'A day, such as "2024-01-31".'],
  TIME: ['Time', 'A time of day, such as "13:45:00.000000".'],
  DATETIME: ['DateTime', 'A day and a time in no zone, such as "2024-01-31T13:45:00.000000".'],
  INTERVAL: ['Interval', 'Years-months, days and a time, such as "1-2 3 4:5:6.789".'],
  GEOGRAPHY: ['Geography', 'A shape on the Earth, in WKT.'],
  UNKNOWN: ['Unknown', 'A value of a type that Gadwall does not know, as text.'],
};
const RANGE_ELEMENTS = ['DATE', 'DATETIME', 'TIMESTAMP'] as const;
const COMPARISONS = ['eq', 'neq', 'lt', 'lte', 'gt', 'gte'];
const TEXT_TESTS = ['contains', 'startsWith', 'endsWith', 'like', 'ignoreCase'];

export const IS_NULL = { type: GraphQLBoolean, description: 'Is NULL, or with false is not.' };

/** The types that all typed tables have in common. A schema holds just those that it uses. */
export class SharedTypes {
  /** What the name of every type starts with. The methods take names without it. */
  readonly prefix: string;
  readonly #catalog: GraphQLSchema;
  readonly #own = new Map<string, GraphQLNamedType>();
  readonly #configs = new Map<string, Fields>();
  readonly sort: GraphQLEnumType;
  /** For a key or a measure that a request names with `as`: its value, a test of it, and an order by it. */
  readonly named: { value: GraphQLObjectType; filter: GraphQLInputObjectType; order: GraphQLInputObjectType };

  constructor(catalog: GraphQLSchema, prefix: string) {
    this.prefix = prefix;
    this.#catalog = catalog;
    this.sort = this.#named('Sort', sortEnum);
    // Made at once, so that `names` is whole before any table is named.
    const plain = FIELD_TYPES.filter((type) => type !== 'STRUCT' && type !== 'RANGE').map(scalar);
    for (const type of [...plain, ...RANGE_ELEMENTS.map((rangeOf) => ({ ...scalar('RANGE'), rangeOf }))]) {
      this.input(type);
      this.output(type);
      this.listFilter(type);
    }
    this.named = this.#namedValueTypes();
  }

  #namedValueTypes(): SharedTypes['named'] {
    const of = { type: required(GraphQLString), description: 'The `as` of a key or a measure.' };
    const fields = {
      ...Object.fromEntries(
        Object.entries(TYPED_VALUES).map(([name, type]) => [name, { type: this.output(scalar(type)) }]),
      ),
      int: { type: GraphQLInt, description: 'A whole number of any type, as a JSON number.' },
      float: { type: GraphQLFloat, description: 'A number of any type, as a JSON number.' },
    };
    const description = "Select the field of the value's type. Any other is an error.";
    const tests = { of, ...this.#typedTests(Object.values(TYPED_VALUES)) };
    return {
      value: this.#named('GroupValue', (name) => new GraphQLObjectType({ name, description, fields })),
      filter: this.#named('GroupValueFilter', (name) => new GraphQLInputObjectType({ name, fields: tests })),
      order: this.#named(
        'GroupValueOrder',
        (name) => new GraphQLInputObjectType({ name, fields: { of, sort: { type: required(this.sort) } } }),
      ),
    };
  }

  #typedTests(types: readonly FieldType[]): GraphQLInputFieldConfigMap {
    const wanted = Object.entries(TYPED_VALUES).filter(([, type]) => types.includes(type));
    return Object.fromEntries(wanted.map(([name, type]) => [name, { type: this.filter(scalar(type)) }]));
  }

  get names(): string[] {
    return [...Object.keys(this.#catalog.getTypeMap()), ...this.#own.keys(), 'Float', 'ID'];
  }

  /** By its whole name, prefix and all. */
  find(name: string): GraphQLNamedType | undefined {
    return this.#own.get(name) ?? this.#catalog.getType(name) ?? undefined;
  }

  builtIn<T extends GraphQLNamedType>(name: string): T {
    return this.#catalog.getType(this.prefix + name) as T;
  }

  /** Some fields of one of the catalog API's types, with their resolvers. */
  fieldsOf(typeName: string, ...names: string[]): Fields {
    const all = this.#configs.get(typeName) ?? this.builtIn<GraphQLObjectType>(typeName).toConfig().fields;
    this.#configs.set(typeName, all);
    return Object.fromEntries(Object.entries(all).filter(([name]) => names.includes(name)));
  }

  /** The same for one of its input types. */
  inputsOf(typeName: string, ...names: string[]): GraphQLInputFieldConfigMap {
    const all = this.builtIn<GraphQLInputObjectType>(typeName).getFields();
    const wanted = Object.values(all).filter(({ name }) => names.includes(name));
    return Object.fromEntries(wanted.map(({ name, type, description }) => [name, { type, description }]));
  }

  /** For one value that is not a struct, here and below. */
  output(value: ValueType, style?: NumberStyle): GraphQLScalarType | GraphQLObjectType {
    if (style) return style === 'Int' ? GraphQLInt : GraphQLFloat;
    if (value.type !== 'RANGE') return this.#scalar(value.type);
    const description = 'From start up to, but not including, end. Null is unbounded.';
    return this.#named(
      this.#nameOf(value),
      (name) => new GraphQLObjectType({ name, description, fields: this.#bounds(value) }),
    );
  }

  input(value: ValueType): GraphQLScalarType | GraphQLInputObjectType {
    if (value.type !== 'RANGE') return this.#scalar(value.type);
    return this.#named(
      `${this.#nameOf(value)}Input`,
      (name) => new GraphQLInputObjectType({ name, fields: this.#bounds(value) }),
    );
  }

  filter(value: ValueType): GraphQLInputObjectType {
    const description = "All the tests given must hold, by SQL's rules for NULL.";
    return this.#named(
      `${this.#nameOf(value)}Filter`,
      (name) => new GraphQLInputObjectType({ name, description, fields: { ...this.#tests(value), isNull: IS_NULL } }),
    );
  }

  listFilter(value: ValueType): GraphQLInputObjectType {
    return this.#named(`${this.#nameOf(value)}ListFilter`, (name) => elementsFilter(name, this.filter(value)));
  }

  #tests(value: ValueType): GraphQLInputFieldConfigMap {
    if (value.type === 'RANGE') {
      const bound = { type: this.filter(scalar(value.rangeOf ?? 'DATE')) };
      return { start: bound, end: bound };
    }
    if (value.type === 'JSON') {
      const path = { type: required(GraphQLString), description: 'Such as plan, or items[0].price.' };
      const fields = { path, ...this.#typedTests(JSON_TYPES) };
      const description = 'Tests a value inside JSON, read as the type that is named. A value of another type is NULL.';
      const type = this.#named('JSONPathFilter', (name) => new GraphQLInputObjectType({ name, description, fields }));
      return { at: { type: listOf(type), description: 'Each of these holds.' } };
    }
    if (!isOrdered(scalar(value.type))) return {};
    const type = this.#scalar(value.type);
    const comparisons = COMPARISONS.slice(0, value.type === 'BOOL' ? 2 : undefined);
    const untyped = this.builtIn<GraphQLInputObjectType>('Filter').toConfig().fields;
    return {
      ...Object.fromEntries(comparisons.map((name) => [name, { type, description: untyped[name]?.description }])),
      in: { type: listOf(type), description: untyped.in?.description },
      notIn: { type: listOf(type), description: untyped.notIn?.description },
      ...(isTime(value.type) && { within: untyped.within }),
      ...(value.type === 'STRING' &&
        Object.fromEntries(Object.entries(untyped).filter(([name]) => TEXT_TESTS.includes(name)))),
    };
  }

  #bounds({ rangeOf = 'DATE' }: ValueType): Record<'start' | 'end', { type: GraphQLScalarType }> {
    return { start: { type: this.#scalar(rangeOf) }, end: { type: this.#scalar(rangeOf) } };
  }

  #nameOf({ type, rangeOf = 'DATE' }: ValueType): string {
    const named = this.#scalar(type === 'RANGE' ? rangeOf : type);
    return (builtInName(named) ?? named.name) + (type === 'RANGE' ? 'Range' : '');
  }

  /** Values come in as they are. The plan checks them, and can then name the row and the column. */
  #scalar(type: FieldType): GraphQLScalarType {
    if (type === 'BOOL' || type === 'STRING') return type === 'BOOL' ? GraphQLBoolean : GraphQLString;
    const [typeName, description] = SCALARS[type] ?? [type === 'JSON' ? 'JSON' : 'Timestamp'];
    return this.#named(
      typeName,
      (name) =>
        new GraphQLScalarType({
          name,
          description,
          parseValue: (value) => value,
          parseLiteral: literalValue,
          extensions: { builtIn: typeName },
        }),
    );
  }

  #named<T extends GraphQLNamedType>(unprefixed: string, make: (name: string) => T): T {
    const name = this.prefix + unprefixed;
    const known = this.#own.get(name);
    if (known) return known as T;
    const type = this.#catalog.getType(name) ?? make(name);
    this.#own.set(name, type);
    return type as T;
  }
}

export function elementsFilter(name: string, element: GraphQLInputType): GraphQLInputObjectType {
  return new GraphQLInputObjectType({
    name,
    fields: {
      any: { type: element, description: 'Some element passes this.' },
      all: { type: element, description: 'Every element passes this.' },
    },
  });
}

function sortEnum(name: string): GraphQLEnumType {
  return new GraphQLEnumType({
    name,
    description: 'A direction. NULL is the lowest value, unless the name says otherwise.',
    values: {
      ASC: { value: { direction: 'ASC' } },
      DESC: { value: { direction: 'DESC' } },
      ASC_NULLS_LAST: { value: { direction: 'ASC', nulls: 'LAST' } },
      DESC_NULLS_FIRST: { value: { direction: 'DESC', nulls: 'FIRST' } },
    },
  });
}
