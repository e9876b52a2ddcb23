import { hash } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import WebSocket from 'ws';
import { CHECKOUT, serveCommand } from '../support/command.ts';
import { temporaryDirectory } from '../support/gateway.ts';
import { CLIENT_PACKAGES, DOCUMENTED_FILES, printed, writeApp } from './support/documented.ts';
import { install, INSTALL_TIMEOUT, run } from './support/npm.ts';

const VISITS = [
  { id: '1', page: 'home', seconds: '10' },
  { id: '1', page: 'cart', seconds: '20' },
  { id: '2', page: 'home', seconds: '9007199254740993' },
];
/** In place of gadwall.js, this leaves each library to its defaults. */
const NO_KEYS = `export const typePolicies = {}, keys = {}, getDataID = undefined;
  export const noteAliases = (...given) => given.at(-1), keepResponse = noteAliases;`;

const cwd = temporaryDirectory();
let gateway;
/** Two selections of one page, and their union. Between the first two, a row is put before all others. */
const SHIFTING = {
  groups: [
    'shop_products_aggregate(groupBy: [{ column: category }], first: 2)',
    ['key { category } max { name }', 'key { category } sum { price }', 'key { category } max { name } sum { price }'],
  ],
  'rows without their key': [
    'shop_products(orderBy: [{ category: ASC }], first: 2)',
    ['category name', 'category price', 'category name price'],
  ],
  'rows with and without their key': [
    'shop_products(orderBy: [{ category: ASC }], first: 3)',
    ['id name', 'price', 'id name price'],
  ],
};
/** The first two are one page. */
const TWICE = `{
  a: files_visits_aggregate(groupBy: [{ column: page }]) { nodes { count } }
  b: files_visits_aggregate(groupBy: [{ column: page }]) { nodes { sum { seconds } } }
  c: files_visits_aggregate(groupBy: [{ column: id_ }]) { nodes { count sum { seconds } } } }`;
let added = 0;

/** A cache may know nothing of the union. What it does know must be true. */
async function expectNoMixing([field, selections], client) {
  const [before, after, both] = selections.map((selection) => `{ page: ${field} { nodes { ${selection} } } }`);
  await client.fetch(before);
  const row = `{ id: ${1000 + ++added}, name: "New ${added}", category: "${999 - added}", price: ${added} }`;
  await gateway.data(`mutation { insert_shop_products(rows: [${row}]) { affectedRows } }`);
  expect(await client.fetch(after)).toMatchObject(await gateway.data(after));
  const right = await gateway.data(both);
  expect((await client.cached(both)) ?? right).toMatchObject(right);
}

const newApp = (files) => writeApp(mkdtempSync(join(cwd, 'app-')), gateway.url, files);
const newClient = async (library, module) =>
  (await import(join(newApp({ 'gadwall.js': module }), `${library}.js`))).client;

beforeAll(async () => {
  await install(CLIENT_PACKAGES);
  vi.stubGlobal('WebSocket', WebSocket);
  writeFileSync(
    join(cwd, 'visits.csv'),
    ['id,page,seconds', ...VISITS.map((visit) => Object.values(visit))].join('\n'),
  );
  gateway = await serveCommand(['--demo', 'visits.csv'], { cwd });
}, INSTALL_TIMEOUT);

afterAll(async () => {
  await gateway?.stop();
  rmSync(cwd, { recursive: true });
});

