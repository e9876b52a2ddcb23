import { describe, expect, test } from 'vitest';
import { column, useTarget } from '../support/targets.ts';
import { apiKey, codeOf, describeSecured, secured, securedBigQuery, securedEmbedded, writesOf } from './support.ts';

const claim = { claim: 'tenant' };
const ALL = ['read', 'insert', 'update', 'delete'];
const SCAN = `query($table: ID!, $asOf: Timestamp) { scan(table: $table, columns: ["id"], asOf: $asOf) { rows } }`;
const EXECUTE = 'mutation($project: ID!, $sql: String!) { execute(project: $project, sql: $sql) { id } }';
const idsIn = async (client, table, asOf) =>
  (await client.data(SCAN, { table, asOf })).scan.rows.map(({ id }) => Number(id)).sort((a, b) => a - b);
/** One role for each rule, with a key of its own name and the claim `tenant`. */
const ruled = (on, rules, tenant, allow = ALL) => ({
  roles: Object.fromEntries(Object.entries(rules).map(([role, where]) => [role, { grants: [{ on, allow, where }] }])),
  auth: { apiKeys: [apiKey('root', 'admin'), ...Object.keys(rules).map((role) => apiKey(role, role, { tenant }))] },
});

describe('a rule on _TABLE_SUFFIX', () => {
  const suffix = (tests) => ({ column: '_table_suffix', ...tests });
  const shards = [1, 7, 17, 170, 27];
  const fields = [column('id', 'INT64')];
  const tables = Object.fromEntries(shards.map((id) => [`orders_${id}`, { fields, rows: [{ id: String(id) }] }]));
  const cases = {
    eq: [suffix({ eq: claim }), [7]],
    in: [suffix({ in: [claim, '170'] }), [7, 170]],
    neq: [suffix({ neq: '17' }), [1, 7, 27, 170]],
    notIn: [suffix({ notIn: [claim, '1'] }), [17, 27, 170]],
    range: [suffix({ gt: '17', lte: claim }), [7, 27, 170]],
    startsWith: [suffix({ startsWith: '17' }), [17, 170]],
    mixed: [{ or: [suffix({ eq: claim }), { not: suffix({ lt: '17' }), column: 'id', lt: 20 }] }, [7, 17]],
    endsWith: [suffix({ endsWith: claim }), [7, 17, 27]],
    like: [suffix({ like: '_7' }), [17, 27]],
  };
  const rules = Object.fromEntries(Object.entries(cases).map(([role, [where]]) => [role, where]));
  const t = useTarget(() =>
    securedBigQuery(tables, (project) => ({
      ...ruled(`${project}.data.orders_*`, rules, '7'),
      expose: [{ dataset: `${project}.data` }, { table: `${project}.data.orders_1*`, name: 'teens' }],
    })),
  );
  const seen = (role, name) =>
    idsIn(t.as(role), t.id(name)).catch((error) => (error.code === 'NOT_FOUND' ? [] : Promise.reject(error)));

  test.each(Object.entries(cases))("is measured from the grant's prefix: %s", async (role, [, own]) => {
    expect(await seen(role, 'orders_*')).toEqual(own);
    for (const id of shards) expect(await seen(role, `orders_${id}`)).toEqual(own.filter((each) => each === id));
    for (const start of ['1', '17', '2']) {
      const inside = role === 'endsWith' || role === 'like' ? [] : own.filter((id) => String(id).startsWith(start));
      expect(await seen(role, `orders_${start}*`)).toEqual(inside);
    }
  });

  test('hides the shards and wildcards that it excludes', async () => {
    const { dataset, ...named } = await t.as('eq').data(`{
      dataset(id: "test-project.data") { tables { nodes { id } } }
      shard: table(id: "${t.id('orders_17')}") { id }
      wildcard: table(id: "${t.id('orders_1*')}") { id } }`);
    expect([dataset.tables.nodes, named]).toEqual([[{ id: t.id('orders_7') }], { shard: null, wildcard: null }]);
    const { __type } = await t.as('eq').data('{ __type(name: "Query") { fields { name } } }');
    expect(__type.fields.filter(({ name }) => /orders|teens/.test(name))).toEqual([]);
  });

  test('is not dodged by another spelling, which a case-insensitive dataset would answer to', async () => {
    const stored = { tableReference: { tableId: 'orders_x' }, schema: { fields } };
    t.double.faults.fail('tables.get', { status: 200, body: JSON.stringify(stored), match: /orders_X/ });
    expect(await t.as('neq').data(`{ table(id: "${t.id('orders_X')}") { id } }`)).toEqual({ table: null });
  });

  test("lets a caller write their own shard, and no other's", async () => {
    const remove = (name) => writesOf(t.as('eq'), t.id(name)).remove({ column: 'id', gt: 0 });
    expect(await writesOf(t.as('eq'), t.id('orders_7')).insert([{ id: 8 }])).toBe(1);
    expect([await codeOf(remove('orders_17')), await remove('orders_7')]).toEqual(['NOT_FOUND', 2]);
  });
});

