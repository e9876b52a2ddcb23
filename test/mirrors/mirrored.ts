import { readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { serveCommand } from '../support/command.ts';
import { startDouble } from '../support/double/index.ts';
import { projectOn, startGateway, temporaryDirectory } from '../support/gateway.ts';

export const id = (name) => `test-project.data.${name}`;
export const ORDERS = id('orders');
export const SOURCE = { maxStalenessMs: 0 };
export const byId = [{ column: 'id' }];
export const COUNT = [{ as: 'n', function: 'COUNT' }];

export const orderFields = [
  { name: 'id', type: 'INT64' },
  { name: 'tenant', type: 'STRING' },
  { name: 'amount', type: 'NUMERIC' },
];
export const order = (n) => ({ id: String(n), tenant: ['acme', 'globex'][n % 2], amount: String(n % 7) });
export const orders = (count, from = 1) => Array.from({ length: count }, (_, index) => order(from + index));
export const keyed = { tableConstraints: { primaryKey: { columns: ['id'] } } };

/** A table that takes many batches, and that does not compress well. */
export const manyOrders = (count) => ({
  count,
  idColumn: 'id',
  row: (n) => ({ ...order(n + 1), tenant: String(Math.sin(n)), amount: String((n * 104_729) % 1_000_003) }),
});

export const MIB = 2 ** 20;
export const DAY_MS = 86_400_000;
export const EVENTS = id('events');
export const eventFields = [...orderFields, { name: 'at', type: 'TIMESTAMP' }];
const today = Math.floor(Date.now() / DAY_MS) * DAY_MS;
export const daysAgo = (days) => new Date(today - days * DAY_MS).toISOString().replace('Z', '000Z');
export const event = (n, days) => ({ ...order(n), at: days === null ? null : daysAgo(days) });
export const since = (days) => ({ column: 'at', gte: daysAgo(days) });
/** Four rows on each of ten days, which are pretended to take 100 MiB a day. */
export const dailyEvents = (more) => ({
  fields: eventFields,
  rows: Array.from({ length: 40 }, (_, n) => event(n + 1, Math.floor(n / 4))),
  timePartitioning: { type: 'DAY', field: 'at' },
  numBytes: 1000 * MIB,
  ...more,
});

export const eventually = (check) => vi.waitFor(check, { timeout: 30_000, interval: 20 });

/** A double with the given tables, by default ten orders, and a data directory. Both go when the test ends. */
export async function upstream(tables = { orders: { fields: orderFields, rows: orders(10), ...keyed } }, settings) {
  const double = await startDouble(settings);
  for (const [name, spec] of Object.entries(tables)) double.addTable(`data.${name}`, spec);
  const dataDir = temporaryDirectory();
  onTestFinished(() => double.close().then(() => rmSync(dataDir, { recursive: true })));
  const directory = join(dataDir, 'gadwall-mirrors');
  const configOf = ({ project, mirrorStore, ...config } = {}) => ({
    dataDir,
    projects: { [double.project]: projectOn(double, { writable: true, ...project }) },
    cache: { results: false },
    mirrors: [{ table: ORDERS }],
    mirrorStore: { writeDelay: 20, retryDelay: 50, ...mirrorStore },
    ...config,
  });
  return {
    double,
    dataDir,
    directory,
    configOf,
    table: double.table(`data.${Object.keys(tables)[0]}`),
    /** Runs a statement on BigQuery without the gateway. */
    async outside(query) {
      const reply = await fetch(`${double.apiEndpoint}/bigquery/v2/projects/${double.project}/queries`, {
        method: 'POST',
        headers: { authorization: `Bearer ${double.accessToken}`, 'content-type': 'application/json' },
        body: JSON.stringify({ query, useLegacySql: false }),
      });
      if (!reply.ok) throw new Error(await reply.text());
    },
    /** How many copies have begun, by their read sessions, where the test itself reads none from BigQuery. */
    sessions: () => double.log.of('CreateReadSession').length,
    copyFiles: () => readdirSync(directory).filter((name) => name.endsWith('.duckdb')),
    diskBytes: () => readdirSync(directory).reduce((sum, name) => sum + statSync(join(directory, name)).size, 0),
    async start(config) {
      const gateway = await startGateway(configOf(config));
      onTestFinished(gateway.stop);
      return withMirrors(gateway);
    },
  };
}

/** The built command, which can be killed. */
export async function serve({ dataDir, configOf }, config) {
  const path = join(dataDir, 'gadwall.yaml');
  writeFileSync(path, JSON.stringify(configOf(config)));
  const gateway = await serveCommand(['--config', path], { cwd: dataDir });
  onTestFinished(() => gateway.stop('SIGKILL'));
  return withMirrors(gateway);
}

const AGGREGATE = `query($table: ID!, $unnest: String, $where: Filter, $groupBy: [GroupKey!], $measures: [Measure!]!,
    $totals: Boolean, $orderBy: [Order!], $first: Int, $after: String, $options: ReadOptions) {
  result: aggregate(table: $table, unnest: $unnest, where: $where, groupBy: $groupBy, measures: $measures,
    totals: $totals, orderBy: $orderBy, first: $first, after: $after, options: $options) { SELECTION } }`;

/** A client with short ways to what mirror tests ask. */
export function withMirrors(client) {
  const status = async (table = ORDERS) =>
    (await client.data(`{ table(id: "${table}") { mirror { state asOf rowCount byteCount coveredFrom error } } }`))
      .table.mirror;
  /** A scan, or with `measures` an aggregate. */
  async function ask(args = {}, more = '') {
    const selection = `rows stats { servedBy asOf } ${more}`;
    const variables = { table: ORDERS, ...args };
    const result = args.measures
      ? (await client.data(AGGREGATE.replace('SELECTION', selection), variables)).result
      : await client.read(variables, selection);
    return { ...result, isMirrored: result.stats.servedBy.join() === 'MIRROR' };
  }
  return {
    ...client,
    status,
    ask,
    until: (state, table) =>
      eventually(async () => {
        const now = await status(table);
        if (now.state !== state) throw new Error(`The mirror is ${JSON.stringify(now)}.`);
        return now;
      }),
    refresh: async (table = ORDERS) =>
      (await client.data(`mutation { refreshMirror(table: "${table}") { mirror { state rowCount } } }`)).refreshMirror
        .mirror,
    /** Fetches what has changed, as a scheduled refresh would. */
    catchUp: (table = ORDERS) => client.data(`mutation { refreshMirror(table: "${table}", changesOnly: true) { id } }`),
    remove: (where, table = ORDERS) =>
      client.data(`mutation($where: Filter!) { deleteRows(table: "${table}", where: $where) { affectedRows } }`, {
        where,
      }),
    insert: (rows, table = ORDERS) =>
      client.data(`mutation($rows: Rows!) { insertRows(table: "${table}", rows: $rows) { affectedRows } }`, { rows }),
  };
}
