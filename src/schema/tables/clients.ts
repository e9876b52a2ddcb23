import {
  getNamedType,
  getNullableType,
  isListType,
  isObjectType,
  isScalarType,
  isSpecifiedScalarType,
  type GraphQLObjectType,
  type GraphQLSchema,
} from 'graphql';
import { builtInName } from '../built-ins.ts';
import { CACHE_CODE, CACHE_DECLARATIONS } from './client-code.ts';
import type { CacheHints } from './registry.ts';

export const CLIENTS = ['apollo', 'urql', 'relay'] as const;
export type Client = (typeof CLIENTS)[number];

const NUMBER_OR_TEXT = 'string | number';
/** TypeScript types. Any other scalar is a string. */
const SCALAR_TYPES: Readonly<Record<string, readonly [input: string, output: string]>> = {
  Int64: [NUMBER_OR_TEXT, 'string'],
  Numeric: [NUMBER_OR_TEXT, 'string'],
  BigNumeric: [NUMBER_OR_TEXT, 'string'],
  Float64: [NUMBER_OR_TEXT, "number | 'NaN' | 'Infinity' | '-Infinity'"],
  Count: ['number', 'number'],
  JSON: ['unknown', 'unknown'],
  Value: ['unknown', 'unknown'],
  Rows: ['Record<string, unknown>[]', 'Record<string, unknown>[]'],
  File: ['File', 'never'],
};

/** A JavaScript module with the cache keys and scalar types of a schema, for one client library. */
export function clientModule(schema: GraphQLSchema, client: Client): string {
  const roots: unknown[] = [schema.getQueryType(), schema.getMutationType(), schema.getSubscriptionType()];
  const types = Object.values(schema.getTypeMap())
    .filter((type) => !type.name.startsWith('__') && !roots.includes(type))
    .toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const objects = types.filter(isObjectType);
  const scalars = types
    .filter((type) => isScalarType(type) && !isSpecifiedScalarType(type))
    .map((type) => {
      const { name } = type;
      const [input, output] = SCALAR_TYPES[builtInName(type) ?? name] ?? ['string', 'string'];
      return [name, client === 'relay' ? output : { input, output }] as const;
    });
  const scalarsHead =
    client === 'relay'
      ? "/** For the compiler's configuration. */\nexport const customScalarTypes"
      : '/** For the `scalars` setting of GraphQL Code Generator. */\nexport const scalars';
  const keyFields = literal(objects.map((type) => [type.name, hintsOf(type).key ?? null]));
  return [
    `// Written by \`gadwall schema --client ${client}\`.`,
    `${scalarsHead} = ${literal(scalars)};`,
    `/**\n * The fields that tell each type's objects apart.\n * @type {Record<string, string[] | null>}\n */\nexport const keyFields = ${keyFields};`,
    CACHE_CODE[client]({
      merged: objects.filter((type) => hintsOf(type).merges).map(({ name }) => name),
      listed: listedTypes(objects),
    }),
  ].join('\n\n');
}

/** The .d.ts file for `clientModule`. It is the same for every schema, so it never goes out of date with a table. */
export function clientDeclarations(client: Client): string {
  return [
    `// Written by \`gadwall schema --client ${client} --declarations\`.`,
    client === 'relay'
      ? 'export declare const customScalarTypes: Record<string, string>;'
      : 'export declare const scalars: Record<string, { input: string; output: string }>;',
    'export declare const keyFields: Record<string, string[] | null>;',
    CACHE_DECLARATIONS[client],
  ].join('\n');
}

function listedTypes(objects: readonly GraphQLObjectType[]): string[] {
  const items = objects
    .flatMap((object) => Object.values(object.getFields()))
    .filter(({ type }) => isListType(getNullableType(type)))
    .map(({ type }) => getNamedType(type));
  return [...new Set(items)].filter(isObjectType).map(({ name }) => name);
}

/** In the catalog API, and only there, an `id` is a key. */
function hintsOf(type: GraphQLObjectType): CacheHints {
  return (
    (type.extensions.cache as CacheHints | undefined) ?? {
      key: String(type.getFields().id?.type) === 'ID!' ? ['id'] : undefined,
    }
  );
}

function literal(entries: readonly (readonly [string, unknown])[]): string {
  return `{\n${entries.map(([name, value]) => `  ${name}: ${JSON.stringify(value)},\n`).join('')}}`;
}
