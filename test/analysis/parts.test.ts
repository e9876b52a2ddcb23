import { afterEach, describe, expect, test, vi } from 'vitest';
import { startDouble } from '../support/double/index.ts';
import { projectOn, startGateway } from '../support/gateway.ts';
import { bigQueryTarget, column, embeddedTarget, useTarget } from '../support/targets.ts';
import { as, keysFor } from '../tables/shop.ts';
import { ask, walk } from './client.ts';

const pair = { mode: 'REPEATED', fields: [column('key', 'STRING'), column('value', 'STRING')] };
const params = (page) => [
  { key: 'source', value: 'mail' },
  ...(page
    ? [
        { key: 'page', value: page },
        { key: 'page', value: 'again' },
      ]
    : []),
];
const sale = (id, tenant, day, country, buyer, amount, props, page) => ({
  id,
  tenant,
  ts: `2024-03-0${day}T12:00:00Z`,
  country,
  buyer,
  amount,
  cost: '1',
  props,
  params: params(page),
});
const tables = {
  sales: {
    fields: [
      column('id', 'INT64'),
      column('tenant', 'STRING'),
      column('ts', 'TIMESTAMP'),
      column('country', 'STRING'),
      column('buyer', 'INT64'),
      column('amount', 'NUMERIC'),
      column('cost', 'NUMERIC'),
      column('props', 'JSON'),
      column('params', 'STRUCT', pair),
    ],
    rows: [
      sale('1', 'acme', 1, 'DE', '1', '10', { plan: 'pro', seats: 3, items: [{ price: 1.5 }] }, 'home'),
      sale('2', 'acme', 3, 'DE', '1', '20', { plan: 'pro', seats: '4', items: '[1]' }, 'cart'),
      sale('3', 'acme', 3, 'US', '2', '40', { plan: { nested: 1 }, seats: 2.5 }, 'home'),
      sale('4', 'acme', 5, null, '3', '5', null),
      sale('5', 'zeta', 1, 'FR', '3', '1000', { plan: 'free', seats: 'many' }, 'home'),
    ],
  },
  buyers: {
    fields: [column('id', 'INT64'), column('tenant', 'STRING'), column('tier', 'STRING'), column('credit', 'INT64')],
    rows: [
      ['1', 'acme', 'gold', '100'],
      ['2', 'acme', 'gold', '100'],
      ['3', 'zeta', 'secret', '7'],
      ['4', 'acme', 'free', '1'],
    ].map(([id, tenant, tier, credit]) => ({ id, tenant, tier, credit })),
  },
};
const own = { column: 'tenant', eq: { claim: 'tenant' } };
const configOf = (project) => ({
  cache: { results: false },
  expose: [
    {
      table: `${project}.data.sales`,
      name: 'sales',
      key: ['id'],
      relations: {
        customer: { table: `${project}.data.buyers`, on: { buyer: 'id' } },
        colleague: { table: `${project}.data.buyers`, on: { tenant: 'tenant' } },
      },
      measures: {
        revenue: { function: 'SUM', column: 'amount', description: 'What was paid.' },
        orders: { function: 'COUNT' },
        basket: { formula: 'revenue / orders' },
        spent: { function: 'SUM', column: 'cost' },
      },
    },
    {
      table: `${project}.data.buyers`,
      name: 'buyers',
      key: ['id'],
      relations: { sales: { table: `${project}.data.sales`, on: { id: 'buyer' }, many: true } },
    },
  ],
  auth: keysFor({
    boss: { role: 'admin' },
    acme: { role: 'tenant', claims: { tenant: 'acme' } },
    clerk: { role: 'clerk' },
  }),
  roles: {
    tenant: {
      grants: ['sales', 'buyers'].map((name) => ({ on: `${project}.data.${name}`, allow: ['read'], where: own })),
    },
    clerk: {
      grants: [{ on: `${project}.data.sales`, allow: ['read'], columns: ['country', 'amount', 'basket', 'spent'] }],
    },
  },
});

const n = { as: 'n', function: 'COUNT' };
const revenue = { as: 'revenue', function: 'SUM', column: 'amount' };
const day = { column: 'ts', bucket: 'DAY' };
const country = { column: 'country' };
const march = { column: 'ts', gte: '2024-03-03', lt: '2024-03-06' };
const values = (rows) => rows.map((row) => Object.values(row));
afterEach(() => vi.useRealTimers());

