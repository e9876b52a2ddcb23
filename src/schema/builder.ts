import SchemaBuilder, { type ImplementableInputObjectRef, type InputObjectRef } from '@pothos/core';
import type { Context } from '../resolvers/context.ts';

export interface BuilderTypes {
  Context: Context;
  Scalars: {
    ID: { Input: string; Output: string };
    Count: { Input: number; Output: number };
    /** Comes in as a TIMESTAMP cell, and goes out from epoch milliseconds. */
    Timestamp: { Input: string; Output: number };
    JSON: { Input: unknown; Output: unknown };
    Value: { Input: unknown; Output: unknown };
    /** The key of one of the request's uploads. */
    File: { Input: string; Output: never };
    Rows: { Input: unknown; Output: unknown };
  };
}

/** Holds the catalog API, which is the same for every configuration. Each file beside this adds one domain. */
export const builder = new SchemaBuilder<BuilderTypes>({});

builder.queryType({});
builder.subscriptionType({});
builder.mutationType({
  description: 'Once a field fails, the later fields of that operation do not run: each is ABORTED.',
});

/**
 * What a mutation declares that it changes, in its `extensions`. One that declares nothing may change the catalog.
 */
export const CHANGES_ROWS = { changes: 'rows' };

export const idArg = builder.args((t) => ({ id: t.id({ required: true }) }));
export const tableArg = builder.args((t) => ({ table: t.id({ required: true }) }));

export type SchemaTypes = PothosSchemaTypes.ExtendDefaultTypes<BuilderTypes>;

export type InputRef<Shape> = InputObjectRef<SchemaTypes, Shape>;

/** Pothos's own `inputRef` rewrites the shape, and turns an `unknown` member into one that no scalar fits. */
export function inputRef<Shape extends object>(name: string): ImplementableInputObjectRef<SchemaTypes, Shape> {
  return builder.inputRef(name) as unknown as ImplementableInputObjectRef<SchemaTypes, Shape>;
}
