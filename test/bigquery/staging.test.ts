import { expect, onTestFinished, test } from 'vitest';
import { startDouble } from '../support/double/index.ts';
import { projectOn, startGateway } from '../support/gateway.ts';
import { field } from './harness.ts';

const fields = [field('id', 'INT64')];
const COPY = `mutation($from: ID!, $to: ID!) { copyTable(source: $from, destination: { table: $to }) { outputRows } }`;

async function setUp(configOf) {
  const double = await startDouble({ project: 'home' });
  onTestFinished(double.close);
  const more = configOf?.(double);
  const projects = { home: projectOn(double, { writable: true }), away: projectOn(double) };
  const gateway = await startGateway({ projects, ...more });
  onTestFinished(gateway.stop);
  return { double, ...gateway };
}

test.each(['copy', 'upsert', 'insert', 'replaced'])('a staging table of kind %s is out of reach', async (kind) => {
  const name = `_gadwall_${kind}_${'0'.repeat(32)}`;
  const { rows, read, data } = await setUp((double) => {
    double.addTable('data._open', { fields, rows: [{ id: '1' }] });
    double.addTable(`data.${name}`, { fields, rows: [{ id: '666' }] });
    const grants = [{ on: 'home.data', allow: ['read', 'ddl'] }];
    return { auth: { anonymous: 'reader' }, roles: { reader: { grants } }, expose: [{ dataset: 'home.data' }] };
  });
  expect((await data('{ dataset(id: "home.data") { tables { nodes { id } } } }')).dataset.tables.nodes).toEqual([
    { id: 'home.data._open' },
  ]);
  expect(JSON.stringify(await data('{ __schema { queryType { fields { name } } } }'))).not.toContain('gadwall');
  for (const table of [name, '_gadwall_*', `_gadwall_${kind}_0*`])
    await expect(rows({ table: `home.data.${table}` })).rejects.toMatchObject({ code: 'NOT_FOUND' });
  for (const table of ['home.data.*', 'home.data._*']) {
    expect(await read({ table }, 'rows totalCount')).toEqual({ rows: [{ id: '1' }], totalCount: 1 });
  }
  await expect(data(`mutation { deleteTable(id: "home.data.${name}") }`)).rejects.toThrow();
});

test("a caller's SQL cannot read a staging table, by name or by a wildcard", async () => {
  const name = `_gadwall_copy_${'0'.repeat(32)}`;
  const { rows } = await setUp((double) => {
    for (const table of [name, 'open']) double.addTable(`data.${table}`, { fields, rows: [{ id: '1' }] });
    double.addDataset('away.own');
    const grants = [
      { on: 'home.data', allow: ['read'] },
      { on: 'away', allow: ['read', 'sql'] },
    ];
    return { auth: { anonymous: 'reader' }, roles: { reader: { grants } } };
  });
  const select = (table) => rows({ project: 'away', sql: `SELECT id FROM \`home.data.${table}\`` });
  expect(await select('open')).toEqual([{ id: '1' }]);
  for (const table of [name, '_g*']) await expect(select(table)).rejects.toMatchObject({ code: 'FORBIDDEN' });
});

test('a table is copied from another project, with its streamed rows', async () => {
  const { double, data } = await setUp();
  const source = double.addTable('away.data.t', { fields, rows: [{ id: '1' }] });
  double.addDataset('data');
  expect((await data(COPY, { from: 'away.data.t', to: 'home.data.a' })).copyTable.outputRows).toBe(1);
  source.stream([{ id: '2' }]);
  await data(COPY, { from: 'away.data.t', to: 'home.data.b' });
  expect(double.table('data.b').rows()).toEqual([{ id: '1' }, { id: '2' }]);
});

test('a copy keeps the tags of its source, with or without streamed rows', async () => {
  const { double, data } = await setUp();
  const resourceTags = { '123456789012/sensitivity': 'high' };
  const source = double.addTable('data.t', { fields, rows: [{ id: '1' }], resourceTags });
  await data(COPY, { from: 'home.data.t', to: 'home.data.settled' });
  source.stream([{ id: '2' }]);
  await data(COPY, { from: 'home.data.t', to: 'home.data.streamed' });
  for (const name of ['settled', 'streamed'])
    expect(double.table(`data.${name}`).options.resourceTags).toEqual(resourceTags);
});

test('a copy of streamed rows deletes the staging tables that earlier copies left, and no other table', async () => {
  const { double, data } = await setUp();
  const daysAgo = (days) => new Date(Date.now() - days * 86_400_000).toISOString();
  const abandoned = `_gadwall_copy_${'0'.repeat(32)}`;
  double.addTable(`data.${abandoned}`, { fields, createdAt: daysAgo(3) });
  double.addTable(`data._gadwall_copy_${'1'.repeat(32)}`, { fields, createdAt: daysAgo(1) });
  for (const name of [`_gadwall_replaced_${'0'.repeat(32)}`, '_gadwall_copy_mine', 'old'])
    double.addTable(`data.${name}`, { fields, createdAt: daysAgo(3) });
  double.addTable('data.t', { fields }).stream([{ id: '1' }]);
  await data(COPY, { from: 'home.data.t', to: 'home.data.a' });
  const [own] = double.log.of('tables.insert').map(({ body }) => body.tableReference.tableId);
  expect(double.log.of('tables.delete').map(({ request }) => request.tableId)).toEqual([abandoned, own]);

  double.faults.fail('tables.list', { reason: 'accessDenied', times: Infinity });
  expect((await data(COPY, { from: 'home.data.t', to: 'home.data.b' })).copyTable.outputRows).toBe(1);
});

test('a copy of streamed rows neither writes to a read-only project nor drops policies that cannot be listed', async () => {
  const { double, data } = await setUp();
  double.addDataset('data');
  double.addDataset('away.far', { location: 'EU' });
  double.addTable('away.far.t', { fields }).stream([{ id: '1' }]);
  double.addTable('away.data.ruled', { fields, rowAccessPolicies: true }).stream([{ id: '1' }]);
  double.faults.fail('rowAccessPolicies.list', { reason: 'accessDenied', times: Infinity });
  await expect(data(COPY, { from: 'away.far.t', to: 'home.data.a' })).rejects.toThrow(/another project and location/);
  await expect(data(COPY, { from: 'away.data.ruled', to: 'home.data.a' })).rejects.toThrow(/row access policies/);
  expect([double.log.of('tables.insert'), double.log.queries]).toEqual([[], []]);
});

test.each([false, true])('insertFrom takes dates that Storage Write refuses (creating: %s)', async (creates) => {
  const { double, data } = await setUp();
  const dated = [...fields, field('day', 'DATE')];
  const days = [new Date().toISOString().slice(0, 10), '1999-01-01', '2150-01-01'];
  const rows = days.map((day, id) => ({ id: String(id), day }));
  double.addTable('data.source', { fields: dated, rows });
  if (!creates) double.addTable('data.t', { fields: dated, timePartitioning: { type: 'DAY', field: 'day' } });
  const insert = `mutation($create: TableOptions) {
    insertFrom(table: "home.data.t", sql: "SELECT * FROM home.data.source", create: $create, idempotencyKey: "k") { affectedRows }
  }`;
  const create = creates ? { partitioning: { column: 'day', unit: 'DAY' } } : undefined;
  for (const _ of ['first', 'again']) expect((await data(insert, { create })).insertFrom.affectedRows).toBe(3);
  expect(double.table('data.t').rows()).toEqual(rows);
});