describe.each([
  ['the embedded engine', () => embeddedTarget(tables, configOf('local'))],
  ['the BigQuery double', () => bigQueryTarget(tables, configOf('test-project'))],
])('on %s', (_, start) => {
  const t = useTarget(start);
  const rowsFor = async (who, args) => values((await ask(as(t, who), t.id('sales'), args)).rows);
  const rows = (args) => rowsFor('boss', args);
  const nodes = async (who, field) => Object.values(await as(t, who).data(`{ ${field} }`))[0].nodes;

  test("a window, a shift, a total and the rest hold only the tenant's rows, also from before the filter", async () => {
    const measures = [
      revenue,
      { ...revenue, as: 'week', window: { last: 7 } },
      { ...revenue, as: 'before', shift: { by: 2, unit: 'DAY' } },
    ];
    const found = await rowsFor('acme', { where: march, groupBy: [{ ...day, fill: true }], measures, totals: true });
    expect(found.map((row) => row.slice(1))).toEqual([
      ['60', '70', '10', []],
      [null, '70', null, []],
      ['5', '75', '60', []],
      ['65', '65', '70', ['ts']],
    ]);
    expect(
      await rowsFor('acme', { groupBy: [{ ...country, top: { first: 1, by: 'revenue' } }], measures: [revenue] }),
    ).toEqual([
      ['US', '40', []],
      [null, '35', ['country']],
    ]);
  });

  test("a relation has the related table's rule, and counts each related row once", async () => {
    const measures = [revenue, { as: 'credit', function: 'SUM', column: 'customer.credit' }];
    expect(await rowsFor('acme', { groupBy: [{ column: 'customer.tier' }], measures })).toEqual([
      [null, '5', null],
      ['gold', '70', '200'],
    ]);
    expect(await rows({ where: { column: 'customer.tier', eq: 'secret' }, measures })).toEqual([['1005', '7']]);
  });

  test('a to-one relation that finds several rows fails, unless the filter leaves those out', async () => {
    const request = { groupBy: [{ column: 'colleague.tier' }], measures: [n] };
    await expect(rows(request)).rejects.toThrow(/several rows with the same key \(tenant\)/);
    expect(await rows({ ...request, where: { column: 'id', eq: 5 } })).toEqual([['secret', '1']]);
  });

  test('rows can be ordered, and paged, by a column of a relation under its rule', async () => {
    const ids = [];
    for (let after = null, more = true; more;) {
      const query = `query($after: String) { sales(orderBy: [{ customer: { tier: DESC } }, { amount: DESC }], first: 3, after: $after) {
        nodes { id customer { tier } } pageInfo { hasNextPage endCursor } } }`;
      const { sales } = await as(t, 'acme').data(query, { after });
      ids.push(...sales.nodes.map(({ id, customer }) => [id, customer?.tier]));
      ({ endCursor: after, hasNextPage: more } = sales.pageInfo);
    }
    expect(ids).toEqual([
      ['3', 'gold'],
      ['2', 'gold'],
      ['1', 'gold'],
      ['4', undefined],
    ]);
  });

  test('subtotals follow their groups in the order of a measure, on every page', async () => {
    const request = {
      groupBy: [{ column: 'tenant' }, country],
      measures: [revenue],
      totals: true,
      orderBy: [{ column: 'revenue', direction: 'DESC' }],
    };
    expect(values(await walk(as(t, 'boss'), t.id('sales'), { ...request, first: 2 }))).toEqual([
      ['zeta', 'FR', '1000', []],
      ['zeta', null, '1000', ['country']],
      ['acme', 'US', '40', []],
      ['acme', 'DE', '30', []],
      ['acme', null, '5', []],
      ['acme', null, '75', ['country']],
      [null, null, '1075', ['tenant', 'country']],
    ]);
    const { totalCount, downloadUrl } = await ask(
      as(t, 'boss'),
      t.id('sales'),
      request,
      'totalCount downloadUrl(format: CSV)',
    );
    expect(totalCount).toBe(7);
    expect((await (await fetch(downloadUrl)).text()).split(/\r?\n/)[0]).toMatch(/tenant,country,revenue,totalOf$/);
  });

  test('a formula has the types and the digits of BigQuery', async () => {
    const formulas = [
      'revenue / 3',
      '-revenue * 0.000000001 / 2',
      'n / 2',
      'n * 2 - 1',
      'n * 1.5',
      'revenue / (n - 5)',
      '(revenue + 0.5) * revenue',
      '`a b` + 1',
      'revenue * 1e20 / 7e21',
    ];
    const measures = [
      revenue,
      n,
      { ...n, as: 'a b' },
      ...formulas.map((formula, index) => ({ as: `f${index}`, formula })),
    ];
    expect((await rows({ measures }))[0].slice(3)).toEqual([
      '358.333333333',
      '-0.000000538',
      2.5,
      '9',
      7.5,
      null,
      '1156162.5',
      '6',
      '15.357142857',
    ]);
  });

  test('paths go on into JSON, and a value of another type is NULL', async () => {
    const seats = (type) => ({ as: type, function: 'SUM', column: 'props.seats', type });
    const measures = [
      seats('INT64'),
      seats('NUMERIC'),
      { as: 'price', function: 'MAX', column: 'props.items[0].price', type: 'FLOAT64' },
    ];
    expect(await rows({ groupBy: [{ column: 'props.plan' }], measures })).toEqual([
      [null, null, '2.5', null],
      ['free', null, null, null],
      ['pro', '7', '7', 1.5],
    ]);
    // Text that looks like an array is text, and an array is no value.
    expect(await rows({ groupBy: [{ column: 'props.items' }], measures: [n] })).toEqual([
      [null, '4'],
      ['[1]', '1'],
    ]);
    const where = { column: 'props.seats', type: 'INT64', gt: 3 };
    expect((await as(t, 'boss').read({ table: t.id('sales'), columns: ['id'], where }, 'rows')).rows).toEqual([
      { id: '2' },
    ]);
  });

  test('a scan selects values inside JSON, and is ordered and paged by them', async () => {
    const scan = { table: t.id('sales'), columns: ['props.plan', 'id'], first: 2 };
    const orderBy = [{ column: 'props.seats', type: 'NUMERIC', direction: 'DESC' }, { column: 'id' }];
    expect(await as(t, 'acme').walk({ ...scan, orderBy })).toEqual([
      { 'props.plan': 'pro', id: '2' },
      { 'props.plan': 'pro', id: '1' },
      { 'props.plan': null, id: '3' },
      { 'props.plan': null, id: '4' },
    ]);
    const where = { column: 'amount', gt: '30' };
    const asText = { columns: ['props.seats'], orderBy: [{ column: 'props.seats' }], first: 1 };
    expect(await as(t, 'boss').walk({ ...scan, where, ...asText })).toEqual([
      { 'props.seats': '2.5' },
      { 'props.seats': 'many' },
    ]);
    for (const hidden of [{ columns: ['props.plan'] }, { columns: ['country'], orderBy: [{ column: 'props.plan' }] }])
      await expect(as(t, 'clerk').read({ ...scan, ...hidden }, 'rows')).rejects.toThrow(/has no column/);
    await expect(as(t, 'boss').read({ ...scan, orderBy: [{ column: 'id', type: 'INT64' }] }, 'rows')).rejects.toThrow(
      /takes no type/,
    );
  });

  test('several elements of one list stand in one question', async () => {
    const of = (key) => ({ column: 'params.value', element: { column: 'key', eq: key }, as: key });
    expect(await rows({ groupBy: [of('source'), of('page')], measures: [n] })).toEqual([
      ['mail', null, '1'],
      ['mail', 'cart', '1'],
      ['mail', 'home', '3'],
    ]);
  });

  test('elements that are unnested can be joined and totalled', async () => {
    const request = {
      unnest: 'params',
      where: { column: 'key', eq: 'page' },
      groupBy: [{ column: 'customer.tier' }],
      measures: [n],
      totals: true,
    };
    expect(await rows(request)).toEqual([
      ['gold', '6', []],
      ['secret', '2', []],
      [null, '8', ['tier']],
    ]);
  });

  test("bins are filled between the filter's bounds", async () => {
    const request = {
      where: { column: 'amount', gte: -1, lt: 30 },
      groupBy: [{ column: 'amount', bin: 7.5, fill: true }],
      measures: [n],
    };
    expect(await rows(request)).toEqual([
      ['-7.5', '0'],
      ['0', '1'],
      ['7.5', '1'],
      ['15', '1'],
      ['22.5', '0'],
    ]);
  });

  test('within takes whole days in its zone, follows the clock, and gives a shift its period', async () => {
    const where = { column: 'ts', within: { last: 2, unit: 'DAY', timeZone: 'Pacific/Auckland' } };
    const measures = [revenue, { ...revenue, as: 'before', shift: { by: 2, unit: 'DAY' } }];
    const nested = 'buyers(first: 1) { nodes { sales(where: { ts: { within: { last: 1, unit: DAY } } }) { id } } }';
    vi.useFakeTimers({ toFake: ['Date'], now: Date.parse('2024-03-03T11:00:00Z'), shouldAdvanceTime: true });
    expect(await rows({ where, measures })).toEqual([['60', '1010']]);
    expect(await nodes('boss', nested)).toEqual([{ sales: [{ id: '2' }] }]);
    vi.setSystemTime(Date.parse('2024-03-05T10:59:00Z'));
    expect(await rows({ where, measures })).toEqual([['60', '1010']]);
    expect(await nodes('boss', nested)).toEqual([{ sales: [] }]);
    vi.setSystemTime(Date.parse('2024-03-05T11:00:00Z'));
    expect(await rows({ where, measures })).toEqual([['5', '60']]);
  });

  test('the typed API has each part', async () => {
    const field = `sales_aggregate(
      where: { props: { at: [{ path: "seats", numeric: { gt: 0 } }] } }, totals: true
      groupBy: [{ column: customer_tier, top: { first: 1, by: { formula: "revenue" } } }, { column: ts, bucket: DAY, fill: true }]
      measures: [{ as: "all", formula: "revenue", across: [ts] }, { as: "share", formula: "revenue / all" }]
      having: { value: [{ of: "share", numeric: { lt: 1 } }] }, orderBy: [{ key: { ts: DESC } }]
    ) { nodes { key { customer_tier } totalOf restOf measures { basket orders } week: countDistinct(window: { last: 7 }) { buyer } value(of: "share") { numeric } } }`;
    const row = (basket, orders, buyer, numeric) => ({
      key: { customer_tier: 'gold' },
      totalOf: [],
      restOf: [],
      measures: { basket, orders },
      week: { buyer },
      value: { numeric },
    });
    expect(await nodes('acme', field)).toEqual([row('30', 2, 2, '0.857142857'), row('10', 1, 1, '0.142857143')]);
    const inner = `sales_aggregate(first: 1, orderBy: [{ value: { of: "weekday", sort: DESC } }], groupBy: [{ column: ts, part: DAYOFWEEK, as: "weekday" },
      { column: props, path: "plan", as: "plan" }, { column: params_value, element: { params: { key: { eq: "page" } } } }]) {
      nodes { weekday: value(of: "weekday") { int } plan: value(of: "plan") { string } key { params_value } totalOf } }`;
    expect(await nodes('acme', inner)).toEqual([
      { weekday: { int: 6 }, plan: { string: 'pro' }, key: { params_value: 'home' }, totalOf: null },
    ]);
    await expect(nodes('acme', inner.replace('{ int }', '{ date }'))).rejects.toThrow(
      '"weekday" is INT64, so it has no date.',
    );
  });

  test('groups inside a row have formulas, windows and totals for each parent', async () => {
    const field = `buyers { nodes { all: sales_aggregate { measures { basket orders } }
      days: sales_aggregate(groupBy: [{ column: ts, bucket: DAY, fill: false }], totals: true) { sum(window: { cumulative: true }) { amount } } } }`;
    const found = (await nodes('acme', field)).map(({ all, days }) => [
      all[0].measures,
      days.map(({ sum }) => sum.amount),
    ]);
    expect(found).toEqual([
      [{ basket: '15', orders: 2 }, ['10', '30', '30']],
      [{ basket: '40', orders: 1 }, ['40', '40']],
      [{ basket: null, orders: 0 }, []],
    ]);
  });

  test('a column rule grants a named measure by its name, and never one of a hidden column', async () => {
    const { __type: type } = await as(t, 'clerk').data('{ __type(name: "SalesMeasures") { fields { name } } }');
    expect(type.fields).toEqual([{ name: 'basket' }]);
    expect(await rowsFor('clerk', { measures: [{ as: 'b', named: 'basket' }] })).toEqual([['215']]);
    for (const named of ['revenue', 'spent'])
      await expect(rowsFor('clerk', { measures: [{ as: 'm', named }] })).rejects.toThrow(/which is not a measure/);
    for (const path of ['props.plan', 'customer.tier'])
      await expect(rowsFor('clerk', { groupBy: [{ column: path }], measures: [n] })).rejects.toThrow(/has no column/);
  });

  test.each([
    [
      {
        where: { column: 'ts', gte: '2022-01-01', lt: '2024-01-01' },
        groupBy: [{ column: 'ts', bucket: 'MINUTE', fill: true }],
      },
      /fill would make more than/,
    ],
    [{ groupBy: [{ column: 'amount', bin: 0.001, fill: true }] }, /fill would make more than/],
    [
      {
        groupBy: [{ column: 'ts', bucket: 'MINUTE' }],
        measures: [{ as: 'm', function: 'MAX', column: 'id', window: { cumulative: true } }],
      },
      /at most 1,000 buckets/,
    ],
    [{ groupBy: [{ ...country, fill: true }] }, /needs a bucket, a part or a bin/],
    [{ groupBy: [{ column: 'amount', bin: 0 }] }, /must be a number above 0/],
    [
      {
        groupBy: [
          { ...day, fill: true },
          { ...country, top: { first: 1, by: 'n' } },
        ],
      },
      /fill cannot be used with top/,
    ],
    [
      { groupBy: [{ column: 'ts', bucket: 'WEEK' }], measures: [{ ...n, shift: { by: 1, unit: 'YEAR' } }] },
      /not a whole number of WEEKs/,
    ],
    [
      { where: { or: [march, { column: 'id', eq: 1 }] }, groupBy: [day], measures: [{ ...n, window: { last: 2 } }] },
      /can only set bounds on ts/,
    ],
    [{ measures: [{ ...n, window: { last: 2 } }] }, /needs a key with a bucket/],
    [
      {
        measures: [
          { as: 'a', formula: 'b' },
          { as: 'b', formula: 'a + 1' },
        ],
      },
      /depends on itself/,
    ],
    [{ measures: [n, { as: 'a', formula: 'n; SELECT 1' }] }, /has ";" where it needs an operator/],
    [
      {
        measures: [
          n,
          ...Array.from({ length: 40 }, (_, at) => ({ as: `f${at}`, formula: at ? `f${at - 1} + f${at - 1}` : 'n' })),
        ],
      },
      /more than 100 terms/,
    ],
    [{ measures: [{ ...n, across: ['country'] }] }, /which is not a key/],
  ])('refusal %# names its cause', async (request, message) => {
    await expect(rows({ measures: [n], ...request })).rejects.toThrow(message);
  });
});