describe('a rule on _TABLE_SUFFIX, on the embedded engine', () => {
  const shard = { fields: [column('id', 'INT64')], rows: [{ id: '1' }] };
  const own = { column: '_TABLE_SUFFIX', eq: claim };
  const t = useTarget(() =>
    securedEmbedded({ orders_7: shard, orders_17: shard }, () => ruled('local.data.orders_*', { own }, '7')),
  );

  test('picks tables by their names', async () => {
    expect(await idsIn(t.as('own'), t.id('orders_7'))).toEqual([1]);
    expect(await codeOf(idsIn(t.as('own'), t.id('orders_17')))).toBe('NOT_FOUND');
  });
});

describe('time travel', () => {
  const orders = { fields: [column('id', 'INT64'), column('tenant', 'STRING')], rows: [{ id: '1', tenant: 'a' }] };
  const where = { column: 'tenant', eq: 'a' };
  const t = useTarget(() =>
    securedBigQuery({ orders }, (project) => {
      const role = (grant) => ({ grants: [{ on: `${project}.data.orders`, allow: ['read'], ...grant }] });
      const allow = ['read', 'timeTravel'];
      return secured({
        rows: role({ where }),
        columns: role({ columns: ['id'] }),
        plain: role(),
        auditor: role({ where, allow }),
      });
    }),
  );

  test('needs a permission of its own under a rule', async () => {
    const asOf = new Date().toISOString();
    for (const role of ['rows', 'columns'])
      expect(await codeOf(idsIn(t.as(role), t.id('orders'), asOf))).toBe('FORBIDDEN');
    for (const role of ['plain', 'auditor']) expect(await idsIn(t.as(role), t.id('orders'), asOf)).toEqual([1]);
  });
});

describe('a rule on a generated column', () => {
  const t = useTarget(() =>
    securedEmbedded({}, () => ruled('local.data.users', { tenant: { column: 'tenant', eq: claim } }, 'a.example')),
  );

  test('forbids a write to what the column is made from, at any remove', async () => {
    const sql = `CREATE TABLE data.users (id BIGINT, "E-mail" VARCHAR, note VARCHAR,
        domain VARCHAR AS (split_part("e-mail", '@', 2)), tenant VARCHAR AS (lower(domain)));
      INSERT INTO data.users VALUES (1, 'x@a.example', '')`;
    await t.admin.data(EXECUTE, { project: 'local', sql });
    const { update, insert, upsert } = writesOf(t.as('tenant'), t.id('users'));
    const [first, moved] = [{ column: 'id', eq: 1 }, { 'E-mail': 'x@b.example' }];
    expect(await codeOf(update(first, moved))).toBe('FORBIDDEN');
    expect(await codeOf(upsert([{ id: 1, ...moved }], ['id']))).toBe('FORBIDDEN');
    expect(await codeOf(insert([{ id: 2, ...moved }]))).toBe('FORBIDDEN');
    expect(await update(first, { note: 'kept' })).toBe(1);
    expect(await idsIn(t.as('tenant'), t.id('users'))).toEqual([1]);
  });
});

describe('a rule on a column that BigQuery generates', () => {
  const generatedColumn = {
    generatedMode: 'GENERATED_ALWAYS',
    generatedExpressionInfo: { generationExpression: 'LOWER(`email`)' },
  };
  const fields = [column('id', 'INT64'), column('email', 'STRING'), column('tenant', 'STRING', { generatedColumn })];
  const users = { fields, rows: [{ id: '1', email: 'A', tenant: 'a' }] };
  const t = useTarget(() =>
    securedBigQuery({ users }, (project) => ruled(`${project}.data`, { tenant: { column: 'tenant', eq: claim } }, 'a')),
  );

  test('forbids a write to its source too', async () => {
    const { update } = writesOf(t.as('tenant'), t.id('users'));
    expect(await codeOf(update({ column: 'id', eq: 1 }, { email: 'B' }))).toBe('FORBIDDEN');
    expect(await update({ column: 'id', eq: 1 }, { id: 2 })).toBe(1);
  });
});

