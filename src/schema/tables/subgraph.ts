import {
  GraphQLList,
  GraphQLObjectType,
  GraphQLScalarType,
  GraphQLString,
  GraphQLUnionType,
  Kind,
  parse,
  print,
  printSchema,
  visit,
  type ConstDirectiveNode,
  type GraphQLSchema,
  type ObjectTypeDefinitionNode,
} from 'graphql';
import { GadwallError } from '../../errors.ts';
import { entitiesResolver } from '../../resolvers/tables/entities.ts';
import type { TypedTable } from '../../resolvers/tables/model.ts';
import type { TypedReads } from '../../resolvers/tables/reads.ts';
import { ROOT_TYPES } from '../built-ins.ts';
import { literalValue } from '../scalars.ts';
import type { TypeRegistry } from './registry.ts';
import { keyFieldsOf, rowType } from './rows.ts';
import { listOf, required, type Fields } from './shared-types.ts';

// Apollo Federation 2, which joins GraphQL services. The folder `federation` is about SQL over several projects.

export const SUBGRAPH_FIELDS = ['_service', '_entities'];
export const SUBGRAPH_TYPES = ['_Service', '_Entity', '_Any'];

/** 2.4 is the first version that composes subscriptions. */
const LINK = 'extend schema @link(url: "https://specs.apollo.dev/federation/v2.4", import: ["@key", "@shareable"])';

const ANY = new GraphQLScalarType({ name: '_Any', parseValue: (value) => value, parseLiteral: literalValue });
const SERVICE = new GraphQLObjectType({ name: '_Service', fields: { sdl: { type: required(GraphQLString) } } });

/** Rows that a router can ask for by key alone. */
export function entitiesAmong(tables: readonly TypedTable[]): TypedTable[] {
  return tables.filter((table) => table.permissions.includes('read') && keyFieldsOf(table));
}

export function subgraphFields(
  types: TypeRegistry,
  entities: readonly TypedTable[],
  reads: TypedReads,
  sdl: () => string,
): Fields {
  const byType = new Map(entities.map((table) => [rowType(types, table), table]));
  return {
    _service: {
      type: required(SERVICE),
      resolve(_, __, { scope }) {
        if (scope.access.limits.introspection) return { sdl };
        throw new GadwallError('FORBIDDEN', 'Your role may not use introspection.');
      },
    },
    ...(entities.length > 0 && {
      _entities: {
        type: required(new GraphQLList(new GraphQLUnionType({ name: '_Entity', types: [...byType.keys()] }))),
        args: { representations: { type: required(listOf(ANY)) } },
        resolve: entitiesResolver(byType, reads),
      },
    }),
  };
}

/** What a composer needs. Every type but the roots is shareable, since another subgraph may have a PageInfo too. */
export function subgraphSdl(schema: GraphQLSchema, types: TypeRegistry, entities: readonly TypedTable[]): string {
  const keys = new Map(entities.map((table) => [rowType(types, table).name, keyFieldsOf(table)?.join(' ')]));
  const annotated = (node: ObjectTypeDefinitionNode): ObjectTypeDefinitionNode | undefined => {
    if (ROOT_TYPES.includes(node.name.value)) return undefined;
    const key = keys.get(node.name.value);
    return { ...node, directives: [...(key ? [directive('key', key)] : []), directive('shareable')] };
  };
  const document = visit(parse(printSchema(schema), { noLocation: true }), {
    ObjectTypeDefinition: { leave: annotated },
    // Composition does not know this directive. The subgraph still enforces it.
    Directive: ({ name }) => (name.value === 'oneOf' ? null : undefined),
  });
  return `${LINK}\n\n${print(document)}`;
}

function directive(name: string, fields?: string): ConstDirectiveNode {
  return {
    kind: Kind.DIRECTIVE,
    name: { kind: Kind.NAME, value: name },
    arguments: fields
      ? [
          {
            kind: Kind.ARGUMENT,
            name: { kind: Kind.NAME, value: 'fields' },
            value: { kind: Kind.STRING, value: fields },
          },
        ]
      : [],
  };
}
