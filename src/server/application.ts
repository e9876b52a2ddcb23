import type { DocumentTypeDecoration } from '@graphql-typed-document-node/core';
import { print, type DocumentNode, type FormattedExecutionResult } from 'graphql';
import type { Plugin } from 'graphql-yoga';
import type { Caller } from '../auth/access.ts';
import { badInput } from '../errors.ts';
import type { Extension } from '../schema/own-fields.ts';
import type { ClientResult } from './errors.ts';

// What a program that embeds the gateway adds to it, and how it runs operations of its own.

type Values = Record<string, unknown>;

export interface TextOperation {
  readonly query: string;
  readonly variables?: Readonly<Record<string, unknown>> | null;
  readonly operationName?: string | null;
  readonly extensions?: Readonly<Record<string, unknown>> | null;
}

export interface Operation<Data = Values, Variables = Readonly<Values>> extends Omit<
  TextOperation,
  'query' | 'variables'
> {
  /** Text, or a parsed document. A TypedDocumentNode gives its types to the variables and the result. */
  readonly query: string | (DocumentNode & DocumentTypeDecoration<Data, Variables>);
  readonly variables?: NoInfer<Variables> | null;
}

/** What an application's resolvers and plugins find in their context. */
export interface GatewayContext {
  readonly caller: Pick<Caller, 'role' | 'subject' | 'issuer' | 'claims'>;
  /** Runs a query or mutation as the caller, under their rules and limits. It stops if they leave. */
  execute<Data = Values, Variables = Readonly<Values>>(
    operation: Operation<Data, Variables>,
  ): Promise<FormattedExecutionResult<Data>>;
}

export interface Application {
  /** Root fields of the application's own. */
  readonly extend?: Extension<GatewayContext>;
  /** Yoga or Envelop plugins. They see every operation, on every transport. */
  readonly plugins?: readonly Plugin<GatewayContext>[];
}

/** The gateway reads requests and writes responses itself, so Yoga never calls these. */
const HTTP_HOOKS = ['onRequest', 'onRequestParse', 'onResultProcess', 'onResponse'] as const;

/** A plugin that guards requests must not be left out in silence. */
export function checkPlugins(plugins: Application['plugins'] = []): void {
  for (const [index, plugin] of plugins.entries()) {
    const hook = HTTP_HOOKS.find((name) => plugin[name]);
    if (hook)
      throw badInput(
        `plugins[${index}] has the hook ${hook}, which would never run, since the gateway handles HTTP itself.`,
        'Do that work in your own server, before gateway.handler, or use onParams.',
      );
  }
}

const printed = new WeakMap<DocumentNode, string>();

/** Limits, manifests and the cache of documents all go by an operation's text. */
export function withText<Data, Variables>(operation: Operation<Data, Variables>): TextOperation {
  const { query } = operation;
  const isParsed = typeof query === 'object' && query !== null;
  if (isParsed && !printed.has(query)) printed.set(query, print(query));
  return { ...(operation as Operation), query: isParsed ? (printed.get(query) as string) : query };
}

/** With rows as objects, rather than as the engine's bytes. */
export function plainResult<Data>(result: ClientResult): FormattedExecutionResult<Data> {
  return JSON.parse(JSON.stringify(result)) as FormattedExecutionResult<Data>;
}
