import { defaultFieldResolver, type GraphQLFieldResolver, type GraphQLResolveInfo } from 'graphql';
import { collectFields } from 'graphql/execution/collectFields.js';
import { GadwallError } from '../errors.ts';
import type { Context } from './context.ts';

type MutationResolver = GraphQLFieldResolver<unknown, Context>;

/** The root fields of each operation that have yet to succeed, in order. */
const waiting = new WeakMap<Context, string[]>();

/**
 * Runs a mutation field only where each one before it has succeeded. Successes are counted rather than failures,
 * since a field whose arguments are refused fails before its resolver is reached.
 */
export function inOrder(resolve: MutationResolver = defaultFieldResolver): MutationResolver {
  return async (source, args, context, info) => {
    const keys = waiting.get(context) ?? rootKeys(info);
    waiting.set(context, keys);
    if (keys[0] !== info.path.key)
      throw new GadwallError('ABORTED', `This field did not run, because ${keys[0]} failed before it.`);
    const result = await resolve(source, args, context, info);
    keys.shift();
    context.loaders.clear();
    return result;
  };
}

function rootKeys({ schema, fragments, variableValues, parentType, operation }: GraphQLResolveInfo): string[] {
  const fields = collectFields(schema, fragments, variableValues, parentType, operation.selectionSet);
  return [...fields].filter(([, [node]]) => node?.name.value !== '__typename').map(([key]) => key);
}
