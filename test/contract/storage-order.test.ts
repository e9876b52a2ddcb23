import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Session } from '../../src/duckdb/session.ts';
import { apiKey, secured, withCallers, writesOf } from '../auth/support.ts';
import { eventually, withMirrors } from '../mirrors/mirrored.ts';
import { startGateway, temporaryDirectory } from '../support/gateway.ts';
import { bigQueryTarget, column, embeddedTarget, useTarget } from '../support/targets.ts';

// Tables are kept sorted and indexed, and reads that follow that order take short cuts. A view of a table takes none.

const TENANTS = ['acme', 'Acme', 'émile', '😀', '\uffee'];
const timeAt = (n) => new Date(Date.UTC(2025, 0, 1) + n * 1000).toISOString().replace('Z', '000Z');
const fields = [
  column('id', 'STRING'),
  column('tenant', 'STRING'),
  column('at', 'TIMESTAMP'),
  column('n', 'INT64'),
  column('price', 'NUMERIC'),
];
/** Rows in order of arrival. `ties` of them share each time. */
const eventsSql = (from, to, ties = 1) => `
  SELECT md5(i::VARCHAR) AS id, ${JSON.stringify(TENANTS).replaceAll('"', "'")}[1 + (hash(i) % 5)::BIGINT] AS tenant,
    TIMESTAMPTZ '2025-01-01' + to_seconds(i // ${ties}) AS "at", i AS n, ((i - 500) / 4)::DECIMAL(38, 9) AS price
  FROM range(${from}, ${to}) AS _(i)`;

function configOf(on, expose = []) {
  const roles = { tenant: { grants: [{ on, allow: ['read'], where: { column: 'tenant', eq: { claim: 'tenant' } } }] } };
  const apiKeys = TENANTS.map((tenant, n) => apiKey(`t${n}`, 'tenant', { tenant }));
  return { ...secured(roles, { apiKeys }), expose, cache: { results: false } };
}

const execute = (client, sql) =>
  client.data('mutation($sql: String!) { execute(project: "local", sql: $sql) { id } }', { sql });
const select = (client, sql) => client.rows({ project: 'local', sql });

/** Many scans at the same moment, as the root fields of one operation. */
async function together(client, table, reads) {
  const types = { where: 'Filter', orderBy: '[Order!]', after: 'String' };
  const names = Object.keys(types);
  const declared = reads.flatMap((_, n) => names.map((name) => `$${name}${n}: ${types[name]}`));
  const scans = reads.map(
    (
      { first = 50 },
      n,
    ) => `r${n}: scan(table: "${table}", first: ${first}, ${names.map((name) => `${name}: $${name}${n}`)})
      { rows pageInfo { hasNextPage endCursor } }`,
  );
  const variables = reads.flatMap((read, n) => names.map((name) => [`${name}${n}`, read[name]]));
  return Object.values(await client.data(`query(${declared}) { ${scans.join(' ')} }`, Object.fromEntries(variables)));
}

/** The statements that wrote rows as JSON while `work` ran. */
async function statementsOf(work) {
  const spy = vi.spyOn(Session.prototype, 'chunks');
  try {
    await work();
    return spy.mock.calls.map(([{ sql }]) => sql).filter((sql) => sql.includes('"tenant":'));
  } finally {
    spy.mockRestore();
  }
}

/** How many stretches of rows lie in order. */
async function runsOf(client, table) {
  const [{ runs }] = await select(
    client,
    `SELECT 1 + count(*) FILTER (k < previous) AS runs FROM (
      SELECT (tenant, "at") AS k, lag((tenant, "at")) OVER (ORDER BY rowid) AS previous FROM ${table})`,
  );
  return Number(runs);
}

const NEWEST = [{ column: 'at', direction: 'DESC' }];
const newest = (n, tenant) => ({
  orderBy: NEWEST,
  where: { and: [{ column: 'at', lt: timeAt(n) }, ...(tenant ? [{ column: 'tenant', eq: tenant }] : [])] },
});
const withId = (id, tenant) => ({
  where: { and: [{ column: 'id', eq: id }, ...(tenant ? [{ column: 'tenant', eq: tenant }] : [])] },
});

