import type { Filter, Order, Within } from '../plan/filter.ts';
import { JSON_TYPES } from '../plan/json-path.ts';
import { TIME_BUCKETS } from '../plan/plan.ts';
import type { ParamInput, ReadOptions } from '../resolvers/plans.ts';
import { builder, inputRef, type InputRef } from './builder.ts';
import { FieldInputType, FieldTypeEnum } from './field.ts';

export const TimeBucket = builder.enumType('TimeBucket', {
  description: 'A span of time. A WEEK starts on Sunday, and an ISOWEEK on Monday.',
  values: TIME_BUCKETS,
});

export const JsonType = builder.enumType('JsonType', {
  description: 'What a path into a JSON column leads to. A value that is not of this type is NULL.',
  values: JSON_TYPES,
});

const WithinInput: InputRef<Within> = inputRef<Within>('Within').implement({
  description: 'The current bucket and those before it, each whole: the last 7 DAYs are today and the six days before.',
  fields: (t) => ({
    last: t.int({ required: true, description: 'How many buckets.' }),
    unit: t.field({ type: TimeBucket, required: true, description: 'Which buckets.' }),
    timeZone: t.string({ description: 'Where they start, such as Europe/Berlin. UTC unless given.' }),
  }),
});

export const FilterInput = inputRef<Filter>('Filter');

FilterInput.implement({
  description:
    "A condition on rows. All the parts given must hold, by SQL's rules for NULL. A null operand, or a `column` with no operator, is an error.",
  fields: (t) => ({
    column: t.string({
      description:
        'A name, or a dotted path into structs and JSON. Inside `any` and `all` it is relative to the element, or absent for scalars.',
    }),
    type: t.field({ type: JsonType, description: 'For a path into JSON. STRING unless given.' }),
    eq: t.field({ type: 'Value', description: 'Equals.' }),
    neq: t.field({ type: 'Value', description: 'Differs from.' }),
    lt: t.field({ type: 'Value', description: 'Is less than.' }),
    lte: t.field({ type: 'Value', description: 'Is at most.' }),
    gt: t.field({ type: 'Value', description: 'Is greater than.' }),
    gte: t.field({ type: 'Value', description: 'Is at least.' }),
    in: t.field({ type: ['Value'], description: 'Equals one of these. An empty list matches nothing.' }),
    notIn: t.field({ type: ['Value'], description: 'Equals none of these.' }),
    within: t.field({ type: WithinInput, description: 'Is a recent time.' }),
    isNull: t.boolean({ description: 'Is NULL, or with false is not.' }),
    contains: t.string({ description: 'Holds this plain text.' }),
    startsWith: t.string({ description: 'Starts with this plain text.' }),
    endsWith: t.string({ description: 'Ends with this plain text.' }),
    like: t.string({ description: 'Matches this pattern: % is any text, _ any character, and a backslash escapes.' }),
    ignoreCase: t.boolean({ description: 'Makes the tests beside it, on a STRING, ignore letter case.' }),
    any: t.field({ type: FilterInput, description: 'Some element of the repeated column passes this.' }),
    all: t.field({ type: FilterInput, description: 'Every element of the repeated column passes this.' }),
    and: t.field({ type: [FilterInput], description: 'Each of these holds.' }),
    or: t.field({ type: [FilterInput], description: 'One of these holds. An empty list matches nothing.' }),
    not: t.field({ type: FilterInput, description: 'This is false, and not merely NULL.' }),
  }),
});

const Direction = builder.enumType('Direction', {
  description: 'Ascending or descending.',
  values: ['ASC', 'DESC'] as const,
});
const Nulls = builder.enumType('Nulls', { description: 'Where NULLs sort.', values: ['FIRST', 'LAST'] as const });

export const OrderInput: InputRef<Order> = inputRef<Order>('Order').implement({
  description: "One sort key, with BigQuery's defaults on both engines.",
  fields: (t) => ({
    column: t.string({ required: true, description: 'A name, or a dotted path into structs or, in a scan, JSON.' }),
    type: t.field({ type: JsonType, description: 'For a path into JSON. STRING unless given.' }),
    direction: t.field({ type: Direction, description: 'ASC unless given.' }),
    nulls: t.field({ type: Nulls, description: 'Unless given, NULL is the lowest value.' }),
  }),
});

export const ParamInputType: InputRef<ParamInput> = inputRef<ParamInput>('Param').implement({
  description: 'A value bound into raw SQL.',
  fields: (t) => ({
    name: t.string({
      description: 'Stands as @name in GoogleSQL and $name in DuckDB SQL. Without it, the parameter is the next ?.',
    }),
    value: t.field({ type: 'Value', description: 'The value; NULL if absent.' }),
    type: t.field({
      type: FieldTypeEnum,
      description: 'Inferred for a string, boolean or number; needed for null or an empty list.',
    }),
    repeated: t.boolean({ description: 'Whether it is a list. Inferred from the value.' }),
    fields: t.field({ type: [FieldInputType], description: 'For a STRUCT: its members.' }),
    rangeOf: t.field({ type: FieldTypeEnum, description: 'For a RANGE: the type of its bounds.' }),
  }),
});

const Transport = builder.enumType('Transport', {
  description: 'How rows leave BigQuery. An embedded project has no use for it.',
  values: ['AUTO', 'REST', 'STORAGE'] as const,
});

export const ReadOptionsInput: InputRef<ReadOptions> = inputRef<ReadOptions>('ReadOptions').implement({
  description: "Settings for one read. They can lower the caller's limits, never raise them.",
  fields: (t) => ({
    transport: t.field({ type: Transport, description: 'AUTO unless given.' }),
    timeoutMs: t.field({ type: 'Count', description: 'Give up after this long.' }),
    maxBytesBilled: t.field({ type: 'Count', description: 'Refuse the read if it would bill more.' }),
    maxStalenessMs: t.field({ type: 'Count', description: 'How old the rows may be. 0 goes to the source.' }),
    location: t.string({ description: "Where BigQuery runs the job, if not the project's setting." }),
    defaultDataset: t.string({ description: 'The dataset of bare table names in raw SQL.' }),
    labels: t.field({ type: 'JSON', description: 'An object of strings, put on the BigQuery job.' }),
  }),
});
