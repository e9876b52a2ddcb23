import { copyFileSync, mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DuckDBInstance, version } from '@duckdb/node-api';
import { generateShop } from '../../src/connectors/embedded/demo.ts';
import { withStore } from '../../test/support/embedded-store.ts';
import { prepared, sourceOf } from './prepared.ts';
import { startGadwall } from './processes.ts';

export const ORDERS = 2_000_000;
export const CUSTOMERS = ORDERS / 20;
export const ORDER_FIELDS = 'id customer_id status country amount quantity discount created_at note';
/** All that decides the shop's rows. */
export const SHOP_RECIPE = [ORDERS, version(), sourceOf('src/connectors/embedded/demo.ts')];
export const randomBelow = (limit) => Math.floor(Math.random() * limit);

const STORAGE_FORMAT = ['connectors/embedded/store', 'connectors/embedded/details', 'duckdb/stored-file'].map((file) =>
  sourceOf(`src/${file}.ts`),
);
const storeIn = (dataDir) => join(dataDir, 'projects/local.duckdb');

/** A store that `fill` makes once, and again when `fill`, its `recipe` or the storage format changes. */
export async function preparedStore(name, fill, recipe) {
  const key = [String(fill), recipe, version(), STORAGE_FORMAT];
  return storeIn(await prepared(name, key, (dataDir) => withStore(dataDir, fill)));
}

/** The demo's shop, with 2 million orders. */
export function shopStore() {
  return preparedStore('shop', (database) => generateShop(database, 'local', ORDERS), SHOP_RECIPE);
}

/** Makes `dataDir` hold a copy of `store` as the project `local`. */
export function installStore(store, dataDir) {
  mkdirSync(dirname(storeIn(dataDir)), { recursive: true });
  copyFileSync(store, storeIn(dataDir));
  return dataDir;
}

/** Gadwall on a copy of the shop, with its typed fields. */
export async function startShop(directory, config, node) {
  const dataDir = installStore(await shopStore(), directory);
  return startGadwall(directory, { dataDir, expose: [{ dataset: 'local.shop' }], ...config }, [], node);
}

/** A connection to DuckDB alone: in memory, or read-only on a store. */
export async function withDuckDb(work, store) {
  const settings = { autoinstall_known_extensions: 'false', ...(store && { access_mode: 'READ_ONLY' }) };
  const instance = await DuckDBInstance.create(store, settings);
  const connection = await instance.connect();
  try {
    await connection.run(`SET TimeZone = 'UTC'`);
    return await work(connection);
  } finally {
    connection.closeSync();
    instance.closeSync();
  }
}
