import type { ExecutionResult, GraphQLSchema } from 'graphql';
import { isAsyncIterable, type Plugin } from 'graphql-yoga';
import { LRUCache } from 'lru-cache';
import type { ExposedTable } from '../../catalog/exposed/definition.ts';
import { schemaUnavailable } from '../../catalog/exposed/index.ts';
import { fillPlaces } from '../../execution/response/raw-json.ts';
import type { Services } from '../../services.ts';
import { RoleSchema, rootFieldsOf, type Api } from '../../schema/tables/index.ts';
import type { Exchange } from '../exchange.ts';

/** A longer operation is not looked into before the limits have checked it, and gets its role's whole schema. */
const MAX_INSPECTED_LENGTH = 16_384;
const INTROSPECTION = ['__schema', '__type', '_service'];
const NAMES_INTROSPECTION = /\b__(?:schema|type)\b/;
const NO_TABLES: readonly ExposedTable[] = [];

/** Gives each operation the schema that its caller sees, and puts typed rows into its results. */
export function useRoleSchema(services: Services, api: Api): Plugin<{ exchange: Exchange }, { exchange: Exchange }> {
  const { config, policy, exposed } = services;
  exposed.start();

  const built = new WeakMap<readonly ExposedTable[], Map<string, RoleSchema>>();
  const schemaOf = async (role: string, query: string, rootFields?: readonly string[]): Promise<GraphQLSchema> => {
    const tables = config.expose.length > 0 && policy.hasRole(role) ? await exposed.current() : NO_TABLES;
    const introspects = rootFields?.some((name) => INTROSPECTION.includes(name));
    // A tool that asks would take the part that is known for the whole.
    if (introspects && tables !== NO_TABLES && !exposed.hasHadSchema) throw schemaUnavailable();
    const byRole = built.get(tables) ?? new Map<string, RoleSchema>();
    const schema = byRole.get(role) ?? new RoleSchema(api, tables, policy.accessOf({ role, claims: {} }));
    built.set(tables, byRole.set(role, schema));
    if (introspects ?? NAMES_INTROSPECTION.test(query)) return schema.shown();
    return rootFields ? schema.partFor(rootFields) : schema.whole();
  };
  const inspected = new LRUCache<string, string[]>({ max: 1024, memoMethod: rootFieldsOf });

  const chosen = new WeakMap<object, GraphQLSchema>();
  const fill = ({ args, result }: { args: { contextValue: object }; result: unknown }): void =>
    fillPlaces(args.contextValue, (result as ExecutionResult).data);
  return {
    onParams({ params: { query }, context }) {
      const { role } = context.exchange.caller;
      if (typeof query !== 'string') return;
      const rootFields = query.length <= MAX_INSPECTED_LENGTH ? inspected.memo(query) : undefined;
      // An operation on the fixed fields alone never waits for the exposed tables to be read.
      if (rootFields?.every((name) => api.isFixedField(name))) return;
      return schemaOf(role, query, rootFields).then((schema) => void chosen.set(context, schema));
    },
    onEnveloped: ({ context, setSchema }) => setSchema((context && chosen.get(context)) ?? api.fixed),
    onValidate: ({ context }) =>
      chosen.has(context) && exposed.hasGaps
        ? ({ valid }) => {
            if (!valid) throw schemaUnavailable();
          }
        : undefined,
    onExecute: ({ context }) => (chosen.has(context) ? { onExecuteDone: fill } : undefined),
    onSubscribe: ({ context }) =>
      chosen.has(context)
        ? { onSubscribeResult: ({ result }) => (isAsyncIterable(result) ? { onNext: fill } : undefined) }
        : undefined,
  };
}
