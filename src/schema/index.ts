import type { GraphQLSchema } from 'graphql';
import { inOrder } from '../resolvers/mutation-order.ts';
import { announced } from '../resolvers/tables/writes.ts';
import { builder, CHANGES_ROWS } from './builder.ts';
import './scalars.ts';
import './viewer.ts';
import './catalog.ts';
import './reads.ts';
import './ddl.ts';
import './rows.ts';
import './job.ts';
import './job-mutations.ts';
import './mirror.ts';
import './advice.ts';
import './usage.ts';

let built: GraphQLSchema | undefined;

/** The catalog API. */
export function catalogSchema(): GraphQLSchema {
  if (built) return built;
  built = builder.toSchema();
  for (const field of Object.values(built.getMutationType()?.getFields() ?? {})) {
    const { resolve, extensions } = field;
    const changesCatalog = extensions.changes !== CHANGES_ROWS.changes;
    field.resolve = inOrder(resolve && changesCatalog ? announced(resolve) : resolve);
  }
  return built;
}
