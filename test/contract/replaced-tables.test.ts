import { expect, onTestFinished, test } from 'vitest';
import { bigQueryTarget, column, describeEachConnector } from '../support/targets.ts';

const ID = column('id', 'INT64');
const sources = {
  wider: { fields: [ID, column('more', 'STRING')], rows: [{ id: '2', more: 'x' }] },
  unrelated: { fields: [column('other', 'INT64')], rows: [{ other: '2' }] },
  floats: { fields: [column('id', 'FLOAT64')], rows: [{ id: 2.5 }] },
};
const LOAD = `mutation($file: File!, $to: Destination!, $options: LoadOptions) {
  load(source: { file: $file }, destination: $to, options: $options) { id } }`;

const upload = (format, options) => async (t, source, to) => {
  const { downloadUrl } = await t.read({ table: t.id(source) }, `downloadUrl(format: ${format})`);
  const file = new File([await (await fetch(downloadUrl)).blob()], `rows.${format.toLowerCase()}`);
  return t.upload(LOAD, file, { to, options });
};
const job = (fieldOf) => (t, source, to) =>
  t.request(`mutation($to: Destination!) { ${fieldOf(t, source)} { id } }`, { to });
const WAYS = {
  'detected CSV': upload('CSV', { autodetect: true }),
  Parquet: upload('PARQUET'),
  execute: job(
    (t, source) => `execute(project: "${t.project}", sql: "SELECT * FROM data.${source}", destination: $to)`,
  ),
  copyTable: job((t, source) => `copyTable(source: "${t.id(source)}", destination: $to)`),
};

let made = 0;
const keyOf = async (t, id) => (await t.data(`{ table(id: "${id}") { primaryKey } }`)).table.primaryKey;

describeEachConnector('WRITE_TRUNCATE', sources, (t) => {
  test.each(Object.keys(WAYS))('by %s keeps the primary key, and drops it only when told to', async (way) => {
    const table = t.id(`keyed_${made++}`);
    await t.data(`mutation {
      createTable(id: "${table}", fields: [{ name: "id", type: INT64 }], options: { primaryKey: ["id"] }) { id }
      insertRows(table: "${table}", rows: [{ id: 1 }]) { affectedRows } }`);
    const replace = async (source, options) =>
      (await WAYS[way](t, source, { table, writeDisposition: 'WRITE_TRUNCATE', options })).errors;
    const state = async () => [await keyOf(t, table), await t.rows({ table })];

    for (const source of ['unrelated', 'floats']) {
      expect(await replace(source)).toMatchObject([
        { message: expect.stringMatching(/primary key \(id\)/), extensions: { code: 'BAD_INPUT' } },
      ]);
    }
    expect(await state()).toEqual([['id'], [{ id: '1' }]]);
    expect(await replace('wider')).toBeUndefined();
    expect(await state()).toEqual([['id'], sources.wider.rows]);
    expect(await replace('unrelated', { primaryKey: [] })).toBeUndefined();
    expect(await state()).toEqual([null, sources.unrelated.rows]);
  });
});

test('on BigQuery, foreign keys stay too, and a schema that cannot be known beforehand is refused', async () => {
  const t = await bigQueryTarget(sources, { expose: [{ dataset: 'test-project.data' }] });
  onTestFinished(t.stop);
  const foreignKeys = [
    {
      referencedTable: { projectId: t.project, datasetId: 'data', tableId: 'unrelated' },
      columnReferences: [{ referencingColumn: 'id', referencedColumn: 'other' }],
    },
  ];
  t.double.addTable('data.child', { fields: [ID], tableConstraints: { primaryKey: { columns: ['id'] }, foreignKeys } });
  const to = { table: t.id('child'), writeDisposition: 'WRITE_TRUNCATE' };
  const remote = job(() => 'load(source: { uris: ["gs://b/rows.parquet"] }, destination: $to)');
  expect((await remote(t, undefined, to)).errors).toMatchObject([
    { message: expect.stringMatching(/primary key \(id\)/), extensions: { code: 'BAD_INPUT' } },
  ]);
  expect((await WAYS.execute(t, 'wider', to)).errors).toBeUndefined();
  expect(await t.data('{ data_child { nodes { unrelated { other } } } }')).toEqual({
    data_child: { nodes: [{ unrelated: { other: '2' } }] },
  });
});
