import type { ExecutionResult, GraphQLSchema } from 'graphql';
import { isAsyncIterable, type Plugin } from 'graphql-yoga';
import { LRUCache } from 'lru-cache';
import type { ExposedTable } from '../../catalog/exposed/definition.ts';
import { schemaUnavailable } from '../../catalog/exposed/index.ts';
import { fillPlaces } from '../../execution/response/raw-json.ts';
import type { Services } from '../../services.ts';
import { catalogSchema } from '../../schema/index.ts';
import { checkExposedNames, isCatalogField, RoleSchema, rootFieldsOf } from '../../schema/tables/index.ts';
import type { Exchange } from '../exchange.ts';

/** A longer operation is not looked into before the limits have checked it, and gets its role's whole schema. */
const MAX_INSPECTED_LENGTH = 16_384;
const INTROSPECTION = ['__schema', '__type'];

/** Gives each operation the schema that its caller sees, and puts typed rows into its results. */
export function useRoleSchema(services: Services): Plugin<{ exchange: Exchange }, { exchange: Exchange }> {
  const { config, policy, exposed } = services;
  checkExposedNames(config.expose);
  exposed.start();

  let built = { tables: [] as readonly ExposedTable[], byRole: new Map<string, RoleSchema>() };
  const schemaOf = async (role: string, rootFields: readonly string[] | undefined): Promise<GraphQLSchema> => {
    const tables = await exposed.current();
    // A tool that asks would take the part that is known for the whole.
    if (!exposed.hasHadSchema && rootFields?.some((name) => INTROSPECTION.includes(name))) throw schemaUnavailable();
    if (built.tables !== tables) built = { tables, byRole: new Map() };
    const schema = built.byRole.get(role) ?? new RoleSchema(tables, policy.accessOf({ role, claims: {} }));
    built.byRole.set(role, schema);
    return rootFields ? schema.partFor(rootFields) : schema.whole();
  };
  const inspected = new LRUCache<string, string[]>({ max: 1024, memoMethod: rootFieldsOf });

  const chosen = new WeakMap<object, GraphQLSchema>();
  const fill = ({ args, result }: { args: { contextValue: object }; result: unknown }): void =>
    fillPlaces(args.contextValue, (result as ExecutionResult).data);
  return {
    onParams({ params: { query }, context }) {
      const { role } = context.exchange.caller;
      if (config.expose.length === 0 || !policy.hasRole(role)) return;
      const rootFields =
        typeof query === 'string' && query.length <= MAX_INSPECTED_LENGTH ? inspected.memo(query) : undefined;
      // An operation on the catalog API alone never waits for the exposed tables to be read.
      if (rootFields?.every(isCatalogField)) return;
      return schemaOf(role, rootFields).then((schema) => void chosen.set(context, schema));
    },
    onEnveloped: ({ context, setSchema }) => setSchema((context && chosen.get(context)) ?? catalogSchema()),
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
