import type { FieldInput } from '../plan/field-input.ts';
import { FIELD_TYPES } from '../plan/field.ts';
import { withPaths, type FieldWithPath } from '../resolvers/catalog.ts';
import { builder, inputRef } from './builder.ts';
import { nonNull, properties } from './properties.ts';

export const FieldTypeEnum = builder.enumType('FieldType', {
  description: "BigQuery's types, which both engines present.",
  values: FIELD_TYPES,
});

const FieldMode = builder.enumType('FieldMode', {
  description: 'Whether a field may be NULL, must have a value, or holds a list.',
  values: ['NULLABLE', 'REQUIRED', 'REPEATED'] as const,
});

export const FieldObject = builder.objectRef<FieldWithPath>('Field');

FieldObject.implement({
  description: 'A column, or a member of a struct.',
  fields: (t) => ({
    ...properties(t, {
      name: [nonNull('String'), 'Its own name.'],
      path: [nonNull('String'), 'Its dotted path, as filters and `columns` take it.'],
      type: [nonNull(FieldTypeEnum), 'Its type, or that of its elements.'],
      mode: [nonNull(FieldMode), 'Nullable, required or a list.'],
      description: ['String', 'What its owner says of it.'],
      precision: ['Int', "A decimal's declared digits."],
      scale: ['Int', "A decimal's declared fraction digits."],
      rangeOf: [FieldTypeEnum, "The type of a RANGE's bounds."],
      defaultValue: ['String', "Its default, in the project's own SQL."],
    }),
    fields: t.field({
      type: [FieldObject],
      description: "A STRUCT's members.",
      resolve: ({ fields, path }) => fields && withPaths(fields, path),
    }),
  }),
});

export const FieldInputType = inputRef<FieldInput>('FieldInput');

FieldInputType.implement({
  description: 'Declares a column, or a member of a struct.',
  fields: (t) => ({
    name: t.string({ required: true, description: 'Unique among its siblings, ignoring case.' }),
    type: t.field({ type: FieldTypeEnum, required: true, description: 'Its type, or that of its elements.' }),
    mode: t.field({ type: FieldMode, description: 'NULLABLE unless given.' }),
    description: t.string({ description: 'Free text.' }),
    precision: t.int({ description: 'For a decimal: all its digits.' }),
    scale: t.int({ description: 'For a decimal: its fraction digits.' }),
    rangeOf: t.field({ type: FieldTypeEnum, description: 'For a RANGE: DATE, DATETIME or TIMESTAMP.' }),
    defaultValue: t.field({ type: 'Value', description: 'The value of a row that leaves this column out.' }),
    fields: t.field({ type: [FieldInputType], description: 'For a STRUCT: its members.' }),
  }),
});
