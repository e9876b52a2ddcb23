import { expect, onTestFinished, test } from 'vitest';
import { bigQueryTarget, column } from '../support/targets.ts';
import { as, BIGQUERY, describeTyped, fieldNames, keysFor } from './shop.ts';

const fields = [
  column('id', 'INT64', { mode: 'REQUIRED' }),
  column('tenant', 'STRING'),
  column('stock', 'INT64'),
  column('price', 'NUMERIC'),
  column('secret', 'STRING'),
  column('size', 'STRUCT', { fields: [column('w', 'INT64'), column('h', 'INT64')] }),
  column('tags', 'STRING', { mode: 'REPEATED' }),
];
const goods = {
  fields,
  primaryKey: ['id'],
  rows: Array.from({ length: 12 }, (_, index) => ({
    id: String(index + 1),
    tenant: index % 2 ? 'zeta' : 'acme',
    stock: index === 2 ? null : '10',
    price: '0.1',
    secret: 'hidden',
  })),
};
const many = { fields: [column('n', 'INT64')], rows: Array.from({ length: 1001 }, (_, n) => ({ n: String(n) })) };
const configOf = (project) => {
  const grant = (more) => ({
    grants: [{ on: `${project}.data.goods`, allow: ['read', 'insert', 'update', 'delete'], ...more }],
  });
  return {
    expose: [
      { dataset: `${project}.data` },
      { name: 'goods', table: `${project}.data.goods`, computed: { worth: 'stock * price' } },
    ],
    auth: keysFor({
      admin: { role: 'admin' },
      acme: { role: 'tenant' },
      clerk: { role: 'clerk' },
      feed: { role: 'feed' },
    }),
    roles: {
      tenant: grant({ where: { column: 'tenant', eq: 'acme' }, columns: ['id', 'tenant', 'stock', 'price', 'size.w'] }),
      clerk: grant({ where: { column: 'stock', lte: 10 } }),
      feed: grant({ allow: ['insert'] }),
    },
  };
};
const byId = (rows) => rows.toSorted((a, b) => a.id - b.id);

