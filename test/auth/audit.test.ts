import { expect, test } from 'vitest';
import { collect } from '../support/client.ts';
import { useTarget } from '../support/targets.ts';
import { failureOf, securedEmbedded, writesOf } from './support.ts';
import { tables, tenantConfig } from './tenants.ts';

const target = useTarget(() => securedEmbedded(tables, tenantConfig));

async function linesOf(work) {
  const start = target.logs.length;
  await failureOf(work());
  return target.logs.slice(start);
}

test('a write is logged with who, what, where and outcome, and none of its values', async () => {
  const insert = () => writesOf(target.as('acme'), target.id('orders')).insert([{ id: 50, note: 'private words' }]);
  const lines = [...(await linesOf(insert)), ...(await linesOf(insert))];
  const event = {
    audit: 'write',
    subject: 'acme',
    via: 'key',
    role: 'tenant',
    action: 'insert',
    target: target.id('orders'),
  };
  expect(lines).toMatchObject([
    { ...event, outcome: 'ok', affectedRows: 1 },
    { ...event, outcome: 'ALREADY_EXISTS' },
  ]);
  expect(JSON.stringify(lines)).not.toContain('private');
});

test.each([
  ['query', 'query', '{ rows }'],
  ['query', 'dryRun', '{ statementType }'],
  ['subscription', 'query', '{ rows }'],
  ['mutation', 'execute', '{ id }'],
])('the SQL of %s %s is logged as text, without its parameters', async (type, action, selection) => {
  const sql = 'SELECT $a AS a -- "}\n-- {"audit":"forged"}';
  const query = `${type}($sql: String!) { ${action}(project: "local", sql: $sql, params: [{ name: "a", value: "private" }]) ${selection} }`;
  const lines = await linesOf(() => collect(target.admin.sse(query, { sql })));
  expect(lines).toMatchObject([{ audit: 'sql', subject: 'root', action, target: 'local', sql, outcome: 'ok' }]);
  expect(JSON.stringify(lines)).not.toContain('private');
});

test('a federated query has one line, with its SQL as it was sent', async () => {
  const sql = 'SELECT id FROM `local.data.orders`';
  const lines = await linesOf(() => target.admin.data(`{ federatedQuery(sql: "${sql}") { rows } }`));
  expect(lines).toMatchObject([{ audit: 'sql', action: 'federatedQuery', sql, outcome: 'ok' }]);
});

test('a refused write has its own line, and that of the refusal', async () => {
  const lines = await linesOf(() => target.as('acme').data(`mutation { deleteTable(id: "${target.id('orders')}") }`));
  expect(lines).toMatchObject([
    { audit: 'write', action: 'deleteTable', outcome: 'FORBIDDEN' },
    { audit: 'refusal', action: 'deleteTable', outcome: 'FORBIDDEN' },
  ]);
});

test('a refusal is logged on every transport, and an allowed read is not', async () => {
  const query = `{ scan(table: "${target.id('secret_costs')}") { rows } }`;
  const acme = target.as('acme');
  const ways = [
    () => acme.data(query),
    () => collect(acme.sse(`subscription ${query}`)),
    () => collect(acme.ws(`subscription ${query}`)),
    () => target.gateway.execute({ query }, { subject: 'acme', role: 'tenant' }),
  ];
  for (const way of ways) {
    expect(await linesOf(way)).toMatchObject([
      { audit: 'refusal', subject: 'acme', outcome: 'NOT_FOUND', reason: expect.stringContaining('secret_costs') },
    ]);
  }
  expect(await linesOf(() => acme.rows({ table: target.id('orders') }))).toEqual([]);
});

test('a bad credential or link is logged by its address, and never itself', async () => {
  const stranger = target.as('private');
  const ways = [
    ['request', () => stranger.data('{ __typename }')],
    ['connection', () => collect(stranger.ws('{ __typename }'))],
    ['download', () => fetch(`${target.url}/downloads/private`)],
  ];
  for (const [action, way] of ways) {
    const lines = await linesOf(way);
    expect(lines).toMatchObject([{ audit: 'refusal', action, address: '127.0.0.1' }]);
    expect(JSON.stringify(lines)).not.toContain('private');
  }
});
