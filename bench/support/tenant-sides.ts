// Each side of the comparison on a table of tenant-tables.ts. Gadwall gets its rows as a user would give them.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { SignJWT } from 'jose';
import { clientOf } from '../../test/support/client.ts';
import { projectOn } from '../../test/support/gateway.ts';
import { installPeers, recentNode } from './peers.ts';
import { startOnPostgres } from './postgres.ts';
import { prepared, ROOT, scratchDirectory, sourceOf } from './prepared.ts';
import { settled, startGadwall, startNode, startServer } from './processes.ts';
import { withDuckDb } from './shop.ts';
import { fieldsOf, filesOf } from './tenant-tables.ts';

const JWT = {
  secret: 'for the benchmark alone, which listens on loopback',
  issuer: 'bench',
  audience: 'bench',
  adminRole: 'admin',
};
const POSTGRES_TYPES = {
  STRING: 'text',
  INT64: 'bigint',
  FLOAT64: 'float8',
  NUMERIC: 'numeric(12, 2)',
  BOOL: 'boolean',
  TIMESTAMP: 'timestamptz',
  STRUCT: 'jsonb',
};

export async function headersFor(role, claims = {}) {
  const token = await new SignJWT({ iss: 'bench', aud: 'bench', sub: `${role}-${claims.tenant}`, role, ...claims })
    .setProtectedHeader({ alg: 'HS256' })
    .setExpirationTime('1d')
    .sign(Buffer.from(JWT.secret));
  return { authorization: `Bearer ${token}` };
}

/** A `tenant` sees its own rows, and an `analyst` sees them all. */
function configOf(table, id) {
  const roleWith = (where) => ({ grants: [{ on: id, allow: ['read'], where }], requestsPerMinute: 0 });
  return {
    auth: { jwt: JWT },
    roles: {
      tenant: roleWith({ column: table.tenant, eq: { claim: 'tenant' } }),
      analyst: roleWith(),
    },
    expose: [{ table: id, name: table.name, key: [table.key] }],
  };
}

const asAdmin = async ({ url }) => clientOf(url, await headersFor('admin'));

/** What Gadwall stored is used again while these folders of src are unchanged, or while BENCH_STORE is. */
function storageCode(...folders) {
  const filesIn = (folder) => readdirSync(join(ROOT, folder), { recursive: true }).map((file) => join(folder, file));
  const files = folders.flatMap(filesIn).filter((file) => file.endsWith('.ts'));
  return process.env.BENCH_STORE ?? files.sort().map(sourceOf);
}

function copyOf(kept) {
  const directory = scratchDirectory();
  cpSync(kept, directory, { recursive: true });
  return directory;
}

const embeddedId = ({ name }) => `local.bench.${name}`;

async function startOn(dataDir, table, config) {
  const projects = { local: { engine: 'duckdb', filesDir: await filesOf(table) } };
  return startGadwall(dataDir, { dataDir, projects, ...config }, [], recentNode());
}

/** Waits for the table's `mirror` or its `rollups`. */
async function untilFresh(gadwall, id, field) {
  const admin = await asAdmin(gadwall);
  for (; ; await sleep(500)) {
    const { table } = await admin.data(`{ table(id: "${id}") { ${field} { state error } } }`);
    const [{ state, error }] = [table[field]].flat();
    assert.notEqual(state, 'FAILED', error);
    if (state === 'FRESH') return;
  }
}

/**
 * Loads the table into an empty `dataDir`. Gives the seconds to the answer, and the CPU seconds until all is quiet.
 * Unless it `isServed`, the table has no row rule and no key, so that only its `options` can ask for an order.
 */
export async function loadEmbedded(dataDir, table, options, { isServed = true } = {}) {
  const config = isServed ? configOf(table, embeddedId(table)) : { auth: { jwt: JWT } };
  const gadwall = await startOn(dataDir, table, config);
  try {
    const admin = await asAdmin(gadwall);
    const [startedAt, before] = [performance.now(), gadwall.cpuSeconds()];
    const { load } = await admin.data(
      `mutation($to: Destination!) { createDataset(id: "local.bench") { id }
        load(source: { path: "rows.parquet" }, destination: $to) { outputRows } }`,
      { to: { table: embeddedId(table), options } },
    );
    const seconds = (performance.now() - startedAt) / 1000;
    assert.equal(load.outputRows, table.rows);
    if (isServed) await admin.data(`{ ${table.name}(first: 1) { nodes { ${table.key} } } }`);
    const background = await settled(gadwall);
    return { seconds, background, cpuSeconds: gadwall.cpuSeconds() - before };
  } finally {
    await gadwall.stop();
  }
}

