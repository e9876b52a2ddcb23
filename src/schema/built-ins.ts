import { MapperKind, mapSchema } from '@graphql-tools/utils';
import { getNamedType, GraphQLSchema, isSpecifiedScalarType, type GraphQLNamedType } from 'graphql';
import type { Access, Permission } from '../auth/access.ts';
import { ADMIN_ROLE } from '../config/auth.ts';
import type { SchemaConfig } from '../config/schema.ts';
import { catalogSchema } from './index.ts';

// What a configuration and a role make of the catalog API.

export const ROOT_TYPES = ['Query', 'Mutation', 'Subscription'];

/** The types that lead into the catalog. */
const CATALOG_ENTRIES = ['Table', 'Job'];
/** Typed tables take these, or some of their fields. */
const SHARED_WITH_TABLES = ['Result', 'Batch', 'WriteResult', 'ReadOptions', 'GroupKey', 'Measure', 'Filter'];

/** A built-in type's name without `typePrefix`. Undefined for a table's type and for an application's. */
export function builtInName(type: GraphQLNamedType | undefined): string | undefined {
  return type?.extensions.builtIn as string | undefined;
}

/** A copy of the catalog API with prefixed types. Without `builtins` it has no roots, and only what tables need. */
export function builtInSchema({ builtins, typePrefix }: SchemaConfig): GraphQLSchema {
  const copy = mapSchema(catalogSchema(), {
    [MapperKind.TYPE](type) {
      if (isSpecifiedScalarType(type) || ROOT_TYPES.includes(type.name)) return type;
      const config = {
        ...type.toConfig(),
        name: typePrefix + type.name,
        extensions: { ...type.extensions, builtIn: type.name },
      };
      return new (type.constructor as new (config: object) => GraphQLNamedType)(config);
    },
  });
  if (builtins) return copy;
  const cut = mapSchema(copy, {
    [MapperKind.OBJECT_FIELD]: (field) =>
      CATALOG_ENTRIES.includes(builtInName(getNamedType(field.type)) ?? '') ? null : field,
  });
  return new GraphQLSchema({
    types: SHARED_WITH_TABLES.map((name) => cut.getType(typePrefix + name) as GraphQLNamedType),
  });
}

/** Each inner list is a set of permissions that is enough. */
type Needs = readonly (readonly Permission[])[];

const ANYONE: Needs = [[]];
const COPIES: Needs = [
  ['read', 'insert'],
  ['read', 'load'],
];
const HAS_JOBS: Needs = [['jobs'], ['sql'], ['load'], ['extract'], ...COPIES];

/** What a role must hold somewhere for a root field to be of use. One that is not listed is for admin. */
const NEEDS: Readonly<Record<string, Needs>> = {
  viewer: ANYONE,
  projects: ANYONE,
  project: ANYONE,
  dataset: ANYONE,
  table: ANYONE,
  scan: [['read']],
  aggregate: [['read']],
  tableChanged: [['read']],
  query: [['sql']],
  dryRun: [['sql']],
  federatedQuery: [['sql']],
  execute: [['sql']],
  job: HAS_JOBS,
  cancelJob: HAS_JOBS,
  insertRows: [['insert']],
  upsertRows: [['insert', 'update']],
  updateRows: [['update']],
  deleteRows: [['delete']],
  insertFrom: [['insert', 'sql']],
  copyTable: COPIES,
  load: [['load']],
  extract: [['extract']],
  createDataset: [['ddl']],
  alterDataset: [['ddl']],
  deleteDataset: [['ddl']],
  createTable: [['ddl']],
  createView: [['ddl', 'sql']],
  alterTable: [['ddl']],
  deleteTable: [['ddl']],
  clearCache: [['ddl']],
};

/** Decides only what a role is shown. Each request is authorised where it runs. */
export function isOfUse(rootField: string, access: Access): boolean {
  if (access.caller.role === ADMIN_ROLE) return true;
  return (NEEDS[rootField] ?? []).some((all) => all.every((permission) => access.grantedOn(permission).length > 0));
}
