import { rmSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { pino } from 'pino';
import { parseConfig } from '../../src/config.ts';
import { openScope } from '../../src/execution/scope.ts';
import { exampleTabs } from '../../src/server/example-tabs.ts';
import { startServices } from '../../src/services.ts';
import { collect } from '../support/client.ts';
import { startGateway, temporaryDirectory } from '../support/gateway.ts';

test("GraphiQL's examples name only what their role may read, and run as that role", async () => {
  const settings = {
    dataDir: temporaryDirectory(),
    projects: { local: { engine: 'duckdb', demo: true } },
    expose: [{ project: 'local' }],
    auth: { anonymous: 'guest' },
    roles: { guest: { grants: [{ on: 'local.shop.orders', allow: ['read'], columns: ['id', 'country'] }] } },
  };
  const services = await startServices(parseConfig(settings), pino({ level: 'silent' }));
  const tabs = await exampleTabs(openScope(services, { role: 'guest', claims: {} }, services.stopping)).finally(
    services.close,
  );
  const gateway = await startGateway(settings);
  onTestFinished(() => gateway.stop().then(() => rmSync(settings.dataDir, { recursive: true })));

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
