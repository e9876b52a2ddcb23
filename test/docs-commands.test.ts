import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { DuckDBInstance } from '@duckdb/node-api';
import { buildSchema } from 'graphql';
import { createClient } from 'graphql-ws';
import { expect, onTestFinished, test, vi } from 'vitest';
import WebSocket from 'ws';
import { parse, stringify } from 'yaml';
import { blocksOf, examplesOf } from './docs-pages.ts';
import { describeWithBrowser, openPage } from './support/browser.ts';
import { clientOf, collect } from './support/client.ts';
import { CHECKOUT, runCommand, serveCommand } from './support/command.ts';
import { startDouble } from './support/double/index.ts';
import { addSampleData } from './support/double/sample.ts';
import { projectOn, startGateway, temporaryDirectory } from './support/gateway.ts';

const COUNTS = 'bird,seen\ngadwall,3\nteal,5\n';
const ONE_ORDER = '{ scan(table: "local.shop.orders", columns: ["id"], first: 1) { rows } }';

function directoryWith(files) {
  const directory = temporaryDirectory();
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  return directory;
}

/** The arguments of each `gadwall` line that a page shows. */
const commandsOf = (page) =>
  [
    ...blocksOf(page, 'sh')
      .join('')
      .matchAll(/^gadwall (.*?) *(?:#.*)?$/gm),
  ].map(([, line]) => line.split(' '));

async function serve([command, ...args], cwd) {
  expect(command).toBe('serve');
  const gateway = await serveCommand(args, { cwd });
  onTestFinished(async () => void (await gateway.stop()));
  return gateway;
}

/** Runs a block in a shell, where `gadwall` is the built command. */
function shell(block, cwd) {
  const env = { ...process.env, NODE: process.execPath, BIN: join(CHECKOUT, 'bin/gadwall.cjs'), no_proxy: '*' };
  return promisify(execFile)('sh', ['-ec', `gadwall() { "$NODE" "$BIN" "$@"; }\n${block}`], { cwd, env });
}

/** The stand-in for BigQuery, under the project id that the manual uses. */
async function sampleProject() {
  const double = await startDouble({ project: 'my-gcp-project' });
  onTestFinished(() => double.close());
  addSampleData(double);
  return projectOn(double);
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Starts a Node program that serves `origin`, and gives its first response. */
function startProgram(args, cwd, origin) {
  const child = spawn(process.execPath, args, { cwd, stdio: ['ignore', 'ignore', 'inherit'] });
  const exited = once(child, 'exit');
  onTestFinished(async () => void (child.kill(), await exited));
  return vi.waitFor(() => fetch(origin), { timeout: 30_000, interval: 200 });
}

test("the README's command serves each file as a table", async () => {
  const cwd = directoryWith({ 'sales.csv': COUNTS });
  const instance = await DuckDBInstance.create();
  const connection = await instance.connect();
  await connection.run(`COPY (SELECT 'visit' AS kind) TO '${join(cwd, 'events.parquet')}'`);
  connection.closeSync();
  instance.closeSync();
  const gateway = await serve(commandsOf('README.md')[0], cwd);
  expect(await gateway.data('{ files_sales { nodes { bird } } files_events { nodes { kind } } }')).toEqual({
    files_sales: { nodes: [{ bird: 'gadwall' }, { bird: 'teal' }] },
    files_events: { nodes: [{ kind: 'visit' }] },
  });
});

test('the steps that connect BigQuery check and serve the project', async () => {
  const settings = parse(blocksOf('docs/bigquery.md', 'yaml')[0]);
  Object.assign(settings.projects['my-gcp-project'], await sampleProject());
  const cwd = directoryWith({ 'gadwall.yaml': stringify(settings) });
  const [check, start] = commandsOf('docs/bigquery.md');
  expect(await runCommand(check, { cwd })).toMatchObject({ code: 0, stdout: expect.stringContaining('read sessions') });
  const gateway = await serve(start, cwd);
  const { scan } = await gateway.data('{ scan(table: "my-gcp-project.sales.customers") { rows } }');
  expect(scan.rows).toHaveLength(50);
});

test("the operations of the mirrors' page run on a mirrored table", async () => {
  const table = 'my-gcp-project.sales.orders';
  const projects = { 'my-gcp-project': { ...(await sampleProject()), writable: true } };
  const gateway = await startGateway({ projects, mirrors: [{ table }] });
  onTestFinished(gateway.stop);
  const [status, refresh, changes] = blocksOf('docs/mirrors.md', 'gql').join('\n').split('\n\n');
  expect((await gateway.data(refresh)).refreshMirror.mirror.state).toBe('FRESH');
  expect((await gateway.data(status)).table.mirror).toMatchObject({ state: 'FRESH', error: null });

  const events = gateway.sse(changes);
  let event;
  void events.next().then(({ value }) => (event = value));
  // Nothing says when the subscription has begun.
  await vi.waitUntil(
    async () =>
      event ??
      void (await gateway.data(`mutation { insertRows(table: "${table}", rows: [{ id: 0 }]) { affectedRows } }`)),
    { timeout: 20_000, interval: 300 },
  );
  await events.return();
  expect(event).toEqual({ data: { tableChanged: expect.objectContaining({ modifiedAt: expect.any(String) }) } });
});

test("the SQL of the federation's page joins a file to a BigQuery table", async () => {
  const files = [join(directoryWith({ 'vips.csv': 'customer_id,tier\n1,gold\n' }), 'vips.csv')];
  const projects = {
    local: { engine: 'duckdb', files },
    'my-gcp-project': { ...(await sampleProject()), writable: true },
  };
  const gateway = await startGateway({ projects });
  onTestFinished(gateway.stop);
  await gateway.data(
    'mutation ($rows: Rows!) { insertRows(table: "my-gcp-project.sales.orders", rows: $rows) { affectedRows } }',
    {
      rows: [{ id: 0, customer_id: 1, amount: '2.5', created_at: new Date().toISOString() }],
    },
  );
  const [sql] = blocksOf('docs/federation.md', 'sql');
  expect(await gateway.data('query ($sql: String!) { federatedQuery(sql: $sql) { rows } }', { sql })).toEqual({
    federatedQuery: { rows: [{ tier: 'gold', total: '2.5' }] },
  });
});

test("the commands of the clients' page write the schema and the cache keys", async () => {
  const cwd = directoryWith({});
  await shell(blocksOf('docs/clients.md', 'sh')[0], cwd);
  const written = (name) => readFileSync(join(cwd, name), 'utf8');
  expect(buildSchema(written('schema.graphql')).getQueryType().getFields()).toHaveProperty('shop_orders');
  expect(written('gadwall.js')).toContain('export const typePolicies');
});

test('the upload with curl loads its file', async () => {
  const page = 'docs/writing.md';
  const gateway = await startGateway({
    projects: { local: { engine: 'duckdb', demo: true } },
    expose: [{ project: 'local' }],
  });
  onTestFinished(gateway.stop);
  // The page's first operation makes the dataset.
  await collect(gateway.sse(blocksOf(page, 'graphql')[0]));
  const block = blocksOf(page, 'sh')[0].replace('127.0.0.1:4000', new URL(gateway.url).host);
  const { stdout } = await shell(block, directoryWith({ 'counts.csv': COUNTS }));
  expect(JSON.parse(stdout)).toEqual({ data: { load: { outputRows: 2 } } });
});

test("the library's example serves the API beside its own app, over HTTP and WebSockets", async () => {
  const port = await freePort();
  const cwd = directoryWith({ 'server.mjs': blocksOf('docs/library.md', 'js')[0].replace('3000', port) });
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(CHECKOUT, join(cwd, 'node_modules/gadwall'), 'junction');
  const origin = `http://127.0.0.1:${port}`;
  const page = await startProgram(['server.mjs'], cwd, origin);
  expect(await page.text()).toBe('Your own app');
  const client = clientOf(`${origin}/api/graphql`);
  const data = { scan: { rows: [{ id: '1' }] } };
  expect(await client.data(ONE_ORDER)).toEqual(data);
  expect(await collect(client.ws(ONE_ORDER))).toEqual([{ data }]);
});

test("the recipe for Express gives a session its tenant's rows, over HTTP and WebSockets", async () => {
  const port = await freePort();
  const program = blocksOf('docs/sign-in.md', 'js')[0].replace('3000', port);
  const cwd = directoryWith({ 'server.mjs': `process.env.SESSION_SECRET = 'for the test';\n${program}` });
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(CHECKOUT, join(cwd, 'node_modules/gadwall'), 'junction');
  for (const name of ['express', 'express-session'])
    symlinkSync(join(CHECKOUT, 'node_modules', name), join(cwd, 'node_modules', name), 'junction');
  const origin = `http://127.0.0.1:${port}`;
  await startProgram(['server.mjs'], cwd, origin);
  const countries =
    '{ aggregate(table: "local.shop.orders", groupBy: [{ column: "country" }], measures: []) { rows } }';
  const stranger = clientOf(`${origin}/graphql`);
  await expect(stranger.data(countries)).rejects.toMatchObject({ code: 'UNAUTHENTICATED' });

  const [cookie] = (await fetch(`${origin}/login`, { method: 'POST' })).headers.get('set-cookie').split(';');
  const data = { aggregate: { rows: [{ country: 'DE' }] } };
  expect(await stranger.withHeaders({ cookie }).data(countries)).toEqual(data);
  const webSocketImpl = class extends WebSocket {
    constructor(url, protocol) {
      super(url, protocol, { headers: { cookie } });
    }
  };
  const socket = createClient({ url: `ws://127.0.0.1:${port}/graphql`, webSocketImpl, retryAttempts: 0 });
  onTestFinished(() => socket.dispose());
  expect(await collect(socket.iterate({ query: countries }))).toEqual([{ data }]);
});

describeWithBrowser('the tutorial', () => {
  test("leads from an empty folder to a chart of one tenant's revenue", async () => {
    const tutorial = 'docs/tutorial.md';
    const cwd = directoryWith({});
    const port = await freePort();
    const save = (name, text) => writeFileSync(join(cwd, name), text);
    const [firstStart, makeKey, secondStart] = commandsOf(tutorial);
    const [curl, startPage] = blocksOf(tutorial, 'sh').slice(-2);

    const open = await serve(firstStart, cwd);
    for (const { query, reply } of examplesOf(tutorial)) expect(await open.request(query)).toEqual(JSON.parse(reply));
    const german = await open.rows({
      project: 'local',
      sql: `SELECT strftime(created_at, '%Y-%m') AS month, '$' || format('{:,}', trunc(sum(amount))::BIGINT) ||
        right(sum(amount)::VARCHAR, 3) AS revenue
        FROM shop.orders WHERE country = 'DE' AND status = 'paid' GROUP BY 1 ORDER BY 1`,
    });
    expect(german).toHaveLength(24);
    await open.stop();

    const { key, sha256 } = parse((await runCommand(makeKey, { cwd })).stdout);
    save('gadwall.yaml', blocksOf(tutorial, 'yaml')[0].replace('5173', port).replace('<hex>', sha256));
    const gateway = await serve(secondStart, cwd);
    const pointed = (text) => text.replace('127.0.0.1:4000', new URL(gateway.url).host);
    const { stdout } = await shell(pointed(curl).replace('<key>', key), cwd);
    expect(JSON.parse(stdout)).toEqual(JSON.parse(blocksOf(tutorial, 'json').at(-1)));
    expect((await gateway.post({ query: ONE_ORDER })).status).toBe(401);

    save('index.html', pointed(blocksOf(tutorial, 'html')[0]));
    save('serve.mjs', blocksOf(tutorial, 'js')[0].replace('5173', port));
    const origin = `http://127.0.0.1:${port}`;
    await startProgram(startPage.trim().split(' ').slice(1), cwd, origin);
    const { page, close } = await openPage();
    onTestFinished(close);
    await page.goto(origin);
    const show = async (text) => {
      await page.getByLabel('API key').fill(text);
      await page.getByRole('button', { name: 'Show revenue' }).click();
    };
    await show(key);
    await expect
      .poll(() => page.locator('tr:has(meter)').allTextContents(), { timeout: 30_000 })
      .toEqual(german.map(({ month, revenue }) => month + revenue));

    await show('a wrong key');
    await expect.poll(() => page.getByRole('alert').textContent(), { timeout: 30_000 }).not.toBe('');
    expect(await page.locator('tr').count()).toBe(0);
  });
});
