import { expect, onTestFinished, test } from 'vitest';
import { startDouble } from '../support/double/index.ts';
import { projectOn, startGateway } from '../support/gateway.ts';
import { column } from '../support/targets.ts';
import { as, BIGQUERY, describeTyped, exposeShop, fieldNames, keysFor, shopTables } from './shop.ts';

const tables = shopTables();
const where = { column: 'tenant', eq: { claim: 'tenant' } };
const configOf = (project, sigil) => ({
  expose: [
    ...exposeShop(project),
    {
      name: 'totals',
      project,
      sql: `SELECT status, COUNT(*) AS n FROM data.orders WHERE tenant = ${sigil}tenant AND id > ${sigil}above GROUP BY status`,
      params: { tenant: { type: 'STRING', claim: 'tenant' }, above: { type: 'INT64', default: 0 } },
    },
    { name: 'names', project, sql: 'SELECT tenant, name FROM data.customers' },
  ],
  auth: keysFor({
    acme: { role: 'tenant', claims: { tenant: 'acme' } },
    zeta: { role: 'tenant', claims: { tenant: 'zeta' } },
    nobody: { role: 'tenant' },
    clerk: { role: 'clerk' },
  }),
  roles: {
    tenant: {
      grants: [
        { on: `${project}.data.customers`, allow: ['read'], columns: ['id', 'name', 'address.city'], where },
        { on: `${project}.data.orders`, allow: ['read'], where },
        { on: 'totals', allow: ['read'] },
        { on: 'names', allow: ['read'], columns: ['name'], where },
      ],
    },
    clerk: {
      grants: [
        { on: `${project}.data.customers`, allow: ['read'] },
        { on: `${project}.data.orders`, allow: ['read'], columns: ['id', 'status'] },
        { on: `${project}.data.items`, allow: ['insert'] },
      ],
    },
  },
});
const ownRows = (table, tenant) => tables[table].rows.filter((row) => row.tenant === tenant);

describeTyped('typed tables under roles', tables, configOf, (t) => {
  test.each(['acme', 'zeta'])('%s meets only its own rows, at every level', async (tenant) => {
    const [customers, orders] = [ownRows('customers', tenant), ownRows('orders', tenant)];
    const data = await as(t, tenant).data(`{
      customers(orderBy: [{ id: ASC }]) { nodes { id orders { id } orders_aggregate { count } } }
      orders(orderBy: [{ id: ASC }]) { nodes { customer { id } } }
      foreign: customers(where: { orders: { some: { tenant: { neq: "${tenant}" } } } }) { totalCount } }`);
    expect(data.customers.nodes).toEqual(
      customers.map(({ id }) => {
        const own = orders.filter((order) => order.customer_id === id).map((order) => ({ id: order.id }));
        return { id, orders: own, orders_aggregate: [{ count: own.length }] };
      }),
    );
    expect(data.orders.nodes.map(({ customer }) => customer?.id)).toEqual(
      orders.map((order) => customers.find(({ id }) => id === order.customer_id)?.id),
    );
    expect(data.foreign.totalCount).toBe(0);
  });

  test('a schema holds only what its role may use', async () => {
    const [tenant, clerk] = [as(t, 'acme'), as(t, 'clerk')];
    expect(await fieldNames(tenant, 'Customers')).toEqual(['id', 'name', 'address', 'orders', 'orders_aggregate']);
    expect(await fieldNames(tenant, 'Customers_address')).toEqual(['city']);
    expect(await fieldNames(tenant, 'Orders')).not.toContain('items');
    expect(await fieldNames(tenant, 'Items')).toBeNull();
    expect(await fieldNames(tenant, 'Mutation')).toBeNull();
    expect((await fieldNames(clerk, 'Mutation')).filter((name) => name.includes('_'))).toEqual(['insert_items']);
    expect(await fieldNames(clerk, 'Query')).not.toContain('items');
  });

  test('a relation that would tell a hidden column is not offered, either way', async () => {
    expect(await fieldNames(as(t, 'clerk'), 'Orders')).toEqual(['id', 'status']);
    expect(await fieldNames(as(t, 'clerk'), 'CustomersFilter')).not.toContain('orders');
  });

  test("an operator's SELECT takes arguments, and claims that no argument can replace", async () => {
    const query = 'query($above: Int64) { totals_aggregate(above: $above) { nodes { sum { n } } } }';
    const sum = async (key, above) => (await as(t, key).data(query, { above })).totals_aggregate.nodes[0].sum.n;
    expect([await sum('acme'), await sum('acme', 35), await sum('zeta', 35)]).toEqual(['18', null, '1']);
    await expect(sum('nobody')).rejects.toMatchObject({ code: 'FORBIDDEN' });
    await expect(as(t, 'acme').data('{ totals(tenant: "zeta") { totalCount } }')).rejects.toThrow('Unknown argument');
  });

  test("rules hold on an operator's SELECT", async () => {
    const { names } = await as(t, 'zeta').data('{ names { nodes { name } } }');
    expect(names.nodes.map(({ name }) => name).toSorted()).toEqual(
      ownRows('customers', 'zeta')
        .map(({ name }) => name)
        .toSorted(),
    );
    expect(await fieldNames(as(t, 'zeta'), 'Names')).toEqual(['name']);
  });
});

