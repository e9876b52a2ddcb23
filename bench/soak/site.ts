import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { clientOf } from '../../test/support/client.ts';
import { ROOT } from '../support/prepared.ts';
import { bytesOf, startProcess } from '../support/processes.ts';
import { LOCAL, REMOTE, TABLES } from './data.ts';

const env = { ...process.env, METADATA_SERVER_DETECTION: 'none' };

export async function startUpstream() {
  const child = fork(join(import.meta.dirname, 'upstream.ts'), { env });
  const [settings] = await once(child, 'message');
  /** One at a time. */
  async function ask(command) {
    child.send(command);
    return (await once(child, 'message'))[0].result;
  }
  return { settings, ask, stop: () => child.disconnect() };
}

const exposed = (dataset, prefix) => [
  { table: `${dataset}.orders`, name: `${prefix}_orders`, key: ['id'] },
  {
    table: `${dataset}.customers`,
    name: `${prefix}_customers`,
    key: ['id'],
    relations: { orders: { table: `${dataset}.orders`, on: { id: 'customer' }, many: true } },
  },
];

async function serve(path, config) {
  writeFileSync(path, JSON.stringify(config));
  const args = ['bin/gadwall.cjs', 'serve', '--config', path, '--port', '0'];
  const { child, exited, stop } = startProcess(process.execPath, args, { cwd: ROOT, env });
  const log = [];
  createInterface(child.stderr).on('line', (line) => log.push(line));
  const [url] = await Promise.race([
    once(createInterface(child.stdout), 'line'),
    exited.then(() => Promise.reject(new Error(log.join('\n')))),
  ]);
  return { client: clientOf(url), child, log, stop };
}

/** The built command, with the same tables on an embedded project as on the double. */
export async function startSite(directory, dataDir, upstream) {
  const path = join(directory, 'gadwall.yaml');
  const base = { dataDir, log: { level: 'error' } };
  const first = await serve(path, base);
  await first.client.data(`mutation { createDataset(id: "${LOCAL}") { id } }`);
  for (const [name, { fields, rows }] of Object.entries(TABLES)) {
    const columns = fields.map((field) => `${field.name} ${field.type === 'INT64' ? 'BIGINT' : 'VARCHAR'}`);
    // The table of writes has no key, so that nothing but the idempotency key keeps a row from doubling.
    const key = name === 'written' ? '' : ', PRIMARY KEY (id)';
    await first.client.data(
      'mutation($sql: String!, $table: ID!, $rows: Rows!) { execute(project: "local", sql: $sql) { id } insertRows(table: $table, rows: $rows) { affectedRows } }',
      { sql: `CREATE TABLE soak.${name} (${columns}${key})`, table: `${LOCAL}.${name}`, rows },
    );
  }
  await first.stop();

  const retries = { minDelay: 5, maxDelay: 50 };
  const site = await serve(path, {
    ...base,
    server: { compression: { loopback: true } },
    limits: { timeout: '30s' },
    cache: { maxBytes: '16MiB' },
    projects: {
      local: { engine: 'duckdb' },
      'test-project': { engine: 'bigquery', writable: true, bytesPerDay: '100TiB', retries, ...upstream.settings },
    },
    expose: [...exposed(LOCAL, 'local'), ...exposed(REMOTE, 'remote')],
    mirrors: [{ table: `${REMOTE}.mirrored`, maxStaleness: '10s' }],
  });
  const metric = async (pattern) => {
    const lines = (await (await fetch(`${site.client.url}/metrics`)).text()).split('\n');
    return lines.filter((line) => pattern.test(line)).reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  };
  const levels = async () => ({
    residentMiB: Math.round(bytesOf(site.child.pid, 'status', 'VmRSS') / 2 ** 20),
    heapMiB: Math.round((await metric(/^\w*nodejs_heap_size_used_bytes/)) / 2 ** 20),
    handles: readdirSync(`/proc/${site.child.pid}/fd`).length,
    temporaryFiles: readdirSync(join(dataDir, 'gadwall-temp'), { recursive: true, withFileTypes: true }).filter(
      (entry) => entry.isFile(),
    ).length,
    openStreams: await metric(/^gadwall_open_streams/),
  });
  return { ...site, metric, levels };
}
