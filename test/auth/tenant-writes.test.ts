import { expect, test } from 'vitest';
import { column } from '../support/targets.ts';
import { codeOf, describeSecured, failureOf, secured, writesOf } from './support.ts';
import { SECRET, tables, tenantConfig } from './tenants.ts';

describeSecured('a tenant writes', tables, tenantConfig, (target) => {
  const acme = () => writesOf(target.as('acme'), target.id('orders'));
  const stored = (where) => target.admin.rows({ table: target.id('orders'), where, orderBy: [{ column: 'id' }] });
  const foreign = () => stored({ column: 'secret_tenant', eq: 'other' });

  test('rows that get the hidden, required column from their claim', async () => {
    expect(await acme().insert([{ id: 100, note: 'new' }])).toBe(1);
    expect(await stored({ column: 'id', eq: 100 })).toMatchObject([{ secret_tenant: 'acme', note: 'new' }]);
  });

  test('no hidden column, which is refused as an absent one is', async () => {
    const refusal = async (name) =>
      (await failureOf(acme().insert([{ id: 101, [name]: 'other' }]))).message.replace(name, '');
    expect(await refusal('secret_tenant')).toBe(await refusal('absent'));
    expect(await codeOf(acme().update({ column: 'id', eq: 2 }, { secret_tenant: 'other' }))).toBe('BAD_INPUT');
    expect(await codeOf(acme().remove({ column: 'secret_margin', isNull: false }))).toBe('BAD_INPUT');
  });

  test('no struct that has hidden members', async () => {
    expect(await codeOf(acme().update({ column: 'id', eq: 2 }, { address: { city: 'x' } }))).toBe('FORBIDDEN');
  });

  test('updates, upserts and deletes that leave foreign rows alone', async () => {
    const before = await foreign();
    expect(await acme().update({ column: 'id', lte: 7 }, { note: 'changed' })).toBe(3);
    expect(
      await acme().upsert(
        [
          { id: 1, note: 'mine' },
          { id: 2, note: 'mine' },
        ],
        ['id'],
      ),
    ).toBe(2);
    expect(await stored({ column: 'note', eq: 'mine' })).toMatchObject([
      { id: '1', secret_tenant: 'acme', secret_margin: null },
      { id: '2', secret_tenant: 'acme', secret_margin: 'secret 2' },
    ]);
    expect(await acme().remove({ column: 'id', in: [3, 4] })).toBe(1);
    expect(await foreign()).toEqual(before);
  });

  test('a repeated key without hearing of its hidden part', async (context) => {
    if (target.double) context.skip('BigQuery does not enforce keys.');
    const error = await failureOf(acme().insert([{ id: 6 }]));
    expect(error.code).toBe('ALREADY_EXISTS');
    expect(error.message + error.hint).not.toMatch(SECRET);
  });
});

const notes = {
  fields: [column('id', 'INT64'), column('owner', 'STRING'), column('team', 'STRING'), column('size', 'INT64')],
  rows: [{ id: '1', owner: 'ann', team: 'red', size: '1' }],
};
const where = {
  and: [
    {
      or: [
        { column: 'owner', eq: 'ann' },
        { column: 'team', isNull: true },
      ],
    },
    { column: 'size', lt: 10 },
  ],
};
const writer = (project) =>
  secured({
    writer: { grants: [{ on: `${project}.data.notes`, allow: ['read', 'insert', 'update'], where }] },
    adder: { grants: [{ on: `${project}.data`, allow: ['insert'] }] },
  });

describeSecured('a rule of several conditions', { notes }, writer, (target) => {
  const writes = (who = 'writer') => writesOf(target.as(who), target.id('notes'));
  const all = () => target.admin.rows({ table: target.id('notes'), orderBy: [{ column: 'id' }] });
  const first = { column: 'id', eq: 1 };

  test.each([
    ['another value', { owner: 'bob', team: 'red', size: 1 }],
    ['a value out of range', { owner: 'ann', size: 10 }],
    ['a NULL', { owner: 'ann', size: null }],
    ['a column left out', { owner: 'ann' }],
  ])('refuses all rows where one has %s', async (_, row) => {
    const error = await failureOf(
      writes().insert([
        { id: 2, owner: 'ann', size: 1 },
        { id: 3, ...row },
      ]),
    );
    expect(error).toMatchObject({ code: 'FORBIDDEN', message: expect.stringContaining('Row 2') });
    expect(await all()).toEqual(notes.rows);
  });

  test('refuses a change that could move a stored row out', async () => {
    expect(await codeOf(writes().update(first, { size: 10 }))).toBe('FORBIDDEN');
    expect(await codeOf(writes().update(first, { owner: 'bob' }))).toBe('FORBIDDEN');
    expect(await codeOf(writes().upsert([{ id: 1, owner: 'bob', size: 1 }], ['id']))).toBe('FORBIDDEN');
    expect(await all()).toEqual(notes.rows);
  });

  test('takes what stays inside', async () => {
    expect(await writes().update(first, { size: 9 })).toBe(1);
    expect(await writes().update(first, { owner: 'bob', team: null })).toBe(1);
    expect(await writes().insert([{ id: 2, owner: 'bob', size: 1 }])).toBe(1);
  });

  test('does not stand in for a permission', async () => {
    expect(await codeOf(writes().remove(first))).toBe('FORBIDDEN');
    expect(await codeOf(writes('adder').upsert([{ id: 1, size: 2 }], ['id']))).toBe('FORBIDDEN');
    expect(await codeOf(target.as('adder').rows({ table: target.id('notes') }))).toBe('FORBIDDEN');
  });
});
