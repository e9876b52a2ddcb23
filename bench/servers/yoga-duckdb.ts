// The peer that most people would write first: plain Yoga resolvers that return DuckDB's row objects.
// Streams send them in batches. Downloads are in duckdb-downloads.ts.
import { createServer } from 'node:http';
import { DuckDBInstance } from '@duckdb/node-api';
import { inBatches } from './batches.ts';
import { sendDownload } from './duckdb-downloads.ts';

const [store, settings = '{}'] = process.argv.slice(2);
const { isCached, directory } = JSON.parse(settings);
const { createSchema, createYoga, useResponseCache } = await import(
  isCached ? '../peers/cached-yoga.js' : 'graphql-yoga'
);
const instance = await DuckDBInstance.create(store, {
  access_mode: 'READ_ONLY',
  autoinstall_known_extensions: 'false',
});
const idle = [await instance.connect()];
await idle[0].run(`SET GLOBAL TimeZone = 'UTC'`);

async function connected(work) {
  const connection = idle.pop() ?? (await instance.connect());
  try {
    return await work(connection);
  } finally {
    idle.push(connection);
  }
}

const rows = (sql, values) =>
  connected(async (connection) => (await connection.runAndReadAll(sql, values)).getRowObjectsJson());

async function* allOrders() {
  const connection = await instance.connect();
  try {
    yield* (await connection.stream('SELECT * FROM shop.orders')).yieldRowObjectJson();
  } finally {
    connection.closeSync();
  }
}

const stream = { subscribe: () => inBatches(allOrders()), resolve: (batch) => ({ rows: batch }) };
const schema = createSchema({
  typeDefs: `
    scalar JSON
    type Order { id: String!, customer_id: String!, status: String!, country: String!, amount: String!, quantity: String!, discount: Float, created_at: String!, note: String }
    type Batch { rows: JSON! }
    type TypedBatch { rows: [Order!]! }
    type Query {
      orders(after: Int!, first: Int!): [Order!]!
      range(after: Int!, upTo: Int!): [Order!]!
    }
    type Subscription { orders: Batch!, typedOrders: TypedBatch! }`,
  resolvers: {
    Query: {
      orders: (_, { after, first }) =>
        rows('SELECT * FROM shop.orders WHERE id > $1 ORDER BY id LIMIT $2', [after, first]),
      range: (_, { after, upTo }) => rows('SELECT * FROM shop.orders WHERE id > $1 AND id <= $2', [after, upTo]),
    },
    Subscription: { orders: stream, typedOrders: stream },
  },
});

const yoga = createYoga({
  schema,
  logging: false,
  plugins: isCached ? [useResponseCache({ session: () => null })] : [],
});
const server = createServer((request, response) => {
  if (!request.url.startsWith('/download/')) return yoga(request, response);
  return connected((connection) => sendDownload(connection, request.url.split('/').slice(2), response, directory));
}).listen(0, '127.0.0.1', () => {
  console.log(JSON.stringify({ url: `http://127.0.0.1:${server.address().port}/graphql` }));
});
