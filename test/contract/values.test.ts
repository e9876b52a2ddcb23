import { writeFile } from 'node:fs/promises';
import { DuckDBInstance } from '@duckdb/node-api';
import { tableFromIPC } from 'apache-arrow';
import { expect, test } from 'vitest';
import { withArrowIntervals } from '../duckdb/arrow-support.ts';
import { everyTypeFields, everyTypeRows as widestRows } from '../support/every-type.ts';
import { bigQueryTarget, column, describeEachConnector, embeddedTarget } from '../support/targets.ts';

const everyTypeRows = withArrowIntervals(widestRows);
const tables = {
  every: { fields: everyTypeFields, rows: everyTypeRows },
  stamps: {
    fields: [column('n', 'INT64'), column('seen', 'TIMESTAMP')],
    rows: [
      { n: '1739408399999', seen: '1960-01-01T00:00:00.000000Z' },
      { n: '1739408400000', seen: '1972-01-01T00:00:00.000000Z' },
      { n: '1739408400001', seen: '2022-11-17T01:06:52.353795Z' },
    ],
  },
  places: { fields: [column('place', 'GEOGRAPHY')], rows: [{ place: 'POINT(1 2)' }, { place: null }] },
  cells: { fields: [column('=name', 'STRING'), column('n', 'INT64')], rows: [{ '=name': '=1+1', n: '-5' }] },
};
const byId = (rows) => rows.toSorted((a, b) => a.id - b.id);

test('every type gives the same bytes from the embedded engine, REST and Storage Read', async () => {
  const targets = await Promise.all([embeddedTarget(tables), bigQueryTarget(tables)]);
  const [embedded, bigQuery] = targets;
  const read = async (target, transport, orderBy) => {
    const query = `{ scan(table: "${target.id('every')}", orderBy: [${orderBy}], options: { transport: ${transport} }) { stats { servedBy } rows } }`;
    const text = await (await target.post({ query })).text();
    return { servedBy: JSON.parse(text).data.scan.stats.servedBy, rows: text.slice(text.indexOf('"rows"')) };
  };
  try {
    const { rows } = await read(embedded, 'AUTO', '{ column: "id" }');
    expect(JSON.parse(`{${rows.slice(0, -2)}`).rows).toEqual(everyTypeRows);
    expect(await read(bigQuery, 'REST', '{ column: "id" }')).toEqual({ servedBy: ['BIGQUERY_REST'], rows });
    expect(await read(bigQuery, 'STORAGE', '')).toEqual({ servedBy: ['BIGQUERY_STORAGE'], rows });
  } finally {
    await Promise.all(targets.map((target) => target.stop()));
  }
});

