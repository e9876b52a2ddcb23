import { getOperationAST, type ExecutionArgs } from 'graphql';
import type { Plugin } from 'graphql-yoga';
import type { Caller } from '../auth/access.ts';
import { badInput } from '../errors.ts';
import type { Upload } from '../execution/jobs/uploads.ts';
import { openScope } from '../execution/scope.ts';
import type { Services } from '../services.ts';
import { Loaders, type Context } from '../resolvers/context.ts';
import type { ResponseWriter } from './reply.ts';
import type { RequestTrace } from './request-trace.ts';

/** What a transport knows of one request before its operation is parsed. */
export interface Exchange {
  readonly caller: Caller;
  /** Aborts when the caller leaves. */
  readonly signal: AbortSignal;
  /** The endpoint's URL as this caller reaches it. */
  readonly endpoint: string;
  readonly trace: RequestTrace;
  /** Set for an operation that an application's resolver or plugin runs. Its text is not the caller's. */
  readonly isNested?: boolean;
  /** Only over HTTP, as is the next. */
  readonly reply?: ResponseWriter;
  readonly uploads?: ReadonlyMap<string, Upload>;
}

export type Identity = Pick<Exchange, 'caller' | 'endpoint'>;

export const DOWNLOADS_PATH = '/downloads/';

function contextOf(services: Services, exchange: Exchange, operationName: string | undefined): Context {
  const scope = openScope(services, exchange.caller, exchange.signal, operationName, exchange.trace);
  return {
    scope,
    loaders: new Loaders(scope),
    mirrors: services.mirrors,
    uploads: exchange.uploads,
    linkUrl: (token) => exchange.endpoint + DOWNLOADS_PATH + token,
  };
}

/** Gives resolvers their context, once the operation's name is known. */
export function useOperationContext(services: Services): Plugin<{ exchange: Exchange }> {
  const extend = ({ args }: { args: ExecutionArgs & { contextValue: { exchange: Exchange } } }): void => {
    const { exchange } = args.contextValue;
    const definition = getOperationAST(args.document, args.operationName);
    const name = definition?.name?.value;
    if (definition && !exchange.isNested) exchange.trace.describe(definition.operation, name);
    Object.assign(args.contextValue, contextOf(services, exchange, name));
  };
  return {
    onExecute: extend,
    onSubscribe(event) {
      if (event.args.contextValue.exchange.isNested) throw badInput('execute runs queries and mutations only.');
      extend(event);
    },
  };
}
