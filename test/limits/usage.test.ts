import { rmSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { apiKey, codeOf, secured, withCallers } from '../auth/support.ts';
import { startDouble } from '../support/double/index.ts';
import { projectOn, startGateway, temporaryDirectory } from '../support/gateway.ts';
import { describeWithRedis, startRedis } from '../support/redis.ts';

const COUNTS = 'bytesBilled jobs reads localReads';
const sum = (table, name) =>
  `query ${name} { aggregate(table: "${table}", measures: [{ as: "n", function: MAX, column: "tenant" }]) { rows } }`;
const [REMOTE, LOCAL] = [sum('test-project.app.events', 'Remote'), sum('local.app.events', 'Local')];

async function setUp() {
  const double = await startDouble();
  onTestFinished(double.close);
  double.addTable('app.events', {
    fields: [{ name: 'tenant', type: 'STRING' }],
    rows: [{ tenant: 'Acme' }, { tenant: 'b' }],
  });
  const where = { column: 'tenant', eq: { claim: 'tenant' } };
  const grants = ['test-project', 'local'].map((on) => ({ on, allow: ['read'], where }));
  const apiKeys = [
    apiKey('ann', 'tenant', { tenant: 'Acme' }),
    apiKey('al', 'tenant', { tenant: 'Acme' }),
    apiKey('bo', 'tenant', { tenant: 'b' }),
  ];
  const projects = { local: { engine: 'duckdb' }, 'test-project': projectOn(double) };
  const start = async (more) =>
    withCallers(await startGateway({ projects, ...secured({ tenant: { grants } }, { apiKeys }), ...more }));
  return { double, start };
}

test('usage counts bills, jobs and local reads by tenant, role and operation, and survives a restart', async () => {
  const { double, start } = await setUp();
  const dataDir = temporaryDirectory();
  onTestFinished(() => rmSync(dataDir, { recursive: true, force: true }));
  const first = await start({ dataDir });
  await first.admin.data(`mutation SetUp {
    execute(project: "local", sql: "CREATE SCHEMA app; CREATE TABLE app.events AS SELECT 'b' AS tenant") { id } }`);
  for (const [caller, query] of [
    ['ann', REMOTE],
    ['al', REMOTE],
    ['bo', REMOTE],
    ['bo', LOCAL],
  ])
    await first.as(caller).data(query);
  await first.stop();

  const gateway = await start({ dataDir });
  onTestFinished(gateway.stop);
  await gateway.as('bo').data(LOCAL);
  const billedTo = (tenant) => double.log.queries.filter(({ labels }) => labels.gadwall_tenant === tenant);
  const remote = (tenant) => {
    const jobs = billedTo(tenant.toLowerCase());
    const bytesBilled = jobs.reduce((total, job) => total + job.billedBytes, 0);
    return {
      tenant,
      role: 'tenant',
      operation: 'Remote',
      bytesBilled,
      jobs: jobs.length,
      reads: jobs.length,
      localReads: 0,
    };
  };
  const { usage } = await gateway.admin.data(
    `{ usage(groupBy: [TENANT, ROLE, OPERATION]) { tenant role operation ${COUNTS} } }`,
  );
  expect([billedTo('acme').length, billedTo('b').length]).toEqual([2, 1]);
  expect(usage).toEqual([
    remote('Acme'),
    remote('b'),
    { tenant: 'b', role: 'tenant', operation: 'Local', bytesBilled: 0, jobs: 0, reads: 2, localReads: 2 },
    { tenant: null, role: 'admin', operation: 'SetUp', bytesBilled: 0, jobs: 1, reads: 0, localReads: 0 },
  ]);
  expect(
    await gateway.admin.data('{ all: usage(groupBy: []) { day bytesBilled } old: usage(to: "2020-01-01") { day } }'),
  ).toEqual({
    all: [{ day: null, bytesBilled: double.log.billedBytes }],
    old: [],
  });
  expect((await gateway.admin.data('{ usage(groupBy: [DAY]) { day } }')).usage[0].day).toMatch(/^\d{4}-\d\d-\d\d$/);
  expect(await codeOf(gateway.admin.data('{ usage(from: "yesterday") { day } }'))).toBe('BAD_INPUT');
  expect(await codeOf(gateway.as('bo').data('{ usage { day } }'))).toBe('FORBIDDEN');
});

test('a caller who names each operation anew does not grow the ledger without end', async () => {
  const gateway = await startGateway();
  onTestFinished(gateway.stop);
  for (let index = 0; index < 205; index++)
    await gateway.data(`query Q${index} { query(project: "local", sql: "SELECT 1") { rows } }`);
  const { usage } = await gateway.data('{ usage(groupBy: [OPERATION]) { operation reads } }');
  expect([usage.length, usage[0]]).toEqual([201, { operation: '(other)', reads: 5 }]);
});

describeWithRedis('usage', () => {
  test('adds up all replicas', async () => {
    const [{ double, start }, redis] = await Promise.all([setUp(), startRedis()]);
    onTestFinished(redis.stop);
    const shared = { server: { secret: 's'.repeat(16) }, redis: { url: redis.url } };
    const [one, other] = [await start(shared), await start(shared)];
    onTestFinished(other.stop);
    await one.as('ann').data(REMOTE);
    await one.stop();
    await other.as('al').data(REMOTE);
    expect((await other.admin.data(`{ usage(groupBy: [TENANT]) { tenant ${COUNTS} } }`)).usage).toEqual([
      { tenant: 'Acme', bytesBilled: double.log.billedBytes, jobs: 2, reads: 2, localReads: 0 },
    ]);
  });
});
