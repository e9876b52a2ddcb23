import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { composeServices } from '@apollo/composition';
import { parse } from 'graphql';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parse as parseYaml } from 'yaml';
import { blocksOf } from '../docs-pages.ts';
import { clientOf } from '../support/client.ts';
import { startGateway } from '../support/gateway.ts';
import { column } from '../support/targets.ts';
import { as, describeTyped, exposeShop, keysFor, shopTables } from '../tables/shop.ts';

const tables = {
  ...shopTables(),
  days: {
    primaryKey: ['at', 'site'],
    fields: [column('at', 'TIMESTAMP'), column('site', 'STRING'), column('hits', 'INT64')],
    rows: ['01 a', '01 b', '02 a', '02 b'].map((each, index) => ({
      at: `2024-01-${each.slice(0, 2)}T00:00:00.000000Z`,
      site: each.slice(3),
      hits: String(index),
    })),
  },
  events: { fields: [column('id', 'INT64')], rows: ['1', '1', '9007199254740993'].map((id) => ({ id })) },
};
const configOf = (project) => ({
  schema: { subgraph: true },
  expose: [
    ...exposeShop(project),
    { name: 'days', table: `${project}.data.days` },
    { name: 'events', table: `${project}.data.events`, key: ['id'] },
  ],
  auth: keysFor({ root: { role: 'admin' }, acme: { role: 'tenant' } }),
  roles: {
    tenant: {
      introspection: false,
      maxPageSize: 4,
      grants: [{ on: `${project}.data.orders`, allow: ['read'], where: { column: 'tenant', eq: 'acme' } }],
    },
  },
});
const entities = (selection) => `query($all: [_Any!]!) { _entities(representations: $all) { ${selection} } }`;
const refs = (__typename, ...ids) => ids.map((id) => ({ __typename, id }));

describeTyped('a subgraph', tables, configOf, (t) => {
  test('composes with all that is built in', async () => {
    const { _service: service } = await as(t, 'root').data('{ _service { sdl } }');
    expect(service.sdl).toContain('type Days @key(fields: "at site")');
    expect(composeServices([{ name: 'gadwall', typeDefs: parse(service.sdl) }]).errors).toBeUndefined();
    await expect(as(t, 'acme').data('{ _service { sdl } }')).rejects.toMatchObject({ code: 'FORBIDDEN' });
  });

  test('gives entities in the order asked, with one statement for each type', async () => {
    const all = [...refs('Orders', 2, '999', '1', null, '2'), ...refs('Customers', 1), ...refs('Items', 1)];
    const query = entities('... on Orders { id: status customer { id } } ... on Customers { __typename name }');
    const second = { id: 'open', customer: { id: '7' } };
    expect(await as(t, 'root').data(query, { all })).toEqual({
      _entities: [
        second,
        null,
        { id: 'paid', customer: { id: '2' } },
        null,
        second,
        { __typename: 'Customers', name: 'Ann' },
        {},
      ],
    });
    if (!t.double) return;
    const before = t.double.log.queries.length;
    const many = refs('Orders', ...Array.from({ length: 2000 }, (_, index) => index));
    const { _entities: found } = await as(t, 'root').data(entities('... on Orders { customer { id } }'), { all: many });
    expect([found.filter(Boolean).length, t.double.log.queries.length - before]).toEqual([36, 1]);
  });

  test('a row rule makes hidden rows null, across several pages of keys', async () => {
    const all = refs('Orders', 1, 2, 3, 4, 5, 6, 7);
    const { _entities: found } = await as(t, 'acme').data(entities('... on Orders { id }'), { all });
    expect(found.map((row) => row?.id ?? null)).toEqual(['1', null, '3', null, '5', null, '7']);
    await expect(as(t, 'acme').data(entities('__typename'), { all: refs('Customers', 1) })).rejects.toThrow(
      'there is no entity type "Customers"',
    );
  });

  test('a key of several columns matches as a whole, in any spelling', async () => {
    const all = [
      { __typename: 'Days', at: '2024-01-02T01:00:00+01:00', site: 'a' },
      { __typename: 'Days', at: '2024-01-01T00:00:00Z', site: 'b' },
    ];
    const query = entities('... on Days { hits }');
    expect(await as(t, 'root').data(query, { all })).toEqual({ _entities: [{ hits: '2' }, { hits: '1' }] });
    await expect(as(t, 'root').data(query, { all: [{ __typename: 'Days', site: 'a' }] })).rejects.toThrow(
      'representations[0] lacks the key field at',
    );
  });

  test('a key that repeats fails its entity alone', async () => {
    const all = refs('Events', '9007199254740993', 1, '9007199254740992');
    expect(await as(t, 'root').request(entities('... on Events { id }'), { all })).toMatchObject({
      data: { _entities: [{ id: '9007199254740993' }, null, null] },
      errors: [{ path: ['_entities', 1], message: expect.stringContaining('several rows with the same key') }],
    });
  });
});

test("the manual's supergraph answers in both directions, under each caller's rules", async () => {
  vi.stubEnv('APOLLO_TELEMETRY_DISABLED', 'true');
  for (const name of ['APOLLO_KEY', 'APOLLO_GRAPH_REF', 'http_proxy', 'HTTP_PROXY']) vi.stubEnv(name, undefined);
  vi.stubEnv('GADWALL_KEY', 'root');
  const gadwall = await startGateway({
    ...parseYaml(blocksOf('docs/graph.md', 'yaml')[1]),
    auth: keysFor({ root: { role: 'admin' }, two: { role: 'tenant' } }),
    roles: { tenant: { grants: [{ on: 'local.shop.customers', allow: ['read'], where: { column: 'id', eq: 2 } }] } },
  });
  onTestFinished(gadwall.stop);
  const program = join(import.meta.dirname, 'recipe.tmp.mjs');
  const [recipe] = blocksOf('docs/graph.md', 'js');
  writeFileSync(program, recipe.replace('http://127.0.0.1:4000/graphql', gadwall.url).replaceAll(/400[12]/g, '0'));
  const { support, router, url } = await import(program).finally(() => rmSync(program));
  onTestFinished(() => Promise.all([router.stop(), support.stop()]).then(() => void vi.unstubAllEnvs()));

  const { customer } = await as(gadwall, 'root').data('{ customer(first: 3) { nodes { name } } }');
  const [one, two, three] = customer.nodes;
  const tickets = async (key) =>
    (await as(clientOf(url), key).data('{ tickets { customer { name } } }')).tickets.map((each) => each.customer);
  expect(await tickets('root')).toEqual([one, two]);
  const seen = await as(clientOf(url), 'two').request('{ tickets { customer { name } } }');
  expect(seen.data.tickets.map((each) => each.customer?.name ?? null)).toEqual([null, two.name]);
  expect(await as(clientOf(url), 'root').data('{ customer(first: 3) { nodes { name openTickets } } }')).toEqual({
    customer: { nodes: [one, two, three].map((row, index) => ({ ...row, openTickets: index < 2 ? 1 : 0 })) },
  });
  expect((await clientOf(url).request('{ customer { totalCount } }')).errors[0].message).toContain('401');
});
