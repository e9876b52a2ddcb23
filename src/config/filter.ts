import { z } from 'zod';
import { flag } from './units.ts';

// YAML rounds a long integer without a word.
const exactNumber = z.number().refine((value) => Math.abs(value) < 2 ** 53, 'put a number this long in quotes');

export const constant = z.union([z.string(), z.boolean(), exactNumber], {
  error: 'must be a string, a number or a boolean',
});

/** What a filter's operators take. */
interface Operands {
  readonly value: z.ZodType;
  readonly values: z.ZodType;
  readonly text: z.ZodType;
  readonly pattern: z.ZodType;
}

/** One level of the API's Filter. `inner` checks the filters inside it. */
export function filterLevel({ value, values, text, pattern }: Operands, inner: z.ZodType): z.ZodObject {
  return z
    .strictObject({
      column: z.string().min(1),
      ...Object.fromEntries(['eq', 'neq', 'lt', 'lte', 'gt', 'gte'].map((name) => [name, value])),
      in: values,
      notIn: values,
      isNull: flag,
      contains: text,
      startsWith: text,
      endsWith: text,
      like: pattern,
      ignoreCase: flag,
      any: inner,
      all: inner,
      and: z.array(inner).min(1),
      or: z.array(inner).min(1),
      not: inner,
    })
    .partial();
}
