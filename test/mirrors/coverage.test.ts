import { expect, test } from 'vitest';
import { parseConfig } from '../../src/config.ts';
import { collect } from '../support/client.ts';
import { everyTypeFields, everyTypeRows } from '../support/every-type.ts';
import { restField } from '../support/targets.ts';
import { byId, COUNT, id, keyed, orderFields, orders, ORDERS, SOURCE, upstream } from './mirrored.ts';

/** Whether the mirror answered, having checked that BigQuery answers alike. */
async function isMirrored(gateway, args) {
  const answer = await gateway.ask({ ...(!args.measures && { orderBy: byId }), ...args });
  const source = await gateway.ask({ ...(!args.measures && { orderBy: byId }), ...args, options: SOURCE });
  expect(source.isMirrored).toBe(false);
  expect(answer.rows).toEqual(source.rows);
  return answer.isMirrored;
}

test('a mirrored read makes no job and no read session, and says how it was served', async () => {
  const { start, double } = await upstream();
  const gateway = await start();
  const status = await gateway.until('FRESH');
  expect(status).toMatchObject({ rowCount: 10, error: null });
  double.log.clear();

  const selection =
    'rows totalCount stats { servedBy asOf bytesBilled } plan { estimatedBytes steps { servedBy table } }';
  expect(await gateway.read({ table: ORDERS, orderBy: byId, first: 3 }, selection)).toEqual({
    rows: orders(3),
    totalCount: 10,
    stats: { servedBy: ['MIRROR'], asOf: status.asOf, bytesBilled: null },
    plan: { estimatedBytes: 0, steps: [{ servedBy: 'MIRROR', table: ORDERS }] },
  });
  expect(await gateway.read({ table: ORDERS, where: { column: 'id', gt: 6 } }, 'totalCount')).toEqual({
    totalCount: 4,
  });
  const batches = await collect(gateway.sse(`subscription { scan(table: "${ORDERS}") { rows estimatedTotal } }`));
  expect(batches).toEqual([{ data: { scan: { rows: orders(10), estimatedTotal: 10 } } }]);
  expect([double.log.queries, double.log.of('CreateReadSession')]).toEqual([[], []]);
});

test.each([
  ['with an interval, which comes by REST', everyTypeFields],
  ['by Storage Read', everyTypeFields.filter(({ type }) => type !== 'INTERVAL')],
])('values of every type survive the copy, %s', async (_, fields) => {
  const { start } = await upstream({ orders: { fields: everyTypeFields.map(restField), rows: everyTypeRows } });
  const columns = fields.map(({ name }) => name);
  const gateway = await start({ mirrors: [{ table: ORDERS, columns }] });
  await gateway.until('FRESH');
  const answer = await gateway.ask({ columns, orderBy: byId });
  expect(answer.isMirrored).toBe(true);
  expect(answer.rows).toEqual(everyTypeRows.map((row) => Object.fromEntries(columns.map((name) => [name, row[name]]))));
});

test('a mirror of some columns answers for just those, down to the members of a struct', async () => {
  const { start, double } = await upstream({
    orders: { fields: everyTypeFields.map(restField), rows: everyTypeRows, ...keyed },
  });
  const gateway = await start({ mirrors: [{ table: ORDERS, columns: ['TEXT', 'owner.name', 'items.size.width'] }] });
  await gateway.until('FRESH');
  expect(double.log.of('CreateReadSession')[0].selectedFields).toEqual([
    'text',
    'owner.name',
    'items.size.width',
    'id',
  ]);

  expect(await isMirrored(gateway, { columns: ['items.size.width', 'owner.name', 'id'] })).toBe(true);
  expect(await isMirrored(gateway, { columns: ['id'], where: { column: 'owner', isNull: true } })).toBe(true);
  expect(await isMirrored(gateway, { unnest: 'items', groupBy: [{ column: 'size.width' }], measures: COUNT })).toBe(
    true,
  );
  expect(await isMirrored(gateway, { columns: ['owner'] })).toBe(false);
  expect(await isMirrored(gateway, { columns: ['items.size'] })).toBe(false);
  expect(await isMirrored(gateway, { columns: ['id'], where: { column: 'flag', eq: true } })).toBe(false);
  expect(await isMirrored(gateway, { columns: ['id'], orderBy: [{ column: 'whole' }] })).toBe(false);
  expect(await isMirrored(gateway, { measures: [{ as: 'm', function: 'MAX', column: 'day' }] })).toBe(false);
});

