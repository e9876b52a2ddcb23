import { expect, test } from 'vitest';
import { apiKey, secured, securedEmbedded } from '../auth/support.ts';
import { column, useTarget } from '../support/targets.ts';

// Nested reads that arrive together share statements. The children lie scattered over several row groups.

const [PARENTS, CHILDREN] = [10_000, 400_000];
const TENANTS = ['acme', 'zeta'];
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const whole = (name) => column(name, 'INT64', { mode: 'REQUIRED' });
const tables = {
  parents: { primaryKey: ['id'], fields: [whole('id')], rows: [] },
  children: { fields: [whole('id'), whole('parent'), column('tenant', 'STRING')], rows: [] },
};

const t = useTarget(async () => {
  const grants = [
    { on: 'local.data.parents', allow: ['read'] },
    { on: 'local.data.children', allow: ['read'], where: { column: 'tenant', eq: { claim: 'tenant' } } },
  ];
  const relations = { children: { table: 'local.data.children', on: { id: 'parent' }, many: true } };
  const target = await securedEmbedded(tables, () => ({
    ...secured({ tenant: { grants } }, { apiKeys: TENANTS.map((tenant) => apiKey(tenant, 'tenant', { tenant })) }),
    expose: [{ table: 'local.data.parents', name: 'parents', relations }],
    cache: { results: false },
  }));
  const sql = `INSERT INTO data.parents SELECT i FROM range(${PARENTS}) AS _(i) ORDER BY hash(i);
    INSERT INTO data.children SELECT i, i % ${PARENTS}, ['acme', 'zeta'][1 + i // ${PARENTS} % 2]
    FROM range(${CHILDREN}) AS _(i) ORDER BY hash(i)`;
  await target.admin.data('mutation($sql: String!) { execute(project: "local", sql: $sql) { state } }', { sql });
  return target;
});

const FAMILY = 'id children(orderBy: [{ id: DESC }], first: $most) { id }';
const PAGE = `query($from: Int64!, $most: Int) {
  parents(where: { id: { gte: $from } }, first: 50) { nodes { ${FAMILY} } pageInfo { hasNextPage } } }`;
const ONE = `query($id: Int64!, $most: Int) { parent: parents_by_key(id: $id) { ${FAMILY} } }`;

function familyOf(id, tenant, most) {
  const turns = times(CHILDREN / PARENTS, (turn) => turn).filter((turn) => TENANTS[turn % 2] === tenant);
  const children = turns.toReversed().map((turn) => ({ id: String(turn * PARENTS + id) }));
  return { id: String(id), children: children.slice(0, most) };
}

test('pages and look-ups each get their own children, in order and under their own rule', async () => {
  const asks = times(24, async (n) => {
    const [tenant, most, from] = [TENANTS[n % 2], n % 3 === 0 ? 2 : undefined, PARENTS - 1 - n * 37];
    const client = t.as(tenant);
    const [page, one] = await Promise.all([
      client.data(PAGE, { from, most }),
      client.data(ONE, { id: from + 1, most }),
    ]);
    expect(page.parents).toEqual({
      nodes: times(Math.min(50, PARENTS - from), (step) => familyOf(from + step, tenant, most)),
      pageInfo: { hasNextPage: from + 50 < PARENTS },
    });
    expect(one.parent).toEqual(n === 0 ? null : familyOf(from + 1, tenant, most));
  });
  await Promise.all(asks);
});

test('every list keeps its order where several threads gather it', async () => {
  const query = `query($most: Int) { parents(first: ${PARENTS}) { nodes { ${FAMILY} } } }`;
  const { parents } = await t.as('zeta').data(query);
  expect(JSON.stringify(parents.nodes) === JSON.stringify(times(PARENTS, (id) => familyOf(id, 'zeta')))).toBe(true);
});
