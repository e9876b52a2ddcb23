import { expect, test } from 'vitest';
import { startGateway } from '../support/gateway.ts';
import { useTarget } from '../support/targets.ts';

const gateway = useTarget(() =>
  startGateway({ projects: { local: { engine: 'duckdb', demo: true } }, expose: [{ project: 'local' }] }),
);
const sql = (text) => `{ query(project: "local", sql: ${JSON.stringify(text)}) { rows } }`;

test.each([
  [sql('SELECT * FROM `local.shop.orders`'), /backticks/],
  [sql('SELECT * FROM shop.orders WHERE status = "paid"'), /^Double quotes.*single quotes/],
  [sql('SELECT * FROM shop.orders WHERE id = @id'), /\$id/],
  ['{ federatedQuery(sql: "SELECT * FROM local.shop.orders WHERE id = @id") { rows } }', /\$id/],
  ['{ scan(table: "local.shop.orders", rowRestriction: "id = @id") { rows } }', /\$id/],
  ['mutation { execute(project: "local", sql: "DELETE FROM shop.orders WHERE id = @id") { id } }', /\$id/],
  ['{ shop_orders_aggregate(orderBy: [{ amount: DESC }]) { nodes { count } } }', /sum: \{ amount: DESC/],
  ['{ shop_orders { id } }', /nodes \{ id \}/],
  ['{ shop_orders(where: { status: "paid" }) { totalCount } }', /eq/],
  [
    'query($where: ShopOrdersFilter) { shop_orders(where: $where) { totalCount } }',
    /eq/,
    { where: { status: 'paid' } },
  ],
])('%s fails with a hint that names the cause', async (query, hint, variables) => {
  const [{ message, extensions }] = (await gateway.request(query, variables)).errors;
  expect(extensions.hint, message).toMatch(hint);
  expect(message).not.toContain('Did you mean');
});

test("DuckDB's other uses of @ still work", async () => {
  const text = "SELECT @(-2) AS a, [1] <@l AS b, 'ab' ^@s AS c, '@x' AS d FROM (SELECT [1, 2] AS l, 'a' AS s)";
  expect((await gateway.data(sql(text))).query.rows).toEqual([{ a: '2', b: true, c: true, d: '@x' }]);
});
