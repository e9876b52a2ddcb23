import { expect, onTestFinished, test } from 'vitest';
import { column } from '../support/targets.ts';
import { apiKey, codeOf, describeSecured, secured, securedBigQuery, securedEmbedded, writesOf } from './support.ts';

const text = (...names) => names.map((name) => column(name, 'STRING'));
const notes = {
  fields: text('id', 'tenant', 'status', 'body', 'remark'),
  rows: ['acme', 'other'].map((tenant) => ({ id: tenant, tenant, status: 'new', body: 'first' })),
};
const tables = { notes, drafts: notes, countries: { fields: text('code'), rows: [{ code: 'DE' }] } };
const where = { column: 'tenant', eq: { claim: 'tenant' } };
const allow = ['read', 'insert', 'update', 'delete'];

const configOf = (project) => {
  const grants = [
    { on: `${project}.data`, allow, where },
    { on: `${project}.data.countries`, allow: ['read'] },
    {
      on: `${project}.data.drafts`,
      allow,
      where,
      columns: ['id', 'status', 'body'],
      writeColumns: ['id', 'body', 'remark'],
    },
  ];
  return {
    ...secured({ tenant: { grants } }, { apiKeys: [apiKey('acme', 'tenant', { tenant: 'acme' })] }),
    expose: [{ dataset: `${project}.data` }],
  };
};

describeSecured("a table's grant overrides its dataset's", tables, configOf, (target) => {
  const byId = (id) => ({ column: 'id', eq: id });

  test('so a look-up table with no tenant column can be read, and not written', async () => {
    const acme = target.as('acme');
    expect(await acme.data('{ data_countries { nodes { code } } data_notes { nodes { id } } }')).toEqual({
      data_countries: { nodes: [{ code: 'DE' }] },
      data_notes: { nodes: [{ id: 'acme' }] },
    });
    const { insert, remove } = writesOf(acme, target.id('countries'));
    expect(await codeOf(insert([{ code: 'FR' }]))).toBe('FORBIDDEN');
    expect(await codeOf(remove({ column: 'code', eq: 'DE' }))).toBe('FORBIDDEN');
  });

  test('with different columns for reading and for writing', async () => {
    const [acme, table] = [target.as('acme'), target.id('drafts')];
    const { insert, upsert, update } = writesOf(acme, table);
    await insert([{ id: 'new', remark: 'one' }]);
    await acme.data(
      'mutation { update_data_drafts(where: { id: { eq: "acme" } }, set: { remark: "two" }) { affectedRows } }',
    );
    for (const write of [
      () => insert([{ id: 'x', status: 'paid' }]),
      () => upsert([{ id: 'acme', status: 'paid' }], ['id']),
      () => update(byId('acme'), { status: 'paid' }),
    ])
      expect(await codeOf(write())).toBe('FORBIDDEN');
    expect(await codeOf(update({ column: 'remark', eq: 'two' }, { body: 'x' }))).toBe('BAD_INPUT');
    expect(await acme.rows({ table, where: byId('acme') })).toEqual([{ id: 'acme', status: 'new', body: 'first' }]);

    const stored = { table, columns: ['tenant', 'remark'], orderBy: [{ column: 'remark' }] };
    expect(await target.admin.rows({ ...stored, where: { column: 'tenant', eq: 'acme' } })).toEqual([
      { tenant: 'acme', remark: 'one' },
      { tenant: 'acme', remark: 'two' },
    ]);
    const patch = await acme.data('{ __type(name: "DataDraftsPatch") { inputFields { name } } }');
    expect(patch.__type.inputFields.map(({ name }) => name)).toEqual(['id', 'body', 'remark']);
  });

  test('and an upsert cannot find rows by a column that is only for writing', async () => {
    const [acme, table] = [target.as('acme'), target.id('drafts')];
    const { upsert } = writesOf(acme, table);
    expect(await upsert([{ id: 'acme', remark: 'secret' }], ['id'])).toBe(1);
    const typed = `mutation {
      upsert_data_drafts(rows: [{ remark: "secret", body: "x" }], key: [remark]) { returning { id } }
    }`;
    await expect(acme.data(typed)).rejects.toThrow('remark');
    expect(await codeOf(upsert([{ remark: 'secret', body: 'x' }], ['remark']))).toBe('FORBIDDEN');
    expect(await acme.rows({ table, where: { column: 'body', eq: 'x' } })).toEqual([]);
  });
});

test('a wildcard cannot be used to get round the rule of one of its tables', async () => {
  const target = await securedBigQuery({ notes_1: notes, notes_2: notes, open_1: notes }, (project) => {
    const grants = [
      { on: `${project}.data`, allow: ['read'] },
      { on: `${project}.data.notes_2`, allow: ['read'], columns: ['id'] },
    ];
    return secured({ reader: { grants } });
  });
  onTestFinished(target.stop);
  const read = (name) => target.as('reader').rows({ table: target.id(name) });
  expect([(await read('notes_1')).length, (await read('open_*')).length]).toEqual([2, 2]);
  expect(await read('notes_2')).toEqual([{ id: 'acme' }, { id: 'other' }]);
  for (const name of ['notes_*', 'notes_2*', 'n*']) expect(await codeOf(read(name))).toBe('NOT_FOUND');
});

test("a project's grant that a dataset's overrides does not return for a table with the same rule", async () => {
  const target = await securedEmbedded(tables, (project) => {
    const grants = [
      { on: project, allow },
      { on: `${project}.data`, allow: ['read'], columns: ['id'] },
      { on: `${project}.data.countries`, allow: ['read'] },
    ];
    return secured({ editor: { grants } });
  });
  onTestFinished(target.stop);
  const [editor, table] = [target.as('editor'), target.id('countries')];
  expect(await codeOf(writesOf(editor, table).remove({ column: 'code', eq: 'DE' }))).toBe('FORBIDDEN');
  expect(await editor.rows({ table })).toEqual([{ code: 'DE' }]);
});

test('an override is not dodged by another spelling, which a case-insensitive dataset would answer to', async () => {
  const target = await securedBigQuery({ notes }, (project) => {
    const everything = { on: project, allow: ['read'] };
    const narrowed = (on) => ({ grants: [everything, { on: `${project}.${on}`, allow: ['read'], columns: ['id'] }] });
    return secured({ reader: narrowed('data'), misspelt: narrowed('data.Notes') });
  });
  onTestFinished(target.stop);
  const stored = { tableReference: { datasetId: 'data', tableId: 'notes' }, schema: { fields: notes.fields } };
  target.double.faults.fail('tables.get', { status: 200, body: JSON.stringify(stored), match: /DATA/ });
  const found = await target.as('reader').data('{ table(id: "test-project.DATA.notes") { id } }');
  expect(found).toEqual({ table: null });
  for (const name of ['notes', 'no*'])
    expect(await codeOf(target.as('misspelt').rows({ table: target.id(name) }))).toBe('NOT_FOUND');
});
