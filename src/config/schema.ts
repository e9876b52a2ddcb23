import { z } from 'zod';
import { flag } from './units.ts';

export const schema = z.strictObject({
  /** Off, the catalog API is gone, and only the exposed tables are served. */
  builtins: flag.default(true),
  typePrefix: z
    .string()
    .regex(/^(?:[A-Za-z]\w*)?$/, 'must start with a letter, and have only letters, digits and _')
    .default(''),
  /** Makes the API an Apollo Federation 2 subgraph. */
  subgraph: flag.default(false),
});

export type SchemaConfig = z.output<typeof schema>;
