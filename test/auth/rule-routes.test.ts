import { describe, expect, test } from 'vitest';
import { federating } from '../federation/setup.ts';
import { withMirrors } from '../mirrors/mirrored.ts';
import { collect } from '../support/client.ts';
import { column, useTarget } from '../support/targets.ts';
import { apiKey, codeOf, describeSecured, securedBigQuery } from './support.ts';

const claim = { claim: 'tenant' };
const sorted = (rows) => rows.map(({ id }) => Number(id)).sort((a, b) => a - b);
const ROUTES = {
  async 'a stream'(client, table, asOf) {
    const query = 'subscription($table: ID!, $asOf: Timestamp) { scan(table: $table, asOf: $asOf) { rows } }';
    const events = await collect(client.sse(query, { table, asOf }));
    return sorted(
      events.flatMap(({ data, errors }) => {
        if (errors) throw Object.assign(new Error(errors[0].message), errors[0].extensions);
        return data.scan.rows;
      }),
    );
  },
  async 'a download'(client, table, asOf) {
    const { downloadUrl } = await client.read({ table, asOf }, 'downloadUrl(format: NDJSON)');
    const response = await fetch(downloadUrl);
    expect(response.status).toBe(200);
    return sorted(
      (await response.text())
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line)),
    );
  },
};
const routes = Object.entries(ROUTES);
const orNone = (work) => work.catch((error) => (error.code === 'NOT_FOUND' ? [] : Promise.reject(error)));

/** The roles `tenant` and `auditor`. */
const ruled = (on, where, tenant) => ({
  roles: {
    tenant: { grants: [{ on, allow: ['read'], where }] },
    auditor: { grants: [{ on, allow: ['read', 'timeTravel'], where }] },
  },
  auth: { apiKeys: [apiKey('root', 'admin'), ...['tenant', 'auditor'].map((role) => apiKey(role, role, { tenant }))] },
});
const federated = (client, table) =>
  federating(client).select(
    `SELECT id FROM ${table
      .split('.')
      .map((part) => `"${part}"`)
      .join('.')}`,
  );

describe('a rule on _TABLE_SUFFIX', () => {
  const shard = (id) => [`orders_${id}`, { fields: [column('id', 'INT64')], rows: [{ id: String(id) }] }];
  const t = useTarget(() =>
    securedBigQuery(Object.fromEntries([7, 17].map(shard)), (project) => ({
      ...ruled(`${project}.data.orders_*`, { column: '_TABLE_SUFFIX', eq: claim }, '7'),
      mirrors: [7, 17].map((id) => ({ table: `${project}.data.orders_${id}` })),
    })),
  );
  const names = ['orders_*', 'orders_7', 'orders_1*', 'orders_17'];

  test.each(routes)("is measured from the grant's prefix in %s", async (_, idsIn) => {
    const seen = await Promise.all(names.map((name) => orNone(idsIn(t.as('tenant'), t.id(name)))));
    expect(seen).toEqual([[7], [7], [], []]);
  });

  test("opens the mirror of the caller's own shard, and no other", async () => {
    for (const id of [7, 17]) await withMirrors(t.admin).until('FRESH', t.id(`orders_${id}`));
    const { ask } = withMirrors(t.as('tenant'));
    expect(await ask({ table: t.id('orders_7') })).toMatchObject({ isMirrored: true, rows: [{ id: '7' }] });
    expect(await codeOf(ask({ table: t.id('orders_17') }))).toBe('NOT_FOUND');
  });

  test('lets no federated query through', async () => {
    expect(await federated(t.admin, t.id('orders_17'))).toEqual([{ id: '17' }]);
    for (const name of names)
      expect(await codeOf(federated(t.as('tenant'), t.id(name))), name).toMatch(/FORBIDDEN|NOT_FOUND/);
  });
});

const own = { column: 'tenant', eq: claim };
const rows = [
  { id: '1', tenant: 'a' },
  { id: '2', tenant: 'A' },
];

describe('a mirrored table with a case-insensitive column', () => {
  const fields = [column('id', 'INT64'), column('tenant', 'STRING', { collation: 'und:ci' })];
  const t = useTarget(() =>
    securedBigQuery({ orders: { fields, rows } }, (project) => ({
      ...ruled(`${project}.data`, own, 'a'),
      mirrors: [{ table: `${project}.data.orders` }],
    })),
  );

  test("gives a tenant their own rows, though the caller's own filter ignores case", async () => {
    await withMirrors(t.admin).until('FRESH');
    expect(sorted(await t.admin.rows({ table: t.id('orders'), where: { column: 'tenant', eq: 'a' } }))).toEqual([1, 2]);
    expect(sorted(await t.as('tenant').rows({ table: t.id('orders') }))).toEqual([1]);
  });

  test.each(routes)('needs timeTravel for asOf in %s', async (_, idsIn) => {
    const asOf = new Date().toISOString();
    expect(await codeOf(idsIn(t.as('tenant'), t.id('orders'), asOf))).toBe('FORBIDDEN');
    expect(await idsIn(t.as('auditor'), t.id('orders'), asOf)).toEqual([1]);
  });
});

describeSecured(
  'a rule on a case-insensitive column',
  {},
  (project) => ruled(`${project}.data`, own, 'a'),
  (t) => {
    test('compares exactly in streams and downloads, and lets no federated query through', async () => {
      const type = t.double ? "STRING COLLATE 'und:ci'" : 'VARCHAR COLLATE NOCASE';
      for (const sql of [
        `CREATE TABLE data.orders (id BIGINT, tenant ${type})`,
        "INSERT INTO data.orders (id, tenant) VALUES (1, 'a'), (2, 'A')",
      ])
        await t.admin.data(`mutation { execute(project: "${t.project}", sql: "${sql}") { id } }`);
      for (const [route, idsIn] of routes) expect(await idsIn(t.as('tenant'), t.id('orders')), route).toEqual([1]);
      expect(sorted(await federated(t.admin, t.id('orders')))).toEqual([1, 2]);
      expect(await codeOf(federated(t.as('tenant'), t.id('orders')))).toBe('FORBIDDEN');
    });
  },
);
