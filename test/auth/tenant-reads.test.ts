import { describe, expect, test } from 'vitest';
import { collect } from '../support/client.ts';
import { column, useTarget } from '../support/targets.ts';
import { codeOf, describeSecured, failureOf, secured, securedBigQuery, sign } from './support.ts';
import { ownOrder, SECRET, tables, tenantConfig } from './tenants.ts';

const OWN = [2, 4, 6].map(ownOrder);
const byId = [{ column: 'id' }];
const TABLE = `id description labels primaryKey permissions rowCount byteCount modifiedAt clustering viewSql
  partitioning { column } columns { path defaultValue }`;

describeSecured('a tenant reads', tables, tenantConfig, (target) => {
  const acme = () => target.as('acme');
  const orders = (args) => ({ table: target.id('orders'), ...args });

  test.each([[undefined], [byId]])('only their rows and columns, ordered by %j', async (orderBy) => {
    const result = await acme().read(orders({ orderBy }), 'rows totalCount fields { name fields { name } }');
    expect(result.rows.toSorted((a, b) => a.id - b.id)).toEqual(OWN);
    expect(result.totalCount).toBe(3);
    expect(JSON.stringify(result)).not.toMatch(SECRET);
    expect((await target.as('other').read(orders(), 'totalCount')).totalCount).toBe(4);
  });

  test('no more by naming a whole struct, or by a filter that is always true', async () => {
    const where = { or: [{ column: 'id', gt: 0 }, { not: { column: 'id', gt: 0 } }] };
    const rows = await acme().rows(orders({ columns: ['address', 'lines'], where, orderBy: byId }));
    expect(rows).toEqual(OWN.map(({ address, lines }) => ({ address, lines })));
  });

  test.each([
    ['secret_margin', (name) => ({ columns: [name] })],
    ['secret_street', (name) => ({ columns: [`address.${name}`] })],
    ['secret_tenant', (name) => ({ where: { column: name, eq: 'other' } })],
    ['secret_cost', (name) => ({ where: { column: 'lines', any: { column: name, eq: 1 } } })],
    ['secret_margin', (name) => ({ orderBy: [{ column: name }] })],
  ])('the hidden column %s as if it were absent', async (name, argsOf) => {
    const errorFor = async (given) => {
      const error = await failureOf(acme().rows(orders(argsOf(given))));
      return [error.code, error.message.replace(given, 'NAME'), error.hint];
    };
    expect(await errorFor(name)).toEqual(await errorFor('absent'));
    expect((await errorFor(name)).join()).not.toMatch(SECRET);
  });

  test('a hidden table as if it were absent, however it is spelled', async () => {
    const answer = async (name) => {
      const query = 'query($id: ID!) { table(id: $id) { id } scan(table: $id) { rows } }';
      return JSON.stringify(await acme().request(query, { id: target.id(name) })).replaceAll(name, 'NAME');
    };
    const absent = await answer('absent');
    expect(absent).toContain('NOT_FOUND');
    for (const name of ['secret_costs', 'ORDERS', 'orders*', 'o*', '*', 'orders$2024', 'orders@0', 'orders '])
      expect(await answer(name)).toBe(absent);
    expect(
      await acme().rows({ table: `projects/${target.project}/datasets/data/tables/orders`, orderBy: byId }),
    ).toEqual(OWN);
  });

  test('a catalog with no hidden name, size or view SQL', async () => {
    const { projects } = await acme().data(`{ projects { datasets { nodes { tables { nodes { ${TABLE} } } } } } }`);
    const listed = projects[0].datasets.nodes[0].tables.nodes;
    expect(listed.map(({ id }) => id)).toEqual([target.id('costs'), target.id('orders')]);
    expect(JSON.stringify(listed)).not.toMatch(SECRET);
    expect(listed[1]).toMatchObject({ rowCount: null, byteCount: null, modifiedAt: null, primaryKey: null });
    expect(listed[1].permissions).toEqual(['read', 'insert', 'update', 'delete']);
    const { table } = await target.admin.data(`{ table(id: "${target.id('costs')}") { viewSql } }`);
    expect(table.viewSql).toMatch(SECRET);
  });

  test.each([[undefined], [byId]])('a plan and stats with no rule or size, ordered by %j', async (orderBy) => {
    const selection = `rows plan { estimatedBytes fields { name } steps { columns rowRestriction sql } }
      stats { servedBy bytesProcessed bytesBilled job { sql } }`;
    const { plan, stats } = await acme().read(orders({ orderBy }), selection);
    expect(plan).toMatchObject({ estimatedBytes: null, steps: [{ columns: null, rowRestriction: null, sql: null }] });
    expect(stats).toEqual({
      servedBy: expect.arrayContaining([expect.any(String)]),
      bytesProcessed: null,
      bytesBilled: null,
      job: null,
    });
  });

  test('none of the jobs that their reads start', async () => {
    await acme().walk(orders({ orderBy: byId, first: 1 }));
    const jobs = `{ project(id: "${target.project}") { jobs(allUsers: true) { nodes { id } } } }`;
    expect((await acme().data(jobs)).project.jobs.nodes).toEqual([]);
    const { nodes } = (await target.admin.data(jobs)).project.jobs;
    if (target.double) expect(nodes).not.toEqual([]);
    for (const { id } of nodes) expect(await acme().data(`{ job(id: "${id}") { sql } }`)).toEqual({ job: null });
  });

  test('aggregates of their own rows', async () => {
    const aggregate = (args) => acme().data(`{ aggregate(table: "${target.id('orders')}", ${args}) { rows } }`);
    const sum = await aggregate(
      'groupBy: [{ column: "note" }], measures: [{ as: "sum", function: SUM, column: "amount" }]',
    );
    expect(sum.aggregate.rows).toEqual([{ note: 'own', sum: '120' }]);
    const lines = await aggregate('unnest: "lines", measures: [{ as: "n", function: COUNT }]');
    expect(lines.aggregate.rows).toEqual([{ n: '3' }]);
    expect(await codeOf(aggregate('measures: [{ as: "m", function: MAX, column: "secret_margin" }]'))).toBe(
      'BAD_INPUT',
    );
  });

  test.each(['sse', 'ws'])('their own rows as a stream over %s', async (transport) => {
    const query = `subscription { scan(table: "${target.id('orders')}", batchSize: 2) { rows estimatedTotal } }`;
    const batches = (await collect(acme()[transport](query))).map(({ data }) => data.scan);
    expect(batches.flatMap(({ rows }) => rows).toSorted((a, b) => a.id - b.id)).toEqual(OWN);
    expect(batches.map(({ estimatedTotal }) => estimatedTotal)).toEqual([null, 3]);
  });

  test('their own rows through a link that takes no credential', async () => {
    const { downloadUrl } = await acme().read(orders({ orderBy: byId }), 'downloadUrl(format: NDJSON)');
    const lines = (await (await fetch(downloadUrl)).text()).trim().split('\n');
    expect(lines.map((line) => JSON.parse(line))).toEqual(OWN);
  });

  test('pages by a hidden key, with cursors that work for nobody else and only unchanged', async () => {
    const args = orders({ orderBy: [{ column: 'note' }], first: 1 });
    expect(await acme().walk(args)).toEqual(OWN);
    const cursorOf = async (client) => (await client.read(args, 'pageInfo { endCursor }')).pageInfo.endCursor;
    const after = await cursorOf(acme());
    expect(Buffer.from(after, 'base64url').toString()).not.toContain('acme');
    expect(await cursorOf(target.as('other'))).toHaveLength(after.length);
    const namesake = await sign({ sub: 'acme', role: 'tenant', tenant: 'acme' });
    for (const other of ['other', 'root', namesake])
      expect(await codeOf(target.as(other).rows({ ...args, after }))).toBe('BAD_INPUT');
    const altered = (after[0] === 'A' ? 'B' : 'A') + after.slice(1);
    expect(await codeOf(acme().rows({ ...args, after: altered }))).toBe('BAD_INPUT');
  });

  test('on with a cursor after their token is renewed', async () => {
    const [first, second] = await Promise.all(
      [1, 2].map((jti) => sign({ jti: String(jti), role: 'tenant', tenant: 'acme' })),
    );
    const args = orders({ orderBy: byId, first: 2 });
    const { pageInfo } = await target.as(first).read(args, 'pageInfo { endCursor }');
    expect(await target.as(second).rows({ ...args, after: pageInfo.endCursor })).toEqual([ownOrder(6)]);
  });

  test.each([[undefined], [null], [''], [{}], [['acme']], [2 ** 53]])('nothing with the claim %j', async (tenant) => {
    const error = await failureOf(target.as(await sign({ role: 'tenant', tenant })).rows(orders()));
    expect(error.code).toBe('FORBIDDEN');
    expect(error.message + error.hint).not.toMatch(SECRET);
  });

  test('the rows of each tenant that a list claim names', async () => {
    const tenantsOf = async (tenant) =>
      target
        .as(await sign({ role: 'tenant', tenant }))
        .rows({ table: target.id('costs'), columns: ['id'], orderBy: byId });
    expect(await tenantsOf(['acme', 'other'])).toEqual([{ id: '1' }, { id: '2' }]);
    expect(await tenantsOf([])).toEqual([]);
  });

  test("no error from a foreign row of a view, and none of the view's words", async () => {
    const args = (id) => ({
      table: target.id('costs'),
      where: {
        and: [
          { column: 'cost', gt: 0 },
          { column: 'id', eq: id },
        ],
      },
    });
    for (const tenant of ['acme', ['acme', 'absent', 'zebra']]) {
      const client = target.as(await sign({ role: 'tenant', tenant }));
      expect(await client.rows(args(3))).toEqual([]);
      expect(await client.rows(args(1))).toHaveLength(1);
    }
    const own = await failureOf(target.as('broken').rows(args(3)));
    expect(own.message + own.hint).not.toMatch(SECRET);
    const streamed = await collect(
      target.as('broken').sse(`subscription { scan(table: "${target.id('costs')}") { rows } }`),
    );
    expect(streamed.at(-1).errors).toHaveLength(1);
    expect(JSON.stringify(streamed)).not.toMatch(SECRET);
    expect((await failureOf(target.admin.rows(args(3)))).message).toMatch(SECRET);
  });

  test('no raw SQL', async () => {
    expect(await codeOf(acme().rows(orders({ rowRestriction: "secret_margin > ''" })))).toBe('FORBIDDEN');
    expect(await codeOf(acme().rows({ project: target.project, sql: 'SELECT 1' }))).toBe('FORBIDDEN');
  });
});