describe('an embedded table under a row rule', () => {
  const keyed = ['events', 'tied', 'late', 'altered'].map((name) => ({ table: `local.data.${name}`, key: ['id'] }));
  const t = useTarget(async () => {
    const target = withCallers(await embeddedTarget({}, configOf('local.data', keyed)));
    await execute(
      target.admin,
      `CREATE TABLE data.events AS ${eventsSql(0, 70_000)};
      CREATE TABLE data.tied AS FROM (${eventsSql(0, 3000, 40)}) ORDER BY tenant, "at", hash(n);
      INSERT INTO data.tied VALUES ('untimed', '😀', NULL, -1, 0);
      CREATE TABLE data.late AS FROM (${eventsSql(0, 3000)}) ORDER BY tenant, "at";
      DELETE FROM data.late WHERE n % 7 = 0 OR n BETWEEN 1000 AND 1400;
      INSERT INTO data.late SELECT id || 'x', tenant, "at", n + 5000, price FROM data.late WHERE n % 400 = 1;
      CREATE SCHEMA open; CREATE TABLE open.copy AS ${eventsSql(0, 3000)};
      ${['data.events', 'data.tied', 'data.late', 'open.copy'].map((name) => `CREATE VIEW ${name}_plain AS FROM ${name};`).join('')}`,
    );
    return target;
  });
  const EVENTS = 'local.data.events';

  test('is sorted by tenant and time, and keeps its rows and columns', async () => {
    await eventually(async () => expect(await runsOf(t.admin, 'data.events')).toBe(1));
    const differing = `(FROM data.events EXCEPT ALL ${eventsSql(0, 70_000)}) UNION ALL (${eventsSql(0, 70_000)} EXCEPT ALL FROM data.events)`;
    expect(await select(t.admin, differing)).toEqual([]);
    expect(Object.keys((await select(t.admin, 'FROM data.events LIMIT 1'))[0])).toEqual(fields.map(({ name }) => name));
  });

  test("several tenants' newest rows take one statement, and so do their look-ups", async () => {
    const known = await select(t.admin, 'SELECT id, tenant FROM data.events WHERE n < 12');
    for (const reads of [
      TENANTS.map((tenant, n) => newest(9000 * (n + 1), tenant)),
      known.map(({ id, tenant }) => withId(id, tenant)),
    ]) {
      await eventually(async () => expect(await statementsOf(() => together(t.admin, EVENTS, reads))).toHaveLength(1));
    }
  });

  test('a shared look-up gives a row to its own tenant alone', async () => {
    const [{ id, tenant }] = await select(t.admin, 'SELECT id, tenant FROM data.events WHERE n = 3');
    const asked = TENANTS.map((each) => withId(id, each));
    const expected = TENANTS.map((each) => (each === tenant ? [id] : []));
    const idsIn = (pages) => pages.map(({ rows }) => rows.map((row) => row.id));
    expect(idsIn(await together(t.admin, EVENTS, asked))).toEqual(expected);
    const own = TENANTS.map(async (_, n) => (await together(t.as(`t${n}`), EVENTS, [withId(id), withId(id)]))[1]);
    expect(idsIn(await Promise.all(own))).toEqual(expected);
  });

  const comparison = fc.tuple(
    fc.constantFrom('gt', 'gte', 'lt', 'lte', 'lt', 'gt', 'eq'),
    fc.integer({ min: -5, max: 3100 }),
  );
  const read = fc.record({
    tenant: fc.constantFrom(...TENANTS, 'nobody'),
    tests: fc.array(comparison, { maxLength: 2 }),
    isFiltered: fc.constantFrom(false, false, false, true),
    first: fc.constantFrom(0, 1, 7, 50, 50, 600),
  });
  test.each([
    ['data.events', 'at', (n) => timeAt(n * 20)],
    ['data.tied', 'at', (n) => timeAt(Math.floor(n / 40))],
    ['data.late', 'at', timeAt],
    ['open.copy', 'n', String],
    ['open.copy', 'price', (n) => String((n - 500) / 4)],
  ])('random pages of %s by %s agree with those of its view', async (name, by, valueOf) => {
    const isPinned = name.startsWith('data');
    const argsOf = ({ tenant, tests, isFiltered, first }, direction) => ({
      first,
      orderBy: [{ column: by, direction }, { column: 'id' }],
      where: {
        and: [
          ...(isPinned ? [{ column: 'tenant', eq: tenant }] : []),
          ...tests.map(([operator, n]) => ({ column: by, [operator]: valueOf(n) })),
          ...(isFiltered ? [{ column: 'id', lt: '8' }] : []),
        ],
      },
    });
    const warm = ['acme', 'Acme'].map((tenant) => argsOf({ tenant, tests: [['gt', 20]], first: 5 }, 'ASC'));
    await eventually(async () =>
      expect(await statementsOf(() => together(t.admin, `local.${name}`, warm))).toHaveLength(1),
    );
    const reads = fc.array(read, { minLength: 10, maxLength: 10 });
    const agree = fc.asyncProperty(reads, fc.constantFrom('ASC', 'DESC'), async (all, direction) => {
      const asked = all.map((each) => argsOf(each, direction));
      const twoPages = asked.map((args) => ({ ...args, first: args.first * 2 + 1 }));
      const plain = await together(t.admin, `local.${name}_plain`, twoPages);
      const firsts = await together(t.admin, `local.${name}`, asked);
      const next = asked.map((args, n) => ({ ...args, after: firsts[n].pageInfo.endCursor }));
      const seconds = await together(t.admin, `local.${name}`, next);
      for (const [n, { first }] of asked.entries()) {
        const { rows } = plain[n];
        expect([firsts[n].rows, firsts[n].pageInfo.hasNextPage]).toEqual([rows.slice(0, first), rows.length > first]);
        expect(seconds[n].rows).toEqual(rows.slice(first, first * 2));
      }
    });
    await fc.assert(agree, { seed: 14, numRuns: 8, endOnFailure: true });
  });

  test('a short page that arrives alone agrees too, with no cursor and few columns', async () => {
    for (const [name, column] of [
      ['data.tied', 'at'],
      ['data.events', 'at'],
      ['open.copy', 'n'],
    ]) {
      const where = {
        and: [{ column: 'at', gt: timeAt(5) }, ...(column === 'at' ? [{ column: 'tenant', eq: 'acme' }] : [])],
      };
      for (const direction of ['ASC', 'DESC']) {
        const args = {
          columns: ['id', 'price'],
          where: column === 'at' ? where : undefined,
          orderBy: [{ column, direction }, { column: 'id' }],
          first: 5,
        };
        const plain = await t.admin.rows({ table: `local.${name}_plain`, ...args });
        expect(await t.admin.rows({ table: `local.${name}`, ...args })).toEqual(plain);
      }
    }
  });

  test('a page shows a write at once, and a key that a write repeats is no longer trusted', async () => {
    const writes = writesOf(t.admin, EVENTS);
    const reads = [newest(5000, 'acme'), newest(9000, 'Acme')];
    const [{ rows }] = await together(t.admin, EVENTS, reads);
    const twin = { ...rows[9], at: timeAt(5000).replace('20.000000', '19.500000'), n: '-1' };
    await writes.insert([twin]);
    expect((await together(t.admin, EVENTS, reads))[0].rows).toEqual([twin, ...rows.slice(0, -1)]);
    const [found] = await together(t.admin, EVENTS, [withId(twin.id), withId('none')]);
    expect(found.rows).toEqual([rows[9], twin]);
    const byKey = t.admin.data(`{ data_events_by_key(id: "${twin.id}") { n } }`);
    await expect(byKey).rejects.toThrow('several rows with the same key');
    await writes.remove({ column: 'n', eq: -1 });
    await writes.update({ column: 'id', eq: rows[0].id }, { tenant: 'Acme' });
    expect((await together(t.admin, EVENTS, reads))[0].rows.slice(0, 49)).toEqual(rows.slice(1));
  });

  test('a cursor on a table with no key survives writes and sorting, through identical rows', async () => {
    await execute(t.admin, `CREATE TABLE data.keyless AS FROM (${eventsSql(0, 200, 4)}), (VALUES (1), (1)) AS _(copy)`);
    const args = { table: 'local.data.keyless', first: 7, where: { column: 'n', lt: 200 } };
    const tenant = t.as('t0');
    const all = await tenant.walk(args);
    const first = await tenant.read(args, 'rows pageInfo { endCursor }');
    await execute(t.admin, `INSERT INTO data.keyless SELECT *, 1 FROM (${eventsSql(200, 40_000)})`);
    await eventually(async () => expect(await runsOf(t.admin, 'data.keyless')).toBe(1));
    expect([...first.rows, ...(await tenant.walk({ ...args, after: first.pageInfo.endCursor }))]).toEqual(all);
    const [{ n }] = await select(t.admin, `SELECT count(*) AS n FROM data.keyless WHERE n < 200 AND tenant = 'acme'`);
    expect(all).toHaveLength(Number(n));
  });

  test('an indexed table can still be altered, and is indexed again', async () => {
    const spy = vi.spyOn(Session.prototype, 'run');
    onTestFinished(() => spy.mockRestore());
    const built = async (count) => {
      const calls = () => spy.mock.calls.filter(([sql]) => /^CREATE INDEX .*"altered"/.test(sql));
      await eventually(() => expect(calls()).toHaveLength(count));
      // A write waits for the index.
      await execute(t.admin, 'DELETE FROM data.altered WHERE false');
    };
    await execute(
      t.admin,
      `CREATE TABLE data.altered AS SELECT 1 AS a, * FROM (${eventsSql(0, 66_000)}) ORDER BY tenant, "at"`,
    );
    await built(1);
    await execute(t.admin, 'ALTER TABLE data.altered DROP COLUMN a');
    await built(2);
    await execute(t.admin, 'ALTER TABLE DATA.Altered RENAME TO renamed');
    expect(await select(t.admin, 'SELECT count(*) AS n FROM data.renamed')).toEqual([{ n: '66000' }]);
  }, 90_000);
});