const exactCases = {
  eq: [{ column: 'tenant', eq: claim }, [1]],
  in: [{ column: 'tenant', in: claim }, [1]],
  neq: [{ column: 'tenant', neq: claim }, [2, 3]],
  gte: [{ column: 'tenant', gte: claim }, [1, 3]],
  startsWith: [{ column: 'tenant', startsWith: claim }, [1]],
  ignoreCase: [{ column: 'tenant', eq: claim, ignoreCase: true }, [1, 2]],
};
const exactRules = Object.fromEntries(Object.entries(exactCases).map(([role, [where]]) => [role, where]));

describeSecured(
  'a rule on a case-insensitive column',
  {},
  (project) => ruled(`${project}.data`, exactRules, 'a'),
  (t) => {
    test('compares exactly, in a table and through a view', async () => {
      const type = t.double ? "STRING COLLATE 'und:ci'" : 'VARCHAR COLLATE NOCASE';
      for (const sql of [
        `CREATE TABLE data.orders (id BIGINT, tenant ${type}, note STRING)`,
        "INSERT INTO data.orders (id, tenant) VALUES (1, 'a'), (2, 'A'), (3, 'b')",
        'CREATE VIEW data.shown AS SELECT * FROM data.orders',
      ])
        await t.admin.data(EXECUTE, { project: t.project, sql });
      for (const [role, [, ids]] of Object.entries(exactCases))
        for (const name of ['orders', 'shown']) expect(await idsIn(t.as(role), t.id(name)), role).toEqual(ids);
    });

    test("changes no other tenant's rows", async () => {
      const { update, upsert, remove } = writesOf(t.as('eq'), t.id('orders'));
      const all = { column: 'id', gt: 0 };
      expect(await update(all, { note: 'own' })).toBe(1);
      expect(await upsert([{ id: 2, note: 'own' }], ['id'])).toBe(1);
      expect(await remove(all)).toBe(2);
      expect(await idsIn(t.admin, t.id('orders'))).toEqual([2, 3]);
    });
  },
);

describe('a rule on an ordinary BigQuery column', () => {
  const orders = { fields: [column('id', 'INT64'), column('tenant', 'STRING')], rows: [{ id: '1', tenant: 'a' }] };
  const t = useTarget(() =>
    securedBigQuery({ orders }, (project) => ({
      ...ruled(`${project}.data`, exactRules, 'a'),
      log: { level: 'debug' },
    })),
  );

  test('stays a bare comparison, which prunes and which a read session takes', async () => {
    expect(await idsIn(t.as('eq'), t.id('orders'))).toEqual([1]);
    expect(t.logs.find(({ msg }) => msg === 'BigQuery read session').filter).toBe('`tenant` = ?');
  });
});

describeSecured(
  "a job's error",
  { cells: { fields: [column('text', 'STRING')], rows: [{ text: 'hidden cell' }] } },
  (on) =>
    secured({ watcher: { grants: [{ on, allow: ['jobs'] }] }, analyst: { grants: [{ on, allow: ['jobs', 'sql'] }] } }),
  (t) => {
    test('is worded by the engine only for a role with sql', async () => {
      const sql = 'SELECT CAST(text AS INT64) FROM data.cells';
      const { errors } = await t.admin.request(EXECUTE, { project: t.project, sql });
      const id = JSON.stringify(errors[0].extensions.jobId);
      const fields = '{ error { reason message location } warnings { message } statistics }';
      const shownTo = async (role) =>
        [
          await t.as(role).data(`{ job(id: ${id}) ${fields} }`),
          await t.as(role).data(`{ project(id: "${t.project}") { jobs { nodes ${fields} } } }`),
          await t.as(role).data(`mutation { cancelJob(id: ${id}) ${fields} }`),
          (await t.as(role).ws(`subscription { job(id: ${id}) ${fields} }`).next()).value,
        ].map((reply) => JSON.stringify(reply));
      for (const reply of await shownTo('analyst')) expect(reply).toContain('hidden cell');
      for (const reply of await shownTo('watcher')) {
        expect(reply).toContain('"reason":"invalid');
        expect(reply).not.toContain('hidden cell');
      }
    });
  },
);
