import { describe, expect, test } from 'vitest';
import { eventually } from '../mirrors/mirrored.ts';
import { collect } from '../support/client.ts';
import { everyTypeFields, everyTypeRows } from '../support/every-type.ts';
import { bigQueryTarget, column, embeddedTarget, useTarget } from '../support/targets.ts';
import { as, BIGQUERY, keysFor } from './shop.ts';

const fields = [column('id', 'INT64'), column('tenant', 'STRING'), column('n', 'INT64')];
const row = (id, tenant, n) => ({ id: id === null ? null : String(id), tenant, n: String(n) });
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
// Each of ten keys three times, then a row that is stored nine times, NULL keys, and one key that is unique.
const ROWS = [
  ...times(30, (n) => row(n % 10, n < 20 ? 'acme' : 'zeta', n)),
  ...times(9, () => row(20, 'acme', 30)),
  ...times(3, (n) => row(null, 'acme', 31 + n)),
  row(50, 'acme', 34),
];
const TABLES = {
  things: { fields, rows: ROWS },
  edited: { fields, rows: ROWS },
  varied: { fields: everyTypeFields, rows: [...everyTypeRows, ...everyTypeRows] },
  viewed: { view: 'SELECT * FROM data.things' },
  notes: {
    fields: [column('id', 'INT64', { mode: 'REQUIRED' }), column('thing_id', 'INT64')],
    primaryKey: ['id'],
    rows: ['50', '99', '3'].map((thing_id, id) => ({ id: String(id), thing_id })),
  },
};

function configOf(project) {
  const table = (name, more) => ({ name, table: `${project}.data.${name}`, key: ['id'], ...more });
  const relation = (name, on, many) => ({ table: `${project}.data.${name}`, on, many });
  return {
    expose: [
      table('things', {
        computed: { twice: 'n * 2' },
        relations: { notes: relation('notes', { id: 'thing_id' }, true), note: relation('notes', { n: 'id' }) },
      }),
      table('edited'),
      table('viewed'),
      table('varied'),
      table('notes', { relations: { thing: relation('things', { thing_id: 'id' }) } }),
      { name: 'selected', project, sql: 'SELECT * FROM data.things', key: ['id'] },
    ],
    auth: {
      ...keysFor({
        root: { role: 'admin' },
        acme: { role: 'tenant', claims: { tenant: 'acme' } },
        zeta: { role: 'tenant', claims: { tenant: 'zeta' } },
      }),
    },
    roles: {
      tenant: {
        grants: [
          { on: `${project}.data.notes`, allow: ['read'] },
          ...['things', 'edited'].map((name) => ({
            on: `${project}.data.${name}`,
            allow: ['read', 'insert', 'update'],
            where: { column: 'tenant', eq: { claim: 'tenant' } },
          })),
        ],
      },
    },
  };
}

const sorted = (rows) => rows.map(({ id, tenant, n }) => `${id} ${tenant} ${n}`).toSorted();
const namingKey = (name) => expect.stringMatching(new RegExp(`data\\.${name} .*\\(id\\)`));

async function walk(client, field, args, more = '', between = async () => {}) {
  const rows = [];
  for (let after; ; await between()) {
    const { page } = await client.data(
      `query($after: String) { page: ${field}(${args}, after: $after) { nodes { id tenant n ${more} } pageInfo { hasNextPage endCursor } } }`,
      { after },
    );
    rows.push(...page.nodes);
    if (!page.pageInfo.hasNextPage || rows.length > 100) return rows;
    after = page.pageInfo.endCursor;
  }
}

