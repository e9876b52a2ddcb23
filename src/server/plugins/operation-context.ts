import { getOperationAST, type ExecutionArgs } from 'graphql';
import type { Plugin } from 'graphql-yoga';
import type { Services } from '../../execution/services.ts';
import { contextOf, type Exchange } from '../exchange.ts';

/** Gives resolvers their context, once the operation's name is known. */
export function useOperationContext(services: Services): Plugin<{ exchange: Exchange }> {
  const extend = ({ args }: { args: ExecutionArgs & { contextValue: { exchange: Exchange } } }): void => {
    const { exchange } = args.contextValue;
    const definition = getOperationAST(args.document, args.operationName);
    const name = definition?.name?.value;
    if (definition) exchange.trace.describe(definition.operation, name);
    Object.assign(args.contextValue, contextOf(services, exchange, name));
  };
  return { onExecute: extend, onSubscribe: extend };
}
