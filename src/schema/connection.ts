import type { ObjectRef } from '@pothos/core';
import type { Connection, PageInfo } from '../resolvers/connection.ts';
import { builder, type SchemaTypes } from './builder.ts';

type Ref<Shape> = ObjectRef<SchemaTypes, Shape>;

export const PageInfoType = builder.objectRef<PageInfo>('PageInfo').implement({
  description: 'Where a page lies in its whole result.',
  fields: (t) => ({
    hasNextPage: t.exposeBoolean('hasNextPage', { nullable: false, description: 'Whether more follows this page.' }),
    hasPreviousPage: t.exposeBoolean('hasPreviousPage', {
      nullable: false,
      description: 'Whether this page starts past the beginning.',
    }),
    startCursor: t.string({
      description: 'The cursor of the first item; null on an empty page.',
      resolve: (page) => page.startCursor(),
    }),
    endCursor: t.string({
      description: 'Pass this as `after` for the next page; null on an empty page.',
      resolve: (page) => page.endCursor(),
    }),
  }),
});

export const pageArgs = builder.args((t) => ({
  first: t.int({ description: 'How many to return: 100 unless given. Above the limit it is an error.' }),
  after: t.string({ description: 'A cursor from an earlier page of the same read.' }),
}));

export const listArgs = builder.args((t) => ({
  search: t.string({ description: 'Text that the name must hold, in any case.' }),
  ...pageArgs,
}));

/** A Relay connection of `node`. */
export function connectionOf<Node>(node: Ref<Node>): Ref<Connection<Node>> {
  const edge = builder.objectRef<{ connection: Connection<Node>; index: number }>(`${node.name}Edge`).implement({
    description: `One ${node.name} and its place in a listing.`,
    fields: (t) => ({
      cursor: t.string({
        nullable: false,
        description: 'Pass this as `after` to go on from here.',
        resolve: ({ connection, index }) => connection.cursorAt(index),
      }),
      node: t.field({
        type: node as Ref<unknown>,
        nullable: false,
        description: 'The item.',
        resolve: ({ connection, index }) => connection.nodes[index],
      }),
    }),
  });
  return builder.objectRef<Connection<Node>>(`${node.name}Connection`).implement({
    description: `One page of a listing of ${node.name} items.`,
    fields: (t) => ({
      nodes: t.field({
        type: [node as Ref<unknown>],
        nullable: false,
        description: "This page's items.",
        resolve: ({ nodes }) => nodes,
      }),
      edges: t.field({
        type: [edge],
        nullable: false,
        description: "This page's items, each with its cursor.",
        resolve: (connection) => connection.nodes.map((_, index) => ({ connection, index })),
      }),
      pageInfo: t.expose('pageInfo', { type: PageInfoType, nullable: false, description: 'How to go on.' }),
    }),
  });
}