test('sorting keeps keys, defaults, checks and generated columns', async () => {
  const t = withCallers(await embeddedTarget({}, configOf('local.data')));
  onTestFinished(t.stop);
  await execute(
    t.admin,
    `CREATE TABLE data.strict (id VARCHAR PRIMARY KEY, tenant VARCHAR, "at" TIMESTAMPTZ, n INTEGER DEFAULT 7 CHECK (n >= 0),
      twice BIGINT GENERATED ALWAYS AS (n * 2));
    INSERT INTO data.strict SELECT * EXCLUDE (price) FROM (${eventsSql(0, 40_000)})`,
  );
  await eventually(async () => expect(await runsOf(t.admin, 'data.strict')).toBe(1));
  await execute(t.admin, `INSERT INTO data.strict (id) VALUES ('new')`);
  expect(await select(t.admin, `SELECT twice FROM data.strict WHERE id = 'new'`)).toEqual([{ twice: '14' }]);
  await expect(execute(t.admin, `INSERT INTO data.strict (id) VALUES (md5('5'))`)).rejects.toMatchObject({
    code: 'ALREADY_EXISTS',
  });
  await expect(execute(t.admin, `UPDATE data.strict SET n = -1`)).rejects.toThrow(/check/i);
});

test('a sort that is cut off before its commit loses nothing, and is done after the next start', async () => {
  const dataDir = temporaryDirectory();
  onTestFinished(() => rmSync(dataDir, { recursive: true }));
  const start = async () => withCallers(await startGateway({ ...configOf('local.data'), dataDir }));
  const { run } = Session.prototype;
  let isCutOff = false;
  const spy = vi.spyOn(Session.prototype, 'run').mockImplementation(function (query) {
    if (!String(query).endsWith('FROM temp.main."$sorted"') || !query.startsWith('INSERT'))
      return run.call(this, query);
    isCutOff = true;
    return Promise.reject(new Error('The rows are deleted, and not yet written again.'));
  });
  const before = await start();
  await execute(before.admin, `CREATE SCHEMA data; CREATE TABLE data.events AS ${eventsSql(0, 40_000)}`);
  await eventually(() => expect(isCutOff).toBe(true));
  await before.stop();
  spy.mockRestore();

  const after = await start();
  try {
    expect(await runsOf(after.admin, 'data.events')).toBeGreaterThan(1);
    expect(await after.admin.read({ table: 'local.data.events' }, 'totalCount')).toEqual({ totalCount: 40_000 });
    await eventually(async () => expect(await runsOf(after.admin, 'data.events')).toBe(1));
  } finally {
    await after.stop();
  }
});