test('a mirror of some rows answers only where the filter stays within them', async () => {
  const { start } = await upstream();
  const gateway = await start({ mirrors: [{ table: ORDERS, columns: ['amount'], where: { column: 'id', gte: 4 } }] });
  expect(await gateway.until('FRESH')).toMatchObject({ rowCount: 7 });
  const within = (where, more = { columns: ['amount'] }) => isMirrored(gateway, { where, ...more });

  expect(await within({ column: 'id', gt: 5 })).toBe(true);
  expect(await within({ column: 'id', in: [4, 10] })).toBe(true);
  expect(await within({ column: 'id', gte: 4 }, { measures: COUNT })).toBe(true);
  expect(await within(undefined)).toBe(false);
  expect(await within({ column: 'id', gte: 3 })).toBe(false);
  expect(
    await within({
      or: [
        { column: 'id', gt: 5 },
        { column: 'amount', eq: 1 },
      ],
    }),
  ).toBe(false);
  expect(await within(undefined, { measures: [{ ...COUNT[0], where: { column: 'id', gt: 5 } }] })).toBe(false);
});

test('what only BigQuery can answer, or is asked of it, goes there', async () => {
  const fields = [...orderFields, { name: 'name', type: 'STRING', collation: 'und:ci' }];
  const createdAt = new Date(Date.now() - 3600_000).toISOString();
  const { start } = await upstream({
    orders: { fields, rows: orders(10), createdAt, timePartitioning: { type: 'DAY' } },
  });
  const gateway = await start();
  await gateway.until('FRESH');
  const columns = ['id'];

  expect(await isMirrored(gateway, { columns, options: { maxStalenessMs: 60_000, transport: 'AUTO' } })).toBe(true);
  expect(await isMirrored(gateway, { columns: ['_PARTITIONTIME'] })).toBe(true);
  for (const args of [
    { columns, options: { maxStalenessMs: 1 } },
    { columns, options: { transport: 'REST' } },
    { columns, asOf: new Date(Date.now() - 60_000).toISOString() },
    { columns, rowRestriction: 'id > 3' },
    { columns: ['name'] },
    { measures: [{ as: 'q', function: 'APPROX_QUANTILE', column: 'id', quantile: 0.5 }] },
  ]) {
    expect(await isMirrored(gateway, args), JSON.stringify(args)).toBe(false);
  }
});

test('a missing partition filter is refused as BigQuery refuses it', async () => {
  const { start, table } = await upstream({
    orders: {
      fields: [orderFields[0], { name: 'day', type: 'DATE' }],
      rows: [{ id: '1', day: '2024-05-01' }],
      timePartitioning: { type: 'DAY', field: 'day' },
    },
  });
  const gateway = await start({ cache: { results: false, metadataTtl: 0 } });
  await gateway.until('FRESH');
  table.alter({ requirePartitionFilter: true });

  expect(await isMirrored(gateway, { where: { column: 'day', gte: '2024-01-01' } })).toBe(true);
  const { message } = await gateway.ask({ options: SOURCE }).catch((error) => error);
  expect(message).toContain('partition column, day');
  await expect(gateway.ask()).rejects.toMatchObject({ code: 'BAD_INPUT', message });
});

test('a column that is added or retyped outside is never answered from the old copy', async () => {
  const { start, table } = await upstream();
  const gateway = await start({ cache: { results: false, metadataTtl: 0 } });
  await gateway.until('FRESH');
  table.alter({
    fields: [orderFields[0], orderFields[1], { name: 'amount', type: 'STRING' }, { name: 'note', type: 'STRING' }],
  });
  table.replace(orders(10));

  expect(await isMirrored(gateway, { columns: ['id', 'tenant'] })).toBe(true);
  expect(await isMirrored(gateway, { columns: ['amount'] })).toBe(false);
  expect(await isMirrored(gateway, { columns: ['note'] })).toBe(false);
  await gateway.refresh();
  expect(await isMirrored(gateway, {})).toBe(true);
});