test('a window and a shift are one query, which reads only the partitions that they need', async ({
  onTestFinished,
}) => {
  const double = await startDouble();
  const rows = Array.from({ length: 60 }, (_, index) => ({
    ts: new Date(Date.UTC(2024, 0, index + 1)).toISOString(),
  })).map(({ ts }) => ({ ts, paid: ts }));
  const fields = ['ts', 'paid'].map((name) => ({ name, type: 'TIMESTAMP' }));
  double.addTable('data.days', {
    fields,
    rows,
    timePartitioning: { type: 'DAY', field: 'ts' },
    requirePartitionFilter: true,
  });
  const gateway = await startGateway({ projects: { [double.project]: projectOn(double) } });
  onTestFinished(() => gateway.stop().then(() => double.close()));
  const where = { column: 'ts', gte: '2024-02-20', lt: '2024-02-22' };
  const measures = [
    { ...n, window: { last: 7 } },
    { ...n, as: 'before', shift: { by: 1, unit: 'MONTH' } },
  ];
  const read = (args) =>
    ask(
      gateway,
      `${double.project}.data.days`,
      { where, groupBy: [day], measures, ...args },
      'rows stats { bytesProcessed }',
    );
  const { rows: found, stats } = await read();
  expect(values(found).map((row) => row.slice(1))).toEqual([
    ['7', '1'],
    ['7', '1'],
  ]);
  expect(double.log.queries).toHaveLength(1);
  // Eight days for the window and two for the shift, of eight bytes each.
  expect(stats.bytesProcessed).toBe(80);
  await expect(read({ groupBy: [{ ...day, column: 'paid' }] })).rejects.toThrow(
    /The filter on ts leaves out earlier rows/,
  );
});
