import {
  GraphQLBoolean,
  GraphQLObjectType,
  GraphQLSchema,
  Kind,
  OperationTypeNode,
  parse,
  printSchema,
  type DocumentNode,
  type SelectionSetNode,
} from 'graphql';
import type { Access } from '../../auth/access.ts';
import type { Config } from '../../config.ts';
import { ADMIN_ROLE } from '../../config/auth.ts';
import type { ExposedTable, TypedTable } from '../../resolvers/tables/model.ts';
import { rootFieldNames } from '../../resolvers/tables/names.ts';
import { TypedReads } from '../../resolvers/tables/reads.ts';
import { checkGivenName, typedTables, type BuiltIn } from '../../resolvers/tables/role-view.ts';
import { builtInSchema, isOfUse, ROOT_TYPES } from '../built-ins.ts';
import { catalogSchema } from '../index.ts';
import { namesIn, OwnFields, rootFieldsIn, type Extension, type RootFields } from '../own-fields.ts';
import { TypeRegistry } from './registry.ts';
import { mutationFields, queryFields, subscriptionFields } from './roots.ts';
import { SharedTypes, type Fields } from './shared-types.ts';
import { entitiesAmong, SUBGRAPH_FIELDS, SUBGRAPH_TYPES, subgraphFields, subgraphSdl } from './subgraph.ts';

// Plain graphql-js types: a schema is made again for each role and each change, and may hold thousands of tables.

/** Once a role's parts list this many types together, its whole schema is cheaper than more of them. */
const MAX_LISTED_TYPES = 100_000;

/** GraphQL has no schema without a query field. */
const NO_QUERIES: Fields = { _empty: { type: GraphQLBoolean, description: 'This role has nothing to read.' } };

/** What is the same for every role, whatever the tables: the built-in fields and types, and an application's own. */
export class Api {
  readonly shared: SharedTypes;
  readonly isSubgraph: boolean;
  /** The fixed fields alone. */
  readonly fixed: GraphQLSchema;
  readonly #builtIn: RootFields;
  readonly #own: OwnFields;
  readonly #fixedNames: ReadonlySet<string>;
  readonly #reserved: BuiltIn;

