// What a dashboard asks of a table of tenant-tables.ts, as each side spells it.
import { rmSync } from 'node:fs';
import { agreedRates } from './agree.ts';
import { describeRate, figure, inTurns, LONG_ROUNDS } from './measure.ts';
import { scratchDirectory } from './prepared.ts';
import { settled } from './processes.ts';
import { randomBelow } from './shop.ts';
import {
  headersFor,
  loadEmbedded,
  startClickHouse,
  startEmbedded,
  startMirrored,
  startPostGraphile,
  startRolledUp,
} from './tenant-sides.ts';
import { DAY_MS, DAYS, filesOf, sampledKeys, START_MS } from './tenant-tables.ts';

const CLIENTS = 16;
const IS_ALONE = Boolean(process.env.BENCH_ALONE);

const pick = (list) => list[randomBelow(list.length)];
const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const timeAt = (ms) => new Date(START_MS + ms).toISOString();

function randomDays(count) {
  const first = randomBelow(DAYS - count);
  return { from: timeAt(first * DAY_MS), to: timeAt((first + count) * DAY_MS) };
}

/** One request for all of `panels`. Each groups `by` columns and periods, and may keep only the `top` groups. */
function aggregates({ name, time, amount }, panels) {
  const columnOf = (key) => (key === 'DAY' || key === 'MONTH' ? time : key);
  const ours = panels.map(({ by, top }, n) => {
    const keys = by.map((key) => `{ column: ${columnOf(key)} ${columnOf(key) === key ? '' : `bucket: ${key}`} }`);
    return `panel${n}: ${name}_aggregate(where: { ${time}: { gte: $from, lt: $to } }, groupBy: [${keys}],
      ${top ? `orderBy: [{ count: DESC }], first: ${top}` : 'first: 1000'}) {
      nodes { ${by.length > 0 ? `key { ${by.map(columnOf)} }` : ''} count sum { ${amount} } } }`;
  });
  const theirs = panels.map(
    ({ by, top = null }, n) =>
      `panel${n}: groups(tenant: $tenant, from: $from, to: $to, by: [${by}], top: ${top}) { keys count total }`,
  );
  const groupOf = ({ key = {}, count, sum }) => ({ keys: Object.values(key), count, total: sum[amount] });
  return {
    gadwall: {
      query: `query($from: Timestamp!, $to: Timestamp!) { ${ours.join('\n')} }`,
      rowsOf: (data) => Object.values(data).flatMap(({ nodes }) => nodes.map(groupOf)),
    },
    clickHouse: {
      query: `query($tenant: String, $from: String!, $to: String!) { ${theirs.join('\n')} }`,
      rowsOf: (data) => Object.values(data).flat(),
    },
  };
}

function readsOf(table) {
  const { name, columns, key, tenant, time, dimensions } = table;
  const fields = columns.map((each) =>
    each.fields ? `${each.name} { ${each.fields.map((one) => one.name)} }` : each.name,
  );
  const theirFields = columns.map((each) => `${each.name}: ${camelCase(each.name)}`);
  const isText = (column) => columns.find((each) => each.name === column).type === 'STRING';
  const oneRow = ({ row }) => [row].filter(Boolean);
  return {
    panels: {
      workload: "One tenant's six panels over a random 30 days",
      goal: '3x ClickHouse',
      variables: ({ tenants }) => ({ tenant: pick(tenants), ...randomDays(30) }),
      ...aggregates(table, [
        { by: [] },
        { by: ['DAY'] },
        ...dimensions.slice(0, 3).map((dimension) => ({ by: [dimension] })),
        { by: [dimensions[3]], top: 10 },
      ]),
    },
    'all-tenants': {
      workload: `All tenants by month and ${dimensions[0]}, over 180 days`,
      goal: '3x ClickHouse',
      variables: () => randomDays(180),
      ...aggregates(table, [{ by: ['MONTH', dimensions[0]] }]),
    },
    newest: {
      workload: "A tenant's newest 50 rows before a random time",
      goal: '1x PostGraphile, better 2x',
      variables: ({ tenants }) => ({
        tenant: pick(tenants),
        before: timeAt(60 * DAY_MS + randomBelow((DAYS - 60) * DAY_MS)),
      }),
      gadwall: {
        query: `query($before: Timestamp!) { page: ${name}(where: { ${time}: { lt: $before } },
          orderBy: [{ ${time}: DESC }], first: 50) { nodes { ${fields} } } }`,
        rowsOf: ({ page }) => page.nodes,
      },
      clickHouse: {
        query: `query($tenant: String!, $before: String!) { page: newest(tenant: $tenant, before: $before, first: 50) { ${fields} } }`,
        rowsOf: ({ page }) => page,
      },
      postGraphile: {
        query: `query($tenant: ${isText(tenant) ? 'String' : 'BigInt'}!, $before: Datetime!) {
          page: allEntriesList(condition: { ${tenant}: $tenant }, filter: { ${camelCase(time)}: { lessThan: $before } },
            orderBy: [${time.toUpperCase()}_DESC], first: 50) { ${theirFields} } }`,
        rowsOf: ({ page }) => page,
      },
    },
    id: {
      workload: 'One row by id',
      goal: '1x PostGraphile, better 2x',
      variables: ({ keys }) => pick(keys),
      gadwall: {
        query: `query($id: ${isText(key) ? 'String' : 'Int64'}!) { row: ${name}_by_key(${key}: $id) { ${fields} } }`,
        rowsOf: oneRow,
      },
      clickHouse: {
        query: `query($tenant: String!, $id: String!) { row(tenant: $tenant, id: $id) { ${fields} } }`,
        rowsOf: oneRow,
      },
      postGraphile: {
        query: `query($id: ${isText(key) ? 'String' : 'BigInt'}!) {
          row: ${camelCase(`entry_by_${key}`)}(${camelCase(key)}: $id) { ${theirFields} } }`,
        rowsOf: oneRow,
      },
    },
  };
}

