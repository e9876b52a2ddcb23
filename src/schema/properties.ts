import type { FieldMap, ObjectFieldBuilder, OutputRef } from '@pothos/core';
import type { Context } from '../resolvers/context.ts';
import type { SchemaTypes } from './builder.ts';

type Scalars = SchemaTypes['Scalars'];

/** The GraphQL types that can show a value. */
type TypeFor<Value> =
  | { [Name in keyof Scalars]: [Value] extends [Scalars[Name]['Output']] ? Name : never }[keyof Scalars]
  | OutputRef<Value>
  | (Value extends readonly (infer Item)[] ? readonly [TypeFor<Item>] : never);

/** Each field's type and description. Only a property that is always there can be `nonNull`. */
export type Properties<Source> = {
  readonly [Name in keyof Source]?: readonly [
    type:
      | TypeFor<NonNullable<Source[Name]>>
      | (undefined extends Source[Name] ? never : { nonNull: TypeFor<Source[Name]> }),
    description: string,
  ];
};

export function nonNull<const Type>(type: Type): { nonNull: Type } {
  return { nonNull: type };
}

/** Fields that each give the property of their name: the parent's own, or that of what `sourceOf` finds for it. */
export function properties<Parent, Source = Parent>(
  t: ObjectFieldBuilder<SchemaTypes, Parent>,
  table: NoInfer<Properties<Source>>,
  sourceOf?: (parent: Parent, context: Context) => Source | Promise<Source | undefined>,
): FieldMap {
  const entries = Object.entries(table) as [keyof Source, [{ nonNull?: unknown }, string]][];
  return Object.fromEntries(
    entries.map(([name, [type, description]]) => {
      const resolve = (parent: Parent, _: unknown, context: Context): unknown => {
        const source = sourceOf ? sourceOf(parent, context) : parent;
        return source instanceof Promise ? source.then((found) => found?.[name]) : (source as Source)[name];
      };
      return [name, t.field({ type: (type.nonNull ?? type) as 'JSON', nullable: !type.nonNull, description, resolve })];
    }),
  );
}
