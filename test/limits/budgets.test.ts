import { rmSync } from 'node:fs';
import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { collect } from '../support/client.ts';
import { startGateway, temporaryDirectory } from '../support/gateway.ts';
import { describeWithRedis, startRedis } from '../support/redis.ts';
import { as, billed, billingDouble, bytesLeft, gatewayWith, keysOf, MB, projectsOn, tally, times } from './support.ts';

let double;
beforeAll(async () => void (double = await billingDouble()));
afterAll(() => double.close());
beforeEach(() => {
  double.log.clear();
  double.settings.queryLatencyMs = 0;
});

const grants = [{ on: 'test-project', allow: ['read', 'sql'] }];
const TENANTS = {
  auth: {
    anonymous: 'guest',
    apiKeys: keysOf({
      ann: { role: 'tenant', claims: { tenant: 'a' } },
      amy: { role: 'tenant', claims: { tenant: 'a' } },
      bob: { role: 'tenant', claims: { tenant: 'b' } },
      nobody: { role: 'tenant' },
      sam: { role: 'staff' },
      sue: { role: 'staff' },
    }),
  },
  roles: {
    tenant: { bytesPerDay: '25MiB', budgetBy: { claim: 'tenant' }, grants },
    staff: { bytesPerDay: '15MiB', grants },
    guest: { bytesPerDay: '15MiB', grants },
  },
};
const STREAM = 'subscription { scan(table: "test-project.d.long", batchSize: 50000) { last } }';
const execute = (client, sql) =>
  client.data('mutation ($sql: String!) { execute(project: "test-project", sql: $sql) { id } }', { sql });