function reads(t) {
  const root = () => as(t, 'root');

  test.each([
    ['things', 'first: 4', ''],
    ['things', 'first: 5, orderBy: [{ tenant: DESC }]', 'twice'],
    ['things', 'first: 7', 'notes { id }'],
    ['viewed', 'first: 4', ''],
    ['selected', 'first: 4', ''],
  ])('paging %s(%s) { %s } gives every row once', async (field, args, more) => {
    expect(sorted(await walk(root(), field, args, more))).toEqual(sorted(ROWS));
  });

  test('a look-up fails, naming the key, unless the caller can see just one row', async () => {
    for (const client of [root(), as(t, 'acme')])
      await expect(client.data('{ things_by_key(id: 3) { n } }')).rejects.toMatchObject({
        code: 'INVALID_QUERY',
        message: namingKey('things'),
      });
    expect(await root().data('{ things_by_key(id: 50) { n } }')).toEqual({ things_by_key: { n: '34' } });
    expect(await as(t, 'zeta').data('{ things_by_key(id: 3) { n } }')).toEqual({ things_by_key: { n: '23' } });
  });

  test('a to-one relation fails, naming the key, unless the caller can see just one row', async () => {
    const notes = (where) => `{ notes(where: ${where}, orderBy: [{ id: ASC }]) { nodes { thing { n } } } }`;
    for (const client of [root(), as(t, 'acme')])
      await expect(client.data(notes('{}'))).rejects.toMatchObject({
        code: 'INVALID_QUERY',
        message: namingKey('things'),
      });
    const things = async (client, where) => (await client.data(notes(where))).notes.nodes.map(({ thing }) => thing);
    expect(await things(root(), '{ id: { lt: 2 } }')).toEqual([{ n: '34' }, null]);
    expect(await things(as(t, 'zeta'), '{}')).toEqual([null, null, { n: '23' }]);
  });

  test('a to-one relation fails in a stream and in a download', async () => {
    const results = await collect(root().sse('subscription { notes_stream { nodes { thing { n } } } }'));
    expect(results).toMatchObject([{ errors: [{ message: namingKey('things') }] }]);
    const { notes } = await root().data(
      '{ notes(first: 0, orderBy: [{ id: ASC }]) { nodes { thing { n } } csv: downloadUrl(format: CSV) parquet: downloadUrl(format: PARQUET) } }',
    );
    for (const url of [notes.csv, notes.parquet]) {
      const response = await fetch(url);
      expect([response.ok, await response.text()]).toEqual([false, namingKey('things')]);
    }
  });
}

function writes(t) {
  const upsert = (key, rows) => as(t, key).data(`mutation { upsert_edited(rows: ${rows}) { affectedRows } }`);
  const stored = async () => sorted(await as(t, 'root').rows({ table: t.id('edited') }));

  test('an upsert that matches several rows fails, naming the key, and changes nothing', async () => {
    for (const key of ['root', 'acme'])
      await expect(upsert(key, '[{ id: 50, n: 0 }, { id: 3, n: 0 }, { id: 77, n: 0 }]')).rejects.toMatchObject({
        code: 'BAD_INPUT',
        message: namingKey('edited'),
      });
    expect(await stored()).toEqual(sorted(ROWS));
  });

  test("an upsert is not stopped by other keys, or by other tenants' rows", async () => {
    expect(await upsert('root', '[{ id: 50, n: 100 }]')).toEqual({ upsert_edited: { affectedRows: 1 } });
    expect(await upsert('zeta', '[{ id: 3, n: 101 }]')).toEqual({ upsert_edited: { affectedRows: 1 } });
    const changed = { 34: '100', 23: '101' };
    expect(await stored()).toEqual(sorted(ROWS.map((each) => ({ ...each, n: changed[each.n] ?? each.n }))));
  });
}

function walks(t) {
  test('paging breaks ties among rows that hold every type', async () => {
    const ids = [];
    const selection = `id flag whole real money huge text blob day clock civil instant span place doc wholes
      days { start } owner { name } items { size { width } }`;
    for (let page; page?.pageInfo.hasNextPage ?? true; ids.push(...page.nodes.map(({ id }) => id))) {
      const query = `query($after: String) {
        page: varied(first: 3, orderBy: [{ id: ASC }], after: $after) { nodes { ${selection} } pageInfo { hasNextPage endCursor } } }`;
      ({ page } = await as(t, 'root').data(query, { after: page?.pageInfo.endCursor }));
    }
    expect(ids).toEqual(everyTypeRows.flatMap(({ id }) => [id, id]));
  });

  test('a cursor between identical rows skips no other row when they are deleted', async () => {
    const root = as(t, 'root');
    const remove = () => root.data('mutation { delete_edited(where: { id: { eq: 20 } }) { affectedRows } }');
    const rows = await walk(
      root,
      'edited',
      'first: 8, orderBy: [{ id: ASC }], where: { id: { in: [20, 50] } }',
      '',
      remove,
    );
    expect(rows.map(({ id }) => id)).toEqual([...times(8, () => '20'), '50']);
  });
}