  /** Throws where the configuration or the extension takes a name that is not free. */
  constructor({ schema: settings, expose, roles }: Config, extension?: Extension<never>) {
    const { typePrefix, subgraph } = settings;
    const builtIns = builtInSchema(settings);
    this.shared = new SharedTypes(builtIns, typePrefix);
    this.isSubgraph = subgraph;
    this.#builtIn = rootFieldsIn(builtIns);
    const fields = [...namesIn(this.#builtIn), ...(subgraph ? SUBGRAPH_FIELDS : [])];
    this.#own = new OwnFields(extension, this.shared, { fields, roles: [ADMIN_ROLE, ...Object.keys(roles)] });
    this.#fixedNames = new Set([...namesIn(this.#builtIn), ...namesIn(this.#own.roots)]);
    const types = [...this.shared.names, ...this.#own.typeNames, ...ROOT_TYPES, ...(subgraph ? SUBGRAPH_TYPES : [])];
    this.#reserved = {
      fields: [...fields, ...namesIn(this.#own.roots)],
      // Tables are named first, and prefixed afterwards.
      types: types.filter((name) => name.startsWith(typePrefix)).map((name) => name.slice(typePrefix.length)),
    };
    for (const { name } of expose) if (name) checkGivenName(name, this.#reserved);
    this.fixed = this.schemaWith({});
  }

  isFixedField(name: string): boolean {
    return this.#fixedNames.has(name);
  }

  /** The exposed tables that a role may use. */
  tablesFor(exposed: readonly ExposedTable[], access: Access): TypedTable[] {
    return typedTables(exposed, access, this.#reserved);
  }

  /** The fixed fields and the `added` ones. With `shownTo`, only those of the fixed fields that this role can use. */
  schemaWith(added: Partial<Record<keyof RootFields, readonly Fields[]>>, shownTo?: Access): GraphQLSchema {
    const kept = (fields: Fields, isShown: (name: string, access: Access) => boolean): Fields =>
      Object.fromEntries(Object.entries(fields).filter(([name]) => !shownTo || isShown(name, shownTo)));
    const rootOf = (operation: keyof RootFields): GraphQLObjectType | undefined => {
      const fields = {
        ...kept(this.#builtIn[operation], isOfUse),
        ...kept(this.#own.roots[operation], (name, { caller }) => this.#own.allows(name, caller.role)),
      };
      for (const more of added[operation] ?? []) Object.assign(fields, more);
      const isEmpty = Object.keys(fields).length === 0;
      if (isEmpty && operation !== 'query') return undefined;
      const { name, description } = catalogSchema().getRootType(operation) as GraphQLObjectType;
      return new GraphQLObjectType({ name, description, fields: isEmpty ? NO_QUERIES : fields });
    };
    return new GraphQLSchema({
      query: rootOf(OperationTypeNode.QUERY),
      mutation: rootOf(OperationTypeNode.MUTATION),
      subscription: rootOf(OperationTypeNode.SUBSCRIPTION),
      types: this.#own.implementations,
      // Checking a large schema takes longer than making it. The tests check what this makes.
      assumeValid: true,
    });
  }
}

/**
 * The fixed fields, and typed fields for what one role may use. A table's types are made when it is first named.
 *
 * A role is shown only the fixed fields that it can use. Its operations run on a schema that has the others too, so
 * that asking for one is refused and audited by the code that knows which permission is missing.
 */
export class RoleSchema {
  readonly #api: Api;
  readonly #access: Access;
  readonly #tables: readonly TypedTable[];
  readonly #byRootField: ReadonlyMap<string, TypedTable>;
  readonly #reads: TypedReads;
  readonly #types: TypeRegistry;
  readonly #parts = new Map<string, GraphQLSchema>();
  #listedTypes = 0;
  #whole: GraphQLSchema | undefined;
  #shown: GraphQLSchema | undefined;
  #sdl: string | undefined;

  constructor(api: Api, exposed: readonly ExposedTable[], access: Access) {
    const tables = api.tablesFor(exposed, access);
    this.#api = api;
    this.#access = access;
    this.#types = new TypeRegistry(api.shared);
    this.#reads = new TypedReads(tables);
    this.#tables = tables.filter((table) => table.exposed.isRoot);
    this.#byRootField = new Map(
      this.#tables.flatMap((table) => rootFieldNames(table.name).map((name) => [name, table])),
    );
  }

  /** What introspection describes. */
  shown(): GraphQLSchema {
    return (this.#shown ??= this.#schemaOf(this.#tables, this.#subgraphFields(), this.#access));
  }

  /** The same as text. A subgraph's has the directives that a composer needs. */
  sdl(): string {
    if (!this.#api.isSubgraph) return printSchema(this.shown());
    return (this.#sdl ??= subgraphSdl(
      this.#schemaOf(this.#tables, {}, this.#access),
      this.#types,
      entitiesAmong(this.#tables),
    ));
  }

  /** For any operation but introspection. */
  whole(): GraphQLSchema {
    if (this.#whole) return this.#whole;
    this.#parts.clear();
    return (this.#whole = this.#schemaOf(this.#tables, this.#subgraphFields()));
  }

  /** As much of the schema as an operation on these root fields can reach. Mistakes get the whole. */
  partFor(rootFields: readonly string[]): GraphQLSchema {
    if (this.#whole || this.#listedTypes > MAX_LISTED_TYPES) return this.whole();
    const typed = rootFields.filter((name) => !this.#api.isFixedField(name));
    if (!typed.every((name) => this.#byRootField.has(name))) return this.whole();
    const key = typed.join();
    let part = this.#parts.get(key);
    if (!part) {
      part = this.#schemaOf([...new Set(typed.map((name) => this.#byRootField.get(name) as TypedTable))]);
      this.#parts.set(key, part);
      this.#listedTypes += Object.keys(part.getTypeMap()).length;
    }
    return part;
  }

  #subgraphFields(): Fields {
    if (!this.#api.isSubgraph) return {};
    return subgraphFields(this.#types, entitiesAmong(this.#tables), this.#reads, () => this.sdl());
  }

  #schemaOf(tables: readonly TypedTable[], moreQueries: Fields = {}, shownTo?: Access): GraphQLSchema {
    const readable = tables.filter(({ permissions }) => permissions.includes('read'));
    const added = {
      query: [...readable.map((table) => queryFields(this.#types, table, this.#reads)), moreQueries],
      mutation: tables.map((table) => mutationFields(this.#types, table)),
      subscription: readable.map((table) => subscriptionFields(this.#types, table, this.#reads)),
    };
    return this.#api.schemaWith(added, shownTo);
  }
}

/** The root fields that a document's operations name, whatever their directives. None where it does not parse. */
export function rootFieldsOf(query: string): string[] {
  let document: DocumentNode;
  try {
    document = parse(query, { noLocation: true });
  } catch {
    return [];
  }
  const fragments = new Map<string, SelectionSetNode>();
  // A set's iterator also visits what is added on the way.
  const roots = new Set<SelectionSetNode | undefined>();
  for (const node of document.definitions) {
    if (node.kind === Kind.FRAGMENT_DEFINITION) fragments.set(node.name.value, node.selectionSet);
    if (node.kind === Kind.OPERATION_DEFINITION) roots.add(node.selectionSet);
  }
  const names = new Set<string>();
  for (const root of roots) {
    for (const node of root?.selections ?? []) {
      if (node.kind === Kind.FIELD) names.add(node.name.value);
      else roots.add(node.kind === Kind.FRAGMENT_SPREAD ? fragments.get(node.name.value) : node.selectionSet);
    }
  }
  names.delete('__typename');
  return [...names];
}
