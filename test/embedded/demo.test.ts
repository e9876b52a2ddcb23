import { rmSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { generateShop } from '../../src/connectors/embedded/demo.ts';
import { withStore } from '../support/embedded-store.ts';
import { startGateway, temporaryDirectory } from '../support/gateway.ts';

test('a demo that has only the shop keeps it as it is, and gains the events', async () => {
  const dataDir = temporaryDirectory();
  await withStore(dataDir, (database) => generateShop(database, 'local', 40));
  const gateway = await startGateway({ dataDir, projects: { local: { engine: 'duckdb', demo: true } } });
  onTestFinished(() => gateway.stop().then(() => rmSync(dataDir, { recursive: true })));
  const sql = `SELECT (SELECT count(*) FROM shop.orders) AS orders, count(*) AS events, count(DISTINCT tenant) AS tenants
    FROM web.events JOIN web.users USING (tenant) WHERE user_id = id`;
  expect(await gateway.rows({ project: 'local', sql })).toEqual([{ orders: '40', events: '52175', tenants: '3' }]);
});