test('a served file and a loaded one are sorted as they are read', async () => {
  const filesDir = temporaryDirectory();
  onTestFinished(() => rmSync(filesDir, { recursive: true }));
  const path = join(filesDir, 'events.csv');
  const lines = Array.from({ length: 400 }, (_, n) => `${TENANTS[n % 2]},${timeAt(n)},${n}`);
  writeFileSync(path, ['tenant,at,n', ...lines].join('\n'));
  const projects = { local: { engine: 'duckdb', files: [path], filesDir } };
  const t = withCallers(await startGateway({ ...configOf('local.files'), projects }));
  onTestFinished(t.stop);
  await t.admin.data(`mutation { createDataset(id: "local.data") { id }
    load(source: { path: "events.csv" }, destination: { table: "local.data.events", options: { clustering: ["tenant"] } }) { id } }`);
  expect(await runsOf(t.admin, 'data.events')).toBe(1);
  for (const table of ['local.files.events', 'local.data.events']) {
    const reads = [newest(100, 'acme'), newest(300, 'Acme')];
    await eventually(async () => expect(await statementsOf(() => together(t.admin, table, reads))).toHaveLength(1));
    expect((await together(t.admin, table, reads)).map(({ rows }) => rows[0].n)).toEqual(['98', '299']);
  }
});

