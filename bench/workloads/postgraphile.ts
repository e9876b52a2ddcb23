import { execFileSync } from 'node:child_process';
import { agreedRates } from '../support/agree.ts';
import { ratesBeside } from '../support/measure.ts';
import { recentNode } from '../support/peers.ts';
import { startPostGraphileShop } from '../support/postgres.ts';
import { CUSTOMERS, ORDER_FIELDS, ORDERS, randomBelow, startShop } from '../support/shop.ts';

const THEIR_FIELDS =
  'id: rowId customer_id: customerId status country amount quantity discount created_at: createdAt note';
const PAGE_INFO = 'pageInfo { hasNextPage endCursor }';
const COUNTRIES = 9;

const pageRows = ({ page }) => page.nodes.map((node) => ({ ...node, hasNextPage: page.pageInfo.hasNextPage }));
const byKey = (groups) =>
  groups.toSorted((a, b) => (a.month.slice(0, 7) + a.country < b.month.slice(0, 7) + b.country ? -1 : 1));

/** Both sides find the page by a filter on the key, as a random cursor cannot be made up. */
const page = (first, goal) => ({
  workload: `${first.toLocaleString('en')}-row keyset page`,
  goal,
  count: first,
  variables: () => ({ after: String(randomBelow(ORDERS - first)) }),
  ours: {
    query: `query($after: Int64!) { page: shop_orders(where: { id: { gt: $after } }, orderBy: [{ id: ASC }], first: ${first}) {
      nodes { ${ORDER_FIELDS} } ${PAGE_INFO} } }`,
    rowsOf: pageRows,
  },
  theirs: {
    query: `query($after: BigInt!) { page: allOrders(filter: { rowId: { greaterThan: $after } }, first: ${first}) {
      nodes { ${THEIR_FIELDS} } ${PAGE_INFO} } }`,
    rowsOf: pageRows,
  },
});

export const rows = {
  key: {
    workload: 'One row by key',
    goal: '2x',
    count: 1,
    variables: () => ({ id: String(1 + randomBelow(ORDERS)) }),
    ours: {
      query: `query($id: Int64!) { order: shop_orders_by_key(id: $id) { ${ORDER_FIELDS} } }`,
      rowsOf: ({ order }) => [order].filter(Boolean),
    },
    theirs: {
      query: `query($id: BigInt!) { order: orderByRowId(rowId: $id) { ${THEIR_FIELDS} } }`,
      rowsOf: ({ order }) => [order],
    },
  },
  'page-100': page(100, '1x, better 2x'),
  'page-1000': page(1000, '2x'),
  'page-10000': page(10_000, '6x'),
  // There is no count: pg-aggregates has only a DISTINCT one, which would make PostgreSQL sort the rows.
  'group-by': {
    workload: "Half a year's paid amounts by month and country",
    goal: '10x',
    count: 7 * COUNTRIES,
    variables() {
      const [month, day] = [randomBelow(18), 2 + randomBelow(26)];
      const [from, to] = [month, month + 6].map((each) => new Date(Date.UTC(2024, each, day)).toISOString());
      return { from, to };
    },
    ours: {
      query: `query($from: Timestamp!, $to: Timestamp!) {
        groups: shop_orders_aggregate(where: { status: { eq: "paid" }, created_at: { gte: $from, lt: $to } },
          groupBy: [{ column: created_at, bucket: MONTH }, { column: country }]) {
          nodes { key { month: created_at country } sum { amount } } } }`,
      rowsOf: ({ groups }) => byKey(groups.nodes.map(({ key, sum }) => ({ ...key, sum }))),
    },
    theirs: {
      query: `query($from: Datetime!, $to: Datetime!) {
        orders: allOrders(filter: { status: { equalTo: "paid" }, createdAt: { greaterThanOrEqualTo: $from, lessThan: $to } }) {
          groups: groupedAggregates(groupBy: [CREATED_AT_TRUNCATED_TO_MONTH, COUNTRY]) { keys sum { amount } } } }`,
      rowsOf: ({ orders }) => byKey(orders.groups.map(({ keys: [month, country], sum }) => ({ month, country, sum }))),
    },
  },
  nested: {
    workload: '100 customers with their orders and items',
    goal: '2x',
    count: 100,
    variables: () => ({ after: String(randomBelow(CUSTOMERS - 100)) }),
    ours: {
      query: `query($after: Int64!) { customers: shop_customers(where: { id: { gt: $after } }, orderBy: [{ id: ASC }], first: 100) {
        nodes { id name country orders(orderBy: [{ id: ASC }]) { id status amount created_at
          items(orderBy: [{ id: ASC }]) { id product_id quantity price } } } } }`,
      rowsOf: ({ customers }) => customers.nodes,
    },
    theirs: {
      query: `query($after: BigInt!) { customers: allCustomersList(filter: { rowId: { greaterThan: $after } }, first: 100) {
        id: rowId name country orders: ordersByCustomerIdList { id: rowId status amount created_at: createdAt
          items: itemsByOrderIdList { id: rowId product_id: productId quantity price } } } }`,
      rowsOf: ({ customers }) => customers,
    },
  },
};

/** Typed fields beside PostGraphile on PostgreSQL. */
export default async function postgraphile({ directory, report, running, eachRow }) {
  const node = recentNode();
  const peer = await running(startPostGraphileShop());
  const gadwall = await running(startShop(directory, {}, node));
  const nodeVersion = execFileSync(node, ['--version'], { encoding: 'utf8' }).trim();

  await eachRow(async ({ workload, goal, ours, theirs, ...request }) => {
    const sides = [
      { ...gadwall, ...ours },
      { ...peer, ...theirs },
    ];
    const rates = await agreedRates(sides, request);
    report({
      workload: `${workload} (Node ${nodeVersion})`,
      goal,
      ...ratesBeside(peer.name, rates),
    });
  });
}
