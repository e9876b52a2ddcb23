// A private PostgreSQL cluster with PostGraphile in front. It listens on a socket in its own directory, and on no port.
import { execFileSync } from 'node:child_process';
import { chownSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { installPeers, recentNode } from './peers.ts';
import { prepared, scratchDirectory } from './prepared.ts';
import { bytesOf, cpuSecondsOf, startNode, startProcess } from './processes.ts';
import { SHOP_RECIPE, shopStore, withDuckDb } from './shop.ts';

const DEBIAN_HOME = '/usr/lib/postgresql';
const TABLES = {
  customers: 'id bigint, name text, country text, tier text, joined_on date',
  orders: `id bigint, customer_id bigint, status text, country text, amount numeric(12, 2), quantity bigint,
    discount float8, created_at timestamptz, note text`,
  items: 'id bigint, order_id bigint, product_id bigint, quantity bigint, price numeric(12, 2)',
};
/** Every query is answered from an index, and the group-by from its index alone. */
const AFTER_LOADING = [
  ...Object.keys(TABLES).map((table) => `ALTER TABLE shop.${table} ADD PRIMARY KEY (id)`),
  'ALTER TABLE shop.orders ADD FOREIGN KEY (customer_id) REFERENCES shop.customers',
  'ALTER TABLE shop.items ADD FOREIGN KEY (order_id) REFERENCES shop.orders',
  'CREATE INDEX ON shop.orders (customer_id, id)',
  'CREATE INDEX ON shop.items (order_id, id) INCLUDE (product_id, quantity, price)',
  'CREATE INDEX ON shop.orders (status, created_at) INCLUDE (country, amount)',
  `CREATE STATISTICS shop.months ON (date_trunc('month', created_at)), country FROM shop.orders`,
];
const SETTINGS = {
  listen_addresses: '',
  timezone: 'UTC',
  // All the data fits in memory.
  shared_buffers: '2GB',
  effective_cache_size: '4GB',
  random_page_cost: 1.1,
  work_mem: '64MB',
  maintenance_work_mem: '512MB',
  // Compiling costs more than it saves on queries this short, and 32 clients leave no core for parallel workers.
  jit: 'off',
  max_parallel_workers_per_gather: 0,
  // Nothing is written after the load.
  autovacuum: 'off',
  fsync: 'off',
  wal_level: 'minimal',
  max_wal_senders: 0,
};

function program(name) {
  const versions = existsSync(DEBIAN_HOME) ? readdirSync(DEBIAN_HOME).sort((a, b) => b - a) : [];
  const bin = versions.map((one) => join(DEBIAN_HOME, one, 'bin')).find((path) => existsSync(join(path, 'postgres')));
  if (!bin) throw new Error('PostGraphile needs PostgreSQL 14 or later: apt-get install postgresql.');
  return join(bin, name);
}

const run = (name, args, options) => execFileSync(program(name), args, { cwd: '/', encoding: 'utf8', ...options });

/** PostgreSQL refuses to run as root. */
function owner() {
  const id = (flag) => Number(execFileSync('id', [flag, 'postgres']));
  return process.getuid() === 0 ? { uid: id('-u'), gid: id('-g') } : {};
}

function psql(cluster, statements) {
  const commands = statements.flatMap((statement) => ['-c', statement]);
  run('psql', ['-Xq', '-v', 'ON_ERROR_STOP=1', '-h', cluster, '-p', '5432', '-U', 'bench', 'postgres', ...commands]);
}

async function startCluster(cluster) {
  const settings = Object.entries(SETTINGS).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
  const options = { ...owner(), cwd: '/', stdio: ['ignore', 'ignore', 'pipe'], stopSignal: 'SIGINT' };
  const server = startProcess(program('postgres'), ['-D', cluster, '-k', cluster, '-p', '5432', ...settings], options);
  const log = [];
  await new Promise((resolve, reject) =>
    createInterface(server.child.stderr)
      .on('line', (line) => (line.includes('ready to accept connections') ? resolve() : log.push(line)))
      .on('close', () => reject(new Error(`PostgreSQL did not start: ${log.join(' ')}`))),
  );
  return server;
}

async function makeCluster(cluster, { schema, tables, afterLoading, writeCsv }) {
  const files = scratchDirectory();
  const loading = [`CREATE SCHEMA ${schema}`];
  for (const [table, columns] of Object.entries(tables)) {
    await writeCsv(table, `${files}/${table}.csv`);
    loading.push(`CREATE TABLE ${schema}.${table} (${columns})`);
    loading.push(`\\copy ${schema}.${table} FROM '${files}/${table}.csv' CSV HEADER`);
  }
  const { uid = -1, gid = -1 } = owner();
  chownSync(cluster, uid, gid);
  run('initdb', ['-D', cluster, '-U', 'bench', '--auth=trust', '--no-locale', '-E', 'UTF8', '--no-sync'], owner());
  const server = await startCluster(cluster);
  psql(cluster, [...loading, ...afterLoading, 'CREATE EXTENSION pg_prewarm', 'VACUUM (FREEZE, ANALYZE)']);
  await server.stop();
}

const familyOf = (pid) => [pid, ...readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g)];

/** Proportional sizes, so that the shared buffers count once. */
function memoryOf(pid) {
  return familyOf(pid).reduce((sum, each) => sum + bytesOf(each, 'smaps_rollup', 'Pss'), 0);
}

/** PostGraphile on a cluster that has all the tables and indexes of `data` in memory. */
export async function startOnPostgres(data) {
  const node = recentNode();
  installPeers();
  const version = /\d+\.\d+/.exec(run('postgres', ['--version']))[0];
  const cluster = await prepared(`postgres-${data.schema}`, [data, version], (draft) => makeCluster(draft, data));
  const postgres = await startCluster(cluster);
  psql(cluster, [`SELECT sum(pg_prewarm(oid)) FROM pg_class WHERE relnamespace = '${data.schema}'::regnamespace`]);
  const database = `postgres://bench@${encodeURIComponent(cluster)}:5432/postgres`;
  const server = await startNode(['bench/peers/postgraphile.js', database, data.schema], { node });
  const { pid } = postgres.child;
  return {
    ...server,
    name: `PostGraphile on PostgreSQL ${version}`,
    url: server.line,
    peak: () => server.peak() + memoryOf(pid),
    cpuSeconds: () => familyOf(pid).reduce((sum, each) => sum + cpuSecondsOf(each), server.cpuSeconds()),
    stop: () => server.stop().then(postgres.stop),
  };
}

export async function startPostGraphileShop() {
  const store = await shopStore();
  const writeCsv = (table, path) => {
    const names = TABLES[table].match(/(?<=^|,\s+)[a-z_]+/g);
    return withDuckDb(
      (duckDb) => duckDb.run(`COPY (SELECT ${names} FROM shop.${table} ORDER BY id) TO '${path}'`),
      store,
    );
  };
  return startOnPostgres({
    schema: 'shop',
    tables: TABLES,
    afterLoading: AFTER_LOADING,
    recipe: SHOP_RECIPE,
    writeCsv,
  });
}
