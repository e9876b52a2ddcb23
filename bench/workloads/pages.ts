import { clientOf } from '../../test/support/client.ts';
import { agreedRates } from '../support/agree.ts';
import { ratesBeside } from '../support/measure.ts';
import { settled, startServer } from '../support/processes.ts';
import { ORDER_FIELDS, ORDERS, randomBelow, shopStore, startShop } from '../support/shop.ts';

const openEnded = (first, goal) => ({
  workload: `${first.toLocaleString('en')}-row scan page`,
  goal,
  count: first,
  variables: () => ({ after: randomBelow(ORDERS - first) }),
  ours: `query($after: Value) { scan(table: "local.shop.orders", where: { column: "id", gt: $after }, first: ${first}) { rows } }`,
  theirs: `query($after: Int!) { orders(after: $after, first: ${first}) { ${ORDER_FIELDS} } }`,
});

/** The copy has no primary key, as a table made this way never does. */
const ofCopy = (first, goal) => ({
  ...openEnded(first, goal),
  workload: `${first.toLocaleString('en')}-row ordered page of a table made by CREATE TABLE AS`,
  isOfCopy: true,
  ours: `query($after: Value) { scan(table: "local.shop.copy", where: { column: "id", gt: $after },
    orderBy: [{ column: "id" }], first: ${first}) { rows } }`,
});
const COPY = `mutation { execute(project: "local", sql: "CREATE TABLE IF NOT EXISTS shop.copy AS SELECT * FROM shop.orders") { state } }`;

export const rows = {
  100: openEnded(100),
  1000: openEnded(1000),
  10_000: openEnded(10_000, '5x'),
  'ctas-100': ofCopy(100, '2x'),
  'ctas-10000': ofCopy(10_000, '5x'),
  // The peer's best case: it neither sorts nor looks past the page.
  range: {
    workload: '10,000-row scan page, as a closed range of ids',
    goal: '5x',
    count: 10_000,
    variables() {
      const after = randomBelow(ORDERS - 10_000);
      return { after, upTo: after + 10_000 };
    },
    ours: `query($after: Value, $upTo: Value) {
      scan(table: "local.shop.orders", where: { column: "id", gt: $after, lte: $upTo }, first: 10000) { rows } }`,
    theirs: `query($after: Int!, $upTo: Int!) { orders: range(after: $after, upTo: $upTo) { ${ORDER_FIELDS} } }`,
  },
};

/** Pages of `scan` beside plain Yoga resolvers that return DuckDB's row objects. */
export default async function pages({ directory, report, running, eachRow }) {
  const gadwall = await running(startShop(directory));
  const peer = await running(startServer('yoga-duckdb', await shopStore()));
  await eachRow(async ({ workload, goal, ours, theirs, isOfCopy, ...request }) => {
    if (isOfCopy)
      await clientOf(gadwall.url)
        .data(COPY)
        .then(() => settled(gadwall));
    const sides = [
      { ...gadwall, query: ours, rowsOf: ({ scan }) => scan.rows },
      { ...peer, query: theirs, rowsOf: ({ orders }) => orders },
    ];
    report({ workload, goal, ...ratesBeside('plain Yoga', await agreedRates(sides, request)) });
  });
}
