import assert from 'node:assert/strict';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'csv-parse/sync';
import WebSocket from 'ws';
import { anyOf, byId, CUSTOMER_COUNT, LOCAL, ORDER_COUNT, ORDERS, ordersOf, randomBelow, REMOTE } from './data.ts';

const MIRRORED = `${REMOTE}.mirrored`;
const STREAM = 'subscription($table: ID!) { scan(table: $table, batchSize: 200) { rows last } }';

export const failure = ({ message, extensions }) => Object.assign(new Error(message), extensions);

async function stream(results) {
  const batches = [];
  for await (const { data, errors } of results) {
    if (errors) throw failure(errors[0]);
    batches.push(data.scan);
  }
  assert.equal(batches.at(-1).last, true);
  assert.deepEqual(byId(batches.flatMap(({ rows }) => rows)), ORDERS);
}

const linkTo = async (client, table, format) =>
  (await client.read({ table }, `downloadUrl(format: ${format})`)).downloadUrl;

async function download(client, table) {
  const format = anyOf(['CSV', 'NDJSON']);
  const broken = () => Promise.reject(Object.assign(new Error('The download broke off.'), { code: 'BROKEN_OFF' }));
  const response = await fetch(await linkTo(client, table, format)).catch(broken);
  if (!response.ok) throw failure((await response.json()).errors[0]);
  const text = await response.text().catch(broken);
  const rows = format === 'CSV' ? parse(text, { columns: true }) : JSON.parse(`[${text.trim().split('\n')}]`);
  assert.deepEqual(byId(rows), ORDERS);
}

/** Leaves a stream, a download or a WebSocket at some point, without a word. */
async function vanish(client, table) {
  const patienceMs = 1 + randomBelow(60);
  const subscription = { query: STREAM, variables: { table } };
  const way = anyOf(['events', 'download', 'socket']);
  if (way === 'socket') {
    const socket = new WebSocket(client.url.replace('http', 'ws'), 'graphql-transport-ws');
    await once(socket, 'open');
    socket.send(JSON.stringify({ type: 'connection_init' }));
    await once(socket, 'message');
    socket.send(JSON.stringify({ type: 'subscribe', id: '1', payload: subscription }));
    await sleep(patienceMs);
    return socket.terminate();
  }
  const link = way === 'download' && (await linkTo(client, table, anyOf(['CSV', 'PARQUET', 'ARROW'])));
  const signal = AbortSignal.timeout(patienceMs);
  const request = link
    ? fetch(link, { signal })
    : client.post(subscription, { signal, headers: { accept: 'text/event-stream' } });
  await Promise.allSettled([request, sleep(patienceMs)]);
}

async function aggregate(client, table) {
  const limit = 1 + randomBelow(CUSTOMER_COUNT);
  const { aggregate: result } = await client.data(`{ aggregate(table: "${table}",
    where: { column: "customer", lt: ${limit} }, groupBy: [{ column: "customer" }], orderBy: [{ column: "customer" }],
    measures: [{ as: "total", function: SUM, column: "id" }]) { rows } }`);
  const totalOf = (customer) => `${ordersOf(customer).reduce((sum, { id }) => sum + Number(id), 0)}`;
  const expected = Array.from({ length: limit }, (_, n) => ({ customer: `${n}`, total: totalOf(`${n}`) }));
  assert.deepEqual(result.rows, expected);
}

async function typed(client, prefix) {
  const id = `${randomBelow(CUSTOMER_COUNT)}`;
  const { found } = await client.data(`{ found: ${prefix}_customers(where: { id: { eq: "${id}" } }) {
    nodes { name orders(first: 100, orderBy: [{ id: ASC }]) { id customer note } } } }`);
  assert.deepEqual(found.nodes, [{ name: `customer ${id}`, orders: ordersOf(id) }]);
}

async function federated(client) {
  const id = `${randomBelow(CUSTOMER_COUNT)}`;
  const sql = `SELECT o.id, c.name FROM ${REMOTE}.orders o JOIN ${LOCAL}.customers c ON c.id = o.customer
    WHERE c.id = ${id} ORDER BY o.id`;
  const { federatedQuery } = await client.data('query($sql: String!) { federatedQuery(sql: $sql) { rows } }', { sql });
  const expected = ordersOf(id).map((order) => ({ id: order.id, name: `customer ${id}` }));
  assert.deepEqual(federatedQuery.rows, expected);
}

async function pages(client, table) {
  const from = randomBelow(ORDER_COUNT);
  const ordered = Math.random() < 0.5 ? { orderBy: [{ column: 'id' }] } : {};
  const walk = () => client.walk({ table, where: { column: 'id', gte: from }, first: 500, ...ordered });
  // A mirror's cursor ends with its copy, and each round makes a new one.
  const startsAgain = ({ code }) => code === 'CURSOR_EXPIRED' && table === MIRRORED;
  const rows = await walk().catch((error) => (startsAgain(error) ? walk() : Promise.reject(error)));
  assert.deepEqual(ordered.orderBy ? rows : byId(rows), ORDERS.slice(from));
}

/** Each reads something and checks all of the answer. */
export function readsOf(client) {
  const sources = { local: `${LOCAL}.orders`, remote: `${REMOTE}.orders`, mirror: MIRRORED };
  const reads = Object.entries(sources).flatMap(([source, table]) => [
    [`${source} pages`, () => pages(client, table)],
    [`${source} aggregate`, () => aggregate(client, table)],
    [`${source} SSE`, () => stream(client.sse(STREAM, { table }))],
    [`${source} WebSocket`, () => stream(client.ws(STREAM, { table }))],
    [`${source} download`, () => download(client, table)],
    [`${source} vanishing`, () => vanish(client, table)],
  ]);
  return {
    ...Object.fromEntries(reads),
    'local nested': () => typed(client, 'local'),
    'remote nested': () => typed(client, 'remote'),
    federated: () => federated(client),
  };
}
