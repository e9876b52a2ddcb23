import { buildClientSchema, getIntrospectionQuery, isSpecifiedScalarType, validateSchema } from 'graphql';
import { describe, expect, test } from 'vitest';
import { embeddedTarget, useTarget } from '../support/targets.ts';
import { as, exposeShop, keysFor, shopTables } from '../tables/shop.ts';

const grant = (on, ...allow) => ({ grants: [{ on, allow }] });
const roles = {
  reader: grant('local.data', 'read'),
  writer: grant('local.data.items', 'insert'),
  analyst: grant('local', 'read', 'sql'),
};
const auth = keysFor(Object.fromEntries(['admin', ...Object.keys(roles)].map((role) => [role, { role }])));
const start = (more) => () => embeddedTarget(shopTables(), { auth, roles, expose: exposeShop('local'), ...more });

async function schemaOf(client, query = getIntrospectionQuery()) {
  const schema = buildClientSchema(await client.data(query));
  expect(validateSchema(schema)).toEqual([]);
  return schema;
}
const fieldsOf = (type) => Object.keys(type.getFields());
const typesOf = (schema) =>
  Object.values(schema.getTypeMap())
    .filter((type) => !type.name.startsWith('__') && !isSpecifiedScalarType(type))
    .map(({ name }) => name);

describe("a role's schema", () => {
  const t = useTarget(start({}));

  test('has no mutation and no SQL for a role that only reads, however long the request', async () => {
    for (const padding of ['', ' '.repeat(20_000)]) {
      const schema = await schemaOf(as(t, 'reader'), getIntrospectionQuery() + padding);
      expect(schema.getMutationType()).toBeNull();
      expect(fieldsOf(schema.getQueryType()).filter((name) => !/^(?:customers|orders|items)/.test(name))).toEqual([
        'aggregate',
        'dataset',
        'project',
        'projects',
        'scan',
        'table',
        'viewer',
      ]);
      expect(typesOf(schema)).not.toContain('LoadOptions');
    }
  });

  test('has the mutations that its permissions allow', async () => {
    const mutations = async (role) => fieldsOf((await schemaOf(as(t, role))).getMutationType());
    expect(await mutations('writer')).toEqual(['insertRows', 'insert_items']);
    expect(await mutations('analyst')).toEqual(['cancelJob', 'execute']);
    expect(await mutations('admin')).toEqual(expect.arrayContaining(['deleteDataset', 'refreshMirror']));
  });

  test('a field that is not shown is FORBIDDEN, alone, beside a typed field and in a long request', async () => {
    const sql = 'query(project: "local", sql: "SELECT 1") { rows }';
    const drop = 'mutation { deleteDataset(id: "local.data", cascade: true) }';
    for (const query of [drop, drop + ' '.repeat(20_000), `{ ${sql} orders { totalCount } }`])
      await expect(as(t, 'reader').data(query)).rejects.toMatchObject({ code: 'FORBIDDEN' });
  });
});

describe('builtins: false', () => {
  const expose = [
    { name: 'order', table: 'local.data.orders' },
    { name: 'project', table: 'local.data.items' },
  ];
  const t = useTarget(start({ schema: { builtins: false }, expose }));

  test('leaves only typed fields, and frees the built-in names for tables', async () => {
    const schema = await schemaOf(as(t, 'admin'));
    expect(fieldsOf(schema.getQueryType()).filter((name) => !/^(?:order|project)(?:_|$)/.test(name))).toEqual([]);
    expect(typesOf(schema).filter((name) => /^(?:Table|Dataset|Job)/.test(name))).toEqual([]);
    expect(await as(t, 'reader').data('{ order_by_key(id: 1) { __typename } project_by_key(id: 1) { __typename } }')) //
      .toEqual({ order_by_key: { __typename: 'Order' }, project_by_key: { __typename: 'Project' } });
    await expect(as(t, 'admin').data('{ scan(table: "local.data.orders") { rows } }')).rejects.toThrow(
      'Cannot query field "scan"',
    );
  });

  test('a role with nothing to read has a valid schema, and can write', async () => {
    expect(fieldsOf((await schemaOf(as(t, 'writer'))).getQueryType())).toEqual(['_empty']);
    expect(await as(t, 'writer').data('mutation { insert_project(rows: [{ id: 900 }]) { affectedRows } }')).toEqual({
      insert_project: { affectedRows: 1 },
    });
  });

  test("GraphiQL's examples name no built-in field", async () => {
    const page = await (await fetch(t.url, { headers: { accept: 'text/html' } })).text();
    expect([page.includes('query Fields'), page.includes('query Browse')]).toEqual([true, false]);
  });
});

describe('typePrefix', () => {
  const t = useTarget(start({ schema: { typePrefix: 'Bq' }, limits: { maxConnectionDepth: 1 } }));

  test('starts every type but the roots, in introspection, variables, fragments and __typename', async () => {
    const admin = as(t, 'admin');
    const types = typesOf(await schemaOf(admin));
    expect(types.filter((name) => !/^Bq(?!Bq)/.test(name)).toSorted()).toEqual(['Mutation', 'Query', 'Subscription']);
    expect(types).toEqual(expect.arrayContaining(['BqProject', 'BqInt64Filter', 'BqStringFilter']));
    const query = `query($where: BqOrdersFilter) { projects { __typename }
      orders(where: $where, orderBy: [{ id: DESC }]) { nodes { __typename ... on BqOrders { id } } } }`;
    expect(await admin.data(query, { where: { id: { eq: 2 } } })).toEqual({
      projects: [{ __typename: 'BqProject' }],
      orders: { nodes: [{ __typename: 'BqOrders', id: '2' }] },
    });
  });

  test("the catalog's limits still hold", async () => {
    const nested = '{ projects { datasets { nodes { tables { nodes { id } } } } } }';
    await expect(as(t, 'admin').data(nested)).rejects.toMatchObject({ limit: 'maxConnectionDepth' });
  });
});
