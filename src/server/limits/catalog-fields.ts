import {
  defaultFieldResolver,
  getNamedType,
  getNullableType,
  isListType,
  isObjectType,
  OperationTypeNode,
  type ExecutionResult,
  type GraphQLResolveInfo,
  type GraphQLSchema,
  locatedError,
} from 'graphql';
import type { GadwallError } from '../../errors.ts';
import { builtInName } from '../../schema/built-ins.ts';
import { exceeded } from './exceeded.ts';
import type { DocumentCost } from './selections.ts';

const CATALOG_ITEM = /^(?:Project|Field|(?:Dataset|Table|Job)(?:Edge)?)$/;
const watched = new WeakSet<object>();

/** Counts the fields that one result's catalog lists ask for, before they are resolved. */
export class CatalogFields {
  readonly #weights: DocumentCost['weights'];
  readonly #allowed: number;
  #count = 0;
  #refusal: GadwallError | undefined;

  constructor(weights: DocumentCost['weights'], allowed: number) {
    this.#weights = weights;
    this.#allowed = allowed;
  }

  admit(items: unknown, { fieldNodes, operation }: GraphQLResolveInfo): unknown {
    if (!Array.isArray(items)) return items;
    this.#count += items.length * ((fieldNodes[0] && this.#weights.get(fieldNodes[0])) ?? 1);
    if (this.#count <= this.#allowed) return items;
    const message = `The response would have more than ${this.#allowed} fields of the catalog.`;
    this.#refusal ??= exceeded('maxCatalogFields', message, 'Ask for smaller pages, and follow endCursor.');
    // What a mutation did must still be told. Any other result is dropped, which spares an error for each list.
    if (operation.operation === OperationTypeNode.MUTATION) throw this.#refusal;
    return [];
  }

  /** Where the limit was passed, the result to send in the place of a read's. The count starts afresh. */
  finish(): ExecutionResult | undefined {
    const refusal = this.#refusal;
    this.#count = 0;
    this.#refusal = undefined;
    return refusal && { errors: [locatedError(refusal, undefined)] };
  }
}

/** Makes the schema's catalog lists report to the `catalogFields` of their operation's context. */
export function watchCatalogLists(schema: GraphQLSchema): void {
  if (watched.has(schema)) return;
  watched.add(schema);
  const types = Object.values(schema.getTypeMap()).filter(isObjectType);
  for (const field of types.flatMap((type) => Object.values(type.getFields()))) {
    if (!isListType(getNullableType(field.type)) || !CATALOG_ITEM.test(builtInName(getNamedType(field.type)) ?? ''))
      continue;
    const { resolve = defaultFieldResolver } = field;
    // Schemas can share types and resolvers.
    if (watched.has(resolve)) continue;
    field.resolve = (source, args, context: { catalogFields?: CatalogFields }, info) => {
      const admit = (items: unknown): unknown => context.catalogFields?.admit(items, info) ?? items;
      const items = resolve(source, args, context, info);
      return items instanceof Promise ? items.then(admit) : admit(items);
    };
    watched.add(field.resolve);
  }
}
