import { GraphQLObjectType, GraphQLSchema, Kind, parse, type DocumentNode, type SelectionSetNode } from 'graphql';
import type { Access } from '../../auth/access.ts';
import type { ExposeConfig } from '../../config/expose.ts';
import type { ExposedTable, TypedTable } from '../../resolvers/tables/model.ts';
import { rootFieldNames } from '../../resolvers/tables/names.ts';
import { TypedReads } from '../../resolvers/tables/reads.ts';
import { checkGivenName, typedTables, type BuiltIn } from '../../resolvers/tables/role-view.ts';
import { catalogSchema } from '../index.ts';
import { TypeRegistry } from './registry.ts';
import { mutationFields, queryFields, subscriptionFields } from './roots.ts';
import { SharedTypes, type Fields } from './shared-types.ts';

// Plain graphql-js types: a schema is made again for each role and each change, and may hold thousands of tables.

/** Once a role's parts list this many types together, its whole schema is cheaper than more of them. */
const MAX_LISTED_TYPES = 100_000;

let shared: SharedTypes | undefined;

function sharedTypes(): SharedTypes {
  return (shared ??= new SharedTypes(catalogSchema()));
}

function catalogRoots(): GraphQLObjectType[] {
  const catalog = catalogSchema();
  return [catalog.getQueryType(), catalog.getMutationType(), catalog.getSubscriptionType()] as GraphQLObjectType[];
}

export function isCatalogField(name: string): boolean {
  return catalogRoots().some((root) => name in root.getFields());
}

function builtIn(): BuiltIn {
  return { fields: catalogRoots().flatMap((root) => Object.keys(root.getFields())), types: sharedTypes().names };
}

export function checkExposedNames(entries: ExposeConfig): void {
  for (const { name } of entries) if (name) checkGivenName(name, builtIn());
}

/** The exposed tables that a role may use. */
export function tablesFor(exposed: readonly ExposedTable[], access: Access): TypedTable[] {
  return typedTables(exposed, access, builtIn());
}

/** The catalog API, and typed fields for what one role may use. A table's types are made when it is first named. */
export class RoleSchema {
  readonly #tables: readonly TypedTable[];
  readonly #byRootField: ReadonlyMap<string, TypedTable>;
  readonly #reads: TypedReads;
  readonly #types = new TypeRegistry(sharedTypes());
  readonly #parts = new Map<string, GraphQLSchema>();
  #listedTypes = 0;
  #whole: GraphQLSchema | undefined;

  constructor(exposed: readonly ExposedTable[], access: Access) {
    const tables = tablesFor(exposed, access);
    this.#reads = new TypedReads(tables);
    this.#tables = tables.filter((table) => table.exposed.isRoot);
    this.#byRootField = new Map(
      this.#tables.flatMap((table) => rootFieldNames(table.name).map((name) => [name, table])),
    );
  }

  whole(): GraphQLSchema {
    if (this.#whole) return this.#whole;
    this.#parts.clear();
    return (this.#whole = this.#schemaOf(this.#tables));
  }

  /** As much of the schema as an operation on these root fields can reach. Introspection and mistakes get the whole. */
  partFor(rootFields: readonly string[]): GraphQLSchema {
    if (this.#whole || this.#listedTypes > MAX_LISTED_TYPES) return this.whole();
    const typed = rootFields.filter((name) => !isCatalogField(name));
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

  #schemaOf(tables: readonly TypedTable[]): GraphQLSchema {
    if (tables.length === 0) return catalogSchema();
    const readable = tables.filter(({ permissions }) => permissions.includes('read'));
    const added: Fields[][] = [
      readable.map((table) => queryFields(this.#types, table, this.#reads)),
      tables.map((table) => mutationFields(this.#types, table)),
      readable.map((table) => subscriptionFields(this.#types, table, this.#reads)),
    ];
    const [query, mutation, subscription] = catalogRoots().map((root, index) => {
      const config = root.toConfig();
      for (const fields of added[index] ?? []) Object.assign(config.fields, fields);
      return new GraphQLObjectType(config);
    });
    // Checking a large schema takes longer than making it. The tests check what this makes.
    return new GraphQLSchema({ query, mutation, subscription, assumeValid: true });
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