async function compareLoads(table) {
  const [clustered, plain] = await inTurns([{ clustering: [table.tenant] }, {}], LONG_ROUNDS, async (options) => {
    const dataDir = scratchDirectory();
    return loadEmbedded(dataDir, table, options, { isServed: false }).finally(() =>
      rmSync(dataDir, { recursive: true }),
    );
  });
  const describe = ({ seconds, background, cpuSeconds }) =>
    `${figure(seconds)} s, then ${background} s in the background, ${figure(cpuSeconds)} s of CPU`;
  return {
    workload: `Load of ${figure(table.rows)} ${table.name} from Parquet, clustered`,
    gadwall: describe(clustered),
    peer: `unclustered: ${describe(plain)}`,
    result: `${figure(clustered.seconds / plain.seconds)}x the time, ${figure(clustered.cpuSeconds / plain.cpuSeconds)}x the CPU`,
    goal: 'at most 2x',
  };
}

/** The `rows` and the `run` of a workload on `table`. */
export function workloadOn(table) {
  const reads = Object.entries(readsOf(table));
  const rows = {
    ...Object.fromEntries(reads.map(([key, read]) => [key, { ...read, store: 'embedded' }])),
    ...Object.fromEntries(reads.map(([key, read]) => [`mirror-${key}`, { ...read, store: 'mirror' }])),
    rollup: { ...readsOf(table)['all-tenants'], store: 'rollup', goal: '30x ClickHouse' },
    load: {},
  };
  const starters = {
    embedded: startEmbedded,
    mirror: startMirrored,
    rollup: startRolledUp,
    clickHouse: startClickHouse,
    postGraphile: startPostGraphile,
  };

  async function run({ report, running, eachRow }) {
    const keys = sampledKeys(await filesOf(table));
    const tenants = [...new Set(keys.map(({ tenant }) => tenant))];
    const headers = new Map([[undefined, await headersFor('analyst')]]);
    for (const tenant of tenants) headers.set(tenant, await headersFor('tenant', { tenant }));
    // Gadwall learns the tenant from the token, and the peers from an argument.
    const requestOf = ({ tenant, ...variables }) => ({ variables, headers: headers.get(tenant) });
    const servers = {};
    const serverOf = (name) => (servers[name] ??= running(starters[name](table)));

    await eachRow(async (row) => {
      if (row === rows.load) return report(await compareLoads(table));
      const sides = [{ ...(await serverOf(row.store)), ...row.gadwall, requestOf }];
      for (const peer of IS_ALONE ? [] : ['clickHouse', 'postGraphile'])
        if (row[peer]) sides.push({ ...(await serverOf(peer)), ...row[peer] });
      await settled(sides[0]);
      const variables = () => row.variables({ keys, tenants });
      const [ours, ...theirs] = await agreedRates(sides, { variables, clients: CLIENTS });
      const ofPeers = (describe) => theirs.map((rate, n) => describe(sides[n + 1].name, rate)).join('; ');
      report({
        workload: `${row.workload} (${figure(table.rows)} ${table.name}, ${row.store})`,
        gadwall: describeRate(ours),
        peer: ofPeers((name, rate) => `${name}: ${describeRate(rate)}`),
        result: ofPeers((name, { rate }) => `${figure(ours.rate / rate)}x ${name}`),
        goal: row.goal,
      });
    });
  }
  return { rows, run };
}
