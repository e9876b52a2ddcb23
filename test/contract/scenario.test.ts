import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { collect } from '../support/client.ts';
import { describeEachConnector } from '../support/targets.ts';

const CSV = 'id,day,zip,amount\n1,2024-01-01,08123,10.50\n2,2024-01-02,10115,0.25\n';

// Each step builds on the one before.
describeEachConnector('a table from creation to deletion', {}, (t) => {
  const id = (name) => `${t.project}.work.${name}`;
  const mutate = async (field, variables = '') => Object.values(await t.data(`mutation${variables} { ${field} }`))[0];
  const stored = (name) => t.rows({ table: id(name), orderBy: [{ column: 'id' }] });
  const started = [];

  test('create a dataset and a partitioned table', async () => {
    const dataset = await mutate(
      `createDataset(id: "${t.project}.work", description: "Sales", labels: { team: "web" }) { name description labels }`,
    );
    expect(dataset).toEqual({ name: 'work', description: 'Sales', labels: { team: 'web' } });
    const table = await mutate(`createTable(id: "${id('sales')}",
      fields: [{ name: "id", type: INT64, mode: REQUIRED }, { name: "day", type: DATE }, { name: "zip", type: STRING },
               { name: "amount", type: NUMERIC }, { name: "status", type: STRING, defaultValue: "new" }],
      options: { primaryKey: ["ID"], partitioning: { column: "day" }, clustering: ["zip"] }
    ) { kind rowCount primaryKey clustering partitioning { column unit requireFilter } }`);
    expect(table).toEqual({
      kind: 'TABLE',
      rowCount: 0,
      primaryKey: ['id'],
      clustering: ['zip'],
      partitioning: { column: 'day', unit: 'DAY', requireFilter: false },
    });
  });

  test('load an upload', async () => {
    const query = `mutation($file: File!) { load(source: { file: $file }, destination: { table: "${id('sales')}" }) { id kind state outputRows destination { rowCount } } }`;
    const { data, errors } = await t.upload(query, new File([CSV], 'sales.csv'));
    expect(errors).toBeUndefined();
    expect(data.load).toMatchObject({ kind: 'LOAD', state: 'DONE', outputRows: 2, destination: { rowCount: 2 } });
    started.push(data.load.id);
    expect((await stored('sales'))[0]).toEqual({
      id: '1',
      day: '2024-01-01',
      zip: '08123',
      amount: '10.5',
      status: 'new',
    });
  });

  test('widen a column, which BigQuery refuses for hours after an insert', async () => {
    const change = 'setColumnType: { column: "amount", type: BIGNUMERIC }';
    const { fields } = await mutate(`alterTable(id: "${id('sales')}", change: { ${change} }) { fields { type } }`);
    expect(fields[3].type).toBe('BIGNUMERIC');
  });

  test('insert, upsert, update and delete', async () => {
    const table = `table: "${id('sales')}"`;
    const counts = await t.data(`mutation {
      a: insertRows(${table}, rows: [{ id: 3, day: "2024-01-02", amount: 1 }, { id: 4, status: null }]) { affectedRows }
      b: upsertRows(${table}, key: ["id"], rows: [{ id: 1, amount: "11" }, { id: 5, zip: "0" }]) { affectedRows }
      c: updateRows(${table}, where: { column: "day", eq: "2024-01-02" }, set: { status: "paid" }) { affectedRows }
      d: deleteRows(${table}, where: { column: "status", isNull: true }) { affectedRows } }`);
    expect(Object.values(counts).map(({ affectedRows }) => affectedRows)).toEqual([2, 2, 2, 1]);
    expect((await stored('sales')).map(Object.values)).toEqual([
      ['1', '2024-01-01', '08123', '11', 'new'],
      ['2', '2024-01-02', '10115', '0.25', 'paid'],
      ['3', '2024-01-02', null, '1', 'paid'],
      ['5', null, '0', null, 'new'],
    ]);
  });

  test('alter', async () => {
    const changes = [
      'addColumn: { name: "note", type: STRING, defaultValue: "none" }',
      'renameColumn: { from: "status", to: "stage" }',
      'setColumnDescription: { column: "amount", description: "In euros" }',
      'setColumnDefault: { column: "stage", value: null }',
      'setOptions: { description: "All sales" }',
    ];
    for (const change of changes) await mutate(`alterTable(id: "${id('sales')}", change: { ${change} }) { id }`);
    const { table } = await t.data(
      `{ table(id: "${id('sales')}") { description clustering fields { name type description defaultValue } } }`,
    );
    expect(table).toMatchObject({ description: 'All sales', clustering: ['zip'] });
    expect(table.fields.slice(3)).toEqual([
      { name: 'amount', type: 'BIGNUMERIC', description: 'In euros', defaultValue: null },
      { name: 'stage', type: 'STRING', description: null, defaultValue: null },
      { name: 'note', type: 'STRING', description: null, defaultValue: expect.stringContaining('none') },
    ]);
    expect((await stored('sales'))[1]).toMatchObject({ amount: '0.25', stage: 'paid', note: null });
  });

  test('query into a destination, follow the job, and copy the table', async () => {
    const job =
      await mutate(`execute(project: "${t.project}", sql: "SELECT id, zip FROM work.sales WHERE id < ?", params: [{ value: 3 }],
      destination: { table: "${id('first')}" }, job: { wait: false, labels: { step: "five" } }) { id }`);
    const events = await collect(
      t.sse(`subscription { job(id: "${job.id}") { state error { message } labels destination { name } } }`),
    );
    expect(events.at(-1).data.job).toMatchObject({
      state: 'DONE',
      error: null,
      labels: { step: 'five' },
      destination: { name: 'first' },
    });
    const copy = await mutate(`copyTable(source: "${id('first')}", destination: { table: "${id('second')}" }) { id }`);
    started.push(job.id, copy.id);
    expect(await stored('second')).toEqual([
      { id: '1', zip: '08123' },
      { id: '2', zip: '10115' },
    ]);
  });

  test('extract', async ({ skip }) => {
    if (!t.filesDir && !t.double) skip('a real project would need a bucket');
    const uri = t.filesDir ? 'out/first-*.csv' : 'gs://bucket/out/first-*.csv';
    const job = await mutate(`extract(table: "${id('first')}", uris: ["${uri}"]) { id kind outputFileCounts }`);
    started.push(job.id);
    expect(job).toMatchObject({ kind: 'EXTRACT', outputFileCounts: [1] });
    const name = uri.replace('*', '000000000000');
    const text = String(t.filesDir ? readFileSync(join(t.filesDir, name)) : Buffer.from(t.double.bucket.get(name)));
    expect(text.trim().split(/\r?\n/).toSorted()).toEqual(['1,08123', '2,10115', 'id,zip']);
  });

  test('list the jobs, newest first, a page at a time', async () => {
    const listed = [];
    for (let page = { pageInfo: { hasNextPage: true } }; page.pageInfo.hasNextPage && !listed.includes(started[0]);) {
      const query = `query($after: String) { project(id: "${t.project}") { jobs(first: 2, after: $after, states: [DONE]) { nodes { id } pageInfo { hasNextPage endCursor } } } }`;
      page = (await t.data(query, { after: page.pageInfo.endCursor })).project.jobs;
      listed.push(...page.nodes.map((job) => job.id));
    }
    expect(listed.filter((job) => started.includes(job))).toEqual(started.toReversed());
    expect(new Set(listed).size).toBe(listed.length);
  });

  test('delete', async () => {
    await expect(mutate(`deleteDataset(id: "${t.project}.work")`)).rejects.toThrow(/tables|cascade/);
    expect(await mutate(`deleteTable(id: "${id('first')}")`)).toBe(true);
    expect(await mutate(`deleteTable(id: "${id('first')}", ifExists: true)`)).toBe(false);
    await expect(stored('first')).rejects.toMatchObject({ code: 'NOT_FOUND' });
    expect(await mutate(`deleteDataset(id: "${t.project}.work", cascade: true)`)).toBe(true);
    expect(await t.data(`{ table(id: "${id('sales')}") { id } }`)).toEqual({ table: null });
  });
});