describe('a key that repeats, on the embedded engine', () => {
  const config = configOf('local');
  config.expose.push(
    { dataset: 'local.data' },
    { name: 'drawn', project: 'local', sql: 'SELECT *, random() AS r FROM data.things', key: ['id'] },
    {
      name: 'cased',
      project: 'local',
      sql: 'SELECT id, (CASE WHEN n % 2 = 0 THEN upper(tenant) ELSE tenant END) COLLATE NOCASE AS tenant, n FROM data.things WHERE n < 2',
      key: ['tenant'],
    },
  );
  const t = useTarget(() => embeddedTarget(TABLES, config));
  reads(t);
  writes(t);
  walks(t);

  test('an enforced key is not checked again', async () => {
    const sqlOf = async (field, relation) => {
      const query = `{ page: ${field}(where: { id: { eq: 99 } }) { nodes { ${relation} { id } } plan { steps { sql } } } }`;
      return (await as(t, 'root').data(query)).page.plan.steps[0].sql;
    };
    expect(await sqlOf('notes', 'thing')).toContain('ERROR(');
    expect(await sqlOf('things', 'note')).not.toContain('ERROR(');
  });

  test('paging gives every row once where two runs differ', async () => {
    expect(sorted(await walk(as(t, 'root'), 'drawn', 'first: 4', 'r'))).toEqual(sorted(ROWS));
  });

  test('paging gives both of two keys that a collation makes equal', async () => {
    expect(sorted(await walk(as(t, 'root'), 'cased', 'first: 1'))).toEqual(['0 ACME 0', '1 acme 1']);
  });

  test('a primary key repeats too, where a collation makes two of its values equal', async () => {
    const root = as(t, 'root');
    const sql = `CREATE TABLE data.loose (tenant VARCHAR COLLATE NOCASE PRIMARY KEY, id BIGINT, n BIGINT);
      INSERT INTO data.loose VALUES ('a', 1, 1), ('A', 2, 2)`;
    await root.data('mutation($sql: String!) { execute(project: "local", sql: $sql) { state } }', { sql });
    expect(sorted(await walk(root, 'data_loose', 'first: 1'))).toEqual(['1 a 1', '2 A 2']);
    await expect(root.data('{ data_loose_by_key(tenant: "a") { n } }')).rejects.toThrow('(tenant)');
    const upsert = 'mutation { upsert_data_loose(rows: [{ tenant: "a", n: 0 }]) { affectedRows } }';
    await expect(root.data(upsert)).rejects.toThrow('(tenant)');
  });

  test('a cursor between rows of one key lasts through writes', async () => {
    const root = as(t, 'root');
    const write = () => root.data('mutation { insert_edited(rows: [{ id: 60 }]) { affectedRows } }');
    const rows = await walk(root, 'edited', 'first: 4, where: { id: { lt: 3 } }', '', write);
    expect(sorted(rows)).toEqual(sorted(ROWS.filter(({ id }) => ['0', '1', '2'].includes(id))));
  });
});

describe('a key that repeats, on the BigQuery double', () => {
  const t = useTarget(() => bigQueryTarget(TABLES, configOf(BIGQUERY), { read: { windowRows: 8 } }));
  reads(t);
  writes(t);
  walks(t);
});

describe('a key that repeats, in a mirror', () => {
  const mirrors = ['things', 'notes'].map((name) => ({ table: `${BIGQUERY}.data.${name}` }));
  const t = useTarget(async () => {
    const tables = { ...TABLES, things: { ...TABLES.things, primaryKey: ['id'] } };
    const target = await bigQueryTarget(tables, { ...configOf(BIGQUERY), mirrors, cache: { results: false } });
    const read = '{ notes(where: { id: { eq: 0 } }) { nodes { thing { n } } stats { servedBy } } }';
    await eventually(async () =>
      expect((await as(target, 'root').data(read)).notes.stats.servedBy).toEqual(['MIRROR']),
    );
    return target;
  });
  reads(t);
});