describe.each(['apollo', 'urql'])('%s', (library) => {
  const ROWS = '{ files_visits(orderBy: [{ seconds: ASC }]) { nodes { id page seconds } } }';
  let client;

  async function clientWith(module) {
    const { drivers } = await import('./support/drivers.ts');
    return drivers[library](await newClient(library, module));
  }

  beforeAll(async () => {
    client = await clientWith(await printed(cwd, '--client', library));
  });

  test('keeps apart rows whose id repeats', async () => {
    expect((await client.fetch(ROWS)).files_visits.nodes).toMatchObject(VISITS);
    expect((await client.cached(ROWS)).files_visits.nodes).toMatchObject(VISITS);
  });

  test('mixes those rows up without the printed keys', async () => {
    const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
    const naive = await clientWith(NO_KEYS);
    await naive.fetch(ROWS);
    const [first, second] = (await naive.cached(ROWS)).files_visits.nodes;
    expect(first).toMatchObject({ id: '1' });
    expect(second).toEqual(first);
    warn.mockRestore();
  });

  test('keeps apart two groupings of one table', async () => {
    const grouped = (groupBy) =>
      `{ groups: files_visits_aggregate(groupBy: ${groupBy}) { nodes { key { id_ page } count sum { seconds } } } }`;
    const group = (id_, page, count, seconds) => ({ key: { id_, page }, count, sum: { seconds } });
    const expected = {
      [grouped('[{ column: id_ }]')]: [group('1', null, 2, '30'), group('2', null, 1, '9007199254740993')],
      [grouped('[{ column: id_ }, { column: page }]')]: [
        group('1', 'cart', 1, '20'),
        group('1', 'home', 1, '10'),
        group('2', 'home', 1, '9007199254740993'),
      ],
    };
    for (const read of [client.fetch, client.cached]) {
      for (const [query, groups] of Object.entries(expected))
        expect((await read(query)).groups.nodes).toMatchObject(groups);
    }
  });

  test.each(Object.keys(SHIFTING))('does not mix %s across a write', (name) => expectNoMixing(SHIFTING[name], client));

  test('reads one page of groups twice in a query', async () => {
    const right = await gateway.data(TWICE);
    expect([await client.fetch(TWICE), await client.cached(TWICE)]).toMatchObject([right, right]);
  });

  test('does not take an alias for the key', async () => {
    const query = '{ shop_orders(where: { customer_id: { eq: 1 } }, first: 3) { nodes { id: customer_id amount } } }';
    const right = await gateway.data(query);
    expect(await client.fetch(query)).toMatchObject(right);
    expect(await client.cached(query)).toMatchObject(right);
  });

  test('shares a row with a key between queries', async () => {
    const list = '{ shop_products(where: { id: { eq: 1 } }) { nodes { id name } } }';
    await client.fetch(list);
    await client.mutate(
      `mutation { update_shop_products(where: { id: { eq: 1 } }, set: { name: "${library}" }) { affectedRows } }`,
    );
    await client.fetch('{ shop_products_by_key(id: 1) { id name } }');
    expect((await client.cached(list)).shop_products.nodes).toMatchObject([{ id: '1', name: library }]);
  });

  test("keeps a struct's members that two queries selected", async () => {
    const member = (name) => `{ shop_customers_by_key(id: 1) { id address { ${name} } } }`;
    await client.fetch(member('street'));
    await client.fetch(member('postcode'));
    expect(await client.cached(member('street postcode'))).toMatchObject(await gateway.data(member('street postcode')));
  });

  test('streams every row', async () => {
    const batches = await client.stream(
      'subscription { batch: files_visits_stream(orderBy: [{ seconds: ASC }], batchSize: 2) { nodes { id page seconds } last } }',
    );
    expect(batches.length).toBeGreaterThan(1);
    expect(batches.flatMap(({ nodes }) => nodes)).toMatchObject(VISITS);
  });

  test('uploads a file', async () => {
    const table = `local.shop.${library}`;
    await client.mutate(
      `mutation ($file: File!) { load(source: { file: $file }, destination: { table: "${table}" }) { id } }`,
      {
        file: new File(['bird,count\ngadwall,3\n'], 'birds.csv'),
      },
    );
    expect(await gateway.rows({ table })).toEqual([{ bird: 'gadwall', count: '3' }]);
  });
});

test.each(['count', 'sum'])('Graphcache settles with two watchers of one page, when %s comes late', async (late) => {
  const client = await newClient('urql', await printed(cwd, '--client', 'urql'));
  const queries = ['count', 'sum { seconds }'].map(
    (measure) => `{ files_visits_aggregate(groupBy: [{ column: page }]) { nodes { ${measure} } } }`,
  );
  const right = await Promise.all(queries.map((query) => gateway.data(query)));
  const send = fetch;
  const sent = vi.spyOn(globalThis, 'fetch').mockImplementation(async (url, init) => {
    if (sent.mock.calls.length <= 2 && `${url}${init.body}`.includes(late)) await sleep(300);
    return send(url, init);
  });
  onTestFinished(() => sent.mockRestore());
  const shown = [];
  const watchers = queries.map((query, index) =>
    client.query(query, {}).subscribe(({ data }) => (shown[index] = data)),
  );
  await vi.waitFor(() => expect(shown).toMatchObject(right), 20_000);
  // A loop of refetches would go on beside these round trips.
  for (let turn = 0; turn < 20; turn++) await gateway.data(queries[0]);
  expect(sent.mock.calls.length - 20).toBeLessThan(8);
  expect(shown).toMatchObject(right);
  for (const watcher of watchers) watcher.unsubscribe();
});

test('Graphcache answers a query that reads one page of rows twice, with other fields', async () => {
  const client = await newClient('urql', await printed(cwd, '--client', 'urql'));
  const page = 'files_visits(orderBy: [{ seconds: ASC }])';
  const query = `{ a: ${page} { nodes { page } } b: ${page} { nodes { seconds } } }`;
  expect((await client.query(query, {})).data).toMatchObject(await gateway.data(query));
});