/** `store` gives the settings of an empty store, and `replicas` is how many gateways can share it. */
function budgetSuite(store, replicas) {
  const configOf = (bytesPerDay, more) => ({ ...store(), projects: projectsOn(double, { bytesPerDay }), ...more });
  const start = (bytesPerDay, more) => gatewayWith(configOf(bytesPerDay, more));

  test(`50 parallel queries on ${replicas} gateways bill the 10 that the budget covers`, async () => {
    double.settings.queryLatencyMs = 100;
    const config = configOf('100MiB');
    const gateways = await Promise.all(times(replicas, () => gatewayWith(config)));
    expect(await tally(times(50, (n) => billed(gateways[n % replicas])))).toEqual({ ok: 10, COST_LIMIT: 40 });
    expect(double.log.billedBytes).toBe(100 * MB);
  });

  test.each(['15GiB', '125MiB'])('12 panels with no reliable estimate all run on a budget of %s', async (budget) => {
    double.settings.queryLatencyMs = 30;
    const gateway = await start(budget);
    const before = await bytesLeft(gateway);
    expect(await tally(times(12, () => billed(gateway, 'external')))).toEqual({ ok: 12 });
    expect(before - (await bytesLeft(gateway))).toBe(120 * MB);
  });

  test('queries with no reliable estimate cannot overspend either', async () => {
    const gateway = await start('35MiB');
    expect(await tally(times(8, () => billed(gateway, 'external')))).toEqual({ ok: 3, COST_LIMIT: 5 });
    expect(double.log.billedBytes).toBe(30 * MB);
  });

  test('unknown usage keeps its reservation, and the next query is refused rather than left waiting', async () => {
    const gateway = await start('305MiB', { limits: { timeout: '20s' } });
    await billed(gateway, 'guardedLarge');
    await expect(billed(gateway)).rejects.toMatchObject({
      code: 'COST_LIMIT',
      bytesNeeded: 10 * MB,
      bytesLeft: 5 * MB,
    });
  });

  test.each([
    ['SELECT id FROM d.guarded', 10],
    ['SELECT id FROM d.guardedLarge', 300],
    ['SELECT id FROM d.guarded; SELECT id FROM d.guardedLarge', 310],
    ['DELETE d.guarded WHERE id = 2', 20],
  ])('the hidden bill of the job %s is charged at the size of its tables', async (sql, megabytes) => {
    const gateway = await start('100GiB', { projects: projectsOn(double, { bytesPerDay: '100GiB', writable: true }) });
    await execute(gateway, sql);
    expect(100 * 1024 - (await bytesLeft(gateway)) / MB).toBe(megabytes);
  });

  test('a hidden bill for a small part of a huge table is charged at under four times that part', async () => {
    double.addTable('d.guardedHuge', {
      fields: [
        { name: 'id', type: 'INT64' },
        { name: 'body', type: 'STRING' },
      ],
      rows: [{ id: '1', body: 'x'.repeat(8182) }],
      rowAccessPolicies: true,
      numBytes: 100 * 1024 * MB,
    });
    const gateway = await start('1TiB');
    await billed(gateway, 'guardedHuge');
    expect([double.log.billedBytes / MB, 2 ** 20 - (await bytesLeft(gateway)) / MB]).toEqual([100, 256]);
  });

  test.each([
    ['cap', { bytesPerDay: '1TiB' }, { maxBytesPerQuery: '500MiB' }],
    ['budget', { bytesPerDay: '500MiB' }, {}],
  ])('a script whose estimate is past the %s never starts', async (_, project, limits) => {
    const gateway = await start('1TiB', { projects: projectsOn(double, { ...project, writable: true }), limits });
    await expect(
      execute(gateway, 'SELECT id FROM d.long LIMIT 1; SELECT id FROM d.long LIMIT 2'),
    ).rejects.toMatchObject({
      code: 'COST_LIMIT',
      bytesNeeded: 800 * MB,
    });
    expect(double.log.queries).toEqual([]);
  });

  test('by default a tenant, or else a subject, may spend a tenth of the project, and admin all of it', async () => {
    const where = { and: [{ column: 'id', eq: { claim: 'tenant' } }] };
    const ruled = [{ on: 'test-project.d.small', allow: ['read'], where }];
    const config = configOf('200MiB', {
      cache: { results: false },
      auth: {
        apiKeys: keysOf({
          ann: { role: 'tenant', claims: { tenant: 1 } },
          amy: { role: 'manager', claims: { tenant: '1' } },
          bob: { role: 'tenant', claims: { tenant: 2 } },
          sam: { role: 'staff' },
          sue: { role: 'staff' },
          etl: { role: 'batch' },
          root: { role: 'admin' },
        }),
      },
      roles: {
        tenant: { grants: ruled },
        manager: { grants: ruled, bytesPerDay: '20MiB' },
        staff: { grants },
        batch: { grants, bytesPerDay: '30MiB' },
      },
    });
    const gateways = await Promise.all(times(replicas, () => gatewayWith(config)));
    const read = { table: 'test-project.d.small', orderBy: [{ column: 'id' }] };
    const allowed = {};
    for (const name of ['ann', 'amy', 'bob', 'sam', 'sue', 'etl', 'root'])
      allowed[name] = (await tally(times(4, (n) => as(gateways[n % replicas], name).rows(read)))).ok ?? 0;
    expect(allowed).toEqual({ ann: 2, amy: 0, bob: 2, sam: 2, sue: 2, etl: 3, root: 4 });
    expect((await as(gateways[0], 'sam').data('{ viewer { bytesPerDay bytesLeftToday } }')).viewer).toEqual({
      bytesPerDay: 20 * MB,
      bytesLeftToday: 0,
    });
  });

  test('spending survives a restart', async () => {
    const config = configOf('25MiB', { dataDir: temporaryDirectory() });
    for (const left of [15, 5]) {
      const gateway = await startGateway(config);
      await billed(gateway);
      expect(await bytesLeft(gateway)).toBe(left * MB);
      await gateway.stop();
    }
    rmSync(config.dataDir, { recursive: true });
  });

  test('a stream is charged what it scans, and what it paid ahead comes back', async () => {
    const gateway = await start('1GiB');
    expect((await collect(gateway.sse(STREAM))).at(-1).data.scan.last).toBe(true);
    await vi.waitFor(async () => expect((await bytesLeft(gateway)) / MB).toBeCloseTo(624, 1), 5000);
  });

  test('parallel streams stop near the budget', async () => {
    const gateway = await start('100MiB');
    const ends = await Promise.all(times(3, async () => (await collect(gateway.sse(STREAM))).at(-1)));
    expect(ends.map(({ errors }) => errors[0].extensions.code)).toEqual(times(3, () => 'COST_LIMIT'));
    expect(await bytesLeft(gateway)).toBe(0);
  });

  test('a shared scan is held to the budget after the field that began it has timed out', async () => {
    const gateway = await start('10MiB');
    await billed(gateway);
    const scan = 'scan(table: "test-project.d.long", first: 100000';
    await gateway.data('{ table(id: "test-project.d.long") { rowCount } }');
    double.settings.callLatencyMs = 300;
    const { errors } = await gateway
      .request(`{ a: ${scan}, options: { timeoutMs: 100 }) { rows } b: ${scan}) { rows } }`)
      .finally(() => (double.settings.callLatencyMs = 0));
    expect(errors.map(({ extensions }) => extensions.code)).toEqual(['TIMEOUT', 'COST_LIMIT']);
    expect(double.log.storageBytes).toBe(0);
  });

  test('with no budget left, a scan reads nothing', async () => {
    const gateway = await start('10MiB');
    await billed(gateway);
    await expect(gateway.rows({ table: 'test-project.d.long' })).rejects.toMatchObject({ code: 'COST_LIMIT' });
    expect(double.log.storageBytes).toBe(0);
  });

  test('a budget is shared by claim, or kept by subject, and all anonymous callers have one', async () => {
    const gateway = await start('1GiB', TENANTS);
    for (const name of ['ann', 'amy', 'bob', 'sam', 'sue']) await billed(as(gateway, name));
    await billed(gateway);
    const refusal = { code: 'COST_LIMIT', bytesNeeded: 10 * MB, bytesLeft: 5 * MB };
    for (const client of [as(gateway, 'ann'), as(gateway, 'sam'), gateway])
      await expect(billed(client)).rejects.toMatchObject(refusal);
    expect((await as(gateway, 'bob').data('{ viewer { bytesPerDay bytesLeftToday limits } }')).viewer).toMatchObject({
      bytesPerDay: 25 * MB,
      bytesLeftToday: 15 * MB,
      limits: { maxDepth: 24, requestsPerMinute: 60_000 },
    });
    await expect(billed(as(gateway, 'nobody'))).rejects.toMatchObject({ code: 'FORBIDDEN' });
    expect(double.log.billedBytes).toBe(60 * MB);
  });

  test("a tenant learns nothing of what is left of the project's budget", async () => {
    const gateway = await start('17MiB', TENANTS);
    await billed(as(gateway, 'ann'));
    const error = await billed(as(gateway, 'bob')).catch((failure) => failure);
    expect([error.code, error.bytesNeeded, error.bytesLeft]).toEqual(['COST_LIMIT', 10 * MB, undefined]);
    expect(error.message).not.toContain('7 MiB');
    expect(await bytesLeft(as(gateway, 'bob'))).toBe(25 * MB);
  });
}

describe('budgets on the embedded store', () => budgetSuite(() => ({}), 1));

describeWithRedis('budgets in Redis', () => {
  let redis;
  let prefixes = 0;
  beforeAll(async () => void (redis = await startRedis()));
  afterAll(() => redis.stop());
  const store = () => ({
    server: { secret: 'a secret for every replica' },
    redis: { url: redis.url, keyPrefix: `${prefixes++}:` },
  });
  budgetSuite(store, 2);
});