test('a role without raw SQL gets top pages and item revenue from an events export', async () => {
  const repeated = (name, fields) => column(name, 'STRUCT', { mode: 'REPEATED', fields });
  const value = column('value', 'STRUCT', { fields: [column('string_value', 'STRING'), column('int_value', 'INT64')] });
  const fields = [
    column('event_name', 'STRING'),
    repeated('event_params', [column('key', 'STRING'), value]),
    repeated('items', [column('item_name', 'STRING'), column('item_revenue', 'FLOAT64')]),
  ];
  const view = (page) => ({
    event_name: 'page_view',
    event_params: [
      { key: 'page_title', value: { string_value: 'Shop' } },
      { key: 'page_location', value: { string_value: page } },
    ],
  });
  const purchase = (...items) => ({
    event_name: 'purchase',
    items: items.map(([item_name, item_revenue]) => ({ item_name, item_revenue })),
  });
  const double = await startDouble();
  double.addTable('ga.events_20240101', { fields, rows: [view('/old'), purchase(['hat', 100])] });
  double.addTable('ga.events_20240102', { fields, rows: [view('/a'), view('/b'), purchase(['hat', 5], ['mug', 2.5])] });
  double.addTable('ga.events_20240103', { fields, rows: [view('/b'), purchase(['hat', 1])] });
  const gateway = await startGateway({
    projects: { [BIGQUERY]: projectOn(double) },
    expose: [{ table: `${BIGQUERY}.ga.events_*` }],
    auth: keysFor({ analyst: { role: 'analyst' } }),
    roles: { analyst: { grants: [{ on: `${BIGQUERY}.ga`, allow: ['read'] }] } },
  });
  onTestFinished(() => gateway.stop().then(double.close));

  const { pages, revenue } = await as(gateway, 'analyst').data(`{
    pages: ga_events_aggregate(unnest: event_params, groupBy: [{ column: event_params_value_string_value }], orderBy: [{ count: DESC }],
      where: { _TABLE_SUFFIX: { gte: "20240102" }, event_name: { eq: "page_view" }, event_params: { any: { key: { eq: "page_location" } } } }) {
      nodes { key { page: event_params_value_string_value } count } }
    revenue: ga_events_aggregate(unnest: items, groupBy: [{ column: items_item_name }], where: { _TABLE_SUFFIX: { gte: "20240102" } }) {
      nodes { key { item: items_item_name } sum { revenue: items_item_revenue } } } }`);
  expect(pages.nodes).toEqual([
    { key: { page: '/b' }, count: 2 },
    { key: { page: '/a' }, count: 1 },
  ]);
  expect(revenue.nodes).toEqual([
    { key: { item: 'hat' }, sum: { revenue: 6 } },
    { key: { item: 'mug' }, sum: { revenue: 2.5 } },
  ]);
  const { ga_events } = await as(gateway, 'analyst').data(
    '{ ga_events(first: 1, orderBy: [{ _TABLE_SUFFIX: DESC }]) { nodes { _TABLE_SUFFIX } } }',
  );
  expect(ga_events.nodes).toEqual([{ _TABLE_SUFFIX: '20240103' }]);
});
