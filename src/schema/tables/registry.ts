import {
  GraphQLEnumType,
  GraphQLInputObjectType,
  GraphQLObjectType,
  type GraphQLInputFieldConfigMap,
  type GraphQLNamedType,
} from 'graphql';
import type { TypeSuffix } from '../../resolvers/tables/names.ts';
import { listOf, type Fields, type SharedTypes } from './shared-types.ts';

/** A table or a struct. */
export interface TypeOwner {
  readonly typeName: string;
}

/** What a client's cache may do with an object: tell it by `key`, or merge it with what it had in the same place. */
export interface CacheHints {
  readonly key?: readonly string[];
  readonly merges?: boolean;
}

/** Without it, graphql-js makes an empty dictionary for each field, which is half of a large schema's memory. */
const NO_EXTENSIONS: Record<string, never> = Object.freeze(Object.create(null));

/** The generated types of one role, each made once and only if it is used. */
export class TypeRegistry {
  readonly shared: SharedTypes;
  readonly #types = new Map<string, GraphQLNamedType>();

  constructor(shared: SharedTypes) {
    this.shared = shared;
  }

  named<T extends GraphQLNamedType>({ typeName }: TypeOwner, suffix: TypeSuffix, make: (name: string) => T): T {
    const name = this.shared.prefix + typeName + suffix;
    if (!this.#types.has(name)) this.#types.set(name, make(name));
    return this.#types.get(name) as T;
  }

  object(
    owner: TypeOwner,
    suffix: TypeSuffix,
    description: string | undefined,
    fields: () => Fields,
    cache?: CacheHints,
  ): GraphQLObjectType {
    const extensions = { cache };
    return this.named(owner, suffix, (name) => new GraphQLObjectType({ name, description, fields, extensions }));
  }

  input(
    owner: TypeOwner,
    suffix: TypeSuffix,
    description: string | undefined,
    fields: () => GraphQLInputFieldConfigMap,
  ): GraphQLInputObjectType {
    return this.named(owner, suffix, (name) => new GraphQLInputObjectType({ name, description, fields }));
  }

  /** An input type that also has `and`, `or` and `not`. */
  filter(owner: TypeOwner, suffix: TypeSuffix, tests: () => GraphQLInputFieldConfigMap): GraphQLInputObjectType {
    const type: GraphQLInputObjectType = this.input(owner, suffix, 'All the parts given must hold.', () => ({
      ...tests(),
      and: { type: listOf(type), description: 'Each of these holds.' },
      or: { type: listOf(type), description: 'One of these holds. An empty list matches nothing.' },
      not: { type, description: 'This is false, and not merely NULL.' },
    }));
    return type;
  }

  enum(owner: TypeOwner, suffix: TypeSuffix, description: string, names: Iterable<string>): GraphQLEnumType {
    return this.named(owner, suffix, (name) => {
      const values = Object.fromEntries(Array.from(names, (value) => [value, { extensions: NO_EXTENSIONS }]));
      return new GraphQLEnumType({ name, description, values });
    });
  }
}

/** A field for each item for which `configOf` gives one. */
export function fieldsFor<Item extends { readonly name: string }, Config extends object>(
  items: Iterable<Item>,
  configOf: (item: Item) => Config | false | undefined,
): Record<string, Config> {
  const fields: Record<string, Config> = Object.create(null);
  for (const item of items) {
    const config = configOf(item);
    if (config)
      fields[item.name] = 'extensions' in config ? config : Object.assign(config, { extensions: NO_EXTENSIONS });
  }
  return fields;
}
