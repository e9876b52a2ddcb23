import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startFederation } from '../federation/setup.ts';
import { collect } from '../support/client.ts';
import { column, restField } from '../support/targets.ts';

let db;
beforeAll(async () => void (db = await startFederation()));
afterAll(() => db.stop());

const table = (fields, row) => ({ fields, rows: [row] });
const [price, qty] = [column('price', 'INT64'), column('qty', 'INT64')];
const amount = (precision, scale) => column('v', 'NUMERIC', { precision, scale });
const CHANGES = {
  moved: [table([price, qty], { price: '1', qty: '1' }), table([qty, price], { qty: '2', price: '100' })],
  retyped: [table([column('v', 'INT64')], { v: '1' }), table([column('v', 'STRING')], { v: 'say "hi"' })],
  widened: [table([amount(5, 1)], { v: '1.5' }), table([amount(10, 4)], { v: '1.2345' })],
  textual: [table([column('v', 'JSON')], { v: 1 }), table([column('v', 'STRING')], { v: '[1]' })],
};

const READS = {
  scan: (id, options) => db.rows({ table: id, options }),
  sql: (id, options) => db.rows({ project: db.double.project, sql: `SELECT * FROM \`${id}\``, options }),
  federated: (id, options) => db.select(`SELECT * FROM \`${id}\``, { options }),
  previewed: (id, options) => db.select(`SELECT * FROM \`${id}\` LIMIT 5`, { options }),
  async stream(id, options) {
    const query = 'subscription($id: ID!, $options: ReadOptions) { scan(table: $id, options: $options) { rows } }';
    const [{ data, errors }] = await collect(db.sse(query, { id, options }));
    return errors ? errors[0].extensions.code : data.scan.rows;
  },
};

describe.each(['AUTO', 'REST'])('by %s, a table that changed after the gateway described it', (transport) => {
  const cases = Object.keys(CHANGES).flatMap((change) => Object.keys(READS).map((read) => [change, read]));
  test.each(cases)('has its %s columns read rightly by %s', async (change, read) => {
    const name = `data.${transport}_${change}_${read}`;
    const id = `${db.double.project}.${name}`;
    const put = ({ fields, rows }) => db.double.addTable(name, { fields: fields.map(restField), rows });
    const [before, after] = CHANGES[change];
    put(before);
    await db.data('query($id: ID!) { table(id: $id) { fields { name } } }', { id });
    put(after);
    expect(await READS[read](id, { transport })).toEqual(after.rows);
  });
});
