import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { parseConfig } from '../../src/config.ts';
import { daysAgo, eventually, id, MIB, upstream } from './mirrored.ts';

// An analytics export: a shard a day, with each event's parameters in a list.
const EXPORT = id('events_*');
const suffix = (days) => daysAgo(days).slice(0, 10).replaceAll('-', '');
const text = (name) => ({ name, type: 'STRING' });
const value = { name: 'value', type: 'STRUCT', fields: [text('string_value'), { name: 'int_value', type: 'INT64' }] };
const fields = [
  ...['id', 'tenant', 'name', 'visitor'].map(text),
  { name: 'micros', type: 'INT64' },
  { name: 'device', type: 'STRUCT', fields: [text('os'), text('category')] },
  { name: 'params', type: 'STRUCT', mode: 'REPEATED', fields: [text('key'), value] },
];
const shard = (days) => ({
  fields,
  numBytes: 100 * MIB,
  rows: Array.from({ length: 12 }, (_, n) => ({
    id: `${days}-${n}`,
    tenant: ['acme', 'globex'][n % 2],
    name: ['view', 'click', 'buy'][n % 3],
    visitor: `v${(n * days) % 5}`,
    micros: String((Date.parse(daysAgo(days)) + n * 3600_000) * 1000),
    device: { os: ['ios', 'linux', null][n % 3], category: ['phone', 'desk'][days % 2] },
    params: [
      { key: 'page', value: { string_value: `/p${n % 4}` } },
      { key: 'ms', value: { int_value: String(n * days) } },
    ],
  })),
});
const tables = Object.fromEntries([1, 2, 3, 4, 40].map((days) => [`events_${suffix(days)}`, shard(days)]));
const computed = {
  seen_at: 'TIMESTAMP_MICROS(micros)',
  page: "(SELECT value.string_value FROM UNNEST(params) WHERE key = 'page')",
  ms: "(SELECT value.int_value FROM UNNEST(params) WHERE key = 'ms')",
  is_past: 'TIMESTAMP_MICROS(micros) < CURRENT_TIMESTAMP()',
  is_known: `visitor IN (SELECT visitor FROM data.events_${suffix(40)})`,
};
const sql = 'SELECT tenant, visitor, COUNT(*) AS events FROM `data.events_*` GROUP BY tenant, visitor';
const keyOf = (subject) => `a-long-enough-test-key-for-${subject}`;
const own = { allow: ['read'], where: { column: 'tenant', eq: { claim: 'tenant' } } };
const config = {
  expose: [
    { table: EXPORT, name: 'events', key: ['id'], computed },
    { project: 'test-project', name: 'sessions', sql, key: ['tenant', 'visitor'] },
  ],
  mirrors: [{ table: EXPORT, keep: '30d' }, { select: 'sessions' }],
  roles: {
    tenant: {
      grants: [
        { on: EXPORT, ...own },
        { on: 'sessions', ...own },
      ],
    },
  },
  auth: {
    apiKeys: ['admin', 'tenant'].map((role) => ({
      sha256: createHash('sha256').update(keyOf(role)).digest('hex'),
      subject: role,
      role,
      claims: { tenant: 'acme' },
    })),
  },
};

const recent = `_TABLE_SUFFIX: { gte: "${suffix(3)}" }`;
const groups = (groupBy, measures = 'count', where = '') =>
  `events_aggregate(groupBy: [${groupBy}], where: { ${recent} ${where} } OPTIONS) { nodes { ${measures} } }`;
const PANELS = [
  groups(''),
  groups('{ column: name }', 'key { name } count'),
  groups('{ column: page }', 'key { page } count'),
  groups('{ column: _TABLE_SUFFIX }', 'key { _TABLE_SUFFIX } count'),
  groups('{ column: seen_at, bucket: DAY }', 'key { seen_at } count'),
  groups('{ column: visitor }', 'key { visitor } count', 'device: { os: { eq: "ios" } }'),
  groups('{ column: page }', 'key { page } sum { ms } max { ms }'),
  groups('', 'countDistinct { visitor }'),
  groups('', 'count', 'params: { any: { key: { eq: "page" } } }'),
  groups('{ column: name }', 'key { name } count', 'page: { eq: "/p2" }'),
  `events(where: { ${recent} }, orderBy: [{ seen_at: DESC }], first: 5 OPTIONS) { nodes { id page seen_at params { key } } }`,
  'sessions(first: 5 OPTIONS) { nodes { visitor events } }',
];
const pageOf = (options = '') =>
  `{ ${PANELS.map((panel, n) => `p${n}: ${panel.replace('OPTIONS', options)}`).join('\n')} }`;

async function started(site, more) {
  const gateway = await site.start({ ...config, ...more });
  const [admin, tenant] = ['admin', 'tenant'].map((role) =>
    gateway.withHeaders({ authorization: `Bearer ${keyOf(role)}` }),
  );
  return { gateway, admin, tenant };
}

