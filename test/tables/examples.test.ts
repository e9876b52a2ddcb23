import { expect, onTestFinished, test } from 'vitest';
import { collect } from '../support/client.ts';
import { startGateway } from '../support/gateway.ts';

test("GraphiQL's examples name only what their role may read, and run as that role", async () => {
  const settings = {
    projects: { local: { engine: 'duckdb', demo: true } },
    expose: [{ project: 'local' }],
    auth: { anonymous: 'guest' },
    roles: { guest: { grants: [{ on: 'local.shop.orders', allow: ['read'], columns: ['id', 'country'] }] } },
  };
  const gateway = await startGateway(settings);
  onTestFinished(gateway.stop);
  const page = await (await fetch(gateway.url, { headers: { accept: 'text/html' } })).text();
  const { defaultTabs: tabs } = JSON.parse(/^ *(\{"title":"Gadwall".*),$/m.exec(page)[1]);

  expect(tabs.map(({ query }) => /^(?:query|subscription) (\w+)/m.exec(query)[1])).toEqual([
    'Browse',
    'Typed',
    'Aggregate',
    'Scan',
    'Stream',
  ]);
  for (const { query } of tabs) {
    expect(query).not.toMatch(/status|amount|customer/);
    expect((await collect(gateway.sse(query))).flatMap(({ errors }) => errors ?? [])).toEqual([]);
  }
}, 60_000);