describe("BigQuery's own features under rules", () => {
  const fields = [column('id', 'INT64'), column('tenant', 'STRING'), column('secret_day', 'DATE')];
  const rows = ['acme', 'other'].map((tenant, id) => ({ id: String(id), tenant, secret_day: '2024-01-01' }));
  const rule = { allow: ['read'], columns: ['id'], where: { column: 'tenant', eq: 'acme' } };
  const grants = ['days', 'events_*'].map((name) => ({ on: `test-project.data.${name}`, ...rule }));
  const target = useTarget(async () => {
    const names = ['events_1', 'events_2', 'eventsecret'];
    const started = await securedBigQuery(Object.fromEntries(names.map((name) => [name, { fields, rows }])), () =>
      secured({ reader: { grants } }),
    );
    started.double.addTable('data.days', {
      fields,
      rows,
      timePartitioning: { type: 'DAY', field: 'secret_day' },
      requirePartitionFilter: true,
      clustering: { fields: ['secret_day', 'id'] },
    });
    return started;
  });

  test('a wildcard reaches only granted tables, each under the rule', async () => {
    const scan = (name) => target.as('reader').rows({ table: target.id(name) });
    expect(await scan('events_*')).toEqual([{ id: '0' }, { id: '0' }]);
    expect(await scan('events_2*')).toEqual([{ id: '0' }]);
    expect(await scan('events_1')).toEqual([{ id: '0' }]);
    expect(await codeOf(scan('events*'))).toBe('NOT_FOUND');
  });

  test('partitioning, clustering and a missing partition filter name no hidden column', async () => {
    const id = target.id('days');
    const answer = await target
      .as('reader')
      .request(`{ table(id: "${id}") { ${TABLE} } scan(table: "${id}") { rows } }`);
    expect(answer.data.table).toMatchObject({ partitioning: null, clustering: ['id'] });
    expect(answer.errors[0].extensions.code).toBe('BAD_INPUT');
    expect(JSON.stringify(answer)).not.toMatch(SECRET);
  });
});