export async function startEmbedded(table, settings) {
  const files = await filesOf(table);
  const recipe = [files, storageCode('src/connectors/embedded', 'src/duckdb')];
  const load = (dataDir) => loadEmbedded(dataDir, table, { clustering: [table.tenant] });
  const dataDir = copyOf(await prepared(`${table.name}-embedded`, recipe, load));
  return startOn(dataDir, table, { ...configOf(table, embeddedId(table)), ...settings });
}

/** The embedded table, with a daily rollup by the first dimension. */
export async function startRolledUp(table) {
  const groupBy = [{ column: table.time, bucket: 'DAY' }, { column: table.dimensions[0] }];
  const measures = [{ function: 'COUNT' }, { function: 'SUM', column: table.amount }];
  const rollups = [{ name: 'daily', table: embeddedId(table), groupBy, measures, maxStaleness: '24h' }];
  const gadwall = await startEmbedded(table, { rollups });
  await untilFresh(gadwall, embeddedId(table), 'rollups');
  return gadwall;
}

/** Gadwall with a mirror of the table, which is on the BigQuery double. */
export async function startMirrored(table) {
  const files = await filesOf(table);
  async function start(dataDir, port) {
    const spec = { fields: fieldsOf(table), clustering: { fields: [table.tenant] } };
    const source = { name: `bench.${table.name}`, path: join(files, 'rows.parquet'), port, spec };
    const double = await startServer('parquet-double', JSON.stringify(source));
    const id = `${double.project}.${source.name}`;
    const gadwall = await startGadwall(
      dataDir,
      {
        dataDir,
        projects: { [double.project]: projectOn(double, { read: { compression: 'none' } }) },
        mirrors: [{ table: id, maxStaleness: '24h' }],
        ...configOf(table, id),
      },
      [],
      recentNode(),
    );
    await untilFresh(gadwall, id, 'mirror');
    const stop = () => gadwall.stop().then(double.stop);
    return { ...gadwall, stop, port: new URL(double.apiEndpoint).port };
  }
  const recipe = [files, storageCode('src/mirrors', 'src/duckdb')];
  const kept = await prepared(`${table.name}-mirror`, recipe, async (dataDir) => {
    const gadwall = await start(dataDir, 0);
    await settled(gadwall);
    writeFileSync(join(dataDir, 'port'), gadwall.port);
    await gadwall.stop();
  });
  return start(copyOf(kept), Number(readFileSync(join(kept, 'port'), 'utf8')));
}

export async function startClickHouse(table) {
  installPeers();
  const [files, script] = [await filesOf(table), 'bench/peers/clickhouse.js'];
  const recipe = [files, sourceOf(script), sourceOf('bench/peers/package.json')];
  const kept = await prepared(`${table.name}-clickhouse`, recipe, (folder) => {
    const load = JSON.stringify({ folder, table, parquet: join(files, 'rows.parquet') });
    execFileSync(process.execPath, [script, load], { cwd: ROOT, stdio: ['ignore', 2, 2] });
  });
  const server = await startNode([script, JSON.stringify({ folder: copyOf(kept), table })], { node: recentNode() });
  return { ...server, name: 'Yoga on ClickHouse', url: server.line };
}

/** PostgreSQL has the id as a primary key, and an index on the tenant and time, in whose order the rows are stored. */
export async function startPostGraphile(table) {
  const { name, columns, key, tenant, time } = table;
  const files = await filesOf(table);
  const declared = columns.map((each) => `${each.name} ${POSTGRES_TYPES[each.type]}${each.mode ? '[]' : ''}`);
  const spelled = columns.map((each) => {
    if (each.fields) return `to_json(${each.name})`;
    return each.mode ? `'{' || coalesce(array_to_string(${each.name}, ','), '') || '}'` : each.name;
  });
  const select = `SELECT ${spelled} FROM '${files}/rows.parquet' ORDER BY ${tenant}, ${time}`;
  return startOnPostgres({
    schema: name,
    tables: { entries: declared.join(', ') },
    afterLoading: [
      `ALTER TABLE ${name}.entries ADD PRIMARY KEY (${key})`,
      `CREATE INDEX ON ${name}.entries (${tenant}, ${time})`,
    ],
    recipe: select,
    writeCsv: (_, path) => withDuckDb((duckDb) => duckDb.run(`COPY (${select}) TO '${path}'`)),
  });
}
