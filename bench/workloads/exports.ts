import assert from 'node:assert/strict';
import { createReadStream, createWriteStream, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { RecordBatchReader } from 'apache-arrow';
import { figure, inTurns, LONG_ROUNDS } from '../support/measure.ts';
import { startServer } from '../support/processes.ts';
import { ORDER_FIELDS, ORDERS, shopStore, startShop, withDuckDb } from '../support/shop.ts';
import { agreedStreams, describeTransfer, downloadOrders, fetchFile, timedTransfer } from '../support/transfer.ts';

const ROW_HASH = `hash(id::BIGINT, customer_id::BIGINT, status, country, amount::DECIMAL(12, 2), quantity::BIGINT,
  discount::DOUBLE, created_at::TIMESTAMPTZ, note)`;

const PEERS = { rows: 'plain Yoga over DuckDB', copy: "DuckDB's COPY to a file" };

const readBy = (reader) => (path) =>
  withDuckDb(async (duckDb) => {
    const sql = `SELECT count(*)::INTEGER AS rows, sum(${ROW_HASH}) AS hash FROM ${reader}('${path}')`;
    return (await duckDb.runAndReadAll(sql)).getRowObjects()[0];
  });

/** The count, and one whole row in every thousand. */
async function readArrow(path) {
  const found = { rows: 0, sample: {} };
  for await (const batch of await RecordBatchReader.from(createReadStream(path))) {
    found.rows += batch.numRows;
    const { scale } = batch.getChild('amount').type;
    batch
      .getChild('id')
      .toArray()
      .forEach((id, index) => {
        if (id % 1000n !== 0n) return;
        const row = batch.get(index).toJSON();
        found.sample[id] = { ...row, amount: (BigInt(String(row.amount)) * 100n) / 10n ** BigInt(scale) };
      });
  }
  return found;
}

const stream = (workload, ours, theirs) => ({
  workload,
  ways: ['rows'],
  agreed: ({ gadwall, peer }) =>
    agreedStreams(
      [
        { ...gadwall, query: `subscription { batch: ${ours} }` },
        { ...peer, query: `subscription { batch: ${theirs} }` },
      ],
      ORDERS,
    ),
});

const download = (format, ways, read) => ({
  workload: `as a download, ${format}`,
  ways,
  async agreed({ gadwall, peer, directory }) {
    const sides = [
      { ...gadwall, open: () => downloadOrders(gadwall.url, format) },
      ...ways.map((way) => ({ ...peer, open: () => fetchFile(new URL(`/download/${way}/${format}`, peer.url)) })),
    ];
    const path = join(directory, 'download');
    for (const side of sides) {
      await pipeline(await side.open(), createWriteStream(path));
      Object.assign(side, { bytes: statSync(path).size, content: await read(path) });
      rmSync(path);
    }
    assert.equal(sides[0].content.rows, ORDERS);
    for (const { content } of sides) assert.deepEqual(content, sides[0].content);
    return sides;
  },
});

export const rows = {
  sse: stream('by SSE, untyped', 'scan(table: "local.shop.orders") { rows }', 'orders { rows }'),
  'sse-typed': stream(
    'by SSE, typed',
    `shop_orders_stream { rows: nodes { ${ORDER_FIELDS} } }`,
    `typedOrders { rows { ${ORDER_FIELDS} } }`,
  ),
  csv: download('CSV', ['rows', 'copy'], readBy('read_csv')),
  ndjson: download('NDJSON', ['rows', 'copy'], readBy('read_ndjson')),
  parquet: download('PARQUET', ['copy'], readBy('read_parquet')),
  arrow: download('ARROW', ['rows'], readArrow),
};

/** All the orders to one client, beside plain Yoga over DuckDB. */
export default async function exportRows({ directory, report, running, eachRow }) {
  const gadwall = await running(startShop(directory));
  const peer = await running(startServer('yoga-duckdb', await shopStore(), JSON.stringify({ directory })));
  await eachRow(async ({ workload, ways, agreed }) => {
    const [ours, ...theirs] = await inTurns(await agreed({ gadwall, peer, directory }), LONG_ROUNDS, timedTransfer);
    for (const [index, way] of ways.entries()) {
      report({
        workload: `2 million rows ${workload}`,
        gadwall: describeTransfer(ours),
        peer: `${PEERS[way]}: ${describeTransfer(theirs[index])}`,
        result: `${figure(theirs[index].seconds / ours.seconds)}x`,
        goal: '4x',
      });
    }
  });
}
