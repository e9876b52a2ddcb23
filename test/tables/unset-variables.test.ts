import { expect, test } from 'vitest';
import { collect } from '../support/client.ts';
import { describeTyped, exposeShop, shopTables } from './shop.ts';

const UNSET = '{ eq: $unset }';

describeTyped(
  'a variable that is not supplied',
  shopTables(),
  (project, mark) => ({
    expose: [
      ...exposeShop(project),
      {
        name: 'later',
        project,
        sql: `SELECT id FROM data.orders WHERE id > ${mark}id`,
        params: { id: { type: 'INT64', default: 0 } },
      },
    ],
  }),
  (t) => {
    const counted = async (field) =>
      (await t.data(`query($unset: String) { a: ${field} { totalCount } }`)).a.totalCount;

    test.each([
      [`orders(where: { status: ${UNSET} })`, 36],
      ['orders(where: { status: { contains: $unset, ignoreCase: true } })', 36],
      ['orders(where: { status: { eq: "paid", neq: $unset } })', 15],
      [`orders(where: { or: [{ tenant: ${UNSET} }, { status: { eq: "paid" } }] })`, 15],
      [`orders(where: { or: [{ tenant: ${UNSET} }], not: { status: ${UNSET} } })`, 36],
      [`orders(where: { or: [], status: ${UNSET} })`, 0],
      [`orders(where: { customer: { name: ${UNSET} } })`, 36],
      [`customers(where: { orders: { none: { status: ${UNSET} } } })`, 12],
      [`customers(where: { orders: { none: {} }, name: ${UNSET} })`, 1],
      [`customers(where: { tags: { any: ${UNSET} }, address: { city: ${UNSET} } })`, 12],
      [`orders_aggregate(groupBy: [{ column: status }], having: { count: {}, min: { tenant: ${UNSET} } })`, 4],
    ])('drops its condition from %s', async (field, count) => {
      expect(await counted(field)).toBe(count);
    });

    test('drops its item from orderBy', async () => {
      const { customers, orders_aggregate } = await t.data(`query($unset: Sort) {
        customers(orderBy: [{ name: $unset }, { address: { city: $unset } }, { id: DESC }], first: 1) { nodes { id } }
        orders_aggregate(groupBy: [{ column: status }], first: 1,
          orderBy: [{ count: $unset }, { sum: { amount: $unset } }, { key: { status: DESC } }]) { nodes { key { status } } } }`);
      expect([customers.nodes, orders_aggregate.nodes]).toEqual([[{ id: '12' }], [{ key: { status: 'void' } }]]);
    });

    test.each([
      ['query($status: String)', 'orders(where: { status: { eq: $status } }) { totalCount }'],
      ['query($status: OrdersFilter = {})', 'orders(where: $status) { totalCount }'],
      ['query($status: String)', 'customers { nodes { orders(where: { status: { eq: $status } }) { id } } }'],
      ['query($status: String)', 'orders_aggregate(having: { min: { tenant: { eq: $status } } }) { totalCount }'],
      ['query($status: Int64)', 'later(id: $status) { totalCount }'],
      ['query($status: Filter)', 'scan(table: "ORDERS", where: $status) { downloadUrl(format: CSV) }'],
      ['query($status: String)', 'scan(table: "ORDERS", rowRestriction: $status) { rows }'],
      [
        'query($status: Filter)',
        'aggregate(table: "ORDERS", measures: [{ as: "n", function: COUNT, where: $status }]) { rows }',
      ],
      [
        'query($status: Value)',
        'query(project: "any", sql: "SELECT 1", params: [{ name: "q", type: INT64, value: $status }]) { rows }',
      ],
      ['subscription($status: String)', 'orders_stream(where: { status: { eq: $status } }) { nodes { id } }'],
    ])('is taken for misspelt beside one that is not declared, in %s { %s }', async (head, field) => {
      const query = `${head} { ${field.replace('ORDERS', t.id('orders'))} }`;
      const error = { message: expect.stringMatching(/"staus".*\$status/), extensions: { code: 'BAD_INPUT' } };
      for (const transport of ['sse', 'ws'])
        expect(await collect(t[transport](query, { staus: 'paid' }))).toMatchObject([{ errors: [error] }]);
    });

    test('allows an undeclared one where every condition is set', async () => {
      const query = `query($status: String, $least: Int64 = 0, $after: String) {
        orders(where: { status: { eq: $status }, id: { gt: $least } }, after: $after) { totalCount } }`;
      expect(await t.data(query, { status: 'paid', theme: 'dark' })).toEqual({ orders: { totalCount: 15 } });
    });

    test('stops a write, as does any other empty test', async () => {
      const remove = (where) =>
        t.data('mutation($where: OrdersWriteFilter!) { delete_orders(where: $where) { affectedRows } }', { where });
      await expect(
        t.data(
          `mutation($unset: String) { delete_orders(where: { id: { gt: 0 }, status: ${UNSET} }) { affectedRows } }`,
        ),
      ).rejects.toThrow('$unset, which was not supplied');
      for (const empty of [{ status: {} }, { status: { ignoreCase: true } }, { not: { status: {} } }, { and: [{}] }])
        await expect(remove({ id: { gt: 0 }, ...empty })).rejects.toThrow('has no operator');
      expect(await t.data('{ orders { totalCount } }')).toEqual({ orders: { totalCount: 36 } });
    });
  },
);