test('a table that is made again under the same name is not answered from the old copy', async () => {
  const { start, double } = await upstream();
  const gateway = await start({ cache: { results: false, metadataTtl: 0 } });
  await gateway.until('FRESH');
  double.addTable('data.orders', { fields: orderFields, rows: orders(2) });
  expect(await isMirrored(gateway, {})).toBe(false);
});

test('views, wildcards, empty tables and awkward column names can be mirrored', async () => {
  const { start } = await upstream({
    orders: { fields: orderFields, rows: orders(10) },
    large: { view: { query: 'SELECT id, amount AS rowid, tenant AS c0 FROM data.orders WHERE amount > 3' } },
    empty: { fields: orderFields },
    day_1: { fields: orderFields, rows: orders(2) },
    day_2: { fields: orderFields, rows: orders(2, 3) },
  });
  const tables = ['large', 'empty', 'day_*'].map(id);
  const gateway = await start({ mirrors: tables.map((table) => ({ table })) });
  for (const table of tables) {
    await gateway.until('FRESH', table);
    expect(await isMirrored(gateway, { table })).toBe(true);
  }
  expect(await gateway.status(ORDERS)).toBeNull();
  await expect(gateway.refresh(ORDERS)).rejects.toMatchObject({
    code: 'BAD_INPUT',
    message: `${ORDERS} has no mirror.`,
  });
});

test('a mirror that names an absent column says so, and reads go on', async () => {
  const { start } = await upstream();
  const gateway = await start({ mirrors: [{ table: ORDERS, columns: ['price'] }] });
  expect((await gateway.until('FAILED')).error).toContain('has no column "price"');
  expect(await isMirrored(gateway, {})).toBe(false);
});

test('bad settings are refused by name', async () => {
  const refusal = (mirrors) => expect(() => parseConfig({ mirrors }));
  refusal([{ table: 'orders' }]).toThrow('mirrors.0.table: "orders" is not a table id');
  refusal([{ table: 'p.d.t' }, { table: 'p:d.t' }]).toThrow('mirrors.1.table: p.d.t is mirrored twice');
  refusal([{ table: 'p.d.t', maxStaleness: 0 }]).toThrow('mirrors.0.maxStaleness: must be at least 1s');
  refusal([{ table: 'p.d.t', where: { column: 'a', equals: 1 } }]).toThrow('unknown key mirrors.0.where.equals');
  const { start } = await upstream();
  await expect(start({ mirrors: [{ table: 'other.d.t' }] })).rejects.toThrow('other is not a BigQuery project');
});

test('typed fields are answered from a mirror', async () => {
  const { start, double } = await upstream();
  const gateway = await start({ expose: [{ table: ORDERS, name: 'orders' }] });
  await gateway.until('FRESH');
  double.log.clear();
  expect(await gateway.data('{ orders(first: 2) { nodes { id tenant amount } } }')).toEqual({
    orders: { nodes: orders(2) },
  });
  expect([double.log.queries, double.log.of('CreateReadSession')]).toEqual([[], []]);
});

test('federated SQL is answered from a mirror', async () => {
  const { start, double } = await upstream();
  const gateway = await start();
  await gateway.until('FRESH');
  double.log.clear();
  const sql = 'SELECT tenant || id AS name FROM "test-project".data.orders WHERE id < 3 ORDER BY id';
  const { federatedQuery } = await gateway.data('query($sql: String!) { federatedQuery(sql: $sql) { rows } }', { sql });
  expect(federatedQuery.rows).toEqual([{ name: 'globex1' }, { name: 'acme2' }]);
  expect([double.log.queries, double.log.of('CreateReadSession')]).toEqual([[], []]);
});