const loaded = ({ gateway }) =>
  eventually(() => {
    const copied = gateway.logs.filter(({ msg }) => msg === 'Mirror copied');
    expect(copied).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ table: 'sessions' }),
        expect.objectContaining({ table: EXPORT, rowCount: 48 }),
      ]),
    );
  });

test("a tenant's page of 12 panels on a sharded export starts no job", async () => {
  const site = await upstream(tables);
  const clients = await started(site);
  await loaded(clients);
  const expected = await clients.tenant.data(pageOf('options: { maxStalenessMs: 0 }'));
  expect(expected.p0.nodes).toEqual([{ count: 18 }]);
  site.double.log.clear();
  expect(await clients.tenant.data(pageOf())).toEqual(expected);
  expect([site.double.log.queries, site.sessions()]).toEqual([[], 0]);

  // One depends on the time, and the other on rows that are not its own.
  for (const column of ['is_past', 'is_known']) {
    site.double.log.clear();
    await clients.tenant.data(`{ events(where: { ${recent} }) { nodes { ${column} } } }`);
    expect(site.double.log.queries).toHaveLength(1);
  }
});

test('a computed column is mirrored only where its subqueries read nothing but its own row', async () => {
  const other = `data.events_${suffix(40)}`;
  const ownRow = [
    "(SELECT COUNT(*) FROM UNNEST(SPLIT(name, 'i')) AS a, UNNEST(params) AS b WHERE a != b.key)",
    "(SELECT COUNT(*) FROM UNNEST(params) WHERE key != 'taken from a.b(c)')",
    '(SELECT MAX(EXTRACT(DAY FROM TIMESTAMP_MICROS(micros))) FROM UNNEST(params))',
  ];
  const otherRows = [
    `(SELECT COUNT(*) FROM UNNEST(SPLIT('view,buy')) AS a, ${other} AS b WHERE a = b.name)`,
    `(SELECT COUNT(*) FROM UNNEST([1]) AS a, UNNEST([2]) AS b, ${other})`,
    `(SELECT COUNT(*) FROM (SELECT 1 AS n) AS a, ${other})`,
    `(SELECT COUNT(*) FROM\`${other}\`)`,
  ];
  const site = await upstream(tables);
  const all = [...ownRow, ...otherRows];
  const expose = [{ table: EXPORT, name: 'events', computed: Object.fromEntries(all.map((sql, n) => [`c${n}`, sql])) }];
  const { admin } = await started(site, {
    expose,
    mirrors: [{ table: EXPORT }],
    roles: { tenant: { grants: [] } },
  });
  await admin.data(`mutation { refreshMirror(table: "${EXPORT}", changesOnly: true) { id } }`);
  const mirrored = [];
  for (const [n, sql] of all.entries()) {
    site.double.log.clear();
    await admin.data(`{ events(first: 1) { nodes { c${n} } } }`);
    if (site.double.log.queries.length === 0) mirrored.push(sql);
  }
  expect(mirrored).toEqual(ownRow);
});

test('fresh copies answer while BigQuery is down, and after a restart during the outage', async () => {
  const site = await upstream(tables);
  const settings = { cache: { results: false, metadataTtl: 0 }, project: { retries: { attempts: 1 } } };
  const before = await started(site, settings);
  await loaded(before);
  const scan = `{ scan(table: "${EXPORT}", where: { column: "_TABLE_SUFFIX", eq: "${suffix(1)}" }) { totalCount } }`;
  const ask = async ({ tenant }) => [await tenant.data(pageOf()), await tenant.data(scan)];
  const expected = await ask(before);
  site.double.faults.outage();
  expect(await ask(before)).toEqual(expected);
  await before.gateway.stop();
  expect(await ask(await started(site, settings))).toEqual(expected);
});

test('a computed column that fails on some row leaves the others mirrored', async () => {
  const site = await upstream(tables);
  const expose = [{ table: EXPORT, name: 'events', computed: { broken: 'DIV(1, MOD(micros, 2))' } }];
  const { tenant } = await started(site, {
    expose,
    mirrors: [{ table: EXPORT }],
    roles: { tenant: { grants: [{ on: EXPORT, ...own }] } },
  });
  const read = () => tenant.read({ table: EXPORT, first: 1 }, 'totalCount stats { servedBy }');
  await eventually(async () => expect(await read()).toEqual({ totalCount: 30, stats: { servedBy: ['MIRROR'] } }));
});

test('a SELECT that cannot be mirrored is refused by name', async () => {
  expect(() => parseConfig({ mirrors: [{}] })).toThrow('mirrors.0: needs one of table and select');
  expect(() => parseConfig({ mirrors: [{ select: 's', keep: '1d' }] })).toThrow('keep and appendOnly apply to a table');
  const { start } = await upstream(tables);
  const mirrors = [{ select: 's' }];
  await expect(start({ mirrors })).rejects.toThrow('mirrors.0.select: no SELECT is exposed as s');
  const expose = [{ project: 'test-project', name: 's', sql: 'SELECT @n AS n', params: { n: { type: 'INT64' } } }];
  await expect(start({ mirrors, expose })).rejects.toThrow('s has parameters');
});
