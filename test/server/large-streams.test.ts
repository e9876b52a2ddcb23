import { beforeAll, expect, test } from 'vitest';
import { startGateway } from '../support/gateway.ts';

// Enough to fill the socket many times, so that the stream ends only if every 'drain' is noticed.
const ROWS = 200_000;
const SQL = `SELECT i, md5(i::VARCHAR) AS text FROM range(${ROWS}) t(i)`;

let gateway;
beforeAll(async () => {
  gateway = await startGateway({ projects: { local: { engine: 'duckdb' } } });
  return gateway.stop;
});

test.each([
  ['sse', 500],
  ['sse', 10_000],
  ['ws', 10_000],
])('a large stream by %s, in batches of %i, flows to its end', async (transport, batchSize) => {
  const stream = `subscription { query(project: "local", sql: "${SQL}", batchSize: ${batchSize}) { rows } }`;
  let count = 0;
  for await (const { data } of gateway[transport](stream)) count += data.query.rows.length;
  expect(count).toBe(ROWS);
});