describeTyped('a typed write', { goods, many }, configOf, (target) => {
  const write = async (field, selection, key = 'admin') =>
    (
      await as(target, key).data(
        `mutation { result: ${field} { affectedRows ${selection && `returning { ${selection} }`} } }`,
      )
    ).result;
  const stored = async (id, selection) =>
    (await as(target, 'admin').data(`{ row: goods_by_key(id: ${id}) { ${selection} } }`)).row;

  test('returns updated rows that no longer match its filter, with exact sums', async () => {
    const { affectedRows, returning } = await write(
      `update_goods(where: { id: { lte: 3 }, price: { eq: "0.1" }, tenant: { eq: "acme" } },
        set: { size: { w: 1, h: 2 }, secret: null }, increment: { stock: "9007199254740983", price: "0.2" })`,
      'id stock cost: price secret size { h } __typename',
    );
    const same = { cost: '0.3', secret: null, size: { h: '2' }, __typename: 'Goods' };
    expect(affectedRows).toBe(2);
    expect(byId(returning)).toEqual([
      { id: '1', stock: '9007199254740993', ...same },
      { id: '3', stock: null, ...same },
    ]);
    expect(await stored(1, 'id stock cost: price secret size { h } __typename')).toEqual(byId(returning)[0]);
  });

  test('returns inserted, upserted and deleted rows', async () => {
    const all = 'id stock price size { w h } tags';
    const inserted = await write('insert_goods(rows: [{ id: 20, price: "1.50", size: { w: 3 } }])', all);
    expect(inserted.returning).toEqual([{ id: '20', stock: null, price: '1.5', size: { w: '3', h: null }, tags: [] }]);
    const upserted = await write('upsert_goods(rows: [{ id: 20, stock: 4 }, { id: 21, tags: ["a"] }])', all);
    const both = [await stored(20, all), await stored(21, all)];
    expect(both[0]).toMatchObject({ stock: '4', price: '1.5' });
    expect([upserted.affectedRows, byId(upserted.returning)]).toEqual([2, both]);
    expect(byId((await write('delete_goods(where: { id: { gte: 20 } })', all)).returning)).toEqual(both);
    expect(await write('delete_goods(where: { id: { gte: 20 } })', all)).toEqual({ affectedRows: 0, returning: [] });
  });

  test('returns the defaults that were stored', async () => {
    const varying = target.project === BIGQUERY ? '(CAST(CURRENT_TIMESTAMP() AS STRING))' : 'uuid()::VARCHAR';
    const [text, whole] = target.project === BIGQUERY ? ['STRING', 'INT64'] : ['VARCHAR', 'BIGINT'];
    const admin = as(target, 'admin');
    await admin.data('mutation($project: ID!, $sql: String!) { execute(project: $project, sql: $sql) { id } }', {
      project: target.project,
      sql: `CREATE TABLE data.tickets (n ${whole}, code ${text} DEFAULT ${varying})`,
    });
    const rows = 'rows: [{ n: 1 }, { n: 2, code: "mine" }, { n: 3 }]';
    await expect(write(`insert_data_tickets(${rows}, idempotencyKey: "k")`, 'code')).rejects.toThrow(
      /could not return "code"/,
    );
    const { returning } = await write(`insert_data_tickets(${rows})`, 'n code');
    expect(returning.map(({ code }) => code.length > 20 || code)).toEqual([true, 'mine', true]);
    expect(
      (await admin.data('{ data_tickets(orderBy: [{ n: ASC }]) { nodes { n code } } }')).data_tickets.nodes,
    ).toEqual(returning);
  });

  test("returns only the caller's rows and columns", async () => {
    const updated = await write(
      'update_goods(where: { id: { in: [5, 6] } }, increment: { stock: -1 })',
      'id stock size { w }',
      'acme',
    );
    expect(updated.returning).toEqual([{ id: '5', stock: '9', size: null }]);
    expect((await write('insert_goods(rows: [{ id: 15 }])', 'tenant', 'acme')).returning).toEqual([{ tenant: 'acme' }]);
    expect((await write('delete_goods(where: { id: { in: [7, 8] } })', 'id', 'acme')).returning).toEqual([{ id: '7' }]);
    await expect(write('delete_goods(where: { id: { eq: 5 } })', 'secret', 'acme')).rejects.toThrow(
      /Cannot query field "secret"/,
    );
    await expect(write('insert_goods(rows: [{ id: 16 }])', 'id', 'feed')).rejects.toThrow(
      /Cannot query field "returning"/,
    );
    expect(await fieldNames(as(target, 'acme'), 'GoodsIncrement')).toEqual(['id', 'stock', 'price']);
  });

  test('cannot increment its way out of a row rule', async () => {
    const update = (change) => write(`update_goods(where: { id: { eq: 9 } }, ${change})`, '', 'clerk');
    await expect(update('increment: { stock: 5 }')).rejects.toMatchObject({ code: 'FORBIDDEN' });
    expect(await update('increment: { price: 5 }, set: { stock: 2 }')).toEqual({ affectedRows: 1 });
    expect(await stored(9, 'stock price')).toEqual({ stock: '2', price: '5.1' });
  });

  test('loses no increment that runs beside another, and repeats none that is sent again', async () => {
    const add = (key) =>
      write(`update_goods(where: { id: { eq: 10 } }, increment: { stock: 1 }, idempotencyKey: "${key}")`, '');
    await Promise.all(['a', 'b', 'c', 'a'].map(add));
    expect(await stored(10, 'stock')).toEqual({ stock: '13' });
  });

  test.each([
    ['increment: { stock: "9223372036854775807" }', 'id', /overflow/i],
    ['increment: { stock: null }', '', /cannot add null/],
    ['increment: { stock: "1.5" }', '', /^increment/],
    ['increment: { stock: 1 }, set: { stock: 1 }', '', /twice/],
    ['increment: {}', '', /at least one column/],
    ['increment: { stock: 1 }', 'worth', /worth is not one/],
  ])('refuses %s, returning "%s", and changes nothing', async (change, selection, message) => {
    await expect(write(`update_goods(where: { id: { eq: 12 } }, ${change})`, selection)).rejects.toThrow(message);
    expect(await stored(12, 'stock')).toEqual({ stock: '10' });
  });

  test('changes nothing where there are too many rows to return', async () => {
    await expect(write('delete_data_many(where: { n: { gte: 0 } })', 'n')).rejects.toMatchObject({
      code: 'LIMIT_EXCEEDED',
    });
    expect((await write('delete_data_many(where: { n: { gte: 1 } })', 'n')).returning).toHaveLength(1000);
  });
});

test('returning on BigQuery is priced before it runs, and is free for an insert', async () => {
  const target = await bigQueryTarget(
    { goods },
    { expose: [{ dataset: `${BIGQUERY}.data` }] },
    { bytesPerDay: '60MB' },
  );
  onTestFinished(target.stop);
  const { log } = target.double;
  await target.data('mutation { insert_data_goods(rows: [{ id: 30 }]) { returning { id } } }');
  expect(log.billedBytes).toBe(0);
  const update = (selection) =>
    target.data(`mutation { update_data_goods(where: { id: { eq: 1 } }, increment: { stock: 1 }) { ${selection} } }`);
  await update('returning { stock }');
  const billed = log.billedBytes;
  expect(billed).toBeLessThanOrEqual(40 * 2 ** 20);
  await expect(update('returning { stock }')).rejects.toMatchObject({ code: 'COST_LIMIT' });
  expect(log.billedBytes).toBe(billed);
  await update('affectedRows');
});
