import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSchema } from 'graphql';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { runCommand } from '../support/command.ts';
import { startGateway, temporaryDirectory } from '../support/gateway.ts';
import { keysFor } from './shop.ts';

const cwd = temporaryDirectory();
const settings = {
  projects: { local: { engine: 'duckdb', demo: true } },
  expose: [{ project: 'local' }],
  auth: keysFor({ root: { role: 'admin' } }),
  roles: { guest: { grants: [{ on: 'local.shop.products', allow: ['read'], columns: ['name'] }] } },
};
writeFileSync(join(cwd, 'gadwall.yaml'), JSON.stringify(settings));
afterAll(() => rmSync(cwd, { recursive: true }));

const schemaCommand = (...args) => runCommand(['schema', ...args], { cwd });

test("--role prints that role's schema", async () => {
  const { stdout } = await schemaCommand('--role', 'guest');
  expect(Object.keys(buildSchema(stdout).getType('ShopProducts').getFields())).toEqual(['name']);
  expect(stdout).not.toContain('shop_orders');
  expect(await schemaCommand('--role', 'gest')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('The roles are admin, guest'),
  });
}, 60_000);

test('--client prints a module that takes two objects for one by their whole key alone', async () => {
  const path = join(cwd, 'client.mjs');
  writeFileSync(path, (await schemaCommand('--client', 'urql')).stdout);
  const { keys, scalars } = await import(path);
  expect(keys.ShopOrders({ id: '7' })).toBe(keys.ShopOrders({ id: '7', note: 'a' }));
  expect(keys.ShopOrders({})).not.toBe(keys.ShopOrders({}));
  expect(keys.ShopOrdersGroup({ id: '7' })).not.toBe(keys.ShopOrdersGroup({ id: '7' }));
  expect(keys.ShopOrdersConnection({})).toBeNull();
  expect((await schemaCommand('--client', 'urql', '--declarations')).stdout).toContain('export declare const keys:');
  expect(scalars.Int64).toEqual({ input: 'string | number', output: 'string' });
}, 60_000);

test('the schema is printed, up to date, while a server holds the data directory', async () => {
  const { gateway, stop } = await startGateway({ ...settings, dataDir: join(cwd, '.gadwall') });
  onTestFinished(stop);
  await gateway.execute({
    query: 'mutation { createTable(id: "local.shop.notes", fields: [{ name: "text", type: STRING }]) { id } }',
  });
  const { stdout, stderr } = await schemaCommand();
  expect(stderr).toBe('');
  expect(buildSchema(stdout).getQueryType().getFields()).toHaveProperty('shop_notes');
}, 60_000);

test('in a fresh folder, --demo and files give their tables and leave nothing behind', async () => {
  const fresh = temporaryDirectory();
  onTestFinished(() => rmSync(fresh, { recursive: true }));
  writeFileSync(join(fresh, 'birds.csv'), 'name,seen\ngadwall,3\n');
  const schema = buildSchema((await runCommand(['schema', '--demo', 'birds.csv'], { cwd: fresh })).stdout);
  expect(schema.getQueryType().getFields()).toHaveProperty('shop_orders');
  expect(String(schema.getType('FilesBirds').getFields().seen.type)).toBe('Int64');
  expect(readdirSync(fresh)).toEqual(['birds.csv']);
}, 60_000);