test("a mirror's look-ups and short pages share statements, and agree with BigQuery's", async () => {
  const rows = Array.from({ length: 300 }, (_, n) => ({
    id: `e${(n * 7919) % 1000}`,
    tenant: TENANTS[n % 3],
    at: timeAt(n >> 3),
    n: String(n),
    price: String(n / 4),
  }));
  const table = 'test-project.data.events';
  const config = { ...configOf(table, [{ table, key: ['id'] }]), mirrors: [{ table }] };
  const t = withCallers(await bigQueryTarget({ events: { fields, rows } }, config));
  onTestFinished(t.stop);
  await withMirrors(t.admin).until('FRESH', table);
  for (const reads of [
    TENANTS.slice(0, 4).map((tenant, n) => ({
      ...newest(10 * (n + 1), tenant),
      orderBy: [...NEWEST, { column: 'id' }],
      first: 9,
    })),
    rows.slice(0, 4).map(({ id }) => withId(id, 'acme')),
  ]) {
    await eventually(async () => expect(await statementsOf(() => together(t.admin, table, reads))).toHaveLength(1));
    const direct = await Promise.all(
      reads.map((args) => t.admin.rows({ table, ...args, options: { maxStalenessMs: 0 } })),
    );
    expect((await together(t.admin, table, reads)).map((page) => page.rows)).toEqual(direct);
  }
});