describe('relay', () => {
  const paged = (name, field, selection) => `graphql\`
    fragment ${name}_query on Query @refetchable(queryName: "${name}PageQuery")
    @argumentDefinitions(first: { type: "Int" }, after: { type: "String" }) {
      page: ${field} first: $first, after: $after) @connection(key: "${name}_page") { edges { node { ${selection} } } }
    }\`;`;
  const queryName = (body) => `Shifting${hash('md5', body)}Query`;
  let app;

  beforeAll(async () => {
    const [schema, module] = await Promise.all([printed(cwd), printed(cwd, '--client', 'relay')]);
    app = newApp({
      'schema.graphql': schema,
      'gadwall.js': module,
      'src/Shifting.js': Object.values(SHIFTING)
        .flatMap(([field, selections]) =>
          selections.map((selection) => `{ page: ${field} { nodes { ${selection} } } }`),
        )
        .map((body) => `graphql\`query ${queryName(body)} ${body}\`;`)
        .join('\n'),
      'src/Twice.js': `graphql\`query TwiceQuery ${TWICE}\`;`,
      'src/Visits.js': paged('Visits', 'files_visits(orderBy: [{ seconds: ASC }],', 'id page seconds'),
      'src/Groups.js': paged('Groups', 'files_visits_aggregate(groupBy: [{ column: page }],', 'key { page } count'),
    });
    await run('npm exec --offline relay-compiler', app, { FORCE_NO_WATCHMAN: '1' });
  });

  /** Follows a compiled connection to its end, as usePaginationFragment does, and gives the nodes in Relay's store. */
  async function walk(name, variables, from = app) {
    const relay = createRequire(join(app, 'relay.js'))('relay-runtime');
    const { environment } = await import(join(from, 'relay.js'));
    const artifact = async (suffix) =>
      (await import(join(app, `src/__generated__/${name}${suffix}.graphql.js`))).default;
    const [query, fragment] = [await artifact('PageQuery'), await artifact('_query')];
    for (let after = null; ;) {
      const root = await relay.fetchQuery(environment, query, { ...variables, after }).toPromise();
      const [{ edges, pageInfo }] = Object.values(environment.lookup(relay.getSelector(fragment, root)).data);
      if (!pageInfo.hasNextPage) return edges.map(({ node }) => node);
      after = pageInfo.endCursor;
    }
  }

  test('compiles the documented connection, and pages through it', async () => {
    const { shop_orders } = await gateway.data(
      '{ shop_orders(where: { id: { lte: 45 } }, orderBy: [{ id: DESC }]) { nodes { id amount } } }',
    );
    expect(shop_orders.nodes).toHaveLength(45);
    expect(await walk('Orders', { where: { id: { lte: 45 } } })).toMatchObject(shop_orders.nodes);
  });

  test('pages through rows whose id repeats', async () => {
    expect(await walk('Visits', { first: 1 })).toMatchObject(VISITS);
  });

  test('loses one of those rows without the printed keys', async () => {
    expect(await walk('Visits', { first: 1 }, newApp({ 'gadwall.js': NO_KEYS }))).toMatchObject(VISITS.slice(1));
  });

  test.each(Object.keys(SHIFTING))('does not mix %s across a write', async (name) => {
    const relay = createRequire(join(app, 'relay.js'))('relay-runtime');
    const { environment } = await import(join(app, 'relay.js'));
    const compiled = async (body) =>
      (await import(join(app, `src/__generated__/${queryName(body)}.graphql.js`))).default;
    await expectNoMixing(SHIFTING[name], {
      fetch: async (body) => relay.fetchQuery(environment, await compiled(body), {}).toPromise(),
      async cached(body) {
        const operation = relay.createOperationDescriptor(await compiled(body), {});
        return environment.check(operation).status === 'available' ? environment.lookup(operation.fragment).data : null;
      },
    });
  });

  test('reads one page of groups twice in a query', async () => {
    const relay = createRequire(join(app, 'relay.js'))('relay-runtime');
    const { environment } = await import(join(app, 'relay.js'));
    const { default: query } = await import(join(app, 'src/__generated__/TwiceQuery.graphql.js'));
    expect(await relay.fetchQuery(environment, query, {}).toPromise()).toEqual(await gateway.data(TWICE));
  });

  test('pages through groups', async () => {
    expect(await walk('Groups', { first: 1 })).toMatchObject([
      { key: { page: 'cart' }, count: 1 },
      { key: { page: 'home' }, count: 2 },
    ]);
  });
});

test("the documented set-up of GraphQL Code Generator is the dashboard's", () => {
  expect(DOCUMENTED_FILES['codegen.ts']).toBe(readFileSync(join(CHECKOUT, 'examples/dashboard/codegen.ts'), 'utf8'));
});
