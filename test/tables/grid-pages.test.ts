import { expect, test } from 'vitest';
import { column } from '../support/targets.ts';
import { as, describeTyped, exposeShop, keysFor, shopTables } from './shop.ts';

const fields = [column('id', 'INT64'), column('note', 'STRING')];
const tables = {
  ...shopTables(),
  // A key that repeats, with some rows that are the same throughout.
  events: { fields, rows: ['1a', '2a', '2b', '2b', '2b', '2c', '3a', '4a', '4b'].map(([id, note]) => ({ id, note })) },
  loose: { fields, rows: [{ id: '1' }, { id: '2' }] },
  moving: { fields, primaryKey: ['id'], rows: ['2', '4', '6', '8'].map((id) => ({ id })) },
};
const configOf = (project, mark) => ({
  expose: [
    ...exposeShop(project),
    { name: 'events', table: `${project}.data.events`, key: ['id'] },
    ...['loose', 'moving'].map((name) => ({ name, table: `${project}.data.${name}` })),
    { name: 'early', project, sql: `SELECT id FROM data.items WHERE id < ${mark}before`, params: { before: 'INT64' } },
  ],
  auth: keysFor({ admin: { role: 'admin' }, acme: { role: 'tenant' } }),
  roles: {
    tenant: { grants: [{ on: `${project}.data.orders`, allow: ['read'], where: { column: 'tenant', eq: 'acme' } }] },
  },
});

describeTyped('pages for a grid', tables, configOf, (target) => {
  const pagesOf =
    (field, args, node, caller = 'admin') =>
    async (window) => {
      const given = Object.entries(window).flatMap(([name, value]) =>
        value == null ? [] : `${name}: ${JSON.stringify(value)}`,
      );
      const { page } = await as(target, caller).data(`{ page: ${field}(${args} ${given}) {
      edges { cursor node { ${node} } } totalCount pageInfo { hasNextPage hasPreviousPage startCursor endCursor } } }`);
      return { ...page, ...page.pageInfo, rows: page.edges.map((edge) => edge.node) };
    };
  const READS = [
    ['NULLs and NaNs', 'customers', 'orderBy: [{ score: DESC }]', 'id orders { id }'],
    ['a row rule', 'orders', 'orderBy: [{ amount: ASC_NULLS_LAST }]', 'id', 'acme'],
    [
      'groups',
      'orders_aggregate',
      'groupBy: [{ column: customer_id }], orderBy: [{ count: DESC }]',
      'key { customer_id } count',
    ],
    ['a key that repeats', 'events', 'orderBy: [{ id: ASC }]', 'id note'],
  ];

  test.each(READS)('go back from the end through every row once, with %s', async (_, ...read) => {
    const page = pagesOf(...read);
    const { rows } = await page({ first: 100 });
    const seen = [];
    for (let before, more = true; more;) {
      const part = await page({ last: 4, before });
      expect([part.hasNextPage, part.totalCount]).toEqual([seen.length > 0, rows.length]);
      seen.unshift(...part.rows);
      [before, more] = [part.startCursor, part.hasPreviousPage];
    }
    expect(seen).toEqual(rows);
  });

  test.each(READS)('turn round at any cursor, with %s', async (_, ...read) => {
    const page = pagesOf(...read);
    for (const { edges, rows } of [await page({ first: 100 }), await page({ last: 100 })]) {
      for (const [at, { cursor }] of edges.slice(0, 7).entries()) {
        const [back, on] = await Promise.all([page({ last: 2, before: cursor }), page({ first: 2, after: cursor })]);
        expect([back.rows, back.hasPreviousPage]).toEqual([rows.slice(Math.max(0, at - 2), at), at > 2]);
        expect(on.rows).toEqual(rows.slice(at + 1, at + 3));
      }
    }
  });

  test('skip rows with offset, from either end or from a cursor', async () => {
    const page = pagesOf('items', 'orderBy: [{ id: ASC }]', 'id');
    const ids = async (window) => (await page(window)).rows.map(({ id }) => Number(id));
    const { endCursor, ...third } = await page({ first: 2, offset: 20 });
    expect(third).toMatchObject({ rows: [{ id: '21' }, { id: '22' }], hasPreviousPage: true, totalCount: 60 });
    expect(await ids({ last: 2, offset: 10 })).toEqual([49, 50]);
    expect(await ids({ last: 2, offset: 5, before: endCursor })).toEqual([15, 16]);
    expect(await ids({ offset: 60 })).toEqual([]);
  });

  test('keep their place when rows are added and the row of the cursor is deleted', async () => {
    const page = pagesOf('moving', 'orderBy: [{ id: ASC }]', 'id');
    const { endCursor } = await page({ first: 3 });
    await as(target, 'admin').data(`mutation { insert_moving(rows: [{ id: 1 }, { id: 5 }]) { affectedRows }
      delete_moving(where: { id: { eq: 6 } }) { affectedRows } }`);
    expect((await page({ last: 2, before: endCursor })).rows).toEqual([{ id: '4' }, { id: '5' }]);
  });

  test.each([
    ['items(first: 1, last: 1)', /goes one way/],
    ['items(last: -1)', /last cannot be negative/],
    ['items(offset: -1)', /offset cannot be negative/],
    ['items(before: "x")', /does not belong/],
    ['loose(last: 1)', /need an order/],
  ])('refuse %s', (field, message) =>
    expect(as(target, 'admin').data(`{ ${field} { nodes { id } } }`)).rejects.toThrow(message),
  );

  test("leave a SELECT's parameter named before to the SELECT", async () => {
    const { early } = await as(target, 'admin').data('{ early(before: 3, orderBy: [{ id: ASC }]) { nodes { id } } }');
    expect(early.nodes).toEqual([{ id: '1' }, { id: '2' }]);
  });
});
