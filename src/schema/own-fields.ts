import { healSchema } from '@graphql-tools/utils';
import {
  defaultFieldResolver,
  GraphQLSchema,
  isIntrospectionType,
  isScalarType,
  isSpecifiedScalarType,
  OperationTypeNode,
  validateSchema,
  type GraphQLFieldResolver,
  type GraphQLNamedType,
} from 'graphql';
import { createSchema } from 'graphql-yoga';
import { ADMIN_ROLE } from '../config/auth.ts';
import { badInput, GadwallError, messageOf } from '../errors.ts';
import type { Context } from '../resolvers/context.ts';
import { inOrder } from '../resolvers/mutation-order.ts';
import type { Fields, SharedTypes } from './tables/shared-types.ts';

type SchemaDefinition<ResolverContext> = Parameters<typeof createSchema<ResolverContext>>[0];

/** Root fields that a program which embeds the gateway adds to it. */
export interface Extension<ResolverContext> extends Pick<SchemaDefinition<ResolverContext>, 'typeDefs' | 'resolvers'> {
  /** By root field: the roles, besides admin, that may use it. A field that is not listed is for every role. */
  readonly roles?: Readonly<Record<string, readonly string[]>>;
}

export type RootFields = Record<OperationTypeNode, Fields>;

export function rootFieldsIn(schema: GraphQLSchema | undefined): RootFields {
  const of = (operation: OperationTypeNode): Fields => schema?.getRootType(operation)?.toConfig().fields ?? {};
  return {
    query: of(OperationTypeNode.QUERY),
    mutation: of(OperationTypeNode.MUTATION),
    subscription: of(OperationTypeNode.SUBSCRIPTION),
  };
}

export function namesIn(roots: RootFields): string[] {
  return Object.values(roots).flatMap((fields) => Object.keys(fields));
}

/** An application's root fields and their types, checked against what is built in. */
export class OwnFields {
  readonly roots: RootFields;
  readonly typeNames: readonly string[];
  /** Types that no field need name, since they implement an interface. */
  readonly implementations: readonly GraphQLNamedType[];
  readonly #everyRole: readonly string[];
  readonly #roles: ReadonlyMap<string, readonly string[]>;

  constructor(
    extension: Extension<never> | undefined,
    shared: SharedTypes,
    builtIn: { readonly fields: readonly string[]; readonly roles: readonly string[] },
  ) {
    const schema = extension && schemaOf(extension, shared);
    this.roots = rootFieldsIn(schema);
    this.#everyRole = builtIn.roles;
    this.#roles = new Map(Object.entries(extension?.roles ?? {}));

    const fields = Object.values(this.roots).flatMap((root) => Object.values(root));
    const declared = Object.values(schema?.getTypeMap() ?? {});
    this.implementations = declared.filter((type) => 'getInterfaces' in type && type.getInterfaces().length > 0);
    const used = fields.flatMap(({ type, args = {} }) => [type, ...Object.values(args).map((arg) => arg.type)]);
    const reached = new GraphQLSchema({ types: [...used, ...this.implementations] as GraphQLNamedType[] });
    this.typeNames = Object.values(reached.getTypeMap())
      .filter((type) => !isIntrospectionType(type) && !isSpecifiedScalarType(type) && type !== shared.find(type.name))
      .map(({ name }) => name);
    this.#check(shared, builtIn.fields);

    for (const [operation, root] of Object.entries(this.roots)) {
      for (const [name, field] of Object.entries(root)) {
        const resolve = this.#guarded(name, field.resolve);
        field.resolve = operation === OperationTypeNode.MUTATION ? inOrder(resolve) : resolve;
        if (operation === OperationTypeNode.SUBSCRIPTION) field.subscribe = this.#guarded(name, field.subscribe);
      }
    }
  }

  allows(field: string, role: string): boolean {
    return role === ADMIN_ROLE || (this.#roles.get(field) ?? this.#everyRole).includes(role);
  }

  #guarded(
    name: string,
    resolve: GraphQLFieldResolver<unknown, Context> = defaultFieldResolver,
  ): GraphQLFieldResolver<unknown, Context> {
    return (source, args, context, info) => {
      const { role } = context.scope.access.caller;
      if (!this.allows(name, role)) throw new GadwallError('FORBIDDEN', `The role ${role} may not use ${name}.`);
      return resolve(source, args, context, info);
    };
  }

  #check(shared: SharedTypes, builtInFields: readonly string[]): void {
    const names = namesIn(this.roots);
    const field = names.find((name) => builtInFields.includes(name));
    if (field) throw badInput(`extend has the field ${field}, which is built in.`, 'Give yours another name.');
    const type = this.typeNames.find((name) => shared.find(name));
    if (type)
      throw badInput(`extend has the type ${type}, which is built in.`, 'Set schema.typePrefix, or rename yours.');
    const root = this.typeNames.find((name) => /^(?:Query|Mutation|Subscription)$/.test(name));
    if (root) throw badInput(`extend has a field of the type ${root}, and no field can return a root type.`);
    for (const [name, roles] of this.#roles) {
      if (!names.includes(name)) throw badInput(`extend.roles names ${name}, which is not one of its root fields.`);
      const stranger = roles.find((role) => !this.#everyRole.includes(role));
      if (stranger !== undefined) throw badInput(`extend.roles.${name}: there is no role ${stranger}.`);
    }
  }
}

/** A scalar that is declared under the name of one of the gateway's, such as Numeric, becomes that one. */
function schemaOf({ typeDefs, resolvers }: Extension<never>, shared: SharedTypes): GraphQLSchema {
  let schema: GraphQLSchema;
  try {
    schema = createSchema({ typeDefs, resolvers });
    // The gateway has queries, even if the application adds none.
    const fault = validateSchema(schema).find(({ message }) => !message.startsWith('Query root type'));
    if (fault) throw fault;
  } catch (error) {
    throw badInput(`extend is not a valid schema: ${messageOf(error)}`);
  }
  const types = schema.getTypeMap();
  for (const type of Object.values(types)) {
    const known = shared.find(type.name);
    if (isScalarType(type) && isScalarType(known)) types[type.name] = known;
  }
  // Points each field at the type that now has its type's name.
  return healSchema(schema);
}