describeEachConnector('values', tables, (t) => {
  const download = async (table, format) => {
    const { downloadUrl } = await t.read({ table: t.id(table), first: 1 }, `downloadUrl(format: ${format})`);
    return fetch(downloadUrl);
  };

  test('every type is exact through raw SQL, and keeps its type', async () => {
    const { rows, fields } = await t.read(
      { project: t.project, sql: 'SELECT * FROM data.every ORDER BY id' },
      'rows fields { name type }',
    );
    expect(rows).toEqual(everyTypeRows);
    expect(fields).toEqual(everyTypeFields.map(({ name, type }) => ({ name, type })));
  });

  test('every returned scalar matches its own row as an eq filter', async () => {
    const comparable = everyTypeFields.filter(
      (f) => f.mode !== 'REPEATED' && !['RANGE', 'GEOGRAPHY', 'JSON', 'STRUCT'].includes(f.type),
    );
    for (const row of everyTypeRows.slice(0, 2)) {
      const where = { and: comparable.map(({ name }) => ({ column: name, eq: row[name] })) };
      for (const transport of ['AUTO', 'REST']) {
        expect(await t.rows({ table: t.id('every'), columns: ['id'], where, options: { transport } })).toEqual([
          { id: row.id },
        ]);
      }
    }
  });

  test('every type comes back from a parameter as it went in', async () => {
    const [row] = everyTypeRows;
    const params = everyTypeFields.map(({ name, type, mode, fields, rangeOf }) => ({
      name: `p_${name}`,
      value: row[name],
      type,
      repeated: mode === 'REPEATED',
      fields,
      rangeOf,
    }));
    const sql = `SELECT ${everyTypeFields.map(({ name }) => `${t.parameter(`p_${name}`)} AS ${name}`)}`;
    expect(await t.rows({ project: t.project, sql, params })).toEqual([row]);
  });

  test('an empty list and a typed null run as parameters; untyped, they name the cause', async () => {
    const sql = `SELECT ${t.parameter('none')} AS a, ${t.parameter('nothing')} AS b`;
    const params = [
      { name: 'none', value: [], type: 'INT64' },
      { name: 'nothing', value: null, type: 'DATE' },
    ];
    expect(await t.rows({ project: t.project, sql, params })).toEqual([{ a: [], b: null }]);
    await expect(t.rows({ project: t.project, sql, params: [{ name: 'none', value: [] }] })).rejects.toThrow(
      'none needs a type',
    );
  });

  test('positional parameters take inferred types', async () => {
    const params = [{ value: 2 }, { value: 1.5 }, { value: "it's" }, { value: true }];
    const rows = await t.rows({ project: t.project, sql: 'SELECT ? AS a, ? AS b, ? AS c, ? AS d', params });
    expect(rows).toEqual([{ a: '2', b: 1.5, c: "it's", d: true }]);
  });

  test('big numbers inside JSON keep their digits', async () => {
    const query = `query($p: [Param!]) { query(project: "${t.project}", sql: "SELECT ? AS doc", params: $p) { rows } }`;
    const body = `{"query":${JSON.stringify(query)},"variables":{"p":[{"type":"JSON","value":{"n":9007199254740993}}]}}`;
    expect(await (await t.post(body)).text()).toContain('"doc":{"n":9007199254740993}');
  });

  test('a JSON number filters an INT64 exactly, or is refused where it cannot', async () => {
    expect(await t.rows({ table: t.id('stamps'), where: { column: 'n', gte: 1739408400000 } })).toHaveLength(2);
    const { errors } = await t.request(
      `{ scan(table: "${t.id('stamps')}", where: { column: "n", eq: 9007199254740993 }) { rows } }`,
    );
    expect(errors[0]).toMatchObject({
      message: expect.stringContaining('9007199254740993'),
      extensions: { code: 'BAD_INPUT' },
    });
  });

  test('a date filters a TIMESTAMP as an instant, and any offset is understood', async () => {
    const matching = (test) => t.rows({ table: t.id('stamps'), columns: ['n'], where: { column: 'seen', ...test } });
    expect(await matching({ gte: '2022-01-01' })).toEqual([{ n: '1739408400001' }]);
    expect(await matching({ eq: '2022-11-17 06:36:52.353795+05:30' })).toEqual([{ n: '1739408400001' }]);
  });

  test('columns come under their own names, in the order asked for', async () => {
    const [row] = await t.rows({
      table: t.id('stamps'),
      columns: ['SEEN', 'n'],
      where: { column: 'n', eq: '1739408400000' },
    });
    expect(Object.entries(row)).toEqual([
      ['seen', '1972-01-01T00:00:00.000000Z'],
      ['n', '1739408400000'],
    ]);
  });

  test.each(['AUTO', 'REST'])('struct leaves can be selected at any depth, by %s', async (transport) => {
    const columns = ['id', 'items.size.seen', 'owner.worth', 'owner.tags'];
    const rows = byId(await t.rows({ table: t.id('every'), columns, options: { transport } }));
    expect(rows.slice(0, 3)).toEqual([
      {
        id: '1',
        items: [{ size: { seen: '1970-01-01T00:00:00.000000Z' } }, { size: null }],
        owner: { worth: everyTypeRows[0].owner.worth, tags: ['a', ''] },
      },
      { id: '2', items: [], owner: { worth: null, tags: [] } },
      { id: '3', items: [], owner: null },
    ]);
  });

  test('a table whose only column is GEOGRAPHY can be counted', async () => {
    expect(await t.read({ table: t.id('places') }, 'totalCount')).toEqual({ totalCount: 2 });
    expect(await t.read({ table: t.id('places'), where: { column: 'place', isNull: false } }, 'totalCount')).toEqual({
      totalCount: 1,
    });
  });

  test('an NDJSON download holds the whole result, exactly', async () => {
    const response = await download('every', 'NDJSON');
    expect(response.headers.get('content-disposition')).toMatch(/^attachment; filename="every\.\w+"$/);
    expect(
      byId(
        (await response.text())
          .trim()
          .split('\n')
          .map((line) => JSON.parse(line)),
      ),
    ).toEqual(everyTypeRows);
  });

  test('an Arrow download holds every row and digit', async () => {
    const table = tableFromIPC(new Uint8Array(await (await download('every', 'ARROW')).arrayBuffer()));
    const wholes = table.toArray().map(({ id, whole }) => ({ id: String(id), whole: whole && String(whole) }));
    expect(byId(wholes)).toEqual(everyTypeRows.map(({ id, whole }) => ({ id, whole })));
  });

  test('a Parquet download keeps the widest NUMERIC', async () => {
    const path = `${t.dataDir}/download.parquet`;
    await writeFile(path, (await download('every', 'PARQUET')).body);
    const instance = await DuckDBInstance.create(':memory:', { autoinstall_known_extensions: 'false' });
    const read = await (
      await instance.connect()
    ).runAndReadAll(`SELECT CAST(max(money) AS VARCHAR), count(*) FROM '${path}'`);
    expect(read.getRowsJson()).toEqual([['99999999999999999999999999999.999999999', '6']]);
  });

  test('a CSV download keeps formulas as text and numbers as numbers', async () => {
    const lines = (await (await download('cells', 'CSV')).text()).trim().replaceAll('"', '').split(/\r?\n/);
    expect(lines).toEqual(["'=name,n", "'=1+1,-5"]);
  });
});
