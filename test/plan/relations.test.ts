import { expect, test } from 'vitest';
import { selectGroups } from '../../src/plan/aggregate.ts';
import { columnsRead } from '../../src/plan/coverage.ts';
import { bindFilter } from '../../src/plan/filter.ts';
import { mapTableReads, plainTable, tablesOf } from '../../src/plan/inspect.ts';
import { allOf } from '../../src/plan/plan.ts';
import { bindLink, columnsOf, nest, relatedTo } from '../../src/plan/rows.ts';
import { describePlans, select } from './plan-target.ts';
import { customers, idsOf, items, orders, ordersOf, shop } from './shop.ts';

const COUNT = { as: 'n', function: 'COUNT' };
const byId = [{ column: 'id' }];

describePlans('Relations', shop, (target, isBigQuery) => {
  const toOrders = (parent = 'customers', on = { id: 'customer_id' }) =>
    bindLink(target.origins[parent], target.origins.orders, on);
  const nestOrders = (name, paths, { on = toOrders(), many = true, first, ...rest } = {}) =>
    nest(name, on, select(target.origins.orders, paths, { on, ...rest }), { many, first });
  const nestGroups = (name, request, options) =>
    nest(name, toOrders(), selectGroups(target.origins.orders, request, toOrders()), options);
  const withOrders = (how, where, on = toOrders()) => ({
    bound: relatedTo(target.origins.orders, on, how, where && bindFilter(where, columnsOf(target.origins.orders))),
  });
  const ofCustomers = (more) => select(target.origins.customers, ['id'], { orderBy: byId, ...more });

  function threeLevels(parent) {
    const on = bindLink(target.origins.orders, target.origins.items, { id: 'order_id' });
    const lines = nest(
      'lines',
      on,
      select(target.origins.items, ['id'], { on, where: { column: 'quantity', gt: 0 } }),
      { many: true },
    );
    const orderBy = [{ column: 'amount', direction: 'DESC' }];
    const top = nestOrders('top', ['amount'], { on: toOrders(parent), orderBy, first: 2, nested: [lines] });
    return select(target.origins[parent], ['address.city'], {
      nested: [top],
      orderBy: [{ column: 'name', direction: 'DESC' }],
    });
  }
  const expected = customers.toReversed().map((customer) => ({
    address: customer.address && { city: customer.address.city },
    top: ordersOf(customer)
      .toSorted((a, b) => b.amount - a.amount)
      .slice(0, 2)
      .map(({ id, amount }) => ({
        amount,
        lines: idsOf(items.filter((item) => item.order_id === id && item.quantity > 0)),
      })),
  }));

  test.each(['customers', 'unkeyed', 'viewed'])(
    'three levels under %s can be paged, counted and streamed',
    async (parent) => {
      const plan = threeLevels(parent);
      expect(await target.rows(plan, 4)).toEqual(expected.slice(0, 4));
      expect(await target.read(plan).count()).toBe(9);
      expect(await target.streamed(plan)).toEqual(expected);
      expect(await target.streamed(plan, { transport: 'STORAGE' })).toEqual(expected);
      // With no key, BigQuery's pages end with the stored window.
      expect(await target.walk(plan, isBigQuery && parent !== 'customers' ? 9 : 2)).toEqual(expected);
    },
  );

  test.runIf(isBigQuery)('three levels are one query, which reads only the columns in use', async () => {
    target.double.log.clear();
    await target.rows({ ...threeLevels('customers'), fields: threeLevels('customers').fields.slice(1) });
    expect(target.double.log.queries.map(({ columns }) => columns.map((name) => name.split('data.')[1]))).toEqual([
      [
        'customers.id',
        'customers.name',
        'items.id',
        'items.order_id',
        'items.quantity',
        'orders.amount',
        'orders.customer_id',
        'orders.id',
      ],
    ]);
  });

  test('aliases of one relation keep their own arguments', async () => {
    const open = nestOrders('open', ['id'], { where: { column: 'status', eq: 'open' } });
    const nested = [open, nestOrders('bare', [], { first: 1 }), nestOrders('none', ['id'], { first: 0 })];
    const shape = [
      { kind: 'field', key: 'open', name: 'open' },
      { kind: 'field', key: 'bare', name: 'bare', shape: [{ kind: 'text', key: '__typename', text: 'Order' }] },
      { kind: 'field', key: 'none', name: 'none' },
    ];
    expect(await target.rows(ofCustomers({ nested, shape }))).toEqual(
      customers.map((customer) => ({
        open: idsOf(ordersOf(customer).filter(({ status }) => status === 'open')),
        bare: ordersOf(customer).length > 0 ? [{ __typename: 'Order' }] : [],
        none: [],
      })),
    );
  });

  const sharing = (customer) =>
    orders.filter(({ region, tier }) => region !== null && region === customer.region && tier === customer.tier);

  test('a composite key matches on all of its parts, and a NULL part matches nothing', async () => {
    const on = toOrders('customers', { region: 'region', tier: 'tier' });
    expect(await target.rows(ofCustomers({ nested: [nestOrders('alike', ['id'], { on })] }))).toEqual(
      customers.map((customer) => ({ id: customer.id, alike: idsOf(sharing(customer)) })),
    );
    expect(await target.rows(ofCustomers({ where: withOrders('none', undefined, on) }))).toEqual([
      { id: '4' },
      { id: '8' },
    ]);
  });

  test('a to-one with several matches fails, naming the columns', async () => {
    const plan = ofCustomers({ nested: [nestOrders('one', ['id', 'tags'], { many: false })] });
    await expect(target.rows(plan)).rejects.toThrow(/orders has several rows with the same key \(customer/);
  });

  test('each parent has its own aggregate, also with no children', async () => {
    const nested = [
      nestGroups('all', { measures: [COUNT, { as: 'most', function: 'MAX', column: 'amount' }] }, { many: false }),
      nestGroups('idle', { measures: [COUNT], having: { column: 'n', eq: 0 } }, { many: true }),
      nestGroups(
        'tags',
        {
          unnest: 'tags',
          groupBy: [{ column: 'tags' }],
          measures: [COUNT],
          orderBy: [{ column: 'tags', direction: 'DESC' }],
        },
        { many: true, first: 1 },
      ),
    ];
    expect(await target.rows(ofCustomers({ nested }))).toEqual(
      customers.map((customer) => {
        const own = ordersOf(customer);
        const tagged = own.filter(({ tags }) => tags.includes('b')).length;
        return {
          id: customer.id,
          all: {
            n: String(own.length),
            most: own.length > 0 ? String(Math.max(...own.map(({ amount }) => amount))) : null,
          },
          idle: own.length > 0 ? [] : [{ n: '0' }],
          tags: tagged > 0 ? [{ tags: 'b', n: String(tagged) }] : [],
        };
      }),
    );
  });

  test.each([
    ['some', (own) => own.includes(true)],
    ['every', (own) => !own.includes(false)],
    ['none', (own) => !own.includes(true)],
  ])('%s filters parents, and its negation gives the rest', async (how, holds) => {
    const where = withOrders(how, { column: 'status', eq: how === 'every' ? 'paid' : 'open' });
    const passes = (customer) =>
      holds(ordersOf(customer).map(({ status }) => status === (how === 'every' ? 'paid' : 'open')));
    expect(await target.rows(ofCustomers({ where }))).toEqual(idsOf(customers.filter(passes)));
    expect(await target.rows(ofCustomers({ where: { not: where } }))).toEqual(
      idsOf(customers.filter((each) => !passes(each))),
    );
    const counted = selectGroups(target.origins.customers, { measures: [{ ...COUNT, where }] });
    expect(await target.rows(counted)).toEqual([{ n: String(customers.filter(passes).length) }]);
  });

  test('a condition added to every read of a table holds in nested rows, aggregates and filters', async () => {
    const nested = [nestOrders('own', ['id'], { first: 1 }), nestGroups('all', { measures: [COUNT] }, { many: false })];
    const plan = ofCustomers({ nested, where: withOrders('every', { column: 'tier', lt: 2 }) });
    const rule = bindFilter({ column: 'status', eq: 'open' }, columnsOf(target.origins.orders));
    const ruled = mapTableReads(plan, (read, { table }) =>
      table.ref.table === 'orders' ? { ...read, where: allOf(read.where, rule) } : read,
    );
    expect(await target.rows(JSON.parse(JSON.stringify(ruled)))).toEqual(
      customers.flatMap((customer) => {
        const seen = ordersOf(customer).filter(({ status }) => status === 'open');
        return seen.every(({ tier }) => tier < 2)
          ? [{ id: customer.id, own: idsOf(seen.slice(0, 1)), all: { n: String(seen.length) } }]
          : [];
      }),
    );
    expect(tablesOf(plan)).toHaveLength(4);
    expect(plainTable(ofCustomers({ where: withOrders('some') }))).toBeUndefined();
  });

  test('the columns read are known for each table, down to struct leaves', () => {
    const paths = ({ fieldPaths }) =>
      [...new Set(fieldPaths.map((fieldPath) => fieldPath.map(({ name }) => name).join('.')))].toSorted();
    expect(columnsRead(threeLevels('customers')).map((use) => [use.source.table.ref.table, ...paths(use)])).toEqual([
      ['customers', 'address.city', 'id', 'name'],
      ['orders', 'amount', 'customer_id', 'id'],
      ['items', 'id', 'order_id', 'quantity'],
    ]);
  });

  test('a relation needs columns of one type, in one project', () => {
    expect(() => toOrders('customers', { name: 'id' })).toThrow('cannot match name (STRING) with id (INT64)');
    expect(() => toOrders('customers', {})).toThrow('names no columns');
    const away = { source: { kind: 'sql', name: 'away', project: 'other', sql: '', params: [], fields: [] } };
    expect(() => bindLink(target.origins.customers, away, { id: 'id' })).toThrow('leaves its project');
  });
});
